"""Tune a class of rules by maximising an estimate of welfare, (2.3)."""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from assuremodels.errors import ConvergenceError
from assuremodels.families.terms import Terms
from assuremodels.priors import PRIORS
from assuremodels.priors.outliers import without_wild_units
from assuremodels.procedures.base import Choice, Problem, Procedure
from assuremodels.procedures.policy import RulePolicy
from assuremodels.procedures.stable import WorkingPrior, stable_terms, working_prior
from assuremodels.rules.base import Bounds, Extra, Guide, RuleClass, Search, compass
from assuremodels.search.objective import Optimum, best_of
from assuremodels.search.surface import Surface
from assuremodels.units import Floats, Units

METHODS = ("assure", "cb", "stable")

_PIECES = 12  # under a limit, whose objective is much smoother than the paper's
_ROOM = 1.5  # under a limit, the region reaches this many times as far as the plug-in
# Units of little weight face a huge price, and can drag a start far out. These multiples compete.
_DRAWN_IN = (1.0, 0.2, 0.04, 0.008)
_NUDGE = 1e-3  # of a unit's noise: the step of its threshold's derivative in the cost
_UNDONE = 1e-7  # a parameter with less of its effect left by the shift has only rounding left


def limited_method(method: str, bandwidth: float | None) -> str:
    """The objective where a limit binds: the stable one, unless a bandwidth asks for another."""
    return method if bandwidth else "stable"


class Tuned(Procedure):
    """The member of a class with the highest estimated welfare.

    With `unblended`, a limit that binds does not bring in the stable objective.
    """

    def __init__(
        self,
        problem: Problem,
        rule: RuleClass,
        method: str = "assure",
        bandwidth: float | None = None,
        bounds: Bounds | None = None,
        unblended: bool = False,
    ) -> None:
        super().__init__(problem)
        self.rule, self.method, self.bandwidth, self.bounds = rule, method, bandwidth, bounds
        self.limited_method = method if unblended else limited_method(method, bandwidth)
        self.local = rule.prepared(problem.units, bounds)
        self.importance = problem.units.weight / problem.units.weight.sum()

    @cached_property
    def _search(self) -> Search:
        return self.local.search(self.problem.units, self.bounds)

    @cached_property
    def _own_terms(self) -> Terms:
        return self._plain_terms(self.problem.units)

    def _plain_terms(self, units: Units) -> Terms:
        family = self.problem.family
        if self.method == "cb":
            return family.smooth_terms(units, self.bandwidth or len(units) ** -0.2)
        return family.terms(units, self.bandwidth)

    def _fitter(
        self, prior: tuple[str, str] | None, weights: Floats | None, **options: Any
    ) -> Guide:
        family = self.problem.family
        fit = PRIORS[family.name, *prior or ("shrink", family.conjugate)]
        return cache(lambda: fit(family, self.problem.units, weights, **options))

    def _steady(self, weights: Floats | None) -> tuple[Guide, WorkingPrior]:
        """A guide and a working prior that no wild unit can set."""
        family, units = self.problem.family, self.problem.units
        kept = without_wild_units(family, units, weights)
        # Plain moments would give a very noisy unit as much say as any other.
        options = {"tau2": "fay-herriot"} if family.conjugate == "normal" else {}
        conjugate: Any = self._fitter(None, kept, **options)
        guide = self._fitter(self.rule.prior, kept) if self.rule.prior else conjugate
        return guide, working_prior(conjugate(), units, kept)

    def objective(
        self, units: Units, weights: Floats | None, working: WorkingPrior | None
    ) -> Terms:
        """What is maximised, over the problem's units or the same at a limit's price."""
        importance = self.importance if weights is None else self.importance * weights
        if working is not None:
            return stable_terms(working, units, self.bandwidth).times(importance)
        own = units is self.problem.units
        return (self._own_terms if own else self._plain_terms(units)).times(importance)

    def _choice(self, searched: RuleClass, optimum: Optimum) -> Choice:
        family, params = self.problem.family, searched.params_at(optimum.point)
        if np.isnan(params).any() or np.isnan(optimum.value):
            raise ConvergenceError("The search failed. Check the data for extreme values.")
        local = RulePolicy(family, self.local, params)
        return Choice(RulePolicy(family, self.rule, params), params, optimum.on_edge, local)

    def choose(self, weights: Floats | None) -> Choice:
        guide, working = self._fitter(self.rule.prior, weights), None
        if self.method == "stable":
            guide, working = self._steady(weights)
        terms = self.objective(self.problem.units, weights, working)
        return self._choice(self.local, self._search(terms, guide))

    def choose_limited(self, weights: Floats | None) -> Choice:
        """Score every point at the shift that it needs, and at one cost: the limit's price.

        All points spend the same, so the price leaves their ranking as it is and only removes
        noise. The paper does not cover this problem, and the stable objective measures best on it.
        """
        units, limit = self.problem.units, self.problem.limit
        guide, working, price = self._full_pricing if weights is None else self._pricing(weights)
        assert limit is not None
        if limit.exact or price.any():
            choice = self._priced(price, weights, guide, working, fill=True)
            shift = limit.shift((choice.local or choice.policy).surplus(units), weights)
            if limit.allowed(shift) == shift:
                return choice
        # A ceiling cannot lower the bar. Points then spend unequally, so only K ranks them rightly.
        return self._priced(0 * price, weights, guide, working, fill=False)

    def _pricing(self, weights: Floats | None) -> tuple[Guide, WorkingPrior, Floats]:
        guide, working = self._steady(weights)
        view = working.view(self.problem.units)
        return guide, working, self.problem.price(working.prior, weights, view)

    @cached_property
    def _full_pricing(self) -> tuple[Guide, WorkingPrior, Floats]:
        return self._pricing(None)

    def _priced(
        self, price: Floats, weights: Floats | None, guide: Guide, working: WorkingPrior, fill: bool
    ) -> Choice:
        units, limit = self.problem.units, self.problem.limit
        assert limit is not None
        priced, (view, extra) = units.at_cost(units.cost + price), self.local.at_price(units, price)
        rule, blend = self._limited_rule, working if self.limited_method == "stable" else None
        starts = rule.starts(view, guide, extra)
        surface = self._shifted(self._holding(starts[0]), priced, weights, fill)
        terms = self.objective(priced, weights, blend).times(limit.affordable.astype(float))
        if rule.takes_bounds and len(starts[0]) > 1:
            starts[0] = best_of([surface.at(terms, starts[0] * s) for s in _DRAWN_IN]).point
        return self._choice(rule, rule.search_on(surface).maximise(terms, starts))

    @cached_property
    def _limited_rule(self) -> RuleClass:
        units, limit, price = self.problem.units, self.problem.limit, self._full_pricing[2]
        if limit is None or self.bounds is not None:  # bounds are on b itself
            return self.local
        view, priced = self.local.at_price(units, price)[0], units.at_cost(units.cost + price)
        return self.local.in_frame(view, priced, limit.lever, limit.exact)

    @cached_property
    def _limited_surface(self) -> Surface:
        """The class's surface, holding at zero a parameter that the shift makes redundant."""
        assert self.problem.limit is not None
        view = self.local.at_price(self.problem.units, self._full_pricing[2])[0]
        surface = self._limited_rule.surface(view, self.bounds)
        lo, hi = surface.lo.copy(), surface.hi.copy()
        held = self._limited_rule.absorbed(view, self.problem.limit.lever)
        if held is not None:
            lo[held] = hi[held] = np.clip(0.0, lo[held], hi[held])
        return replace(surface, lo=lo, hi=hi)

    def _holding(self, start: Floats) -> Surface:
        """That surface, its default region widened to hold the plug-in, as small shares need."""
        surface = self._limited_surface
        if self.bounds is not None or not self.rule.has_plugin or self.rule.prior:
            return surface
        reach = np.where(surface.lo < surface.hi, _ROOM * start, 0.0)
        return replace(surface, lo=np.fmin(surface.lo, reach), hi=np.fmax(surface.hi, reach))

    def _shifted(
        self, surface: Surface, priced: Units, weights: Floats | None, fill: bool
    ) -> Surface:
        """The surface on which every point meets the limit and, with `fill`, uses it up."""
        family, units, limit = self.problem.family, self.problem.units, self.problem.limit
        assert limit is not None
        rule, noise = self._limited_rule, family.noise(priced)
        nudge = _NUDGE * noise / family.exposure(units.scale)

        @cache
        def extra(point: tuple[float, ...]) -> float:
            surplus = rule.surplus(rule.params_at(np.array(point)), units)
            shift = limit.shift(surplus, weights)
            return shift if fill else limit.allowed(shift)

        def thresholds(point: Floats, more: Extra = 0.0) -> Floats:
            raised = extra(tuple(point)) * limit.lever + more
            return rule.thresholds(rule.params_at(point), units, raised)

        def jacobian(point: Floats, at: Floats) -> Floats:
            # The shift moves so as to keep the units near their thresholds in place, on average.
            direct = rule.jacobian(point, units, extra(tuple(point)) * limit.lever, at)
            if not fill and not extra(tuple(point)):  # a ceiling with room to spare
                return direct
            with np.errstate(invalid="ignore", over="ignore"):
                by_shift = np.nan_to_num(
                    (thresholds(point, nudge) - at) / nudge * limit.lever, posinf=0, neginf=0
                )
                near = units.spend / noise / (1 + ((units.y - at) / noise) ** 2) ** 2
            direct = np.nan_to_num(direct, posinf=0, neginf=0)
            near = near if weights is None else near * weights
            net = direct - np.outer(direct @ near / (by_shift @ near or np.inf), by_shift)
            undone = np.abs(net).max(axis=1) <= _UNDONE * np.abs(direct).max(axis=1)
            return np.where(undone[:, None], 0.0, net)

        return replace(
            surface,
            thresholds=thresholds,
            jacobian=jacobian,
            centre=family.break_even(priced),
            noise=noise,
            compass=compass(family, priced),
            pieces=_PIECES,
        )

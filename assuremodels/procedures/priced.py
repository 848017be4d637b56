"""Tune a class where a constraint binds.

Every point is scored at the shift that it needs, and at one cost: the constraint's price. All
points spend the same, so the price leaves their ranking as it is and only removes noise. The paper
does not cover this problem, and the stable objective measures best on it.
"""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from assuremodels.constraints import Pressure
from assuremodels.data import Floats, Ints, Units
from assuremodels.families import tiled
from assuremodels.procedures.choosing import Objective, Tuned
from assuremodels.procedures.framing import FramedRule, like_a_shift
from assuremodels.procedures.policy import RulePolicy
from assuremodels.procedures.stable import WorkingPrior
from assuremodels.rules import Extra, Guide, LinearRule, RuleClass, compass, surface_of
from assuremodels.search import Surface, best_of

_PIECES = 12  # along one parameter: the objective is much smoother than the paper's
_ROOM = 1.5  # the region reaches this many times as far as the plug-in
# Units of little weight face a huge price, and can drag a start far out. These multiples compete.
_DRAWN_IN = (1.0, 0.2, 0.04, 0.008)
_NUDGE = 1e-3  # of a unit's noise: the step of its threshold's derivative in the cost
_REMEMBERED = 8  # points, each with an array for all units
_UNDONE = 1e-7  # a parameter with less of its effect left by the shift has only rounding left


class TunedAtPrice:
    """From sample weights to the member of `tuned`'s class with the highest `objective`."""

    def __init__(self, tuned: Tuned, objective: Objective) -> None:
        self.tuned, self.objective, self.problem = tuned, objective, tuned.problem

    @cached_property
    def _sorted(self) -> tuple[Ints, "TunedAtPrice"]:
        units, tuned = self.problem.units, self.tuned
        by_estimate = np.argsort(units.y, kind="stable")
        order = by_estimate[units.take(by_estimate).known_order()]
        tuned = Tuned(self.problem.on(units.take(order)), tuned.objective, tuned.bounds)
        return order, TunedAtPrice(tuned, self.objective)

    def in_order(self, weights: Floats | None) -> RulePolicy:
        """The same in any order of the rows, though rounding decides at the objective's corners."""
        if self.problem.rule.cross_fitted:  # its predictions are held in the rows' own order
            return self(weights)
        order, sorted_rows = self._sorted
        return sorted_rows(None if weights is None else weights[order])

    def __call__(self, weights: Floats | None) -> RulePolicy:
        constraint = self.problem.constraint
        guide, working, price = self._full_pricing if weights is None else self._pricing(weights)
        if constraint.exact or price.any():
            policy = self._search(price, weights, guide, working, fill=True)
            if constraint.always:
                return policy
            shift = constraint.shift(policy.local.surplus(self.problem.units), weights)
            if np.array_equal(constraint.allowed(shift), shift):
                return policy
        # A ceiling cannot lower the bar. Points then spend unequally, so only K ranks them rightly.
        return self._search(0 * price, weights, guide, working, fill=False)

    def _pricing(self, weights: Floats | None) -> tuple[Guide, WorkingPrior, Floats]:
        guide, working = self.tuned.steady(weights, self.problem.units.noise.group is not None)
        surplus = self.problem.surplus(working.prior, working.seen(self.problem.units))
        return guide, working, self.problem.constraint.prices(surplus, weights)

    @cached_property
    def _full_pricing(self) -> tuple[Guide, WorkingPrior, Floats]:
        return self._pricing(None)

    def _at(self, price: Floats) -> tuple[Units, Extra]:
        """The units and the extra cost from which to take a region and starts."""
        units, rule = self.problem.units, self.problem.rule
        if isinstance(rule, LinearRule) and not rule.has_plugin:
            return units.at_cost(units.cost + price), 0.0  # a count's noise is at the raised cost
        return units, price

    @cached_property
    def _searched(self) -> tuple[RuleClass, Surface]:
        """The class and its box, less a parameter that the shift makes redundant."""
        rule, bounds, price = self.tuned.prepared, self.tuned.bounds, self._full_pricing[2]
        own, constraint, units = self.problem.units, self.problem.constraint, self._at(price)[0]
        lever = constraint.cost_per_shift if constraint.absorbs else None
        if isinstance(rule, LinearRule) and bounds is None and rule.design(units).shape[1] > 1:
            priced = own.at_cost(own.cost + price)
            rule = FramedRule.of(rule, units, priced, lever, constraint.exact)
        surface = surface_of(rule, units, bounds)
        lo, hi = surface.lo.copy(), surface.hi.copy()
        if isinstance(rule, LinearRule) and (found := like_a_shift(rule, units, lever)):
            lo[found[1]] = hi[found[1]] = np.clip(0.0, lo[found[1]], hi[found[1]])
        return rule, replace(surface, lo=lo, hi=hi)

    def _search(
        self, price: Floats, weights: Floats | None, guide: Guide, working: WorkingPrior, fill: bool
    ) -> RulePolicy:
        problem, (rule, surface), (units, extra) = self.problem, self._searched, self._at(price)
        starts = rule.starts(units, guide, extra)
        if self.tuned.bounds is None and problem.rule.has_plugin and not problem.rule.prior:
            # Small shares need a region that is widened to hold the plug-in.
            reach = np.where(surface.lo < surface.hi, _ROOM * starts[0], 0.0)
            surface = replace(surface, lo=np.fmin(surface.lo, reach), hi=np.fmax(surface.hi, reach))
        surface = self._shifted(surface, price, weights, fill)
        priced = problem.units.at_cost(problem.units.cost + price)
        summand = self.objective.summand(problem.family, priced, working)
        summand = self.tuned.weighted(summand, weights)
        summand = summand.times(problem.constraint.contested.astype(float))
        if rule.takes_bounds and len(starts[0]) > 1:
            starts[0] = best_of([surface.at(summand, starts[0] * s) for s in _DRAWN_IN]).point
        return self.tuned.policy_at(rule, surface.maximise(summand, starts))

    def _shifted(
        self, surface: Surface, price: Floats, weights: Floats | None, fill: bool
    ) -> Surface:
        """The surface on which every point meets the constraint and, with `fill`, uses it up."""
        problem, rule, n = self.problem, self._searched[0], len(price)
        family, units = problem.family, problem.units
        views, constraint = problem.views, problem.constraint
        priced = views.at_cost(views.cost + tiled(price, len(views)))
        noise, lever = family.noise(priced), tiled(constraint.cost_per_shift, len(views))
        nudge = _NUDGE * noise / family.exposure(views.scale)

        @lru_cache(_REMEMBERED)
        def pressure(point: tuple[float, ...]) -> Pressure:
            surplus = rule.surplus(rule.params_at(np.array(point)), units)
            return constraint.pressure(surplus, weights, fill)

        def extra(point: Floats) -> Floats:
            return tiled(pressure(tuple(point)).extra, len(views))

        def thresholds(point: Floats, more: Extra = 0.0) -> Floats:
            return rule.thresholds(rule.params_at(point), views, extra(point) + more)

        def jacobian(point: Floats, at: Floats) -> Floats:
            direct = rule.jacobian(point, views, extra(point), at)
            with np.errstate(invalid="ignore", over="ignore"):
                by_shift = (thresholds(point, nudge) - at) / nudge * lever
                distance = (units.y - at[:n]) / noise[:n]
                near = constraint.spend / noise[:n] / (1 + distance**2) ** 2
            direct, by_shift = (np.nan_to_num(a, posinf=0, neginf=0) for a in (direct, by_shift))
            near = near if weights is None else near * weights
            net = pressure(tuple(point)).net(direct, by_shift, near)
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

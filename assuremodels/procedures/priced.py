"""Tune a class of rules where a limit binds.

Each candidate rule gets the shift at which it meets the limit. Its summands are taken at a cost
that is raised by the limit's *price*: the shift that the working prior's own rule needs. All
candidates use the limit up, so the price leaves their ranking as it is, and only removes noise. The
paper does not cover this problem. See "Limits" in docs/mathematics.md.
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

# These steer the search, and are no part of its objective. benchmarks/constants.py varies none.
_PIECES = 12  # of a scan along one parameter: few, as the objective is smoother than the paper's
_ROOM = 1.5  # the region reaches this many times as far as the plug-in, so that is not on its edge
# Units of little weight face a huge price, and can drag the first start far out. So it is replaced
# by the best of these multiples of it.
_START_MULTIPLES = (1.0, 0.2, 0.04, 0.008)
_NUDGE = 1e-3  # of a unit's noise: the finite difference for its threshold's derivative in the cost
_REMEMBERED = 8  # points whose shifts are cached: few, as each holds an array for all units
_UNDONE = 1e-7  # if the shift leaves less of a parameter's effect than this, the rest is rounding


class TunedAtPrice:
    """Chooses the rule of `tuned`'s class with the highest `objective`, under binding limits.

    Call it with sample weights. The policy that it returns is still to be shifted to meet them.
    """

    def __init__(self, tuned: Tuned, objective: Objective) -> None:
        """Set up the search that replaces `tuned`, the search without limits, where one binds.

        It keeps that search's units, class of rules and bounds, and maximises `objective`.
        """
        self.tuned, self.objective, self.problem = tuned, objective, tuned.problem

    @cached_property
    def _sorted(self) -> tuple[Ints, "TunedAtPrice"]:
        """An order of the rows by their values alone, and this search on the rows so sorted.

        `in_order` searches that copy, so that shuffling the user's rows cannot change the rule.
        """
        units, tuned = self.problem.units, self.tuned
        by_estimate = np.argsort(units.y, kind="stable")
        order = by_estimate[units.take(by_estimate).known_order()]
        tuned = Tuned(self.problem.on(units.take(order)), tuned.objective, tuned.bounds)
        return order, TunedAtPrice(tuned, self.objective)

    def in_order(self, weights: Floats | None) -> RulePolicy:
        """The tuned policy, found on sorted rows so that their given order cannot affect it.

        The objective has corners, at which the rounding in a sum could otherwise change the result.
        """
        if self.problem.rule.cross_fitted:  # its predictions are held in the rows' own order
            return self(weights)
        order, sorted_rows = self._sorted
        return sorted_rows(None if weights is None else weights[order])

    def __call__(self, weights: Floats | None) -> RulePolicy:
        """The best rule under the limits, on the sample with these `weights`.

        Each candidate gets a *shift*, the Lagrange multiplier on cost at which it meets the limits.
        Candidates are compared at costs that are raised by a common *price*, the shift that a
        fitted prior's rule needs, which removes noise if all of them use the limits up.

        If the winner would need a shift of the wrong sign for that, as a negative one is for a
        ceiling, rules spend unequally and only the cost itself ranks them rightly. The search is
        then repeated without that limit's price.
        """
        constraint = self.problem.constraint
        guide, working, price = self._full_pricing if weights is None else self._pricing(weights)
        if constraint.exact or price.any():
            policy = self._search(price, weights, guide, working, fill=True)
            unused = constraint.unused(price, policy.local.surplus(self.problem.units), weights)
            if not unused.any():
                return policy
            price = price * ~unused
        return self._search(price, weights, guide, working, fill=False)

    def _pricing(self, weights: Floats | None) -> tuple[Guide, WorkingPrior, Floats]:
        """Fit the three inputs of a search under limits, on the sample with these `weights`.

        The *guide* is a function that gives the prior from which the search takes its starting
        points. The *working prior* is the simple one that the "stable" objective blends with the
        data. The *price* is what must be added to each unit's cost for that prior's rule to meet
        the limits. Comparing rules at that raised cost removes noise from the comparison.
        """
        guide, working = self.tuned.robust_priors(
            weights, self.problem.units.noise.group is not None
        )
        surplus = self.problem.surplus(working.prior, working.seen(self.problem.units))
        return guide, working, self.problem.constraint.prices(surplus, weights)

    @cached_property
    def _full_pricing(self) -> tuple[Guide, WorkingPrior, Floats]:
        """The inputs of a search under limits, fitted to all units and cached.

        They are a function that gives the prior for starting points, the prior that the "stable"
        objective blends with the data, and the *price*: what must be added to each unit's cost for
        the latter prior's rule to meet the limits. The main fit uses all three. Refits on halves
        take their search region from this price, so that they all search the same region.
        """
        return self._pricing(None)

    def _at(self, price: Floats) -> tuple[Units, Extra]:
        """The units and the extra cost from which the class takes its region and starting points.

        `price` is what the limits add to each unit's cost, and the search should start from rules
        that suit that raised cost. A linear class with no plug-in (empirical Bayes) member gets it
        inside its units' costs. Any other gets it as the extra.
        """
        units, rule = self.problem.units, self.problem.rule
        if isinstance(rule, LinearRule) and not rule.has_plugin:
            return units.at_cost(units.cost + price), 0.0  # a count's noise is at the raised cost
        return units, price

    @cached_property
    def _searched(self) -> tuple[RuleClass, Surface]:
        """The class in the coordinates that are searched, and the search over its box.

        Every candidate's costs are shifted until it meets the limit. A parameter that moves the
        thresholds just as that shift does is not identified, so it is left out or held fixed.
        """
        rule, bounds, price = self.tuned.prepared, self.tuned.bounds, self._full_pricing[2]
        own, constraint, units = self.problem.units, self.problem.constraint, self._at(price)[0]
        cost_per_shift = constraint.cost_per_shift if constraint.absorbs else None
        if isinstance(rule, LinearRule) and bounds is None and rule.design(units).shape[1] > 1:
            priced = own.at_cost(own.cost + price)
            rule = FramedRule.of(rule, units, priced, cost_per_shift, constraint.exact)
        surface = surface_of(rule, units, bounds)
        lo, hi = surface.lo.copy(), surface.hi.copy()
        if isinstance(rule, LinearRule) and (found := like_a_shift(rule, units, cost_per_shift)):
            lo[found[1]] = hi[found[1]] = np.clip(0.0, lo[found[1]], hi[found[1]])
        return rule, replace(surface, lo=lo, hi=hi)

    def _search(
        self, price: Floats, weights: Floats | None, guide: Guide, working: WorkingPrior, fill: bool
    ) -> RulePolicy:
        """Maximise the objective under the limits, on the sample with these `weights`.

        Rules are scored at each unit's cost plus `price`, an estimate of what the limits add to it.
        Every candidate's costs are shifted until it meets the limits and, with `fill`, uses them
        up. `guide()` is the prior that gives the starting points, and `working` is the prior that
        the "stable" objective blends with the data. Units that the limits take or exclude whatever
        their estimates (those not `contested`) are ignored.
        """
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
            starts[0] = best_of(
                [surface.at(summand, starts[0] * s) for s in _START_MULTIPLES]
            ).point
        return self.tuned.policy_at(rule, surface.maximise(summand, starts))

    def _shifted(
        self, surface: Surface, price: Floats, weights: Floats | None, fill: bool
    ) -> Surface:
        """The search `surface`, changed so that the rule at every point of it meets the limits.

        An unconstrained search can then solve the constrained problem. Each point's thresholds are
        taken at costs that are raised by its *shift*, the limits' Lagrange multiplier. With `fill`
        the shift may have either sign, so that every point uses the limits up. `price`, a typical
        rise in each unit's cost, only centres and scales the search.
        """
        problem, rule, n = self.problem, self._searched[0], len(price)
        family, units = problem.family, problem.units
        views, constraint = problem.views, problem.constraint
        priced = views.at_cost(views.cost + tiled(price, len(views)))
        noise, cost_per_shift = family.noise(priced), tiled(constraint.cost_per_shift, len(views))
        nudge = _NUDGE * noise / family.exposure(views.scale)

        @lru_cache(_REMEMBERED)
        def pressure(point: tuple[float, ...]) -> Pressure:
            """What must be added to each cost for the rule at `point` to meet the limits.

            The result also gives the derivatives that allow for that. It is cached, since the
            thresholds and their derivatives both ask for it at the same point.
            """
            surplus = rule.surplus(rule.params_at(np.array(point)), units)
            return constraint.pressure(surplus, weights, fill)

        def extra(point: Floats) -> Floats:
            """The rise in each unit's cost at which the rule at `point` meets the limits.

            It is repeated for each *view*, a copy of the units at other standard errors.
            """
            return tiled(pressure(tuple(point)).extra, len(views))

        def thresholds(point: Floats, more: Extra = 0.0) -> Floats:
            """The thresholds of the rule at `point`, at costs raised until it meets the limits.

            `more` is a further rise in cost, for a finite difference.
            """
            return rule.thresholds(rule.params_at(point), views, extra(point) + more)

        def jacobian(point: Floats, at: Floats) -> Floats:
            """The total derivatives of the thresholds `at` this point, which a climb follows.

            As the parameters move, so does the *shift*, the rise in cost that meets the limits: it
            holds the expected spend fixed. A heavy-tailed kernel gives each estimate's density at
            its threshold, for that expectation.
            """
            direct = rule.jacobian(point, views, extra(point), at)
            with np.errstate(invalid="ignore", over="ignore"):
                by_shift = (thresholds(point, nudge) - at) / nudge * cost_per_shift
                distance = (units.y - at[:n]) / noise[:n]
                density = constraint.spend / noise[:n] / (1 + distance**2) ** 2
            direct, by_shift = (np.nan_to_num(a, posinf=0, neginf=0) for a in (direct, by_shift))
            density = density if weights is None else density * weights
            net = pressure(tuple(point)).net(direct, by_shift, density)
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

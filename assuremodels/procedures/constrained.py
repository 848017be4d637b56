"""The wrapper that makes any procedure meet its problem's constraint."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.data import Bools, Floats
from assuremodels.errors import FormulaError
from assuremodels.families import tiled
from assuremodels.procedures.base import Procedure
from assuremodels.procedures.gated import GatedPolicy, scores
from assuremodels.procedures.policy import Policy, Selection
from assuremodels.procedures.shared import shared_bars


@dataclass(frozen=True, eq=False)
class Constrained:
    """The `free` procedure's policy, or the `retuned` one where the constraint binds, shifted."""

    free: Procedure
    retuned: Callable[[Floats | None], Policy] | None = None

    def fit(self, weights: Floats | None = None) -> Selection:
        """The constraint is on the weighted sample."""
        problem, fit = self.free.problem, self.limited(weights)
        cut_back = weights is None and problem.discoveries and fit.bars is not None
        if cut_back and problem.constraint.spares_free_fit:  # `fdr=` may leave room to spare
            free = self._gated(self.free.fit(), None, None)
            if problem.constraint.met_by(free.selected, None):
                return free
        return self._gated(fit, weights, weights)

    def limited(self, weights: Floats | None = None) -> Selection:
        """The same without `fdr=`."""
        problem, policy = self.free.problem, None
        constraint = problem.constraint
        imposed = constraint.always and (self.free.adapts or constraint.relative)
        if not imposed or (weights is None and constraint.spares_free_fit):
            fit = self.free.fit(weights)
            if constraint.met_by(fit.selected, weights):
                return fit
            policy = fit.policy
        policy = self.retuned(weights) if self.retuned else policy or self.free.choose(weights)
        return self._allocated(policy.for_ranking(problem.units), weights)

    def on_all(self, fit: Selection, weights: Floats, binds: bool, gated: bool) -> Selection:
        """A sample's fit, held on all units to a limit that `binds`, and to `fdr=` if `gated`."""
        problem = self.free.problem
        if binds and not (problem.constraint.relative and fit.bars is not None):
            fit = self._allocated(fit.policy.for_ranking(problem.units), None)
        return self._gated(fit, weights, None) if gated else fit

    def _gated(self, fit: Selection, weights: Floats | None, counted: Floats | None) -> Selection:
        """A fit without as many of the riskiest units as `fdr=` asks, whose places others take.

        The risks are learned on the sample with `weights`, and averaged on the one with `counted`.
        """
        problem = self.free.problem
        if (ceiling := problem.discoveries) is None:
            return fit
        if fit.above_one_less is not None:
            raise FormulaError("fdr= raises a rule's thresholds, and Robbins's rule has none.")
        units, belief = problem.units, problem.belief(weights)
        risks = np.maximum(belief.posteriors(units).risks(), belief.prior.unproven_risks(units))
        if ceiling.met_by(fit.selected, risks, counted):
            return fit
        judge = belief.prior
        found, surplus = scores(judge, fit.policy.seen(units)), fit.policy.local.surplus(units)

        def selected_at(bar: float) -> Bools:
            if fit.bars is None:
                return fit.selected & (found > bar)
            left = np.where(found > bar, surplus, -problem.family.sign * np.inf)
            return problem.constraint.allocate(left, counted).selected & (found > bar)

        bar = ceiling.cutoff(found, lambda bar: ceiling.met_by(selected_at(bar), risks, counted))
        policy = fit.policy.wrapped(lambda own: GatedPolicy.around(own, judge, bar))
        if fit.bars is None:
            return self._agreeing(problem.decide(policy), selected_at(bar))
        return self._allocated(policy, counted)

    def _allocated(self, policy: Policy, counted: Floats | None) -> Selection:
        problem = self.free.problem
        units, views, constraint = problem.units, problem.views, problem.constraint
        taken = constraint.allocate(surplus := policy.local.surplus(units), counted)
        selected = taken.selected & policy.admits(units)
        fit = problem.decide(policy.at_price(units, constraint.price(taken.shift)), taken.extra)
        if units.noise.control is not None:
            bars, flipped = shared_bars(policy.local, constraint, taken.bars)
        else:
            bars, flipped = policy.local.thresholds(views, tiled(taken.bars, len(views))), None
        # No shift moves a threshold of "always" or "never", so the limit alone decides that unit.
        above = selected ^ problem.family.below ^ (False if flipped is None else flipped)
        stuck, sides = (
            tiled(each, len(bars)) for each in (np.isinf(surplus), np.where(above, -np.inf, np.inf))
        )
        bars = np.where(stuck & np.isinf(bars), sides, bars)
        lottery = taken.lottery if np.array_equal(selected, taken.selected) else (0, 0)
        fit = replace(fit, shift=taken.shift, bars=bars, lottery=lottery, flipped=flipped)
        return self._agreeing(fit, selected)

    def _agreeing(self, fit: Selection, selected: Bools) -> Selection:
        """Move any threshold that rounding, or its being infinite, left on the wrong side."""
        if not (wrong := fit.selected != selected).any():
            return fit
        problem, own = self.free.problem, fit.thresholds
        side = np.where(selected != problem.family.below, -np.inf, np.inf)
        moved = np.where(np.isinf(own), side, np.nextafter(problem.units.y, side))
        own = np.where(wrong & ~np.isnan(own), moved, own)
        return replace(fit, by_view=np.append(own, fit.by_view[len(own) :]), selected=selected)

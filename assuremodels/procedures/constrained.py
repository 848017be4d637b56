"""The wrapper that makes any procedure meet its problem's constraint."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.data import Bools, Floats
from assuremodels.families import tiled
from assuremodels.procedures.base import Procedure
from assuremodels.procedures.policy import Fit, Policy
from assuremodels.procedures.shared import shared_bars


@dataclass(frozen=True, eq=False)
class Constrained:
    """The `free` procedure's policy, or the `retuned` one where the constraint binds, shifted."""

    free: Procedure
    retuned: Callable[[Floats | None], Policy] | None = None

    def fit(self, weights: Floats | None = None, whole: bool = False) -> Fit:
        """The constraint is on the weighted sample or, with `whole`, on all units as they are."""
        problem, counted, policy = self.free.problem, None if whole else weights, None
        units, views, constraint = problem.units, problem.views, problem.constraint
        if not (constraint.always and (self.free.adapts or constraint.relative)):
            fit = self.free.fit(weights)
            if constraint.met_by(fit.selected, counted):
                return fit
            policy = fit.policy
        policy = self.retuned(weights) if self.retuned else policy or self.free.choose(weights)
        policy = policy.for_ranking(units)
        taken = constraint.allocate(policy.local.surplus(units), counted)
        fit = problem.decide(policy.at_price(units, constraint.price(taken.shift)), taken.extra)
        if "shared" in units.extras:
            bars, flipped = shared_bars(policy.local, constraint, taken.bars)
        else:
            bars, flipped = policy.local.thresholds(views, tiled(taken.bars, len(views))), None
        fit = replace(fit, shift=taken.shift, bars=bars, lottery=taken.lottery, flipped=flipped)
        return self._agreeing(fit, taken.selected)

    def _agreeing(self, fit: Fit, selected: Bools) -> Fit:
        """Move any threshold that rounding, or its being infinite, left on the wrong side."""
        if not (wrong := fit.selected != selected).any():
            return fit
        problem, own = self.free.problem, fit.thresholds
        side = np.where(selected != problem.family.below, -np.inf, np.inf)
        moved = np.where(np.isinf(own), side, np.nextafter(problem.units.y, side))
        own = np.where(wrong & ~np.isnan(own), moved, own)
        return replace(fit, by_view=np.append(own, fit.by_view[len(own) :]), selected=selected)

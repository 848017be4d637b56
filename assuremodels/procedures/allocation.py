"""Shift a policy's thresholds until its selection meets the limits on number and spend."""

from dataclasses import replace

import numpy as np

from assuremodels.data import Bools, Floats
from assuremodels.families import tiled
from assuremodels.procedures.policy import Policy, Selection
from assuremodels.procedures.problem import Problem
from assuremodels.procedures.shared import shared_bars


def allocated(problem: Problem, policy: Policy, weights: Floats | None) -> Selection:
    """What the policy selects at the shift that meets the limits, on a sample with `weights`.

    The selection also holds each unit's bar as a threshold for its estimate, for scoring welfare.
    """
    units, views, constraint = problem.units, problem.views, problem.constraint
    surplus = policy.local.surplus(units)
    taken = constraint.allocate(surplus, weights, policy.admits(units))
    selection = problem.decide(policy.at_price(units, constraint.price(taken.shift)), taken.extra)
    if units.noise.control is not None:
        bars, flipped = shared_bars(policy.local, constraint, taken.bars)
    else:
        bars, flipped = policy.local.thresholds(views, tiled(taken.bars, len(views))), None
    # No shift moves a threshold of "always" or "never", so the limit alone decides that unit.
    above = taken.selected ^ problem.family.below ^ (False if flipped is None else flipped)
    stuck = tiled(np.isinf(surplus), len(bars)) & np.isinf(bars)
    bars = np.where(stuck, tiled(np.where(above, -np.inf, np.inf), len(bars)), bars)
    found = replace(selection, shift=taken.shift, bars=bars, lottery=taken.lottery, flipped=flipped)
    return agreeing(problem, found, taken.selected)


def agreeing(problem: Problem, selection: Selection, selected: Bools) -> Selection:
    """The selection with `selected` as its decisions, and thresholds that imply them.

    A threshold that rounding, or its being infinite, left on the wrong side of its estimate is
    moved just past it.
    """
    if not (wrong := selection.selected != selected).any():
        return selection
    own, side = selection.thresholds, np.where(selected != problem.family.below, -np.inf, np.inf)
    moved = np.where(np.isinf(own), side, np.nextafter(problem.units.y, side))
    by_view = np.append(np.where(wrong & ~np.isnan(own), moved, own), selection.by_view[len(own) :])
    return replace(selection, by_view=by_view, selected=selected)

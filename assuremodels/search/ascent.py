"""The objective that every search maximises, and the climb to its nearest local maximum.

The objective is estimated welfare: the weighted sum of the units' summands, as in the paper's
(2.6). With the sinc kernel it oscillates in the parameters, and so has many local maxima, or peaks.
The climb is BFGS within a ball, for thresholds that are linear in the parameters. It is compiled,
unlike SciPy's, because a summary takes thousands of climbs, each of which would otherwise spend
most of its time in calls from Python.
"""

from typing import NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled
from assuremodels.data import Floats
from assuremodels.families import BLOCK, Summand, add_block

_ITERATIONS = 300  # a cap on BFGS steps, so that every climb ends
_BACKTRACKS = 30  # each at least halves the step, so these shrink it a billionfold
_SUFFICIENT = 1e-4  # Armijo's constant
_GROWTH = 3.0  # no step is more than this many times the one before, so a climb keeps to one peak
# On an oscillating objective a climb magnifies rounding errors, which differ with the rows' order
# and the data's units. So it visits only points of a lattice, spaced at this share of `tolerance`.
_LATTICE = 2.0**-12


class Optimum(NamedTuple):
    """A search's best point, the objective there, and whether it is on the search region's edge."""

    point: Floats
    value: float
    on_edge: bool = False


def total(summand: Summand, thresholds: Floats) -> float:
    """Estimated welfare at these thresholds, which is the objective of every search.

    It is the sum of the units' summands, which include their weights.
    """
    return float(np.sum(summand.at(thresholds)[0]))


def best_of(optima: list[Optimum]) -> Optimum:
    """The optimum with the highest value. Of several that differ only by rounding, the first.

    Rounding then cannot decide which of a search's equally good points is returned.
    """
    highest = max(optimum.value for optimum in optima)
    return next(o for o in optima if o.value >= highest - 1e-13 * abs(highest))


@compiled
def _dot(a: Floats, b: Floats) -> float:
    """The inner product of `a` with the first len(a) entries of `b`.

    The compiled climb uses it on scratch arrays that may be longer than their contents.
    """
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@compiled
def _objective(
    summand: Summand, base: Floats, columns: Floats, point: Floats, gradient: Floats, work: Floats
) -> float:
    """Estimated welfare, which a climb maximises, at the thresholds base + point @ columns.

    Its gradient in `point` is written to `gradient`. Units are taken `BLOCK` at a time, in the
    scratch array `work`, so that a climb allocates nothing at each step.
    """
    value, derivative, scratch = work[0], work[1], work[3:]
    result = 0.0
    gradient[:] = 0.0
    for start in range(0, len(base), BLOCK):
        count = min(BLOCK, len(base) - start)
        thresholds, origin = work[2, :count], base[start:]
        for i in range(count):
            thresholds[i] = origin[i]
        for j in range(len(point)):
            column, coordinate = columns[j, start:], point[j]
            for i in range(count):
                thresholds[i] += coordinate * column[i]
        add_block(summand, start, thresholds, value, derivative, scratch)
        for i in range(count):
            result += value[i]
        for j in range(len(point)):
            gradient[j] += _dot(derivative[:count], columns[j, start:])
    return result


@compiled
def _confine(point: Floats, radius: float) -> bool:
    """Project `point`, in place, onto the ball of `radius` about zero. True if on its surface.

    This keeps a climb within the region that is searched.
    """
    length = np.sqrt(_dot(point, point))
    if length > radius:
        for j in range(len(point)):
            point[j] *= radius / length
    return length >= radius * (1 - 1e-12)


@compiled
def _along_surface(gradient: Floats, point: Floats) -> None:
    """Remove, in place, any part of `gradient` that points out of the ball at `point`.

    At a point on the ball's surface, what is left is the direction of steepest feasible ascent.
    """
    outward = max(_dot(gradient, point), 0.0) / _dot(point, point)
    for j in range(len(point)):
        gradient[j] -= outward * point[j]


@compiled
def _bfgs_update(inverse: Floats, step: Floats, change: Floats, curvature: float) -> None:
    """Apply the BFGS update, in place, to `inverse`, the inverse Hessian of minus the objective.

    `step` is the last move, `change` the fall in the gradient over it, and `curvature` their inner
    product, which must be positive. A climb thus learns the objective's curvature from its
    gradients alone.
    """
    p = len(step)
    image = np.empty(p)
    for j in range(p):
        image[j] = _dot(inverse[j], change)
    factor = (1 + _dot(change, image) / curvature) / curvature
    for j in range(p):
        for k in range(p):
            mixed = (image[j] * step[k] + step[j] * image[k]) / curvature
            inverse[j, k] += factor * step[j] * step[k] - mixed


@compiled
def climb(
    summand: Summand,
    base: Floats,
    columns: Floats,
    start: Floats,
    radius: float,
    stride: float,
    tolerance: float,
) -> tuple[Floats, float, bool]:
    """Climb from `start` to a local maximum of the summands' sum, by BFGS with backtracking.

    Thresholds are base + point @ columns, and points stay within `radius` of zero. The first step
    tried has length `stride`, and the climb ends when steps are shorter than `tolerance`. Where the
    objective is not concave it restarts along the gradient. Returns the point, the objective there,
    and whether the point is on the ball's surface.
    """
    p = len(start)
    work, inverse = np.empty((7, BLOCK)), np.zeros((p, p))
    point, trial, step, change = start.copy(), np.empty(p), np.empty(p), np.empty(p)
    gradient, next_gradient = np.empty(p), np.empty(p)
    on_edge = _confine(point, radius)
    value = _objective(summand, base, columns, point, gradient, work)
    if on_edge:
        _along_surface(gradient, point)
    restart, spacing = True, _LATTICE * tolerance
    for _ in range(_ITERATIONS):
        for j in range(p):
            step[j] = gradient[j] if restart else _dot(inverse[j], gradient)
        length = np.sqrt(_dot(step, step))
        if not length > 0 or (not restart and length < tolerance):
            break
        fraction = stride / length if restart else min(1.0, stride / length)
        slope = _dot(step, gradient)
        reached, next_value, next_edge = False, value, on_edge
        for _ in range(_BACKTRACKS):
            for j in range(p):
                trial[j] = np.rint((point[j] + fraction * step[j]) / spacing) * spacing
            next_edge = _confine(trial, radius)
            next_value = _objective(summand, base, columns, trial, next_gradient, work)
            gain, expected = next_value - value, fraction * slope
            reached = gain > (0.0 if next_edge else _SUFFICIENT * expected)
            if reached or fraction * length < tolerance:
                break
            fraction *= min(0.5, max(0.1, 0.5 * expected / (expected - gain)))
        if not reached:
            break
        if next_edge:
            _along_surface(next_gradient, trial)
        for j in range(p):
            step[j], change[j] = trial[j] - point[j], gradient[j] - next_gradient[j]
            point[j], gradient[j] = trial[j], next_gradient[j]
        value, on_edge = next_value, next_edge
        moved, curvature = np.sqrt(_dot(step, step)), _dot(step, change)
        stride = max(_GROWTH * moved, 0.5 * stride)
        if curvature > 1e-8 * moved * np.sqrt(_dot(change, change)):
            if restart:
                inverse[:] = 0.0
                for j in range(p):
                    inverse[j, j] = curvature / _dot(change, change)
            _bfgs_update(inverse, step, change, curvature)
            restart = False
        else:
            restart = True
    return point, value, on_edge

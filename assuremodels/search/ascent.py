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

_ITERATIONS = 300
_BACKTRACKS = 30
_SUFFICIENT = 1e-4  # Armijo's constant
_GROWTH = 3.0  # no step is more than this many times the one before, so a climb keeps to its hill
# Over ripples a climb magnifies rounding errors, which differ with the rows' order and the data's
# units. So it visits only points of a lattice, whose spacing is this share of its tolerance.
_LATTICE = 2.0**-12


class Optimum(NamedTuple):
    """The best point found, the objective there, and whether it is on the region's edge."""

    point: Floats
    value: float
    on_edge: bool = False


def total(summand: Summand, thresholds: Floats) -> float:
    """The objective: the sum of summands whose weights are already multiplied in."""
    return float(np.sum(summand.at(thresholds)[0]))


def best_of(optima: list[Optimum]) -> Optimum:
    """The highest optimum. Of several that differ only by rounding, the first."""
    highest = max(optimum.value for optimum in optima)
    return next(o for o in optima if o.value >= highest - 1e-13 * abs(highest))


@compiled
def _dot(a: Floats, b: Floats) -> float:
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@compiled
def _objective(
    summand: Summand, base: Floats, columns: Floats, point: Floats, gradient: Floats, work: Floats
) -> float:
    """The objective at thresholds base + point @ columns; its gradient is written in place."""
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
    """Move the point into the ball, and say whether it is on the surface."""
    length = np.sqrt(_dot(point, point))
    if length > radius:
        for j in range(len(point)):
            point[j] *= radius / length
    return length >= radius * (1 - 1e-12)


@compiled
def _along_surface(gradient: Floats, point: Floats) -> None:
    """Remove the part of the gradient that points out of the ball."""
    outward = max(_dot(gradient, point), 0.0) / _dot(point, point)
    for j in range(len(point)):
        gradient[j] -= outward * point[j]


@compiled
def _update(inverse: Floats, step: Floats, change: Floats, curvature: float) -> None:
    """The BFGS update of the inverse Hessian."""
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
    """The peak above `start`, the objective there, and whether it is on the ball's surface.

    The first step has length `stride`, and the last is shorter than `tolerance`.
    """
    p = len(start)
    work, inverse = np.empty((7, BLOCK)), np.zeros((p, p))
    point, trial, step, change = start.copy(), np.empty(p), np.empty(p), np.empty(p)
    gradient, next_gradient = np.empty(p), np.empty(p)
    on_edge = _confine(point, radius)
    value = _objective(summand, base, columns, point, gradient, work)
    if on_edge:
        _along_surface(gradient, point)
    fresh, grain = True, _LATTICE * tolerance
    for _ in range(_ITERATIONS):
        for j in range(p):
            step[j] = gradient[j] if fresh else _dot(inverse[j], gradient)
        length = np.sqrt(_dot(step, step))
        if not length > 0 or (not fresh and length < tolerance):
            break
        fraction = stride / length if fresh else min(1.0, stride / length)
        promise = _dot(step, gradient)
        reached, next_value, next_edge = False, value, on_edge
        for _ in range(_BACKTRACKS):
            for j in range(p):
                trial[j] = np.rint((point[j] + fraction * step[j]) / grain) * grain
            next_edge = _confine(trial, radius)
            next_value = _objective(summand, base, columns, trial, next_gradient, work)
            gain, expected = next_value - value, fraction * promise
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
            if fresh:
                inverse[:] = 0.0
                for j in range(p):
                    inverse[j, j] = curvature / _dot(change, change)
            _update(inverse, step, change, curvature)
            fresh = False
        else:
            fresh = True
    return point, value, on_edge

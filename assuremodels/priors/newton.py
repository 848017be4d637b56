"""Newton's method in a trust region, for the few parameters of a parametric prior.

SciPy's bounded minimisers reach the same point with two to four times as many passes over the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats
from assuremodels.errors import ConvergenceError

_MAX_STEPS = 1000  # five to ten are usual; a mean held at its floor can take a hundred
# Steps can zigzag along that floor's corner for ever. They have arrived if the last tenth of them
# gained less than this, relative to the size of the terms.
_STALLED = 1e-5
_ROUNDING = 1e-14  # the error of a long sum, relative to the size of its terms
_LAST = 0.05  # a step that is this short, and promises this little, leaves about its square
_GOOD_GAIN = 0.5  # a step that delivers this share of its promise earns a wider region


class Local(NamedTuple):
    """A function's value and derivatives at one point.

    `size` is the magnitude of the terms that make up `value`, which bounds its rounding error.
    """

    value: float
    gradient: Floats
    hessian: Floats
    size: float


def _step(local: Local, free: np.ndarray, radius: float) -> Floats:
    """Newton's step in the `free` parameters, cut to `radius` along each eigenvector.

    This is the trial move of each iteration of `minimise`. `local` has the objective's gradient and
    Hessian at the current point, and `free` marks the parameters that no bound holds. Negative
    curvature is taken as positive, so the step always goes downhill.
    """
    curvature, directions = np.linalg.eigh(local.hessian[free][:, free])
    slope = local.gradient[free] @ directions
    stiffness = np.maximum(np.abs(curvature), np.abs(slope) / radius + np.finfo(float).tiny)
    step = np.zeros(len(free))
    step[free] = directions @ (-slope / stiffness)
    return step


def minimise(
    evaluate: Callable[[Floats], Local],
    start: Floats,
    lower: Floats,
    upper: Floats,
    rough: bool = False,
) -> Floats:
    """A local minimum of `evaluate` between `lower` and `upper`, by trust-region Newton steps.

    The parameters must be scaled so that 1 is a large step. A `rough` search is for minus a
    log-likelihood, and stops within a tiny part of a standard error.
    """
    point, radius = np.clip(start, lower, upper), 1.0
    local = evaluate(point)
    for count in range(_MAX_STEPS):
        if count == _MAX_STEPS * 9 // 10:
            late = local.value
        at_lower, at_upper = point <= lower, point >= upper
        free = ~(at_lower & (local.gradient > 0) | at_upper & (local.gradient < 0))
        step = _step(local, free, radius)
        while (blocked := at_lower & (step < 0) | at_upper & (step > 0)).any():
            free &= ~blocked
            step = _step(local, free, radius)
        trial = np.clip(point + step, lower, upper)
        promise = -float(local.gradient @ step) / 2
        if promise <= _ROUNDING * local.size or (
            rough and promise < _LAST and step @ step < _LAST**2
        ):
            return trial
        there = evaluate(trial)
        gain, length = local.value - there.value, float(np.linalg.norm(step))
        if gain > 0:
            point, local = trial, there
            radius = max(radius, 2 * length) if gain > _GOOD_GAIN * promise else radius
        else:
            radius = min(radius, length) / 4
    if late - local.value <= _STALLED * local.size:
        return point
    raise ConvergenceError("The prior's parameters did not converge. Try fewer covariates.")

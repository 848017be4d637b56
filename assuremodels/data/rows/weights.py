"""How rows' variances follow their weights, which may be precisions, survey weights or doses."""

from typing import Any

import numpy as np
import scipy

from assuremodels.data.rows.within import Within
from assuremodels.data.units import Floats, Ints

_POWERS = (-1.0, 2.0)  # the range that is searched: 1 on either side of the usual 0 and 1
_CRITICAL = 2.5  # standard errors: the trend in the residuals that rejects a power of 1 or 0
_READ = 200_000  # about the most rows that are read, from evenly spaced units, to bound the time
_SPARE = 1e-6  # of a row's variance: a residual that keeps less says nothing


def variance_power(within: Within, residual: Floats, block: Ints | None) -> float:
    """Estimate the p for which rows' variances go as weight^-p: 1 for precisions, 0 if all equal.

    A user's weights need not be precisions, and the units' standard errors depend on whether they
    are. A *block* is a group of a unit's rows that share a shock. The estimate leaves no trend,
    against log weight, in the ratio of squared residuals to their expectations. 1, and then 0, is
    returned if the data do not reject it. With blocks the residuals are taken within blocks, which
    removes the blocks' shocks.
    """
    if (weight := within.weight) is None or np.ptp(weight) == 0:
        return 1.0
    rows = np.flatnonzero(within.unit % (len(weight) // _READ + 1) == 0)
    unit, weight, residual = within.unit[rows], weight[rows] / weight.mean(), residual[rows]
    group = unit if block is None or block.max() + 1 == len(block) else block[rows]

    def total(values: Floats, by: Ints) -> Any:
        """For each row, the weighted sum of `values` over its group in `by`."""
        return np.bincount(by, weight * values)[by]

    # Each group's level, and each unit's slope within its groups, as orthonormal columns.
    level, slope = total(np.ones(len(rows)), group) ** -0.5, np.zeros(len(rows))
    if within.centred is not None:
        slope = within.centred[rows] - level**2 * total(within.centred[rows], group)
        size, whole = (total(values**2, unit) for values in (slope, within.centred[rows]))
        slope = slope / np.sqrt(np.where(size > _SPARE * whole, size, np.inf))
    residual = residual - level**2 * total(residual, group) - slope * total(slope * residual, unit)
    leverage, logs = weight * (level**2 + slope**2), np.log(weight)
    if not np.any(spare := leverage < 1 - _SPARE) or np.ptp(logs[spare]) == 0:
        return 1.0
    squares, trend = residual[spare] ** 2, logs[spare] - logs[spare].mean()

    def scores(power: float) -> Floats:
        """Each row's term in the estimating equation for p, where variances go as weight^-p.

        It is the centred log weight, times the squared residual over its expectation at p =
        `power`. The terms' sum has mean zero at the true p, so it serves both to test a value and
        to solve for one.
        """
        excess = np.exp((1 - power) * logs)
        crossed = level**2 * total(excess, group) + 2 * slope * total(excess * slope, group)
        fitted = level**2 * crossed + slope**2 * total(excess * slope**2, unit)
        return trend * squares / (excess / weight * (1 - 2 * leverage) + fitted)[spare]

    for usual in (1.0, 0.0):  # an estimated power's error is common to all units, so avoid one
        parts = np.bincount(unit[spare], scores(usual))
        if abs(parts.sum()) <= _CRITICAL * np.linalg.norm(parts) + _SPARE * squares.sum():
            return usual
    low, high = (scores(power).sum() for power in _POWERS)
    if low >= 0 or high <= 0:
        return _POWERS[int(high <= 0)]
    return float(scipy.optimize.brentq(lambda power: scores(power).sum(), *_POWERS, xtol=1e-4))

"""Weighted order statistics, for which only the values near the answer are sorted."""

import numpy as np

from assuremodels._tools import Floats, Ints

_SORTED = 2000  # values; so few are quicker to sort whole
_PILOT = 1000  # values that show about where the answer lies
_MARGIN = 0.06  # of the pilot, on either side: about four of its standard errors


def around(values: Floats, weights: Floats, level: float) -> tuple[Ints, float]:
    """Some rows in rising order of `values`, and the weight of all lower ones.

    They include those between which the cumulative weight passes `level`.
    """
    if len(values) > _SORTED and (total := weights.sum()) > 0:
        step = len(values) // _PILOT
        order = np.argsort(values[::step]) * step
        reached = np.cumsum(weights[order])
        shares = level / total + np.array([-_MARGIN, _MARGIN])
        ends = np.concatenate([[-np.inf], values[order], [np.inf]])
        lo, hi = ends[np.searchsorted(np.append(0, reached), shares * reached[-1])]
        rows = np.flatnonzero((values >= lo) & (values <= hi))
        rows, below = rows[np.argsort(values[rows])], float(np.sum(weights * (values < lo)))
        inner = below + weights[rows[:1]].sum(), below + weights[rows[:-1]].sum()
        if (lo == -np.inf or inner[0] < level) and (hi == np.inf or level < inner[1]) and len(rows):
            return rows, below
    return np.argsort(values), 0.0


def quantile(values: Floats, weights: Floats, shares: Floats | float) -> Floats:
    """The least value with at least each share of the weight at or below it."""
    levels = shares * weights.sum()
    rows, below = (np.argsort(values), 0) if np.ndim(shares) else around(values, weights, levels)
    places = np.searchsorted(below + np.cumsum(weights[rows]), levels)
    return values[rows[np.minimum(places, len(rows) - 1)]]


def evenly(count: int, most: int) -> Ints:
    """At most so many places, spread evenly over `count`."""
    size = min(count, most)
    return (2 * np.arange(size) + 1) * count // max(2 * size, 1)

"""Go through long arrays quickly: in blocks, by an even subsample, or without a full sort."""

import numpy as np

from assuremodels._tools import Floats, Ints

_ROWS = 8192  # in a block: 64 kB for each array of floats, which the processor's cache holds
_SORTED = 2000  # values; so few are quicker to sort whole
_PILOT = 1000  # values that show about where the answer lies
_MARGIN = 0.06  # of the pilot, on either side: about four of its standard errors


def blocks(count: int, size: int = _ROWS) -> list[slice]:
    """Consecutive slices of at most `size` rows that cover `count` rows.

    Working block by block keeps NumPy's temporary arrays in the cache, and reuses their memory. For
    a million units the system would otherwise hand out fresh pages at every step, which doubles the
    time.
    """
    return [slice(start, start + size) for start in range(0, count, size)]


def around(values: Floats, weights: Floats, level: float) -> tuple[Ints, float]:
    """The rows near a weighted quantile, in rising order of `values`, and the weight below them.

    The rows include those between which the cumulative weight passes `level`, which is an amount of
    weight and not a share. A pilot subsample brackets the quantile, so that only the values inside
    the bracket are sorted. If the array is short or the bracket misses, all rows are sorted and
    returned.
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
    """Weighted quantiles: for each share, the least value with that much weight at or below it."""
    levels = shares * weights.sum()
    rows, below = (np.argsort(values), 0) if np.ndim(shares) else around(values, weights, levels)
    places = np.searchsorted(below + np.cumsum(weights[rows]), levels)
    return values[rows[np.minimum(places, len(rows) - 1)]]


def evenly(count: int, most: int) -> Ints:
    """At most `most` indices spread evenly over range(count): a subsample that needs no seed."""
    size = min(count, most)
    return (2 * np.arange(size) + 1) * count // max(2 * size, 1)

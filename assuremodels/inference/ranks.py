"""Each unit's rank within its group, and an interval for its true rank. The first is 1.

A rank follows a unit's surplus: its mean less its cost, on the side that pays.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from assuremodels.data import Floats, Ints

# These trade Monte Carlo error for time and memory. benchmarks/constants.py varies none of them.
_SMALL = 500  # the largest group whose ranks are simulated: beyond, a rank is about normal
_DRAWS = (200, 2000)  # the fewest and the most draws of each unit in such a group
_POOLED = (4, 100)  # pairs of draws of each unit in a larger group: few, as all units' are pooled
_WORK = 4_000_000  # draws of all units together, where that falls within those bounds
_AT_ONCE = 500_000  # draws that are held in memory together

Draw = Callable[[Ints, int], Floats]  # so many draws, as rows, of these units' surpluses


def ranks(group: Ints, order: Ints, surplus: Floats, draw: Draw, alpha: float) -> Ints:
    """Three rows: each unit's rank in its `group`, and the ends of a 1 - `alpha` interval for it.

    `surplus` has rows of posterior mean payoffs, and of their intervals' lower and upper ends.
    `draw` simulates payoffs from the posterior. Units are drawn in the given `order`, which also
    breaks ties.
    """
    order, sizes = order[np.argsort(group[order], kind="stable")], np.bincount(group)
    found, starts = np.empty((3, len(group)), dtype=np.intp), np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        members = order[starts[sizes == size, None] + np.arange(size)]  # groups by units
        found[0, members] = _places(surplus[0, members], "stable")
        count = int(np.clip(_WORK // len(group), *(_DRAWS if size <= _SMALL else _POOLED)))
        step = max(_AT_ONCE // (count * size), 1) if size <= _SMALL else 1
        for rows in np.split(members, range(step, len(members), step)):
            if size <= _SMALL:
                drawn = _places(draw(rows.ravel(), count).reshape(count, *rows.shape))
                found[1:, rows] = np.quantile(
                    drawn, [alpha / 2, 1 - alpha / 2], 0, method="nearest"
                )
            else:
                ends = _counted(surplus[:, rows[0]], draw(rows[0], 2 * count), alpha)
                found[1:, rows[0]] = np.clip(np.rint(ends), 1, size)
    found[1], found[2] = found[:2].min(axis=0), found[::2].max(axis=0)
    return found


def _places(values: Floats, kind: Any = None) -> Ints:
    """The rank of each of `values` along the last axis, from 1 for the greatest.

    `kind` is NumPy's sorting algorithm: "stable" breaks ties by position.
    """
    places = np.empty(values.shape, dtype=np.intp)
    steps = np.arange(1, values.shape[-1] + 1)
    np.put_along_axis(places, np.argsort(-values, axis=-1, kind=kind), steps, axis=-1)
    return places


def _counted(surplus: Floats, draws: Floats, alpha: float) -> Floats:
    """Intervals for ranks in a large group, from the number of other units above a point.

    This normal approximation saves ranking many draws of a large group. `surplus` has three rows:
    each unit's posterior mean payoff, and its interval's ends. `draws` are posterior draws of those
    payoffs.

    If each other unit is above with chance p, that number has the mean sum(p) and the variance
    sum(p (1 - p)). The variance is estimated as the further number of units for which the greater
    of two `draws` is above. It is combined with the change in rank at each end of the unit's own
    interval, which are the last two rows of `surplus`.
    """

    def above(values: Floats, points: Floats) -> Floats:
        """The mean number of other units whose draws, in `values`, exceed each unit's `points`.

        A unit whose true payoff were at that point would expect this rank, less one.
        """
        pooled, order = np.sort(values, axis=None), np.argsort(points, axis=-1)
        counts = np.empty(points.shape)
        found = np.searchsorted(pooled, np.take_along_axis(points, order, -1), side="right")
        np.put_along_axis(counts, order, len(pooled) - found, -1)
        return (counts - sum(row > points for row in values)) / len(values)

    middle, worst, best = above(draws, surplus)
    variance = np.maximum(above(np.maximum(draws[::2], draws[1::2]), surplus[0]) - middle, 0)
    noise = -special.ndtri(alpha / 2) * np.sqrt(variance * (1 + 1 / len(draws)))
    return 1 + middle + np.array([-np.hypot(middle - best, noise), np.hypot(worst - middle, noise)])

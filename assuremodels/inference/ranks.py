"""Each unit's rank within its group, and an interval for its true rank. The first is 1.

A rank follows a unit's surplus: its mean less its cost, on the side that pays.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from assuremodels.data import Floats, Ints

_SMALL = 500  # the largest group whose ranks are simulated
_DRAWS = (200, 2000)  # the fewest and the most, for such a group
_POOLED = (4, 100)  # the same for a larger group, in pairs
_WORK = 4_000_000  # draws of all units together, where that falls within those limits
_AT_ONCE = 500_000  # draws

Draw = Callable[[Ints, int], Floats]  # so many draws, as rows, of these units' surpluses


def ranks(group: Ints, order: Ints, surplus: Floats, draw: Draw, alpha: float) -> Ints:
    """Rows of ranks and of their intervals' ends.

    `surplus` has rows of posterior means, and of their intervals' lower and upper ends. Units are
    drawn in the given `order`, which also breaks ties.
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
    """The rank of each along the last axis, from 1 for the greatest."""
    places = np.empty(values.shape, dtype=np.intp)
    steps = np.arange(1, values.shape[-1] + 1)
    np.put_along_axis(places, np.argsort(-values, axis=-1, kind=kind), steps, axis=-1)
    return places


def _counted(surplus: Floats, draws: Floats, alpha: float) -> Floats:
    """The intervals in a large group, from the number of other units that lie above a point.

    If each does with chance p, that number has the mean sum(p) and the variance sum(p (1 - p)),
    which is the further number of units for which the greater of two draws does.
    """

    def above(values: Floats, points: Floats) -> Floats:
        pooled, order = np.sort(values, axis=None), np.argsort(points, axis=-1)
        counts = np.empty(points.shape)
        found = np.searchsorted(pooled, np.take_along_axis(points, order, -1), side="right")
        np.put_along_axis(counts, order, len(pooled) - found, -1)
        return (counts - sum(row > points for row in values)) / len(values)

    middle, worst, best = above(draws, surplus)
    variance = np.maximum(above(np.maximum(draws[::2], draws[1::2]), surplus[0]) - middle, 0)
    noise = -special.ndtri(alpha / 2) * np.sqrt(variance * (1 + 1 / len(draws)))
    return 1 + middle + np.array([-np.hypot(middle - best, noise), np.hypot(worst - middle, noise)])

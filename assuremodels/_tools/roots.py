"""Solve one increasing equation for each unit."""

import math
from collections.abc import Callable

import numpy as np

from assuremodels._tools import Floats, Ints
from assuremodels._tools.compiled import compiled_in_order

_REACH = 8.0 ** np.arange(11)  # steps from the start, in widths; a root past the last is infinite
EXACT = 1e-12  # the default tolerance, in widths


@compiled_in_order
def _narrow_brackets(
    ends: Floats, points: Floats, values: Floats, rows: Ints, roots: Floats, tolerance: float
) -> int:
    """Take one step of Chandrupatla's (1997) root finder for each unfinished equation, in place.

    The method uses inverse quadratic interpolation where that is safe, and bisection elsewhere.
    `values` is the function at `points`, or empty on the first call, which takes a secant step.
    `ends` has a column for each equation, and rows for its bracket's newer end, its older end and
    the point last dropped, then for the function at those three.

    Finished equations write their root to `roots`, at their entry in `rows`. The others move to the
    front of `ends` and `rows`, with their next trial in `points`. Returns how many those are.
    """
    count = 0
    for i in range(len(rows)):
        a, b, c, fa, fb, fc = ends[0, i], ends[1, i], ends[2, i], ends[3, i], ends[4, i], ends[5, i]
        share = 0.5 if math.isinf(fa - fb) else fa / (fa - fb)
        if len(values):
            if (values[i] > 0) == (fa > 0):
                c, fc = a, fa
            else:
                c, fc, b, fb = b, fb, a, fa
            a, fa = points[i], values[i]
            across, up, share = (a - b) / (c - b), (fa - fb) / (fc - fb), 0.5
            if up * up < across and (1 - up) ** 2 < 1 - across:
                share = fa / (fb - fa) * fc / (fb - fc)
                share += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
        least = (tolerance / 2 + 4e-16 * abs(a)) / abs(b - a)
        if least >= 0.5 or fa == 0 or math.isnan(fa):
            roots[rows[i]] = b if abs(fb) < abs(fa) else a
            continue
        ends[0, count], ends[1, count], ends[2, count] = a, b, c
        ends[3, count], ends[4, count], ends[5, count] = fa, fb, fc
        points[count], rows[count] = a + min(max(share, least), 1 - least) * (b - a), rows[i]
        count += 1
    return count


def increasing_roots(
    function: Callable[[Floats, Ints], Floats],
    start: Floats,
    width: Floats,
    tolerance: float = EXACT,
) -> Floats:
    """Solve one increasing equation for each unit, all at once.

    `function(points, rows)` evaluates the equations of the units in `rows`, each at its own point.
    Each root is bracketed by ever longer steps from `start`, and then found to `tolerance`. Steps
    and tolerance are multiples of the unit's `width`. A function that stays positive has its root
    at -inf, and one that is never positive at +inf.
    """

    def scaled(offset: Floats, rows: Ints) -> Floats:
        """The equations of the units in `rows`, at `offset` widths from their starts."""
        return function(start[rows] + offset * width[rows], rows)

    rows = np.arange(len(start))
    inner = np.zeros(len(start))
    near = scaled(inner, rows).copy()
    side, far = np.where(near > 0, -1.0, 1.0), np.empty(len(start))
    outer = side * np.inf
    for reach in _REACH:
        far[rows] = scaled(side[rows] * reach, rows)
        crossed = side[rows] * far[rows] > 0
        outer[rows[crossed]] = side[rows[crossed]] * reach
        if not len(rows := rows[~crossed]):
            break
        inner[rows], near[rows] = side[rows] * reach, far[rows]
    rows = np.flatnonzero(np.isfinite(outer))
    ends = np.array([inner, outer, outer, near, far, far]).take(rows, axis=1)
    points, values = np.empty(len(rows)), np.empty(0)
    while count := _narrow_brackets(ends, points, values, rows, outer, tolerance):
        rows, points = rows[:count], points[:count]
        values = np.array(scaled(points, rows), dtype=float)
    return start + outer * width

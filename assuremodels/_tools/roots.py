"""Solve one increasing equation for each unit."""

from collections.abc import Callable

import numpy as np

from assuremodels._tools import Floats, Ints

_REACH = 8.0 ** np.arange(11)  # in widths; a root beyond a billion of them is infinite
_TOLERANCE = 1e-12  # in widths


def increasing_roots(
    function: Callable[[Floats, Ints], Floats], start: Floats, width: Floats
) -> Floats:
    """Where each unit's `function(points, rows)` crosses zero, looking outward from `start`.

    A function that stays positive has its root at -inf, and one that never is at +inf.
    """

    def scaled(offset: Floats, rows: Ints) -> Floats:
        return function(start[rows] + offset * width[rows], rows)

    rows = np.arange(len(start))
    inner = np.zeros(len(start))
    side = np.where(scaled(inner, rows) > 0, -1.0, 1.0)
    outer = side * np.inf
    for reach in _REACH:
        crossed = side[rows] * scaled(side[rows] * reach, rows) > 0
        outer[rows[crossed]] = side[rows[crossed]] * reach
        rows = rows[~crossed]
        inner[rows] = side[rows] * reach
        if not len(rows):
            break
    rows = np.flatnonzero(np.isfinite(outer))
    if len(rows):
        from scipy.optimize import elementwise

        bracket = np.minimum(inner, outer)[rows], np.maximum(inner, outer)[rows]
        tolerances = {"xatol": _TOLERANCE, "fatol": 0.0}
        outer[rows] = elementwise.find_root(scaled, bracket, args=(rows,), tolerances=tolerances).x
    return start + outer * width

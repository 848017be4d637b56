"""The log of the rising factorial, Gamma(start + count) / Gamma(start), for positive arguments.

Unlike a difference of log gammas, it keeps its digits when `start` is huge.
"""

from typing import Any

import numpy as np

from assuremodels._tools.compiled import compiled_in_order, fused
from assuremodels._tools.functions import log, log1p

_FAR = 1e30  # caps z in `_stirling`'s product, which would overflow and by then cancels anyway


@fused
def _stirling(z: float) -> tuple[float, float, float, float]:
    """The parts of log Gamma(z) and its derivatives that `rising` cannot cancel by algebra.

    Stirling's series is accurate only for large arguments, so it is taken at w = z + 8, using
    Gamma(z) = Gamma(w) / P with P = z (z + 1) ... (z + 7). Returns 1 / P; the series' remainder,
    log Gamma(w) - (w - 1/2) log w + w - log(2 pi) / 2; digamma(z) - log w; and trigamma(z) - 1 / w.
    """
    near = min(z, _FAR)
    u, v = near * (near + 7), 2 * near + 7
    first, second = 1 / (u * (u + 6)), 1 / ((u + 10) * (u + 12))
    one, two = (2 * u + 6) * first, (2 * u + 22) * second
    curve = 2 * (one + two) + v * v * (2 * (first + second) - one * one - two * two)
    r = 1 / (z + 8)
    s = r * r
    series = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188))))
    slope = r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    tail = 1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66 - s * (691 / 2730)))))
    return first * second, series, -slope - v * (one + two), s * (0.5 + r * tail) - curve


@fused
def rising(start: float, count: float) -> tuple[float, float, float]:
    """log(Gamma(start + count) / Gamma(start)), and its first two derivatives in `start`.

    The leading terms of Stirling's series are differenced by algebra, so the result keeps its
    digits when `start` is huge, as it is for a gamma or beta prior with almost no variance.
    """
    low, high, z = _stirling(start), _stirling(start + count), start + 8
    gap = log1p(count / z)
    value = (z + count - 0.5) * gap + count * (log(z) - 1) + log(high[0] / low[0])
    bend = high[3] - low[3] - count / (z * (z + count))
    value, slope = value + (high[1] - low[1]), gap + (high[2] - low[2])
    return (value, slope, bend) if count != 0 else (0.0, 0.0, 0.0)


@compiled_in_order
def rising_rows(start: Any, count: Any) -> Any:
    """The log rising factorial, log(Gamma(start + count) / Gamma(start)), for two vectors.

    Returns three rows: the values, and their first and second derivatives in `start`.
    """
    out = np.empty((3, len(start)))
    values, slopes, bends = out[0], out[1], out[2]
    for i in range(len(start)):
        values[i], slopes[i], bends[i] = rising(start[i], count[i])
    return out

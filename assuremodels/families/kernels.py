"""The smoothed indicators F behind every welfare estimate, with F' and F''.

Each is a polynomial approximation, good to about 1e-15, without branches or table look-ups, so
that the compiler evaluates several units at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from assuremodels._tools.compiled import fused, linked
from assuremodels._tools.functions import exp, horner
from assuremodels.data import Floats

SINC, NORMAL, STEP = 0, 1, 2
_BARE_SINC = -1  # without Csinc, which takes most of the time
BLOCK = 256  # units evaluated at a time: their scratch arrays stay in the fastest cache

_NEAR = 8.0  # Si is a polynomial within this, and sine and cosine times smooth factors beyond
_FAR = 1e15  # beyond this, F is 0 or 1 to rounding
_NORMAL_FAR = 9.0  # the normal tail beyond this is below rounding
_PI_LOW = 1.2246467991473532e-16  # pi less its nearest float


def _fit(function: Callable[[Any], Any], degree: int) -> tuple[float, ...]:
    """Chebyshev interpolation on [0, 1], as coefficients of 2 t - 1, highest power first."""
    series: Any = chebyshev.chebinterpolate(lambda x: function((x + 1) / 2), degree)
    return tuple(float(c) for c in chebyshev.cheb2poly(series)[::-1])


def _auxiliary(t: Floats) -> np.ndarray:
    """u (g(u) - i f(u)) at u = _NEAR / sqrt(t), where Si = pi / 2 - f cos - g sin."""
    u = _NEAR / np.sqrt(t)
    return u * special.exp1(1j * u) * np.exp(1j * u)


def _mills_argument(t: Floats) -> Floats:
    return 4 / (1 - t * _NORMAL_FAR / (4 + _NORMAL_FAR)) - 4


_SI = _fit(lambda t: special.sici(_NEAR * np.sqrt(t))[0] / (_NEAR * np.sqrt(t)), 13)
_F = _fit(lambda t: -_auxiliary(t).imag, 16)
_G = _fit(lambda t: _auxiliary(t).real * _NEAR / np.sqrt(t), 16)
_SIN = tuple(float((-1) ** k / special.factorial(2 * k + 1)) for k in range(9, -1, -1))
_COS = tuple(float((-1) ** k / special.factorial(2 * k)) for k in range(10, -1, -1))
_MILLS = _fit(lambda t: special.erfcx(_mills_argument(t) / np.sqrt(2)) / 2, 17)


@fused
def _wave(u: float) -> tuple[float, float, float, float]:
    """|u|, with its sine, cosine and reciprocal."""
    size = abs(u)
    finite = size < _FAR
    size = size if finite else _FAR
    size = size if size > 1e-100 else 1e-100
    turns = np.rint(size * (1 / np.pi))
    rest = (size - turns * np.pi) - turns * _PI_LOW
    sign = 1.0 - 2.0 * (turns - 2.0 * np.floor(0.5 * turns))
    sine = sign * rest * horner(_SIN, rest * rest)
    cosine = sign * horner(_COS, rest * rest)
    inverse = 1 / size if finite else 0.0
    return size, sine, cosine, inverse


@fused
def _ripple(u: float, size: float, sine: float, cosine: float, inverse: float) -> Any:
    sinc = sine * inverse
    series = size * (size * size * (1 / 30) - 1 / 3)
    derivative = series if size < 1e-2 else (cosine - sinc) * inverse
    return sinc * (1 / np.pi), (1.0 if u > 0 else -1.0) * derivative * (1 / np.pi)


@fused
def _csinc(u: float, size: float, sine: float, cosine: float, inverse: float) -> float:
    """As in section 2.1, where `_ripple` gives sinc = sin(u) / (pi u) and its derivative."""
    near = size < _NEAR
    ratio = size * (1 / _NEAR) if near else inverse * _NEAR
    t = 2 * ratio * ratio - 1
    tail = inverse * (horner(_F, t) * cosine + horner(_G, t) * inverse * sine)
    half = size * horner(_SI, t) * (1 / np.pi) if near else 0.5 - tail * (1 / np.pi)
    return 0.5 + (1.0 if u > 0 else -1.0) * half


@fused
def _normal(u: float) -> tuple[float, float, float]:
    """The normal distribution function, its density and the density's derivative."""
    size = abs(u)
    inside = size < _NORMAL_FAR
    size = size if inside else _NORMAL_FAR
    bell = exp(-0.5 * size * size) if inside else 0.0
    t = size / (4 + size) * (2 * (4 + _NORMAL_FAR) / _NORMAL_FAR) - 1
    tail, density = bell * horner(_MILLS, t), bell * (1 / np.sqrt(2 * np.pi))
    return 1 - tail if u > 0 else tail, density, (-size if u > 0 else size) * density


@fused
def any_of(heights: Floats, count: int) -> bool:
    """Whether any of the first `count` is not zero."""
    k = 0
    while k < count and heights[k] == 0:
        k += 1
    return k < count


@fused
def enough(kind: int, rise: Floats, count: int) -> int:
    """The quickest kernel that serves terms of this kind, with these multiples of F."""
    return _BARE_SINC if kind == SINC and not any_of(rise, count) else kind


@linked
def kernel(kind: int, work: Any, count: int) -> None:
    """From `count` points in the first of four rows of BLOCK floats, write F, F' and F'' below."""
    if kind == SINC:
        for i in range(count):
            size, sine, cosine, inverse = _wave(work[i])
            work[i + BLOCK] = _csinc(work[i], size, sine, cosine, inverse)
            work[i + 2 * BLOCK], work[i + 3 * BLOCK] = _ripple(work[i], size, sine, cosine, inverse)
    elif kind == _BARE_SINC:
        for i in range(count):
            size, sine, cosine, inverse = _wave(work[i])
            work[i + BLOCK] = 0.0
            work[i + 2 * BLOCK], work[i + 3 * BLOCK] = _ripple(work[i], size, sine, cosine, inverse)
    elif kind == NORMAL:
        for i in range(count):
            work[i + BLOCK], work[i + 2 * BLOCK], work[i + 3 * BLOCK] = _normal(work[i])
    else:
        for i in range(count):
            work[i + BLOCK] = 1.0 if work[i] >= 0 else 0.0
            work[i + 2 * BLOCK], work[i + 3 * BLOCK] = 0.0, 0.0

"""The smoothed indicators F behind every estimate of welfare, with F' and F''.

`SINC` is the paper's Csinc(u) = 1/2 + Si(u) / pi (section 2.1), `NORMAL` is the normal distribution
function, and `STEP` is the indicator of u >= 0. The first two are polynomial approximations, good
to about 1e-15. They have no table look-ups, and no branches that the compiler cannot turn into
selections, so that it evaluates several units at once.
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
# F' and F'' of `SINC` without F itself, which takes most of the time
_BARE_SINC = -1
BLOCK = 256  # units evaluated at a time: their scratch arrays stay in the fastest cache

_NEAR = 8.0  # for |u| under this, Si is a polynomial; beyond, it is built from sin u and cos u
_FAR = 1e15  # beyond this, F is 0 or 1 to rounding
_NORMAL_FAR = 9.0  # the normal tail beyond this is below rounding
_PI_LOW = 1.2246467991473532e-16  # pi less its nearest float, for exact reduction of angles


def _fit(function: Callable[[Any], Any], degree: int) -> tuple[float, ...]:
    """The polynomial in 2 t - 1 that interpolates `function` at Chebyshev points of [0, 1].

    It runs at import, to give the compiled kernels fast approximations of special functions. The
    coefficients come highest power first, as Horner's rule takes them.
    """
    series: Any = chebyshev.chebinterpolate(lambda x: function((x + 1) / 2), degree)
    return tuple(float(c) for c in chebyshev.cheb2poly(series)[::-1])


def _auxiliary(t: Floats) -> np.ndarray:
    """The auxiliary functions f and g of the sine integral, as u (g(u) - i f(u)).

    They are defined by Si(u) = pi / 2 - f(u) cos u - g(u) sin u. At u = _NEAR / sqrt(t) they are
    smooth in t on (0, 1], so polynomials in t give Si for all large u.
    """
    u = _NEAR / np.sqrt(t)
    return u * special.exp1(1j * u) * np.exp(1j * u)


def _mills_argument(t: Floats) -> Floats:
    """The u in [0, _NORMAL_FAR] for which u / (4 + u), rescaled to [0, 1], equals `t`.

    The normal tail over exp(-u^2 / 2), a multiple of Mills's ratio, is nearly a polynomial in t.

    The normal distribution function is approximated by fitting that polynomial, and this gives the
    u at which to fit it.
    """
    return 4 / (1 - t * _NORMAL_FAR / (4 + _NORMAL_FAR)) - 4


_SI = _fit(lambda t: special.sici(_NEAR * np.sqrt(t))[0] / (_NEAR * np.sqrt(t)), 13)
_F = _fit(lambda t: -_auxiliary(t).imag, 16)
_G = _fit(lambda t: _auxiliary(t).real * _NEAR / np.sqrt(t), 16)
_SIN = tuple(float((-1) ** k / special.factorial(2 * k + 1)) for k in range(9, -1, -1))
_COS = tuple(float((-1) ** k / special.factorial(2 * k)) for k in range(10, -1, -1))
_MILLS = _fit(lambda t: special.erfcx(_mills_argument(t) / np.sqrt(2)) / 2, 17)


@fused
def _wave(u: float) -> tuple[float, float, float, float]:
    """|u|, with its sine, cosine and reciprocal: the parts from which the sinc kernel is built.

    The sinc kernel smooths decisions in the estimate of welfare, and this arithmetic without
    library calls lets its loop be vectorised. The angle is reduced by a multiple of pi, and
    Taylor's series does the rest. |u| is kept away from 0 and from infinity. The reciprocal of an
    infinite one is returned as 0.
    """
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
    """F' and F'' of the sinc kernel: sin(u) / (pi u), and its derivative.

    F is the smoothed indicator of selection. Stein's correction to estimated welfare needs F', and
    the search's gradient needs F''. The other arguments are |u| and its sine, cosine and
    reciprocal. Near zero the derivative comes from its series, since the exact formula would
    cancel.
    """
    sinc = sine * inverse
    series = size * (size * size * (1 / 30) - 1 / 3)
    derivative = series if size < 1e-2 else (cosine - sinc) * inverse
    return sinc * (1 / np.pi), (1.0 if u > 0 else -1.0) * derivative * (1 / np.pi)


@fused
def _csinc(u: float, size: float, sine: float, cosine: float, inverse: float) -> float:
    """Csinc(u) = 1/2 + Si(u) / pi, the smoothed indicator of section 2.1.

    It stands for the decision to select in ASSURE's estimate of welfare. Si is the sine integral.
    The other arguments are |u| and its sine, cosine and reciprocal. Si is a polynomial near zero,
    and further out comes from its auxiliary functions f and g.
    """
    near = size < _NEAR
    ratio = size * (1 / _NEAR) if near else inverse * _NEAR
    t = 2 * ratio * ratio - 1
    tail = inverse * (horner(_F, t) * cosine + horner(_G, t) * inverse * sine)
    half = size * horner(_SI, t) * (1 / np.pi) if near else 0.5 - tail * (1 / np.pi)
    return 0.5 + (1.0 if u > 0 else -1.0) * half


@fused
def _normal(u: float) -> tuple[float, float, float]:
    """The normal distribution function, its density and the density's derivative.

    They are the smoothed indicator of selection and its derivatives, for estimates of welfare with
    a normal kernel. A polynomial gives the tail, so that the loop can be vectorised.
    """
    size = abs(u)
    inside = size < _NORMAL_FAR
    size = size if inside else _NORMAL_FAR
    bell = exp(-0.5 * size * size) if inside else 0.0
    t = size / (4 + size) * (2 * (4 + _NORMAL_FAR) / _NORMAL_FAR) - 1
    tail, density = bell * horner(_MILLS, t), bell * (1 / np.sqrt(2 * np.pi))
    return 1 - tail if u > 0 else tail, density, (-size if u > 0 else size) * density


@fused
def any_of(heights: Floats, count: int) -> bool:
    """Whether any of the first `count` entries of `heights` is not zero.

    The compiled loops use it to skip terms of estimated welfare whose coefficients are all zero.
    """
    k = 0
    while k < count and heights[k] == 0:
        k += 1
    return k < count


@fused
def enough(kind: int, rise: Floats, count: int) -> int:
    """The cheapest kernel that can evaluate `count` terms of this `kind`.

    A *kernel* is the smoothed indicator F in the terms rise F(u) + bump F'(u) of estimated welfare.
    `rise` holds the terms' coefficients on F. If all are zero, the sinc kernel can skip F, its slow
    part, and give only the derivatives.
    """
    return _BARE_SINC if kind == SINC and not any_of(rise, count) else kind


@linked
def kernel(kind: int, work: Any, count: int) -> None:
    """Evaluate the smoothed indicator of this `kind`, and two derivatives, at `count` points.

    The indicator stands for the decision to select, so this is the inner loop of every estimate of
    welfare. `work` points to four rows of `BLOCK` floats. The first holds the points u, and F(u),
    F'(u) and F''(u) are written to the other three.
    """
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

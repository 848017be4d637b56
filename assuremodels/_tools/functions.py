"""exp, log and polynomials without branches or library calls, so that compiled loops vectorise.

Each is good to about 1e-15, for the arguments that it names.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numba.extending import intrinsic

from assuremodels._tools.compiled import fused

# Taylor coefficients, highest power first: of exp(x), and of 2 atanh(x) / x in powers of x^2.
_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))
_LN2, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # log 2, in two parts for precision
_WHOLE = 2.0**52  # a float this large holds an integer in its lowest bits
_ROOT_HALF = int(np.float64(np.sqrt(0.5)).view(np.int64))
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))


def _horner(_: Any, coefficients: Any, x: Any) -> Any:
    """Generate the machine code of `horner(coefficients, x)`, which evaluates a polynomial.

    This is a numba intrinsic: it is given the arguments' types, and returns a signature and a code
    generator. `coefficients` is a tuple, highest power first. Horner's rule is applied to the odd
    and even powers apart, so that the two run side by side. Writing the instructions directly takes
    no time to compile.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Emit LLVM instructions for even(x^2) + x odd(x^2), each half by Horner's rule."""

        def step(total: Any, factor: Any, term: Any) -> Any:
            """Emit total * factor + term, which may become one fused multiply-add."""
            product = builder.fmul(total, factor, flags=["contract"])
            return builder.fadd(product, term, flags=["contract"])

        terms = [builder.extract_value(arguments[0], k) for k in range(len(coefficients))]
        square = builder.fmul(arguments[1], arguments[1])
        even, odd = (
            reduce(lambda total, term: step(total, square, term), terms[::-1][k::2][::-1])
            for k in (0, 1)
        )
        return step(odd, arguments[1], even)

    return x(coefficients, x), write


horner: Any = intrinsic(_horner)


@fused
def exp(x: float) -> float:
    """e^x for x from -700 to 700, as 2^k e^r with k whole and |r| at most log(2) / 2.

    2^k is written straight into a float's exponent bits, and e^r is a Taylor polynomial.
    """
    twos = np.rint(x * (1 / math.log(2)))
    power = np.int64(np.float64(twos + (_WHOLE + 1023)).view(np.int64) << 52).view(np.float64)
    return horner(_EXP, x - twos * _LN2 - twos * _LN2_LOW) * power


@fused
def log(x: float) -> float:
    """The natural logarithm of a positive, finite x.

    Its bits give x = 2^k m with m between sqrt(1/2) and sqrt(2), and log m is the series of 2
    atanh((m - 1) / (m + 1)).
    """
    bits = np.float64(x).view(np.int64)
    biased = np.uint64(bits - _ROOT_HALF + (1023 << 52)) >> np.uint64(52)
    rest = np.int64(bits - ((np.int64(biased) - 1023) << 52)).view(np.float64)
    twos = np.int64(np.int64(biased) | _WHOLE_BITS).view(np.float64) - (_WHOLE + 1023)
    ratio = (rest - 1) / (rest + 1)
    return twos * math.log(2) + ratio * horner(_ATANH, ratio * ratio)


@fused
def log1p(x: float) -> float:
    """log(1 + x) for x above -1, corrected for the rounding of 1 + x to keep a small x's digits."""
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded

"""Functions without branches or library calls, so that compiled loops take several at once.

Each is good to about 1e-15, for the arguments that it names.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numba.extending import intrinsic

from assuremodels._tools.compiled import fused

_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))
_LN2, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_WHOLE = 2.0**52  # a float this large holds an integer in its lowest bits
_ROOT_HALF = int(np.float64(np.sqrt(0.5)).view(np.int64))
_WHOLE_BITS = int(np.float64(_WHOLE).view(np.int64))


def _horner(_: Any, coefficients: Any, x: Any) -> Any:
    """The polynomial at x, its odd and even halves apart so that they run side by side.

    It is written out instruction by instruction, which takes no time to compile.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def step(total: Any, factor: Any, term: Any) -> Any:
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
    """For x from -700 to 700."""
    twos = np.rint(x * (1 / math.log(2)))
    power = np.int64(np.float64(twos + (_WHOLE + 1023)).view(np.int64) << 52).view(np.float64)
    return horner(_EXP, x - twos * _LN2 - twos * _LN2_LOW) * power


@fused
def log(x: float) -> float:
    """For a positive, finite x."""
    bits = np.float64(x).view(np.int64)
    biased = np.uint64(bits - _ROOT_HALF + (1023 << 52)) >> np.uint64(52)
    rest = np.int64(bits - ((np.int64(biased) - 1023) << 52)).view(np.float64)
    twos = np.int64(np.int64(biased) | _WHOLE_BITS).view(np.float64) - (_WHOLE + 1023)
    ratio = (rest - 1) / (rest + 1)
    return twos * math.log(2) + ratio * horner(_ATANH, ratio * ratio)


@fused
def log1p(x: float) -> float:
    """For x above -1."""
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded

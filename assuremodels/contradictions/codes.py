"""Numbers such as -999 that stand for a missing value."""

import numpy as np

from assuremodels.units import Bools, Floats

_NINES = [10.0**digits - 10.0**-decimals for digits in range(1, 11) for decimals in range(5)]
_SURVEYS = [
    code
    for ones in ((10**digits - 1) // 9 for digits in range(2, 11))
    for code in (6 * ones, 7 * ones, 8 * ones, 9 * ones - 2, 9 * ones - 1)
]
_LONG = 666  # shorter codes are often real values, so only negative ones and these are tried
_SHORT = (99.0, 99.9, 99.99)
_CODES = np.array(
    sorted(
        [*(-code for code in _NINES + _SURVEYS), *_SHORT]
        + [code for code in _NINES + _SURVEYS if code >= _LONG]
    )
)
_SINGLE = 1e-7  # the relative error of a code that was stored in single precision
_FEWEST = 5  # other values, to judge from
_FAR = 3.0  # times the range of the other values
_MANY = 20  # other values, all of one sign, to show that the column has no other


def _is_code(values: Floats) -> Bools:
    slack = _SINGLE * np.abs(values)
    return np.searchsorted(_CODES, values - slack) < np.searchsorted(
        _CODES, values + slack, "right"
    )


def _beyond(values: Floats, suspects: Bools) -> Bools:
    """The suspects that are far outside the range of the other values."""
    others = values[~suspects]
    if len(others) < _FEWEST or np.ptp(others) == 0:
        return np.zeros_like(suspects)
    low, middle, high = np.quantile(others, [0, 0.5, 1])
    floor, ceiling = low - _FAR * (high - low), high + _FAR * (high - low)
    if low >= 0 and high > 0:
        # Sizes have long tails: ask for as large a factor again as that from the middle to the top.
        ceiling = max(ceiling, high * (high / (middle or np.median(others[others > 0]))))
    return suspects & ((values < floor) | (values > ceiling))


def missing_codes(values: Floats, amounts: bool = False) -> Bools:
    """The rows that hold a code. In `amounts`, such as prices, 99 is too common to be one."""
    if not _is_code(np.array([values.min(), values.max()])).any():
        return np.zeros(len(values), dtype=bool)
    suspects = _is_code(values) & ~(amounts & (values > 0) & (values < _LONG))
    found = _beyond(values, suspects)
    negative = suspects & (values < 0)
    if np.sum(~suspects) >= _MANY and values[~suspects].min() >= 0:
        # Among incomes -999 is not far, but it is the only negative value.
        found |= negative & (values <= (-_LONG if negative.sum() == 1 else -_SHORT[0]))
    return found

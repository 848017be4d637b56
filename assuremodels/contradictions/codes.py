"""Numbers such as -999 that stand for a missing value."""

import numpy as np

from assuremodels.units import Bools, Floats

_NINES = [f"{'9' * digits}.{'9' * decimals}" for digits in range(1, 11) for decimals in range(5)]
_SURVEYS = [digit * n for digit in "78" for n in range(2, 11)]
_SURVEYS += ["9" * n + last for last in "78" for n in range(1, 10)]
_LONG = 777  # a shorter code is often a real value, so it counts only if negative or in _SHORT
_SHORT = (99.0, 99.9, 99.99)
_SINGLE = 7  # characters: a code this short is still itself in single precision
_SIZES = [float(code) for code in _NINES + _SURVEYS]
_SIZES += [float(np.float32(code)) for code in _NINES if len(code) <= _SINGLE]
_CODES = frozenset(
    [-size for size in _SIZES] + [s for s in _SIZES if s >= _LONG or round(s, 3) in _SHORT]
)
_FEWEST = 5  # other values, to judge from
_FAR = 3.0  # times the range of the other values
_MANY = 20  # other values, all of one sign, to show that the column has no other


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
    if _CODES.isdisjoint((values.min(), values.max())):
        return np.zeros(len(values), dtype=bool)
    suspects = np.isin(values, list(_CODES)) & ~(amounts & (values > 0) & (values < _LONG))
    found = _beyond(values, suspects)
    negative = suspects & (values < 0)
    if np.sum(~suspects) >= _MANY and values[~suspects].min() >= 0:
        # Among incomes -999 is not far, but it is the only negative value.
        found |= negative & (values <= (-_LONG if negative.sum() == 1 else -_SHORT[0]))
    return found

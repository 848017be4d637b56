"""Numbers such as -999 that stand for a missing value."""

import numpy as np

from assuremodels.data.units import Bools, Floats

PROBLEM = "has what look like codes for missing, far from its other values"
REMEDY = "Replace such codes with NaN, or read the file with na_values=. If the values are real, "
_NINES = [f"{'9' * digits}.{'9' * decimals}" for digits in range(1, 11) for decimals in range(5)]
_SURVEYS = [digit * n for digit in "78" for n in range(2, 11)]
_SURVEYS += ["9" * n + last for last in "78" for n in range(1, 10)]
_LONG = 777  # a shorter code is often a real value, so it counts only if negative or in _SHORT
_SHORT = (99.0, 99.9, 99.99)
_SINGLE = 7  # characters: a code this short is still itself in single precision
_SIZES = [float(code) for code in _NINES + _SURVEYS]
_SIZES += [float(np.float32(code)) for code in _NINES if len(code) <= _SINGLE]
_POSITIVE = [size for size in _SIZES if size >= _LONG or round(size, 3) in _SHORT]
_CODES = np.sort([-size for size in _SIZES] + _POSITIVE)
_FEWEST = 5  # other values, to judge from
_FAR = 3.0  # times the range of the other values
_BULK = (0.02, 0.98)  # the shares between which the bulk of a column lies
_WILD = 30.0  # times the bulk's range: a value so far out says nothing of the column's own reach
_DEARER = 10.0  # times the highest other amount: 999 may be a real price beside 200
_READ = 2_000  # values, evenly spaced, that show where the bulk is
_MANY = 20  # other values, all of one sign, to show that the column has no other


def _beyond(values: Floats, suspects: Bools, amounts: bool) -> Bools:
    """The suspects that are far outside the range of the other values."""
    others = values[~suspects]
    if len(others) < _FEWEST or np.ptp(others) == 0:
        return np.zeros_like(suspects)
    low, high = np.quantile(others, _BULK, method="nearest")
    if low < high:  # an unlisted code, or another wild value, must not hide the listed ones
        others = others[np.abs(others - np.clip(others, low, high)) <= _WILD * (high - low)]
    low, middle, high = np.quantile(others, [0, 0.5, 1])
    floor, ceiling = low - _FAR * (high - low), high + _FAR * (high - low)
    if low >= 0 and high > 0:
        # Sizes have long tails: ask for as large a factor again as that from the middle to the top.
        factor = high / (middle or np.median(others[others > 0]))
        ceiling = max(ceiling, high * max(factor, _DEARER * amounts))
    priced = np.isclose(values % 1, 0.99) & (np.mean(np.isclose(others % 1, 0.99)) > 0.5)
    return suspects & ((values < floor) | ((values > ceiling) & ~priced))


def missing_codes(values: Floats, amounts: bool = False) -> Bools:
    """The rows that hold a code. In `amounts`, such as prices, 99 is too common to be one."""
    ordered = np.sort(values[:: len(values) // _READ + 1])
    low, high = ordered[[int(share * (len(ordered) - 1) + 0.5) for share in _BULK]]
    tails = np.append(values[(values < low) | (values > high)], [low, high])
    if not np.any(_CODES[np.searchsorted(_CODES[:-1], tails)] == tails):
        return np.zeros(len(values), dtype=bool)
    suspects = np.isin(values, _CODES) & ~(amounts & (values > 0) & (values < _LONG))
    found = _beyond(values, suspects, amounts)
    negative = suspects & (values < 0)
    if np.sum(~suspects) >= _MANY and values[~suspects].min() >= 0:
        # Among incomes -999 is not far, but it is the only negative value.
        found |= negative & (values <= (-_LONG if negative.sum() == 1 else -_SHORT[0]))
    return found

"""What valid data may do, and every test must therefore allow."""

from fractions import Fraction

import numpy as np

from assuremodels.data import Floats, Ints, Units

# A standard error may move by this share of itself when its estimate moves by one standard error.
# A rate with k events has 1 / (2 sqrt(k)), so this lets through rates with 16 events or more.
SHARED = 0.125
OWN_IN_CLUSTER = 0.1  # the least part of a standard error that is a unit's own: correlation 0.99
_READ = 5_000  # so many values show their grid, or that it is too fine to matter
_LAST_DIGITS = 1e-14  # the relative error that a few operations leave in a fraction
_COINCIDENCE = 1e-5  # about the share of all numbers that are so near to a fraction counted simple
_ARITHMETIC = 1e-12  # values that differ by this share of their size differ by arithmetic alone


def sample_of(values: Floats) -> Floats:
    """Enough of the values to show how they were rounded: a run of them, and some of the rest."""
    if len(values) <= 2 * _READ:
        return values
    return np.concatenate([values[:_READ], values[:: len(values) // _READ]])


def rounding_step(values: Floats) -> float:
    """The coarsest grid that the values can have been rounded to; 0 if they are all equal."""
    ordered = np.sort(sample_of(values))
    gaps = np.diff(ordered)
    gaps[gaps <= _ARITHMETIC * np.abs(ordered[1:])] = np.inf
    step = float(gaps.min(initial=np.inf))
    return step if step < np.inf else 0.0


def denominators(values: Floats, size: float) -> Floats:
    """Each one's, if it is a simple fraction, as a mean of whole numbers is. Else infinity.

    `size` is that of the numbers from which they were computed, and so sets their precision.
    """
    error, values = _LAST_DIGITS * size, values[np.isfinite(values)]
    largest = int(np.clip(np.sqrt(_COINCIDENCE / (error or 1)), 1, 1 / _COINCIDENCE))
    near = [Fraction(value).limit_denominator(largest) for value in values]
    exact = np.abs(np.array(near, dtype=float) - values) <= error
    return np.where(exact, [fraction.denominator for fraction in near], np.inf)


def independent_rows(units: Units, rows: Ints) -> Ints:
    """Some of `rows`, evenly spaced, no two of which share a cluster or a control."""
    rows = rows[:: len(rows) // (2 * _READ) + 1]
    for groups in units.noise.correlated:
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
    return rows

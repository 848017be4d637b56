"""What valid data may do, and every test must therefore allow."""

import numpy as np

from assuremodels.data import Floats

# A standard error may move by this share of itself when its estimate moves by one standard error.
# A rate with k events has 1 / (2 sqrt(k)), so this lets through rates with 16 events or more.
SHARED = 0.125
OWN_IN_CLUSTER = 0.1  # the least part of a standard error that is a unit's own: correlation 0.99
_READ = 5_000  # so many values show their grid, or that it is too fine to matter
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

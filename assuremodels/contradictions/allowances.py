"""What valid data may do, and every test must therefore allow."""

import numpy as np

from assuremodels.units import Floats

# A standard error may move by this share of itself when its estimate moves by one standard error.
# A rate with k events has 1 / (2 sqrt(k)), so this lets through rates with 16 events or more.
SHARED = 0.125
OWN_IN_CLUSTER = 0.1  # the least part of a standard error that is a unit's own: correlation 0.99
_ARITHMETIC = 1e-12  # values that differ by this share of the largest differ by arithmetic alone


def rounding_step(values: Floats) -> float:
    """The coarsest grid that the values can have been rounded to; 0 if they are all equal."""
    ordered = np.sort(values)
    gaps = np.diff(ordered)
    gaps = gaps[gaps > _ARITHMETIC * max(-ordered[0], ordered[-1])]
    return float(gaps.min()) if len(gaps) else 0.0

"""Sums over the pairs of units that share a group."""

import numpy as np

from assuremodels._tools import Floats, Ints


def pairs(codes: Ints, values: Floats) -> float:
    """The sum of values[i] * values[j] over ordered pairs i != j that have the same group code."""
    return float(np.sum(np.bincount(codes, values) ** 2) - values @ values)

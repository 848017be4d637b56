"""Sums over the pairs of units that share a group."""

import numpy as np

from assuremodels._tools import Floats, Ints


def pairs(codes: Ints, values: Floats) -> float:
    """The sum of products over all ordered pairs of different units with the same code."""
    return float(np.sum(np.bincount(codes, values) ** 2) - values @ values)

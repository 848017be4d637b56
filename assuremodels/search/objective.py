"""What every search maximises, and what it returns."""

from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats
from assuremodels.families import Summand


class Optimum(NamedTuple):
    """The best point found, the objective there, and whether it is on the region's edge."""

    point: Floats
    value: float
    on_edge: bool = False


def total(summand: Summand, thresholds: Floats) -> float:
    """The objective: the sum of summands whose weights are already multiplied in."""
    return float(np.sum(summand.at(thresholds)[0]))


def best_of(optima: list[Optimum]) -> Optimum:
    """The highest optimum. Of several that differ only by rounding, the first."""
    highest = max(optimum.value for optimum in optima)
    return next(o for o in optima if o.value >= highest - 1e-13 * abs(highest))

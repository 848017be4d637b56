"""Whether a column puts the estimates in order more exactly than their noise allows.

Hold the units at every other level of the column fixed. They fence in each of the remaining units,
whose noise should sometimes carry it over a fence, whatever its mean is.
"""

import numpy as np
from scipy import special

from assuremodels.units import Floats

_NEAR = np.array([0.1, 0.25, 0.5, 1.0])  # distances from a fence, in standard errors
_STAKES = np.geomspace(1.2, 12, 12)  # the factors over which Chernoff's bound is minimised
_MEANS = np.linspace(-2, 6, 161)[:, None, None]  # a unit's true distance from the fence
# The log of the most that a unit can expect, if it gets 0 over the fence, a stake near it, else 1.
_FAIR = np.log(
    np.max(
        special.ndtr(_MEANS)
        + (_STAKES[:, None] - 1) * (special.ndtr(_NEAR - _MEANS) - special.ndtr(-_MEANS)),
        axis=0,
    )
)
_BOUNDS = 2 * (len(_NEAR) + 1)  # how many are tried: for the odd levels and for the even
_ARITHMETIC = 1e-9  # in standard errors: a score this far out of order is in order


def in_order(column: Floats, score: Floats) -> bool:
    """Whether no unit has both a higher value of `column` and a lower score than another."""
    return bool(np.all(np.diff(score[np.lexsort([score, column])]) >= 0))


def chance_of_order(
    column: Floats, score: Floats, noise: Floats, step: Floats, density: float
) -> float:
    """A bound on the chance of so exact an order, or 1 if the scores are out of order.

    Each score is known to within `step`, and its density is at most `density` times a normal's.
    """
    level = np.unique(column, return_inverse=True)[1]
    least, most = np.full(level.max() + 3, np.inf), np.full(level.max() + 3, -np.inf)
    np.minimum.at(least, level + 1, score)
    np.maximum.at(most, level + 1, score)
    over, under = score - most[level], least[level + 2] - score
    if np.any(np.minimum(over, under) < -_ARITHMETIC * noise):
        return 1.0
    evidence = [0.0]
    for parity in (0, 1):
        rows = (level % 2 == parity) & (noise > 0)
        room = (over + under + step)[rows] / noise[rows]
        inside = special.erf(density * room / np.sqrt(8))
        evidence.append(-np.log(np.maximum(inside, _ARITHMETIC)).sum())
        # A flag leaves endless room, but then units crowd up to the fence and none is over it.
        distance = (np.minimum(over, under) + step)[rows] / noise[rows]
        near = (distance[:, None] < _NEAR).sum(axis=0)
        evidence.append(np.max(np.log(_STAKES)[:, None] * near - rows.sum() * _FAIR))
    return float(_BOUNDS * np.exp(-max(evidence)))

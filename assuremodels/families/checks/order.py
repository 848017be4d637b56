"""Whether a column puts the estimates in order more exactly than their noise allows.

This finds ranks, quantile groups, p-values and flags that were made from the estimate. Sort the
column's distinct values, its *levels*, and condition on the units at every other level. For the
order to be exact, each remaining unit must lie between its neighbouring levels' units, which are
its *fences*. Whatever its mean, its noise should sometimes carry it over one.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, Ints
from assuremodels.families.checks.residuals import RANGE, NoisyValues, ranks, residual, standard

_NEAR = np.array([0.1, 0.25, 0.5, 1.0])  # distances from a fence, in standard errors
_STAKES = np.geomspace(1.2, 12, 12)  # the factors over which Chernoff's bound is minimised
_MEANS = np.linspace(-2, 6, 161)[:, None, None]  # a unit's true distance from the fence
# The log of the most that a unit can expect, if it gets 0 over the fence, a stake near it, else 1.
_BY_FENCE = special.ndtr(_NEAR - _MEANS) - special.ndtr(-_MEANS)
# For each stake and distance, the log of the greatest expectation, over a unit's mean, of a factor
# that is 0 beyond the fence, the stake within that distance of it, and 1 elsewhere.
_FAIR = np.log(np.max(special.ndtr(_MEANS) + (_STAKES[:, None] - 1) * _BY_FENCE, axis=0))
_BOUNDS = 2 * (len(_NEAR) + 1)  # the number of bounds tried, for Bonferroni's correction
# An absolute value seldom jumps across zero to its own side of a fence that is this many standard
# errors from zero.
_CLEAR = 1.5
_STEEP = 2.0  # an absolute value has up to twice a normal's density, as has a rate's y / se
_GLANCE = 50  # rows that are tried first, since they nearly always show disorder
_ARITHMETIC = 1e-9  # in standard errors: a score this far out of order is in order
_ALIKE = 0.95  # the rank correlation above which a score is also regressed on a curve in the column
_DEGREE = 4  # the degree of that curve, a polynomial in the column's normal scores


class Score(NamedTuple):
    """A statistic that a column may put in order: (estimate - centre) / scale^power.

    If `folded`, it is the absolute value of that.
    """

    centre: Floats | float
    power: int
    folded: bool

    @property
    def density(self) -> float:
        """The most by which the statistic's density can exceed that of its stated normal noise.

        The tests for columns made from the estimate divide the noise by this, so that an absolute
        value or a t-statistic does not raise a false alarm.
        """
        return _STEEP if self.folded or self.power == 1 else 1.0

    def of(self, y: NoisyValues, rows: Ints | slice) -> NoisyValues:
        """The statistic and its noise, for the estimates `y` of the units in `rows`.

        The statistic is (estimate - centre) / scale^power, or its absolute value. A column that
        follows its order too exactly was made from the estimate. `rows` picks out their centres, if
        each unit has its own.
        """
        centre = self.centre[rows] if isinstance(self.centre, np.ndarray) else self.centre
        divisor = y.scale**self.power
        value = y.value - centre
        value = np.clip(value / divisor, -RANGE, RANGE) if self.power else value
        value = np.abs(value) if self.folded else value
        return NoisyValues(value, y.scale / divisor, y.size, y.step / divisor)


class Orders:
    """Tests whether columns are monotone functions of any of several statistics of the estimate.

    The statistics' ranks on the rows `some` are computed once, for all columns. The other rows are
    read only if those are in exact order.
    """

    def __init__(self, y: NoisyValues, some: Ints, scores: list[Score]) -> None:
        """Compute each of the `scores` of the estimates `y`, and its ranks, on the rows `some`.

        The `scores` are statistics such as the t-statistic. Ranking them once lets many columns be
        tested for having been made from the estimate.
        """
        self._y, self._some, self._scores = y, some, scores
        few = y.take(some)
        self._values = [score.of(few, some) for score in scores]
        self._ranks = np.array([standard(ranks(score.value)) for score in self._values])

    def chance(self, column: Floats) -> float:
        """A p-value for `column` following one of the statistics as closely as it does.

        The statistics are functions of the estimate, such as its t-statistic, so a small p-value
        shows that the column holds the estimate's noise. An exact order is tested on all rows. A
        nearly exact one, as after rounding, is tested by regressing the statistic on a curve in the
        column. The smallest p-value is returned.
        """
        own, chances = ranks(column[self._some]), [1.0]
        alike = self._ranks @ standard(own) / len(own)
        for score, few, likeness in zip(self._scores, self._values, alike, strict=True):
            if abs(likeness) > _ALIKE:  # an order that rounding has blurred, as in a printed table
                curve = special.ndtri(own)[:, None] ** np.arange(_DEGREE + 1)
                basis = np.column_stack([curve, standard(column[self._some])])
                chances.append(residual(few.trusted(1 / score.density), basis).chance)
            if (sign := np.sign(likeness)) and _in_order(sign * own, few.value):
                chances.append(_chance(sign * column, score.of(self._y, slice(None)), score))
        return min(chances)


def _in_order(column: Floats, values: Floats) -> bool:
    """Whether `values` never fall as `column` rises. A few rows are tried first, for speed.

    An exact order is the sign that the column may be a rank or a flag that was made from the
    estimate.
    """
    parts = (column[:_GLANCE], values[:_GLANCE]), (column, values)
    return all(np.all(np.diff(y[np.lexsort([y, x])]) >= 0) for x, y in parts)


def _chance(column: Floats, y: NoisyValues, score: Score) -> float:
    """A bound on the probability that noise leaves `y` exactly in the order of `column`.

    It is 1 if they are out of order. Otherwise the odd and the even levels of the column are tested
    in turn, given the others, in two ways: by the probability that every unit falls between its
    neighbouring levels, and by Chernoff's bound on the number that lie just short of them.

    A small bound shows that the column, such as a rank or a flag, was made from the estimate. Its
    *levels* are its distinct values, and `y` holds the statistic `score` of the estimates.
    """
    level, noise = np.unique(column, return_inverse=True)[1], y.scale * y.size
    least, most = np.full(level.max() + 3, np.inf), np.full(level.max() + 3, -np.inf)
    np.minimum.at(least, level + 1, y.value)
    np.maximum.at(most, level + 1, y.value)
    over, under = y.value - most[level], least[level + 2] - y.value
    if np.any(np.minimum(over, under) < -_ARITHMETIC * noise):
        return 1.0
    # An absolute value can jump a fence near zero, and land on its own side again.
    jumps = score.folded & (most[level] < _CLEAR * noise)
    nearest = np.where(jumps, under, np.minimum(over, under))
    evidence = [0.0]
    for parity in (0, 1):
        rows = (level % 2 == parity) & (noise > 0)
        room = (over + under + y.step)[rows] / noise[rows]
        inside = special.erf(score.density * room / np.sqrt(8))
        evidence.append(-np.log(np.maximum(inside, _ARITHMETIC)).sum())
        # A flag leaves endless room, but then units crowd up to the fence and none is over it.
        distance = (nearest + y.step)[rows] / noise[rows]
        near = (distance[:, None] < _NEAR).sum(axis=0)
        evidence.append(np.max(np.log(_STAKES)[:, None] * near - rows.sum() * _FAIR))
    return float(_BOUNDS * np.exp(-max(evidence)))

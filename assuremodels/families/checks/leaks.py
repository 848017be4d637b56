"""Find columns that were made from the estimate, and so *leak* its noise into the thresholds.

No column that is independent of the noise can predict it, even one that equals the true mean. So a
column is made from the estimate if it leaves much less than the noise unexplained, if it gives its
own groups' means too exactly, or if it puts the estimates in order too exactly.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats, Ints, Units
from assuremodels.families.base import Family
from assuremodels.families.checks.groups import chance_of_means
from assuremodels.families.checks.order import Orders, Score
from assuremodels.families.checks.residuals import NoisyValues, parts_in_fit, standard
from assuremodels.families.checks.standard_errors import OWN_IN_CLUSTER

# The significance level of each test, divided among the columns. A column meets a few dozen tests.
_LEVEL = 1e-5
# The regressions use this many evenly spaced rows, and so many more for each column, for speed.
_ROWS, _ROWS_PER_COLUMN = 2_000, 3
_WEIGHTINGS = 4  # the positive columns, from the first, that are tried as a group mean's weights
_NULLS = (0.0, 1.0)  # what differences and ratios are tested against, beside the mean and the cost
_COPIED = 10  # a column that equals the estimate in this many rows off the median is no coincidence
_DECIMALS = 8  # an estimate with this many was not rounded
_INVOLVED = 0.1  # a message names the columns whose coefficient is this share of the largest


class Leak(NamedTuple):
    """The positions of columns that were made from the estimate, and the evidence in words."""

    columns: list[int]
    finding: str


def is_copy(values: Floats, units: Units, family: Family) -> bool:
    """Whether a column equals the observation or the estimate, and not by coincidence.

    Such a column must be refused, since a threshold that depends on a unit's own noise biases
    estimated welfare. A dummy can equal a few small counts, or coarsely rounded estimates, by
    chance.
    """
    if values[0] not in (units.y[0], family.estimate(units.take(slice(1)))[0]):
        return False  # which settles most columns without reading them
    copied = any(np.array_equal(values, y) for y in (units.y, family.estimate(units)))
    if not copied or np.ptp(values) == 0:
        return False
    if (telling := np.sum(values != np.median(values))) >= _COPIED or family.discrete:
        return bool(telling >= _COPIED)
    # A few estimates can agree with a column by chance only if they have few decimals.
    decimals = sum(not np.allclose(values, values.round(k)) for k in range(_DECIMALS))
    chances = np.minimum(10.0**-decimals / (np.sqrt(2 * np.pi) * units.scale), 1)
    return bool(np.prod(chances) < _LEVEL)


def find_leak(units: Units, family: Family, columns: Sequence[Floats], trust: float) -> Leak | None:
    """The first evidence that any of `columns` was made from the estimate, or None.

    A threshold that used such a column would depend on the unit's own noise, and bias estimated
    welfare. The tests assume that the noise is at least `trust` times its stated size. They try the
    columns against single units' estimates first, and then against groups' averages.
    """
    some = np.arange(0, len(units), -(-len(units) // (_ROWS + _ROWS_PER_COLUMN * len(columns))))
    suspects = {j: v for j, v in enumerate(columns) if _is_suspect(v, units.scale, some)}
    if not suspects or np.ptp(units.y) == 0:
        return None
    y = NoisyValues.of(units, family).trusted(trust)
    # With clusters, every unit is held to its own part of the noise, and one of each to all of it.
    own = 1.0 if units.noise.cluster is None else OWN_IN_CLUSTER
    found = _in_rows(y.trusted(own), _scores(y, units.cost, family), suspects, some)
    if units.noise.cluster is not None and not found:
        shuffled = np.random.default_rng(0).permutation(some[units.take(some).known_order()])
        rows = shuffled[np.unique(units.noise.cluster[shuffled], return_index=True)[1]]
        picked = {j: values[rows] for j, values in suspects.items()}
        scores = _scores(y, units.cost[rows], family)
        found = _in_rows(y.take(rows), scores, picked, np.arange(len(rows)))
    return found or _in_groups(y, suspects, some, units.noise.cluster)


def _is_suspect(values: Floats, scale: Floats, some: Ints) -> bool:
    """Whether a column needs testing: it varies, and is no monotone function of the scale.

    The tests look for columns that were made from the estimate. The *scale* is the standard error
    or exposure. Every rule may depend on the scale. Only the rows `some` are read for that
    comparison.
    """
    if values.min() == values.max():
        return False
    order = some[np.argsort(scale[some])]
    values, scale = values[order], scale[order]
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    return bool(rises.any() == falls.any() or np.any((rises | falls) & (np.diff(scale) == 0)))


def _scores(y: NoisyValues, cost: Floats, family: Family) -> list[Score]:
    """The statistics of an estimate of which a leaking column may be a monotone function.

    A *leaking* column is one that was made from the estimate, such as a rank or a p-value, and the
    test compares its order with each of these. They are the estimate; its distance from zero and
    from the mean; its t-statistics against 0, 1, the mean and the cost, with and without their
    signs; and, for counts, the count itself.
    """
    mean = float(np.mean(y.value))
    centres: list[Floats | float] = [*_NULLS, mean, *[cost] * bool(cost.any())]
    return [
        Score(0.0, 0, False),
        *(Score(centre, 0, True) for centre in (0.0, mean)),
        *(Score(centre, 1, folded) for centre in centres for folded in (False, True)),
        *[Score(0.0, 2, False)] * family.discrete,
    ]


def _in_rows(
    y: NoisyValues, scores: list[Score], columns: dict[int, Floats], some: Ints
) -> Leak | None:
    """The first column that predicts single units' noise, or a set that does so together.

    Such a column was made from the estimate, and would bias estimated welfare. The `scores` are
    statistics of the estimate, such as its t-statistic. Each column is tested by a regression on
    the rows `some`, and by how exactly it orders each of the `scores`. Then all columns enter one
    regression. `columns` is keyed by position.
    """
    few, orders, level = y.take(some), Orders(y, some, scores), _LEVEL / len(columns)
    x = {j: standard(values[some]) for j, values in columns.items()}
    for j, values in columns.items():
        if parts_in_fit(few, x[j][:, None], level) is not None:
            return Leak([j], "it predicts the estimate far better than the true mean could")
        if orders.chance(values) < level:
            return Leak([j], "it follows the estimate or its t-statistic closer than noise allows")
    parts = parts_in_fit(few, np.column_stack(list(x.values())), _LEVEL) if len(x) > 1 else None
    if parts is None:
        return None
    named = [j for j, part in zip(x, parts, strict=True) if part >= _INVOLVED * parts.max()]
    return Leak(named, "together they predict the estimate far better than the true mean could")


def _in_groups(
    y: NoisyValues, columns: dict[int, Floats], some: Ints, cluster: Ints | None
) -> Leak | None:
    """The first column that is the average estimate of the rows that share its value, if any.

    Such a group mean holds each unit's own noise, so a threshold that used it would bias estimated
    welfare. The first few columns that are never negative are tried as the weights of such an
    average.
    """
    positive = (
        v for v in columns.values() if v.min() >= 0 and np.median(v[some]) > 0 and v.max() < np.inf
    )
    weightings = list(islice(positive, _WEIGHTINGS))
    for j, values in columns.items():
        if chance_of_means(y, values, some, weightings, cluster) < _LEVEL / len(columns):
            return Leak([j], "it is the average estimate of the rows that share its value")
    return None

"""Whether a column is a group mean of the estimates, which includes each unit's own noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from assuremodels.data import Floats, Ints
from assuremodels.families.checks.residuals import (
    RANGE,
    UNEXPLAINED,
    NoisyValues,
    residual,
    standard,
)
from assuremodels.families.checks.standard_errors import OWN_IN_CLUSTER

_CODING = (-1, 0, 1)  # a column with only these values is a dummy or a contrast, not a mean
_LEVELS = 100  # the most values of a column, evenly spaced, that are tested, to bound the time


def chance_of_means(
    y: NoisyValues, column: Floats, some: Ints, weightings: Sequence[Floats], cluster: Ints | None
) -> float:
    """A p-value for how closely a column follows the average estimate at each of its values.

    Rows that share a value of `column` form a group, and the values tested are those in the rows
    `some`. A valid column cannot predict the noise in its groups' averages. The averages tried are
    the median, the mean, and the means weighted by precision and by each of `weightings`. The
    smallest p-value is returned.

    A small one shows that the column is a group mean of the estimates, whose use in a threshold
    would bias estimated welfare.
    """
    levels = np.unique(column[some])
    if not np.isfinite(levels).all() or np.isin(levels, _CODING).all():
        return 1.0
    levels = levels[:: -(-len(levels) // _LEVELS)]
    group = pd.Index(levels).get_indexer(column)
    rows = np.flatnonzero(group >= 0)
    if len(rows) == len(levels):
        return 1.0
    y, group = y.take(rows), group[rows]
    if cluster is not None:
        level_of = np.zeros(cluster.max() + 1, dtype=np.intp)
        level_of[cluster[rows]] = group
        if np.any(level_of[cluster[rows]] != group):  # then the levels' averages share noise
            y = y.trusted(OWN_IN_CLUSTER)
    unit, count = y.scale.min(), np.bincount(group)
    precision = np.clip(unit / y.scale, 1 / RANGE, None) ** 2
    size = np.sqrt(np.bincount(group, precision * y.size**2) / np.bincount(group, precision))
    step, averages = np.bincount(group, y.step) / count, []
    for weights in (precision, np.ones(len(rows)), *(w[rows] for w in weightings)):
        if (sums := np.bincount(group, weights)).all():
            share = weights / sums[group]
            mean = np.bincount(group, share * y.value).astype(float)
            scale = unit * np.sqrt(np.bincount(group, share**2 / precision))
            averages.append(NoisyValues(mean, scale, size, step / count))
    medians = pd.Series(y.value).groupby(group).median().to_numpy()
    averages.append(NoisyValues(medians, averages[0].scale, size, step))
    return min(_chance(average, levels) for average in averages)


def _chance(y: NoisyValues, levels: Floats) -> float:
    """A p-value for the groups' averages `y` lying so near a column's `levels`, or a line in them.

    A small one shows that the column, whose distinct values are `levels`, was computed from those
    averages and so holds their noise. It is 1 if the column fits little better than a constant
    does.
    """
    line = np.column_stack([np.ones(len(levels)), standard(levels)])
    centred = replace(y, value=y.value - y.value[0])
    itself = replace(y, value=y.value - levels)
    best = min(residual(itself, line[:, :0]), residual(centred, line), key=lambda fit: fit.chance)
    # Estimates that were centred within groups have equal averages, which any column fits.
    equal = best.chance < 1 and best.ratio >= UNEXPLAINED * residual(centred, line[:, :1]).ratio
    return 1.0 if equal else best.chance

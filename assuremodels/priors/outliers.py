"""Gross outliers, which would move every unit's prior, and sample weights that leave them out."""

import numpy as np

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints, Units
from assuremodels.families import Family
from assuremodels.priors.base import conjugate_of

# A residual is measured against the root sum of squares of its noise and the `_MOST` quantile of
# all absolute residuals. A unit is left out beyond `_GROSS` of those, and named in the summary
# beyond `_NOTED`, which is about ten standard deviations of normal estimates.
_GROSS, _NOTED = 10.0, 6.0
_MOST = 0.9  # so that up to a tenth of the units can be outliers
_TRIMMINGS = 3  # an outlier can drag its category out with it; the next round lets that back in


def _trimmed(residuals: Floats, noise: Floats, weights: Floats, gross: float = _GROSS) -> Floats:
    """The sample `weights`, set to zero for each unit whose residual is a gross outlier.

    One such unit could otherwise move the prior of all the others. Such a residual is further from
    the median than `gross` times the root sum of squares of its own `noise` and of the distance
    within which most residuals lie.
    """
    used = weights > 0
    distance = np.abs(residuals - quantile(residuals[used], weights[used], 0.5))
    typical = quantile(distance[used], weights[used], _MOST)
    return weights * (distance**2 <= gross**2 * (noise**2 + typical**2))


def without_outliers(family: Family, units: Units, weights: Floats | None) -> Floats | None:
    """Sample weights that leave out estimates far from the conjugate prior's regression.

    A prior fitted with these weights cannot be dragged by one gross error in the data. The
    regression is refitted without them a few times. If outliers cannot move the family's conjugate
    prior, the weights are returned as they are.
    """
    if not (conjugate := conjugate_of(family)).trimmed:
        return weights
    trimmed = weights = np.ones(len(units)) if weights is None else weights
    for _ in range(_TRIMMINGS):
        residuals = units.y - conjugate.fit(family, units, trimmed).mean(units)
        last, trimmed = trimmed, _trimmed(residuals, units.scale, weights)
        if np.array_equal(last, trimmed):
            break
    return trimmed


def without_far_estimates(family: Family, units: Units, weights: Floats | None) -> Floats:
    """Sample weights that leave out estimates far from the median one, in any family.

    They keep gross outliers from moving a preliminary fit, and need no regression.
    """
    estimates = family.estimate(units)
    noise = family.error(units.at_cost(estimates))
    return _trimmed(estimates, noise, np.ones(len(units)) if weights is None else weights)


def gross_outliers(family: Family, units: Units) -> Ints:
    """Positions of the units far from the others or from their regression, furthest first.

    The summary names them, so that the user can check those rows.
    """
    estimates, ones = family.estimate(units), np.ones(len(units))
    middle = np.median(estimates)
    scales = family.outlier_scales(units.at_cost(middle * ones))
    if (conjugate := conjugate_of(family)).trimmed and units.x.shape[1] > 1:
        prior = conjugate.fit(family, units, without_outliers(family, units, None))
        scales.append((estimates - prior.mean(units), scales[0][1]))
    rows = np.flatnonzero(np.any([_trimmed(*pair, ones, _NOTED) == 0 for pair in scales], axis=0))
    return rows[np.argsort(-np.abs(estimates[rows] - middle), kind="stable")]

"""Gross outliers, which would move every unit's prior, and sample weights that leave them out."""

import numpy as np

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints, Units
from assuremodels.families import Family
from assuremodels.priors.base import conjugate_of

_GROSS = 10.0  # an outlier's residual, in units of its noise and of most residuals' reach
_NOTED = 6.0  # the same, for naming a unit: about ten standard deviations of normal estimates
_MOST = 0.9  # up to a tenth of the units can be outliers
_TRIMMINGS = 3  # an outlier can drag its category out with it; the next round lets that back in


def _trimmed(residuals: Floats, noise: Floats, weights: Floats, gross: float = _GROSS) -> Floats:
    used = weights > 0
    distance = np.abs(residuals - quantile(residuals[used], weights[used], 0.5))
    reach = quantile(distance[used], weights[used], _MOST)
    return weights * (distance**2 <= gross**2 * (noise**2 + reach**2))


def without_outliers(family: Family, units: Units, weights: Floats | None) -> Floats | None:
    """Leave out estimates that are far from their regression, if they could move it."""
    if not (conjugate := conjugate_of(family)).trimmed:
        return weights
    trimmed = weights = np.ones(len(units)) if weights is None else weights
    for _ in range(_TRIMMINGS):
        residuals = units.y - conjugate.fit(family, units, trimmed).mean(units)
        last, trimmed = trimmed, _trimmed(residuals, units.scale, weights)
        if np.array_equal(last, trimmed):
            break
    return trimmed


def without_wild_units(family: Family, units: Units, weights: Floats | None) -> Floats:
    """Leave out estimates, of any family, that are far from all the others."""
    estimates = family.estimate(units)
    noise = family.error(units.at_cost(estimates))
    return _trimmed(estimates, noise, np.ones(len(units)) if weights is None else weights)


def gross_outliers(family: Family, units: Units) -> Ints:
    """The units that are far from the others, or from their regression, furthest first."""
    estimates, ones = family.estimate(units), np.ones(len(units))
    middle = np.median(estimates)
    scales = family.outlier_scales(units.at_cost(middle * ones))
    if (conjugate := conjugate_of(family)).trimmed and units.x.shape[1] > 1:
        prior = conjugate.fit(family, units, without_outliers(family, units, None))
        scales.append((estimates - prior.mean(units), scales[0][1]))
    rows = np.flatnonzero(np.any([_trimmed(*pair, ones, _NOTED) == 0 for pair in scales], axis=0))
    return rows[np.argsort(-np.abs(estimates[rows] - middle), kind="stable")]

"""Sample weights that leave out gross outliers, which would otherwise move every unit's prior."""

import numpy as np

from assuremodels.families import Family
from assuremodels.priors.normal import fit_normal
from assuremodels.priors.sample import quantile
from assuremodels.units import Floats, Units

_GROSS = 10.0  # an outlier's residual, in units of its noise and of most residuals' reach
_MOST = 0.9  # up to a tenth of the units can be outliers
_TRIMMINGS = 3  # an outlier can drag its category out with it; the next round lets that back in


def _trimmed(residuals: Floats, noise: Floats, weights: Floats) -> Floats:
    used = weights > 0
    distance = np.abs(residuals - quantile(residuals[used], weights[used], 0.5))
    reach = quantile(distance[used], weights[used], _MOST)
    return weights * (distance**2 <= _GROSS**2 * (noise**2 + reach**2))


def without_outliers(family: Family, units: Units, weights: Floats | None) -> Floats:
    """Leave out normal estimates that are far from their regression on the covariates."""
    trimmed = weights = np.ones(len(units)) if weights is None else weights
    for _ in range(_TRIMMINGS):
        residuals = units.y - fit_normal(family, units, trimmed).mean(units)
        last, trimmed = trimmed, _trimmed(residuals, units.scale, weights)
        if np.array_equal(last, trimmed):
            break
    return trimmed


def without_wild_units(family: Family, units: Units, weights: Floats | None) -> Floats:
    """Leave out estimates, of any family, that are far from all the others."""
    estimates, exposure = family.estimate(units), family.exposure(units.scale)
    noise = family.noise(units.at_cost(estimates)) / exposure
    return _trimmed(estimates, noise, np.ones(len(units)) if weights is None else weights)

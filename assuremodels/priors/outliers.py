"""Gross outliers, which would move every unit's prior, and sample weights that leave them out."""

import numpy as np

from assuremodels.families import Family
from assuremodels.families.binomial import Binomial
from assuremodels.families.gaussian import Gaussian
from assuremodels.priors.normal import fit_normal
from assuremodels.priors.sample import quantile
from assuremodels.units import Floats, Ints, Units

_GROSS = 10.0  # an outlier's residual, in units of its noise and of most residuals' reach
_NOTED = 6.0  # the same, for naming a unit: about ten standard deviations of normal estimates
_MOST = 0.9  # up to a tenth of the units can be outliers
_TRIMMINGS = 3  # an outlier can drag its category out with it; the next round lets that back in


def _trimmed(residuals: Floats, noise: Floats, weights: Floats, gross: float = _GROSS) -> Floats:
    used = weights > 0
    distance = np.abs(residuals - quantile(residuals[used], weights[used], 0.5))
    reach = quantile(distance[used], weights[used], _MOST)
    return weights * (distance**2 <= gross**2 * (noise**2 + reach**2))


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


def gross_outliers(family: Family, units: Units) -> Ints:
    """The units that are far from the others, or from their regression, furthest first."""
    estimates, ones = family.estimate(units), np.ones(len(units))
    middle = np.median(estimates)
    noise = family.noise(units.at_cost(middle * ones)) / family.exposure(units.scale)
    views = [(estimates, noise)]
    if isinstance(family, Binomial):
        # No proportion can be far from a fifth, but its log-odds can.
        odds = (units.y + 0.5) / (units.scale - units.y + 0.5)
        views.append((np.log(odds), 1 / family.noise(units.at_cost(middle * ones))))
    if isinstance(family, Gaussian) and units.x.shape[1] > 1:
        prior = fit_normal(family, units, without_outliers(family, units, None))
        views.append((units.y - prior.mean(units), noise))
    rows = np.flatnonzero(np.any([_trimmed(*view, ones, _NOTED) == 0 for view in views], axis=0))
    return rows[np.argsort(-np.abs(estimates[rows] - middle), kind="stable")]

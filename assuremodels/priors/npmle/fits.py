"""Each family's NPMLE: the prior that carries its covariates, and the one that catches strays."""

import numpy as np
from numpy.typing import ArrayLike

from assuremodels.families import Family
from assuremodels.priors.beta import BetaPrior
from assuremodels.priors.close import fit_close
from assuremodels.priors.gamma import GammaPrior
from assuremodels.priors.normal import NormalPrior, fit_normal
from assuremodels.priors.npmle.prior import MixturePrior, fit_mixture
from assuremodels.priors.outliers import without_outliers
from assuremodels.priors.sample import Sample
from assuremodels.units import Floats, Units

_DIFFUSE = 10.0  # how much wider the prior for strays is than the data


def _diffuse_normal(family: Family, units: Units, weights: Floats | None) -> NormalPrior:
    sample = Sample.of(units, weights)
    mean = sample.average(sample.y)
    variance = _DIFFUSE**2 * sample.average((sample.y - mean) ** 2 + sample.scale**2)
    return NormalPrior(family, np.array([mean]), variance, "moments")


def fit_gaussian_npmle(
    family: Family, units: Units, weights: Floats | None, grid: ArrayLike | None = None
) -> MixturePrior:
    """The heteroskedastic NPMLE, about the Fay-Herriot regression on x."""
    base = fit_normal(family, units, without_outliers(family, units, weights))
    return fit_mixture(family, units, weights, grid, base, _diffuse_normal(family, units, weights))


def fit_close_npmle(
    family: Family, units: Units, weights: Floats | None, grid: ArrayLike | None = None
) -> MixturePrior:
    """CLOSE-NPMLE: the NPMLE of (mu - m(sigma)) / s(sigma)."""
    base = fit_close(family, units, without_outliers(family, units, weights))
    return fit_mixture(family, units, weights, grid, base, _diffuse_normal(family, units, weights))


def fit_poisson_npmle(
    family: Family, units: Units, weights: Floats | None, grid: ArrayLike | None = None
) -> MixturePrior:
    """The NPMLE of rates, in proportion to the gamma prior's mean."""
    sample = Sample.of(units, weights)
    mean = _DIFFUSE * float(np.max((sample.y + 1) / sample.scale))
    exponential = GammaPrior(family, np.array([mean]), 1 / mean, 0.0)
    base = GammaPrior.fit(family, units, weights)
    return fit_mixture(family, units, weights, grid, base, exponential)


def fit_binomial_npmle(
    family: Family, units: Units, weights: Floats | None, grid: ArrayLike | None = None
) -> MixturePrior:
    """The NPMLE of proportions, with odds in proportion to those of the beta prior's mean."""
    uniform = BetaPrior(family, np.array([0.5]), 2.0, 0.0)
    return fit_mixture(family, units, weights, grid, BetaPrior.fit(family, units, weights), uniform)

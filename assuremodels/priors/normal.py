"""The normal prior of linear shrinkage (3.2) and Fay-Herriot (3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from assuremodels.errors import ConvergenceError
from assuremodels.families import Family
from assuremodels.priors.base import GaussianPrior, linear_text
from assuremodels.priors.criteria import CRITERIA, ESTIMATORS
from assuremodels.priors.sample import Regression, Sample, cross_products, has_covariates, solve
from assuremodels.records import record
from assuremodels.units import Floats, Units

_TOLERANCE = 1e-10  # on the variance, relative to the least marginal variance
_MAX_STEPS = 200  # Newton's method takes about five
_SCAN_RATIO = 2.5  # between scanned marginal variances; no unit's loss turns within less


@record("prior.normal")
@dataclass(frozen=True, eq=False)
class NormalPrior(GaussianPrior):
    """mu ~ N(x'coef, tau2), where `estimator` names how tau2 was found."""

    tau2: float
    estimator: str

    def mean(self, units: Units) -> Floats:
        return np.dot(units.x, self.coef)

    def variance(self, units: Units) -> Floats:
        return np.full(len(units), self.tau2)

    def describe(self, covariates: Sequence[str], scale: str) -> str:
        return (
            f"Normal prior with mean {linear_text(self.coef, covariates)} and variance "
            f"{self.tau2:.4g}, by {ESTIMATORS[self.estimator]}."
        )


def moments(sample: Sample) -> tuple[float, Regression]:
    """The mean squared residual of ordinary least squares less the mean of sigma^2, or zero."""
    fit = sample.regress(sample.y)
    return max(sample.average(fit.residuals**2 - sample.scale**2), 0.0), fit


def fay_herriot(sample: Sample) -> tuple[float, Regression]:
    """The variance at which the weighted sum of squares equals its degrees of freedom, or zero.

    The sum's reciprocal is concave in the variance and nearly linear, so Newton's method on it
    climbs from zero to the root without passing it.
    """
    noise, freedom = sample.scale**2, sample.total - len(sample.basis)
    least, tau2 = float(noise.min()), 0.0
    for _ in range(_MAX_STEPS):
        precision = 1 / (noise + tau2)
        fit = sample.regress(sample.y, precision)
        scores = fit.residuals * precision
        weighted = sample.weights * scores
        squares = float(weighted @ fit.residuals)
        if freedom <= 0 or squares <= freedom:
            return tau2, fit
        step = (squares / freedom - 1) * squares / float(weighted @ scores)
        if step <= _TOLERANCE * (tau2 + least):
            return tau2, fit
        tau2 += step
    raise ConvergenceError('The Fay-Herriot equation was not solved. Try tau2="reml".')


def _minimum(sample: Sample, estimator: str) -> tuple[float, Regression]:
    """The variance with the least profiled loss: every local minimum on a scan is solved for."""
    restricted = estimator == "reml"
    criterion = CRITERIA["ml" if restricted else estimator]
    noise = sample.scale**2

    def fit_at(tau2: float) -> Regression:
        return sample.regress(sample.y, criterion.precision(noise, noise + tau2))

    @cache
    def profile(tau2: float) -> tuple[float, float]:
        """The loss's slope, and the largest squared residual."""
        total, fit = noise + tau2, fit_at(tau2)
        squares = fit.residuals**2
        weights = sample.weights * criterion.precision(noise, total)
        slope = weights @ (1 - squares / total)
        if restricted:
            slope -= np.trace(solve(fit.gram, cross_products(sample.basis, weights / total)))
        return float(slope), float(squares.max())

    def loss(tau2: float) -> float:
        fit = fit_at(tau2)
        value = sample.weights @ criterion.loss(noise, noise + tau2, fit.residuals**2)
        return float(value + np.linalg.slogdet(fit.gram)[1] if restricted else value)

    least = float(noise.min())
    lower, minima = 0.0, [0.0]
    # Once the variance exceeds every squared residual, a rising loss keeps rising.
    while sample.total > len(sample.basis) and (profile(lower)[0] < 0 or lower < profile(lower)[1]):
        upper = (lower + least) * _SCAN_RATIO - least
        if profile(lower)[0] < 0 <= profile(upper)[0]:
            tolerance = _TOLERANCE * (lower + least)
            minima.append(
                scipy.optimize.brentq(lambda t: profile(t)[0], lower, upper, xtol=tolerance)
            )
        lower = upper
    tau2 = min(minima, key=loss)
    return tau2, fit_at(tau2)


def estimate_variance(sample: Sample, estimator: str) -> tuple[float, Regression]:
    """The prior variance, and the regression for the prior mean that goes with it."""
    if estimator == "moments":
        return moments(sample)
    return fay_herriot(sample) if estimator == "fay-herriot" else _minimum(sample, estimator)


def fit_normal(
    family: Family, units: Units, weights: Floats | None, tau2: str | None = None
) -> NormalPrior:
    """Fit the prior, with the variance estimator that `tau2` names.

    The default follows the paper: plain moments without covariates, and the Fay-Herriot equation
    with them or where plain moments give no positive variance.
    """
    if tau2 is not None and (not isinstance(tau2, str) or tau2 not in ESTIMATORS):
        raise ValueError(f"tau2={tau2!r} is unknown. Use one of {list(ESTIMATORS)}.")
    sample = Sample.of(units, weights)
    estimator = tau2 or ("fay-herriot" if has_covariates(units.x) else "moments")
    variance, fit = estimate_variance(sample, estimator)
    if tau2 is None and estimator == "moments" and variance == 0:
        estimator = "fay-herriot"
        variance, fit = fay_herriot(sample)
    coef = sample.coef(fit.solution, sample.average(sample.y))
    return NormalPrior(family, coef, variance, estimator)

"""The normal prior of linear shrinkage (3.2) and Fay-Herriot (3.3)."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np
import scipy

from assuremodels.data import Floats, Labels, Units
from assuremodels.errors import ConvergenceError
from assuremodels.families import Family
from assuremodels.priors.base import DIFFUSE, GaussianPrior, linear_text
from assuremodels.priors.criteria import CRITERIA, ESTIMATORS
from assuremodels.priors.weighted import (
    LeastSquares,
    WeightedRows,
    cross_products,
    has_covariates,
    solve,
)

_TOLERANCE = 1e-10  # on the variance, relative to the least marginal variance
_MAX_STEPS = 200  # Newton's method takes about five
_SCAN_RATIO = 2.5  # between scanned marginal variances; no unit's loss turns within less


@dataclass(frozen=True, eq=False)
class NormalPrior(GaussianPrior):
    """mu ~ N(x'coef, tau2), where `estimator` names how tau2 was found."""

    tau2: float
    estimator: str

    name = "normal"
    options = ("tau2",)
    # Plain moments would give a very noisy unit as much say in "stable" as any other.
    presets: ClassVar = {"sure": {"tau2": "sure"}, "stable": {"tau2": "fay-herriot"}}

    @classmethod
    def fit(
        cls, family: Family, units: Units, weights: Floats | None, tau2: str | None = None
    ) -> Self:
        """Fit the prior, with the variance estimator that `tau2` names.

        The default follows the paper: plain moments without covariates, and the Fay-Herriot
        equation with them or where plain moments give no positive variance.
        """
        if tau2 is not None and (not isinstance(tau2, str) or tau2 not in ESTIMATORS):
            raise ValueError(f"tau2={tau2!r} is unknown. Use one of {list(ESTIMATORS)}.")
        sample = WeightedRows.of(units, weights)
        estimator = tau2 or ("fay-herriot" if has_covariates(units.x) else "moments")
        variance, fit = estimate_variance(sample, estimator)
        if tau2 is None and estimator == "moments" and variance == 0:
            estimator = "fay-herriot"
            variance, fit = fay_herriot(sample)
        coef = sample.coef(fit.solution, sample.average(sample.y))
        return cls(family, coef, variance, estimator)

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        sample = WeightedRows.of(units, weights)
        mean = sample.average(sample.y)
        variance = DIFFUSE**2 * sample.average((sample.y - mean) ** 2 + sample.scale**2)
        return cls(family, np.array([mean]), variance, "moments")

    def mean(self, units: Units) -> Floats:
        return np.dot(units.x, self.coef)

    def variance(self, units: Units) -> Floats:
        return np.full(len(units), self.tau2)

    def describe(self, labels: Labels) -> str:
        return (
            f"Normal prior with mean {linear_text(self.coef, labels.covariates)} and variance "
            f"{self.tau2:.4g}, by {ESTIMATORS[self.estimator]}."
        )


def moments(sample: WeightedRows) -> tuple[float, LeastSquares]:
    """The mean squared residual of ordinary least squares less the mean of sigma^2, or zero."""
    fit = sample.regress(sample.y)
    return max(sample.average(fit.residuals**2 - sample.scale**2), 0.0), fit


def fay_herriot(sample: WeightedRows) -> tuple[float, LeastSquares]:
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


def _minimum(sample: WeightedRows, estimator: str) -> tuple[float, LeastSquares]:
    """The variance with the least profiled loss: every local minimum on a scan is solved for."""
    restricted = estimator == "reml"
    criterion = CRITERIA["ml" if restricted else estimator]
    noise = sample.scale**2

    def fit_at(tau2: float) -> LeastSquares:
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
            root = scipy.optimize.brentq(lambda t: profile(t)[0], lower, upper, xtol=tolerance)
            minima.append(root)
        lower = upper
    tau2 = min(minima, key=loss)
    return tau2, fit_at(tau2)


def estimate_variance(sample: WeightedRows, estimator: str) -> tuple[float, LeastSquares]:
    """The prior variance, and the regression for the prior mean that goes with it."""
    if estimator == "moments":
        return moments(sample)
    return fay_herriot(sample) if estimator == "fay-herriot" else _minimum(sample, estimator)

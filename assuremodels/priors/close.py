"""The nonparametric CLOSE-GAUSS prior of Chen (2025): moments that are smooth in sigma."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assuremodels.families import Family
from assuremodels.priors.base import GaussianPrior, linear_text
from assuremodels.priors.normal import fay_herriot
from assuremodels.priors.sample import Sample
from assuremodels.priors.smoothing import Smoother
from assuremodels.records import record
from assuremodels.units import Floats, Units


@record("prior.close")
@dataclass(frozen=True, eq=False)
class ClosePrior(GaussianPrior):
    """mu ~ N(x'coef + m(sigma), s^2(sigma)).

    Attributes
    ----------
    knots
        Values of log sigma. The curves are linear between them and constant beyond.
    means, variances
        m and s^2 at the knots.
    """

    knots: Floats
    means: Floats
    variances: Floats

    flexible = True

    def mean(self, units: Units) -> Floats:
        return np.dot(units.x, self.coef) + np.interp(np.log(units.scale), self.knots, self.means)

    def variance(self, units: Units) -> Floats:
        return np.interp(np.log(units.scale), self.knots, self.variances)

    def describe(self, covariates: Sequence[str], scale: str) -> str:
        spread = np.sqrt(self.variances)
        return (
            f"Normal prior whose moments are local linear regressions on log({scale}). Its mean "
            f"is {linear_text(self.coef, covariates)}, plus {self.means.min():.4g} to "
            f"{self.means.max():.4g}, and its standard deviation is {spread.min():.4g} to "
            f"{spread.max():.4g}."
        )


def fit_close(family: Family, units: Units, weights: Floats | None) -> ClosePrior:
    """Regress out the covariates, then smooth the residuals and their squares in log sigma.

    Both smooths weigh units by their precision under a Fay-Herriot fit, so that a very noisy unit
    cannot move its neighbours' prior.
    """
    sample = Sample.of(units, weights)
    tau2, fit = fay_herriot(sample)
    noise = sample.scale**2
    # A variance within its standard error of zero would leave all the weight on one precise unit.
    tau2 = max(tau2, float(sample.weights @ (noise + tau2) ** -2 / 2) ** -0.5)
    precision = 1 / (noise + tau2)
    precision /= precision.max()

    first = Smoother(sample, precision, fit.residuals)
    means = first.smooth(fit.residuals)
    squares = (fit.residuals - np.interp(np.log(sample.scale), first.knots, means)) ** 2
    second = Smoother(sample, precision**2, squares - noise)
    # Chen's floor: what the variance is likely to be when its estimate is not positive.
    marginal = np.maximum(second.average(squares), second.average(noise))
    variances = np.maximum(second.smooth(squares - noise), 2 * marginal / (second.size + 2))
    coef = sample.coef(fit.solution, sample.average(sample.y))
    return ClosePrior(family, coef, first.knots, means, variances)

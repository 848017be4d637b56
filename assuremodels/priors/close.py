"""The nonparametric CLOSE-GAUSS prior of Chen (2025): moments that are smooth in sigma."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.base import linear_text
from assuremodels.priors.normal import GaussianPrior, fay_herriot
from assuremodels.priors.pictures import CURVE_POINTS, Picture, evenly
from assuremodels.priors.smoothing import Smoother
from assuremodels.priors.weighted import WeightedRows, all_equal, has_covariates

_SCATTERED_UNITS = 5000  # in a plot; more would hide one another
_BAND = 2  # prior standard deviations, plotted on either side of the mean


@dataclass(frozen=True, eq=False)
class ScaledPrior(GaussianPrior):
    """A normal prior whose mean and variance follow the standard error."""

    rule_term = "close"

    def picture(self, units: Units, labels: Labels) -> Picture:
        """What to plot: estimates against standard errors, with the prior's mean and a band.

        The prior is that of a unit with average covariates. With equal standard errors, the plot is
        the usual histogram.
        """
        if all_equal(units.scale):
            return super().picture(units, labels)
        average, some = units.x.mean(axis=0), units.take(evenly(units.scale, _SCATTERED_UNITS))
        scales = np.geomspace(some.scale[0], some.scale[-1], CURVE_POINTS)
        typical = replace(Units.of(scales, scales), x=np.tile(average, (CURVE_POINTS, 1)))
        mean, reach = self.mean(typical), _BAND * np.sqrt(self.variance(typical))
        marks = [
            ("scatter", some.scale, some.y - (some.x - average) @ self.coef, "Estimates"),
            ("line", scales, mean, "Prior mean"),
            ("dashes", scales, mean + reach, f"Mean \N{PLUS-MINUS SIGN} {_BAND} prior s.d."),
            ("dashes", scales, mean - reach, None),
        ]
        adjusted = ", adjusted for the covariates" * has_covariates(units.x)
        return Picture(marks, labels.scale, labels.estimate + adjusted)


@dataclass(frozen=True, eq=False)
class ClosePrior(ScaledPrior):
    """mu ~ N(x'coef + m(sigma), s^2(sigma))."""

    # Values of log sigma. The curves are linear between them and constant beyond.
    knots: Floats
    # m and s^2 at the knots.
    means: Floats
    variances: Floats

    name, shape = "close-gauss", "normal"
    flexible = True

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """Regress out the covariates, then smooth the residuals and their squares in log sigma.

        This estimates how the prior's mean and variance depend on the standard error sigma. Both
        smooths weigh units by their precision under a Fay-Herriot fit, so that a very noisy unit
        cannot move its neighbours' prior.
        """
        sample = WeightedRows.of(units, weights)
        tau2, fit = fay_herriot(sample)
        noise = sample.scale**2
        # A variance within its standard error of zero would put all the weight on one unit.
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
        return cls(family, coef, first.knots, means, variances)

    def mean(self, units: Units) -> Floats:
        """Each unit's prior mean: x'coef plus the smooth function m of its standard error."""
        return np.dot(units.x, self.coef) + np.interp(np.log(units.scale), self.knots, self.means)

    def variance(self, units: Units) -> Floats:
        """Each unit's prior variance s^2, interpolated in the log of its standard error."""
        return np.interp(np.log(units.scale), self.knots, self.variances)

    def describe(self, labels: Labels) -> str:
        """A sentence for the summary: the ranges of the smooth mean and standard deviation."""
        spread = np.sqrt(self.variances)
        return (
            f"Normal prior whose moments are local linear regressions on log({labels.scale}). "
            f"Its mean is {linear_text(self.coef, labels.covariates)}, plus "
            f"{self.means.min():.4g} to {self.means.max():.4g}, and its standard deviation is "
            f"{spread.min():.4g} to {spread.max():.4g}."
        )

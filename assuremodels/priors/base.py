"""What a fitted prior supplies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from assuremodels.families import Family
from assuremodels.units import Floats, Units

_MAX_TERMS = 4  # a longer linear mean is left to the table of coefficients


def linear_text(coef: Floats, names: Sequence[str]) -> str:
    """x'coef written out."""
    if len(coef) > _MAX_TERMS:
        return f"linear in {len(coef)} columns"
    terms = (
        f"{value:.4g}" if name == "Intercept" else f"{value:.4g} * {name}"
        for value, name in zip(coef, names, strict=True)
    )
    return " + ".join(terms).replace(" + -", " - ") or "0"


@dataclass(frozen=True, eq=False)
class Prior(ABC):
    """A fitted distribution of the means, which applies to any units.

    Attributes
    ----------
    coef
        The coefficients of x in the prior mean.
    flexible
        Whether the prior can bend to a single unit, so that its welfare must be cross-fitted.
    monotone
        Whether the posterior mean rises with the observation, so that the rule has thresholds.
    """

    family: Family
    coef: Floats

    flexible: ClassVar[bool] = False
    monotone: ClassVar[bool] = True

    @abstractmethod
    def posterior_mean(self, units: Units) -> Floats:
        """E[mu | Y] for each unit."""

    @abstractmethod
    def posterior_sd(self, units: Units) -> Floats:
        """The posterior standard deviation of each unit's mean."""

    @abstractmethod
    def thresholds(self, units: Units) -> Floats:
        """The observation at which each posterior mean reaches the cost. Never reads `units.y`."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, units: Units) -> Floats:
        """One mean for each unit, from the prior."""

    @abstractmethod
    def describe(self, covariates: Sequence[str], scale: str) -> str:
        """The prior in a sentence or two, with its numbers and how it was estimated."""


@dataclass(frozen=True, eq=False)
class LinearPrior(Prior):
    """A prior whose posterior mean is mean + reliability (estimate - mean)."""

    @abstractmethod
    def mean(self, units: Units) -> Floats:
        """Each unit's prior mean."""

    @abstractmethod
    def reliability(self, units: Units) -> Floats:
        """The weight of each unit's own estimate, from 0 to 1."""

    @abstractmethod
    def marginal_sd(self, units: Units) -> Floats:
        """The standard deviation of each observation, over the prior and the noise."""

    @abstractmethod
    def log_marginal(self, units: Units) -> Floats:
        """The log density of each observation, over the prior and the noise."""

    @abstractmethod
    def cdf(self, units: Units, points: Floats) -> Floats:
        """Each unit's prior probability of a mean at most `points`, broadcast against them."""

    def posterior_mean(self, units: Units) -> Floats:
        mean = self.mean(units)
        return mean + self.reliability(units) * (self.family.estimate(units) - mean)

    def thresholds(self, units: Units) -> Floats:
        """(2.11). Without prior variance, they are infinite and the prior mean decides."""
        mean, reliability = self.mean(units), self.reliability(units)
        certain = np.where(mean > units.cost, -np.inf, np.inf)
        reach = np.divide(units.cost - mean, reliability, out=certain, where=reliability > 0)
        return (mean + reach) * self.family.exposure(units.scale)


@dataclass(frozen=True, eq=False)
class GaussianPrior(LinearPrior):
    """A normal prior for normal estimates, whose moments may differ by unit (Example 4)."""

    @abstractmethod
    def variance(self, units: Units) -> Floats:
        """Each unit's prior variance."""

    def reliability(self, units: Units) -> Floats:
        variance = self.variance(units)
        return variance / (variance + units.scale**2)

    def marginal_sd(self, units: Units) -> Floats:
        return np.sqrt(self.variance(units) + units.scale**2)

    def log_marginal(self, units: Units) -> Floats:
        return self.family.log_likelihood(units.y, self.marginal_sd(units), self.mean(units))

    def cdf(self, units: Units, points: Floats) -> Floats:
        distance, spread = points - self.mean(units), np.sqrt(self.variance(units))
        certain = np.where(distance >= 0, np.inf, -np.inf)
        return special.ndtr(np.divide(distance, spread, out=certain, where=spread > 0))

    def posterior_sd(self, units: Units) -> Floats:
        return units.scale * np.sqrt(self.reliability(units))

    def draw(self, rng: np.random.Generator, units: Units) -> Floats:
        return rng.normal(self.mean(units), np.sqrt(self.variance(units)))

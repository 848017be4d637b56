"""The parts that the prior mixes: for each family, distributions with a posterior in closed form.

A part has a location and a variance on the scale of the family's link, where they may take any
value. Arrays have a row for each part and a column for each unit.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.loops import FURTHEST, LEAST_VARIANCE

_LEAST_STRENGTH = 0.1  # a beta distribution's a + b
_FEW_EVENTS = 1e-3  # added to the whole sample's, so that its rate has a logarithm


@dataclass(frozen=True, eq=False)
class Parts(ABC):
    """Distributions of one kind, by their two usual parameters."""

    first: Floats
    second: Floats

    switches: ClassVar[tuple[float | None, ...]]  # which kind the compiled loops take
    stride: ClassVar[float] = 2.0  # the longest safe step in a location
    link: ClassVar[str] = ""  # what locations are, if not means
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of a draw

    @classmethod
    @abstractmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        """The parts with these locations and variances."""

    @classmethod
    @abstractmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        """The parts with these moments, on the scale of the means themselves."""

    def take(self, index: Any) -> Self:
        """Some of the entries."""
        return type(self)(self.first[index], self.second[index])

    @abstractmethod
    def updated(self, units: Units) -> Self:
        """Their posteriors."""

    @abstractmethod
    def mean(self) -> Floats: ...

    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def cdf(self, points: Floats) -> Floats: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Floats: ...

    @staticmethod
    @abstractmethod
    def located(units: Units, weights: Floats) -> tuple[Floats, float]:
        """Each unit's estimate on the link's scale, and a typical location."""

    @staticmethod
    @abstractmethod
    def noise(units: Units, location: Floats) -> Floats:
        """About the variance of that estimate, for a unit at this location."""

    @staticmethod
    @abstractmethod
    def linked(means: Floats) -> Floats:
        """The locations of these means. One that no mean can have gets a location beyond reach."""

    @staticmethod
    def shown(units: Units) -> Floats | float:
        """The share of a part's variance that adds to that."""
        return 1.0

    @staticmethod
    def stray(total: float) -> float:
        """The variance of the part that holds wild units, given the estimates' own."""
        return constants.OUTLIER_LOG_VARIANCE


class NormalParts(Parts):
    """By their mean and variance."""

    switches, stride = (True, None, None), np.inf

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        return cls(location, variance)

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        return cls(mean, variance)

    def updated(self, units: Units) -> Self:
        noise = units.scale**2
        reliability = self.second / (self.second + noise)
        return type(self)(self.first + reliability * (units.y - self.first), reliability * noise)

    def mean(self) -> Floats:
        return self.first

    def variance(self) -> Floats:
        return self.second

    def cdf(self, points: Floats) -> Floats:
        return special.ndtr((points - self.first) / np.sqrt(self.second))

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.normal(self.first, np.sqrt(self.second))

    @staticmethod
    def located(units: Units, weights: Floats) -> tuple[Floats, float]:
        return units.y, float(quantile(units.y, weights, 0.5))

    @staticmethod
    def noise(units: Units, location: Floats) -> Floats:
        return units.scale**2

    @staticmethod
    def linked(means: Floats) -> Floats:
        return means

    @staticmethod
    def stray(total: float) -> float:
        return constants.OUTLIER_WIDTH**2 * total


def _pooled(events: Floats, exposure: Floats, weights: Floats) -> float:
    """The rate of all units, of which none counts for more than a multiple of the usual."""
    rates = events / exposure
    usual = quantile(rates, weights, 0.9) + 1 / quantile(exposure, weights, 0.5)
    capped = np.minimum(events, 3 * usual * exposure + 1)
    return float((weights @ capped + _FEW_EVENTS) / (weights @ exposure))


def _exp(location: Floats) -> Floats:
    return np.exp(np.clip(location, -FURTHEST, FURTHEST))


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, np.exp(-FURTHEST)))


class GammaParts(Parts):
    """By their shape and rate. The location is the log of the mean, the variance 1 / shape."""

    switches: ClassVar[tuple[float | None, ...]] = (None, True, None)
    link, bounds = "logs", (0.0, np.inf)

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        shape = 1 / (variance + LEAST_VARIANCE)
        return cls(shape, shape / _exp(location))

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        return cls(mean**2 / variance, mean / variance)

    def updated(self, units: Units) -> Self:
        return type(self)(self.first + units.y, self.second + units.scale)

    def mean(self) -> Floats:
        return self.first / self.second

    def variance(self) -> Floats:
        return self.mean() / self.second

    def cdf(self, points: Floats) -> Floats:
        return special.gammainc(self.first, self.second * np.maximum(points, 0))

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.gamma(self.first, 1 / self.second)

    @staticmethod
    def located(units: Units, weights: Floats) -> tuple[Floats, float]:
        rate = _pooled(units.y, units.scale, weights)
        return np.log((units.y + 0.5) / (units.scale + 0.5 / rate)), float(np.log(rate))

    @staticmethod
    def noise(units: Units, location: Floats) -> Floats:
        return 1 / (units.scale * _exp(location))

    @staticmethod
    def linked(means: Floats) -> Floats:
        return _log(means)


class BetaParts(Parts):
    """By their shapes. The location is the mean's log-odds, the variance 1 / a + 1 / b."""

    switches, link, bounds = (None, None, 0.0), "log-odds", (0.0, 1.0)

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        odds, strength = _exp(location), 1 / (variance + LEAST_VARIANCE)
        return cls(strength * (1 + odds), strength * (1 + 1 / odds))

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        strength = np.maximum(mean * (1 - mean) / variance - 1, _LEAST_STRENGTH)
        return cls(strength * mean, strength * np.maximum(1 - mean, np.finfo(float).eps))

    def updated(self, units: Units) -> Self:
        return type(self)(self.first + units.y, self.second + (units.scale - units.y))

    def mean(self) -> Floats:
        return self.first / (self.first + self.second)

    def variance(self) -> Floats:
        total = self.first + self.second
        return self.first / total * (self.second / total) / (total + 1)

    def cdf(self, points: Floats) -> Floats:
        return special.betainc(self.first, self.second, np.clip(points, 0, 1))

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.beta(self.first, self.second)

    @staticmethod
    def located(units: Units, weights: Floats) -> tuple[Floats, float]:
        misses = units.scale - units.y
        odds = _pooled(units.y, units.scale, weights) / _pooled(misses, units.scale, weights)
        own = (units.y + 0.5 * (1 + odds)) / (misses + 0.5 * (1 + 1 / odds))
        return np.log(own), float(np.log(odds))

    @staticmethod
    def noise(units: Units, location: Floats) -> Floats:
        odds = _exp(location)
        return (2 + odds + 1 / odds) / units.scale

    @staticmethod
    def linked(means: Floats) -> Floats:
        return _log(means) - _log(1 - means)

    @staticmethod
    def shown(units: Units) -> Floats:
        """One trial varies alike whether the rates differ or not."""
        return np.maximum(1 - 1 / units.scale, 1e-3)


class BetaPrimeParts(GammaParts):
    """The odds of a beta variable, by its shapes: conjugate to a negative binomial count's mean.

    That count's size is the units' scale. As for a gamma part, the location is the log of the mean.
    """

    switches = (None, None, 1.0)

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        beta = BetaParts.at(location, variance)
        return cls(beta.first, beta.second + 1)

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        strength = 1 + mean * (1 + mean) / variance
        return cls(mean * strength, strength + 1)

    def mean(self) -> Floats:
        return self.first / (self.second - 1)

    def variance(self) -> Floats:
        """Where it is infinite, a large one stands in."""
        return self.mean() * (1 + self.mean()) / np.maximum(self.second - 2, _LEAST_STRENGTH)

    def cdf(self, points: Floats) -> Floats:
        return special.betainc(self.first, self.second, 1 - 1 / (1 + np.maximum(points, 0)))

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.gamma(self.first) / rng.gamma(self.second)

    @staticmethod
    def noise(units: Units, location: Floats) -> Floats:
        return (1 + _exp(-location)) / units.scale


# By the name of the conjugate prior.
KINDS: dict[str, type[Parts]] = {"normal": NormalParts, "gamma": GammaParts, "beta": BetaParts}
KINDS["beta prime"] = BetaPrimeParts

"""What the gamma and beta priors share: a linear mean, one strength, and their likelihood fit."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from assuremodels._tools.arrays import blocks
from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.base import Distribution, LinearPrior, linear_text
from assuremodels.priors.newton import Local, minimise
from assuremodels.priors.weighted import WeightedRows, cross_products

_FLOOR_EVENTS = 0.01  # the least mean expects this many events in the whole sample
_MAX_STRENGTH = 1e6  # in greatest exposures: no unit's own count then matters
_MIN_STRENGTH = 1e-6  # in least exposures per event: no unit's prior then matters
_START_STRENGTH = 10.0  # in greatest exposures: beyond it the likelihood is too flat to start from
_TETHER = 1e-6  # pulls x'coef towards the mean's range, outside which the likelihood is flat


class Marginal(NamedTuple):
    """Each unit's log marginal likelihood, less terms in the data alone, and its derivatives.

    They are taken in a = strength x mean and in s = strength, each with the other held fixed.
    `size` is the magnitude of the terms that cancel in `value`.
    """

    value: Floats
    size: Floats
    da: Floats
    ds: Floats
    daa: Floats
    das: Floats
    dss: Floats


def _soft_clip(index: Floats, floor: float, ceiling: float) -> tuple[Floats, Floats, Floats]:
    """`index` kept `floor` inside 0 and `ceiling` by rounded corners, with two derivatives."""

    def corner(inside: Floats) -> tuple[Floats, Floats, Floats]:
        root = np.sqrt(inside**2 + 4 * floor**2)
        rounding = 2 * floor**2 / (root + np.abs(inside))
        return rounding, (np.maximum(inside, 0) + rounding) / root, 2 * (floor / root) ** 2 / root

    rounding, slope, bend = corner(index - floor)
    if np.isfinite(ceiling):
        over = corner(index - (ceiling - floor))
        rounding, slope, bend = rounding - over[0], slope - over[1], bend - over[2]
    return np.clip(index, floor, ceiling - floor) + rounding, slope, bend


@dataclass(frozen=True, eq=False)
class CountPrior(LinearPrior):
    """A conjugate prior with posterior mean (strength x mean + Y) / (strength + t).

    The mean is x'coef, kept at least `floor` inside its range.
    """

    strength: float
    floor: float

    presets: ClassVar = {"refit": {"rough": True}, "stable": {"rough": True}}

    @staticmethod
    @abstractmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: float) -> Marginal:
        """The log marginal likelihood, where `shape` is strength x mean."""

    @staticmethod
    @abstractmethod
    def log_constant(y: Floats, scale: Floats) -> Floats:
        """The terms that `marginal` leaves out."""

    @abstractmethod
    def spread(self, mean: Floats, strength: Floats | float) -> Floats:
        """The variance of the distribution with this mean and strength."""

    @abstractmethod
    def with_moments(self, mean: Floats, strength: Floats | float) -> Distribution:
        """That distribution."""

    def distribution(self, units: Units) -> Distribution:
        return self.with_moments(self.mean(units), self.strength)

    def posterior(self, units: Units) -> Distribution:
        return self.with_moments(self.posterior_mean(units), self.strength + units.scale)

    def mean(self, units: Units) -> Floats:
        ceiling = self.family.mean_range[1] - self.floor
        return np.clip(np.dot(units.x, self.coef), self.floor, ceiling)

    def reliability(self, units: Units) -> Floats:
        return units.scale / (self.strength + units.scale)

    def marginal_sd(self, units: Units) -> Floats:
        spread = self.spread(self.mean(units), self.strength)
        return np.sqrt(spread * units.scale * (self.strength + units.scale))

    def log_marginal(self, units: Units) -> Floats:
        y, shape = np.array(units.y), self.strength * self.mean(units)
        value = self.marginal(y, np.array(units.scale), shape, self.strength).value
        return value + self.log_constant(y, units.scale)

    def posterior_sd(self, units: Units) -> Floats:
        return np.sqrt(self.spread(self.posterior_mean(units), self.strength + units.scale))

    def describe(self, labels: Labels) -> str:
        return (
            f"{self.name.title()} prior with mean {linear_text(self.coef, labels.covariates)}, by "
            f"maximum likelihood. It weighs as much as a unit whose {self.family.scale_name} is "
            f"{self.strength:.4g}."
        )

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None, rough: bool = False) -> Self:
        """Maximise the marginal likelihood over the coefficients and the strength."""
        sample = WeightedRows.of(units, weights)
        # Copies are writable and contiguous, so that one compiled loop serves every caller.
        sample = sample._replace(y=np.array(sample.y), scale=np.array(sample.scale))
        exposure = sample.average(sample.scale)
        pooled, floor = sample.average(sample.y) / exposure, _FLOOR_EVENTS / exposure / sample.total
        strongest = _MAX_STRENGTH * float(sample.scale.max())
        if pooled in family.mean_range:
            solution, strength = sample.regress(np.full(len(sample.y), pooled)).solution, strongest
        else:
            solution, strength = cls._maximise(family, sample, pooled, floor, strongest, rough)
        return cls(family, sample.coef(solution, pooled), strength, floor)

    @classmethod
    def _maximise(
        cls,
        family: Family,
        sample: WeightedRows,
        pooled: float,
        floor: float,
        strongest: float,
        rough: bool,
    ) -> tuple[Floats, float]:
        ceiling = family.mean_range[1]
        typical = min(pooled, ceiling - pooled)
        unit, tether = typical * np.sqrt(len(sample.y)), _TETHER / typical**2
        parts = [
            (sample.y[k], sample.scale[k], sample.weights[k], sample.basis[:, k] * unit)
            for k in blocks(len(sample.y))
        ]

        def evaluate(point: Floats) -> Local:
            fields: Any = map(sum, zip(*(at(point, *part) for part in parts), strict=True))
            return Local(*fields)

        def at(point: Floats, y: Floats, scale: Floats, weights: Floats, basis: Floats) -> Local:
            """Minus the log-likelihood, in the coefficients and the log of the strength."""
            index, strength = np.dot(point[:-1], basis), math.exp(point[-1])
            mean, slope, bend = _soft_clip(index, floor, ceiling)
            shape = strength * mean
            m = cls.marginal(y, scale, shape, strength)
            outside = index - np.clip(index, 0, ceiling)
            mixed = m.da + shape * m.daa + strength * m.das
            by_strength = shape * m.da + strength * m.ds
            first = strength * slope * m.da - tether * outside
            second = strength * (strength * slope**2 * m.daa + bend * m.da)
            second -= tether * (outside != 0)
            hessian = np.empty((len(point), len(point)))
            hessian[:-1, :-1] = cross_products(basis, weights * second)
            hessian[-1, :-1] = hessian[:-1, -1] = basis @ (weights * slope * mixed) * strength
            last = shape * mixed + strength * (m.ds + shape * m.das + strength * m.dss)
            hessian[-1, -1] = weights @ last
            gradient = np.append(basis @ (weights * first), weights @ by_strength)
            value = weights @ (m.value - tether / 2 * outside**2)
            return Local(-float(value), -gradient, -hessian, float(weights @ m.size))

        solution, strength = _start(family, sample, pooled)
        free = np.full(len(solution), np.inf)
        weakest = _MIN_STRENGTH * float(np.min(sample.scale / (sample.y + 1)))
        # Single trials say nothing of the strength, so they leave it at its cap.
        weakest = strongest if ceiling * sample.scale.max() == 1 else weakest
        lower, upper = np.append(-free, math.log(weakest)), np.append(free, math.log(strongest))
        point = minimise(
            evaluate, np.append(solution / unit, math.log(strength)), lower, upper, rough
        )
        return point[:-1] * unit, math.exp(point[-1])


def _start(family: Family, sample: WeightedRows, pooled: float) -> tuple[Floats, float]:
    """Least squares for the mean, drawn into its range, and moments for the strength."""
    rates = sample.y / sample.scale
    fit = sample.regress(rates, np.sqrt(sample.scale))
    noise = family.variance(np.full(len(rates), pooled), sample.scale)
    excess = sample.average((sample.scale * fit.residuals) ** 2 / noise) - 1
    least_excess = sample.average(sample.scale) / (_START_STRENGTH * sample.scale.max())
    strength = sample.average(sample.scale) / max(excess, least_excess)
    departure = rates - fit.residuals - pooled
    reach = max(-departure.min() / pooled, departure.max() / (family.mean_range[1] - pooled))
    if reach < 1:
        return fit.solution, float(strength)
    return sample.regress(pooled + departure / (2 * reach)).solution, float(strength)

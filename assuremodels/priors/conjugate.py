"""Conjugate priors for counts: a linear mean and one strength, and their components for `auto`."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from assuremodels._tools.arrays import blocks, quantile
from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.base import (
    DIFFUSE,
    FURTHEST,
    Distribution,
    LinearPrior,
    MixtureComponents,
    linear_text,
)
from assuremodels.priors.newton import Local, minimise
from assuremodels.priors.weighted import WeightedRows, cross_products

_FLOOR_EVENTS = 0.01  # expected in the whole sample at the least mean, which must be positive
_MAX_STRENGTH = 1e6  # in greatest exposures: no unit's own count then matters
_MIN_STRENGTH = 1e-6  # in least exposures per event: no unit's prior then matters
_START_STRENGTH = 10.0  # in greatest exposures: beyond it the likelihood is too flat to start from
_PENALTY = 1e-6  # on x'coef outside the mean's range, as the likelihood is flat there
LEAST_VARIANCE = 1e-8  # added to a component's on the link's scale, so that an atom has a strength
LEAST_STRENGTH = 0.1  # stands in where moments would give a component none, or no finite variance
_FEW_EVENTS = 1e-3  # added to the whole sample's events, so that its rate has a logarithm


class Marginal(NamedTuple):
    """Each unit's log marginal likelihood, less terms in the data alone, and its derivatives.

    They are taken in the shape a = strength x mean and in the strength s, each with the other held
    fixed. `size` is the magnitude of the terms that cancel in `value`, which bounds its rounding
    error.
    """

    value: Floats
    size: Floats
    da: Floats
    ds: Floats
    daa: Floats
    das: Floats
    dss: Floats


def _variance(function: tuple[float, float], mean: Floats, strength: Floats | float) -> Floats:
    """A conjugate distribution's variance, V(mean) / (strength - v2), for V(m) = v1 m + v2 m^2.

    V is the family's variance function, and the *strength* is the exposure that the distribution is
    worth. One formula thus gives the variances of gamma, beta and beta prime priors and posteriors.
    `function` is (v1, v2). Where the variance is infinite, a large one stands in.
    """
    v1, v2 = function
    return mean * (v1 + v2 * mean) / np.maximum(strength - v2, LEAST_STRENGTH * v2)


def _soft_clip(index: Floats, floor: float, ceiling: float) -> tuple[Floats, Floats, Floats]:
    """`index` clipped smoothly to between `floor` and `ceiling - floor`, with two derivatives.

    The corners are rounded so that Newton's method can fit a linear mean that must stay in range.
    """

    def corner(inside: Floats) -> tuple[Floats, Floats, Floats]:
        """The excess of a smoothed max(inside, 0) over the sharp one, and its two derivatives.

        It rounds one corner of the clip, over a width of about `floor`, so that the likelihood
        stays twice differentiable.
        """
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
    """A conjugate prior for a count Y on the exposure t, as in Diaconis and Ylvisaker (1979).

    The posterior mean is (strength x mean + Y) / (strength + t), so the prior weighs as much as an
    exposure of `strength`. Its mean is x'coef, kept at least `floor` inside the family's range.

    A subclass writes `marginal`, `log_constant` and `with_moments`, and gives the
    `variance_function` (v1, v2), for which Var Y = t (v1 mu + v2 mu^2). That is enough for `auto`
    and for posteriors.
    """

    strength: float
    floor: float

    variance_function: ClassVar[tuple[float, float]]  # (v1, v2)
    presets: ClassVar = {"refit": {"rough": True}, "stable": {"rough": True}}

    @staticmethod
    @abstractmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: Floats) -> Marginal:
        """The log marginal likelihood of each count `y`, where `shape` is strength x mean.

        The prior is fitted by maximising the sum of these. The *strength* is the exposure that the
        prior is worth. It must stay accurate at huge strengths, as `_tools.rising.rising_rows` does
        and a difference of log gammas does not.
        """

    @staticmethod
    @abstractmethod
    def log_constant(y: Floats, scale: Floats) -> Floats:
        """The terms of the log marginal likelihood in the data alone, which `marginal` omits."""

    @staticmethod
    @abstractmethod
    def with_moments(mean: Floats, strength: Floats | float) -> Distribution:
        """The conjugate distribution with this mean and strength, as SciPy has it.

        The *strength* is the exposure that the distribution is worth. Priors and posteriors are
        both built by this.
        """

    @classmethod
    @cache
    def components(cls) -> type[MixtureComponents]:
        """Components for `auto` that are built from this prior's `marginal` and `with_moments`.

        They let a new family of counts use `auto`, which mixes conjugate distributions, without
        writing more code.
        """
        own = {"prior": cls, "variance_function": cls.variance_function}
        return type(f"{cls.__name__}Components", (CountComponents,), own)

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """A prior of shape 1, whose mean is far above every unit's rate, so that it hardly shrinks.

        For Poisson counts it is an exponential distribution.

        The NPMLE falls back on it for a unit that is far from all of its atoms.
        """
        sample = WeightedRows.of(units, weights)
        mean = DIFFUSE * float(np.max((sample.y + 1) / sample.scale))
        return cls(family, np.array([mean]), 1 / mean, 0.0)

    def distribution(self, units: Units) -> Distribution:
        """Each unit's prior: the conjugate distribution at its mean and the common strength.

        The *strength* is the exposure that the prior is worth, so a greater one is a tighter prior.
        """
        return self.with_moments(self.mean(units), self.strength)

    def posterior(self, units: Units) -> Distribution:
        """Each unit's posterior: the conjugate distribution whose strength gains the exposure.

        The *strength* is the exposure that a distribution is worth, so the unit's own data add to
        it.
        """
        return self.with_moments(self.posterior_mean(units), self.strength + units.scale)

    def mean(self, units: Units) -> Floats:
        """Each unit's prior mean: x'coef, clipped to lie `floor` inside the family's range."""
        ceiling = self.family.mean_range[1] - self.floor
        return np.clip(np.dot(units.x, self.coef), self.floor, ceiling)

    def reliability(self, units: Units) -> Floats:
        """The weight of each unit's own rate in its posterior mean: t / (strength + t).

        Here t is the unit's exposure, and the *strength* is the exposure that the prior is worth.
        """
        return units.scale / (self.strength + units.scale)

    def marginal_sd(self, units: Units) -> Floats:
        """The standard deviation of each count over both the prior and the sampling noise.

        It is the yardstick for how far a count lies from what the prior predicts. Its square is the
        prior variance times t (strength + t), where t is the unit's exposure and the *strength* is
        the exposure that the prior is worth.
        """
        spread = _variance(self.variance_function, self.mean(units), self.strength)
        return np.sqrt(spread * units.scale * (self.strength + units.scale))

    def log_marginal(self, units: Units) -> Floats:
        """The log probability of each count under the prior, with all constants."""
        y, shape = np.array(units.y), self.strength * self.mean(units)
        value = self.marginal(y, np.array(units.scale), shape, np.full(len(y), self.strength)).value
        return value + self.log_constant(y, units.scale)

    def posterior_sd(self, units: Units) -> Floats:
        """The posterior standard deviation of each unit's rate, in closed form."""
        mean, strength = self.posterior_mean(units), self.strength + units.scale
        return np.sqrt(_variance(self.variance_function, mean, strength))

    def describe(self, labels: Labels) -> str:
        """A sentence for the summary: the prior's mean, and the exposure that it is worth."""
        return (
            f"{self.name.title()} prior with mean {linear_text(self.coef, labels.covariates)}, by "
            f"maximum likelihood. It weighs as much as a unit whose {self.family.scale_name} is "
            f"{self.strength:.4g}."
        )

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None, rough: bool = False) -> Self:
        """Maximise the marginal likelihood over the coefficients and the strength.

        The coefficients give the prior mean, and the *strength* is the exposure that the prior is
        worth, which sets how far rates are shrunk. If no unit has an event, or every trial
        succeeds, the prior is all but a point. A `rough` fit stops sooner, and is for refits.
        """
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
        """The maximum-likelihood coefficients on the sample's basis, and the strength.

        This is the numerical part of `fit`. The basis is an orthogonalised form of the covariates,
        and the *strength* is the exposure that the prior is worth. `pooled` is the sample's overall
        rate, `floor` the least mean, and `strongest` the greatest strength allowed. Newton's method
        works on the log of the strength, and on coefficients that are scaled so that 1 is a large
        step.
        """
        ceiling = family.mean_range[1]
        typical = min(pooled, ceiling - pooled)
        unit, penalty = typical * np.sqrt(len(sample.y)), _PENALTY / typical**2
        parts = [
            (sample.y[k], sample.scale[k], sample.weights[k], sample.basis[:, k] * unit)
            for k in blocks(len(sample.y))
        ]

        def evaluate(point: Floats) -> Local:
            """Minus the log-likelihood at `point` and its derivatives, summed over blocks.

            This is the objective that Newton's method minimises. Blocks of units keep the work in
            the cache.
            """
            fields: Any = map(sum, zip(*(at(point, *part) for part in parts), strict=True))
            return Local(*fields)

        def at(point: Floats, y: Floats, scale: Floats, weights: Floats, basis: Floats) -> Local:
            """Minus one block's log-likelihood, in the coefficients and the log strength.

            With it come the gradient and the Hessian that Newton's method needs to fit the prior.
            The *strength* is the exposure that the prior is worth, and a small penalty holds the
            linear mean near its range.
            """
            index, strength = np.dot(point[:-1], basis), math.exp(point[-1])
            mean, slope, bend = _soft_clip(index, floor, ceiling)
            shape = strength * mean
            m = cls.marginal(y, scale, shape, np.full(len(y), strength))
            outside = index - np.clip(index, 0, ceiling)
            mixed = m.da + shape * m.daa + strength * m.das
            by_strength = shape * m.da + strength * m.ds
            first = strength * slope * m.da - penalty * outside
            second = strength * (strength * slope**2 * m.daa + bend * m.da)
            second -= penalty * (outside != 0)
            hessian = np.empty((len(point), len(point)))
            hessian[:-1, :-1] = cross_products(basis, weights * second)
            hessian[-1, :-1] = hessian[:-1, -1] = basis @ (weights * slope * mixed) * strength
            last = shape * mixed + strength * (m.ds + shape * m.das + strength * m.dss)
            hessian[-1, -1] = weights @ last
            gradient = np.append(basis @ (weights * first), weights @ by_strength)
            value = weights @ (m.value - penalty / 2 * outside**2)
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
    """Starting values for a count prior: coefficients by least squares, and a strength by moments.

    Newton's method for the marginal likelihood begins here. The *strength* is the exposure that the
    prior is worth. If a fitted mean would leave the family's range, all are drawn towards the
    `pooled` rate.
    """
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


def robust_rate(events: Floats, exposure: Floats, weights: Floats) -> float:
    """The pooled rate of events, with each unit's capped so that an outlier cannot set it.

    The cap is about three times the 90th percentile of the units' rates.

    It is the centre from which `auto`'s fit to counts starts.
    """
    rates = events / exposure
    usual = quantile(rates, weights, 0.9) + 1 / quantile(exposure, weights, 0.5)
    capped = np.minimum(events, 3 * usual * exposure + 1)
    return float((weights @ capped + _FEW_EVENTS) / (weights @ exposure))


def bounded_exp(location: Floats) -> Floats:
    """exp(location), kept positive and finite."""
    return np.exp(np.clip(location, -FURTHEST, FURTHEST))


class CountComponents(MixtureComponents):
    """Components of `auto`'s mixture for positive means, with a log link.

    `first` is the shape, which is strength x mean, and `second` is the strength, as in
    `CountPrior`. Only `cdf`, `draw` and `likelihoods` need the `prior` that they are components of.
    """

    prior: ClassVar[type[CountPrior]]
    variance_function: ClassVar[tuple[float, float]]  # (v1, v2), for V(m) = v1 m + v2 m^2
    link, bounds = "logs", (0.0, np.inf)
    longest_step = 2.0  # further than this, the log-likelihood is far from quadratic in a log

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        """The conjugate distributions whose logs have about this `location` and `variance`.

        `auto` fits each component of its prior on the log scale, and this turns those two numbers
        into the parameters that Bayes's rule needs. The mean is m = exp(location). By the delta
        method the *strength*, or the exposure that the component is worth, is V(m) / (m^2
        variance), where V is the family's variance function.
        """
        (v1, v2), mean = cls.variance_function, bounded_exp(location)
        shape = (v1 + v2 * mean) / (variance + LEAST_VARIANCE)
        return cls(shape, shape / mean)

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        """Components with this mean and variance, whose strength is V(mean) / variance + v2.

        It puts an adjusted mean and variance back into conjugate form. V(m) = v1 m + v2 m^2 is the
        family's variance function, and the *strength* is the exposure that a component is worth.
        """
        v1, v2 = cls.variance_function
        strength = mean * (v1 + v2 * mean) / variance + v2
        return cls(mean * strength, strength)

    def updated(self, units: Units) -> Self:
        """The posteriors: each unit's count adds to the shape, and its exposure to the strength.

        This is the conjugate update of each component in `auto`'s mixture. The *strength* is the
        exposure that a component is worth, and the *shape* is that times its mean.
        """
        return type(self)(self.first + units.y, self.second + units.scale)

    def mean(self) -> Floats:
        """Each component's mean: its shape over its strength.

        For a gamma component these are the usual shape and rate parameters.
        """
        return self.first / self.second

    def variance(self) -> Floats:
        """Each component's variance, from the family's variance function and the strength.

        The *strength* is the exposure that a component is worth, so a greater one means less
        variance.
        """
        return _variance(self.variance_function, self.mean(), self.second)

    def cdf(self, points: Floats) -> Floats:
        """Each component's distribution function at `points`, by the prior's SciPy distribution."""
        return self.prior.with_moments(self.mean(), self.second).cdf(points)

    def draw(self, rng: np.random.Generator) -> Floats:
        """One draw from each component, by the prior's SciPy distribution."""
        return self.prior.with_moments(self.mean(), self.second).rvs(random_state=rng)

    @staticmethod
    def linked(means: Floats) -> Floats:
        """The log link. A mean of zero or less gets a log so low that no data come near it.

        `auto` models the prior's centre in logs, and needs the costs on that scale too.
        """
        return np.log(np.maximum(means, np.exp(-FURTHEST)))

    @staticmethod
    def linked_estimates(units: Units, weights: Floats) -> tuple[Floats, float]:
        """Each unit's estimated log rate, and the pooled log rate, from which `auto`'s fit starts.

        Half an event at the pooled rate is added to each unit, so that a count of zero has a log.
        """
        rate = robust_rate(units.y, units.scale, weights)
        return np.log((units.y + 0.5) / (units.scale + 0.5 / rate)), float(np.log(rate))

    @classmethod
    def noise(cls, units: Units, location: Floats) -> Floats:
        """The sampling variance of log(Y / t) by the delta method: V(m) / (t m^2) at the mean m.

        Y is the count, t its exposure, V the family's variance function, and m = exp(location). The
        fit of `auto`'s prior weights units by this.
        """
        v1, v2 = cls.variance_function
        return (v1 / bounded_exp(location) + v2) / units.scale

    @classmethod
    def likelihoods(cls, y: Floats, scale: Floats, location: Floats, variance: Floats) -> Floats:
        """Log marginal likelihoods, their slopes in location and log variance, and posterior means.

        `auto` needs these to fit and apply its mixture in a family that has no compiled likelihood.
        The prior's `marginal` gives derivatives in the shape and the strength, and the chain rule
        takes them through `at`.
        """
        own, (v1, v2) = cls.at(location, variance), cls.variance_function
        arrays = np.array(np.broadcast_arrays(y, scale, own.first, own.second))
        value, _, da, ds, *_ = cls.prior.marginal(*arrays.reshape(4, -1))
        y, scale, shape, strength = arrays.reshape(4, -1)
        by_both = shape * da + strength * ds  # in the log of a factor on the shape and the strength
        by_location = by_both * v2 * shape / (v1 * strength + v2 * shape) - strength * ds
        means = (shape + y) / (strength + scale)
        return np.reshape([value, by_location, -by_both, means], arrays.shape)

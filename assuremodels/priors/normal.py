"""Normal priors for normal estimates: linear shrinkage (3.2), Fay-Herriot (3.3) and `auto`'s."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.arrays import quantile
from assuremodels._tools.compiled import compiled_in_order
from assuremodels._tools.functions import log
from assuremodels.data import Floats, Labels, Units
from assuremodels.errors import ConvergenceError
from assuremodels.families import Family
from assuremodels.priors.base import (
    DIFFUSE,
    LEAST_SPREAD,
    Distribution,
    LinearPrior,
    MixtureComponents,
    linear_text,
)
from assuremodels.priors.weighted import (
    LeastSquares,
    WeightedRows,
    cross_products,
    has_covariates,
    solve,
)

_TOLERANCE = 1e-10  # on the variance, relative to the least marginal variance
_MAX_STEPS = 200  # of Newton's method, which takes about five
_SCAN_RATIO = 2.5  # between scanned marginal variances: no unit's loss turns within less


class Criterion(NamedTuple):
    """What a normal prior's mean and variance can be chosen to minimise: a sum of units' losses.

    `loss(sigma^2, T, r^2)` depends on the squared residual r^2 and on the marginal variance T =
    sigma^2 + tau^2. For given variances, the best mean is least squares with the weights q =
    `precision(sigma^2, T)`, which are proportional to T^-`order`. The loss has the slope q (1 - r^2
    / T) in T.
    """

    precision: Callable[[Floats, Floats], Floats]
    order: int
    loss: Callable[[Floats, Floats, Floats], Floats]


def _deviance(noise: Floats, total: Floats, squares: Floats) -> Floats:
    """Minus twice the log density of a residual under N(0, total), less a constant.

    Its sum is the loss that maximum likelihood minimises to fit a normal prior. `noise` is the
    sampling variance, `total` adds the prior's, and `squares` are the squared residuals.
    """
    return np.log(total / noise) + squares / total


def _risk(noise: Floats, total: Floats, squares: Floats) -> Floats:
    """Half of Stein's unbiased estimate of the posterior mean's squared error.

    Its sum is the loss that tau2="sure" minimises to fit a normal prior. `noise` is the sampling
    variance, `total` adds the prior's, and `squares` are the squared residuals.
    """
    shrinkage = noise / total
    return 0.5 * shrinkage**2 * squares + (0.5 - shrinkage) * noise


CRITERIA = {
    "ml": Criterion(lambda noise, total: 1 / total, 1, _deviance),
    "sure": Criterion(lambda noise, total: (noise / total) ** 2, 2, _risk),
}

ESTIMATORS = {
    "moments": "the method of moments",
    "fay-herriot": "the Fay-Herriot moment equation",
    "reml": "restricted maximum likelihood",
    "ml": "maximum likelihood",
    "sure": "minimising Stein's unbiased risk estimate",
}


@dataclass(frozen=True, eq=False)
class GaussianPrior(LinearPrior):
    """A normal prior for normal estimates, whose moments may differ by unit (Example 4)."""

    trimmed = True

    @classmethod
    def components(cls) -> type[MixtureComponents]:
        """Normal distributions, which `auto` mixes for normal estimates."""
        return NormalComponents

    @abstractmethod
    def variance(self, units: Units) -> Floats:
        """The variance of each unit's true mean under the prior."""

    def reliability(self, units: Units) -> Floats:
        """The weight of each unit's own estimate: tau^2 / (tau^2 + sigma^2)."""
        variance = self.variance(units)
        return variance / (variance + units.scale**2)

    def marginal_sd(self, units: Units) -> Floats:
        """The standard deviation of each estimate over prior and noise: sqrt(tau^2 + sigma^2)."""
        return np.sqrt(self.variance(units) + units.scale**2)

    def log_marginal(self, units: Units) -> Floats:
        """The log density of each estimate under N(prior mean, tau^2 + sigma^2)."""
        return self.family.log_likelihood(units.y, self.marginal_sd(units), self.mean(units))

    def distribution(self, units: Units) -> Distribution:
        """Each unit's normal prior, as a frozen SciPy distribution."""
        return scipy.stats.norm(self.mean(units), np.sqrt(self.variance(units)) + LEAST_SPREAD)

    def posterior(self, units: Units) -> Distribution:
        """Each unit's normal posterior, as a frozen SciPy distribution."""
        spread = self.posterior_sd(units) + LEAST_SPREAD
        return scipy.stats.norm(self.posterior_mean(units), spread)

    def posterior_sd(self, units: Units) -> Floats:
        """Each unit's posterior standard deviation: sigma times the root of its reliability."""
        return units.scale * np.sqrt(self.reliability(units))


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
        """A normal prior about the mean estimate, so wide that it hardly shrinks any unit.

        The NPMLE falls back on it for a unit that is far from all of its atoms.
        """
        sample = WeightedRows.of(units, weights)
        mean = sample.average(sample.y)
        variance = DIFFUSE**2 * sample.average((sample.y - mean) ** 2 + sample.scale**2)
        return cls(family, np.array([mean]), variance, "moments")

    def mean(self, units: Units) -> Floats:
        """Each unit's prior mean, x'coef."""
        return np.dot(units.x, self.coef)

    def variance(self, units: Units) -> Floats:
        """Each unit's prior variance, which is the same tau2 for all."""
        return np.full(len(units), self.tau2)

    def describe(self, labels: Labels) -> str:
        """A sentence for the summary: the prior's mean and variance, and their estimator."""
        return (
            f"Normal prior with mean {linear_text(self.coef, labels.covariates)} and variance "
            f"{self.tau2:.4g}, by {ESTIMATORS[self.estimator]}."
        )


def moments(sample: WeightedRows) -> tuple[float, LeastSquares]:
    """The moment estimate of the prior variance, and the least-squares fit of the prior mean.

    The estimate is the mean squared residual less the mean of sigma^2, or zero if that is negative.
    """
    fit = sample.regress(sample.y)
    return max(sample.average(fit.residuals**2 - sample.scale**2), 0.0), fit


def fay_herriot(sample: WeightedRows) -> tuple[float, LeastSquares]:
    """Fay and Herriot's estimate of the prior variance, and the weighted fit of the prior mean.

    At that variance, the precision-weighted sum of squared residuals equals its degrees of freedom.
    It is zero if the sum is already smaller. The sum's reciprocal is concave in the variance and
    nearly linear, so Newton's method on it climbs from zero to the root without passing it.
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
    """The prior variance by "ml", "reml" or "sure", and the weighted fit of the prior mean.

    The loss, with the mean profiled out, can have several local minima. So variances are scanned
    upwards, each minimum is solved for, and the best is kept.
    """
    restricted = estimator == "reml"
    criterion = CRITERIA["ml" if restricted else estimator]
    noise = sample.scale**2

    def fit_at(tau2: float) -> LeastSquares:
        """The weighted regression that minimises the criterion at the prior variance `tau2`."""
        return sample.regress(sample.y, criterion.precision(noise, noise + tau2))

    @cache
    def profile(tau2: float) -> tuple[float, float]:
        """The profiled loss's slope in the prior variance, and the largest squared residual.

        The scan finds minima where the slope turns positive, and uses the residual to know when to
        stop.
        """
        total, fit = noise + tau2, fit_at(tau2)
        squares = fit.residuals**2
        weights = sample.weights * criterion.precision(noise, total)
        slope = weights @ (1 - squares / total)
        if restricted:
            slope -= np.trace(solve(fit.gram, cross_products(sample.basis, weights / total)))
        return float(slope), float(squares.max())

    def loss(tau2: float) -> float:
        """The criterion at the prior variance `tau2` and its best mean, with any REML term.

        It picks the best of the local minima that the scan found.
        """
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
    """The prior variance by the named `estimator`, and the regression for the mean at it."""
    if estimator == "moments":
        return moments(sample)
    return fay_herriot(sample) if estimator == "fay-herriot" else _minimum(sample, estimator)


class NormalComponents(MixtureComponents):
    """Normal components of `auto`'s mixture: `first` is the mean and `second` the variance."""

    compiled = (True, None, None)

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        """N(location, variance), since the link is the identity.

        `auto` places each component of its prior by a mean and a variance on a link's scale. For
        normal estimates those are already the distribution's parameters.
        """
        return cls(location, variance)

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        """The normal distributions with this mean and variance, which are their own parameters.

        It puts an adjusted mean and variance back into the form of `auto`'s components.
        """
        return cls(mean, variance)

    def updated(self, units: Units) -> Self:
        """The normal posteriors, whose means move towards each estimate by its reliability."""
        noise = units.scale**2
        reliability = self.second / (self.second + noise)
        return type(self)(self.first + reliability * (units.y - self.first), reliability * noise)

    def mean(self) -> Floats:
        """Each normal component's mean, which is its first parameter."""
        return self.first

    def variance(self) -> Floats:
        """Each normal component's variance, which is its second parameter."""
        return self.second

    def cdf(self, points: Floats) -> Floats:
        """Each normal component's distribution function at `points`."""
        return special.ndtr((points - self.first) / np.sqrt(self.second))

    def draw(self, rng: np.random.Generator) -> Floats:
        """One draw from each normal component."""
        return rng.normal(self.first, np.sqrt(self.second))

    @staticmethod
    def linked(means: Floats) -> Floats:
        """The identity link: a normal component's location is its mean."""
        return means

    @staticmethod
    def linked_estimates(units: Units, weights: Floats) -> tuple[Floats, float]:
        """The estimates as they are, and their weighted median, from which a fit starts."""
        return units.y, float(quantile(units.y, weights, 0.5))

    @classmethod
    def noise(cls, units: Units, location: Floats) -> Floats:
        """Each estimate's sampling variance, sigma^2, which does not depend on its mean."""
        return units.scale**2


@compiled_in_order
def normal_likelihoods(
    y: Floats, scale: Floats, location: Floats, variance: Floats, out: Floats
) -> None:
    """Write one normal component's `likelihoods` into the first four rows of `out`.

    `auto` needs them to fit and apply a mixture of normals. They are the log density of N(location,
    variance + scale^2) at `y` less a constant, its derivatives in the location and in the log
    variance, and the posterior mean.
    """
    logs, by_location, by_variance, means = out[0], out[1], out[2], out[3]
    for i in range(len(y)):
        precision, gap = 1 / (variance[i] + scale[i] * scale[i]), y[i] - location[i]
        logs[i], by_location[i] = 0.5 * (log(precision) - gap * gap * precision), gap * precision
        by_variance[i] = 0.5 * variance[i] * precision * (gap * gap * precision - 1)
        means[i] = location[i] + variance[i] * precision * gap

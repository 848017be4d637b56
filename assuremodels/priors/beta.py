"""The beta prior for binomial proportions, and the beta components of `auto`'s mixture."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.compiled import compiled_in_order, fused
from assuremodels._tools.functions import exp
from assuremodels._tools.rising import rising
from assuremodels.data import Floats, Units
from assuremodels.families import Family
from assuremodels.priors.base import FURTHEST, Distribution, MixtureComponents
from assuremodels.priors.conjugate import (
    LEAST_STRENGTH,
    LEAST_VARIANCE,
    CountComponents,
    CountPrior,
    Marginal,
    bounded_exp,
    robust_rate,
)


@fused
def _beta_binomial(hits: float, misses: float, a: float, b: float) -> tuple[float, ...]:
    """log B(a + hits, b + misses) - log B(a, b): the log marginal likelihood under Beta(a, b).

    After that value come the magnitude of its terms, its derivatives in a and in b, and its second
    derivatives in a twice, in a and b, and in b twice.

    Newton's method needs the derivatives to fit a beta prior, and the magnitude to judge rounding
    error.
    """
    one, other, both = rising(a, hits), rising(b, misses), rising(a + b, hits + misses)
    value, size = one[0] + other[0] - both[0], abs(one[0]) + abs(other[0]) + abs(both[0])
    da, db = one[1] - both[1], other[1] - both[1]
    return value, size, da, db, one[2] - both[2], -both[2], other[2] - both[2]


@compiled_in_order
def _beta_marginals(hits: Floats, misses: Floats, a: Floats, b: Floats) -> Floats:
    """Beta-binomial log marginal likelihoods and their derivatives, for fitting a beta prior.

    This is the compiled loop of `_beta_binomial` over units. The rows are the value, the magnitude
    of its terms, and the first and second derivatives in the shapes a and b.
    """
    out = np.empty((7, len(a)))
    value, size, da, db, daa, dab, dbb = out[0], out[1], out[2], out[3], out[4], out[5], out[6]
    for i in range(len(a)):
        fields = _beta_binomial(hits[i], misses[i], a[i], b[i])
        value[i], size[i], da[i], db[i], daa[i], dab[i], dbb[i] = fields
    return out


@compiled_in_order
def beta_likelihoods(
    y: Floats, scale: Floats, location: Floats, variance: Floats, out: Floats, prime: float
) -> None:
    """Write one beta component's `likelihoods` into the first four rows of `out`.

    `auto` needs them to fit and apply a mixture of betas, each placed by its log-odds `location`
    and its `variance` on that scale. They are the log marginal likelihood of `y` successes in
    `scale` trials, its derivatives in the location and in the log variance, and the posterior mean.
    If `prime` is 1 rather than 0, the component is beta prime, and `y` is a negative binomial count
    whose size is `scale`.
    """
    logs, by_location, by_variance, means = out[0], out[1], out[2], out[3]
    for i in range(len(y)):
        odds = exp(min(max(location[i], -FURTHEST), FURTHEST))
        a = (1 + odds) / (variance[i] + LEAST_VARIANCE)
        b, misses = a / odds, scale[i] - (1 - prime) * y[i]
        logs[i], _, da, db, _, _, _ = _beta_binomial(y[i], misses, a, b + prime)
        by_location[i], by_variance[i] = (a * (a * da) - b * (b * db)) / (a + b), -(a * da + b * db)
        means[i] = (a + y[i]) / ((1 - prime) * a + b + scale[i])


@dataclass(frozen=True, eq=False)
class BetaPrior(CountPrior):
    """mu ~ Beta(a, b), with a + b = strength and a = strength x mean."""

    name = "beta"
    families = ("binomial",)
    variance_function = (1.0, -1.0)

    @staticmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: Floats) -> Marginal:
        """Each count's beta-binomial log probability but for a constant, with its derivatives.

        The prior is fitted by maximising the sum of these. The chain rule takes those from the
        beta's (a, b) to the shape a and the strength a + b.
        """
        b = np.maximum(strength - shape, np.finfo(float).eps * strength)
        value, size, da, db, daa, dab, dbb = _beta_marginals(y, scale - y, shape, b)
        return Marginal(value, size, da - db, db, daa - 2 * dab + dbb, dab - dbb, dbb)

    @staticmethod
    def log_constant(y: Floats, scale: Floats) -> Floats:
        """The log of the binomial coefficient, which `marginal` leaves out."""
        return -np.log1p(scale) - special.betaln(y + 1, scale - y + 1)

    @staticmethod
    def with_moments(mean: Floats, strength: Floats | float) -> Distribution:
        """The beta distribution with this mean, whose two shapes add up to the strength."""
        return scipy.stats.beta(strength * mean, strength * (1 - mean))

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """The uniform prior, Beta(1, 1), which hardly shrinks any proportion.

        The NPMLE falls back on it for a unit that is far from all of its atoms.
        """
        return cls(family, np.array([0.5]), 2.0, 0.0)

    @classmethod
    def components(cls) -> type[MixtureComponents]:  # type: ignore[override]
        """`auto`'s compiled beta components, unless a subclass has another likelihood.

        `auto`'s prior is a mixture of these. The compiled ones are faster, but hold only for the
        beta-binomial likelihood.
        """
        return BetaComponents if cls.marginal is BetaPrior.marginal else super().components()


class BetaComponents(CountComponents):
    """Beta components of `auto`'s mixture, with a logit link.

    `first` and `second` are the shapes a and b, which keep their digits where a mean is near 1.
    """

    compiled, link, bounds = (None, None, 0.0), "log-odds", (0.0, 1.0)

    @classmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        """The Beta(a, b) distributions whose log-odds have about this `location` and `variance`.

        `auto` fits each component of its prior for proportions on the log-odds scale, where there
        is no range to respect. This turns those two numbers into the shapes that Bayes's rule
        needs, by solving log(a / b) = location and 1 / a + 1 / b = variance. The second is the
        delta method's variance of the log-odds of a draw.
        """
        odds, precision = bounded_exp(location), 1 / (variance + LEAST_VARIANCE)
        return cls(precision * (1 + odds), precision * (1 + 1 / odds))

    @classmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        """The beta distributions with these moments, or very wide ones if none is wide enough.

        It puts a proportion's adjusted mean and variance back into conjugate form. The strength is
        a + b.
        """
        strength = np.maximum(mean * (1 - mean) / variance - 1, LEAST_STRENGTH)
        return cls(strength * mean, strength * np.maximum(1 - mean, np.finfo(float).eps))

    def updated(self, units: Units) -> Self:
        """The beta posteriors: each unit's successes add to a, and its failures to b."""
        return type(self)(self.first + units.y, self.second + (units.scale - units.y))

    def mean(self) -> Floats:
        """Each beta component's mean, a / (a + b)."""
        return self.first / (self.first + self.second)

    def variance(self) -> Floats:
        """Each beta component's variance, mean (1 - mean) / (a + b + 1)."""
        total = self.first + self.second
        return self.first / total * (self.second / total) / (total + 1)

    def cdf(self, points: Floats) -> Floats:
        """Each beta component's distribution function at `points`."""
        return special.betainc(self.first, self.second, np.clip(points, 0, 1))

    def draw(self, rng: np.random.Generator) -> Floats:
        """One draw from each beta component."""
        return rng.beta(self.first, self.second)

    @staticmethod
    def linked(means: Floats) -> Floats:
        """The logit link. A mean outside (0, 1) gets log-odds that no data come near.

        `auto` models the prior's centre as log-odds, and needs the costs on that scale too.
        """
        return CountComponents.linked(means) - CountComponents.linked(1 - means)

    @staticmethod
    def linked_estimates(units: Units, weights: Floats) -> tuple[Floats, float]:
        """Each unit's estimated log-odds, and the pooled log-odds, from which `auto`'s fit starts.

        A few trials at the pooled odds are added to each unit, so that one with no successes or no
        failures has a finite estimate.
        """
        misses = units.scale - units.y
        odds = robust_rate(units.y, units.scale, weights) / robust_rate(
            misses, units.scale, weights
        )
        own = (units.y + 0.5 * (1 + odds)) / (misses + 0.5 * (1 + 1 / odds))
        return np.log(own), float(np.log(odds))

    @classmethod
    def noise(cls, units: Units, location: Floats) -> Floats:
        """The sampling variance of a unit's log-odds by the delta method: 1 / (t p (1 - p)).

        Here t is the number of trials, and p the proportion whose log-odds are `location`. The fit
        of `auto`'s prior weights units by this.
        """
        odds = bounded_exp(location)
        return (2 + odds + 1 / odds) / units.scale

    @staticmethod
    def visible_share(units: Units) -> Floats:
        """The share of the rates' variance that shows as overdispersion in t trials: 1 - 1 / t.

        A single trial varies alike whether the units' rates differ or not.

        The fit of `auto`'s prior discounts each unit's information by this share.
        """
        return np.maximum(1 - 1 / units.scale, 1e-3)


class BetaPrimeComponents(CountComponents):
    """Components that are conjugate to a negative binomial count's mean, for skewed rows.

    Each is the distribution of the odds of a Beta(first, second + 1) variable. The count's size is
    the unit's scale.
    """

    compiled, variance_function = (None, None, 1.0), (1.0, 1.0)

    def cdf(self, points: Floats) -> Floats:
        """Each beta prime component's distribution function at `points`."""
        return special.betainc(self.first, self.second + 1, 1 - 1 / (1 + np.maximum(points, 0)))

    def draw(self, rng: np.random.Generator) -> Floats:
        """One draw from each beta prime component, as a ratio of gamma variables."""
        return rng.gamma(self.first) / rng.gamma(self.second + 1)

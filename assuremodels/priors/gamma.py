"""The gamma prior for Poisson rates, and the gamma components of `auto`'s mixture."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.compiled import compiled_in_order, fused
from assuremodels._tools.functions import exp, log, log1p
from assuremodels._tools.rising import rising
from assuremodels.data import Floats
from assuremodels.priors.base import FURTHEST, Distribution, MixtureComponents
from assuremodels.priors.conjugate import LEAST_VARIANCE, CountComponents, CountPrior, Marginal


@fused
def _negative_binomial(y: float, scale: float, shape: float, strength: float) -> tuple[float, ...]:
    """The fields of `Marginal` for one Poisson count, whose rate is Gamma(shape, rate strength).

    The count is then negative binomial. Its log probability here leaves out -log(y!).

    The fields are that value, the magnitude of its terms, and its first and second derivatives in
    the shape and the rate, which Newton's method needs to fit a gamma prior.
    """
    (ways, slope, bend), inverse = rising(shape, y), 1 / (strength + scale)
    ratio, share = scale / strength, scale * inverse
    growth, events, das = log1p(ratio), y * log(share), ratio * inverse
    value, size = ways - shape * growth + events, abs(ways) + shape * growth - events
    dss = y * inverse * inverse - shape * das * (inverse + 1 / strength)
    return value, size, slope - growth, shape * das - y * inverse, bend, das, dss


@compiled_in_order
def _gamma_marginals(y: Floats, scale: Floats, shape: Floats, strength: Floats) -> Floats:
    """Negative binomial log marginal likelihoods and their derivatives, to fit a gamma prior.

    This is the compiled loop of `_negative_binomial` over units. The rows are the value, the
    magnitude of its terms, and the first and second derivatives in the gamma's `shape` and in its
    rate, `strength`.
    """
    out = np.empty((7, len(y)))
    value, size, da, ds, daa, das, dss = out[0], out[1], out[2], out[3], out[4], out[5], out[6]
    for i in range(len(y)):
        fields = _negative_binomial(y[i], scale[i], shape[i], strength[i])
        value[i], size[i], da[i], ds[i], daa[i], das[i], dss[i] = fields
    return out


@compiled_in_order
def gamma_likelihoods(
    y: Floats, scale: Floats, location: Floats, variance: Floats, out: Floats
) -> None:
    """Write one gamma component's `likelihoods` into the first four rows of `out`.

    `auto` needs them to fit and apply a mixture of gammas. They are the negative binomial log
    probability of the count `y`, its derivatives in the log of the component's mean and in the log
    of `variance` (which is 1 / shape), and the posterior mean.
    """
    logs, by_location, by_variance, means = out[0], out[1], out[2], out[3]
    for i in range(len(y)):
        shape = 1 / (variance[i] + LEAST_VARIANCE)
        strength = shape * exp(-min(max(location[i], -FURTHEST), FURTHEST))
        logs[i], _, da, ds, _, _, _ = _negative_binomial(y[i], scale[i], shape, strength)
        by_location[i], by_variance[i] = -strength * ds, -(shape * da + strength * ds)
        means[i] = (shape + y[i]) * (1 / (strength + scale[i]))


@dataclass(frozen=True, eq=False)
class GammaPrior(CountPrior):
    """mu ~ Gamma(shape strength x mean, rate strength), so that counts are negative binomial."""

    name = "gamma"
    families = ("poisson",)
    variance_function = (1.0, 0.0)

    @staticmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: Floats) -> Marginal:
        """Each count's negative binomial log probability but for -log(y!), with its derivatives.

        The prior is fitted by maximising the sum of these. `shape` and `strength` are the gamma's
        shape and rate, and `scale` is the exposure.
        """
        return Marginal(*_gamma_marginals(y, scale, shape, strength))

    @staticmethod
    def log_constant(y: Floats, scale: Floats) -> Floats:
        """-log(y!), the term of the negative binomial log probability that `marginal` omits."""
        return -special.gammaln(y + 1)

    @staticmethod
    def with_moments(mean: Floats, strength: Floats | float) -> Distribution:
        """The gamma distribution with this mean, whose rate parameter is the strength."""
        return scipy.stats.gamma(strength * mean, scale=1 / strength)

    @classmethod
    def components(cls) -> type[MixtureComponents]:  # type: ignore[override]
        """`auto`'s compiled gamma components, unless a subclass has another likelihood.

        `auto`'s prior is a mixture of these. The compiled ones are faster, but hold only for the
        negative binomial likelihood.
        """
        return GammaComponents if cls.marginal is GammaPrior.marginal else super().components()


class GammaComponents(CountComponents):
    """Gamma components of `auto`'s mixture: `first` is the shape and `second` the rate."""

    compiled, variance_function = (None, True, None), GammaPrior.variance_function

    def cdf(self, points: Floats) -> Floats:
        """Each gamma component's distribution function at `points`."""
        return special.gammainc(self.first, self.second * np.maximum(points, 0))

    def draw(self, rng: np.random.Generator) -> Floats:
        """One draw from each gamma component."""
        return rng.gamma(self.first, 1 / self.second)

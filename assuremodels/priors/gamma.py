"""The gamma prior for Poisson rates."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from assuremodels.priors.conjugate import CountPrior, Marginal, log_rising
from assuremodels.records import record
from assuremodels.units import Floats, Units


@record("prior.gamma")
@dataclass(frozen=True, eq=False)
class GammaPrior(CountPrior):
    """mu ~ Gamma(shape strength x mean, rate strength), so that counts are negative binomial."""

    name = "Gamma"

    @staticmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: float) -> Marginal:
        rising = log_rising(shape, y)
        growth, inverse = np.log1p(scale / strength), 1 / (strength + scale)
        waiting, events = shape * growth, y * np.log(scale * inverse)
        das = scale * inverse / strength
        return Marginal(
            value=rising[0] - waiting + events,
            size=np.abs(rising[0]) + waiting - events,
            da=rising[1] - growth,
            ds=shape * das - y * inverse,
            daa=rising[2],
            das=das,
            dss=y * inverse**2 - shape * das * (inverse + 1 / strength),
        )

    @staticmethod
    def log_constant(y: Floats, scale: Floats) -> Floats:
        return -special.gammaln(y + 1)

    def spread(self, mean: Floats, strength: Floats | float) -> Floats:
        return mean / strength

    def cdf(self, units: Units, points: Floats) -> Floats:
        shape = self.strength * self.mean(units)
        return special.gammainc(shape, self.strength * np.maximum(points, 0))

    def draw(self, rng: np.random.Generator, units: Units) -> Floats:
        return rng.gamma(self.strength * self.mean(units), 1 / self.strength)

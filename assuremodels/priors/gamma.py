"""The gamma prior for Poisson rates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.rising import rising_rows
from assuremodels.data import Floats, Units
from assuremodels.families import Family
from assuremodels.priors.base import DIFFUSE, Distribution
from assuremodels.priors.conjugate import CountPrior, Marginal
from assuremodels.priors.weighted import WeightedRows


@dataclass(frozen=True, eq=False)
class GammaPrior(CountPrior):
    """mu ~ Gamma(shape strength x mean, rate strength), so that counts are negative binomial."""

    name = "gamma"
    families = ("poisson",)

    @staticmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: float) -> Marginal:
        rising = rising_rows(shape, y)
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

    def with_moments(self, mean: Floats, strength: Floats | float) -> Distribution:
        return scipy.stats.gamma(strength * mean, scale=1 / strength)

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        sample = WeightedRows.of(units, weights)
        mean = DIFFUSE * float(np.max((sample.y + 1) / sample.scale))
        return cls(family, np.array([mean]), 1 / mean, 0.0)  # an exponential

"""The beta prior for binomial proportions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.rising import rising_rows
from assuremodels.data import Floats, Units
from assuremodels.families import Family
from assuremodels.priors.base import Distribution
from assuremodels.priors.conjugate import CountPrior, Marginal


@dataclass(frozen=True, eq=False)
class BetaPrior(CountPrior):
    """mu ~ Beta(alpha, beta), with alpha + beta = strength and alpha = strength x mean."""

    name = "beta"
    families = ("binomial",)

    @staticmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: float) -> Marginal:
        successes = rising_rows(shape, y)
        failures = rising_rows(np.maximum(strength - shape, np.spacing(strength)), scale - y)
        trials = rising_rows(np.full(len(y), strength), scale)
        return Marginal(
            value=successes[0] + failures[0] - trials[0],
            size=np.abs(successes[0]) + np.abs(failures[0]) + np.abs(trials[0]),
            da=successes[1] - failures[1],
            ds=failures[1] - trials[1],
            daa=successes[2] + failures[2],
            das=-failures[2],
            dss=failures[2] - trials[2],
        )

    @staticmethod
    def log_constant(y: Floats, scale: Floats) -> Floats:
        return -np.log1p(scale) - special.betaln(y + 1, scale - y + 1)

    def spread(self, mean: Floats, strength: Floats | float) -> Floats:
        return mean * (1 - mean) / (strength + 1)

    def with_moments(self, mean: Floats, strength: Floats | float) -> Distribution:
        return scipy.stats.beta(strength * mean, strength * (1 - mean))

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        return cls(family, np.array([0.5]), 2.0, 0.0)  # the uniform

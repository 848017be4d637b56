"""The beta prior for binomial proportions."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from assuremodels.priors.conjugate import CountPrior, Marginal, log_rising
from assuremodels.records import record
from assuremodels.units import Floats, Units


@record("prior.beta")
@dataclass(frozen=True, eq=False)
class BetaPrior(CountPrior):
    """mu ~ Beta(alpha, beta), with alpha + beta = strength and alpha = strength x mean."""

    name = "Beta"

    @staticmethod
    def marginal(y: Floats, scale: Floats, shape: Floats, strength: float) -> Marginal:
        successes = log_rising(shape, y)
        failures = log_rising(np.maximum(strength - shape, np.spacing(strength)), scale - y)
        trials = log_rising(np.full(len(y), strength), scale)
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

    def cdf(self, units: Units, points: Floats) -> Floats:
        shape = self.strength * self.mean(units)
        return special.betainc(shape, self.strength - shape, np.clip(points, 0, 1))

    def draw(self, rng: np.random.Generator, units: Units) -> Floats:
        mean = self.mean(units)
        return rng.beta(self.strength * mean, self.strength * (1 - mean))

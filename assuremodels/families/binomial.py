"""Counts of successes in a known number of trials: this package's extension of section 4.1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import special

from assuremodels.families.base import SIGNIFICANCE
from assuremodels.families.counts import Counts
from assuremodels.records import record
from assuremodels.units import Floats, Units


@record("family.binomial")
@dataclass(frozen=True)
class Binomial(Counts):
    """Y ~ Binomial(t, mu), where mu and K are proportions."""

    name = "binomial"
    scale_name = "number of trials"
    scale_column = "trials"
    conjugate = "beta"
    mean_range = (0.0, 1.0)
    variance_text = "{cost} * (1 - {cost}) * {scale}"

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        return mean * (1 - mean) * scale

    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """p (1 - K) a(Y - 1) - (1 - p) K a(Y): unbiased for the rule on t - 1 trials."""
        share = self.estimate(units)
        return share * (1 - units.cost), (share - 1) * units.cost

    def distribution(self, mean: Floats, scale: Floats) -> Any:
        return scipy.stats.binom(scale, mean)

    def confidence_bound(self, units: Units) -> Floats:
        """Clopper and Pearson's."""
        hits = units.scale - units.y if self.below else units.y
        bound = special.betaincinv(np.maximum(hits, 1), units.scale - hits + 1, SIGNIFICANCE)
        return 1 - bound * (hits > 0) if self.below else bound * (hits > 0)

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        tiny = np.finfo(float).tiny
        constant = -np.log1p(scale) - special.betaln(y + 1, scale - y + 1)
        failures = (scale - y) * np.log(np.maximum(1 - mean, tiny))
        return y * np.log(np.maximum(mean, tiny)) + failures + constant

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.binomial(scale.astype(np.int64), mean).astype(float)

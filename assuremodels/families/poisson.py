"""Counts of events over a known exposure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import special

from assuremodels.data import Floats, Units, each_distinct
from assuremodels.families.counts import Counts


@dataclass(frozen=True)
class Poisson(Counts):
    """Y ~ Poisson(mu t), where mu and K are rates."""

    name = "poisson"
    scale_name = "exposure"
    scale_column = "exposure"
    needs_scale = False
    conjugate = "gamma"
    mean_range = (0.0, np.inf)
    variance_text = "{cost} * {scale}"

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        return mean * scale

    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """(Y / t) a(Y - 1) - K a(Y): (4.1), with the exposure of footnote 22."""
        return self.estimate(units), -units.cost

    def distribution(self, mean: Floats, scale: Floats) -> Any:
        return scipy.stats.poisson(mean * scale)

    def at_most(self, count: Floats, mean: Floats, scale: Floats) -> Floats:
        return special.gammaincc(count + 1, mean * scale)

    def confidence_bound(self, units: Units, alpha: float) -> Floats:
        def bound(y: Floats) -> Floats:
            if self.below:
                return special.gammainccinv(y + 1, alpha)
            return np.nan_to_num(special.gammaincinv(y, alpha))

        return each_distinct(bound, units.y) / units.scale

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        constant = special.xlogy(y, scale) - special.gammaln(y + 1)
        return y * np.log(np.maximum(mean, np.finfo(float).tiny)) - scale * mean + constant

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.poisson(mean * scale).astype(float)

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
    variance_text = "{cost}"

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        """The variance mu t of a count over the exposure t = `scale`, which equals its mean."""
        return mean * scale

    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """The coefficients in the summand (Y / t) a(Y - 1) - K a(Y), which is unbiased.

        The *summand* is a unit's term in estimated welfare, for the count Y on the exposure t at
        the cost K. a(y) is 1 if the rule selects at the count y. This is (4.1), with the exposure
        of footnote 22.
        """
        return self.estimate(units), -units.cost

    def distribution(self, mean: Floats, scale: Floats) -> Any:
        """SciPy's distribution of the count over the exposure `scale` at the rate `mean`."""
        return scipy.stats.poisson(mean * scale)

    def at_most(self, count: Floats, mean: Floats, scale: Floats) -> Floats:
        """P(Y <= `count`) for Y ~ Poisson(`mean` * `scale`), by the incomplete gamma function."""
        return special.gammaincc(count + 1, mean * scale)

    def confidence_bound(self, units: Units, alpha: float) -> Floats:
        """The exact one-sided bound for each rate at level 1 - `alpha`, from gamma quantiles.

        It is the lower bound, or the upper one when selecting below.
        """
        if self.below:
            return (
                each_distinct(lambda y: special.gammainccinv(y + 1, alpha), units.y) / units.scale
            )
        lower = each_distinct(lambda y: special.gammaincinv(y, alpha), units.y)
        return np.nan_to_num(lower) / units.scale  # zero, for a count of zero

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        """The log probability of the count `y` at the rate `mean`, kept finite at a rate of 0."""
        constant = special.xlogy(y, scale) - special.gammaln(y + 1)
        return y * np.log(np.maximum(mean, np.finfo(float).tiny)) - scale * mean + constant

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.poisson(mean * scale).astype(float)

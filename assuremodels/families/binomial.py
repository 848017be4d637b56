"""Counts of successes in a known number of trials: this package's extension of section 4.1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import special

from assuremodels.data import Fault, Floats, Units, each_distinct
from assuremodels.families.atoms import Proportions
from assuremodels.families.counts import Counts

# The unidentified bias of a posterior mean with one trial, in standard errors. It covers the bias
# under two-point, uniform and beta distributions of the rates.
_UNKNOWABLE = 0.2
# A cap on the correlation between a unit's trials. With few trials, the extra noise that
# `sensitivity` supposes would need a correlation of 1 or more, and an infinite curse.
_MOST_ALIKE = 0.8


@dataclass(frozen=True)
class Binomial(Counts):
    """Y ~ Binomial(t, mu), where mu and K are proportions."""

    name = "binomial"
    scale_name = "number of trials"
    scale_column = "trials"
    conjugate = "beta"
    mean_range = (0.0, 1.0)
    atoms = Proportions
    biased = True
    variance_text = "{cost} * (1 - {cost})"

    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        """The faults of any count, fractional trials, excess successes, and costs of 1 or more.

        A *fault* marks the rows that break one requirement of the family, with the words for the
        error that refuses them.
        """
        yield from super().faults(units, ranked)
        remedy = 'Give the number of trials, or use family="poisson" for an exposure.'
        yield Fault("scale", units.scale > np.floor(units.scale), "is not a whole number", remedy)
        yield Fault("y", units.y > units.scale, "is above its number of trials", remedy)
        remedy = "A binomial cost is a proportion: write 5% as 0.05."
        yield Fault("cost", units.cost >= 1, "is not below 1", remedy)

    def outlier_scales(self, units: Units) -> list[tuple[Floats, Floats]]:
        """The proportions and their log-odds, each with standard errors, to look for outliers.

        Proportions are bounded, so one of 0 or 1 may lie near the others and yet have extreme
        log-odds.
        """
        odds = (units.y + 0.5) / (units.scale - units.y + 0.5)
        return [*super().outlier_scales(units), (np.log(odds), 1 / self.noise(units))]

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        """The variance t mu (1 - mu) of the number of successes in t = `scale` trials."""
        return mean * (1 - mean) * scale

    def curse_ratio(self, units: Units, factor: float) -> Floats:
        """The factor by which each winner's curse grows if counts are overdispersed.

        The *winner's curse* is the amount by which selected estimates overstate their true means,
        and a sensitivity analysis rescales its correction by this ratio. The *summand* is a unit's
        term in estimated welfare. A count has `factor`^2 times its variance if its t trials have
        the correlation rho = (`factor`^2 - 1) / (t - 1). The summand sees only the variance between
        trials, which falls by 1 - rho. So the ratio is (1 + (t - 1) rho) / (1 - rho).
        """
        others = units.scale - 1
        alike = np.minimum((factor**2 - 1) / np.maximum(others, 1), _MOST_ALIKE) * (others > 0)
        return (1 + others * alike) / (1 - alike)

    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """The coefficients in the summand p (1 - K) a(Y - 1) - (1 - p) K a(Y), where p = Y / t.

        The *summand* is a unit's term in estimated welfare, for Y successes in t trials at the cost
        K. a(y) is 1 if the rule selects at the count y. The summand is unbiased for the payoff of
        the rule applied to t - 1 of the trials.
        """
        share = self.estimate(units)
        return share * (1 - units.cost), (share - 1) * units.cost

    def between_counts(self, thresholds: Floats, scale: Floats) -> Floats:
        """Thresholds half way between counts, scaled by (t - 1) / t for use in a smooth summand.

        A *summand* is a unit's term in estimated welfare, and t is its number of trials. The
        binomial summand scores a decision on one trial fewer, so the threshold is lowered in
        proportion. One above t can never be reached, and becomes infinite.
        """
        lowered = super().between_counts(thresholds, scale) * (1 - 1 / np.maximum(scale, 2))
        return np.where(thresholds > scale, np.inf, lowered)

    def unknowable(self, units: Units) -> Floats:
        """A bound, in standard errors, on the bias in a posterior mean that the data cannot show.

        Counts of t trials identify only t moments of the prior, and a posterior mean needs t + 1.
        The bound falls as trials are added.
        """
        return _UNKNOWABLE * units.scale**-0.8

    def distribution(self, mean: Floats, scale: Floats) -> Any:
        """SciPy's distribution of the successes in `scale` trials at the proportion `mean`."""
        return scipy.stats.binom(scale, mean)

    def at_most(self, count: Floats, mean: Floats, scale: Floats) -> Floats:
        """P(Y <= `count`) for Y ~ Binomial(`scale`, `mean`), by the incomplete beta function."""
        above = special.betainc(count + 1, np.maximum(scale - count, 1), mean)
        return 1 - above * (count < scale)

    def confidence_bound(self, units: Units, alpha: float) -> Floats:
        """Clopper and Pearson's exact one-sided bound for each proportion, at level 1 - `alpha`.

        It is the lower bound. When selecting below it is the upper one, found from the failures.
        """
        hits = units.scale - units.y if self.below else units.y
        shapes: Any = np.maximum(hits, 1) + 1j * (units.scale - hits + 1)  # pairs, as one number
        bound = each_distinct(lambda s: special.betaincinv(s.real, s.imag, alpha), shapes)
        return 1 - bound * (hits > 0) if self.below else bound * (hits > 0)

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        """The log probability of `y` successes in `scale` trials, kept finite at means 0 and 1."""
        tiny = np.finfo(float).tiny
        constant = -np.log1p(scale) - special.betaln(y + 1, scale - y + 1)
        failures = (scale - y) * np.log(np.maximum(1 - mean, tiny))
        return y * np.log(np.maximum(mean, tiny)) + failures + constant

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.binomial(scale.astype(np.int64), mean).astype(float)

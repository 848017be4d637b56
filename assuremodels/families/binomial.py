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

# With one trial. It covers the bias under two-point, uniform and beta distributions of the rates.
_UNKNOWABLE = 0.2
_MOST_ALIKE = 0.8  # the correlation between a unit's trials, where too few hold the extra noise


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
        yield from super().faults(units, ranked)
        remedy = 'Give the number of trials, or use family="poisson" for an exposure.'
        yield Fault("scale", units.scale > np.floor(units.scale), "is not a whole number", remedy)
        yield Fault("y", units.y > units.scale, "is above its number of trials", remedy)
        remedy = "A binomial cost is a proportion: write 5% as 0.05."
        yield Fault("cost", units.cost >= 1, "is not below 1", remedy)

    def outlier_scales(self, units: Units) -> list[tuple[Floats, Floats]]:
        """No proportion can be far from a fifth, but its log-odds can."""
        odds = (units.y + 0.5) / (units.scale - units.y + 0.5)
        return [*super().outlier_scales(units), (np.log(odds), 1 / self.noise(units))]

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        return mean * (1 - mean) * scale

    def curse_ratio(self, units: Units, factor: float) -> Floats:
        """Trials that are alike add noise, and also leave less of it for the summand to see."""
        others = units.scale - 1
        alike = np.minimum((factor**2 - 1) / np.maximum(others, 1), _MOST_ALIKE) * (others > 0)
        return (1 + others * alike) / (1 - alike)

    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """p (1 - K) a(Y - 1) - (1 - p) K a(Y): unbiased for the rule on t - 1 trials."""
        share = self.estimate(units)
        return share * (1 - units.cost), (share - 1) * units.cost

    def between_counts(self, thresholds: Floats, scale: Floats) -> Floats:
        """The summand decides on one trial fewer, so the threshold is lowered in proportion."""
        lowered = super().between_counts(thresholds, scale) * (1 - 1 / np.maximum(scale, 2))
        return np.where(thresholds > scale, np.inf, lowered)

    def unknowable(self, units: Units) -> Floats:
        """t trials show only t moments of the rates, and a posterior mean needs one more."""
        return _UNKNOWABLE * units.scale**-0.8

    def distribution(self, mean: Floats, scale: Floats) -> Any:
        return scipy.stats.binom(scale, mean)

    def at_most(self, count: Floats, mean: Floats, scale: Floats) -> Floats:
        above = special.betainc(count + 1, np.maximum(scale - count, 1), mean)
        return 1 - above * (count < scale)

    def confidence_bound(self, units: Units, alpha: float) -> Floats:
        """Clopper and Pearson's."""
        hits = units.scale - units.y if self.below else units.y
        shapes: Any = np.maximum(hits, 1) + 1j * (units.scale - hits + 1)  # pairs, as one number
        bound = each_distinct(lambda s: special.betaincinv(s.real, s.imag, alpha), shapes)
        return 1 - bound * (hits > 0) if self.below else bound * (hits > 0)

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        tiny = np.finfo(float).tiny
        constant = -np.log1p(scale) - special.betaln(y + 1, scale - y + 1)
        failures = (scale - y) * np.log(np.maximum(1 - mean, tiny))
        return y * np.log(np.maximum(mean, tiny)) + failures + constant

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.binomial(scale.astype(np.int64), mean).astype(float)

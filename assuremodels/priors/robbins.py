"""Robbins's estimate (4.3) of a Poisson mean, which needs no model of the prior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.errors import DataError
from assuremodels.families import Family
from assuremodels.priors.base import LEAST_SPREAD, Distribution, Prior
from assuremodels.priors.gamma import GammaPrior
from assuremodels.priors.pictures import Picture
from assuremodels.priors.weighted import WeightedRows, all_equal, has_covariates, sums

_REMEDY = 'Use prior="npmle" or prior="gamma", which allow them.'


def _check_exposures(exposures: Floats) -> None:
    """Raise a DataError unless all exposures are equal, as Robbins's formula needs."""
    if not all_equal(exposures):
        raise DataError(
            f"Robbins's rule needs equal exposures, but they run from {exposures.min():.6g} to "
            f"{exposures.max():.6g}. {_REMEDY}"
        )


@dataclass(frozen=True, eq=False)
class RobbinsPrior(Prior):
    """The posterior mean is (y + 1) N(y + 1) / (N(y) t), where N(y) units have the count y."""

    # The distinct counts in order, and N for each.
    counts: Floats
    frequencies: Floats
    exposure: float  # the t that all units share
    # A gamma prior, for draws and for counts that no unit had, where (4.3) is undefined.
    fallback: GammaPrior

    name = "robbins"
    families = ("poisson",)
    flexible = True
    monotone = False

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """Tabulate how many units have each count, and fit a gamma prior to fall back on."""
        _check_exposures(units.scale)
        if has_covariates(units.x):
            raise DataError(f"Robbins's rule takes no covariates. {_REMEDY}")
        sample = WeightedRows.of(units, weights)
        counts, codes = np.unique(sample.y, return_inverse=True)
        frequencies = sums(codes, sample.weights)
        fallback = GammaPrior.fit(family, units.without_covariates(), weights)
        return cls(family, np.empty(0), counts, frequencies, float(units.scale[0]), fallback)

    def _frequency(self, y: Floats) -> Floats:
        """N(y): the weighted number of fitted units that had each count in `y`."""
        at = np.minimum(np.searchsorted(self.counts, y), len(self.counts) - 1)
        return np.where(self.counts[at] == y, self.frequencies[at], 0.0)

    def _moment(self, units: Units, order: int) -> Floats:
        """Robbins's estimate of E[mu^order | Y] for each unit, or zero for a negative count.

        It is (y + 1) ... (y + order) N(y + order) / (N(y) t^order). At a count that no fitted unit
        had, the gamma prior's posterior moment stands in.
        """
        _check_exposures(np.append(units.scale, self.exposure))
        steps, seen = np.arange(order)[:, None], self._frequency(units.y)
        rising = np.prod((units.y + steps + 1) / self.exposure, axis=0)
        strength = self.fallback.strength
        shape = units.y + strength * self.fallback.mean(units.without_covariates())
        unseen = np.prod((shape + steps) / (strength + self.exposure), axis=0) * (units.y >= 0)
        return np.divide(rising * self._frequency(units.y + order), seen, unseen, where=seen > 0)

    def posterior_mean(self, units: Units) -> Floats:
        """Robbins's estimate (4.3) of each unit's rate: (y + 1) N(y + 1) / (N(y) t)."""
        return self._moment(units, 1)

    def posterior_sd(self, units: Units) -> Floats:
        """The root of Robbins's second moment less his squared mean, or zero if negative."""
        return np.sqrt(np.maximum(self._moment(units, 2) - self._moment(units, 1) ** 2, 0))

    def thresholds(self, units: Units, extra: Floats | float = 0.0) -> Floats:
        """All NaN: Robbins's estimate need not rise with the count, so it has no thresholds."""
        return np.full(len(units), np.nan)

    def distribution(self, units: Units) -> Distribution:
        """The fallback gamma prior, since Robbins's formula estimates no prior of its own."""
        return self.fallback.distribution(units.without_covariates())

    def posterior(self, units: Units) -> Distribution:
        """A gamma distribution with Robbins's posterior mean and standard deviation.

        (4.3) itself gives only moments.
        """
        mean = self.posterior_mean(units) + LEAST_SPREAD
        spread = np.maximum(self.posterior_sd(units), 1e-6 * mean)
        return self.fallback.with_moments(mean, mean / spread / spread)

    def picture(self, units: Units, labels: Labels) -> Picture:
        """What to plot: Robbins's estimate at each count, beside the count's own rate."""
        seen = Units.of(self.counts, np.full(len(self.counts), self.exposure))
        own = ("faint", self.counts, self.family.estimate(seen), "Observed rate")
        means = ("joined", self.counts, self.posterior_mean(seen), "Robbins's estimate")
        return Picture([own, means], labels.estimate, "Rate")

    def describe(self, labels: Labels) -> str:
        """A sentence for the summary: the formula, and how many distinct counts it rests on."""
        return (
            "Robbins's estimate (y + 1) N(y + 1) / N(y), from the frequencies N of "
            f"{len(self.counts):,} distinct counts. It fits no prior, and need not rise with y."
        )

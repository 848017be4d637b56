"""The variance that the noise model itself implies for an estimate of welfare.

The summands' own spread misses what did not happen to occur: a rare event, a unit on its threshold,
a cluster with a large shock. Those are the samples in which the estimate is furthest out. So no
variance is taken to be less than its expectation under a working posterior for the means.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, Units
from assuremodels.priors.base import LinearPrior

_SHOCKS = 9  # Gauss-Hermite nodes for a cluster's shock
_MOST_CORRELATION = 0.9  # beyond it those nodes could not resolve a threshold


class Selection(NamedTuple):
    """Each unit's decision, or its chance in a lottery, and the threshold that it was scored at."""

    selected: Floats
    thresholds: Floats

    @classmethod
    def regardless(cls, selected: Floats) -> "Selection":
        """Decisions that no estimate could change, and so have no threshold within reach."""
        return cls(selected, np.full(len(selected), np.inf))


class ImpliedNoise:
    """For units with these shares of the welfare weights, and a prior fitted to them."""

    def __init__(self, prior: LinearPrior, units: Units, share: Floats) -> None:
        self.prior, self.family, self.units, self.share = prior, prior.family, units, share
        self.mean, self.spread = prior.posterior_mean(units), prior.posterior_sd(units) ** 2
        self._cluster: Any = units.cluster
        self.exposure = self.family.exposure(units.scale)
        self.noise = self.family.error_variance(self.mean, units.scale)

    def by_unit(self, first: Selection, second: Selection) -> Floats:
        """Each unit's own part in `variance`."""
        ends = first.thresholds, second.thresholds
        steps = self.family.step_variance(self.units, self.mean, self.spread, *ends)
        return self.share**2 * (self.noise * (first.selected - second.selected) ** 2 + steps)

    def variance(self, first: Selection, second: Selection) -> float:
        """Of the error in the difference between two selections' estimates."""
        own = self.by_unit(first, second).sum()
        if self.units.cluster is None or not self._correlation:
            return float(own)
        shared, (shocks, weights) = 0.0, special.roots_hermitenorm(_SHOCKS)
        for shock, weight in zip(shocks, weights / weights.sum(), strict=True):
            errors = self.share * (self._error(first, shock) - self._error(second, shock))
            shared += weight * self._pairs(errors)
        return float(own + max(shared, 0.0))

    def _pairs(self, values: Floats) -> float:
        """The sum of products over all pairs of units in the same cluster."""
        return float(np.sum(np.bincount(self._cluster, values) ** 2) - values @ values)

    @cached_property
    def _correlation(self) -> float:
        """Of the noise within clusters, if all that their estimates have in common is noise."""
        units, width = self.units, self.prior.marginal_sd(self.units) / self.exposure
        residuals = (self.family.estimate(units) - self.prior.mean(units)) / width
        shared, most = self._pairs(residuals), self._pairs(np.sqrt(self.noise) / width)
        # Small shocks understate both this and the error, so it is raised by its standard error.
        raised = shared * (1 + np.sqrt(2 / np.ptp(self._cluster)))
        return float(np.clip(raised / most, 0, _MOST_CORRELATION)) if most > 0 else 0.0

    def _error(self, selection: Selection, shock: float) -> Floats:
        """Each summand's mean error given its cluster's shock, as if the noise were normal."""
        common = self._correlation * self.noise
        width, moved = np.sqrt(self.noise - common + self.spread), shock * np.sqrt(common)
        room = (self.mean + moved - selection.thresholds / self.exposure) / width
        sign, density = self.family.sign, np.exp(-0.5 * np.minimum(np.abs(room), 30) ** 2)
        chance = np.where(np.isinf(room), selection.selected, special.ndtr(sign * room))
        return sign * moved * chance - common * density / (width * np.sqrt(2 * np.pi))

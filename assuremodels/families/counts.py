"""What Poisson and binomial counts share: a summand of two steps (section 4.1)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from assuremodels.families.base import SIGNIFICANCE, Family
from assuremodels.families.kernels import STEP
from assuremodels.families.terms import Terms
from assuremodels.units import Bools, Floats, Units

_ROUNDING = 1e-12  # K t within this fraction of a whole count is that count
_STEADY = 2.0  # times n^(-1/5): the blur with least regret on the simulation designs
_UNLIKELY = 1e-6  # the tails of a count's distribution that its true welfare leaves out
_STEPS, _MOST_CELLS = (12, 64), 10_000_000  # the steps that stand for it: a unit's, and all units'
_GRAIN = 0.25  # added to the variance, since thresholds matter only to the nearest half count


@dataclass(frozen=True)
class Counts(Family):
    """A count over an exposure t; a unit is above its threshold when Y >= delta."""

    has_bandwidth = False
    rule_terms = ("cutoff", "tstat", "shrink", "among")
    methods = ("assure", "stable", "plugin")
    variance_text: ClassVar[str]

    @abstractmethod
    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """What multiplies a(Y - 1) and a(Y) in the unbiased summand of any rule a."""

    @abstractmethod
    def distribution(self, mean: Floats, scale: Floats) -> Any:
        """SciPy's distribution of the count."""

    @property
    def relation(self) -> str:
        return "<" if self.below else ">="

    def exposure(self, scale: Floats) -> Floats:
        return scale

    def _variance_at_cost(self, units: Units) -> Floats:
        return self.variance(np.clip(units.cost, *self.mean_range), units.scale)

    def noise(self, units: Units) -> Floats:
        return np.sqrt(self._variance_at_cost(units) + _GRAIN)

    def multiplier(self, term: str, units: Units) -> Floats:
        if term == "tstat":
            return np.sqrt(self._variance_at_cost(units))
        return units.scale if term == "cutoff" else np.ones(len(units))

    def surplus(self, term: str, units: Units, index: Floats) -> Floats:
        if term != "tstat":
            return super().surplus(term, units, index)
        # The cost is also under the root, so this is a score bound: Wilson's, for proportions.
        y, t, saturation = units.y, units.scale, 1 / self.mean_range[1]
        spread = np.sqrt(y * (1 - saturation * y / t) + index**2 / 4)
        return (y + index**2 / 2 - index * spread) / (t + saturation * index**2) - units.cost

    def threshold_text(self, term: str, cost: str, scale: str, index: str) -> str:
        spread = self.variance_text.format(cost=cost, scale=scale)
        factor = {"cutoff": f" * {scale}", "tstat": f" * sqrt({spread})", "shrink": ""}[term]
        return f"{cost} * {scale} + {index}{factor}"

    def terms(self, units: Units, bandwidth: float | None = None) -> Terms:
        """The summand (4.1), which has no bandwidth."""
        location = np.stack([units.y - 1, units.y])
        sharpness = np.tile(1 / self.noise(units), (2, 1))
        rise = np.stack(self.jumps(units))
        return Terms(np.full(2, STEP, np.intp), location, sharpness, rise, np.zeros_like(rise))

    def smooth_terms(self, units: Units, bandwidth: Floats | float) -> Terms:
        return self.terms(units).sharpened(1 / bandwidth)

    def steady_terms(self, units: Units, bandwidth: float | None = None) -> Terms:
        return self.smooth_terms(units, bandwidth or _STEADY * len(units) ** -0.2)

    def step_variance(
        self, units: Units, mean: Floats, spread: Floats, first: Floats, second: Floats
    ) -> Floats:
        """A count that just reaches a threshold errs by a whole step: exactly so, if Poisson."""
        edge = (np.ceil(first) == units.y) != (np.ceil(second) == units.y)
        steps = np.minimum(units.y, units.scale * self.mean_range[1] - units.y + 1)
        return self.variance(mean, units.scale) / units.scale**2 * steps * edge

    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        return y >= thresholds

    def naive(self, units: Units) -> Floats:
        if self.below:
            return np.ceil(self.break_even(units) * (1 - _ROUNDING)) - 0.5
        return np.floor(self.break_even(units) * (1 + _ROUNDING)) + 0.5

    def significant(self, units: Units) -> Floats:
        """The exact test."""
        null = self.distribution(np.clip(units.cost, *self.mean_range), units.scale)
        return null.ppf(SIGNIFICANCE) - 0.5 if self.below else null.isf(SIGNIFICANCE) + 0.5

    def true_terms(self, units: Units, mean: Floats) -> Terms:
        """A step for each likely count, or for each run of them where they are many."""
        counts = self.distribution(mean, units.scale)
        least = counts.ppf(_UNLIKELY)
        span = counts.isf(_UNLIKELY) - least + 1
        steps = int(min(span.max(), np.clip(_MOST_CELLS // len(mean), *_STEPS)))
        run = np.ceil(span / steps)
        edges = least + run * np.arange(steps + 1)[:, None]
        rise = np.diff(counts.cdf(edges - 1), axis=0) * (mean - units.cost)
        sharpness = np.tile(1 / self.noise(units), (steps, 1))
        location = edges[:-1] + np.floor(run / 2)
        return Terms(np.full(steps, STEP, np.intp), location, sharpness, rise, np.zeros_like(rise))

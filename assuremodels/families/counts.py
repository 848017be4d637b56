"""What Poisson and binomial counts share: a summand of two steps (section 4.1)."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from assuremodels.data import Bools, Fault, Floats, Labels, Units
from assuremodels.errors import DataError, FormulaError
from assuremodels.families.atoms import Rates
from assuremodels.families.base import Family
from assuremodels.families.kernels import STEP
from assuremodels.families.summand import Summand

_ROUNDING = 1e-12  # K t within this fraction of a whole count is that count
_STEADY = 2.0  # times n^(-1/5): the blur with least regret on the simulation designs
_UNLIKELY = 1e-6  # the tails of a count's distribution that its true welfare leaves out
_STEPS, _MOST_CELLS = (12, 64), 10_000_000  # the steps that stand for it: a unit's, and all units'
_UNSEEN_EVENTS = 2.0  # added to the whole sample's, as in Agresti and Coull's interval
_GRAIN = 0.25  # added to the variance, since thresholds matter only to the nearest half count


@dataclass(frozen=True)
class Counts(Family):
    """A count over an exposure t; a unit is above its threshold when Y >= delta."""

    discrete = True
    atoms = Rates
    methods = ("assure", "stable", "plugin")
    variance_text: ClassVar[str]

    @abstractmethod
    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """What multiplies a(Y - 1) and a(Y) in the unbiased summand of any rule a."""

    @abstractmethod
    def distribution(self, mean: Floats, scale: Floats) -> Any:
        """SciPy's distribution of the count."""

    @abstractmethod
    def at_most(self, count: Floats, mean: Floats, scale: Floats) -> Floats:
        """Its distribution function, for counts from zero."""

    @property
    def relation(self) -> str:
        return "<" if self.below else ">="

    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        remedy = f"Give the count itself, not a rate, and its {self.scale_name} in the rule term."
        yield Fault("y", units.y < 0, "is a negative count", remedy)
        yield Fault("y", units.y > np.floor(units.y), "is not a whole number", remedy)
        remedy = f"The {self.scale_name} must be above zero."
        yield Fault("scale", units.scale <= 0, "is not positive", remedy)
        remedy = (
            "Counts need a positive cost, or every unit pays its way. Give cost=, the rate at "
            "which a unit breaks even, or top=."
        )
        yield Fault("cost", (units.cost <= 0) & (not ranked), "is not positive", remedy)

    def check_bandwidth(self) -> None:
        raise FormulaError(
            f'method="assure" has no bandwidth for family="{self.name}". Leave bandwidth= out.'
        )

    def scale_from(self, se: Any, exposure: Any) -> Any:
        if se is not None:
            raise DataError(f"Counts have no se. Give the {self.scale_name} as exposure=.")
        if exposure is None and self.needs_scale:
            raise DataError(f"npmle needs the {self.scale_name}: give exposure=.")
        return exposure

    def estimate_name(self, labels: Labels) -> str:
        return f"{labels.estimate} / {labels.scale}" if labels.scale else labels.estimate

    def error_variance(self, mean: Floats, scale: Floats) -> Floats:
        return (self.variance(mean, scale) + _UNSEEN_EVENTS * scale / scale.sum()) / scale**2

    def exposure(self, scale: Floats) -> Floats:
        return scale

    def _variance_at_cost(self, units: Units) -> Floats:
        return self.variance(np.clip(units.cost, *self.mean_range), units.scale)

    def noise(self, units: Units) -> Floats:
        return np.sqrt(self._variance_at_cost(units) + _GRAIN)

    def multiplier(self, power: int, units: Units) -> Floats:
        if power == 1:
            return np.sqrt(self._variance_at_cost(units))
        return units.scale if power == 0 else np.ones(len(units))

    def surplus(self, power: int, units: Units, index: Floats) -> Floats:
        if power != 1:
            return super().surplus(power, units, index)
        # The cost is also under the root, so this is a score bound: Wilson's, for proportions.
        y, t, saturation = units.y, units.scale, 1 / self.mean_range[1]
        spread = np.sqrt(y * (1 - saturation * y / t) + index**2 / 4)
        return (y + index**2 / 2 - index * spread) / (t + saturation * index**2) - units.cost

    def threshold_parts(self, power: int, cost: str, scale: str) -> tuple[str, str]:
        exposed = f" * {scale}" if scale else ""
        variance = self.variance_text.format(cost=cost) + exposed
        return cost + exposed, (scale, f"sqrt({variance})", "")[power]

    def summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand (4.1), which has no bandwidth."""
        location = np.stack([units.y - 1, units.y])
        sharpness = np.tile(1 / self.noise(units), (2, 1))
        rise = np.stack(self.jumps(units))
        return Summand(np.full(2, STEP, np.intp), location, sharpness, rise, np.zeros_like(rise))

    def smooth_summand(self, units: Units, bandwidth: Floats | float) -> Summand:
        return self.summand(units).sharpened(1 / bandwidth)

    def steady_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        return self.smooth_summand(units, bandwidth or _STEADY * len(units) ** -0.2)

    def between_counts(self, thresholds: Floats, scale: Floats) -> Floats:
        return np.where(thresholds <= 0, -np.inf, np.ceil(thresholds) - 0.5)

    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        return y >= thresholds

    def naive(self, units: Units) -> Floats:
        if self.below:
            return np.ceil(self.break_even(units) * (1 - _ROUNDING)) - 0.5
        return np.floor(self.break_even(units) * (1 + _ROUNDING)) + 0.5

    def significant(self, units: Units, alpha: float) -> Floats:
        """The exact test."""
        mean, scale = np.clip(units.cost, *self.mean_range), units.scale
        level, spread = 0.5 + self.sign * (0.5 - alpha), self.variance(mean, scale) ** 0.5
        score, skew = special.ndtri(level), 1 - 2 * mean / self.mean_range[1]
        # The quantile at that level, by steps from Cornish and Fisher's approximation to it.
        count = np.rint(mean * scale + score * spread + skew * (score**2 - 1) / 6).clip(0)
        enough = self.at_most(count, mean, scale) >= level
        rows, step = np.arange(len(count)), np.where(enough, -1, 1)
        while len(rows := rows[count[rows] + step[rows] >= 0]):
            trial = count[rows] + step[rows]
            same = (self.at_most(trial, mean[rows], scale[rows]) >= level) == enough[rows]
            same &= trial != count[rows]
            count[rows] = np.where(same | ~enough[rows], trial, count[rows])
            rows = rows[same]
        return count + self.sign / 2

    def true_summand(self, units: Units, mean: Floats) -> Summand:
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
        return Summand(np.full(steps, STEP, np.intp), location, sharpness, rise, 0 * rise)

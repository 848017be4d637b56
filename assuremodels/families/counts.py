"""What Poisson and binomial counts share (section 4.1).

For a rule a(y), which is 1 if it selects at the count y, a combination of a(Y - 1) and a(Y)
estimates the payoff without any smoothing. So the summand is two step functions of the threshold.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
# The bandwidth of "stable" is this times n^(-1/5). It had the least regret on the simulation
# designs.
_STEADY = 2.0
_UNLIKELY = 1e-6  # the probability in each tail of a count that its true payoff leaves out
# The range for the number of steps in a unit's true payoff, and the total for all units that is
# aimed at to save memory.
_STEPS, _MOST_CELLS = (12, 64), 10_000_000
# Events added to the whole sample, as in Agresti and Coull's interval, so that a sample without any
# still has a positive variance.
_UNSEEN_EVENTS = 2.0
_GRAIN = 0.25  # added to the variance, since thresholds matter only to the nearest half count


@dataclass(frozen=True)
class Counts(Family):
    """A count over an exposure t; a unit is above its threshold when Y >= delta."""

    discrete = True
    atoms = Rates
    methods = ("assure", "stable", "plugin")
    variance_text: ClassVar[str]  # the variance of Y at mu = {cost} and t = 1, for printed rules

    @abstractmethod
    def jumps(self, units: Units) -> tuple[Floats, Floats]:
        """The coefficients of a(Y - 1) and of a(Y) in the summand, for each unit.

        a(y) is 1 if the rule selects at the count y. The coefficients do not depend on the rule.
        """

    @abstractmethod
    def distribution(self, mean: Floats, scale: Floats) -> Any:
        """The frozen SciPy distribution of each unit's count, given its mean and scale."""

    @abstractmethod
    def at_most(self, count: Floats, mean: Floats, scale: Floats) -> Floats:
        """P(Y <= `count`) given the mean and the scale, for counts of zero or more."""

    @property
    def relation(self) -> str:
        """The operator in the printed rule. A count that equals its threshold is above it."""
        return "<" if self.below else ">="

    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        """Negative or fractional counts, and exposures or costs that are not positive.

        Any cost is valid if the units are only `ranked`.
        """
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
        """Refuse ``bandwidth=``: ASSURE's summand for counts is not smoothed, so it has none."""
        raise FormulaError(
            f'method="assure" has no bandwidth for family="{self.name}". Leave bandwidth= out.'
        )

    def scale_from(self, se: Any, exposure: Any) -> Any:
        """The exposure or number of trials given to `npmle`. Standard errors are refused."""
        if se is not None:
            raise DataError(f"Counts have no se. Give the {self.scale_name} as exposure=.")
        if exposure is None and self.needs_scale:
            raise DataError(f"npmle needs the {self.scale_name}: give exposure=.")
        return exposure

    def estimate_name(self, labels: Labels) -> str:
        """The rate's name in tables and plots, such as "deaths / population"."""
        return f"{labels.estimate} / {labels.scale}" if labels.scale else labels.estimate

    def error_variance(self, mean: Floats, scale: Floats) -> Floats:
        """The sampling variance of each rate Y / t, at an estimated `mean`.

        A few events are shared among the units by exposure, so that it is positive even if none
        occurred.
        """
        return (self.variance(mean, scale) + _UNSEEN_EVENTS * scale / scale.sum()) / scale**2

    def exposure(self, scale: Floats) -> Floats:
        """The exposure or number of trials t itself, since E[Y] = mu t."""
        return scale

    def _variance_at_cost(self, units: Units) -> Floats:
        """The variance of each count if the unit's mean were equal to its cost.

        Thresholds are scaled by it. They must not depend on the count itself, and the units that
        matter are near their cost.
        """
        return self.variance(np.clip(units.cost, *self.mean_range), units.scale)

    def noise(self, units: Units) -> Floats:
        """The standard deviation of a count whose mean equals its cost, kept above zero."""
        return np.sqrt(self._variance_at_cost(units) + _GRAIN)

    def multiplier(self, power: int, units: Units) -> Floats:
        """The factor on x'b in a linear rule's threshold for counts, K t + multiplier * x'b.

        For `cutoff` (`power` 0) it is t, so that x'b moves the rate. For `tstat` (1) it is the
        count's standard deviation at mu = K. For `shrink` (2) it is 1, as under a conjugate prior.
        """
        if power == 1:
            return np.sqrt(self._variance_at_cost(units))
        return units.scale if power == 0 else np.ones(len(units))

    def surplus(self, power: int, units: Units, index: Floats) -> Floats:
        """The rise in cost that would put each count on a linear rule's threshold.

        `index` is x'b. Under `tstat` (`power` 1) the cost also enters the threshold's standard
        deviation, so the cost that is sought solves a quadratic. It is the score confidence bound:
        Wilson's, for proportions.
        """
        if power != 1:
            return super().surplus(power, units, index)
        # The cost is also under the root, so this is a score bound: Wilson's, for proportions.
        y, t, saturation = units.y, units.scale, 1 / self.mean_range[1]
        spread = np.sqrt(y * (1 - saturation * y / t) + index**2 / 4)
        return (y + index**2 / 2 - index * spread) / (t + saturation * index**2) - units.cost

    def threshold_parts(self, power: int, cost: str, scale: str) -> tuple[str, str]:
        """The base K t, and the factor on x'b (t, the standard deviation or none), as text.

        An empty `scale` is an exposure of 1, which is not written.
        """
        exposed = f" * {scale}" if scale else ""
        variance = self.variance_text.format(cost=cost) + exposed
        return cost + exposed, (scale, f"sqrt({variance})", "")[power]

    def summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand (4.1): steps at Y - 1 and Y, whose heights are the family's `jumps`.

        It has no bandwidth. Its sharpness matters only if the steps are later smoothed.
        """
        location = np.stack([units.y - 1, units.y])
        sharpness = np.tile(1 / self.noise(units), (2, 1))
        rise = np.stack(self.jumps(units))
        return Summand(np.full(2, STEP, np.intp), location, sharpness, rise, np.zeros_like(rise))

    def smooth_summand(self, units: Units, bandwidth: Floats | float) -> Summand:
        """The summand (4.1), with each step smoothed into a normal distribution function.

        The smoothing has the standard deviation `bandwidth` times the count's own.
        """
        return self.summand(units).sharpened(1 / bandwidth)

    def steady_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand (4.1) smoothed for ``fit("stable")``, whose maximiser is less noisy.

        The default bandwidth is of order n^(-1/5).
        """
        return self.smooth_summand(units, bandwidth or _STEADY * len(units) ** -0.2)

    def away_from_bounds(self, units: Units) -> Units:
        """If no unit has an event, or none a failure, half of one is shared out among them.

        That is Jeffreys's prior for their common rate. Without it the fitted prior would be a spike
        at the bound, and its intervals would exclude rates that the data cannot rule out.
        """
        half = 0.5 * units.scale / units.scale.sum()
        if not units.y.any():
            return replace(units, y=half)
        full = np.array_equal(units.y, self.mean_range[1] * units.scale)
        return replace(units, y=units.y - half) if full else units

    def between_counts(self, thresholds: Floats, scale: Floats) -> Floats:
        """Thresholds that select the same counts, moved half way between two whole numbers.

        A smoothed step is then centred where the decision changes. A threshold that every count
        reaches becomes minus infinity.
        """
        return np.where(thresholds <= 0, -np.inf, np.ceil(thresholds) - 0.5)

    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each count reaches its threshold. A tie counts as above, as in section 4.1."""
        return y >= thresholds

    def naive(self, units: Units) -> Floats:
        """The thresholds that select where the rate Y / t is strictly on the paying side of cost.

        They lie half way between counts, and a count that equals K t to rounding is not selected.
        """
        if self.below:
            return np.ceil(self.break_even(units) * (1 - _ROUNDING)) - 0.5
        return np.floor(self.break_even(units) * (1 + _ROUNDING)) + 0.5

    def significant(self, units: Units, alpha: float) -> Floats:
        """The thresholds of the exact one-sided test of mu = K at level `alpha`.

        They lie half a count beyond the critical quantile of the count's distribution at mu = K.
        """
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
        """The true expected payoff (mu - K) P(Y >= delta), as a sum of steps, for simulations.

        There is a step for each likely count, with that count's probability. Where the likely
        counts are many, each step stands for a run of them.
        """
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

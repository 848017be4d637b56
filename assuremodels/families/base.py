"""What a family of observations supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from assuremodels.families.terms import Terms
from assuremodels.units import Bools, Floats, Units

SIGNIFICANCE = 0.05  # the level of the one-sided test that comparisons include


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a unit's observation, and the side of the threshold that is selected.

    Attributes
    ----------
    below
        Whether units under the threshold are selected, and pay K - mu.
    name
        What users pass as ``family``.
    scale_name, scale_column
        What the rule term names, in words and as a column's heading.
    has_bandwidth
        Whether ASSURE's summand has one.
    conjugate
        The name of the prior behind the plug-in rule.
    rule_terms, methods
        The rule classes and methods that make sense for the family.
    unbiased
        Whether ASSURE's summand is. If it is not, `completion` says what it lacks.
    mean_range
        The values that a mean can take.
    """

    below: bool = False

    name: ClassVar[str]
    scale_name: ClassVar[str]
    scale_column: ClassVar[str]
    has_bandwidth: ClassVar[bool]
    conjugate: ClassVar[str]
    rule_terms: ClassVar[tuple[str, ...]]
    methods: ClassVar[tuple[str, ...]]
    mean_range: ClassVar[tuple[float, float]]
    unbiased: ClassVar[bool] = True

    @abstractmethod
    def exposure(self, scale: Floats) -> Floats:
        """The expected observation for each unit of mean: 1, or t for counts."""

    @abstractmethod
    def variance(self, mean: Floats, scale: Floats) -> Floats:
        """The variance of an observation with the given mean."""

    @abstractmethod
    def noise(self, units: Units) -> Floats:
        """A positive scale for thresholds: about the spread of a unit that just pays its cost."""

    @abstractmethod
    def multiplier(self, term: str, units: Units) -> Floats:
        """What multiplies x'b in the threshold of `cutoff`, `tstat` or `shrink`."""

    def surplus(self, term: str, units: Units, index: Floats) -> Floats:
        """The rise in cost that would put each unit on that threshold, where x'b is `index`."""
        room = units.y - self.multiplier(term, units) * index
        return room / self.exposure(units.scale) - units.cost

    @abstractmethod
    def threshold_text(self, term: str, cost: str, scale: str, index: str) -> str:
        """That threshold written out, where `index` stands for x'b."""

    @abstractmethod
    def terms(self, units: Units, bandwidth: float | None = None) -> Terms:
        """ASSURE's summand for selecting above a threshold."""

    @abstractmethod
    def smooth_terms(self, units: Units, bandwidth: Floats | float) -> Terms:
        """The unbiased summand for a threshold blurred by `bandwidth` times the noise."""

    @abstractmethod
    def steady_terms(self, units: Units, bandwidth: float | None = None) -> Terms:
        """A summand smoothed for choosing a rule, rather than for estimating its welfare."""

    @abstractmethod
    def true_terms(self, units: Units, mean: Floats) -> Terms:
        """(mu - K) times the chance of being above a threshold, where the means are known."""

    @abstractmethod
    def step_variance(
        self, units: Units, mean: Floats, spread: Floats, first: Floats, second: Floats
    ) -> Floats:
        """What two thresholds add to the variance of the difference between their summands.

        `mean` and `spread` are a working posterior's mean and variance. Either threshold may be
        infinite.
        """

    @abstractmethod
    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each observation is above its threshold."""

    @abstractmethod
    def naive(self, units: Units) -> Floats:
        """Thresholds that select where the estimate is on the paying side of cost."""

    @abstractmethod
    def significant(self, units: Units) -> Floats:
        """Thresholds that select where a one-sided test rejects mu = K."""

    @abstractmethod
    def confidence_bound(self, units: Units) -> Floats:
        """The cost at which that test would just reject."""

    @abstractmethod
    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        """The log density of `y`, broadcast over the arguments."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        """One observation for each mean."""

    @property
    @abstractmethod
    def relation(self) -> str:
        """How a selected observation compares with its threshold."""

    @property
    def sign(self) -> float:
        """The sign of mu - K in the payoff."""
        return -1.0 if self.below else 1.0

    def completion(self, units: Units, thresholds: Floats, mean: Floats, spread: Floats) -> Floats:
        """What to add to a biased summand, given a working prior's mean and variance."""
        return np.zeros(len(units))

    def doubt(self, units: Units, thresholds: Floats, mean: Floats, spread: Floats) -> Floats:
        """About how large a bias that leaves if the working prior is wrong."""
        return np.zeros(len(units))

    def estimate(self, units: Units) -> Floats:
        """The unbiased estimate of each mean: Y, or Y / t for counts."""
        return units.y / self.exposure(units.scale)

    def break_even(self, units: Units) -> Floats:
        """The observation whose estimate equals the cost."""
        return units.cost * self.exposure(units.scale)

    def selects(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each unit is selected."""
        return self.exceeds(y, thresholds) != self.below

    def sided(self, units: Units, above: Floats) -> Floats:
        """Summands for the selected side, from those for selecting above."""
        return above - (self.estimate(units) - units.cost) if self.below else above

"""What a family of observations supplies."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from assuremodels.data import Bools, Fault, Floats, Labels, Units
from assuremodels.families.atoms import Observations
from assuremodels.families.summand import Summand


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a unit's observation, and the side of the threshold that is selected."""

    below: bool = False  # whether units under the threshold are selected, and pay K - mu

    name: ClassVar[str]  # what users pass as ``family``
    scale_name: ClassVar[str]  # what the rule term names, in words
    scale_column: ClassVar[str]  # the same as a column's heading
    needs_scale: ClassVar[bool] = True  # if not, the scale is 1 unless it is named
    # The further columns that it reads, each an option after the bar, and what they hold.
    options: ClassVar[dict[str, str]] = {}
    conjugate: ClassVar[str]  # the name of the prior behind the plug-in rule
    methods: ClassVar[tuple[str, ...]]  # those of `fit` that make sense
    mean_range: ClassVar[tuple[float, float]]  # the values that a mean can take
    # How the atoms of a discrete prior give each unit its mean.
    atoms: ClassVar[type[Observations]] = Observations
    biased: ClassVar[bool] = False
    paper_band: ClassVar[bool] = False  # whether the paper gives the band around a welfare curve
    # Whether observations are whole numbers, as the tests of the data need to know.
    discrete: ClassVar[bool] = False

    def is_among(self, names: Collection[str] | None) -> bool:
        """Whether it is one of the families named, or is built on one. None names them all."""
        return names is None or any(vars(kind).get("name") in names for kind in type(self).__mro__)

    @abstractmethod
    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        """What single rows can get wrong. If they are only `ranked`, any cost will do."""

    def contradiction(self, units: Units, labels: Labels, check_noise: bool) -> str | None:
        """What shows, if anything does, that the sample as a whole is not of this family."""
        return None

    def prepared(self, units: Units) -> Units:
        """The units with the scale that rules use, and what the summand needs of their noise."""
        return units

    def like(self, units: Units, fitted: Units) -> Units:
        """New units, with the scale that rules use as it was learned from the `fitted` ones."""
        return units

    @property
    def plain(self) -> "Family":
        """The family that takes that scale as known, as priors do."""
        return self

    def describe(self, units: Units, labels: Labels) -> str:
        """What a summary says of the noise."""
        return ""

    def notes(self, units: Units) -> Iterable[str]:
        """What had to be assumed of it."""
        return ()

    def blur(self, units: Units) -> Floats | None:
        """The standard deviation of the log of each true scale, if scales were estimated."""
        return None

    def views(self, units: Units) -> Units:
        """The units, then copies with each other standard error that a term of the summand sees.

        A rule is evaluated on every row of them, and a summand has a column for each.
        """
        return units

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
    def multiplier(self, power: int, units: Units) -> Floats:
        """What multiplies x'b in `cutoff`, `tstat` or `shrink`, whose `power` is 0, 1 or 2."""

    def surplus(self, power: int, units: Units, index: Floats) -> Floats:
        """The rise in cost that would put each unit on that threshold, where x'b is `index`."""
        room = units.y - self.multiplier(power, units) * index
        return room / self.exposure(units.scale) - units.cost

    @abstractmethod
    def threshold_parts(self, power: int, cost: str, scale: str) -> tuple[str, str]:
        """The base and the factor in a linear rule's threshold, base + x'b * factor, as text."""

    @abstractmethod
    def summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """ASSURE's summand for selecting above a threshold."""

    def scoring_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand of `welfare_insample`, which no search need climb."""
        return self.summand(units, bandwidth)

    @abstractmethod
    def smooth_summand(self, units: Units, bandwidth: Floats | float) -> Summand:
        """The unbiased summand for a threshold blurred by `bandwidth` times the noise."""

    @abstractmethod
    def steady_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """A summand smoothed for choosing a rule, rather than for estimating its welfare."""

    @abstractmethod
    def true_summand(self, units: Units, mean: Floats) -> Summand:
        """(mu - K) times the chance of being above a threshold, where the means are known."""

    @abstractmethod
    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each observation is above its threshold."""

    @abstractmethod
    def naive(self, units: Units) -> Floats:
        """Thresholds that select where the estimate is on the paying side of cost."""

    @abstractmethod
    def significant(self, units: Units, alpha: float) -> Floats:
        """Thresholds that select where a one-sided test rejects mu = K at the level `alpha`."""

    @abstractmethod
    def confidence_bound(self, units: Units, alpha: float) -> Floats:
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

    def between_counts(self, thresholds: Floats, scale: Floats) -> Floats:
        """The same rule's thresholds, placed where a kernel about them is centred on its step."""
        return thresholds

    def unknowable(self, units: Units) -> Floats:
        """In standard errors, the bias in a posterior mean that no number of units could show."""
        return np.zeros(len(units))

    def shared_variance(
        self, units: Units, amounts: Floats, curses: Floats, errors: Floats
    ) -> float:
        """What errors common to many units add to the variance of a sum of estimates less `curses`.

        The estimates are weighted by `amounts`, and `errors` are the terms' own, as far as seen.
        """
        return 0.0

    def estimate(self, units: Units) -> Floats:
        """The estimate of each mean: Y, or Y / t for counts."""
        return units.y / self.exposure(units.scale)

    def unbiased(self, units: Units) -> Floats:
        """The estimate of each mean that welfare counts: `estimate`, unless that has a bias."""
        return self.estimate(units)

    def free_scale(self, units: Units) -> Floats:
        """Each unit's scale, without any part that moves with the noise in its estimate."""
        return units.scale

    def error(self, units: Units) -> Floats:
        """`noise`, in the units of the mean."""
        return self.noise(units) / self.exposure(units.scale)

    def error_variance(self, mean: Floats, scale: Floats) -> Floats:
        """The variance of each estimate, at a mean that was itself estimated."""
        return self.variance(mean, scale) / self.exposure(scale) ** 2

    def curse_ratio(self, units: Units, factor: float) -> Floats | float:
        """Each unit's winner's curse over the one taken out, at `factor` times the noise."""
        return factor**2

    def estimate_name(self, labels: Labels) -> str:
        """The estimate, in the user's words."""
        return labels.estimate

    def outlier_scales(self, units: Units) -> list[tuple[Floats, Floats]]:
        """The scales on which an estimate can be far out: on each, the values and their noise."""
        return [(self.estimate(units), self.error(units))]

    def check_bandwidth(self) -> None:
        """Refuse a bandwidth for ASSURE's summand, if that has none."""
        return None

    @abstractmethod
    def scale_from(self, se: Any, exposure: Any) -> Any:
        """Whichever of `npmle`'s two arguments the family reads."""

    def misstated(self, tails: float | None, se_df: Floats | float | None) -> "Family":
        """The family to simulate from, with t noise or estimated standard errors."""
        raise ValueError('noise="t", df= and se_df= apply to family="gaussian", not to counts.')

    def reported(self, rng: np.random.Generator, scale: Floats) -> Floats:
        """The scale that comes with a simulated observation."""
        return scale

    def break_even(self, units: Units) -> Floats:
        """The observation whose estimate equals the cost."""
        return units.cost * self.exposure(units.scale)

    def selects(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each unit is selected."""
        return self.exceeds(y, thresholds) != self.below

"""The interface of a family: everything that depends on the distribution of the observations.

Unit i has a true mean mu, a cost K, an observation Y and a *scale*: its standard error sigma or,
for a count, its exposure or number of trials t. A rule selects it if Y is beyond a threshold delta,
and then earns mu - K. Equation numbers are those of the ASSURE paper.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from assuremodels.data import Bools, Fault, Floats, Labels, Noise, Units
from assuremodels.errors import FormulaError
from assuremodels.families.atoms import Observations
from assuremodels.families.summand import Summand

FAMILIES: dict[str, type["Family"]] = {}  # by name. The package's `__init__` fills both registries
# For a family of normal estimates, its variant for each field of `Noise` that says that the
# standard errors were themselves estimated.
VARIANTS: dict[type["Family"], dict[str, type["Family"]]] = {}


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of a unit's observation, and the side of the threshold that is selected."""

    below: bool = False  # whether units under the threshold are selected, and pay K - mu

    name: ClassVar[str]  # what users pass as ``family``
    scale_name: ClassVar[str]  # what the scale is called in messages
    scale_column: ClassVar[str]  # what the scale is called in a table's heading
    needs_scale: ClassVar[bool] = True  # if False, a formula may omit the scale, which is then 1
    # The further columns that the family reads, as options after the formula's bar, and their
    # types.
    options: ClassVar[dict[str, str]] = {}
    conjugate: ClassVar[str]  # the name of the prior behind the plug-in rule
    methods: ClassVar[tuple[str, ...]]  # the values of `fit(method=)` that apply
    mean_range: ClassVar[tuple[float, float]]  # the values that a mean can take
    # How the atoms of a discrete prior give each unit its mean.
    atoms: ClassVar[type[Observations]] = Observations
    # Whether ASSURE's summand is unbiased only for the rule applied to part of each unit's data.
    biased: ClassVar[bool] = False
    paper_band: ClassVar[bool] = False  # whether the paper's band for a welfare curve applies
    # Whether observations are whole numbers. Only the checks of the data may ask.
    discrete: ClassVar[bool] = False

    def for_noise(self, noise: Noise) -> "Family":
        """The variant of this family that suits the way in which the standard errors were measured.

        Estimates from rows, standard errors with degrees of freedom and a shared control arm all
        need normal estimates, and a control cannot be combined with the other two.
        """
        estimated = "rows" if noise.rows else None if noise.df is None else "df"
        if estimated and type(self) not in VARIANTS:
            raise FormulaError(f'An Estimates, or df=, needs family="gaussian", not "{self.name}".')
        if noise.control is not None and (estimated or type(self) not in VARIANTS):
            raise FormulaError(
                "shared= needs normal estimates with known standard errors, so not counts, df= or "
                "an Estimates. Give each arm's difference from the control, with its standard "
                "error."
            )
        return VARIANTS[type(self)][estimated](self.below) if estimated else self

    def is_among(self, names: Collection[str] | None) -> bool:
        """Whether this family, or one that it inherits from, is among `names`.

        Priors and rule classes list the families that they suit in this way. None stands for all.
        """
        return names is None or any(vars(kind).get("name") in names for kind in type(self).__mro__)

    @abstractmethod
    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        """Each way in which a single row can be invalid, with the rows that are and a remedy.

        `ranked` says that units are only ranked, as under ``top=``, so that any cost is valid.
        """

    def contradiction(self, units: Units, labels: Labels, check_noise: bool) -> str | None:
        """A message if the sample as a whole cannot come from this family, or else None.

        `check_noise` is the user's option: False turns off the tests of the stated noise.
        """
        return None

    def prepared(self, units: Units) -> Units:
        """The units as they are fitted, after anything that must be learned about their noise.

        A family with estimated standard errors replaces `scale` by a moderated one here, and stores
        what its summand needs in `Units.noise`. By default nothing changes.
        """
        return units

    def like(self, units: Units, fitted: Units) -> Units:
        """New `units`, treated as `prepared` treated the `fitted` ones, for prediction.

        Whatever was learned about the noise is taken from `fitted`, and not estimated again.
        """
        return units

    @property
    def plain(self) -> "Family":
        """The variant of this family that treats `Units.scale` as the true, known scale."""
        return self

    def describe(self, units: Units, labels: Labels) -> str:
        """The summary's sentence on what is assumed of the noise. It is empty by default."""
        return ""

    def notes(self, units: Units) -> Iterable[str]:
        """Notes for the foot of the summary, on further assumptions about these units' noise."""
        return ()

    def blur(self, units: Units) -> Floats | None:
        """The posterior standard deviation of each unit's log scale, or None if scales are known.

        Posteriors for the means are averaged over this uncertainty.
        """
        return None

    def views(self, units: Units) -> Units:
        """The units, followed by a copy for each other standard error that the summand needs.

        With estimated standard errors, an unbiased summand asks what the threshold would have been
        at other values of the standard error. Each such copy is a *view*. A rule is evaluated on
        all of these rows, and a `Summand` has a column for each. By default the units are the only
        view.
        """
        return units

    @abstractmethod
    def exposure(self, scale: Floats) -> Floats:
        """E[Y] / mu for each unit: 1 for normal estimates, and t for counts."""

    @abstractmethod
    def variance(self, mean: Floats, scale: Floats) -> Floats:
        """The variance of the observation Y, given its true `mean` and its `scale`."""

    @abstractmethod
    def noise(self, units: Units) -> Floats:
        """About the standard deviation of Y for a unit whose mean equals its cost.

        It is always positive, and is the yardstick for kernels' widths and for steps in a search.
        """

    @abstractmethod
    def multiplier(self, power: int, units: Units) -> Floats:
        """The factor on x'b in the threshold of a linear rule, for each unit.

        The threshold is `break_even` + multiplier * x'b. `power` is 0 for `cutoff`, 1 for `tstat`
        and 2 for `shrink`: for normal estimates, the multiplier is sigma to that power.
        """

    def surplus(self, power: int, units: Units, index: Floats) -> Floats:
        """The rise in cost that would put each unit exactly on a linear rule's threshold.

        The threshold is `break_even` + `multiplier` * `index`, where `index` is x'b. Limits rank
        the units by this surplus. The formula here needs a multiplier that does not depend on the
        cost.
        """
        room = units.y - self.multiplier(power, units) * index
        return room / self.exposure(units.scale) - units.cost

    @abstractmethod
    def threshold_parts(self, power: int, cost: str, scale: str) -> tuple[str, str]:
        """The base and the factor in a linear rule's threshold, base + x'b * factor, as text.

        They spell out `break_even` and `multiplier`, given the names of the `cost` and the `scale`.
        An empty `scale` or factor stands for 1.
        """

    @abstractmethod
    def summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """ASSURE's estimate of each unit's expected payoff, as a function of its threshold.

        The payoff is (mu - K) P(Y is above the threshold), whichever side is selected.
        ``fit("assure")`` maximises the sum. `bandwidth` is the paper's h, or None for the default.
        """

    def scoring_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand with which `welfare_insample` scores a rule that is already chosen.

        No search maximises it, so it need not be smooth. By default it is ASSURE's own.
        """
        return self.summand(units, bandwidth)

    @abstractmethod
    def smooth_summand(self, units: Units, bandwidth: Floats | float) -> Summand:
        """Each unit's unbiased estimate of its payoff, if normal noise blurs its threshold.

        The blur is `bandwidth` times the standard error that `Family.noise` gives. Selection then
        has a smooth probability, which makes the estimate far less noisy than ASSURE's own.
        """

    @abstractmethod
    def steady_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand on which ``fit("stable")`` builds, which is smoother than ASSURE's.

        It accepts some bias in welfare for a maximiser that varies less from sample to sample.
        """

    @abstractmethod
    def true_summand(self, units: Units, mean: Floats) -> Summand:
        """Each unit's true expected payoff, (mu - K) P(Y is above the threshold).

        It needs the true `mean`, so it serves simulations, which use it to find the best rule.
        """

    @abstractmethod
    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each observation is above its threshold. The family decides how a tie counts."""

    @abstractmethod
    def naive(self, units: Units) -> Floats:
        """The thresholds of the naive rule: select wherever the raw estimate pays its cost."""

    @abstractmethod
    def significant(self, units: Units, alpha: float) -> Floats:
        """The thresholds that select where a one-sided test at level `alpha` rejects mu = K."""

    @abstractmethod
    def confidence_bound(self, units: Units, alpha: float) -> Floats:
        """Each mean's one-sided confidence bound at level 1 - `alpha`.

        It is the lower bound, or the upper one when selecting below: the cost at which the test of
        `significant` would just reject.
        """

    @abstractmethod
    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        """The log density or probability of `y` given `mean`, broadcast over the arguments."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        """One simulated observation for each true mean, at the given scale."""

    @property
    @abstractmethod
    def relation(self) -> str:
        """The operator, such as ">", in the printed rule "select if Y > threshold"."""

    @property
    def sign(self) -> float:
        """1 if a selected unit pays mu - K, and -1 if it pays K - mu (``select="below"``)."""
        return -1.0 if self.below else 1.0

    def away_from_bounds(self, units: Units) -> Units:
        """The units to which a flexible prior is fitted. For most samples they are unchanged."""
        return units

    def between_counts(self, thresholds: Floats, scale: Floats) -> Floats:
        """Thresholds that make the same decisions, moved half way between possible observations.

        A smoothed indicator is then centred on the point at which the decision changes. Continuous
        observations need no such move.
        """
        return thresholds

    def unknowable(self, units: Units) -> Floats:
        """A bound on the bias in each posterior mean that no number of units could reveal.

        It is in standard errors, and is added to the uncertainty of welfare. It is zero wherever
        the distribution of the observations identifies the prior.
        """
        return np.zeros(len(units))

    def shared_variance(
        self, units: Units, amounts: Floats, curses: Floats, errors: Floats
    ) -> float:
        """What errors common to many units add to the variance of estimated welfare.

        Welfare is a sum of the estimates, weighted by `amounts`, less the corrections for the
        winner's curse in `curses`. `errors` estimates the error in each unit's own term. With
        independent estimates and known scales nothing is added.
        """
        return 0.0

    def estimate(self, units: Units) -> Floats:
        """The estimate of each mean: Y, or Y / t for counts."""
        return units.y / self.exposure(units.scale)

    def unbiased(self, units: Units) -> Floats:
        """An unbiased estimate of each mean, for welfare. By default it is `estimate` itself."""
        return self.estimate(units)

    def free_scale(self, units: Units) -> Floats:
        """Each unit's scale, without any part that is correlated with its estimate's noise.

        A known scale has no such part.
        """
        return units.scale

    def error(self, units: Units) -> Floats:
        """`noise` in the units of the mean: about the standard error of Y, or of Y / t."""
        return self.noise(units) / self.exposure(units.scale)

    def error_variance(self, mean: Floats, scale: Floats) -> Floats:
        """The sampling variance of each `estimate`, evaluated at an estimated `mean`."""
        return self.variance(mean, scale) / self.exposure(scale) ** 2

    def curse_ratio(self, units: Units, factor: float) -> Floats | float:
        """The factor by which each winner's curse grows if the noise is understated.

        The true standard errors are `factor` times the stated ones. By Tweedie's formula and
        Stein's identity the curse is proportional to the noise's variance.
        """
        return factor**2

    def estimate_name(self, labels: Labels) -> str:
        """The name of `estimate` in tables and plots, made from the user's column names."""
        return labels.estimate

    def outlier_scales(self, units: Units) -> list[tuple[Floats, Floats]]:
        """The transformations of the estimates in which to look for gross outliers.

        Each entry is a pair of the transformed estimates and their standard errors. The first is
        the estimates themselves.
        """
        return [(self.estimate(units), self.error(units))]

    def check_bandwidth(self) -> None:
        """Raise an error if ``bandwidth=`` means nothing for this family's ASSURE summand."""
        return None

    @abstractmethod
    def scale_from(self, se: Any, exposure: Any) -> Any:
        """The scale, from whichever of `npmle`'s `se` and `exposure` the family reads.

        Giving the other one is an error.
        """

    def misstated(self, tails: float | None, se_df: Floats | float | None) -> "Family":
        """The family from which `simulate` draws when the model's assumptions are to be wrong.

        Its noise is Student's t with `tails` degrees of freedom, and its standard errors are
        estimated on `se_df`. Only normal estimates have such a variant, so by default this refuses.
        """
        raise ValueError('noise="t", df= and se_df= apply to family="gaussian", not to counts.')

    def reported(self, rng: np.random.Generator, scale: Floats) -> Floats:
        """The scale that the analyst sees in a simulation. By default it is the true `scale`."""
        return scale

    def break_even(self, units: Units) -> Floats:
        """The observation at which each unit's estimate equals its cost: K, or K t for counts."""
        return units.cost * self.exposure(units.scale)

    def selects(self, y: Floats, thresholds: Floats) -> Bools:
        """Whether each unit is selected: above its threshold, or not above it if `below`."""
        return self.exceeds(y, thresholds) != self.below


def get_family(name: str, select: str = "above") -> Family:
    """The family called `name`, selecting "above" or "below" the threshold."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family={name!r} is unknown. Use one of {list(FAMILIES)}.")
    if select not in ("above", "below"):
        raise ValueError(f'select={select!r} is unknown. Use "above" or "below".')
    return FAMILIES[name](below=select == "below")

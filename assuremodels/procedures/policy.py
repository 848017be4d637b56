"""Policies, which give thresholds or decisions for any units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.families import Family
from assuremodels.priors.base import LinearPrior, Prior
from assuremodels.records import record
from assuremodels.rules.base import Extra, Names, RuleClass
from assuremodels.units import Bools, Floats, Units

# A prior without variance ranks as its limit does. This reliability, for a typical unit, is small
# enough to be that limit and large enough to survive rounding.
_LEAST_RELIABILITY = 1e-7


@record("decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """What a policy does with some units.

    A rule that is not monotone has NaN thresholds. It says in `above_one_less` whether one count
    fewer would have been above, which is all that its summand needs.

    Under a limit, the shift depends on the estimates at the margin. `unswayed` holds the thresholds
    at which each unit would get in, given the others, and these are what its summand is taken at.
    `lottery` counts the tied units that were drawn, and all that tied.
    """

    thresholds: Floats
    selected: Bools
    above_one_less: Bools | None = None
    unswayed: Floats | None = None
    lottery: tuple[int, int] = (0, 0)


@dataclass(frozen=True, eq=False)
class Policy(ABC):
    """A rule with nothing left to tune."""

    family: Family

    @abstractmethod
    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """Each unit's threshold, when a finite `extra` is added to its cost."""

    @abstractmethod
    def surplus(self, units: Units) -> Floats:
        """The `extra` that would put each unit on its threshold."""

    @abstractmethod
    def describe(self, names: Names) -> str:
        """Which units are selected, to follow the words "Select where"."""

    def thresholds(self, units: Units, extra: Extra = 0.0) -> Floats:
        """Each unit's threshold, when `extra` is added to its cost."""
        endless = np.isinf(extra)  # the units of no weight, under a constraint
        if not endless.any():
            return self._thresholds(units, extra)
        return np.where(endless, extra, self._thresholds(units, np.where(endless, 0.0, extra)))

    def decide(self, units: Units, extra: Extra = 0.0) -> Decision:
        """The thresholds and the selection."""
        thresholds = self.thresholds(units, extra)
        return Decision(thresholds, self.family.selects(units.y, thresholds))

    def for_ranking(self, units: Units) -> "Policy":
        """The policy as it orders units under a constraint."""
        return self


@record("policy.rule")
@dataclass(frozen=True, eq=False)
class RulePolicy(Policy):
    """One member of a class."""

    rule: RuleClass
    params: Floats

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.rule.thresholds(self.params, units, extra)

    def surplus(self, units: Units) -> Floats:
        return self.rule.surplus(self.params, units)

    def describe(self, names: Names) -> str:
        return f"{names.estimate} {self.family.relation} {self.rule.describe(self.params, names)}"


@record("policy.prior")
@dataclass(frozen=True, eq=False)
class PriorPolicy(Policy):
    """Select where the posterior mean is on the paying side of cost."""

    prior: Prior

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.prior.thresholds(units.at_cost(units.cost + extra))

    def surplus(self, units: Units) -> Floats:
        return self.prior.posterior_mean(units) - units.cost

    def describe(self, names: Names) -> str:
        return f"the posterior mean is {'below' if self.family.below else 'above'} {names.cost}"

    def decide(self, units: Units, extra: Extra = 0.0) -> Decision:
        if self.prior.monotone:
            return super().decide(units, extra)
        above, before = (self.surplus(replace(units, y=units.y - k)) > extra for k in (0, 1))
        return Decision(np.full(len(units), np.nan), above != self.family.below, before)

    def for_ranking(self, units: Units) -> Policy:
        if not isinstance(self.prior, LinearPrior):
            return self
        if np.median(self.prior.reliability(units)) >= _LEAST_RELIABILITY:
            return self
        noise = _noise_variance(self.prior, units)
        return _VanishingPolicy(
            self.family, self.prior, _LEAST_RELIABILITY * float(np.median(noise))
        )


def _noise_variance(prior: LinearPrior, units: Units) -> Floats:
    return (prior.marginal_sd(units) / prior.family.exposure(units.scale)) ** 2


@record("policy.vanishing")
@dataclass(frozen=True, eq=False)
class _VanishingPolicy(PriorPolicy):
    """A prior of no variance given a little: ties in its mean go by (Y - mean) / sigma^2."""

    prior: LinearPrior
    variance: float

    def _reliability(self, units: Units) -> Floats:
        return self.variance / (self.variance + _noise_variance(self.prior, units))

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        mean = self.prior.mean(units)
        reach = (units.cost - mean + extra) / self._reliability(units)
        return (mean + reach) * self.family.exposure(units.scale)

    def surplus(self, units: Units) -> Floats:
        mean = self.prior.mean(units)
        return mean - units.cost + self._reliability(units) * (self.family.estimate(units) - mean)


@record("policy.naive")
@dataclass(frozen=True, eq=False)
class NaivePolicy(Policy):
    """Take each estimate at face value."""

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.family.naive(units.at_cost(units.cost + extra))

    def surplus(self, units: Units) -> Floats:
        return self.family.estimate(units) - units.cost

    def describe(self, names: Names) -> str:
        return f"the estimate is on the paying side of {names.cost}"


@record("policy.significant")
@dataclass(frozen=True, eq=False)
class SignificancePolicy(Policy):
    """Select where a one-sided test rejects at 5%."""

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.family.significant(units.at_cost(units.cost + extra))

    def surplus(self, units: Units) -> Floats:
        return self.family.confidence_bound(units) - units.cost

    def describe(self, names: Names) -> str:
        return f"a one-sided test against {names.cost} gives p < 0.05"

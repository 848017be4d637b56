"""Policies, which give thresholds for any units, and their fits to some."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.families import Family, tiled
from assuremodels.priors.base import LinearPrior, Prior
from assuremodels.rules import Extra, RuleClass

# A prior without variance ranks as its limit does. This reliability, for a typical unit, is small
# enough to be that limit and large enough to survive rounding.
_LEAST_RELIABILITY = 1e-7


@dataclass(frozen=True, eq=False)
class Selection:
    """A policy, and what it does with some units."""

    policy: "Policy"
    # The thresholds at each view of the units. They are NaN for a rule that is not monotone.
    by_view: Floats
    selected: Bools
    # For such a rule, whether one count fewer would have been above: all that its summand needs.
    above_one_less: Bools | None = None
    # From a constraint. `bars` holds, by view, the thresholds at which each unit would get in given
    # the others, and these are what its summand is taken at.
    shift: Any = 0.0
    bars: Floats | None = None
    lottery: tuple[int, int] = (0, 0)
    flipped: Bools | None = None  # the units that get in on the other side of their bars

    @property
    def thresholds(self) -> Floats:
        """Each unit's threshold."""
        return self.by_view[: len(self.selected)]

    @property
    def effective_thresholds(self) -> Floats:
        """By view, what each unit's estimate had to pass, given the others'."""
        return self.by_view if self.bars is None else self.bars


@dataclass(frozen=True, eq=False)
class Policy(ABC):
    """A rule with nothing left to tune.

    It has `params` if it is a member of a class, on the edge of that class's region or not, and a
    `prior` if it came from one.
    """

    family: Family
    params: Floats = field(default_factory=lambda: np.zeros(0), kw_only=True)
    on_edge: bool = field(default=False, kw_only=True)
    prior: Prior | None = field(default=None, kw_only=True)

    @abstractmethod
    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """Each unit's threshold, when a finite `extra` is added to its cost."""

    @abstractmethod
    def surplus(self, units: Units) -> Floats:
        """The `extra` that would put each unit on its threshold."""

    @abstractmethod
    def conditions(self, labels: Labels) -> list[str]:
        """What a unit must satisfy to be selected, as clauses to follow "Select where"."""

    def learned(self, labels: Labels) -> dict[str, str]:
        """What it learned of the means, by heading."""
        return {"Prior": self.prior.describe(labels)} if self.prior else {}

    def thresholds(self, units: Units, extra: Extra = 0.0) -> Floats:
        """Each unit's threshold, when `extra` is added to its cost."""
        endless = np.isinf(extra)  # the units of no weight, under a constraint
        if not endless.any():
            return self._thresholds(units, extra)
        return np.where(endless, extra, self._thresholds(units, np.where(endless, 0.0, extra)))

    def decide(self, units: Units, extra: Extra = 0.0, views: Units | None = None) -> Selection:
        """The selection, and the thresholds: at the units' `views` too, if they are given."""
        views = units if views is None else views
        thresholds = self.thresholds(views, tiled(extra, len(views)))
        return Selection(self, thresholds, self.family.selects(units.y, thresholds[: len(units)]))

    @property
    def local(self) -> "Policy":
        """The policy as it treats the very units that it was fitted to."""
        return self

    def seen(self, units: Units) -> Units:
        """The units as its prior reads them."""
        return units

    def for_ranking(self, units: Units) -> "Policy":
        """The policy as it orders units under a constraint."""
        return self

    def wrapped(self, wrap: Callable[["Policy"], "Policy"]) -> "Policy":
        """With `wrap` around the part that decides on the units as they are `seen`."""
        return wrap(self)

    def admits(self, units: Units) -> Bools:
        """The units that it would select at some cost."""
        return np.ones(len(units), dtype=bool)

    @property
    def cutoff(self) -> float | None:
        """Where `fdr=` binds, the least normal score of a selected unit's chance of paying."""
        return None

    def at_price(self, units: Units, price: Extra) -> "Policy":
        """The same policy, with the parameters that it has where a constraint raises the cost."""
        return self


@dataclass(frozen=True, eq=False)
class RaisedPolicy(Policy):
    """Another policy, asked to clear the cost by a further `amount`."""

    inner: Policy
    amount: float

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.inner.thresholds(units, extra + self.amount)

    def surplus(self, units: Units) -> Floats:
        return self.inner.surplus(units) - self.amount

    def conditions(self, labels: Labels) -> list[str]:
        return self.inner.conditions(replace(labels, cost=f"{labels.cost} + {self.amount:g}"))


@dataclass(frozen=True, eq=False)
class RulePolicy(Policy):
    """One member of a class. `prepared` is that class for the units that it was fitted to."""

    rule: RuleClass
    prepared: RuleClass | None = None

    @property
    def local(self) -> Policy:
        return replace(self, rule=self.prepared) if self.prepared else self

    def for_ranking(self, units: Units) -> Policy:
        if self.prior is None:
            return self
        return PriorPolicy(self.family, self.rule, prior=self.prior).for_ranking(units)

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.rule.thresholds(self.params, units, extra)

    def surplus(self, units: Units) -> Floats:
        return self.rule.surplus(self.params, units)

    def conditions(self, labels: Labels) -> list[str]:
        return [
            f"{labels.estimate} {self.family.relation} {self.rule.describe(self.params, labels)}"
        ]


@dataclass(frozen=True, eq=False)
class PriorPolicy(Policy):
    """Select where the posterior mean is on the paying side of cost.

    With a `rule`, it is a member of that class, whose parameters it reports.
    """

    rule: RuleClass | None = None
    prior: Prior = field(kw_only=True)

    def at_price(self, units: Units, price: Extra) -> Policy:
        if self.rule is None:
            return self
        params = self.rule.plugin_params(self.prior, units, price)
        return replace(self, params=params, on_edge=not np.isfinite(params).all())

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.prior.thresholds(units, extra)

    def surplus(self, units: Units) -> Floats:
        return self.prior.posterior_mean(units) - units.cost

    def conditions(self, labels: Labels) -> list[str]:
        return [f"the posterior mean is {'below' if self.family.below else 'above'} {labels.cost}"]

    def decide(self, units: Units, extra: Extra = 0.0, views: Units | None = None) -> Selection:
        if self.prior.monotone:
            return super().decide(units, extra, views)
        above, before = (self.surplus(replace(units, y=units.y - k)) > extra for k in (0, 1))
        return Selection(self, np.full(len(units), np.nan), above != self.family.below, before)

    def for_ranking(self, units: Units) -> Policy:
        if not isinstance(self.prior, LinearPrior):
            return self
        if np.median(self.prior.reliability(units)) >= _LEAST_RELIABILITY:
            return self
        variance = _LEAST_RELIABILITY * float(np.median(_noise_variance(self.prior, units)))
        return VanishingPolicy(self.family, self.rule, variance, prior=self.prior)


def _noise_variance(prior: LinearPrior, units: Units) -> Floats:
    return (prior.marginal_sd(units) / prior.family.exposure(units.scale)) ** 2


@dataclass(frozen=True, eq=False)
class VanishingPolicy(PriorPolicy):
    """A prior of no variance given a little: ties in its mean go by (Y - mean) / sigma^2."""

    variance: float = 0.0
    prior: LinearPrior = field(kw_only=True)

    def _reliability(self, units: Units) -> Floats:
        return self.variance / (self.variance + _noise_variance(self.prior, units))

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        mean = self.prior.mean(units)
        reach = (units.cost - mean + extra) / self._reliability(units)
        return (mean + reach) * self.family.exposure(units.scale)

    def surplus(self, units: Units) -> Floats:
        mean = self.prior.mean(units)
        return mean - units.cost + self._reliability(units) * (self.family.estimate(units) - mean)


class GivenPolicy(Policy):
    """Thresholds that the user gave, which are the units' one candidate."""

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return units.candidates[:, 0] + extra * self.family.exposure(units.scale)

    def surplus(self, units: Units) -> Floats:
        return (units.y - units.candidates[:, 0]) / self.family.exposure(units.scale)

    def conditions(self, labels: Labels) -> list[str]:
        return [f"{labels.estimate} {self.family.relation} {labels.candidates[0]}"]


class NaivePolicy(Policy):
    """Take each estimate at face value."""

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.family.naive(units.at_cost(units.cost + extra))

    def surplus(self, units: Units) -> Floats:
        return self.family.estimate(units) - units.cost

    def conditions(self, labels: Labels) -> list[str]:
        return [f"the estimate is on the paying side of {labels.cost}"]


@dataclass(frozen=True, eq=False)
class SignificancePolicy(Policy):
    """Select where a one-sided test rejects at the level `alpha`."""

    alpha: float = 0.05

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.family.significant(units.at_cost(units.cost + extra), self.alpha)

    def surplus(self, units: Units) -> Floats:
        return self.family.confidence_bound(units, self.alpha) - units.cost

    def conditions(self, labels: Labels) -> list[str]:
        return [f"a one-sided test against {labels.cost} gives p < {self.alpha:g}"]

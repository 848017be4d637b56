"""Policies, which give a threshold for any unit, and the selections that they make.

A limit is met by adding an `extra` to each unit's cost. A unit's *surplus* is the extra that would
put it exactly on its threshold, and limits rank the units by it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.families import Family, tiled
from assuremodels.priors.base import LinearPrior, Prior
from assuremodels.rules import Extra, RuleClass

# A prior without variance gives units the same posterior mean, and so cannot rank them under a
# limit. It is given the variance at which the median unit has this reliability: small enough to
# rank as a vanishing variance does, and large enough to survive rounding.
_LEAST_RELIABILITY = 1e-7


@dataclass(frozen=True, eq=False)
class Selection:
    """A policy, with the thresholds that it gives some units and the units that it selects.

    Attributes
    ----------
    by_view
        The thresholds: the units' own, and then those at any other views (see `Family.views`). They
        are NaN for a rule that is not monotone in the estimate, such as Robbins's.
    above_one_less
        For such a rule, whether its posterior mean at one count fewer is above the cost. That is
        what (4.1) needs in place of a threshold.
    shift
        The Lagrange multiplier at which the limits are met (see `constraints.base`).
    bars
        Where limits were imposed, the threshold by view that each unit must pass, given the other
        units' estimates. Its own estimate has no part in it, as Stein's identity requires.
    lottery
        How many units were drawn by lot from those that tie at a limit, and how many tied.
    flipped
        With `shared=`, the units that are selected on the other side of their bars.
    """

    policy: "Policy"
    by_view: Floats
    selected: Bools
    above_one_less: Bools | None = None
    shift: Any = 0.0
    bars: Floats | None = None
    lottery: tuple[int, int] = (0, 0)
    flipped: Bools | None = None

    @property
    def thresholds(self) -> Floats:
        """Each unit's threshold at its own standard error, which is the one that decides it.

        `by_view` begins with these. It may go on to thresholds at other values of the standard
        errors, which only the estimate of welfare needs.
        """
        return self.by_view[: len(self.selected)]

    @property
    def effective_thresholds(self) -> Floats:
        """The thresholds at which welfare is estimated, laid out as `by_view` is.

        Under limits they are the `bars`: what each unit must pass given the other units' estimates.
        Stein's identity needs a threshold that does not move with the unit's own estimate.
        """
        return self.by_view if self.bars is None else self.bars


@dataclass(frozen=True, eq=False)
class Policy(ABC):
    """A selection rule with nothing left to tune, which can be applied to any units.

    A subclass gives `_thresholds`, `surplus` and `conditions`. The other methods have defaults that
    suit a plain rule.

    Attributes
    ----------
    params
        Its parameters, if it belongs to a class of rules.
    on_edge
        Whether those are infinite, or on the edge of the region that was searched.
    prior
        The prior from which it was derived, if any.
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
        """The rise in cost that would put each unit exactly on its threshold.

        Limits, such as a budget, rank the units by it.
        """

    @abstractmethod
    def conditions(self, labels: Labels) -> list[str]:
        """What a unit must satisfy to be selected, as clauses to follow "Select where"."""

    def learned(self, labels: Labels) -> dict[str, str]:
        """The summary's rows on what the fit learned of the true means: by default, its prior."""
        return {"Prior": self.prior.describe(labels)} if self.prior else {}

    def thresholds(self, units: Units, extra: Extra = 0.0) -> Floats:
        """Each unit's threshold, when `extra` is added to its cost.

        An infinite extra, by which a limit keeps a unit out or in, gives that infinite threshold.
        """
        infinite = np.isinf(extra)  # the units of no weight, under a constraint
        if not infinite.any():
            return self._thresholds(units, extra)
        return np.where(infinite, extra, self._thresholds(units, np.where(infinite, 0.0, extra)))

    def decide(self, units: Units, extra: Extra = 0.0, views: Units | None = None) -> Selection:
        """Select among `units`, with `extra` added to their costs.

        If the units' `views` are given (the units, then any copies of them at other standard
        errors), the selection holds the thresholds at all of those rows, as an estimate of its
        welfare needs.
        """
        views = units if views is None else views
        thresholds = self.thresholds(views, tiled(extra, len(views)))
        return Selection(self, thresholds, self.family.selects(units.y, thresholds[: len(units)]))

    @property
    def local(self) -> "Policy":
        """This policy as it applies to the very units that it was fitted to.

        It differs from the policy for new units only if the rule is cross-fitted: each fitted unit
        then gets predictions that were made without it, so that its threshold does not follow its
        own noise.
        """
        return self

    def seen(self, units: Units) -> Units:
        """The units on which to evaluate this policy's prior, as for posterior means.

        By default they are unchanged. A policy for estimates that share noise overrides this, to
        adjust each estimate by the rest of its group.
        """
        return units

    def for_ranking(self, units: Units) -> "Policy":
        """The policy with which a limit, such as a budget, ranks `units` to take the best.

        They are ranked by *surplus*, the rise in cost that each could bear. By default this policy
        serves. One whose prior has no variance overrides this, since it would leave the units tied.
        """
        return self

    def wrapped(self, wrap: Callable[["Policy"], "Policy"]) -> "Policy":
        """This policy inside another that `wrap` builds around it, as to enforce `fdr=`.

        A policy that first transforms the estimates overrides this, so that the wrapper sees the
        transformed ones.
        """
        return wrap(self)

    def admits(self, units: Units) -> Bools:
        """The units that are likely enough to pay for `fdr=` to allow their selection.

        By default that is all of them. The policy that enforces that limit on the false discovery
        rate overrides this.
        """
        return np.ones(len(units), dtype=bool)

    @property
    def cutoff(self) -> float | None:
        """Where `fdr=` binds, the normal quantile of the chance of paying that a unit must pass.

        It is None for a policy that `fdr=` does not restrict, which is how callers tell whether it
        binds.
        """
        return None

    def at_price(self, units: Units, price: Extra) -> "Policy":
        """This policy, reporting the parameters that it has when a limit adds `price` to costs.

        Only a prior's policy changes: its parameters in a class depend on the cost.
        """
        return self


@dataclass(frozen=True, eq=False)
class RaisedPolicy(Policy):
    """An `inner` policy with every cost raised by `amount`.

    Varying the amount traces a welfare curve for a rule that has no parameters.
    """

    inner: Policy
    amount: float

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The inner policy's thresholds, with both `amount` and `extra` added to each cost."""
        return self.inner.thresholds(units, extra + self.amount)

    def surplus(self, units: Units) -> Floats:
        """The further rise in cost that would put each unit on its threshold, for ranking units.

        It is the inner policy's, less the `amount` by which the cost is already raised.
        """
        return self.inner.surplus(units) - self.amount

    def conditions(self, labels: Labels) -> list[str]:
        """The inner policy's clauses for the summary, with the raised cost written out."""
        return self.inner.conditions(replace(labels, cost=f"{labels.cost} + {self.amount:g}"))


@dataclass(frozen=True, eq=False)
class RulePolicy(Policy):
    """The member of the class `rule` that has the parameters `params`.

    `prepared` is the class as it was set up for the fitted units, as with cross-fitted predictions.
    """

    rule: RuleClass
    prepared: RuleClass | None = None

    @property
    def local(self) -> Policy:
        """This policy as it applies to the very units that it was fitted to, and not to new ones.

        It uses `prepared`, the class as it was set up for those units, if there is one. A
        cross-fitted class then gives each unit the predictions that were made without it.
        """
        return replace(self, rule=self.prepared) if self.prepared else self

    def for_ranking(self, units: Units) -> Policy:
        """The policy with which a limit ranks the units: this one, unless it came from a prior.

        The parameters of such a plug-in (empirical Bayes) rule hold only at one cost, and a limit
        raises the cost. So its prior's posterior means, which rank at any cost, are used.
        """
        if self.prior is None:
            return self
        return PriorPolicy(self.family, self.rule, prior=self.prior).for_ranking(units)

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The class's thresholds at these parameters, with `extra` added to each cost."""
        return self.rule.thresholds(self.params, units, extra)

    def surplus(self, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold under these parameters."""
        return self.rule.surplus(self.params, units)

    def conditions(self, labels: Labels) -> list[str]:
        """The summary's clause: the estimate's name, an inequality, and the threshold's formula."""
        return [
            f"{labels.estimate} {self.family.relation} {self.rule.describe(self.params, labels)}"
        ]


@dataclass(frozen=True, eq=False)
class PriorPolicy(Policy):
    """Select where the posterior mean under `prior` is on the paying side of the cost.

    If the class `rule` holds this policy, `params` reports its parameters in that class.
    """

    rule: RuleClass | None = None
    prior: Prior = field(kw_only=True)

    def at_price(self, units: Units, price: Extra) -> Policy:
        """This policy, with its parameters in the class when a limit adds `price` to each cost.

        They are only for reporting, and change no decision. They are infinite if the prior has no
        variance, which counts as being on the edge of the class.
        """
        if self.rule is None:
            return self
        params = self.rule.plugin_params(self.prior, units, price)
        return replace(self, params=params, on_edge=not np.isfinite(params).all())

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The estimate at which each unit's posterior mean equals its cost plus `extra`."""
        return self.prior.thresholds(units, extra)

    def surplus(self, units: Units) -> Floats:
        """Each unit's posterior mean less its cost: the rise in cost that it could just bear."""
        return self.prior.posterior_mean(units) - units.cost

    def conditions(self, labels: Labels) -> list[str]:
        """The summary's clause, which compares the posterior mean with the cost."""
        return [f"the posterior mean is {'below' if self.family.below else 'above'} {labels.cost}"]

    def decide(self, units: Units, extra: Extra = 0.0, views: Units | None = None) -> Selection:
        """Select among `units` by their posterior means, with `extra` added to their costs.

        Robbins's posterior mean is not monotone in the count, so it has no thresholds. The
        selection then records the comparison at one count fewer, which (4.1) needs.
        """
        if self.prior.monotone:
            return super().decide(units, extra, views)
        above, before = (self.surplus(replace(units, y=units.y - k)) > extra for k in (0, 1))
        return Selection(self, np.full(len(units), np.nan), above != self.family.below, before)

    def for_ranking(self, units: Units) -> Policy:
        """The policy that ranks `units` under a limit: this one, if its prior has some variance.

        A linear prior with almost none would leave the units tied, and is given a little.
        """
        if not isinstance(self.prior, LinearPrior):
            return self
        if np.median(self.prior.reliability(units)) >= _LEAST_RELIABILITY:
            return self
        variance = _LEAST_RELIABILITY * float(np.median(_noise_variance(self.prior, units)))
        return VanishingPolicy(self.family, self.rule, variance, prior=self.prior)


def _noise_variance(prior: LinearPrior, units: Units) -> Floats:
    """Each estimate's marginal variance under the prior, on the scale of the means.

    It stands for the variance of the noise when ranking units under a prior that has almost no
    variance of its own.
    """
    return (prior.marginal_sd(units) / prior.family.exposure(units.scale)) ** 2


@dataclass(frozen=True, eq=False)
class VanishingPolicy(PriorPolicy):
    """The limit of a linear prior's policy as the prior's variance falls to zero.

    It shrinks as if the prior had the tiny `variance`. Units are then ranked by their prior means,
    and ties in those go by (Y - prior mean) / sigma^2.
    """

    variance: float = 0.0
    prior: LinearPrior = field(kw_only=True)

    def _reliability(self, units: Units) -> Floats:
        """The weight of each unit's estimate in its posterior mean, at the tiny `variance`.

        That stands in for a prior variance of zero, which would leave units tied under a limit.
        """
        return self.variance / (self.variance + _noise_variance(self.prior, units))

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The observation at which each posterior mean equals the cost plus `extra`."""
        mean = self.prior.mean(units)
        distance = (units.cost - mean + extra) / self._reliability(units)
        return (mean + distance) * self.family.exposure(units.scale)

    def surplus(self, units: Units) -> Floats:
        """Each unit's posterior mean at the tiny `variance`, less its cost.

        A limit ranks units by it. With a variance of exactly zero, those of equal prior mean and
        cost would tie.
        """
        mean = self.prior.mean(units)
        return mean - units.cost + self._reliability(units) * (self.family.estimate(units) - mean)


class GivenPolicy(Policy):
    """Select by the thresholds that the user gave, held in the one column of `Units.candidates`."""

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The given thresholds, each raised by `extra` on the scale of the observation."""
        return units.candidates[:, 0] + extra * self.family.exposure(units.scale)

    def surplus(self, units: Units) -> Floats:
        """How far each observation is above its given threshold, in the units of the cost.

        That is the rise in cost that the unit could bear, by which a limit ranks the units.
        """
        return (units.y - units.candidates[:, 0]) / self.family.exposure(units.scale)

    def conditions(self, labels: Labels) -> list[str]:
        """The summary's clause, which compares the estimate with the thresholds by their name."""
        return [f"{labels.estimate} {self.family.relation} {labels.candidates[0]}"]


class NaivePolicy(Policy):
    """The naive rule: select wherever the raw estimate, without shrinkage, pays the cost."""

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The observation at which each raw estimate equals its cost plus `extra`."""
        return self.family.naive(units.at_cost(units.cost + extra))

    def surplus(self, units: Units) -> Floats:
        """Each raw estimate less its cost.

        That is the rise in cost that the unit could bear, by which a limit ranks the units.
        """
        return self.family.estimate(units) - units.cost

    def conditions(self, labels: Labels) -> list[str]:
        """The summary's clause, which compares the raw estimate with the cost."""
        return [f"the estimate is on the paying side of {labels.cost}"]


@dataclass(frozen=True, eq=False)
class SignificancePolicy(Policy):
    """Select where a one-sided test at level `alpha` rejects that the mean equals the cost."""

    alpha: float = 0.05

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """Each test's critical value, against the null that the mean is the cost plus `extra`."""
        return self.family.significant(units.at_cost(units.cost + extra), self.alpha)

    def surplus(self, units: Units) -> Floats:
        """Each mean's one-sided confidence bound less its cost: the rise that the test survives."""
        return self.family.confidence_bound(units, self.alpha) - units.cost

    def conditions(self, labels: Labels) -> list[str]:
        """The summary's clause, which states the test and its level."""
        return [f"a one-sided test against {labels.cost} gives p < {self.alpha:g}"]

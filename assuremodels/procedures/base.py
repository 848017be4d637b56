"""The one interface that inference sees."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from assuremodels.families import Family
from assuremodels.priors import PRIORS
from assuremodels.priors.base import LinearPrior, Prior
from assuremodels.procedures.limit import Limit
from assuremodels.procedures.policy import Decision, Policy, PriorPolicy
from assuremodels.records import record
from assuremodels.units import Floats, Units


@dataclass(frozen=True, eq=False)
class Problem:
    """Units to choose from, under a limit or not."""

    family: Family
    units: Units
    limit: Limit | None = None

    def binds(self, fit: "Fit") -> bool:
        """Whether the limit had a part in a fit."""
        return self.limit is not None and (self.limit.exact or fit.shift != 0)

    def on(self, units: Units) -> "Problem":
        """The same problem for other values of the same units."""
        return Problem(self.family, units, self.limit and self.limit.on(units, self.limit.seed))

    def seeded(self, seed: int) -> "Problem":
        """The same problem, with its ties broken by the lottery that `seed` draws."""
        if self.limit is None or self.limit.seed == seed:
            return self
        return Problem(self.family, self.units, self.limit.on(self.units, seed))

    def at_cost(self, cost: Floats) -> "Problem":
        """The same problem at another cost."""
        return self.on(self.units.at_cost(cost))

    def conjugate(self, weights: Floats | None, units: Units | None = None) -> LinearPrior:
        """The family's conjugate prior, fitted to the units or to a view of them."""
        fit = PRIORS[self.family.name, "shrink", self.family.conjugate]
        prior = fit(self.family, self.units if units is None else units, weights)
        assert isinstance(prior, LinearPrior)
        return prior

    def price(self, prior: Prior, weights: Floats | None, units: Units | None = None) -> Floats:
        """What the limit adds to each unit's cost, if the prior is right about the last unit in."""
        assert self.limit is not None
        units = self.units if units is None else units
        surplus = PriorPolicy(self.family, prior).for_ranking(units).surplus(units)
        return self.limit.allowed(self.limit.shift(surplus, weights)) * self.limit.lever


class Choice(NamedTuple):
    """A policy before any shift. `local` stands in for it on the units it was fitted to."""

    policy: Policy
    params: Floats = np.zeros(0)
    on_edge: bool = False
    local: Policy | None = None
    prior: Prior | None = None


@record("fit")
@dataclass(frozen=True, eq=False)
class Fit:
    """What a procedure chose, and what that does with the units it was fitted to."""

    policy: Policy
    decision: Decision
    params: Floats = field(default_factory=lambda: np.zeros(0))
    on_edge: bool = False
    shift: float = 0.0
    prior: Prior | None = None


class Procedure(ABC):
    """A way from a problem's units and sample weights to a policy.

    Attributes
    ----------
    adapts
        Whether the policy depends on the estimates, so that its welfare needs correcting.
    """

    adapts = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def choose(self, weights: Floats | None) -> Choice:
        """The policy when there is no limit."""

    def choose_limited(self, weights: Floats | None) -> Choice | None:
        """The policy when the limit binds, if it is a different one."""
        return None

    def fit(self, weights: Floats | None = None, limited: bool = True, whole: bool = False) -> Fit:
        """Choose a policy and, if `limited`, shift it to meet the problem's limit.

        The limit is on the weighted sample or, with `whole`, on all the units as they are.
        """
        units, limit = self.problem.units, self.problem.limit if limited else None
        free, counted = None, None if whole else weights
        if limit is None or not limit.exact or not self.adapts:
            free = self.choose(weights)
            decision = (free.local or free.policy).decide(units)
            if limit is None or limit.met_by(decision.selected, counted):
                return Fit(free.policy, decision, free.params, free.on_edge, 0.0, free.prior)
        choice = self.choose_limited(weights) or free or self.choose(weights)
        policy = choice.policy.for_ranking(units)
        shift, decision = limit.apply(choice.local or policy, counted)
        return Fit(policy, decision, choice.params, choice.on_edge, shift, choice.prior)


class Fixed(Procedure):
    """A policy chosen without looking at the estimates."""

    adapts = False

    def __init__(self, problem: Problem, policy: Policy) -> None:
        super().__init__(problem)
        self.policy = policy

    def choose(self, weights: Floats | None) -> Choice:
        return Choice(self.policy)

"""The procedures."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from assuremodels.data import Floats, Units
from assuremodels.errors import ConvergenceError
from assuremodels.families import Family, Summand
from assuremodels.priors import Prior, conjugate_of, without_wild_units
from assuremodels.priors.peers import Peers, fit_among_peers
from assuremodels.procedures.policy import Policy, PriorPolicy, RulePolicy, Selection
from assuremodels.procedures.problem import Problem
from assuremodels.procedures.shared import IsolatingPolicy
from assuremodels.procedures.stable import WorkingPrior, stable_summand, working_prior
from assuremodels.rules import Bounds, Guide, RuleClass, Search
from assuremodels.search import Optimum


@dataclass(eq=False)
class Procedure(ABC):
    """A way from a problem's units and sample weights to a policy. It ignores the constraint.

    It `adapts` if the policy depends on the estimates, so that its welfare needs correcting.
    """

    problem: Problem
    adapts = True

    @abstractmethod
    def choose(self, weights: Floats | None) -> Policy:
        """The policy."""

    def fit(self, weights: Floats | None = None) -> Selection:
        """The policy, and what it does with the units."""
        return self.problem.decide(self.choose(weights))


@dataclass(eq=False)
class Fixed(Procedure):
    """A policy chosen without looking at the estimates."""

    policy: Policy
    adapts = False

    def choose(self, weights: Floats | None) -> Policy:
        return self.policy


METHODS = ("assure", "cb", "stable")


class Objective(NamedTuple):
    """What is maximised: a method's estimate of welfare or, if the means are known, its `truth`."""

    method: str = "assure"
    bandwidth: float | None = None
    truth: Callable[[Units], Summand] | None = None

    def summand(self, family: Family, units: Units, working: Any = None) -> Summand:
        """Each unit's part in it. "stable" needs a working prior."""
        if self.truth is not None:
            return self.truth(units)
        if self.method == "stable":
            return stable_summand(working, units, self.bandwidth)
        if self.method == "cb":
            return family.smooth_summand(units, self.bandwidth or len(units) ** -0.2)
        return family.summand(units, self.bandwidth)


class Tuned(Procedure):
    """The member of the problem's class with the highest objective."""

    def __init__(self, problem: Problem, objective: Objective, bounds: Bounds | None) -> None:
        super().__init__(problem)
        self.objective, self.bounds = objective, bounds
        self.prepared = problem.rule.prepared(problem.units, bounds)
        self._importance = problem.units.weight / problem.units.weight.sum()

    @cached_property
    def _search(self) -> Search:
        return self.prepared.search(self.problem.views, self.bounds)

    @cached_property
    def _summand(self) -> Summand:
        return self.objective.summand(self.problem.family, self.problem.units)

    def _fitter(self, kind: type[Prior], weights: Floats | None, **options: Any) -> Guide:
        return cache(lambda: kind.fit(self.problem.family, self.problem.units, weights, **options))

    def steady(self, weights: Floats | None, rivals: bool = False) -> tuple[Guide, WorkingPrior]:
        """A guide and a working prior that no wild unit can set."""
        family, units, own = self.problem.family, self.problem.units, self.problem.rule.prior
        kept = without_wild_units(family, units, self.problem.with_zeros(weights))
        kind = conjugate_of(family)
        conjugate: Any = self._fitter(kind, kept, **kind.presets.get("stable", {}))
        guide = self._fitter(own, kept) if own else conjugate
        prior, tuned = conjugate(), max(units.x.shape[1] - 1, 0)
        if rivals and np.ptp(moved := Peers.fit(prior, units, kept).forecast(units)):
            # A unit is scored given its rivals, so its prior takes in what they say of it.
            units = replace(units, x=np.column_stack([units.x, moved / np.ptp(moved)]))
            prior = kind.fit(family, units, kept, **kind.presets.get("stable", {}))
        return guide, working_prior(prior, units, kept, tuned)

    def weighted(self, summand: Summand, weights: Floats | None) -> Summand:
        """The summands times the welfare weights and the sample weights."""
        importance = (
            self._importance
            if weights is None
            else self._importance * self.problem.with_zeros(weights)
        )
        return summand.over(len(self.problem.views)).times(importance)

    def policy_at(self, searched: RuleClass, optimum: Optimum) -> RulePolicy:
        """The member that a search found."""
        problem, params = self.problem, searched.params_at(optimum.point)
        if np.isnan(params).any() or np.isnan(optimum.value):
            raise ConvergenceError("The search failed. Check the data for extreme values.")
        rules = problem.rule, self.prepared
        return RulePolicy(problem.family, *rules, params=params, on_edge=optimum.on_edge)

    def choose(self, weights: Floats | None) -> RulePolicy:
        family, units = self.problem.family, self.problem.units
        if self.objective.method == "stable":
            guide, working = self.steady(weights)
            summand = self.objective.summand(family, units, working)
        else:
            guide = self._fitter(
                self.problem.rule.prior or conjugate_of(family), self.problem.with_zeros(weights)
            )
            summand = self._summand
        return self.policy_at(self.prepared, self._search(self.weighted(summand, weights), guide))


@dataclass(eq=False)
class Bayes(Procedure):
    """The rule "posterior mean > K", with its parameters in `rule` if that class holds it.

    With `as_member` the policy is the class's at those parameters. It differs from the prior's own
    only where a prior mean for counts was held inside its range.
    """

    kind: type[Prior]
    options: dict[str, Any]
    rule: RuleClass | None = None
    as_member: bool = False

    @property
    def retuned(self) -> Callable[[Floats | None], Policy] | None:
        """What chooses the policy where a limit binds: nothing, as no limit changes a prior."""
        return None

    def choose(self, weights: Floats | None) -> Policy:
        prior, peers = self._fitted(weights)
        if peers is None:
            return self._policy(prior, weights)
        # Such a rule reads other units' estimates, so no class holds it.
        family, units = self.problem.family, self.problem.units
        params = np.full(len(self.rule.region(units)[0]) if self.rule else 0, np.nan)
        inner = PriorPolicy(family, prior=prior)
        return IsolatingPolicy(family, inner, peers, prior=prior, params=params)

    def _fitted(self, weights: Floats | None) -> tuple[Prior, Peers | None]:
        family, units = self.problem.family, self.problem.units
        options = self.options | ({} if weights is None else self.kind.presets.get("refit", {}))
        weights = self.problem.with_zeros(weights) if self.kind.monotone else weights
        return fit_among_peers(self.kind, family, units, weights, **options)

    def _policy(self, prior: Prior, weights: Floats | None) -> Policy:
        family, units = self.problem.family, self.problem.units
        policy = PriorPolicy(family, self.rule, prior=prior).at_price(units, 0.0)
        if self.rule and self.as_member and not policy.on_edge:
            return RulePolicy(family, self.rule, params=policy.params, prior=prior)
        return policy

"""Tune a class of rules by maximising an estimate of welfare, (2.3)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from assuremodels.data import Floats, Units
from assuremodels.errors import ConvergenceError
from assuremodels.families import Family, Summand
from assuremodels.priors import Prior, conjugate_of, without_wild_units
from assuremodels.priors.peers import Peers
from assuremodels.procedures.base import Problem, Procedure
from assuremodels.procedures.policy import RulePolicy
from assuremodels.procedures.stable import WorkingPrior, stable_summand, working_prior
from assuremodels.rules import Bounds, Guide, RuleClass, Search
from assuremodels.search import Optimum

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
        kept = without_wild_units(family, units, self.problem.thinned(weights))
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
            else self._importance * self.problem.thinned(weights)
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
                self.problem.rule.prior or conjugate_of(family), self.problem.thinned(weights)
            )
            summand = self._summand
        return self.policy_at(self.prepared, self._search(self.weighted(summand, weights), guide))

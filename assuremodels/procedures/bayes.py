"""Empirical Bayes: fit a prior, and select on the posterior mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from assuremodels.priors import PRIORS
from assuremodels.procedures.base import Choice, Fit, Problem, Procedure
from assuremodels.procedures.limit import extra_cost
from assuremodels.procedures.policy import PriorPolicy, RulePolicy
from assuremodels.rules.base import RuleClass
from assuremodels.units import Floats


class EmpiricalBayes(Procedure):
    """The rule "posterior mean > K", for a prior of any shape."""

    def __init__(self, problem: Problem, term: str, shape: str, **options: Any) -> None:
        super().__init__(problem)
        self.fit_prior, self.options = PRIORS[problem.family.name, term, shape], options

    def choose(self, weights: Floats | None) -> Choice:
        family = self.problem.family
        prior = self.fit_prior(family, self.problem.units, weights, **self.options)
        return Choice(PriorPolicy(family, prior), prior=prior)


class Plugin(EmpiricalBayes):
    """Empirical Bayes with the parametric prior behind a class, and that rule's parameters.

    With `as_member` the policy is the class's at those parameters. It differs from the prior's own
    only where a prior mean for counts was held inside its range.
    """

    def __init__(
        self, problem: Problem, rule: RuleClass, as_member: bool = True, **options: Any
    ) -> None:
        super().__init__(problem, *rule.prior or ("shrink", problem.family.conjugate), **options)
        self.rule, self.as_member = rule, as_member

    def fit(self, weights: Floats | None = None, limited: bool = True, whole: bool = False) -> Fit:
        fit, units = super().fit(weights, limited, whole), self.problem.units
        params = self.rule.plugin_params(fit.prior, units, extra_cost(units, fit.shift))
        if not np.isfinite(params).all():
            return replace(fit, params=params, on_edge=True)
        if not self.as_member or (limited and self.problem.binds(fit)):
            return replace(fit, params=params)
        policy = RulePolicy(self.problem.family, self.rule, params)
        return replace(fit, policy=policy, decision=policy.decide(units), params=params)

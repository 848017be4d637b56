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

    cross_fitted = True

    def __init__(self, problem: Problem, term: str, shape: str, **options: Any) -> None:
        super().__init__(problem)
        self.fit_prior, self.options = PRIORS[problem.family.name, term, shape], options

    def choose(self, weights: Floats | None) -> Choice:
        family = self.problem.family
        prior = self.fit_prior(family, self.problem.units, weights, **self.options)
        return Choice(PriorPolicy(family, prior), prior=prior)


class Plugin(EmpiricalBayes):
    """Empirical Bayes with the parametric prior behind a class, and so a member of the class."""

    cross_fitted = False

    def __init__(self, problem: Problem, rule: RuleClass, **options: Any) -> None:
        super().__init__(problem, *rule.prior or ("shrink", problem.family.conjugate), **options)
        self.rule = rule

    def fit(self, weights: Floats | None = None) -> Fit:
        fit, units = super().fit(weights), self.problem.units
        params = self.rule.plugin_params(fit.prior, units, extra_cost(units, fit.shift))
        if not np.isfinite(params).all():
            return replace(fit, params=params, on_edge=True)
        if self.problem.limit is not None:
            return replace(fit, params=params)
        policy = RulePolicy(self.problem.family, self.rule, params)
        return replace(fit, policy=policy, decision=policy.decide(units), params=params)

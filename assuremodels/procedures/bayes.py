"""Empirical Bayes: fit a prior, and select on the posterior mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from assuremodels.data import Floats
from assuremodels.priors import Prior
from assuremodels.priors.peers import Peers, fit_among_peers
from assuremodels.procedures.base import Problem, Procedure
from assuremodels.procedures.constrained import Constrained
from assuremodels.procedures.policy import Policy, PriorPolicy, RulePolicy
from assuremodels.procedures.shared import IsolatingPolicy
from assuremodels.rules import RuleClass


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

    @classmethod
    def under_limits(cls, problem: Problem, kind: type[Prior], options: dict) -> Constrained:
        """The procedure under the problem's limits, which leave the prior as it is."""
        return Constrained(cls(problem, kind, options))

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
        weights = self.problem.thinned(weights) if self.kind.monotone else weights
        return fit_among_peers(self.kind, family, units, weights, **options)

    def _policy(self, prior: Prior, weights: Floats | None) -> Policy:
        family, units = self.problem.family, self.problem.units
        policy = PriorPolicy(family, self.rule, prior=prior).at_price(units, 0.0)
        if self.rule and self.as_member and not policy.on_edge:
            return RulePolicy(family, self.rule, params=policy.params, prior=prior)
        return policy

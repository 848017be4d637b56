"""Empirical Bayes: fit a prior, and select on the posterior mean."""

from dataclasses import dataclass
from typing import Any

from assuremodels.data import Floats
from assuremodels.priors import Prior
from assuremodels.procedures.base import Procedure
from assuremodels.procedures.policy import Policy, PriorPolicy, RulePolicy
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

    def choose(self, weights: Floats | None) -> Policy:
        family, units = self.problem.family, self.problem.units
        prior = self.kind.fit(family, units, weights, **self.options)
        policy = PriorPolicy(family, self.rule, prior=prior).at_price(units, 0.0)
        if self.rule and self.as_member and not policy.on_edge:
            return RulePolicy(family, self.rule, params=policy.params, prior=prior)
        return policy

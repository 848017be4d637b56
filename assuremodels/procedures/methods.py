"""What users ask for by name, as plain values from which a procedure is built."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from assuremodels.families import Family
from assuremodels.priors import PRIORS
from assuremodels.procedures.base import Fixed, Problem, Procedure
from assuremodels.procedures.bayes import EmpiricalBayes, Plugin
from assuremodels.procedures.ordered import TunedInOrder
from assuremodels.procedures.policy import NaivePolicy, RulePolicy, SignificancePolicy
from assuremodels.procedures.tuned import METHODS
from assuremodels.records import record
from assuremodels.rules.among import AmongRule
from assuremodels.rules.base import Bounds, RuleClass
from assuremodels.rules.linear import LinearRule

SIMPLE = {"naive": NaivePolicy, "p<0.05": SignificancePolicy}
_NAMED_PRIORS = {
    "npmle": ("shrink", "npmle"),
    "close-gauss": ("close", "normal"),
    "close-npmle": ("close", "npmle"),
    "robbins": ("shrink", "robbins"),
}


@record("method")
@dataclass(frozen=True, eq=False)
class Method:
    """A way of choosing a rule.

    Attributes
    ----------
    name
        A method of `fit`, a simple rule, "fixed" for the user's thresholds, or a prior's name.
    prior
        For empirical Bayes, the rule term and the prior's shape.
    options
        For the prior's fit.
    """

    name: str
    prior: tuple[str, str] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    bandwidth: float | None = None
    bounds: Bounds | None = None

    @classmethod
    def bayes(cls, term: str, shape: str, **options: Any) -> "Method":
        """Empirical Bayes, under the name that comparisons give it."""
        names = {prior: name for name, prior in _NAMED_PRIORS.items()}
        return cls(names.get((term, shape), shape), (term, shape), options)

    @classmethod
    def named(cls, name: str, family: Family) -> "Method":
        """The comparator called `name`, with its defaults."""
        if name not in comparators(family):
            raise ValueError(
                f'{name!r} is not a rule for family="{family.name}". '
                f"Use one of {comparators(family)}."
            )
        return cls(name, _NAMED_PRIORS.get(name))

    @property
    def tunes(self) -> bool:
        """Whether it maximises an estimate of welfare."""
        return self.name in METHODS

    def build(self, problem: Problem, rule: RuleClass) -> Procedure:
        """The procedure, within the class `rule` if it needs one."""
        family = problem.family
        if self.tunes:
            return TunedInOrder(problem, rule, self.name, self.bandwidth, self.bounds)
        if self.name in SIMPLE:
            return Fixed(problem, SIMPLE[self.name](family))
        if self.name == "fixed":
            return Fixed(problem, RulePolicy(family, AmongRule(family, 1, False), np.ones(1)))
        if self.prior not in (None, ("shrink", family.conjugate)):
            return EmpiricalBayes(problem, *self.prior or (), **self.options)
        if not rule.has_plugin:
            rule = LinearRule.build(family, "shrink", problem.units)
        stein = {"criterion" if rule.prior else "tau2": "sure"} if self.name == "sure" else {}
        return Plugin(problem, rule, self.prior is None, **self.options, **stein)


def comparators(family: Family) -> list[str]:
    """The names that `Method.named` takes for a family."""
    priors = [name for name, prior in _NAMED_PRIORS.items() if (family.name, *prior) in PRIORS]
    return [*family.methods, *priors, *SIMPLE]

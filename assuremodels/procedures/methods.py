"""The methods that users ask for by name: checking the request, and building its procedure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from assuremodels._tools import arguments
from assuremodels.data import numbers
from assuremodels.errors import FormulaError
from assuremodels.families import Family
from assuremodels.priors import Prior, conjugate_of, priors_for
from assuremodels.procedures.checked import Checked
from assuremodels.procedures.choosing import METHODS, Bayes, Fixed, Objective, Tuned
from assuremodels.procedures.constrained import Constrained
from assuremodels.procedures.policy import GivenPolicy, NaivePolicy, SignificancePolicy
from assuremodels.procedures.priced import TunedAtPrice
from assuremodels.procedures.problem import Problem
from assuremodels.rules import RULES, AmongRule, Bounds, RuleClass, ShrinkRule

_TEST = re.compile(r"p<(\d*\.?\d+(?:e-\d+)?)")  # a significance test's name, such as "p<0.05"
# The error for each option of a prior's fit, when it is given to a prior that lacks it.
_MISPLACED = {
    "tau2": "tau2= chooses the variance estimator of the normal prior, so it needs shrink() with "
    'method="plugin" or prior="normal".',
    "grid": 'grid= places the atoms of prior="npmle", and of no other prior.',
}


# The rule terms that name a procedure and not a class of rules. Their comparators use `shrink`.
METHOD_TERMS: dict[str, type[Bayes]] = {"auto": Checked}


def rule_terms() -> dict[str, type[RuleClass]]:
    """Every rule term that a formula may have, and the class of rules that goes with it.

    A *rule term* is the call, such as shrink(se), that names the kind of rule. One that names a
    method, as auto does, is paired with the class `shrink`.
    """
    return RULES | dict.fromkeys(METHOD_TERMS, ShrinkRule)


def simple_name(text: str) -> str | None:
    """The standard spelling of "naive" or of a test such as "p<0.05". None for any other text.

    These rules need no fitting. A test's level must lie between 0 and 1.
    """
    if not (test := _TEST.fullmatch(text := text.replace(" ", ""))):
        return text if text == "naive" else None
    if not 0 < float(test[1]) < 1:
        raise ValueError(f'{text!r} needs a level between 0 and 1, as in "p<0.05".')
    return f"p<{float(test[1])!r}"


@dataclass(frozen=True, eq=False)
class MethodSpec:
    """Which method chooses the rule, and with what settings, as plain values that can be saved.

    Attributes
    ----------
    name
        A method of `Assure.fit`, a `simple_name`, a prior's name, or "fixed" for given thresholds.
    prior, options
        For empirical Bayes by a named prior, its class; and the keywords for any prior's fit.
    bandwidth, bounds
        For a search, the user's bandwidth and box for the parameters, if given.
    """

    name: str
    prior: type[Prior] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    bandwidth: float | None = None
    bounds: Bounds | None = None

    @classmethod
    def named(cls, name: str, family: Family) -> "MethodSpec":
        """The method, prior or simple rule called `name`, with its default settings."""
        if simple := simple_name(name):
            return cls(simple)
        priors = priors_for(family)
        if name not in (known := [*family.methods, *priors, "naive", "p<0.05"]):
            raise ValueError(
                f'{name!r} is not a rule for family="{family.name}". Use one of {known}.'
            )
        return cls(name, priors.get(name))

    @classmethod
    def for_fit(
        cls,
        name: Any,
        problem: Problem,
        names: Sequence[str],
        bandwidth: Any,
        bounds: Any,
        tau2: Any,
    ) -> "MethodSpec":
        """The method that the arguments of `Assure.fit` ask for, refusing any that do not apply.

        `names` are the parameters' names, against which `bounds` is read.
        """
        family, rule = problem.family, problem.rule
        if own := problem.own_method:
            tuning = any(value is not None for value in (bandwidth, bounds, tau2))
            if tuning or name not in ("assure", own):
                raise FormulaError(
                    f"{own}() chooses its own method, so fit() takes no method, bandwidth, "
                    'bounds or tau2. To see another beside it, use compare("stable"), or to fit '
                    "that one, shrink()."
                )
            return cls.named(own, family)
        if not isinstance(name, str) or name not in family.methods:
            raise FormulaError(
                f'method={name!r} does not apply to family="{family.name}". '
                f"Use one of {list(family.methods)}."
                + " auto is a rule term: write auto(se) in the formula."
                * (str(name) == "auto")
            )
        options = prior_options(
            (rule.prior or conjugate_of(family)) if name == "plugin" else Prior, tau2
        )
        if name not in METHODS and not rule.has_plugin:
            suited = (
                k for k, v in rule_terms().items() if v.has_plugin and family.is_among(v.families)
            )
            raise FormulaError(
                f'method="{name}" estimates the prior behind '
                f"{' or '.join(f'{term}()' for term in suited)}, and this class has none. "
                'Use that rule term, or method="assure" or "stable".'
            )
        if bounds is not None and name not in METHODS:
            raise FormulaError(f'"{name}" does not search, so bounds= does not apply.')
        if bounds is not None and not rule.takes_bounds:
            raise FormulaError("Weights already lie between 0 and 1, so bounds= does not apply.")
        region = None if bounds is None else arguments.box(bounds, names)
        return cls(name, None, options, bandwidth_for(bandwidth, family, name), region)

    @property
    def tunes(self) -> bool:
        """Whether this method searches a class for the highest estimate of welfare."""
        return self.name in METHODS

    @property
    def when_binding(self) -> str:
        """The name of the method that runs where a limit binds.

        A search then uses the "stable" objective, a less noisy variant of ASSURE's, unless the user
        gave a bandwidth.
        """
        return "stable" if self.tunes and not self.bandwidth else self.name

    def uses_given_thresholds(self, problem: Problem) -> bool:
        """Whether the thresholds are the user's, and so may have been fitted to these estimates.

        Welfare then is checked for overfitting, by swapping thresholds between similar units (see
        `inference.given`). Thresholds that are built from an estimated standard error do not count,
        since they cannot be swapped between units.
        """
        given = self.name == "fixed" or (self.tunes and isinstance(problem.rule, AmongRule))
        return given and "candidates" not in problem.units.noise.moving

    def build(self, problem: Problem) -> Constrained:
        """The procedure that carries out this method on `problem`, wrapped to meet its limits.

        A search gets a second procedure, to run where a limit on number or spend binds. A *plug-in*
        is empirical Bayes with the prior whose rules make up the class.
        """
        family, rule = problem.family, problem.rule
        if self.tunes:
            tuned = Tuned(problem, Objective(self.name, self.bandwidth), self.bounds)
            if not problem.constraint.sums:
                return Constrained(tuned)
            binding = Objective(self.when_binding, self.bandwidth)
            return Constrained(tuned, TunedAtPrice(tuned, binding).in_order)
        if test := _TEST.fullmatch(self.name):
            return Constrained(Fixed(problem, SignificancePolicy(family, float(test[1]))))
        if policy := {"naive": NaivePolicy, "fixed": GivenPolicy}.get(self.name):
            return Constrained(Fixed(problem, policy(family)))
        if self.prior and self.prior is not conjugate_of(family):
            free = METHOD_TERMS.get(self.name, Bayes)(problem, self.prior, self.options)
            return Constrained(free, free.retuned)
        # What is left is a plug-in, which is reported in `shrink` if the class cannot hold it.
        if not rule.has_plugin or (self.prior and rule.prior):
            rule = ShrinkRule.build(family, problem.units)
        kind = rule.prior or conjugate_of(family)
        options = self.options | kind.presets.get(self.name, {})
        return Constrained(Bayes(problem, kind, options, rule, self.prior is None))


def bandwidth_for(value: Any, family: Family, method: str = "assure") -> float | None:
    """The user's `bandwidth=` as a checked number, or None. A method without one refuses it."""
    if value is None:
        return None
    if method not in METHODS:
        raise FormulaError(
            f'method="{method}" has no bandwidth for family="{family.name}". Leave bandwidth= out.'
        )
    if method == "assure":
        family.check_bandwidth()
    return arguments.bandwidth(value)


def prior_options(kind: Any, tau2: Any, grid: Any = None) -> dict[str, Any]:
    """The user's `tau2=` and `grid=` as keywords for fitting this `kind` of prior.

    An option that the prior does not have is refused.
    """
    given = {name: value for name, value in (("tau2", tau2), ("grid", grid)) if value is not None}
    for name in given:
        if name not in kind.options:
            raise FormulaError(_MISPLACED[name])
    if grid is not None and not isinstance(grid, Integral):
        given["grid"] = numbers(grid, "grid")
    return given

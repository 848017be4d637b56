"""From a model's data to the decision problem that they pose, with every check on the way."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from assuremodels.constraints import constraint_for, limit_options, row_faults
from assuremodels.data import COMMON_OPTIONS, ModelData, Units, checks, with_views
from assuremodels.data.halves import check_halves
from assuremodels.errors import FormulaError
from assuremodels.evidence import EVIDENCE, with_evidence
from assuremodels.families import Family, check_model, check_thresholds
from assuremodels.procedures.methods import METHOD_TERMS, MethodSpec, rule_terms, simple_name
from assuremodels.procedures.problem import Problem
from assuremodels.rules import AmongRule, Rule, RuleClass, UserRule


def options_for(family: Family) -> dict[str, str]:
    """The options that a model of this `family` may have after the bar, and what each holds.

    They are those, such as `cost=` and `top=`, that follow the vertical bar in a formula.
    """
    return COMMON_OPTIONS | limit_options() | family.options


def check_rows(units: Units, data: ModelData, index: pd.Index, family: Family) -> None:
    """Refuse fitted or new `units` with a value that is invalid for the family or the limits.

    `data` is the fitted model's, and `index` labels the units' rows in messages.
    """
    checks.check_rows(units, data.labels, index, row_faults(data, family, units))


def _with_views(data: ModelData, scope: Mapping[str, Any] | None = None) -> ModelData:
    """The data, able to give a rule's inputs at other values of the standard errors.

    Where those are estimated, the unbiased estimate of welfare asks what each threshold would have
    been at such values, which are called *views*. Otherwise the data are returned as they are.
    `scope` holds the caller's variables.
    """
    return data if data.units.noise.seen is None else with_views(data, scope)


def pose(
    data: ModelData, family: Family, user: Rule | None = None, members: Any = None
) -> tuple[ModelData, Problem]:
    """Check a new model's data, and return them as they are fitted, with the problem they pose.

    Other evidence on the units, such as a second outcome, becomes covariates, and the family learns
    what it needs about the noise, before the checks on the sample as a whole. `user` is the user's
    own class of rules, and `members` what ensemble() mixes.
    """
    family, name = family.for_noise(data.units.noise), data.rule_term
    if members is not None and name != "ensemble":
        raise FormulaError("members= lists what ensemble() mixes, and no other rule takes it.")
    if user is not None and name != user.name:
        raise FormulaError(f"rule= was given, so the rule term must be {user.name}().")
    kind = rule_terms()[name] if user is None else UserRule
    if not family.is_among(kind.families):
        known = ", ".join(f"{k}()" for k, v in rule_terms().items() if family.is_among(v.families))
        raise FormulaError(f'{name}() does not apply to family="{family.name}". Use {known}.')
    if family.needs_scale and "scale" not in data.recipe.roles:
        raise FormulaError(f"{name}() needs the {family.scale_name}, as in {name}(column).")
    check_rows(data.units, data, data.table.index, family)
    if data.recipe.evidence:
        data = with_evidence(data, family, EVIDENCE)
    data = _with_views(replace(data, units=family.prepared(data.units)))
    units, labels = data.units, data.labels
    check_model(units, labels, data.table.index, family, data.check_noise)
    checks.check_determined(units, labels, data.convex, shrunk=name in METHOD_TERMS)
    rule = kind.build(family, units, convex=data.convex, members=members, rule=user)
    if not (count := len(rule.param_names(labels))):
        raise FormulaError("The rule has no coefficients. Keep the intercept or add a covariate.")
    checks.check_enough(len(units), count * rule.has_plugin)
    problem = problem_of(data, family, rule)
    check_halves(units, problem.blocks, labels)
    return data, problem


def problem_of(data: ModelData, family: Family, rule: RuleClass) -> Problem:
    """Bundle `data`'s units, their limits and the class `rule` as the problem that methods solve.

    Nothing is checked: the data have been validated already, or come from a saved file. A rule term
    such as auto(), which names a method, is recorded as the problem's `own_method`.
    """
    own_method = data.rule_term if data.rule_term in METHOD_TERMS and rule.has_plugin else None
    return Problem(family, data.units, rule, constraint_for(data, family), own_method)


def fixed_at(
    data: ModelData, problem: Problem, thresholds: Any, scope: Mapping[str, Any]
) -> tuple[ModelData, Problem, MethodSpec]:
    """The data, problem and method with which to evaluate a rule that the user has fixed.

    `thresholds` is the name of a simple rule such as "naive", or anything that
    `ModelData.with_thresholds` takes. A column of the data wins over a rule of the same name.
    """
    named = isinstance(thresholds, str) and not data.has_column(thresholds)
    if named and (name := simple_name(thresholds)):
        return data, problem, MethodSpec(name)
    data, rule = _with_views(data.with_thresholds(thresholds, scope), scope), problem.rule
    check_thresholds(data.units, data.labels, problem.family, data.check_noise)
    rule = AmongRule.build(problem.family, data.units) if isinstance(rule, AmongRule) else rule
    return data, replace(problem.on(data.units), rule=rule), MethodSpec("fixed")

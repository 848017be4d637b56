"""Read and check a model's data, from a formula or from a recipe that arrays gave."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import DataError, FormulaError
from assuremodels.families import Family
from assuremodels.formula import checks
from assuremodels.formula.columns import (
    Table,
    as_frame,
    detached,
    names_in,
)
from assuremodels.formula.evaluator import Evaluator
from assuremodels.formula.expressions import Expression
from assuremodels.formula.labels import Labels
from assuremodels.formula.recipe import (
    Reader,
    Recipe,
    column_names,
    complete_rows,
    fetch,
)
from assuremodels.formula.sample import Sample, constants_in, is_ranked
from assuremodels.formula.syntax import parse, quoting_hint


def build(
    recipe: Recipe,
    frame: pd.DataFrame,
    family: Family,
    *,
    formula: str | None,
    term: str,
    convex: bool,
    limits: dict[str, Expression],
    missing: str,
    check_noise: bool,
    scope: Mapping[str, Any],
) -> Sample:
    """Read and check the data. Formulas and arrays both end here."""
    if missing not in ("drop", "raise"):
        raise DataError(f'missing={missing!r} is unknown. Use "drop" or "raise".')
    if not isinstance(check_noise, bool | np.bool_):
        raise DataError(f"check_noise={check_noise!r} must be True or False.")
    checks.check_request(recipe, family, term, limits)
    expressions = [*recipe.expressions(), *limits.values()]
    table, used = complete_rows(expressions, frame, scope, drop=missing == "drop")
    if used.sum() < 2:
        gaps = {k: fetch(k, frame, scope).isna().sum() for k in column_names(expressions)}
        worst = max(gaps, key=gaps.__getitem__)
        cause = f" '{worst}' is missing in {gaps[worst]:,} of them." if gaps[worst] else ""
        raise DataError(
            f"A fit needs at least 2 complete rows, and has {used.sum()} of the data's "
            f"{len(used):,} rows.{cause}"
        )
    limit = None
    for name, expression in limits.items():
        value = Evaluator(expression, scope)(Table(table.index, table.columns))
        limit = checks.read_limit(name, value, len(table.index))
    reader = Reader(recipe, scope)
    units = reader(table)
    names = {role: expression.label for role, expression in recipe.roles.items()}
    labels = Labels(
        formula=formula,
        estimate=names["y"],
        scale=names.get("scale", ""),
        covariates=reader.covariates,
        cost=names["cost"],
        weights=names.get("weight"),
        cluster=names.get("cluster"),
        spend=names.get("spend"),
        candidates=tuple(expression.label for expression in recipe.candidates or ()),
        constants=constants_in(expressions),
    )
    checks.check_rows(units, labels, table.index, family, is_ranked(limit))
    checks.check_model(units, labels, table.index, family, check_noise)
    checks.check_sample(units, labels, term, convex)
    described = units, labels, frame.index, used, term, convex, limit, family
    return Sample(*described, recipe, table, frame, reader, bool(check_noise))


def from_formula(
    formula: str,
    data: Any,
    family: Family,
    *,
    terms: Sequence[str],
    missing: str = "drop",
    check_noise: bool = True,
    scope: Mapping[str, Any],
) -> Sample:
    """The sample that `formula` describes. `terms` names the rule terms."""
    frame = as_frame(data)
    known = names_in(frame)

    def bind(text: str) -> Expression:
        return Expression.bind(text, known, scope, len(frame))

    try:
        parsed = parse(formula, terms)
        options = {"cost": "0"} | parsed.options
        limits = {name: bind(options.pop(name)) for name in checks.LIMITS if name in options}
        roles = {"y": parsed.estimate, "scale": parsed.scale} | {
            "weight" if name == "weights" else name: text for name, text in options.items()
        }
        factors = dict.fromkeys(code for term in parsed.covariates for code in term)
        recipe = Recipe(
            {role: bind(text) for role, text in roles.items() if text is not None},
            tuple(map(bind, parsed.candidates)),
            tuple(map(bind, factors)),
            parsed.covariates or ((),) * (parsed.term == "among"),
            tuple(dict.fromkeys(code for term in parsed.covariates if term[1:] for code in term)),
        )
        sample = build(
            recipe,
            frame,
            family,
            formula=formula,
            term=parsed.term,
            convex=parsed.convex,
            limits=limits,
            missing=missing,
            check_noise=check_noise,
            scope=scope,
        )
    except FormulaError as error:
        hint = quoting_hint(str(formula), known)
        raise FormulaError(f"{error}{hint}") from error.__cause__
    return replace(sample, _frame=detached(frame, data, sample._table.columns))

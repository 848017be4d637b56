"""Build a model's data from a formula and a data frame, or from a recipe that arrays gave."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import checks
from assuremodels.data.columns import Table, as_frame, detached, is_single, names_in
from assuremodels.data.evaluator import Evaluator
from assuremodels.data.expressions import Expression, constants_in
from assuremodels.data.model_data import ModelData
from assuremodels.data.recipe import Reader, Recipe, column_names, complete_rows, fetch
from assuremodels.data.rows.attach import with_rows
from assuremodels.data.rows.measured import Measured
from assuremodels.data.syntax import IN_TOTAL, LABELS, SETTING, parse, quoting_hint
from assuremodels.data.units import Labels
from assuremodels.data.unmeasured import unmeasured
from assuremodels.errors import DataError, FormulaError


def build(
    recipe: Recipe,
    frame: pd.DataFrame,
    options: Mapping[str, str],
    scope: Mapping[str, Any],
    formula: str | None,
    rule_term: str,
    convex: bool,
    missing: str = "drop",
    check_noise: bool = True,
) -> ModelData:
    """Evaluate `recipe` on the complete rows of `frame`. Formulas and arrays both end here.

    A recipe holds the expression for each of a model's inputs, and the result is the model's data.
    A *limit* is an option such as top= or budget=. `options` says what each option holds, and
    `scope` has the caller's variables. A limit whose value is one number becomes an entry of
    `ModelData.settings`, and any other stays a column. With ``missing="raise"`` an incomplete row
    is an error. The remaining arguments are only recorded.
    """
    if missing not in ("drop", "raise"):
        raise DataError(f'missing={missing!r} is unknown. Use "drop" or "raise".')
    if not isinstance(check_noise, bool | np.bool_):
        raise DataError(f"check_noise={check_noise!r} must be True or False.")
    expressions = recipe.expressions()
    single = {
        k: e for k, e in recipe.roles.items() if options.get(k.removesuffix(IN_TOTAL)) == SETTING
    }
    checks.check_recipe(_without(recipe, single), rule_term)
    table, used = complete_rows(expressions, frame, scope, drop=missing == "drop")
    if used.sum() < 2:
        gaps = {k: fetch(k, frame, scope).isna().sum() for k in column_names(expressions)}
        worst = max(gaps, key=gaps.__getitem__)
        cause = f" '{worst}' is missing in {gaps[worst]:,} of them." if gaps[worst] else ""
        raise DataError(
            f"A fit needs at least 2 complete rows, and has {used.sum()} of the data's "
            f"{len(used):,} rows.{cause}"
        )
    rows = Table(table.index, table.columns)  # a limit such as t.sum() sees the rows used alone
    values = {k: Evaluator(e, scope)(rows) for k, e in single.items()}
    settings = {k: checks.read_setting(k, v) for k, v in values.items() if is_single(v)}
    roles = (recipe := _without(recipe, settings)).roles
    recipe = replace(recipe, grouping=tuple(k for k in roles if options.get(k) == LABELS))
    recipe.check_independent()
    reader = Reader(recipe, scope)
    units, names = reader(table), {role: expression.label for role, expression in roles.items()}
    labels = Labels(
        formula=formula,
        estimate=names["y"],
        scale=names.get("scale", ""),
        covariates=reader.covariates,
        cost=names["cost"],
        weights=names.get("weights"),
        cluster=names.get("cluster"),
        candidates=tuple(expression.label for expression in recipe.candidates or ()),
        constants=constants_in(expressions),
        options={role: names[role] for role in units.option_columns},
    )
    return ModelData(
        units,
        labels,
        frame.index,
        used,
        rule_term,
        convex,
        settings,
        bool(check_noise),
        recipe,
        table,
        frame,
        reader,
        groups=reader.group_labels(table, units) if labels.group is not None else None,
        unmeasured=None if used.all() else unmeasured(recipe, reader, table),
    )


def _without(recipe: Recipe, names: Collection[str]) -> Recipe:
    """A copy of `recipe` that does not read the inputs in `names` as columns.

    They are options such as top=, which may be one number and not a value for each unit.
    """
    return replace(recipe, roles={k: e for k, e in recipe.roles.items() if k not in names})


def from_formula(
    formula: str,
    data: Any,
    rule_terms: Sequence[str],
    options: Mapping[str, str],
    scope: Mapping[str, Any],
    sources: Mapping[str, Any],
    **reading: Any,
) -> ModelData:
    """Parse `formula` and evaluate it on `data`, looking up other names in the caller's `scope`.

    The formula may use the given `rule_terms`, `options` and `sources` of other evidence, which are
    classes by name. `reading` holds ``missing`` and ``check_noise``, for `build`. If `data` is an
    `Estimates`, the units also get what was measured of their noise from its rows.
    """
    frame = as_frame(data)
    known = names_in(frame)

    def bind(text: str) -> Expression:
        """The expression `text`, with its names resolved as columns or the caller's variables."""
        return Expression.bind(text, known, scope, len(frame))

    try:
        parsed = parse(formula, rule_terms, options, sources)
        roles = {"y": parsed.estimate, "scale": parsed.scale, "cost": "0"} | parsed.options
        if isinstance(data, Measured) and "df" in roles:
            raise FormulaError(
                f"df={roles['df']} has no effect on an Estimates, whose rows say more than degrees "
                "of freedom do. Leave it out."
            )
        products = parsed.covariates
        recipe = Recipe(
            {role: bind(text) for role, text in roles.items() if text is not None},
            tuple(map(bind, parsed.candidates)),
            tuple(map(bind, dict.fromkeys(code for codes in products for code in codes))),
            products or ((),) * (parsed.rule_term == "among"),
            interacting=tuple(dict.fromkeys(c for codes in products if codes[1:] for c in codes)),
        )
        for label, name in parsed.evidence.items():
            recipe = sources[name].added_to(recipe, label, bind)
        built = build(
            recipe, frame, options, scope, formula, parsed.rule_term, parsed.convex, **reading
        )
    except FormulaError as error:
        raise FormulaError(f"{error}{quoting_hint(str(formula), known)}") from error.__cause__
    built = replace(built, frame=detached(frame, data, built.table.columns))
    if not isinstance(data, Measured):
        return built
    assert built.reader is not None
    units = with_rows(built.units, data, built.used, built.table, built.reader, [])
    return replace(built, units=units)

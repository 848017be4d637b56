"""A model's data: the units, their names and rows, and how to read more rows like them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import DataError, FormulaError
from assuremodels.families import FAMILIES, Family
from assuremodels.formula import checks, storage
from assuremodels.formula.columns import (
    Table,
    as_frame,
    as_series,
    floats,
    is_single,
    on_rows,
    refuse,
    tidy,
)
from assuremodels.formula.expressions import Evaluator, Expression, no_column
from assuremodels.formula.labels import Labels
from assuremodels.formula.recipe import (
    Reader,
    Recipe,
    column_names,
    complete_rows,
    fetch,
    read_numbers,
)
from assuremodels.formula.syntax import parse, quoting_hint
from assuremodels.units import Bools, Floats, Units

_PROBES = 4  # fitted rows that are read again, one at a time, before the first prediction
_PROBE_TOLERANCE = 1e-8  # as a fraction of the largest value among those rows


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """The data of one model.

    Attributes
    ----------
    units
        The rows used.
    labels
        The user's names.
    index
        Every row of the data, dropped ones too.
    used
        Whether each entry of `index` is among the units.
    term
        The rule term's name.
    convex
        Whether `among` mixes its candidates.
    limit
        ("top", rows), ("at_most", rows), ("budget", total) or None.
    family
        The observations' family, and the side that is selected.
    check_noise
        False if the user turned off the tests that hold the estimates against their noise.
    """

    units: Units
    labels: Labels
    index: pd.Index
    used: Bools
    term: str
    convex: bool
    limit: tuple[str, float] | None
    family: Family
    _recipe: Recipe
    _table: Table  # the columns that the recipe reads, on the rows used
    _frame: pd.DataFrame  # the user's other columns, which are never saved
    _reader: Reader | None = None  # one that has seen the rows used
    check_noise: bool = True
    _checked: list[Reader] = field(default_factory=list, init=False)  # and has passed the probes

    def __repr__(self) -> str:
        return f"<Sample of {len(self.units):,} units: {self.labels.formula or self.term}>"

    def new_rows(
        self, new: Any, scope: Mapping[str, Any], need_estimate: bool
    ) -> tuple[Units, pd.Index, Bools]:
        """The units of the complete rows of `new`, the index of all, and which are complete.

        Without `need_estimate`, y is NaN. Weights and spend are read only under a constraint.
        """
        if self._recipe.candidates is None:
            raise DataError(
                "These thresholds were given as values, so they say nothing about new rows. "
                "Give them as a column's name or an expression."
            )
        skip = ["cluster"] + ["y"] * (not need_estimate) + ["weight", "spend"] * (not self.limit)
        expressions = self._recipe.expressions(skip)
        if isinstance(new, np.ndarray) and not new.dtype.names:
            raise DataError(
                f"Give a data frame or a dict with the columns {column_names(expressions)}."
            )
        frame = as_frame(new)
        for name in column_names(expressions):
            if name not in frame.columns:
                frame[name] = self._default(name, frame)
        table, complete = complete_rows(expressions, frame, {})
        if not complete.any():
            return replace(self.units.take(slice(0)), cluster=None), frame.index, complete
        units = self._new_reader(scope)(table, skip)
        checks.check_rows(units, self.labels, table.index, self.family, _is_ranked(self.limit))
        return units, frame.index, complete

    def _default(self, name: str, frame: pd.DataFrame) -> float:
        """An array that held a constant cost or an intercept need not be given again."""
        optional = self.labels.formula is None and name in (
            self.labels.cost,
            *self.labels.covariates,
        )
        if optional:
            values = floats(self._table.columns[name], name, self._table.index)
            if np.ptp(values) == 0:
                return values[0]
        hint = ' Thresholds need no estimate: use which="threshold".' * (
            name == self.labels.estimate
        )
        raise DataError(no_column(name, frame.columns) + hint)

    def _new_reader(self, scope: Mapping[str, Any]) -> Reader:
        """A reader that is known to give fitted rows their fitted values."""
        if not self._checked:
            unread = ["cluster"] + ["weight", "spend"] * (not self.limit)
            reader = self._reader
            if reader is None:
                reader = Reader(self._recipe, scope)
                reader(self._table, unread)
            if not all(e.is_plain for e in self._recipe.expressions(unread)):
                self._probe(reader, unread)
            self._checked.append(reader)
        return self._checked[0]

    def _probe(self, reader: Reader, skip: list[str]) -> None:
        advice = (
            "Either it depends on other rows or other data, as ranks and df.x do (make it a column "
            "of the data), or a function that it calls has changed since the fit."
        )
        rows = np.linspace(0, len(self.units) - 1, _PROBES).astype(np.intp)
        try:
            again = [reader(self._table.take(slice(i, i + 1)), skip) for i in rows]
        except (DataError, FormulaError) as error:
            raise FormulaError(f"A term cannot be applied to new rows. {advice} {error}") from error
        fitted = checks.named_columns(self.units.take(rows), self.labels, skip)
        probes = [checks.named_columns(units, self.labels, skip) for units in again]
        for j, (name, values) in enumerate(fitted):
            slack = _PROBE_TOLERANCE * np.abs(values[np.isfinite(values)]).max(initial=0)
            if not np.allclose([probe[j][1][0] for probe in probes], values, 0, slack):
                raise FormulaError(f"{name} cannot be applied to new rows. {advice}")

    def has_column(self, name: str) -> bool:
        """Whether the data has a column of this name."""
        return name in self._table.columns or name in self._frame.columns

    def with_thresholds(self, thresholds: Any, scope: Mapping[str, Any]) -> "Sample":
        """The same units, with `thresholds` as their only candidate.

        They are a number, one value for each row of the data or each row used, a column's name
        or an expression.
        """
        table, candidates = self._table, None
        if is_single(thresholds):
            expression = self._threshold_expression(thresholds, scope)
            candidates, label = (expression,), expression.label
            replace(self._recipe, candidates=candidates).check_independent()
            extra = [name for name in expression.columns if name not in table.columns]
            added = {name: tidy(fetch(name, self._frame, scope)[self.used]) for name in extra}
            table = Table(table.index, table.columns | added)
            for name in expression.required:
                _check_present(table.columns[name], name, table.index)
            source = Evaluator(expression, scope)
            _check_not_decisions(source(table))
            values = read_numbers(source, table)
        else:
            label = "thresholds"
            values = self._threshold_values(thresholds, label)
        units = replace(self.units, candidates=values[:, None].copy())
        constants = self.labels.constants | _constants(candidates or ())
        labels = replace(self.labels, candidates=(label,), constants=constants)
        checks.check_thresholds(units, labels, self.family, self.check_noise)
        recipe = replace(self._recipe, candidates=candidates)
        return replace(self, units=units, labels=labels, _recipe=recipe, _table=table, _reader=None)

    def _threshold_expression(self, thresholds: Any, scope: Mapping[str, Any]) -> Expression:
        if not isinstance(thresholds, str):
            return Expression.constant(thresholds)
        known = dict.fromkeys([*self._table.columns, *self._frame.columns])
        if thresholds in known:
            return Expression.column(thresholds)
        try:
            return Expression.bind(" ".join(thresholds.splitlines()), known, scope, len(self.index))
        except FormulaError as error:
            saved = " A saved model keeps only the columns it used." * self._frame.columns.empty
            raise FormulaError(f"{error}{quoting_hint(thresholds, known)}{saved}") from None

    def _threshold_values(self, thresholds: Any, label: str) -> Floats:
        if len(as_series(thresholds, label)) == len(self.units):
            column = on_rows(thresholds, label, self._table.index)
        else:
            column = on_rows(thresholds, label, self.index)[self.used]
        _check_not_decisions(column)
        values = floats(tidy(column), label, column.index)
        _check_present(values, label, column.index)
        return values

    def state(self) -> dict[str, Any]:
        """Plain arrays and built-ins, holding only the columns that the model used."""
        return {
            "units": dict(vars(self.units)),
            "labels": {f.name: getattr(self.labels, f.name) for f in fields(Labels)},
            "index": storage.pack_index(self.index),
            "used": self.used,
            "term": self.term,
            "convex": self.convex,
            "limit": self.limit,
            "check_noise": self.check_noise,
            "family": (self.family.name, self.family.below),
            "recipe": self._recipe.state(),
            "columns": [
                (k, storage.pack_column(column)) for k, column in self._table.columns.items()
            ],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Sample":
        """The inverse of `state`. It runs none of the formula's code."""
        index, used = storage.unpack_index(state["index"]), state["used"]
        columns = {name: storage.unpack(column) for name, column in state["columns"]}
        for name, column in columns.items():
            if isinstance(column, np.ndarray) and column.dtype.kind not in "bif":
                columns[name] = pd.array(column)
        family, below = state["family"]
        return cls(
            Units(**state["units"]),
            Labels(**state["labels"]),
            index,
            used,
            state["term"],
            state["convex"],
            state["limit"],
            FAMILIES[family](below=below),
            Recipe.from_state(state["recipe"]),
            Table(index if used.all() else index[used], columns),
            pd.DataFrame(index=index),
            check_noise=state.get("check_noise", True),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample.from_state, (self.state(),)


def _check_present(column: Any, name: str, index: pd.Index) -> None:
    if (absent := np.asarray(pd.isna(column))).any():
        remedy = "Every row used needs a threshold; np.inf and -np.inf are allowed."
        refuse(name, "is missing", remedy, absent, column, index)


def _check_not_decisions(values: Any) -> None:
    if pd.api.types.infer_dtype(np.ravel(values)) == "boolean":
        raise DataError(
            "These are decisions, True or False, and a rule is scored by its thresholds. Give "
            "those, or np.where(chosen, -np.inf, np.inf) for a choice that ignored the estimates."
        )


def _is_ranked(limit: tuple[str, float] | None) -> bool:
    return limit is not None and limit[0] == "top"


def _constants(expressions: Sequence[Expression]) -> dict[str, float]:
    values = {name: value for e in expressions for name, value in e.values.items()}
    return {k: float(v) for k, v in values.items() if isinstance(v, Real) and k != "_value"}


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
        limit = checks.read_limit(name, Evaluator(expression, scope)(table), len(table.index))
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
        constants=_constants(expressions),
    )
    checks.check_rows(units, labels, table.index, family, _is_ranked(limit))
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
    known = dict.fromkeys(frame.columns)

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
        )
        return build(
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

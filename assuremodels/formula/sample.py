"""A model's data: the units, their names and rows, and how to read more rows like them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import DataError, FormulaError
from assuremodels.families import FAMILIES, Family
from assuremodels.formula import batches, checks, storage
from assuremodels.formula.columns import (
    Table,
    as_frame,
    as_series,
    floats,
    is_single,
    marked_missing,
    names_in,
    on_rows,
    refuse,
    tidy,
)
from assuremodels.formula.design import as_column
from assuremodels.formula.evaluator import Evaluator
from assuremodels.formula.expressions import Expression, no_column
from assuremodels.formula.labels import Labels
from assuremodels.formula.recipe import (
    Reader,
    Recipe,
    column_names,
    complete_rows,
    fetch,
    rows_of,
)
from assuremodels.formula.saving import spare_table
from assuremodels.formula.syntax import quoting_hint
from assuremodels.units import Bools, Floats, Units

_NOT_FOR_NEW_ROWS = (
    "{} cannot be applied to new rows. Either it depends on other rows or other data, as ranks, "
    "lags and df.x do (make it a column of the data), or a function that it calls has changed "
    "since the fit."
)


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
    _checked: list[tuple[Reader, Table]] = field(default_factory=list, init=False)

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
            if name not in names_in(frame):
                frame[name] = self._default(name, frame)
        table, complete = complete_rows(expressions, frame, scope, literal=self._blank_labelled)
        if not complete.any():
            return replace(self.units.take(slice(0)), cluster=None), frame.index, complete
        reader, witnesses = self._new_reader(scope)
        fitted = self._table.columns
        table = Table(
            table.index, {k: batches.conformed(v, fitted[k]) for k, v in table.columns.items()}
        )
        units = reader(table, skip)
        for source in self._in_doubt(reader, skip):
            if not batches.mixes_well(source, source.expression.columns, witnesses, table):
                raise FormulaError(_NOT_FOR_NEW_ROWS.format(source.label))
        checks.check_rows(units, self.labels, table.index, self.family, is_ranked(self.limit))
        return units, frame.index, complete

    @cached_property
    def _blank_labelled(self) -> list[str]:
        """The columns in which blank text was fitted as a label, as a format 1 file's may be."""
        texts = {k: pd.Series(v) for k, v in self._table.columns.items() if v.dtype.kind == "O"}
        return [k for k, v in texts.items() if marked_missing(v).count() < v.count()]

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
        raise DataError(no_column(name, names_in(frame)) + hint)

    def _new_reader(self, scope: Mapping[str, Any]) -> tuple[Reader, Table]:
        """A reader that gives fitted rows their fitted values in any batch, and some such rows."""
        if not self._checked:
            skip = ["cluster"] + ["weight", "spend"] * (not self.limit)
            reader, table = self._reader or Reader(self._recipe, scope, True), self._table
            rows, fitted = np.zeros(0, np.intp), checks.named_columns(self.units, self.labels, skip)
            again = []
            try:
                if self._reader is None:
                    reader(Table(table.index, table.columns), skip)
                if any(
                    not s.is_elementwise or not s.expression.is_plain for s in reader.sources(skip)
                ):
                    columns = [*table.columns.values(), *(values for _, values in fitted)]
                    rows = batches.telling_rows(columns, len(self.units), batches.WITNESSES)
                    again = checks.named_columns(reader(table.take(rows), skip), self.labels, skip)
            except ValueError as error:  # which covers a change in the number of columns
                raise FormulaError(f"{_NOT_FOR_NEW_ROWS.format('A term')} {error}") from error
            for (name, values), (_, found) in zip(fitted, again, strict=False):
                if not batches.same(values[rows], found):
                    raise FormulaError(_NOT_FOR_NEW_ROWS.format(name))
            witnesses = table.take(rows)
            for source in self._in_doubt(reader, skip):
                if not batches.is_rowwise(source, source.expression.columns, witnesses):
                    raise FormulaError(_NOT_FOR_NEW_ROWS.format(source.label))
            self._checked.append((reader, witnesses))
        return self._checked[0]

    def _in_doubt(self, reader: Reader, skip: list[str]) -> list[Evaluator]:
        """The expressions whose value on a row may depend on the batch that it is in."""
        ordered = {k for k, v in self._table.columns.items() if getattr(v, "ordered", False)}
        return [
            source
            for source in reader.sources(skip)
            if not source.is_elementwise
            or (not source.is_column and ordered.intersection(source.expression.columns))
        ]

    def has_column(self, name: str) -> bool:
        """Whether the data has a column of this name."""
        return name in self._table.columns or name in names_in(self._frame)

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
            given = {name: fetch(name, self._frame, scope) for name in extra}
            whole = Table(self.index, {name: tidy(column) for name, column in given.items()})
            table = table.with_columns(rows_of(whole, given, self.used))
            for name in expression.required:
                _check_present(table.columns[name], name, table.index)
            source = Evaluator(expression, scope)
            _check_not_decisions(value := source(table))
            values = floats(as_column(value, source, table), label, table.index)
        else:
            label = "thresholds"
            values = self._threshold_values(thresholds, label)
        units = replace(self.units, candidates=values[:, None].copy())
        constants = self.labels.constants | constants_in(candidates or ())
        labels = replace(self.labels, candidates=(label,), constants=constants)
        checks.check_thresholds(units, labels, self.family, self.check_noise)
        recipe = replace(self._recipe, candidates=candidates)
        return replace(self, units=units, labels=labels, _recipe=recipe, _table=table, _reader=None)

    def _threshold_expression(self, thresholds: Any, scope: Mapping[str, Any]) -> Expression:
        if not isinstance(thresholds, str):
            return Expression.constant(thresholds)
        known = dict.fromkeys([*self._table.columns, *names_in(self._frame)])
        if thresholds in known:
            return Expression.column(thresholds)
        try:
            return Expression.bind(" ".join(thresholds.splitlines()), known, scope, len(self.index))
        except FormulaError as error:
            loaded = self._reader is None and self._frame.columns.empty
            saved = " A saved model keeps only the columns it used." * loaded
            raise FormulaError(f"{error}{quoting_hint(thresholds, known)}{saved}") from None

    def _threshold_values(self, thresholds: Any, label: str) -> Floats:
        if len(as_series(thresholds, label)) == len(self.units):
            column = on_rows(thresholds, label, self._table.index)
        else:
            column = on_rows(thresholds, label, self.index)[self.used]
        _check_not_decisions(column)
        values = floats(tidy(marked_missing(column)), label, column.index)
        _check_present(values, label, column.index)
        return values

    def state(self) -> dict[str, Any]:
        """Plain arrays and built-ins, holding only the columns that the model used."""
        table = spare_table(self._table, self._recipe.expressions())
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
            "recipe": self._recipe.state(table),
            "columns": [(name, storage.pack(column)) for name, column in table.columns.items()],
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


def is_ranked(limit: tuple[str, float] | None) -> bool:
    """Whether the constraint is top=, under which a cost need not be given."""
    return limit is not None and limit[0] == "top"


def constants_in(expressions: Sequence[Expression]) -> dict[str, float]:
    """The numbers that the expressions take from the caller's variables."""
    values = {name: value for e in expressions for name, value in e.values.items()}
    return {k: float(v) for k, v in values.items() if isinstance(v, Real) and k != "_value"}

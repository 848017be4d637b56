"""A model's data: the units, their names and rows, and how to read more rows like them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import batches, checks
from assuremodels.data.columns import (
    Table,
    as_frame,
    as_series,
    floats,
    is_single,
    marked_missing,
    names_in,
    numbers,
    on_rows,
    refuse,
    tidy,
)
from assuremodels.data.evaluator import Evaluator, as_column
from assuremodels.data.expressions import Expression, constants_in, no_column
from assuremodels.data.recipe import Reader, Recipe, column_names, complete_rows, fetch, rows_of
from assuremodels.data.rows.attach import with_rows
from assuremodels.data.rows.measured import Measured
from assuremodels.data.syntax import quoting_hint
from assuremodels.data.units import Bools, Floats, Ints, Labels, Units
from assuremodels.errors import DataError, FormulaError

DECISIONS = (
    "A rule is scored by its thresholds, and a list of decisions by results.score(chosen). If 0 "
    "and 1 are the thresholds, subtract 1e-9 from them."
)
_NOT_FOR_NEW_ROWS = (
    "{} cannot be applied to new rows. Either it depends on other rows or other data, as ranks, "
    "lags and df.x do (make it a column of the data), or a function that it calls has changed "
    "since the fit."
)


@dataclass(frozen=True, eq=False, repr=False)
class ModelData:
    """The data of one model: its units, and the user's names and rows behind them."""

    units: Units  # the rows used
    labels: Labels  # the user's names
    index: pd.Index  # every row of the data, dropped ones too
    used: Bools  # whether each entry of `index` is among the units
    # The rule term's name, and whether `among` mixes its candidates.
    rule_term: str
    convex: bool
    settings: dict[str, float]  # the options that are one number
    # False if the user turned off the tests that hold the estimates against their noise.
    check_noise: bool
    recipe: Recipe
    table: Table  # the columns that the recipe reads, on the rows used
    frame: pd.DataFrame  # the user's other columns, which are never saved
    reader: Reader | None = None  # one that has seen the rows used
    groups: pd.Index | None = None  # the label of each group, in the order of `Noise.group`
    unmeasured: tuple[Ints, Units] | None = None  # the rows without an estimate, and what they hold
    # The fitted sources of other evidence, or None: an `evidence.Forecaster`, a later package's.
    forecaster: Any = None
    _checked: list[tuple[Reader, Table]] = field(default_factory=list, init=False)

    def on_rows(self, values: np.ndarray, name: str) -> pd.Series:
        """One value for each unit, as a Series that lines up with the user's data.

        Rows that the fit dropped are NaN, or False if the values are booleans.
        """
        return spread(values, self.used, self.index, name)

    def decisions(self, values: Any, name: str) -> Bools:
        """Whether each unit is selected, from `values` with a boolean, or 0 or 1, for each row.

        Messages call the list `name`.
        """
        remedy = "Give True or False for each row, as data.index.isin(labels) does."
        if is_single(values) or len(np.shape(values)) > 1:
            raise DataError(f"'{name}' is not a list of decisions. {remedy}")
        column = numbers(on_rows(values, name, self.index), name)[self.used]
        if (wrong := (column != 0) & (column != 1)).any():
            refuse(name, "is neither True nor False", remedy, wrong, column, self.table.index)
        return column == 1

    def new_rows(
        self, new: Any, scope: Mapping[str, Any], need_estimate: bool, need_weights: bool = False
    ) -> tuple[Units, pd.Index, Bools]:
        """Read `new` data as the fitted rows were read, for a prediction.

        Returns the units of its complete rows, the index of all its rows, and which are complete.
        `scope` has the caller's variables. The estimate and the weights are read only if needed,
        and are otherwise NaN and 1. An `Estimates` brings the noise measured from its rows, if the
        fitted one did. It raises if an expression's value on a row depends on the other rows.
        """
        if self.recipe.candidates is None:
            raise DataError(
                "These thresholds were given as values, so they say nothing about new rows. "
                "Give them as a column's name or an expression."
            )
        unread = ["cluster"] + ["weights"] * (not need_weights)
        has_rows = isinstance(new, Measured) and self.units.noise.rows is not None
        skip = unread + ["y"] * (not (need_estimate or has_rows or self._forecasts_read_estimate))
        expressions = self.recipe.expressions(skip)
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
            return self.units.take(slice(0)), frame.index, complete
        reader, sample = self._new_reader(scope, unread)
        columns = {k: batches.conformed(v, self.table.columns[k]) for k, v in table.columns.items()}
        table = Table(table.index, columns)
        units = reader(table, skip)
        for source in self._maybe_not_rowwise(reader, skip):
            if not batches.same_when_joined(source, source.expression.columns, sample, table):
                raise FormulaError(_NOT_FOR_NEW_ROWS.format(source.label))
        if has_rows:
            units = with_rows(units, new, complete, table, reader, skip)
        if self.forecaster:
            checks.check_rows(units, self._as_read()[1], table.index, self.forecaster.faults(units))
            units = self.forecaster.extended(units)
        return units, frame.index, complete

    @property
    def _forecasts_read_estimate(self) -> bool:
        """Whether a new row needs its estimate for its forecast, and so for its threshold.

        A *forecast* is a covariate that predicts a unit's mean from other evidence.
        """
        return bool(self.forecaster and self.forecaster.reads_estimate)

    def _as_read(self) -> tuple[Units, Labels]:
        """The units and labels with the formula's own covariates, and not the forecasts.

        *Forecasts* are predictions from other evidence, appended to x after the formula was read.
        They are cut off here so that freshly read rows can be checked against the fitted ones.
        """
        own = slice(self.units.x.shape[1] - len(self.forecaster.names if self.forecaster else ()))
        units = replace(self.units, x=self.units.x[:, own])
        return units, replace(self.labels, covariates=self.labels.covariates[own])

    @cached_property
    def _blank_labelled(self) -> list[str]:
        """The columns in which the fit took blank text for a label, as only format 1 files did.

        New rows must read those columns in the same way, where blank text would otherwise be
        missing.
        """
        texts = {k: pd.Series(v) for k, v in self.table.columns.items() if v.dtype.kind == "O"}
        return [k for k, v in texts.items() if marked_missing(v).count() < v.count()]

    def _default(self, name: str, frame: pd.DataFrame) -> float:
        """The value for a column `name` that the new rows in `frame` lack, or else an error.

        Only a model made from arrays has such defaults: a cost or a covariate that was constant in
        the fit, such as the intercept, need not be given again.
        """
        labels = self.labels
        if labels.formula is None and name in (labels.cost, *labels.covariates):
            values = floats(self.table.columns[name], name, self.table.index)
            if np.ptp(values) == 0:
                return values[0]
        hint = ' Thresholds need no estimate: use which="threshold".'
        if self.groups is not None:
            hint = " Under by=, each threshold depends on the rivals' estimates."
        elif self._forecasts_read_estimate:
            hint = " The forecast from other evidence is made with it."
        raise DataError(no_column(name, names_in(frame)) + hint * (name == labels.estimate))

    def _new_reader(self, scope: Mapping[str, Any], skip: list[str]) -> tuple[Reader, Table]:
        """A reader that turns new rows into units, and the fitted rows on which it was tested.

        A prediction is sound only if the reader gives a sample of the fitted rows their fitted
        values again, in any batch. That fails if a term reads other rows, or calls a function that
        has changed since the fit. A loaded model's reader first reads the fitted rows, to recover
        its categories and knots. The inputs named in `skip`, such as "cluster", are not read, and
        the result is cached.
        """
        if not self._checked:
            reader, table = self.reader or Reader(self.recipe, scope, True), self.table
            (units, labels), rows, again = self._as_read(), np.zeros(0, np.intp), []
            fitted = checks.named_columns(units, labels, skip)
            try:
                if self.reader is None:
                    reader(Table(table.index, table.columns), skip)
                if any(
                    not s.is_elementwise or not s.expression.is_plain for s in reader.sources(skip)
                ):
                    columns = [*table.columns.values(), *(values for _, values in fitted)]
                    rows = batches.sample_rows(columns, len(self.units), batches.REREAD)
                    unread = [*skip, *self.recipe.evidence_roles]  # which the units do not keep
                    again = checks.named_columns(reader(table.take(rows), unread), labels, skip)
            except ValueError as error:  # which covers a change in the number of columns
                raise FormulaError(f"{_NOT_FOR_NEW_ROWS.format('A term')} {error}") from error
            for (name, values), (_, found) in zip(fitted, again, strict=False):
                if not batches.same(values[rows], found):
                    raise FormulaError(_NOT_FOR_NEW_ROWS.format(name))
            sample = table.take(rows)
            for source in self._maybe_not_rowwise(reader, skip):
                if not batches.is_rowwise(source, source.expression.columns, sample):
                    raise FormulaError(_NOT_FOR_NEW_ROWS.format(source.label))
            self._checked.append((reader, sample))
        return self._checked[0]

    def _maybe_not_rowwise(self, reader: Reader, skip: list[str]) -> list[Evaluator]:
        """The expressions of `reader` whose value on a row may depend on the rest of its batch.

        These must be tested before a prediction. They are those not known to work row by row, and
        those that compute with ordered categories, whose order new data may lack. The inputs named
        in `skip`, such as "cluster", are left out.
        """
        ordered = {k for k, v in self.table.columns.items() if getattr(v, "ordered", False)}
        return [
            source
            for source in reader.sources(skip)
            if not source.is_elementwise
            or (not source.is_column and ordered.intersection(source.expression.columns))
        ]

    @property
    def has_cost(self) -> bool:
        """Whether the user gave a cost. With arrays, the one number 0 is the default."""
        written = re.search(r"[|,]\s*cost\s*=(?!=)", self.labels.formula or "")
        return bool(written or self.recipe.roles["cost"].columns or self.units.cost.any())

    def has_column(self, name: str) -> bool:
        """Whether the data have a column, or a level of their index, with this `name`."""
        return name in self.table.columns or name in names_in(self.frame)

    def with_thresholds(self, thresholds: Any, scope: Mapping[str, Any]) -> "ModelData":
        """These data with `thresholds` as their only candidate, for a rule that the user fixed.

        They are a number, one value for each row of the data or each row used, a column's name, or
        an expression that may use the caller's `scope`.
        """
        table, candidates, label = self.table, None, "thresholds"
        if is_single(thresholds):
            expression = self._threshold_expression(thresholds, scope)
            candidates, label = (expression,), expression.label
            replace(self.recipe, candidates=candidates).check_independent()
            extra = [name for name in expression.columns if name not in table.columns]
            given = {name: fetch(name, self.frame, scope) for name in extra}
            whole = Table(self.index, {name: tidy(column) for name, column in given.items()})
            table = table.with_columns(rows_of(whole, given, self.used))
            for name in expression.required:
                _check_present(table.columns[name], name, table.index)
            source = Evaluator(expression, scope)
            _check_not_decisions(value := source(table))
            values = floats(as_column(value, source, table), label, table.index)
        else:
            values = self._threshold_values(thresholds, label)
        units = replace(self.units, candidates=values[:, None].copy())
        constants = self.labels.constants | constants_in(candidates or ())
        labels = replace(self.labels, candidates=(label,), constants=constants)
        recipe = replace(self.recipe, candidates=candidates)
        return replace(self, units=units, labels=labels, recipe=recipe, table=table, reader=None)

    def _threshold_expression(self, thresholds: Any, scope: Mapping[str, Any]) -> Expression:
        """The expression for `thresholds` that are a number, a column's name or code."""
        if not isinstance(thresholds, str):
            return Expression.constant(thresholds)
        known = dict.fromkeys([*self.table.columns, *names_in(self.frame)])
        if thresholds in known:
            return Expression.column(thresholds)
        try:
            return Expression.bind(" ".join(thresholds.splitlines()), known, scope, len(self.index))
        except FormulaError as error:
            loaded = self.reader is None and self.frame.columns.empty
            saved = " A saved model keeps only the columns it used." * loaded
            raise FormulaError(f"{error}{quoting_hint(thresholds, known)}{saved}") from None

    def _threshold_values(self, thresholds: Any, label: str) -> Floats:
        """Each unit's threshold, from one value for each row used or for each row of the data."""
        if len(as_series(thresholds, label)) == len(self.units):
            column = on_rows(thresholds, label, self.table.index)
        else:
            column = on_rows(thresholds, label, self.index)[self.used]
        _check_not_decisions(column)
        values = floats(tidy(marked_missing(column)), label, column.index)
        _check_present(values, label, column.index)
        return values


def _check_present(column: Any, name: str, index: pd.Index) -> None:
    """Refuse missing values in a `column` that gives thresholds: it is too late to drop rows."""
    if (absent := np.asarray(pd.isna(column))).any():
        remedy = "Every row used needs a threshold; np.inf and -np.inf are allowed."
        refuse(name, "is missing", remedy, absent, column, index)


def _check_not_decisions(values: Any) -> None:
    """Refuse booleans as thresholds, since they are decisions given in the wrong place."""
    if pd.api.types.infer_dtype(np.ravel(values)) == "boolean":
        raise DataError(f"These are decisions, True or False. {DECISIONS}")


def spread(values: np.ndarray, used: Bools, index: pd.Index, name: str) -> pd.Series:
    """A Series on `index` with `values` on the rows `used`, and NaN or False elsewhere.

    It lines up results for the units with the user's data, some of whose rows the fit dropped.
    """
    full = np.full(len(index), False if values.dtype == bool else np.nan)
    full[used] = values
    return pd.Series(full, index=index, name=name, copy=False)

"""The expression behind each array of `Units`, and how they are evaluated on a table.

A *role* is the part that a single column plays in a model: "y" for the estimate, "scale" for its
standard error or exposure, an option's name such as "cost", or an argument of a term of evidence.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_object_dtype

from assuremodels.data.columns import (
    Table,
    marked_missing,
    missing_rows,
    names_in,
    on_rows,
    refuse,
    tidy,
)
from assuremodels.data.design import Design
from assuremodels.data.evaluator import BOOLEANS, EXACT, FLOATS, Evaluator, grouped, read_numbers
from assuremodels.data.expressions import Expression
from assuremodels.data.noise import GROUP, NOISE_OPTIONS, Noise
from assuremodels.data.syntax import check_size
from assuremodels.data.transforms import Categories
from assuremodels.data.units import Bools, Floats, Units
from assuremodels.errors import DataError, FormulaError

INTERCEPT = Expression.constant(1.0, "Intercept")


@dataclass(frozen=True, eq=False)
class EvidenceTerm:
    """A formula's term of other evidence, such as ``toy(z, k=w)``, whose text is `label`.

    `source` is its name in the registry of sources. `roles` gives, for each argument by name, its
    key in `Recipe.roles` and in `Units.options`.
    """

    source: str
    label: str
    roles: dict[str, str]


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make units from the data's columns: the expression for each role and covariate."""

    # The expression for each one-dimensional field or extra column of `Units` that was given.
    roles: dict[str, Expression]
    # The thresholds that were given, or None if they came as bare values.
    candidates: tuple[Expression, ...] | None
    factors: tuple[Expression, ...]  # the expressions in the covariates
    # Each one's factors, by their text. None if the factors are the columns of x as they are.
    covariates: tuple[tuple[str, ...], ...] | None
    grouping: tuple[str, ...] = ()  # the roles that hold labels
    # The factors in which a boolean is a category, as it is to patsy, and not a number.
    interacting: tuple[str, ...] = ()
    # The position of a factor's reference level among those with rows. The fit finds them.
    references: dict[str, int] = field(default_factory=dict)
    evidence: tuple[EvidenceTerm, ...] = ()  # the terms of other evidence

    @property
    def evidence_roles(self) -> list[str]:
        """The keys in `roles` of the columns that are arguments of terms of other evidence.

        Such a term forecasts the units' means from something other than their estimates.
        """
        return [role for term in self.evidence for role in term.roles.values()]

    def expressions(self, skip: Collection[str] = ()) -> list[Expression]:
        """Every expression that the model evaluates, from which the columns it needs are known.

        They give the single columns such as "y" and "cost" (the *roles*, less those in `skip`), the
        candidate thresholds, and the factors of the covariates.
        """
        roles = [expression for role, expression in self.roles.items() if role not in skip]
        return [*roles, *(self.candidates or ()), *self.factors]

    def check_independent(self) -> None:
        """Refuse covariates, a cost or other columns that are built from the estimate's columns.

        Thresholds would then depend on a unit's own noise, and the estimate of welfare, (2.5),
        would be biased. The standard error alone may use them, as a proportion's does.
        """
        estimate = self.roles["y"]
        if not estimate.columns:
            raise FormulaError(f"The estimate, {estimate.label}, must be a column of the data.")
        own = estimate.numerator()
        users = [e for e in self.expressions(skip=("y", "scale")) if own & set(e.columns)]
        if own <= set(column_names(users)):
            raise FormulaError(own_estimate(users[0].label, estimate.label))


def own_estimate(user: str, estimate: str) -> str:
    """The message that refuses the column or term `user` for being built from the `estimate`."""
    return (
        f"'{user}' uses the estimate, '{estimate}'. Thresholds must not depend on a unit's own "
        "estimate, or welfare is overstated. Use only what is known apart from it."
    )


def column_names(expressions: Iterable[Expression]) -> list[str]:
    """The names of the columns that `expressions` read, each once, in order of first use."""
    return list(dict.fromkeys(name for e in expressions for name in e.columns))


def fetch(
    name: str, frame: pd.DataFrame, scope: Mapping[str, Any], literal: bool = False
) -> pd.Series:
    """The column `name`: of `frame`, of its index, or else a vector among the variables in `scope`.

    Blank text becomes a missing value, unless the column is to be `literal`.
    """
    if name in frame.columns:
        column = frame[name]
    elif (level := names_in(frame).get(name)) is not None:
        column = frame.index.get_level_values(level).to_series(frame.index)
    else:
        column = on_rows(scope[name], name, frame.index)
    if column.ndim > 1:
        raise DataError(f"The data has {column.shape[1]} columns named '{name}'. Rename them.")
    return column if literal else marked_missing(column)


def rows_of(whole: Table, given: Mapping[str, pd.Series], used: Bools) -> Table:
    """The table of the `used` rows of `whole`, which remembers `whole` if any row was dropped.

    Lags and means in a formula can then still see the dropped rows. `given` holds the same columns
    as the user gave them, before their types were converted.
    """
    if used.all():
        return whole
    columns = {}
    for name, column in whole.columns.items():
        # Without its gaps or its stray text, a column may turn out to be of another type.
        settled = column.dtype == given[name].dtype and not is_object_dtype(column.dtype)
        columns[name] = column[used] if settled else tidy(given[name][used])
    return Table(whole.index[used], columns, (whole, used))


def complete_rows(
    expressions: list[Expression],
    frame: pd.DataFrame,
    scope: Mapping[str, Any],
    drop: bool = True,
    literal: Collection[str] = (),
) -> tuple[Table, Bools]:
    """A table of the columns that `expressions` read, on the complete rows, and those rows' mask.

    A row is incomplete if it lacks a value that an expression requires, or has a gap that an
    expression tries and fails to fill. Unless `drop` is true, such a row is an error. In the
    columns named in `literal`, blank text is a value.
    """
    given = {name: fetch(name, frame, scope, name in literal) for name in column_names(expressions)}
    whole = Table(frame.index, {name: tidy(column) for name, column in given.items()})
    used = np.ones(len(frame), dtype=bool)

    def leave_out(name: str, absent: Bools) -> None:
        """Drop the rows where the column `name` is `absent`, or refuse them if `drop` is false."""
        if not drop and absent.any():
            remedy = 'Fill these in, or pass missing="drop".'
            refuse(name, "is missing", remedy, absent, whole.columns[name], frame.index)
        used[absent] = False

    for name in dict.fromkeys(name for e in expressions for name in e.required):
        leave_out(name, missing_rows(whole, [name]))
    for expression in expressions:
        optional = [name for name in expression.columns if name not in expression.required]
        if optional and not expression.optional and missing_rows(whole, optional)[used].any():
            unfilled = np.zeros_like(used)
            unfilled[used] = _undefined(expression, rows_of(whole, given, used), scope)
            for name in optional:
                leave_out(name, unfilled & missing_rows(whole, [name]))
    return rows_of(whole, given, used), used


def _undefined(expression: Expression, table: Table, scope: Mapping[str, Any]) -> Any:
    """The rows of `table` on which an expression that fills gaps, as by fillna, is still missing.

    The caller drops those rows. The expression is evaluated on a copy, so that no statistic from
    this trial, such as a mean, is stored for the fit. If it fails, no row is marked.
    """
    with suppress(ValueError):  # reading the rows will report it
        value = Evaluator(replace(expression, learned=dict(expression.learned)), scope)(table)
        absent = np.asarray(pd.isna(value.data if isinstance(value, Categories) else value))
        return absent.reshape(len(table.index), -1).any(axis=1)
    return False


class Reader:
    """Makes units from tables by a recipe. It learns from the first table, which must be the fit's.

    `scope` has the caller's variables. `checked` says that the fit has already accepted those rows,
    as for a loaded model, so that their labels are not checked again.
    """

    def __init__(self, recipe: Recipe, scope: Mapping[str, Any], checked: bool = False) -> None:
        """Compile each of the recipe's expressions, ready to turn tables into units.

        `scope` has the caller's variables. `checked` says that the fit has already accepted the
        rows, as for a loaded model. Labels of groups keep their types, and numbers become floats.
        """
        self.recipe = recipe
        self._roles = {
            role: Evaluator(e, scope, EXACT if role in recipe.grouping else FLOATS)
            for role, e in recipe.roles.items()
        }
        self._candidates = [Evaluator(e, scope) for e in recipe.candidates or ()]
        # An intercept alone needs no coding by patsy.
        factors = recipe.factors or [INTERCEPT] * len(recipe.covariates or ())
        self._factors = [
            Evaluator(e, scope, BOOLEANS if e.text in recipe.interacting else FLOATS)
            for e in factors
        ]
        self._design = None
        if recipe.factors and recipe.covariates is not None:
            sources = {source.expression.text: source for source in self._factors}
            self._design = Design(sources, recipe.covariates, recipe.references, checked)

    def sources(self, skip: Collection[str]) -> list[Evaluator]:
        """The compiled expressions, so that each can be tested before it is applied to new rows.

        They give the single columns such as "y" and "cost" (less those named in `skip`), the
        candidate thresholds, and the factors of the covariates.
        """
        roles = [source for role, source in self._roles.items() if role not in skip]
        return [*roles, *self._candidates, *self._factors]

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the columns of x."""
        return self._design.names if self._design else tuple(f.label for f in self._factors)

    def group_labels(self, table: Table, units: Units) -> pd.Index:
        """The label of each group of the `units`, which were read from `table`, in order of code.

        If the labels are a plain column, one row of each group is enough to read.
        """
        source, rows = self._roles[GROUP], np.empty(units.group.max() + 1, dtype=np.intp)
        rows[units.group] = np.arange(len(units))
        return grouped(source, table.take(rows) if source.is_column else table)[1]

    def __call__(self, table: Table, skip: Collection[str] = ()) -> Units:
        """Evaluate the model's expressions on `table`, giving the arrays of a unit for each row.

        The inputs named in `skip` are not read, as when new rows have no estimate: y is then NaN,
        and the standard error (`scale`) and the weights are 1.
        """
        rows = len(table.index)
        given: dict[str, Any] = {
            role: grouped(source, table)[0]
            if role in self.recipe.grouping
            else read_numbers(source, table)
            for role, source in self._roles.items()
            if role not in skip
        }
        ones = np.ones(rows)
        return Units(
            y=given.pop("y") if "y" in given else np.full(rows, np.nan),
            scale=given.pop("scale", ones),
            cost=given.pop("cost"),
            x=self._design(table) if self._design else _stack(self._factors, table),
            weight=given.pop("weights", ones),
            candidates=_stack(self._candidates, table),
            noise=Noise(
                given.pop("cluster", None),
                **{held: given.pop(name, None) for name, held in NOISE_OPTIONS.items()},
            ),
            options=given,
            terms=self._design.ends if self._design else (),
        )


def _stack(sources: list[Evaluator], table: Table) -> Floats:
    """The matrix with a column for each of `sources`, evaluated as numbers on `table`."""
    check_size(len(sources), "The model", len(table.index))
    matrix = np.empty((len(table.index), len(sources)))
    for j, source in enumerate(sources):
        matrix[:, j] = read_numbers(source, table)
    return matrix

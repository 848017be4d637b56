"""The expression behind each array of `Units`, and their evaluation on a table."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import DataError, FormulaError
from assuremodels.formula.columns import Table, floats, on_rows, refuse, tidy
from assuremodels.formula.design import Design, as_column, check_size, group_codes
from assuremodels.formula.expressions import Evaluator, Expression
from assuremodels.units import Bools, Floats, Units


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to make units from columns.

    Attributes
    ----------
    roles
        The expression for each one-dimensional field of `Units` that was given.
    candidates
        The thresholds that were given, or None if they came as bare values.
    factors
        The expressions in the covariates.
    terms
        Each term's factors, by their text. None if the factors are the columns of x as they are.
    """

    roles: dict[str, Expression]
    candidates: tuple[Expression, ...] | None
    factors: tuple[Expression, ...]
    terms: tuple[tuple[str, ...], ...] | None

    def expressions(self, skip: Collection[str] = ()) -> list[Expression]:
        """Every expression, but for the roles in `skip`."""
        roles = [expression for role, expression in self.roles.items() if role not in skip]
        return [*roles, *(self.candidates or ()), *self.factors]

    def check_independent(self) -> None:
        """Refuse thresholds that would depend on the estimate. A standard error may use it."""
        estimate = self.roles["y"]
        if not estimate.columns:
            raise FormulaError(f"The estimate, {estimate.label}, must be a column of the data.")
        own = estimate.numerator()
        users = [e for e in self.expressions(skip=("y", "scale")) if own & set(e.columns)]
        if own <= set(column_names(users)):
            raise FormulaError(own_estimate(users[0].label, estimate.label))

    def state(self) -> dict[str, Any]:
        """Built-ins and arrays from which `from_state` rebuilds it."""
        return {
            "roles": {role: expression.state() for role, expression in self.roles.items()},
            "candidates": self.candidates and tuple(e.state() for e in self.candidates),
            "factors": tuple(expression.state() for expression in self.factors),
            "terms": self.terms,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Recipe":
        """The saved recipe."""
        return cls(
            {role: Expression.from_state(saved) for role, saved in state["roles"].items()},
            state["candidates"] and tuple(map(Expression.from_state, state["candidates"])),
            tuple(map(Expression.from_state, state["factors"])),
            state["terms"],
        )


def own_estimate(user: str, estimate: str) -> str:
    """The message for something that is built on the estimate."""
    return (
        f"'{user}' uses the estimate, '{estimate}'. Thresholds must not depend on a unit's own "
        "estimate, or welfare is overstated. Use only what is known apart from it."
    )


def column_names(expressions: Iterable[Expression]) -> list[str]:
    """The columns that the expressions read."""
    return list(dict.fromkeys(name for e in expressions for name in e.columns))


def fetch(name: str, frame: pd.DataFrame, scope: Mapping[str, Any]) -> pd.Series:
    """A column of the data, or else a vector among the caller's variables."""
    if name not in frame.columns:
        return on_rows(scope[name], name, frame.index)
    column = frame[name]
    if column.ndim > 1:
        raise DataError(f"The data has {column.shape[1]} columns named '{name}'. Rename them.")
    return column


def complete_rows(
    expressions: list[Expression], frame: pd.DataFrame, scope: Mapping[str, Any], drop: bool = True
) -> tuple[Table, Bools]:
    """The columns that the expressions read, on the rows that miss none, and those rows."""
    given = {name: fetch(name, frame, scope) for name in column_names(expressions)}
    columns = {name: tidy(column) for name, column in given.items()}
    used = np.ones(len(frame), dtype=bool)
    for name in dict.fromkeys(name for e in expressions for name in e.required):
        absent = np.asarray(pd.isna(columns[name]))
        if not drop and absent.any():
            remedy = 'Fill these in, or pass missing="drop".'
            refuse(name, "is missing", remedy, absent, columns[name], frame.index)
        used &= ~absent
    if used.all():
        return Table(frame.index, columns), used
    return Table(frame.index[used], {k: tidy(v[used]) for k, v in given.items()}), used


def read_numbers(source: Evaluator, table: Table) -> Floats:
    """The value of `source` as one number for each row."""
    return floats(as_column(source(table), source, table), source.label, table.index)


class Reader:
    """Makes units from tables. It must see the fitted rows first, and learns from them alone."""

    def __init__(self, recipe: Recipe, scope: Mapping[str, Any]) -> None:
        self._roles = {k: Evaluator(e, scope, k == "cluster") for k, e in recipe.roles.items()}
        self._candidates = [Evaluator(e, scope) for e in recipe.candidates or ()]
        self._factors = [Evaluator(e, scope) for e in recipe.factors]
        sources = {e.text: s for e, s in zip(recipe.factors, self._factors, strict=True)}
        self._design = None if recipe.terms is None else Design(sources, recipe.terms)

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the columns of x."""
        return self._design.names if self._design else tuple(f.label for f in self._factors)

    def __call__(self, table: Table, skip: Collection[str] = ()) -> Units:
        """The table's units. A role in `skip` gets its default, which for y is NaN."""
        rows = len(table.index)
        roles = {role: source for role, source in self._roles.items() if role not in skip}
        cluster = roles.pop("cluster", None)
        given = {role: read_numbers(source, table) for role, source in roles.items()}
        ones = np.ones(rows)
        return Units(
            y=given["y"] if "y" in given else np.full(rows, np.nan),
            scale=given.get("scale", ones),
            cost=given["cost"],
            x=self._design(table) if self._design else _stack(self._factors, table),
            weight=given.get("weight", ones),
            spend=given.get("spend", ones),
            cluster=group_codes(cluster, table) if cluster else None,
            candidates=_stack(self._candidates, table),
        )


def _stack(sources: list[Evaluator], table: Table) -> Floats:
    check_size(len(table.index), len(sources))
    matrix = np.empty((len(table.index), len(sources)))
    for j, source in enumerate(sources):
        matrix[:, j] = read_numbers(source, table)
    return matrix

"""The array interface: name each array, then read them as a formula's columns are read."""

from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import DataError, FormulaError
from assuremodels.families import Family
from assuremodels.formula.building import build
from assuremodels.formula.columns import as_frame, as_series, is_single
from assuremodels.formula.expressions import Expression
from assuremodels.formula.limits import check_width
from assuremodels.formula.recipe import Recipe
from assuremodels.formula.sample import Sample


def from_arrays(
    endog: Any,
    se: Any,
    exog: Any = None,
    *,
    family: Family,
    term: str,
    cost: Any = 0,
    weights: Any = None,
    cluster: Any = None,
    top: float | None = None,
    at_most: float | None = None,
    budget: float | None = None,
    spend: Any = None,
    candidates: Any = None,
    convex: bool = False,
    missing: str = "drop",
    check_noise: bool = True,
) -> Sample:
    """The sample made of these arrays. `exog` is used as given; None means an intercept.

    `candidates` is a matrix with one column for each, or a list of numbers and arrays.
    """
    if convex and term != "among":
        raise FormulaError('convex=True mixes the candidates of the rule "among", and no other.')
    data: dict[str, Any] = {}

    def add(values: Any, default: str) -> Expression:
        if isinstance(values, str):
            raise DataError(f"'{default}' is the text {values!r}. Pass values, or use a formula.")
        if is_single(values):
            return Expression.constant(values)
        # Arithmetic keeps a Series' name, so two different inputs may well share one.
        name = _name(values) or default
        name = default if name in data else name
        while name in data:
            name += "_"
        data[name] = values
        return Expression.column(name)

    covariates = {} if exog is None else _covariates(exog)
    data.update(covariates)
    given = [("y", endog, "y"), ("scale", se, "se"), ("cost", 0 if cost is None else cost, "cost")]
    given += [("weight", weights, "weights"), ("cluster", cluster, "cluster")]
    given += [("spend", spend, "spend")]
    roles = {role: add(v, name) for role, v, name in given if v is not None or role == "y"}
    if candidates is None:
        candidates = []
    elif not isinstance(candidates, list | tuple):
        candidates = _split(candidates, "candidates")
    thresholds = tuple(add(values, f"d{j + 1}") for j, values in enumerate(candidates))
    intercept = [Expression.constant(1.0, "Intercept")] * (exog is None)
    recipe = Recipe(roles, thresholds, (*intercept, *map(Expression.column, covariates)), None)
    limits = {"top": top, "at_most": at_most, "budget": budget}
    return build(
        recipe,
        as_frame({name: data[name] for name in (*roles["y"].columns, *data)}),
        family,
        formula=None,
        term=term,
        convex=bool(convex),
        limits={name: Expression.constant(v) for name, v in limits.items() if v is not None},
        missing=missing,
        check_noise=check_noise,
        scope={},
    )


def _name(values: Any) -> str | None:
    name = None if isinstance(values, pd.DataFrame) else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def _split(matrix: Any, name: str) -> list[Any]:
    """The columns of a matrix or a data frame. A vector is one column."""
    if isinstance(matrix, list | tuple):
        matrix = np.array(matrix, dtype=object)
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) not in (1, 2):
        raise DataError(f"{name} must be a vector or a matrix, with one row for each unit.")
    if len(shape) == 1:
        return [matrix]
    check_width(shape[1], name)
    if isinstance(matrix, pd.DataFrame):
        return [column for _, column in matrix.items()]
    if isinstance(matrix, np.matrix):
        matrix = np.asarray(matrix)
    return [matrix[:, j] for j in range(shape[1])]


def _covariates(exog: Any) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for values in _split(exog, "exog"):
        name = _name(values)
        if name is None:
            intercept = "Intercept" in columns
            present = as_series(values, "exog").dropna().to_numpy()
            constant = len(present) > 0 and np.all(present == present[0]) and present[0] != 0
            name = "Intercept" if constant and not intercept else f"x{len(columns) + 1 - intercept}"
        if name in columns:
            raise DataError(f"exog has two columns named '{name}'. Rename one.")
        columns[name] = values
    return columns

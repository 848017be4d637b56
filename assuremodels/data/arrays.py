"""The array interface: name each array, and then read them as a formula's columns are read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.building import build
from assuremodels.data.columns import as_frame, as_series, is_single
from assuremodels.data.expressions import Expression
from assuremodels.data.model_data import ModelData
from assuremodels.data.recipe import INTERCEPT, Recipe
from assuremodels.data.syntax import IN_TOTAL, SETTING, check_size
from assuremodels.errors import DataError, FormulaError


@dataclass(frozen=True)
class InTotal:
    """The amount of a limit that is on all units together."""

    amount: float


def total(amount: float) -> InTotal:
    """Mark a limit as being on all units together, though ``by`` gives groups.

    It is for `Assure`, `EmpiricalBayes` and `simulate`. A formula reads ``total()`` by itself.

    Parameters
    ----------
    amount
        A number of units, a share of them, or a budget.

    Returns
    -------
    object
        To pass as ``top``, ``at_most``, ``at_least`` or ``budget``.

    Examples
    --------
    >>> limits = {"at_least": 5, "by": tracts["region"], "top": am.total(50)}
    >>> model = am.Assure(tracts["estimate"], tracts["se"], **limits)
    """
    return InTotal(amount)


def from_arrays(
    endog: Any,
    se: Any,
    exog: Any,
    rule_term: str,
    options: Mapping[str, str],
    /,
    candidates: Any = None,
    convex: bool = False,
    missing: str = "drop",
    check_noise: bool = True,
    **given: Any,
) -> ModelData:
    """A model's data from arrays: estimates `endog`, their scales `se` and covariates `exog`.

    `exog` is used as given, and None means an intercept alone. `options` says what each known
    option holds, and `given` has the values of some of them. `candidates` are the thresholds for
    the rule "among": a matrix with a column for each, or a list of numbers and arrays.
    """
    if unknown := [name for name in given if name not in options]:
        known = ", ".join([*options, "candidates", "convex", "missing", "check_noise"])
        raise TypeError(
            f"{unknown[0]}= is not an argument here. Standard errors, exposures or trials come "
            f"second, as se, and the options are {known}."
        )
    if convex and rule_term != "among":
        raise FormulaError('convex=True mixes the candidates of the rule "among", and no other.')
    covariates = {} if exog is None else _covariates(exog)
    data = dict(covariates)

    def add(values: Any, default: str) -> Expression:
        """Put `values` in `data` under an unused name, and return the expression that reads them.

        The name is that of the Series if it has one, or else `default`. One number becomes a
        constant.
        """
        if isinstance(values, str):
            raise DataError(f"'{default}' is the text {values!r}. Pass values, or use a formula.")
        if is_single(values):
            return Expression.constant(values)
        # Arithmetic keeps a Series' name, so two different inputs may well share one.
        name = own if (own := _name(values)) and own not in data else default
        while name in data:
            name += "_"
        data[name] = values
        return Expression.column(name)

    roles = {"y": add(endog, "y")} | ({} if se is None else {"scale": add(se, "se")})
    given = {"cost": 0} | {name: value for name, value in given.items() if value is not None}
    for name in filter(given.__contains__, options):
        role, value = name, given[name]
        if isinstance(value, InTotal) and options[name] == SETTING:
            role, value = name + IN_TOTAL, value.amount
        single = options[name] == SETTING and is_single(value)
        roles[role] = Expression.constant(value) if single else add(value, name)
    if not isinstance(candidates, list | tuple | None):
        candidates = _split(candidates, "candidates")
    thresholds = tuple(add(values, f"d{j + 1}") for j, values in enumerate(candidates or ()))
    factors = (INTERCEPT,) if exog is None else tuple(map(Expression.column, covariates))
    frame = as_frame({name: data[name] for name in (*roles["y"].columns, *data)})
    recipe = Recipe(roles, thresholds, factors, None)
    return build(recipe, frame, options, {}, None, rule_term, bool(convex), missing, check_noise)


def _name(values: Any) -> str | None:
    """The name of a Series, or None if `values` has no name that is text."""
    name = None if isinstance(values, pd.DataFrame) else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def _split(matrix: Any, name: str) -> list[Any]:
    """The columns of a matrix or a data frame, which messages call `name`.

    A vector is one column.
    """
    if isinstance(matrix, list | tuple):
        matrix = np.array(matrix, dtype=object)
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) not in (1, 2):
        raise DataError(f"{name} must be a vector or a matrix, with one row for each unit.")
    if len(shape) == 1:
        return [matrix]
    check_size(shape[1], name)
    if isinstance(matrix, pd.DataFrame):
        return [column for _, column in matrix.items()]
    if isinstance(matrix, np.matrix):
        matrix = np.asarray(matrix)
    return [matrix[:, j] for j in range(shape[1])]


def _covariates(exog: Any) -> dict[str, Any]:
    """The columns of `exog` by name.

    As in statsmodels, unnamed columns are x1, x2 and so on. The first unnamed one that is constant,
    and not zero, is "Intercept".
    """
    columns: dict[str, Any] = {}
    for values in _split(exog, "exog"):
        if (name := _name(values)) is None:
            intercept = "Intercept" in columns
            present = as_series(values, "exog").dropna().to_numpy()
            constant = len(present) > 0 and np.all(present == present[0]) and present[0] != 0
            name = "Intercept" if constant and not intercept else f"x{len(columns) + 1 - intercept}"
        if name in columns:
            raise DataError(f"exog has two columns named '{name}'. Rename one.")
        columns[name] = values
    return columns

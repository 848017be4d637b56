"""Columns that are built from an estimated standard error, at the other values that welfare needs.

When standard errors are estimated, the summand evaluates a unit's threshold at a few other standard
errors, called *views*. `Noise.seen` holds them, units by views. A covariate, cost or candidate
threshold that is built from the standard error must move with it. A column counts as built from it
if its expression reads it, or if the column only rises or only falls with it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from assuremodels.data.checks import by_role
from assuremodels.data.columns import Table
from assuremodels.data.evaluator import Evaluator, read_numbers
from assuremodels.data.model_data import ModelData
from assuremodels.data.noise import MovingColumns
from assuremodels.data.rows.attach import check_unshared
from assuremodels.data.units import Floats, Units
from assuremodels.errors import DataError, FormulaError

_MOVABLE = ("x", "cost", "candidates")  # the fields of `Units` that may follow the standard error
_FIRST_LOOK = 64  # units looked at first, which show most columns to be no function of the scale
_SLIGHT = 0.01  # a weight that moves by less than this share shares no noise that matters


def with_views(data: ModelData, scope: Mapping[str, Any] | None = None) -> ModelData:
    """`data`, with the columns that follow the standard error recomputed at each *view*.

    When standard errors are estimated, welfare evaluates each unit's threshold at a few other
    values of its standard error, called views. A covariate, cost or candidate threshold built from
    the standard error must move with it. Their values are stored in `Noise.moving`, the cost as its
    change and the others as levels. A `scope`, the caller's variables, says that only the candidate
    thresholds are new, so that the other columns' values are kept.
    """
    units, tables = data.units, list(_tables(data))
    if scope is None:
        _check_fixed(data)
        assert data.reader is not None
        again = [data.reader(table, ("y", "scale")) for table in tables]
        if data.forecaster:  # a forecast may follow the standard error, whatever its arguments do
            again = again or [data.reader(data.table, ("y", "scale"))] * _seen(units).shape[1]
            again = [_forecast_at(data, *view) for view in zip(again, _seen(units).T, strict=True)]
        read = {name: [_matrix(seen, name) for seen in again] for name in _MOVABLE}
    else:
        if units.noise.rows:
            check_unshared(data.recipe)
        sources = [Evaluator(e, scope) for e in data.recipe.candidates or ()]
        read = {"candidates": [read_numbers(s, t)[:, None] for s in sources for t in tables]}
    moving = {name: columns for name, columns in units.noise.moving.items() if name not in read}
    for name, matrices in read.items():
        moved = {}
        for j, column in enumerate(_matrix(units, name).T):
            values = _interpolated(units, column)
            if values is None and matrices:
                values = np.column_stack([matrix[:, j] for matrix in matrices])
            if values is not None and np.any(values != column[:, None]):
                moved[j] = values - column[:, None] if name == "cost" else values
        if moved:
            moving[name] = MovingColumns(tuple(moved), np.stack(list(moved.values()), axis=2))
    return replace(data, units=units.with_noise(moving=moving))


def _forecast_at(data: ModelData, read: Units, scale: Floats) -> Units:
    """The fitted units, with their forecasts remade as if their standard errors were `scale`.

    A *forecast* is a covariate that predicts a unit's mean from other evidence, and may depend on
    the standard error. Welfare evaluates a rule at several values of an estimated standard error,
    and so needs the forecast at each. `read` holds the covariates and the evidence's arguments as
    they are at this one.
    """
    units = data.units.with_noise(stated=None)
    return data.forecaster.extended(
        replace(units, scale=scale, x=read.x, options=read.options), True
    )


def stacked(units: Units, scales: Floats) -> Units:
    """The `units`, followed by a copy of them for each *view*, as one set for a rule to read.

    A view is another value of an estimated standard error, at which welfare needs each unit's
    threshold. Stacking gets them all from one call of the rule. `scales` is units by views, and
    holds the standard error that each copy has. Columns built from the standard error, those in
    `Noise.moving`, take their values at that view.
    """
    count, views = len(units), units.repeated(1 + scales.shape[1])
    for name, moving in units.noise.moving.items():
        for j, column in enumerate(moving.columns):
            others, values = _matrix(views, name)[count:, column], moving.values[:, :, j].T.ravel()
            others[:] = others + values if name == "cost" else values
    stated = np.append(units.stated, np.transpose(_seen(units)))
    return replace(views.with_noise(stated=stated), scale=np.append(units.scale, scales.T))


def _seen(units: Units) -> Floats:
    """The other values of each estimated standard error at which welfare evaluates a rule.

    The array has a row for each unit. The standard errors must be estimated ones, since known ones
    have no such values.
    """
    assert units.noise.seen is not None
    return units.noise.seen


def _matrix(units: Units, name: str) -> Floats:
    """The field `name` of `units` as a matrix, not a copy: the cost becomes a single column.

    Covariates, costs and candidate thresholds can then be read and overwritten by the same code.
    """
    return units.cost[:, None] if name == "cost" else getattr(units, name)


def _interpolated(units: Units, column: Floats) -> Floats | None:
    """What `column` would be at other standard errors, if it is a monotone function of them.

    Welfare evaluates a rule at a few other values of each estimated standard error, called *views*,
    and a column computed from the standard error must move with it. The result is units by views,
    interpolated in log se. It is None for a column that is constant, has infinite values, or is no
    monotone function of the standard error that the user gave.
    """
    if column.min() == column.max():
        return None
    for rows in (slice(None, None, len(column) // _FIRST_LOOK + 1), slice(None)):
        order = np.argsort(units.stated[rows])
        scales, values = units.stated[rows][order], column[rows][order]
        rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
        if rises.any() and falls.any():
            return None
    if np.any((np.diff(scales) == 0) & (rises | falls)) or np.isinf(values).any():
        return None
    return np.interp(np.log(_seen(units)), np.log(scales), values)


def _tables(data: ModelData) -> Iterator[Table]:
    """Yield the fitted table for each view, with the standard error's column moved to that view.

    A *view* is another value of an estimated standard error, at which welfare evaluates a rule.
    Reading the formula on these tables gives the covariates and costs there. Nothing is yielded
    unless another expression reads that column. It raises if the standard error is no multiple of a
    single noisy column, since the columns' values at a view are then unknown.
    """
    recipe, table, units = data.recipe, data.table, data.units
    scale, others = recipe.roles["scale"], recipe.expressions(skip=("y", "scale", "df"))
    # Whole numbers, such as the sample size under a root, are part of the design.
    columns = {name: table.columns[name] for name in scale.columns}
    noisy = {k: v for k, v in columns.items() if v.dtype.kind == "f" and np.any(v % 1)}
    if not (users := [e for e in others if noisy.keys() & e.columns]):
        return
    name, column = next(iter(noisy.items()))
    if len(noisy) > 1 or not np.allclose(
        column[0] * units.stated / column, units.stated[0], 1e-9, 0
    ):
        raise FormulaError(
            f"{users[0].label} is built from a part of the standard error, {scale.label}, and so "
            "shares its noise. Make the standard error a column, and build it from that."
        )
    for seen in _seen(units).T:
        # A spline has no value beyond the range that it was fitted on.
        moved = np.clip(column * (seen / units.stated), column.min(), column.max())
        yield Table(table.index, table.columns | {name: moved})


def _check_fixed(data: ModelData) -> None:
    """Refuse a weight, or a limit's column such as spend=, that follows an estimated se.

    Such a column shares the standard error's noise. The estimate of welfare allows for that only in
    covariates, costs and thresholds.
    """
    for role, (name, column) in by_role(data.units, data.labels).items():
        if role in ("y", "scale", "cost", "df") or role not in data.recipe.roles:
            continue
        values = _interpolated(data.units, column)
        moves = 0.0 if values is None else np.abs(values - column[:, None]).mean()
        reads = {*data.recipe.roles[role].columns} >= {*data.recipe.roles["scale"].columns}
        if moves > _SLIGHT * np.abs(column).mean() or (reads and values is None):
            raise DataError(
                f"{role}={name} follows the standard error, '{data.labels.scale}', which is "
                "itself an estimate. Welfare cannot allow for that noise there. Use what is known "
                "exactly, such as the number of observations."
            )

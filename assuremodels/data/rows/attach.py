"""Give a model whose data are `Estimates` what welfare needs of their rows."""

from dataclasses import replace

import numpy as np

from assuremodels.data.columns import Table
from assuremodels.data.model_data import ModelData
from assuremodels.data.recipe import Recipe, column_names
from assuremodels.data.rows.measured import Measured
from assuremodels.errors import FormulaError

_CLOSE = 1e-6  # in standard errors


def with_rows(data: ModelData, source: Measured) -> ModelData:
    """The formula may shift the estimates, and multiply them and their standard errors alike."""
    check_unshared(data.recipe)
    units, table, roles = data.units, data.table, data.recipe.roles
    if "Link" in source._facts and "observed" in column_names(data.recipe.expressions()):
        raise FormulaError(
            "The formula uses observed, which shares the estimate's noise. Use expected or n. To "
            "model the counts themselves, pass the estimates' .frame with a count family."
        )
    wrong = FormulaError(
        "With an Estimates as data, write estimate ~ shrink(se), or another rule term. The two may "
        "be shifted or multiplied alike. To use the table without its rows, pass its .frame."
    )
    if "estimate" not in roles["y"].columns or "se" not in column_names(data.recipe.expressions()):
        raise wrong
    y, se = table.columns["estimate"], table.columns["se"]
    assert data.reader is not None
    slopes = []
    for step in (se, -2 * se):
        moved = data.reader(Table(table.index, table.columns | {"estimate": y + step})).y
        slopes.append((moved - units.y) / step)
    factor = np.sign(slopes[0]) * units.scale / se
    if "scale" not in roles or not np.allclose(slopes, factor, _CLOSE, 0) or not factor.all():
        raise wrong
    views = source._views if data.used.all() else source._views.take(data.used)
    noise = (views if np.all(factor == 1) else views.times(factor))._asdict()
    noise |= {"loadings": factor[:, None] * source._loadings[data.used], "notes": source._notes}
    return replace(data, units=replace(units, noise=noise))


def check_unshared(recipe: Recipe) -> None:
    """Refuse `se_own`, which moves with the estimate unless the rows are normal."""
    for expression in recipe.expressions():
        if "se_own" in expression.columns:
            raise FormulaError(
                f"'{expression.label}' uses se_own, which shares the estimate's noise. Use se."
            )

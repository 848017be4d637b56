"""Attach the noise that was measured from rows to a model whose data are an `Estimates`."""

from dataclasses import replace

import numpy as np

from assuremodels.data.columns import Table
from assuremodels.data.recipe import Reader, Recipe, column_names
from assuremodels.data.rows.measured import Measured
from assuremodels.data.units import Bools, Units
from assuremodels.errors import FormulaError

_CLOSE = 1e-6  # a relative difference that is taken for rounding


def with_rows(
    units: Units, source: Measured, used: Bools, table: Table, reader: Reader, skip: list[str]
) -> Units:
    """`units`, with the row-level noise of `source` attached, in the units of the formula.

    `source` is an `Estimates`, and its row-level noise says how each estimate moves when some of
    its rows are left out. Welfare is estimated from that, so it must be on the scale of the
    formula's left side. A *role* is a column's part in the model, such as "cost". `reader` made
    `units` from `table`, which holds the estimates of `source` marked in `used`, and left out the
    roles in `skip`. The formula may shift the estimates, and multiply them and their standard
    errors alike. The multiple is found by reading the table again with the estimates moved, and the
    noise is rescaled by it. Any other transformation raises, since the noise would no longer
    describe the result.
    """
    check_unshared(recipe := reader.recipe)
    roles, named = recipe.roles, column_names(recipe.expressions())
    if "Link" in source._facts and "observed" in named:
        raise FormulaError(
            "The formula uses observed, which shares the estimate's noise. Use expected or n. To "
            "model the counts themselves, pass the estimates' .frame with a count family."
        )
    wrong = FormulaError(
        "With an Estimates as data, write estimate ~ shrink(se), or another rule term. The two may "
        "be shifted or multiplied alike. To use the table without its rows, pass its .frame."
    )
    if "estimate" not in roles["y"].columns or "se" not in named:
        raise wrong
    y, se, slopes = table.columns["estimate"], table.columns["se"], []
    for step in (se, -2 * se):
        moved = reader(Table(table.index, table.columns | {"estimate": y + step}), skip).y
        slopes.append((moved - units.y) / (y + step - y))
    factor = np.sign(slopes[0]) * units.scale / se
    if "scale" not in roles or not np.allclose(slopes, factor, _CLOSE, 0) or not factor.all():
        raise wrong
    views = source._views if used.all() else source._views.take(used)
    ends = [units.y + factor * (end - y) for end in source._outcomes.support]
    alike = all(np.ptp(end) <= _CLOSE * units.scale.min() for end in ends)
    outcomes = source._outcomes._replace(support=tuple(sorted(end[0] for end in ends)) * alike)
    views = views if np.all(factor == 1) else views.times(factor)
    loadings = factor[:, None] * source._loadings[used]
    rows = replace(views, loadings=loadings, notes=source._notes, **outcomes._asdict())
    return units.with_noise(rows=rows)


def check_unshared(recipe: Recipe) -> None:
    """Refuse a formula that uses `se_own`, the standard error from a unit's own rows alone.

    Unless rows are normal it is correlated with the estimate's error, and a threshold that depends
    on it would bias the estimate of welfare.
    """
    for expression in recipe.expressions():
        if "se_own" in expression.columns:
            raise FormulaError(
                f"'{expression.label}' uses se_own, which shares the estimate's noise. Use se."
            )

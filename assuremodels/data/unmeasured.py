"""The rows that were dropped for having no estimate. `posterior()` reports their prior."""

from dataclasses import replace

import numpy as np

from assuremodels.data import batches
from assuremodels.data.columns import Table, missing_rows
from assuremodels.data.recipe import Reader, Recipe
from assuremodels.data.units import Bools, Ints, Units


def _read(reader: Reader, table: Table, rows: Bools, skip: list[str]) -> tuple[Ints, Units] | None:
    """Read dropped `rows` of the data as units, so that a prior can be reported for them.

    `table` holds the rows used, and remembers the whole data. `skip` names the model's inputs, such
    as the estimate "y", that are not to be read. A row that `reader` refuses, as for a category
    that the fit lacks, is left out. Returns the positions and the units of the others, or None if
    none can be read.
    """
    assert table.whole is not None
    whole, rows = table.whole[0], rows.copy()
    while rows.any():
        columns = {
            k: batches.conformed(whole.columns[k][rows], v) for k, v in table.columns.items()
        }
        try:
            units = reader(Table(whole.index[rows], columns, (whole, rows.copy())), skip)
        except ValueError as error:
            bad = np.asarray(getattr(error, "rows", None), dtype=bool)
            if bad.shape != (rows.sum(),) or not bad.any():
                return None
            rows[rows] = ~bad
        else:
            return np.flatnonzero(rows), units
    return None


def unmeasured(recipe: Recipe, reader: Reader, table: Table) -> tuple[Ints, Units] | None:
    """The positions and the units of the data's rows that lack an estimate but have the rest.

    The fit drops such rows, but `posterior()` reports their prior. The units hold costs, covariates
    and the arguments of other evidence. Their `y` is NaN, and so is a missing scale. `table` holds
    the rows used, and some row must have been dropped. The result is None if there are no such
    rows.
    """
    assert table.whole is not None
    whole, used = table.whole
    skip = [role for role in recipe.roles if role not in ("cost", *recipe.evidence_roles)]
    needed = [
        name
        for each in replace(recipe, candidates=None).expressions(skip)
        for name in each.required
    ]
    rows = ~used & missing_rows(whole, recipe.roles["y"].columns) & ~missing_rows(whole, needed)
    if (found := _read(reader, table, rows, skip)) is None:
        return None
    (places, units), scales = found, np.full(len(used), np.nan if "scale" in skip else 1.0)
    if "scale" in skip:
        rows &= ~missing_rows(whole, recipe.roles["scale"].columns)
        if found := _read(reader, table, rows, [role for role in skip if role != "scale"]):
            scales[found[0]] = found[1].scale
    finite = np.isfinite(units.x).all(axis=1) & np.isfinite(units.cost)
    return places[finite], replace(units, scale=scales[places]).take(finite)

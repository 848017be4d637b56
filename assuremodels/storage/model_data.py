"""A model's data as plain state, holding only the columns that the model used."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import ModelData, Recipe, Table
from assuremodels.storage.arrays import pack, pack_index, unpack, unpack_index
from assuremodels.storage.expressions import (
    expression_state,
    restore_expression,
    without_unused_categories,
)
from assuremodels.storage.schema import decode, encode

# The fields of `ModelData`, and then of `Recipe`, that are plain already.
_PLAIN = ("used", "rule_term", "convex", "settings", "check_noise")
_CODING = ("covariates", "grouping", "interacting", "references")


def data_state(data: ModelData) -> dict[str, Any]:
    """A model's `data` as arrays and built-ins, from which `restore_data` rebuilds them.

    The fitted sources of other evidence are saved apart, since they need the family to be restored.
    """
    recipe, table = data.recipe, without_unused_categories(data.table, data.recipe.expressions())

    def saved(expressions: Any) -> Any:
        """The state of each of `expressions`. None, for thresholds given as values, stays None."""
        return expressions and tuple(expression_state(e, table) for e in expressions)

    return {
        "units": encode(data.units),
        "unmeasured": encode(data.unmeasured),
        "labels": encode(data.labels),
        "index": pack_index(data.index),
        "groups": None if data.groups is None else pack_index(data.groups),
        "columns": [(name, pack(column)) for name, column in table.columns.items()],
        "roles": {role: expression_state(e, table) for role, e in recipe.roles.items()},
        "candidates": saved(recipe.candidates),
        "factors": saved(recipe.factors),
        "evidence": encode(recipe.evidence),
        **{key: getattr(recipe, key) for key in _CODING},
        **{key: getattr(data, key) for key in _PLAIN},
    }


def restore_data(state: Mapping[str, Any]) -> ModelData:
    """The model's data that `data_state` saved as `state`. None of the formula's code is run."""
    index, used = unpack_index(state["index"]), state["used"]
    columns = {name: unpack(column) for name, column in state["columns"]}
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and column.dtype.kind not in "bif":
            columns[name] = pd.array(column)
    recipe = Recipe(
        {role: restore_expression(saved) for role, saved in state["roles"].items()},
        state["candidates"] and tuple(map(restore_expression, state["candidates"])),
        tuple(map(restore_expression, state["factors"])),
        evidence=decode(state.get("evidence", ())),
        **{key: state[key] for key in _CODING},
    )
    return ModelData(
        decode(state["units"]),
        decode(state["labels"]),
        index,
        recipe=recipe,
        table=Table(index if used.all() else index[used], columns),
        frame=pd.DataFrame(index=index),
        groups=state["groups"] and unpack_index(state["groups"]),
        unmeasured=decode(state["unmeasured"]),
        **{key: state[key] for key in _PLAIN},
    )

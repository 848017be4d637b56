"""Read a second measurement of the fitted units, for `validate`, and match it to their rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import as_frame, as_series, numbers
from assuremodels.data.labels import check_matchable
from assuremodels.data.model_data import ModelData
from assuremodels.data.rows.measured import Measured
from assuremodels.data.units import Floats
from assuremodels.errors import DataError

_LABELLED = pd.Series | pd.DataFrame | Mapping


def _is_count(index: pd.Index) -> bool:
    """Whether `index` only numbers the rows from 0, and so may not identify them."""
    return index.names == [None] and index.equals(pd.RangeIndex(len(index)))


def _column(fitted: ModelData, name: str, data: Any) -> Any:
    """The column `name` of `data` or, if that is None, of the frame that was `fitted`.

    It holds the second measurement of the units, against which `validate` scores a selection. It is
    a Series, to be matched by label, if `data` has an index or has the fitted index among its
    columns. Otherwise it is a bare array, to be matched by position.
    """
    data = data.frame if isinstance(data, Measured) else data
    frame = fitted.frame if data is None else as_frame(data)
    if name not in frame.columns:
        raise DataError(f"There is no column '{name}'. Give the frame that holds it as data=.")
    if data is None:
        return frame[name].array
    if set(keys := list(fitted.index.names)) <= set(frame.columns) - set(frame.index.names):
        return frame.set_index(keys, drop=False)[name]
    labelled = isinstance(data.get(name) if isinstance(data, Mapping) else data, _LABELLED)
    return frame[name] if labelled else frame[name].array


def _places(fitted: ModelData, labels: pd.Index) -> Any:
    """The position of each fitted row among `labels`, the second measurement's index, or -1.

    It raises if the two indexes repeat labels or seem to label different things, as a match would
    then be a guess.
    """
    index = fitted.index
    if labels.nlevels > 1 and set(labels.names) == set(index.names) and None not in index.names:
        labels = labels.reorder_levels(index.names)
    if labels.equals(index):
        return np.arange(len(index))
    if labels.has_duplicates or index.has_duplicates:
        raise DataError("Labels repeat, so later cannot be matched to the fitted rows by them.")
    otherwise = _is_count(labels) or (None not in labels.names and labels.names != index.names)
    if otherwise and None not in index.names:
        raise DataError(
            f"The fitted rows are labelled by {list(index.names)}, and later's are not. Give it "
            "that index, by set_index or rename_axis."
        )
    if _is_count(index) and fitted.labels.formula is None and not labels.is_monotonic_increasing:
        raise DataError(
            "The model's arrays had no labels to match later's by. Give later.to_numpy() if it is "
            "in their order, or later.sort_index() if its labels are their positions."
        )
    check_matchable(index, labels, "later.index")
    return labels.get_indexer(index)


def read_later(fitted: ModelData, later: Any, data: Any) -> tuple[Floats, Floats | None]:
    """The second measurement of each fitted unit, or NaN, from values or a column's name in `data`.

    Labelled values are matched by label. If that put them in another order, the second result holds
    them as paired by position, so that a caller can test which pairing fits. Otherwise it is None.
    """
    if data is not None and not isinstance(later, str):
        raise TypeError("data= goes with a column's name, as in validate('y2', data=frame).")
    if isinstance(later, Measured):
        if (left := fitted.labels.estimate) not in fitted.table.columns:
            raise DataError(f"The model is of {left}. Give later as a Series in those units.")
        later, data = "estimate", later
    if isinstance(later, str):
        later = _column(fitted, later, data)
    column = as_series(later, "later")
    values = given = numbers(column, "later")
    if isinstance(later, _LABELLED):
        values = np.append(given, np.nan)[_places(fitted, column.index)]
    if values.shape != (len(fitted.index),):
        raise DataError(f"later needs one number for each of the {len(fitted.index):,} rows.")
    moved = given.shape == values.shape and not np.array_equal(given, values, equal_nan=True)
    if np.isinf(values := values[fitted.used]).any():
        raise DataError("later holds infinite values. Replace them with NaN to leave them out.")
    if np.isfinite(values).sum() < 2:
        raise DataError(
            "later has no values for the fitted rows. Give it the same index as they have."
        )
    return values, given[fitted.used] if moved else None

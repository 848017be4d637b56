"""A second measurement of the fitted units."""

from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import as_frame, numbers
from assuremodels.data.model_data import ModelData
from assuremodels.data.rows.measured import Measured
from assuremodels.data.units import Floats
from assuremodels.errors import DataError


def read_later(fitted: ModelData, later: Any, data: Any) -> Floats:
    """One for each unit, or NaN. Labelled values are matched by label, and others by position."""
    if isinstance(later, Measured):
        if (left := fitted.labels.estimate) not in fitted.table.columns:
            raise DataError(f"The model is of {left}. Give later as a Series in those units.")
        later, data = "estimate", later
    if isinstance(later, str):
        data = data.frame if isinstance(data, Measured) else data
        frame = fitted.frame if data is None else as_frame(data)
        if later not in frame.columns:
            raise DataError(f"There is no column '{later}'. Give the frame that holds it as data=.")
        later = (
            frame[later] if data is None or isinstance(data, pd.DataFrame) else frame[later].array
        )
    elif data is not None:
        raise TypeError("data= goes with a column's name, as in validate('y2', data=frame).")
    values = numbers(later, "later")
    if values.ndim == 1 and isinstance(later, pd.Series) and not later.index.equals(fitted.index):
        if later.index.has_duplicates or fitted.index.has_duplicates:
            raise DataError("Labels repeat, so later cannot be matched to the fitted rows by them.")
        values = np.append(values, np.nan)[later.index.get_indexer(fitted.index)]
    if values.shape != (len(fitted.index),):
        raise DataError(f"later needs one number for each of the {len(fitted.index):,} rows.")
    if np.isinf(values := values[fitted.used]).any():
        raise DataError("later holds infinite values. Replace them with NaN to leave them out.")
    if np.isfinite(values).sum() < 2:
        raise DataError(
            "later has no values for the fitted rows. Give it the same index as they have."
        )
    return values

"""pandas indexes and columns as plain arrays and built-ins. This is part of the saved format."""

import datetime
import json
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# Labels that JSON lacks are saved as {tag: text}. Subclasses come before their bases.
_SCALARS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "na": (type(pd.NA), lambda text: pd.NA),
    "nat": (type(pd.NaT), lambda text: pd.NaT),
    "timestamp": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
    "text": (object, str),
}


def _tagged(value: Any) -> Any:
    """A label that JSON cannot hold, as one that it can: a built-in number, or {type's tag: text}.

    An object of an unknown type is saved as its text.
    """
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    return {next(t for t, (kind, _) in _SCALARS.items() if isinstance(value, kind)): str(value)}


def _restored(value: Any) -> Any:
    """A label from its parsed JSON: a list becomes a tuple, and {tag: text} the type it names.

    It undoes `dumps`, which saves labels that JSON lacks, such as dates, as tagged text.
    """
    if isinstance(value, list):
        return tuple(map(_restored, value))
    if not isinstance(value, dict):
        return value
    ((tag, text),) = value.items()
    return bytes.fromhex(text) if tag == "bytes" else _SCALARS[tag][1](text)


def dumps(values: Any) -> str:
    """A sequence of labels, or of other single values such as dates, as JSON text."""
    return json.dumps(list(values), default=_tagged)


def loads(text: str) -> list[Any]:
    """The list of labels or single values that `dumps` wrote as `text`."""
    return [v if type(v) is str else _restored(v) for v in json.loads(text)]


def pack_index(index: pd.Index) -> dict[str, Any]:
    """A pandas index and its names as arrays and built-ins, without levels that no row uses.

    A saved file then does not depend on the version of pandas, or reveal rows that were filtered
    out.
    """
    if isinstance(index, pd.RangeIndex):
        state: dict[str, Any] = {"kind": "range", "range": (index.start, index.stop, index.step)}
    elif isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()  # the labels of rows that the user filtered out
        levels = [pack_index(level) for level in index.levels]
        state = {"kind": "multi", "levels": levels, "codes": [np.array(c) for c in index.codes]}
    else:
        if isinstance(index, pd.CategoricalIndex):
            index = index.remove_unused_categories()
        state = {"kind": "flat", "values": pack(index.array)}
        if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
            state["freq"] = index.freqstr
    return state | {"names": dumps(index.names)}


def unpack_index(state: dict[str, Any]) -> pd.Index:
    """The pandas index that `pack_index` saved as `state`."""
    if state["kind"] == "range":
        index = pd.RangeIndex(*state["range"])
    elif state["kind"] == "multi":
        index = pd.MultiIndex([unpack_index(level) for level in state["levels"]], state["codes"])
    else:
        values = pd.Series(unpacked := unpack(state["values"]), dtype=unpacked.dtype)
        index = pd.Index(values, dtype=values.dtype, tupleize_cols=False)
        if state.get("freq"):
            with suppress(ValueError):  # pandas renames frequencies now and then
                index = type(index)(index, freq=state["freq"])
    return index.set_names(loads(state["names"]))


def pack(values: Any) -> dict[str, Any]:
    """A NumPy or pandas array as a dict of NumPy arrays and built-ins, whose "kind" names its type.

    pandas' own pickles may not open in another version of pandas.
    """
    wrapped = type(values) is pd.arrays.NumpyExtensionArray
    dtype = values.dtype.numpy_dtype if wrapped else values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return {"kind": "array", "values": np.asarray(values)}
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "kind": "categorical",
            "codes": np.array(values.codes),
            "categories": pack_index(values.categories),
            "ordered": bool(values.ordered),
        }
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"kind": "zoned", "utc": np.asarray(values.tz_convert(None)), "zone": str(dtype.tz)}
    if isinstance(dtype, pd.PeriodDtype):
        return {"kind": "period", "ordinals": values.asi8, "dtype": str(dtype)}
    if isinstance(dtype, pd.IntervalDtype):
        ends = [pack_index(values.left), pack_index(values.right)]
        return {"kind": "interval", "ends": ends, "closed": values.closed}
    return {"kind": "json", "values": dumps(np.asarray(values, dtype=object)), "dtype": str(dtype)}


def pack_value(value: Any) -> dict[str, Any]:
    """A formula's constant as arrays and built-ins, for a saved file.

    It is one value, such as a date, or a vector, which comes back as a Series.
    """
    if pd.api.types.is_list_like(value):
        value = pd.Series(value)
        return {"index": pack_index(value.index), "values": pack_index(pd.Index(value))}
    return {"single": dumps([value])}


def unpack_value(state: dict[str, Any]) -> Any:
    """The Series or the single value that `pack_value` saved as `state`."""
    if "single" in state:
        return loads(state["single"])[0]
    return pd.Series(unpack_index(state["values"]), unpack_index(state["index"]))


def unpack(state: dict[str, Any]) -> Any:
    """The array that `pack` saved as `state`: NumPy's if it had a NumPy type, or else pandas'."""
    kind = state["kind"]
    if kind == "array":
        return state["values"]
    if kind == "categorical":
        categories = unpack_index(state["categories"])
        return pd.Categorical.from_codes(state["codes"], categories, state["ordered"])
    if kind == "zoned":
        times = pd.DatetimeIndex(state["utc"], tz="UTC")
        with suppress(KeyError, ValueError):  # a zone without a name keeps its instants, in UTC
            times = times.tz_convert(state["zone"])
        return times.array
    if kind == "period":
        return pd.arrays.PeriodArray(state["ordinals"], pd.api.types.pandas_dtype(state["dtype"]))
    if kind == "interval":
        left, right = map(unpack_index, state["ends"])
        return pd.arrays.IntervalArray.from_arrays(left, right, state["closed"])
    values = pd.Series(loads(state["values"]), dtype=object)
    if state["dtype"] == "str":  # pandas 2 would turn missing values into the text "nan"
        return values.infer_objects().array
    with suppress(TypeError, ValueError, ImportError, NotImplementedError):
        values = values.astype(state["dtype"])
    return values.array

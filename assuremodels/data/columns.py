"""Convert the user's containers and column types to a few plain ones, or say why that fails.

A *tidy* column is what `tidy` returns: a NumPy array if it holds numbers, and a pandas array if it
holds anything else.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from string import whitespace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.io.stata import StataMissingValue

from assuremodels.data.units import Bools, Floats, Ints
from assuremodels.errors import DataError

_SHOWN = 3  # bad rows named in a message
_INSPECTED = 1_000  # distinct values read to tell numbers held as text from names
_NUMBER = (Real, Decimal, np.bool_)
_WHOLE = {"integer": np.int64, "boolean": np.bool_}
_FRACTIONAL = ("floating", "decimal", "mixed-integer-float", "empty")
# Digits with any separators, signs, units and brackets: also most dates and times.
_NUMBER_TEXT = re.compile(
    r"[-+\u2212\u2013(<>=~'\"\s$€£¥.,]*\d[-+\u2212\d\s.,'\u2019_/:]*"
    r"([eET][-+]?\d[-+\d:.Z]*)?[-\s%‰)*$€£¥\"]*"
)
# From here on, a float cannot hold every integer.
EXACT_UNTIL = {np.float64: 2**53, np.float32: 2**24}
_MISSING_TEXT = re.compile(r"\s*(\.[a-z]?|-*|\?|#?n/?a|nan|null|none)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Tidy columns by name, copied so that the user cannot change them, and their rows' labels."""

    index: pd.Index
    columns: dict[str, Any]
    # If rows were dropped: the table with all of them, and which of them are here.
    whole: "tuple[Table, Bools] | None" = None

    def take(self, rows: Any) -> "Table":
        """The table of the given `rows`: positions, a mask or a slice."""
        return Table(self.index[rows], {name: c[rows] for name, c in self.columns.items()})

    def with_columns(self, other: "Table") -> "Table":
        """This table and another of the same rows, side by side."""
        mine, theirs = self.whole, other.whole
        whole = mine and theirs and (mine[0].with_columns(theirs[0]), mine[1])
        return Table(self.index, self.columns | other.columns, whole)


def missing_rows(table: Table, names: Iterable[str]) -> Bools:
    """A mask of the rows of `table` that lack a value in any of the columns `names`."""
    absent = np.zeros(len(table.index), dtype=bool)
    for name in names:
        absent |= np.asarray(pd.isna(table.columns[name]))
    return absent


def show(value: Any) -> str:
    """A value or a row's label for a message, as the user would type it, cut to 60 characters."""
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    text = repr(str(value)) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def refuse(name: str, problem: str, remedy: str, bad: Bools, values: Any, index: Any) -> NoReturn:
    """Raise a `DataError` that names a column, its `problem`, its first bad rows and the `remedy`.

    `bad` marks the rows, `values` holds the column and `index` its labels. The error keeps `bad` as
    its attribute `rows`, so that a caller can try again without them.
    """
    rows = np.flatnonzero(bad)
    first = ", ".join(f"{show(values[i])} at row {show(index[i])}" for i in rows[:_SHOWN])
    more = f", and {len(rows) - _SHOWN:,} more" if len(rows) > _SHOWN else ""
    error = DataError(f"'{name}' {problem}: {first}{more}. {remedy}")
    error.rows = np.asarray(bad)
    raise error


def _to_pandas(data: Any) -> Any:
    """A frame or a column of another library, converted by its own `to_pandas`.

    Arrow, on which polars is built, is told to keep integers with gaps as integers: as floats, long
    labels would be rounded.
    """
    arrow = type(data).__module__.startswith(("polars", "pyarrow"))
    return data.to_pandas(integer_object_nulls=True) if arrow else data.to_pandas()


def as_series(values: Any, name: str) -> pd.Series:
    """One column of any library as a Series, without a copy where possible.

    A list of integers that floats would round is kept as objects. Messages call the column `name`.
    """
    if isinstance(values, pd.Series):
        return values
    try:
        if hasattr(values, "to_pandas"):
            values = _to_pandas(values)
        if getattr(values, "shape", ())[1:] == (1,):
            values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values[:, 0]
        if isinstance(values, np.ndarray) and not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder())
        column = pd.Series(values, copy=False)
        rounded = isinstance(values, list | tuple) and column.dtype == float and _is_long(column)
        return pd.Series(values, dtype=object) if rounded else column
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"'{name}' must be one column, with one value a row: {error}") from None


def _is_long(column: pd.Series) -> bool:
    """Whether `column` holds a number so large that floats skip some integers near it.

    Such numbers may be identifiers, which conversion to floats could merge.
    """
    return bool((np.abs(column.dropna().astype(float)) >= EXACT_UNTIL[np.float64]).any())


def is_single(value: Any) -> bool:
    """Whether `value` is one value rather than a column."""
    return not pd.api.types.is_list_like(value) and not hasattr(value, "to_pandas")


def as_frame(data: Any) -> pd.DataFrame:
    """A shallow copy of `data` as a DataFrame whose column names are text.

    `data` may be a frame of any library, a dict of columns, a structured array, or a Series that
    stands for one row.
    """
    if isinstance(data, Mapping):
        data = _join(data)
    elif hasattr(data, "to_pandas"):
        data = _to_pandas(data)
    elif isinstance(data, pd.Series):
        data = data.to_frame().T
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise DataError(
            f"The data must be a data frame or a dict of columns, not {type(data).__name__}."
        )
    frame = data.copy(deep=False)
    frame.columns = pd.Index([str(name) for name in data.columns], dtype=object)
    return frame


def names_in(frame: pd.DataFrame) -> dict[str, int | None]:
    """The names that a formula may use: columns, and levels of the index with their positions."""
    levels = {str(name): i for i, name in enumerate(frame.index.names) if name is not None}
    return levels | dict.fromkeys(frame.columns.tolist())


def detached(frame: pd.DataFrame, data: Any, skip: Collection[str]) -> pd.DataFrame:
    """`frame`, which was made from the user's `data`, protected from later edits to that data.

    Under pandas' copy-on-write it already is. Otherwise it is copied, without the columns in
    `skip`, of which the model has its own copies.
    """
    on_write = int(pd.__version__.split(".")[0]) >= 3 or pd.options.mode.copy_on_write is True
    if on_write and isinstance(data, pd.DataFrame):
        return frame
    return frame.take(np.flatnonzero([name not in skip for name in frame.columns]), axis=1).copy()


def _join(data: Mapping[Any, Any]) -> pd.DataFrame:
    """A dict of columns and single values as a frame, on the index of its first labelled column."""
    columns = {name: as_series(v, name) for name, v in data.items() if not is_single(v)}
    labelled = [name for name in columns if isinstance(data[name], pd.Series | pd.DataFrame)]
    index = next((columns[name].index for name in [*labelled, *columns]), pd.RangeIndex(1))
    joined = {name: on_rows(v, name, index) if name in columns else v for name, v in data.items()}
    return pd.DataFrame(joined, index=index, copy=False)


def on_rows(values: Any, name: str, index: pd.Index) -> pd.Series:
    """`values` as a Series on `index`, or an error about `name` if it does not fit those rows.

    A Series must have that very index: pairing labelled values by position could mismatch them
    silently.
    """
    column = as_series(values, name)
    if len(column) != len(index):
        raise DataError(
            f"'{name}' has {len(column):,} values for {len(index):,} rows. Give one for each row."
        )
    if isinstance(values, pd.Series | pd.DataFrame) and not column.index.equals(index):
        raise DataError(
            f"The index of '{name}' differs from that of the other inputs. Align them with "
            ".reindex(), or pass .to_numpy() to pair rows by position."
        )
    return pd.Series(column.array, index=index, dtype=column.dtype, copy=False)


def _says_missing(value: Any) -> bool:
    """Whether `value` is blank text or one of Stata's missing-value objects."""
    blank = isinstance(value, str) and not value.strip(whitespace)
    return blank or isinstance(value, StataMissingValue)


def marked_missing(column: pd.Series) -> pd.Series:
    """`column`, with blank text and Stata's missing-value objects replaced by true missing values.

    Each type of column that can hold text has its own fast path. Any other is returned as it is.
    """
    dtype = column.dtype
    if dtype.kind not in "OU":
        return column
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        column = column.astype(object).astype("category")
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = column.cat.categories
        blank = labels[marked_missing(labels.to_series()).isna().to_numpy()]
        return column.cat.remove_categories(blank) if len(blank) else column
    if pd.api.types.is_object_dtype(dtype):
        if not infer_dtype(column, skipna=True).startswith(("string", "mixed", "unknown")):
            return column
        with suppress(TypeError):  # Stata's objects cannot be hashed
            if not any(map(_says_missing, set(column.to_numpy()))):
                return column
        absent = np.fromiter(map(_says_missing, column.to_numpy()), bool, len(column))
        return pd.Series(np.where(absent, np.nan, column), column.index, object)
    if not pd.api.types.is_string_dtype(dtype):
        return column
    if len(column) <= _INSPECTED and not any(map(_says_missing, column.array.to_numpy())):
        return column  # which is quicker than pandas on so few
    blank = np.array((column < "!").to_numpy(dtype=bool, na_value=False))  # blank text sorts first
    blank[blank] = (column[blank].str.strip(whitespace) == "").to_numpy(dtype=bool)
    return column.mask(blank) if blank.any() else column


def tidy(column: pd.Series) -> Any:
    """A copy of `column`: a float64, int64 or bool array if it holds numbers, else a pandas array.

    The rest of the package then meets only these few types, whichever library the data came from.
    Integers and booleans with gaps become floats. But integers that neither int64 nor float64 can
    hold exactly may be labels, so they stay Python's own, in an array of objects.
    """
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        column = column.astype(object).astype("category")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.copy()
    kinds = {"f": "floating", "i": "integer", "u": "integer", "b": "boolean"}
    kind = kinds.get(dtype.kind) or infer_dtype(column, skipna=True)
    complete = kind in _WHOLE and not column.hasnans
    small = kind == "boolean" or dtype.kind == "i" or column.empty
    if complete and (small or int(column.abs().max()) < 2**63):
        return np.array(column.to_numpy(), dtype=_WHOLE[kind])
    with suppress(OverflowError):  # which is dealt with below
        if kind in ("integer", "decimal") and _is_long(column):
            return np.array([np.nan if pd.isna(v) else int(v) for v in column], dtype=object)
    if isinstance(dtype, np.dtype) and dtype.kind in "fu":
        return np.array(column.to_numpy(), dtype=float)  # pandas 2.2 would not copy a Series
    if dtype.kind in kinds:
        return np.array(column.to_numpy(dtype=float, na_value=np.nan))
    if kind in (*_WHOLE, *_FRACTIONAL) or (
        kind.startswith(("mixed", "unknown"))
        and all(isinstance(v, _NUMBER) for v in column.dropna())
    ):
        with suppress(OverflowError):
            return np.where(column.isna(), np.nan, column.to_numpy(dtype=object)).astype(float)
    return (column.infer_objects() if kind in ("datetime", "timedelta") else column).array.copy()


def numbers(values: Any, name: str) -> Floats:
    """A float64 copy of a number, a column or a matrix, with NaN for missing values.

    Text and dates are errors, whose messages call the input `name`.
    """
    if is_single(values):
        return floats(tidy(as_series([np.asarray(values)[()]], name)), name, [0]).reshape(())
    if getattr(values, "ndim", 1) == 2:
        parts = [numbers(column, name) for _, column in pd.DataFrame(values).items()]
        return np.column_stack(parts) if parts else np.empty((len(values), 0))
    column = as_series(values, name)
    return floats(tidy(marked_missing(column)), name, column.index)


def floats(column: Any, name: str, index: Any) -> Floats:
    """A column that `tidy` has returned, as float64, without a copy if it is that already.

    If it holds anything but numbers, the error calls it `name` and points to rows by their labels
    in `index`.
    """
    if isinstance(column, pd.Categorical):
        column = tidy(pd.Series(column).astype(object))
    if isinstance(column, np.ndarray):
        return column.astype(float, copy=False)
    present = ~np.asarray(pd.isna(column))
    if not present.any():
        return np.full(len(column), np.nan)
    # One stray word turns a whole column of a file into text: point at the word.
    objects = np.asarray(column, dtype=object)
    stray = present & np.array([not _reads_as_number(v) for v in objects])
    text = np.array([isinstance(v, str) for v in objects])
    refuse(
        name,
        "must hold numbers, but holds " + ("text" if text.any() else "other values"),
        "Convert it with pd.to_numeric, or read the file with decimal=, thousands= or na_values=.",
        next(bad for bad in (stray, text, present) if bad.any()),
        objects,
        index,
    )


def _reads_as_number(value: Any) -> bool:
    """Whether `value` is a number, or text such as "1.5" that Python can read as one."""
    try:
        float(value if isinstance(value, (str, *_NUMBER)) else "")  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return False
    return True


def check_categories(column: Any, name: str, index: pd.Index) -> None:
    """Refuse a tidy column that would be coded as categories but holds dates, or numbers as text.

    A covariate such as "1,200" would otherwise get a dummy for each distinct value. `name` and
    `index` label the column and its rows in the message.
    """
    remedy = f"or write C({name}) if its values are categories."
    if isinstance(column, pd.Categorical):
        _check_labelled_numbers(column, name, index, remedy)
    if isinstance(column, np.ndarray | pd.Categorical):
        return
    codes, labels = distinct_values(column, name)
    present, distinct = codes >= 0, labels[:_INSPECTED].tolist()
    if any(hasattr(v, "isoformat") or isinstance(v, pd.Period) for v in distinct):
        remedy = f"Convert it to a number, such as the year, {remedy}"
        refuse(name, "holds dates or times", remedy, present, column, index)
    words = [str(v) for v in distinct if not _MISSING_TEXT.fullmatch(str(v))]
    if 2 * sum(bool(_NUMBER_TEXT.fullmatch(word[:100])) for word in words) >= max(len(words), 1):
        try:
            floats(column, name, index)
        except DataError as error:
            raise DataError(f"{str(error).removesuffix('.')}, {remedy}") from None


def _check_labelled_numbers(column: pd.Categorical, name: str, index: pd.Index, or_: str) -> None:
    """Refuse a categorical column whose categories are numbers but for a few words.

    Stata's value labels leave such columns, where words like "refused" stand among ages or incomes.
    `or_` is the end of the message, which offers a second remedy.
    """
    labels = (
        column.categories[:_INSPECTED].tolist() + column.categories[_INSPECTED:][-_SHOWN:].tolist()
    )
    codes = [v for v in labels if isinstance(v, str)]
    if len(codes) == len(labels):
        codes = [v for v in codes if not _reads_as_number(v)]
        if not all(map(_MISSING_TEXT.fullmatch, codes)):
            return
    if codes and any(_reads_as_number(v) and v not in codes for v in labels):
        remedy = f'Convert it with pd.to_numeric(errors="coerce") if text means missing, {or_}'
        if (bad := np.asarray(column.isin(codes))).any():
            refuse(name, "must hold numbers, but holds text", remedy, bad, column, index)
        raise DataError(f"'{name}' holds numbers as categories, beside {show(codes[0])}. {remedy}")


def distinct_values(column: Any, name: str) -> tuple[Ints, pd.Index]:
    """Each row's code, -1 if missing, and the column's distinct values in order of appearance."""
    try:
        wrapped = type(column) is pd.arrays.NumpyExtensionArray  # at which pandas 2 warns
        codes, values = pd.factorize(np.asarray(column) if wrapped else column)
    except (TypeError, NotImplementedError):
        raise DataError(f"'{name}' must hold one label a row, not lists or the like.") from None
    return codes, pd.Index(values, tupleize_cols=False)


def listing(names: Iterable[str], most: int = 8) -> str:
    """The first `most` of `names`, joined by commas for a message, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def is_plain(value: Any) -> bool:
    """Whether `value` is made of built-ins and NumPy arrays alone, and so can be saved as it is."""
    if type(value) is dict:
        return all(is_plain(key) and is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufU"
    return value is None or type(value) in (str, bool, int, float)

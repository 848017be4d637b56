"""Tests that an expression's value on a row depends on no other row, nor on the row's label.

`predict` evaluates a formula on new rows, in whatever batch the user gives. That is sound only for
such row-wise expressions, and not for ranks or lags. A formula may run any code, so these tests
evaluate it on several batches and compare the results.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import Table, is_single, tidy
from assuremodels.data.transforms import Categories
from assuremodels.data.units import Ints
from assuremodels.errors import DataError, FormulaError

Source = Callable[[Table], Any]
REREAD = 200  # fitted rows, besides the extremes, that are read again before a prediction
_SINGLES = 4  # rows, besides the extremes, that are also read alone
_OF_RANGE, _OF_VALUE = 1e-8, 1e-10  # relative differences that are put down to rounding


def same(first: Any, second: Any) -> bool:
    """Whether two results of an expression have the same shape, gaps and values, up to rounding.

    It compares evaluations on different batches of rows, to see whether a row depends on the
    others.
    """
    first, second = _array(first), _array(second)
    if first.shape != second.shape:
        return False
    if first.dtype == second.dtype == float:
        finite = first[np.isfinite(first)]
        slack = _OF_RANGE * np.ptp(finite) if finite.size else 0.0
        return np.allclose(first, second, _OF_VALUE, slack, equal_nan=True)
    absent = pd.isna(first)
    alike = np.array_equal(absent, pd.isna(second))
    return alike and bool(np.all(first[~absent] == second[~absent]))


def _array(value: Any) -> np.ndarray:
    """An expression's result as an array: of floats if it holds numbers, or else of objects.

    Results of any container or type can then be compared by value.
    """
    array = np.asarray(value.data if isinstance(value, Categories) else value)
    if array.dtype == object and array.ndim == 1:
        array = np.asarray(tidy(pd.Series(array)))
    return array.astype(float if array.dtype.kind in "biuf" else object, copy=False)


def _read(source: Source, table: Table) -> np.ndarray:
    """Evaluate `source` on `table` as an array with an entry for each row, repeating a constant.

    Results on different batches of rows can then be compared. It raises for any other length.
    """
    value = source(table)
    rows = len(table.index)
    single = is_single(value) and not isinstance(value, Categories)
    array = _array(np.full(rows, value) if single else value)
    if array.shape[:1] != (rows,):
        raise FormulaError("It does not give one value for each row.")
    return array


def sample_rows(columns: Iterable[Any], rows: int, count: int) -> Ints:
    """The positions of a few of the `rows` on which to test an expression.

    They are `count` evenly spaced rows, and each column's first missing value and extremes.
    Clipping at a quantile, for example, changes only the extremes.
    """
    chosen = list(np.linspace(0, rows - 1, min(count, rows), dtype=np.intp))
    for column in columns:
        absent = np.asarray(pd.isna(column))
        chosen.append(absent.argmax())
        if isinstance(column, np.ndarray) and column.dtype != object and not absent.all():
            chosen += [np.nanargmin(column), np.nanargmax(column)]
    return np.unique(chosen)


def _relabelled(table: Table, rows: Ints, names: Collection[str]) -> Table:
    """The columns `names` of `table` on some `rows`, with negative numbers as the rows' labels.

    The fit is unlikely to have seen such labels, so an expression that reads the index is found
    out.
    """
    return Table(pd.RangeIndex(-len(rows), 0), {name: table.columns[name][rows] for name in names})


def is_rowwise(source: Source, names: Collection[str], table: Table) -> bool:
    """Whether the expression `source` gives each row of `table` the same value in any batch.

    Only such an expression can be applied to new rows: a rank or a lag cannot. The batches tried
    are the reversed table, two halves and a few single rows. `names` are the columns that it reads.
    An expression that fails on a batch is not row-wise.
    """
    order, inputs = np.arange(len(table.index)), [table.columns[name] for name in names]
    with suppress(DataError, FormulaError):
        values = _read(source, table)
        output = values.reshape(len(order), -1)[:, 0]
        batches = [order[::-1], order[::2], order[len(order) // 2 :]]
        batches += list(sample_rows([output, *inputs], len(order), _SINGLES)[:, None])
        parts = [_read(source, _relabelled(table, rows, names)) for rows in batches]
        alike = all(part.shape[1:] == values.shape[1:] for part in parts)
        return alike and same(values[np.concatenate(batches)], np.concatenate(parts))
    return False


def same_when_joined(source: Source, names: Collection[str], fitted: Table, new: Table) -> bool:
    """Whether `source` gives the `fitted` and the `new` rows the same values together as apart.

    `names` are the columns that it reads. This finds a dependence on other rows that only the new
    rows reveal.
    """
    with suppress(DataError, FormulaError):
        apart = [_read(source, fitted), _read(source, new)[::-1]]
        columns = {name: _joined(fitted.columns[name], new.columns[name][::-1]) for name in names}
        together = Table(pd.RangeIndex(len(fitted.index) + len(new.index)), columns)
        alike = apart[0].shape[1:] == apart[1].shape[1:]
        return alike and same(np.concatenate(apart), _read(source, together))
    return False


def _joined(fitted: Any, new: Any) -> Any:
    """One column of the `fitted` values and then the `new` ones, in a type that holds both.

    It serves to test whether an expression gives the same values on both sets of rows together.
    """
    if isinstance(new, pd.Categorical):
        fitted = conformed(fitted, new)
    elif fitted.dtype != new.dtype:
        if isinstance(fitted, np.ndarray) and isinstance(new, np.ndarray):
            return np.concatenate([fitted, new])
        fitted, new = (np.asarray(column, dtype=object) for column in (fitted, new))
    return tidy(pd.concat([pd.Series(fitted), pd.Series(new)], ignore_index=True))


def conformed(column: Any, model: Any) -> Any:
    """A new `column`, held as the fitted column `model` is, so that expressions treat both alike.

    It takes the categories of `model`, and so their order, if they cover its values. It loses its
    own categories if `model` has none.
    """
    if isinstance(model, pd.Categorical):
        with suppress(TypeError):  # values that cannot be labels
            codes = model.categories.get_indexer(np.asarray(column, dtype=object))
            if np.array_equal(codes < 0, pd.isna(column)):
                return pd.Categorical.from_codes(codes, dtype=model.dtype)
    elif isinstance(column, pd.Categorical):
        return tidy(pd.Series(column).astype(object))
    return column

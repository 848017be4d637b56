"""The functions that formulas may call, and their memory of the data they were fitted on."""

import builtins
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from assuremodels.data.columns import is_plain, refuse
from assuremodels.data.syntax import check_size
from assuremodels.data.units import Bools
from assuremodels.errors import DataError

_VECTORS = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray, np.ndarray)
_SPLINES = (patsy.bs, patsy.cr, patsy.cc)
# The functions that are known to work row by row, once they have learned from the fitted rows.
_ROWWISE = (patsy.builtins.I, patsy.center, patsy.standardize, patsy.te, *_SPLINES, abs)


@dataclass(frozen=True)
class Categories:
    """What C() returns in a formula: `data` marked as categories, with any contrast and levels.

    It replaces patsy's C(), which reads its values one by one in Python and so is slow.
    """

    data: Any
    contrast: Any = None
    levels: Any = None
    whole: Any = field(default=None, kw_only=True)  # the data with its dropped rows


def _standardizer(x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Any:
    """patsy's standardize(), with the mean and standard deviation of `x`, as a function.

    patsy's own loops over the rows in Python, which is slow.
    """
    values = np.asarray(x, dtype=float)
    if rescale and np.any(np.ptp(values, axis=0) == 0):
        raise DataError(f"'{_name(x)}' is constant, so it cannot be standardized. Remove it.")
    mean = values.mean(axis=0) if center else 0.0
    spread = values.std(axis=0, ddof=ddof) if rescale else 1.0
    return lambda x, *args, **kwargs: (x - mean) / spread


PATSY = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"}
# The names that every formula may use.
DEFAULTS = {**vars(builtins), **PATSY, "np": np, "C": Categories}


def _name(x: Any) -> str:
    """The name of the Series `x` for a message, or "The argument" if it has none."""
    return str(getattr(x, "name", None) or "The argument")


def is_rowwise_call(function: Any, arguments: int) -> bool:
    """Whether calling `function` with so many `arguments` is known to work row by row.

    An expression made of such calls is safe on new rows without being tested on batches of them.
    Transforms such as center() count, since they learn once from the rows used and are fixed
    afterwards.
    """
    if isinstance(function, np.ufunc):
        return function.signature is None
    if function is Categories or function is np.where:
        return arguments == (3 if function is np.where else 1)
    return any(function is own for own in _ROWWISE)


def is_rows(value: Any, rows: int) -> bool:
    """Whether `value` is an array or a frame with that many rows."""
    return getattr(value, "shape", ())[:1] == (rows,)


def take(value: Any, rows: Bools | None) -> Any:
    """The `rows` of `value` if it is a column or a matrix of that length, or else `value` itself.

    It removes dropped rows from a call's arguments or result, and leaves constants such as df=4
    alone.
    """
    return value[rows] if rows is not None and is_rows(value, len(rows)) else value


def _is_summary(value: Any, rows: int) -> bool:
    """Whether `value` summarises columns of length `rows`, as a mean or a few quantiles do.

    Such a value is stored at the fit, and reused for new rows. It must be data that can be saved,
    with no part that has a value for each row.
    """
    if isinstance(value, _VECTORS):
        return rows not in value.shape and (value.ndim == 1 or is_plain(value))
    if isinstance(value, list | tuple | dict):
        return len(value) != rows and is_plain(value) and all(_is_summary(v, rows) for v in value)
    return pd.api.types.is_scalar(value)


class CallSite:
    """One call in a formula. What it first learns from whole columns holds for all later rows.

    That is the state of a transform such as bs(), which learns from the `used` ones among the
    `rows` that it first sees, or a summary of them all, such as x.mean() or x.quantile([0.1, 0.9]).

    Attributes
    ----------
    spoiled
        Whether its first result was missing throughout, as np.median(x) is for one missing x.
    """

    def __init__(self, rows: int, used: Bools | None) -> None:
        """Start an empty memory of what one call in a formula takes from the fitted data.

        That is a statistic such as a mean, or a spline's knots, which new rows must reuse. `rows`
        is the length of the columns that the call will first see, and `used` marks those of them
        that the fit keeps, or is None if it keeps all.
        """
        self._rows, self._used = rows, used
        self._transform: Any = None
        self._summary: Any = None
        self._knots: tuple[float, float] | None = None
        self.spoiled = False

    def __call__(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` for a formula, remembering what new rows will need of the fitted ones.

        A stateful transform, such as bs(), keeps its state. Until `close`, any other result is kept
        if it summarises whole columns, as x.mean() does, and `spoiled` notes if it is missing
        throughout, as when dropped rows have gaps.
        """
        if hasattr(function, "__patsy_stateful_transform__"):
            return self._transformed(function, args, kwargs)
        result = function(*args, **kwargs)
        if self._rows and _is_summary(result, self._rows):
            self._summary = result
        if self._used is not None and isinstance(result, float | np.ndarray | pd.Series):
            self.spoiled = bool(np.all(pd.isna(result)))
        return result

    def close(self) -> Any:
        """End the evaluation on the fitted rows, and return any statistic that the call computed.

        That is a summary of whole columns, such as x.mean(), which new rows must reuse. The result
        is None for any other call.
        """
        self._rows, self._used = 0, None
        return self._summary

    def _transformed(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Apply a stateful transform of patsy's, such as bs() or center(), to `args` and `kwargs`.

        The first call fixes its state, such as knots or a mean, from the rows that the fit uses, so
        that new rows are transformed alike. A spline is NaN on rows dropped for missing values.
        """
        used = self._used
        some = tuple(take(value, used) for value in args)
        named = {name: take(value, used) for name, value in kwargs.items()}
        self._transform = self._transform or self._learn(function, some, named)
        if self._knots:
            _check_within(some[0], *self._knots)
        if used is None or function not in _SPLINES:
            return self._transform(*args, **kwargs)
        basis = self._transform(*some, **named)  # dropped rows may be outside the knots
        padded = np.full((len(used), basis.shape[1]), np.nan)
        padded[used] = basis
        return pd.DataFrame(padded, args[0].index) if isinstance(basis, pd.DataFrame) else padded

    def _learn(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Fit the stateful transform `function` to these arguments, and return it as a function.

        The outer knots of bs() and cr() are recorded, so that new values beyond them can be
        refused.
        """
        if function in _SPLINES:
            check_size(kwargs.get("df") or (args[1:] and args[1]) or 0, "The spline")
        if function in (patsy.bs, patsy.cr):
            bounds = [kwargs.get("lower_bound"), kwargs.get("upper_bound")]
            ends = [np.min(args[0]), np.max(args[0]), *(end for end in bounds if end is not None)]
            self._knots = float(np.min(ends)), float(np.max(ends))
        if function is patsy.standardize:
            return _standardizer(*args, **kwargs)
        transform = function.__patsy_stateful_transform__()
        transform.memorize_chunk(*args, **kwargs)
        transform.memorize_finish()
        return transform.transform


def _check_within(x: Any, low: float, high: float) -> None:
    """Refuse values of `x` beyond a spline's outer knots, `low` and `high`."""
    values = np.asarray(x)
    if (outside := (values < low) | (values > high)).any():
        refuse(
            _name(x),
            f"is outside the spline's knots, which span {low:.6g} to {high:.6g}",
            "Fit the spline with a wider lower_bound= and upper_bound=.",
            outside,
            values,
            getattr(x, "index", range(len(values))),
        )

"""The functions that formulas may call, and their memory of the data they were fitted on."""

import builtins
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
import patsy.builtins

from assuremodels.errors import DataError
from assuremodels.formula.columns import refuse
from assuremodels.formula.limits import check_width


@dataclass(frozen=True)
class Categories:
    """What C() returns. patsy's own reads its values one by one, in Python."""

    data: Any
    contrast: Any = None
    levels: Any = None


class _Standardize:
    """patsy's standardize(), without its loop over rows."""

    def memorize_chunk(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> None:
        values = np.asarray(x, dtype=float)
        if rescale and np.any(np.ptp(values, axis=0) == 0):
            raise DataError(f"'{_name(x)}' is constant, so it cannot be standardized. Remove it.")
        self.mean = values.mean(axis=0) if center else 0.0
        self.spread = values.std(axis=0, ddof=ddof) if rescale else 1.0

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return (x - self.mean) / self.spread


PATSY = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"}
DEFAULTS = {**vars(builtins), **PATSY, "np": np, "C": Categories}


def _name(x: Any) -> str:
    return str(getattr(x, "name", None) or "The argument")


class CallSite:
    """One call in a formula. What it first learns from whole columns holds for all later rows.

    That is the state of a transform such as bs(), or a single number such as x.mean().
    """

    def __init__(self) -> None:
        self._transform: Any = None
        self._number: Any = None
        self._knots: tuple[float, float] | None = None
        self._fitted = False

    def __call__(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._number is not None:
            return self._number
        if hasattr(function, "__patsy_stateful_transform__"):
            if self._transform is None:
                self._learn(function, args, kwargs)
            self._check_knots(args)
            return self._transform.transform(*args, **kwargs)
        result = function(*args, **kwargs)
        if not self._fitted and isinstance(result, int | float | np.number):
            self._number = result
        self._fitted = True
        return result

    def _learn(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if function in (patsy.bs, patsy.cr, patsy.cc):
            check_width(kwargs.get("df") or (args[1:] and args[1]) or 0, "The spline")
        if function in (patsy.bs, patsy.cr):
            ends = [kwargs.get("lower_bound"), kwargs.get("upper_bound"), *_range(args[0])]
            self._knots = _range([end for end in ends if end is not None])
        fast = function is patsy.standardize
        transform = _Standardize() if fast else function.__patsy_stateful_transform__()
        transform.memorize_chunk(*args, **kwargs)
        transform.memorize_finish()
        self._transform = transform

    def _check_knots(self, args: tuple[Any, ...]) -> None:
        if self._knots is None:
            return
        (low, high), values = self._knots, np.asarray(args[0])
        if (outside := (values < low) | (values > high)).any():
            refuse(
                _name(args[0]),
                f"is outside the spline's knots, which span {low:.6g} to {high:.6g}",
                "Fit the spline with a wider lower_bound= and upper_bound=.",
                outside,
                values,
                getattr(args[0], "index", range(len(values))),
            )


def _range(values: Any) -> tuple[float, float]:
    return float(np.min(values)), float(np.max(values))

"""What a formula takes from the caller's variables, and how that is saved."""

import copy
import importlib
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import FormulaError

_LIBRARIES = ("builtins", "math", "numpy", "pandas", "patsy")


def caller_scope(depth: int) -> Mapping[str, Any]:
    """The variables `depth` frames above the function that calls this; 1 is its caller."""
    frame = sys._getframe(1)
    for _ in range(depth):
        frame = frame.f_back or frame
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True)
class Absent:
    """Something that a formula uses but that was not saved, with its import path if it has one."""

    path: str | None

    def find(self, name: str, scope: Mapping[str, Any]) -> Any:
        """The object, by import or else from `scope`."""
        if self.path:
            module, _, attribute = self.path.partition(":")
            try:
                found = importlib.import_module(module)
                return getattr(found, attribute) if attribute else found
            except (ImportError, AttributeError):
                pass
        try:
            return eval(name, {"__builtins__": {}}, scope)  # a name, or a part such as cfg.prices
        except Exception:
            raise FormulaError(
                f"The formula uses '{name}', which could not be saved with the model. "
                f"Define {name} as it was for the fit, where you call predict."
            ) from None


def is_code(value: Any) -> bool:
    """Whether `value` is a function or a module."""
    return callable(value) or isinstance(value, ModuleType)


def is_library(value: Any) -> bool:
    """Whether `value` is a function or module of those that formulas are written with."""
    path = import_path(value) if is_code(value) else None
    return (path or "").replace(":", ".").partition(".")[0] in _LIBRARIES


def snapshot(value: Any) -> Any:
    """A copy of data, which later edits then leave alone. Other objects are not copied."""
    if is_plain(value):
        return copy.deepcopy(value)
    return value.copy() if isinstance(value, dict | list | set | pd.Series | np.ndarray) else value


def is_plain(value: Any) -> bool:
    """Whether `value` is made of built-ins and NumPy arrays alone."""
    if type(value) is dict:
        return all(is_plain(key) and is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufU"
    return value is None or type(value) in (str, bool, int, float)


def import_path(value: Any) -> str | None:
    """The path, as module or module:name, if another process could import `value`."""
    if isinstance(value, Absent):
        return value.path
    if isinstance(value, ModuleType):
        return value.__name__
    name = str(getattr(value, "__name__", ""))
    # Compiled functions of NumPy and SciPy may not know their module.
    for module in (str(getattr(value, "__module__", "")), "numpy", "scipy.special"):
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return f"{module}:{name}"
    return None

"""Whether a standard error is named as a variance."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from assuremodels.data import as_series

_VARIANCES = {"var", "vars", "variance", "variances", "varianz", "vi"}
_VARIANCES |= {"sigma2", "sigmasq", "vardir"}
_ERRORS = {"se", "sei", "sem", "sd", "std", "stderr", "stdev", "stddev", "standard", "sigma"}
_ROOTS = {"sqrt", "root"}
_SQUARES = {"sq", "sqr", "square", "squared"}
_COMPARED = 20  # values, to tell whether a Series is a frame's column
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+")
_SQUARED = re.compile(r"[\w.]+\s*\*\*\s*2(\.0*)?")
_WRAPPED = re.compile(r"I\((.*)\)")
_CHANGED = re.compile(r"\*\*|\w(?<!\b[IQ])\(")  # a power or a function, which may take the root


def names_a_variance(label: str) -> bool:
    """Whether a column's name, or an expression's text, says that it holds variances."""
    label = match[1] if (match := _WRAPPED.fullmatch(label)) else label
    words = [word.lower() for word in _WORD.findall(label)]
    if _ERRORS.intersection(words):
        return not _ROOTS.intersection(words) and bool(
            _SQUARED.fullmatch(label) or (_SQUARES.intersection(words[-1:]) and "(" not in label)
        )
    if _CHANGED.search(label) or _ROOTS.intersection(words):
        return False
    # var_1 is the first variable.
    return bool(_VARIANCES.intersection(words)) and not re.search(r"(?i)\bvar[_. ]\d", label)


def without_stale_name(se: Any, scope: Mapping[str, Any]) -> Any:
    """A Series keeps its name through np.sqrt, so a variance's name is dropped from it.

    The name stays, to be refused, if a frame in `scope` holds these very values under it.
    """
    if not isinstance(name := getattr(se, "name", None), str) or not names_a_variance(name):
        return se
    some = as_series(se, name).dropna().head(_COMPARED).to_numpy()
    frames = (v for v in scope.values() if type(v).__name__.endswith("DataFrame"))
    columns = (np.asarray(frame[name]) for frame in frames if name in frame.columns)
    return se if any(np.isin(some, column).all() for column in columns) else se.rename("se")

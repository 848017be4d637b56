"""Whether a standard error is named as a variance."""

import re

_VARIANCES = {"var", "vars", "variance", "variances", "varianz", "vi"}
_VARIANCES |= {"sigma2", "sigmasq", "vardir"}
_ERRORS = {"se", "sei", "sem", "sd", "std", "stderr", "stdev", "stddev", "standard", "sigma"}
_ROOTS = {"sqrt", "root"}
_SQUARES = {"sq", "sqr", "square", "squared"}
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

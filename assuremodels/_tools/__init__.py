"""Tools that know nothing of the statistics: compilation, threads, roots and argument checks.

This file has the names of the array types, and the formatting of numbers and terms for print.
"""

import re

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]


def number(value: float, digits: int = 4) -> str:
    """`value` as text with `digits` significant digits, for summaries and tables.

    Whole parts longer than `digits` are written out with commas, up to ten million.
    """
    if value == 0 or 10**digits - 0.5 <= abs(value) < 1e7:
        return f"{float(f'{value:.{digits}g}') + 0.0:,.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")


def operand(text: str) -> str:
    """An expression's text, bracketed if need be, so that a printed rule can multiply it.

    "a + b" becomes "(a + b)", and "log(a + b)" is left as it is.
    """
    outside = re.sub(r"(?<=\w)\([^()]*\)|^\([^()]*\)$", "", text)
    return f"({text})" if re.search(r"[-+*/%]", outside) else text


def term_of(column: str) -> str:
    """The formula term that a design column came from: C(zone) for C(zone)[T.b]."""
    return re.sub(r"\[.*?\](?=:|$)", "", column)

"""What every part uses and none owns: compilation, threads, roots, folds and argument checks."""

import re

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]


def number(value: float, digits: int = 4) -> str:
    """So many significant digits, at any scale. Thousands are written out."""
    if value == 0 or 10**digits - 0.5 <= abs(value) < 1e7:
        return f"{float(f'{value:.{digits}g}') + 0.0:,.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")


def operand(text: str) -> str:
    """An expression's text, in brackets if it needs them beside an operator."""
    outside = re.sub(r"(?<=\w)\([^()]*\)|^\([^()]*\)$", "", text)
    return f"({text})" if re.search(r"[-+*/%]", outside) else text


def term_of(column: str) -> str:
    """A column's name without its levels: C(zone) for C(zone)[T.b]."""
    return re.sub(r"\[.*?\](?=:|$)", "", column)

"""What every part uses and none owns: compilation, threads, roots, folds and argument checks."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]


def number(value: float) -> str:
    """Four significant digits at any scale."""
    return "0" if value == 0 else f"{value:#.4g}".replace(".e", "e").removesuffix(".")

"""Tools that know nothing of the statistics: compilation, threads, roots and argument checks.

This file has the names of the array types.
"""

import re

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]

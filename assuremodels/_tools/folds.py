"""Assign groups of units to folds, without looking at the estimates."""

import numpy as np

from assuremodels._tools import Ints

_FOLDS = 10
DEFAULT_SEED = 0


def assign_folds(groups: Ints, seed: int) -> Ints:
    """Each unit's fold. Neighbouring groups are spread evenly over the folds."""
    count = groups.max() + 1
    folds = min(_FOLDS, count)
    runs = np.tile(np.arange(folds), (-(-count // folds), 1))
    return np.random.default_rng(seed).permuted(runs, axis=1).ravel()[groups]

"""Assign groups of units to folds, without looking at the estimates."""

import numpy as np

from assuremodels._tools import Ints

_FOLDS = 10  # the usual number in cross-validation
DEFAULT_SEED = 0


def assign_folds(groups: Ints, seed: int) -> Ints:
    """Each unit's fold for cross-fitting, given its group's code. A group stays in one fold.

    Each run of consecutive codes, as long as there are folds, is dealt to the folds in random
    order. So the folds have nearly equal numbers of groups, from all along the codes' order.
    """
    count = groups.max() + 1
    folds = min(_FOLDS, count)
    runs = np.tile(np.arange(folds), (-(-count // folds), 1))
    return np.random.default_rng(seed).permuted(runs, axis=1).ravel()[groups]

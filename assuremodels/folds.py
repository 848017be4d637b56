"""Assign units to groups that are kept whole, and groups to folds, without looking at Y."""

import numpy as np

from assuremodels.units import Ints, Units

FOLDS = 10
DEFAULT_SEED = 0


def assign_groups(units: Units) -> Ints:
    """Each unit's cluster, or else its place in an order that row order does not affect."""
    if units.cluster is not None:
        return units.cluster
    groups = np.empty(len(units), dtype=np.intp)
    groups[units.known_order()] = np.arange(len(units))
    return groups


def assign_folds(units: Units, seed: int) -> Ints:
    """Each unit's fold. Every run of ten neighbouring groups is spread over all ten folds."""
    groups = assign_groups(units)
    count = groups.max() + 1
    folds = min(FOLDS, count)
    runs = np.tile(np.arange(folds), (-(-count // folds), 1))
    return np.random.default_rng(seed).permuted(runs, axis=1).ravel()[groups]

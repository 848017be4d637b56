"""Whether estimates are plain rates of few events, which a small table's spread cannot show.

With the usual standard error, a rate's squared t-statistic is its count, and so a whole number.
"""

import numpy as np
from scipy import special

from assuremodels.data import Bools, Floats

FEW_EVENTS = 10  # below this a count is far from normal, and its own standard error misleads
_MANY_ROWS = 0.1  # the share of rows with few events that matters
_EXAMINED = 2_000  # rows, evenly spaced
_NEARLY_ALWAYS = 0.8
_COINCIDENCE = 1e-8  # how unlikely whole numbers must be for estimates that are not counts
_TOLERANCES = (0.17, 0.02, 1e-4)  # from a whole number: rates saved coarsely, finely or in full
_CEILINGS = (FEW_EVENTS - 0.5, 3.5, 2.5)  # rounding blurs the larger counts first
_SHUFFLES = 20


def are_few_events(y: Floats, se: Floats) -> bool:
    """As rates, proportions or percentages."""
    step = -(-len(y) // _EXAMINED)
    y, se = y[::step], se[::step]
    if y.min() < 0 or y.max() == 0:
        return False
    with np.errstate(all="ignore"):
        wholes = (whole for whole in (np.inf, 100, 1) if y.max() <= whole)
        return any(_are_whole(y[y > 0], se[y > 0], whole) for whole in wholes)


def _near_whole(events: Floats, tolerance: float) -> Bools:
    return np.abs(events - np.maximum(np.rint(events), 1)) < tolerance


def _are_whole(y: Floats, se: Floats, whole: float) -> bool:
    """Whether the implied counts are often small, and whole more often than chance allows."""
    squares = np.minimum(y, whole - y) * y * (1 - y / whole)
    events = squares / se**2
    if np.sum(events < _CEILINGS[0]) < max(_MANY_ROWS * len(y), 1):
        return False
    for ceiling in _CEILINGS:
        small = events[events < ceiling]
        for tolerance in _TOLERANCES:
            counts = np.rint(small[_near_whole(small, tolerance)])
            # Counts take neighbouring values, unlike squares or a fixed ratio of y to se.
            if len(counts) < _NEARLY_ALWAYS * len(small) or 1 not in np.diff(np.unique(counts)):
                break
            # Rounded data can give whole numbers however y and se are paired. Counts do not.
            paired = squares / np.random.default_rng(0).choice(se, (_SHUFFLES, len(se))) ** 2
            hits = _near_whole(paired[paired < ceiling], tolerance)
            chance = max(2 * tolerance, (hits.sum() + 1) / (len(hits) + 1))
            if special.bdtrc(len(counts) - 1, len(small), chance) < _COINCIDENCE:
                return True
    return False

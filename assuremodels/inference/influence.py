"""Find the few units, if any, on which a fit or its welfare rests."""

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.inference.analysis import Analysis

_NAMED = 5  # the most units that are examined and named
_NOISY = 4.0  # times the median noise: a unit that is worth leaving out
_HEARD = 0.1  # and times the root of their number, or the others' noise drowns it
_SWAYED = 0.1  # the share of other units whose decisions must change, for that to matter
_LOUD = 10.0  # times the median noise: what a unit must add to the welfare estimate's error
_FEW = 0.05  # at most this share of the units holds half of that error's variance
_ABSENT = 1e-12  # the sample weight of a unit that is left out


def _greatest(values: Floats) -> Ints:
    """The rows that are examined, in order."""
    rows = np.flatnonzero(values >= np.partition(values, k := max(len(values) - _NAMED, 0))[k])
    return rows[np.argsort(-values[rows], kind="stable")[:_NAMED]]


def swaying_units(analysis: Analysis) -> tuple[Ints, int]:
    """Noisy units without which the selection is very different, and how many it then holds."""
    loudness, selected = analysis.averages.loudness, analysis.fit.selected
    noisiest = _greatest(loudness)
    least = max(_NOISY, _HEARD * np.sqrt(len(selected))) * np.median(loudness[loudness > 0])
    noisiest = noisiest[loudness[noisiest] > least]
    prior = analysis.fit.policy.prior
    slow = (prior and prior.flexible) or analysis.problem.constraint.discoveries  # to refit
    if slow or not analysis.procedure.free.adapts:
        noisiest = noisiest[:0]
    singles = [noisiest[k : k + 1] for k in range(len(noisiest))]
    for rows in singles + [noisiest] * (len(noisiest) > 1):
        weights = np.ones(len(selected))
        weights[rows] = _ABSENT
        without = analysis.procedure.fit(weights).selected
        if np.sum((without != selected) * weights) > max(_SWAYED * len(selected), _NAMED):
            return rows, int(without.sum())
    return noisiest[:0], 0


def dominant_units(analysis: Analysis) -> tuple[Ints, float]:
    """A few units that hold much of the variance of the welfare estimate, and their share."""
    # A unit far from the threshold adds little to that error, yet ripples through the search.
    pieces = np.maximum(
        np.sqrt(analysis.errors.by_unit(analysis.welfare.parts)), analysis.averages.loudness
    )
    shares = np.cumsum(np.sort(pieces)[::-1] ** 2) / np.sum(pieces**2)
    half = int(np.searchsorted(shares, 0.5)) + 1
    rows = _greatest(pieces)[:half]
    rows = rows[pieces[rows] > _LOUD * np.median(pieces[pieces > 0])]
    if half > max(1, _FEW * len(pieces)) or not len(rows):
        return rows[:0], 0.0
    return rows, float(np.sum(pieces[rows] ** 2) / np.sum(pieces**2))

"""What the same selection pays if the noise is greater than was stated.

By Tweedie's formula, what a posterior takes off an estimate is proportional to the noise's
variance. By Stein's identity so is the rest of the winner's curse.
"""

import numpy as np
import pandas as pd
import scipy

from assuremodels.data import Floats, Ints
from assuremodels.inference.analysis import Analysis

_BEYOND_BELIEF = 10.0  # times the stated noise, as the summary says in words


def _further_curse(analysis: Analysis, factor: float) -> Floats:
    """What each unit's estimated payoff loses at `factor` times the noise."""
    averages, own = analysis.averages, analysis.welfare
    ratios = averages.family.curse_ratio(averages.units, factor)
    return (ratios - 1) * (averages.payoffs * own.selected - own.summands)


def sensitivity(analysis: Analysis, factors: Floats) -> pd.DataFrame:
    """A row for each factor by which the true standard errors exceed the stated ones."""
    if factors.min() <= 0:
        raise ValueError(
            "factors must be positive: 1.25 makes each standard error a quarter larger."
        )
    averages, own, rows = analysis.averages, analysis.welfare, []
    for factor in factors:
        lost = _further_curse(analysis, factor)
        value = np.clip(own.value - averages.mean(lost), *averages.possible(own.selected))
        rows.append((value, np.sqrt((factor * own.se) ** 2 + averages.variance(lost))))
    return pd.DataFrame(rows, pd.Index(factors, name="factor"), ["welfare", "welfare_se"])


def break_even(analysis: Analysis, against: float) -> float:
    """The factor at which welfare falls to `against`: 1 if it is no higher, or infinity."""

    def surplus(square: float) -> float:  # a straight line, but for binomial counts
        lost = analysis.averages.mean(_further_curse(analysis, square**0.5))
        return analysis.welfare.value - lost - against

    if analysis.welfare.value <= against:
        return 1.0
    if surplus(_BEYOND_BELIEF**2) > 0:
        return np.inf
    return scipy.optimize.brentq(surplus, 1, _BEYOND_BELIEF**2, xtol=1e-4) ** 0.5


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


def influential_units(analysis: Analysis) -> tuple[Ints, int]:
    """Noisy units without which the selection is very different, and how many it then holds."""
    loudness, selected = analysis.averages.weighted_errors, analysis.selection.selected
    noisiest = _greatest(loudness)
    least = max(_NOISY, _HEARD * np.sqrt(len(selected))) * np.median(loudness[loudness > 0])
    noisiest = noisiest[loudness[noisiest] > least]
    prior = analysis.selection.policy.prior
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
        np.sqrt(analysis.variance.by_unit(analysis.welfare.parts)),
        analysis.averages.weighted_errors,
    )
    shares = np.cumsum(np.sort(pieces)[::-1] ** 2) / np.sum(pieces**2)
    half = int(np.searchsorted(shares, 0.5)) + 1
    rows = _greatest(pieces)[:half]
    rows = rows[pieces[rows] > _LOUD * np.median(pieces[pieces > 0])]
    if half > max(1, _FEW * len(pieces)) or not len(rows):
        return rows[:0], 0.0
    return rows, float(np.sum(pieces[rows] ** 2) / np.sum(pieces**2))

"""How far a fit depends on the stated noise: on its size, and on a few very noisy units.

By Tweedie's formula, what a posterior takes off an estimate is proportional to the noise's
variance. By Stein's identity so is the rest of the winner's curse. So the welfare of the same
selection under greater noise needs no refit.
"""

import numpy as np
import pandas as pd
import scipy

from assuremodels.data import Floats, Ints
from assuremodels.inference.analysis import Analysis

_LARGEST_FACTOR = 10.0  # times the stated noise: where the search stops, as the summary says
# The rest decide only whether the summary has a note. benchmarks/constants.py varies none of them.
_NAMED = 5  # the most units that are examined and named, since each takes a refit
# A unit is worth leaving out if its noise is above so many times the median, and above this share
# of the root of n times the median, below which the other units' noise drowns it.
_NOISY, _ROOT_SHARE = 4.0, 0.1
_CHANGED = 0.1  # the share of the units whose decisions must then change, for that to matter
_DOMINANT = 10.0  # times the median: what a unit must add to welfare's error to be named
_FEW = 0.05  # at most this share of the units may hold half of that error's variance
_ABSENT = 1e-12  # the weight of a unit that is left out: not 0, so no coefficient loses its data


def _further_curse(analysis: Analysis, factor: float) -> Floats:
    """What each unit's estimated payoff loses if the noise is `factor` times the stated size.

    The winner's curse that was removed from the unit's raw payoff is scaled up. This shows how
    welfare depends on the stated standard errors, without a refit.
    """
    averages, own = analysis.averages, analysis.welfare
    ratios = averages.family.curse_ratio(averages.units, factor)
    return (ratios - 1) * (averages.payoffs * own.selected - own.summands)


def sensitivity(analysis: Analysis, factors: Floats) -> pd.DataFrame:
    """The selection's welfare and its error, for each factor by which the noise is understated."""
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
    """The factor on the stated noise at which the selection's welfare falls to `against`.

    It is 1 if welfare is no higher already, and infinite if it lies beyond `_LARGEST_FACTOR`. A
    summary reports it, to say how far the standard errors could be understated before the gain is
    lost.
    """

    def surplus(square: float) -> float:  # a straight line, but for binomial counts
        """Welfare less `against`, when the noise's variance is `square` times the stated one."""
        lost = analysis.averages.mean(_further_curse(analysis, square**0.5))
        return analysis.welfare.value - lost - against

    if analysis.welfare.value <= against:
        return 1.0
    if surplus(_LARGEST_FACTOR**2) > 0:
        return np.inf
    return scipy.optimize.brentq(surplus, 1, _LARGEST_FACTOR**2, xtol=1e-4) ** 0.5


def _greatest(values: Floats) -> Ints:
    """The positions of the `_NAMED` greatest `values`, greatest first, without a full sort."""
    rows = np.flatnonzero(values >= np.partition(values, k := max(len(values) - _NAMED, 0))[k])
    return rows[np.argsort(-values[rows], kind="stable")[:_NAMED]]


def influential_units(analysis: Analysis) -> tuple[Ints, int]:
    """Very noisy units without which the selection is very different, and its size without them.

    The fit is repeated without each of the noisiest few, and then without them all. No unit is
    returned if the selection barely changes, or if the rule is fixed or slow to refit. A summary
    warns of those that are found.
    """
    errors, selected = analysis.averages.weighted_errors, analysis.selection.selected
    noisiest = _greatest(errors)
    least = max(_NOISY, _ROOT_SHARE * np.sqrt(len(selected))) * np.median(errors[errors > 0])
    noisiest = noisiest[errors[noisiest] > least]
    prior = analysis.selection.policy.prior
    slow = (prior and prior.flexible) or analysis.problem.constraint.discoveries  # to refit
    if slow or not analysis.procedure.free.adapts:
        noisiest = noisiest[:0]
    singles = [noisiest[k : k + 1] for k in range(len(noisiest))]
    for rows in singles + [noisiest] * (len(noisiest) > 1):
        weights = np.ones(len(selected))
        weights[rows] = _ABSENT
        without = analysis.procedure.fit(weights).selected
        if np.sum((without != selected) * weights) > max(_CHANGED * len(selected), _NAMED):
            return rows, int(without.sum())
    return noisiest[:0], 0


def dominant_units(analysis: Analysis) -> tuple[Ints, float]:
    """The few units, if any, that hold much of the variance of welfare, and their share of it.

    A summary names them, since the estimate of welfare then rests on a few noisy units. There are
    none unless a small share of the units holds half of the variance.
    """
    # A unit far from the threshold adds little to that error, yet adds noise to the search.
    pieces = np.maximum(
        np.sqrt(analysis.variance.by_unit(analysis.welfare.parts)),
        analysis.averages.weighted_errors,
    )
    shares = np.cumsum(np.sort(pieces)[::-1] ** 2) / np.sum(pieces**2)
    half = int(np.searchsorted(shares, 0.5)) + 1
    rows = _greatest(pieces)[:half]
    rows = rows[pieces[rows] > _DOMINANT * np.median(pieces[pieces > 0])]
    if half > max(1, _FEW * len(pieces)) or not len(rows):
        return rows[:0], 0.0
    return rows, float(np.sum(pieces[rows] ** 2) / np.sum(pieces**2))

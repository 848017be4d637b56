"""The share of selected units that do not pay their cost."""

from dataclasses import replace

import numpy as np
from scipy import special

from assuremodels._tools.arrays import evenly
from assuremodels.data import Floats
from assuremodels.inference.analysis import Analysis
from assuremodels.priors.belief import Posteriors

# These only save time on large samples. benchmarks/constants.py varies none of them.
_PROBED = 400  # selected units on which the prior's error is measured, under each of many priors
_SELECTED = 1000  # units that the subsample must select, or its prior could miss a rare kind
# The subsample's prior serves if it leaves at most this error in the share, or if there are so many
# units that fitting more of them would not help.
_TOLERATED, _AMPLE = 0.02, 500_000


def mistakes(analysis: Analysis) -> tuple[float, float]:
    """The mean and variance of the share of selected units that do not pay, computed once."""
    return analysis.stored("mistakes", lambda: _moments(analysis))


def _moments(analysis: Analysis) -> tuple[float, float]:
    """The posterior mean and variance of the share of selected units that do not pay.

    The variance adds that of independent units, given their chances, to that from estimating the
    prior. With very many units a subsample serves, if it is precise enough.
    """
    units, rows = analysis.problem.units, np.flatnonzero(analysis.selection.selected)
    if not len(rows):
        return 0.0, 0.0
    enough = False
    if (subsample := analysis.problem.subsample) is not None and subsample[rows].sum() >= _SELECTED:
        model = analysis.problem.posterior_model(subsample)  # which welfare has fitted already
        risks, error = _risks(model.posteriors(units).take(rows[subsample[rows] > 0]))
        enough = error <= _TOLERATED or len(units) >= _AMPLE
    if not enough:
        risks, error = _risks(analysis.posterior_model.posteriors(units).take(rows))
    binomial = np.mean(risks * (1 - risks)) / len(risks)
    return float(risks.mean()), float(binomial + error**2) * _design_effect(analysis)


def _risks(posteriors: Posteriors) -> tuple[Floats, float]:
    """Each unit's chance of not paying, and the standard error of their mean due to the prior.

    A unit does not pay if its true mean is on the wrong side of its cost, so the mean is the
    expected share of mistakes among these units. Its error is measured over other plausible priors,
    and includes any error that units share.
    """
    risks, prior = posteriors.risks(), posteriors.prior
    some = posteriors.take(np.argsort(risks)[evenly(len(risks), _PROBED)])
    below = prior.family.below
    others = [each.pays(below).mean() for each in prior.alternatives(some.units)]
    # An error that units have in common acts as a move in all of their costs.
    own = prior.posterior(some.units)
    ends = (replace(own, cost=own.cost + k * some.common**0.5).pays(below).mean() for k in (1, -1))
    return risks, float(np.hypot(np.std(others, ddof=1), np.subtract(*ends) / 2))


def _design_effect(analysis: Analysis) -> float:
    """The factor, at least 1, by which correlated units inflate the variance of a mean.

    It is measured on the conjugate prior's residuals, by whichever of the clusters and the groups
    with a shared control gives more. It widens the interval for the share of selected units that do
    not pay.
    """
    family, units = analysis.problem.family, analysis.problem.units
    if not (kinds := units.noise.correlated):
        return 1.0
    prior, exposure = analysis.problem.conjugate(units), family.exposure(units.scale)
    residuals = (units.y - prior.mean(units) * exposure) / prior.marginal_sd(units)
    residuals = residuals - residuals.mean()
    between = max(np.sum(np.bincount(codes, residuals) ** 2) for codes in kinds)
    return max(float(between / (residuals @ residuals or 1.0)), 1.0)


def mistakes_interval(analysis: Analysis, alpha: float) -> tuple[float, float]:
    """A 1 - `alpha` interval for the share of selected units that do not pay.

    It is that of the beta distribution with the share's mean and variance, widened to whole numbers
    of units.
    """
    (mean, variance), count = mistakes(analysis), max(int(analysis.selection.selected.sum()), 1)
    if variance <= 0 or not 0 < mean < 1:
        return mean, mean
    strength = max(mean * (1 - mean) / variance - 1, 1e-6)
    lo, hi = special.betaincinv(strength * mean, strength * (1 - mean), [alpha / 2, 1 - alpha / 2])
    return min(np.floor(lo * count) / count, mean), max(np.ceil(hi * count - 0.1) / count, mean)

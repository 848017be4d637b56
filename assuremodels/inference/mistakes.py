"""The share of selected units that do not pay their cost."""

from dataclasses import replace

import numpy as np
from scipy import special

from assuremodels._tools.arrays import evenly
from assuremodels.data import Floats
from assuremodels.inference.analysis import Analysis
from assuremodels.priors.belief import Posteriors

_PROBED = 400  # selected units, on which the prior's error is measured
_SELECTED = 1000  # that a part of the units must have, or its prior could miss a rare kind
# The most error that its prior may leave in the share, and the units beyond which more do not help.
_SURE, _AMPLE = 0.02, 500_000


def mistakes(analysis: Analysis) -> tuple[float, float]:
    """Its expectation and its variance: from the units' own luck, and from the prior's error."""
    return analysis.stored("mistakes", lambda: _moments(analysis))


def _moments(analysis: Analysis) -> tuple[float, float]:
    units, rows = analysis.problem.units, np.flatnonzero(analysis.selection.selected)
    if not len(rows):
        return 0.0, 0.0
    sure = False
    if (part := analysis.problem.subsample) is not None and part[rows].sum() >= _SELECTED:
        belief = analysis.problem.posterior_model(part)  # which welfare has fitted already
        risks, error = _risks(belief.posteriors(units).take(rows[part[rows] > 0]))
        sure = error <= _SURE or len(units) >= _AMPLE
    if not sure:
        risks, error = _risks(analysis.posterior_model.posteriors(units).take(rows))
    luck = np.mean(risks * (1 - risks)) / len(risks)
    return float(risks.mean()), float(luck + error**2) * _clustering(analysis)


def _risks(posteriors: Posteriors) -> tuple[Floats, float]:
    """Each unit's chance of not paying, and the error that the prior leaves in their mean."""
    risks, prior = posteriors.risks(), posteriors.prior
    some = posteriors.take(np.argsort(risks)[evenly(len(risks), _PROBED)])
    below = prior.family.below
    others = [each.pays(below).mean() for each in prior.alternatives(some.units)]
    # An error that units have in common acts as a move in all of their costs.
    own = prior.posterior(some.units)
    ends = (replace(own, cost=own.cost + k * some.common**0.5).pays(below).mean() for k in (1, -1))
    return risks, float(np.hypot(np.std(others, ddof=1), np.subtract(*ends) / 2))


def _clustering(analysis: Analysis) -> float:
    """How many times the variance of a mean of residuals is that of independent ones."""
    family, units = analysis.problem.family, analysis.problem.units
    if not (kinds := units.noise.correlated):
        return 1.0
    prior, exposure = analysis.problem.conjugate(units), family.exposure(units.scale)
    residuals = (units.y - prior.mean(units) * exposure) / prior.marginal_sd(units)
    residuals = residuals - residuals.mean()
    between = max(np.sum(np.bincount(codes, residuals) ** 2) for codes in kinds)
    return max(float(between / (residuals @ residuals or 1.0)), 1.0)


def mistakes_interval(analysis: Analysis, alpha: float) -> tuple[float, float]:
    """From a beta distribution with those moments, taken out to whole numbers of units."""
    (mean, variance), count = mistakes(analysis), max(int(analysis.selection.selected.sum()), 1)
    if variance <= 0 or not 0 < mean < 1:
        return mean, mean
    strength = max(mean * (1 - mean) / variance - 1, 1e-6)
    lo, hi = special.betaincinv(strength * mean, strength * (1 - mean), [alpha / 2, 1 - alpha / 2])
    return min(np.floor(lo * count) / count, mean), max(np.ceil(hi * count - 0.1) / count, mean)

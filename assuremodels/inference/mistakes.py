"""The share of selected units that do not pay their cost."""

import numpy as np
from scipy import special

from assuremodels.data import Ints
from assuremodels.inference.findings import Findings
from assuremodels.priors import AutoPrior
from assuremodels.priors.belief import Belief, risk

_PROBED = 400  # selected units, on which the prior's error is measured
# A prior that serves only this share needs so many units: in all, for each column, and as one in.
_ENOUGH, _PER_COLUMN, _THINNEST = 10_000, 500, 25


def mistakes(findings: Findings) -> tuple[float, float]:
    """Its expectation and its variance: from the units' own luck, and from the prior's error."""
    return findings.found("mistakes", lambda: _moments(findings))


def _sampled(findings: Findings) -> tuple[Belief, Ints] | None:
    """With very many units, a belief from some of them, and some of the selected ones.

    Both are spread evenly over the estimates. A rule that has fitted the belief needs neither.
    """
    problem, units, selected = findings.problem, findings.problem.units, findings.fit.selected
    enough = max(_ENOUGH, len(units) // _THINNEST, _PER_COLUMN * units.x.shape[1])
    if (
        len(units) < 2 * enough
        or problem.discoveries
        or isinstance(findings.fit.policy.prior, AutoPrior)
    ):
        return None
    order, weights = np.argsort(problem.family.estimate(units)), np.zeros(len(units))
    sides = order[~selected[order]], order[selected[order]]
    taken = [side[_evenly(len(side), enough // 2)] for side in sides]
    for side, rows in zip(sides, taken, strict=True):
        weights[rows] = len(side) / max(len(rows), 1) * enough / len(units)
    return problem.belief(weights), taken[1]


def _evenly(count: int, most: int) -> Ints:
    size = min(count, most)
    return (2 * np.arange(size) + 1) * count // max(2 * size, 1)


def _moments(findings: Findings) -> tuple[float, float]:
    family, rows = findings.problem.family, np.flatnonzero(findings.fit.selected)
    if not len(rows):
        return 0.0, 0.0
    belief, rows = _sampled(findings) or (findings.belief, rows)
    posteriors = belief.posteriors(findings.problem.units).take(rows)
    risks = posteriors.risks()
    some = posteriors.units.take(np.argsort(risks)[_evenly(len(rows), _PROBED)])
    others = [risk(family, each, some.cost).mean() for each in posteriors.prior.alternatives(some)]
    luck = np.mean(risks * (1 - risks)) / len(rows)
    return float(risks.mean()), float(luck + np.var(others, ddof=1)) * _clustering(findings)


def _clustering(findings: Findings) -> float:
    """How many times the variance of a mean of residuals is that of independent ones."""
    family, units = findings.problem.family, findings.problem.units
    if (codes := units.extras["by"] if "shared" in units.extras else units.cluster) is None:
        return 1.0
    prior = findings.problem.conjugate(units)
    residuals = (units.y - prior.mean(units) * family.exposure(units.scale)) / prior.marginal_sd(
        units
    )
    totals = np.bincount(codes, residuals := residuals - residuals.mean())
    return max(float(totals @ totals / (residuals @ residuals or 1.0)), 1.0)


def mistakes_interval(findings: Findings, alpha: float) -> tuple[float, float]:
    """From a beta distribution with those moments, taken out to whole numbers of units."""
    (mean, variance), count = mistakes(findings), max(int(findings.fit.selected.sum()), 1)
    if variance <= 0 or not 0 < mean < 1:
        return mean, mean
    strength = max(mean * (1 - mean) / variance - 1, 1e-6)
    lo, hi = special.betaincinv(strength * mean, strength * (1 - mean), [alpha / 2, 1 - alpha / 2])
    return min(np.floor(lo * count) / count, mean), max(np.ceil(hi * count - 0.1) / count, mean)

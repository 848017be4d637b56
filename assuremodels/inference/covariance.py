"""The coefficients' covariance, from the refits that correct welfare."""

import numpy as np

from assuremodels._tools import threads
from assuremodels.data import Floats
from assuremodels.inference.draws import weights_of
from assuremodels.inference.findings import Findings
from assuremodels.inference.welfare import refit
from assuremodels.procedures import Constrained, Objective, Tuned, TunedAtPrice

_MANY = 0.1  # the share of refits on the region's edge from which b counts as unidentified
# Refits cluster in the fit's own ripple, so their spread understates its distance from the best
# rule. Calibrated in benchmarks/constants.py.
_WIDENING = 1.15
_UNBLENDED_PAIRS = 20  # of halves


def covariance(findings: Findings) -> tuple[Floats, str | None]:
    """The covariance, NaN where it means nothing, and the reason if any of it is."""
    fit, params = findings.fit, findings.fit.policy.params
    count = len(params)
    matrix = np.full((count, count), np.nan)
    estimable = findings.problem.rule.estimable(count) if count else np.zeros(0, dtype=bool)
    if not estimable.any():
        return matrix, "weights on candidates or members have none" if count else None
    if fit.selected.all() or not fit.selected.any():
        return matrix, "many rules select all units or none, so b is not identified"
    if np.isnan(params).any():
        return matrix, "under this constraint the prior's rule is not in the class"
    if not np.isfinite(params).all():
        return matrix, "the prior has no variance, so b is infinite"
    if fit.policy.on_edge:
        return matrix, "the optimum is on the edge of the search region"
    refits = findings.welfare.refits
    assert refits is not None
    if refits.on_edge.mean() > _MANY:
        share = f"{refits.on_edge.mean():.0%}"
        return matrix, f"{share} of refits end on the edge of the region, so b is not identified"
    deviations = refits.params[np.isfinite(refits.params).all(axis=1)] - params
    moved = deviations.any(axis=0)
    if _is_smoothed(findings):
        deviations = findings.found("unblended", lambda: _unblended_refits(findings)) - params
    kept = np.flatnonzero(estimable & moved)
    spread = _WIDENING**2 if findings.method.tunes else 1.0
    matrix[np.ix_(kept, kept)] = spread * (deviations.T @ deviations)[np.ix_(kept, kept)]
    reasons = ["the power is barely identified"] * (not estimable.all())
    if np.any(estimable & ~moved):
        reasons.append("a coefficient that is the same in every refit is fixed or redundant")
    return matrix / len(deviations), ", and ".join(reasons) or None


def _is_smoothed(findings: Findings) -> bool:
    """Whether the search traded bias in b for steadiness, which its own refits cannot show."""
    method = findings.method
    return method.tunes and (method.name != "assure" or findings.binds)


def _unblended_refits(findings: Findings) -> Floats:
    """Parameters on halves of the units, whose distance from the fit's holds its bias too."""
    problem, draws = findings.problem, findings.draws
    tuned = Tuned(problem, Objective(), findings.method.bounds)
    procedure, binds = Constrained(tuned, TunedAtPrice(tuned, Objective())), findings.binds

    def on_half(half: int) -> Floats:
        sides = draws.sides(half // 2) * (-1) ** half
        return refit(procedure, binds, weights_of(sides)).policy.params

    halves = range(2 * min(draws.stages[0], _UNBLENDED_PAIRS))
    size = len(problem.units)
    return np.array(list(threads.run(on_half, halves, size, findings.n_jobs, "Coefficients")))

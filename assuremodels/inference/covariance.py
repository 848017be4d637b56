"""The coefficients' covariance, from the refits that correct welfare."""

import numpy as np

from assuremodels import parallel
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.draws import weights_of
from assuremodels.procedures.tuned import Tuned
from assuremodels.units import Floats

_MANY = 0.1  # the share of refits on the region's edge from which b counts as unidentified
# Refits cluster in the fit's own ripple, so their spread understates its distance from the best
# rule. Calibrated in benchmarks/intervals.py.
_WIDENING = 1.15
_UNBLENDED_PAIRS = 20  # of halves


def covariance(analysis: Analysis) -> tuple[Floats, str | None]:
    """The covariance, NaN where it means nothing, and the reason if any of it is."""
    fit, count = analysis.fit, len(analysis.fit.params)
    matrix = np.full((count, count), np.nan)
    estimable = analysis.rule.estimable(count) if count else np.zeros(0, dtype=bool)
    if not estimable.any():
        return matrix, "weights on candidates or members have none" if count else None
    if fit.decision.selected.all() or not fit.decision.selected.any():
        return matrix, "many rules select all units or none, so b is not identified"
    if np.isnan(fit.params).any():
        return matrix, "under this constraint the prior's rule is not in the class"
    if not np.isfinite(fit.params).all():
        return matrix, "the prior has no variance, so b is infinite"
    if fit.on_edge:
        return matrix, "the optimum is on the edge of the search region"
    refits = analysis.assessment.refits
    assert refits is not None
    if refits.on_edge.mean() > _MANY:
        share = f"{refits.on_edge.mean():.0%}"
        return matrix, f"{share} of refits end on the edge of the region, so b is not identified"
    deviations = refits.params[np.isfinite(refits.params).all(axis=1)] - fit.params
    moved = deviations.any(axis=0)
    if _is_smoothed(analysis):
        deviations = analysis.found("unblended", lambda: _unblended_refits(analysis)) - fit.params
    kept = np.flatnonzero(estimable & moved)
    spread = _WIDENING**2 if analysis.method.tunes else 1.0
    matrix[np.ix_(kept, kept)] = spread * (deviations.T @ deviations)[np.ix_(kept, kept)]
    reasons = ["the power is barely identified"] * (not estimable.all())
    reasons += ["a coefficient that is the same in every refit is fixed or redundant"] * bool(
        np.any(estimable & ~moved)
    )
    return matrix / len(deviations), ", and ".join(reasons) or None


def _is_smoothed(analysis: Analysis) -> bool:
    """Whether the search traded bias in b for steadiness, which its own refits cannot show."""
    method = analysis.method
    return method.tunes and (method.name != "assure" or analysis.problem.binds(analysis.fit))


def _unblended_refits(analysis: Analysis) -> Floats:
    """Parameters on halves of the units, whose distance from the fit's holds its bias too."""
    problem, draws = analysis.problem, analysis.draws
    procedure = Tuned(problem, analysis.rule, bounds=analysis.method.bounds, unblended=True)
    limited = problem.binds(analysis.fit)

    def refit(half: int) -> Floats:
        sides = draws.sides(half // 2) * (-1) ** half
        return procedure.fit(weights_of(sides), limited).params

    halves = range(2 * min(draws.pairs, _UNBLENDED_PAIRS))
    size = len(problem.units)
    return np.array(list(parallel.run(refit, halves, size, analysis.n_jobs, "Coefficients")))

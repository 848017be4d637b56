"""The coefficients' covariance, from the refits that correct welfare."""

import numpy as np
from scipy import special

from assuremodels._tools import threads
from assuremodels.data import Floats
from assuremodels.data.halves import weights_of
from assuremodels.inference.analysis import Analysis
from assuremodels.procedures import Constrained, Objective, Tuned, TunedAtPrice

_MANY = 0.1  # the share of refits on the region's edge from which b counts as unidentified
# Refits cluster in the fit's own ripple, so their spread understates its distance from the best
# rule. Calibrated in benchmarks/constants.py.
SE_INFLATION = 1.15
# For a smoothed search, as in `_widened`: the same, the power on the spread of ASSURE's refits, and
# the share of their variance that is taken off their squared mean.
_BETWEEN, _TOWARDS, _NOISE = 0.7, 0.6, 0.25
_UNBLENDED = 8  # halves
_HALVES_EACH, _HALVES = 10, (40, 200)  # for correlations: to a parameter, and the least and most


def covariance(analysis: Analysis) -> tuple[Floats, str | None]:
    """The covariance, NaN where it means nothing, and the reason if any of it is."""
    fit, params = analysis.selection, analysis.selection.policy.params
    count = len(params)
    matrix = np.full((count, count), np.nan)
    estimable = analysis.problem.rule.estimable(count) if count else np.zeros(0, dtype=bool)
    if not estimable.any():
        return matrix, "weights on candidates or members have none" if count else None
    if fit.selected.all() or not fit.selected.any():
        return matrix, "many rules select all units or none, so b is not identified"
    if np.isnan(params).any():
        return matrix, "under this limit the prior's rule is not in the class"
    if not np.isfinite(params).all():
        return matrix, "the prior has no variance, so b is infinite"
    if fit.policy.on_edge:
        return matrix, "the optimum is on the edge of the search region"
    refits = analysis.welfare.refits
    assert refits is not None
    if refits.on_edge.mean() > _MANY:
        share = f"{refits.on_edge.mean():.0%}"
        return matrix, f"{share} of refits end on the edge of the region, so b is not identified"
    deviations = refits.params[np.isfinite(refits.params).all(axis=1)] - params
    moved = deviations.any(axis=0)
    if _is_smoothed(analysis):
        deviations = (
            analysis.stored("scatter", lambda: params + _widened(analysis, deviations)) - params
        )
    kept = np.flatnonzero(estimable & moved)
    spread = SE_INFLATION**2 if analysis.method.tunes else 1.0
    if analysis.refits is None and not _is_smoothed(analysis):
        spread *= _for_few(deviations) ** 2
    matrix[np.ix_(kept, kept)] = spread * (deviations.T @ deviations)[np.ix_(kept, kept)]
    reasons = ["the power is barely identified"] * (not estimable.all())
    if np.any(estimable & ~moved):
        reasons.append("a coefficient that is the same in every refit is fixed or redundant")
    return matrix / len(deviations), ", and ".join(reasons) or None


def _for_few(deviations: Floats) -> float:
    """What widens an interval for the error in a spread that rests on these pairs of halves."""
    return float(special.stdtrit(len(deviations) / 2, 0.025) / special.ndtri(0.025))


def _is_smoothed(analysis: Analysis) -> bool:
    """Whether the search traded bias in b for steadiness, which its own refits cannot show."""
    method = analysis.method
    return method.tunes and (method.name != "assure" or analysis.binds)


def _widened(analysis: Analysis, deviations: Floats) -> Floats:
    """A smoothed search's own deviations, scaled to allow for its bias.

    They leave that out. Those of ASSURE's refits hold it, with far more noise than the fit has. The
    real error lies between the two, and without a constraint grows where they all lean one way.
    """
    tuned = Tuned(analysis.problem, Objective(), analysis.method.bounds)
    plain = Constrained(tuned, TunedAtPrice(tuned, Objective()))
    others = _on_halves(analysis, plain, _UNBLENDED) - analysis.selection.policy.params
    mine, theirs = (np.abs(each).mean(axis=0) * np.sqrt(np.pi / 2) for each in (deviations, others))
    between = _BETWEEN * _for_few(deviations) * mine ** (1 - _TOWARDS) * theirs**_TOWARDS
    bias = np.maximum(others.mean(axis=0) ** 2 - _NOISE * others.var(axis=0), 0)
    sizes = np.sqrt(between**2 + bias * (not analysis.binds))
    own = np.sqrt(np.mean(deviations**2, axis=0))
    return deviations * np.divide(sizes, SE_INFLATION * own, out=0 * own, where=own > 0)


def _on_halves(analysis: Analysis, procedure: Constrained, count: int) -> Floats:
    """Its parameters on one half from each of so many pairs."""
    halves, size = analysis.halves, len(analysis.problem.units)

    def on_half(pair: int) -> Floats:
        return procedure.refit(analysis.selection, weights_of(halves.sides(pair))).policy.params

    return np.array(list(threads.run(on_half, range(count), size, analysis.n_jobs, "Coefficients")))


def joint_covariance(analysis: Analysis) -> Floats:
    """The same variances, with correlations from as many refits as a joint test needs."""
    matrix, params = covariance(analysis)[0], analysis.selection.policy.params
    errors = np.sqrt(np.diag(matrix))
    if analysis.refits is not None or np.sum(errors > 0) < 2:
        return matrix

    def products() -> Floats:
        count = int(np.clip(_HALVES_EACH * len(params), *_HALVES))
        deviations = _on_halves(analysis, analysis.procedure, count) - params
        deviations = deviations[np.isfinite(deviations).all(axis=1)]
        return deviations.T @ deviations

    found = analysis.stored("products", products)
    factors = errors / np.sqrt(np.maximum(np.diag(found), np.finfo(float).tiny))
    joint = found * factors * factors[:, None]
    np.fill_diagonal(joint, np.diag(matrix))
    return joint

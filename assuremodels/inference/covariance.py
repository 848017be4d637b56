"""The covariance of a rule's coefficients, from the refits on halves that also correct welfare.

A half's coefficients differ from the fit's about as much as the fit's do from the class's best. See
"Coefficients" in docs/mathematics.md.
"""

import numpy as np
from scipy import special

from assuremodels._tools import threads
from assuremodels.data import Floats
from assuremodels.data.halves import weights_of
from assuremodels.inference.analysis import Analysis
from assuremodels.procedures import Constrained, Objective, Tuned, TunedAtPrice

# These were set by simulation. benchmarks/constants.py varies SE_INFLATION alone.
# If more than this share of refits end on the region's edge, the edge and not the data sets their
# spread, and b counts as unidentified.
_MANY = 0.1
# Multiplies a tuned rule's standard errors. Refits cluster around the fit's own chance peak in
# estimated welfare, so their spread understates its distance from the best rule.
SE_INFLATION = 1.15
# A smoothed search's standard error is _SCALE s^(1 - _POWER) S^_POWER, where s is the spread of its
# own refits, which is too small, and S is that of ASSURE's, which is too large.
_SCALE, _POWER = 0.7, 0.6
_NOISE = 0.25  # of the variance of ASSURE's refits: what chance is taken to add to their mean^2
_ASSURE_REFITS = 8  # few, since they are further searches
# Correlations need more refits than variances: so many for each parameter, within these bounds.
_HALVES_EACH, _HALVES = 10, (40, 200)


def covariance(analysis: Analysis) -> tuple[Floats, str | None]:
    """The coefficients' covariance and, if any of it is NaN, the reason in words.

    It is the mean outer product of the refits' deviations from the fit, widened for a tuned rule.
    It is NaN for coefficients that are not identified.
    """
    selected, policy = analysis.selection.selected, analysis.selection.policy
    params, count = policy.params, len(policy.params)
    matrix = np.full((count, count), np.nan)
    estimable = analysis.problem.rule.estimable(count) if count else np.zeros(0, dtype=bool)
    if not estimable.any():
        return matrix, "weights on candidates or members have none" if count else None
    unanimous = selected.all() or not selected.any()
    failures = {
        "many rules select all units or none, so b is not identified": unanimous,
        "under this limit the prior's rule is not in the class": np.isnan(params).any(),
        "the prior has no variance, so b is infinite": np.isinf(params).any(),
        "the optimum is on the edge of the search region": policy.on_edge,
    }
    if reason := next((words for words, failed in failures.items() if failed), None):
        return matrix, reason
    refits = analysis.welfare.refits
    assert refits is not None
    if (share := refits.on_edge.mean()) > _MANY:
        return (
            matrix,
            f"{share:.0%} of refits end on the edge of the region, so b is not identified",
        )
    deviations = refits.params[np.isfinite(refits.params).all(axis=1)] - params
    moved = deviations.any(axis=0)
    method, kept = analysis.method, np.flatnonzero(estimable & moved)
    spread = SE_INFLATION**2 if method.tunes else 1.0
    if method.tunes and (method.name != "assure" or analysis.binds):  # a smoothed search
        deviations = (
            analysis.stored("scatter", lambda: params + _widened(analysis, deviations)) - params
        )
    elif analysis.refits is None:
        spread *= _student_factor(deviations) ** 2
    matrix[np.ix_(kept, kept)] = spread * (deviations.T @ deviations)[np.ix_(kept, kept)]
    reasons = ["the power is barely identified"] * (not estimable.all())
    if np.any(estimable & ~moved):
        reasons.append("a coefficient that is the same in every refit is fixed or redundant")
    return matrix / len(deviations), ", and ".join(reasons) or None


def _student_factor(deviations: Floats) -> float:
    """The factor that widens a standard error because it rests on few refits.

    It is Student's 97.5% point over the normal's, with a degree of freedom for each pair of halves.
    """
    return float(special.stdtrit(len(deviations) / 2, 0.025) / special.ndtri(0.025))


def _widened(analysis: Analysis, deviations: Floats) -> Floats:
    """Rescale a smoothed search's `deviations`, so that standard errors allow for its bias.

    They are the coefficients b that were refitted on halves of the units, less the fit's. "stable",
    "cb" and any search under a binding limit accept a bias in b that their own refits share, and so
    cannot show. ASSURE's refits show it, with far more noise than the fit has. The spread is set
    between the two. Unless a limit binds, the squared mean deviation of ASSURE's refits is added.
    """
    tuned = Tuned(analysis.problem, Objective(), analysis.method.bounds)
    plain = Constrained(tuned, TunedAtPrice(tuned, Objective()))
    others = _on_halves(analysis, plain, _ASSURE_REFITS) - analysis.selection.policy.params
    mine, theirs = (np.abs(each).mean(axis=0) * np.sqrt(np.pi / 2) for each in (deviations, others))
    between = _SCALE * _student_factor(deviations) * mine ** (1 - _POWER) * theirs**_POWER
    bias = np.maximum(others.mean(axis=0) ** 2 - _NOISE * others.var(axis=0), 0)
    sizes = np.sqrt(between**2 + bias * (not analysis.binds))
    own = np.sqrt(np.mean(deviations**2, axis=0))
    return deviations * np.divide(sizes, SE_INFLATION * own, out=0 * own, where=own > 0)


def _on_halves(analysis: Analysis, procedure: Constrained, count: int) -> Floats:
    """The parameters that `procedure` finds on the first half of each of `count` random splits.

    Their spread about the fit's parameters measures the sampling error in those.
    """
    halves, size = analysis.halves, len(analysis.problem.units)

    def on_half(pair: int) -> Floats:
        """The parameters that are refitted on the first half of the split numbered `pair`."""
        return procedure.refit(analysis.selection, weights_of(halves.sides(pair))).policy.params

    return np.array(list(threads.run(on_half, range(count), size, analysis.n_jobs, "Coefficients")))


def joint_covariance(analysis: Analysis) -> Floats:
    """The coefficients' covariance for joint tests, with correlations from more refits.

    The variances are those of `covariance`. If the user set the number of refits, none are added.
    """
    matrix, params = covariance(analysis)[0], analysis.selection.policy.params
    errors = np.sqrt(np.diag(matrix))
    if analysis.refits is not None or np.sum(errors > 0) < 2:
        return matrix

    def products() -> Floats:
        """The cross products of the coefficients' deviations from the fit, over many refits.

        They give the coefficients' correlations, which need more refits on halves of the units than
        the variances do. Refits with infinite or missing coefficients are left out.
        """
        count = int(np.clip(_HALVES_EACH * len(params), *_HALVES))
        deviations = _on_halves(analysis, analysis.procedure, count) - params
        deviations = deviations[np.isfinite(deviations).all(axis=1)]
        return deviations.T @ deviations

    found = analysis.stored("products", products)
    factors = errors / np.sqrt(np.maximum(np.diag(found), np.finfo(float).tiny))
    joint = found * factors * factors[:, None]
    np.fill_diagonal(joint, np.diag(matrix))
    return joint

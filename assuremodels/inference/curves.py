"""Estimated welfare along one parameter, with bands (Figures 5 and 8)."""

import numpy as np
import pandas as pd

from assuremodels._tools import arguments, threads
from assuremodels.data import Floats
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.averages import critical
from assuremodels.inference.welfare import WelfareEstimate
from assuremodels.procedures import Constrained, Fixed, RulePolicy, Selection
from assuremodels.procedures.policy import RaisedPolicy
from assuremodels.rules.base import POINTS, Axis

# The correlations along a curve come from this many signed sums of units, rather than from a
# units-by-points table. That moves a critical value by about 1%.
_BUCKETS = 1024
_TAIL = 0.02  # of the units lie beyond each end of a curve along the cost, to leave out outliers
_SIMULATIONS = 4000  # of the curve's error: enough that 200 lie beyond a 95% critical value
_ONE_CURVE = (
    "This rule has no parameters. Its one curve moves the bar for the posterior mean, and needs a "
    "fit without a binding limit. See plot_comparison() instead."
)


def without_curve(analysis: Analysis) -> str | None:
    """The error message that says why the fit has no welfare curve, or None if it has one."""
    policy = analysis.selection.policy
    if len(policy.params) and np.isfinite(policy.params).all():
        return None
    flexible = policy.prior and policy.prior.flexible and policy.prior.monotone
    if len(policy.params) or not (flexible or policy.cutoff is not None):
        return "This rule has no finite parameters to vary, and so no curve."
    return _ONE_CURVE if analysis.binds or policy.cutoff is not None else None


def axis_of(analysis: Analysis, param: str | int, names: list[str]) -> Axis:
    """The line through the fit along which welfare is drawn: that of the parameter `param`.

    A flexible prior has no parameters. Its line raises or lowers the posterior mean that a unit
    needs, over most of the range of the units' posterior means less their costs.
    """
    policy, problem = analysis.selection.policy, analysis.problem
    if reason := without_curve(analysis):
        raise ValueError(reason)
    if len(policy.params):
        index = arguments.position(param, names)
        return analysis.local_rule.axis(policy.params, index, problem.units, names)
    if param != 0:
        raise ValueError(_ONE_CURVE)
    ends = np.quantile(np.append(policy.surplus(problem.units), 0.0), [_TAIL, 1 - _TAIL])
    lo, hi = min(ends[0], -np.ptp(ends) / 4), max(ends[1], np.ptp(ends) / 4)
    return Axis("Posterior mean needed, less the cost", 0.0, np.linspace(lo, hi, POINTS), None)


def welfare_curve(
    analysis: Analysis, axis: Axis, values: Floats | None, alpha: float
) -> pd.DataFrame:
    """The estimated welfare of the fixed rule at each of `values` along `axis`, with bands.

    By default the values are the axis's own and the fit's. The simultaneous band takes its critical
    value from simulated errors of the whole curve. `near_best` marks the rules whose paired
    difference from the best is within such a band. See "Bands" in docs/mathematics.md.
    """
    if values is None:
        duplicate = np.abs(axis.values - axis.fitted) <= 1e-9 * np.ptp(axis.values)  # to rounding
        values = np.union1d(axis.values[~duplicate], [axis.fitted])
    problem, size = analysis.problem, len(analysis.problem.units)
    averages = analysis.paper_estimator()
    pointwise, rule = critical(averages.freedom, alpha), analysis.local_rule
    rng = np.random.default_rng(analysis.seed)
    count = len(averages.clusters or ()) or size
    buckets, signs = rng.permutation(count) % _BUCKETS, rng.choice([-1.0, 1.0], count)
    if not averages.clusters:  # so that the order of the rows does not matter
        buckets, signs = buckets[analysis.halves.blocks], signs[analysis.halves.blocks]

    # The paper's summands are noisy under a limit, and biased for binomial counts. Its own band is
    # for independent normal estimates.
    by_paper = not (analysis.binds or problem.family.biased)
    as_published = by_paper and problem.family.paper_band and not averages.clusters
    variance = None if as_published else analysis.variance
    # Random signs stand for the errors in the posterior means, in correlations along the curve.
    error_signs = rng.choice([-1.0, 1.0], size)[np.argsort(problem.units.known_order())]

    def estimate(selection: Selection) -> tuple[float, float, Floats]:
        """A selection's welfare, a floor for its standard error, and each unit's term in its error.

        This scores one point of the curve, and the terms give its correlations with the others. It
        is the paper's estimate, unless a limit binds or the family's summand is biased. It is then
        the posterior's figure, corrected for errors in the prior.
        """
        if variance is None or by_paper:
            summands = averages.summands(selection)
            least = (
                variance.se(np.array([selection.selected, summands, selection.selected]))
                if variance
                else 0.0
            )
            return averages.mean(summands), least, summands
        corrections = variance.posterior.corrections(selection)
        found = WelfareEstimate.of(variance, selection.selected, corrections)
        return (
            found.value,
            found.se,
            corrections[0] + error_signs * selection.selected * variance.posterior.variance**0.5,
        )

    def point(value: float) -> tuple[int, float, float, float, np.ndarray, tuple[float, float]]:
        """The figures for the rule at one `value` on the axis, once it meets the limits.

        They are the number selected, welfare, its standard error, the size of a typical unit's term
        in that, the terms' signed sums by bucket, and the range that welfare could possibly have. A
        *bucket* is a random set of units. Its sums stand in for the units' own terms, to give the
        correlations along the curve in little memory.
        """
        policy = analysis.selection.policy.wrapped(lambda own: RaisedPolicy(own.family, own, value))
        if axis.params:
            policy = RulePolicy(problem.family, rule, params=axis.params(value))
        selection = Constrained(Fixed(problem, policy)).fit()
        welfare, least, summands = estimate(selection)
        pieces = averages.deviations(summands)
        length = float(np.sqrt(np.sum(pieces**2)))
        return (
            int(selection.selected.sum()),
            welfare,
            max(length, least),
            length * float(np.sqrt(np.sum(np.square(np.square(pieces / (length or 1.0)))))),
            np.bincount(buckets, pieces * signs),
            averages.possible(selection.selected) if analysis.binds else (-np.inf, np.inf),
        )

    points = threads.run(point, list(values), size, analysis.n_jobs, "Curve")
    counts, welfare, se, term_size, sketch, possible = map(np.array, zip(*points, strict=True))
    if len(sketch) < sketch.shape[1]:
        # The same covariance from fewer columns. Rounding cannot turn its symmetric root.
        directions, sizes, _ = np.linalg.svd(sketch, full_matrices=False)
        sketch = directions * sizes @ directions.T
    noise = rng.standard_normal((sketch.shape[1], _SIMULATIONS))
    if averages.clusters:  # Student's, as the pointwise band is
        noise /= np.sqrt(rng.chisquare(averages.freedom, _SIMULATIONS) / averages.freedom)
    draws = sketch @ noise
    simultaneous = max(_critical(draws, sketch, alpha), pointwise)
    # Where a few units carry the estimate, too few of them also understate its error. Wilson's
    # interval allows for that, given the size of a typical unit's contribution.
    slack = simultaneous * np.maximum(term_size, np.sqrt(np.mean(averages.weighted_errors**2))) / 2
    reach = simultaneous * (np.hypot(se, slack) + slack)
    best = int(np.argmax(welfare))
    gaps = sketch - sketch[best]
    margin = _critical(draws - draws[best], gaps, alpha) * np.linalg.norm(gaps, axis=1)
    table = {"value": values, "n_selected": counts, "welfare": welfare, "welfare_se": se}
    for band, half in (("pointwise", pointwise * se), ("simultaneous", reach)):
        table[f"{band}_lower"] = np.clip(welfare - half, *possible.T)
        table[f"{band}_upper"] = np.clip(welfare + half, *possible.T)
    return pd.DataFrame(table | {"near_best": welfare[best] - welfare <= margin})


def _critical(errors: Floats, sketch: Floats, alpha: float) -> float:
    """The 1 - `alpha` quantile of the largest standardised error along the curve.

    This is the critical value of a band that covers the whole welfare curve at once. `errors` has a
    row for each point and a column for each simulation. The length of each row of `sketch` is that
    point's standard error.
    """
    spread = np.linalg.norm(sketch, axis=1)
    varies = spread > 0
    largest = np.max(np.abs(errors[varies]) / spread[varies, None], axis=0, initial=0.0)
    return float(np.quantile(largest, 1 - alpha))

"""Estimated welfare along one parameter, with bands (Figures 5 and 8)."""

import numpy as np
import pandas as pd

from assuremodels._tools import threads
from assuremodels.data import Floats
from assuremodels.inference.findings import Findings
from assuremodels.inference.implied import Selection
from assuremodels.procedures import Constrained, Fixed, RulePolicy
from assuremodels.rules import Axis

# The correlations along a curve come from this many signed sums of units, rather than from a
# units-by-points table. That moves a critical value by about 1%.
_BUCKETS = 1024
_SIMULATIONS = 4000  # of the curve's error, for critical values


def welfare_curve(findings: Findings, axis: Axis, values: Floats, alpha: float) -> pd.DataFrame:
    """A row for each of `values` along the axis."""
    problem, size = findings.problem, len(findings.problem.units)
    scorer = findings.scorer() if findings.binds else findings.paper_scorer(paper=False)
    pointwise, rule = scorer.critical(alpha), findings.local_rule
    rng = np.random.default_rng(findings.seed)
    count = len(scorer.clusters or ()) or size
    buckets, signs = rng.permutation(count) % _BUCKETS, rng.choice([-1.0, 1.0], count)
    if not scorer.clusters:  # so that the order of the rows does not matter
        buckets, signs = buckets[findings.draws.groups], signs[findings.draws.groups]

    # The paper's own band is for independent units, without a constraint.
    as_published = problem.family.paper_band and not scorer.binds and not scorer.clusters
    nobody = Selection.regardless(np.zeros(size))

    def point(value: float) -> tuple[int, float, float, float, np.ndarray, tuple[float, float]]:
        policy = RulePolicy(problem.family, rule, params=axis.params(value))
        fit = Constrained(Fixed(problem, policy)).fit()
        summands = scorer.summands(fit)
        pieces = scorer.deviations(summands)
        length = float(np.sqrt(np.sum(pieces**2)))
        selection = scorer.selection(fit)
        least = 0.0 if as_published else scorer.implied.variance(selection, nobody)
        return (
            int(fit.selected.sum()),
            scorer.mean(summands) + scorer.known(fit.selected),
            float(np.sqrt(max(length**2, least) + scorer.doubt(selection, nobody) ** 2)),
            length * float(np.sqrt(np.sum(np.square(np.square(pieces / (length or 1.0)))))),
            np.bincount(buckets, pieces * signs),
            scorer.possible(fit.selected) if scorer.binds else (-np.inf, np.inf),
        )

    points = threads.run(point, list(values), size, findings.n_jobs, "Curve")
    counts, welfare, se, grain, sketch, possible = map(np.array, zip(*points, strict=True))
    welfare = np.clip(welfare, *possible.T)
    sketch = np.asarray(np.linalg.qr(sketch.T, "r")).T  # the same covariance from fewer columns
    noise = rng.standard_normal((sketch.shape[1], _SIMULATIONS))
    if scorer.clusters:  # Student's, as the pointwise band is
        freedom = scorer.clusters.freedom
        noise /= np.sqrt(rng.chisquare(freedom, _SIMULATIONS) / freedom)
    errors = sketch @ noise
    critical = max(_critical(errors, sketch, alpha), pointwise)
    # Where a few units carry the estimate, too few of them also understate its error. Wilson's
    # interval allows for that, given the size of a typical unit's contribution.
    slack = critical * np.maximum(grain, np.sqrt(np.mean(scorer.loudness**2))) / 2
    reach = critical * (np.hypot(se, slack) + slack)
    best = int(np.argmax(welfare))
    gaps = sketch - sketch[best]
    margin = _critical(errors - errors[best], gaps, alpha) * np.linalg.norm(gaps, axis=1)
    table = {"value": values, "n_selected": counts, "welfare": welfare, "welfare_se": se}
    for band, half in (("pointwise", pointwise * se), ("simultaneous", reach)):
        table[f"{band}_lower"] = np.clip(welfare - half, *possible.T)
        table[f"{band}_upper"] = np.clip(welfare + half, *possible.T)
    return pd.DataFrame(table | {"near_best": welfare[best] - welfare <= margin})


def _critical(errors: Floats, sketch: Floats, alpha: float) -> float:
    """The 1 - alpha quantile of the largest standardised error along the curve."""
    spread = np.linalg.norm(sketch, axis=1)
    varies = spread > 0
    largest = np.max(np.abs(errors[varies]) / spread[varies, None], axis=0, initial=0.0)
    return float(np.quantile(largest, 1 - alpha))

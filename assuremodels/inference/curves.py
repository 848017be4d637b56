"""Estimated welfare along one parameter, with bands (Figures 5 and 8)."""

import numpy as np
import pandas as pd

from assuremodels import parallel
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.implied import Selection
from assuremodels.inference.scoring import Scorer
from assuremodels.procedures.base import Fixed
from assuremodels.procedures.policy import RulePolicy
from assuremodels.units import Floats

# The correlations along a curve come from this many signed sums of units, rather than from a
# units-by-points table. That moves a critical value by about 1%.
_BUCKETS = 1024
_SIMULATIONS = 4000  # of the curve's error, for critical values


def welfare_curve(analysis: Analysis, index: int, values: Floats, alpha: float) -> pd.DataFrame:
    """A row for each value of the parameter at `index`, the others staying at the fit."""
    problem, fit, size = analysis.problem, analysis.fit, len(analysis.problem.units)
    scorer = analysis.scorer() if problem.binds(fit) else analysis.paper_scorer(paper=False)
    pointwise, rule = scorer.critical(alpha), analysis.local_rule
    rng = np.random.default_rng(analysis.seed)
    count = scorer.clusters or size
    buckets, signs = rng.permutation(count) % _BUCKETS, rng.choice([-1.0, 1.0], count)
    if not scorer.clusters:  # so that the order of the rows does not matter
        buckets, signs = buckets[analysis.draws.groups], signs[analysis.draws.groups]

    # The paper's own band is for independent normal estimates, without a constraint.
    as_published = problem.family.has_bandwidth and not scorer.limited and not scorer.grouping
    nobody = Selection.regardless(np.zeros(size))

    def point(value: float) -> tuple[int, float, float, float, np.ndarray, tuple[float, float]]:
        policy = RulePolicy(problem.family, rule, rule.moved(fit.params, index, value))
        decision = Fixed(problem, policy).fit().decision
        summands = scorer.summands(decision)
        pieces = scorer.deviations(summands)
        length = float(np.sqrt(np.sum(pieces**2)))
        selection = scorer.selection(decision)
        least = 0.0 if as_published else scorer.implied.variance(selection, nobody)
        return (
            int(decision.selected.sum()),
            scorer.mean(summands) + scorer.known(decision.selected),
            float(np.sqrt(max(length**2, least) + scorer.doubt(selection, nobody) ** 2)),
            length * float(np.sqrt(np.sum(np.square(np.square(pieces / (length or 1.0)))))),
            np.bincount(buckets, pieces * signs),
            scorer.possible(decision.selected) if scorer.limited else (-np.inf, np.inf),
        )

    points = parallel.run(point, list(values), size, analysis.n_jobs, "Curve")
    counts, welfare, se, grain, sketch, possible = map(np.array, zip(*points, strict=True))
    welfare = np.clip(welfare, *possible.T)
    sketch = np.asarray(np.linalg.qr(sketch.T, "r")).T  # the same covariance from fewer columns
    noise = rng.standard_normal((sketch.shape[1], _SIMULATIONS))
    if scorer.grouping:  # Student's, as the pointwise band is
        freedom = scorer.grouping.freedom
        noise /= np.sqrt(rng.chisquare(freedom, _SIMULATIONS) / freedom)
    errors = sketch @ noise
    critical = max(_critical(errors, sketch, alpha), pointwise)
    # Where a few units carry the estimate, too few of them also understate its error. Wilson's
    # interval allows for that, given the size of a typical unit's contribution.
    slack = critical * np.maximum(grain, _one_unit(scorer)) / 2
    reach = critical * (np.hypot(se, slack) + slack)
    best = int(np.argmax(welfare))
    gaps = sketch - sketch[best]
    margin = _critical(errors - errors[best], gaps, alpha) * np.linalg.norm(gaps, axis=1)
    return pd.DataFrame(
        {
            "value": values,
            "n_selected": counts,
            "welfare": welfare,
            "welfare_se": se,
            "pointwise_lower": np.clip(welfare - pointwise * se, *possible.T),
            "pointwise_upper": np.clip(welfare + pointwise * se, *possible.T),
            "simultaneous_lower": np.clip(welfare - reach, *possible.T),
            "simultaneous_upper": np.clip(welfare + reach, *possible.T),
            "near_best": welfare[best] - welfare <= margin,
        }
    )


def _critical(errors: Floats, sketch: Floats, alpha: float) -> float:
    """The 1 - alpha quantile of the largest standardised error along the curve."""
    spread = np.linalg.norm(sketch, axis=1)
    varies = spread > 0
    largest = np.max(np.abs(errors[varies]) / spread[varies, None], axis=0, initial=0.0)
    return float(np.quantile(largest, 1 - alpha))


def _one_unit(scorer: Scorer) -> float:
    """What a typical unit's noise is worth."""
    family, units = scorer.problem.family, scorer.units
    noise = scorer.share * family.noise(units) / family.exposure(units.scale)
    return float(np.sqrt(np.mean(noise**2)))

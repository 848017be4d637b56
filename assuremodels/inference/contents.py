"""What a summary states beyond the fit's own figures, worked out before any of it is laid out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from assuremodels.data import Ints, ModelData
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.averages import critical
from assuremodels.inference.comparison import FITTED, Comparator, baseline_name, compare
from assuremodels.inference.covariance import covariance
from assuremodels.inference.limits import LimitOutcome, limit_outcomes
from assuremodels.inference.mistakes import mistakes, mistakes_interval
from assuremodels.inference.sensitivity import break_even, dominant_units, influential_units
from assuremodels.priors import gross_outliers


class SummaryContents(NamedTuple):
    """Everything that a summary prints. Its intervals cover 1 - `alpha`.

    Attributes
    ----------
    analysis
        The fit, from which a report reads the problem, the method, the selection and its welfare.
    rules, fitted, baseline, lists
        The table of `compare`; the labels of its rows for the fit and for the rule that ignores the
        estimates; and those of the rows that score a list of decisions.
    interval
        The interval for welfare.
    outcome
        The selected units' true mean, between the ends of its interval, and then all units' mean.
    mistakes
        The share of selected units that do not pay, and its interval. Empty if `ranks_only`.
    break_even
        How many times its stated size the noise must be to undo the payoff. It is NaN if no factor
        does although the payoff is in doubt, which happens when few units are near the threshold.
    ranks_only
        Whether there is a quota and no cost, so that the payoff is measured against a lottery.
    unidentified
        Why some coefficients have no standard error, if any have none.
    outliers, influential, dominant
        The results of `gross_outliers`, `influential_units` and `dominant_units`.
    """

    data: ModelData
    analysis: Analysis
    alpha: float
    limits: list[LimitOutcome]
    rules: pd.DataFrame
    fitted: str
    baseline: str
    lists: list[str]
    interval: tuple[float, float]
    outcome: tuple[float, ...]
    mistakes: tuple[float, ...]
    break_even: float
    ranks_only: bool
    unidentified: str | None
    outliers: Ints
    influential: tuple[Ints, int]
    dominant: tuple[Ints, float]


def summary_contents(
    data: ModelData, analysis: Analysis, others: Mapping[str, Comparator], alpha: float
) -> SummaryContents:
    """Compute everything that the fit's summary states, with `others` added to its comparison."""
    problem, own, averages = analysis.problem, analysis.welfare, analysis.averages
    family, units, constraint = problem.family, problem.units, problem.constraint
    # Welfare is the share selected times the selected units' mean of mu - K. Solve for that of mu.
    share = averages.mean(own.selected) or np.nan
    mean = (family.sign * own.value + averages.mean(units.cost * own.selected)) / share
    reach = critical(own.freedom, alpha) * own.se / share
    outcome = np.clip([mean - reach, mean, mean + reach], *family.mean_range)
    ranks_only = constraint.fixes_count and not data.has_cost
    against, interval = analysis.baseline.value if ranks_only else 0.0, analysis.interval(alpha)
    factor = break_even(analysis, against)
    return SummaryContents(
        data=data,
        analysis=analysis,
        alpha=alpha,
        limits=limit_outcomes(analysis, data.labels, data.has_cost) if constraint.limits else [],
        rules=compare(analysis, others, alpha),
        fitted=FITTED,
        baseline=baseline_name(problem),
        lists=[name for name, other in others.items() if not isinstance(other, Analysis)],
        interval=interval,
        outcome=(*outcome, averages.mean(family.unbiased(units))),
        mistakes=() if ranks_only else (mistakes(analysis)[0], *mistakes_interval(analysis, alpha)),
        break_even=np.nan if np.isinf(factor) and interval[0] <= against else factor,
        ranks_only=ranks_only,
        unidentified=covariance(analysis)[1],
        outliers=gross_outliers(family, units),
        influential=analysis.stored("influential", lambda: influential_units(analysis)),
        dominant=analysis.stored("dominant", lambda: dominant_units(analysis)),
    )

"""Everything that a summary states, worked out before any of it is laid out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from assuremodels.data import Ints, ModelData
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.averages import Clusters, critical
from assuremodels.inference.comparison import Comparator, compare
from assuremodels.inference.covariance import covariance
from assuremodels.inference.limits import LimitOutcome, limit_outcomes
from assuremodels.inference.mistakes import mistakes, mistakes_interval
from assuremodels.inference.sensitivity import break_even, dominant_units, influential_units
from assuremodels.priors import gross_outliers
from assuremodels.procedures import MethodSpec, Problem, Selection

_REFIT_RANGE = (0.05, 0.95)


class SummaryContents(NamedTuple):
    """A fit's figures, with intervals at level `alpha`."""

    data: ModelData
    problem: Problem
    method: MethodSpec
    method_used: str
    selection: Selection
    binds: bool
    limits: list[LimitOutcome]
    alpha: float
    rules: pd.DataFrame  # the comparison
    welfare: tuple[float, ...]  # with its standard error and interval
    insample: tuple[float, float]
    candidates: list[tuple[str, int, float, float]]  # of `best_of`
    lists: list[str]  # the rows of `rules` that score a list
    swap_loss: float  # as in `WelfareEstimate`
    refit_range: tuple[float, ...]  # of the number selected, if there are refits
    outcome: tuple[float, ...]  # the selected units' mean inside its interval, and all units'
    mistakes: tuple[float, ...]  # the share that do not pay, and its interval, if paying is defined
    # How many times its stated size the noise must be to undo the payoff. It is NaN where a payoff
    # that is in doubt shows no winner's curse, for want of units near the threshold.
    break_even: float
    ranks_only: bool  # whether a quota has no cost, so that payoff is measured against a lottery
    unidentified: str | None  # why some coefficients have no standard error
    clusters: Clusters | None
    crowded: int  # clusters with several selected units
    groups: tuple[int, int] | None  # with `by=`: those with a selected unit, and all
    wild: Ints
    influential: tuple[Ints, int]
    dominant: tuple[Ints, float]


def summary_contents(
    data: ModelData, analysis: Analysis, others: Mapping[str, Comparator], alpha: float
) -> SummaryContents:
    """The contents, with `others` in the comparison."""
    problem, fit, own, averages = (
        analysis.problem,
        analysis.selection,
        analysis.welfare,
        analysis.averages,
    )
    family, units = problem.family, problem.units
    share = averages.mean(own.selected) or np.nan
    mean = (family.sign * own.value + averages.mean(units.cost * own.selected)) / share
    reach = critical(own.freedom, alpha) * own.se / share
    outcome = np.clip([mean - reach, mean, mean + reach], *family.mean_range)
    taken = (
        np.zeros(0)
        if units.noise.cluster is None
        else np.bincount(units.noise.cluster[fit.selected])
    )
    ranks_only = problem.constraint.fixes_count and not data.has_cost
    against, interval = analysis.baseline.value if ranks_only else 0.0, analysis.interval(alpha)
    factor = break_even(analysis, against)
    wrong = () if ranks_only else (mistakes(analysis)[0], *mistakes_interval(analysis, alpha))
    group = units.noise.group
    return SummaryContents(
        data=data,
        problem=problem,
        method=analysis.method,
        method_used=analysis.method_used,
        selection=fit,
        binds=analysis.binds,
        limits=limit_outcomes(analysis, data.labels, data.has_cost)
        if problem.constraint.limits
        else [],
        alpha=alpha,
        rules=compare(analysis, others, alpha),
        welfare=(own.value, own.se, *interval),
        insample=analysis.insample,
        candidates=analysis.figures.candidates or [],
        lists=[name for name, other in others.items() if not isinstance(other, Analysis)],
        swap_loss=own.swap_loss,
        refit_range=tuple(np.quantile(own.refits.n_selected, _REFIT_RANGE)) if own.refits else (),
        outcome=(*outcome, averages.mean(family.unbiased(units))),
        mistakes=wrong,
        break_even=np.nan if np.isinf(factor) and interval[0] <= against else factor,
        ranks_only=ranks_only,
        unidentified=covariance(analysis)[1],
        clusters=averages.clusters,
        crowded=int(np.sum(taken > 1)),
        groups=None if group is None else (len(np.unique(group[fit.selected])), group.max() + 1),
        wild=gross_outliers(family, units),
        influential=analysis.stored("influential", lambda: influential_units(analysis)),
        dominant=analysis.stored("dominant", lambda: dominant_units(analysis)),
    )

"""Rules scored on a second, independent measurement, in which there is no winner's curse."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import Floats
from assuremodels.errors import DataError
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.averages import Clusters, critical
from assuremodels.inference.comparison import (
    FITTED,
    Comparator,
    baseline_name,
    comparison_table,
    default_rules,
    selected_by,
)


def validate(
    analysis: Analysis, later: Floats, others: Mapping[str, Comparator], alpha: float
) -> pd.DataFrame:
    """The table of `compare`, with each rule scored on the `later` measurement of the units.

    That is independent of the selection, so welfare is a plain weighted mean of the payoffs. Units
    whose `later` is NaN are left out.
    """
    problem, averages, seen = analysis.problem, analysis.averages, np.isfinite(later)
    if not (mass := averages.mean(seen)):
        raise DataError("later has values only for rows of no weight.")
    seen &= averages.share > 0
    share, clusters = averages.share[seen] / mass, averages.clusters
    payoffs = problem.family.sign * (later - problem.units.cost)[seen]
    if clusters:
        codes = np.unique(clusters.codes[seen], return_inverse=True)[1]
        if not codes.any():
            raise DataError("later covers a single cluster, from which no error can be estimated.")
        clusters = Clusters(codes, share, clusters.apart)

    def estimate(selected: Floats) -> tuple[float, float]:
        """The mean later payoff of some decisions, or of a difference of two, and its error."""
        value = share @ (paid := selected[seen] * payoffs)
        pieces = share * (paid - value)
        return value, float(np.linalg.norm(clusters.totals(pieces) if clusters else pieces))

    chosen: dict[str, Any] = {
        **{name: selected_by(rule) * 1.0 for name, rule in default_rules(analysis).items()},
        baseline_name(problem): problem.constraint.chance * np.ones(len(later)),
        **{name: selected_by(rule) * 1.0 for name, rule in others.items()},
    }
    rows = {
        name: (round(each @ np.isfinite(later)), *estimate(each), *estimate(chosen[FITTED] - each))
        for name, each in chosen.items()
    }
    return comparison_table(rows, critical(clusters.freedom if clusters else np.inf, alpha))

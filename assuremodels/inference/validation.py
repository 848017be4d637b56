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
    COLUMNS,
    DEFAULT_RIVALS,
    FITTED,
    Comparator,
    baseline_name,
    selection,
)


def validate(
    analysis: Analysis, later: Floats, others: Mapping[str, Comparator], alpha: float
) -> pd.DataFrame:
    """`compare`'s table, over the units that were measured again."""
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
        value = share @ (paid := selected[seen] * payoffs)
        pieces = share * (paid - value)
        return value, float(np.linalg.norm(clusters.totals(pieces) if clusters else pieces))

    rules = {FITTED: analysis} | {name: analysis.comparator(name) for name in DEFAULT_RIVALS}
    chosen: dict[str, Any] = {name: rule.selection.selected * 1.0 for name, rule in rules.items()}
    chosen[baseline_name(problem)] = problem.constraint.chance * np.ones(len(later))
    chosen |= {name: selection(rule) * 1.0 for name, rule in others.items()}
    rows, reach = [], critical(clusters.freedom if clusters else np.inf, alpha)
    for selected in chosen.values():
        gain, error = estimate(chosen[FITTED] - selected)
        limits = gain - reach * error, gain + reach * error
        rows.append(
            (round(selected @ np.isfinite(later)), *estimate(selected), gain, error, *limits)
        )
    return pd.DataFrame(rows, pd.Index(list(chosen), name="rule"), COLUMNS)

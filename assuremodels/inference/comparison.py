"""Rules side by side, with the fitted rule's gain over each."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from assuremodels.errors import DataError
from assuremodels.inference.analysis import Analysis
from assuremodels.procedures.base import Problem

FITTED, EVERYONE = "fitted", "all"
DEFAULT_RIVALS = ("plugin", "naive", "p<0.05")
COLUMNS = ["n_selected", "welfare", "welfare_se", "gain", "gain_se", "gain_lower", "gain_upper"]
_FIELDS = {
    "y": "estimates",
    "scale": "standard errors or exposures",
    "cost": "costs",
    "weight": "weights",
    "spend": "spend",
    "cluster": "clusters",
}


def check_comparable(ours: Problem, theirs: Problem, name: str) -> None:
    """Refuse a rule that was chosen for another problem."""
    difference = _difference(ours, theirs)
    if difference:
        raise DataError(
            f"'{name}' cannot be compared with these results: they have different {difference}. "
            "Fit both to the same rows in the same order, with the same family, select= and "
            "options after the bar."
        )


def _difference(ours: Problem, theirs: Problem) -> str | None:
    if ours.family != theirs.family:
        return "families or sides of selection"
    if len(ours.units) != len(theirs.units):
        return f"rows ({len(ours.units):,} and {len(theirs.units):,} used)"
    for field, words in _FIELDS.items():
        first, second = getattr(ours.units, field), getattr(theirs.units, field)
        if first is None or second is None:
            if first is not second:
                return words
        elif not np.allclose(first, second, rtol=1e-12, atol=0):
            return f"rows or {words}" if field == "y" else words
    limits = [p.limit and (p.limit.kind, p.limit.total) for p in (ours, theirs)]
    return "constraints" if limits[0] != limits[1] else None


def compare(analysis: Analysis, others: Mapping[str, Analysis], alpha: float) -> pd.DataFrame:
    """A row for the fit, for each default rule, and for each of `others`."""
    scorer, own = analysis.scorer(), analysis.assessment
    critical = scorer.critical(alpha)
    rows = {FITTED: own}
    rows |= {name: analysis.rival(name).assessment for name in DEFAULT_RIVALS}
    rows[EVERYONE] = analysis.everyone
    rows |= {name: other.assessed_on(analysis.draws) for name, other in others.items()}
    table = []
    for row in rows.values():
        differs = not np.array_equal(row.selected, own.selected)  # the same units pay the same
        gain, se = own.welfare - row.welfare if differs else 0.0, own.gain_se(row, scorer)
        interval = gain - critical * se, gain + critical * se
        table.append((round(row.selected.sum()), row.welfare, row.se(scorer), gain, se, *interval))
    return pd.DataFrame(table, index=pd.Index(list(rows), name="rule"), columns=COLUMNS)

"""Rules side by side, with the fitted rule's gain over each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import Units
from assuremodels.errors import DataError
from assuremodels.inference.findings import Findings
from assuremodels.procedures import Problem

FITTED = "fitted"
DEFAULT_RIVALS = ("plugin", "naive", "p<0.05")
COLUMNS = ["n_selected", "welfare", "welfare_se", "gain", "gain_se", "gain_lower", "gain_upper"]


def regardless(problem: Problem) -> str:
    """The name of the row that ignores the estimates."""
    return "all" if np.all(problem.constraint.chance == 1) else "lottery"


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
        return "families, sources of noise or sides of selection"
    if len(ours.units) != len(theirs.units):
        return f"rows ({len(ours.units):,} and {len(theirs.units):,} used)"
    first, second = _columns(ours.units), _columns(theirs.units)
    for words in first | second:
        if words not in first or words not in second:
            return words
        if not np.allclose(first[words], second[words], rtol=1e-12, atol=0):
            return words
    alike = ours.constraint.same_as(theirs.constraint) and ours.discoveries == theirs.discoveries
    return None if alike else "limits"


def _columns(units: Units) -> dict[str, Any]:
    columns = {"rows or estimates": units.y, "standard errors or exposures": units.stated}
    columns |= {"costs": units.cost, "weights": units.weight} | units.extras
    return columns | ({} if units.cluster is None else {"clusters": units.cluster})


def compare(findings: Findings, others: Mapping[str, Findings], alpha: float) -> pd.DataFrame:
    """A row for the fit, for each default rule, and for each of `others`."""
    scorer, own = findings.scorer(), findings.welfare
    critical = scorer.critical(alpha)
    rows = {FITTED: own}
    rows |= {name: findings.rival(name).welfare for name in DEFAULT_RIVALS}
    rows[regardless(findings.problem)] = findings.everyone
    rows |= {name: other.paired_with(findings.draws) for name, other in others.items()}
    table = []
    for row in rows.values():
        differs = not np.array_equal(row.selected, own.selected)  # the same units pay the same
        gain, se = own.value - row.value if differs else 0.0, own.gain_se(row, scorer)
        interval = gain - critical * se, gain + critical * se
        error = findings.welfare_se if row is own else row.se(scorer)
        table.append((round(row.selected.sum()), row.value, error, gain, se, *interval))
    return pd.DataFrame(table, index=pd.Index(list(rows), name="rule"), columns=COLUMNS)

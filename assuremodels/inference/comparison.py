"""Rules side by side, with the fitted rule's gain over each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import Bools, Units
from assuremodels.errors import DataError
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.averages import critical
from assuremodels.inference.welfare import by_posterior
from assuremodels.procedures import Problem

FITTED = "fitted"
DEFAULT_RIVALS = ("plugin", "naive", "p<0.05")
COLUMNS = ["n_selected", "welfare", "welfare_se", "gain", "gain_se", "gain_lower", "gain_upper"]
Comparator = Analysis | Bools  # a rule, or someone's list of decisions


def selection(rival: Comparator) -> Bools:
    """The units that it selects."""
    return rival.selection.selected if isinstance(rival, Analysis) else rival


def baseline_name(problem: Problem) -> str:
    """The name of the row that ignores the estimates."""
    return "all" if np.all(problem.constraint.chance == 1) else "lottery"


def check_comparable(ours: Problem, theirs: Problem, name: str) -> None:
    """Refuse a rule that was chosen for another problem."""
    difference = _difference(ours, theirs)
    if difference:
        raise DataError(
            f"'{name}' cannot be compared with the other: they have different {difference}. "
            "Fit both to the same rows in the same order, with the same family, select= and "
            "options after the bar. Rows with a value that either lacks must be dropped first."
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
    return None if ours.constraint.same_as(theirs.constraint) else "limits"


def _columns(units: Units) -> dict[str, Any]:
    columns = {"rows or estimates": units.y, "standard errors or exposures": units.stated}
    columns |= {"costs": units.cost, "weights": units.weight} | units.option_columns
    return columns | ({} if units.noise.cluster is None else {"clusters": units.noise.cluster})


def compare(analysis: Analysis, others: Mapping[str, Comparator], alpha: float) -> pd.DataFrame:
    """A row for the fit, for each default rule, and for each of `others`: a rule or a list."""
    errors, own = analysis.variance, analysis.welfare
    reach, rows = critical(own.freedom, alpha), {FITTED: own}
    rows |= {name: analysis.comparator(name).welfare for name in DEFAULT_RIVALS}
    rows[baseline_name(analysis.problem)] = analysis.baseline
    for name, other in others.items():
        rows[name] = other.welfare if isinstance(other, Analysis) else by_posterior(errors, other)
    table = []
    for row in rows.values():
        gain, se = own.gain(row, errors)
        interval = gain - reach * se, gain + reach * se
        table.append((round(row.selected.sum()), row.value, row.se, gain, se, *interval))
    return pd.DataFrame(table, index=pd.Index(list(rows), name="rule"), columns=COLUMNS)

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

FITTED = "fitted"  # the label of the fit's own row
DEFAULT_COMPARATORS = ("plugin", "naive", "p<0.05")
Comparator = Analysis | Bools  # a rule, or someone's list of decisions


def selected_by(comparator: Comparator) -> Bools:
    """Whether each unit is selected by a comparator, be that a fitted rule or a list."""
    return comparator.selection.selected if isinstance(comparator, Analysis) else comparator


def baseline_name(problem: Problem) -> str:
    """The label, in a comparison of rules, of the baseline that ignores the estimates.

    It is "all" if every unit may be selected, and "lottery" if limits leave room for only some.
    """
    return "all" if np.all(problem.constraint.chance == 1) else "lottery"


def check_comparable(ours: Problem, theirs: Problem, name: str) -> None:
    """Refuse to compare with the rule called `name` if it was chosen for another problem."""
    if difference := _difference(ours, theirs):
        raise DataError(
            f"'{name}' cannot be compared with the other: they have different {difference}. "
            "Fit both to the same rows in the same order, with the same family, select= and "
            "options after the bar. Rows with a value that either lacks must be dropped first."
        )


def _difference(ours: Problem, theirs: Problem) -> str | None:
    """Words for the first way in which two problems differ, or None if they are comparable.

    Their covariates and classes of rules may differ: those are what a comparison is about.
    """
    if ours.family != theirs.family:
        return "families, sources of noise or sides of selection"
    if len(ours.units) != len(theirs.units):
        return f"rows ({len(ours.units):,} and {len(theirs.units):,} used)"
    first, second = _columns(ours.units), _columns(theirs.units)
    for words in first | second:
        in_both = words in first and words in second
        if not (in_both and np.allclose(first[words], second[words], rtol=1e-12, atol=0)):
            return words
    return None if ours.constraint.same_as(theirs.constraint) else "limits"


def _columns(units: Units) -> dict[str, Any]:
    """The columns on which comparable problems must agree, under their names in an error."""
    return {
        "rows or estimates": units.y,
        "standard errors or exposures": units.stated,
        "costs": units.cost,
        "weights": units.weight,
        **units.option_columns,
        **({} if units.noise.cluster is None else {"clusters": units.noise.cluster}),
    }


def default_rules(analysis: Analysis) -> dict[str, Analysis]:
    """The rules that head every comparison, by label: the fit, and the default comparators."""
    return {FITTED: analysis} | {name: analysis.comparator(name) for name in DEFAULT_COMPARATORS}


def comparison_table(rows: Mapping[str, tuple[float, ...]], reach: float) -> pd.DataFrame:
    """A table of rules, with intervals for the fit's gains that span `reach` errors on each side.

    Each rule's row has the number selected, its welfare and error, and the gain and its error.
    """
    columns = ["n_selected", "welfare", "welfare_se", "gain", "gain_se"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="rule"), columns)
    gain, half_width = table["gain"], reach * table["gain_se"]
    return table.assign(gain_lower=gain - half_width, gain_upper=gain + half_width)


def compare(analysis: Analysis, others: Mapping[str, Comparator], alpha: float) -> pd.DataFrame:
    """Each rule's welfare, and the fit's gain over it with a 1 - `alpha` interval.

    The rows are the fit, the default comparators, the baseline that ignores the estimates, and
    `others`. One of those that is a list of decisions is scored by the posterior alone.
    """
    variance, own = analysis.variance, analysis.welfare
    estimates = {name: rule.welfare for name, rule in default_rules(analysis).items()}
    estimates[baseline_name(analysis.problem)] = analysis.baseline
    for name, other in others.items():
        estimates[name] = (
            other.welfare if isinstance(other, Analysis) else by_posterior(variance, other)
        )
    rows = {
        name: (round(each.selected.sum()), each.value, each.se, *own.gain(each, variance))
        for name, each in estimates.items()
    }
    return comparison_table(rows, critical(own.freedom, alpha))

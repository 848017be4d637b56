"""A selection and its payoff, group by group."""

from functools import partial

import numpy as np
import pandas as pd

from assuremodels.data import ModelData
from assuremodels.inference.analysis import Analysis


def group_labels(data: ModelData) -> pd.Index | None:
    """The labels of the groups of `by=`, under that column's name, or None without groups."""
    return None if data.groups is None else data.groups.rename(data.labels.group)


def by_group(data: ModelData, analysis: Analysis) -> pd.DataFrame:
    """A row for each group of `by=`: its counts, best selected row, shift and estimated payoff.

    The *shift* is the Lagrange multiplier by which a limit moved the group's costs. The payoffs sum
    to total welfare. If that was clipped to its possible range, the difference is spread over the
    groups by the weight that each selects.
    """
    if (labels := group_labels(data)) is None:
        raise ValueError("by_group() needs groups. Give them after the bar, as in top=1, by=test.")
    problem, selection, own = analysis.problem, analysis.selection, analysis.welfare
    units, family, selected = problem.units, problem.family, selection.selected
    group, whole = units.group, units.weight.sum()
    total = partial(np.bincount, group)  # sums any values within each group
    chosen = total(units.weight * selected)
    payoff = total(units.weight * own.summands)
    payoff += (own.value * whole - payoff.sum()) * chosen / (chosen.sum() or np.inf)
    variance = total(analysis.variance.by_unit(own.parts)) * whole**2
    shared = units.noise.common * units.weight * selected
    variance += total(shared) ** 2 - total(shared**2)

    priority = problem.constraint.priority(selection.policy.local.surplus(units))
    order = np.flatnonzero(selected)[np.argsort(priority[selected], kind="stable")]
    best = np.full(len(labels), -1)
    np.maximum.at(best, group[order], np.arange(len(order)))
    rows = data.table.index[order].to_flat_index().to_numpy(dtype=object)
    estimate = total(units.weight * selected * family.estimate(units))
    columns = {
        "n": np.bincount(group),
        "n_selected": np.bincount(group[selected], minlength=len(labels)),
        **({"spent": total(units.options["spend"] * selected)} if "spend" in units.options else {}),
        "best": pd.Series(np.append(rows, [None])[best], labels, object),
        **problem.constraint.shifts(selection.shift),
        "estimate": estimate / np.where(chosen > 0, chosen, np.nan),
        "payoff": payoff,
        "payoff_se": np.sqrt(variance),
    }
    return pd.DataFrame(columns, index=labels)

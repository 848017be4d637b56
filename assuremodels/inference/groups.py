"""A selection and its payoff, group by group."""

import numpy as np
import pandas as pd

from assuremodels.data import Floats, ModelData
from assuremodels.inference.analysis import Analysis


def group_labels(data: ModelData) -> pd.Index | None:
    """The groups of `by=`, if it was given."""
    return None if data.groups is None else data.groups.rename(data.labels.group)


def by_group(data: ModelData, analysis: Analysis) -> pd.DataFrame:
    """What was needed to keep welfare possible is spread by the weight that each group selects."""
    if (labels := group_labels(data)) is None:
        raise ValueError("by_group() needs groups. Give them after the bar, as in top=1, by=test.")
    problem, fit, own = analysis.problem, analysis.selection, analysis.welfare
    units, family, selected = problem.units, problem.family, fit.selected
    group, whole = units.group, units.weight.sum()

    def total(values: Floats) -> np.ndarray:
        return np.bincount(group, values)

    chosen = total(units.weight * selected)
    payoff = total(units.weight * own.summands)
    payoff += (own.value * whole - payoff.sum()) * chosen / (chosen.sum() or np.inf)
    variance = total(analysis.variance.by_unit(own.parts)) * whole**2
    shared = units.noise.common * units.weight * selected
    variance += total(shared) ** 2 - total(shared**2)

    merit = family.sign * fit.policy.local.surplus(units) * units.weight / problem.constraint.spend
    order = np.flatnonzero(selected)[np.argsort(merit[selected], kind="stable")]
    best = np.full(len(labels), -1)
    np.maximum.at(best, group[order], np.arange(len(order)))
    rows = data.table.index[order].to_flat_index().to_numpy(dtype=object)
    estimate = total(units.weight * selected * family.estimate(units))
    columns = {
        "n": np.bincount(group),
        "n_selected": np.bincount(group[selected], minlength=len(labels)),
        **({"spent": total(units.options["spend"] * selected)} if "spend" in units.options else {}),
        "best": pd.Series(np.append(rows, [None])[best], labels, object),
        **problem.constraint.shifts(fit.shift),
        "estimate": estimate / np.where(chosen > 0, chosen, np.nan),
        "payoff": payoff,
        "payoff_se": np.sqrt(variance),
    }
    return pd.DataFrame(columns, index=labels)

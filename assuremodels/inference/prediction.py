"""Apply a fitted rule to new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import ModelData, spread
from assuremodels.errors import FormulaError
from assuremodels.inference.analysis import Analysis
from assuremodels.procedures import check_rows
from assuremodels.procedures.gated import gated_for_new

_PROBES = 5  # fitted units on which a user's function is tried again: any of them may show a change
_SAME = 1e-4  # standard errors between thresholds that count as equal: far above what breaks a tie


def predict(
    data: ModelData, analysis: Analysis, new: Any, which: str, scope: Mapping[str, Any]
) -> pd.Series:
    """The decision, threshold or posterior mean, as `which` says, of each row of `new`.

    A limit is met by a *shift*, a Lagrange multiplier that is added to the costs. Under limits
    within groups, the new rows compete among themselves for new shifts. Otherwise they face the
    fit's. `scope` holds the caller's variables, which the formula may name.
    """
    problem, policy, constraint = (
        analysis.problem,
        analysis.selection.policy,
        analysis.problem.constraint,
    )
    estimates = which != "threshold" or constraint.relative
    units, index, complete = data.new_rows(new, scope, estimates, bool(constraint.sums))
    if not len(units):
        return spread(np.zeros(0, bool if which == "selected" else float), complete, index, which)
    check_rows(units, data, index if complete.all() else index[complete], problem.family)
    units = problem.family.like(units, problem.units)
    if policy.prior is not None and which == "posterior_mean":
        return spread(policy.prior.posterior_mean(policy.seen(units)), complete, index, which)
    if problem.rule.runs_foreign_code and not problem.rule.cross_fitted:
        _check_unchanged(analysis)
    if constraint.relative:
        policy = policy.for_ranking(units) if not analysis.binds else policy
        policy = gated_for_new(problem, analysis.selection, policy)
        (limits := constraint.for_new(units, analysis.selection.shift)).check(data.labels)
        taken = limits.allocate(policy.surplus(units), None, policy.admits(units))
        values = taken.selected if which == "selected" else policy.thresholds(units, taken.extra)
    else:
        extra = constraint.extra(units, analysis.selection.shift) if analysis.binds else 0.0
        values = (
            policy.decide(units, extra).selected
            if which == "selected"
            else policy.thresholds(units, extra)
        )
    return spread(values, complete, index, which)


def _check_unchanged(analysis: Analysis) -> None:
    """Refuse a user's rule whose function no longer gives the fitted units their thresholds.

    It is tried on a few of them, which shows if it reads other units or a variable that has
    changed.
    """
    problem, selection = analysis.problem, analysis.selection
    rows = np.flatnonzero(np.isfinite(selection.thresholds))
    if not len(rows := rows[:: len(rows) // _PROBES + 1]):
        return
    units = problem.units.take(rows)
    again = selection.policy.thresholds(units, problem.constraint.price(selection.shift)[rows])
    if np.any(np.abs(again - selection.thresholds[rows]) > _SAME * problem.family.noise(units)):
        raise FormulaError(
            "The rule's function cannot be applied to new rows: it depends on other units, or on "
            "a variable that has changed since the fit."
        )

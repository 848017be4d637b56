"""Apply a fitted rule to new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import FormulaError
from assuremodels.procedures.base import Fit
from assuremodels.procedures.limit import extra_cost
from assuremodels.specification import Specification, spread
from assuremodels.units import Ints, Units

_PROBES = 5
_SAME = 1e-4  # in standard errors: far above what breaks a tie


def predict(
    spec: Specification, fit: Fit, new: Any, which: str, scope: Mapping[str, Any]
) -> pd.Series:
    """The decision, threshold or posterior mean of each row of `new`."""
    units, index, complete = spec.sample.new_rows(new, scope, which != "threshold")
    if not len(units):
        return spread(np.zeros(0, bool if which == "selected" else float), complete, index, which)
    if fit.prior is not None and which == "posterior_mean":
        return spread(fit.prior.posterior_mean(units), complete, index, which)
    if spec.rule.runs_foreign_code and not spec.rule.cross_fitted:
        _check_unchanged(spec, fit)
    extra = extra_cost(units, fit.shift)
    values: np.ndarray
    fitted: np.ndarray
    if which == "selected":
        values, fitted = fit.policy.decide(units, extra).selected, fit.decision.selected
    else:
        values, fitted = fit.policy.thresholds(units, extra), fit.decision.thresholds
    if spec.problem.binds(fit) and not spec.rule.cross_fitted:
        # Ties at the margin were broken by lottery, and a row that took part keeps its ticket.
        rows, old = _recognised(spec, units, index[complete])
        values = values.copy()
        values[rows] = fitted[old]
    return spread(values, complete, index, which)


def _check_unchanged(spec: Specification, fit: Fit) -> None:
    """Refuse a user's function that does not give a few fitted units their fitted thresholds."""
    rows = np.flatnonzero(np.isfinite(fit.decision.thresholds))
    rows = rows[:: len(rows) // _PROBES + 1]
    units = spec.sample.units.take(rows)
    if not len(rows):
        return
    again = fit.policy.thresholds(units, extra_cost(units, fit.shift))
    if np.any(
        np.abs(again - fit.decision.thresholds[rows]) > _SAME * spec.rule.family.noise(units)
    ):
        raise FormulaError(
            "The rule's function cannot be applied to new rows: it depends on other units, or on "
            "a variable that has changed since the fit."
        )


def _recognised(spec: Specification, units: Units, index: pd.Index) -> tuple[Ints, Ints]:
    """The new rows that have the label and values of a fitted row, and those fitted rows."""
    known = spec.sample.index[spec.sample.used]
    if known.equals(index):
        old = np.arange(len(index))
    elif known.is_unique and known.nlevels == index.nlevels:
        old = known.get_indexer(index)
    else:
        old = np.full(len(index), -1)
    fitted = spec.sample.units.take(old)
    same = (old >= 0) & (np.isnan(units.y) | (units.y == fitted.y))
    for name in ("scale", "cost", "weight", "spend", "x", "candidates"):
        close = np.isclose(getattr(units, name), getattr(fitted, name), rtol=1e-12, atol=0)
        same &= close if close.ndim == 1 else close.all(axis=1)
    return np.flatnonzero(same), old[same]

"""Apply a fitted rule to new rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import FormulaError
from assuremodels.procedures.base import Fit
from assuremodels.procedures.limit import extra_cost
from assuremodels.specification import Specification, spread

_PROBES = 5
_SAME = 1e-4  # in standard errors: far above what breaks a tie


def predict(
    spec: Specification, fit: Fit, new: Any, which: str, scope: Mapping[str, Any]
) -> pd.Series:
    """The decision, threshold or posterior mean of each row of `new`, from its values alone."""
    units, index, complete = spec.sample.new_rows(new, scope, which != "threshold")
    if not len(units):
        return spread(np.zeros(0, bool if which == "selected" else float), complete, index, which)
    if fit.prior is not None and which == "posterior_mean":
        return spread(fit.prior.posterior_mean(units), complete, index, which)
    if spec.rule.runs_foreign_code and not spec.rule.cross_fitted:
        _check_unchanged(spec, fit)
    limit = spec.problem.limit
    extra = limit.extra(units, fit.shift) if limit and spec.problem.binds(fit) else 0.0
    if which == "selected":
        return spread(fit.policy.decide(units, extra).selected, complete, index, which)
    return spread(fit.policy.thresholds(units, extra), complete, index, which)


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

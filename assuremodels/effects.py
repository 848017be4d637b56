"""Units' estimates from the rows that users hold, or from a regression fitted to them."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from assuremodels.data import Measured, caller_scope
from assuremodels.errors import FormulaError
from assuremodels.families import working_moments
from assuremodels.report.summary import summarise_estimates
from assuremodels.report.tables import Report

_LOGIT = (
    "Risk is adjusted by a logit, so the coefficients are log-odds of the outcome's higher value. "
    "An estimate is the unit's mean predicted outcome if it had all of the sample's rows."
)


class Estimates(Measured):
    """Units' estimates, with what honest welfare needs of their rows. Use it as `data`.

    Make one with `estimates` or `Estimates.from_fit`.

    Examples
    --------
    >>> results = am.assure("estimate ~ auto(se) | cost=0.1", effects).fit()
    """

    def summary(self) -> Report:
        """The counts, the controls' coefficients, the spread of true effects and the reliability.

        Reliability is the share of an estimate's variance that is signal, averaged over units.

        Returns
        -------
        statsmodels.iolib.summary.Summary

        Examples
        --------
        >>> summary = effects.summary()
        """
        y, se = (self._frame[name].to_numpy() for name in ("estimate", "se"))
        spread = working_moments(
            y + self._views.gap[:, 0], self._views.variance, self._views.pooled
        )[1]
        facts = self._facts | {
            "Median standard error": float(np.median(se)),
            "S.d. of true effects": spread**0.5,
            "Reliability": float(np.mean(spread / (spread + se**2))),
        }
        notes = (_LOGIT,) * ("Link" in facts) + self._notes
        return summarise_estimates(facts, self._controls, notes)

    def _repr_html_(self) -> str:
        """The display in a notebook: the summary, and then the first and last units."""
        return self.summary().as_html() + self._frame.to_html(max_rows=10, show_dimensions=True)

    def __repr__(self) -> str:
        return (
            f"Estimates of {len(self):,} units from {self._facts['Rows']:,} rows\n{self._frame!r}"
        )


def estimates(
    formula: str,
    data: Any,
    unit: str,
    block: str | None = None,
    effect: str | None = None,
    weights: str | None = None,
    link: Literal["logit", "linear"] | None = None,
) -> Estimates:
    """Each unit's effect, from its rows: a regression with dummies, without building them.

    Parameters
    ----------
    formula
        "outcome ~ controls", or "outcome ~ 1". A unit's effect is its mean outcome at the
        sample's average controls, whose coefficients are estimated within units.
    data
        The rows. Those with a missing value or no weight are dropped, and counted.
    unit
        The column of units' labels.
    block
        The column of groups, such as classes, whose rows share a shock within a unit.
    effect
        A regressor. A unit's effect is then its own coefficient on it, beside its own intercept.
    weights
        The column of the rows' weights in the regression.
    link
        "linear" is least squares. "logit" is the default for an outcome with two values, such as
        0 and 1, unless there is an `effect`. A unit's effect is then its standardised rate: its
        mean predicted outcome if it had all of the sample's rows.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> effects = am.estimates("score ~ lag + C(grade)", pupils, "teacher", block="classroom")
    >>> results = am.assure("estimate ~ shrink(se) | cost=0.1", effects).fit()
    """
    if not (link is None or (isinstance(link, str) and link in ("logit", "linear"))):
        raise FormulaError(f'link= must be "logit", "linear" or None, not {link!r}.')
    optional = {"block": block, "effect": effect, "weights": weights}
    roles = {"unit": unit} | {role: name for role, name in optional.items() if name is not None}
    return Estimates._from_rows(formula, data, roles, link, caller_scope(1))

"""The part of results that says who is selected, and what that pays."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels._tools import arguments
from assuremodels.data import caller_scope, numbers
from assuremodels.inference.groups import by_group, group_labels
from assuremodels.inference.prediction import predict
from assuremodels.inference.sensitivity import sensitivity
from assuremodels.inference.welfare import by_plain_mean, by_posterior
from assuremodels.results.coefficients import Coefficients


class Choice(Coefficients):
    """The selection and its welfare."""

    @property
    def _role(self) -> str:
        """What a coefficient does to the threshold, as a heading, such as "Slope on se^2"."""
        return self._problem.rule.role(self._data.labels)

    @property
    def method(self) -> str:
        """What chose the rule. Where a limit binds, a search's default is "stable"."""
        return self._analysis.method_used

    @property
    def selected(self) -> pd.Series:
        """Whether each row of the data is selected. A dropped row is not."""
        return self._data.on_rows(self._selection.selected, "selected")

    @property
    def thresholds(self) -> pd.Series:
        """Each row's threshold. A dropped row has none, nor does Robbins's rule."""
        return self._data.on_rows(self._selection.thresholds, "threshold")

    @property
    def n_selected(self) -> int:
        """The number of units selected."""
        return int(np.count_nonzero(self._selection.selected))

    @property
    def shift(self) -> float | pd.Series | pd.DataFrame:
        """What a limit added to the cost, times weight / spend. It is not a shadow price.

        With ``by=`` it is a Series, by group. Where a budget stands beside other limits there are
        two figures, `shift` and `shift_per_spend`, and the cost rises by
        (shift + shift_per_spend x spend) / weight.
        """
        shifts, groups = (
            self._problem.constraint.shifts(self._selection.shift),
            group_labels(self._data),
        )
        if groups is None:
            return float(shifts["shift"]) if len(shifts) == 1 else pd.Series(shifts, name="shift")
        table = pd.DataFrame(shifts, groups, dtype=float, copy=True)
        return table["shift"] if len(shifts) == 1 else table

    @property
    def welfare(self) -> float:
        """What the selection pays per unit, (2.2), free of the winner's curse and of tuning."""
        return self._analysis.welfare.value

    @property
    def welfare_total(self) -> float:
        """`welfare` summed over the units, each times its weight."""
        return self.welfare * float(self._data.units.weight.sum())

    @property
    def welfare_se(self) -> float:
        """The standard error of `welfare`."""
        return self._analysis.welfare.se

    def welfare_conf_int(self, alpha: float = 0.05, new_units: bool = False) -> tuple[float, float]:
        """The interval for what these selected units pay, per unit.

        Parameters
        ----------
        new_units
            True gives the interval for what the rule pays per unit, as `predict` applies it, on
            the population that these units came from.

        Returns
        -------
        tuple of float
            The lower and the upper limit.

        Examples
        --------
        >>> lower, upper = results.welfare_conf_int()
        >>> lower, upper = results.welfare_conf_int(new_units=True)
        """
        return self._analysis.interval(alpha, new_units)

    def score(self, chosen: Any) -> pd.DataFrame:
        """The welfare of a list that someone else made.

        Nobody can tell how far it used these estimates, so there are two figures. "used the
        estimates" is the posterior's, and holds if the list knew nothing that the model does not.
        "ignored them" is their plain mean, and holds if the list was made without them.

        Parameters
        ----------
        chosen
            A boolean, or 0 or 1, for each row of the data. Dropped rows do not count.

        Returns
        -------
        DataFrame
            Those two rows, with `welfare` and `welfare_se`.

        Examples
        --------
        >>> table = results.score(tracts["estimate"].rank(ascending=False) <= 30)
        """
        variance, selected = self._analysis.variance, self._data.decisions(chosen, "chosen")
        both = by_posterior(variance, selected), by_plain_mean(variance, selected)
        rows = pd.Index(["used the estimates", "ignored them"], name="the list")
        return pd.DataFrame([(e.value, e.se) for e in both], rows, ["welfare", "welfare_se"])

    @property
    def welfare_insample(self) -> float:
        """The paper's figure, (2.6) at the fit. For a tuned rule it is biased upward."""
        return self._analysis.insample[0]

    @property
    def welfare_insample_se(self) -> float:
        """The paper's standard error: the summands' standard deviation over sqrt(n)."""
        return self._analysis.insample[1]

    def sensitivity(self, factors: ArrayLike = (1.0, 1.1, 1.25, 1.5, 2.0)) -> pd.DataFrame:
        """What this same selection pays if the noise is larger than the data say.

        Parameters
        ----------
        factors
            How many times the stated standard errors the true ones are. For counts, how many times
            the family's spread theirs is.

        Returns
        -------
        DataFrame
            `welfare` and `welfare_se` for each factor.

        Examples
        --------
        >>> table = results.sensitivity([1, 1.25, 1.5])
        """
        return sensitivity(self._analysis, arguments.vector(numbers(factors, "factors"), "factors"))

    def predict(self, new: Any = None, which: str = "selected") -> pd.Series:
        """Apply the fitted rule, with its shift, to each row of `new`.

        Parameters
        ----------
        new
            A data frame or dict with the model's columns. A model made from unnamed arrays calls
            them ``y``, ``se``, ``cost``, ``x1`` and so on. By default, the fitted rows.
        which
            ``"selected"``; ``"threshold"``, which needs estimates only under ``by=``; or
            ``"posterior_mean"``. A row with a missing value is kept, unselected and without a
            threshold.

        Returns
        -------
        Series

        Examples
        --------
        >>> decisions = results.predict(am.datasets.simulated_tracts(50, seed=1))
        """
        kinds = {"selected": "selected", "threshold": "thresholds"}
        kinds |= {"posterior_mean": "posterior_mean"} if self._selection.policy.prior else {}
        if which not in kinds:
            raise ValueError(f"which={which!r} is unknown here. Use one of {list(kinds)}.")
        if new is None:
            return getattr(self, kinds[which])
        return predict(self._data, self._analysis, new, which, caller_scope(1))

    def by_group(self) -> pd.DataFrame:
        """A row for each group of ``by=``.

        `best` labels its first selected row, and `estimate` is the selected rows' mean estimate,
        which has the winner's curse. `payoff` is free of that bias, and sums to `welfare_total`.
        For a small group it is far too noisy to read alone.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> results = am.assure("estimate ~ shrink(se) | top=10, by=region", tracts).fit()
        >>> table = results.by_group()
        """
        return by_group(self._data, self._analysis)

"""The part of results that varies a parameter or the cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels._tools import arguments
from assuremodels.data import caller_scope, numbers
from assuremodels.errors import DataError
from assuremodels.inference import curves
from assuremodels.inference.costs import cost_path, default_costs, implied_cost
from assuremodels.procedures import Problem, Selection, fixed_at, simple_name
from assuremodels.report import plots
from assuremodels.report.axes import Axes, Figure
from assuremodels.results.choice import Choice


class Paths(Choice):
    """Welfare along a parameter, and the rule along the cost."""

    def welfare_curve(
        self, param: str | int = 0, values: ArrayLike | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimated welfare along one parameter, the others staying at the fit (Figures 5, 8).

        Each row scores a fixed rule, so none is corrected for tuning. The pointwise band is the
        paper's, and the simultaneous one holds for all rows at once. `near_best` marks the rules
        that the data cannot tell from the best of them. For ``auto()`` and the other flexible
        priors, what varies is how far above the cost the posterior mean must be.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> curve = results.welfare_curve(values=[-20, 0, 20])
        """
        axis = curves.axis_of(self._analysis, param, self.model.exog_names)
        points = None if values is None else arguments.vector(numbers(values, "values"), "values")
        return curves.welfare_curve(self._analysis, axis, points, alpha)

    def _axis_label(self, name: str) -> str:
        """A plot's label for `name`. A coefficient's says what it does, as in "Slope on se: x"."""
        if name not in self.model.exog_names or name.startswith("power"):
            return name
        alone = len(self.params) == 1 and name == "Intercept"
        return self._role if alone else f"{self._role}: {name}"

    def _without_costs(self) -> str | None:
        """Why the rule cannot be refitted at other costs, if it cannot."""
        if not self._analysis.procedure.free.adapts:
            return "This rule is fixed. Ask a fitted one: fitted.implied_cost(rule)."
        if self._problem.constraint.fixes_count:
            return "Under top= the number selected is the same at every cost."
        return None

    def _costs(self, given: ArrayLike | None) -> np.ndarray:
        """The user's costs as a checked vector, or the default scan if none were `given`.

        A rule that cannot be refitted at other costs is refused.
        """
        if reason := self._without_costs():
            raise ValueError(reason)
        if given is None:
            return default_costs(self._analysis)
        return arguments.vector(numbers(given, "costs"), "costs")

    def cost_path(self, costs: ArrayLike | None = None) -> pd.DataFrame:
        """The rule refitted at each cost (Figure 9), with its uncorrected welfare.

        Where units' costs differ, each of `costs` is their average and the differences stay. The
        default spans the estimates.

        Returns
        -------
        DataFrame
            A row for each cost.

        Examples
        --------
        >>> path = results.cost_path([0.34, 0.36, 0.38])
        """
        return cost_path(self._analysis, self._costs(costs), self._data.labels)

    def _given_rule(self, rule: Any, scope: Any) -> Callable[[Problem], Selection]:
        """A function that gives the user's `rule`'s selection in this problem at any cost.

        The naive rule and tests move with the cost, while thresholds and other fitted results stay
        as they are. `scope` holds the caller's variables, which an expression for thresholds may
        name.
        """
        if isinstance(rule, Choice):
            if not np.array_equal(rule._data.units.y, self._data.units.y):
                raise DataError("That rule was fitted to different rows from these results.")
            if not simple_name(rule.method):
                return lambda problem: rule._selection
            rule = rule.method
        _, fixed, method = fixed_at(self._data, self.model._problem, rule, scope)
        return lambda at: method.build(fixed.on(fixed.units.at_cost(at.units.cost))).fit()

    def implied_cost(self, rule: Any = "p<0.05", costs: ArrayLike | None = None) -> pd.DataFrame:
        """The costs that would justify a rule: at which the best rule is at least as strict.

        Parameters
        ----------
        rule
            ``"p<0.05"`` or ``"naive"``, which move with the cost; or other results, or thresholds
            as for `Assure.evaluate`, which stay as they are.
        costs
            The costs to scan. The default spans the estimates.

        Returns
        -------
        DataFrame
            A row for each range of cost, from `lower` to `upper`, in which the refitted rule
            selects no more units than `rule`. A range that reaches the end of the scan stops there.

        Examples
        --------
        >>> ranges = results.implied_cost("p<0.05")
        """
        given = self._given_rule(rule, caller_scope(1))
        return implied_cost(self._analysis, given, self._costs(costs))

    def plot_welfare(
        self,
        param: str | int = 0,
        values: ArrayLike | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `welfare_curve`, marking the fit and, if it lies on the curve, the plug-in.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = results.plot_welfare()
        """
        curve = self.welfare_curve(param, values, alpha)
        axis = curves.axis_of(self._analysis, param, self.model.exog_names)
        marks = {"Fit": axis.fitted}
        if len(self.params) == 1 and self._problem.rule.has_plugin and self._analysis.method.tunes:
            marks["Plug-in"] = self._analysis.comparator("plugin").selection.policy.params[0]
        return plots.welfare(ax, curve, marks, self._axis_label(axis.label), self._unit, alpha)

    def plot_cost_path(
        self,
        costs: ArrayLike | None = None,
        param: str | int | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `cost_path`: the parameter if there is one or `param` picks one, else the count.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = results.plot_cost_path([0.34, 0.36, 0.38])
        """
        names = self.model.exog_names
        param = 0 if param is None and len(names) == 1 else param
        name = None if param is None else names[arguments.position(param, names)]
        own, label = self._data.units.cost.mean(), self._axis_label(name or "Units selected")
        return plots.cost_path(ax, self.cost_path(costs), name, own, self._unit, label)

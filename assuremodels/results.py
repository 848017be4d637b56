"""The one type of results, whatever chose the rule."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels import storage
from assuremodels._tools import arguments
from assuremodels.data import ModelData, Units, caller_scope, numbers
from assuremodels.errors import DataError
from assuremodels.inference import comparison, curves
from assuremodels.inference.coefficients import Coefficients
from assuremodels.inference.costs import cost_path, default_costs, implied_cost
from assuremodels.inference.facts import gather
from assuremodels.inference.findings import Findings
from assuremodels.inference.groups import by_group, group_labels
from assuremodels.inference.prediction import predict
from assuremodels.priors import Prior
from assuremodels.procedures import SIMPLE, Fit, Problem, fixed_at
from assuremodels.report import plots
from assuremodels.report.axes import Axes, Figure
from assuremodels.report.prior import FittedPrior
from assuremodels.report.side_by_side import FOOTER
from assuremodels.report.summary import summarise
from assuremodels.report.tables import Report
from assuremodels.storage import files


def load(path: str | os.PathLike[str]) -> "Results":
    """Open results that `Results.save` wrote, in this version or an earlier one.

    The file is a pickle, and opening one can run code: load only files that you trust.
    """
    if not isinstance(results := files.load(path), Results):
        raise ValueError(f"{path} holds a {type(results).__name__}, not saved results.")
    return results


class Results(Coefficients):
    """A selection, the rule behind it, and what it pays.

    Where a method takes `others`, each is other results on the same rows, a method of
    `Assure.fit`, or a prior's name, such as ``"auto"``, ``"npmle"``, ``"close-gauss"``,
    ``"close-npmle"`` or ``"robbins"``. A keyword gives one a label of your own.
    """

    default_model_infos: ClassVar[dict[str, Callable[[Any], str]]] = FOOTER  # for summary_col

    def __init__(self, model: Any, findings: Findings) -> None:
        super().__init__(model, findings)
        self._data: ModelData = model._data
        self._problem, self._fit = findings.problem, findings.fit
        self._unit = self._problem.family.estimate_name(self._data.labels)

    @property
    def method(self) -> str:
        """What chose the rule. Where a constraint binds, a search's default is "stable"."""
        return self._findings.method_used

    @property
    def selected(self) -> pd.Series:
        """Whether each row of the data is selected. A dropped row is not."""
        return self._data.on_rows(self._fit.selected, "selected")

    @property
    def thresholds(self) -> pd.Series:
        """Each row's threshold. A dropped row has none, nor does Robbins's rule."""
        return self._data.on_rows(self._fit.thresholds, "threshold")

    @property
    def n_selected(self) -> int:
        """The number of units selected."""
        return int(np.count_nonzero(self._fit.selected))

    @property
    def shift(self) -> float | pd.Series:
        """What a constraint added to the cost, times weight / spend. It is not a shadow price.

        With ``by=`` it is a Series, by group.
        """
        if (groups := group_labels(self._data)) is None:
            return np.asarray(self._fit.shift).tolist()
        return pd.Series(self._fit.shift, groups, float, "shift", copy=True)

    @property
    def welfare(self) -> float:
        """What the selection pays per unit, (2.2), corrected for being tuned on the same data."""
        return self._findings.welfare.value

    @property
    def welfare_total(self) -> float:
        """`welfare` summed over the units, each times its weight."""
        return self.welfare * float(self._data.units.weight.sum())

    @property
    def welfare_se(self) -> float:
        """The standard error of `welfare`."""
        return self._findings.welfare_se

    def welfare_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for `welfare`, within what the selection could possibly pay."""
        return self._findings.interval(alpha)

    @property
    def welfare_insample(self) -> float:
        """The paper's figure, (2.6) at the fit. For a tuned rule it flatters."""
        return self._findings.insample[0]

    @property
    def welfare_insample_se(self) -> float:
        """The paper's standard error: the summands' standard deviation over sqrt(n)."""
        return self._findings.insample[1]

    def _prior(self) -> Prior:
        if self._fit.policy.prior is None:
            raise AttributeError(f'"{self.method}" fits no prior. Use am.empirical_bayes for one.')
        return self._fit.policy.prior

    @property
    def _seen(self) -> Units:
        return self._fit.policy.seen(self._data.units)

    @property
    def prior(self) -> FittedPrior:
        """An empirical Bayes rule's fitted prior."""
        return FittedPrior(self._prior(), self._seen, self._data.labels)

    @property
    def posterior_mean(self) -> pd.Series:
        """Each row's posterior mean, for an empirical Bayes rule."""
        means = self._prior().posterior_mean(self._seen)
        return self._data.on_rows(means, "posterior_mean")

    @property
    def posterior_sd(self) -> pd.Series:
        """Each row's posterior standard deviation, for an empirical Bayes rule."""
        spreads = self._prior().posterior_sd(self._seen)
        return self._data.on_rows(spreads, "posterior_sd")

    def _rivals(self, others: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Findings]:
        """The findings about each of `others`, under a label that no other row has."""
        listed = [o for item in others for o in (item if isinstance(item, list) else [item])]
        defaults = (comparison.FITTED, *comparison.DEFAULT_RIVALS, comparison.EVERYONE)
        rivals: dict[str, Findings] = {}
        for given, other in [*((None, other) for other in listed), *named.items()]:
            if isinstance(other, str):
                rivals[given or other] = self._findings.rival(other)
                if given in defaults:
                    raise ValueError(f"The label '{given}' is taken by a default row.")
                continue
            if not isinstance(other, Results):
                raise TypeError(
                    f"{given or 'An argument'} is taken for a rule to compare with, so it must be "
                    f"results or a name, not {type(other).__name__}."
                )
            label = stem = given or other.method
            taken = [*defaults, *rivals, *(o for o in listed if isinstance(o, str))]
            while label in taken or (not given and label in named):
                taken.append(label)
                label = f"{stem} {sum(name.startswith(stem) for name in set(taken)) + 1}"
            comparison.check_comparable(self._problem, other._problem, label)
            rivals[label] = other._findings
        return rivals

    def compare(self, *others: Any, alpha: float = 0.05, **named: Any) -> pd.DataFrame:
        """This rule beside "plugin", "naive", "p<0.05", "all" and any `others`.

        `gain` is this rule's welfare less the row's, paired by unit and corrected for tuning.
        Under a constraint every row meets it, and "all" is a lottery.
        """
        others = tuple(o for o in others if not isinstance(o, str) or o != comparison.EVERYONE)
        return comparison.compare(self._findings, self._rivals(others, named), alpha)

    def summary(
        self, *others: Any, alpha: float = 0.05, title: str = "Selection Results", **named: Any
    ) -> Report:
        """The problem, the rule, its welfare and the comparison, as a statsmodels Summary."""
        table = self.compare(*others, alpha=alpha, **named)
        columns = [self.params, self.bse, self.tvalues, self.pvalues, self.conf_int(alpha)]
        facts = gather(self._data, self._findings, table, alpha)
        return summarise(facts, pd.concat(columns, axis=1), title)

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
        """
        kinds = {"selected": "selected", "threshold": "thresholds"}
        kinds |= {"posterior_mean": "posterior_mean"} if self._fit.policy.prior else {}
        if which not in kinds:
            raise ValueError(f"which={which!r} is unknown here. Use one of {list(kinds)}.")
        if new is None:
            return getattr(self, kinds[which])
        return predict(self._data, self._findings, new, which, caller_scope(1))

    def to_frame(self, *others: Any, **named: Any) -> pd.DataFrame:
        """A row for each unit, with a column of decisions for each of `others`.

        `margin` is the distance past the threshold, on the selected side. `frequency` is the share
        of refits that select the unit. With `others`, `disagree` marks where any rule differs.
        """
        units, family, fit = self._data.units, self._problem.family, self._fit
        refits = self._findings.welfare.refits
        columns: dict[str, np.ndarray] = {
            "estimate": units.y,
            family.scale_column: units.stated,
            **({"se_moderated": units.scale} if "stated" in units.noise else {}),
            "cost": units.cost,
            "threshold": fit.thresholds,
            "margin": family.sign * (units.y - fit.thresholds),
            "selected": fit.selected,
            "frequency": fit.selected * 1.0 if refits is None else refits.frequency,
        }
        if self._fit.policy.prior is not None:
            columns["posterior_mean"] = self._fit.policy.prior.posterior_mean(self._seen)
        theirs = {k: v.fit.selected for k, v in self._rivals(others, named).items()}
        columns |= {f"selected_{label}": selected for label, selected in theirs.items()}
        if theirs:
            columns["disagree"] = np.any([s != fit.selected for s in theirs.values()], axis=0)
        series = {name: self._data.on_rows(values, name).array for name, values in columns.items()}
        return pd.DataFrame(series, index=self._data.index)

    def by_group(self) -> pd.DataFrame:
        """A row for each group of ``by=``.

        `best` labels its first selected row, and `estimate` is the selected rows' mean estimate,
        which flatters them. `payoff` is free of that bias, and sums to `welfare_total`. For a small
        group it is far too noisy to read alone.
        """
        return by_group(self._data, self._findings)

    def welfare_curve(
        self, param: str | int = 0, values: ArrayLike | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimated welfare along one parameter, the others staying at the fit (Figures 5, 8).

        Each row scores a fixed rule, so none is corrected for tuning. The pointwise band is the
        paper's, and the simultaneous one holds for all rows at once. `near_best` marks the rules
        that the data cannot tell from the best of them. For ``auto()`` and the other flexible
        priors, what varies is how far above the cost the posterior mean must be.
        """
        axis = curves.axis_of(self._findings, param, self.model.exog_names)
        points = None if values is None else arguments.vector(numbers(values, "values"), "values")
        return curves.welfare_curve(self._findings, axis, points, alpha)

    def _costs(self, given: ArrayLike | None) -> np.ndarray:
        if not self._findings.adapts:
            raise ValueError("This rule is fixed. Ask a fitted one: fitted.implied_cost(rule).")
        if (constraint := self._problem.constraint).exact:
            raise ValueError(
                f"Under {constraint.name}= the number selected is the same at every cost."
            )
        if given is None:
            return default_costs(self._findings)
        return arguments.vector(numbers(given, "costs"), "costs")

    def cost_path(self, costs: ArrayLike | None = None) -> pd.DataFrame:
        """The rule refitted at each cost (Figure 9), with its uncorrected welfare.

        Where units' costs differ, each of `costs` is their average and the differences stay. The
        default spans the estimates.
        """
        return cost_path(self._findings, self._costs(costs), self._data.labels)

    def _given_rule(self, rule: Any, scope: Any) -> Callable[[Problem], Fit]:
        """What a user's rule does in this problem at any cost."""
        if isinstance(rule, Results):
            if not np.array_equal(rule._data.units.y, self._data.units.y):
                raise DataError("That rule was fitted to different rows from these results.")
            if rule.method not in SIMPLE:
                return lambda problem: rule._fit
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
        """
        given = self._given_rule(rule, caller_scope(1))
        return implied_cost(self._findings, given, self._costs(costs))

    def plot_welfare(
        self,
        param: str | int = 0,
        values: ArrayLike | None = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw `welfare_curve`, marking the fit and, if it lies on the curve, the plug-in."""
        curve = self.welfare_curve(param, values, alpha)
        axis = curves.axis_of(self._findings, param, self.model.exog_names)
        marks = {"Fit": axis.fitted}
        if len(self.params) == 1 and self._problem.rule.has_plugin and self._findings.method.tunes:
            marks["Plug-in"] = self._findings.rival("plugin").fit.policy.params[0]
        return plots.welfare(ax, curve, marks, axis.label, self._unit, alpha)

    def plot_decisions(self, *others: Any, ax: "Axes | None" = None, **named: Any) -> "Figure":
        """Draw estimates against their noise, with each rule's boundary (Figures 6, 10).

        Without `others`, the boundaries are the fit's and the plug-in's.
        """
        if not others and not named and self._findings.rival("plugin") is not self._findings:
            others = ("plugin",)
        rules = {self.method: self._findings}
        rules |= {f"{k} 2" if k in rules else k: v for k, v in self._rivals(others, named).items()}
        fits = {label: findings.fit for label, findings in rules.items()}
        return plots.decisions(ax, self._problem, self._data.labels, fits)

    def plot_comparison(
        self, *others: Any, alpha: float = 0.05, ax: "Axes | None" = None, **named: Any
    ) -> "Figure":
        """Draw this rule's gain over each row of `compare`, with its interval."""
        return plots.gains(ax, self.compare(*others, alpha=alpha, **named), self._unit, alpha)

    def plot_cost_path(
        self,
        costs: ArrayLike | None = None,
        param: str | int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw `cost_path`: the parameter if there is one or `param` picks one, else the count."""
        names = self.model.exog_names
        param = 0 if param is None and len(names) == 1 else param
        name = None if param is None else names[arguments.position(param, names)]
        own = self._data.units.cost.mean()
        return plots.cost_path(ax, self.cost_path(costs), name, own, self._unit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results, with the columns that the model used, for `load`."""
        files.save(self, path)

    load = staticmethod(load)

    def __copy__(self) -> "Results":
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Results":
        """The copy shares the data and the user's functions, which nothing writes to."""
        figures = copy.deepcopy(self._findings.figures, memo)
        return Results(copy.copy(self.model), replace(self._findings, figures=figures))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._problem.rule.runs_foreign_code:  # which may be gone when the results are opened
            self.summary()
        return storage.reduced(self.model._saved._replace(findings=self._findings))

    def __repr__(self) -> str:
        return f"<Results of {self.method}: {self.n_selected:,} of {self.nobs:,} units selected>"

"""The one type of results, whatever chose the rule."""

import copy
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels import arguments, storage
from assuremodels.coefficients import Coefficients
from assuremodels.errors import DataError
from assuremodels.formula import caller_scope
from assuremodels.inference import comparison, curves
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.costs import cost_path, default_costs, implied_cost
from assuremodels.mixing import FittedPrior
from assuremodels.prediction import predict
from assuremodels.priors import Prior
from assuremodels.procedures.base import Fit, Problem
from assuremodels.procedures.methods import SIMPLE
from assuremodels.report import plots
from assuremodels.report.side_by_side import FOOTER
from assuremodels.report.summary import summarise
from assuremodels.report.tables import Report
from assuremodels.specification import Specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE_POINTS = 201


class Results(Coefficients):
    """A selection, the rule behind it, and what it pays.

    Where a method takes `others`, each is other results on the same rows, or a name: ``"npmle"``,
    ``"close-gauss"``, ``"close-npmle"``, ``"robbins"``, or a method of `Assure.fit`. A keyword
    gives one a label of your own.
    """

    default_model_infos: ClassVar[dict[str, Callable[[Any], str]]] = FOOTER  # for summary_col

    def __init__(self, model: Any, spec: Specification, analysis: Analysis) -> None:
        super().__init__(model, analysis)
        self._spec, self._fit = spec, analysis.fit

    @property
    def method(self) -> str:
        """What chose the rule. Where a constraint binds, a search's default is "stable"."""
        return self._analysis.method_used

    @property
    def selected(self) -> pd.Series:
        """Whether each row of the data is selected. A dropped row is not."""
        return self._spec.on_rows(self._fit.decision.selected, "selected")

    @property
    def thresholds(self) -> pd.Series:
        """Each row's threshold. A dropped row has none, nor does Robbins's rule."""
        return self._spec.on_rows(self._fit.decision.thresholds, "threshold")

    @property
    def n_selected(self) -> int:
        """The number of units selected."""
        return int(np.count_nonzero(self._fit.decision.selected))

    @property
    def shift(self) -> float:
        """What a constraint added to the cost, times weight / spend. It is not a shadow price."""
        return float(self._fit.shift)

    @property
    def welfare(self) -> float:
        """What the selection pays per unit, (2.2), corrected for being tuned on the same data."""
        return self._analysis.assessment.welfare

    @property
    def welfare_se(self) -> float:
        """The standard error of `welfare`."""
        return self._analysis.assessment.se(self._analysis.scorer())

    def welfare_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for `welfare`, within what the selection could possibly pay."""
        return self._analysis.interval(alpha)

    @property
    def welfare_insample(self) -> float:
        """The paper's figure, (2.6) at the fit. For a tuned rule it flatters."""
        return self._analysis.insample[0]

    @property
    def welfare_insample_se(self) -> float:
        """The paper's standard error: the summands' standard deviation over sqrt(n)."""
        return self._analysis.insample[1]

    def _prior(self) -> Prior:
        if self._fit.prior is None:
            raise AttributeError(f'"{self.method}" fits no prior. Use am.empirical_bayes for one.')
        return self._fit.prior

    @property
    def prior(self) -> FittedPrior:
        """An empirical Bayes rule's fitted prior."""
        sample, labels = self._spec.sample, self._spec.sample.labels
        return FittedPrior(
            self._prior(), sample.units, labels.covariates, labels.scale, labels.estimate
        )

    @property
    def posterior_mean(self) -> pd.Series:
        """Each row's posterior mean, for an empirical Bayes rule."""
        means = self._prior().posterior_mean(self._spec.sample.units)
        return self._spec.on_rows(means, "posterior_mean")

    @property
    def posterior_sd(self) -> pd.Series:
        """Each row's posterior standard deviation, for an empirical Bayes rule."""
        spreads = self._prior().posterior_sd(self._spec.sample.units)
        return self._spec.on_rows(spreads, "posterior_sd")

    def _rivals(self, others: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Analysis]:
        """The analysis behind each of `others`, under a label that no other row has."""
        listed = [o for item in others for o in (item if isinstance(item, list) else [item])]
        defaults = (comparison.FITTED, *comparison.DEFAULT_RIVALS, comparison.EVERYONE)
        rivals: dict[str, Analysis] = {}
        for given, other in [*((None, other) for other in listed), *named.items()]:
            if isinstance(other, str):
                rivals[given or other] = self._analysis.rival(other)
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
            comparison.check_comparable(self._spec.problem, other._spec.problem, label)
            rivals[label] = other._analysis
        return rivals

    def compare(self, *others: Any, alpha: float = 0.05, **named: Any) -> pd.DataFrame:
        """This rule beside "plugin", "naive", "p<0.05", "all" and any `others`.

        `gain` is this rule's welfare less the row's, paired by unit and corrected for tuning.
        Under a constraint every row meets it, and "all" is a lottery.
        """
        others = tuple(o for o in others if not isinstance(o, str) or o != comparison.EVERYONE)
        return comparison.compare(self._analysis, self._rivals(others, named), alpha)

    def summary(
        self, *others: Any, alpha: float = 0.05, title: str = "Selection Results", **named: Any
    ) -> Report:
        """The problem, the rule, its welfare and the comparison, as a statsmodels Summary."""
        table = self.compare(*others, alpha=alpha, **named)
        return summarise(self, self._spec, self._analysis, table, alpha, title)

    def predict(self, new: Any = None, which: str = "selected") -> pd.Series:
        """Apply the fitted rule, with its shift, to each row of `new`.

        Parameters
        ----------
        new
            A data frame or dict with the model's columns. A model made from unnamed arrays calls
            them ``y``, ``se``, ``cost``, ``x1`` and so on. By default, the fitted rows.
        which
            ``"selected"``; ``"threshold"``, which needs no estimate; or ``"posterior_mean"``. A row
            with a missing value is kept, unselected and without a threshold.
        """
        kinds = {"selected": "selected", "threshold": "thresholds"}
        kinds |= {"posterior_mean": "posterior_mean"} if self._fit.prior else {}
        if which not in kinds:
            raise ValueError(f"which={which!r} is unknown here. Use one of {list(kinds)}.")
        if new is None:
            return getattr(self, kinds[which])
        return predict(self._spec, self._fit, new, which, caller_scope(1))

    def to_frame(self, *others: Any, **named: Any) -> pd.DataFrame:
        """A row for each unit, with a column of decisions for each of `others`.

        `margin` is the distance past the threshold, on the selected side. `frequency` is the share
        of refits that select the unit. With `others`, `disagree` marks where any rule differs.
        """
        units, family, decision = (
            self._spec.sample.units,
            self._spec.problem.family,
            self._fit.decision,
        )
        refits = self._analysis.assessment.refits
        columns: dict[str, np.ndarray] = {
            "estimate": units.y,
            family.scale_column: units.scale,
            "cost": units.cost,
            "threshold": decision.thresholds,
            "margin": family.sign * (units.y - decision.thresholds),
            "selected": decision.selected,
            "frequency": decision.selected * 1.0 if refits is None else refits.frequency,
        }
        if self._fit.prior is not None:
            columns["posterior_mean"] = self._fit.prior.posterior_mean(units)
        theirs = {k: v.fit.decision.selected for k, v in self._rivals(others, named).items()}
        columns |= {f"selected_{label}": selected for label, selected in theirs.items()}
        if theirs:
            columns["disagree"] = np.any([s != decision.selected for s in theirs.values()], axis=0)
        series = {name: self._spec.on_rows(values, name).array for name, values in columns.items()}
        return pd.DataFrame(series, index=self._spec.sample.index)

    def welfare_curve(
        self, param: str | int = 0, values: ArrayLike | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Estimated welfare along one parameter, the others staying at the fit (Figures 5, 8).

        Each row scores a fixed rule, so none is corrected for tuning. The pointwise band is the
        paper's, and the simultaneous one holds for all rows at once. `near_best` marks the rules
        that the data cannot tell from the best of them.
        """
        params, rule = self._fit.params, self._analysis.local_rule
        if not len(params) or not np.isfinite(params).all():
            raise ValueError(
                "This rule has no finite parameters to vary. Fit am.assure for a curve."
            )
        index = arguments.position(param, self._spec.param_names)
        if values is None:
            points = rule.sweep(params, index, self._spec.sample.units, _CURVE_POINTS)
            fitted = rule.place(params, index)
            twin = np.abs(points - fitted) <= 1e-9 * np.ptp(points)  # the fit, up to rounding
            points = np.union1d(points[~twin], [fitted])
        else:
            points = arguments.vector(values, "values")
        return curves.welfare_curve(self._analysis, index, points, alpha)

    def _costs(self, given: ArrayLike | None) -> np.ndarray:
        if not self._analysis.procedure.adapts:
            raise ValueError("This rule is fixed. Ask a fitted one: fitted.implied_cost(rule).")
        if self._spec.sample.limit and self._spec.sample.limit[0] == "top":
            raise ValueError("Under top= the number selected is the same at every cost.")
        return default_costs(self._analysis) if given is None else arguments.vector(given, "costs")

    def cost_path(self, costs: ArrayLike | None = None) -> pd.DataFrame:
        """The rule refitted at each cost (Figure 9), with its uncorrected welfare.

        Where units' costs differ, each of `costs` is their average and the differences stay. The
        default spans the estimates.
        """
        return cost_path(self._analysis, self._costs(costs), self._spec.names)

    def _given_rule(self, rule: Any, scope: Any) -> Callable[[Problem], Fit]:
        """What a user's rule does in this problem at any cost."""
        if isinstance(rule, Results):
            if not np.array_equal(rule._spec.sample.units.y, self._spec.sample.units.y):
                raise DataError("That rule was fitted to different rows from these results.")
            if rule.method not in SIMPLE:
                return lambda problem: rule._fit
            rule = rule.method
        spec, method = self._spec.fixed_at(rule, scope)
        return lambda at: method.build(spec.problem.at_cost(at.units.cost), spec.rule).fit()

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
        return implied_cost(
            self._analysis, self._given_rule(rule, caller_scope(1)), self._costs(costs)
        )

    def plot_welfare(
        self,
        param: str | int = 0,
        values: ArrayLike | None = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw `welfare_curve`, marking the fit and, if it lies on the curve, the plug-in."""
        curve, rule = self.welfare_curve(param, values, alpha), self._spec.rule
        index = arguments.position(param, self._spec.param_names)
        marks = {"Fit": rule.place(self._fit.params, index)}
        if len(self.params) == 1 and rule.has_plugin and self._analysis.method.tunes:
            marks["Plug-in"] = self._analysis.rival("plugin").fit.params[0]
        label = rule.axis_label(self._spec.param_names, index)
        return plots.welfare(ax, curve, marks, label, self._spec, alpha)

    def plot_decisions(self, *others: Any, ax: "Axes | None" = None, **named: Any) -> "Figure":
        """Draw estimates against their noise, with each rule's boundary (Figures 6, 10).

        Without `others`, the boundaries are the fit's and the plug-in's.
        """
        others = others or ("plugin",) * (
            not named and self._analysis.rival("plugin") is not self._analysis
        )
        rules = {self.method: self._analysis}
        rules |= {f"{k} 2" if k in rules else k: v for k, v in self._rivals(others, named).items()}
        return plots.decisions(ax, self._spec, {k: v.fit.decision for k, v in rules.items()})

    def plot_comparison(
        self, *others: Any, alpha: float = 0.05, ax: "Axes | None" = None, **named: Any
    ) -> "Figure":
        """Draw this rule's gain over each row of `compare`, with its interval."""
        return plots.gains(ax, self.compare(*others, alpha=alpha, **named), self._spec, alpha)

    def plot_cost_path(
        self,
        costs: ArrayLike | None = None,
        param: str | int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw `cost_path`: the parameter if there is one or `param` picks one, else the count."""
        names = self._spec.param_names
        param = 0 if param is None and len(names) == 1 else param
        index = None if param is None else arguments.position(param, names)
        return plots.cost_path(ax, self.cost_path(costs), self._spec, index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results, with the columns that the model used, for `load`."""
        storage.save(self, path)

    load = staticmethod(storage.load)

    def __copy__(self) -> "Results":
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Results":
        """The copy shares the data and the user's functions, which nothing writes to."""
        old = self._analysis
        settings = old.seed, old.refits, old.n_jobs, copy.deepcopy(old.findings, memo)
        analysis = Analysis(old.problem, old.rule, old.method, *settings)
        return Results(copy.copy(self.model), self._spec, analysis)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._spec.rule.runs_foreign_code:  # which may be gone when the results are opened
            self.summary()
        state = self.model.__reduce__()[1][0] | storage.analysis_state(self._analysis)
        return storage.restore, (state,)

    def __repr__(self) -> str:
        return f"<Results of {self.method}: {self.n_selected:,} of {self.nobs:,} units selected>"

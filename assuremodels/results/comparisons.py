"""The part of results that sets the rule beside others."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from assuremodels._tools import arguments
from assuremodels.data import on_rows, read_later
from assuremodels.errors import DataError
from assuremodels.inference import comparison
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.comparison import Comparator
from assuremodels.inference.contents import summary_contents
from assuremodels.inference.remeasured import check_later
from assuremodels.inference.validation import validate
from assuremodels.procedures import simple_name
from assuremodels.report import plots
from assuremodels.report.axes import Axes, Figure, unit_name
from assuremodels.report.summary import summarise
from assuremodels.report.tables import Report
from assuremodels.results.posteriors import UnitPosteriors

_MOST_NAMES = 200  # in a plot: more would cover one another


class Comparisons(UnitPosteriors):
    """Tables and plots of several rules on the same units."""

    def _comparators(self, others: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Comparator]:
        """The rules that the user asked to compare with, each under a label that no other row has.

        `others` and `named` are the positional and keyword arguments of a method such as `compare`.
        A rule's name, or other results, becomes an `Analysis`. A list of decisions becomes a
        boolean for each unit.
        """
        listed = [o for item in others for o in (item if isinstance(item, list) else [item])]
        baselines = ("all", comparison.baseline_name(self._problem))
        listed = [o for o in listed if not isinstance(o, str) or o not in baselines]
        defaults = (comparison.FITTED, *comparison.DEFAULT_COMPARATORS, *baselines)
        comparators: dict[str, Comparator] = {}
        for given, other in [*((None, other) for other in listed), *named.items()]:
            if isinstance(other, str):
                other = simple_name(other) or other
                comparators[given or other] = self._analysis.comparator(other)
                if given in defaults:
                    raise ValueError(f"The label '{given}' is taken by a default row.")
                continue
            a_list = pd.api.types.is_list_like(other)
            if not given and (a_list or np.isscalar(other)):
                raise DataError(
                    "Give a list of decisions a label, as in compare(agency=chosen). For "
                    "thresholds, pass model.evaluate(thresholds)."
                )
            if not a_list and not isinstance(other, Comparisons):
                raise TypeError(
                    f"{given or 'An argument'} is taken for a rule to compare with, so it must be "
                    f"results, a name or a boolean for each row, not {type(other).__name__}."
                )
            label = stem = given or other.method
            taken = [*defaults, *comparators, *(o for o in listed if isinstance(o, str))]
            while label in taken or (not given and label in named):
                taken.append(label)
                label = f"{stem} {sum(name.startswith(stem) for name in set(taken)) + 1}"
            if not a_list:
                comparison.check_comparable(self._problem, other._problem, label)
            comparators[label] = self._data.decisions(other, label) if a_list else other._analysis
        return comparators

    def compare(self, *others: Any, alpha: float = 0.05, **named: Any) -> pd.DataFrame:
        """This rule beside "plugin", "naive", "p<0.05", "all" and any `others`.

        `gain` is this rule's welfare less the row's, paired by unit and corrected for tuning.
        Under a limit every row meets it, and "lottery" takes the place of "all". A list
        of decisions is scored as `score` does if it "used the estimates", and is held to no limit.

        Returns
        -------
        DataFrame
            A row for each rule: `n_selected`, `welfare` and `gain`, with standard errors, and the
            gain's interval.

        Examples
        --------
        >>> table = results.compare("auto", "p<0.01")
        >>> table = results.compare(agency=tracts["estimate"] > 0.4)
        """
        return comparison.compare(self._analysis, self._comparators(others, named), alpha)

    def validate(
        self, later: Any, *others: Any, data: Any = None, alpha: float = 0.05, **named: Any
    ) -> pd.DataFrame:
        """`compare`'s table, with each rule scored on a second measurement of the same units.

        Parameters
        ----------
        later
            The second measurement, in the units of the cost, so a rate for counts. It is a Series,
            which is matched by label; a value for each row; a column's name; or `Estimates`. Units
            without one are left out.
        data
            The frame that holds that column, if not the model's.

        Returns
        -------
        DataFrame
            As from `compare`.

        Examples
        --------
        >>> again = tracts["true_mean"]  # in real use, next year's estimates
        >>> table = results.validate(again, "auto")
        """
        if any(isinstance(other, pd.DataFrame) for other in others):
            raise TypeError("Give the frame by name, as in validate('y2', data=frame).")
        values, unmatched = read_later(self._data, later, data)
        check_later(
            self._problem, self._selection.selected, values, unmatched, self._data.check_noise
        )
        return validate(self._analysis, values, self._comparators(others, named), alpha)

    def summary(
        self,
        *others: Any,
        alpha: float = 0.05,
        title: str = "Selection Results",
        digits: int = 4,
        **named: Any,
    ) -> Report:
        """The problem, the rule, its welfare and the comparison, as a statsmodels Summary.

        Parameters
        ----------
        title
            The heading.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            It has `as_text`, `as_html`, `as_csv` and ``as_latex(caption, label, booktabs)``.

        Examples
        --------
        >>> latex = results.summary(digits=3).as_latex(caption="Tracts", booktabs=True)
        """
        contents = summary_contents(
            self._data, self._analysis, self._comparators(others, named), alpha
        )
        rows = dict(zip(self.model.exog_names, self._columns(alpha).T, strict=True))
        return summarise(contents, rows, title, arguments.digits(digits))

    def to_frame(self, *others: Any, **named: Any) -> pd.DataFrame:
        """A row for each unit, with a column of decisions for each of `others`.

        `margin` is the distance past the threshold, on the selected side. `refit_share` is the
        share of refits that select the unit, and not its chance of paying: see `posterior`. With
        `others`, `disagree` marks where any rule differs.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> frame = results.to_frame("plugin")
        >>> disputed = frame[frame["disagree"]]
        """
        units, family, selection = self._data.units, self._problem.family, self._selection
        refits = self._analysis.welfare.refits
        columns: dict[str, np.ndarray] = {
            "estimate": units.y,
            family.scale_column: units.stated,
            **({} if units.noise.stated is None else {"se_moderated": units.scale}),
            "cost": units.cost,
            "threshold": selection.thresholds,
            "margin": family.sign * (units.y - selection.thresholds),
            "selected": selection.selected,
            "refit_share": selection.selected * 1.0 if refits is None else refits.frequency,
        }
        if self._selection.policy.prior is not None:
            columns["posterior_mean"] = self._selection.policy.prior.posterior_mean(self._seen)
        theirs = {k: comparison.selected_by(v) for k, v in self._comparators(others, named).items()}
        columns |= {f"selected_{label}": selected for label, selected in theirs.items()}
        if theirs:
            columns["disagree"] = np.any([s != selection.selected for s in theirs.values()], axis=0)
        series = {name: self._data.on_rows(values, name).array for name, values in columns.items()}
        return pd.DataFrame(series, index=self._data.index)

    def plot_decisions(
        self, *others: Any, labels: Any = None, ax: Axes | None = None, **named: Any
    ) -> Figure:
        """Draw estimates against their noise, with each rule's boundary (Figures 6, 10).

        Without `others`, the boundaries are the fit's and the plug-in's.

        Parameters
        ----------
        labels
            Units to name: a list of labels in the data's index, or a boolean for each row. True
            names the selected ones.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = results.plot_decisions("naive", labels=[0, 1])
        """
        if not others and not named and self._analysis.comparator("plugin") is not self._analysis:
            others = ("plugin",)
        selections = {self.method: self._selection}
        for label, comparator in self._comparators(others, named).items():
            if not isinstance(comparator, Analysis):
                raise DataError(f"'{label}' is a list, which has no boundary. Give it as labels=.")
            selections[f"{label} 2" if label in selections else label] = comparator.selection
        return plots.decisions(
            ax, self._problem, self._data.labels, selections, self._named(labels)
        )

    def _named(self, labels: Any) -> dict[int, str]:
        """The names to print for the units that the user's `labels=` picks, by their positions."""
        index = self._data.index[self._data.used]
        if labels is None or isinstance(labels, bool):
            picked = self._selection.selected & bool(labels)
        elif np.ndim(labels) == 1 and pd.api.types.infer_dtype(labels) == "boolean":
            picked = on_rows(labels, "labels", self._data.index).to_numpy(bool)[self._data.used]
        else:
            labels = list(labels) if pd.api.types.is_list_like(labels) else [labels]
            if unknown := [label for label in labels if label not in index]:
                raise DataError(
                    f"{unknown[0]!r} labels no fitted row. labels= takes True, a boolean for each "
                    "row, or a list of labels from the data's index."
                )
            picked = index.isin(labels)
        if picked.sum() > _MOST_NAMES:
            raise ValueError(f"At most {_MOST_NAMES} units can be named. Give a list of labels.")
        return {int(k): unit_name(index[k]) for k in np.flatnonzero(picked)}

    def plot_comparison(
        self, *others: Any, alpha: float = 0.05, ax: Axes | None = None, **named: Any
    ) -> Figure:
        """Draw this rule's gain over each row of `compare`, with its interval.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = results.plot_comparison("auto")
        """
        return plots.gains(ax, self.compare(*others, alpha=alpha, **named), self._unit, alpha)

"""The part of results that sets the rule beside others."""

from typing import Any

import numpy as np
import pandas as pd

from assuremodels.inference import comparison
from assuremodels.inference.facts import gather
from assuremodels.inference.findings import Findings
from assuremodels.report import plots
from assuremodels.report.axes import Axes, Figure
from assuremodels.report.summary import summarise
from assuremodels.report.tables import Report
from assuremodels.results.posteriors import UnitPosteriors


class Comparisons(UnitPosteriors):
    """Tables and plots of several rules on the same units."""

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
            if not isinstance(other, Comparisons):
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
        facts = gather(self._data, self._findings, table, alpha)
        rows = dict(zip(self.model.exog_names, self._columns(alpha).T, strict=True))
        return summarise(facts, rows, title)

    def to_frame(self, *others: Any, **named: Any) -> pd.DataFrame:
        """A row for each unit, with a column of decisions for each of `others`.

        `margin` is the distance past the threshold, on the selected side. `refit_share` is the
        share of refits that select the unit, and not its chance of paying: see `posterior`. With
        `others`, `disagree` marks where any rule differs.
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
            "refit_share": fit.selected * 1.0 if refits is None else refits.frequency,
        }
        if self._fit.policy.prior is not None:
            columns["posterior_mean"] = self._fit.policy.prior.posterior_mean(self._seen)
        theirs = {k: v.fit.selected for k, v in self._rivals(others, named).items()}
        columns |= {f"selected_{label}": selected for label, selected in theirs.items()}
        if theirs:
            columns["disagree"] = np.any([s != fit.selected for s in theirs.values()], axis=0)
        series = {name: self._data.on_rows(values, name).array for name, values in columns.items()}
        return pd.DataFrame(series, index=self._data.index)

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

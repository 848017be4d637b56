"""The part of results that says how sure we are of each unit."""

from __future__ import annotations

import pandas as pd

from assuremodels._tools import arguments
from assuremodels.data import Units
from assuremodels.inference.mistakes import mistakes
from assuremodels.inference.posterior import posterior_table, robust_table
from assuremodels.priors import Prior
from assuremodels.report.axes import Axes, Figure
from assuremodels.report.prior import FittedPrior
from assuremodels.report.units import plot_units
from assuremodels.results.choice import Choice


class UnitPosteriors(Choice):
    """A rule's own prior, and the posterior that serves every rule."""

    def _prior(self) -> Prior:
        """The prior from which the rule was derived. A rule without one raises AttributeError."""
        if self._selection.policy.prior is None:
            raise AttributeError(f'"{self.method}" fits no prior. Use am.empirical_bayes for one.')
        return self._selection.policy.prior

    @property
    def _seen(self) -> Units:
        """The fitted units as the rule's prior reads them: adjusted, if their noise is shared."""
        return self._selection.policy.seen(self._data.units)

    @property
    def prior(self) -> FittedPrior:
        """An empirical Bayes rule's fitted prior."""
        return FittedPrior(self._prior(), self._seen, self._data.labels)

    @property
    def posterior_mean(self) -> pd.Series:
        """Each row's posterior mean, for an empirical Bayes rule."""
        return self._data.on_rows(self._prior().posterior_mean(self._seen), "posterior_mean")

    @property
    def posterior_sd(self) -> pd.Series:
        """Each row's posterior standard deviation, for an empirical Bayes rule."""
        return self._data.on_rows(self._prior().posterior_sd(self._seen), "posterior_sd")

    def posterior(self, alpha: float = 0.05, robust: bool = False) -> pd.DataFrame:
        """How sure we are of each unit. It comes from the prior of ``auto()``, whatever was fitted.

        Parameters
        ----------
        alpha
            Intervals cover 1 - alpha of the true values, on average over units and not for each.
        robust
            True gives `mean`, `lower` and `upper` of Armstrong, Kolesar and Plagborg-Moller (2022),
            whose average coverage needs no prior to be right.

        Returns
        -------
        DataFrame
            Each row's `mean` free of the winner's curse, with its `sd`, `lower` and `upper`;
            `prob_pays`, that its true mean is on the paying side of cost; and its `rank` from 1
            for the best, with `rank_lower` and `rank_upper`. Under ``by=``, ranks are within
            groups. A row without an estimate has the prior's figures, and no rank.

        Examples
        --------
        >>> best = results.posterior(alpha=0.1).nsmallest(5, "rank")
        """
        table = robust_table if robust else posterior_table
        return table(self._data, self._analysis, arguments.level(alpha))

    @property
    def mistakes(self) -> float:
        """The expected share of selected units that do not pay their cost: 0 if there are none."""
        return mistakes(self._analysis)[0]

    def plot_units(self, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw the units of `posterior` in order, with their intervals and the selection.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = results.plot_units(alpha=0.1)
        """
        table = self.posterior(alpha).assign(selected=self.selected.array)[self._data.used]
        return plot_units(ax, table, self._problem, self._unit, alpha)

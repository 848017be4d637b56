"""Fitted priors as users see them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import Floats, Labels, Units
from assuremodels.priors import LEAST_SPREAD, Prior, has_covariates
from assuremodels.report.axes import Axes, Figure, axes, finish
from assuremodels.report.tables import WIDTH, Report, ReportTable

_STREAM = 2025  # joins the seed, so that draws differ from any data that the user made with it
_MAX_ROWS = 30  # the most rows of a printed table; a longer one loses its middle
_MAX_LABEL = 50  # characters of a covariate's name that leave room for its coefficient
# The bottom of a log axis: one unit in a million. A prior's tails would fall without end.
_LEAST_SHARE = 1e-6
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"color": "black"},
    "dashes": {"color": "black", "ls": "--", "lw": 1},
    "joined": {"color": "black", "marker": "o", "ms": 4},
    "stems": {"color": "black", "marker": "o", "ms": 4, "ls": ""},
    "faint": {"color": "0.6", "ls": "--"},
    "scatter": {"color": "0.6", "marker": ".", "ms": 3, "ls": ""},
}


class FittedPrior:
    """A fitted distribution of the units' means, which can be printed and plotted.

    Beyond `coef`, `nobs` and `llf`, the attributes depend on the prior.

    Attributes
    ----------
    tau2, estimator
        A normal prior's variance, and the name of its estimator.
    strength
        A gamma prior's rate, or a beta prior's alpha + beta.
    support, weights
        The NPMLE's atoms in increasing order, and their positive probabilities. With covariates
        they are the atoms of a unit whose regression value is `centre`. Under CLOSE they are in
        prior standard deviations from the prior mean.
    gap
        How far the NPMLE's `mean_loglik` can be below the greatest on its grid.
    slope, log_variance, exponent
        Parametric CLOSE has mean x'coef + slope sigma and variance exp(log_variance) times
        sigma^exponent.
    knots, means, variances
        Nonparametric CLOSE's values of log sigma, and at each what is added to x'coef and the
        variance.
    counts, frequencies
        The table behind Robbins's estimate.

    Examples
    --------
    >>> atoms, chances = prior.support, prior.weights
    """

    def __init__(self, prior: Prior, units: Units, labels: Labels) -> None:
        self._prior, self._units, self._labels = prior, units, labels
        self._numbers = prior.numbers(units)

    def __getattr__(self, name: str) -> Any:
        """One of the figures that this kind of prior reports, such as `tau2`. Arrays are copied."""
        numbers = self.__dict__.get("_numbers", {})  # absent while a pickle is being loaded
        if name not in numbers:
            raise AttributeError(f"This prior has no {name!r}. It has {['coef', *numbers]}.")
        value = numbers[name]
        return value.copy() if isinstance(value, np.ndarray) else value

    def __dir__(self) -> list[str]:
        """The attributes for tab completion: this prior's figures, and `llf` only if it has one."""
        absent = set() if "llf" in self._numbers else {"llf", "mean_loglik"}
        return list({*super().__dir__(), *self._numbers} - absent)

    @property
    def coef(self) -> pd.Series:
        """The covariates' coefficients in the prior mean."""
        coef = self._prior.coef
        return pd.Series(coef, index=self._labels.covariates[: len(coef)], name="coef", copy=True)

    @property
    def nobs(self) -> int:
        """The number of units used."""
        return len(self._units)

    @property
    def llf(self) -> float:
        """The total log marginal likelihood, with all constants."""
        return float(self.__getattr__("llf"))

    @property
    def mean_loglik(self) -> float:
        """The log marginal likelihood per unit."""
        return self.llf / self.nobs

    def draw(self, seed: int = 0) -> Floats:
        """A mean for each unit used, drawn from the prior: the truth for `simulate`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> means = prior.draw(seed=1)
        """
        rng, prior = np.random.default_rng([seed, _STREAM]), self._prior.distribution(self._units)
        return np.where(prior.std() > 2 * LEAST_SPREAD, prior.rvs(random_state=rng), prior.mean())

    def _parts(self) -> tuple[str, list[ReportTable]]:
        """What the text and HTML displays share: a description, and tables of figures.

        The tables are of the coefficients, if there are covariates, and of the atoms, if there are
        any.
        """
        text = f"{self._prior.describe(self._labels)} Fitted to {self.nobs:,} units"
        if "llf" in self._numbers:
            text += f", with a mean log-likelihood of {self.mean_loglik:.4g}"
        tables = []
        if has_covariates(self._units.x) and len(self._prior.coef):
            tables.append(_table(["", "coef"], list(self.coef.index), self._prior.coef))
        if "support" in self._numbers:
            tables.append(_table(["support", "weight"], _distinct(self.support), self.weights))
        return text + ".", tables

    def __repr__(self) -> str:
        text, tables = self._parts()
        return "\n\n".join(
            [textwrap.fill(text, WIDTH, break_on_hyphens=False), *map(_narrow, tables)]
        )

    def _repr_html_(self) -> str:
        text, tables = self._parts()
        return Report("", tables, [text]).as_html()

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the prior over the estimates, on `ax` or in a new figure, and return the figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = prior.plot()
        """
        ax, (marks, xlabel, ylabel) = axes(ax), self._prior.picture(self._units, self._labels)
        for style, x, y, label in marks:
            if style == "stems":
                ax.vlines(x, 0, y, color="black", linewidth=1)
            if style == "bars":
                ax.stairs(y, x, fill=True, color="0.8", label=label)
            else:
                ax.plot(x, y, label=label, **_STYLES[style])
        style, _, shares, _ = marks[0]
        if style == "scatter":  # against the standard errors
            ax.set_xscale("log")
        if style != "bars":
            return finish(ax, xlabel, ylabel)
        ax.set_ylim(bottom=max(ax.get_ylim()[0], _LEAST_SHARE) if ax.get_yscale() == "log" else 0)
        hidden = round(1 - float(shares.sum()), 12)
        note = f"{100 * hidden:.2g}% of estimates are out of view" if hidden > 0 else None
        return finish(ax, xlabel, ylabel, note)


def _distinct(values: Floats) -> list[str]:
    """A prior's atoms as aligned text, to four significant digits or as many as tell them apart."""
    for digits in range(4, np.finfo(float).precision):
        texts = [f"{value:#.{digits}g}" for value in values]
        if len(set(texts)) == len(texts):
            break
    width = max(map(len, [*texts, "support"]))
    return [text.rjust(width) for text in texts]


def _table(header: list[str], labels: Sequence[str], values: Floats) -> ReportTable:
    """A table of `labels` and `values`. Long labels are cut, and a long list loses its middle."""
    labels = [t if len(t) <= _MAX_LABEL else t[: _MAX_LABEL - 3] + "..." for t in labels]
    rows = [[name, f"{value:#.4g}"] for name, value in zip(labels, values, strict=True)]
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS // 2 : -_MAX_ROWS // 2] = [[f"... {len(rows) - _MAX_ROWS} more", ""]]
    return ReportTable(rows, header)


def _narrow(table: ReportTable) -> str:
    """A table of two columns as compact text, which is not stretched to a report's width."""
    width = max(len(name) for name, _ in [table.head, *table.body])
    rows = (f"{name:<{width}}{value:>12}".rstrip() for name, value in table.body)
    return "\n".join([f"{table.head[0]:>{width}}{table.head[1]:>12}", *rows])

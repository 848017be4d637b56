"""Fitted priors as users see them, and the NPMLE of a mixing distribution from arrays."""

import textwrap
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels.errors import DataError
from assuremodels.families import get_family
from assuremodels.formula import from_arrays
from assuremodels.priors import PRIORS, LinearPrior, Prior
from assuremodels.priors.base import GaussianPrior
from assuremodels.priors.close import ClosePrior
from assuremodels.priors.close_parametric import ParametricClosePrior
from assuremodels.priors.npmle.prior import MixturePrior
from assuremodels.priors.robbins import RobbinsPrior
from assuremodels.priors.sample import all_equal, has_covariates
from assuremodels.report import prior_plot
from assuremodels.units import Floats, Ints, Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ANY_COST = 0.5  # the NPMLE reads no cost, and every family accepts this one
_STREAM = 2025  # keeps draws apart from any data that the user made with the same seed
_WIDTH = 78
_MAX_ROWS = 30  # of a printed table; a longer one loses its middle
_MAX_LABEL = 50  # characters of a covariate's name that leave room for its coefficient
_INTERNAL = ("family", "coef", "base", "stray", "fallback", "nobs")
_CURVE_POINTS = 400  # along a plotted curve
_AVERAGED_UNITS = 200  # whose priors stand for all in a plot
_SCATTERED_UNITS = 5000  # more would hide one another
_PLOT_TAIL = 0.02  # a plot reaches past these tails by half their distance, and leaves out the rest
_MIN_BINS, _MAX_BINS = 10, 60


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
    """

    def __init__(
        self, prior: Prior, units: Units, covariates: Sequence[str], scale: str, estimate: str
    ) -> None:
        self._prior, self._units = prior, units
        self._covariates, self._scale, self._estimate = list(covariates), scale, estimate

    def _numbers(self) -> dict[str, Any]:
        prior = self.__dict__.get("_prior")  # absent while a pickle is being loaded
        parts = [part for part in (getattr(prior, "base", None), prior) if part is not None]
        numbers = {
            field.name: getattr(part, field.name) for part in parts for field in fields(part)
        }
        return {name: value for name, value in numbers.items() if name not in _INTERNAL}

    def __getattr__(self, name: str) -> Any:
        numbers = self._numbers()
        if name not in numbers:
            raise AttributeError(f"This prior has no {name!r}. It has {['coef', *numbers]}.")
        value = numbers[name]
        return value.copy() if isinstance(value, np.ndarray) else value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._numbers()]

    @property
    def coef(self) -> pd.Series:
        """The covariates' coefficients in the prior mean."""
        coef = self._prior.coef
        return pd.Series(coef, index=self._covariates[: len(coef)], name="coef", copy=True)

    @property
    def nobs(self) -> int:
        """The number of units used."""
        return len(self._units)

    @property
    def llf(self) -> float:
        """The total log marginal likelihood, with all constants."""
        if isinstance(self._prior, LinearPrior):
            return float(self._prior.log_marginal(self._units).sum())
        return float(self.__getattr__("llf"))

    @property
    def mean_loglik(self) -> float:
        """The log marginal likelihood per unit."""
        return self.llf / self.nobs

    def draw(self, seed: int = 0) -> Floats:
        """A mean for each unit used, drawn from the prior: the truth for `simulate`."""
        return self._prior.draw(np.random.default_rng([seed, _STREAM]), self._units)

    def __repr__(self) -> str:
        prior = self._prior
        text = f"{prior.describe(self._covariates, self._scale)} Fitted to {self.nobs:,} units"
        if hasattr(self, "llf"):
            text += f", with a mean log-likelihood of {self.mean_loglik:.4g}"
        parts = [textwrap.fill(text + ".", _WIDTH, break_on_hyphens=False)]
        if has_covariates(self._units.x):
            parts.append(_table("", "coef", self._covariates, prior.coef))
        if isinstance(prior, MixturePrior):
            parts.append(_table("support", "weight", _distinct(prior.support), prior.weights))
        return "\n\n".join(parts)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the prior over the estimates, on `ax` or in a new figure, and return the figure."""
        prior, units = self._prior, self._units
        if isinstance(prior, RobbinsPrior):
            seen = Units.of(prior.counts, np.full(len(prior.counts), prior.exposure))
            means, raw = prior.posterior_mean(seen), prior.family.estimate(seen)
            return prior_plot.by_count(ax, prior.counts, means, raw, self._estimate)
        if isinstance(prior, ClosePrior | ParametricClosePrior) and not all_equal(units.scale):
            return self._plot_by_scale(prior, ax)

        estimates, label = prior.family.estimate(units), self._estimate
        if np.any(prior.family.exposure(units.scale) != 1):
            label = f"{label} / {self._scale}"
        if isinstance(prior, MixturePrior):
            estimates = prior.observations(units).atoms(estimates)
            if prior.base is not None:
                closed = isinstance(prior.base, ClosePrior)
                label += ", standardised" if closed else ", adjusted for the covariates"
        edges, shares = _histogram(estimates)
        if isinstance(prior, MixturePrior):
            return prior_plot.atoms(ax, edges, shares, prior.support, prior.weights, label)
        assert isinstance(prior, LinearPrior)
        some = units.take(_evenly(prior.mean(units), _AVERAGED_UNITS))
        points, half = np.linspace(edges[0], edges[-1], _CURVE_POINTS), (edges[1] - edges[0]) / 2
        low, high = (prior.cdf(some, points[:, None] + side) for side in (-half, half))
        return prior_plot.curve(ax, edges, shares, points, (high - low).mean(axis=1), label)

    def _plot_by_scale(self, prior: GaussianPrior, ax: "Axes | None") -> "Figure":
        """The prior of a unit with average covariates, at each standard error."""
        average = self._units.x.mean(axis=0)
        some = self._units.take(_evenly(self._units.scale, _SCATTERED_UNITS))
        adjusted = some.y - (some.x - average) @ prior.coef
        scales = np.geomspace(some.scale[0], some.scale[-1], _CURVE_POINTS)
        typical = replace(Units.of(scales, scales), x=np.tile(average, (_CURVE_POINTS, 1)))
        label = self._estimate + (", adjusted for the covariates" * has_covariates(self._units.x))
        band = scales, prior.mean(typical), np.sqrt(prior.variance(typical))
        return prior_plot.by_scale(ax, (some.scale, adjusted), band, self._scale, label)


def _evenly(values: Floats, count: int) -> Ints:
    """At most `count` rows, evenly spaced in the order of `values`."""
    return np.argsort(values)[np.linspace(0, len(values) - 1, min(count, len(values)), dtype=int)]


def _histogram(values: Floats) -> tuple[Floats, Floats]:
    """Equal bins that leave out far outliers, and the share of all the values in each."""
    low = np.quantile(values, _PLOT_TAIL, method="higher")
    high = np.quantile(values, 1 - _PLOT_TAIL, method="lower")
    margin = (high - low) / 2 or np.inf
    shown = values[(values >= low - margin) & (values <= high + margin)]
    counts, edges = np.histogram(shown, int(np.clip(np.sqrt(len(values)), _MIN_BINS, _MAX_BINS)))
    return edges, counts / len(values)


def _distinct(values: Floats) -> list[str]:
    """Four significant digits, or as many more as tell the values apart."""
    for digits in range(4, np.finfo(float).precision):
        texts = [f"{value:#.{digits}g}" for value in values]
        if len(set(texts)) == len(texts):
            break
    width = max(map(len, [*texts, "support"]))
    return [text.rjust(width) for text in texts]


def _table(left: str, right: str, labels: Sequence[str], values: Floats) -> str:
    labels = [
        name if len(name) <= _MAX_LABEL else name[: _MAX_LABEL - 3] + "..." for name in labels
    ]
    width = max(map(len, [left, *labels]))
    rows = [f"{name:<{width}}{value:>#12.4g}" for name, value in zip(labels, values, strict=True)]
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS // 2 : -_MAX_ROWS // 2] = [f"... {len(rows) - _MAX_ROWS} more"]
    return "\n".join([f"{left:>{width}}{right:>12}", *rows])


def _named_exposure(exposure: Any, y: Any) -> Any:
    """A plain array as a Series on the rows of `y`, so that messages do not call it se."""
    if not isinstance(exposure, list | tuple | np.ndarray) or getattr(exposure, "ndim", 1) != 1:
        return exposure
    aligned = isinstance(y, pd.Series) and len(y) == len(exposure)
    return pd.Series(exposure, index=y.index if aligned else None, name="exposure")


def npmle(
    y: ArrayLike,
    se: ArrayLike | None = None,
    grid: int | ArrayLike | None = None,
    *,
    exposure: ArrayLike | None = None,
    family: str = "gaussian",
    check_noise: bool = True,
) -> FittedPrior:
    """The nonparametric maximum likelihood estimate of the distribution of the means.

    Parameters
    ----------
    y
        The estimates, or the counts. Rows with a missing value are dropped.
    se
        The estimates' standard errors.
    grid
        Where atoms may lie: an array of points, or a number of equally spaced ones from the least
        estimate to the greatest. The default has at most 400, placed near the estimates and as
        finely as their standard errors call for.
    exposure
        For counts, each unit's exposure (1 by default) or number of trials.
    family
        ``"gaussian"``, ``"poisson"`` or ``"binomial"``.
    check_noise
        As for `assure`.

    Returns
    -------
    FittedPrior
        With `support`, `weights`, `llf`, `mean_loglik`, `nobs`, and a `gap` of at most 1e-6.

    Raises
    ------
    DataError
        If the data cannot be used.
    ConvergenceError
        If the solver does not reach that gap.
    """
    chosen = get_family(family)
    counted = np.isfinite(chosen.mean_range[0])
    if counted and se is not None:
        raise DataError(f"Counts have no se. Give the {chosen.scale_name} as exposure=.")
    if not counted and exposure is not None:
        raise DataError('exposure= is for counts. Give se=, or family="poisson" or "binomial".')
    if not counted and se is None:
        raise DataError("npmle needs the estimates' standard errors: give se=.")
    if exposure is None and np.isfinite(chosen.mean_range[1]):
        raise DataError(f"npmle needs the {chosen.scale_name}: give exposure=.")
    scale = se if exposure is None else _named_exposure(exposure, y)
    sample = from_arrays(
        y, scale, family=chosen, term="shrink", cost=_ANY_COST, check_noise=check_noise
    )
    units, labels = sample.units, sample.labels
    prior = PRIORS[chosen.name, "shrink", "npmle"](chosen, units, None, grid=grid)
    return FittedPrior(prior, units, labels.covariates, labels.scale, labels.estimate)

"""The distribution of the true variances behind estimated ones, and each unit's expected sigma.

It is a mixture of narrow inverse gammas, fitted by maximum likelihood. The single inverse gamma of
limma (Smyth 2004) can neither follow two groups of units nor leave a few outlying ones alone. Its
harmonic mean also understates the noise, which a prior for the means then takes for signal.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, each_distinct, mean_log

# Each component's degrees of freedom, and the gap between components in log variance. The gap is
# under one and a half of a component's standard deviations, so that they overlap smoothly.
_NARROW, _SPACING = 24.0, 0.4
_MOST_DF = 1e4  # the degrees of freedom of a component that is as good as a point
_STEPS = 100  # iterations of EM: stopping short of convergence leaves a smoother mixture
# The steps, in log variance and in log df, of the lattice on which units are binned and
# interpolated, so that the work on components does not grow with the number of units.
_LATTICE = (0.1, 0.25)
_FARTHEST = 30.0  # log standard errors are clipped this far from the median, to bound the lattice
_FEWEST_FOR_TREND = 10  # with fewer units, variances get no trend in the sample size
_SLOPES = (-3.0, 3.0)  # the range for the slope of log variance on log(df + 1); a mean's is -1


class VarianceMixture(NamedTuple):
    """A prior for the true variances sigma^2: a mixture of inverse gammas around a trend.

    The trend is `size`^2 (df + 1)^`slope`. In component k, which has the probability `weights[k]`,
    sigma^2 over the trend is exp(`levels[k]`) d0 / chi2(d0), with d0 = `prior_df[k]`.
    """

    size: float
    slope: float
    levels: Floats
    prior_df: Floats
    weights: Floats

    @classmethod
    def of(cls, se: Floats, df: Floats) -> "VarianceMixture":
        """The mixture fitted to standard errors `se` that have `df` degrees of freedom.

        It is a prior for the true variances, by which each noisy standard error is then shrunk
        towards the others. The trend is a regression of log variances on log(df + 1). The
        components lie on a grid that covers the variances about that trend, and their weights are
        fitted by EM on binned units.
        """
        slope, sizes = 0.0, np.log1p(df)
        if len(df) >= _FEWEST_FOR_TREND and np.ptp(sizes) > 1e-9:
            sizes -= sizes.mean()
            logs = 2 * np.log(se) - each_distinct(mean_log, df / 2)
            slope = float(np.clip(sizes @ logs / (sizes @ sizes), *_SLOPES))
        size, none = float(np.median(se * np.exp(-slope / 2 * np.log1p(df)))), np.zeros(0)
        places = cls(size, slope, none, none, none)._places(se, df)
        logs = places[0] * _LATTICE[0]
        least = min(np.min(logs + 2 * np.log(len(df)) / df), 0.0)
        levels = _SPACING * np.arange(least // _SPACING, logs.max() / _SPACING + 1)
        # One more component is nearly a point, so that equal variances are pooled outright.
        medians = each_distinct(lambda d: np.log(special.chdtri(d, 0.5) / d), df)
        prior_dfs = np.append(0 * levels + _NARROW, np.clip(df.sum(), _NARROW, _MOST_DF))
        levels = np.append(levels, np.median(logs - medians))
        weights = np.append(np.ones(len(levels) - 1), len(levels))
        mixture = cls(size, slope, levels, prior_dfs, weights / weights.sum())

        cells = np.rint(places).astype(np.intp)
        low, width = cells.min(axis=1, keepdims=True), np.ptp(cells[1]) + 1
        counts = np.bincount((cells[0] - low[0]) * width + cells[1] - low[1])
        taken = np.flatnonzero(counts)
        chances = mixture._chances(*(np.divmod(taken, width) + low) * np.c_[[*_LATTICE]])
        counts, weights = counts[taken], np.ones(len(levels))
        for _ in range(_STEPS):  # with one more unit, spread evenly, so that no weight vanishes
            totals = weights * (counts / (chances @ weights) @ chances) + 1 / len(levels)
            weights = totals / mixture.weights
        return mixture._replace(weights=totals / totals.sum())

    def __call__(self, se: Floats, df: Floats) -> Floats:
        """The moderated standard errors E[sigma | se], for each row of `se`.

        Rules read these in place of the noisy estimates `se`, which have `df` degrees of freedom.
        The log of their ratio to `se` is computed on a lattice, and interpolated bilinearly.
        """
        across, up = self._places(se, df)
        column, row = (np.floor(place).astype(np.intp) for place in (across, up))
        across, up = across - column, up - row
        logs, sizes = (np.arange(c.min(), c.max() + 2) for c in (column, row))
        table = self._log_ratio(logs[:, None] * _LATTICE[0], sizes * _LATTICE[1]).ravel()
        at, steps = column * len(sizes) + (row - sizes[0] - logs[0] * len(sizes)), np.diff(table)
        left, right = (table[k:].take(at) + up * steps[k:].take(at) for k in (0, len(sizes)))
        return se * np.exp(left + across * (right - left))

    def _places(self, se: Floats, df: Floats) -> tuple[Floats, Floats]:
        """Each unit's coordinates on the lattice, in steps: detrended log variance, and log df.

        The *lattice* is a grid on which units are binned for fitting and interpolated afterwards,
        so that the work does not grow with their number. The trend is that of variances in df.
        """
        logs = np.log(se) - (np.log(self.size) + self.slope / 2 * np.log1p(df))
        logs = np.clip(logs, -_FARTHEST, _FARTHEST, out=logs)
        return logs * (2 / _LATTICE[0]), np.log(df) / _LATTICE[1]

    def _chances(self, logs: Floats, log_df: Floats) -> Floats:
        """The posterior probability of each component, along a new last axis.

        The components are the inverse gammas of the prior for true variances, with d0 degrees of
        freedom. Both EM and the shrinking of standard errors need these. `logs` are the logs of
        estimated variances over their trend. Within a component, such a variance over exp(level)
        has the distribution F(df, d0).
        """
        df, d0 = np.exp(log_df)[..., None], self.prior_df
        ratio = logs[..., None] - self.levels + np.log(df / d0)
        density = df * ratio - (df + d0) * np.log1p(np.exp(ratio))
        return special.softmax(
            density / 2 - special.betaln(df / 2, d0 / 2) + np.log(self.weights), -1
        )

    def _log_ratio(self, logs: Floats, log_df: Floats) -> Floats:
        """log(E[sigma | se] / se), at the detrended log variances `logs` and at `log_df`.

        This is the factor by which an estimated standard error is shrunk towards the others. Each
        component's posterior is an inverse gamma. Its mean of sigma needs a ratio of gamma
        functions, which the root of d0 + df - 1.5 replaces to within 0.02%.
        """
        df, d0 = np.exp(log_df)[..., None], self.prior_df
        squares = (d0 * np.exp(self.levels - logs[..., None]) + df) / (d0 + df - 1.5)
        return np.log(np.sum(self._chances(logs, log_df) * np.sqrt(squares), axis=-1))

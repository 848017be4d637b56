"""The distribution of true variances behind estimated ones, and each unit's expected sigma.

It is a mixture of narrow inverse gammas, fitted by maximum likelihood. limma's single one can
neither follow two groups of units nor leave a few wild ones alone, and its harmonic mean
understates the noise, which a prior for the means then takes for signal.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, each_distinct, mean_log

_NARROW, _SPACING = 24.0, 0.4  # the components' degrees of freedom, and their gaps in logs
_MOST_DF = 1e4  # as good as infinite
_STEPS = 100  # of EM, which is smoother for stopping short
_LATTICE = (0.1, 0.25)  # in log variance and log df: units are interpolated on it
_FARTHEST = 30.0  # in logs from the median: beyond it a standard error is taken as it is
_FEWEST_FOR_TREND = 10  # units
_SLOPES = (-3.0, 3.0)  # of log variance on log size, where a mean's is -1


class VarianceMixture(NamedTuple):
    """sigma^2 / (size^2 (df + 1)^slope) is exp(level) d0 / chi2(d0), for a random component."""

    size: float
    slope: float
    levels: Floats
    prior_df: Floats
    weights: Floats

    @classmethod
    def of(cls, se: Floats, df: Floats) -> "VarianceMixture":
        """The mixture that these standard errors suggest."""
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
        """E[sigma | se], for each row of `se`."""
        across, up = self._places(se, df)
        column, row = (np.floor(place).astype(np.intp) for place in (across, up))
        across, up = across - column, up - row
        logs, sizes = (np.arange(c.min(), c.max() + 2) for c in (column, row))
        table = self._log_ratio(logs[:, None] * _LATTICE[0], sizes * _LATTICE[1]).ravel()
        at, steps = column * len(sizes) + (row - sizes[0] - logs[0] * len(sizes)), np.diff(table)
        left, right = (table[k:].take(at) + up * steps[k:].take(at) for k in (0, len(sizes)))
        return se * np.exp(left + across * (right - left))

    def _places(self, se: Floats, df: Floats) -> tuple[Floats, Floats]:
        logs = np.log(se) - (np.log(self.size) + self.slope / 2 * np.log1p(df))
        logs = np.clip(logs, -_FARTHEST, _FARTHEST, out=logs)
        return logs * (2 / _LATTICE[0]), np.log(df) / _LATTICE[1]

    def _chances(self, logs: Floats, log_df: Floats) -> Floats:
        """The posterior probability of each component, along a last axis. The ratios are F."""
        df, d0 = np.exp(log_df)[..., None], self.prior_df
        ratio = logs[..., None] - self.levels + np.log(df / d0)
        density = df * ratio - (df + d0) * np.log1p(np.exp(ratio))
        return special.softmax(
            density / 2 - special.betaln(df / 2, d0 / 2) + np.log(self.weights), -1
        )

    def _log_ratio(self, logs: Floats, log_df: Floats) -> Floats:
        """log(E[sigma | se] / se). The Gamma functions' ratio is within 0.02% of its stand-in."""
        df, d0 = np.exp(log_df)[..., None], self.prior_df
        squares = (d0 * np.exp(self.levels - logs[..., None]) + df) / (d0 + df - 1.5)
        return np.log(np.sum(self._chances(logs, log_df) * np.sqrt(squares), axis=-1))

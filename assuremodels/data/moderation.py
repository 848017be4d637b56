"""Moderate estimated variances: shrink them toward their common value, as limma does.

The method is that of Smyth (2004), section 6.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import special

from assuremodels.data.units import Floats

_LEAST = 1e-5  # of the median variance: limma's stand-in for zero, which has no logarithm
_LOG_DF_RANGE = (-40.0, 40.0)  # brackets any half of the prior's degrees of freedom
# A unit's first degrees of freedom get no weight: on real rows, variances on so few gave selections
# no better than the pooled variance did.
_UNTRUSTED_DF = 10.0
_ROUNDING = 1e-12  # a mean ratio of variances below this is zero but for rounding


def variance_prior(
    variances: Floats, df: Floats | float, multiplier: Floats | float = 1.0
) -> tuple[float, float]:
    """d0 and s0^2 of the prior sigma^2 ~ multiplier s0^2 d0 / chi2(d0), by moments of log s^2.

    Units' estimated variances s^2, each on `df` degrees of freedom, are shrunk toward this prior
    (Smyth 2004): s0^2 is their typical value, and d0 its weight in degrees of freedom. d0 is
    infinite if the variances differ by no more than chance. Variances that are missing or have no
    degrees of freedom are ignored; if none is positive, s0^2 is 0.
    """
    ratio, half = np.broadcast_arrays(variances / multiplier, np.divide(df, 2))
    known = np.isfinite(ratio) & (half > 0)
    ratio, half = ratio[known], half[known]
    if len(ratio) < 2 or not ratio.any():
        return np.inf, float(ratio.sum())
    ratio = np.maximum(ratio, _LEAST * (np.median(ratio) or ratio.mean()))
    logs = np.log(ratio) - each_distinct(mean_log, half)
    excess = logs.var(ddof=1) - each_distinct(lambda h: special.polygamma(1, h), half).mean()
    if excess <= np.exp(_LOG_DF_RANGE[0] + 1):
        return np.inf, float(ratio.mean())
    root = scipy.optimize.brentq(lambda t: special.polygamma(1, np.exp(t)) - excess, *_LOG_DF_RANGE)
    return float(2 * np.exp(root)), float(np.exp(logs.mean() + mean_log(np.exp(root))))


def moderate(
    variances: Floats, df: Floats | float, prior_df: float, prior_variance: Floats | float
) -> Floats:
    """The moderated variances (d0 s0^2 + df s^2) / (d0 + df), where s^2 are the `variances`.

    This shrinks each unit's noisy estimate of its variance toward the value common to all (Smyth
    2004). d0 is `prior_df`, and s0^2 is `prior_variance`, which includes any multiplier. A variance
    with no degrees of freedom may be missing.
    """
    with np.errstate(divide="ignore"):
        own = 1 / (1 + np.divide(prior_df, df))
    return own * np.where(own > 0, variances, 0.0) + (1 - own) * prior_variance


def each_distinct(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """`function(values)`, computed once for each distinct value.

    This speeds up slow elementwise functions of values, such as degrees of freedom, that mostly
    repeat.
    """
    codes, distinct = pd.factorize(values)
    return function(distinct)[codes]


class Moderator(NamedTuple):
    """Moderates the variances of units whose rows may not be normal.

    limma would misread the ties and heavy tails of such rows. So the target, `pooled`, comes from
    an arithmetic mean of the variances, and a unit's first few degrees of freedom get no weight.
    `prior_df` is limma's d0.
    """

    prior_df: float
    pooled: Floats

    @classmethod
    def of(cls, variances: Floats, df: Floats, design: Floats) -> "Moderator":
        """Fit the target and the strength with which units' estimated `variances` are shrunk.

        A variance from a unit's few rows, on `df` degrees of freedom, is too noisy to use alone.
        Its target is a multiple of `design`, the variance that pooled figures predict for the unit.
        That multiple is their ratio's mean, weighted by `df`, or 1 if the mean is zero.
        """
        ratio = float(df @ (variances / design) / df.sum()) if df.any() else 0.0
        prior_df = max(variance_prior(variances, df, design)[0], _UNTRUSTED_DF)
        return cls(prior_df, design * (ratio if ratio > _ROUNDING else 1.0))

    def __call__(self, variances: Floats, df: Floats) -> Floats:
        """Shrink the units' estimated `variances` toward the pooled ones, to steady them.

        A unit's own variance counts for its degrees of freedom `df` beyond `_UNTRUSTED_DF`, so one
        on fewer is replaced by the pooled variance.
        """
        return moderate(variances, (df - _UNTRUSTED_DF).clip(0), self.prior_df, self.pooled)


def mean_log(half: Floats) -> Floats:
    """E log(chi2(d) / d) at d = 2 * `half`: the bias of log s^2 on d degrees of freedom."""
    return special.digamma(half) - np.log(half)

"""Doubt about a trend where it is carried far beyond the units that showed it.

A few very noisy units, or a few far out in a covariate, say little of the trend's value at their
own place. There the trend may hold, or their means may be ordinary ones. The two are averaged by
the likelihood of the units that lie at least so far out.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from assuremodels.data import Floats
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.variables import Binned

# The prior odds against a trend are the fourth power of its distance over the first of these, and
# at most the second. The distance is in its standard deviations over the units, weighted by their
# information.
_FAR, _MOST_ODDS = 10.0, 3.0
_ORDINARY = 0.4  # if it fails, the standard deviation of the share of it that is left


def doubted(curve: Curve, binned: Binned, added: Floats, scores: Floats, known: Floats) -> Curve:
    """The curve, given each unit's score in its centre and its information, which is `known`.

    `added` is what the prior's shape adds to the centre at each knot.
    """
    mass, whole = binned.totals(known), curve.values + added
    trend = whole - mass @ whole / mass.sum()
    if not (variance := mass @ trend**2 / mass.sum()) > 0:
        return curve
    lower = np.cumsum(mass) < mass.sum() / 2

    def beyond(values: Floats) -> Floats:
        return np.where(lower, np.cumsum(values), np.cumsum(values[::-1])[::-1])

    # The log-likelihood is quadratic in the share of the trend that is left. At 0 it has the
    # slope `pull`, and lies `loss` below its value at 1.
    information = beyond(mass * trend**2)
    pull = beyond(binned.totals(scores) * trend) + information
    loss, left = pull - information / 2, 1 / (_ORDINARY**-2 + information)
    evidence = (left * pull**2 + np.log(left / _ORDINARY**2)) / 2 - loss
    odds = np.clip((trend**2 / variance / _FAR**2) ** 2, 1e-18, _MOST_ODDS)
    fails, lost = special.expit(np.log(odds) + evidence), 1 - left * pull
    variances = curve.variances * (1 - fails) + fails * trend**2 * (left + (1 - fails) * lost**2)
    return replace(curve, values=curve.values - fails * lost * trend, variances=variances)

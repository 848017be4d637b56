"""Doubt about a trend where it is carried far beyond the units that showed it.

A few very noisy units, or a few far out in a covariate, say little of the trend's value at their
own place. There the trend may hold, or their means may be ordinary ones. The two are averaged by
the likelihood of the units that lie at least so far out.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from assuremodels.data import Floats
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.variables import Binned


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
    loss, left = pull - information / 2, 1 / (constants.SHARE_LEFT**-2 + information)
    evidence = (left * pull**2 + np.log(left / constants.SHARE_LEFT**2)) / 2 - loss
    odds = np.clip(
        (trend**2 / variance / constants.FAR**2) ** 2, 1e-18, constants.MOST_FAILURE_ODDS
    )
    fails, lost = special.expit(np.log(odds) + evidence), 1 - left * pull
    variances = curve.variances * (1 - fails) + fails * trend**2 * (left + (1 - fails) * lost**2)
    return replace(curve, values=curve.values - fails * lost * trend, variances=variances)

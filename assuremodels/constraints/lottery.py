"""The lottery that a rule under several limits is compared with. It ignores the estimates."""

from collections.abc import Sequence

import numpy as np
import scipy

from assuremodels.constraints.limits import Limit
from assuremodels.data import Bools, Floats, Ints


def lottery_chances(
    limits: Sequence[Limit], group: Ints, eligible: Bools, cheapest: Bools
) -> Floats:
    """Each unit's chance in a lottery that takes as many as the limits allow, on average.

    The `eligible` units have the same chance, except where their group's limits ask for more or
    less. If a floor of average units would overspend, the lottery is mixed with the `cheapest`
    selection that meets the limits, just until it no longer does.
    """
    count = np.maximum(np.bincount(group, eligible), 1)
    least, most = np.zeros(len(count)), np.ones(len(count))
    for limit in (each for each in limits if each.grouped):
        least = np.maximum(least, limit.least / count)
        most = np.minimum(most, limit.most / np.maximum(limit.used(eligible), np.finfo(float).eps))

    def chances(level: float) -> Floats:
        return np.maximum(np.minimum(level, most), least)[group] * eligible

    def room(level: float) -> float:
        totals = (each for each in limits if each.ceiling and not each.grouped)
        return min((1 - k.used(chances(level))[0] / k.most[0] for k in totals), default=1.0)

    level = (
        1.0
        if room(1.0) >= 0
        else scipy.optimize.brentq(room, 0, 1, xtol=1e-15)
        if room(0.0) > 0
        else 0.0
    )
    needed = max((k.least[0] for k in limits if not k.grouped), default=0.0)
    found, share = chances(level), 0.0
    if (short := needed - found.sum()) > 0:  # a floor on all units, which a budget held back
        found = found + short * (eligible - found) / max(np.sum(eligible - found), short)
    for limit in limits:
        over, saved = limit.used(found) - limit.most, limit.used(found - cheapest)
        share = max(
            share,
            np.max(np.divide(over, saved, out=0 * over.clip(0), where=(over > 0) & (saved > 0))),
        )
    return found + min(share, 1.0) * (cheapest - found)

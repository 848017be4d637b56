"""Normal estimates whose standard errors move with them within the groups of `by=`.

A proportion's standard error is computed from that proportion. Among arms of one size it then ranks
them just as their noise does, and a rule that reads it selects on noise that (2.5) does not correct
for. So rules read each group's pooled standard error, and welfare uses the stated one.
"""

from dataclasses import replace

import numpy as np

from assuremodels.data import Floats, Units

_CLEAR = 3.0  # the t-statistic of that correlation above which standard errors are pooled
_ALIKE = 0.1  # the s.d. of log standard errors within groups under which pooling loses little
_ROUNDING = 1e-7  # the s.d. under which they are equal already


def _group_means(values: Floats, units: Units) -> Floats:
    """The mean of `values` over each unit's group."""
    group = units.group
    return (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


def follow_estimates(units: Units) -> bool:
    """Whether standard errors are significantly correlated with the estimates within groups.

    If so, a rule could read a unit's noise from its standard error, and they must be pooled.
    Without a common control, the true means may be the cause of the correlation. It then counts
    only where the standard errors barely vary, so that pooling them loses little.
    """
    with np.errstate(all="ignore"):  # estimates that are equal within groups have no correlation
        logs = np.log(units.stated)
        logs -= _group_means(logs, units)
        freedom = len(units) - units.group.max() - 1
        widest = _ALIKE if units.noise.control is None else np.inf
        if freedom <= 2 or not _ROUNDING < np.sqrt(logs @ logs / freedom) < widest:
            return False
        y = (units.y - _group_means(units.y, units)) / _group_means(units.stated, units)
        square = (logs @ y) ** 2 / (logs @ logs) / (y @ y)
    return bool(square * (freedom - 1) > _CLEAR**2 * (1 - square))


def pooled_in_groups(units: Units) -> Units:
    """The units with each group's root mean square standard error as the scale that rules read.

    A rule then cannot read a unit's noise from its standard error. The stated ones are kept for
    estimating welfare.
    """
    scale = np.sqrt(_group_means(units.stated**2, units))
    return replace(units.with_noise(stated=units.stated), scale=scale)

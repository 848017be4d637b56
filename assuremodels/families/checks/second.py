"""Whether a second measurement of the units is independent of the first one's noise.

An independent measurement cannot predict that noise, even if it is the true mean itself. So it
leaves all of the noise unexplained, and equals the first estimate only as often as chance allows.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from assuremodels.data import Floats, Units
from assuremodels.errors import DataError
from assuremodels.families.base import Family
from assuremodels.families.checks.residuals import NoisyValues, residual, standard
from assuremodels.families.checks.sample import denominators, independent_rows, tie_chance

_LEVEL = 1e-4  # the significance level of each of the three tests
# A root mean square gap, in standard errors, that means a copy. A real one is 1 or more.
_COPY = 0.1
_SAME = 0.02  # a gap, in standard errors, that saving one value with fewer digits could leave
_TIED = 0.1  # the share of estimates that may tie because they come from counts, unrecognised
_EXAMINED = 100  # the number of tied estimates that are searched for simple fractions
# The share of the noise's variance that must be left. A measurement in which the first has the
# weight w leaves 1 - w, or less.
_UNEXPLAINED = 0.85


def check_independent(units: Units, family: Family, later: Floats, noise: bool) -> None:
    """Refuse a `later` measurement that repeats the noise in the fitted estimates.

    Validating a selection on it would repeat the winner's curse. It may be a copy of the estimates,
    a copy for some units, or a running total that includes the first sample. The last test relies
    on the stated noise, so it runs only if `noise`, the user's ``check_noise``, is True.
    """
    first, rows = NoisyValues.of(units, family), np.flatnonzero(np.isfinite(later))
    if kept := units.noise.rows:
        # With skewed rows, the standard error that rules use moves with the estimate's noise.
        first = replace(first, scale=kept.pooled**0.5, size=(kept.variance / kept.pooled) ** 0.5)
    random = rows[first.size[rows] > 0]  # a count of none, for one, says nothing by recurring
    y = first.take(random)
    gaps = np.abs(later[random] - y.value) / (y.scale * y.size)
    tied, chance, least = gaps < _SAME, tie_chance(y), 0.0
    if not family.discrete and len(random):
        # Means of whole numbers, and percentages, lie on a grid that is each unit's own.
        some = y.take(np.flatnonzero(tied | (gaps == gaps.min()))[:_EXAMINED])
        size = np.abs(y.value).max()
        steps = np.max([w / denominators(some.value / w, size / w) for w in (1, 100)], axis=0)
        least, chance = max(chance.mean(), _TIED), tie_chance(replace(some, step=steps))
    if np.prod(chance) < _LEVEL and np.sqrt(np.mean(gaps**2)) < _COPY:
        raise DataError(
            "later is the fitted estimates themselves. It must be a second measurement."
        )
    each = min(np.mean(chance.clip(least)) + _SAME, 1) if tied.any() else 1.0
    if special.bdtrc(tied.sum() - 1, len(tied), each) < _LEVEL:
        raise DataError(
            f"later equals the fitted estimate in {tied.mean():.0%} of the units, such as those at "
            f"{', '.join(f'{v:.4g}' for v in y.value[tied][:3])}, so it repeats their luck. "
            "Leave NaN for units that were not measured again."
        )
    y = first.take(rows := independent_rows(units, rows))
    line = np.column_stack([np.ones(len(rows)), standard(later[rows])])
    centred = replace(y, value=y.value - np.median(y.value))
    if noise and np.ptp(y.value) and (fit := residual(centred, line, _UNEXPLAINED)).chance < _LEVEL:
        raise DataError(
            f"later predicts the fitted estimates' noise: it leaves {fit.ratio:.0%} of its "
            "variance, where an independent measurement leaves all of it. So later includes the "
            "first sample, as a running total does, and repeats its luck. Compute it from the new "
            "observations alone. If the noise is overstated instead, fit with check_noise=False."
        )

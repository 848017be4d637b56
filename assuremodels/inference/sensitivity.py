"""What the same selection pays if the noise is greater than was stated.

By Tweedie's formula, what a posterior takes off an estimate is proportional to the noise's
variance. By Stein's identity so is the rest of the winner's curse.
"""

import numpy as np
import pandas as pd
import scipy

from assuremodels.data import Floats
from assuremodels.inference.analysis import Analysis

_BEYOND_BELIEF = 10.0  # times the stated noise, as the summary says in words


def _further_curse(analysis: Analysis, factor: float) -> Floats:
    """What each unit's estimated payoff loses at `factor` times the noise."""
    averages, own = analysis.averages, analysis.welfare
    ratios = averages.family.curse_ratio(averages.units, factor)
    return (ratios - 1) * (averages.payoffs * own.selected - own.summands)


def sensitivity(analysis: Analysis, factors: Floats) -> pd.DataFrame:
    """A row for each factor by which the true standard errors exceed the stated ones."""
    if factors.min() <= 0:
        raise ValueError(
            "factors must be positive: 1.25 makes each standard error a quarter larger."
        )
    averages, own, rows = analysis.averages, analysis.welfare, []
    for factor in factors:
        lost = _further_curse(analysis, factor)
        value = np.clip(own.value - averages.mean(lost), *averages.possible(own.selected))
        rows.append((value, np.sqrt((factor * own.se) ** 2 + averages.variance(lost))))
    return pd.DataFrame(rows, pd.Index(factors, name="factor"), ["welfare", "welfare_se"])


def break_even(analysis: Analysis, against: float) -> float:
    """The factor at which welfare falls to `against`: 1 if it is no higher, or infinity."""

    def surplus(square: float) -> float:  # a straight line, but for binomial counts
        lost = analysis.averages.mean(_further_curse(analysis, square**0.5))
        return analysis.welfare.value - lost - against

    if analysis.welfare.value <= against:
        return 1.0
    if surplus(_BEYOND_BELIEF**2) > 0:
        return np.inf
    return scipy.optimize.brentq(surplus, 1, _BEYOND_BELIEF**2, xtol=1e-4) ** 0.5

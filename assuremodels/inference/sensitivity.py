"""What the same selection pays if the noise is greater than was stated.

By Tweedie's formula, what a posterior takes off an estimate is proportional to the noise's
variance. By Stein's identity so is the rest of the winner's curse.
"""

import numpy as np
import pandas as pd
import scipy

from assuremodels.data import Floats
from assuremodels.inference.findings import Findings

_BEYOND_BELIEF = 10.0  # times the stated noise, as the summary says in words


def _further_curse(findings: Findings, factor: float) -> Floats:
    """What each unit's estimated payoff loses at `factor` times the noise."""
    scorer, own = findings.scorer, findings.welfare
    ratios = scorer.family.curse_ratio(scorer.units, factor)
    return (ratios - 1) * (scorer.payoffs * own.selected - own.summands)


def sensitivity(findings: Findings, factors: Floats) -> pd.DataFrame:
    """A row for each factor by which the true standard errors exceed the stated ones."""
    if factors.min() <= 0:
        raise ValueError(
            "factors must be positive: 1.25 makes each standard error a quarter larger."
        )
    scorer, own, rows = findings.scorer, findings.welfare, []
    for factor in factors:
        lost = _further_curse(findings, factor)
        value = np.clip(own.value - scorer.mean(lost), *scorer.possible(own.selected))
        rows.append((value, np.sqrt((factor * own.se) ** 2 + scorer.variance(lost))))
    return pd.DataFrame(rows, pd.Index(factors, name="factor"), ["welfare", "welfare_se"])


def break_even(findings: Findings, against: float) -> float:
    """The factor at which welfare falls to `against`: 1 if it is no higher, or infinity."""

    def surplus(square: float) -> float:  # a straight line, but for binomial counts
        lost = findings.scorer.mean(_further_curse(findings, square**0.5))
        return findings.welfare.value - lost - against

    if findings.welfare.value <= against:
        return 1.0
    if surplus(_BEYOND_BELIEF**2) > 0:
        return np.inf
    return scipy.optimize.brentq(surplus, 1, _BEYOND_BELIEF**2, xtol=1e-4) ** 0.5

"""What the same selection pays if the noise is greater than was stated.

By Stein's identity, the winner's curse of a fixed rule is proportional to the noise's variance.
What tuning adds to it is measured by refits, and so at the true noise already.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from assuremodels.data import Floats
from assuremodels.inference.findings import Findings
from assuremodels.inference.implied import Selection
from assuremodels.inference.welfare import WelfareEstimate

_BEYOND_BELIEF = 10.0  # times the stated noise, as the summary says in words


class _Curse:
    """The selection's welfare if estimates were true, less tuning's part, and what is taken off."""

    def __init__(self, findings: Findings) -> None:
        self.scorer, self.own, selected = findings.scorer(), findings.welfare, findings.fit.selected
        summands = self.scorer.payoffs * selected
        face = self.scorer.mean(summands) + self.scorer.known(selected) - self.own.flattery
        self.whole, self.by_unit = face - self.own.value, summands - self.own.summands

    def _ratios(self, factor: float) -> Floats | float:
        return self.scorer.family.curse_ratio(self.scorer.units, factor)

    def welfare(self, factor: float) -> float:
        """Before it is kept within what is possible."""
        beyond = self.scorer.mean((self._ratios(factor) - factor**2) * self.by_unit)
        return self.own.value - (factor**2 - 1) * self.whole - beyond

    def under(self, factor: float) -> WelfareEstimate:
        own, ratio = self.own, factor**2
        return replace(
            own,
            value=float(np.clip(self.welfare(factor), *self.scorer.possible(own.selected))),
            summands=own.summands - (self._ratios(factor) - 1) * self.by_unit,
            drift=ratio * own.drift,
            mismatch=ratio**2 * own.mismatch,
        )


def sensitivity(findings: Findings, factors: Floats) -> pd.DataFrame:
    """A row for each factor by which the true standard errors exceed the stated ones."""
    if factors.min() <= 0:
        raise ValueError(
            "factors must be positive: 1.25 makes each standard error a quarter larger."
        )
    scorer, own = findings.scorer(), findings.welfare.selection
    least = scorer.implied.variance(own, Selection.regardless(0 * own.selected)) ** 0.5
    estimates = zip(factors, map(_Curse(findings).under, factors), strict=True)
    rows = [(each.value, max(each.se(scorer), factor * least)) for factor, each in estimates]
    return pd.DataFrame(rows, pd.Index(factors, name="factor"), ["welfare", "welfare_se"])


def break_even(findings: Findings, against: float) -> float:
    """The factor at which welfare falls to `against`: 1 if it is no higher, or infinity."""
    curse = _Curse(findings)
    if curse.own.value <= against:
        return 1.0
    if curse.welfare(_BEYOND_BELIEF) > against:
        return np.inf

    def surplus(square: float) -> float:  # a straight line, but for binomial counts
        return curse.welfare(square**0.5) - against

    return scipy.optimize.brentq(surplus, 1, _BEYOND_BELIEF**2, xtol=1e-4) ** 0.5

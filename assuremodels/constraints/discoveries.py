"""`fdr=`: a ceiling on the expected share of selected units that do not pay.

It raises no cost. It shuts out the units that are least likely to pay, and the other limits then
choose among the rest. A unit's *risk* is its posterior chance of not paying, and its *score* is the
normal quantile of its chance of paying.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy import special

from assuremodels.constraints.limits import Limit
from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.errors import FormulaError

_MARGIN = 1e-6  # in scores: keeps a unit that sets the cutoff from lying exactly on it


class Discoveries(Limit):
    """The false discovery rate of all selected units together is at most `rate`."""

    name, counts = "fdr", False

    @classmethod
    def read(cls, units: Units, amount: float | None, grouped: bool) -> Self:
        """The limit for `fdr=amount`, which is on all units whether or not they have groups."""
        if amount is None or not 0 < amount < 1:
            raise FormulaError(
                "fdr= must be one number between 0 and 1: fdr=0.1 lets a tenth of the selected "
                "units be expected not to pay."
            )
        return cls(units, amount, False, False)

    @property
    def rate(self) -> float:
        """The greatest share of mistakes that is allowed."""
        return float(self.bounds[0])

    def met_by(self, selected: Bools, risks: Floats, weights: Floats | None) -> bool:
        """Whether the selected units' mean risk, under the sample `weights`, is within the rate."""
        excess = (risks - self.rate) * (1 if weights is None else weights)
        return bool(excess[selected].sum() <= 0)

    def cutoff(
        self,
        scores: Floats,
        risks: Floats,
        weights: Floats | None,
        selected_at: Callable[[float], Bools],
        floors: bool,
    ) -> float:
        """About the lowest cutoff for the scores at which the limit is met, by bisection.

        Under `floors`, risky units stay in however high the cutoff is, and safe ones make up for
        them. So the search starts where the units above the cutoff make up for most, and returns
        that cutoff even if it does not meet the limit.
        """
        levels = np.unique(scores)[::-1]
        # With no unit to go by, a new one passes if its own risk is within the rate.
        strictest = max(levels[0] + _MARGIN, -special.ndtri(self.rate))
        cutoffs = np.append(strictest, (levels[1:] + levels[:-1]) / 2)
        good, bad = 0, len(cutoffs)
        if floors:
            excess = np.bincount(np.searchsorted(-levels, -scores), risks - self.rate)
            good = int(np.argmin(np.append(0.0, np.cumsum(excess[:-1]))))
        while bad - good > 1:
            middle = (good + bad) // 2
            met = self.met_by(selected_at(cutoffs[middle]), risks, weights)
            good, bad = (middle, bad) if met else (good, middle)
        return float(cutoffs[good])

    def admitting(self, scores: Floats) -> float:
        """The cutoff that these scores pass, as does any unit whose own risk is within the rate."""
        return float(scores.min(initial=-special.ndtri(self.rate))) - _MARGIN

    def describe(self, selected: Bools, labels: Labels) -> str:
        """The rate, in words."""
        return f"at most {100 * self.rate:.4g}% of selected units expected not to pay"

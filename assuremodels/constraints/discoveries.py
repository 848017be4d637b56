"""`fdr=`: a ceiling on the expected share of selected units that do not pay.

It stands beside any other limit. It raises no cost: it shuts out the riskiest units, and the other
limit then chooses among the rest.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from assuremodels.data import SETTING, Bools, Floats, Units
from assuremodels.errors import FormulaError

_MARGIN = 1e-6  # in normal scores


@dataclass(frozen=True)
class Discoveries:
    """`risks` are the units' chances of not paying, and sample weights count in their mean."""

    rate: float

    options: ClassVar = {"fdr": SETTING}

    @classmethod
    def among(cls, settings: Mapping[str, float], units: Units) -> "Discoveries | None":
        """The ceiling that these options ask for, if they do."""
        if "fdr" in units.options or not 0 < settings.get("fdr", 0.5) < 1:
            raise FormulaError(
                "fdr= must be one number between 0 and 1: fdr=0.1 lets a tenth of the selected "
                "units be expected not to pay."
            )
        return cls(settings["fdr"]) if "fdr" in settings else None

    def met_by(self, selected: Bools, risks: Floats, weights: Floats | None) -> bool:
        excess = (risks - self.rate) * (1 if weights is None else weights)
        return bool(excess[selected].sum() <= 0)

    def cutoff(self, scores: Floats, met: Callable[[float], bool]) -> float:
        """About the lowest bar at which it is `met`, for the normal `scores` of paying."""
        levels = np.unique(scores)[::-1]
        # With no unit to go by, a new one passes if its own risk is within the ceiling.
        first = max(levels[0] + _MARGIN, -special.ndtri(self.rate))
        bars = np.append(first, (levels[1:] + levels[:-1]) / 2)
        good, bad = 0, len(bars)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if met(bars[middle]) else (good, middle)
        return float(bars[good])

    def admitting(self, scores: Floats) -> float:
        """The bar that units with these scores pass, as does any whose own risk is low enough."""
        return float(scores.min(initial=-special.ndtri(self.rate))) - _MARGIN

    def describe(self) -> str:
        return f"at most {100 * self.rate:.4g}% of selected units expected not to pay"

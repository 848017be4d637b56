"""`among`: the best of some given thresholds, or of their mixtures (Example 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from assuremodels.families import Family
from assuremodels.families.terms import Terms
from assuremodels.records import record
from assuremodels.rules.base import Extra, Guide, Maximiser, Names
from assuremodels.rules.simplex import SimplexRule
from assuremodels.search.objective import Optimum, best_of
from assuremodels.search.surface import Surface
from assuremodels.units import Floats, Units


@dataclass(frozen=True)
class _Enumeration:
    """The search of a finite class: its starts are all of it."""

    surface: Surface

    def maximise(self, terms: Terms, starts: list[Floats]) -> Optimum:
        return best_of([self.surface.at(terms, start) for start in starts])


@record("rule.among")
@dataclass(frozen=True, eq=False)
class AmongRule(SimplexRule):
    """A weighted mean of the candidates; unless `convex`, one of them has all the weight."""

    convex: bool

    @classmethod
    def build(cls, family: Family, term: str, units: Units, **options: Any) -> "AmongRule":
        return cls(family, units.candidates.shape[1], options.get("convex", False))

    def param_names(self, names: Names) -> list[str]:
        return list(names.candidates)

    def describe(self, params: Floats, names: Names) -> str:
        if params.max() == 1:
            return names.candidates[int(np.argmax(params))]
        return self.mixture_text(params, [f"({text})" for text in names.candidates])

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        mixed = np.flatnonzero(params)
        with np.errstate(invalid="ignore"):  # a mixture of "always" and "never" is never
            mixture = np.dot(units.candidates[:, mixed], params[mixed])
            mixture = mixture + extra * self.family.exposure(units.scale)
        return np.where(np.isnan(mixture), np.inf, mixture)

    def surplus(self, params: Floats, units: Units) -> Floats:
        return (units.y - self.thresholds(params, units)) / self.family.exposure(units.scale)

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return super().starts(units, guide) if self.convex else self.corners()

    def sweep(self, params: Floats, index: int, units: Units, points: int) -> Floats:
        return np.linspace(0.0, 1.0, points) if self.convex else np.arange(float(self.size))

    def place(self, params: Floats, index: int) -> float:
        return float(params[index] if self.convex else np.argmax(params))

    def axis_label(self, labels: list[str], index: int) -> str:
        numbered = "; ".join(f"{k}: {label}" for k, label in enumerate(labels))
        return super().axis_label(labels, index) if self.convex else f"Candidate ({numbered})"

    def moved(self, params: Floats, index: int, value: float) -> Floats:
        """Without mixing, the value is the position of the one candidate that is used."""
        if self.convex:
            return super().moved(params, index, value)
        if value not in range(self.size):
            raise ValueError(f"The candidates are numbered from 0 to {self.size - 1}.")
        return np.eye(self.size)[int(value)]

    def search_on(self, surface: Surface) -> Maximiser:
        return surface if self.convex else _Enumeration(surface)

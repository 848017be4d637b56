"""`among`: the best of some given thresholds, or of their mixtures (Example 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family
from assuremodels.rules.base import Axis, Extra, Guide
from assuremodels.rules.simplex import SimplexRule


@dataclass(frozen=True, eq=False)
class AmongRule(SimplexRule):
    """A weighted mean of thresholds that the user gave, the *candidates*.

    Unless `convex`, one candidate has all the weight.
    """

    convex: bool

    name = "among"

    @property
    def climbs(self) -> bool:  # type: ignore[override]
        """Whether the search may leave its starts: only if mixtures of candidates are allowed."""
        return self.convex

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> "AmongRule":
        """The class with a weight for each of the units' candidates, mixed if ``convex=True``.

        The *candidates* are columns of thresholds that the user gave, among which the fit chooses.
        """
        return cls(family, units.candidates.shape[1], options.get("convex", False))

    def param_names(self, labels: Labels) -> list[str]:
        return list(labels.candidates)

    def describe(self, params: Floats, labels: Labels) -> str:
        """The chosen candidate's expression, or the weighted sum of several, for the summary."""
        if params.max() == 1:
            return labels.candidates[int(np.argmax(params))]
        return self.mixture_text(params, [f"({text})" for text in labels.candidates])

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """The candidates' mean with the weights `params`, shifted by the rise `extra` in cost.

        The *candidates* are columns of thresholds that the user gave, and `extra` is how a limit on
        selection is enforced. Candidates without weight are skipped, since they may be infinite.
        """
        mixed = np.flatnonzero(params)
        with np.errstate(invalid="ignore"):  # a mixture of "always" and "never" is never
            mixture = np.dot(units.candidates[:, mixed], params[mixed])
            mixture = mixture + extra * self.family.exposure(units.scale)
        return np.where(np.isnan(mixture), np.inf, mixture)

    def surplus(self, params: Floats, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold: (Y - delta) / exposure.

        Under a limit on selection, units are ranked by it. Y is the observation and delta the
        threshold.
        """
        return (units.y - self.thresholds(params, units)) / self.family.exposure(units.scale)

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """Each candidate alone and, if mixtures are allowed, their equal mixture.

        These are the points from which the search for the best rule starts. The *candidates* are
        thresholds that the user gave, so `guide`, a fitted prior, is not needed.
        """
        return super().starts(units, guide) if self.convex else self.corners()

    def axis(self, params: Floats, index: int, units: Units, names: list[str]) -> Axis:
        """The axis of a welfare curve: one candidate's weight or, without mixing, which is used.

        A *welfare curve* plots estimated welfare along a path of rules, and the *candidates* are
        thresholds that the user gave.
        """
        if self.convex:
            return super().axis(params, index, units, names)

        def moved(value: float) -> Floats:
            """The weights that use only the candidate numbered `value`, for a welfare curve."""
            if value not in range(self.size):
                raise ValueError(f"The candidates are numbered from 0 to {self.size - 1}.")
            return np.eye(self.size)[int(value)]

        label = f"Candidate ({'; '.join(f'{k}: {name}' for k, name in enumerate(names))})"
        return Axis(label, float(np.argmax(params)), np.arange(float(self.size)), moved)

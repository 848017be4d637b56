"""Classes whose parameters are weights that sum to one."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.rules.base import POINTS, Axis, Bounds, Extra, Guide, RuleClass


@dataclass(frozen=True, eq=False)
class SimplexRule(RuleClass):
    """Weights on `size` things. Each coordinate of a point is a share of the weight still left."""

    size: int

    takes_bounds = False

    def params_at(self, point: Floats) -> Floats:
        left = np.concatenate([[1.0], np.cumprod(1 - point)])
        return left * np.append(point, 1.0)

    def role(self, labels: Labels) -> str:
        return "Weight"

    def estimable(self, count: int) -> Bools:
        return np.zeros(count, dtype=bool)

    def region(self, units: Units) -> Bounds:
        return np.zeros(self.size - 1), np.ones(self.size - 1)

    def axis(self, params: Floats, index: int, units: Units, names: list[str]) -> Axis:
        """The other weights keep their proportions, or share equally if they were all zero."""
        chosen = np.arange(self.size) == index
        rest = params * ~chosen if params[~chosen].any() else ~chosen * 1.0

        def moved(value: float) -> Floats:
            if not 0 <= value <= 1:
                raise ValueError(f"A weight lies between 0 and 1, and {value:g} does not.")
            return np.where(chosen, value, rest * (1 - value) / (rest.sum() or 1.0))

        label = f"Weight of {names[index]}"
        return Axis(label, float(params[index]), np.linspace(0, 1, POINTS), moved)

    @staticmethod
    def mixture_text(params: Floats, labels: list[str]) -> str:
        """The weighted sum written out, without the things of no weight."""
        return " + ".join(f"{params[k]:.4g} * {labels[k]}" for k in np.flatnonzero(params))

    def corners(self) -> list[Floats]:
        """The points that put all the weight on one thing."""
        return list(np.eye(self.size)[:, :-1])

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return [1 / np.arange(self.size, 1.0, -1), *self.corners()]

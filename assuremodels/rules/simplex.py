"""Classes whose parameters are weights that sum to one."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.rules.base import POINTS, Axis, Bounds, Extra, Guide, RuleClass


@dataclass(frozen=True, eq=False)
class SimplexRule(RuleClass):
    """A class whose parameters are `size` weights that are non-negative and sum to one.

    The search runs in a unit cube by stick-breaking: each coordinate of a point is the share that
    one weight takes of what the earlier ones left.
    """

    size: int

    takes_bounds = False

    def params_at(self, point: Floats) -> Floats:
        """The weights at a `point` of the unit cube, by stick-breaking.

        This lets a search within simple bounds cover all weights that sum to one. Each coordinate
        takes its share of the weight still left, and the last weight is the remainder.
        """
        left = np.concatenate([[1.0], np.cumprod(1 - point)])
        return left * np.append(point, 1.0)

    def role(self, labels: Labels) -> str:
        """The heading for the table of parameters, which are weights."""
        return "Weight"

    def estimable(self, count: int) -> Bools:
        """No weight gets a standard error, since weights can lie on the simplex's boundary."""
        return np.zeros(count, dtype=bool)

    def region(self, units: Units) -> Bounds:
        """The unit cube of stick-breaking shares, with one coordinate fewer than the weights.

        This is the box that is searched. Each coordinate is the share that one weight takes of what
        the earlier ones left, so every point gives weights that sum to one.
        """
        return np.zeros(self.size - 1), np.ones(self.size - 1)

    def axis(self, params: Floats, index: int, units: Units, names: list[str]) -> Axis:
        """The axis of a welfare curve on which the weight at `index` runs from 0 to 1.

        A *welfare curve* plots estimated welfare along a path of rules, to show how sharp the
        optimum is. The other weights keep their proportions, or share equally if they were all
        zero.
        """
        chosen = np.arange(self.size) == index
        rest = params * ~chosen if params[~chosen].any() else ~chosen * 1.0

        def moved(value: float) -> Floats:
            """The weights with the chosen one at `value`, and the rest sharing what is left."""
            if not 0 <= value <= 1:
                raise ValueError(f"A weight lies between 0 and 1, and {value:g} does not.")
            return np.where(chosen, value, rest * (1 - value) / (rest.sum() or 1.0))

        label = f"Weight of {names[index]}"
        return Axis(label, float(params[index]), np.linspace(0, 1, POINTS), moved)

    @staticmethod
    def mixture_text(params: Floats, labels: list[str]) -> str:
        """The weighted sum of `labels` as text, without those whose weight is zero."""
        return " + ".join(f"{params[k]:.4g} * {labels[k]}" for k in np.flatnonzero(params))

    def corners(self) -> list[Floats]:
        """The points of the search that put all the weight on one component, for each in turn.

        They are starting points, so that a fitted mixture is compared with each of its components
        alone.
        """
        return list(np.eye(self.size)[:, :-1])

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """Starting points for the search: equal weights, and then each component alone.

        A point is in stick-breaking form: each coordinate is one weight's share of what is left.
        `guide`, a fitted prior, is not needed here.
        """
        return [1 / np.arange(self.size, 1.0, -1), *self.corners()]

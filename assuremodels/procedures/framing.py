"""Coordinates in which to search a linear class of rules under a limit.

The limit's shift moves every threshold. If some direction of the coefficients b moves them in just
the same way, b is not identified along it, and the search leaves that direction out.
"""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.rules.base import Bounds, Extra, Guide, RuleClass, compass
from assuremodels.rules.linear import LinearRule, coordinates_in, radius_for
from assuremodels.search import Frame, tempered


def like_a_shift(
    rule: LinearRule, units: Units, cost_per_shift: Floats | None
) -> tuple[Floats, int] | None:
    """The coefficients b that move the thresholds just as a limit's shift does, if any do.

    The *shift* is the Lagrange multiplier that meets a limit, and it would undo any move along such
    a b. A shift of 1 adds `cost_per_shift` to each cost. Returns b with the position of its largest
    term, which a search can hold fixed. Returns None if there is no such b, or no `cost_per_shift`.
    """
    if cost_per_shift is None:
        return None
    cost_per_index = rule.family.multiplier(rule.power, units) / rule.family.exposure(units.scale)
    design = rule.design(units)
    if (
        not cost_per_index.all()
        or (found := coordinates_in(design, cost_per_shift / cost_per_index)) is None
    ):
        return None
    return found, int(np.argmax(np.abs(found * design).max(axis=0)))


@dataclass(frozen=True, eq=False)
class FramedRule(RuleClass):
    """A `linear` class in coordinates that do not depend on how its covariates are coded.

    A search varies a *point* in a box of half-width `radius`. The coefficients are `basis @ point`,
    and `to_point` maps coefficients back.
    """

    linear: LinearRule
    basis: Floats
    to_point: Floats
    radius: float

    screen = False

    @classmethod
    def of(
        cls,
        rule: LinearRule,
        units: Units,
        priced: Units,
        cost_per_shift: Floats | None,
        exact: bool,
    ) -> "FramedRule":
        """The class `rule` in orthonormal coordinates, for a search under a limit.

        The limit is met by a *shift*, each unit of which adds `cost_per_shift` to the costs. A
        direction of the coefficients that does the same is not identified, and is left out.
        `priced` holds the units at their costs as the limit raises them, which set the noise.
        `exact` says whether the limit is a quota, which must be filled exactly.
        """
        multiplier = rule.family.multiplier(rule.power, units)
        columns = rule.design(units).T * multiplier
        metric = tempered(multiplier, rule.family.noise(priced))
        free = apart = np.eye(len(columns))
        if (redundant := like_a_shift(rule, units, cost_per_shift)) is not None:
            # Leave that direction to the shift, and measure the others apart from it.
            found, held = redundant
            overlap, free = columns @ (found @ columns * metric**2), np.delete(free, held, axis=1)
            apart = free - np.outer(found, overlap @ free / (overlap @ found))
        frame = Frame.of(apart.T @ columns, metric, compass(rule.family, priced))
        # A quota's shift has either sign, so it can stand for a parameter. A ceiling's cannot.
        basis = (free if exact else apart) @ frame.basis
        to_point = frame.columns @ (columns * frame.metric**2).T
        return cls(rule.family, rule, basis, to_point, radius_for(multiplier * metric))

    def param_names(self, labels: Labels) -> list[str]:
        """The names of the linear class's coefficients, which the coordinates do not change."""
        return self.linear.param_names(labels)

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """The linear class's thresholds at the coefficients `params`, at the cost plus `extra`."""
        return self.linear.thresholds(params, units, extra)

    def surplus(self, params: Floats, units: Units) -> Floats:
        """The rise in cost that would put each unit on the linear class's threshold at `params`.

        A limit ranks the units by it.
        """
        return self.linear.surplus(params, units)

    def params_at(self, point: Floats) -> Floats:
        """The coefficients b at a point in the search's coordinates."""
        return self.basis @ point

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        """The thresholds' derivatives in the search's coordinates, by the chain rule."""
        return self.basis.T @ self.linear.jacobian(point, units, extra, thresholds)

    def region(self, units: Units) -> Bounds:
        """The lower and upper corners of the box that is searched, which is centred on b = 0."""
        half = np.full(self.basis.shape[1], self.radius)
        return -half, half

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """The linear class's starting coefficients, as points in the search's coordinates.

        `guide()` is the fitted prior from which they are derived, at each cost plus `extra`.
        """
        return [self.to_point @ start for start in self.linear.starts(units, guide, extra)]

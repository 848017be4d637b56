"""A linear class as it is searched under a constraint, whose shift can do a parameter's work."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.rules.base import Bounds, Extra, Guide, RuleClass, compass
from assuremodels.rules.linear import LinearRule, coordinates_in, radius_for
from assuremodels.search import Frame, tempered


def like_a_shift(rule: LinearRule, units: Units, lever: Floats | None) -> tuple[Floats, int] | None:
    """The b, if any, that does just what a rise in cost of `lever` does, and its main part."""
    if lever is None:
        return None
    speed = rule.family.multiplier(rule.power, units) / rule.family.exposure(units.scale)
    design = rule.design(units)
    if not speed.all() or (found := coordinates_in(design, lever / speed)) is None:
        return None
    return found, int(np.argmax(np.abs(found * design).max(axis=0)))


@dataclass(frozen=True, eq=False)
class FramedRule(RuleClass):
    """The class in a box that no coding of x affects: b is `basis @ point`."""

    linear: LinearRule
    basis: Floats
    to_point: Floats
    radius: float

    screen = False

    @classmethod
    def of(
        cls, rule: LinearRule, units: Units, priced: Units, lever: Floats | None, exact: bool
    ) -> "FramedRule":
        multiplier = rule.family.multiplier(rule.power, units)
        columns = rule.design(units).T * multiplier
        metric = tempered(multiplier, rule.family.noise(priced))
        free = apart = np.eye(len(columns))
        if (redundant := like_a_shift(rule, units, lever)) is not None:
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
        return self.linear.param_names(labels)

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        return self.linear.thresholds(params, units, extra)

    def surplus(self, params: Floats, units: Units) -> Floats:
        return self.linear.surplus(params, units)

    def params_at(self, point: Floats) -> Floats:
        return self.basis @ point

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        return self.basis.T @ self.linear.jacobian(point, units, extra, thresholds)

    def region(self, units: Units) -> Bounds:
        half = np.full(self.basis.shape[1], self.radius)
        return -half, half

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return [self.to_point @ start for start in self.linear.starts(units, guide, extra)]

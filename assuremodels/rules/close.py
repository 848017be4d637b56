"""`close`: the parametric CLOSE-GAUSS class, (3.4) to (3.6)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from assuremodels.families import Family
from assuremodels.records import record
from assuremodels.rules.base import Bounds, Extra, Guide, Names, RuleClass, index_text
from assuremodels.rules.linear import LinearRule, coordinates_in, scaled, target
from assuremodels.search.frame import Frame, tempered
from assuremodels.units import Bools, Floats, Units

_POWERS = (-2.0, 4.0)  # the range of the power, which holds every plug-in's
_START_POWERS = (0.0, 2.0)  # beside the plug-in's: those of `cutoff` and `shrink`


@record("rule.close")
@dataclass(frozen=True, eq=False)
class CloseRule(RuleClass):
    """K + sigma^power (x'b + c sigma), with parameters (b, c, power).

    Attributes
    ----------
    linear
        The class that supplies the columns of x'b.
    reference
        A typical sigma. The search measures sigma against it, so that b need not change with the
        power.
    """

    linear: LinearRule
    reference: float = 1.0

    prior = ("close", "parametric")

    @classmethod
    def build(cls, family: Family, term: str, units: Units, **options: Any) -> "CloseRule":
        return cls(family, LinearRule.build(family, "shrink", units))

    @property
    def has_plugin(self) -> bool:
        return True

    def _design(self, units: Units) -> Floats:
        return np.column_stack([self.linear.design(units), units.scale])

    def param_names(self, names: Names) -> list[str]:
        labels = self.linear.param_names(names)
        added = [(names.scale, "c"), ("power", "of sigma")]
        return labels + [f"{name} ({role})" if name in labels else name for name, role in added]

    def describe(self, params: Floats, names: Names) -> str:
        index = index_text(params[:-1], [*self.linear.param_names(names), names.scale])
        index = f"(x'b + c * {names.scale})" if index == "x'b" else index
        return f"{names.cost} + {index} * {names.scale}^{params[-1]:.4g}"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        index = np.dot(self.linear.design(units), params[:-2]) + params[-2] * units.scale
        return units.cost + extra + units.scale ** params[-1] * index

    def surplus(self, params: Floats, units: Units) -> Floats:
        return units.y - self.thresholds(params, units)

    def params_at(self, point: Floats) -> Floats:
        return np.append(point[:-1] / self.reference ** point[-1], point[-1])

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        logs = np.log(units.scale / self.reference)
        by_power = (thresholds - units.cost - extra) * logs
        return np.vstack([self._design(units).T * np.exp(point[-1] * logs), by_power])

    def estimable(self, count: int) -> Bools:
        return np.arange(count) < count - 1

    def prepared(self, units: Units, bounds: Bounds | None) -> "CloseRule":
        if bounds is not None and not np.isnan(np.array(bounds)[:, :-1]).all():
            return self  # bounds on b and c hold only where the point is the parameters
        return replace(self, reference=float(np.median(units.scale)))

    def plugin_params(self, prior: Any, units: Units, extra: Extra = 0.0) -> Floats:
        linear = np.append(self.linear.cost_less_mean(prior.coef, units, extra), -prior.slope)
        return np.append(scaled(linear, np.exp(-prior.log_variance)), 2 - prior.exponent)

    def region(self, units: Units) -> Bounds:
        """Only the power is bounded. What the standard errors cannot identify is held fixed."""
        half = np.full(self.linear.design(units).shape[1] + 1, np.inf)
        if coordinates_in(self.linear.design(units), units.scale) is not None:
            half[-1] = 0.0
        lo, hi = _POWERS if np.ptp(units.scale) > 0 else (2.0, 2.0)
        return np.append(-half, lo), np.append(half, hi)

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """The plug-in, and its projections at other powers."""
        change, design, starts = target(self, units, guide, extra), self._design(units).T, []
        design = design * (self.region(units)[1][:-1, None] > 0)
        prior: Any = guide()
        for power in (2 - prior.exponent, *_START_POWERS):
            multiplier = (units.scale / self.reference) ** power
            frame = Frame.of(design * multiplier, tempered(multiplier, units.scale))
            starts.append(np.append(frame.basis @ frame.project(change), power))
        return starts

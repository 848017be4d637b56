"""Classes that users define."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from assuremodels.families import Family
from assuremodels.records import Foreign, record
from assuremodels.rules.base import Bounds, Extra, Guide, Names, RuleClass
from assuremodels.units import Floats, Units

_PROBES = (0.37, 0.81)  # across the region, avoiding round values at which a term may vanish


class Rule:
    """A class of threshold rules of your own.

    Parameters
    ----------
    threshold
        ``threshold(params, se, cost, x)`` returns each unit's threshold from that unit's own
        standard error (exposure, for counts), cost and row of covariates. All four are NumPy
        arrays. It never sees the estimates.
    bounds
        The search region: a finite ``(lower, upper)`` pair for each parameter.
    names
        The parameters' labels. By default, ``b0``, ``b1`` and so on.
    name
        The rule term that stands for the class in a formula.

    Examples
    --------
    >>> power = Rule(lambda b, se, cost, x: cost + b[0] * se ** b[1], [(-5, 5), (0, 3)])
    """

    def __init__(
        self,
        threshold: Callable[[Floats, Floats, Floats, Floats], ArrayLike],
        bounds: ArrayLike,
        names: Sequence[str] | None = None,
        name: str = "rule",
    ) -> None:
        self.threshold, self.name = threshold, name
        self.bounds = np.array(bounds, dtype=float, ndmin=2)
        if not callable(threshold):
            raise TypeError("threshold must be a function of (params, se, cost, x).")
        paired = self.bounds.ndim == 2 and self.bounds.shape[1] == 2
        if not paired or not np.isfinite(self.bounds).all() or (np.diff(self.bounds) <= 0).any():
            raise ValueError("bounds needs a finite pair, lower then upper, for each parameter.")
        count = len(self.bounds)
        self.names = [f"b{k}" for k in range(count)] if names is None else list(map(str, names))
        if len(set(self.names)) != count or len(self.names) != count:
            raise ValueError(f"names needs {count} different labels, one for each pair of bounds.")


@record("rule.user")
@dataclass(frozen=True, eq=False)
class UserRule(RuleClass):
    """A `Rule`, in the form that the search takes.

    Attributes
    ----------
    reads_cost
        Whether its thresholds move with the cost. If not, a constraint's shift is added to them.
    """

    function: Foreign
    bounds: Floats
    labels: tuple[str, ...]
    reads_cost: bool = True

    screen = True

    @classmethod
    def build(cls, family: Family, term: str, units: Units, **options: Any) -> "UserRule":
        rule = options["rule"]
        made = cls(family, Foreign(rule.name, live=rule.threshold), rule.bounds, tuple(rule.names))
        rise = family.noise(units) / family.exposure(units.scale)
        points = (rule.bounds @ (1 - share, share) for share in _PROBES)
        moves = (made.thresholds(p, units, rise) != made.thresholds(p, units) for p in points)
        return replace(made, reads_cost=any(np.any(moved) for moved in moves))

    @property
    def runs_foreign_code(self) -> bool:
        return True

    def param_names(self, names: Names) -> list[str]:
        return list(self.labels)

    def describe(self, params: Floats, names: Names) -> str:
        values = ", ".join(f"{k} = {v:.4g}" for k, v in zip(self.labels, params, strict=True))
        return f"{self.function.name}({values})"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        arguments = [a.view() for a in (params, units.scale, units.cost + extra, units.x)]
        for argument in arguments:
            argument.flags.writeable = False
        values = np.asarray(self.function.get()(*arguments), dtype=float)
        if values.shape not in ((), (1,), units.y.shape) or np.isnan(values).any():
            raise ValueError(
                f"{self.function.name} must return one threshold for each unit, none of them "
                f"missing. At params = {params} it returned shape {values.shape}, with "
                f"{np.isnan(values).sum()} missing."
            )
        return values + (0.0 if self.reads_cost else extra) * self.family.exposure(units.scale)

    def region(self, units: Units) -> Bounds:
        return self.bounds[:, 0], self.bounds[:, 1]

    def sweep(self, params: Floats, index: int, units: Units, points: int) -> Floats:
        return np.linspace(self.bounds[index, 0], self.bounds[index, 1], points)

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return [self.bounds.mean(axis=1)]

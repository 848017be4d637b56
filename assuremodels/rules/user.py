"""Classes that users define."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from assuremodels._tools.foreign import Foreign
from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family
from assuremodels.rules.base import POINTS, Axis, Bounds, Extra, RuleClass

# Where in its region a user's rule is tested for reading the cost, as shares of the way across.
# They avoid round values, at which a term may vanish.
_PROBES = (0.37, 0.81)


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
    >>> power = am.Rule(lambda b, se, cost, x: cost + b[0] * se ** b[1], [(-5, 5), (0, 3)])
    >>> results = am.assure("estimate ~ rule(se) | cost=0.361", tracts, rule=power).fit()
    """

    def __init__(
        self,
        threshold: Callable[[Floats, Floats, Floats, Floats], ArrayLike],
        bounds: ArrayLike,
        names: Sequence[str] | None = None,
        name: str = "rule",
    ) -> None:
        """Keep the user's `threshold` function and its search region, refusing malformed ones.

        `bounds` has a finite (lower, upper) pair for each parameter, `names` labels the parameters,
        and `name` is the term that stands for the class in a formula.
        """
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


@dataclass(frozen=True, eq=False)
class UserRule(RuleClass):
    """A user's `Rule`, adapted to the interface of the built-in classes."""

    function: Foreign
    bounds: Floats
    names: tuple[str, ...]
    # Whether the function's thresholds move with the cost. If not, a limit's shadow price is added.
    reads_cost: bool = True

    runs_foreign_code = True

    @property
    def name(self) -> str:  # type: ignore[override]
        """The term that stands for the user's rule in a formula."""
        return self.function.name

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> UserRule:
        """The class for the user's ``rule=``, probed to learn whether it responds to the cost.

        A limit works by raising the cost. If the function ignores the cost, the rise must be added
        to its thresholds instead.
        """
        rule = options["rule"]
        made = cls(family, Foreign(rule.name, live=rule.threshold), rule.bounds, tuple(rule.names))
        rise = family.error(units)
        points = (rule.bounds @ (1 - share, share) for share in _PROBES)
        moves = (made.thresholds(p, units, rise) != made.thresholds(p, units) for p in points)
        return replace(made, reads_cost=any(np.any(moved) for moved in moves))

    def param_names(self, labels: Labels) -> list[str]:
        return list(self.names)

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """The user's function at the cost plus `extra`, checked to give a number for each unit.

        It gets read-only arrays, so that it cannot change the model's data.
        """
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
        """The lower and upper bounds that the user gave with the `Rule`."""
        return self.bounds[:, 0], self.bounds[:, 1]

    def axis(self, params: Floats, index: int, units: Units, names: list[str]) -> Axis:
        """The axis of a welfare curve on which one parameter runs between the user's bounds.

        A *welfare curve* plots estimated welfare along a path of rules, to show how sharp the
        optimum is.
        """
        lo, hi = self.bounds[index]
        return (
            super().axis(params, index, units, names)._replace(values=np.linspace(lo, hi, POINTS))
        )

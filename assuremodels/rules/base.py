"""What a class of threshold rules supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from assuremodels._tools.roots import increasing_roots
from assuremodels.data import Bools, Floats, Ints, Labels, Units
from assuremodels.families import Family, Summand
from assuremodels.priors import Prior
from assuremodels.search import Optimum, Surface

Extra = Floats | float  # added to each unit's cost, to meet a constraint
Bounds = tuple[Floats, Floats]  # the user's, with NaN for a side left open
Guide = Callable[[], Prior]  # fits the prior that guides a search, when it is first called
Search = Callable[[Summand, Guide], Optimum]

_DIFFERENCE = 1e-6  # the step of a finite difference, as a share of the parameter's range
POINTS = 201
_SWEEP = 3.5  # how far a curve takes the median threshold, in standard errors


class Axis(NamedTuple):
    """What varies, in words; its value at the fit; its default values; the parameters at any."""

    label: str
    fitted: float
    values: Floats
    params: Callable[[float], Floats] | None  # None if what varies is the cost


@dataclass(frozen=True, eq=False)
class RuleClass(ABC):
    """Parameters to thresholds. Only three methods are needed; the others make it faster.

    The search moves a *point*, which is the parameter vector unless `params_at` says otherwise.
    """

    family: Family

    name: ClassVar[str]  # its rule term
    families: ClassVar[tuple[str, ...] | None] = None  # those that it suits, or None for all
    prior: ClassVar[type[Prior] | None] = None  # guides the search, if not the family's conjugate
    has_plugin: ClassVar[bool] = False  # whether that prior's own rule is in the class
    screen: ClassVar[bool] = True  # whether the search should start from all over the region
    climbs: ClassVar[bool] = True  # whether it may leave its starts
    # Whether thresholds come from a user's function or estimator.
    runs_foreign_code: ClassVar[bool] = False
    takes_bounds: ClassVar[bool] = True  # whether users may give the region
    # Whether the fitted units meet other thresholds than new units like them would.
    cross_fitted: ClassVar[bool] = False

    @abstractmethod
    def param_names(self, labels: Labels) -> list[str]:
        """A label for each parameter."""

    @abstractmethod
    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """Each unit's threshold, which never depends on `units.y`."""

    @abstractmethod
    def region(self, units: Units) -> Bounds:
        """The default box of points."""

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> "RuleClass":
        """The class for these units."""
        return cls(family)

    def describe(self, params: Floats, labels: Labels) -> str:
        """The threshold written out, with its numbers."""
        pairs = zip(self.param_names(labels), params, strict=True)
        return f"{self.name}({', '.join(f'{name} = {value:.4g}' for name, value in pairs)})"

    def role(self, labels: Labels) -> str:
        """What its parameters do, as a heading."""
        return "Parameter"

    def significance(self, params: Floats, labels: Labels) -> float | None:
        """The level of the one-sided test that this member is, if it is one."""
        return None

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """Points from which to search, the most trusted first."""
        return [np.mean(self.region(units), axis=0)]

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        """The search without a constraint."""
        surface = surface_of(self, units, bounds)
        return lambda summand, guide: surface.maximise(summand, self.starts(units, guide))

    def plugin_params(self, prior: Any, units: Units, extra: Extra = 0.0) -> Floats:
        """The parameters of the guiding prior's rule, where `has_plugin`.

        They are infinite for a prior without variance, and NaN if `extra` takes the rule out of
        the class.
        """
        raise NotImplementedError

    def params_at(self, point: Floats) -> Floats:
        """The parameters at a point of the search."""
        return point

    def estimable(self, count: int) -> Bools:
        """Which of the `count` parameters have standard errors."""
        return np.ones(count, dtype=bool)

    def prepared(self, units: Units, bounds: Bounds | None) -> "RuleClass":
        """The class as it is searched and scored on the very units that it was built from."""
        return self

    def for_costs(self, units: Units) -> "RuleClass":
        """The class for the same units at other costs."""
        return self

    def axis(self, params: Floats, index: int, units: Units, names: list[str]) -> Axis:
        """The rules that differ from these parameters in the one at `index`."""

        def moved(value: float) -> Floats:
            return np.where(np.arange(len(params)) == index, value, params)

        value = float(params[index])
        step = _DIFFERENCE * (abs(value) or 1.0)
        change = self.thresholds(moved(value + step), units) - self.thresholds(params, units)
        speed = np.abs(change) / (step * self.family.noise(units))
        half = _SWEEP / np.median(speed[speed > 0]) if speed.any() else 1.0
        centre = value if len(params) > 1 else 0.0
        lo, hi = min(centre - half, value - half / 4), max(centre + half, value + half / 4)
        return Axis(names[index], value, np.linspace(lo, hi, POINTS), moved)

    def surplus(self, params: Floats, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold."""

        def shortfall(extra: Floats, rows: Ints) -> Floats:
            everyone = np.zeros(len(units))
            everyone[rows] = extra
            gaps = self.thresholds(params, units, everyone) - units.y
            return np.clip(gaps[rows], -1e300, 1e300)

        exposure = self.family.exposure(units.scale)
        guess = (units.y - self.thresholds(params, units)) / exposure
        width, guess = self.family.noise(units) / exposure, np.nan_to_num(guess, posinf=0, neginf=0)
        if np.all(np.abs(shortfall(guess, np.arange(len(units)))) <= 1e-10 * width * exposure):
            return guess
        return increasing_roots(shortfall, guess, width)

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        """The thresholds' derivatives at a point: coordinates by units."""
        lo, hi = self.region(units)
        steps = _DIFFERENCE * (hi - lo) * np.where(point > (lo + hi) / 2, -1, 1)
        jacobian = np.zeros((len(point), len(units)))
        for j in np.flatnonzero(steps):
            moved = self.params_at(point + steps * (np.arange(len(point)) == j))
            with np.errstate(invalid="ignore"):  # infinite thresholds have no derivative
                jacobian[j] = (self.thresholds(moved, units, extra) - thresholds) / steps[j]
        return jacobian


def surface_of(rule: RuleClass, units: Units, bounds: Bounds | None) -> Surface:
    """The class as a function of the point, in `bounds` or, where they are open, its region."""
    lo, hi = rule.region(units)
    if bounds is not None:
        half = (hi - lo) / 2
        lo, hi = (
            np.where(np.isnan(bounds[0]), np.fmin(lo, bounds[1] - half), bounds[0]),
            np.where(np.isnan(bounds[1]), np.fmax(hi, bounds[0] + half), bounds[1]),
        )
    return Surface(
        lambda point: rule.thresholds(rule.params_at(point), units),
        lambda point, thresholds: rule.jacobian(point, units, 0.0, thresholds),
        lo,
        hi,
        rule.family.break_even(units),
        rule.family.noise(units),
        compass(rule.family, units),
        rule.screen or (bounds is not None and not np.isnan(bounds).any()),
        rule.climbs,
    )


def compass(family: Family, units: Units) -> Floats:
    """A bounded number for each unit that no coding of x affects, to orient a search's axes."""
    return np.tanh((units.y - family.break_even(units)) / family.noise(units))

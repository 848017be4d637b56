"""What a class of threshold rules supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from assuremodels.families import Family
from assuremodels.families.terms import Terms
from assuremodels.priors.base import Prior, linear_text
from assuremodels.roots import increasing_roots
from assuremodels.search.objective import Optimum
from assuremodels.search.surface import Surface
from assuremodels.units import Bools, Floats, Ints, Units

Extra = Floats | float  # added to each unit's cost, to meet a constraint
Bounds = tuple[Floats, Floats]  # the user's, with NaN for a side left open
Guide = Callable[[], Prior]  # fits the prior that guides a search, when it is first called
Search = Callable[[Terms, Guide], Optimum]

_LONGEST_TEXT = 4  # the most coefficients that are written into a rule's description
_SWEEP = 3.5  # how far a welfare curve takes the median threshold, in standard errors
_DIFFERENCE = 1e-6  # the step of a finite difference, as a share of the parameter's range


class Names(NamedTuple):
    """The user's words for the parts of a rule."""

    estimate: str
    scale: str
    cost: str
    covariates: tuple[str, ...]
    candidates: tuple[str, ...]


class Maximiser(Protocol):
    """A search that is given its starts."""

    def maximise(self, terms: Terms, starts: list[Floats]) -> Optimum:
        """The best point found."""


@dataclass(frozen=True, eq=False)
class RuleClass(ABC):
    """Parameters to thresholds, with derivatives, starts and a search region.

    The search moves a *point*, which is the parameter vector unless `params_at` says otherwise.

    Attributes
    ----------
    prior
        The rule term and name of the prior that guides the search, if not the family's conjugate.
    screen
        Whether the search should start from all over the region.
    takes_bounds
        Whether users may give the region.
    cross_fitted
        Whether the fitted units meet other thresholds than new units like them would.
    """

    family: Family

    prior: ClassVar[tuple[str, str] | None] = None
    screen: ClassVar[bool] = False
    takes_bounds: ClassVar[bool] = True
    cross_fitted: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def build(cls, family: Family, term: str, units: Units, **options: Any) -> "RuleClass":
        """The class that `term` names, for these units."""

    @abstractmethod
    def param_names(self, names: Names) -> list[str]:
        """A label for each parameter."""

    @abstractmethod
    def describe(self, params: Floats, names: Names) -> str:
        """The threshold written out, with its numbers."""

    @abstractmethod
    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """Each unit's threshold, which never depends on `units.y`."""

    @abstractmethod
    def region(self, units: Units) -> Bounds:
        """The default box of points."""

    @abstractmethod
    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """Points from which to search, the most trusted first."""

    @property
    def has_plugin(self) -> bool:
        """Whether the guiding prior's rule is in the class."""
        return False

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

    def absorbed(self, units: Units, lever: Floats) -> int | None:
        """The parameter, if any, that does just what a rise in cost of `lever` does."""
        return None

    def in_frame(self, units: Units, priced: Units, lever: Floats, exact: bool) -> "RuleClass":
        """The class as it is searched under a limit, in a box that no coding of x affects."""
        return self

    def surplus(self, params: Floats, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold."""

        def shortfall(extra: Floats, rows: Ints) -> Floats:
            everyone = np.zeros(len(units))
            everyone[rows] = extra
            return np.clip(
                (self.thresholds(params, units, everyone) - units.y)[rows], -1e300, 1e300
            )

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

    def for_costs(self, units: Units) -> "RuleClass":
        """The class for the same units at other costs."""
        return self

    def at_price(self, units: Units, price: Floats) -> tuple[Units, Extra]:
        """The units and the `extra` from which to take a region and starts, at a limit's price."""
        return units, price

    @property
    def runs_foreign_code(self) -> bool:
        """Whether thresholds come from a user's function or estimator."""
        return False

    def place(self, params: Floats, index: int) -> float:
        """The value at which `moved` gives these very parameters."""
        return float(params[index])

    def axis_label(self, labels: list[str], index: int) -> str:
        """What that value is, in words."""
        return f"Coefficient: {labels[index]}"

    def moved(self, params: Floats, index: int, value: float) -> Floats:
        """The parameters with one of them set to `value`."""
        return np.where(np.arange(len(params)) == index, value, params)

    def sweep(self, params: Floats, index: int, units: Units, points: int) -> Floats:
        """Values of one parameter that take typical thresholds well to either side."""
        value, noise = params[index], self.family.noise(units)
        step = _DIFFERENCE * (abs(value) or 1.0)
        moved = self.thresholds(self.moved(params, index, value + step), units)
        speed = np.abs(moved - self.thresholds(params, units)) / (step * noise)
        half = _SWEEP / np.median(speed[speed > 0]) if speed.any() else 1.0
        centre = value if len(params) > 1 else 0.0
        lo, hi = min(centre - half, value - half / 4), max(centre + half, value + half / 4)
        return np.linspace(lo, hi, points)

    def box(self, units: Units, bounds: Bounds | None) -> Bounds:
        """The user's bounds, with the default region's where they leave a side open."""
        lo, hi = self.region(units)
        if bounds is None:
            return lo, hi
        half = (hi - lo) / 2
        return (
            np.where(np.isnan(bounds[0]), np.fmin(lo, bounds[1] - half), bounds[0]),
            np.where(np.isnan(bounds[1]), np.fmax(hi, bounds[0] + half), bounds[1]),
        )

    def surface(self, units: Units, bounds: Bounds | None) -> Surface:
        """The class as a function of the point."""
        return Surface(
            lambda point: self.thresholds(self.params_at(point), units),
            lambda point, thresholds: self.jacobian(point, units, 0.0, thresholds),
            *self.box(units, bounds),
            self.family.break_even(units),
            self.family.noise(units),
            compass(self.family, units),
            self.screen or (bounds is not None and not np.isnan(bounds).any()),
        )

    def search_on(self, surface: Surface) -> Maximiser:
        """The search for this class over any surface of its points."""
        return surface

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        """The search without a constraint."""
        maximiser = self.search_on(self.surface(units, bounds))
        return lambda terms, guide: maximiser.maximise(terms, self.starts(units, guide))


def compass(family: Family, units: Units) -> Floats:
    """A bounded number for each unit that no coding of x affects, to orient a search's axes."""
    return np.tanh((units.y - family.break_even(units)) / family.noise(units))


def index_text(params: Floats, labels: list[str]) -> str:
    """x'b with its numbers, unless they are too many to read in a line."""
    if len(params) > _LONGEST_TEXT:
        return "x'b"
    text = linear_text(params, labels)
    return f"({text})" if len(params) > 1 else text

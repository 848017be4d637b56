"""The interface of a class of threshold rules, delta(z; b) in the paper."""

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

Extra = Floats | float  # added to each unit's cost: the shadow price of a limit
Bounds = tuple[Floats, Floats]  # lower and upper bounds on the parameters. NaN leaves a side open
Guide = Callable[[], Prior]  # fits the prior that guides a search, when it is first called
Search = Callable[[Summand, Guide], Optimum]  # finds the point that maximises the sum of a summand

_DIFFERENCE = 1e-6  # the step of a finite difference, relative to the parameter's range or size
POINTS = 201  # the number of values on a welfare curve: enough for it to look smooth
_SWEEP = 3.5  # how far a welfare curve moves the median threshold each way, in standard errors


class Axis(NamedTuple):
    """The horizontal axis of a welfare curve: one path through a class of rules.

    It has a `label`, its value at the `fitted` rule, the default `values` at which to draw the
    curve, and a function that gives the rule's `params` at any value.
    """

    label: str
    fitted: float
    values: Floats
    params: Callable[[float], Floats] | None  # None if the axis is the cost


@dataclass(frozen=True, eq=False)
class RuleClass(ABC):
    """A class of threshold rules: a map from parameters to each unit's threshold.

    A new class needs only `param_names`, `thresholds` and `region`. The other methods have general
    defaults, which a class overrides for speed or for better text. The search moves a *point*,
    which is the parameter vector unless `params_at` says otherwise.
    """

    family: Family

    name: ClassVar[str]  # the term that names the class in a formula
    # The families that the class suits, or None for all.
    families: ClassVar[tuple[str, ...] | None] = None
    prior: ClassVar[type[Prior] | None] = None  # guides the search, if not the family's conjugate
    # Whether the class contains that prior's Bayes rule, the plug-in.
    has_plugin: ClassVar[bool] = False
    screen: ClassVar[bool] = True  # whether the search should start from all over the region
    climbs: ClassVar[bool] = True  # whether the search may move on from its starting points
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
        """Each unit's threshold under `params`, when its cost is raised by `extra`.

        A threshold must never depend on `units.y`, or the estimate of welfare would be biased.
        """

    @abstractmethod
    def region(self, units: Units) -> Bounds:
        """The lower and upper corners of the box that is searched if the user gives no bounds."""

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> "RuleClass":
        """The class, set up for these units and with the model's `options`, such as ``rule=``."""
        return cls(family)

    def describe(self, params: Floats, labels: Labels) -> str:
        """The threshold as text for the summary: by default, the class's name and parameters."""
        pairs = zip(self.param_names(labels), params, strict=True)
        return f"{self.name}({', '.join(f'{name} = {value:.4g}' for name, value in pairs)})"

    def role(self, labels: Labels) -> str:
        """What the parameters mean, in a few words, to head the table of coefficients."""
        return "Parameter"

    def significance(self, params: Floats, labels: Labels) -> float | None:
        """The level of the one-sided test that the rule with `params` amounts to, or None."""
        return None

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """Points from which to search, the most promising first: by default, the region's centre.

        `guide()` fits a prior, for classes that start from its Bayes rule at the cost plus `extra`.
        """
        return [np.mean(self.region(units), axis=0)]

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        """A function that finds the class's rule of greatest estimated welfare, within `bounds`.

        It takes a `Summand` (each unit's estimated payoff as a function of its threshold) and a
        `Guide` (which fits the prior whose Bayes rule is a starting point), and applies no limit on
        selection. What depends only on the units is prepared once, so that refits can share it.
        """
        surface = surface_of(self, units, bounds)
        return lambda summand, guide: surface.maximise(summand, self.starts(units, guide))

    def plugin_params(self, prior: Any, units: Units, extra: Extra = 0.0) -> Floats:
        """The parameters of `prior`'s Bayes rule at the cost plus `extra`, if `has_plugin`.

        This is the empirical Bayes *plug-in* rule as a member of the class, from which a search can
        start. `has_plugin` says that the class contains it. They are infinite for a prior without
        variance, and NaN if `extra` takes the rule out of the class.
        """
        raise NotImplementedError

    def params_at(self, point: Floats) -> Floats:
        """The parameters at a `point` of the search. By default they are the point itself.

        A class overrides this to be searched in easier coordinates, such as a cube for weights that
        sum to one.
        """
        return point

    def estimable(self, count: int) -> Bools:
        """Which of the `count` parameters get standard errors. By default all do."""
        return np.ones(count, dtype=bool)

    def prepared(self, units: Units, bounds: Bounds | None) -> "RuleClass":
        """The class as it is searched and scored on the very units that it was built from.

        A class may rescale its search or cross-fit here. New units meet the class as it was built.
        """
        return self

    def for_costs(self, units: Units) -> "RuleClass":
        """The class for the same units at other costs, which may need other parameters."""
        return self

    def axis(self, params: Floats, index: int, units: Units, names: list[str]) -> Axis:
        """The axis of a welfare curve that varies the parameter at `index` and holds the others.

        A *welfare curve* plots estimated welfare along a path of rules, to show how sharp the
        optimum is. Its range moves the median threshold well beyond the noise each way, and
        includes the fitted value. `names` are the parameters' labels.
        """

        def moved(value: float) -> Floats:
            """The fitted parameters with the one at `index` set to `value`, for a welfare curve."""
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
        """The rise in cost that would put each unit exactly on its threshold.

        Limits rank the units by this surplus. The first guess assumes that thresholds move one for
        one with the break-even observation. If they do not, each unit's root is found numerically.
        """

        def shortfall(extra: Floats, rows: Ints) -> Floats:
            """How far the units in `rows` are under their thresholds, with `extra` on the cost.

            Its root in `extra` is the unit's surplus, by which a limit on selection ranks it.
            """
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
        """The derivatives of the thresholds with respect to the point, as coordinates by units.

        The *point* is the parameters in the search's coordinates, and the search needs these for
        the gradient of estimated welfare. `thresholds` are those at `point`. The default takes
        finite differences toward the region's centre.
        """
        lo, hi = self.region(units)
        steps = _DIFFERENCE * (hi - lo) * np.where(point > (lo + hi) / 2, -1, 1)
        jacobian = np.zeros((len(point), len(units)))
        for j in np.flatnonzero(steps):
            moved = self.params_at(point + steps * (np.arange(len(point)) == j))
            with np.errstate(invalid="ignore"):  # infinite thresholds have no derivative
                jacobian[j] = (self.thresholds(moved, units, extra) - thresholds) / steps[j]
        return jacobian


def surface_of(rule: RuleClass, units: Units, bounds: Bounds | None) -> Surface:
    """The class in the form that the general search takes: thresholds as a function of a point.

    The box searched is the user's `bounds`. A side that they leave open comes from the class's
    region, moved if need be so that the box is not empty.
    """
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
    """Each observation's standardised distance from break-even, squashed into (-1, 1).

    Break-even is the observation at which the estimate equals the cost. A search orients its axes
    by this vector. It does not depend on how the covariates are coded, so neither does the search.
    """
    return np.tanh((units.y - family.break_even(units)) / family.noise(units))

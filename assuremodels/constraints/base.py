"""What a constraint supplies.

It knows a rule only by each unit's *surplus*: the rise in cost that would put the unit on its
threshold. It answers with a *shift*, which makes each unit's cost K + shift x spend / weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from assuremodels._tools import operand
from assuremodels._tools.folds import DEFAULT_SEED
from assuremodels.data import Bools, Fault, Floats, Labels, Units
from assuremodels.families import Family

Shift = Any  # one number, or as many as the constraint needs


class Allocation(NamedTuple):
    """How a constraint is met."""

    shift: Shift
    selected: Bools
    extra: Floats  # the rise in each unit's cost at which just the `selected` ones pass
    # The rise that each unit must beat, given the others. Its own estimate has no part in it.
    bars: Floats
    lottery: tuple[int, int] = (0, 0)  # how many tied units were drawn, and how many tied


class Pressure(NamedTuple):
    """What a constraint adds to each cost at one point of a search.

    `net(direct, by_shift, near)` gives the thresholds' derivatives when that moves too, from those
    in the parameters and in the shift, and from how near each unit is to its threshold.
    """

    extra: Floats
    net: Callable[[Floats, Floats, Floats], Floats]


class Constraint(ABC):
    """A constraint on some units, given the options that are one number.

    Sample weights, where a method takes them, make it the same share of a reweighted whole.
    `seed` draws the lottery among units that tie.
    """

    name: ClassVar[str]  # the option that asks for it
    options: ClassVar[dict[str, str]]  # all that it reads, and what each holds
    optional: ClassVar[tuple[str, ...]] = ()  # those that may be left out
    usage: ClassVar[str] = ""  # how they go together
    exact: ClassVar[bool] = False  # whether it is always used up, so that it only ranks the units
    restricts: ClassVar[bool] = True  # False for the absence of a constraint
    relative: ClassVar[bool] = False  # whether new rows compete among themselves, for a new shift

    def __init__(
        self, family: Family, units: Units, settings: Mapping[str, float], seed: int = DEFAULT_SEED
    ) -> None:
        self.family, self.units, self.settings, self.seed = family, units, settings, seed

    @abstractmethod
    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        """Whether a selection already meets it."""

    @abstractmethod
    def allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        """Which units it takes, and at what shift."""

    @abstractmethod
    def describe(self, selected: Bools, labels: Labels) -> str:
        """What it asks, in a few words."""

    @property
    @abstractmethod
    def chance(self) -> Floats | float:
        """Each unit's chance in a lottery that takes as many as it allows."""

    @classmethod
    def faults(cls, units: Units) -> list[Fault]:
        """What single rows can get wrong in the columns that it reads."""
        return []

    def check_room(self, labels: Labels) -> None:
        """Refuse units, fitted or new, of which it could take none."""
        return None

    @property
    def always(self) -> bool:
        """Whether, once it applies, it shapes the rule and its welfare even at a shift of zero."""
        return self.exact

    @property
    def spares_free_fit(self) -> bool:
        """Whether a free fit to the whole sample stands, if its selection already meets it."""
        return not self.always

    @property
    def absorbs(self) -> bool:
        """Whether, where it binds, its shift undoes a rise in every unit's cost."""
        return True

    @property
    def contested(self) -> Bools:
        """The units whose estimates can change whether they are taken."""
        return self.admits(self.units)

    @property
    def names(self) -> list[str]:
        """The options that ask for its limits."""
        return [self.name] * bool(self.name)

    def on(self, units: Units, seed: int) -> Self:
        """The same constraint, for other values of the units or another lottery."""
        return type(self)(self.family, units, self.settings, seed)

    def same_as(self, other: "Constraint") -> bool:
        """Whether another, on the same units, asks the same."""
        return (self.name, self.settings) == (other.name, other.settings)

    @staticmethod
    def spend_of(units: Units) -> Floats:
        """What selecting each unit uses up."""
        return np.ones(len(units))

    def admits(self, units: Units) -> Bools:
        """The units that some estimate could get in."""
        return np.ones(len(units), dtype=bool)

    @cached_property
    def spend(self) -> Floats:
        return self.spend_of(self.units)

    @cached_property
    def lever(self) -> Floats:
        """What a shift of 1 adds to each unit's cost, or 0 if it has no weight."""
        worth = self.units.weight / self.spend
        return np.divide(1, worth, out=np.zeros(len(worth)), where=worth > 0)

    def shift(self, surplus: Floats, weights: Floats | None) -> Shift:
        """The shift, of either sign, that uses it up. A search asks for this at every point."""
        return self.allocate(surplus, weights).shift

    def allowed(self, shift: Shift) -> Shift:
        """The shift itself, except that a ceiling never lowers the bar."""
        return shift if self.exact else shift * (self.family.sign * shift > 0) + 0.0

    def binds(self, shift: Shift) -> bool:
        """Whether it had a part in a fit with this shift."""
        applied = not self.spares_free_fit or np.ndim(shift) > 0  # a free fit's shift is one zero
        return (self.always and applied) or bool(np.any(shift))

    def price(self, shift: Shift) -> Floats:
        """What a shift adds to the cost of each of its own units, for scoring them."""
        return shift * self.lever

    def extra(self, units: Units, shift: Shift) -> Floats:
        """The same for deciding any units. It is infinite for those that must stay out."""
        with np.errstate(divide="ignore", invalid="ignore"):
            extra = np.where(shift == 0, 0.0, shift * self.spend_of(units) / units.weight)
        return np.where(self.admits(units), extra, self.family.sign * np.inf)

    def prices(self, surplus: Floats, weights: Floats | None) -> Floats:
        """What to add to each cost for tuning and scoring, if these surpluses are about right."""
        return self.price(self.allowed(self.shift(surplus, weights)))

    def pressure(self, surplus: Floats, weights: Floats | None, fill: bool) -> Pressure:
        """At a rule that meets it and, with `fill`, uses it up."""
        shift = self.shift(surplus, weights)
        shift = shift if fill else self.allowed(shift)

        def net(direct: Floats, by_shift: Floats, near: Floats) -> Floats:
            if not fill and not np.any(shift):  # a ceiling with room to spare
                return direct
            n = len(near)  # the later columns are other views
            pull = direct[:, :n] @ near / (by_shift[:n] @ near or np.inf)
            return direct - np.outer(pull, by_shift)

        return Pressure(self.price(shift), net)

    def lever_text(self, labels: Labels) -> str:
        """What multiplies the shift in a threshold."""
        return f" / {operand(labels.weights)}" if labels.weights else ""

    def notes(self, selected: Bools, shift: Shift) -> Iterable[str]:
        """What a summary should add about a selection."""
        return []

"""Single limits on a selection: `top=`, `at_most=`, `at_least=` and `budget=`.

A limit only says what it asks. It bounds the sum of what the selected units use, from above, from
below or both, and either in each group or on all units together. A `Constraint` meets a list of
them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from assuremodels.data import (
    NUMBERS,
    Bools,
    Fault,
    Floats,
    Ints,
    Labels,
    Units,
    varies_in_group,
)
from assuremodels.data.syntax import operand
from assuremodels.errors import DataError, FormulaError

ROUNDING = 1e-12  # a ceiling may be passed by this share, so that 0.1 + 0.1 + 0.1 fits 0.3
_SHARE_ROUNDING = 1e-9  # in rows, so that a third of 9 rows is 3
_SINGLE_ROUNDING = 2.0**-24, 0.1  # of a share that was held as a float32: relative, and in rows
_UNSPENT = 0.1  # if more than this share is left of a budget that binds, the summary says so


def rows_in(share: Any, rows: Any, up: bool = False) -> Any:
    """A share of so many rows, rounded down or `up`, but not for an error in its last digit."""
    single = np.minimum(_SINGLE_ROUNDING[0] * share * rows, _SINGLE_ROUNDING[1])
    slack = _SHARE_ROUNDING + single * (np.float32(share).astype(float) == share)
    return np.ceil(share * rows - slack) if up else np.floor(share * rows + slack)


def over_weight(labels: Labels) -> str:
    """The text that divides a shift by the welfare weights, if there are any."""
    return f" / {operand(labels.weights)}" if labels.weights else ""


@dataclass(frozen=True, eq=False)
class Limit:
    """One limit on the selection of some `units`.

    Attributes
    ----------
    amount
        The number that the user gave, or None if a column holds one for each group.
    grouped
        Whether it applies in each group, and not to all units together.
    share
        Whether the amounts are shares of the units.
    """

    units: Units
    amount: float | None
    grouped: bool
    share: bool

    name: ClassVar[str]  # the option that asks for it
    companions: ClassVar[dict[str, str]] = {}  # the other options that it needs, and what they hold
    usage: ClassVar[str] = ""  # how those go together, for an error message
    # Whether its amount is the least that must be used, and whether the most. A quota is both.
    floor: ClassVar[bool] = False
    ceiling: ClassVar[bool] = False
    counts: ClassVar[bool] = True  # whether each unit uses 1, and not its own spend

    @classmethod
    def read(cls, units: Units, amount: float | None, grouped: bool) -> Self:
        """The limit that a user's option asks for. Refuses an amount that no data could meet."""
        if amount is None and not grouped:
            raise FormulaError(
                f"{cls.name}= must be one number, unless by= gives groups and total() is left out."
            )
        if amount is None:
            return cls(units, None, True, cls.counts and bool(np.any(units.options[cls.name] % 1)))
        if not (0 < amount < math.inf or (amount == 0 and not cls.ceiling)):
            raise FormulaError(f"{cls.name}={amount} must be positive and finite.")
        if cls.counts and amount >= 1 and not isinstance(amount, int):
            raise FormulaError(
                f"{cls.name}={amount} is not an integer, so it is a share, and a share must be "
                f"under 1. For a number of rows, write an integer: {cls.name}={int(amount)}."
            )
        return cls(units, amount, grouped, cls.counts and 0 < amount < 1)

    @property
    def exact(self) -> bool:
        """Whether it is a quota, which must be used up."""
        return self.floor and self.ceiling

    @cached_property
    def group(self) -> Ints:
        """Each unit's place among `bounds`: its group, or 0 for a limit on all units."""
        return self.units.group if self.grouped else np.zeros(len(self.units), np.intp)

    @cached_property
    def sizes(self) -> Ints:
        """The number of units in each group, or in all."""
        return np.bincount(self.group)

    @cached_property
    def bounds(self) -> Floats:
        """The amount for each group, or for all, in units or in money.

        A share is rounded to the side on which it is met: down for a ceiling and up for a floor.
        """
        given = np.full(len(self.sizes), np.inf if self.amount is None else float(self.amount))
        if self.amount is None:
            np.minimum.at(given, self.group, self.units.options[self.name])
        return rows_in(given, self.sizes, up=not self.ceiling) if self.share else given

    @cached_property
    def least(self) -> Floats:
        """The least that each group must use. One that is under its floor is selected whole."""
        return np.minimum(self.bounds, self.sizes) * self.floor

    @cached_property
    def most(self) -> Floats:
        """The most that each group may use, with an allowance for rounding."""
        return self.bounds * (1 + ROUNDING) if self.ceiling else np.full(len(self.sizes), np.inf)

    def uses(self, units: Units) -> Floats:
        """What selecting each unit uses of the limit."""
        return np.ones(len(units))

    def used(self, selected: Bools | Floats) -> Floats:
        """What a selection uses in each group, or in all."""
        return np.bincount(self.group, self.uses(self.units) * selected).astype(float)

    def broken(self, selected: Bools) -> Bools:
        """The groups in which a selection does not meet the limit."""
        return ((used := self.used(selected)) < self.least) | (used > self.most)

    def faults(self) -> Iterator[Fault]:
        """What single rows can get wrong in the columns that the limit reads."""
        if self.amount is not None:
            return
        name, column = self.name, self.units.options[self.name]
        remedy = f"{name}= is the limit for the whole of a group, on each of its rows."
        yield Fault(name, column < 0, "is negative", remedy)
        yield Fault(name, varies_in_group(column, self.group), "varies within a group", remedy)
        mixed = (column > 1) & bool(self.counts and np.any(column % 1 > 0))
        remedy = "Give whole numbers of units for all groups, or shares up to 1 for all."
        yield Fault(name, mixed, "is above 1 in a column with fractions", remedy)

    def check(self, labels: Labels) -> None:
        """Refuse a limit that allows none of these units, or asks for more than there are."""
        given, rows = f"{self.name}={self.amount}", len(self.units)
        if self.grouped and not np.any(self.uses(self.units) <= self.most[self.group]):
            raise DataError(
                f"{self.name}= allows no unit in any group of {labels.group}, the largest "
                f"of which has {self.sizes.max():,}. Raise it, or use larger groups."
            )
        if not self.grouped and self.floor and self.bounds[0] > rows:
            raise DataError(f"{given} asks for more units than the {rows:,} rows used.")
        if not self.grouped and self.share and not self.bounds[0]:
            raise DataError(f"{given} of {rows:,} rows is no rows at all. Raise the share.")

    def _amount_text(self, labels: Labels) -> str:
        """The amount of a limit within groups: its column's name, or its number."""
        return labels.options[self.name] if self.amount is None else f"{self.amount:,.10g}"

    def describe(self, selected: Bools, labels: Labels) -> str:
        """What the limit asks, in a few words."""
        kind = "at least" if not self.ceiling else "exactly" if self.floor else "at most"
        if not self.grouped:
            return f"{kind} {int(self.bounds[0]):,} units" + " in all" * bool(labels.group)
        amount = self._amount_text(labels)
        if not self.share:
            text = f"{amount} unit" + "s" * (amount != "1")
        elif self.amount is None:
            text = f"a share {amount} of the units"
        else:
            text = f"{100 * self.amount:.4g}% of the units, rounded "
            text += "down," if self.ceiling else "up,"
        return f"{kind} {text} in each of {len(self.sizes):,} groups of {labels.group}"

    def per_shift(self, labels: Labels) -> str:
        """The text of what multiplies this limit's shift in a threshold."""
        return over_weight(labels)

    def notes(self, selected: Bools, binding: Bools) -> Iterator[str]:
        """What a summary should add. `binding` marks the groups in which the limit binds."""
        if self.floor and (short := int(np.sum(self.sizes < self.bounds))):
            what = "quota" if self.ceiling else "floor"
            yield f"Groups with fewer units than their {what} are selected whole: {short:,}."
        if self.share and self.ceiling and (empty := int(np.sum(self.bounds == 0))):
            yield f"Groups in which the share rounds down to no unit: {empty:,}."


class Top(Limit):
    """A quota: exactly so many units."""

    name, floor, ceiling = "top", True, True


class AtMost(Limit):
    """A ceiling on the number of units."""

    name, ceiling = "at_most", True


class AtLeast(Limit):
    """A floor on the number of units."""

    name, floor = "at_least", True


class Budget(Limit):
    """A ceiling on the selected units' total spend."""

    name, ceiling, counts = "budget", True, False
    companions: ClassVar = {"spend": NUMBERS}
    usage = (
        "budget= caps the total of spend= over the selected units, as in budget=1000, spend=dollars"
    )

    def uses(self, units: Units) -> Floats:
        """Each unit's spend=."""
        return units.options["spend"]

    def faults(self) -> Iterator[Fault]:
        """A spend must be positive, since units are ranked by their payoff for each dollar."""
        remedy = "spend= is what selecting a unit takes from the budget, so it must be above zero."
        yield Fault("spend", self.uses(self.units) <= 0, "is not positive", remedy)
        yield from super().faults()

    def describe(self, selected: Bools, labels: Labels) -> str:
        """The budget, and how much of it the selection spends."""
        spent, spend = f"{self.uses(self.units)[selected].sum():,.10g}", labels.options["spend"]
        if not self.grouped:
            return f"{self.amount:,.10g} of {spend}{' in all' * bool(labels.group)} ({spent} spent)"
        return (
            f"at most {self._amount_text(labels)} of {spend} in each of {len(self.sizes):,} groups "
            f"of {labels.group} ({spent} spent in all)"
        )

    def per_shift(self, labels: Labels) -> str:
        """A budget's shift is multiplied by spend over weight, unless the two are one column."""
        spend = labels.options["spend"]
        return f" * {operand(spend)}{over_weight(labels)}" * (spend != labels.weights)

    def notes(self, selected: Bools, binding: Bools) -> Iterator[str]:
        """Units that no selection can afford, and a binding budget of which much is left."""
        if over := int(np.sum(self.uses(self.units) > self.most[self.group])):
            whose = "their group's" if self.grouped else "the"
            yield f"{over:,} units cost more than {whose} whole budget, and stay out."
        allowed = self.bounds[binding].sum()
        if allowed and (left := 1 - self.used(selected)[binding].sum() / allowed) > _UNSPENT:
            yield (
                f"Where the budget binds, {left:.0%} of it is left, because the next unit does not "
                "fit. With such lumpy spending, check by hand whether smaller units should fill it."
            )

"""`top=`, `at_most=` and `budget=`: raise the cost until the selection fits.

Units are taken in the order of weight x surplus / spend. One that costs more than the whole budget
is passed over.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from assuremodels._tools import operand
from assuremodels._tools.order import around
from assuremodels.constraints.base import Allocation, Constraint
from assuremodels.data import NUMBERS, SETTING, Bools, Fault, Floats, Ints, Labels, Units
from assuremodels.errors import DataError, FormulaError

TIED = 1e-13  # priorities this close, relatively, are equal
NUDGE = 1e-9  # the most by which a tie is broken, relatively
ROUNDING = 1e-12  # a total may be passed by this share, so that 0.1 + 0.1 + 0.1 fits 0.3
_SHARE_ROUNDING = 1e-9  # in rows, so that a third of 9 rows is 3
_SINGLE_ROUNDING = 2.0**-24, 0.1  # of a share that was held as a float32: relative, and in rows
_UNSPENT = 0.1  # of a budget: more than this gets a note


def rows_in(share: Any, rows: Any) -> Any:
    """A share of so many rows, rounded down, but not for an error in the share's last digit."""
    single = np.minimum(_SINGLE_ROUNDING[0] * share * rows, _SINGLE_ROUNDING[1])
    single = single * (np.float32(share).astype(float) == share)
    return np.floor(share * rows + _SHARE_ROUNDING + single)


def unspent(spent: float, budget: float) -> Iterator[str]:
    """A note, if much is left of a budget that binds."""
    if (left := 1 - spent / budget) > _UNSPENT:
        yield (
            f"Where the budget binds, {left:.0%} of it is left, because the next unit does not "
            "fit. With such lumpy spending, check by hand whether smaller units should fill it."
        )


class Total(Constraint):
    """A ceiling on the total spend of the selected units, which `exact` makes a quota."""

    counts: ClassVar[bool] = True  # whether the limit is a number of units, or a share of them

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.total = self._limit()
        self.eligible, self.worth = self.admits(self.units), self.units.weight / self.spend
        errors = (self.family.error(self.units) * self.worth)[self.worth > 0]
        self._gap = float(np.median(errors)) if len(errors) else 1.0

    def _check(self, value: float) -> None:
        given = f"{self.name}={value}"
        if not 0 < value < math.inf:
            raise FormulaError(f"{given} must be positive and finite.")
        if self.counts and value >= 1 and not isinstance(value, int):
            raise FormulaError(
                f"{given} is not an integer, so it is a share, and a share must be under 1. "
                f"For a number of rows, write an integer: {self.name}={int(value)}."
            )

    def _limit(self) -> Any:
        """The most that may be spent."""
        if self.name not in self.settings:
            raise FormulaError(f"{self.name}= must be one number, unless by= gives groups.")
        self._check(value := self.settings[self.name])
        given, rows = f"{self.name}={value}", len(self.units)
        if self.exact and value > rows:
            raise DataError(f"{given} asks for more units than the {rows:,} rows used.")
        if value >= 1 or not self.counts:
            return value
        if not (count := int(rows_in(value, rows))):
            raise DataError(f"{given} of {rows:,} rows is no rows at all. Raise the share.")
        return count

    def same_as(self, other: Constraint) -> bool:
        return type(other) is type(self) and np.array_equal(self.total, vars(other)["total"])

    def describe(self, selected: Bools, labels: Labels) -> str:
        return f"{'exactly' if self.exact else 'at most'} {self.total:,} units"

    @property
    def chance(self) -> Floats | float:
        return min(1.0, self.total / self.spend.sum())

    def admits(self, units: Units) -> Bools:
        return self.spend_of(units) <= self.total * (1 + ROUNDING)

    @cached_property
    def _lottery(self) -> Ints:
        """A fixed place for each unit, by which ties are broken."""
        places = np.empty(len(self.units), dtype=np.intp)
        tickets = np.random.default_rng(self.seed).permutation(len(places))
        places[self.units.known_order()] = tickets
        return places

    def _budget(self, weights: Floats | None) -> tuple[Floats, float]:
        """Each unit's spend, and the total allowed: the same share of a reweighted whole."""
        spend, total = self.spend * self.eligible, self.total * (1 + ROUNDING)
        if weights is None or not self.eligible.any():
            return spend, total
        counted = weights * spend
        return counted, total * float(counted.sum() / spend.sum())

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        spend, total = self._budget(weights)
        least = total * (1 - 2 * ROUNDING) if self.exact else 0.0
        return bool(least <= spend[selected].sum() <= total and self.eligible[selected].all())

    def _priority(self, surplus: Floats) -> Floats:
        finite = np.isfinite(surplus)
        priority = self.family.sign * np.where(finite, surplus, 0.0) * self.worth
        if finite.all():
            return priority
        beyond = self.family.sign * np.sign(surplus) * (np.abs(priority).max() + self._gap)
        return np.where(finite, priority, beyond)

    def _margin(
        self, priority: Floats, order: Ints, spend: Floats, total: float
    ) -> tuple[int, float, float]:
        """How many units of `order` fit, and the priorities of the last in and the first out."""
        count = int(np.searchsorted(np.cumsum(spend[order]), total, side="right"))
        last = priority[order[count - 1]] if count else priority[order[0]] + self._gap
        return count, last, priority[order[count]] if count < len(order) else last - self._gap

    def shift(self, surplus: Floats, weights: Floats | None) -> float:
        priority = self._priority(surplus)
        if not self.worth.all():
            priority = np.where(self.worth > 0, priority, priority.min() - self._gap)
        spend, total = self._budget(weights)
        order, spent = around(-priority, spend, total)
        _, last, first = self._margin(priority, order, spend, total - spent)
        return self.family.sign * (last + first) / 2

    def allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        units, priority = self.units, self._priority(surplus)
        order = np.argsort(-priority)
        count, last, first = self._margin(priority, order, *self._budget(weights))
        level, tied = (last + first) / 2, np.zeros(len(units), dtype=bool)
        size = abs(level) + float(np.median(np.abs(units.cost * self.worth))) or self._gap
        levels: Floats | float = level
        bars = self._bars(priority, order, weights) + NUDGE * size
        if not self.exact and min(level, first) <= TIED * size:
            # All who pay fit. The least of shifts leaves out the units of no weight.
            levels = level = TIED * size
            count = int(np.sum(priority > level))
        elif last - first <= TIED * size:
            # Winners of the lottery face a slightly lower bar than losers, whether tied or not, so
            # that no count sits on its threshold.
            tied = np.abs(priority - level) <= TIED * size
            order = np.lexsort([self._lottery, -np.where(tied, level, priority)])
            count = self._margin(priority, order, *self._budget(weights))[0]
            nudge = np.abs(priority[~tied] - level).min(initial=2 * NUDGE * size) / 2
            winners = self._lottery < self._lottery[order[count]]
            bars = levels = level + np.where(winners, -nudge, nudge)
            level += nudge
        selected = np.zeros(len(units), dtype=bool)
        selected[order[:count]] = self.eligible[order[:count]]
        bars, sign = bars if self.exact else np.maximum(bars, TIED * size), self.family.sign
        extra, bars = (self.extra(units, sign * priorities) for priorities in (levels, bars))
        lottery = int(np.sum(tied & selected)), int(tied.sum())
        return Allocation(sign * level, selected, extra, bars, lottery)

    def _bars(self, priority: Floats, order: Ints, weights: Floats | None) -> Floats:
        """The priority that each unit must beat, given the others': its own has no part in it."""
        spend, total = self._budget(weights)
        spent, room = np.cumsum(spend[order]), total - self.spend[order]
        rival = np.searchsorted(spent, room, side="right")
        behind = np.flatnonzero(rival >= np.arange(len(order)))  # so the sum held its own spend
        rival[behind] = np.searchsorted(spent, (room + spend[order])[behind], side="right")
        bars = np.empty(len(order))
        bars[order] = np.append(priority[order], priority[order[-1]] - self._gap)[rival]
        return bars


class Top(Total):
    name, exact = "top", True
    options: ClassVar = {"top": SETTING}


class AtMost(Total):
    name = "at_most"
    options: ClassVar = {"at_most": SETTING}


class Budget(Total):
    name, counts = "budget", False
    options: ClassVar = {"budget": SETTING, "spend": NUMBERS}
    usage = (
        ": budget= caps the total of spend= over the selected units, as in budget=1000, "
        "spend=dollars"
    )

    @staticmethod
    def spend_of(units: Units) -> Floats:
        return units.options["spend"]

    @classmethod
    def faults(cls, units: Units) -> list[Fault]:
        remedy = "spend= is what selecting a unit takes from the budget, so it must be above zero."
        return [Fault("spend", units.options["spend"] <= 0, "is not positive", remedy)]

    def describe(self, selected: Bools, labels: Labels) -> str:
        spent = self.spend[selected].sum()
        return f"{self.total:,.10g} of {labels.options['spend']} ({spent:,.10g} spent)"

    def lever_text(self, labels: Labels) -> str:
        spend = labels.options["spend"]
        return f" * {operand(spend)}{super().lever_text(labels)}" * (spend != labels.weights)

    def notes(self, selected: Bools, shift: Any) -> Iterator[str]:
        if not self.eligible.all():
            yield f"{np.sum(~self.eligible):,} units cost more than the whole budget, and stay out."
        if shift:
            yield from unspent(self.spend[selected].sum(), self.total)

"""Several limits met together: floors, ceilings and budgets in each group, and a limit on all.

A unit's *value* is its weighted surplus. The limits charge it a price for its place and a price for
each dollar of its spend, and `knapsack` finds the selection and those prices. Limits on numbers of
units are nested, so the best selection under them is found exactly.

The shift has a row of the two prices for each group, and a last row for the limit on all units.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from assuremodels.constraints.base import NUDGE, Allocation, Shift
from assuremodels.constraints.knapsack import Filling, Groups, entry_bars, fill
from assuremodels.constraints.limits import Limit, over_weight
from assuremodels.constraints.lottery import lottery_chances
from assuremodels.constraints.rivals import AmongRivals, Entry, weighted_means
from assuremodels.data import Bools, Floats, Ints, Labels, Units
from assuremodels.data.noise import SMALL_GROUP
from assuremodels.errors import DataError, FormulaError

_MANY = 20_000  # units under one budget, among whom no single unit moves its price perceptibly
_HALVINGS = 60  # in the search for the price of a place, where groups have budgets


class _Layout(NamedTuple):
    """The groups' limits, and the units that are `eligible` because some selection can hold them.

    The floors leave `spare` of the budget on all, and `room` in each group for one unit's spend.
    """

    groups: Groups
    eligible: Bools
    spare: float
    room: Floats


class _Solution(NamedTuple):
    """A filling, the price of a place among all units, and that price as each unit faces it.

    The `faced` price leaves out the unit's own value: it is the first unit's out for one that is
    taken, and the last unit's in for one that is not.
    """

    filling: Filling
    place: float
    faced: Floats


def _between(price: Any, below: Any, above: Any, gap: float) -> Any:
    """The price if it separates the values `below` from those `above`, or else one that does."""
    with np.errstate(invalid="ignore"):
        middle = np.where(np.isinf(above), below + gap, (below + above) / 2)
    middle = np.where(np.isinf(below), above - gap, middle)
    return np.where((below < price) & (price < above), price, middle)


class Nested(AmongRivals):
    """Any list of limits. Its private arrays hold one group after another, in `_order`."""

    itemised = always = True
    # For new rows: the two prices that the limit on all had in the fit, and what its budget spared.
    outside: tuple[float, ...] = (0.0, 0.0)
    outside_spare: float | None = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.relative = self.units.noise.group is not None
        self._budgets = [limit for limit in self.sums if not limit.counts]
        # Without groups, limits on the number go inside a budget, as those of the one group.
        inside = not self.relative and bool(self._budgets)
        self._inner = [k for k in self.sums if k.grouped or (inside and k.counts)]
        self._counts = [k for k in self.sums if k.counts and k not in self._inner]
        self._budget = min([k.most[0] for k in self._budgets if not k.grouped], default=np.inf)

    def for_new(self, units: Units, shift: Shift) -> Self:
        """New groups meet their own limits, and the limit on all keeps the prices that it had."""
        kept = [replace(limit, units=units) for limit in self._inner]
        new = type(self)(self.family, units, kept, self.seed)
        new.outside = tuple(self.family.sign * shift[-1]) if np.ndim(shift) else self.outside
        new.outside_spare = self._layout.spare
        new._budgets, new.keeps_floors = self._budgets, self.keeps_floors
        return new

    def check(self, labels: Labels) -> None:
        """Refuse limits that contradict each other, as the cheapest selection for them shows."""
        super().check(labels)
        if self._counts and self._budget < np.inf:
            raise FormulaError(
                "Under by=, a budget on all units cannot stand beside a limit on their number. "
                "Wrap only one of the two in total()."
            )
        for limit in self.sums:
            if (broken := limit.broken(self._cheapest)).any():
                asked = "; ".join(each.describe(self._cheapest, labels) for each in self.sums)
                where = f" in {broken.sum():,} of the groups" * limit.grouped
                raise DataError(
                    f"The limits cannot all be met: {asked}. The nearest selection, of "
                    f"{self._cheapest.sum():,} units, breaks {limit.name}={where}."
                )

    def uses(self, units: Units) -> Floats:
        """One for every unit, so that a priority is a value. Spend has a price of its own."""
        return np.ones(len(units))

    def _dollars(self, units: Units) -> Floats:
        """Each unit's spend, or 1 if there is no budget."""
        return self._budgets[0].uses(units) if self._budgets else np.ones(len(units))

    @cached_property
    def _order(self) -> Ints:
        """The units, one group after another."""
        return np.argsort(self.units.group, kind="stable")

    @cached_property
    def _group(self) -> Ints:
        """The group of each unit in `_order`."""
        return self.units.group[self._order]

    def _unsorted(self, values: np.ndarray) -> Any:
        """Values that are held in `_order`, in the units' own order."""
        result = np.empty_like(values)
        result[self._order] = values
        return result

    @cached_property
    def _layout(self) -> _Layout:
        """The groups' limits, and what can be afforded beside the cheapest units for the floors."""
        sizes, group = np.bincount(self._group), self._group
        least, most, budget = 0.0 * sizes, 1.0 * sizes, np.full(len(sizes), np.inf)
        for limit in self._inner:
            if limit.counts:
                least, most = np.maximum(least, limit.least), np.minimum(most, limit.most)
            else:
                budget = np.minimum(budget, limit.most)
        starts, spend = np.append(0, np.cumsum(sizes)), self._dollars(self.units)[self._order]
        groups = Groups(starts, spend, least.astype(np.intp), most.astype(np.intp), budget)
        needed = spend * fill(-spend, groups._replace(budget=budget + np.inf), 0.0).taken
        # A unit can take the place of the dearest of those that its group's floor needs.
        spare = self._budget - needed.sum() if self.outside_spare is None else self.outside_spare
        room = np.minimum(budget - np.bincount(group, needed), spare)
        room += np.maximum.reduceat(needed, starts[:-1])
        eligible = ((spend <= room[group]) | (needed > 0)) & (groups.most > 0)[group]
        affordable = np.bincount(group[eligible], minlength=len(sizes))
        groups = groups._replace(most=np.minimum(groups.most, affordable))
        return _Layout(groups, eligible, spare, room)

    def admits(self, units: Units) -> Bools:
        """The fitted units that some selection could hold, or new ones that are no dearer."""
        if units is self.units:
            return self._unsorted(self._layout.eligible)
        return self._dollars(units) <= self._layout.room[0]

    @cached_property
    def contested(self) -> Bools:
        """The eligible units, but for those of a group whose floor needs all that it has."""
        groups, eligible, *_ = self._layout
        spare = np.bincount(self._group, eligible) > groups.least
        return self.eligible & spare[self.units.group]

    @cached_property
    def _cheapest(self) -> Bools:
        """The selection that spends least of those that meet the floors."""
        groups, eligible, *_ = self._layout
        spend = groups.spend * (1 + NUDGE * self.tickets[self._order] / len(eligible))  # untied
        solution = self._solve(np.where(eligible, -spend, -np.inf))
        return self._unsorted(solution.filling.taken)

    @cached_property
    def chance(self) -> Floats:
        """Each unit's chance in a lottery that meets the limits on average."""
        return lottery_chances(self.sums, self.units.group, self.eligible, self._cheapest)

    @cached_property
    def _handicap(self) -> Floats:
        """What the lottery takes from each unit's value, which is just enough to break ties."""
        size = float(np.mean(np.abs(self.units.cost * self.worth))) + self.typical_error
        return NUDGE * size * (1 + self.tickets[self._order]) / len(self._order)

    def _values(self, priority: Floats) -> Floats:
        """The units' values in `_order`, with ties broken."""
        return np.where(self._layout.eligible, priority[self._order] - self._handicap, -np.inf)

    def _solve(self, value: Floats, admitted: Bools | None = None) -> _Solution:
        """The best selection. A quota on all units stays unfilled if too few are `admitted`."""
        groups, (place, dollar) = self._layout.groups, self.outside
        if not self._counts:
            filling = fill(value, groups, place, dollar, self._budget)
            return _Solution(filling, place, np.full(len(value), place))
        least, most = max(k.least[0] for k in self._counts), min(k.most[0] for k in self._counts)
        place = self._place_price(value, least, most) if self._budgets else -np.inf
        allowed = fill(value, groups, place)
        unbudgeted = groups._replace(budget=groups.budget + np.inf)
        taken = fill(np.where(allowed.taken, value, -np.inf), unbudgeted, np.inf).taken
        # What the groups' ceilings allow and their floors do not need competes for the places left.
        optional = allowed.taken & ~taken
        if admitted is not None and self.exact:
            optional &= admitted
        rows = np.flatnonzero(optional)
        rows, gap = rows[np.argsort(-value[rows])], self.typical_error
        ranked = np.concatenate([[np.inf], value[rows], [value[rows].min(initial=0.0) - gap]])
        few, many = np.clip(np.array([least, most]) - taken.sum(), 0, len(rows)).astype(int)
        count = np.clip(np.sum(value[rows] > 0), few, many)
        taken[rows[:count]] = True
        if self._budgets:
            return _Solution(allowed._replace(taken=taken), place, np.full(len(value), place))
        out, inside = (np.clip(0.0, ranked[many + k], ranked[few + k]) for k in (1, 0))
        place = float(_between(0.0, ranked[count + 1], ranked[count], gap))
        return _Solution(allowed._replace(taken=taken), place, np.where(taken, out, inside))

    def _place_price(self, value: Floats, least: float, most: float) -> float:
        """Under budgets in groups, the highest price of a place at which enough units are taken."""

        def count(price: float) -> int:
            return int(fill(value, self._layout.groups, price).taken.sum())

        if least <= (free := count(0.0)) <= most:
            return 0.0
        target, size = np.clip(free, least, most), np.abs(value[np.isfinite(value)]).max(initial=0)
        lo, hi = (0.0, size) if free > most else (-2 * size, 0.0)
        while count(lo) < target and lo > -size / NUDGE:  # beyond which only spend counts
            lo, hi = 4 * lo, lo
        for _ in range(_HALVINGS):
            found = count(middle := (lo + hi) / 2)
            lo, hi = (middle, hi) if found >= target else (lo, middle)
            if found == target:
                break
        return float(lo)

    def _trials(
        self, value: Floats, found: _Solution, careful: bool
    ) -> Iterator[tuple[Any, Floats]]:
        """Some units, and the prices of a dollar that would leave room for each of them.

        Those are free of a unit's own value. They are exact in small groups with budgets. Among
        many units, and only if `careful`, room is left for a unit of average spend.
        """
        (groups, eligible, *_), (taken, margin, _) = self._layout, found.filling
        sizes, limited = np.diff(groups.starts), np.isfinite(groups.budget)
        small = limited & (sizes <= SMALL_GROUP)
        if careful and (np.any(limited & ~small) or (self._budget < np.inf and len(value) < _MANY)):
            usual, floors = groups.spend.mean(), groups.spend * self._cheapest[self._order]
            budgets = np.maximum(
                groups.budget - usual, np.bincount(self._group, floors) * (1 + NUDGE)
            )
            total = max(self._budget - usual, floors.sum() * (1 + NUDGE))
            tighter = groups._replace(budget=budgets)
            yield ~taken, fill(value, tighter, found.place, self.outside[1], total).margin
        for k in range(sizes[small].max(initial=0)):
            rows = groups.starts[:-1][small & (sizes > k)] + k
            rows, others = rows[eligible[rows]], value.copy()
            others[rows], held = -np.inf, np.bincount(self._group[rows], minlength=len(sizes))
            spent = np.bincount(self._group[rows], groups.spend[rows], len(sizes))
            rest = groups._replace(
                least=groups.least - held, most=groups.most - held, budget=groups.budget - spent
            )
            yield rows, fill(others, rest, found.place, margin[-1]).margin

    def _bars(self, value: Floats, found: _Solution, careful: bool) -> tuple[Floats, Ints]:
        """The value that each unit must beat given the others', and the rival who sets it."""
        bars, rival = entry_bars(value, self._layout.groups, found.faced, found.filling.margin)
        for rows, prices in self._trials(value, found, careful):
            again, theirs = entry_bars(value, self._layout.groups, found.faced, prices)
            bars[rows], rival[rows] = again[rows], theirs[rows]
        return bars + self._handicap, rival

    def allocate(
        self, surplus: Floats, weights: Floats | None, admitted: Bools | None = None
    ) -> Allocation:
        """The best selection. A floor takes units that are not `admitted` if it has to."""
        groups, sign, group = self._layout.groups, self.family.sign, self._group
        value = self._values(priority := self.priority(surplus))
        found = self._solve(value, None if admitted is None else admitted[self._order])
        (taken, _, dollar), starts = found.filling, groups.starts[:-1]
        net = value - (charged := dollar[group] * groups.spend)
        first = np.maximum.reduceat(np.where(taken, -np.inf, net), starts)
        last = np.minimum.reduceat(np.where(taken, net, np.inf), starts)
        place = _between(found.place, first, last, self.typical_error)
        levels = self._unsorted(place[group] + charged + self._handicap)
        bars, selected = self._unsorted(self._bars(value, found, True)[0]), self._unsorted(taken)
        tied = (np.abs(priority - bars) < self._handicap.max()) & (levels > self._handicap.max())
        if admitted is not None and not self.keeps_floors:
            selected &= admitted
        shift = sign * np.column_stack([np.append(place, found.place), dollar]) + 0.0
        extra, bars = (self._raised(self.units, sign * each) for each in (levels, bars))
        return Allocation(
            shift, selected, extra, bars, (int(np.sum(tied & selected)), int(tied.sum()))
        )

    def _entry(self, priority: Floats) -> Entry:
        """Each unit's bar, with the pool of units whose shared price has a part in it."""
        found = self._solve(value := self._values(priority))
        (bars, rival), margin = self._bars(value, found, False), found.filling.margin
        in_all = 0 if margin[-1] or (found.place and not self._budgets) else -1
        pool = np.where(margin[:-1] > margin[-1], np.arange(1, len(margin)), in_all)
        priced = np.isfinite(bars) & self._layout.eligible & (np.abs(bars) > self._handicap)
        rival = np.where(priced & (rival >= 0), self._order[rival], -1)
        bars = self._unsorted(np.where(priced, bars, 0.0))
        return Entry(bars, self._unsorted(rival), pool[self.units.group])

    def unused(self, price: Floats, surplus: Floats, weights: Floats | None) -> Bools:
        """The units that were given a price, and now face none.

        In a small group that happens by chance, and counts only if there is a limit on all units.
        """
        lifted = (price != 0) & (self.prices(surplus, weights) == 0)
        if len(self._inner) < len(self.sums) or not self.relative:
            return lifted
        return lifted & ~self.units.noise.small_groups[self.units.group]

    def _bars_fall(self, entry: Entry, own: Floats, density: Floats) -> Floats:
        """A bar moves with its rival, and with a shared price, which holds expected spend fixed.

        That price acts on a unit's spend less its rival's.
        """
        assert entry.pool is not None
        contests, dollars = entry.rival >= 0, self._dollars(self.units)
        rivals = super()._bars_fall(entry, np.vstack([own, dollars]), density * contests) * contests
        exposed = (dollars - rivals[-1]) * (entry.pool >= 0)
        pushes = density * exposed * (own - rivals[:-1])
        return rivals[:-1] + exposed * weighted_means(entry.pool + 1, density * exposed**2, pushes)

    def _charges(self, units: Units, shift: Shift) -> Floats:
        """The weighted payoff that a shift asks of each unit."""
        if not np.ndim(shift):
            return np.zeros(len(units))
        return shift[units.group, 0] + shift[units.group, 1] * self._dollars(units)

    def price(self, shift: Shift) -> Floats:
        """What the two prices of each unit's group add to its cost."""
        return self._charges(self.units, shift) * self.cost_per_shift

    def extra(self, units: Units, shift: Shift) -> Floats:
        """What the fit's prices add to the cost of new units, which have no groups. Ties lose."""
        lost = self.family.sign * self._handicap.max()
        return self._raised(units, self._charges(units, shift) + lost)

    def shifts(self, shift: Shift) -> dict[str, Any]:
        """The price of a place and, under a budget, of a dollar: for each group, or for all."""
        prices = (shift[:-1].T if self.relative else shift[0]) if np.ndim(shift) else (0.0, 0.0)
        return {"shift": prices[0]} | ({"shift_per_spend": prices[1]} if self._budgets else {})

    def shift_text(self, labels: Labels) -> tuple[str, str]:
        """That the shift is divided by the weight, and what it differs by."""
        text = f"shift is set{' in each group' * self.relative} to meet the limits"
        text += f", and rises with {labels.options['spend']}" if "spend" in labels.options else ""
        return over_weight(labels), text

    def binding(self, limit: Limit, shift: Shift) -> Bools:
        """The groups in which a limit has moved a price, or whether one on all units has."""
        if not np.ndim(shift):
            return np.zeros(len(limit.sizes), dtype=bool)
        prices = self.family.sign * shift[:, int(not limit.counts)]
        moved = prices[:-1] - prices[-1] if limit in self._inner else prices[-1:]
        return ((moved > 0) & limit.ceiling) | ((moved < 0) & limit.floor)

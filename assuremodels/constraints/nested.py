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
    """A price that separates the best unit left out (`below`) from the worst taken (`above`).

    It is `price` itself if that does so, and otherwise their midpoint, or `gap` beyond the one that
    exists. Thresholds set at it then imply the selection.
    """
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
        """Sort the limits by where they act: inside each group, or on all units together."""
        super().__init__(*arguments)
        self.relative = self.units.noise.group is not None
        self._budgets = [limit for limit in self.sums if not limit.counts]
        # Without groups, limits on the number go inside a budget, as those of the one group.
        inside = not self.relative and bool(self._budgets)
        self._inner = [k for k in self.sums if k.grouped or (inside and k.counts)]
        self._counts = [k for k in self.sums if k.counts and k not in self._inner]
        self._budget = min([k.most[0] for k in self._budgets if not k.grouped], default=np.inf)

    def for_new(self, units: Units, shift: Shift) -> Self:
        """The limits for `predict` to apply to new rows that have groups.

        Each new group meets its own limits. The limit on all units is not applied again, since a
        new batch may be of any size. Instead the rows pay what it charged in the fit, which is the
        last row of `shift`.
        """
        kept = [replace(limit, units=units) for limit in self._inner]
        new = type(self)(self.family, units, kept, self.seed)
        new.outside = tuple(self.family.sign * shift[-1]) if np.ndim(shift) else self.outside
        new.outside_spare = self._layout.spare
        new._budgets, new.keeps_floors = self._budgets, self.keeps_floors
        return new

    def check(self, labels: Labels) -> None:
        """Refuse limits that contradict each other, before anything is fitted.

        If any selection meets them all, the cheapest one that meets the floors does, so only that
        is tried.
        """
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
        """One for every unit, so that units are ranked by weighted surplus, not per dollar.

        With several limits no single ranking serves, and spend is charged for separately.
        """
        return np.ones(len(units))

    def _dollars(self, units: Units) -> Floats:
        """Each unit's spend, for the budgets to charge. Without a budget it is 1, and unused."""
        return self._budgets[0].uses(units) if self._budgets else np.ones(len(units))

    @cached_property
    def _order(self) -> Ints:
        """The units' positions sorted by group, which is the layout that `knapsack` needs."""
        return np.argsort(self.units.group, kind="stable")

    @cached_property
    def _group(self) -> Ints:
        """Each unit's group, with the units sorted by group as `knapsack` holds them."""
        return self.units.group[self._order]

    def _unsorted(self, values: np.ndarray) -> Any:
        """Put values that are sorted by group, as `knapsack` gives them, in the units' order."""
        result = np.empty_like(values)
        result[self._order] = values
        return result

    @cached_property
    def _layout(self) -> _Layout:
        """The limits in the form that `knapsack` reads, and the units that can be afforded.

        Several limits of one kind are merged into the tightest. A unit is left out for good if it
        would not fit beside the cheapest units that the floors need, since it would otherwise block
        cheaper ones behind it.
        """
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
        """The units that a high enough estimate could get selected, given their spend.

        New units without groups are held to the greatest spend that a fitted one could have had.
        """
        if units is self.units:
            return self._unsorted(self._layout.eligible)
        return self._dollars(units) <= self._layout.room[0]

    @cached_property
    def contested(self) -> Bools:
        """The units whose estimates can change whether they are taken, which alone guide tuning.

        They can be afforded, and their group's floor does not need every unit that it has.
        """
        groups, eligible, *_ = self._layout
        spare = np.bincount(self._group, eligible) > groups.least
        return self.eligible & spare[self.units.group]

    @cached_property
    def _cheapest(self) -> Bools:
        """The selection that spends least of those that meet the floors.

        It shows whether the limits can be met at all, and how far a budget could be cut.
        """
        groups, eligible, *_ = self._layout
        spend = groups.spend * (1 + NUDGE * self.tickets[self._order] / len(eligible))  # untied
        solution = self._solve(np.where(eligible, -spend, -np.inf))
        return self._unsorted(solution.filling.taken)

    @cached_property
    def chance(self) -> Floats:
        """Each unit's chance in a lottery that meets the limits on average, for comparison."""
        return lottery_chances(self.sums, self.units.group, self.eligible, self._cheapest)

    @cached_property
    def _handicap(self) -> Floats:
        """A tiny amount, drawn by lottery, that is taken off each unit's value to break ties."""
        return NUDGE * self._magnitude * (1 + self.tickets[self._order]) / len(self._order)

    def _values(self, priority: Floats) -> Floats:
        """The weighted surpluses as `knapsack` takes them: sorted by group, and without ties.

        A unit that cannot be afforded gets minus infinity.
        """
        return np.where(self._layout.eligible, priority[self._order] - self._handicap, -np.inf)

    def _solve(self, value: Floats, admitted: Bools | None = None) -> _Solution:
        """The selection of greatest total `value` under the limits, with its Lagrange multipliers.

        `knapsack.fill` meets the groups' limits and any budget. A limit on the number of all units
        is then met greedily, from the units that the groups neither need nor forbid. A quota stays
        unfilled if too few of those are `admitted` by `fdr=`.
        """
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
        """The charge for each selected unit that brings their number within `least` and `most`.

        With budgets in groups, that charge changes which units each budget buys, so it is found by
        bisection. It may leave a few units too many, which the caller drops.
        """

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
        """Sets of units, each with the prices of a dollar at which there would be room for them.

        A unit's threshold must not depend on its own estimate, and the price at which a budget is
        met does. So in small groups with budgets, each unit in turn is forced in and the others are
        priced again. Among many units, and only if `careful`, the budget is instead cut by an
        average spend, once, for all the units that are out.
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
        """The weighted surplus that each unit must beat, given the others', to be selected.

        Welfare is estimated at these bars. Also returns the position of the unit in the same group
        that sets each bar, or -1. A search, which needs speed, is not `careful`.
        """
        bars, rival = entry_bars(value, self._layout.groups, found.faced, found.filling.margin)
        for rows, prices in self._trials(value, found, careful):
            again, theirs = entry_bars(value, self._layout.groups, found.faced, prices)
            bars[rows], rival[rows] = again[rows], theirs[rows]
        return bars + self._handicap, rival

    def allocate(
        self, surplus: Floats, weights: Floats | None, admitted: Bools | None = None
    ) -> Allocation:
        """The selection of greatest weighted surplus that meets all the limits.

        It comes with the rise in each unit's cost that implies it: a charge for the unit's `place`,
        and one for each `dollar` of its spend. `admitted` marks the units that `fdr=` lets in, and
        the others are taken only if a floor needs them.
        """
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
        tied = (np.abs(priority - bars) < self._handicap.max()) & (
            np.abs(levels) > self._handicap.max()
        )
        if admitted is not None and not self.keeps_floors:
            selected &= admitted
        shift = sign * np.column_stack([np.append(place, found.place), dollar]) + 0.0
        extra, bars = (self._raised(self.units, sign * each) for each in (levels, bars))
        return Allocation(
            shift, selected, extra, bars, (int(np.sum(tied & selected)), int(tied.sum()))
        )

    def _entry(self, priority: Floats) -> Entry:
        """What each unit must beat given the others, and who sets that, for tuning a rule.

        A bar of 0 stands for one that no limit raises, or that no estimate can change. `pool` says
        which units share a budget's or a total's multiplier, so that a search can follow how it
        moves.
        """
        found = self._solve(value := self._values(priority))
        (bars, rival), margin = self._bars(value, found, False), found.filling.margin
        in_all = 0 if margin[-1] or (found.place and not self._budgets) else -1
        pool = np.where(margin[:-1] > margin[-1], np.arange(1, len(margin)), in_all)
        priced = np.isfinite(bars) & self._layout.eligible & (np.abs(bars) > self._handicap)
        rival = np.where(priced & (rival >= 0), self._order[rival], -1)
        bars = self._unsorted(np.where(priced, bars, 0.0))
        return Entry(bars, self._unsorted(rival), pool[self.units.group])

    def unused(self, price: Floats, surplus: Floats, weights: Floats | None) -> Bools:
        """The units that a search scored at a limit's `price`, which its rule leaves slack.

        The search is then repeated without that price. In a small group a limit goes slack by
        chance, so there it counts only if there is a limit on all units.
        """
        lifted = (price != 0) & (self.prices(surplus, weights) == 0)
        if len(self._inner) < len(self.sums) or not self.relative:
            return lifted
        return lifted & ~self.units.noise.small_groups[self.units.group]

    def _bars_fall(self, entry: Entry, own: Floats, density: Floats) -> Floats:
        """How fast each unit's bar falls with each parameter of a rule, for a search's gradient.

        A bar moves with the rival who sets it, and with any multiplier that many units share. That
        one moves so as to hold their expected spend fixed, and acts on a unit's spend less its
        rival's. `own` is the fall in each unit's own priority, and `density` that of the priority
        at its bar.
        """
        assert entry.pool is not None
        contests, dollars = entry.rival >= 0, self._dollars(self.units)
        rivals = super()._bars_fall(entry, np.vstack([own, dollars]), density * contests) * contests
        exposed = (dollars - rivals[-1]) * (entry.pool >= 0)
        pushes = density * exposed * (own - rivals[:-1])
        return rivals[:-1] + exposed * weighted_means(entry.pool + 1, density * exposed**2, pushes)

    def _charges(self, units: Units, shift: Shift) -> Floats:
        """The weighted payoff that the limits ask of each unit: for its place and for its spend.

        `shift` has those two prices for each group, or is 0 if no limit was imposed.
        """
        if not np.ndim(shift):
            return np.zeros(len(units))
        return shift[units.group, 0] + shift[units.group, 1] * self._dollars(units)

    def price(self, shift: Shift) -> Floats:
        """What the limits add to each fitted unit's cost at this shift, for scoring a rule."""
        return self._charges(self.units, shift) * self.cost_per_shift

    def extra(self, units: Units, shift: Shift) -> Floats:
        """What the fit's limits add to the cost of new units without groups, for `predict`.

        A unit that ties with the last one selected stays out.
        """
        lost = self.family.sign * self._handicap.max()
        return self._raised(units, self._charges(units, shift) + lost)

    def shifts(self, shift: Shift) -> dict[str, Any]:
        """The columns of `Results.shift`: the charge for a place and, under a budget, a dollar."""
        prices = (shift[:-1].T if self.relative else shift[0]) if np.ndim(shift) else (0.0, 0.0)
        return {"shift": prices[0]} | ({"shift_per_spend": prices[1]} if self._budgets else {})

    def shift_text(self, labels: Labels) -> tuple[str, str]:
        """For the summary's rule: the text that follows "shift", and a clause on how it is set."""
        text = f"shift is set{' in each group' * self.relative} to meet the limits"
        text += f", and rises with {labels.options['spend']}" if "spend" in labels.options else ""
        return over_weight(labels), text

    def binding(self, limit: Limit, shift: Shift) -> Bools:
        """The groups in which a limit binds, for the summary. One on all units has one entry.

        It binds where its multiplier is not zero: a ceiling has raised the charge above that for
        all units, or a floor has lowered it.
        """
        if not np.ndim(shift):
            return np.zeros(len(limit.sizes), dtype=bool)
        prices = self.family.sign * shift[:, int(not limit.counts)]
        moved = prices[:-1] - prices[-1] if limit in self._inner else prices[-1:]
        return ((moved > 0) & limit.ceiling) | ((moved < 0) & limit.floor)

"""The most valuable units under limits on each group's number of units and on spend.

This is the Lagrangian relaxation of a knapsack with cardinality constraints. At a price for a place
and a price for each dollar, a group takes the units whose value exceeds what they are charged, and
then more or fewer of its best until its number is in range. The price of a dollar is raised just
until the budget holds. That is the linear programme's solution, less the one exchange of units that
it makes only in part.

The arrays hold one group after another.
"""

from typing import Any, NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled_in_order, fused
from assuremodels.data import Bools, Floats, Ints

_FEW = 8  # units in a group, for which comparing every pair is quicker than a partition
_STEPS = 200  # of the search for a price, which takes about the logarithm of the number of units


class Groups(NamedTuple):
    """Where each group starts, each unit's spend, and each group's limits.

    `starts` ends with the number of units. A `budget` is infinite where there is none.
    """

    starts: Ints
    spend: Floats
    least: Ints
    most: Ints
    budget: Floats


class Filling(NamedTuple):
    """The units taken, and two prices of a dollar for each group and then for all together.

    At the `margin` the next exchange of units just pays. At `price`, a little higher, none is tied.
    """

    taken: Bools
    margin: Floats
    price: Floats


class _Work(NamedTuple):
    """Scratch arrays: each unit's net value, a permutation, and the last trial's marks and spend.

    `price` is the least that a dollar costs in each group, and then in all.
    """

    net: Floats
    order: Ints
    taken: Bools
    spent: Floats
    price: Floats


@fused
def _partition(net: Floats, order: Ints, lo: int, hi: int, k: int) -> None:
    """Arrange `order[lo : hi + 1]` so that `net` is no less before place `k` than after it.

    This is Hoare's selection. It works in place, as NumPy's would not, which matters for a great
    many small groups.
    """
    while lo <= k <= hi and lo < hi:
        pivot, i, j = net[order[(lo + hi) // 2]], lo, hi
        while i <= j:
            while net[order[i]] > pivot:
                i += 1
            while net[order[j]] < pivot:
                j -= 1
            if i <= j:
                order[i], order[j], i, j = order[j], order[i], i + 1, j - 1
        lo, hi = (i if j < k else lo), (j if k < i else hi)


@compiled_in_order
def _take(
    value: Floats, groups: Groups, active: Ints, place: float, dollar: float, work: _Work
) -> float:
    """Mark the units that the `active` groups take at these two prices. Returns what they spend."""
    starts, spend, least, most, _ = groups
    net, order, taken, spent, price = work
    total = 0.0
    for g in active:
        start, stop, charged, paying = starts[g], starts[g + 1], max(dollar, price[g]), 0
        for i in range(start, stop):
            net[i] = value[i] - charged * spend[i]
            taken[i] = net[i] > place
            paying += taken[i]
        count, spent[g] = min(max(paying, least[g]), most[g]), 0.0
        if count != paying and stop - start <= _FEW:
            for i in range(start, stop):
                ahead = 0
                for j in range(start, stop):
                    ahead += (net[j] > net[i]) | ((net[j] == net[i]) & (j < i))
                taken[i] = ahead < count
        elif count != paying:
            _partition(net, order, start, stop - 1, start + count - 1)
            for k in range(start, stop):
                taken[order[k]] = k < start + count
        for i in range(start, stop):
            spent[g] += spend[i] * taken[i]
        total += spent[g]
    return total


@compiled_in_order
def _bid_up(
    value: Floats,
    groups: Groups,
    active: Ints,
    place: float,
    budget: float,
    trial: float,
    work: _Work,
    over: Bools,
    under: Bools,
) -> tuple[float, float]:
    """The `margin` and `price` of a dollar at which the `active` groups together meet a budget.

    `over` and `under` both hold their selection at the present prices, which spends too much.
    They are made to bracket the budget ever more closely, and `under` is the answer. Each `trial`
    is the price at which the two are equally good. A group on which
    they agree is settled, so most groups are visited only a few times.
    """
    starts, spend, taken = groups.starts, groups.spend, work.taken
    settled, width, price, upper = 0.0, np.inf, np.inf, np.inf
    for _ in range(_STEPS):
        spent = settled + _take(value, groups, active, place, trial, work)
        side, upper = (over, upper) if spent > budget else (under, trial)
        kept, gain, extra = 0, 0.0, 0.0
        for g in active:
            differs = False
            for i in range(starts[g], starts[g + 1]):
                side[i] = taken[i]
                if over[i] != under[i]:
                    sign, differs = 1.0 if over[i] else -1.0, True
                    gain, extra = gain + sign * (value[i] - place), extra + sign * spend[i]
            if differs or upper == np.inf:
                active[kept], kept = g, kept + 1
            else:
                settled += work.spent[g]
        active = active[:kept]
        if upper == np.inf:
            trial *= 4
        elif 0 < extra < width:
            width, price, trial = extra, upper, gain / extra
        else:
            break
    return trial, price


@compiled_in_order
def _fill(
    value: Floats, groups: Groups, place: float, dollar: float, budget: float, guess: float
) -> tuple:
    """The fields of `Filling`: each group meets its own budget, and then all meet the total."""
    count, size = len(groups.least), len(value)
    margin, price = np.full(count + 1, dollar), np.full(count + 1, dollar)
    work = _Work(np.empty(size), np.arange(size), np.empty(size, np.bool_), np.empty(count), price)
    every = np.arange(count)
    spent = _take(value, groups, every, place, dollar, work)
    over, taken, trial = work.taken.copy(), work.taken.copy(), dollar + guess
    for g in np.flatnonzero(work.spent > groups.budget):
        margin[g], price[g] = _bid_up(
            value, groups, every[g : g + 1], place, groups.budget[g], trial, work, over, taken
        )
    if spent > budget and groups.spend[taken].sum() > budget:
        margin[-1], price[-1] = _bid_up(
            value, groups, every, place, budget, trial, work, taken.copy(), taken
        )
    return taken, np.maximum(margin, margin[-1]), np.maximum(price, price[-1])


def fill(
    value: Floats, groups: Groups, place: float, dollar: float = 0.0, budget: float = np.inf
) -> Filling:
    """The best selection that meets the groups' limits and a total `budget`, if one does.

    A `place` has its price already, and a dollar costs at least `dollar`. A unit whose value is
    minus infinity is never taken, provided that no group's `least` needs it.
    """
    some = value[:: len(value) // 1000 + 1]
    size = np.abs(some[np.isfinite(some)]).max(initial=np.finfo(float).tiny ** 0.1)
    guess = float(size / groups.spend.mean()) / 4  # where the search for a price starts
    return Filling(*_fill(value, groups, float(place), float(dollar), float(budget), guess))


@compiled_in_order
def entry_bars(value: Floats, groups: Groups, place: Floats, dollar: Floats) -> tuple:
    """The value that each unit must beat given the others', and the rival who sets it, or -1.

    Net of its dollars, a unit must beat the price of its `place`. But it must also be among its
    group's `most` best, and it is enough to be among the `least` best.
    """
    order: Any = np.arange(len(value))
    net, rival = np.empty(len(value)), np.full(len(value), -1)
    bars = place.copy()
    for g in range(len(groups.least)):
        start, stop = groups.starts[g], groups.starts[g + 1]
        for i in range(start, stop):
            net[i] = value[i] - dollar[g] * groups.spend[i]
        for sign, edge in ((1.0, start + groups.most[g]), (-1.0, start + groups.least[g])):
            if edge == (stop if sign > 0 else start):  # a limit that asks nothing
                continue
            _partition(net, order, start, stop - 1, edge)
            first, last = order[edge] if edge < stop else -1, order[start] if edge > start else -1
            for k in range(start, edge):
                last = order[k] if net[order[k]] < net[last] else last
            for k in range(start, stop):
                i, other = order[k], first if k < edge else last
                level = net[other] if other >= 0 else -np.inf if k < edge else np.inf
                if sign * level > sign * bars[i]:
                    bars[i], rival[i] = level, other
        for i in range(start, stop):
            bars[i] += dollar[g] * groups.spend[i]
    return bars, rival

"""One quota, ceiling or budget within each group, which has a shift of its own.

Each group is filled in order of priority, weight x surplus / spend. The terms are defined in
`constraints.base`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels.constraints.base import NUDGE, TIED, Allocation, Shift
from assuremodels.constraints.rivals import AmongRivals, Entry
from assuremodels.data import Bools, Floats, Ints, Labels


class _Margins(NamedTuple):
    """Places in the units, or -1: each group's last in and first out, and each unit's rival."""

    taken: Bools
    last: Ints
    first: Ints
    rival: Ints


@compiled_in_order
def _walk(order: Ints, group: Ints, starts: Ints, spend: Floats, total: Floats) -> tuple:
    """Fill each group with its units in `order` until the next does not fit its `total`.

    Returns the fields of `_Margins`. A unit that is in has the first one out as its rival. One that
    is out has the first unit after which it would not fit. `starts` holds the number of units in
    all earlier groups.
    """
    ranked, spent, ends = np.empty(len(group), np.intp), np.empty(len(group)), starts.copy()
    for i in order:
        g = group[i]
        if spend[i] <= total[g]:
            ranked[ends[g]] = i
            spent[ends[g]] = spend[i] + (spent[ends[g] - 1] if ends[g] > starts[g] else 0.0)
            ends[g] += 1
    taken, rival = np.zeros(len(group), np.bool_), np.full(len(group), -1)
    last, first = np.full(len(total), -1), np.full(len(total), -1)
    for g in range(len(total)):
        out = starts[g]
        while out < ends[g] and spent[out] <= total[g]:
            last[g], taken[ranked[out]], out = ranked[out], True, out + 1
        if out == ends[g]:
            continue
        first[g] = ranked[out]
        for k in range(starts[g], out):
            rival[ranked[k]] = first[g]
        for k in range(out, ends[g]):
            room, lo, hi = total[g] - spend[ranked[k]], starts[g], out
            if out - 2 >= lo and spent[out - 2] <= room:
                lo = out - 1
            while lo < hi:  # the first unit after which this one would not fit
                middle = (lo + hi) // 2
                lo, hi = (lo, middle) if spent[middle] > room else (middle + 1, hi)
            rival[ranked[k]] = ranked[lo if lo != k else k - 1]
    return taken, last, first, rival


class InEachGroup(AmongRivals):
    """One limit on the number or the spend of each group's selected units."""

    relative = True

    @cached_property
    def _demand(self) -> Floats:
        """What each group would spend on all its affordable units, to compare with its limit."""
        return self.sums[0].used(self.eligible)

    @cached_property
    def _roomy(self) -> Bools:
        """The groups whose limit has room for all their eligible units."""
        return self._demand <= self.sums[0].most

    @cached_property
    def always(self) -> bool:
        """Whether a tuned rule is always tuned under the limit, whether or not that binds.

        It is under a quota or a shared control, and if a small group lacks room for all its units,
        since a rival's estimate could then have set any unit's threshold.
        """
        crowded = np.any(self.units.noise.small_groups & ~self._roomy)
        return bool(crowded or not self.spares_free_fit)

    @property
    def chance(self) -> Floats:
        """Each unit's chance in a lottery that spends each group's limit on average."""
        total = self.sums[0].bounds
        chances = total / np.maximum(self._demand, total + (total == 0))
        return chances[self.units.group] * self.eligible

    @cached_property
    def contested(self) -> Bools:
        """The units whose estimates matter to their selection, which alone guide tuning.

        They can be afforded, and no quota takes their group whole.
        """
        return self.eligible & ~(self._roomy[self.units.group] & self.exact)

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The arguments of `_walk` that do not depend on the priorities."""
        limit = self.sums[0]
        return limit.group, np.cumsum(limit.sizes) - limit.sizes, np.array(self.spend), limit.most

    def _margins(self, order: Ints) -> _Margins:
        """Who is in, and who is at each margin, if groups are filled in this order."""
        return _Margins(*_walk(order, *self._layout))

    def _allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        """Fill each group. Its shift is halfway between its last unit in and its first out."""
        priority, group, sign = self.priority(surplus), self.units.group, self.family.sign
        size = self._magnitude + float(np.median(np.abs(priority)))
        grain, nudge = 2.0 ** np.ceil(np.log2(TIED * size)), NUDGE * size
        priority = np.rint(priority / grain) * grain  # so that rounding breaks no tie
        order = np.argsort(-priority)
        taken, last, first, rival = self._margins(order)
        tied = (first >= 0) & (priority[last] == priority[first])
        if tied.any() or not np.any(self.units.y % 1):  # counts one lower may tie too
            order = np.argsort(self.tickets)
            order = order[np.argsort(-priority[order], kind="stable")]
            taken, last, first, rival = self._margins(order)
            nudges = np.where(self.tickets < self.tickets[rival], -nudge, nudge)
        else:
            nudges = np.zeros(len(group))
        bars = np.where(rival >= 0, priority[rival] + nudges, -np.inf)
        level = (priority[last] + np.where(first >= 0, priority[first], -np.inf)) / 2
        level = np.where(first >= 0, level, priority[last] - self.typical_error) * (last >= 0)
        levels = level[group] + tied[group] * np.where(taken, -nudge, nudge)
        if not self.exact:  # where all who pay fit, they face their own cost
            full = (first >= 0) & (priority[first] > grain)
            level, tied, taken = level * full, tied & full, taken & (priority > grain)
            levels, bars = np.where(full[group], levels, grain), np.maximum(bars, grain)
        drawn = tied[group] & (priority == priority[last][group]) & self.eligible
        extra, bars = (self.extra(self.units, sign * priorities) for priorities in (levels, bars))
        lottery = int(np.sum(drawn & taken)), int(drawn.sum())
        return Allocation(sign * level + 0.0, taken, extra, bars, lottery)

    def price(self, shift: Shift) -> Floats:
        """What the shift of each unit's group adds to its cost."""
        return (shift[self.units.group] if np.ndim(shift) else shift) * self.cost_per_shift

    def _entry(self, priority: Floats) -> Entry:
        """What each unit must beat, for tuning: the priority of the unit it would displace."""
        rival = self._margins(np.argsort(-priority)).rival
        return Entry(priority[rival], rival)

    def _floored(self, bars: Floats, rival: Ints) -> Floats:
        """The bars as additions to the cost: 0 without a rival, and under a ceiling never less."""
        return np.where((rival >= 0) & (self.exact | (bars > 0)), bars, 0.0)

    def shift_text(self, labels: Labels) -> tuple[str, str]:
        """For the summary's rule: what multiplies a group's shift, and that each has its own."""
        return self.sums[0].per_shift(labels), "shift is set in each group to meet its limit"

"""`by=`: a quota, a ceiling or a budget within each group.

In a small group the margin is a rival's estimate and not a level, so every rule is tuned and scored
at each unit's own bar: the priority of the rival whose place it would take.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels.constraints.base import Allocation, Pressure, Shift
from assuremodels.constraints.total import (
    NUDGE,
    ROUNDING,
    TIED,
    AtMost,
    Budget,
    Top,
    Total,
    rows_in,
    unspent,
)
from assuremodels.data import (
    LABELS,
    NUMBERS,
    Bools,
    Fault,
    Floats,
    Ints,
    Labels,
    Units,
    varies_in_group,
)
from assuremodels.errors import DataError

# A group stays whole in refits and standard errors if it has at most this many units, or this share
# of them all. Splitting it would miss that its winner and runner-up err together.
_SMALL, _SMALL_SHARE = 25, 1 / 40
_FEW = 0.05  # of the units: so many may be in whole groups that have a coefficient to themselves
_SINGLE = 0.95  # of the groups: if more have one row, the summary asks why
_SAME = 1e-6  # the relative difference within which a group's column is constant
_SLOWEST = 0.1  # the least gain on a rival that a search credits to a rise in a unit's estimate


class _Margins(NamedTuple):
    """Places in the units, or -1: each group's last in and first out, and each unit's rival."""

    taken: Bools
    last: Ints
    first: Ints
    rival: Ints


@compiled_in_order
def _walk(order: Ints, group: Ints, starts: Ints, spend: Floats, total: Floats) -> tuple:
    """Fill each group in `order`. Its units have the places from its `starts` on."""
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


class ByGroup(Total):
    """`total` has each group's limit. Sample weights leave it alone: groups compete as they are."""

    relative, optional = True, ("shared",)
    usage = (
        ": by= names the groups within which top=, at_most= or budget= with spend= applies, and "
        "shared= their common noise, as in at_most=1, by=test, shared=control_se"
    )

    def _limit(self) -> Floats:
        self.group = self.units.group
        self.sizes = np.bincount(self.group)
        if self.name in self.settings:
            value = self.settings[self.name]
            self._check(value)
            given, share = np.full(len(self.sizes), float(value)), value < 1
        else:
            given = self._by_group(self.units.options[self.name])
            share = bool(np.any(given % 1 > 0) or self.settings.get("shares"))
        self._share = bool(share and self.counts)
        self._given = given
        return rows_in(given, self.sizes) if self._share else given

    def on(self, units: Units, seed: int) -> Self:
        """A column of shares stays one, though these units' may all be 1."""
        return type(self)(self.family, units, {**self.settings, "shares": self._share}, seed)

    def _by_group(self, values: Floats) -> Floats:
        least = np.full(len(self.sizes), np.inf)
        np.minimum.at(least, self.group, values)
        return least

    @classmethod
    def faults(cls, units: Units) -> list[Fault]:
        faults, group = super().faults(units), units.group
        if (limit := units.options.get(cls.name)) is not None:
            remedy = f"{cls.name}= is the limit for the whole of a group, on each of its rows."
            faults.append(Fault(cls.name, limit < 0, "is negative", remedy))
            faults.append(
                Fault(cls.name, varies_in_group(limit, group), "varies within a group", remedy)
            )
            mixed = (limit > 1) & bool(cls.counts and np.any(limit % 1 > 0))
            remedy = "Give whole numbers of units for all groups, or shares up to 1 for all."
            faults.append(Fault(cls.name, mixed, "is above 1 in a column with fractions", remedy))
        return faults

    def check_room(self, labels: Labels) -> None:
        if not self.eligible.any():
            raise DataError(
                f"{self.name}= allows no unit in any group of {labels.options['by']}, the largest "
                f"of which has {self.sizes.max():,}. Raise it, or use larger groups."
            )

    def admits(self, units: Units) -> Bools:
        return self.spend_of(units) <= self.total[units.group] * (1 + ROUNDING)

    @cached_property
    def _demand(self) -> np.ndarray:
        """What each group would spend on all its eligible units."""
        return np.bincount(self.group, self.spend * self.eligible)

    @cached_property
    def _roomy(self) -> Bools:
        """The groups in which they all fit."""
        return self._demand <= self.total * (1 + ROUNDING)

    @cached_property
    def always(self) -> bool:
        contested = np.any(self.units.noise.small_groups & ~self._roomy)
        return bool(self.exact or contested or self.units.noise.control is not None)

    @property
    def spares_free_fit(self) -> bool:
        return not self.exact and self.units.noise.control is None

    @property
    def absorbs(self) -> bool:
        return self.exact

    @property
    def chance(self) -> Floats:
        chances = self.total / np.maximum(self._demand, self.total + (self.total == 0))
        return chances[self.group] * self.eligible

    @cached_property
    def contested(self) -> Bools:
        return self.eligible & ~(self._roomy[self.group] & self.exact)

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        spent = np.bincount(self.group, self.spend * selected)
        least = np.minimum(self.total, self.sizes) * self.exact
        return bool(np.all((least <= spent) & (spent <= self.total * (1 + ROUNDING))))

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Floats, Floats]:
        starts = np.cumsum(self.sizes) - self.sizes
        return self.group, starts, np.array(self.spend), self.total * (1 + ROUNDING)

    def _margins(self, order: Ints) -> _Margins:
        return _Margins(*_walk(order, *self._layout))

    def allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        priority, group, sign = self._priority(surplus), self.group, self.family.sign
        size = float(np.mean(np.abs(self.units.cost * self.worth))) + self._gap
        size += float(np.median(np.abs(priority)))
        grain, nudge = 2.0 ** np.ceil(np.log2(TIED * size)), NUDGE * size
        priority = np.rint(priority / grain) * grain  # so that rounding breaks no tie
        order = np.argsort(-priority)
        taken, last, first, rival = self._margins(order)
        tied = (first >= 0) & (priority[last] == priority[first])
        if tied.any() or not np.any(self.units.y % 1):  # counts one lower may tie too
            order = np.argsort(self._lottery)
            order = order[np.argsort(-priority[order], kind="stable")]
            taken, last, first, rival = self._margins(order)
            nudges = np.where(self._lottery < self._lottery[rival], -nudge, nudge)
        else:
            nudges = np.zeros(len(group))
        bars = np.where(rival >= 0, priority[rival] + nudges, -np.inf)
        level = (priority[last] + np.where(first >= 0, priority[first], -np.inf)) / 2
        level = np.where(first >= 0, level, priority[last] - self._gap) * (last >= 0)
        levels = level[group] + tied[group] * np.where(taken, -nudge, nudge)
        if not self.exact:  # where all who pay fit, they face their own cost
            full = (first >= 0) & (priority[first] > grain)
            level, tied, taken = level * full, tied & full, taken & (priority > grain)
            levels, bars = np.where(full[group], levels, grain), np.maximum(bars, grain)
        drawn = tied[group] & (priority == priority[last][group]) & self.eligible
        extra, bars = (self.extra(self.units, sign * priorities) for priorities in (levels, bars))
        lottery = int(np.sum(drawn & taken)), int(drawn.sum())
        return Allocation(sign * level + 0.0, taken, extra, bars, lottery)

    def shift(self, surplus: Floats, weights: Floats | None) -> Shift:
        return self.allocate(surplus, weights).shift

    def price(self, shift: Shift) -> Floats:
        return (shift[self.group] if np.ndim(shift) else shift) * self.lever

    def prices(self, surplus: Floats, weights: Floats | None) -> Floats:
        """Each unit's bar, in which its own estimate has no part, as Stein's identity needs."""
        priority = self._priority(surplus)
        rival = self._margins(np.argsort(-priority)).rival
        return self.family.sign * self._allowed(priority[rival], rival) * self.lever

    def _allowed(self, bars: Floats, rival: Ints) -> Floats:
        return np.where((rival >= 0) & (self.exact | (bars > 0)), bars, 0.0)

    def pressure(self, surplus: Floats, weights: Floats | None, fill: bool) -> Pressure:
        priority, group = self._priority(surplus), self.group
        rival = self._margins(np.argsort(-priority)).rival
        bars, gain = priority[rival], np.ones(len(group))
        if (shared := self.units.noise.control) is not None:
            # A rival's estimate follows a unit's own, through the noise that they share.
            follows = (shared / self.units.scale) ** 2 * self.worth[rival] * self.lever
            gain = 1 / np.maximum(1 - follows, _SLOWEST)
            bars = priority + gain * (bars - priority)
        bars = self._allowed(bars, rival)

        def net(direct: Floats, by_shift: Floats, near: Floats) -> Floats:
            n, moving = len(group), gain * (bars != 0)
            own = direct[:, :n] / np.where(by_shift[:n] == 0, np.inf, by_shift[:n])
            theirs = own[:, rival]
            if (
                not self.units.noise.small_groups.all()
            ):  # where one rival is a noisy stand-in for all that are near
                mass = np.bincount(group, near * by_shift[:n])
                means = np.array([np.bincount(group, near * row) for row in direct[:, :n]])
                means = means / np.where(mass == 0, np.inf, mass)
                theirs = np.where(self.units.noise.small_groups[group], theirs, means[:, group])
            fall = (bars != 0) * own + moving * (theirs - own)
            return direct - np.tile(fall, len(by_shift) // n) * by_shift

        return Pressure(self.family.sign * bars * self.lever, net)

    def describe(self, selected: Bools, labels: Labels) -> str:
        amount = labels.options.get(self.name, f"{self._given[0]:,.10g}")
        if not self.counts:
            text = f"{amount} of {labels.options['spend']}"
        elif self._share and self.name in self.settings:
            text = f"{100 * self._given[0]:.4g}% of the units, rounded down,"
        else:
            text = f"a share {amount} of the units" if self._share else f"{amount} unit"
            text += "s" * (amount != "1" and not self._share)
        kind = "exactly" if self.exact else "at most"
        text = f"{kind} {text} in each of {len(self.sizes):,} groups of {labels.options['by']}"
        return text + f" ({self.spend[selected].sum():,.10g} spent in all)" * (not self.counts)

    def notes(self, selected: Bools, shift: Shift) -> Iterator[str]:
        if self.exact and (short := int(np.sum(self.sizes < self.total))):
            yield f"Groups with fewer units than their quota are selected whole: {short:,}."
        if self._share and (empty := int(np.sum(self.total == 0))):
            yield f"Groups in which the share rounds down to no unit: {empty:,}."
        if not self.counts and (over := int(np.sum(~self.eligible))):
            yield f"{over:,} units cost more than their group's whole budget, and stay out."
        if not self.counts and np.any(shift):  # in the groups where a paying unit is left out
            spent = np.bincount(self.group, self.spend * selected)
            yield from unspent(spent[shift != 0].sum(), self.total[shift != 0].sum())
        if np.mean(self.sizes == 1) > _SINGLE:
            yield (
                "Nearly every group has a single row. Were the rows filtered on their estimates, "
                "as by keeping each test's best arm? That overstates welfare several times over: "
                "give all the rows."
            )
        elif self.units.noise.control is None and self.units.noise.kept_whole.mean() > 0.5:
            yield (
                "The noise in a group's estimates is taken as independent. If they are differences "
                "from one control, welfare is wrong until shared= gives its standard error."
            )


_OPTIONS = {"by": LABELS, "shared": NUMBERS}


class TopByGroup(ByGroup, Top):
    options: ClassVar = Top.options | _OPTIONS


class AtMostByGroup(ByGroup, AtMost):
    options: ClassVar = AtMost.options | _OPTIONS


class BudgetByGroup(ByGroup, Budget):
    options: ClassVar = Budget.options | _OPTIONS

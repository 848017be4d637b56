"""How a rule is tuned and scored where units compete within groups.

In a small group the margin is a rival's estimate, and not a level that many units set. So each unit
is scored at its own bar: the priority of the rival whose place it would take.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from assuremodels.constraints.base import Constraint, Pressure, Shift
from assuremodels.data import Bools, Floats, Ints

_SINGLE = 0.95  # if more than this share of the groups have one row, the summary asks why
_SLOWEST = 0.1  # the least gain on a rival that a search credits to a rise in a unit's estimate


class Entry(NamedTuple):
    """The priority that each unit must beat, and the place of the rival who sets it, or -1.

    Where a price that many units share has a part in those `bars`, `pool` has a code from 0 for
    that price, and -1 elsewhere.
    """

    bars: Floats
    rival: Ints
    pool: Ints | None = None


def weighted_means(codes: Ints, weights: Floats, sums: Floats) -> Floats:
    """Weighted means within each set of units that share a code, given back to every unit.

    `sums` has a row of values times `weights` for each mean. A set without weight gets 0.
    """
    mass = np.bincount(codes, weights)
    totals = np.array([np.bincount(codes, row) for row in sums]).reshape(len(sums), len(mass))
    return (totals / np.where(mass == 0, np.inf, mass))[:, codes]


class AmongRivals(Constraint, ABC):
    """Limits under which each unit has a bar of its own. Sample weights leave them as they are."""

    @abstractmethod
    def _entry(self, priority: Floats) -> Entry:
        """The priority that each unit must beat to be selected, given the others' priorities."""

    @cached_property
    def _magnitude(self) -> float:
        """The size of the costs and errors in a priority, beside which a tie-break must be tiny."""
        return float(np.mean(np.abs(self.units.cost * self.worth))) + self.typical_error

    def _floored(self, bars: Floats, rival: Ints) -> Floats:
        """The bars as additions to the cost, for a subclass whose bars can be out of range."""
        return bars

    def _bars_fall(self, entry: Entry, own: Floats, density: Floats) -> Floats:
        """How fast each bar falls with each parameter, given how fast each `own` priority does.

        A bar moves with its rival. In a large group one rival is a noisy stand-in for all units
        near the margin, so there it moves with their mean, under the `density` of each at its bar.
        """
        noise, group = self.units.noise, self.units.group
        small = np.zeros(1, dtype=bool) if noise.group is None else noise.small_groups
        if small.all():
            return own[:, entry.rival]
        means = weighted_means(group, density, own * density)
        return np.where(small[group], own[:, entry.rival], means)

    @property
    def absorbs(self) -> bool:
        """Only a quota's shifts undo a rise in every cost, since some groups may have room left."""
        return self.exact

    def prices(self, surplus: Floats, weights: Floats | None) -> Floats:
        """What the limits add to each cost for tuning: the amount that beats the unit's rival.

        The unit's own estimate has no part in it, as Stein's identity needs.
        """
        bars, rival, _ = self._entry(self.priority(surplus))
        return self.family.sign * self._floored(bars, rival) * self.cost_per_shift

    def pressure(self, surplus: Floats, weights: Floats | None, fill: bool) -> Pressure:
        """Each unit's bar at one point of a search, and how the bars move with the parameters."""
        bars, rival, _ = entry = self._entry(priority := self.priority(surplus))
        gain = np.ones(len(bars))
        if (shared := self.units.noise.control) is not None:
            # A rival's estimate follows a unit's own, through the noise that they share.
            follows = (shared / self.units.scale) ** 2 * self.worth[rival] * self.cost_per_shift
            gain = 1 / np.maximum(1 - follows * (rival >= 0), _SLOWEST)
            bars = np.where(rival >= 0, priority + gain * (bars - priority), bars)
        bars = self._floored(bars, rival)

        def net(direct: Floats, by_shift: Floats, near: Floats) -> Floats:
            n = len(bars)  # the later columns are other views
            own = direct[:, :n] / np.where(by_shift[:n] == 0, np.inf, by_shift[:n])
            theirs = self._bars_fall(entry, own, near * by_shift[:n])
            fall = (bars != 0) * own + gain * (bars != 0) * (theirs - own)
            return direct - np.tile(fall, len(by_shift) // n) * by_shift

        return Pressure(self.family.sign * bars * self.cost_per_shift, net)

    def notes(self, selected: Bools, shift: Shift) -> Iterator[str]:
        """The limits' own notes, and warnings of two common mistakes with groups."""
        yield from super().notes(selected, shift)
        noise = self.units.noise
        if np.mean(np.bincount(self.units.group) == 1) > _SINGLE:
            yield (
                "Nearly every group has a single row. Were the rows filtered on their estimates, "
                "as by keeping each test's best arm? That overstates welfare several times over: "
                "give all the rows."
            )
        elif noise.control is None and noise.kept_whole.mean() > 0.5:
            yield (
                "The noise in a group's estimates is taken as independent. If they are differences "
                "from one control, welfare is wrong until shared= gives its standard error."
            )

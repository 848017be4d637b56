"""One quota, ceiling or budget on all units together: raise the cost until the selection fits.

Units are taken in order of priority, weight x surplus / spend. One that costs more than the whole
budget is passed over. The terms are defined in `constraints.base`.
"""

import numpy as np

from assuremodels._tools.arrays import around
from assuremodels.constraints.base import NUDGE, TIED, Allocation, Constraint
from assuremodels.constraints.limits import ROUNDING
from assuremodels.data import Bools, Floats, Ints


class OnAllUnits(Constraint):
    """One limit on the number or the spend of all selected units, which one shift meets."""

    @property
    def chance(self) -> Floats | float:
        """Each unit's chance in a lottery that spends the limit on average, for comparison."""
        return min(1.0, self.sums[0].bounds[0] / self.spend.sum())

    def _budget(self, weights: Floats | None) -> tuple[Floats, float]:
        """Each unit's spend in a resample, and the total allowed there.

        A refit on half of the units must face as tight a limit as the fit, so the total is the same
        share of the resample's spend.
        """
        spend, total = self.spend * self.eligible, self.sums[0].most[0]
        if weights is None or not self.eligible.any():
            return spend, total
        counted = weights * spend
        return counted, total * float(counted.sum() / spend.sum())

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        """Whether a selection meets the limit, as it is scaled to a sample with these weights."""
        spend, total = self._budget(weights)
        least = total * (1 - 2 * ROUNDING) if self.exact else 0.0
        return bool(least <= spend[selected].sum() <= total and self.eligible[selected].all())

    def _margin(
        self, priority: Floats, order: Ints, spend: Floats, total: float
    ) -> tuple[int, float, float]:
        """How many units of `order` fit, and the priorities of the last in and the first out."""
        count, gap = (
            int(np.searchsorted(np.cumsum(spend[order]), total, "right")),
            self.typical_error,
        )
        last = priority[order[count - 1]] if count else priority[order[0]] + gap
        return count, last, priority[order[count]] if count < len(order) else last - gap

    def shift(self, surplus: Floats, weights: Floats | None) -> float:
        """Halfway between the last unit in and the first out, found without sorting all units."""
        priority = self.priority(surplus)
        if not self.worth.all():
            priority = np.where(self.worth > 0, priority, priority.min() - self.typical_error)
        spend, total = self._budget(weights)
        order, spent = around(-priority, spend, total)
        _, last, first = self._margin(priority, order, spend, total - spent)
        return self.family.sign * (last + first) / 2

    def _allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        """Take units in order of priority until the next does not fit. A lottery breaks a tie."""
        units, priority = self.units, self.priority(surplus)
        order = np.argsort(-priority)
        count, last, first = self._margin(priority, order, *self._budget(weights))
        level, tied = (last + first) / 2, np.zeros(len(units), dtype=bool)
        size = abs(level) + float(np.median(np.abs(units.cost * self.worth))) or self.typical_error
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
            order = np.lexsort([self.tickets, -np.where(tied, level, priority)])
            count = self._margin(priority, order, *self._budget(weights))[0]
            nudge = np.abs(priority[~tied] - level).min(initial=2 * NUDGE * size) / 2
            winners = self.tickets < self.tickets[order[count]]
            bars = levels = level + np.where(winners, -nudge, nudge)
            level += nudge
        selected = np.zeros(len(units), dtype=bool)
        selected[order[:count]] = self.eligible[order[:count]]
        bars, sign = bars if self.exact else np.maximum(bars, TIED * size), self.family.sign
        extra, bars = (self.extra(units, sign * priorities) for priorities in (levels, bars))
        lottery = int(np.sum(tied & selected)), int(tied.sum())
        return Allocation(sign * level, selected, extra, bars, lottery)

    def _bars(self, priority: Floats, order: Ints, weights: Floats | None) -> Floats:
        """The priority that each unit must beat given the others', for estimating welfare.

        It is that of the first other unit, in `order`, after which this one would not fit. A unit's
        own estimate has no part in it, as Stein's identity needs.
        """
        spend, total = self._budget(weights)
        spent, room = np.cumsum(spend[order]), total - self.spend[order]
        rival = np.searchsorted(spent, room, side="right")
        behind = np.flatnonzero(rival >= np.arange(len(order)))  # so the sum held its own spend
        rival[behind] = np.searchsorted(spent, (room + spend[order])[behind], side="right")
        bars = np.empty(len(order))
        bars[order] = np.append(priority[order], priority[order[-1]] - self.typical_error)[rival]
        return bars

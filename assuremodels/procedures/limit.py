"""`top=`, `at_most=` and `budget=`: raise the cost until the selection fits.

Each unit's cost becomes K + shift x spend / weight, so units are taken in the order of
weight x surplus / spend.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from assuremodels.families import Family
from assuremodels.procedures.policy import Decision, Policy
from assuremodels.units import Bools, Floats, Ints, Units

_TIED = 1e-13  # priorities this close, relatively, are equal
_NUDGE = 1e-9  # the most by which a tie is broken, relatively


def extra_cost(units: Units, shift: Floats | float) -> Floats:
    """shift x spend / weight, which is infinite for a unit of no weight unless the shift is 0."""
    if units.weight.all():
        return shift * units.spend / units.weight
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(shift == 0, 0.0, shift * units.spend / units.weight)


class Limit:
    """A limit on the total spend of the selected units, which `exact` makes a quota."""

    def __init__(self, family: Family, units: Units, kind: str, total: float) -> None:
        self.family, self.units, self.kind, self.total = family, units, kind, total
        self.exact = kind == "top"
        self.worth = units.weight / units.spend
        self.lever = np.divide(1, self.worth, out=np.zeros(len(units)), where=self.worth > 0)
        noise = family.noise(units) / family.exposure(units.scale)
        self._gap = float(np.median((noise * self.worth)[self.worth > 0]))

    @cached_property
    def _lottery(self) -> Ints:
        """A fixed place for each unit, by which ties are broken."""
        places = np.empty(len(self.units), dtype=np.intp)
        places[self.units.known_order()] = np.random.default_rng(0).permutation(len(places))
        return places

    def _budget(self, weights: Floats | None) -> tuple[Floats, float]:
        """Each unit's spend, and the total allowed: the same share of a reweighted whole."""
        if weights is None:
            return self.units.spend, self.total
        spend = weights * self.units.spend
        return spend, self.total * float(spend.sum() / self.units.spend.sum())

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        """Whether a selection already meets the limit."""
        spend, total = self._budget(weights)
        spent = spend[selected].sum()
        return bool(spent == total if self.exact else spent <= total)

    def _priority(self, surplus: Floats) -> Floats:
        finite = np.isfinite(surplus)
        priority = self.family.sign * np.where(finite, surplus, 0.0) * self.worth
        if finite.all():
            return priority
        beyond = self.family.sign * np.sign(surplus) * (np.abs(priority).max() + self._gap)
        return np.where(finite, priority, beyond)

    def _margin(
        self, priority: Floats, order: Ints, weights: Floats | None
    ) -> tuple[int, float, float]:
        """How many units of `order` fit, and the priorities of the last in and the first out."""
        spend, total = self._budget(weights)
        count = int(np.searchsorted(np.cumsum(spend[order]), total, side="right"))
        last = priority[order[count - 1]] if count else priority[order[0]] + self._gap
        return count, last, priority[order[count]] if count < len(order) else last - self._gap

    def shift(self, surplus: Floats, weights: Floats | None) -> float:
        """The shift, of either sign, at which units that have weight use up the limit."""
        priority = self._priority(surplus)
        if not self.worth.all():
            priority = np.where(self.worth > 0, priority, priority.min() - self._gap)
        _, last, first = self._margin(priority, np.argsort(-priority), weights)
        return self.family.sign * (last + first) / 2

    def first(self, surplus: Floats) -> Bools:
        """The units that fit, taken in order of these surpluses."""
        priority = self._priority(surplus)
        order = np.argsort(-priority)
        return np.argsort(order) < self._margin(priority, order, None)[0]

    def allowed(self, shift: float) -> float:
        """The shift itself, except that a ceiling never lowers the bar."""
        return shift if self.exact or self.family.sign * shift > 0 else 0.0

    def apply(self, policy: Policy, weights: Floats | None) -> tuple[float, Decision]:
        """The shift at which a policy meets the limit, and its decision there."""
        units, sign = self.units, self.family.sign
        priority = self._priority(policy.surplus(units))
        order = np.argsort(-priority)
        count, last, first = self._margin(priority, order, weights)
        level = (last + first) / 2
        levels: Floats | float = level
        size = abs(level) + float(np.median(np.abs(units.cost * self.worth))) or self._gap
        if not self.exact and level <= _TIED * size:
            # All who pay fit. The least of shifts leaves out the units of no weight.
            levels = level = _TIED * size
            count = int(np.sum(priority > level))
        elif last - first <= _TIED * size:
            # Winners of the lottery face a slightly lower bar than losers, whether tied or not, so
            # that no count sits on its threshold.
            tied = np.abs(priority - level) <= _TIED * size
            order = np.lexsort([self._lottery, -np.where(tied, level, priority)])
            count = self._margin(priority, order, weights)[0]
            nudge = np.abs(priority[~tied] - level).min(initial=2 * _NUDGE * size) / 2
            levels = level + np.where(self._lottery < self._lottery[order[count]], -nudge, nudge)
            level += nudge
        selected = np.zeros(len(units), dtype=bool)
        selected[order[:count]] = True
        return sign * level, self._agree(
            policy.decide(units, extra_cost(units, sign * levels)), selected
        )

    def _agree(self, decision: Decision, selected: Bools) -> Decision:
        """Move any threshold that rounding, or its being infinite, left on the wrong side."""
        wrong = decision.selected != selected
        if not wrong.any():
            return decision
        side = np.where(selected != self.family.below, -np.inf, np.inf)
        moved = np.where(np.isinf(decision.thresholds), side, np.nextafter(self.units.y, side))
        thresholds = np.where(wrong & ~np.isnan(decision.thresholds), moved, decision.thresholds)
        return replace(decision, thresholds=thresholds, selected=selected)

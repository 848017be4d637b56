"""`top=`, `at_most=` and `budget=`: raise the cost until the selection fits.

Each unit's cost becomes K + shift x spend / weight, so units are taken in the order of
weight x surplus / spend. A unit that costs more than the whole budget is passed over.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from assuremodels.families import Family
from assuremodels.folds import DEFAULT_SEED
from assuremodels.procedures.policy import Decision, Policy
from assuremodels.units import Bools, Floats, Ints, Units

_TIED = 1e-13  # priorities this close, relatively, are equal
_NUDGE = 1e-9  # the most by which a tie is broken, relatively
_ROUNDING = 1e-12  # a total may pass its limit by this share, so that 0.1 + 0.1 + 0.1 fits 0.3


def extra_cost(units: Units, shift: Floats | float) -> Floats:
    """shift x spend / weight, which is infinite for a unit of no weight unless the shift is 0."""
    if units.weight.all():
        return shift * units.spend / units.weight
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(shift == 0, 0.0, shift * units.spend / units.weight)


class Limit:
    """A limit on the total spend of the selected units, which `exact` makes a quota.

    `seed` draws the lottery among units that tie.
    """

    def __init__(
        self, family: Family, units: Units, kind: str, total: float, seed: int = DEFAULT_SEED
    ) -> None:
        self.seed = seed
        self.family, self.units, self.kind, self.total = family, units, kind, total
        self.exact = kind == "top"
        self.affordable = self.affords(units)
        self.worth = units.weight / units.spend
        self.lever = np.divide(1, self.worth, out=np.zeros(len(units)), where=self.worth > 0)
        noise = family.noise(units) / family.exposure(units.scale)
        self._gap = float(np.median((noise * self.worth)[self.worth > 0]))

    def on(self, units: Units, seed: int) -> "Limit":
        """The same limit, for other values of the units or another lottery."""
        return Limit(self.family, units, self.kind, self.total, seed)

    def affords(self, units: Units) -> Bools:
        """Whether each unit costs no more than the whole budget."""
        return units.spend <= self.total * (1 + _ROUNDING)

    def extra(self, units: Units, shift: Floats | float) -> Floats:
        """What a shift adds to each unit's cost. No estimate gets in a unit that is too dear."""
        return np.where(self.affords(units), extra_cost(units, shift), self.family.sign * np.inf)

    @cached_property
    def _lottery(self) -> Ints:
        """A fixed place for each unit, by which ties are broken."""
        places = np.empty(len(self.units), dtype=np.intp)
        tickets = np.random.default_rng(self.seed).permutation(len(places))
        places[self.units.known_order()] = tickets
        return places

    def _budget(self, weights: Floats | None) -> tuple[Floats, float]:
        """Each unit's spend, and the total allowed: the same share of a reweighted whole."""
        spend, total = self.units.spend * self.affordable, self.total * (1 + _ROUNDING)
        if weights is None or not self.affordable.any():
            return spend, total
        return weights * spend, total * float(np.average(weights, weights=spend))

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        """Whether a selection already meets the limit."""
        spend, total = self._budget(weights)
        least = total * (1 - 2 * _ROUNDING) if self.exact else 0.0
        return bool(least <= spend[selected].sum() <= total and self.affordable[selected].all())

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
        """The units that fit, taken in order of these surpluses. A ceiling takes none at a loss."""
        priority = self._priority(surplus)
        order = np.argsort(-priority)
        fits = np.argsort(order) < self._margin(priority, order, None)[0]
        return fits & self.affordable & (self.exact | (priority > 0))

    def allowed(self, shift: float) -> float:
        """The shift itself, except that a ceiling never lowers the bar."""
        return shift if self.exact or self.family.sign * shift > 0 else 0.0

    def apply(self, policy: Policy, weights: Floats | None) -> tuple[float, Decision]:
        """The shift at which a policy meets the limit, and its decision there."""
        units = self.units
        priority = self._priority(policy.surplus(units))
        order = np.argsort(-priority)
        count, last, first = self._margin(priority, order, weights)
        level, tied = (last + first) / 2, np.zeros(len(units), dtype=bool)
        size = abs(level) + float(np.median(np.abs(units.cost * self.worth))) or self._gap
        levels: Floats | float = level
        bars = self._bars(priority, order, weights) + _NUDGE * size
        if not self.exact and min(level, first) <= _TIED * size:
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
            winners = self._lottery < self._lottery[order[count]]
            bars = levels = level + np.where(winners, -nudge, nudge)
            level += nudge
        selected = np.zeros(len(units), dtype=bool)
        selected[order[:count]] = self.affordable[order[:count]]
        decision = self._agree(policy.decide(units, self._extra(levels)), selected)
        bars = bars if self.exact else np.maximum(bars, _TIED * size)
        lottery = int(np.sum(tied & selected)), int(tied.sum())
        unswayed = policy.thresholds(units, self._extra(bars))
        return self.family.sign * level, replace(decision, unswayed=unswayed, lottery=lottery)

    def _extra(self, levels: Floats | float) -> Floats:
        """The rise in cost that puts each unit's bar at a priority."""
        return self.extra(self.units, self.family.sign * levels)

    def _bars(self, priority: Floats, order: Ints, weights: Floats | None) -> Floats:
        """The priority that each unit must beat, given the others': its own has no part in it."""
        spend, total = self._budget(weights)
        spent, room = np.cumsum(spend[order]), total - self.units.spend[order]
        rival = np.searchsorted(spent, room, side="right")
        behind = np.flatnonzero(rival >= np.arange(len(order)))  # so the sum held its own spend
        rival[behind] = np.searchsorted(spent, (room + spend[order])[behind], side="right")
        bars = np.empty(len(order))
        bars[order] = np.append(priority[order], priority[order[-1]] - self._gap)[rival]
        return bars

    def _agree(self, decision: Decision, selected: Bools) -> Decision:
        """Move any threshold that rounding, or its being infinite, left on the wrong side."""
        wrong = decision.selected != selected
        if not wrong.any():
            return decision
        side = np.where(selected != self.family.below, -np.inf, np.inf)
        moved = np.where(np.isinf(decision.thresholds), side, np.nextafter(self.units.y, side))
        thresholds = np.where(wrong & ~np.isnan(decision.thresholds), moved, decision.thresholds)
        return replace(decision, thresholds=thresholds, selected=selected)

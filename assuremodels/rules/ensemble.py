"""`ensemble`: select where a convex mix of predictions of mu reaches the cost, (4.4)."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels._tools.folds import DEFAULT_SEED, assign_folds
from assuremodels._tools.foreign import Foreign
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import Family, tiled
from assuremodels.rules.base import Bounds, Extra
from assuremodels.rules.members import Member, fit_member, name_members
from assuremodels.rules.simplex import SimplexRule

# A prediction that curves in the unit's own estimate is interpolated between these points, in
# marginal standard deviations: 0.03 apart at the centre, and out to 30.
_CURVED = 0.5 * np.sinh(np.linspace(-4.8, 4.8, 161))
_STRAIGHT = np.array([-1.0, 1.0])
_MAD_TO_SD = 1.4826


class _Predictions(NamedTuple):
    """Each member's prediction (members, units, nodes) at estimates centre + width node."""

    nodes: Floats
    centre: Floats
    width: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class Panel:
    """Members fitted to the same units, with the centre and spread of those units' estimates."""

    members: tuple[Member, ...]
    centre: float
    spread: float

    @classmethod
    def fit(cls, members: list[Any], family: Family, units: Units, training: Ints) -> "Panel":
        centre = float(np.median(units.y[training]))
        spread = _MAD_TO_SD * float(np.median(np.abs(units.y[training] - centre)))
        return cls(tuple(fit_member(m, family, units, training) for m in members), centre, spread)

    @property
    def nodes(self) -> Floats:
        return _STRAIGHT if all(member.straight for member in self.members) else _CURVED

    def table(self, units: Units) -> _Predictions:
        width = np.hypot(units.scale, self.spread)
        estimates = self.centre + width[:, None] * self.nodes
        values = np.empty((len(self.members), *estimates.shape))
        for k, member in enumerate(self.members):
            values[k] = member.predict(units, estimates)
        return _Predictions(self.nodes, np.full(len(units), self.centre), width, values)


@compiled_in_order
def _mix(values: Floats, weights: Floats, unit: int, node: int) -> float:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k, unit, node]
    return total


@compiled_in_order
def _crossings(nodes: Floats, values: Floats, weights: Floats, cost: Floats) -> Floats:
    """The node at which each unit's mixed prediction, interpolated, reaches its cost."""
    result = np.empty(len(cost))
    for i in range(len(cost)):
        lo, hi = 0, len(nodes) - 1
        while hi - lo > 1:
            middle = (lo + hi) // 2
            lo, hi = (lo, middle) if _mix(values, weights, i, middle) > cost[i] else (middle, hi)
        left, right = _mix(values, weights, i, lo), _mix(values, weights, i, hi)
        if right > left:
            result[i] = nodes[lo] + (nodes[hi] - nodes[lo]) * (cost[i] - left) / (right - left)
        else:
            result[i] = -np.inf if left > cost[i] else np.inf
    return result


@dataclass(frozen=True, eq=False)
class EnsembleRule(SimplexRule):
    """Weights on members. New units meet members fitted to all rows.

    Once `prepared`, each unit meets members that were fitted without its fold instead. The folds
    are drawn from `seed`, and belong to the class: every fit and `welfare` share them.
    The predictions are then held for the units and for their views, which differ in number.
    """

    members: dict[str, str | Foreign]
    seed: int
    panel: Panel
    out_of_fold: dict[int, _Predictions] = field(default_factory=dict, init=False)

    name, families = "ensemble", ("gaussian",)
    cross_fitted = True

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> "EnsembleRule":
        members = name_members(options.get("members"), family)
        panel = Panel.fit(list(members.values()), family, units, units.known_order())
        return cls(family, len(members), members, DEFAULT_SEED, panel)

    @property
    def runs_foreign_code(self) -> bool:  # type: ignore[override]
        return any(isinstance(member, Foreign) for member in self.members.values())

    def prepared(self, units: Units, bounds: Bounds | None) -> "EnsembleRule":
        if self.out_of_fold:
            return self
        folds, order = assign_folds(units.places(), self.seed), units.known_order()
        rule, nodes, views = replace(self), self.panel.nodes, self.family.views(units)
        seen = {len(units): units, len(views): views}
        for n in seen:
            values = np.empty((self.size, n, len(nodes)))
            rule.out_of_fold[n] = _Predictions(nodes, np.empty(n), np.empty(n), values)
        for fold in range(folds.max() + 1):
            training = order[folds[order] != fold]
            panel = Panel.fit(list(self.members.values()), self.family, units, training)
            for n, (_, centre, width, values) in rule.out_of_fold.items():
                held = tiled(folds, n) == fold
                _, centre[held], width[held], values[:, held] = panel.table(seen[n].take(held))
        return rule

    def _table(self, units: Units) -> _Predictions:
        return self.out_of_fold[len(units)] if self.out_of_fold else self.panel.table(units)

    def param_names(self, labels: Labels) -> list[str]:
        return list(self.members)

    def describe(self, params: Floats, labels: Labels) -> str:
        mix = self.mixture_text(params, list(self.members))
        return f"the value at which the prediction {mix} reaches {labels.cost}"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        table = self._table(units)
        crossings = _crossings(table.nodes, table.values, np.array(params), units.cost + extra)
        return table.centre + table.width * crossings

    def surplus(self, params: Floats, units: Units) -> Floats:
        nodes, centre, width, values = self._table(units)
        position, rows = (units.y - centre) / width, np.arange(len(units))
        cell = np.clip(np.searchsorted(nodes, position) - 1, 0, len(nodes) - 2)
        left, right = params @ values[:, rows, cell], params @ values[:, rows, cell + 1]
        return left + (right - left) * (position - nodes[cell]) / np.diff(nodes)[cell] - units.cost

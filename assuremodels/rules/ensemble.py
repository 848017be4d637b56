"""`ensemble`: select where a convex combination of predictions of mu reaches the cost, (4.4).

Each *member* predicts a unit's mean, and may use the unit's own estimate to do so. The threshold is
the estimate at which the combined prediction equals the cost. It is found by interpolating in a
table of predictions at hypothetical estimates, the *nodes*.
"""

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
_STRAIGHT = np.array([-1.0, 1.0])  # two nodes suffice if every prediction is linear in the estimate
_MAD_TO_SD = 1.4826  # a normal's standard deviation over its median absolute deviation


class _Predictions(NamedTuple):
    """A table of predictions, `values`, as members by units by nodes.

    Each is what the member would predict if the unit's estimate were `centre` + `width` * node.
    """

    nodes: Floats
    centre: Floats
    width: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class Panel:
    """An ensemble's members, all fitted to the same units.

    `centre` and `spread` are the robust location and scale of those units' estimates. They place
    the nodes at which predictions are tabulated.
    """

    members: tuple[Member, ...]
    centre: float
    spread: float

    @classmethod
    def fit(cls, members: list[Any], family: Family, units: Units, training: Ints) -> "Panel":
        """Fit every member to the rows `training`, and note those estimates' median and spread.

        The *members* are the ensemble's predictors of the true means. The median and spread set the
        range of hypothetical estimates at which their predictions are tabulated.
        """
        centre = float(np.median(units.y[training]))
        spread = _MAD_TO_SD * float(np.median(np.abs(units.y[training] - centre)))
        return cls(tuple(fit_member(m, family, units, training) for m in members), centre, spread)

    @property
    def nodes(self) -> Floats:
        """The standardised estimates at which to tabulate: only two if every member is linear.

        The ensemble finds each threshold by interpolating its predictors (*members*) between these
        hypothetical values of a unit's estimate.
        """
        return _STRAIGHT if all(member.straight for member in self.members) else _CURVED

    def table(self, units: Units) -> _Predictions:
        """Every member's prediction for every unit, at each node in place of its own estimate.

        A *member* is one of the ensemble's predictors, and a *node* is a hypothetical estimate.
        Thresholds are found by interpolating in this table. The table does not depend on the units'
        actual estimates, so neither do thresholds made from it.
        """
        width = np.hypot(units.scale, self.spread)
        estimates = self.centre + width[:, None] * self.nodes
        values = np.empty((len(self.members), *estimates.shape))
        for k, member in enumerate(self.members):
            values[k] = member.predict(units, estimates)
        return _Predictions(self.nodes, np.full(len(units), self.centre), width, values)


@compiled_in_order
def _mix(values: Floats, weights: Floats, unit: int, node: int) -> float:
    """The members' predictions for one `unit` at one `node`, averaged with `weights`.

    This is the ensemble's prediction of the unit's mean if its estimate were the hypothetical one
    numbered `node`. The *members* are the predictors that it combines.
    """
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k, unit, node]
    return total


@compiled_in_order
def _crossings(nodes: Floats, values: Floats, weights: Floats, cost: Floats) -> Floats:
    """The standardised estimate at which each unit's combined prediction reaches its cost.

    That estimate is the unit's threshold under the ensemble. The *members* are its predictors, and
    the *nodes* are hypothetical estimates at which they were tabulated. `values` holds the
    predictions, as members by units by nodes. The crossing is bracketed by bisection and then
    interpolated, or extrapolated beyond the end nodes. Where the prediction does not rise, the
    result is minus infinity (always above the cost) or infinity (never).
    """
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
    """Rules whose parameters are the weights on an ensemble's members.

    New units meet members that were fitted to all rows, in `panel`. The fitted units are
    cross-fitted instead, once the class is `prepared`: each meets members fitted without its fold.
    The folds are drawn from `seed` and belong to the class, so every fit and `welfare` share them.
    `out_of_fold` holds those predictions by number of rows, for the units and for their views (see
    `Family.views`).
    """

    members: dict[str, str | Foreign]
    seed: int
    panel: Panel
    out_of_fold: dict[int, _Predictions] = field(default_factory=dict, init=False)

    name, families = "ensemble", ("gaussian",)
    cross_fitted = True

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> "EnsembleRule":
        """The class for the user's ``members=``, each fitted to all of the units.

        The *members* are predictors of the true means, and the class's parameters are the weights
        on them.
        """
        members = name_members(options.get("members"), family)
        panel = Panel.fit(list(members.values()), family, units, units.known_order())
        return cls(family, len(members), members, DEFAULT_SEED, panel)

    @property
    def runs_foreign_code(self) -> bool:  # type: ignore[override]
        """Whether any member is a user's own estimator, whose code runs to give thresholds."""
        return any(isinstance(member, Foreign) for member in self.members.values())

    def prepared(self, units: Units, bounds: Bounds | None) -> "EnsembleRule":
        """A copy of the class that holds cross-fitted predictions for these units and their views.

        Each unit's predictions come from members fitted without its fold, so that its threshold
        does not depend on its own noise.

        The *members* are the ensemble's predictors. *Views* are copies of the units, such as with a
        row left out, at which the estimate of welfare also needs thresholds.
        """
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
        """The table of the ensemble's predictions for `units`, from which thresholds are found.

        Once the class is `prepared`, each fitted unit's come from predictors fitted without its
        fold, so that they are free of its noise, and it serves only those units or their views.
        Otherwise they come from those fitted to all rows.
        """
        return self.out_of_fold[len(units)] if self.out_of_fold else self.panel.table(units)

    def param_names(self, labels: Labels) -> list[str]:
        return list(self.members)

    def describe(self, params: Floats, labels: Labels) -> str:
        """The threshold in words: where the weighted sum of the members reaches the cost."""
        mix = self.mixture_text(params, list(self.members))
        return f"the value at which the prediction {mix} reaches {labels.cost}"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """The estimate at which each unit's prediction, weighted by `params`, is cost + `extra`."""
        table = self._table(units)
        crossings = _crossings(table.nodes, table.values, np.array(params), units.cost + extra)
        return table.centre + table.width * crossings

    def surplus(self, params: Floats, units: Units) -> Floats:
        """Each unit's combined prediction at its actual estimate, interpolated, less its cost.

        That is the rise in cost that would put the unit on its threshold.

        Under a limit on selection, units are ranked by it.
        """
        nodes, centre, width, values = self._table(units)
        position, rows = (units.y - centre) / width, np.arange(len(units))
        cell = np.clip(np.searchsorted(nodes, position) - 1, 0, len(nodes) - 2)
        left, right = params @ values[:, rows, cell], params @ values[:, rows, cell + 1]
        return left + (right - left) * (position - nodes[cell]) / np.diff(nodes)[cell] - units.cost

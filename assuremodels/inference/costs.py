"""The best rule at each cost, and the costs that would justify a given rule (Figure 9)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from assuremodels._tools import threads
from assuremodels.data import Floats, Labels
from assuremodels.inference.analysis import Analysis
from assuremodels.procedures import Problem, Selection

_TAIL = 0.02  # of the estimates, on each side: left out of the default scan, as outliers stretch it
_SCANNED = 100  # costs in the default scan, each of which takes a refit
_HALVINGS = 10  # bisections, which place a range's end to a thousandth of the scan's spacing


def _differences(analysis: Analysis) -> Floats:
    """Each unit's cost less the average cost, computed to be exactly zero if all are equal.

    A scan over costs moves their average, and keeps these differences.
    """
    above_least = analysis.problem.units.cost - analysis.problem.units.cost.min()
    return above_least - above_least.mean()


def problem_at(analysis: Analysis, cost: float) -> Problem:
    """The fit's problem with its average cost moved to `cost`, which must be possible.

    Units keep their differences from the average. The rule is refitted on such problems, to show
    how it depends on the cost.
    """
    family, moved = analysis.problem.family, cost + _differences(analysis)
    lo, hi = family.mean_range
    if not np.all((lo < moved) & (moved < hi)):
        raise ValueError(
            f"A cost of {cost:g} is impossible: every unit's cost must lie strictly between "
            f'{lo:g} and {hi:g} for family="{family.name}".'
        )
    return analysis.problem.on(analysis.problem.units.at_cost(moved))


def _refit(analysis: Analysis, problem: Problem) -> Selection:
    """The selection of the fit's method when it is run afresh on `problem`, at other costs.

    A scan over costs calls it at each one. The class is taken as it was set up for the fitted
    units, and rebuilt if the new costs need other parameters.
    """
    rule = analysis.local_rule.for_costs(problem.units)
    return analysis.method.build(replace(problem, rule=rule)).fit()


def default_costs(analysis: Analysis) -> Floats:
    """Costs to scan across the range of the estimates, and the fit's own average cost.

    Half are evenly spaced, and half lie at quantiles of the estimates. Any that would put a unit's
    cost outside the family's range of means is dropped.
    """
    family, units = analysis.problem.family, analysis.problem.units
    (lo, hi), differences = family.mean_range, _differences(analysis)
    costs = np.quantile(family.estimate(units), np.linspace(_TAIL, 1 - _TAIL, _SCANNED // 2))
    costs = np.append(costs, units.cost[0] - differences[0])
    costs = np.append(costs, np.linspace(costs.min(), costs.max(), _SCANNED // 2))
    return np.unique(costs[(lo < costs + differences.min()) & (costs + differences.max() < hi)])


def cost_path(analysis: Analysis, costs: Floats, labels: Labels) -> pd.DataFrame:
    """A row for each of `costs`: the refitted parameters, the number selected and welfare (2.6)."""
    rest = ["n_selected", "welfare_insample", "welfare_insample_se"]

    def row(cost: float) -> tuple[dict[str, float], tuple[float, ...]]:
        """Refit at one cost. Gives the cost and the parameters by name, and the other figures."""
        problem = problem_at(analysis, cost)
        selection = _refit(analysis, problem)
        names = problem.rule.for_costs(problem.units).param_names(labels)
        names = [f"{name} (coef)" if name in ("cost", *rest) else name for name in names]
        params = dict(
            zip(names, selection.policy.params, strict=False)
        )  # a flexible prior has none
        welfare = analysis.paper_estimator(problem).estimate(selection)
        return {"cost": cost} | params, (int(selection.selected.sum()), *welfare)

    rows = threads.run(row, list(costs), len(analysis.problem.units), analysis.n_jobs, "Costs")
    params, figures = zip(*rows, strict=True)
    return pd.DataFrame(params).join(pd.DataFrame(figures, columns=rest))


def implied_cost(
    analysis: Analysis, given: Callable[[Problem], Selection], costs: Floats
) -> pd.DataFrame:
    """The ranges of cost at which the refitted rule selects no more units than the `given` one.

    These are the costs that would justify a rule as strict as that one (Figure 9). `given` maps the
    problem at any cost to that rule's selection. The `costs` are scanned, and each range's ends are
    then found by bisection.
    """

    def justified(cost: float) -> bool:
        """Whether, at this cost, the refitted rule is at least as strict as the given one.

        If so, the cost would justify the given rule. It does not count if the refitted rule takes
        every unit that a ceiling lets it, or if the two select equally many only because the
        ceiling cuts the given one back. A nonzero `shift` shows that a limit binds.
        """
        problem = problem_at(analysis, cost)
        best, other, limit = _refit(analysis, problem), given(problem), problem.constraint
        raised = problem.family.sign * limit.price(best.shift) > 0
        barred = ~limit.contested | (limit.cost_per_shift == 0) | raised
        most = other.selected.sum() - np.any(other.shift)
        return bool(best.selected.sum() <= most and not np.all(best.selected | barred))

    def edge(k: int) -> float:
        """Bisect for the end of a range between the scanned costs k - 1 and k, which disagree.

        Only one of the two justifies the given rule, as `verdicts` records. The result is on that
        side.
        """
        inside, outside = (costs[k], costs[k - 1]) if verdicts[k] else (costs[k - 1], costs[k])
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if justified(middle) else (inside, middle)
        return inside

    costs, size = np.unique(costs), len(analysis.problem.units)
    verdicts = list(threads.run(justified, list(costs), size, analysis.n_jobs, "Costs"))
    changes = [k for k in range(1, len(costs)) if verdicts[k] != verdicts[k - 1]]
    ends = list(threads.run(edge, changes, size, analysis.n_jobs, "Ranges"))
    ends = [costs[0]] * verdicts[0] + ends + [costs[-1]] * verdicts[-1]
    return pd.DataFrame(np.reshape(ends, (-1, 2)), columns=["lower", "upper"])

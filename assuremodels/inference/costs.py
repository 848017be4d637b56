"""The best rule at each cost, and the costs that would justify a given rule (Figure 9)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from assuremodels._tools import threads
from assuremodels.data import Floats, Labels
from assuremodels.inference.analysis import Analysis
from assuremodels.procedures import Problem, Selection

_TAIL = 0.02  # the default scan leaves out costs beyond this share of the estimates, on each side
_SCANNED = 100
_HALVINGS = 10  # of the scan's spacing, at each end of a range


def _differences(analysis: Analysis) -> Floats:
    """Each unit's cost less the average: exactly zero if all are equal."""
    above_least = analysis.problem.units.cost - analysis.problem.units.cost.min()
    return above_least - above_least.mean()


def problem_at(analysis: Analysis, cost: float) -> Problem:
    """The problem at an average cost. Units keep their differences from the average."""
    family, moved = analysis.problem.family, cost + _differences(analysis)
    lo, hi = family.mean_range
    if not np.all((lo < moved) & (moved < hi)):
        raise ValueError(
            f"A cost of {cost:g} is impossible: every unit's cost must lie strictly between "
            f'{lo:g} and {hi:g} for family="{family.name}".'
        )
    return analysis.problem.on(analysis.problem.units.at_cost(moved))


def _refit(analysis: Analysis, problem: Problem) -> Selection:
    rule = analysis.local_rule.for_costs(problem.units)
    return analysis.method.build(replace(problem, rule=rule)).fit()


def default_costs(analysis: Analysis) -> Floats:
    """Costs across the range of the estimates: half evenly spaced, and half at their quantiles."""
    family, units = analysis.problem.family, analysis.problem.units
    (lo, hi), differences = family.mean_range, _differences(analysis)
    costs = np.quantile(family.estimate(units), np.linspace(_TAIL, 1 - _TAIL, _SCANNED // 2))
    costs = np.append(costs, units.cost[0] - differences[0])
    costs = np.append(costs, np.linspace(costs.min(), costs.max(), _SCANNED // 2))
    return np.unique(costs[(lo < costs + differences.min()) & (costs + differences.max() < hi)])


def cost_path(analysis: Analysis, costs: Floats, labels: Labels) -> pd.DataFrame:
    """A row for each cost: the refitted parameters, the number selected and (2.6)."""
    rest = ["n_selected", "welfare_insample", "welfare_insample_se"]

    def row(cost: float) -> tuple[dict[str, float], tuple[float, ...]]:
        problem = problem_at(analysis, cost)
        fit = _refit(analysis, problem)
        names = problem.rule.for_costs(problem.units).param_names(labels)
        names = [f"{name} (coef)" if name in ("cost", *rest) else name for name in names]
        params = dict(zip(names, fit.policy.params, strict=False))  # a flexible prior has none
        welfare = analysis.paper_estimator(problem).estimate(fit)
        return {"cost": cost} | params, (int(fit.selected.sum()), *welfare)

    rows = threads.run(row, list(costs), len(analysis.problem.units), analysis.n_jobs, "Costs")
    params, figures = zip(*rows, strict=True)
    return pd.DataFrame(params).join(pd.DataFrame(figures, columns=rest))


def implied_cost(
    analysis: Analysis, given: Callable[[Problem], Selection], costs: Floats
) -> pd.DataFrame:
    """The ranges of cost at which the best rule selects no more units than the given one.

    A cost justifies nothing if the best rule takes every unit that a ceiling lets it, or if the two
    select equally many because the ceiling cuts the given one back.
    """

    def justified(cost: float) -> bool:
        problem = problem_at(analysis, cost)
        best, other, limit = _refit(analysis, problem), given(problem), problem.constraint
        barred = ~limit.contested | (limit.cost_per_shift == 0) | (limit.price(best.shift) != 0)
        most = other.selected.sum() - np.any(other.shift)
        return bool(best.selected.sum() <= most and not np.all(best.selected | barred))

    def edge(k: int) -> float:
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

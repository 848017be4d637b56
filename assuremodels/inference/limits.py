"""Which of a fit's limits bind, and what each costs."""

from typing import NamedTuple

import numpy as np

from assuremodels.constraints import Constraint, Limit
from assuremodels.data import Bools, Labels
from assuremodels.inference.analysis import Analysis
from assuremodels.priors.auto.mixed import normal_score
from assuremodels.procedures.gated import risks_of, safe_allocation


class LimitOutcome(NamedTuple):
    """What one limit asks, and what it did to a selection.

    Attributes
    ----------
    groups
        Among several limits, the number of groups in which one that applies in each binds.
    unfilled
        Whether `fdr=` left too few units for this limit, which is a quota.
    shift
        What was added to the cost to meet it, if it is the one limit and is on all units.
    cost
        Among several limits, the total welfare that lifting this one alone would add.
    """

    asks: str
    binds: bool
    unfilled: bool = False
    shift: float | None = None
    groups: int = 0
    cost: float | None = None


def limit_outcomes(analysis: Analysis, labels: Labels, has_cost: bool) -> list[LimitOutcome]:
    """An outcome for each limit. Without a cost, lifting a quota has no meaning or price."""
    constraint, selection, outcomes = analysis.problem.constraint, analysis.selection, []
    gated, selected, binding = (
        selection.policy.cutoff is not None,
        selection.selected,
        _binding(analysis),
    )
    best = _best_welfare(analysis, constraint) if constraint.itemised else 0.0
    for limit in constraint.limits:
        where = binding.get(limit, np.array(gated))
        outcome = LimitOutcome(limit.describe(selected, labels), bool(where.any()))
        if limit in binding:
            shift = None if np.ndim(selection.shift) else selection.shift
            outcome = outcome._replace(unfilled=gated and any(limit.broken(selected)), shift=shift)
        if constraint.itemised and outcome.binds and (has_cost or not limit.exact):
            gain = _best_welfare(analysis, constraint.without(limit)) - best
            outcome = outcome._replace(cost=max(gain, 0.0))
        outcomes.append(outcome._replace(groups=where.sum() * constraint.itemised * limit.grouped))
    return outcomes


def _binding(analysis: Analysis) -> dict[Limit, Bools]:
    """For each limit on number or spend, the groups in which it binds.

    Among several, those are the groups in which the fitted rule would break it if it faced only
    the others. A rule may have been tuned to meet them all by itself, and then they are the groups
    in which the rule that was tuned without limits breaks it.
    """
    problem, policy, constraint = (
        analysis.problem,
        analysis.selection.policy,
        analysis.problem.constraint,
    )
    if not (constraint.itemised and analysis.binds):
        return dict.fromkeys(constraint.sums, np.array(analysis.binds))
    surplus, admitted = policy.local.surplus(problem.units), policy.admits(problem.units)
    found = {
        limit: limit.broken(constraint.without(limit).allocate(surplus, None, admitted).selected)
        for limit in constraint.sums
    }
    if any(where.any() for where in found.values()):
        return found
    free = analysis.procedure.free.fit().selected
    return {limit: limit.broken(free) for limit in constraint.sums}


def _best_welfare(analysis: Analysis, constraint: Constraint) -> float:
    """The total welfare, by the posterior, of the selection that is best under these limits.

    The fitted rule would not do here: it was tuned to the limits that it has.
    """
    problem, payoffs = analysis.problem, analysis.variance.posterior.surplus
    selected = constraint.allocate(surplus := problem.family.sign * payoffs, None).selected
    if (ceiling := constraint.discoveries) and not ceiling.met_by(
        selected, risks := risks_of(problem, None), None
    ):
        selected = safe_allocation(constraint, surplus, normal_score(1 - risks), risks, None)[1]
    return float(problem.units.weight @ (payoffs * selected))

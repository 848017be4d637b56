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
    groups: int | None = None
    cost: float | None = None


def limit_outcomes(analysis: Analysis, labels: Labels, has_cost: bool) -> list[LimitOutcome]:
    """An outcome for each limit. Without a cost, lifting a quota has no meaning or price."""
    constraint, selection, outcomes = analysis.problem.constraint, analysis.fit, []
    gated, selected = selection.policy.cutoff is not None, selection.selected
    best = _best_welfare(analysis, constraint) if constraint.itemised else 0.0
    for limit in constraint.limits:
        outcome = LimitOutcome(limit.describe(selected, labels), gated)
        if limit in constraint.sums:
            one = not limit.grouped and not np.ndim(selection.shift)
            unfilled = gated and bool(limit.broken(selected).any())
            outcome = LimitOutcome(
                outcome.asks, analysis.binds, unfilled, selection.shift if one else None
            )
            if constraint.itemised and analysis.binds:
                changed = _changed_without(analysis, limit)
                groups = int(changed.sum()) if limit.grouped else None
                outcome = outcome._replace(binds=bool(changed.any()), groups=groups)
        if (
            constraint.itemised
            and outcome.binds
            and (has_cost or not (limit.floor and limit.ceiling))
        ):
            gain = _best_welfare(analysis, constraint.without(limit)) - best
            outcome = outcome._replace(cost=max(gain, 0.0))
        outcomes.append(outcome)
    return outcomes


def _changed_without(analysis: Analysis, limit: Limit) -> Bools:
    """The groups in which the fitted rule would break a limit if it faced only the others."""
    problem, policy = analysis.problem, analysis.fit.policy
    surplus, admitted = policy.local.surplus(problem.units), policy.admits(problem.units)
    return limit.broken(
        problem.constraint.without(limit).allocate(surplus, None, admitted).selected
    )


def _best_welfare(analysis: Analysis, constraint: Constraint) -> float:
    """The total welfare, by the posterior, of the selection that is best under these limits.

    The fitted rule would not do here: it was tuned to the limits that it has.
    """
    problem, payoffs = analysis.problem, analysis.errors.posterior.surplus
    selected = constraint.allocate(surplus := problem.family.sign * payoffs, None).selected
    if (ceiling := constraint.discoveries) and not ceiling.met_by(
        selected, risks := risks_of(problem, None), None
    ):
        selected = safe_allocation(constraint, surplus, normal_score(1 - risks), risks, None)[1]
    return float(problem.units.weight @ (payoffs * selected))

"""Which of a fit's limits bind, and what each costs."""

from typing import NamedTuple

import numpy as np

from assuremodels.constraints import Constraint
from assuremodels.data import Bools, Floats, Labels
from assuremodels.inference.analysis import Analysis
from assuremodels.priors.auto.prior import normal_score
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
    """An outcome for each of a fit's limits, in the order of its constraint's list."""
    constraint, selection, outcomes = analysis.problem.constraint, analysis.selection, []
    gated, selected = selection.policy.cutoff is not None, selection.selected
    for limit in constraint.limits:
        asks = limit.describe(selected, labels)
        if limit is constraint.discoveries:
            outcomes.append(LimitOutcome(asks, gated))
        else:
            shift = None if np.ndim(selection.shift) else selection.shift
            unfilled = gated and bool(limit.broken(selected).any())
            outcomes.append(LimitOutcome(asks, analysis.binds, unfilled, shift))
    return _itemised(analysis, outcomes, has_cost) if constraint.itemised else outcomes


def _itemised(
    analysis: Analysis, outcomes: list[LimitOutcome], has_cost: bool
) -> list[LimitOutcome]:
    """The outcomes of several limits, with the groups in which each binds and what it costs.

    A limit binds where it has a price. But a rule may have been tuned to meet them all by itself,
    and a budget needs no price for units that it cannot afford. Then a limit binds where the best
    selection without it would break it. Lifting a quota has no meaning, and so no cost, unless the
    user gave a cost at which units break even.
    """
    constraint, found = analysis.problem.constraint, []
    payoffs = analysis.problem.units.weight * analysis.variance.posterior.surplus
    priced = {
        limit: constraint.binding(limit, analysis.selection.shift) for limit in constraint.sums
    }
    slack = not any(map(np.any, priced.values()))
    risks = risks_of(analysis.problem, None) if constraint.discoveries else None
    best = payoffs @ _best_selection(analysis, constraint, risks)
    for limit, outcome in zip(constraint.limits, outcomes, strict=True):
        if outcome.binds:
            lifted = _best_selection(analysis, constraint.without(limit), risks)
            if limit in priced:
                unpriced = not priced[limit].any() and (slack or not limit.counts)
                where = limit.broken(lifted) if unpriced else priced[limit]
                count = int(np.count_nonzero(where))
                outcome = outcome._replace(binds=count > 0, groups=count * limit.grouped)
            if outcome.binds and (has_cost or not limit.exact):
                outcome = outcome._replace(cost=max(float(payoffs @ lifted - best), 0.0))
        found.append(outcome)
    return found


def _best_selection(analysis: Analysis, constraint: Constraint, risks: Floats | None) -> Bools:
    """The selection that the posterior expects to pay most under these limits.

    The fitted rule would not do here: it was tuned to the limits that it has. `risks` are the
    units' chances of not paying, which only `fdr=` needs.
    """
    problem, ceiling = analysis.problem, constraint.discoveries
    surplus = problem.family.sign * analysis.variance.posterior.surplus
    selected = constraint.allocate(surplus, None).selected
    if ceiling is None or risks is None or ceiling.met_by(selected, risks, None):
        return selected
    return safe_allocation(constraint, surplus, normal_score(1 - risks), risks, None)[1]

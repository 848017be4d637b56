"""How any policy meets `fdr=`: it also asks each unit to be likely enough to pay.

The chances of paying come from the problem's posterior, whatever rule does the selecting.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from assuremodels.constraints import Constraint
from assuremodels.data import Bools, Floats, Ints, Labels, Units
from assuremodels.errors import DataError, FormulaError
from assuremodels.families import Family
from assuremodels.priors import AutoPrior
from assuremodels.priors.auto.prior import normal_score
from assuremodels.priors.base import crossings
from assuremodels.procedures.allocation import agreeing, allocated
from assuremodels.procedures.policy import Policy, Selection
from assuremodels.procedures.problem import Problem
from assuremodels.rules import Extra

_TOLERANCE = 1e-9  # of a threshold, in standard errors


def scores(judge: AutoPrior, units: Units) -> Floats:
    """The normal quantile of each unit's chance of paying. It moves one way with the estimate."""
    blocks = map(units.take, judge.blocks(len(units)))
    chances = [judge.posterior(block).pays(judge.family.below) for block in blocks]
    return normal_score(np.concatenate(chances))


def risks_of(problem: Problem, weights: Floats | None) -> Floats:
    """Each unit's chance of not paying, on the cautious side, as a sample with `weights` has it."""
    model, units = problem.posterior_model(weights), problem.units
    return np.maximum(model.posteriors(units).risks(), model.prior.unproven_risks(units))


def _penalised(family: Family, units: Units, surplus: Floats, kept: Bools, loss: float) -> Floats:
    """The surpluses after each unit that is not `kept` has lost so much weighted payoff."""
    with np.errstate(divide="ignore"):
        lowered = np.where(np.isinf(surplus), 0.0, surplus) - family.sign * loss / units.weight
    return np.where(kept, surplus, lowered)


@dataclass(frozen=True, eq=False)
class GatedPolicy(Policy):
    """An `inner` policy, among the units whose `scores` under the `judge` are above `bar`.

    The others lose a `penalty` of weighted payoff. It is infinite unless a floor may need them.
    """

    inner: Policy
    judge: AutoPrior
    bar: float
    penalty: float = np.inf

    @classmethod
    def around(cls, policy: Policy, judge: AutoPrior, bar: float, penalty: float) -> Policy:
        """A policy with this gate on the units as its prior sees them."""

        def gated(inner: Policy) -> Policy:
            own: Any = {name: getattr(inner, name) for name in ("params", "on_edge", "prior")}
            return cls(inner.family, inner, judge, bar, penalty, **own)

        return policy.wrapped(gated)

    @property
    def cutoff(self) -> float:
        """The score that a unit must pass."""
        return self.bar

    @property
    def local(self) -> Policy:
        """The gate around the inner policy as that treats the units that it was fitted to."""
        return replace(self, inner=self.inner.local)

    def for_ranking(self, units: Units) -> Policy:
        """The gate around the inner policy as that orders units under a limit."""
        return replace(self, inner=self.inner.for_ranking(units))

    def admits(self, units: Units) -> Bools:
        """The units that are likely enough to pay."""
        return scores(self.judge, units) > self.bar

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """An estimate must pass the gate and the inner threshold, or else make up the penalty."""
        family, errors = self.family, self.family.error(units)

        def excess(y: Floats, rows: Ints) -> Floats:
            some = replace(units.take(rows), y=y)
            return some.cost + family.sign * (scores(self.judge, some) - self.bar) * errors[rows]

        gates = crossings(family, units, excess, family.break_even(units), _TOLERANCE)
        stricter, looser = (np.minimum, np.maximum) if family.below else (np.maximum, np.minimum)
        passing = stricter(self.inner.thresholds(units, extra), gates)
        if np.isinf(self.penalty):
            return passing
        loss = _penalised(family, units, np.zeros(len(units)), np.zeros(1, bool), self.penalty)
        return looser(passing, self.inner.thresholds(units, extra - loss))

    def surplus(self, units: Units) -> Floats:
        """The inner policy's surplus, less the penalty for a unit that does not pass the gate."""
        inner = self.inner.surplus(units)
        return _penalised(self.family, units, inner, self.admits(units), self.penalty)

    def conditions(self, labels: Labels) -> list[str]:
        """The inner policy's condition, and then the gate's."""
        gate = f"the chance of paying is above about {special.ndtr(self.bar):.1%}"
        gate += " unless a floor needs the unit" * bool(np.isfinite(self.penalty))
        return [*self.inner.conditions(labels), gate]

    def learned(self, labels: Labels) -> dict[str, str]:
        """What the inner policy learned of the means."""
        return self.inner.learned(labels)


def safe_allocation(
    constraint: Constraint, surplus: Floats, found: Floats, risks: Floats, weights: Floats | None
) -> tuple[float, Bools]:
    """The cutoff for the scores `found` that meets `fdr=`, and what the other limits then take."""
    family, units, penalty = constraint.family, constraint.units, constraint.penalty(surplus)
    assert constraint.discoveries is not None

    def selected_at(cutoff: float) -> Bools:
        left = _penalised(family, units, surplus, found > cutoff, penalty)
        return constraint.allocate(left, weights, found > cutoff).selected

    floors = constraint.keeps_floors
    cutoff = constraint.discoveries.cutoff(found, risks, weights, selected_at, floors)
    return cutoff, selected_at(cutoff)


def cut_back(
    problem: Problem, selection: Selection, weights: Floats | None, counted: Floats | None
) -> Selection:
    """A selection without as many of the riskiest units as `fdr=` asks. Others take their places.

    The risks are learned on the sample with `weights`, and averaged on the one with `counted`.
    """
    constraint, policy, units = problem.constraint, selection.policy, problem.units
    assert constraint.discoveries is not None
    if selection.above_one_less is not None:
        raise FormulaError("fdr= raises a rule's thresholds, and Robbins's rule has none.")
    if constraint.discoveries.met_by(
        selection.selected, risks := risks_of(problem, weights), counted
    ):
        return selection
    found = scores(judge := problem.posterior_model(weights).prior, policy.seen(units))
    if selection.bars is None:  # no other limit binds, so no places come free
        cutoff = constraint.discoveries.cutoff(
            found, risks, counted, lambda cutoff: selection.selected & (found > cutoff), False
        )
        gated = problem.decide(GatedPolicy.around(policy, judge, cutoff, np.inf))
        return agreeing(problem, gated, selection.selected & (found > cutoff))
    surplus = policy.local.surplus(units)
    cutoff = safe_allocation(constraint, surplus, found, risks, counted)[0]
    policy = GatedPolicy.around(policy, judge, cutoff, constraint.penalty(surplus))
    return allocated(problem, policy, counted)


def check_safe(problem: Problem, selection: Selection) -> None:
    """Refuse a selection whose floors force in more mistakes than `fdr=` allows."""
    if (ceiling := problem.constraint.discoveries) is None or not problem.constraint.keeps_floors:
        return
    if not ceiling.met_by(selection.selected, risks := risks_of(problem, None), None):
        raise DataError(
            f"This rule cannot meet both at_least= and fdr={ceiling.rate:g}: with the best units "
            f"that fill the floor, {risks[selection.selected].mean():.1%} of the selection is "
            "expected not to pay. Raise fdr=, or lower the floor."
        )


def gated_for_new(problem: Problem, selection: Selection, policy: Policy) -> Policy:
    """The policy for rows that get new shifts, which need a gate even if the fit needed none.

    It lets in any unit that is as likely to pay as a selected one was.
    """
    constraint, units = problem.constraint, problem.units
    if constraint.discoveries is None or policy.cutoff is not None:
        return policy
    judge = problem.posterior_model().prior
    cutoff = constraint.discoveries.admitting(scores(judge, policy.seen(units))[selection.selected])
    penalty = constraint.penalty(policy.surplus(units))
    return GatedPolicy.around(policy, judge, cutoff, penalty)

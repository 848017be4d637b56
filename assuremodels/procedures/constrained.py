"""The function from a sample of the units to a selection that meets the problem's limits.

Inference calls `fit` once. If the procedure adapts to the estimates, it calls `refit` on halves of
the units and `on_all` to apply each refit to the rest. So a new rule, prior or limit needs no
theory of its own for its welfare.
"""

from collections.abc import Callable
from dataclasses import dataclass

from assuremodels.data import Floats
from assuremodels.procedures.allocation import allocated
from assuremodels.procedures.choosing import Procedure
from assuremodels.procedures.gated import cut_back
from assuremodels.procedures.policy import Policy, Selection


@dataclass(frozen=True, eq=False)
class Constrained:
    """A procedure under its problem's limits.

    Attributes
    ----------
    free
        Chooses a policy as if there were no limit.
    retuned
        Chooses, from sample weights, the policy to use where a limit binds. Without it the `free`
        policy is used there too. Either is then shifted until it meets the limits.
    """

    free: Procedure
    retuned: Callable[[Floats | None], Policy] | None = None

    def fit(self, weights: Floats | None = None) -> Selection:
        """The selection that meets every limit, on all units or on a sample with these weights."""
        problem, selection = self.free.problem, self._limited(weights)
        if not (constraint := problem.constraint).discoveries:
            return selection
        if weights is None and constraint.spares_free_fit:  # `fdr=` alone may leave room to spare
            free = selection if selection.bars is None else self.free.fit()
            if constraint.met_by((free := cut_back(problem, free, None, None)).selected, None):
                return free
        if constraint.keeps_floors and selection.bars is None:  # which cutting back may break
            selection = self._imposed(weights, selection.policy)
        return cut_back(problem, selection, weights, weights)

    def refit(self, original: Selection, weights: Floats) -> Selection:
        """The fit to a sample, without `fdr=`. Other limits apply if they bound the `original`."""
        binds = self.free.problem.constraint.binds(original.shift)
        return self._limited(weights) if binds else self.free.fit(weights)

    def on_all(self, original: Selection, refit: Selection, weights: Floats) -> Selection:
        """What a `refit`'s policy selects of all units, under the limits that bound `original`."""
        problem = self.free.problem
        already = problem.constraint.relative and refit.bars is not None
        if problem.constraint.binds(original.shift) and not already:
            refit = allocated(problem, refit.policy.for_ranking(problem.units), None)
        return refit if original.policy.cutoff is None else cut_back(problem, refit, weights, None)

    def _limited(self, weights: Floats | None) -> Selection:
        """The selection that meets the limits on number and spend: the free one, if that may."""
        constraint = self.free.problem.constraint
        imposed = constraint.always and (self.free.adapts or constraint.relative)
        if imposed and not (weights is None and constraint.spares_free_fit):
            return self._imposed(weights, None)
        free = self.free.fit(weights)
        return (
            free
            if constraint.met_by(free.selected, weights)
            else self._imposed(weights, free.policy)
        )

    def _imposed(self, weights: Floats | None, free: Policy | None) -> Selection:
        """The selection where the limits bind, given the `free` policy if that is known."""
        problem = self.free.problem
        policy = self.retuned(weights) if self.retuned else free or self.free.choose(weights)
        return allocated(problem, policy.for_ranking(problem.units), weights)

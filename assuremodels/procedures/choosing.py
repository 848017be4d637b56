"""The three ways to choose a policy: take it as given, tune it, or derive it from a prior.

`Fixed` ignores the estimates. `Tuned` maximises an estimate of welfare over a class of rules, as
ASSURE does. `Bayes` is empirical Bayes. None of them looks at the limits: `Constrained` wraps any
procedure to meet those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from assuremodels.data import Floats, Units
from assuremodels.errors import ConvergenceError
from assuremodels.families import Family, Summand
from assuremodels.priors import Prior, conjugate_of, without_far_estimates
from assuremodels.priors.belief import fit_among_peers
from assuremodels.priors.peers import Peers
from assuremodels.procedures.policy import Policy, PriorPolicy, RulePolicy, Selection
from assuremodels.procedures.problem import Problem
from assuremodels.procedures.shared import IsolatingPolicy
from assuremodels.procedures.stable import WorkingPrior, stable_summand, working_prior
from assuremodels.rules import Bounds, Guide, RuleClass, Search
from assuremodels.search import Optimum


@dataclass(eq=False)
class Procedure(ABC):
    """A way to choose a policy from a problem's units, ignoring the limits.

    `adapts` says whether the policy depends on the estimates. If so, its welfare is corrected by
    refitting it on halves of the units, which is why the methods take sample weights.
    """

    problem: Problem
    adapts = True

    @abstractmethod
    def choose(self, weights: Floats | None) -> Policy:
        """The policy that the sample with these `weights` leads to. None weights all units by 1."""

    def fit(self, weights: Floats | None = None) -> Selection:
        """Choose a policy on the sample with these `weights`, and apply it to all of the units."""
        return self.problem.decide(self.choose(weights))


@dataclass(eq=False)
class Fixed(Procedure):
    """A policy chosen without looking at the estimates, such as the naive rule or a test."""

    policy: Policy
    adapts = False

    def choose(self, weights: Floats | None) -> Policy:
        """The given policy, whatever the sample."""
        return self.policy


METHODS = ("assure", "cb", "stable")  # those that maximise an estimate of welfare


class Objective(NamedTuple):
    """What a search maximises: the estimate of welfare of one of the `METHODS`.

    A simulation that knows the true means gives `truth` instead, which builds the summands of true
    welfare.
    """

    method: str = "assure"
    bandwidth: float | None = None
    truth: Callable[[Units], Summand] | None = None

    def summand(self, family: Family, units: Units, working: Any = None) -> Summand:
        """Each unit's term in the objective, as a function of its threshold.

        "assure" has the paper's summand, (2.5) or (4.1). "cb" has the coupled bootstrap's (Appendix
        A.1), by default at the bandwidth n^(-1/5). "stable" needs `working`, the fitted prior that
        it blends with the data.
        """
        if self.truth is not None:
            return self.truth(units)
        if self.method == "stable":
            return stable_summand(working, units, self.bandwidth)
        if self.method == "cb":
            return family.smooth_summand(units, self.bandwidth or len(units) ** -0.2)
        return family.summand(units, self.bandwidth)


class Tuned(Procedure):
    """Chooses the rule of the problem's class that has the highest `objective`, as in (2.3).

    `bounds` is the user's box for the parameters, if any. `prepared` is the class with whatever it
    precomputes for these units, such as an ensemble's cross-fitted predictions.
    """

    def __init__(self, problem: Problem, objective: Objective, bounds: Bounds | None) -> None:
        """Set up the search of `problem`'s class for the highest `objective`, within any `bounds`.

        Whatever the class precomputes for these units is done here, once for the fit and all
        refits.
        """
        super().__init__(problem)
        self.objective, self.bounds = objective, bounds
        self.prepared = problem.rule.prepared(problem.units, bounds)
        self._share = problem.units.weight / problem.units.weight.sum()

    @cached_property
    def _search(self) -> Search:
        """The maximiser over the class, built once so that all refits search the same region."""
        return self.prepared.search(self.problem.views, self.bounds)

    @cached_property
    def _summand(self) -> Summand:
        """Each unit's term in the "assure" or "cb" estimate of welfare, before any weights.

        Refits on halves of the units change only the weights, so it is built once for all of them.
        """
        return self.objective.summand(self.problem.family, self.problem.units)

    def _lazy_fit(self, kind: type[Prior], weights: Floats | None, **options: Any) -> Guide:
        """A function that fits this `kind` of prior when first called, and then remembers it.

        A search takes its starting points from such a *guide*, and some classes never ask for it.
        """
        return cache(lambda: kind.fit(self.problem.family, self.problem.units, weights, **options))

    def robust_priors(
        self, weights: Floats | None, grouped: bool = False
    ) -> tuple[Guide, WorkingPrior]:
        """Fit two priors: one for a search's starting points, and one for the "stable" objective.

        The first, the *guide*, is returned as a function that gives it. The second, the *working
        prior*, is the one that "stable" blends with the data. Both are fitted without outliers, so
        that one extreme estimate cannot set them. If the units are `grouped`, the working prior has
        one more covariate: what the other estimates in a unit's group predict of its mean.
        """
        family, units, own = self.problem.family, self.problem.units, self.problem.rule.prior
        kept = without_far_estimates(family, units, self.problem.with_zeros(weights))
        kind = conjugate_of(family)
        conjugate: Any = self._lazy_fit(kind, kept, **kind.presets.get("stable", {}))
        guide = self._lazy_fit(own, kept) if own else conjugate
        prior, tuned = conjugate(), max(units.x.shape[1] - 1, 0)
        if grouped and np.ptp(forecast := Peers.fit(prior, units, kept).forecast(units)):
            # A unit is scored given the rest of its group, so its prior conditions on them too.
            units = replace(units, x=np.column_stack([units.x, forecast / np.ptp(forecast)]))
            prior = kind.fit(family, units, kept, **kind.presets.get("stable", {}))
        return guide, working_prior(prior, units, kept, tuned)

    def weighted(self, summand: Summand, weights: Floats | None) -> Summand:
        """The summands times each unit's share of the welfare weights, and its sample weight.

        Their sum is then the estimate of welfare per unit that a search maximises.
        """
        counted = 1.0 if weights is None else self.problem.with_zeros(weights)
        return summand.over(len(self.problem.views)).times(self._share * counted)

    def policy_at(self, searched: RuleClass, optimum: Optimum) -> RulePolicy:
        """Turn the `optimum` of a search into a policy that can be applied to any units.

        `searched` is the class in the search's coordinates, and maps the point back to parameters.
        A search that ended in NaN is refused.
        """
        problem, params = self.problem, searched.params_at(optimum.point)
        if np.isnan(params).any() or np.isnan(optimum.value):
            raise ConvergenceError("The search failed. Check the data for extreme values.")
        return RulePolicy(
            problem.family, problem.rule, self.prepared, params=params, on_edge=optimum.on_edge
        )

    def choose(self, weights: Floats | None) -> RulePolicy:
        """Maximise the estimate of welfare over the class, on the sample with these `weights`.

        This is ASSURE's choice of rule, (2.3), or that of "cb" or "stable". `guide()` fits the
        prior that gives the starting points, and `working` is the prior that "stable" blends with
        the data.
        """
        problem = self.problem
        if self.objective.method == "stable":
            guide, working = self.robust_priors(weights)
            summand = self.objective.summand(problem.family, problem.units, working)
        else:
            kind = problem.rule.prior or conjugate_of(problem.family)
            guide, summand = self._lazy_fit(kind, problem.with_zeros(weights)), self._summand
        return self.policy_at(self.prepared, self._search(self.weighted(summand, weights), guide))


@dataclass(eq=False)
class Bayes(Procedure):
    """Empirical Bayes: fit a `kind` of prior, and select where the posterior mean pays its cost.

    Attributes
    ----------
    options
        Keywords for the prior's `fit`.
    rule
        A class that holds this rule, if any, so that its parameters can be reported.
    as_member
        Whether to return the class's rule at those parameters, in place of the prior's own. The two
        differ only where a prior mean for counts was held inside its range.
    """

    kind: type[Prior]
    options: dict[str, Any]
    rule: RuleClass | None = None
    as_member: bool = False

    @property
    def retuned(self) -> Callable[[Floats | None], Policy] | None:
        """A function that would choose another policy where a limit binds: None, as none is needed.

        No limit changes a prior, so the same posterior means rank the units. A subclass that tunes
        its rule at the thresholds overrides this.
        """
        return None

    def choose(self, weights: Floats | None) -> Policy:
        """Fit the prior to the sample with these `weights`, and return its posterior-mean rule."""
        prior, peers = self._fitted(weights)
        if peers is None:
            return self._policy(prior, weights)
        # With a shared control the rule reads other units' estimates, so no class holds it.
        family, units = self.problem.family, self.problem.units
        params = np.full(len(self.rule.region(units)[0]) if self.rule else 0, np.nan)
        return IsolatingPolicy(
            family, PriorPolicy(family, prior=prior), peers, prior=prior, params=params
        )

    def _fitted(self, weights: Floats | None) -> tuple[Prior, Peers | None]:
        """The prior for empirical Bayes and, with `shared=`, the model of the noise in common.

        `weights` mark a refit on half of the units, which adds the prior's "refit" presets to the
        options. The units outside that half are dropped outright, for speed, unless the rule is not
        monotone in the estimate, as Robbins's is not.
        """
        options = self.options | ({} if weights is None else self.kind.presets.get("refit", {}))
        weights = self.problem.with_zeros(weights) if self.kind.monotone else weights
        return fit_among_peers(
            self.kind, self.problem.family, self.problem.units, weights, **options
        )

    def _policy(self, prior: Prior, weights: Floats | None) -> Policy:
        """The rule "posterior mean pays the cost" for a fitted prior, with its class's parameters.

        A summary reports those parameters. With `as_member`, the class's own rule at them is
        returned, if they are finite. `weights` serve subclasses that correct the rule on the same
        sample.
        """
        family, units = self.problem.family, self.problem.units
        policy = PriorPolicy(family, self.rule, prior=prior).at_price(units, 0.0)
        if self.rule and self.as_member and not policy.on_edge:
            return RulePolicy(family, self.rule, params=policy.params, prior=prior)
        return policy

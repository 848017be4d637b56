"""One method applied to one problem, with every figure about it computed on demand."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.data.halves import Halves
from assuremodels.inference.averages import PaperEstimator, UnitAverages, critical
from assuremodels.inference.payoffs import PosteriorPayoffs, WelfareVariance
from assuremodels.inference.welfare import WelfareEstimate, by_plain_mean, estimate_welfare
from assuremodels.priors.belief import PosteriorModel
from assuremodels.procedures import Constrained, MethodSpec, Problem, Selection
from assuremodels.rules import RuleClass

T = TypeVar("T")


@dataclass(eq=False)
class StoredFigures:
    """The results of an analysis that are slow to compute, and so are saved with it.

    Each is None until it is first needed.

    Attributes
    ----------
    selection, insample, welfare, posterior_model
        As the properties of `Analysis` with these names.
    scatter, products
        For the coefficients' covariance (see `covariance`): a smoothed search's refitted
        parameters, rescaled to allow for its bias; and the cross products of many refits'
        deviations from the fit.
    influential, dominant
        As returned by `sensitivity.influential_units` and `sensitivity.dominant_units`.
    mistakes
        The mean and variance of the share of selected units that do not pay.
    candidates
        If `best_of` chose this fit: each candidate's name, number selected, welfare and its error.
    comparators
        The figures of each other rule that this one was compared with, by name.
    """

    selection: Selection | None = None
    insample: tuple[float, float] | None = None
    welfare: WelfareEstimate | None = None
    scatter: Floats | None = None
    products: Floats | None = None
    influential: tuple[Ints, int] | None = None
    dominant: tuple[Ints, float] | None = None
    posterior_model: PosteriorModel | None = None
    mistakes: tuple[float, float] | None = None
    candidates: list[tuple[str, int, float, float]] | None = None
    comparators: dict[str, "StoredFigures"] = field(default_factory=dict)


@dataclass(eq=False)
class Analysis:
    """A method applied to a problem: the selection, its welfare, and the rules to compare with.

    Nothing is computed until it is asked for, and then only once, even from several threads. `seed`
    fixes the halves and any lottery. `refits` is the user's number of refits, if given.
    """

    problem: Problem
    method: MethodSpec
    seed: int
    refits: int | None
    n_jobs: int | None = None
    figures: StoredFigures = field(default_factory=StoredFigures)

    def __post_init__(self) -> None:
        """Draw the problem's lottery from this seed, and start with empty caches."""
        self.problem = self.problem.seeded(self.seed)
        self._tools: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}  # tools that its comparators use too
        self._lock = threading.RLock()

    def stored(self, figure: str, compute: Callable[[], T]) -> T:
        """The field `figure` of the `StoredFigures`, which `compute` fills in on first use."""
        return self._once(vars(self.figures), figure, compute)

    def _once(self, store: dict[str, Any], key: str, compute: Callable[[], T]) -> T:
        """`store[key]`, computed under the lock if it is missing, so that two threads do it once.

        An interrupted computation stores nothing.
        """
        if store.get(key) is None:
            with self._lock:
                if store.get(key) is None:
                    store[key] = compute()
        return store[key]

    @property
    def procedure(self) -> Constrained:
        """The method's procedure under the problem's limits, which makes the fit and its refits."""
        return self._once(self._tools, "procedure", lambda: self.method.build(self.problem))

    @property
    def local_rule(self) -> RuleClass:
        """The class of rules as it applies to the fitted units, which may be cross-fitted."""
        return getattr(self.procedure.free, "prepared", self.problem.rule)

    @cached_property
    def halves(self) -> Halves:
        """The random splits of the units into halves, on which the procedure is refitted."""
        return Halves.of(self.problem.units, self.seed, self.refits)

    @property
    def averages(self) -> UnitAverages:
        """Weighted means over the problem's units, and their sampling variances."""
        return self._once(self._shared, "averages", lambda: UnitAverages(self.problem))

    @property
    def variance(self) -> WelfareVariance:
        """The units' posterior payoffs, and the variance of welfare estimates made from them.

        This rule and its comparators share it, so that their differences are paired. With very many
        units the posterior's prior is fitted to a subsample.
        """

        def build() -> WelfareVariance:
            """Compute the posterior payoffs, on the subsample's prior if there is a subsample."""
            weights = self.problem.subsample
            model = (
                self.posterior_model if weights is None else self.problem.posterior_model(weights)
            )
            return WelfareVariance(PosteriorPayoffs(self.averages, model))

        return self._once(self._shared, "variance", build)

    def paper_estimator(self, problem: Problem | None = None) -> PaperEstimator:
        """The paper's estimator of welfare, (2.6), for this `problem` or else the fit's own.

        If ASSURE tuned the rule, the estimator has the bandwidth that it was tuned with.
        """
        bandwidth = self.method.bandwidth if self.method.name == "assure" else None
        return PaperEstimator(problem or self.problem, bandwidth)

    @property
    def selection(self) -> Selection:
        """The fit: the chosen policy, and the units that it selects under the limits."""
        return self.stored("selection", lambda: self.procedure.fit())

    @property
    def binds(self) -> bool:
        """Whether a limit on the number of units, or on their spend, shaped the selection."""
        return self.problem.constraint.binds(self.selection.shift)

    @property
    def method_used(self) -> str:
        """The name of the method that chose the rule, which a binding limit can make "stable"."""
        return self.method.when_binding if self.binds else self.method.name

    @property
    def insample(self) -> tuple[float, float]:
        """The paper's estimate (2.6) of the fit's welfare, and its standard error.

        It is biased upward for a rule that was tuned to these estimates.
        """
        return self.stored("insample", lambda: self.paper_estimator().estimate(self.selection))

    @property
    def welfare(self) -> WelfareEstimate:
        """The estimate of what the selection pays, corrected for the winner's curse and tuning."""
        return self.stored(
            "welfare",
            lambda: estimate_welfare(
                self.procedure,
                self.selection,
                self.variance,
                self.method.uses_given_thresholds(self.problem),
                self.halves,
                self.n_jobs,
            ),
        )

    @property
    def posterior_model(self) -> PosteriorModel:
        """The flexible prior, fitted to all units, behind each unit's posterior under any rule."""
        return self.stored("posterior_model", self.problem.posterior_model)

    def interval(self, alpha: float, new_units: bool = False) -> tuple[float, float]:
        """The 1 - `alpha` interval for welfare, kept within what the selection could possibly pay.

        For `new_units` from the same population it adds the error of having sampled these ones, and
        subtracts the optimism that comes of having been tuned to them.
        """
        averages, own = self.averages, self.welfare
        if not new_units:
            reach = critical(own.freedom, alpha) * own.se
            lo, hi = np.clip(
                own.value + np.array([-reach, reach]), *averages.possible(own.selected)
            )
            return float(lo), float(hi)
        sampled = averages.variance(self.variance.posterior.surplus * own.selected)
        se = np.sqrt(max(own.se**2 + sampled, averages.variance(own.summands)))
        centre, reach = (
            own.value - max(own.optimism, 0.0),
            critical(averages.freedom, alpha) * float(se),
        )
        return centre - reach, centre + reach

    def comparator(self, name: str) -> "Analysis":
        """The analysis of the method called `name`, on the same problem and the same halves.

        It is this analysis itself if that is this method with its default settings.
        """

        def build() -> Analysis:
            """Make the comparator's analysis, which shares this one's averages and posterior."""
            own, method = self.method, MethodSpec.named(name, self.problem.family)
            if name == own.name and not (own.options or own.bandwidth or own.bounds):
                return self
            figures = self.figures.comparators.setdefault(name, StoredFigures())
            other = replace(self, method=method, figures=figures)
            other._shared = self._shared
            # A comparator's coefficients are never shown, so it needs only the refits for welfare.
            other.halves = replace(self.halves, pairs=self.halves.scored)
            return other

        return self._once(self._tools, f"comparator {name}", build)

    @property
    def baseline(self) -> WelfareEstimate:
        """The welfare of ignoring the estimates: selecting all units, or a lottery under limits."""
        return by_plain_mean(self.variance, self.problem.constraint.chance)

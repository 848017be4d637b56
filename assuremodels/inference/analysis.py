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
        """Seed the lottery that breaks ties under a limit, and start with empty caches."""
        self.problem = self.problem.seeded(self.seed)
        self._tools: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}  # tools that its comparators use too
        self._lock = threading.RLock()

    def stored(self, figure: str, compute: Callable[[], T]) -> T:
        """A slow result, computed by `compute` on first use and then kept.

        It is kept in the field `figure` of `self.figures`, which is saved with the fit, so that a
        loaded fit need not compute it again.
        """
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
        """The class of rules as the search set it up for the fitted units, and not for new ones.

        Welfare curves and refits at other costs use it, so that their rules match the fit's. A
        cross-fitted class, for example, then gives each unit the predictions made without it.
        `procedure.free` is the procedure before limits are imposed. If that does not search, it has
        prepared nothing, and the problem's own class serves.
        """
        return getattr(self.procedure.free, "prepared", self.problem.rule)

    @cached_property
    def halves(self) -> Halves:
        """The random splits of the units into halves, on which the procedure is refitted.

        The refits correct welfare for tuning, and give the coefficients' standard errors.
        """
        return Halves.of(self.problem.units, self.seed, self.refits)

    @property
    def averages(self) -> UnitAverages:
        """The tool for taking welfare-weighted means over the units, with their sampling variances.

        Welfare and its errors are such means. It is built once, for this rule and those that it is
        compared with.
        """
        return self._once(self._shared, "averages", lambda: UnitAverages(self.problem))

    @property
    def variance(self) -> WelfareVariance:
        """The tool that gives standard errors for estimates of welfare, and for gains in it.

        It also holds each unit's expected payoff under the posterior, from which those estimates
        start. This rule and those that it is compared with share it, so that their differences are
        paired. With very many units the posterior's prior is fitted to a subsample.
        """

        def build() -> WelfareVariance:
            """Compute each unit's expected payoff, and from those the tool for welfare's errors.

            With very many units, the prior behind the payoffs is fitted to a subsample to save
            time.
            """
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
        """Whether a limit on the number of units, or on their spend, shaped the selection.

        If so, the costs were adjusted by the limit's Lagrange multiplier, `shift`, and a search may
        have used another objective.
        """
        return self.problem.constraint.binds(self.selection.shift)

    @property
    def method_used(self) -> str:
        """The name of the method that chose the rule, which a binding limit can make "stable".

        That is a less noisy variant of ASSURE, which a search uses under such a limit unless the
        user gave a bandwidth.
        """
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

        The fit is compared with such rules, and refitting both on the same random halves of the
        units pairs their errors. It is this analysis itself if that is this method with its default
        settings.
        """

        def build() -> Analysis:
            """Make the analysis of the rule to compare with, which shares this one's posterior.

            Sharing saves a slow fit, and pairs the two estimates of welfare.
            """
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
        """The welfare of ignoring the estimates: selecting all units, or a lottery under limits.

        Comparisons show it, as the measure of what using the estimates gains.
        """
        return by_plain_mean(self.variance, self.problem.constraint.chance)

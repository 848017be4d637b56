"""A fit, and what is learned about it on demand."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.data.halves import Halves
from assuremodels.inference.averages import PaperEstimator, UnitAverages, critical
from assuremodels.inference.given import are_given
from assuremodels.inference.payoffs import PosteriorPayoffs, WelfareVariance
from assuremodels.inference.welfare import WelfareEstimate, by_plain_mean, estimate_welfare
from assuremodels.priors.belief import PosteriorModel
from assuremodels.procedures import Constrained, MethodSpec, Problem, Selection
from assuremodels.procedures.gated import check_safe
from assuremodels.rules import RuleClass

T = TypeVar("T")


@dataclass(eq=False)
class StoredFigures:
    """The fit, and whatever took refits. These are saved, and each is None until it is needed."""

    selection: Selection | None = None
    insample: tuple[float, float] | None = None
    welfare: WelfareEstimate | None = None
    scatter: Floats | None = None  # parameters that lie as far from the fit's as the best ones do
    products: Floats | None = None  # of many refits' distances from the fit's parameters
    influential: tuple[Ints, int] | None = None
    dominant: tuple[Ints, float] | None = None
    posterior_model: PosteriorModel | None = None
    mistakes: tuple[float, float] | None = None  # with its variance
    candidates: list[tuple[str, int, float, float]] | None = (
        None  # those that `best_of` chose among
    )
    comparators: dict[str, "StoredFigures"] = field(default_factory=dict)


@dataclass(eq=False)
class Analysis:
    """A method applied to a problem. Each figure is computed once, and is kept only when whole."""

    problem: Problem
    method: MethodSpec
    seed: int
    refits: int | None
    n_jobs: int | None = None
    figures: StoredFigures = field(default_factory=StoredFigures)

    def __post_init__(self) -> None:
        self.problem = self.problem.seeded(self.seed)
        self._tools: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}  # tools that its rivals use too
        self._lock = threading.RLock()

    def stored(self, figure: str, compute: Callable[[], T]) -> T:
        """One of the `StoredFigures`."""
        return self._once(vars(self.figures), figure, compute)

    def _once(self, store: dict[str, Any], key: str, compute: Callable[[], T]) -> T:
        if store.get(key) is None:
            with self._lock:
                if store.get(key) is None:
                    store[key] = compute()
        return store[key]

    @property
    def procedure(self) -> Constrained:
        return self._once(self._tools, "procedure", lambda: self.method.build(self.problem))

    @property
    def local_rule(self) -> RuleClass:
        """The class as it is scored on the units that it was built from."""
        return getattr(self.procedure.free, "prepared", self.problem.rule)

    @cached_property
    def halves(self) -> Halves:
        return Halves.of(self.problem.units, self.seed, self.refits)

    @property
    def averages(self) -> UnitAverages:
        return self._once(self._shared, "averages", lambda: UnitAverages(self.problem))

    @property
    def variance(self) -> WelfareVariance:
        """With the assessor that scores this rule and its rivals."""

        def build() -> WelfareVariance:
            weights = self.problem.subsample
            posterior_model = (
                self.posterior_model if weights is None else self.problem.posterior_model(weights)
            )
            return WelfareVariance(PosteriorPayoffs(self.averages, posterior_model))

        return self._once(self._shared, "errors", build)

    def paper_estimator(self, problem: Problem | None = None) -> PaperEstimator:
        """The estimator of (2.6) itself, at the bandwidth that the fit maximised it with."""
        bandwidth = self.method.bandwidth if self.method.name == "assure" else None
        return PaperEstimator(problem or self.problem, bandwidth)

    @property
    def selection(self) -> Selection:
        return self.stored("selection", lambda: self.procedure.fit())

    def checked(self) -> "Analysis":
        """This analysis, unless its selection cannot meet all the limits together."""
        if self.problem.constraint.keeps_floors:
            check_safe(self.problem, self.selection)
        return self

    @property
    def binds(self) -> bool:
        """Whether the constraint had a part in the fit."""
        return self.problem.constraint.binds(self.selection.shift)

    @property
    def method_used(self) -> str:
        """The name of what chose the rule."""
        return self.method.when_binding if self.binds else self.method.name

    @property
    def insample(self) -> tuple[float, float]:
        """The paper's estimate of the fit's welfare, and its standard error."""
        return self.stored("insample", lambda: self.paper_estimator().estimate(self.selection))

    @property
    def welfare(self) -> WelfareEstimate:
        return self.stored("welfare", self._welfare)

    def _welfare(self) -> WelfareEstimate:
        parts = self.procedure, self.selection, self.variance, are_given(self.problem, self.method)
        return estimate_welfare(*parts, self.halves, self.n_jobs)

    @property
    def posterior_model(self) -> PosteriorModel:
        """What the data say of each unit."""
        return self.stored("posterior_model", self.problem.posterior_model)

    def interval(self, alpha: float, new_units: bool = False) -> tuple[float, float]:
        """The interval for welfare, within what the selection could possibly pay.

        For `new_units` it adds the error of having sampled these ones, and leaves out what the rule
        gains by having been tuned to them.
        """
        averages, own = self.averages, self.welfare
        centre, reach = own.value, critical(own.freedom, alpha) * own.se
        if not new_units:
            lo, hi = np.clip([centre - reach, centre + reach], *averages.possible(own.selected))
            return float(lo), float(hi)
        sampled = averages.variance(self.variance.posterior.surplus * own.selected)
        se = np.sqrt(max(own.se**2 + sampled, averages.variance(own.summands)))
        centre, reach = centre - max(own.optimism, 0.0), averages.critical(alpha) * float(se)
        return centre - reach, centre + reach

    def comparator(self, name: str) -> "Analysis":
        """The comparator called `name`, on the same problem and draws."""

        def build() -> Analysis:
            own, method = self.method, MethodSpec.named(name, self.problem.family)
            if name == own.name and not (own.options or own.bandwidth or own.bounds):
                return self
            figures = self.figures.comparators.setdefault(name, StoredFigures())
            other = replace(self, method=method, figures=figures)
            # A rival's coefficients are never shown, so it needs only the refits for welfare.
            other._shared, other.halves = (
                self._shared,
                replace(self.halves, pairs=self.halves.scored),
            )
            return other

        return self._once(self._tools, f"rival {name}", build)

    @property
    def baseline(self) -> WelfareEstimate:
        """Selecting all units or, by lottery, as large a share as the constraint allows."""
        return by_plain_mean(self.variance, self.problem.constraint.chance)

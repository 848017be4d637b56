"""A fit, and what is learned about it on demand."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.inference.assessment import Assessor
from assuremodels.inference.clusters import critical
from assuremodels.inference.draws import Draws
from assuremodels.inference.given import are_given
from assuremodels.inference.scoring import Scorer
from assuremodels.inference.uncertainty import Uncertainty
from assuremodels.inference.welfare import WelfareEstimate, estimate_welfare, regardless
from assuremodels.priors.belief import Belief
from assuremodels.procedures import Constrained, Fit, Method, Problem
from assuremodels.rules import RuleClass

T = TypeVar("T")


@dataclass(eq=False)
class Figures:
    """The fit, and whatever took refits. These are saved, and each is None until it is needed."""

    fit: Fit | None = None
    insample: tuple[float, float] | None = None
    welfare: WelfareEstimate | None = None
    scatter: Floats | None = None  # parameters that lie as far from the fit's as the best ones do
    products: Floats | None = None  # of many refits' distances from the fit's parameters
    swaying: tuple[Ints, int] | None = None
    dominant: tuple[Ints, float] | None = None
    belief: Belief | None = None
    mistakes: tuple[float, float] | None = None  # with its variance
    candidates: list[tuple[str, int, float, float]] | None = (
        None  # those that `best_of` chose among
    )
    rivals: dict[str, "Figures"] = field(default_factory=dict)


@dataclass(eq=False)
class Findings:
    """A method applied to a problem. Each figure is computed once, and is kept only when whole."""

    problem: Problem
    method: Method
    seed: int
    refits: int | None
    n_jobs: int | None = None
    figures: Figures = field(default_factory=Figures)

    def __post_init__(self) -> None:
        self.problem = self.problem.seeded(self.seed)
        self._tools: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}  # tools that its rivals use too
        self._lock = threading.RLock()

    def found(self, figure: str, compute: Callable[[], T]) -> T:
        """One of the `Figures`."""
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
    def draws(self) -> Draws:
        return Draws.of(self.problem, self.seed, self.refits)

    @property
    def scorer(self) -> Scorer:
        return self._once(self._shared, "scorer", lambda: Scorer(self.problem))

    @property
    def errors(self) -> Uncertainty:
        """With the assessor that scores this rule and its rivals."""

        def build() -> Uncertainty:
            weights = self.problem.part
            belief = self.belief if weights is None else self.problem.belief(weights)
            return Uncertainty(Assessor(self.scorer, belief))

        return self._once(self._shared, "errors", build)

    def paper_scorer(self, problem: Problem | None = None) -> Scorer:
        """The scorer of (2.6) itself, at the bandwidth that the fit maximised it with."""
        bandwidth = self.method.bandwidth if self.method.name == "assure" else None
        return Scorer(problem or self.problem, bandwidth)

    @property
    def fit(self) -> Fit:
        return self.found("fit", lambda: self.procedure.fit())

    @property
    def binds(self) -> bool:
        """Whether the constraint had a part in the fit."""
        return self.problem.constraint.binds(self.fit.shift)

    @property
    def method_used(self) -> str:
        """The name of what chose the rule."""
        return self.method.when_binding if self.binds else self.method.name

    @property
    def insample(self) -> tuple[float, float]:
        """The paper's estimate of the fit's welfare, and its standard error."""
        return self.found("insample", lambda: self.paper_scorer().estimate(self.fit))

    @property
    def welfare(self) -> WelfareEstimate:
        return self.found("welfare", self._welfare)

    def _welfare(self) -> WelfareEstimate:
        parts = self.procedure, self.fit, self.errors, are_given(self.problem, self.method)
        return estimate_welfare(*parts, self.draws, self.n_jobs)

    @property
    def belief(self) -> Belief:
        """What the data say of each unit."""
        return self.found("belief", self.problem.belief)

    def interval(self, alpha: float, new_units: bool = False) -> tuple[float, float]:
        """The interval for welfare, within what the selection could possibly pay.

        For `new_units` it adds the error of having sampled these ones, and leaves out what the rule
        gains by having been tuned to them.
        """
        scorer, own = self.scorer, self.welfare
        centre, reach = own.value, critical(own.freedom, alpha) * own.se
        if not new_units:
            lo, hi = np.clip([centre - reach, centre + reach], *scorer.possible(own.selected))
            return float(lo), float(hi)
        sampled = scorer.variance(self.errors.assessor.surplus * own.selected)
        se = np.sqrt(max(own.se**2 + sampled, scorer.variance(own.summands)))
        centre, reach = centre - max(own.advantage, 0.0), scorer.critical(alpha) * float(se)
        return centre - reach, centre + reach

    def rival(self, name: str) -> "Findings":
        """The comparator called `name`, on the same problem and draws."""

        def build() -> Findings:
            own, method = self.method, Method.named(name, self.problem.family)
            if name == own.name and not (own.options or own.bandwidth or own.bounds):
                return self
            figures = self.figures.rivals.setdefault(name, Figures())
            other = replace(self, method=method, figures=figures)
            # A rival's coefficients are never shown, so it needs only the refits for welfare.
            other._shared, other.draws = self._shared, replace(self.draws, pairs=self.draws.scored)
            return other

        return self._once(self._tools, f"rival {name}", build)

    @property
    def everyone(self) -> WelfareEstimate:
        """Selecting all units or, by lottery, as large a share as the constraint allows."""
        return regardless(self.errors, self.problem.constraint.chance)

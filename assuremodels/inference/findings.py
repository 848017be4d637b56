"""A fit, and what is learned about it on demand."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.inference.draws import Draws
from assuremodels.inference.scoring import Scorer
from assuremodels.inference.welfare import WelfareEstimate, estimate_welfare, lottery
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
    def adapts(self) -> bool:
        """Whether the rule depends on the estimates."""
        return self.procedure.free.adapts

    @property
    def local_rule(self) -> RuleClass:
        """The class as it is scored on the units that it was built from."""
        return getattr(self.procedure.free, "prepared", self.problem.rule)

    @property
    def draws(self) -> Draws:
        whole = self.problem
        return self._once(self._shared, "draws", lambda: Draws.of(whole, self.seed, self.refits))

    def scorer(self, binds: bool | None = None) -> Scorer:
        """The scorer with the constraint's price or without. By default, the fit's own."""
        binds = self.binds if binds is None else binds
        return self._once(self._shared, f"scorer {binds}", lambda: Scorer(self.problem, binds))

    def paper_scorer(self, problem: Problem | None = None, paper: bool = True) -> Scorer:
        """The scorer of (2.6) itself, at the bandwidth that the fit maximised it with."""
        bandwidth = self.method.bandwidth if self.method.name == "assure" else None
        return Scorer(problem or self.problem, False, bandwidth, paper)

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
        return self.found("welfare", lambda: self._welfare_on(self.draws))

    @property
    def welfare_se(self) -> float:
        return self._once(self._tools, "se", lambda: self.welfare.se(self.scorer()))

    @property
    def belief(self) -> Belief:
        """What the data say of each unit."""
        return self.found("belief", self.problem.belief)

    def interval(self, alpha: float) -> tuple[float, float]:
        """The interval for welfare, within what the selection could possibly pay."""
        scorer, own = self.scorer(), self.welfare
        reach = scorer.critical(alpha) * self.welfare_se
        lo, hi = np.clip([own.value - reach, own.value + reach], *scorer.possible(own.selected))
        return float(lo), float(hi)

    def _welfare_on(self, draws: Draws) -> WelfareEstimate:
        return estimate_welfare(self.procedure, self.fit, self.scorer(), draws, self.n_jobs)

    def paired_with(self, draws: Draws) -> WelfareEstimate:
        """The welfare, to be compared with one on other draws. Its value stays its own."""
        if draws.same_as(self.draws) or len(self.welfare.drift) == 1:
            return self.welfare
        return replace(self.welfare, drift=self._welfare_on(draws).drift)

    def rival(self, name: str) -> "Findings":
        """The comparator called `name`, on the same problem and draws."""

        def build() -> Findings:
            own, method = self.method, Method.named(name, self.problem.family)
            if name == own.name and not (own.options or own.bandwidth or own.bounds):
                return self
            figures = self.figures.rivals.setdefault(name, Figures())
            other = replace(self, method=method, figures=figures)
            other._shared = self._shared
            return other

        return self._once(self._tools, f"rival {name}", build)

    @property
    def everyone(self) -> WelfareEstimate:
        """Selecting all units or, by lottery, as large a share as the constraint allows."""
        chance = self.problem.constraint.chance
        return lottery(self.scorer(bool(np.any(chance < 1))), chance)

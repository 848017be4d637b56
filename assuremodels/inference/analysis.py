"""A fit, and what is learned about it on demand."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from assuremodels.inference.assessment import Assessment, assess, lottery
from assuremodels.inference.draws import Draws
from assuremodels.inference.scoring import Scorer
from assuremodels.procedures.base import Fit, Problem, Procedure
from assuremodels.procedures.methods import Method
from assuremodels.procedures.tuned import limited_method
from assuremodels.rules.base import RuleClass

T = TypeVar("T")


class Analysis:
    """A method applied to a problem. Each finding is computed once, and is kept only when whole.

    Attributes
    ----------
    findings
        The fit, and whatever has been computed that took refits. They are saved with the results.
    """

    def __init__(
        self,
        problem: Problem,
        rule: RuleClass,
        method: Method,
        seed: int,
        refits: int,
        n_jobs: int | None = None,
        findings: dict[str, Any] | None = None,
    ) -> None:
        self.problem, self.rule, self.method = problem.seeded(seed), rule, method
        self.seed, self.refits, self.n_jobs = seed, refits, n_jobs
        self.findings = {} if findings is None else findings
        self._tools: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}  # tools that its rivals use too
        self._lock = threading.RLock()

    def found(self, key: str, compute: Callable[[], T]) -> T:
        """The finding called `key`."""
        return self._once(self.findings, key, compute)

    def _once(self, store: dict[str, Any], key: str, compute: Callable[[], T]) -> T:
        if key not in store:
            with self._lock:
                if key not in store:
                    store[key] = compute()
        return store[key]

    @property
    def procedure(self) -> Procedure:
        return self._once(
            self._tools, "procedure", lambda: self.method.build(self.problem, self.rule)
        )

    @property
    def local_rule(self) -> RuleClass:
        """The class as it is scored on the units that it was built from."""
        return getattr(self.procedure, "local", self.rule)

    @property
    def draws(self) -> Draws:
        units = self.problem.units
        return self._once(self._shared, "draws", lambda: Draws.of(units, self.seed, self.refits))

    def scorer(self, limited: bool | None = None) -> Scorer:
        """The scorer with the limit's price or without. By default, the one that suits the fit."""
        priced = self.problem.binds(self.fit) if limited is None else limited
        return self._once(self._shared, f"scorer {priced}", lambda: Scorer(self.problem, priced))

    def paper_scorer(self, problem: Problem | None = None, paper: bool = True) -> Scorer:
        """The scorer of (2.6) itself, at the bandwidth that the fit maximised it with."""
        bandwidth = self.method.bandwidth if self.method.name == "assure" else None
        return Scorer(problem or self.problem, bandwidth=bandwidth, paper=paper)

    @property
    def fit(self) -> Fit:
        return self.found("fit", lambda: self.procedure.fit())

    @property
    def method_used(self) -> str:
        """The name of what chose the rule, which a limit that binds can make another method."""
        if self.method.tunes and self.problem.binds(self.fit):
            return limited_method(self.method.name, self.method.bandwidth)
        return self.method.name

    @property
    def insample(self) -> tuple[float, float]:
        """The paper's estimate of the fit's welfare, and its standard error."""

        def compute() -> tuple[float, float]:
            scorer = self.paper_scorer()
            summands = scorer.summands(self.fit.decision)
            return scorer.mean(summands), scorer.variance(summands) ** 0.5

        return self.found("insample", compute)

    @property
    def assessment(self) -> Assessment:
        return self.found("assessment", lambda: self._assess(self.draws))

    def interval(self, alpha: float) -> tuple[float, float]:
        """The interval for welfare, within what the selection could possibly pay."""
        scorer, own = self.scorer(), self.assessment
        reach = scorer.critical(alpha) * own.se(scorer)
        lo, hi = np.clip([own.welfare - reach, own.welfare + reach], *scorer.possible(own.selected))
        return float(lo), float(hi)

    def _assess(self, draws: Draws) -> Assessment:
        return assess(self.procedure, self.fit, self.scorer(), draws, self.n_jobs)

    def assessed_on(self, draws: Draws) -> Assessment:
        """The assessment, paired with one on other draws. The welfare stays this one's own."""
        if draws.same_as(self.draws) or len(self.assessment.drift) == 1:
            return self.assessment
        return replace(self.assessment, drift=self._assess(draws).drift)

    def rival(self, name: str) -> "Analysis":
        """The comparator called `name`, on the same problem and draws."""

        def build() -> Analysis:
            method = Method.named(name, self.problem.family)
            if method.name == self.method.name and self._has_defaults():
                return self
            findings: dict[str, Any] = self.found(f"rival {name}", dict)
            settings = self.seed, self.refits, self.n_jobs
            other = Analysis(self.problem, self.rule, method, *settings, findings)
            other._shared = self._shared
            return other

        return self._once(self._tools, f"rival {name}", build)

    def _has_defaults(self) -> bool:
        method = self.method
        return not method.options and method.bandwidth is None and method.bounds is None

    @property
    def everyone(self) -> Assessment:
        """Selecting all units or, under a limit, as large a share as it allows, by lottery."""
        limit = self.problem.limit
        chance = 1.0 if limit is None else min(1.0, limit.total / self.problem.units.spend.sum())
        return lottery(self.scorer(limited=chance < 1), chance)

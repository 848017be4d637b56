"""The member of a class that someone who knew the means would choose: the benchmark in (2.4)."""

from collections.abc import Callable

from assuremodels.families.terms import Terms
from assuremodels.procedures.base import Problem
from assuremodels.procedures.policy import RulePolicy
from assuremodels.procedures.stable import WorkingPrior
from assuremodels.procedures.tuned import Tuned
from assuremodels.rules.base import RuleClass
from assuremodels.units import Floats, Units


class BestInClass(Tuned):
    """Maximise true welfare, whose summands at any cost `truth` gives."""

    def __init__(self, problem: Problem, rule: RuleClass, truth: Callable[[Units], Terms]) -> None:
        super().__init__(problem, rule)
        self.truth = truth

    def policy(self) -> RulePolicy:
        """The best rule, before any shift, for the units that it was chosen on."""
        return RulePolicy(self.problem.family, self.local, self.fit().params)

    def objective(
        self, units: Units, weights: Floats | None, working: WorkingPrior | None
    ) -> Terms:
        return self.truth(units).times(self.importance)

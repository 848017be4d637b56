"""The member of a class that someone who knew the means would choose: the benchmark in (2.4)."""

from assuremodels.data import Floats
from assuremodels.families import Family
from assuremodels.procedures.choosing import Objective, Tuned
from assuremodels.procedures.constrained import Constrained
from assuremodels.procedures.policy import Policy
from assuremodels.procedures.priced import TunedAtPrice
from assuremodels.procedures.problem import Problem


def best_in_class(problem: Problem, family: Family, means: Floats) -> Policy:
    """The rule of the problem's class with the highest true welfare, given the true `means`.

    Simulations measure regret against it. `family` is how the estimates are really drawn, which may
    differ from the problem's. The rule is tuned under the problem's limits, but is returned without
    the rise in cost that meets them, since that depends on each draw of the estimates.
    """
    truth = Objective(truth=lambda units: family.true_summand(units, means))
    tuned = Tuned(problem, truth, None)
    return Constrained(tuned, TunedAtPrice(tuned, truth)).fit().policy.local

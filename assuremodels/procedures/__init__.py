"""Choosing a rule: from a problem's units, and sample weights on them, to a selection.

A `Problem` holds the units, a class of rules and the limits. A `MethodSpec` says which method the
user asked for, and builds a `Procedure` (see `choosing`). That chooses a `Policy`, which is a rule
with nothing left to tune. `Constrained` makes the policy meet the limits, and returns a
`Selection`.
"""

from assuremodels.procedures.benchmark import best_in_class
from assuremodels.procedures.choosing import Fixed, Objective, Tuned
from assuremodels.procedures.constrained import Constrained
from assuremodels.procedures.methods import MethodSpec, simple_name
from assuremodels.procedures.policy import Policy, RulePolicy, Selection
from assuremodels.procedures.posing import check_rows, fixed_at
from assuremodels.procedures.priced import TunedAtPrice
from assuremodels.procedures.problem import Problem

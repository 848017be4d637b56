"""The ways from units and sample weights to a policy, and their wrappers."""

from assuremodels.procedures.benchmark import best_in_class
from assuremodels.procedures.choosing import Fixed, Objective, Tuned
from assuremodels.procedures.constrained import Constrained
from assuremodels.procedures.methods import MethodSpec, simple_name
from assuremodels.procedures.policy import Policy, RulePolicy, Selection
from assuremodels.procedures.posing import check_rows, fixed_at
from assuremodels.procedures.priced import TunedAtPrice
from assuremodels.procedures.problem import Problem

"""Constraints on the selection. Each raises units' costs until what they select meets it."""

from assuremodels.constraints.base import Allocation, Constraint, Pressure
from assuremodels.constraints.discoveries import Discoveries
from assuremodels.constraints.groups import AtMostByGroup, BudgetByGroup, TopByGroup
from assuremodels.constraints.none import Unconstrained
from assuremodels.constraints.total import AtMost, Budget, Top
from assuremodels.data import ModelData
from assuremodels.errors import FormulaError

CONSTRAINTS: dict[str, type[Constraint]] = {k.name: k for k in (Unconstrained, Top, AtMost, Budget)}
CONSTRAINTS |= {f"{k.name} by": k for k in (TopByGroup, AtMostByGroup, BudgetByGroup)}


def lifted(constraint: Constraint) -> Constraint:
    """No constraint, on the same units."""
    return Unconstrained(constraint.family, constraint.units, {})


def constraint_in(data: ModelData) -> type[Constraint]:
    """The kind of constraint that the data's options ask for."""
    known = {name for kind in CONSTRAINTS.values() for name in kind.options}
    given = known & {*data.settings, *data.units.extras}
    if len(asked := [name for name in CONSTRAINTS if name in given]) > 1:
        names = " and ".join(f"{name}=" for name in asked)
        raise FormulaError(f"{names} are both limits. Give only one at a time.")
    able = [kind for kind in CONSTRAINTS.values() if given <= kind.options.keys()]
    if not able:  # an option of one constraint beside another
        able = [kind for kind in CONSTRAINTS.values() if (given - {*asked}) <= kind.options.keys()]
    chosen = min(able, key=lambda kind: len(kind.options))
    needed = [name for name in chosen.options if name not in chosen.optional]
    if {*needed} != given - {*chosen.optional}:
        raise FormulaError(f"{' and '.join(f'{k}=' for k in needed)} go together{chosen.usage}.")
    return chosen

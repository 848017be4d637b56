"""Constraints on the selection. Each raises units' costs until what they select meets it."""

from assuremodels.constraints.base import Allocation, Constraint, Pressure
from assuremodels.constraints.discoveries import Discoveries
from assuremodels.constraints.groups import AtMostByGroup, BudgetByGroup, TopByGroup
from assuremodels.constraints.none import Unconstrained
from assuremodels.constraints.total import AtMost, Budget, Top
from assuremodels.data import Fault, ModelData, Units
from assuremodels.errors import FormulaError
from assuremodels.families import Family

CONSTRAINTS: dict[str, type[Constraint]] = {k.name: k for k in (Unconstrained, Top, AtMost, Budget)}
CONSTRAINTS |= {f"{k.name} by": k for k in (TopByGroup, AtMostByGroup, BudgetByGroup)}


def lifted(constraint: Constraint) -> Constraint:
    """No constraint, on the same units."""
    return Unconstrained(constraint.family, constraint.units, {})


def limit_options() -> dict[str, str]:
    """The options that limits read, and what each holds."""
    return {
        k: v for kind in CONSTRAINTS.values() for k, v in kind.options.items()
    } | Discoveries.options


def row_faults(data: ModelData, family: Family, units: Units) -> list[Fault]:
    """What single rows can get wrong, for the family and for the limits."""
    kind = constraint_in(data)
    return [*family.faults(units, kind.exact), *kind.faults(units)]


def constraint_for(data: ModelData, family: Family) -> Constraint:
    """The limits that the data's options ask for, on its units."""
    Discoveries.among(data.settings, data.units)
    (constraint := constraint_in(data)(family, data.units, data.settings)).check_room(data.labels)
    return constraint


def constraint_in(data: ModelData) -> type[Constraint]:
    """The kind of constraint that the data's options ask for."""
    known = {name for kind in CONSTRAINTS.values() for name in kind.options}
    given = known & {*data.settings, *data.units.option_columns}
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

"""Constraints on the selection. Each raises units' costs until what they select meets it."""

from assuremodels.constraints.base import Allocation, Constraint
from assuremodels.constraints.none import Unconstrained
from assuremodels.constraints.total import AtMost, Budget, Top
from assuremodels.data import ModelData
from assuremodels.errors import FormulaError

CONSTRAINTS: dict[str, type[Constraint]] = {k.name: k for k in (Unconstrained, Top, AtMost, Budget)}


def constraint_in(data: ModelData) -> type[Constraint]:
    """The kind of constraint that the data's options ask for."""
    given = {*data.settings, *data.units.extras}
    asked = [kind for name, kind in CONSTRAINTS.items() if name in given]
    if len(asked) > 1:
        names = " and ".join(f"{kind.name}=" for kind in asked)
        raise FormulaError(f"{names} are both constraints. Give only one at a time.")
    chosen = asked[0] if asked else Unconstrained
    for kind in CONSTRAINTS.values():
        own = kind.options.keys()
        if own - given if kind is chosen else (own & given) - chosen.options.keys():
            names = " and ".join(f"{name}=" for name in own)
            raise FormulaError(f"{names} go together{kind.usage}.")
    return chosen

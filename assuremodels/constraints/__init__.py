"""Limits on the selection: the registry of them, and the list that a formula asks for."""

from dataclasses import replace

from assuremodels.constraints.base import Allocation, Constraint, Pressure
from assuremodels.constraints.discoveries import Discoveries
from assuremodels.constraints.groups import InEachGroup
from assuremodels.constraints.limits import AtLeast, AtMost, Budget, Limit, Top
from assuremodels.constraints.nested import Nested
from assuremodels.constraints.total import OnAllUnits
from assuremodels.data import IN_TOTAL, LABELS, NUMBERS, SETTING, Fault, ModelData, Units
from assuremodels.errors import FormulaError
from assuremodels.families import Family

CONSTRAINTS: dict[str, type[Limit]] = {
    k.name: k for k in (Top, AtLeast, AtMost, Budget, Discoveries)
}


def limit_options() -> dict[str, str]:
    """The options that limits read, and what each holds."""
    options: dict[str, str] = {}
    for name, kind in CONSTRAINTS.items():
        options |= {name: SETTING} | kind.companions
    return options | {"by": LABELS, "shared": NUMBERS}


def limits_in(data: ModelData) -> list[Limit]:
    """The limits that a model's options ask for. Refuses options that do not go together."""
    units, limits = data.units, []
    given, groups = {*data.settings, *units.options}, units.noise.group is not None
    for name, kind in CONSTRAINTS.items():
        roles = [role for role in (name, name + IN_TOTAL) if role in given]
        limits += [kind.read(units, data.settings.get(k), groups and k == name) for k in roles]
        if any((option in given) != bool(roles) for option in kind.companions):
            names = " and ".join(f"{option}=" for option in (name, *kind.companions))
            raise FormulaError(f"{names} go together: {kind.usage}.")
    sums = [limit for limit in limits if limit.floor or limit.ceiling]
    if (groups and not sums) or (units.noise.control is not None and not groups):
        raise FormulaError(
            "by= and a limit go together: by= names the groups within which top=, at_most=, "
            "at_least= or budget= applies, and shared= their common noise, as in at_most=1, "
            "by=test, shared=control_se."
        )
    for quota in (limit for limit in sums if limit.exact):
        for other in sums:
            if other is not quota and other.counts and other.grouped == quota.grouped:
                raise FormulaError(
                    f"{quota.name}= fixes the number of units, so give only one of it and "
                    f"{other.name}=. Under by=, wrap one that is on all units in total()."
                )
    return limits


def row_faults(data: ModelData, family: Family, units: Units) -> list[Fault]:
    """What single rows of these units can get wrong, for the family and for the model's limits."""
    limits = [replace(limit, units=units) for limit in limits_in(data)]
    ranked = any(limit.exact for limit in limits)
    return [*family.faults(units, ranked), *(fault for k in limits for fault in k.faults())]


def constraint_for(data: ModelData, family: Family) -> Constraint:
    """The model's limits, with the simplest means of meeting them together."""
    constraint = Constraint(family, data.units, limits_in(data))
    if sums := constraint.sums:
        groups = data.units.noise.group is not None
        single = len(sums) == 1 and sums[0].ceiling and sums[0].grouped == groups
        kind: type[Constraint] = Nested if not single else InEachGroup if groups else OnAllUnits
        constraint = kind(family, data.units, constraint.limits)
    constraint.check(data.labels)
    return constraint

"""The saved format: a pickle of the call `restore(state)`, which must keep its name and place.

The state is made of arrays and built-ins. It has the keys that `reduced` gives it, and its records
are those of `schema`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from assuremodels.constraints import CONSTRAINTS, constraint_in
from assuremodels.data import ModelData
from assuremodels.families import FAMILIES, family_for
from assuremodels.inference import Findings
from assuremodels.procedures import Problem
from assuremodels.storage import format1, format2, format3
from assuremodels.storage.model_data import data_state, restore_data
from assuremodels.storage.schema import UnreadableError, decode, encode, registered

FORMAT = 4
_RUN = ("method", "seed", "refits", "n_jobs", "figures")  # what results add to their model


class Saved(NamedTuple):
    """A model, which is for empirical Bayes if it has a kind of `prior`, and any results."""

    data: ModelData
    problem: Problem
    prior: Any
    parametric: bool
    findings: Findings | None = None


_front: list[Callable[[Saved], Any]] = []


def opens_with(assemble: Callable[[Saved], Any]) -> None:
    """Say how the public objects are made from what was saved."""
    _front[:] = [assemble]


def reduced(saved: Saved) -> tuple[Any, ...]:
    """What pickle writes."""
    data, problem, prior, parametric, findings = saved
    state = {
        "format": FORMAT,
        "family": problem.family.name,
        "below": problem.family.below,
        "data": data_state(data),
        "rule": encode(problem.rule),
        "constraint": problem.constraint.name,
        "prior": encode(prior),
        "parametric": parametric,
        "run": findings and {key: encode(getattr(findings, key)) for key in _RUN},
    }
    return restore, (state,)


def restore(state: dict[str, Any]) -> Any:
    """The model or the results that a state describes."""
    if state["format"] > FORMAT:
        raise UnreadableError(
            f"This was saved in format {state['format']}, and this version of assuremodels reads "
            f"formats up to {FORMAT}. Upgrade assuremodels."
        )
    state = format1.migrate(state) if state["format"] == 1 else state
    family = registered(FAMILIES, "family", state["family"])(below=state["below"])
    data = restore_data(state["data"])
    family = family_for(family, data.units)
    data = format2.completed(data, family) if state["format"] == 2 else data
    rule = decode(state["rule"], family)
    registered(CONSTRAINTS, "constraint", state["constraint"])
    constraint = constraint_in(data)
    problem = Problem(family, data.units, rule, constraint(family, data.units, data.settings))
    if state["run"] and state["format"] <= 3:
        format3.migrate(state["run"]["figures"], problem.seeded(state["run"]["seed"]))
    run = state["run"] and Findings(problem, *(decode(state["run"][key], family) for key in _RUN))
    return _front[0](Saved(data, problem, decode(state["prior"], family), state["parametric"], run))

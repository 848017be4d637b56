"""The saved format: a pickle of the call `restore(state)`, which must keep its name and place.

The state is made of arrays and built-ins. It has the keys that `reduced` gives it, and its records
are those of `schema`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from assuremodels.constraints import CONSTRAINTS
from assuremodels.data import ModelData
from assuremodels.families import FAMILIES
from assuremodels.inference import Analysis
from assuremodels.procedures import Problem
from assuremodels.procedures.posing import problem_of
from assuremodels.storage import format1, format2, format3, format4
from assuremodels.storage.model_data import data_state, restore_data
from assuremodels.storage.schema import UnreadableError, decode, encode, registered

FORMAT = 5
_RUN = ("method", "seed", "refits", "n_jobs", "figures")  # what results add to their model


class Saved(NamedTuple):
    """What a file holds: the parts of a model and, if it was fitted, the `analysis` of its results.

    `prior` is the class of prior of an empirical Bayes model, or None. `parametric` says whether
    the results have named parameters.
    """

    data: ModelData
    problem: Problem
    prior: Any
    parametric: bool
    analysis: Analysis | None = None


# The one function that `opens_with` has registered.
_assembler: list[Callable[[Saved], Any]] = []


def opens_with(assemble: Callable[[Saved], Any]) -> None:
    """Register the function that makes a model or results from what a file holds.

    Those classes import this package, so it cannot import them.
    """
    _assembler[:] = [assemble]


def reduced(saved: Saved) -> tuple[Any, ...]:
    """The value of `__reduce__` for a model or results: `restore`, and a plain state for it.

    The state holds only arrays and built-ins, so that a saved file does not depend on the package's
    classes.
    """
    data, problem, prior, parametric, analysis = saved
    state = {
        "format": FORMAT,
        "family": problem.family.name,
        "below": problem.family.below,
        "data": data_state(data),
        "forecaster": encode(data.forecaster),
        "rule": encode(problem.rule),
        "limits": problem.constraint.names,
        "prior": encode(prior),
        "parametric": parametric,
        "run": analysis and {key: encode(getattr(analysis, key)) for key in _RUN},
    }
    return restore, (state,)


def restore(state: dict[str, Any]) -> Any:
    """The model or the results that a saved `state` describes. Older formats are migrated first."""
    if state["format"] > FORMAT:
        raise UnreadableError(
            f"This was saved in format {state['format']}, and this version of assuremodels reads "
            f"formats up to {FORMAT}. Upgrade assuremodels."
        )
    state = format1.migrate(state) if state["format"] == 1 else state
    family = registered(FAMILIES, "family", state["family"])(below=state["below"])
    saved = format2.migrate(state["data"]) if state["format"] == 2 else state["data"]
    data = restore_data(format4.migrate(saved) if state["format"] <= 4 else saved)
    family = family.for_noise(data.units.noise)
    data = replace(data, forecaster=decode(state.get("forecaster"), family))
    if data.units.noise.rows and not data.units.noise.dispersion:  # format 2 kept none
        data = replace(data, units=family.prepared(data.units))
    for name in state["limits"] if state["format"] > 4 else filter(None, [state["constraint"]]):
        registered(CONSTRAINTS, "limit", name)
    problem = problem_of(data, family, decode(state["rule"], family))
    if state["run"] and state["format"] <= 3:
        format3.migrate(state["run"]["figures"], problem.seeded(state["run"]["seed"]))
    run = state["run"] and Analysis(problem, *(decode(state["run"][key], family) for key in _RUN))
    return _assembler[0](
        Saved(data, problem, decode(state["prior"], family), state["parametric"], run)
    )

"""Save and load models and results, as a versioned state of plain arrays and built-ins.

A saved file is a pickle of the call `restore(state)`, so that function keeps its name and place.
"""

import os
import pickle
import uuid
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assuremodels.formula import Sample
from assuremodels.inference.analysis import Analysis
from assuremodels.records import decode, encode
from assuremodels.rules.ensemble import EnsembleRule
from assuremodels.specification import Specification

if TYPE_CHECKING:
    from assuremodels.model import Model
    from assuremodels.results import Results

FORMAT = 2
_PROTOCOL = 4  # of pickle: every supported Python and NumPy reads its arrays alike


class _NewerFormatError(ValueError):
    """A sound file that this version cannot read."""


def model_state(spec: Specification, prior: str | None) -> dict[str, Any]:
    """The state of a model, which is for empirical Bayes if it has a `prior`."""
    return {
        "format": FORMAT,
        "sample": spec.sample.state(),
        "rule": encode(spec.rule),
        "parametric": spec.parametric,
        "prior": prior,
    }


def analysis_state(analysis: Analysis) -> dict[str, Any]:
    """What results add to their model's state."""
    return {
        "method": encode(analysis.method),
        "seed": analysis.seed,
        "refits": analysis.refits,
        "n_jobs": analysis.n_jobs,
        "findings": encode(analysis.findings),
    }


def restore(state: dict[str, Any]) -> "Model | Results":
    """The model or the results that a state describes."""
    from assuremodels.model import Assure, EmpiricalBayes
    from assuremodels.results import Results

    if state["format"] > FORMAT:
        raise _NewerFormatError(
            f"This was saved in format {state['format']}, and this version of assuremodels reads "
            f"formats up to {FORMAT}. Upgrade assuremodels."
        )
    spec = Specification(
        Sample.from_state(state["sample"]), decode(state["rule"]), state["parametric"]
    )
    if state["format"] == 1 and "seed" in state and isinstance(spec.rule, EnsembleRule):
        spec = replace(spec, rule=replace(spec.rule, seed=state["seed"]))  # which drew its folds
    model = (EmpiricalBayes if state["prior"] else Assure)._of(spec, state["prior"])
    if "method" not in state:
        return model
    settings = state["seed"], state["refits"], state["n_jobs"]
    method, findings = decode(state["method"]), decode(state["findings"])
    analysis = Analysis(spec.problem, spec.rule, method, *settings, findings)
    return Results(model, spec, analysis)


def save(results: "Results", path: str | os.PathLike[str]) -> None:
    """Write the file beside its place and then move it there, so that an old one stays whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to save in.")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            pickle.dump(results, file, _PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> "Results":
    """Open results that `Results.save` wrote, in this version or an earlier one.

    The file is a pickle, and opening one can run code: load only files that you trust.
    """
    from assuremodels.results import Results

    with Path(path).expanduser().open("rb") as file:
        # Text can pass for pickle's oldest protocol, and so import modules or exhaust the memory.
        if file.peek(1)[:1] != pickle.PROTO:
            raise ValueError(
                f"{path} does not hold saved results. am.load opens what results.save wrote. "
                "Read a table with pandas, as in pd.read_csv."
            )
        try:
            results = pickle.load(file)
        except _NewerFormatError:
            raise
        except Exception as error:  # stray bytes can make pickle raise anything
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(
                f"{path} is damaged, or does not hold saved results ({cause[:200]})."
            ) from error
    if not isinstance(results, Results):
        raise ValueError(f"{path} holds a {type(results).__name__}, not saved results.")
    return results

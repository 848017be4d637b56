"""Write and read the files of saved results, which are pickles."""

import os
import pickle
import uuid
from pathlib import Path
from typing import Any

from assuremodels.storage.schema import UnreadableError

_PROTOCOL = 4  # of pickle: every supported Python and NumPy reads its arrays alike


def save(results: Any, path: str | os.PathLike[str]) -> None:
    """Pickle `results` to `path`.

    The file is written beside its place and then moved there, so that an interruption leaves any
    older file whole.
    """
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


def load(path: str | os.PathLike[str]) -> Any:
    """The model or results in the file at `path`, or a `ValueError` that says what is wrong."""
    with Path(path).expanduser().open("rb") as file:
        # Text can pass for pickle's oldest protocol, and so import modules or exhaust the memory.
        if file.peek(1)[:1] != pickle.PROTO:
            raise ValueError(
                f"{path} does not hold saved results. am.load opens what results.save wrote. "
                "Read a table with pandas, as in pd.read_csv."
            )
        try:
            return pickle.load(file)
        except UnreadableError:
            raise
        except Exception as error:  # stray bytes can make pickle raise anything
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(
                f"{path} is damaged, or does not hold saved results ({cause[:200]})."
            ) from error

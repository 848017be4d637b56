"""Frozen dataclasses to plain arrays and built-ins, and back.

A record's tag and field names are part of the saved format: changing one needs a migration.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
_TAG = "__record__"
_CLASSES: dict[str, Any] = {}
_TAGS: dict[type, str] = {}


def record(tag: str) -> Callable[[type[T]], type[T]]:
    """Let a dataclass of arrays, built-ins and other records be saved under `tag`."""

    def register(cls: type[T]) -> type[T]:
        _CLASSES[tag] = cls
        _TAGS[cls] = tag
        return cls

    return register


def encode(value: Any) -> Any:
    """`value` with every record replaced by a tagged dict."""
    if isinstance(value, Foreign):
        return {_TAG: "foreign", "name": value.name, "blob": value.dumps()}
    if type(value) in _TAGS:
        state = {f.name: encode(getattr(value, f.name)) for f in fields(value) if f.init}
        return {_TAG: _TAGS[type(value)], **state}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(encode(item) for item in value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | bytes | int | float | np.ndarray):
        return value
    raise TypeError(f"{type(value).__name__} is not a record, an array or a built-in")


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, dict):
        state = {key: decode(item) for key, item in value.items() if key != _TAG}
        return _CLASSES[value[_TAG]](**state) if _TAG in value else state
    if isinstance(value, list | tuple):
        return type(value)(decode(item) for item in value)
    return value


@record("foreign")
@dataclass(eq=False)
class Foreign:
    """A user's function or estimator. It is saved as bytes and loaded only when it is used."""

    name: str
    blob: bytes | None = None
    live: Any = None

    def get(self) -> Any:
        """The user's object."""
        if self.live is None:
            if self.blob is None:
                raise ValueError(
                    f"{self.name} was not saved, because it cannot be pickled or refers to a data "
                    "frame, dict or other object that may hold more than it uses. Fit the model "
                    "again to use it, and give it plain numbers so that it can be saved."
                )
            self.live = pickle.loads(self.blob)
        return self.live

    def dumps(self) -> bytes | None:
        """The object as bytes, or None if it cannot be pickled or would take too much along."""
        from assuremodels import pickling

        return self.blob if self.live is None else pickling.dumps(self.live)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Foreign":
        return self  # nothing here changes the user's object, which may not be one to copy

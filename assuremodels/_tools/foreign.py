"""A holder for users' own code."""

import pickle
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Foreign:
    """A user's function or estimator, which a saved file holds as pickled bytes.

    `live` is the object, and `blob` its bytes. They are unpickled only when the object is needed,
    so that a file opens even where the user's code cannot be imported.
    """

    name: str
    blob: bytes | None = None
    live: Any = None

    def get(self) -> Any:
        """The user's object, unpickled at the first call. Raises if it could not be saved."""
        if self.live is None:
            if self.blob is None:
                raise ValueError(
                    f"{self.name} was not saved, because it cannot be pickled or refers to a data "
                    "frame, dict or other object that may hold more than it uses. Fit the model "
                    "again to use it, and give it plain numbers so that it can be saved."
                )
            self.live = pickle.loads(self.blob)
        return self.live

    def __deepcopy__(self, memo: dict[int, Any]) -> "Foreign":
        return self  # nothing here changes the user's object, which may not be one to copy

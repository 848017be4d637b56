"""The validated arrays that everything after the reading of data works on, and their names."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from assuremodels._tools import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Units:
    """One row for each unit, in contiguous arrays that nobody writes to."""

    # The estimate and its standard error, or the count and its exposure or number of trials.
    y: Floats
    scale: Floats
    cost: Floats  # K, in the units of the mean
    x: Floats  # covariates, intercept included: units by columns
    weight: Floats  # each unit's weight in welfare
    cluster: Ints | None  # group codes from 0, in the sorted order of the groups' labels
    candidates: Floats  # thresholds given by the user: units by candidates
    # The columns that the family or the constraint reads, by the name of their option.
    extras: dict[str, Any] = field(default_factory=dict)
    # What is kept of the noise, if its size was estimated. Each array has a row for each unit.
    noise: dict[str, Any] = field(default_factory=dict)
    terms: tuple[int, ...] = ()  # where each term of a formula ends, among the columns of x

    @classmethod
    def of(
        cls, y: Floats, scale: Floats, cost: Floats | float = 0.0, x: Floats | None = None
    ) -> "Units":
        """Equally weighted, independent units, from arrays that are already valid."""
        ones = np.ones(len(y))
        x = ones[:, None] if x is None else x
        return cls(y, scale, cost * ones, x, ones, None, np.empty((len(y), 0)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def stated(self) -> Floats:
        """The scale as the user gave it. `scale` is what rules use, which may be moderated."""
        return self.noise.get("stated", self.scale)

    def take(self, rows: Ints | Bools | slice) -> "Units":
        """The units in `rows`."""
        arrays: Any = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        noise = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in self.noise.items()}
        extras = {k: v[rows] for k, v in self.extras.items()}
        return replace(self, **arrays, extras=extras, noise=noise)

    def repeated(self, times: int) -> "Units":
        """Copies of all the units, one after another, without their `noise`."""
        arrays: Any = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        copies: Any = [
            {k: np.concatenate([v] * times) for k, v in d.items()} for d in (arrays, self.extras)
        ]
        return replace(self, **copies[0], extras=copies[1], noise={})

    def at_cost(self, cost: Floats) -> "Units":
        """The same units facing another cost."""
        return replace(self, cost=cost)

    def without_covariates(self) -> "Units":
        """The same units with an intercept alone."""
        return replace(self, x=np.ones((len(self), 1)), terms=())

    def known_order(self, candidates: bool = True) -> Ints:
        """A stable order on what is known of the units, never on `y`."""
        keys = [self.stated, self.cost, *self.x.T, self.weight, *self.extras.values()]
        keys += list(self.candidates.T) * candidates
        if self.cluster is not None:
            keys.insert(0, self.cluster.astype(float))
        order = np.argsort(keys[0])
        if np.all(np.diff(keys[0][order]) > 0):
            return order
        return np.lexsort([key for key in keys[:0:-1] if np.any(key != key[0])] + keys[:1])

    def groups(self) -> Ints:
        """What resampling keeps whole: each unit's cluster, or else its place in that order."""
        if self.cluster is not None:
            return self.cluster
        places = np.empty(len(self), dtype=np.intp)
        places[self.known_order()] = np.arange(len(self))
        return places


@dataclass(frozen=True)
class Labels:
    """Names for messages, tables and plots."""

    formula: str | None  # the formula, or None for a model made from arrays
    # A column's name or an expression's text. `scale` is empty for counts without exposure.
    estimate: str
    scale: str
    covariates: tuple[str, ...]  # the names of the columns of x
    cost: str
    weights: str | None
    cluster: str | None
    candidates: tuple[str, ...]  # the thresholds that the user gave
    constants: dict[str, float]  # the numbers taken from the caller's variables
    extras: dict[str, str]  # the name of each of the units' extra columns

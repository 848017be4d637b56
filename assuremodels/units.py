"""The validated arrays that everything below the formula layer works on."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Units:
    """One row for each unit, in contiguous float64 arrays that nobody writes to.

    Attributes
    ----------
    y
        The estimate, or the count.
    scale
        The standard error, or a count's exposure or number of trials.
    cost
        K, in the units of the mean.
    x
        Covariates, intercept included: units by columns.
    weight
        Each unit's weight in welfare.
    spend
        What selecting each unit takes from a budget.
    cluster
        Group codes from 0, in the sorted order of the groups' labels.
    candidates
        Thresholds given by the user: units by candidates.
    """

    y: Floats
    scale: Floats
    cost: Floats
    x: Floats
    weight: Floats
    spend: Floats
    cluster: Ints | None
    candidates: Floats

    @classmethod
    def of(
        cls, y: Floats, scale: Floats, cost: Floats | float = 0.0, x: Floats | None = None
    ) -> "Units":
        """Equally weighted, independent units, from arrays that are already valid."""
        ones = np.ones(len(y))
        x = ones[:, None] if x is None else x
        return cls(y, scale, cost * ones, x, ones, ones, None, np.empty((len(y), 0)))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | Bools | slice) -> "Units":
        """The units in `rows`."""
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})

    def at_cost(self, cost: Floats) -> "Units":
        """The same units facing another cost."""
        return replace(self, cost=cost)

    def known_order(self) -> Ints:
        """A stable order on what is known of the units, never on `y`."""
        keys = [self.scale, self.cost, *self.x.T, self.weight, self.spend, *self.candidates.T]
        if self.cluster is not None:
            keys.insert(0, self.cluster.astype(float))
        order = np.argsort(keys[0], kind="stable")
        if np.all(np.diff(keys[0][order]) > 0):
            return order
        return np.lexsort([key for key in keys[:0:-1] if np.any(key != key[0])] + keys[:1])

"""A mixture of parts for each unit, as a distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from assuremodels._tools.roots import EXACT, increasing_roots
from assuremodels.data import Floats, Ints
from assuremodels.priors.auto.conjugates import Parts

_SURE = 1e-15  # a chance this near to 0 or 1 is lost in rounding


@dataclass(frozen=True, eq=False)
class Mixed:
    """`chances` and `parts` have a row for each part and a column for each unit."""

    chances: Floats
    parts: Parts

    @classmethod
    def of(cls, several: Sequence["Mixed"], chances: Floats) -> "Mixed":
        """A mixture of `several` for the same units, with a row of `chances` for each."""
        rows = (
            (p * m.chances, m.parts.first, m.parts.second)
            for p, m in zip(chances, several, strict=True)
        )
        chances, *parameters = map(np.vstack, zip(*rows, strict=True))
        return cls(chances, type(several[0].parts)(*parameters))

    def take(self, rows: Ints) -> "Mixed":
        """Some of the units."""
        return Mixed(self.chances[:, rows], self.parts.take((slice(None), rows)))

    def mean(self) -> Floats:
        return np.einsum("kn,kn->n", self.chances, self.parts.mean())

    def std(self) -> Floats:
        squares = self.parts.variance() + (self.parts.mean() - self.mean()) ** 2
        return np.sqrt(np.einsum("kn,kn->n", self.chances, squares))

    def cdf(self, points: Floats) -> Floats:
        points = np.atleast_1d(points)[..., None, :]
        return np.minimum(np.sum(self.chances * self.parts.cdf(points), axis=-2), 1.0)

    def score(self, points: Floats) -> Floats:
        """The distribution function as a normal score, which is nearly a straight line."""
        return special.ndtri(np.clip(self.cdf(points), _SURE, 1 - _SURE))

    def ppf(self, shares: Floats | float, tolerance: float = EXACT) -> Floats:
        spread = self.std()
        scores = special.ndtri(shares) + 0 * spread

        def excess(points: Floats, rows: Ints) -> Floats:
            return (self if len(rows) == len(spread) else self.take(rows)).score(points) - scores[
                rows
            ]

        return increasing_roots(excess, self.mean() + spread * scores, spread / 4, tolerance)

    def rvs(self, size: Any = None, *, random_state: np.random.Generator) -> Floats:
        count = self.chances.shape[1]
        shares, part = random_state.random(size or count), np.zeros(size or count, dtype=np.intp)
        for edge in np.cumsum(self.chances, axis=0)[:-1]:
            part += edge < shares
        return self.parts.take((part, np.arange(count))).draw(random_state)

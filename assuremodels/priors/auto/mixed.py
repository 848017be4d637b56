"""A mixture of parts for each unit, as a distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from assuremodels._tools.roots import increasing_roots
from assuremodels.data import Floats, Ints
from assuremodels.priors.auto.conjugates import Parts

_TOLERANCE = 1e-10  # of a quantile, in standard deviations


@dataclass(frozen=True, eq=False)
class Mixed:
    """`chances` and `parts` have a row for each part and a column for each unit."""

    chances: Floats
    parts: Parts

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

    def ppf(self, shares: Floats) -> Floats:
        spread = self.std()
        shares = shares + 0 * spread

        def excess(points: Floats, rows: Ints) -> Floats:
            return self.take(rows).cdf(points) - shares[rows]

        start = self.mean() + spread * special.ndtri(shares)
        return increasing_roots(excess, start, spread / 4, _TOLERANCE)

    def rvs(self, *, random_state: np.random.Generator) -> Floats:
        count = self.chances.shape[1]
        part = np.sum(np.cumsum(self.chances, axis=0)[:-1] < random_state.random(count), axis=0)
        return self.parts.take((part, np.arange(count))).draw(random_state)

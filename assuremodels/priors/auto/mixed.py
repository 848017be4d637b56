"""The distribution of each unit's mean: a mixture of continuous parts, and an atom at its cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from assuremodels._tools.roots import EXACT, increasing_roots
from assuremodels.data import Floats, Ints
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.conjugates import Parts

_SURE = 1e-15  # a chance this near to 0 or 1 is lost in rounding


@dataclass(frozen=True, eq=False)
class Mixed:
    """With the chance `atom` a unit's mean is exactly its `cost`.

    Otherwise it is `origin` plus `span` times a draw from one of the `parts`, which have the
    `chances`. Those two have a row for each part and a column for each unit.
    """

    chances: Floats
    parts: Parts
    atom: Floats
    cost: Floats
    origin: float = 0.0
    span: float = 1.0

    @classmethod
    def of(cls, several: Sequence["Mixed"], chances: Floats) -> "Mixed":
        """A mixture of `several` for the same units, with a row of `chances` for each."""
        pairs, first = list(zip(chances, several, strict=True)), several[0]
        rows = ((p * (1 - m.atom) * m.chances, m.parts.first, m.parts.second) for p, m in pairs)
        masses, *parameters = map(np.vstack, zip(*rows, strict=True))
        parts, atom = type(first.parts)(*parameters), np.sum([p * m.atom for p, m in pairs], 0)
        return replace(first, chances=masses / masses.sum(axis=0), parts=parts, atom=atom)

    def take(self, rows: Ints) -> "Mixed":
        """Some of the units."""
        parts = self.chances[:, rows], self.parts.take((slice(None), rows))
        return Mixed(*parts, self.atom[rows], self.cost[rows], self.origin, self.span)

    def _moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance, if the mean is not at the cost."""
        mean = np.einsum("kn,kn->n", self.chances, means := self.parts.mean())
        variance = np.einsum("kn,kn->n", self.chances, self.parts.variance() + (means - mean) ** 2)
        return self.origin + self.span * mean, self.span**2 * variance

    def _cdf(self, points: Floats) -> Floats:
        """The distribution function, if the mean is not at the cost."""
        points = (np.atleast_1d(points)[..., None, :] - self.origin) / self.span
        under = np.minimum(np.sum(self.chances * self.parts.cdf(points), axis=-2), 1.0)
        return under if self.span > 0 else 1 - under

    def mean(self) -> Floats:
        return (1 - self.atom) * self._moments()[0] + self.atom * self.cost

    def std(self) -> Floats:
        mean, variance = self._moments()
        return np.sqrt((1 - self.atom) * (variance + self.atom * (mean - self.cost) ** 2))

    def cdf(self, points: Floats) -> Floats:
        return (1 - self.atom) * self._cdf(points) + self.atom * (points >= self.cost)

    def pays(self, below: bool) -> Floats:
        """The chance that a mean is strictly above its cost or, if `below`, strictly under it."""
        under = self._cdf(self.cost)
        return (1 - self.atom) * (under if below else 1 - under)

    def ppf(self, shares: Floats | float, tolerance: float = EXACT) -> Floats:
        (mean, variance), rest = self._moments(), 1 - self.atom
        under = rest * self._cdf(self.cost) if self.atom.any() else rest
        on_atom, spread = (under < shares) & (shares <= under + self.atom), np.sqrt(variance)
        scores = normal_score(
            np.where(on_atom, 0.5, (shares - self.atom * (under < shares)) / rest)
        )

        def excess(points: Floats, rows: Ints) -> Floats:
            some = self if len(rows) == len(spread) else self.take(rows)
            return normal_score(some._cdf(points)) - scores[rows]

        roots = increasing_roots(excess, mean + spread * scores, spread / 4, tolerance)
        return np.where(on_atom, self.cost, roots)

    def interval(self, alpha: float, tolerance: float = EXACT) -> Floats:
        """Rows of its ends. It has equal tails, and is then widened about an atom."""
        lower, upper = (self.ppf(share, tolerance) for share in (alpha / 2, 1 - alpha / 2))
        reach = (
            -special.ndtri(alpha / 2)
            * constants.ATOM_RESOLUTION
            * self.atom
            * np.sqrt(self._moments()[1])
        )
        holds = (lower <= self.cost) & (self.cost <= upper)
        wider = np.minimum(lower, self.cost - reach), np.maximum(upper, self.cost + reach)
        possible = np.sort(self.origin + self.span * np.array(self.parts.bounds))
        return np.clip(np.where(holds, wider, (lower, upper)), *possible)

    def rvs(self, size: Any = None, *, random_state: np.random.Generator) -> Floats:
        count, rest = self.chances.shape[1], 1 - self.atom
        shares, part = random_state.random(size or count), np.zeros(size or count, dtype=np.intp)
        for edge in np.cumsum(rest * self.chances, axis=0)[:-1]:
            part += edge < shares
        draws = self.parts.take((part, np.arange(count))).draw(random_state)
        return np.where(shares > rest, self.cost, self.origin + self.span * draws)


def normal_score(chances: Floats) -> Floats:
    """Chances as normal quantiles. A distribution function is then nearly a straight line."""
    return special.ndtri(np.clip(chances, _SURE, 1 - _SURE))

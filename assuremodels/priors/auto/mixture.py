"""A mixture about each unit's centre, and its likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from assuremodels.data import Floats, Ints, Units
from assuremodels.priors.auto import loops
from assuremodels.priors.auto.conjugates import Parts
from assuremodels.priors.auto.mixed import Mixed

_BLOCK = 2048  # units at a time, so that their arrays stay in the cache
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_RATIOS = 12  # of noise to spread, at which the information is worked out


class Mixture(NamedTuple):
    """An entry for each part. A unit's lean is the log of its noise, about the typical unit's.

    With s = spread x exp(power x lean), the part's location is centre + offset + place x s, and
    its variance is s^2 times its own. A part of no variance is an atom at the unit's cost instead.
    """

    chances: Floats
    places: Floats
    variances: Floats
    offsets: Floats
    powers: Floats

    @classmethod
    def single(cls) -> "Mixture":
        """One part, at the centre, whose variance is the spread's square."""
        return cls(*np.array([[1.0], [0], [1], [0], [0]]))

    @property
    def atom(self) -> float:
        """The chance that a mean is exactly at its cost."""
        return float(self.chances[self.variances == 0].sum())

    @property
    def slab(self) -> "Mixture":
        """The mixture of the means that are not at their costs."""
        if self.variances.all():
            return self
        chances, *rest = (field[self.variances > 0] for field in self)
        return Mixture(chances / chances.sum(), *rest)

    def about(self, centre: Floats, spread: Floats, lean: Floats) -> tuple[Floats, Floats]:
        """For each part and unit: the location and the variance."""
        _, places, variances, offsets, powers = (field[:, None] for field in self)
        spread = spread * np.exp(powers * lean)
        return centre + offsets + places * spread, variances * spread**2

    def merged(self, spread: float) -> "Mixture":
        """One part with the same mean and variance, at this spread and a lean of zero."""
        merged = type(self)(*(np.array(self) @ self.chances)[:, None])
        gaps = self.places - merged.places + (self.offsets - merged.offsets) / spread
        return merged._replace(
            chances=np.ones(1), variances=merged.variances + self.chances @ gaps**2
        )

    def moments(self) -> tuple[float, float]:
        """The mean and the variance, in spreads, leaving the offsets aside."""
        mean = self.chances @ self.places
        return float(mean), float(self.chances @ ((self.places - mean) ** 2 + self.variances))


@dataclass(frozen=True, eq=False)
class Placed:
    """Units, each with its centre and spread. `data` has the rows that the compiled loops read.

    They are y, the scale, the centre, the spread, the lean and the log density as a wild unit.
    While a centre is fitted there are three more: half of the unit's leverage on it, the variance
    of its noise, and that of its residual. The last row is always the location of its cost.
    """

    kind: type[Parts]
    data: Floats

    @classmethod
    def of(cls, kind: type[Parts], units: Units, *rows: Floats | float) -> "Placed":
        """With the rows from the centre on. By default no unit is wild."""
        data = np.full((max(len(rows) + 3, 7), len(units)), -np.inf)
        data[-1] = kind.linked(units.cost)
        for row, values in zip(data, (units.y, units.scale, *rows), strict=False):
            row[:] = values
        return cls(kind, data)

    def take(self, rows: Ints) -> "Placed":
        """Some of the units."""
        return Placed(self.kind, self.data.take(rows, axis=1))

    def blocks(self, mixture: Mixture) -> Iterator[tuple[slice, Floats]]:
        """Some units at a time, and their rows as `loops` numbers them.

        After those come, for each part, the scores in its place; then those in its log variance;
        then its posterior chance.
        """
        parts, count = np.array(mixture).T.copy(), self.data.shape[1]
        for first in range(0, count, _BLOCK):
            out = np.empty((loops.PARTS + 3 * len(parts), min(_BLOCK, count - first)))
            loops.evaluate(*self.kind.switches, parts, self.data, first, out)
            yield slice(first, first + _BLOCK), out

    def rows(self, mixture: Mixture, which: Any) -> Floats:
        """Some of those rows, for all the units."""
        return np.concatenate([out[which].copy() for _, out in self.blocks(mixture)], axis=-1)

    def posterior(self, mixture: Mixture, units: Units) -> Mixed:
        """Of the means of these `units`."""
        parts = self.kind.at(*mixture.slab.about(*self.data[2:5])).updated(units)
        chances = self.rows(mixture, slice(-len(mixture.chances), None))
        slab, atom = chances[mixture.variances > 0], chances[mixture.variances == 0].sum(axis=0)
        return Mixed(slab / slab.sum(axis=0), parts, np.minimum(atom, 1 - 1e-12), units.cost)

    def scores(self, mixture: Mixture) -> Floats:
        """Rows of scores in the centre and in the log spread, and of the chance of being tame."""
        scores, count = np.empty((3, self.data.shape[1])), len(mixture.chances)
        for rows, out in self.blocks(mixture):
            scores[:, rows] = out[loops.BY_CENTRE], out[loops.BY_SPREAD], out[-count:].sum(axis=0)
        return scores

    def information(self, mixture: Mixture, noise: Floats) -> tuple[Floats, Floats]:
        """Fisher's, about each unit's centre and its log spread, if its noise were normal."""
        slab, mixture = 1 - mixture.atom, mixture.slab
        chances, places, variances = (column[:, None] for column in mixture[:3])
        squares = self.data[3] ** 2 * np.exp(2 * mixture.chances @ mixture.powers * self.data[4])
        ratios = np.log(noise / squares)
        grid = np.linspace(ratios.min(), ratios.max() + 1e-9, _RATIOS)
        total = np.exp(grid)[:, None, None] + variances  # by ratio and part
        gaps = (places + np.sqrt(total) * _NODES).reshape(_RATIOS, 1, -1) - places
        pulls = gaps / total
        shares = chances / np.sqrt(total) * np.exp(-0.5 * gaps * pulls)
        shares /= shares.sum(axis=1, keepdims=True)
        stretch = places * pulls + variances * (pulls**2 - 1 / total)
        mass = (chances * _NODE_WEIGHTS / _NODE_WEIGHTS.sum()).ravel()
        tables = (np.log((shares * score).sum(axis=1) ** 2 @ mass) for score in (pulls, stretch))
        centre, spread = (np.exp(np.interp(ratios, grid, table)) for table in tables)
        return slab * centre / squares, slab * spread

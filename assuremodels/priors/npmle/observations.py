"""Observations together with the way that a common atom sets each one's mean."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from assuremodels.families import Family
from assuremodels.units import Floats, Ints

_BLOCK_ENTRIES = 2**16  # of an atoms-by-units matrix at a time, so that it stays in the cache


def row_blocks(stop: int, atoms: int, first: int = 0) -> Iterator[slice]:
    """Slices of the units that keep an atoms-by-units matrix small."""
    size = max(_BLOCK_ENTRIES // atoms, 1)
    return (slice(start, min(start + size, stop)) for start in range(first, stop, size))


def _times_odds(share: Floats, factor: Floats) -> Floats:
    scaled = share * factor
    return scaled / (1 - share + scaled)


class Observations(NamedTuple):
    """At atom a, a unit's mean is shift + stretch x a; for a proportion, stretch scales its odds.

    Without a shift and a stretch, the mean is the atom.
    """

    family: Family
    y: Floats
    scale: Floats
    shift: Floats | None = None
    stretch: Floats | None = None

    @property
    def _proportions(self) -> bool:
        return bool(np.isfinite(self.family.mean_range[1]))

    @property
    def counted(self) -> bool:
        """Whether the observations are counts."""
        return bool(np.isfinite(self.family.mean_range[0]))

    def take(self, rows: Ints | slice) -> "Observations":
        """The observations in `rows`."""
        arrays = (None if array is None else array[rows] for array in self[3:])
        return Observations(self.family, self.y[rows], self.scale[rows], *arrays)

    def carried(self, source: float, targets: Floats) -> "Observations":
        """The same observations, where an atom at `source` gives the means `targets`."""
        if not self.counted:
            return self._replace(shift=targets - source)
        odds = (1 - source) / (1 - targets) if self._proportions else 1.0
        return self._replace(stretch=targets / source * odds)

    def means(self, atoms: Floats) -> Floats:
        """Each unit's mean, broadcast against `atoms`."""
        if self.stretch is not None:
            atoms = _times_odds(atoms, self.stretch) if self._proportions else atoms * self.stretch
        return atoms if self.shift is None else atoms + self.shift

    def atoms(self, means: Floats) -> Floats:
        """The inverse of `means`."""
        means = means if self.shift is None else means - self.shift
        if self.stretch is None:
            return means
        return _times_odds(means, 1 / self.stretch) if self._proportions else means / self.stretch

    def log_likelihood(self, atoms: Floats) -> Floats:
        """Atoms by units."""
        return self.family.log_likelihood(self.y, self.scale, self.means(atoms[:, None]))

    def standardised(self) -> "Observations":
        """Observations with the same likelihood ratios and, where possible, no shift or stretch."""
        if self._proportions:
            return self
        stretch = 1.0 if self.stretch is None else self.stretch
        if self.counted:
            return Observations(self.family, self.y, self.scale * stretch)
        return Observations(self.family, self.atoms(self.y), self.scale / stretch)

    def located(self) -> tuple[Floats, Floats]:
        """The atom that each standardised unit points to, and about how precisely."""
        if not self.counted:
            return self.y, self.scale
        estimate = self.y / self.scale
        noise = np.sqrt(self.family.variance(estimate, self.scale) + 1) / self.scale
        if self.stretch is not None:
            low, high = (self.atoms(np.clip(estimate + k * noise, 0, 1)) for k in (-1, 1))
            noise = np.maximum((high - low) / 2, np.finfo(float).eps)
        return self.atoms(estimate), noise

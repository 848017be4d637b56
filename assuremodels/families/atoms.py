"""Observations, together with the way that a discrete prior's common atom sets each one's mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from assuremodels.data import Floats
from assuremodels.data.noise import PerUnit

_LADDER = 2.0 ** np.arange(-4, 4.5, 0.5)  # multiples of the pooled rate, to resolve rare events


@dataclass(frozen=True, eq=False)
class Observations(PerUnit):
    """At atom a, a unit's mean is shift + stretch x a. Without those two it is the atom."""

    family: Any
    y: Floats
    scale: Floats
    shift: Floats | None = None
    stretch: Floats | None = None

    def carried(self, source: float, targets: Floats) -> Self:
        """The same observations, where an atom at `source` gives the means `targets`."""
        return replace(self, shift=targets - source)

    def means(self, atoms: Floats) -> Floats:
        """Each unit's mean, broadcast against `atoms`."""
        atoms = atoms if self.stretch is None else atoms * self.stretch
        return atoms if self.shift is None else atoms + self.shift

    def atoms(self, means: Floats) -> Floats:
        """The inverse of `means`."""
        means = means if self.shift is None else means - self.shift
        return means if self.stretch is None else means / self.stretch

    def log_likelihood(self, atoms: Floats) -> Floats:
        """Atoms by units."""
        return self.family.log_likelihood(self.y, self.scale, self.means(atoms[:, None]))

    def standardised(self) -> Self:
        """Observations with the same likelihood ratios and, where possible, no shift or stretch."""
        scale = self.scale if self.stretch is None else self.scale / self.stretch
        return type(self)(self.family, self.atoms(self.y), scale)

    def located(self) -> tuple[Floats, Floats]:
        """The atom that each standardised unit points to, and about how precisely."""
        return self.y, self.scale

    def landmarks(self, position: Floats, noise: Floats, weights: Floats) -> Any:
        """The atoms that every grid needs, given what `located` gave."""
        return np.average(position, weights=weights * noise**-2)

    @staticmethod
    def threshold_at(roots: Floats) -> Floats:
        """The threshold for a posterior mean that reaches the cost at these observations."""
        return roots


class Rates(Observations):
    """Counts, whose atoms are multiplied."""

    def carried(self, source: float, targets: Floats) -> Self:
        return replace(self, stretch=targets / source)

    def standardised(self) -> Self:
        scale = self.scale if self.stretch is None else self.scale * self.stretch
        return type(self)(self.family, self.y, scale)

    def located(self) -> tuple[Floats, Floats]:
        estimate = self.y / self.scale
        return estimate, np.sqrt(self.family.variance(estimate, self.scale) + 1) / self.scale

    def landmarks(self, position: Floats, noise: Floats, weights: Floats) -> Any:
        return np.average(position, weights=weights * self.scale) * _LADDER

    @staticmethod
    def threshold_at(roots: Floats) -> Floats:
        return np.floor(roots) + 0.5  # half way between the two counts that straddle it


def _times_odds(share: Floats, factor: Floats) -> Floats:
    scaled = share * factor
    return scaled / (1 - share + scaled)


class Proportions(Rates):
    """Counts of successes, whose atoms have their odds multiplied."""

    def carried(self, source: float, targets: Floats) -> Self:
        return replace(self, stretch=targets / source * ((1 - source) / (1 - targets)))

    def means(self, atoms: Floats) -> Floats:
        return atoms if self.stretch is None else _times_odds(atoms, self.stretch)

    def atoms(self, means: Floats) -> Floats:
        return means if self.stretch is None else _times_odds(means, 1 / self.stretch)

    def standardised(self) -> Self:
        return self

    def located(self) -> tuple[Floats, Floats]:
        estimate, noise = super().located()
        if self.stretch is not None:
            low, high = (self.atoms(np.clip(estimate + k * noise, 0, 1)) for k in (-1, 1))
            noise = np.maximum((high - low) / 2, np.finfo(float).eps)
        return self.atoms(estimate), noise

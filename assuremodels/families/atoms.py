"""How the atoms of a discrete prior, such as the NPMLE, become each unit's possible means.

Without covariates, a unit's mean is the atom itself. With them, all units share one set of atoms,
which is moved to each unit's own prior mean: by a shift for normal estimates, a multiple for rates,
and a multiple of the odds for proportions.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from assuremodels.data import Floats
from assuremodels.data.noise import PerUnit

# Multiples of the pooled rate that every grid includes. With rare events most estimates are zero,
# so they do not show where atoms are needed.
_LADDER = 2.0 ** np.arange(-4, 4.5, 0.5)


@dataclass(frozen=True, eq=False)
class Observations(PerUnit):
    """Normal estimates, with the map from a common atom a to each unit's mean.

    That mean is `shift` + `stretch` * a, where None leaves out either part.
    """

    family: Any
    y: Floats
    scale: Floats
    shift: Floats | None = None
    stretch: Floats | None = None

    def carried(self, source: float, targets: Floats) -> Self:
        """These observations, with shifts that take an atom at `source` to the means `targets`.

        This is how covariates move a common discrete prior to each unit's own prior mean.
        """
        return replace(self, shift=targets - source)

    def means(self, atoms: Floats) -> Floats:
        """Each unit's mean at the given `atoms`, shift + stretch * atom, by broadcasting.

        The atoms are the support points of a discrete prior that all units share. Each unit's shift
        and stretch adapt them to its covariates or its standard error.
        """
        atoms = atoms if self.stretch is None else atoms * self.stretch
        return atoms if self.shift is None else atoms + self.shift

    def atoms(self, means: Floats) -> Floats:
        """The atom at which each unit would have the given mean: (mean - shift) / stretch.

        This inverts the map from a discrete prior's shared support points (atoms) to a unit's own
        means, so that estimates can be compared with the atoms.
        """
        means = means if self.shift is None else means - self.shift
        return means if self.stretch is None else means / self.stretch

    def log_likelihood(self, atoms: Floats) -> Floats:
        """The log likelihood of each unit's observation at each atom, as atoms by units."""
        return self.family.log_likelihood(self.y, self.scale, self.means(atoms[:, None]))

    def standardised(self) -> Self:
        """Equivalent observations of the atoms themselves, with no shift or stretch.

        A unit's mean is shift + stretch x atom, for the atoms of a discrete prior that all share.
        Undoing that map lets the NPMLE be solved as if there were no covariates. The estimates and
        standard errors are transformed instead, which leaves the ratios of a unit's likelihoods at
        different atoms as they were.
        """
        scale = self.scale if self.stretch is None else self.scale / self.stretch
        return type(self)(self.family, self.atoms(self.y), scale)

    def located(self) -> tuple[Floats, Floats]:
        """Each unit's estimate and its standard error, by which the NPMLE places its grid of atoms.

        The observations must already be `standardised`, which puts them on the atoms' own scale.
        """
        return self.y, self.scale

    def landmarks(self, position: Floats, noise: Floats, weights: Floats) -> Any:
        """The atom that the NPMLE's grid must include: the estimates' precision-weighted mean.

        It is where a prior without variance puts its mass. `position` and `noise` are the units'
        estimates and standard errors, on the atoms' scale.
        """
        return np.average(position, weights=weights * noise**-2)

    @staticmethod
    def threshold_at(roots: Floats) -> Floats:
        """The thresholds, given the observations `roots` at which posterior means equal costs.

        For continuous observations they are the roots themselves.
        """
        return roots


class Rates(Observations):
    """Poisson counts, for which a unit's rate is its `stretch` times the common atom."""

    def carried(self, source: float, targets: Floats) -> Self:
        """These counts, with multiples that take an atom at `source` to the rates `targets`.

        This is how covariates move a discrete prior that all units share to each unit's own prior
        mean.
        """
        return replace(self, stretch=targets / source)

    def standardised(self) -> Self:
        """Equivalent counts with no stretch: multiplying a rate is multiplying its exposure.

        The *stretch* is the factor by which covariates multiply the shared prior's atoms for a
        unit. Absorbing it lets the NPMLE be solved as if there were no covariates.
        """
        scale = self.scale if self.stretch is None else self.scale * self.stretch
        return type(self)(self.family, self.y, scale)

    def located(self) -> tuple[Floats, Floats]:
        """Each unit's rate Y / t and its rough standard error, to place a grid of atoms.

        One is added to the count's variance, so that a count of zero does not seem exact.
        """
        estimate = self.y / self.scale
        return estimate, np.sqrt(self.family.variance(estimate, self.scale) + 1) / self.scale

    def landmarks(self, position: Floats, noise: Floats, weights: Floats) -> Any:
        """The atoms that every grid must include: a geometric sequence around the pooled rate.

        The grid is the NPMLE's. With rare events most estimates (`position`) are zero, so they
        alone would not show where atoms are needed.
        """
        return np.average(position, weights=weights * self.scale) * _LADDER

    @staticmethod
    def threshold_at(roots: Floats) -> Floats:
        """Thresholds half way between the two whole counts on either side of each root.

        `roots` are the fractional counts at which the posterior means equal the costs.
        """
        return np.floor(roots) + 0.5  # half way between the two counts that straddle it


def _times_odds(share: Floats, factor: Floats) -> Floats:
    """The proportion whose odds are `factor` times those of `share`.

    Covariates move a prior's atoms in this way, which keeps proportions between 0 and 1.
    """
    scaled = share * factor
    return scaled / (1 - share + scaled)


class Proportions(Rates):
    """Binomial counts, for which a unit's odds are its `stretch` times the common atom's odds."""

    def carried(self, source: float, targets: Floats) -> Self:
        """These counts, with odds ratios that take an atom at `source` to the means `targets`.

        This is how covariates move a discrete prior that all units share to each unit's own prior
        mean.
        """
        return replace(self, stretch=targets / source * ((1 - source) / (1 - targets)))

    def means(self, atoms: Floats) -> Floats:
        """Each unit's proportion at the given `atoms`, whose odds are multiplied by `stretch`.

        The atoms are the support points of a discrete prior that all units share, and `stretch` is
        the odds ratio that adapts them to a unit's covariates.
        """
        return atoms if self.stretch is None else _times_odds(atoms, self.stretch)

    def atoms(self, means: Floats) -> Floats:
        """The atom at which each unit would have the given proportion: the odds over `stretch`.

        This inverts the map from a discrete prior's shared support points (atoms) to a unit's own
        proportions. `stretch` is the odds ratio due to its covariates.
        """
        return means if self.stretch is None else _times_odds(means, 1 / self.stretch)

    def standardised(self) -> Self:
        """These counts unchanged, since no number of trials can absorb an odds ratio.

        Other families fold the covariates' effect into the data before the NPMLE is solved. Here it
        stays as an odds ratio on the prior's atoms.
        """
        return self

    def located(self) -> tuple[Floats, Floats]:
        """Each unit's estimate of its atom and a rough standard error, to place a grid.

        An *atom* is a support point of the NPMLE, which covariates move by an odds ratio for each
        unit. The proportion, and an interval of one standard error around it, are mapped to the
        atoms' scale.
        """
        estimate, noise = super().located()
        if self.stretch is not None:
            low, high = (self.atoms(np.clip(estimate + k * noise, 0, 1)) for k in (-1, 1))
            noise = np.maximum((high - low) / 2, np.finfo(float).eps)
        return self.atoms(estimate), noise

"""The NPMLE: a discrete prior, whose atoms may move with a parametric prior's mean."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family, Observations
from assuremodels.priors.base import LinearPrior, Prior, conjugate_of, linear_text
from assuremodels.priors.close import ClosePrior
from assuremodels.priors.npmle.atoms import OnAtoms
from assuremodels.priors.npmle.grid import make_grid
from assuremodels.priors.npmle.likelihood import exp_ratios, row_blocks
from assuremodels.priors.npmle.solver import solve_mixture
from assuremodels.priors.outliers import without_outliers
from assuremodels.priors.pictures import Picture, histogram
from assuremodels.priors.weighted import has_covariates


@dataclass(frozen=True, eq=False)
class MixturePrior(Prior):
    """Kiefer and Wolfowitz's NPMLE: atoms at `support`, with the probabilities `weights`."""

    support: Floats
    weights: Floats
    # With covariates, the atoms are those of a unit whose mean under `base` is `centre`. Other
    # units' atoms are shifted, or for counts multiplied as rates or as odds.
    base: LinearPrior | None
    centre: float
    # A diffuse prior with a minute share of the probability, which keeps the posterior of a unit
    # far from every atom near its own estimate.
    diffuse: LinearPrior
    llf: float  # the total log-likelihood of the atoms, with all constants
    gap: float  # how far the mean log-likelihood can be below the greatest on the grid

    name, families = "npmle", None
    options = ("grid",)
    presets: ClassVar = {"refit": {"rough": True}}
    flexible = True

    @classmethod
    def fit(
        cls,
        family: Family,
        units: Units,
        weights: Floats | None,
        grid: ArrayLike | None = None,
        rough: bool = False,
    ) -> Self:
        """Maximise the likelihood over all priors on `grid`.

        With covariates, a parametric prior is fitted first, without gross outliers, and each unit's
        atoms move with its mean. A `rough` fit stops sooner, and is for refits.
        """
        base, moves = cls._base(family, units, without_outliers(family, units, weights))
        diffuse = conjugate_of(family).diffuse(family, units, weights)
        if weights is None:
            weights = np.ones(len(units))
        else:
            units, weights = units.take(weights > 0), weights[weights > 0].astype(float)
        centre, none = float(np.average(base.mean(units), weights=weights)), np.zeros(0)
        prior = cls(family, base.coef, none, none, base if moves else None, centre, diffuse, 0, 0)
        observations = prior.observations(units)
        standardised = observations.standardised()
        points = make_grid(standardised, weights, grid)
        mass, gap = solve_mixture(standardised, weights, points, rough)
        support, mass, llf = points[mass > 0], mass[mass > 0], 0.0
        for rows in row_blocks(len(units), len(support)):
            logs = observations.take(rows).log_likelihood(support)
            peak = logs.max(axis=0)
            llf += float(weights[rows] @ (peak + np.log(mass @ exp_ratios(logs, peak))))
        return replace(prior, support=support, weights=mass, llf=llf, gap=gap)

    @staticmethod
    def _base(family: Family, units: Units, weights: Floats | None) -> tuple[LinearPrior, bool]:
        """The conjugate prior, and whether the atoms move with its mean: only with covariates.

        This parametric fit is how covariates enter the NPMLE: all units share one set of atoms,
        which is moved to each unit's fitted mean.
        """
        return conjugate_of(family).fit(family, units, weights), has_covariates(units.x)

    def observations(self, units: Units) -> Observations:
        """The units' observations, with the map from the common atoms to each one's own means.

        All units share the NPMLE's atoms, and covariates act by moving them. The map takes an atom
        at `centre` to the unit's mean under `base`, the parametric prior that was fitted first.
        """
        plain = self.family.atoms(self.family, units.y, units.scale)
        return plain if self.base is None else plain.carried(self.centre, self.base.mean(units))

    def distribution(self, units: Units) -> OnAtoms:
        """Each unit's prior: the atoms, moved for its covariates, with their fitted chances."""
        return OnAtoms(self.support, self.weights, self.diffuse, self.observations(units), False)

    def posterior(self, units: Units) -> OnAtoms:
        """Each unit's posterior: the atoms' chances, updated by its observation."""
        return replace(self.distribution(units), seen=True)

    def numbers(self, units: Units) -> dict[str, Any]:
        """What users may read: the atoms and the fit's figures, and those of any `base` prior.

        The figures include the log-likelihood. `base` is the parametric prior through which
        covariates enter.
        """
        return (self.base.numbers(units) if self.base else {}) | super().numbers(units)

    def _about(self, labels: Labels) -> tuple[str, str]:
        """Two phrases on what the atoms are measured from: for a description, and for an axis.

        With covariates the NPMLE's atoms move with a regression, so the summary and the plot must
        say where they are shown. Without covariates both phrases are empty.
        """
        if self.base is None:
            return "", ""
        where = f" where the regression ({linear_text(self.coef, labels.covariates)}) is"
        return f"{where} {self.centre:.4g}, and moving with it", ", adjusted for the covariates"

    def describe(self, labels: Labels) -> str:
        """A sentence for the summary: the atoms' number and range, and the optimality gap.

        The gap bounds how far the mean log-likelihood is below its maximum on the grid.
        """
        atoms = f"{len(self.support)} atoms from {self.support[0]:.4g} to {self.support[-1]:.4g}"
        atoms = f"one atom at {self.support[0]:.4g}" if len(self.support) == 1 else atoms
        atoms += self._about(labels)[0]
        return f"Nonparametric maximum likelihood prior with {atoms} (gap {self.gap:.2g})."

    def picture(self, units: Units, labels: Labels) -> Picture:
        """What to plot: the atoms as stems, on a histogram of the estimates on their scale."""
        edges, shares = histogram(self.observations(units).atoms(self.family.estimate(units)))
        inside = np.abs(self.support - np.clip(self.support, *edges[[0, -1]])) <= np.ptp(edges[:2])
        shown = inside | np.isclose(shares.sum(), 1, 0, 1e-12)
        atoms = "stems", self.support[shown], self.weights[shown], "Prior's atoms"
        name = self.family.estimate_name(labels) + self._about(labels)[1]
        return Picture([("bars", edges, shares, "Estimates"), atoms], name, "Share of units")


@dataclass(frozen=True, eq=False)
class CloseMixturePrior(MixturePrior):
    """CLOSE-NPMLE: the atoms are in standard deviations from the mean of `base`."""

    base: ClosePrior

    name, rule_term, shape = "close-npmle", "close", "npmle"
    families = ClosePrior.families  # type: ignore[assignment]

    @staticmethod
    def _base(family: Family, units: Units, weights: Floats | None) -> tuple[LinearPrior, bool]:
        """The CLOSE-GAUSS prior, with whose mean and variance the atoms always move.

        CLOSE-NPMLE standardises the estimates by these moments, which are smooth in sigma, and then
        fits the atoms. The True says that atoms move even without covariates.
        """
        return ClosePrior.fit(family, units, weights), True

    def observations(self, units: Units) -> Observations:
        """The units' observations, where an atom a means `base`'s mean plus a times its sd.

        `base` is the CLOSE-GAUSS prior, whose moments are smooth in sigma. This map lets all units
        share one set of standardised atoms.
        """
        moves = self.base.mean(units), np.sqrt(self.base.variance(units))
        return self.family.atoms(self.family, units.y, units.scale, *moves)

    def _about(self, labels: Labels) -> tuple[str, str]:
        """Text that says that the atoms are standardised, which follows their values in print.

        The first part continues the prior's description, and the second the label of its plot's
        axis.
        """
        smooth = f"about a mean and a variance that are smooth in {labels.scale}"
        return f" standard deviations, {smooth}", ", standardised"

"""A discrete prior: its posterior, its thresholds, and its fit about a parametric prior's mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from assuremodels.families import Family
from assuremodels.priors.base import LinearPrior, Prior, linear_text
from assuremodels.priors.close import ClosePrior
from assuremodels.priors.npmle.grid import make_grid
from assuremodels.priors.npmle.likelihood import exp_ratios
from assuremodels.priors.npmle.observations import Observations, row_blocks
from assuremodels.priors.npmle.solver import solve_mixture
from assuremodels.priors.sample import has_covariates
from assuremodels.records import record
from assuremodels.roots import increasing_roots
from assuremodels.units import Floats, Ints, Units

# The chance that a mean is on none of the atoms. It takes over about seven standard errors from
# the nearest atom, and elsewhere changes the posterior by less than the solver's tolerance does.
_STRAY_CHANCE = 1e-10


def _observations(
    family: Family, base: LinearPrior | None, centre: float, units: Units
) -> Observations:
    """`units`, with the atoms carried from `centre` to each one's mean under `base`."""
    plain = Observations(family, units.y, units.scale)
    if base is None:
        return plain
    if isinstance(base, ClosePrior):
        return plain._replace(shift=base.mean(units), stretch=np.sqrt(base.variance(units)))
    return plain.carried(centre, base.mean(units))


@record("prior.npmle")
@dataclass(frozen=True, eq=False)
class MixturePrior(Prior):
    """Atoms at `support` with probabilities `weights`.

    Attributes
    ----------
    base, centre
        With covariates, the atoms are those of a unit whose mean under `base` is `centre`. Other
        units' atoms are shifted, or for counts multiplied as rates or as odds. Under CLOSE they
        are in standard deviations from the mean of `base`.
    stray
        A diffuse prior with a minute share of the probability, which keeps the posterior of a
        unit far from every atom near its own estimate.
    llf
        The total log-likelihood of the atoms, with all constants.
    gap
        How far the mean log-likelihood can be below the greatest on the grid.
    nobs
        The sum of the sample weights.
    """

    support: Floats
    weights: Floats
    base: LinearPrior | None
    centre: float
    stray: LinearPrior
    llf: float
    gap: float
    nobs: float

    flexible = True

    def observations(self, units: Units) -> Observations:
        """`units`, with the way that the atoms set their means."""
        return _observations(self.family, self.base, self.centre, units)

    def _posterior(self, observations: Observations, spread: bool = False) -> Floats:
        """Posterior means, or with `spread` standard deviations."""
        plain = Units.of(observations.y, observations.scale)
        stray_log = self.stray.log_marginal(plain) + np.log(_STRAY_CHANCE)
        stray_mean = self.stray.posterior_mean(plain)
        out = self.stray.posterior_sd(plain) if spread else np.empty(len(plain))
        for rows in row_blocks(len(plain), len(self.support)):
            block = observations.take(rows)
            means = block.means(self.support[:, None])
            logs = self.family.log_likelihood(block.y, block.scale, means)
            peak = np.maximum(logs.max(axis=0), stray_log[rows])
            ratios, stray = exp_ratios(logs, peak), exp_ratios(stray_log[rows], peak)
            total = self.weights @ ratios + stray
            mean = (self.weights @ (ratios * means) + stray * stray_mean[rows]) / total
            if spread:
                squares = stray * (out[rows] ** 2 + (stray_mean[rows] - mean) ** 2)
                out[rows] = np.sqrt(
                    (self.weights @ (ratios * (means - mean) ** 2) + squares) / total
                )
            else:
                out[rows] = mean
        return out

    def posterior_mean(self, units: Units) -> Floats:
        return self._posterior(self.observations(units))

    def posterior_sd(self, units: Units) -> Floats:
        return self._posterior(self.observations(units), spread=True)

    def thresholds(self, units: Units) -> Floats:
        """The posterior mean, inverted. For counts, half way between the two that straddle it."""
        observations, (low, high) = self.observations(units), self.family.mean_range
        exposure = self.family.exposure(units.scale)

        def surplus(y: Floats, rows: Ints) -> Floats:
            possible = np.clip(y, low, high * exposure[rows])
            return self._posterior(observations.take(rows)._replace(y=possible)) - units.cost[rows]

        roots = increasing_roots(surplus, self.family.break_even(units), self.family.noise(units))
        return np.floor(roots) + 0.5 if observations.counted else roots

    def draw(self, rng: np.random.Generator, units: Units) -> Floats:
        return self.observations(units).means(rng.choice(self.support, len(units), p=self.weights))

    def describe(self, covariates: Sequence[str], scale: str) -> str:
        atoms = f"{len(self.support)} atoms from {self.support[0]:.4g} to {self.support[-1]:.4g}"
        if len(self.support) == 1:
            atoms = f"one atom at {self.support[0]:.4g}"
        if isinstance(self.base, ClosePrior):
            atoms += f" standard deviations, about a mean and a variance that are smooth in {scale}"
        elif self.base is not None:
            atoms += (
                f" where the regression ({linear_text(self.coef, covariates)}) is "
                f"{self.centre:.4g}, and moving with it"
            )
        return f"Nonparametric maximum likelihood prior with {atoms} (gap {self.gap:.2g})."


def fit_mixture(
    family: Family,
    units: Units,
    weights: Floats | None,
    grid: ArrayLike | None,
    base: LinearPrior,
    stray: LinearPrior,
) -> MixturePrior:
    """The NPMLE about `base`, which is left out if it treats all units alike."""
    moving = base if isinstance(base, ClosePrior) or has_covariates(units.x) else None
    if weights is None:
        weights = np.ones(len(units))
    else:
        units, weights = units.take(weights > 0), weights[weights > 0].astype(float)
    centre = float(np.average(base.mean(units), weights=weights))
    observations = _observations(family, moving, centre, units)
    standardised = observations.standardised()
    points = make_grid(standardised, weights, grid)
    mass, gap = solve_mixture(standardised, weights, points)
    support, mass = points[mass > 0], mass[mass > 0]
    llf = 0.0
    for rows in row_blocks(len(units), len(support)):
        logs = observations.take(rows).log_likelihood(support)
        peak = logs.max(axis=0)
        llf += float(weights[rows] @ (peak + np.log(mass @ exp_ratios(logs, peak))))
    nobs = float(weights.sum())
    return MixturePrior(family, base.coef, support, mass, moving, centre, stray, llf, gap, nobs)

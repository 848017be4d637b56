"""Each unit's distribution over the atoms: its posterior or, before its observation, its prior."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from assuremodels.data import Floats, Units
from assuremodels.families import Observations
from assuremodels.priors.base import LinearPrior
from assuremodels.priors.npmle.likelihood import exp_ratios, row_blocks

# The chance that a mean is on none of the atoms. It takes over about seven standard errors from
# the nearest atom, and elsewhere changes the posterior by less than the solver's tolerance does.
_DIFFUSE_CHANCE = 1e-10


@dataclass(frozen=True, eq=False)
class OnAtoms:
    """Each unit's distribution on the NPMLE's atoms: its posterior if `seen`, or else its prior.

    `support` and `weights` are the atoms and their prior chances. A posterior also gives a minute
    prior chance to the `diffuse` prior, so that a unit far from every atom stays near its own
    estimate.
    """

    support: Floats
    weights: Floats
    diffuse: LinearPrior
    observations: Observations
    seen: bool

    @property
    def _plain(self) -> Units:
        """The observations as `Units` without covariates, for the diffuse prior.

        That is a very wide prior with a minute chance, which takes over for a unit that is far from
        every atom of the NPMLE.
        """
        return Units.of(self.observations.y, self.observations.scale)

    def _blocks(self, plain: Units) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
        """Blocks of the units, each with what Bayes's rule needs for those units.

        That is the block's slice, its true means at the atoms, the atoms' likelihoods, the diffuse
        prior's likelihood times its chance, and the marginal likelihood. The last three are on a
        common, arbitrary scale.

        The moments and quantiles are all built from these, in blocks to bound the memory. The
        *diffuse* prior is a very wide one that takes over for a unit far from every atom.
        """
        diffuse_log = self.diffuse.log_marginal(plain) + np.log(_DIFFUSE_CHANCE)
        for rows in row_blocks(len(plain), len(self.support)):
            block = self.observations.take(rows)
            means = block.means(self.support[:, None])
            if self.seen:
                logs = block.family.log_likelihood(block.y, block.scale, means)
                peak = np.maximum(logs.max(axis=0), diffuse_log[rows])
                ratios, diffuse = exp_ratios(logs, peak), exp_ratios(diffuse_log[rows], peak)
            else:
                ratios, diffuse = np.ones((len(means), len(block.y))), np.zeros(len(block.y))
            yield rows, means, ratios, diffuse, self.weights @ ratios + diffuse

    def mean(self) -> Floats:
        """The expectation of each unit's true mean, over the atoms and the diffuse prior.

        The atoms are the NPMLE's support points. The *diffuse* prior is a very wide one with a
        minute chance, which keeps a unit that is far from them all near its own estimate.
        """
        out = self.diffuse.posterior_mean(plain := self._plain)
        for rows, means, ratios, diffuse, total in self._blocks(plain):
            out[rows] = (self.weights @ (ratios * means) + diffuse * out[rows]) / total
        return out

    def std(self) -> Floats:
        """The standard deviation of each unit's true mean, over the atoms and the diffuse prior.

        The atoms are the NPMLE's support points. The *diffuse* prior is a very wide one with a
        minute chance, which takes over for a unit that is far from them all.
        """
        out = self.diffuse.posterior_sd(plain := self._plain)
        centre = self.diffuse.posterior_mean(plain)
        for rows, means, ratios, diffuse, total in self._blocks(plain):
            mean = (self.weights @ (ratios * means) + diffuse * centre[rows]) / total
            squares = diffuse * (out[rows] ** 2 + (centre[rows] - mean) ** 2)
            out[rows] = np.sqrt((self.weights @ (ratios * (means - mean) ** 2) + squares) / total)
        return out

    def cdf(self, points: Any) -> Floats:
        """The chance that each unit's true mean is at most its entry in `points`."""
        out = self.diffuse.posterior(plain := self._plain).cdf(points)
        points = np.broadcast_to(points, out.shape)
        for rows, means, ratios, diffuse, total in self._blocks(plain):
            below = self.weights @ (ratios * (means <= points[..., None, rows]))
            out[..., rows] = (below + diffuse * out[..., rows]) / total
        return out

    def ppf(self, shares: Any) -> Floats:
        """Each unit's quantile at `shares`: an atom, or else a point of the diffuse prior.

        The atoms are the NPMLE's support points. The *diffuse* prior is a very wide one with a
        minute chance, which takes over for a unit that is far from them all.
        """
        plain = self._plain
        out, shares = np.empty(len(plain)), np.broadcast_to(shares, len(plain))
        for rows, means, ratios, diffuse, total in self._blocks(plain):
            own, masses = self.diffuse.posterior(plain.take(rows)), self.weights[:, None] * ratios
            short = np.cumsum(masses, axis=0) + diffuse * own.cdf(means) < shares[rows] * total
            left = shares[rows] * total - (masses * short).sum(axis=0)
            between = own.ppf(np.divide(left, diffuse, np.ones(len(left)), where=left < diffuse))
            out[rows] = np.fmin(between, np.where(short, np.inf, means).min(axis=0))
        return out

    def rvs(self, *, random_state: np.random.Generator) -> Floats:
        """One random true mean for each unit, by inverting its distribution function."""
        return self.ppf(random_state.random(len(self.observations.y)))

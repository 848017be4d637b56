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
_STRAY_CHANCE = 1e-10


@dataclass(frozen=True, eq=False)
class OnAtoms:
    """The atoms' probabilities are updated only if the observations are `seen`."""

    support: Floats
    weights: Floats
    stray: LinearPrior
    observations: Observations
    seen: bool

    @property
    def _plain(self) -> Units:
        return Units.of(self.observations.y, self.observations.scale)

    def _blocks(self, plain: Units) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
        """Some units, their means at the atoms, the atoms' and the stray's odds, and the total."""
        stray_log = self.stray.log_marginal(plain) + np.log(_STRAY_CHANCE)
        for rows in row_blocks(len(plain), len(self.support)):
            block = self.observations.take(rows)
            means = block.means(self.support[:, None])
            if self.seen:
                logs = block.family.log_likelihood(block.y, block.scale, means)
                peak = np.maximum(logs.max(axis=0), stray_log[rows])
                ratios, stray = exp_ratios(logs, peak), exp_ratios(stray_log[rows], peak)
            else:
                ratios, stray = np.ones((len(means), len(block.y))), np.zeros(len(block.y))
            yield rows, means, ratios, stray, self.weights @ ratios + stray

    def mean(self) -> Floats:
        out = self.stray.posterior_mean(plain := self._plain)
        for rows, means, ratios, stray, total in self._blocks(plain):
            out[rows] = (self.weights @ (ratios * means) + stray * out[rows]) / total
        return out

    def std(self) -> Floats:
        out = self.stray.posterior_sd(plain := self._plain)
        centre = self.stray.posterior_mean(plain)
        for rows, means, ratios, stray, total in self._blocks(plain):
            mean = (self.weights @ (ratios * means) + stray * centre[rows]) / total
            squares = stray * (out[rows] ** 2 + (centre[rows] - mean) ** 2)
            out[rows] = np.sqrt((self.weights @ (ratios * (means - mean) ** 2) + squares) / total)
        return out

    def cdf(self, points: Any) -> Floats:
        out = self.stray.posterior(plain := self._plain).cdf(points)
        points = np.broadcast_to(points, out.shape)
        for rows, means, ratios, stray, total in self._blocks(plain):
            below = self.weights @ (ratios * (means <= points[..., None, rows]))
            out[..., rows] = (below + stray * out[..., rows]) / total
        return out

    def ppf(self, shares: Any) -> Floats:
        """The least point that reaches each share: an atom, or a stray mean between two."""
        plain = self._plain
        out, shares = np.empty(len(plain)), np.broadcast_to(shares, len(plain))
        for rows, means, ratios, stray, total in self._blocks(plain):
            own, masses = self.stray.posterior(plain.take(rows)), self.weights[:, None] * ratios
            short = np.cumsum(masses, axis=0) + stray * own.cdf(means) < shares[rows] * total
            left = shares[rows] * total - (masses * short).sum(axis=0)
            between = own.ppf(np.divide(left, stray, np.ones(len(left)), where=left < stray))
            out[rows] = np.fmin(between, np.where(short, np.inf, means).min(axis=0))
        return out

    def rvs(self, *, random_state: np.random.Generator) -> Floats:
        return self.ppf(random_state.random(len(self.observations.y)))

"""`auto`: a prior's thresholds, moved as far as ASSURE finds fault with them.

If the posterior means m are right, selecting at a cost of m pays nothing, at any threshold. So the
slope of ASSURE's summand at that cost estimates the error in m at the margin, whatever the means
are. The errors are regressed on a few features, and the fit is shrunk by its own chi-square.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from assuremodels.data import Floats, Labels, Units
from assuremodels.families import tiled
from assuremodels.priors import AutoPrior
from assuremodels.procedures.bayes import Bayes
from assuremodels.procedures.policy import Policy, PriorPolicy
from assuremodels.rules import Extra

_BLUR = 2.0  # times n^(-1/7): the kernel's width, in standard errors
_DOUBT = 0.02  # the p-value below which thresholds start to move
_FURTHEST = 1.5  # the most that a prior is tilted, in its own standard deviations
_ROUGHLY = 0.01  # standard errors: near enough for the kernel's place
_FLAT = 1e-6  # a combination of the features with less than this share of the variance is dropped


def _features(prior: AutoPrior, units: Units) -> tuple[Floats, Floats, Floats]:
    """The features, each unit's shrinkage, and how far a tilt of its prior moves its mean."""
    (mean, spread, noise), lean = prior.moments(units), np.tanh(prior.leans(units))
    features = np.array([np.ones(len(units)), lean, lean**2, np.tanh((mean - units.cost) / spread)])
    shrinkage = noise**2 / (noise**2 + spread**2)
    return features, shrinkage, shrinkage * spread


@dataclass(frozen=True, eq=False)
class CheckedPolicy(PriorPolicy):
    """Each posterior mean is corrected by `moves` times its features."""

    moves: Floats = field(kw_only=True)
    prior: AutoPrior = field(kw_only=True)

    def _correction(self, units: Units) -> Extra:
        if not self.moves.any():
            return 0.0
        features, _, reach = _features(self.prior, units)
        return reach * np.clip(self.moves @ features, -_FURTHEST, _FURTHEST)

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.prior.thresholds(units, extra - self._correction(units))

    def surplus(self, units: Units) -> Floats:
        return super().surplus(units) + self._correction(units)

    def describe(self, labels: Labels) -> str:
        text = super().describe(labels)
        return (
            text.replace("the posterior", "the corrected posterior") if self.moves.any() else text
        )

    def findings(self, labels: Labels) -> dict[str, str]:
        verdict = "fault with the prior's thresholds"
        verdict = f"{verdict}, and moves them" if self.moves.any() else f"no {verdict}"
        return super().findings(labels) | {"Check": f"ASSURE finds {verdict}."}


class Checked(Bayes):
    """With `shared=` the prior reads other units' estimates, and there is no check."""

    def _policy(self, prior: AutoPrior, weights: Floats | None) -> Policy:  # type: ignore[override]
        problem, family = self.problem, self.problem.family
        units, views, n = problem.units, problem.views, len(problem.units)
        counted = np.ones(n) if weights is None else weights
        means = prior.posterior_mean(units)
        price = problem.constraint.prices(means - units.cost, None)
        thresholds = prior.thresholds(views, tiled(price, len(views)), _ROUGHLY)
        features, shrinkage, reach = _features(prior, views)
        bandwidth = _BLUR * counted.sum() ** (-1 / 7)
        errors, raised = (
            -family.smooth_summand(units.at_cost(cost), bandwidth)
            .over(len(views))
            .at(thresholds)[1]
            for cost in (means, means - reach[:n])
        )
        worth = counted * units.weight / units.weight.max() * problem.constraint.contested
        probes = features * shrinkage * tiled(worth, len(views))
        scores = (probes * errors).reshape(len(probes), -1, n).sum(axis=1)
        if (blocks := problem.constraint.blocks) is not None:
            scores = np.array([np.bincount(blocks, row) for row in scores])
        variances, axes = np.linalg.eigh(scores @ scores.T)
        kept = variances > _FLAT * variances[-1]
        axes = axes[:, kept] / np.sqrt(variances[kept])
        found, moves = scores.sum(axis=1) @ axes, np.zeros(len(features))
        statistic, count = float(found @ found), max(len(found), 1)
        if statistic > (bar := special.chdtri(count, _DOUBT)):
            response = axes.T @ (probes * (raised - errors)) @ features.T @ axes
            moves = (1 - bar / statistic) * axes @ np.linalg.lstsq(response, found)[0]
        return CheckedPolicy(family, prior=prior, moves=moves)

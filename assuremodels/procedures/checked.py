"""`auto`: a prior's thresholds, moved as far as ASSURE finds fault with them.

If the posterior means m are right, selecting at a cost of m pays nothing, at any threshold. So the
slope of ASSURE's summand at that cost estimates the error in m at the margin, whatever the means
are. The errors are regressed on a polynomial in each variable that the prior knows, and the worst
fault is mended, less the share of it that chance could explain.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

import numpy as np
from numpy.polynomial import chebyshev

from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import tiled
from assuremodels.priors import AutoPrior
from assuremodels.procedures.bayes import Bayes
from assuremodels.procedures.faults import Misfit, greater
from assuremodels.procedures.policy import Policy, PriorPolicy
from assuremodels.rules import Extra

_BLUR = 2.5  # times n^(-1/7): the kernel's width, in standard errors
_DOUBT = 0.02  # the p-value below which thresholds start to move, shared among the variables
_DEGREES = (2, 10)  # the least and the most: n^(1/5) between them
_ROUNDS = 4  # the most faults that are mended
_TILT = 0.1  # a step's prior standard deviation, which keeps it short where few units are marginal
_FURTHEST = 1.5  # the most that a prior is tilted, in its own standard deviations
_ROUGHLY = 0.01  # standard errors: near enough for the kernel's place
_REDRAWN = 60_000  # estimates, in all, for the errors' variance if the prior is right


class Standing:
    """Units under a prior: their `shrinkage`, and how far a tilt moves their means (`reach`)."""

    def __init__(self, prior: AutoPrior, units: Units) -> None:
        mean, spread, noise = prior.moments(units)
        self.shrinkage = noise**2 / (noise**2 + spread**2)
        self.reach = self.shrinkage * spread
        self._margin = np.tanh((mean - units.cost) / spread)
        self._units, self._variables = units, prior.variables

    def positions(self) -> Iterator[Floats]:
        """From -1 to 1: the prior mean against the cost, and then about each variable's rank."""
        yield self._margin
        for variable in self._variables:
            ranks = chebyshev.chebpts2(len(variable.knots))
            yield np.interp(variable.read(self._units), variable.knots, ranks)

    def features(self, count: int) -> Iterator[Floats]:
        """For each position, rows of so many Chebyshev polynomials in it."""
        for position in self.positions():
            yield np.asarray(chebyshev.chebvander(position, count - 1), float).T

    def correction(self, moves: Floats) -> Floats:
        """What these coefficients, a row for each position, add to the posterior means."""
        pairs = zip(self.positions(), moves, strict=True)
        tilt = sum(chebyshev.chebval(position, row) for position, row in pairs if row.any())
        return self.reach * np.clip(tilt, -_FURTHEST, _FURTHEST)


@dataclass(frozen=True, eq=False)
class CheckedPolicy(PriorPolicy):
    """Each posterior mean is corrected by `moves`, as `Standing` reads them."""

    moves: Floats = field(kw_only=True)
    prior: AutoPrior = field(kw_only=True)

    def _correction(self, units: Units) -> Extra:
        return Standing(self.prior, units).correction(self.moves) if self.moves.any() else 0.0

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        return self.prior.thresholds(units, extra - self._correction(units))

    def surplus(self, units: Units) -> Floats:
        return super().surplus(units) + self._correction(units)

    def describe(self, labels: Labels) -> str:
        corrected = "the corrected posterior" if self.moves.any() else "the posterior"
        return super().describe(labels).replace("the posterior", corrected, 1)

    def findings(self, labels: Labels) -> dict[str, str]:
        verdict = "fault with the prior's thresholds"
        verdict = f"{verdict}, and moves them" if self.moves.any() else f"no {verdict}"
        return super().findings(labels) | {"Check": f"ASSURE finds {verdict}."}


class Checked(Bayes):
    """With `shared=` the prior reads other units' estimates, and there is no check."""

    def _policy(self, prior: AutoPrior, weights: Floats | None) -> Policy:  # type: ignore[override]
        problem, means = self.problem, prior.posterior_mean(self.problem.units)
        counted = np.ones(len(means)) if weights is None else weights
        degree = int(np.clip(counted.sum() ** (1 / 5), *_DEGREES))
        moves = np.zeros((1 + len(prior.variables), 1 + degree))
        standing = Standing(prior, problem.views)
        for _ in range(_ROUNDS):
            if (mended := self._mended(prior, standing, means, counted, moves)) is None:
                break
            moves = mended
        return CheckedPolicy(problem.family, prior=prior, moves=moves)

    def _mended(
        self, prior: AutoPrior, standing: Standing, means: Floats, counted: Floats, moves: Floats
    ) -> Floats | None:
        """The `moves` after one more step of Newton's, if any fault is left."""
        problem, family, constraint = self.problem, self.problem.family, self.problem.constraint
        units, views, n = problem.units, problem.views, len(means)
        correction = standing.correction(moves)
        means = means + correction[:n]
        price = tiled(constraint.prices(means - units.cost, None), len(views))
        thresholds = prior.thresholds(views, price - correction, _ROUGHLY)
        worth = counted * units.weight / units.weight.max() * constraint.contested
        worth = standing.shrinkage * tiled(worth, len(views))

        def errors_at(some: Units, costs: Floats) -> Floats:
            summand = family.smooth_summand(some.at_cost(costs), _BLUR * counted.sum() ** (-1 / 7))
            return -worth * summand.over(len(views)).at(thresholds)[1]

        @cache
        def expected() -> list[Floats]:
            samples = _redrawn(prior, units)
            return [errors_at(some, prior.posterior_mean(some)) for some in samples]

        errors, level, misfits = errors_at(units, means), _DOUBT / len(moves), {}
        for j, features in enumerate(standing.features(moves.shape[1])):
            scores = _scores(features, errors, n, constraint.blocks)
            total, covariance = scores.sum(axis=1), scores @ scores.T
            if Misfit.of(total, covariance, level).share:
                # Where few units come near their thresholds, those seen understate the spread.
                others = (_scores(features, each, n, None) for each in expected())
                covariance = greater(covariance, np.mean([s @ s.T for s in others], axis=0))
                misfits[j] = Misfit.of(total, covariance, level)
        if not any(misfit.share for misfit in misfits.values()):
            return None
        share, axes, found = misfits[j := max(misfits, key=lambda j: misfits[j].share)]
        features = next(islice(standing.features(moves.shape[1]), j, None))
        raised = errors_at(units, means - standing.reach[:n])
        response = axes.T @ (features * (raised - errors)) @ features.T
        precision = response.T @ response + np.diag(1 + np.arange(len(features))) / _TILT**2
        step = share * np.linalg.solve(precision, found @ response)
        return moves + np.outer(np.arange(len(moves)) == j, step)


def _redrawn(prior: AutoPrior, units: Units) -> Iterator[Units]:
    """The units with estimates that are drawn from the prior, whatever the order of the rows."""
    rng, order = np.random.default_rng(0), units.known_order()
    distribution, scale = prior.distribution(units.take(order)), units.scale[order]
    for _ in range(int(np.clip(_REDRAWN // len(units), 2, 20))):
        y = np.empty(len(units))
        y[order] = prior.family.draw(rng, distribution.rvs(random_state=rng), scale)
        yield replace(units, y=y)


def _scores(features: Floats, errors: Floats, count: int, blocks: Ints | None) -> Floats:
    """The errors times each feature, summed over each of `count` units' views, or by block."""
    scores = (features * errors).reshape(len(features), -1, count).sum(axis=1)
    return scores if blocks is None else np.array([np.bincount(blocks, row) for row in scores])

"""`auto`: a prior's thresholds, moved as far as ASSURE finds fault with them.

If the posterior means m are right, selecting at a cost of m pays nothing, at any threshold. So the
slope of ASSURE's summand at that cost estimates the error in m at the margin, whatever the means
are. The errors are regressed on a polynomial in each variable that the prior knows, and the worst
fault is mended, less the share of it that chance could explain.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from assuremodels.constraints import Constraint
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import tiled
from assuremodels.priors import AutoPrior
from assuremodels.priors.peers import Peers
from assuremodels.procedures.choosing import Bayes
from assuremodels.procedures.policy import Policy, PriorPolicy
from assuremodels.procedures.problem import Problem
from assuremodels.rules import Extra

_BLUR = 2.5  # times n^(-1/7): the kernel's width, in standard errors
_DOUBT = 0.05  # the level of the tests, shared among the variables
_SLIGHT = 0.2  # the least share of a fault, beyond chance, that is worth mending
_DEGREES = (2, 10)  # the least and the most: n^(1/5) between them
_ROUNDS = 4  # the most faults that are mended
_TILT = 0.1  # a step's prior standard deviation, which keeps it short where few units are marginal
_FURTHEST = 1.5  # the most that a prior is tilted, in its own standard deviations
_ROUGHLY = 0.01  # standard errors: near enough for the kernel's place
_REDRAWN = 20_000  # estimates, in all, for the errors' variance if the prior is right
_FLAT = 1e-6  # an axis with less than this share of the greatest variance is dropped


class Standing:
    """Units under a prior: their `shrinkage`, and how far a tilt moves their means (`reach`)."""

    def __init__(self, prior: AutoPrior, units: Units) -> None:
        mean, spread, noise = prior.moments(units)
        self.shrinkage = noise**2 / (noise**2 + spread**2)
        self.reach = self.shrinkage * spread
        self._margin = np.tanh((mean - units.cost) / spread)
        self._units, self._variables = prior.read(units), prior.variables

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

    def conditions(self, labels: Labels) -> list[str]:
        mean = "corrected posterior mean" if self.moves.any() else "posterior mean"
        return [f"the {mean} is {'below' if self.family.below else 'above'} {labels.cost}"]

    def learned(self, labels: Labels) -> dict[str, str]:
        verdict = "fault with the prior's thresholds"
        verdict = f"{verdict}, and moves them" if self.moves.any() else f"no {verdict}"
        return super().learned(labels) | {"Check": f"ASSURE finds {verdict}."}


@dataclass(eq=False)
class Checked(Bayes):
    """`auto`'s prior, with its thresholds checked by ASSURE and moved where they are at fault.

    They are checked at the units' own costs or, given `limits`, at the prices that those set. With
    a common control the prior reads other units' estimates, and there is no check.
    """

    limits: Constraint | None = None

    @property
    def retuned(self) -> Callable[[Floats | None], Policy]:
        """What chooses the policy where a limit binds: the check, at the limits' prices."""
        return replace(self, limits=self.problem.constraint).choose

    def _fitted(self, weights: Floats | None) -> tuple[AutoPrior, Peers | None]:
        belief = self.problem.posterior_model(weights)
        return belief.prior, belief.peers

    def _policy(self, prior: AutoPrior, weights: Floats | None) -> Policy:  # type: ignore[override]
        problem = self.problem
        means = prior.posterior_mean(problem.units)
        counted = np.ones(len(means)) if weights is None else weights
        degree = int(np.clip(counted.sum() ** (1 / 5), *_DEGREES))
        moves = np.zeros((1 + len(prior.variables), 1 + degree))
        check = _Check(problem, self.limits, prior, means, counted)
        for _ in range(_ROUNDS):
            if not (step := check.step(moves)).any():
                break
            moves = moves + step
        return CheckedPolicy(problem.family, prior=prior, moves=moves)


def _whitening(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > _FLAT * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept])


def greater(first: Floats, second: Floats) -> Floats:
    """A covariance that is the greater of the two along each axis that they share."""
    whitening = _whitening(first + second)
    shares, turn = np.linalg.eigh(whitening.T @ first @ whitening)
    axes = (first + second) @ whitening @ turn
    return (axes * np.maximum(shares, 1 - shares)) @ axes.T


class Misfit(NamedTuple):
    """Scores `found` along `axes` of unit variance, and the `share` of them beyond chance."""

    share: float
    axes: Floats
    found: Floats

    @classmethod
    def of(cls, total: Floats, covariance: Floats, level: float) -> "Misfit":
        found = total @ (axes := _whitening(covariance))
        bar = special.chdtri(max(len(found), 1), level)
        return cls(1 - bar / max(found @ found, bar), axes, found)


class _Check:
    """The errors in a prior's posterior `means`, on a sample with the weights `counted`."""

    def __init__(
        self,
        problem: Problem,
        limits: Constraint | None,
        prior: AutoPrior,
        means: Floats,
        counted: Floats,
    ) -> None:
        self.problem, self.prior, self.means = problem, prior, means
        self.standing, units = Standing(prior, problem.views), problem.units
        self.limits, self.blocks = limits, problem.blocks if limits else units.noise.cluster
        worth = counted * units.weight / units.weight.max() * (limits.contested if limits else 1)
        self.worth = self.standing.shrinkage * tiled(worth, len(problem.views))
        self.bandwidth = _BLUR * counted.sum() ** (-1 / 7)
        self._expected: list[Floats] = []

    def _errors(self, units: Units, means: Floats, thresholds: Floats) -> Floats:
        summand = self.problem.family.smooth_summand(units.at_cost(means), self.bandwidth)
        return -self.worth * summand.over(len(thresholds)).at(thresholds)[1]

    def _misfit(self, features: Floats, errors: Floats, thresholds: Floats, level: float) -> Misfit:
        """Where few units come near their thresholds, the errors seen understate their spread."""
        units = self.problem.units
        scores = _scores(features, errors, len(units), self.blocks)
        total, covariance = scores.sum(axis=1), scores @ scores.T
        if (misfit := Misfit.of(total, covariance, level)).share < _SLIGHT:
            return misfit
        self._expected = self._expected or [
            self._errors(some, self.prior.posterior_mean(some), thresholds)
            for some in _redrawn(self.prior, units)
        ]
        others = (_scores(features, each, len(units), None) for each in self._expected)
        return Misfit.of(total, greater(covariance, np.mean([s @ s.T for s in others], 0)), level)

    def step(self, moves: Floats) -> Floats:
        """Newton's, damped, against the worst fault that is left after these `moves`."""
        units, views, standing = self.problem.units, self.problem.views, self.standing
        correction, step = standing.correction(moves), np.zeros(moves.shape)
        means = self.means + correction[: len(units)]
        price = (
            tiled(self.limits.prices(means - units.cost, None), len(views)) if self.limits else 0.0
        )
        thresholds = self.prior.thresholds(views, price - correction, _ROUGHLY)
        errors, (tests, count) = self._errors(units, means, thresholds), moves.shape
        misfits = [
            self._misfit(f, errors, thresholds, _DOUBT / tests) for f in standing.features(count)
        ]
        share, axes, found = misfits[j := int(np.argmax([misfit.share for misfit in misfits]))]
        if share >= _SLIGHT:
            features = next(islice(standing.features(count), j, None))
            raised = self._errors(units, means - standing.reach[: len(units)], thresholds)
            response = axes.T @ (features * (raised - errors)) @ features.T
            precision = response.T @ response + np.diag(1 + np.arange(count)) / _TILT**2
            step[j] = share * np.linalg.solve(precision, found @ response)
        return step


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

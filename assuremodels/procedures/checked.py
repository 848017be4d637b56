"""`auto`: a flexible prior's thresholds, tested by ASSURE and corrected where they are wrong.

If the posterior means m are right, selecting at a cost of m pays nothing, at any threshold. So
minus the slope of ASSURE's summand at that cost estimates the error in m at the threshold, whatever
the true means are. These errors are tested against a polynomial in each variable that the prior
uses. The posterior means then take a Newton step along the variable with the worst misfit, shrunk
by the share of it that chance could explain. See "The automatic rule" in docs/mathematics.md.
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

# These were set on simulated designs other than those that the benchmarks report.
# benchmarks/constants.py varies none of them.
# The kernel's width in standard errors, times n^(-1/7): the usual rate for a derivative.
_BANDWIDTH = 2.5
_LEVEL = 0.05  # of all the tests together, divided among the variables as Bonferroni's is
# The least `Misfit.share` that is acted on, so the chi-square must pass its critical value by a
# quarter. A move on weaker evidence would be small and mostly noise.
_LEAST_SHARE = 0.2
_DEGREES = (2, 10)  # the polynomials' least and greatest degree, between which it is n^(1/5)
_ROUNDS = 4  # the most Newton steps, each of which corrects along one variable
# The standard deviation of a ridge prior on a step's constant term, which keeps the step short
# where few units are near their thresholds. Higher terms are held tighter.
_STEP_SD = 0.1
_FURTHEST = 1.5  # prior standard deviations: the cap on a move, as polynomials swing at their ends
_TOLERANCE = 0.01  # standard errors: a threshold need only be precise enough to centre the kernel
_REDRAWN = 20_000  # estimates, over 2 to 20 samples: enough for the errors' variance under the null
_FLAT = 1e-6  # an axis with less than this share of the greatest variance is dropped as collinear


class CorrectionBasis:
    """The polynomials in which corrections to some units' posterior means are written.

    Attributes
    ----------
    shrinkage
        The weight of the prior mean in each unit's posterior mean, by a normal approximation.
    scale
        How far each posterior mean moves if the prior mean moves by one prior standard deviation.
    """

    def __init__(self, prior: AutoPrior, units: Units) -> None:
        """Read from `prior` what is needed to correct the posterior means of these `units`.

        That is how far each posterior mean follows its prior mean, and the variables on which a
        correction may depend: the prior mean's distance from the cost, and the prior's own.
        """
        mean, spread, noise = prior.moments(units)
        self.shrinkage = noise**2 / (noise**2 + spread**2)
        self.scale = self.shrinkage * spread
        self._margin = np.tanh((mean - units.cost) / spread)
        self._units, self._variables = prior.read(units), prior.variables

    def positions(self) -> Iterator[Floats]:
        """Each variable on which a correction to the posterior means may depend, in [-1, 1].

        That is the range of the Chebyshev polynomials in which corrections are written. The first
        variable is the prior mean's standardised distance from the cost. The others are roughly the
        ranks of the variables on which the prior depends.
        """
        yield self._margin
        for variable in self._variables:
            ranks = chebyshev.chebpts2(len(variable.knots))
            yield np.interp(variable.read(self._units), variable.knots, ranks)

    def features(self, count: int) -> Iterator[Floats]:
        """For each variable on which a correction may depend, its first `count` polynomials.

        They are Chebyshev's, as rows with a column for each unit. The errors in the posterior means
        are tested against them.
        """
        for position in self.positions():
            yield np.asarray(chebyshev.chebvander(position, count - 1), float).T

    def correction(self, moves: Floats) -> Floats:
        """What the coefficients `moves` add to each posterior mean, to correct a faulty prior.

        `moves` has a row of Chebyshev coefficients for each variable on which the correction
        depends. The polynomials sum to a move of the prior mean, in prior standard deviations,
        which is capped.
        """
        pairs = zip(self.positions(), moves, strict=True)
        move = sum(chebyshev.chebval(position, row) for position, row in pairs if row.any())
        return self.scale * np.clip(move, -_FURTHEST, _FURTHEST)


@dataclass(frozen=True, eq=False)
class CheckedPolicy(PriorPolicy):
    """The policy of `auto`: select where the corrected posterior mean pays the cost.

    `moves` holds the correction's coefficients, as `CorrectionBasis.correction` reads them. They
    are all zero if the check did not reject the prior.
    """

    moves: Floats = field(kw_only=True)
    prior: AutoPrior = field(kw_only=True)

    def _correction(self, units: Units) -> Extra:
        """What is added to each posterior mean to remove the errors that ASSURE's test found.

        It is 0 if the test did not reject the prior.
        """
        return (
            CorrectionBasis(self.prior, units).correction(self.moves) if self.moves.any() else 0.0
        )

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The estimate at which each posterior mean reaches its cost plus a limit's `extra`.

        The posterior means are first corrected for the misfit of the prior that ASSURE found.
        """
        return self.prior.thresholds(units, extra - self._correction(units))

    def surplus(self, units: Units) -> Floats:
        """Each unit's corrected posterior mean less its cost."""
        return super().surplus(units) + self._correction(units)

    def conditions(self, labels: Labels) -> list[str]:
        """The summary's clause, which says whether the posterior mean was corrected."""
        mean = "corrected posterior mean" if self.moves.any() else "posterior mean"
        return [f"the {mean} is {'below' if self.family.below else 'above'} {labels.cost}"]

    def learned(self, labels: Labels) -> dict[str, str]:
        """The summary's rows on the prior, and on whether the check moved its thresholds."""
        verdict = (
            "ASSURE finds fault with the prior's thresholds, and moves them."
            if self.moves.any()
            else "ASSURE finds no fault with the prior's thresholds."
        )
        return super().learned(labels) | {"Check": verdict}


@dataclass(eq=False)
class Checked(Bayes):
    """The procedure of `auto`: empirical Bayes, with the thresholds then checked by ASSURE.

    They are checked at the units' own costs or, given `limits`, at the costs as those raise them.
    With `shared=` the prior reads other units' estimates, and there is no check.
    """

    limits: Constraint | None = None

    @property
    def retuned(self) -> Callable[[Floats | None], Policy]:
        """The function that chooses the policy, from sample weights, where a limit binds.

        A limit raises the costs, and so moves the thresholds. The prior is then tested and
        corrected at those thresholds, since they are the ones that decide the selection.
        """
        return replace(self, limits=self.problem.constraint).choose

    def _fitted(self, weights: Floats | None) -> tuple[AutoPrior, Peers | None]:
        """The flexible prior of `auto` and, with `shared=`, its model of the noise in common.

        They come from the problem's cached fit to the sample with these `weights`, so that `fdr=`
        and welfare need not repeat that slow fit.
        """
        model = self.problem.posterior_model(weights)
        return model.prior, model.peers

    def _policy(self, prior: AutoPrior, weights: Floats | None) -> Policy:  # type: ignore[override]
        """The prior's policy, with its posterior means corrected where the data show them wrong.

        ASSURE's summands test the posterior means near the thresholds, on the sample with
        `weights`. Each rejection brings a Newton step in a polynomial correction, up to `_ROUNDS`
        steps.
        """
        problem = self.problem
        counted = np.ones(len(problem.units)) if weights is None else weights
        degree = int(np.clip(counted.sum() ** (1 / 5), *_DEGREES))
        moves = np.zeros((1 + len(prior.variables), 1 + degree))
        check = _Check(problem, self.limits, prior, counted)
        for _ in range(_ROUNDS):
            if not (step := check.step(moves)).any():
                break
            moves = moves + step
        return CheckedPolicy(problem.family, prior=prior, moves=moves)


def _whitening(covariance: Floats) -> Floats:
    """The matrix W for which W' covariance W is the identity, without axes of no variance.

    It turns correlated scores into uncorrelated ones of unit variance, as a chi-square test needs,
    even if some are collinear.
    """
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > _FLAT * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept])


def _greater(first: Floats, second: Floats) -> Floats:
    """A covariance matrix that is at least as great as both `first` and `second`.

    The two are diagonalised together, and the greater variance is kept along each axis. A test that
    uses it is conservative whichever of the two estimates is right.
    """
    whitening = _whitening(first + second)
    shares, rotation = np.linalg.eigh(whitening.T @ first @ whitening)
    axes = (first + second) @ whitening @ rotation
    return (axes * np.maximum(shares, 1 - shares)) @ axes.T


class Misfit(NamedTuple):
    """A chi-square test that some scores have a mean of zero.

    Attributes
    ----------
    share
        The share of the statistic that lies beyond its critical value: 0 if the test accepts.
    axes, standardised
        The whitening matrix, and the scores' totals along its axes, which have unit variance.
    """

    share: float
    axes: Floats
    standardised: Floats

    @classmethod
    def of(cls, total: Floats, covariance: Floats, level: float) -> "Misfit":
        """A chi-square test at `level` that some scores, whose sum is `total`, have mean zero.

        `covariance` is that of `total`. The result holds the share of the statistic that is beyond
        its critical value, by which a correction to the prior is scaled: 0 if the test accepts.
        """
        standardised = total @ (axes := _whitening(covariance))
        critical = special.chdtri(max(len(standardised), 1), level)
        return cls(1 - critical / max(standardised @ standardised, critical), axes, standardised)


class _Check:
    """Tests a prior's posterior means at the thresholds, and finds steps that correct them."""

    def __init__(
        self, problem: Problem, limits: Constraint | None, prior: AutoPrior, counted: Floats
    ) -> None:
        """Prepare to test whether `prior` gives the right posterior means near the thresholds.

        `counted` holds the sample weights. Each unit's error is also weighted by its welfare
        weight, and by its shrinkage: the weight of the prior in its posterior mean. With `limits`,
        the test is at the costs as they raise them, and ignores units that they take or exclude
        whatever the estimate (those not `contested`). Errors are summed within `blocks`, such as
        clusters.
        """
        self.problem, self.prior, self.means = problem, prior, prior.posterior_mean(problem.units)
        self.basis, units = CorrectionBasis(prior, problem.views), problem.units
        self.limits, self.blocks = limits, problem.blocks if limits else units.noise.cluster
        weight = counted * units.weight / units.weight.max() * (limits.contested if limits else 1)
        self.weight = self.basis.shrinkage * tiled(weight, len(problem.views))
        self.bandwidth = _BANDWIDTH * counted.sum() ** (-1 / 7)
        self._expected: list[Floats] = []  # errors on samples from the prior, drawn when needed

    def _errors(self, units: Units, means: Floats, thresholds: Floats) -> Floats:
        """Estimates of each true mean less its posterior mean in `means`, to test the prior.

        Each is minus the derivative, in the threshold, of ASSURE's estimate of the unit's payoff
        when the cost is its posterior mean, times its weight in the test. By Stein's identity it
        averages zero if the posterior means are right.
        """
        summand = self.problem.family.smooth_summand(units.at_cost(means), self.bandwidth)
        return -self.weight * summand.over(len(thresholds)).at(thresholds)[1]

    def _misfit(self, features: Floats, errors: Floats, thresholds: Floats, level: float) -> Misfit:
        """Test at `level` that the `errors` are uncorrelated with the rows of `features`.

        `errors` estimate each true mean less its posterior mean, near its threshold, so a rejection
        shows that the prior needs correcting. Where few units come near their thresholds, the
        errors seen understate their variance. So a rejection is tested again, with at least the
        variance on samples that are drawn from the prior.
        """
        units = self.problem.units
        scores = _scores(features, errors, len(units), self.blocks)
        total, covariance = scores.sum(axis=1), scores @ scores.T
        if (misfit := Misfit.of(total, covariance, level)).share < _LEAST_SHARE:
            return misfit
        self._expected = self._expected or [
            self._errors(some, self.prior.posterior_mean(some), thresholds)
            for some in _redrawn(self.prior, units)
        ]
        others = (_scores(features, each, len(units), None) for each in self._expected)
        return Misfit.of(total, _greater(covariance, np.mean([s @ s.T for s in others], 0)), level)

    def step(self, moves: Floats) -> Floats:
        """The next change in `moves`, the coefficients of a correction to the posterior means.

        `moves` has a row of polynomial coefficients for each variable. The errors that are left in
        the corrected means are tested against each variable, at the thresholds for the cost plus
        `price`, which is what any limits add. The change is a ridge-damped Newton step along the
        variable that fits worst, times the share of its chi-square that is beyond the critical
        value. It is all zeros if no test rejects clearly.
        """
        units, views, basis = self.problem.units, self.problem.views, self.basis
        correction, step = basis.correction(moves), np.zeros(moves.shape)
        means = self.means + correction[: len(units)]
        price = (
            tiled(self.limits.prices(means - units.cost, None), len(views)) if self.limits else 0.0
        )
        thresholds = self.prior.thresholds(views, price - correction, _TOLERANCE)
        errors, (tests, count) = self._errors(units, means, thresholds), moves.shape
        misfits = [
            self._misfit(f, errors, thresholds, _LEVEL / tests) for f in basis.features(count)
        ]
        share, axes, standardised = misfits[
            j := int(np.argmax([misfit.share for misfit in misfits]))
        ]
        if share >= _LEAST_SHARE:
            features = next(islice(basis.features(count), j, None))
            raised = self._errors(units, means - basis.scale[: len(units)], thresholds)
            # How the standardised scores respond to each coefficient, by a finite difference.
            response = axes.T @ (features * (raised - errors)) @ features.T
            precision = response.T @ response + np.diag(1 + np.arange(count)) / _STEP_SD**2
            step[j] = share * np.linalg.solve(precision, standardised @ response)
        return step


def _redrawn(prior: AutoPrior, units: Units) -> Iterator[Units]:
    """A few copies of the units, with estimates that are simulated from the prior.

    They show how the scores in the test of the posterior means would vary if the prior is right.
    The seed is fixed, and the draws do not depend on the order of the rows.
    """
    rng, order = np.random.default_rng(0), units.known_order()
    distribution, scale = prior.distribution(units.take(order)), units.scale[order]
    for _ in range(int(np.clip(_REDRAWN // len(units), 2, 20))):
        y = np.empty(len(units))
        y[order] = prior.family.draw(rng, distribution.rvs(random_state=rng), scale)
        yield replace(units, y=y)


def _scores(features: Floats, errors: Floats, count: int, blocks: Ints | None) -> Floats:
    """The independent terms of a score test: the `errors` times each row of `features`.

    Their cross products estimate the test's covariance, so dependent terms are summed first: over
    each of `count` units' *views* (its copies at other standard errors), and then within `blocks`,
    such as clusters, if given.
    """
    scores = (features * errors).reshape(len(features), -1, count).sum(axis=1)
    return scores if blocks is None else np.array([np.bincount(blocks, row) for row in scores])

"""What the other estimates in a unit's group say of its mean.

They share any effect of the group, and with `shared=` some noise too. Less the part that follows a
unit's own estimate, their weighted mean residual is independent of that unit's noise. Under a
normal working model it is `slope` times the unit's own true residual, plus an error.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from assuremodels._tools.pairs import pairs
from assuremodels.data import Floats, Units
from assuremodels.families import Family
from assuremodels.priors.base import LinearPrior, conjugate_of
from assuremodels.priors.outliers import without_far_estimates
from assuremodels.priors.weighted import WeightedRows, cross_products, solve

_MOST = 0.95  # of the means' variance that may be between groups, so that some is within


class Isolated(NamedTuple):
    """Units whose estimates and standard errors take in what their groups say.

    A unit's stated estimate has the covariance `own` with its new one. With the new one of each
    unit j in its group, itself included, it also has the sum of left x right[j] over `cross`.
    """

    units: Units
    gain: Floats  # the new estimate's derivative in the stated one
    own: Floats
    cross: list[tuple[Floats, Floats]]

    @classmethod
    def as_stated(cls, units: Units) -> "Isolated":
        """The units unchanged, with the covariances that a shared control gives their estimates.

        It serves rules that use the estimates as given, whose welfare estimate must still allow for
        the noise that a group has in common.
        """
        shared, ones = units.noise.common**2, np.ones(len(units))
        return cls(units, ones, units.stated**2 - shared, [(shared * ones, ones)])


class _Evidence(NamedTuple):
    """What the other estimates in each unit's group say, apart from the unit's own noise.

    `weight` is the unit's precision within its group, and `others` is W, the total of the others'.
    `total` is W times their weighted mean residual, less its regression on the unit's own. That
    mean is `slope` times the unit's true residual, plus an error of variance `variance` / W.
    """

    weight: Floats
    others: Floats  # W
    total: Floats
    slope: Floats
    variance: Floats
    follows: Floats  # the regression of the others' noise on the unit's own


@dataclass(frozen=True, eq=False)
class Peers:
    """A normal working model of groups, by which a unit learns from the others in its own.

    `pilot` is a linear prior for each unit, and `common` is the share of its variance that is
    between groups.
    """

    pilot: LinearPrior
    common: float

    @classmethod
    def fit(cls, pilot: LinearPrior, units: Units, weights: Floats | None) -> "Peers":
        """Estimate the share of variance between groups, from products of residuals within them.

        That share sets how much a unit can learn from the others in its group. `pilot` is a
        preliminary prior, from which the residuals are taken. One standard error is taken off, so
        that chance alone seldom gives a positive share.
        """
        share, error = _group_share(pilot, units, weights)
        return cls(pilot, float(np.clip(share - error, 0.0, _MOST)))

    def unknown(self, units: Units) -> Floats:
        """The variance that `isolate` leaves out of each posterior, which is large with few groups.

        Posteriors are widened by it, so that they are not overconfident where a group's estimates
        have noise in common. (`isolate` removes that noise as if the model of groups were known.)
        It has two sources. The prior's fitted mean has taken in some of the groups' shared noise.
        And the share of variance between groups may be a standard error above its estimate, whereas
        `common` is a standard error below.
        """
        group, (_, noise, spread) = units.group, _moments(self.pilot, units)
        followed = replace(units, x=np.c_[units.x, np.log(units.scale)])
        shared, basis = units.noise.common, WeightedRows.of(followed, None).basis
        hat = solve(cross_products(basis, 1 / (noise + spread)), basis)
        totals = np.array([np.bincount(group, row * shared / (noise + spread)) for row in basis])
        in_mean = np.einsum("jn,jn->n", hat, totals @ totals.T @ hat)
        share, error = _group_share(self.pilot, units, None)
        ignored = spread * np.clip(share + error - self.common, 0, 1)
        ignored *= shared**2 / (shared**2 + ignored + np.finfo(float).tiny)
        # What the group's mean estimate leaves unsettled of a move in all of its means.
        together = noise + (np.bincount(group)[group] - 1) * shared**2
        return np.minimum(in_mean + ignored, shared**2) * (together / (together + spread)) ** 2

    def _evidence(self, units: Units) -> _Evidence:
        """For each unit, the weighted residuals of the rest of its group, and their precision.

        `forecast` and `isolate` both use this to learn about a unit from its group. Residuals are
        from the preliminary prior, and the part that follows the unit's own noise is taken out.
        """
        group, (residual, noise, spread) = units.group, _moments(self.pilot, units)
        shared = units.noise.common**2
        weight, follows = 1 / (noise - shared + spread * (1 - self.common)), shared / noise
        others = np.maximum(np.bincount(group, weight)[group] - weight, 0.0)
        total = (
            np.bincount(group, weight * residual)[group] - (weight + follows * others) * residual
        )
        rest = shared * (1 - follows) + spread * self.common * (1 - self.common)
        return _Evidence(weight, others, total, self.common - follows, 1 + others * rest, follows)

    def forecast(self, units: Units) -> Floats:
        """Each true mean's expected distance from its prior mean, given the rest of its group.

        It is independent of the unit's own noise, so a rule may use it as a covariate.
        """
        spread, (_, others, total, slope, variance, _) = (
            _moments(self.pilot, units)[2],
            self._evidence(units),
        )
        return spread * slope * total / (variance + others * slope**2 * spread)

    def isolate(self, units: Units) -> Isolated:
        """Each true mean's generalised least-squares estimate from all of its group's estimates.

        Priors assume independent noise, so they are fitted and applied to these estimates. The
        *pilot* is a preliminary conjugate prior. The group's other means are taken as draws from
        the pilot prior. This removes what the group shows of a shared control's noise.
        """
        weight, others, total, slope, variance, follows = self._evidence(units)
        mean, noise = self.pilot.mean(units), units.scale**2
        joint = 1 / (1 / noise + slope**2 * others / variance)
        by_all = joint * slope / variance
        y = mean + joint / noise * (units.y - mean) + by_all * total
        by_own = joint / noise - by_all * (weight + follows * others)
        shared, own = follows * noise, units.stated**2 - follows * noise
        cross = [(shared, by_own + by_all * (others + weight)), (weight * own, by_all)]
        seen = units.taken_as_known(y=y, scale=np.sqrt(joint))
        return Isolated(seen, by_own + by_all * weight, by_own * own, cross)


def _group_share(pilot: LinearPrior, units: Units, weights: Floats | None) -> tuple[float, float]:
    """The share of the means' variance that a group has in common, and its standard error.

    This intraclass correlation sets how much a unit can learn from its group. It is estimated from
    products of residuals about the preliminary prior `pilot`, less what shared noise explains.
    """
    group, (residual, noise, spread) = units.group, _moments(pilot, units)
    weight = (1.0 if weights is None else np.sqrt(weights)) / (noise + spread)

    if (mass := pairs(group, weight * spread)) <= 0:
        return 0.0, 0.0
    weight = weight * np.sqrt(spread)
    excess = pairs(group, weight * residual) - pairs(group, weight * units.noise.common)
    return excess / mass, np.sqrt(2 * max(pairs(group, weight**2 * (noise + spread)), 0.0)) / mass


def peers_of(family: Family, units: Units, weights: Floats | None) -> Peers:
    """Fit the model by which each unit learns from the other estimates in its group.

    It takes true means as normal with a common effect for each group, about a conjugate prior that
    is fitted without gross outliers.
    """
    kept, kind = without_far_estimates(family, units, weights), conjugate_of(family)
    return Peers.fit(kind.fit(family, units, kept, **kind.presets.get("stable", {})), units, kept)


def _moments(prior: LinearPrior, units: Units) -> tuple[Floats, Floats, Floats]:
    """Each estimate's residual under `prior`, the variance of its noise, and its true mean's.

    The model of groups is built on these three. They are on the estimates' scale, so that counts
    and normal estimates are treated alike.
    """
    family, reliability = prior.family, prior.reliability(units)
    total = (prior.marginal_sd(units) / family.exposure(units.scale)) ** 2
    residual = family.estimate(units) - prior.mean(units)
    return residual, total * np.maximum(1 - reliability, 1e-12), total * reliability

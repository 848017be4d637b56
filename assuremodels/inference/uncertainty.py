"""The error in an estimate of welfare, or in the difference between two, for these very units."""

from functools import cached_property

import numpy as np
from scipy import special

from assuremodels._tools import arguments
from assuremodels.data import Floats, Ints, Units
from assuremodels.inference.assessment import Assessor

# The shares of the noise's own variance and of the prior's error that are added. Both were set on
# simulated worlds drawn at random: see benchmarks/constants.py.
NOISE, PRIOR = 0.25, 2.0
_CROWDING = 0.3  # how soon a cluster's further units stop adding to what it says of the correlation


def pairs(codes: Ints, values: Floats) -> float:
    """The sum of products over all pairs of units with the same code."""
    return float(np.sum(np.bincount(codes, values) ** 2) - values @ values)


def critical(units: Units, alpha: float) -> float:
    """The multiple of a standard error in a two-sided interval: Student's, with `cluster=`."""
    arguments.level(alpha)
    freedom = np.inf if units.cluster is None else units.cluster.max()
    return -float(special.stdtrit(freedom, alpha / 2))


class Uncertainty:
    """Its methods take `parts`, which for a gain are the differences between two selections'.

    Those are three rows: each unit's decision, its estimated payoff, and its chance of selection
    under the correction's kernel.
    """

    def __init__(self, assessor: Assessor) -> None:
        self.assessor, self.units, self.share = assessor, assessor.units, assessor.scorer.share
        self.noise = np.sqrt(assessor.family.error_variance(assessor.mean, self.units.scale))
        self._total = assessor.spread**2 + assessor.noise**2

    def corrections(self, parts: Floats) -> Floats:
        """What each unit's estimated payoff adds to the posterior's figure."""
        return parts[1] - self.assessor.surplus * parts[0]

    def by_unit(self, parts: Floats) -> Floats:
        """Each unit's own part in the variance: its correction's, and its unknown mean's."""
        unknown = self.assessor.variance + NOISE * self.noise**2
        return self.share**2 * (self.corrections(parts) ** 2 + parts[0] ** 2 * unknown)

    def se(self, parts: Floats) -> float:
        """The standard error."""
        variance = self.by_unit(parts).sum() + self._together(parts)
        return float(np.sqrt(variance + PRIOR * self._in_prior(parts[0] - parts[2])))

    def _in_prior(self, uncorrected: Floats) -> float:
        """The variance from errors in a normal prior's mean and variance, by the delta method."""
        assessor, total = self.assessor, self._total
        moved = self.share * uncorrected * assessor.noise**2 / total
        relative = np.median(total) / total
        by_spread = moved @ ((assessor.sees - assessor.centre) * relative)
        by_centre = moved.sum() ** 2 / np.sum(1 / total)
        return float(by_centre + 2 * by_spread**2 / (relative @ relative))

    def _together(self, parts: Floats) -> float:
        """The covariances between units."""
        assessor, units, amounts = self.assessor, self.units, self.share * parts[0]
        corrections, rivals = (
            self.share * self.corrections(parts),
            assessor.scorer.problem.constraint.rivals,
        )
        variance = assessor.family.shared_error(units, amounts) ** 2
        variance += 0.0 if rivals is None else pairs(rivals, corrections)
        if "shared" in units.extras:
            variance += max(pairs(units.extras["by"], amounts * units.extras["shared"]), 0.0)
        if units.cluster is not None:
            # A shock moves the selected units' estimates, and its square the curse that is removed.
            curse = amounts * assessor.scorer.payoffs - self.share * parts[1]
            level, bend = (max(pairs(units.cluster, v), 0.0) for v in (amounts * self.noise, curse))
            variance += self._correlation * level + 2 * self._correlation**2 * bend
        return variance

    @cached_property
    def _correlation(self) -> float:
        """Of the noise within clusters, if all that their estimates have in common is noise."""
        assessor, codes, width = self.assessor, self.units.cluster, np.sqrt(self._total)
        assert codes is not None
        residuals = (assessor.family.unbiased(self.units) - assessor.centre) / width
        loading = assessor.noise / width
        mass = np.bincount(codes, loading**2)[codes]
        weight = loading / np.sqrt(mass * (1 + _CROWDING * mass))
        found, most = (pairs(codes, weight * v) for v in (residuals - residuals.mean(), loading))
        return float(np.clip(found / most * (1 + 1 / codes.max()), 0, 1)) if most > 1e-9 else 0.0

"""The paper's estimate of a fit's welfare, and means over the units."""

from functools import cached_property

import numpy as np

from assuremodels.data import Bools, Floats
from assuremodels.families import Summand
from assuremodels.inference.clusters import Clusters, critical
from assuremodels.procedures import Problem, Selection


class UnitAverages:
    """Means over a problem's units under the welfare weights, and their sampling variances.

    Attributes
    ----------
    share
        Each unit's share of the welfare weights.
    clusters, freedom
        The blocks of units that stay together, if any, and the degrees of freedom that they leave.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.family, self.units = problem, problem.family, problem.units
        self.share, codes = self.units.weight / self.units.weight.sum(), problem.blocks
        apart = not self.units.noise.correlated
        self.clusters = None if codes is None else Clusters(codes, self.share, apart)
        self.freedom = self.clusters.freedom if self.clusters else np.inf

    @cached_property
    def payoffs(self) -> Floats:
        """The unbiased estimate of each unit's payoff."""
        return self.family.sign * (self.family.unbiased(self.units) - self.units.cost)

    @cached_property
    def loudness(self) -> Floats:
        """What each unit's noise is worth."""
        return self.share * self.family.error(self.units)

    def possible(self, selected: Bools | Floats) -> tuple[float, float]:
        """The least and the most that a selection can pay, whatever the means are."""
        family, share = self.family, self.mean(selected)
        means = np.multiply(family.mean_range, share) if share else np.zeros(2)
        lo, hi = np.sort(family.sign * (means - self.mean(self.units.cost * selected)))
        return float(lo) + 0.0, float(hi) + 0.0

    def mean(self, values: Floats | Bools | float) -> float:
        """The mean, under the welfare weights."""
        return float(np.sum(self.share * values))

    def deviations(self, values: Floats) -> Floats:
        """Independent pieces, one for each unit or cluster, whose squares sum to its variance."""
        pieces = self.share * (values - self.mean(values))
        return self.clusters.totals(pieces) if self.clusters else pieces

    def variance(self, values: Floats) -> float:
        """The variance of the mean. Unweighted, it is the paper's: divisor n, over n."""
        return float(np.sum(self.deviations(values) ** 2))

    def critical(self, alpha: float) -> float:
        """The multiple of such a standard error in an interval: Student's, with clusters."""
        return critical(self.freedom, alpha)


class PaperEstimator(UnitAverages):
    """The paper's estimate (2.6) of a selection's welfare, which makes no allowance for tuning."""

    def __init__(self, problem: Problem, bandwidth: float | None = None) -> None:
        super().__init__(problem)
        self._summand = self.family.scoring_summand(self.units, bandwidth)

    def summands(self, fit: Selection) -> Floats:
        """Each unit's term: (2.5), or (4.1) for counts.

        Where units compete within groups, it is taken at the threshold that a unit's rivals set.
        """
        thresholds = fit.hurdles if self.problem.constraint.relative else fit.by_view
        above = summed(self._summand, fit, thresholds)
        return other_side(fit, self.family.sign * self.payoffs, above) * self.family.sign

    def estimate(self, fit: Selection) -> tuple[float, float]:
        """The mean of the summands, and its standard error."""
        summands = self.summands(fit)
        return self.mean(summands), self.variance(summands) ** 0.5


def summed(summand: Summand, fit: Selection, thresholds: Floats) -> Floats:
    """Each unit's summand for being above its threshold. Robbins's rule needs no thresholds."""
    if fit.above_one_less is None:
        return summand.by_unit(thresholds, len(fit.selected))
    above = fit.selected != fit.policy.family.below
    return summand.rise[0] * fit.above_one_less + summand.rise[1] * above


def other_side(fit: Selection, whole: Floats | float, above: Floats) -> Floats:
    """The rest of the `whole` for the units that are selected below their thresholds."""
    below = fit.policy.family.below ^ (False if fit.flipped is None else fit.flipped)
    return np.where(below, whole - above, above)

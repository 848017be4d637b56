"""Variances from clusters that may differ greatly in size.

Both corrections are Bell and McCaffrey's (2002), for the case in which they matter most: each
cluster's errors move as one. For equal clusters they are G / (G - 1), and G - 1 degrees of freedom.
"""

from functools import cached_property

import numpy as np
from scipy import special

from assuremodels._tools import arguments
from assuremodels.data import Bools, Floats, Ints
from assuremodels.families import Summand
from assuremodels.procedures import Problem, Selection


class Clusters:
    """Groups of units, given each unit's cluster and share of the welfare weights.

    They are `apart` if their units' noise is independent, and only their decisions are linked.

    Attributes
    ----------
    shares
        Each cluster's share.
    freedom
        Satterthwaite's degrees of freedom. A cluster that holds most of the weight leaves about 1.
    """

    def __init__(self, codes: Ints, share: Floats, apart: bool = False) -> None:
        self.codes, self.shares, self.apart = codes, np.bincount(codes, share), apart
        h = self.shares
        # A large cluster pulls the mean towards itself, which leaves this much of its variance.
        left = np.maximum(1 - 2 * h + h @ h, np.finfo(float).eps)
        self._widening = left**-0.5
        # The squared covariances of the widened totals sum to `squares`.
        if apart:
            h = np.sqrt(np.bincount(codes, share**2))
            squares = np.sum(h**4)
        else:
            own, centred = h**2 / left, h @ h / 2 - h
            squares = 2 * own.sum() * (own @ centred**2) + 2 * (own @ centred) ** 2
            squares += np.sum(h**4 - (2 * own * centred) ** 2)
        freedom = np.round((h @ h) ** 2 / (squares or np.inf), 6)
        self.freedom = float(np.clip(freedom, 1, len(h) - 1))

    def __len__(self) -> int:
        return len(self.shares)

    def totals(self, pieces: Floats) -> Floats:
        """The sum of each cluster's deviations from the mean, widened for its part in that mean."""
        return np.bincount(self.codes, pieces) * self._widening


def critical(freedom: float, alpha: float) -> float:
    """The multiple of a standard error in a two-sided interval. `freedom` may be infinite."""
    arguments.level(alpha)
    return -float(special.stdtrit(freedom, alpha / 2))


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
    def weighted_errors(self) -> Floats:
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
        thresholds = fit.effective_thresholds if self.problem.constraint.relative else fit.by_view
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

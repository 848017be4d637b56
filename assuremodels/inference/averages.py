"""Weighted means over the units with their sampling variances, and the paper's estimate (2.6).

Where units are clustered, the variance has Bell and McCaffrey's (2002) corrections, for the case in
which they matter most: each cluster's errors move as one. For G equal clusters they are the usual
factor G / (G - 1), and G - 1 degrees of freedom.
"""

from functools import cached_property

import numpy as np
from scipy import special

from assuremodels._tools import arguments
from assuremodels.data import Bools, Floats, Ints
from assuremodels.families import Summand
from assuremodels.procedures import Problem, Selection


class Clusters:
    """Bell and McCaffrey's small-sample corrections for the variance of a clustered mean.

    `codes` gives each unit's cluster, and `share` its share of the welfare weights. Clusters are
    `apart` if their units' noise is independent, and only their decisions are linked.

    Attributes
    ----------
    shares
        Each cluster's share of the weights.
    freedom
        Satterthwaite's degrees of freedom. A cluster that holds most of the weight leaves about 1.
    """

    def __init__(self, codes: Ints, share: Floats, apart: bool = False) -> None:
        """Work out the factor that unbiases each cluster's total, and the degrees of freedom.

        They keep intervals for a weighted mean honest when clusters are few or unequal. `codes`
        gives each unit's cluster, and `share` its share of the weights. `apart` says that the noise
        is independent within clusters, and only the decisions are linked.
        """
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
        """Each cluster's sum of the units' weighted deviations from the mean, `pieces`.

        Each sum is scaled up for the cluster's own part in that mean, so that their squares add to
        the mean's variance without bias.
        """
        return np.bincount(self.codes, pieces) * self._widening


def critical(freedom: float, alpha: float) -> float:
    """The number of standard errors on each side of a 1 - `alpha` interval.

    It is Student's quantile on `freedom` degrees of freedom, or the normal's if those are infinite.
    """
    return -float(special.stdtrit(freedom, arguments.level(alpha) / 2))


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
        """Find each unit's share of the welfare weights, and any clusters of dependent units.

        Every mean over `problem`'s units, and its standard error, is then taken with these.
        """
        self.problem, self.family, self.units = problem, problem.family, problem.units
        self.share = self.units.weight / self.units.weight.sum()
        codes, apart = problem.blocks, not self.units.noise.correlated
        self.clusters = None if codes is None else Clusters(codes, self.share, apart)
        self.freedom = self.clusters.freedom if self.clusters else np.inf

    @cached_property
    def payoffs(self) -> Floats:
        """The unbiased estimate of what each unit pays if selected: Y - K, or K - Y below."""
        return self.family.sign * (self.family.unbiased(self.units) - self.units.cost)

    @cached_property
    def weighted_errors(self) -> Floats:
        """Each unit's standard error times its share of the weights: its noise in a mean."""
        return self.share * self.family.error(self.units)

    def possible(self, selected: Bools | Floats) -> tuple[float, float]:
        """The least and the most welfare that a selection can have, whatever the true means.

        The bounds come from the family's range of means, such as 0 to 1 for binomial counts.
        Estimates and intervals are clipped to them.
        """
        family, share = self.family, self.mean(selected)
        means = np.multiply(family.mean_range, share) if share else np.zeros(2)
        lo, hi = np.sort(family.sign * (means - self.mean(self.units.cost * selected)))
        return float(lo) + 0.0, float(hi) + 0.0

    def mean(self, values: Floats | Bools | float) -> float:
        """The mean of `values` over the units, under the welfare weights."""
        return float(np.sum(self.share * values))

    def deviations(self, values: Floats) -> Floats:
        """The independent terms, by unit or by cluster, of the error in the mean of `values`.

        Their squares sum to that mean's variance.
        """
        pieces = self.share * (values - self.mean(values))
        return self.clusters.totals(pieces) if self.clusters else pieces

    def variance(self, values: Floats) -> float:
        """The sampling variance of the weighted mean of `values`, clustered if the units are.

        Without weights or clusters it is the paper's: the variance with divisor n, over n.
        """
        return float(np.sum(self.deviations(values) ** 2))


class PaperEstimator(UnitAverages):
    """The paper's estimate (2.6) of a selection's welfare, which makes no allowance for tuning."""

    def __init__(self, problem: Problem, bandwidth: float | None = None) -> None:
        """Build the units' summands once, at this `bandwidth`, to score any selection of them."""
        super().__init__(problem)
        self._summand = self.family.scoring_summand(self.units, bandwidth)

    def summands(self, selection: Selection) -> Floats:
        """Each unit's term in the estimate of welfare: (2.5), or (4.1) for counts.

        Where units compete within groups, it is taken at the threshold that the rest of the unit's
        group sets.
        """
        thresholds = (
            selection.effective_thresholds
            if self.problem.constraint.relative
            else selection.by_view
        )
        sign = self.family.sign
        return sign * summands_at(self._summand, selection, thresholds, sign * self.payoffs)

    def estimate(self, selection: Selection) -> tuple[float, float]:
        """The selection's estimated welfare (2.6), which is its mean summand, and its error."""
        summands = self.summands(selection)
        return self.mean(summands), self.variance(summands) ** 0.5


def summands_at(
    summand: Summand, selection: Selection, thresholds: Floats, always: Floats | float
) -> Floats:
    """Each unit's `summand` at its threshold, for the side of it on which the unit is selected.

    These are the terms of an estimate of welfare. A summand estimates a quantity times the
    indicator of being above the threshold. For a unit that is selected below, it is subtracted from
    `always`: its value if the unit were always above. Robbins's rule has no thresholds, and is
    scored by (4.1) from its decisions at two counts.

    Shared noise can reverse a unit's side, which `flipped` marks.
    """
    below = selection.policy.family.below
    if selection.above_one_less is None:
        above = summand.by_unit(thresholds, len(selection.selected))
    else:
        above = summand.rise[0] * selection.above_one_less + summand.rise[1] * (
            selection.selected != below
        )
    return np.where(
        below ^ (False if selection.flipped is None else selection.flipped), always - above, above
    )

"""ASSURE's estimate of a fit's welfare, and the noise in it."""

from functools import cached_property

import numpy as np

from assuremodels.data import Bools, Floats, Units
from assuremodels.families import Summand, first_view
from assuremodels.inference.clusters import Clusters, critical
from assuremodels.inference.implied import ImpliedNoise, Selection
from assuremodels.priors.base import LinearPrior
from assuremodels.procedures import Fit, Problem

# A conjugate prior understates how far from the cost a marginal unit's mean is when the means fall
# in separate groups. This multiple of its posterior variance covers that.
_UNCERTAINTY = 2.0


class Scorer:
    """Weighted means of summands over a problem's units, and their standard errors.

    If `binds`, units are scored at their bars and at the constraint's price, and the price of the
    units actually selected is added back. That part is known, so the estimate is far less noisy.

    With `paper`, the summands are the family's own, even where they have a bias.
    """

    def __init__(
        self, problem: Problem, binds: bool, bandwidth: float | None = None, paper: bool = False
    ) -> None:
        self.problem, self.family, self.units = problem, problem.family, problem.units
        self.binds, self.bandwidth = binds, bandwidth
        self._at_bars = binds or problem.constraint.relative  # or a unit would set its own
        self.share = self.units.weight / self.units.weight.sum()
        self._completed = bool(self.family.caveat) and not paper
        codes = problem.constraint.blocks
        apart = self.units.cluster is None and "shared" not in self.units.extras
        self.clusters = None if codes is None else Clusters(codes, self.share, apart)

    @cached_property
    def _plain(self) -> tuple[LinearPrior, Units]:
        """The conjugate prior without covariates, so that all models of these rows share it."""
        units = self.units.without_covariates()
        return self.problem.conjugate(units), units

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Each unit's mean and variance under the conjugate prior, with the covariates."""
        prior = self.problem.conjugate(self.units)
        spread = prior.marginal_sd(self.units) / self.family.exposure(self.units.scale)
        return prior.mean(self.units), prior.reliability(self.units) * spread**2

    @cached_property
    def price(self) -> Floats:
        """What the constraint adds to each unit's cost."""
        if not self.binds:
            return np.zeros(len(self.units))
        return self.problem.constraint.prices(self.problem.surplus(*self._plain), None)

    @cached_property
    def priced(self) -> Units:
        """The units at the cost at which they are scored."""
        return self.units.at_cost(self.units.cost + self.price)

    @cached_property
    def _summand(self) -> Summand:
        return self.family.scoring_summand(self.priced, self.bandwidth)

    @cached_property
    def payoffs(self) -> Floats:
        """The unbiased estimate of each unit's payoff, at that cost."""
        return self.family.sign * (self.family.unbiased(self.priced) - self.priced.cost)

    @cached_property
    def loudness(self) -> Floats:
        """What each unit's noise is worth."""
        return self.share * self.family.error(self.units)

    def thresholds(self, fit: Fit) -> Floats:
        """The thresholds, by view, at which a fit is scored."""
        return fit.bars if self._at_bars and fit.bars is not None else fit.by_view

    def summands(self, fit: Fit) -> Floats:
        """The part of each unit's payoff that must be estimated: (2.5) or (4.1)."""
        if fit.above_one_less is None:
            summands = self.summands_at(self.thresholds(fit))
            if fit.flipped is None:
                return summands
            return np.where(fit.flipped, self.payoffs - summands, summands)
        rise, above = self._summand.rise, fit.selected != self.family.below
        return self.family.sided(self.priced, rise[0] * fit.above_one_less + rise[1] * above)

    def summands_at(self, thresholds: Floats) -> Floats:
        """The same for a threshold rule."""
        above = self._summand.by_unit(thresholds, len(self.units))
        if self._completed:
            above += self.family.completion(self.priced, thresholds, *self._moments)
        return self.family.sided(self.priced, above)

    def estimate(self, fit: Fit) -> tuple[float, float]:
        """The mean of the summands, and its standard error."""
        summands = self.summands(fit)
        return self.mean(summands), self.variance(summands) ** 0.5

    def selection(self, fit: Fit) -> Selection:
        """A fit as `implied` reads it. A count rule's edges stand for any thresholds."""
        thresholds = first_view(self.thresholds(fit), len(self.units))
        if fit.above_one_less is not None:
            edge = fit.above_one_less != (fit.selected != self.family.below)
            thresholds = np.where(edge, self.units.y - 0.5, np.inf)
        return Selection(fit.selected.astype(float), thresholds)

    @cached_property
    def implied(self) -> ImpliedNoise:
        """The variances that the noise model implies."""
        return ImpliedNoise(*self._plain, self.share)

    def doubt(self, first: Selection, second: Selection) -> float:
        """How far bias, or an error common to all units, may move the gap between two estimates."""
        if not self._completed:
            amounts = self.share * (first.selected - second.selected)
            common = self.problem.constraint.common_error(amounts)
            return float(np.hypot(self.family.shared_error(self.units, amounts), common))
        family, ends = self.family, (first.thresholds, second.thresholds)
        sizes = (family.doubt(self.priced, end, *self._moments) for end in ends)
        return self.mean(np.hypot(*sizes) * (np.ceil(ends[0]) != np.ceil(ends[1])))

    def possible(self, selected: Bools | Floats) -> tuple[float, float]:
        """The least and the most that a selection can pay, whatever the means are."""
        family, share = self.family, self.mean(selected)
        means = np.multiply(family.mean_range, share) if share else np.zeros(2)
        lo, hi = np.sort(family.sign * (means - self.mean(self.units.cost * selected)))
        return float(lo) + 0.0, float(hi) + 0.0

    def known(self, selected: Bools | Floats) -> float:
        """The part of welfare that need not be estimated."""
        return self.family.sign * self.mean(self.price * selected)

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

    def luck(self, difference: Floats) -> float:
        """The variance of what a few units really pay, which no smooth estimate can follow.

        It matters where two rules differ on a handful of units.
        """
        surplus = self.implied.mean - self.priced.cost
        unknown = np.sum((self.share * difference) ** 2 * self.implied.spread)
        return self.variance(surplus * difference) + _UNCERTAINTY * float(unknown)

    def critical(self, alpha: float) -> float:
        """The multiple of a standard error in a two-sided interval: Student's, with clusters."""
        return critical(self.clusters, alpha)

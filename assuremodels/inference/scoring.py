"""ASSURE's estimate of a decision's welfare, and the noise in it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from assuremodels.families.terms import Terms
from assuremodels.priors.base import Prior
from assuremodels.procedures.base import Problem
from assuremodels.procedures.policy import Decision
from assuremodels.units import Bools, Floats, Units

# A conjugate prior understates how far from the cost a marginal unit's mean is when the means fall
# in separate groups. This multiple of its posterior variance covers that.
_UNCERTAINTY = 2.0


class Scorer:
    """Weighted means of summands over a problem's units, and their standard errors.

    If `limited`, units are scored at the limit's price and the price of the units actually
    selected is added back. That part is known exactly, so the estimate is far less noisy.
    """

    def __init__(
        self, problem: Problem, limited: bool = False, bandwidth: float | None = None
    ) -> None:
        self.problem, self.units = problem, problem.units
        self.limited, self.bandwidth = limited, bandwidth
        self.share = self.units.weight / self.units.weight.sum()
        self.clusters = 0 if self.units.cluster is None else int(self.units.cluster.max()) + 1

    @cached_property
    def _plain(self) -> tuple[Prior, Units]:
        """The conjugate prior without covariates, so that all models of these rows share it."""
        units = replace(self.units, x=np.ones((len(self.units), 1)))
        return self.problem.conjugate(None, units), units

    @cached_property
    def price(self) -> Floats:
        """What the limit adds to each unit's cost."""
        if not self.limited:
            return np.zeros(len(self.units))
        return self.problem.price(self._plain[0], None, self._plain[1])

    @cached_property
    def priced(self) -> Units:
        """The units at the cost at which they are scored."""
        return self.units.at_cost(self.units.cost + self.price)

    @cached_property
    def _terms(self) -> Terms:
        return self.problem.family.terms(self.priced, self.bandwidth)

    @cached_property
    def payoffs(self) -> Floats:
        """The unbiased estimate of each unit's payoff, at that cost."""
        family = self.problem.family
        return family.sign * (family.estimate(self.priced) - self.priced.cost)

    def thresholds(self, decision: Decision) -> Floats:
        """The thresholds at which a decision is scored."""
        if self.limited and decision.unswayed is not None:
            return decision.unswayed
        return decision.thresholds

    def summands(self, decision: Decision) -> Floats:
        """The part of each unit's payoff that must be estimated: (2.5) or (4.1)."""
        if decision.above_one_less is None:
            return self.summands_at(self.thresholds(decision))
        family, rise = self.problem.family, self._terms.rise
        above = decision.selected != family.below
        return family.sided(self.priced, rise[0] * decision.above_one_less + rise[1] * above)

    def summands_at(self, thresholds: Floats) -> Floats:
        """The same for a threshold rule."""
        return self.problem.family.sided(self.priced, self._terms.at(thresholds)[0])

    def known(self, selected: Bools | Floats) -> float:
        """The part of welfare that need not be."""
        return self.problem.family.sign * self.mean(self.price * selected)

    def mean(self, values: Floats) -> float:
        """The mean, under the welfare weights."""
        return float(np.sum(self.share * values))

    def deviations(self, values: Floats) -> Floats:
        """Independent pieces, one for each unit or cluster, whose squares sum to its variance."""
        pieces = self.share * (values - self.mean(values))
        if self.units.cluster is None:
            return pieces
        return np.bincount(self.units.cluster, pieces) * np.sqrt(
            self.clusters / (self.clusters - 1)
        )

    def variance(self, values: Floats) -> float:
        """The variance of the mean. Unweighted, it is the paper's: divisor n, over n."""
        return float(np.sum(self.deviations(values) ** 2))

    @cached_property
    def _stakes(self) -> tuple[Floats, Floats]:
        prior, units = self._plain
        return prior.posterior_mean(units) - self.priced.cost, prior.posterior_sd(units)

    def luck(self, difference: Floats) -> float:
        """The variance of what a few units really pay, which no smooth estimate can follow.

        It matters where two rules differ on a handful of units.
        """
        surplus, spread = self._stakes
        unknown = np.sum((self.share * spread * difference) ** 2)
        return self.variance(surplus * difference) + _UNCERTAINTY * float(unknown)

    def critical(self, alpha: float) -> float:
        """The multiple of a standard error in a two-sided interval: Student's, with clusters."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha={alpha!r} must be between 0 and 1: 0.05 gives 95% intervals.")
        if self.clusters:
            return -float(special.stdtrit(self.clusters - 1, alpha / 2))
        return -float(special.ndtri(alpha / 2))

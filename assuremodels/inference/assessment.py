"""What a selection pays: the posterior's figure, and a correction that needs no prior.

With M a unit's posterior mean and S its decision, it pays (M - K) S + (mu - M) S. The first term is
observed. The second averages zero if the prior is right. ASSURE's summand at the cost M estimates
it whatever the means are, and can use a wide kernel, whose bias falls on the prior's misfit alone.
"""

from functools import cached_property

import numpy as np

from assuremodels.data import Floats
from assuremodels.families import Summand, tiled
from assuremodels.inference.scoring import UnitAverages, other_side, summed
from assuremodels.priors.belief import PosteriorModel
from assuremodels.procedures import Selection

_WIDTH = 2.7  # times n^(-1/5): the kernel's width, in standard errors


class PosteriorPayoffs:
    """A problem's units under a belief about their means.

    Attributes
    ----------
    mean, variance
        Of each unit's posterior.
    surplus
        Each unit's expected payoff.
    centre, spread, noise
        Each unit's prior mean and standard deviation, and the noise in the estimate that the prior
        `sees`.
    """

    def __init__(self, averages: UnitAverages, belief: PosteriorModel) -> None:
        self.averages, self.family, self.units = averages, averages.family, averages.units
        prior, seen = belief.prior, belief.seen(self.units)
        self.mean, self.variance = prior.posterior_mean(seen), prior.posterior_sd(seen) ** 2
        self.centre, self.spread, self.noise = prior.moments(seen)
        self.sees = self.family.estimate(seen)
        self.surplus = self.family.sign * (self.mean - self.units.cost)

    @cached_property
    def _summands(self) -> tuple[Summand, Summand]:
        """For (mu - M) a and for a, where a is the chance of being above a blurred threshold.

        A count's kernel takes its width from the cost, and that must not follow the count. So the
        summand is built at the prior mean, and then moved to M: it is linear in the cost.
        """
        width, step = _WIDTH * len(self.units) ** -0.2, self.noise
        base, lower = (
            self.family.smooth_summand(self.units.at_cost(self.centre - k * step), width)
            for k in (0, 1)
        )
        size = base.rise.shape[1]
        chance = (lower.rise - base.rise) / tiled(step, size)
        error = base._replace(rise=base.rise - chance * tiled(self.mean - self.centre, size))
        return error, base._replace(rise=chance, bump=np.zeros_like(chance))

    @cached_property
    def _extrapolated(self) -> list[Summand]:
        """Twice each summand less the same at twice the blur's variance, which cancels its bias."""
        return [
            each.times(2.0).plus(each.sharpened(0.5**0.5).times(-1.0)) for each in self._summands
        ]

    def corrections(self, fit: Selection, thresholds: Floats | None = None) -> Floats:
        """Two rows: each unit's correction, and its chance of selection under the kernel.

        They hold for units whose own estimates had no part in choosing the rule. Under a limit they
        are taken at the bar that each unit must beat, given the others.
        """
        thresholds = fit.hurdles if thresholds is None else thresholds
        thresholds = self.family.between_counts(thresholds, self.units.scale)
        error, chance = self._extrapolated if fit.above_one_less is None else self._summands
        residual = self.family.unbiased(self.units) - self.mean
        correction = other_side(fit, residual, summed(error, fit, thresholds)) * self.family.sign
        return np.array([correction, other_side(fit, 1.0, summed(chance, fit, thresholds))])

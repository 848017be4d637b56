"""What a selection pays: the posterior's figure, and a correction that needs no prior.

With M a unit's posterior mean and S its decision, it pays (M - K) S + (mu - M) S. The first term is
observed. The second averages zero if the prior is right. ASSURE's summand at the cost M estimates
it whatever the means are, and can use a wide kernel, whose bias falls on the prior's misfit alone.
"""

from functools import cached_property

import numpy as np

from assuremodels._tools.pairs import pairs
from assuremodels.data import Floats
from assuremodels.families import Summand, tiled
from assuremodels.inference.averages import UnitAverages, other_side, summed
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
        thresholds = fit.effective_thresholds if thresholds is None else thresholds
        thresholds = self.family.between_counts(thresholds, self.units.scale)
        error, chance = self._extrapolated if fit.above_one_less is None else self._summands
        residual = self.family.unbiased(self.units) - self.mean
        correction = other_side(fit, residual, summed(error, fit, thresholds)) * self.family.sign
        return np.array([correction, other_side(fit, 1.0, summed(chance, fit, thresholds))])


# A multiple of the variance from the prior's own error, and what is added where few units carry the
# estimate, as a share of its variance times their number. Both were set by simulation.
PRIOR_ERROR, HEAVY_TAILS = 1.5, 1.5
_CROWDING = 0.3  # how soon a cluster's further units stop adding to what it says of the correlation


class WelfareVariance:
    """Its methods take `parts`, which for a gain are the differences between two selections'.

    Those are three rows: each unit's decision, its estimated payoff, and its chance of selection
    under the correction's kernel. Intervals are Student's, with `freedom` degrees of freedom: one
    less than the clusters, whatever their sizes, since all of them inform the correlation.
    """

    def __init__(self, posterior: PosteriorPayoffs) -> None:
        self.posterior, self.units, self.share = (
            posterior,
            posterior.units,
            posterior.averages.share,
        )
        # A count's noise follows its mean, which the prior may have shrunk too far.
        means = posterior.mean, (posterior.mean + posterior.sees) / 2
        variances = (posterior.family.error_variance(mean, self.units.scale) for mean in means)
        self.noise = np.sqrt(np.maximum(*variances))
        self.freedom = (
            np.inf if self.units.noise.cluster is None else float(self.units.noise.cluster.max())
        )
        self._total = posterior.spread**2 + posterior.noise**2
        self._shrinkage = posterior.noise**2 / self._total

    def corrections(self, parts: Floats) -> Floats:
        """What each unit's estimated payoff adds to the posterior's figure."""
        return parts[1] - self.posterior.surplus * parts[0]

    def by_unit(self, parts: Floats) -> Floats:
        """Each unit's own part in the variance: its unknown mean's, and its correction's.

        The corrections' squares miss what did not happen to occur, such as a rare event. So if they
        fall short of what the noise implies, they are averaged with that.
        """
        (selected, _, chance), residual = parts, self._shrinkage * self.noise**2
        seen, implied = self.corrections(parts) ** 2, chance**2 * residual
        correction = seen if self.share**2 @ (seen - implied) > 0 else (seen + implied) / 2
        return self.share**2 * (correction + selected**2 * self.posterior.variance)

    def se(self, parts: Floats) -> float:
        """The standard error. A sum over few units has heavy tails, and is widened for them."""
        uncorrected, own = self.share * (parts[0] - parts[2]), self.by_unit(parts)
        widening = 1 + HEAVY_TAILS * np.sum((own / (own.sum() or 1.0)) ** 2)
        variance = widening * (own.sum() + PRIOR_ERROR * self._in_prior(uncorrected))
        bias = np.abs(uncorrected) @ (self.noise * self.posterior.family.unknowable(self.units))
        return float(np.sqrt(variance + self._together(parts) + bias**2))

    def of_plain_mean(self, parts: Floats) -> float:
        """The standard error for decisions that ignore the estimates, which is the noise's own."""
        noise = self.posterior.family.error_variance(self.posterior.mean, self.units.stated)
        return float(np.sqrt((self.share * parts[0]) ** 2 @ noise + self._together(parts)))

    def _in_prior(self, uncorrected: Floats) -> float:
        """The variance from errors in a normal prior's mean and variance, by the delta method."""
        posterior, relative = self.posterior, self._total.min() / self._total
        by_centre = (uncorrected @ self._shrinkage) ** 2 / np.sum(1 / self._total)
        by_spread = uncorrected @ ((posterior.sees - posterior.mean) * relative)
        return float(by_centre + 2 * by_spread**2 / (relative @ relative))

    def _together(self, parts: Floats) -> float:
        """The covariances between units."""
        posterior, units, amounts = self.posterior, self.units, self.share * parts[0]
        curses = amounts * posterior.averages.payoffs - self.share * parts[1]
        errors = self.share * self.corrections(parts)
        variance = posterior.family.shared_variance(units, amounts, curses, errors)
        if (rivals := units.noise.rivals) is not None:
            variance += max(pairs(rivals, errors), 0.0)
        if units.noise.control is not None:
            variance += max(pairs(units.group, amounts * units.noise.control), 0.0)
        if units.noise.cluster is not None:
            # A shock moves the selected units' estimates, and its square the curse that is removed.
            level, bend = (
                max(pairs(units.noise.cluster, v), 0.0) for v in (amounts * self.noise, curses)
            )
            variance += self._correlation * level + 2 * self._correlation**2 * bend
        return variance

    @cached_property
    def _correlation(self) -> float:
        """Of the noise within clusters, if all that their estimates have in common is noise.

        It is raised by its standard error, since a prior's mean can absorb a large cluster's shock.
        """
        posterior, codes, width = self.posterior, self.units.noise.cluster, np.sqrt(self._total)
        assert codes is not None
        residuals = (posterior.family.unbiased(self.units) - posterior.centre) / width
        loading = posterior.noise / width
        mass = np.bincount(codes, loading**2)[codes]
        weight = loading / np.sqrt(mass * (1 + _CROWDING * mass))
        found, most = (pairs(codes, weight * v) for v in (residuals - residuals.mean(), loading))
        found = max(found * (1 + 1 / codes.max()), 0.0) + np.sqrt(2 * abs(pairs(codes, weight**2)))
        return float(min(found / most, 1.0)) if most > 1e-9 else 0.0

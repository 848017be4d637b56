"""The terms of the welfare estimate, and the variance of their sum.

With M a unit's posterior mean and S its decision, it pays (M - K) S + (mu - M) S. The first term is
observed. The second averages zero if the prior is right. ASSURE's summand at the cost M, the unit's
*correction*, estimates it whatever the means are. That can use a wide kernel, whose bias falls on
the prior's error alone. See "Welfare" in docs/mathematics.md.
"""

from functools import cached_property

import numpy as np

from assuremodels._tools.pairs import pairs
from assuremodels.data import Floats
from assuremodels.families import Summand, tiled
from assuremodels.inference.averages import UnitAverages, summands_at
from assuremodels.priors.belief import PosteriorModel
from assuremodels.procedures import Selection

# These were set by simulation. benchmarks/constants.py varies the two public ones.
# The correction's kernel width in standard errors, times n^(-1/5). It can be wider than the
# paper's, since its bias falls only on the prior's error.
_BANDWIDTH = 2.7
# Multiplies the variance from estimating the prior, which is computed as if the prior were normal
# and had only two parameters.
PRIOR_ERROR = 1.5
# A sum of m effective terms has heavy tails if m is small, so its variance is multiplied by 1 +
# HEAVY_TAILS / m.
HEAVY_TAILS = 1.5
# A working correlation that downweights large clusters when the noise's correlation is estimated,
# since their many pairs are not independent evidence.
_WORKING_CORRELATION = 0.3


class PosteriorPayoffs:
    """What each unit is expected to pay under a posterior `model`, and corrections to that.

    Attributes
    ----------
    mean, variance
        The mean M and the variance of each unit's posterior.
    surplus
        Each unit's expected payoff if selected: M - K, or K - M when selecting below.
    centre, spread
        Each unit's prior mean and standard deviation.
    estimates, noise
        The estimates as the prior reads them, which `shared=` adjusts, and their standard errors.
    """

    def __init__(self, averages: UnitAverages, model: PosteriorModel) -> None:
        """Compute each unit's posterior under `model`, and its expected payoff if it is selected.

        Every estimate of welfare starts from these. `averages` gives the units and their weights.
        """
        self.averages, self.family, self.units = averages, averages.family, averages.units
        prior, seen = model.prior, model.seen(self.units)
        self.mean, self.variance = prior.posterior_mean(seen), prior.posterior_sd(seen) ** 2
        self.centre, self.spread, self.noise = prior.moments(seen)
        self.estimates = self.family.estimate(seen)
        self.surplus = self.family.sign * (self.mean - self.units.cost)

    @cached_property
    def _summands(self) -> tuple[Summand, Summand]:
        """Summands for (mu - M) a and for a, where a is the kernel's smoothed decision.

        mu is a unit's true mean and M its posterior mean, so the first corrects the posterior's
        figure for welfare if the prior is wrong.

        A count's kernel takes its width from the cost, which must not depend on the count. So the
        summand is built at the prior mean, and then moved to M. It is linear in the cost, with the
        slope -a, which a difference between two costs gives exactly.
        """
        width, step = _BANDWIDTH * len(self.units) ** -0.2, self.noise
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
        """The summands that correct the posterior's welfare, less the kernel's leading bias.

        They estimate (mu - M) a and a, for a unit's true mean mu, posterior mean M and smoothed
        decision a. This is Richardson's extrapolation: twice each summand, less its value under a
        kernel of twice the variance.
        """
        return [
            each.times(2.0).plus(each.sharpened(0.5**0.5).times(-1.0)) for each in self._summands
        ]

    def corrections(self, selection: Selection, thresholds: Floats | None = None) -> Floats:
        """Two rows: each unit's estimate of (mu - M) a, and its smoothed decision a.

        mu is the true mean and M the posterior mean. Adding the first row to the posterior's
        payoffs corrects welfare for errors in the prior. They are unbiased only for units whose own
        estimates had no part in choosing the rule. By default they are taken at the threshold that
        each unit must pass, given the other units.
        """
        thresholds = selection.effective_thresholds if thresholds is None else thresholds
        thresholds = self.family.between_counts(thresholds, self.units.scale)
        error, chance = self._extrapolated if selection.above_one_less is None else self._summands
        residual = self.family.unbiased(self.units) - self.mean
        correction = self.family.sign * summands_at(error, selection, thresholds, residual)
        return np.array([correction, summands_at(chance, selection, thresholds, 1.0)])


class WelfareVariance:
    """The variance of the error in a welfare estimate, with the units' true means held fixed.

    Its methods take `parts`, three rows with a column for each unit: the decision S, the estimated
    payoff, and the smoothed decision a. For one selection's gain over another, pass the difference
    of their parts.

    Attributes
    ----------
    noise
        Each estimate's standard error.
    freedom
        The degrees of freedom of intervals. With `cluster=` they are the clusters less one,
        whatever their sizes, since all of them inform the noise's correlation.
    """

    def __init__(self, posterior: PosteriorPayoffs) -> None:
        """Work out from `posterior` what the standard errors of all selections' welfare share.

        That is each estimate's noise, the degrees of freedom, each estimate's marginal variance
        `_total`, and `_shrinkage`, the weight of the prior mean in a normal posterior mean.
        """
        self.posterior, self.units = posterior, posterior.units
        self.share = posterior.averages.share
        # A count's noise follows its mean, which the prior may have shrunk too far.
        means = posterior.mean, (posterior.mean + posterior.estimates) / 2
        variances = (posterior.family.error_variance(mean, self.units.scale) for mean in means)
        self.noise = np.sqrt(np.maximum(*variances))
        self.freedom = (
            np.inf if self.units.noise.cluster is None else float(self.units.noise.cluster.max())
        )
        self._total = posterior.spread**2 + posterior.noise**2
        self._shrinkage = posterior.noise**2 / self._total

    def corrections(self, parts: Floats) -> Floats:
        """What was added to each unit's posterior payoff to allow for errors in the prior.

        `parts` has three rows: the units' decisions, estimated payoffs and smoothed decisions. The
        result is the estimated payoff less the posterior's, and is one source of welfare's error.
        """
        return parts[1] - self.posterior.surplus * parts[0]

    def by_unit(self, parts: Floats) -> Floats:
        """Each unit's own term in the variance of estimated welfare, without any covariances.

        `parts` has three rows: the units' decisions, estimated payoffs and smoothed decisions. The
        term comes from the unit's unknown mean, and from its *correction*: what was added to its
        posterior payoff to allow for errors in the prior.

        The squared corrections miss what did not happen to occur, such as a rare event. So if they
        fall short of what the noise implies, the two are averaged.
        """
        (selected, _, chance), residual = parts, self._shrinkage * self.noise**2
        seen, implied = self.corrections(parts) ** 2, chance**2 * residual
        correction = seen if self.share**2 @ (seen - implied) > 0 else (seen + implied) / 2
        return self.share**2 * (correction + selected**2 * self.posterior.variance)

    def se(self, parts: Floats) -> float:
        """The standard error of a selection's estimated welfare, or of its gain over another.

        `parts` has three rows: the units' decisions, estimated payoffs and smoothed decisions. For
        a gain it is the difference between two selections' rows.

        The result adds the units' own variances, that from estimating the prior, the covariances
        between units, and the square of any bias that the data cannot reveal. A sum over few units
        has heavy tails, and is widened for them.
        """
        uncorrected, own = self.share * (parts[0] - parts[2]), self.by_unit(parts)
        widening = 1 + HEAVY_TAILS * np.sum((own / (own.sum() or 1.0)) ** 2)
        variance = widening * (own.sum() + PRIOR_ERROR * self._prior_variance(uncorrected))
        bias = np.abs(uncorrected) @ (self.noise * self.posterior.family.unknowable(self.units))
        return float(np.sqrt(variance + self._covariances(parts) + bias**2))

    def of_plain_mean(self, parts: Floats) -> float:
        """The standard error of welfare for decisions that ignore the estimates.

        That welfare is a plain mean of the selected units' Y - K, so only their noise counts.
        `parts` has three rows: the units' decisions, estimated payoffs and smoothed decisions.
        """
        noise = self.posterior.family.error_variance(self.posterior.mean, self.units.stated)
        return float(np.sqrt((self.share * parts[0]) ** 2 @ noise + self._covariances(parts)))

    def _prior_variance(self, uncorrected: Floats) -> float:
        """The variance that estimating the prior adds to welfare, by the delta method.

        The prior is taken as normal, with errors in its mean and variance. They matter only through
        `uncorrected`: each unit's weighted decision less its kernel-smoothed decision. The data
        correct the posterior mean for the smoothed part, so only this remainder rests on the prior.
        """
        posterior, relative = self.posterior, self._total.min() / self._total
        by_centre = (uncorrected @ self._shrinkage) ** 2 / np.sum(1 / self._total)
        by_spread = uncorrected @ ((posterior.estimates - posterior.mean) * relative)
        return float(by_centre + 2 * by_spread**2 / (relative @ relative))

    def _covariances(self, parts: Floats) -> float:
        """What dependence between units adds to the variance of estimated welfare.

        Without it, the standard error would treat the units as independent. `parts` has three rows:
        their decisions, estimated payoffs and smoothed decisions. Weighted by the units' shares,
        `amounts` are the decisions, `curses` the winner's curse that was taken off each raw payoff,
        and `errors` what was added to each posterior payoff to allow for errors in the prior.

        The covariances come from what the family estimates from all units (such as pooled
        variances), from `rivals` that compete within a small group, from a shared control, and from
        clusters. None of the last three may be negative. `pairs` sums products over pairs in the
        same group.
        """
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
        """The correlation of the noise within clusters, if all that their residuals share is noise.

        It scales what `cluster=` adds to the variance of estimated welfare. It is estimated from
        products of pairs, and raised by its standard error, since the prior's mean can absorb a
        large cluster's shock.
        """
        posterior, codes, width = self.posterior, self.units.noise.cluster, np.sqrt(self._total)
        assert codes is not None
        residuals = (posterior.family.unbiased(self.units) - posterior.centre) / width
        loading = posterior.noise / width
        mass = np.bincount(codes, loading**2)[codes]
        weight = loading / np.sqrt(mass * (1 + _WORKING_CORRELATION * mass))
        found, most = (pairs(codes, weight * v) for v in (residuals - residuals.mean(), loading))
        found = max(found * (1 + 1 / codes.max()), 0.0) + np.sqrt(2 * abs(pairs(codes, weight**2)))
        return float(min(found / most, 1.0)) if most > 1e-9 else 0.0

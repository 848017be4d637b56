"""The objective of `method="stable"`, which is this package's and not the paper's.

It blends three estimates of welfare, each a sum of the usual terms:

- the data's, with a wider bandwidth than the paper's;
- the data's under a much wider normal kernel, less the bias that the kernel would have if a
  working prior were true;
- the welfare that the working prior itself implies, as far as a test does not reject it.

The prior's share fades as n grows and the bandwidths shrink, so the bias vanishes whatever the
means are.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, Units
from assuremodels.families import NORMAL, Family, Summand
from assuremodels.priors.base import LinearPrior, conjugate_of, priors_for

# The public numbers were chosen on simulated designs, where regret is flat around each.
# benchmarks/constants.py varies all seven, and docs/benchmarks.md has the results.
# The second estimate's bandwidth, times n^(-1/5), and its share of the weight on the data. So wide
# a kernel smooths away the chance peaks on which a search would otherwise land.
WIDE_BANDWIDTH = 3.5
WIDE_SHARE = 0.3
# The specification test's p-value at which the prior keeps half of its trust. It is low so that a
# right prior is rarely dropped.
HALF_TRUST_PVALUE = 0.01
# The most trust in the richer prior. Data that reject the conjugate one may depart from it too.
RICHER_TRUST = 0.75
# The chi-square of misfit that pays for tuning one more coefficient on the data alone.
PER_COVARIATE = 2.0
# The n at which the prior's weight is halved, so that a large sample overrules a prior whose fault
# the test cannot see.
HALF_WEIGHT_UNITS = 30_000
# A unit is downweighted if its noise is above this times sqrt(n) times the median, since it could
# then outweigh all the others.
NOISE_CAP = 0.25
_DROPPED_AT = 3  # times HALF_WEIGHT_UNITS: the prior's weight is then 1/4, and not worth its time
# The thresholds at which the test looks, in marginal standard deviations from the prior mean: one
# in each tail and one on each shoulder.
_PROBES = (-2.0, -0.7, 0.7, 2.0)


class WorkingPrior(NamedTuple):
    """The prior with which "stable" blends the data's estimate of welfare.

    `x` holds the covariates that it was fitted to, which may be more than the rule's. `trust`, from
    0 to 1, is the weight that it earned in a specification test.
    """

    prior: LinearPrior
    x: Floats
    trust: float

    def seen(self, units: Units) -> Units:
        """The units with this prior's covariates in place of the rule's.

        The prior may have been fitted to more covariates than the rule has, and can be evaluated
        only on those.
        """
        return replace(units, x=self.x)


def _richer(family: Family, units: Units, weights: Floats | None) -> tuple[Any, Units, int]:
    """Fit a prior that depends on the standard error or exposure, to rival the conjugate one.

    The "stable" objective uses it if it fits better, as when the true means vary with their
    precision. It is the parametric CLOSE prior if the family has one, and else the conjugate prior
    with the log scale as a covariate. Returns the prior, the units with the covariates that it
    reads, and the number of parameters that it adds.
    """
    if close := priors_for(family).get("parametric"):
        return close.fit(family, units, weights, **close.presets["stable"]), units, 2
    wider = replace(units, x=np.column_stack([units.x, np.log(units.scale)]))
    return conjugate_of(family).fit(family, wider, weights), wider, 1


def _outgrows_prior(units: Units) -> bool:
    """Whether the sample is so large that the "stable" objective can do without a prior.

    That objective blends the data's estimate of welfare with a fitted prior's, whose weight falls
    as units are added. Beyond this size the prior is not worth the time to test and evaluate. Size
    is Kish's effective number of units, 1 / sum(shares^2).
    """
    shares = units.weight / units.weight.sum()
    return bool(_DROPPED_AT * HALF_WEIGHT_UNITS * (shares @ shares) < 1)


def working_prior(
    conjugate: LinearPrior, units: Units, weights: Floats, tuned: int
) -> WorkingPrior:
    """Choose the prior that the "stable" objective blends with the data, and its weight.

    That weight, from 0 to 1, is its *trust*. The prior is the `conjugate` prior or, if Akaike's
    criterion prefers it, one that depends on the noise. Trust falls with the p-value of a
    specification test. It rises with `tuned`, the number of covariates whose coefficients the data
    would otherwise have to find alone.
    """
    if _outgrows_prior(units):
        return WorkingPrior(conjugate, units.x, 0.0)
    counted = weights * weights.sum() / (weights @ weights)  # these sum to Kish's effective n
    prior, read, trust = conjugate, units, 1.0
    if np.ptp(units.scale) > 0:
        richer, seen, extra = _richer(conjugate.family, units, weights)
        if counted @ (richer.log_marginal(seen) - conjugate.log_marginal(units)) > extra:
            prior, read, trust = richer, seen, RICHER_TRUST
    rows: Any = slice(None) if counted.all() else counted > 0
    misfit, freedom = _specification_test(prior, read.take(rows), counted[rows])
    pvalue, tuning = float(special.chdtrc(freedom, misfit)), PER_COVARIATE * tuned
    distrust = (1 - trust * pvalue / (pvalue + HALF_TRUST_PVALUE)) * (
        1 - tuning / (misfit + tuning or 1.0)
    )
    return WorkingPrior(prior, read.x, 1 - distrust)


def _implied_summand(prior: LinearPrior, units: Units, added_sd: Floats | float) -> Summand:
    """Each unit's expected payoff if the prior is true: E[(mu - K) 1(Y + e > threshold)].

    The "stable" objective uses it as the prior's own estimate of welfare, and to remove a wide
    kernel's bias. e is independent normal noise with the standard deviation `added_sd`, which
    stands for a kernel. The formula is exact for normal estimates, and a normal approximation for
    counts. Without e it peaks at the prior's own threshold in both cases.
    """
    exposure, mean = prior.family.exposure(units.scale), prior.mean(units)
    spread = prior.marginal_sd(units)
    width = np.hypot(spread, added_sd)
    bump = prior.reliability(units) / exposure * spread**2 / width
    return Summand.single(NORMAL, mean * exposure, 1 / width, mean - units.cost, bump)


def _bounded(values: Floats) -> list[Floats]:
    """A list of one instrument for the specification test, or of none if `values` are constant.

    It is the tanh of the standardised values, so that no outlier dominates the test.
    """
    spread = values.std()
    varies = spread > 1e-9 * np.abs(values).max()
    return [np.tanh((values - values.mean()) / spread)] if varies else []


def _specification_test(prior: LinearPrior, units: Units, weights: Floats) -> tuple[float, int]:
    """A chi-square statistic, and its degrees of freedom, against the prior's posterior means.

    If those are right, selecting at a cost equal to the posterior mean pays nothing on average, at
    any threshold and within any group of units. The test compares unbiased estimates of such
    payoffs with zero: across the range of the estimates, and by noise and by prior mean. The result
    sets how much weight the "stable" objective gives the prior.
    """
    family = prior.family.plain
    exposure, spread = family.exposure(units.scale), prior.marginal_sd(units)
    at_posterior_mean, mean = (
        units.taken_as_known(cost=prior.posterior_mean(units)),
        prior.mean(units),
    )
    standard = exposure / (np.maximum(1 - prior.reliability(units), 1e-12) * spread)
    summand = family.smooth_summand(at_posterior_mean, spread / family.noise(units)).times(standard)
    summand = summand._replace(sharpness=np.zeros_like(summand.rise) + 1 / spread)
    moments = [summand.by_unit(mean * exposure + probe * spread, len(units)) for probe in _PROBES]
    level = (family.estimate(units) - at_posterior_mean.cost) * standard
    dispersion = moments[1] + moments[2] - level
    for noise in _bounded(np.log(units.scale)):
        moments += [level * noise, dispersion * noise]
    moments += [dispersion * centre for centre in _bounded(mean)]
    table = np.array(moments)
    score = table @ weights
    statistic = score @ np.linalg.lstsq((table * weights) @ table.T, score, rcond=1e-12)[0]
    return max(float(statistic), 0.0), len(moments) - 2  # a mean and a variance were fitted


def stable_summand(working: WorkingPrior, units: Units, bandwidth: float | None) -> Summand:
    """Each unit's term in the "stable" objective, before welfare weights and sample weights.

    The objective accepts some bias for a maximiser that is less noisy than ASSURE's. The weight
    `data` goes to estimates of welfare from the data, and the rest to the payoff that `working`, a
    simple fitted prior, implies. Part of `data` goes to a wide kernel, less its bias under that
    prior. The prior's weight falls with n, and is raised for units of extreme noise.
    """
    prior, units = working.prior, working.seen(units)
    family, n = prior.family, len(units)
    prior_weight, wide, noise = (
        HALF_WEIGHT_UNITS / (HALF_WEIGHT_UNITS + n),
        WIDE_BANDWIDTH * n**-0.2,
        family.noise(units),
    )
    errors = family.error(units)
    ceiling = max(NOISE_CAP * np.sqrt(n), 2.0) * np.median(errors)
    data = (1 - prior_weight * working.trust) * np.minimum(1, ceiling / errors) ** 2
    if _outgrows_prior(units) and data.min() == 1:
        return family.steady_summand(units, bandwidth)
    wide_weight = prior_weight * WIDE_SHARE * data
    return Summand.plus(
        family.steady_summand(units, bandwidth).times(data - wide_weight),
        family.smooth_summand(units, wide).times(wide_weight),
        _implied_summand(prior, units, wide * noise).times(-wide_weight),
        _implied_summand(prior, units, 0.0).times(1 - data + wide_weight),
    )

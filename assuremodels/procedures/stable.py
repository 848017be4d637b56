"""The objective of `method="stable"`, which is this package's and not the paper's.

It blends three estimates of welfare, each a sum of the usual terms:

- the data's, with a wider bandwidth than the paper's;
- the data's under a much wider normal kernel, less the bias that the kernel would have if a
  working prior were true;
- the welfare that the working prior itself implies, as far as a test finds no fault with it.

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

# These were chosen on simulated designs. Regret is flat around each of them.
WIDE_BANDWIDTH = 3.5  # the wide kernel's bandwidth, times n^(-1/5)
WIDE_SHARE = 0.3  # its share of the data's estimate
HALF_TRUST_PVALUE = 0.01  # the p-value at which the prior gets half of the weight
RICHER_TRUST = 0.75  # the most that a prior is trusted once the conjugate one has proved too simple
PER_COVARIATE = 2.0  # the misfit, as a chi-square, that pays for tuning one more coefficient
HALF_WEIGHT_UNITS = 30_000  # the n at which every share that leans on the prior has halved
_GONE = 3  # times that: from there on what is left of those shares is not worth its time
NOISE_CAP = 0.25  # no unit's noise counts for more than this times sqrt(n) typical units'
_PROBES = (-2.0, -0.7, 0.7, 2.0)  # where the test looks, in marginal standard deviations


class WorkingPrior(NamedTuple):
    """A prior, the covariates that it reads, and how far it is trusted, from 0 to 1."""

    prior: LinearPrior
    x: Floats
    trust: float

    def seen(self, units: Units) -> Units:
        """The units as the prior sees them."""
        return replace(units, x=self.x)


def _richer(family: Family, units: Units, weights: Floats | None) -> tuple[Any, Units, int]:
    """A prior that depends on the noise, the units as it sees them, and its extra parameters."""
    if close := priors_for(family).get("parametric"):
        return close.fit(family, units, weights, **close.presets["stable"]), units, 2
    wider = replace(units, x=np.column_stack([units.x, np.log(units.scale)]))
    return conjugate_of(family).fit(family, wider, weights), wider, 1


def _faded(units: Units) -> bool:
    """Whether the units, for what their weights are worth, are too many to need a prior."""
    shares = units.weight / units.weight.sum()
    return bool(_GONE * HALF_WEIGHT_UNITS * (shares @ shares) < 1)


def working_prior(
    conjugate: LinearPrior, units: Units, weights: Floats, tuned: int
) -> WorkingPrior:
    """The conjugate prior or, if Akaike's criterion prefers it, one that depends on the noise.

    `tuned` is the number of covariates whose coefficients the search must find.
    """
    if _faded(units):
        return WorkingPrior(conjugate, units.x, 0.0)
    counted = weights * weights.sum() / (weights @ weights)  # as many units as they are worth
    prior, read, trust = conjugate, units, 1.0
    if np.ptp(units.scale) > 0:
        richer, seen, extra = _richer(conjugate.family, units, weights)
        if counted @ (richer.log_marginal(seen) - conjugate.log_marginal(units)) > extra:
            prior, read, trust = richer, seen, RICHER_TRUST
    rows: Any = slice(None) if counted.all() else counted > 0
    misfit, freedom = _misfit(prior, read.take(rows), counted[rows])
    pvalue = float(special.chdtrc(freedom, misfit))
    tuning = PER_COVARIATE * tuned
    doubt = (1 - trust * pvalue / (pvalue + HALF_TRUST_PVALUE)) * (
        1 - tuning / (misfit + tuning or 1.0)
    )
    return WorkingPrior(prior, read.x, 1 - doubt)


def _implied(prior: LinearPrior, units: Units, blur: Floats | float) -> Summand:
    """E[(mu - K) 1(Y + noise > d)] under the prior, for independent noise of spread `blur`.

    This is exact for normal estimates, and a normal approximation for counts. Unblurred, it peaks
    at the prior's own threshold in both cases.
    """
    exposure, mean = prior.family.exposure(units.scale), prior.mean(units)
    spread = prior.marginal_sd(units)
    width = np.hypot(spread, blur)
    bump = prior.reliability(units) / exposure * spread**2 / width
    return Summand.single(NORMAL, mean * exposure, 1 / width, mean - units.cost, bump)


def _bounded(values: Floats) -> list[Floats]:
    """The values standardised and squeezed into (-1, 1), unless they do not vary."""
    spread = values.std()
    varies = spread > 1e-9 * np.abs(values).max()
    return [np.tanh((values - values.mean()) / spread)] if varies else []


def _misfit(prior: LinearPrior, units: Units, weights: Floats) -> tuple[float, int]:
    """A chi-square, and its degrees of freedom, against the prior's posterior means being right.

    If they are, selecting at a cost of the posterior mean pays nothing on average, at any
    threshold and within any group of units. The test compares unbiased estimates of such payoffs
    with zero: across the range of the estimates, and by noise and by prior mean.
    """
    family = prior.family.plain
    exposure, spread = family.exposure(units.scale), prior.marginal_sd(units)
    fair, mean = units.taken_as_known(cost=prior.posterior_mean(units)), prior.mean(units)
    standard = exposure / (np.maximum(1 - prior.reliability(units), 1e-12) * spread)
    summand = family.smooth_summand(fair, spread / family.noise(units)).times(standard)
    sharpness = np.zeros_like(summand.rise) + 1 / spread
    summand = summand._replace(sharpness=sharpness)
    moments = [summand.by_unit(mean * exposure + probe * spread, len(units)) for probe in _PROBES]
    level = (family.estimate(units) - fair.cost) * standard
    dispersion = moments[1] + moments[2] - level
    for noise in _bounded(np.log(units.scale)):
        moments += [level * noise, dispersion * noise]
    moments += [dispersion * centre for centre in _bounded(mean)]
    table = np.array(moments)
    score = table @ weights
    statistic = score @ np.linalg.lstsq((table * weights) @ table.T, score, rcond=1e-12)[0]
    return max(float(statistic), 0.0), len(moments) - 2  # a mean and a variance were fitted


def stable_summand(working: WorkingPrior, units: Units, bandwidth: float | None) -> Summand:
    """The blended summand, before welfare weights and sample weights."""
    prior, units = working.prior, working.seen(units)
    family, n = prior.family, len(units)
    fade, wide, noise = (
        HALF_WEIGHT_UNITS / (HALF_WEIGHT_UNITS + n),
        WIDE_BANDWIDTH * n**-0.2,
        family.noise(units),
    )
    loudness = family.error(units)
    ceiling = max(NOISE_CAP * np.sqrt(n), 2.0) * np.median(loudness)
    data = (1 - fade * working.trust) * np.minimum(1, ceiling / loudness) ** 2
    if _faded(units) and data.min() == 1:
        return family.steady_summand(units, bandwidth)
    blurred = fade * WIDE_SHARE * data
    return Summand.plus(
        family.steady_summand(units, bandwidth).times(data - blurred),
        family.smooth_summand(units, wide).times(blurred),
        _implied(prior, units, wide * noise).times(-blurred),
        _implied(prior, units, 0.0).times(1 - data + blurred),
    )

"""The objective of `method="stable"`, which is this package's and not the paper's.

It blends three estimates of welfare, each a sum of the usual terms:

- the data's, with a wider bandwidth than the paper's;
- the data's under a much wider normal kernel, less the bias that the kernel would have if the
  conjugate prior were true;
- the welfare that the prior itself implies, as far as a test finds no fault with the prior.

The prior's share fades as n grows and the bandwidths shrink, so the bias vanishes whatever the
means are.
"""

import numpy as np
from scipy import special

from assuremodels.families.kernels import NORMAL
from assuremodels.families.terms import Terms
from assuremodels.priors.base import LinearPrior
from assuremodels.units import Floats, Units

# These were chosen on simulated designs. Regret is flat around each of them.
WIDE = 3.5  # the wide kernel's bandwidth, times n^(-1/5)
WIDE_SHARE = 0.3  # its share of the data's estimate
DOUBT = 0.01  # the p-value at which the prior gets half of the weight
FADE = 30_000  # the n at which every share that leans on the prior has halved
LOUDEST = 0.25  # no unit's noise counts for more than this times sqrt(n) typical units'
_PROBES = (-2.0, -0.7, 0.7, 2.0)  # where the test looks, in marginal standard deviations


def _implied(prior: LinearPrior, units: Units, blur: Floats | float) -> Terms:
    """E[(mu - K) 1(Y + noise > d)] under the prior, for independent noise of spread `blur`.

    This is exact for normal estimates, and a normal approximation for counts. Unblurred, it peaks
    at the prior's own threshold in both cases.
    """
    exposure, mean = prior.family.exposure(units.scale), prior.mean(units)
    spread = prior.marginal_sd(units)
    width = np.hypot(spread, blur)
    bump = prior.reliability(units) / exposure * spread**2 / width
    return Terms.row(NORMAL, mean * exposure, 1 / width, mean - units.cost, bump)


def _bounded(values: Floats) -> list[Floats]:
    """The values standardised and squeezed into (-1, 1), unless they do not vary."""
    spread = values.std()
    varies = spread > 1e-9 * np.abs(values).max()
    return [np.tanh((values - values.mean()) / spread)] if varies else []


def prior_pvalue(prior: LinearPrior, units: Units, weights: Floats) -> float:
    """A test that the prior's posterior means are right.

    If they are, selecting at a cost of the posterior mean pays nothing on average, at any
    threshold and within any group of units. The test compares unbiased estimates of such payoffs
    with zero: across the range of the estimates, and by noise and by prior mean.
    """
    family = prior.family
    exposure, spread = family.exposure(units.scale), prior.marginal_sd(units)
    fair, mean = units.at_cost(prior.posterior_mean(units)), prior.mean(units)
    standard = exposure / (np.maximum(1 - prior.reliability(units), 1e-12) * spread)
    terms = family.smooth_terms(fair, spread / family.noise(units)).times(standard)
    terms = terms._replace(sharpness=np.zeros_like(terms.rise) + 1 / spread)
    moments = [terms.at(mean * exposure + probe * spread)[0] for probe in _PROBES]
    level = (family.estimate(units) - fair.cost) * standard
    dispersion = moments[1] + moments[2] - level
    for noise in _bounded(np.log(units.scale)):
        moments += [level * noise, dispersion * noise]
    moments += [dispersion * centre for centre in _bounded(mean)]
    table = np.array(moments)
    score = table @ weights
    statistic = score @ np.linalg.lstsq((table * weights) @ table.T, score, rcond=1e-12)[0]
    return float(special.chdtrc(len(moments) - 2, max(statistic, 0.0)))  # two are fitted


def stable_terms(
    prior: LinearPrior, units: Units, weights: Floats, bandwidth: float | None
) -> Terms:
    """The blended summand, before welfare weights and sample weights."""
    family, n = prior.family, len(units)
    fade, wide, noise = FADE / (FADE + n), WIDE * n**-0.2, family.noise(units)
    pvalue = prior_pvalue(prior, units, weights)
    loudness = noise / family.exposure(units.scale)
    ceiling = max(LOUDEST * np.sqrt(n), 2.0) * np.median(loudness)
    data = (1 - fade * pvalue / (pvalue + DOUBT)) * np.minimum(1, ceiling / loudness) ** 2
    blurred = fade * WIDE_SHARE * data
    return (
        family.steady_terms(units, bandwidth)
        .times(data - blurred)
        .plus(family.smooth_terms(units, wide).times(blurred))
        .plus(_implied(prior, units, wide * noise).times(-blurred))
        .plus(_implied(prior, units, 0.0).times(1 - data + blurred))
    )

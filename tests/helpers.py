"""Seeded data, and the paper's formulas written plainly."""

import numpy as np
import pandas as pd
from scipy import special, stats

from assuremodels.data import Labels
from assuremodels.families import FAMILIES, get_family
from assuremodels.priors import priors_for

# Each prior of each family, by the family, the rule term and what prior= calls it.
PRIORS = {
    (family, kind.rule_term, kind.shape or name): kind.fit
    for family in FAMILIES
    for name, kind in priors_for(get_family(family)).items()
}


def labels_for(covariates, name):
    return Labels(None, name, name, tuple(covariates), "0", None, None, (), {}, {})


def summand(y, se, cost, threshold, h):
    """Equation 2.5."""
    u = (y - threshold) / (se * h)
    return (y - cost) * (0.5 + special.sici(u)[0] / np.pi) - se / h * np.sinc(u / np.pi) / np.pi


def paper_welfare(y, se, cost, thresholds):
    """Equation 2.6, for each row of `thresholds`."""
    y, se = np.asarray(y), np.asarray(se)
    return summand(y, se, cost, thresholds, 1 / np.sqrt(2 * np.log(len(y)))).mean(axis=-1)


def corrected_welfare(results, y, se, cost, thresholds):
    """The posterior's figure, and Stein's correction to it from two normal kernels."""
    means = results.posterior()["mean"]

    def correction(width):
        u = (y - thresholds) / (width * se)
        return (y - means) * stats.norm.cdf(u) - se / width * stats.norm.pdf(u)

    width = 2.7 * len(y) ** -0.2
    face = (means - cost) * (y > thresholds)
    return np.mean(face + 2 * correction(width) - correction(2**0.5 * width))


def count_welfare(y, t, cost, thresholds):
    """Equation 4.1 with exposures, for each row of `thresholds`."""
    y, t = np.asarray(y), np.asarray(t)
    return (y / t * (y - 1 >= thresholds) - cost * (y >= thresholds)).mean(axis=-1)


def make_units(n=300, seed=0):
    """Gaussian estimates `y` of `mu`, and counts `events` at the rate `rate` in `t` trials."""
    rng = np.random.default_rng(seed)
    se, x = np.exp(0.4 * rng.normal(size=n)), rng.normal(size=n)
    mu = 0.5 * x + rng.normal(size=n)
    t, rate = rng.integers(5, 80, n), special.expit(-2 + 0.4 * mu)
    return pd.DataFrame(
        {
            "y": rng.normal(mu, se),
            "se": se,
            "x": x,
            "mu": mu,
            "g": rng.choice(list("abc"), n),
            "K": rng.uniform(0, 0.5, n),
            "w": rng.integers(1, 4, n),
            "school": np.arange(n) // 5,
            "t": t,
            "rate": rate,
            "events": rng.binomial(t, rate),
        }
    )

"""Empirical Bayes priors.

`PRIORS[family, rule term, prior]` is a function ``fit(family, units, weights, **options)``. The
weights are sample weights, or None: whole numbers act as repeated rows, and a row of weight zero
lends the fit nothing but its covariates.
"""

from collections.abc import Callable

from assuremodels.priors.base import LinearPrior, Prior
from assuremodels.priors.beta import BetaPrior
from assuremodels.priors.gamma import GammaPrior
from assuremodels.priors.normal import fit_normal

__all__ = ["PRIORS", "LinearPrior", "Prior"]

PRIORS: dict[tuple[str, str, str], Callable[..., Prior]] = {
    ("gaussian", "shrink", "normal"): fit_normal,
    ("poisson", "shrink", "gamma"): GammaPrior.fit,
    ("binomial", "shrink", "beta"): BetaPrior.fit,
}

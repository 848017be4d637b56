"""Empirical Bayes priors.

`PRIORS[family, rule term, prior]` is a function ``fit(family, units, weights, **options)``. The
weights are sample weights, or None: whole numbers act as repeated rows, and a row of weight zero
lends the fit nothing but its covariates.
"""

from collections.abc import Callable

from assuremodels.priors.base import LinearPrior, Prior
from assuremodels.priors.beta import BetaPrior
from assuremodels.priors.close import fit_close
from assuremodels.priors.close_parametric import fit_parametric_close
from assuremodels.priors.gamma import GammaPrior
from assuremodels.priors.normal import fit_normal
from assuremodels.priors.npmle import fits
from assuremodels.priors.robbins import fit_robbins

__all__ = ["PRIORS", "LinearPrior", "Prior"]

PRIORS: dict[tuple[str, str, str], Callable[..., Prior]] = {
    ("gaussian", "shrink", "normal"): fit_normal,
    ("gaussian", "shrink", "npmle"): fits.fit_gaussian_npmle,
    ("gaussian", "close", "parametric"): fit_parametric_close,
    ("gaussian", "close", "normal"): fit_close,
    ("gaussian", "close", "npmle"): fits.fit_close_npmle,
    ("poisson", "shrink", "gamma"): GammaPrior.fit,
    ("poisson", "shrink", "npmle"): fits.fit_poisson_npmle,
    ("poisson", "shrink", "robbins"): fit_robbins,
    ("binomial", "shrink", "beta"): BetaPrior.fit,
    ("binomial", "shrink", "npmle"): fits.fit_binomial_npmle,
}

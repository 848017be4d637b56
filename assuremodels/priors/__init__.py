"""Empirical Bayes priors, and their posteriors."""

from assuremodels.priors.auto.prior import AutoPrior
from assuremodels.priors.base import (
    LEAST_SPREAD,
    PRIORS,
    LinearPrior,
    Prior,
    conjugate_of,
    linear_text,
    priors_for,
)
from assuremodels.priors.beta import BetaPrior
from assuremodels.priors.close import ClosePrior
from assuremodels.priors.close_parametric import ParametricClosePrior
from assuremodels.priors.conjugate import CountPrior
from assuremodels.priors.gamma import GammaPrior
from assuremodels.priors.normal import GaussianPrior, NormalPrior
from assuremodels.priors.npmle.prior import CloseMixturePrior, MixturePrior
from assuremodels.priors.outliers import gross_outliers, without_far_estimates
from assuremodels.priors.robbins import RobbinsPrior
from assuremodels.priors.weighted import has_covariates

_LINEAR: list[type[Prior]] = [NormalPrior, GammaPrior, BetaPrior, ParametricClosePrior]
_FLEXIBLE: list[type[Prior]] = [MixturePrior, ClosePrior, CloseMixturePrior, RobbinsPrior]
_FLEXIBLE += [AutoPrior]
PRIORS.update({kind.name: kind for kind in _LINEAR + _FLEXIBLE})

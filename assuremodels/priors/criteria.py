"""What a normal prior's mean and variance can be chosen to minimise.

Each criterion is a sum over units of a loss in the squared residual r^2 and the marginal variance
T = sigma^2 + s^2. For given variances, the best mean is least squares with weights q, which are
proportional to T^-order, and the loss has slope q (1 - r^2 / T) in T.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats


class Criterion(NamedTuple):
    """q(sigma^2, T), its order, and the loss(sigma^2, T, r^2)."""

    precision: Callable[[Floats, Floats], Floats]
    order: int
    loss: Callable[[Floats, Floats, Floats], Floats]


def _deviance(noise: Floats, total: Floats, squares: Floats) -> Floats:
    """Minus twice the log marginal likelihood, less a constant."""
    return np.log(total / noise) + squares / total


def _risk(noise: Floats, total: Floats, squares: Floats) -> Floats:
    """Half of Stein's unbiased estimate of the posterior mean's squared error."""
    shrinkage = noise / total
    return 0.5 * shrinkage**2 * squares + (0.5 - shrinkage) * noise


CRITERIA = {
    "ml": Criterion(lambda noise, total: 1 / total, 1, _deviance),
    "sure": Criterion(lambda noise, total: (noise / total) ** 2, 2, _risk),
}

ESTIMATORS = {
    "moments": "the method of moments",
    "fay-herriot": "the Fay-Herriot moment equation",
    "reml": "restricted maximum likelihood",
    "ml": "maximum likelihood",
    "sure": "minimising Stein's unbiased risk estimate",
}

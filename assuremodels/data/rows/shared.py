"""The covariance between units' estimates, as a few factor loadings for each unit.

Estimates are correlated because they share the error in the controls' coefficients.
"""

import numpy as np

from assuremodels.data.units import Floats
from assuremodels.errors import DataError

MAX_RANK = 20  # loadings kept for each unit, which bounds memory and the size of saved files
_TOLERATED = 0.5  # the most by which a sum's variance may be understated, as a proportion
_NEGLIGIBLE = 1e-9  # an eigenvalue, relative to the units' variances, that is only rounding


def factor_loadings(factor: Floats, se: Floats) -> Floats:
    """At most `MAX_RANK` loadings for each unit that approximate the covariance factor factor'.

    That covariance is the error which units' estimates share through the controls' coefficients.
    Welfare's standard error needs it, and the cap bounds memory and the size of saved files. A
    wider `factor` is cut to its principal components, with each unit scaled by its standard error
    `se`. Raises if a component that would be dropped is too large to ignore.
    """
    if factor.shape[1] <= MAX_RANK:
        return factor
    values, vectors = np.linalg.eigh((factor.T / se**2) @ factor)
    if values[-MAX_RANK - 1] > _TOLERATED:
        raise DataError(
            f"The units' estimates share their errors in more than {MAX_RANK} ways, which "
            "welfare's standard error cannot allow for. Many controls that vary little within "
            "units do that, such as a second set of fixed effects. Use fewer or coarser controls."
        )
    return factor @ vectors[:, np.flatnonzero(values > _NEGLIGIBLE)[::-1][:MAX_RANK]]


def recentred(own: Floats, factor: Floats) -> tuple[Floats, Floats]:
    """The variances and loadings of estimates from which their mean is subtracted.

    `Estimates.from_fit` reports effects so centred, which correlates their errors. *Loadings* are a
    matrix, units by factors, whose product with its transpose is the covariance that units share.

    Before centring, the covariance is diag(v) + F F', for v = `own` and F = `factor`. With n units
    and S = sum(v), it becomes diag(v) + L L' - v v' / S, where L is F less its mean, beside the
    column sqrt(S) / n - v / sqrt(S). The last term only lowers variances, and has no loading.
    """
    size = np.sqrt(own.sum())
    loadings = np.column_stack([factor - factor.mean(axis=0), size / len(own) - own / size])
    return own + (loadings**2).sum(axis=1) - (own / size) ** 2, loadings

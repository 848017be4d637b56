"""The covariance between units' estimates, as a few loadings for each unit."""

import numpy as np
from scipy import linalg

from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError

MAX_RANK = 20
_TOLERATED = 0.5  # the most by which a sum's variance may be understated, as a proportion
_NEGLIGIBLE = 1e-9


def factor_loadings(factor: Floats, se: Floats) -> Floats:
    """Loadings for the covariance `factor` times its transpose."""
    if factor.shape[1] <= MAX_RANK:
        return factor
    values, vectors = np.linalg.eigh((factor.T / se**2) @ factor)
    return factor @ vectors[:, _leading(values)]


def covariance_loadings(covariance: Floats, se: Floats) -> Floats:
    """Loadings for what lies off the diagonal. Directions that lower a variance are left out."""
    between, count = covariance / np.outer(se, se), len(se)
    np.fill_diagonal(between, 0.0)
    values, vectors = linalg.eigh(
        between, subset_by_index=(max(count - MAX_RANK - 1, 0), count - 1)
    )
    kept = _leading(values)
    return se[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def _leading(values: Floats) -> Ints:
    """The positions of the eigenvalues to keep, which are given in rising order."""
    if len(values) > MAX_RANK and values[-MAX_RANK - 1] > _TOLERATED:
        raise DataError(
            f"The units' estimates share their errors in more than {MAX_RANK} ways, which "
            "welfare's standard error cannot allow for. Many controls that vary little within "
            "units do that, such as a second set of fixed effects. Use fewer or coarser controls."
        )
    return np.flatnonzero(values > _NEGLIGIBLE)[::-1][:MAX_RANK]

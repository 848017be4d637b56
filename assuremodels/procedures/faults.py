"""A chi-square test that some scores have a mean of zero."""

from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats

_FLAT = 1e-6  # an axis with less than this share of the greatest variance is dropped


def _whitening(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > _FLAT * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept])


def greater(first: Floats, second: Floats) -> Floats:
    """A covariance that is the greater of the two along each axis that they share."""
    whitening = _whitening(first + second)
    shares, turn = np.linalg.eigh(whitening.T @ first @ whitening)
    axes = (first + second) @ whitening @ turn
    return (axes * np.maximum(shares, 1 - shares)) @ axes.T


class Misfit(NamedTuple):
    """Scores `found` along `axes` of unit variance, and the `share` of them beyond chance."""

    share: float
    axes: Floats
    found: Floats

    @classmethod
    def of(cls, total: Floats, covariance: Floats, level: float) -> "Misfit":
        found = total @ (axes := _whitening(covariance))
        bar = special.chdtri(max(len(found), 1), level)
        return cls(1 - bar / max(found @ found, bar), axes, found)

"""The rows that a prior is fitted to, and weighted regression on their covariates."""

from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats, Ints, Units

_WELL_CONDITIONED = 1e-8  # above this ratio of eigenvalues, x'x is accurate enough to whiten x
_DEPENDENT = 1e-13  # a singular value below this fraction of the largest is rounding
_EQUAL = 1e-6  # scales this close differ by rounding, in single precision if not in double
_BLOCK = 2048  # rows: with 20 columns, several times as fast as one large product
_UNSEEN = 1e-11  # a direction with less of its sum of squares in the sample is not identified


def _whitening(x: Floats) -> Floats:
    """A matrix W for which x W has orthonormal columns with the same span as `x`.

    Regressions for the prior mean use that basis, so that collinear or badly scaled covariates do
    no harm. Linearly dependent columns are dropped. The Gram matrix is used if it is well
    conditioned, and otherwise the slower QR and singular value decompositions.
    """
    gram = x.T @ x
    if len(gram) == 1 and gram[0, 0] > 0:
        return gram**-0.5
    if not gram.any():
        return gram[:, :0]
    norms = np.sqrt(np.diag(gram))
    norms[norms == 0] = 1.0
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    if values[0] > _WELL_CONDITIONED * values[-1]:
        return vectors / np.sqrt(values) / norms[:, None]
    _, singular, rows = np.linalg.svd(np.linalg.qr(x, mode="r") / norms, full_matrices=False)
    kept = singular > _DEPENDENT * singular[0]
    return rows[kept].T / singular[kept] / norms[:, None]


def solve(gram: Floats, right: Floats) -> Floats:
    """Solve gram b = right, by least squares if very unequal weights left `gram` singular."""
    if len(gram) == 1:
        return right / gram[0, 0]
    try:
        return np.asarray(np.linalg.solve(gram, right))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.lstsq(gram, right, rcond=None)[0])


def cross_products(basis: Floats, weights: Floats) -> Floats:
    """basis diag(weights) basis', where `basis` has a column for each unit.

    This is X'WX of the weighted regressions and Hessians by which priors are fitted. It is summed
    over blocks of units that stay in the cache.
    """
    gram = (basis[:, :_BLOCK] * weights[:_BLOCK]) @ basis[:, :_BLOCK].T
    for start in range(_BLOCK, len(weights), _BLOCK):
        block = basis[:, start : start + _BLOCK]
        gram += (block * weights[start : start + _BLOCK]) @ block.T
    return gram


def has_covariates(x: Floats) -> bool:
    """Whether the design matrix `x` is more than an intercept."""
    return x.shape[1] > 1 or bool(np.count_nonzero(x != x[:1]))


def all_equal(scales: Floats) -> bool:
    """Whether positive standard errors or exposures are all the same, apart from rounding."""
    return bool(scales.max() <= scales.min() * (1 + _EQUAL))


def sums(codes: Ints, values: Floats, count: int = 0) -> Floats:
    """The total of `values` for each code from 0, for at least `count` codes."""
    return np.asarray(np.bincount(codes, values, count), dtype=float)


class LeastSquares(NamedTuple):
    """A regression's coefficients on a sample's basis, its residuals, and its Gram matrix."""

    solution: Floats
    residuals: Floats
    gram: Floats


class WeightedRows(NamedTuple):
    """The units with positive sample weight, and a well-conditioned basis for their covariates."""

    # Their observations, scales and sample weights.
    y: Floats
    scale: Floats
    weights: Floats
    total: float  # the sum of the weights, which stands for the number of rows
    basis: Floats  # well-conditioned columns that span their covariates: columns by rows
    to_coef: Floats  # takes coefficients on the basis to coefficients on x
    # Coefficients on x that are zero on the sample and as near 1 as can be on the other rows.
    unseen: Floats

    @classmethod
    def of(cls, units: Units, weights: Floats | None) -> "WeightedRows":
        """The sample that `weights` draw from `units`. None takes each row once.

        Priors are fitted to this, so that one code serves the full data, a fold and a resample.
        Directions of the covariates in which only the left-out rows vary are dropped from the
        basis.
        """
        y, scale, x = units.y, units.scale, units.x
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
        to_coef, unseen = _whitening(x), np.zeros(x.shape[1])
        if np.count_nonzero(weights) == len(y):
            return cls(y, scale, weights, float(weights.sum()), to_coef.T @ x.T, to_coef, unseen)
        rows = weights.nonzero()[0]
        basis = to_coef.T @ x.take(rows, axis=0).T
        gram = basis @ basis.T
        shares, directions = (gram[0], np.ones((1, 1))) if len(gram) == 1 else np.linalg.eigh(gram)
        if len(shares) and shares[0] <= _UNSEEN:
            seen = shares > _UNSEEN
            lost = to_coef @ directions[:, ~seen]
            unseen = lost @ (x.sum(axis=0) @ lost)
            basis, to_coef = directions[:, seen].T @ basis, to_coef @ directions[:, seen]
        total = float(weights.sum())
        return cls(y[rows], scale[rows], weights[rows], total, basis, to_coef, unseen)

    def average(self, values: Floats) -> float:
        """The mean of one value for each row, weighted by the sample weights."""
        return float(self.weights @ values) / self.total

    def regress(self, values: Floats, precision: Floats | None = None) -> LeastSquares:
        """Regress `values` on the covariates, weighting by the sample weights times `precision`."""
        weights = self.weights if precision is None else self.weights * precision
        gram = cross_products(self.basis, weights)
        solution = solve(gram, self.basis @ (weights * values))
        return LeastSquares(solution, values - np.dot(solution, self.basis), gram)

    def coef(self, solution: Floats, level: float) -> Floats:
        """The coefficients on x that give the same fit as `solution` does on the basis.

        Fits are done on an orthogonalised basis of the covariates, but a prior must apply to any
        units' own columns. Rows that the sample cannot predict, such as those of a left-out
        category, get about `level`.
        """
        return self.to_coef @ solution + level * self.unseen

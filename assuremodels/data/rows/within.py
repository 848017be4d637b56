"""Least squares with an intercept, and perhaps a slope, for each unit, but no column for any."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assuremodels.data.columns import listing
from assuremodels.data.rows.reading import Rows
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError

_CELLS = 500_000  # of the controls at a time, so that they are never copied whole
_FLAT = 1e-22  # of a sum of squares: what rounding leaves of a constant
_COLLINEAR = 1e-11  # the least eigenvalue of the controls' correlations
_MANY_UNITS = 30  # from which the coefficients' covariance is clustered by unit


class Within:
    """Each unit's own regression.

    Attributes
    ----------
    mass, information
        Each unit's total weight, and the reciprocal of its effect's variance at unit noise.
    centred
        The regressor less its unit's mean, or None if effects are means.
    has_effect, df
        Whether the regressor varies in each unit, and the residual degrees of freedom.
    """

    def __init__(self, rows: Rows) -> None:
        self.unit, self.weight, self.count = rows.unit, rows.weight, len(rows.labels)
        self.rows = np.bincount(self.unit)
        self.mass = self.information = np.bincount(self.unit, self.weight).astype(float)
        self.centred, self.has_effect = None, np.ones(self.count, dtype=bool)
        self.df = self.rows - 1
        if rows.regressor is not None:
            centred = rows.regressor - (self.total(rows.regressor) / self.mass)[self.unit]
            squares = self.total(centred**2)
            self.has_effect = squares > _FLAT * self.total(rows.regressor**2)
            self.centred = centred * self.has_effect[self.unit]
            self.information = np.where(self.has_effect, squares, np.inf)
            self.df -= self.has_effect

    def weighted(self, values: Floats, rows: slice = slice(None)) -> Floats:
        """Values on these rows, times their weights."""
        return values if self.weight is None else values * self.weight[rows]

    def total(self, values: Floats, groups: Ints | None = None) -> Floats:
        """Weighted sums by unit, or by other groups."""
        groups = self.unit if groups is None else groups
        return np.bincount(groups, self.weighted(values)).astype(float, copy=False)

    def fit(self, values: Floats) -> Floats:
        """Each unit's mean and, in a second row if there is a regressor, its slope."""
        parts = [self.total(values) / self.mass]
        if self.centred is not None:
            parts.append(self.total(values * self.centred) / self.information)
        return np.array(parts)

    def residual(self, values: Floats, fitted: Floats, rows: slice = slice(None)) -> Floats:
        """What `fitted` leaves of the values on these rows."""
        left = values[rows] - fitted[0][self.unit[rows]]
        if self.centred is not None:
            left -= fitted[1][self.unit[rows]] * self.centred[rows]
        return left


class Regression(NamedTuple):
    """Units' effects, rows' residuals, and the controls' coefficients with their standard errors.

    The coefficients' error gives the effects the covariance `factor` times its transpose.
    """

    effect: Floats
    residual: Floats
    factor: Floats
    coefficients: Floats = np.empty(0)
    errors: Floats = np.empty(0)


def regress(rows: Rows, within: Within) -> Regression:
    """The regression, by Frisch-Waugh-Lovell. Means are taken at the average controls."""
    fitted = within.fit(rows.outcome)
    effect, residual = fitted[-1], within.residual(rows.outcome, fitted)
    width, df = len(rows.controls), within.df.sum() - len(rows.controls)
    if df < 1:
        raise DataError(
            f"{len(residual):,} rows in {within.count:,} units leave nothing from which to measure "
            "noise. Some units need more rows. If each row is an estimate, give them to am.assure."
        )
    if not width:
        return Regression(effect, residual, np.empty((within.count, 0)))
    fits = np.array([within.fit(values) for values in rows.controls.values()])

    def batches() -> Iterator[tuple[slice, Floats]]:
        step = max(_CELLS // width, within.count)
        for part in (slice(start, start + step) for start in range(0, len(residual), step)):
            pairs = zip(rows.controls.values(), fits, strict=True)
            yield part, np.array([within.residual(*pair, part) for pair in pairs])

    gram, moments = np.zeros((width, width)), np.zeros(width)
    for part, x in batches():
        weighted = within.weighted(x, part)
        gram += weighted @ x.T
        moments += weighted @ residual[part]
    root = _inverse_root(gram, fits[:, 0] ** 2 @ within.mass, rows)
    coefficients, scores = root @ (moments @ root), np.zeros((within.count, width))
    for part, x in batches():
        residual[part] -= coefficients @ x
        cells = within.weighted(residual[part], part), within.unit[part], np.arange(x.shape[1] + 1)
        scores += sparse.csc_array(cells, shape=(within.count, x.shape[1])) @ x.T
    # Clustering by unit allows for shocks, but collapses for a control that varies in few units.
    values, vectors = np.linalg.eigh(root.T @ (scores.T @ scores) @ root)
    classical = within.weighted(residual) @ residual / df
    root = root @ vectors * np.sqrt(np.maximum(values * (within.count >= _MANY_UNITS), classical))
    exposure = fits[:, -1].T
    if within.centred is None:
        exposure = exposure - np.average(exposure, axis=0, weights=within.mass)
    factor, errors = exposure @ root, np.linalg.norm(root, axis=1)
    return Regression(effect - exposure @ coefficients, residual, factor, coefficients, errors)


def _inverse_root(gram: Floats, between: Floats, rows: Rows) -> Floats:
    """R such that R R' inverts the controls' cross products within units, or else an error."""
    names, squares = np.array(list(rows.controls)), np.diag(gram)
    remedy = (
        "cannot be told from the units' effects. Remove it here, and use it as a covariate of "
        "the rule: .join() it to the estimates, and add it to am.assure's formula."
    )
    if (flat := squares <= _FLAT * (squares + between)).any():
        how = "within a unit" if rows.regressor is None else "within a unit apart from effect="
        raise DataError(f"The control {listing(names[flat])} never varies {how}, so it {remedy}")
    sizes = np.sqrt(np.outer(squares, squares))
    values, vectors = np.linalg.eigh(gram / sizes)
    if values[0] < _COLLINEAR:
        raise DataError(
            f"The controls {listing(names[np.abs(vectors[:, 0]) > 1e-4])} are collinear within "
            f"units. One of them repeats the others, or {remedy}"
        )
    return vectors / np.sqrt(np.outer(squares, values))

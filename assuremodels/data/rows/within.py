"""Least squares with an intercept, and perhaps a slope, for each unit, but without dummies."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from assuremodels.data.rows.rank import inverse_root
from assuremodels.data.rows.reading import Rows
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError

_CELLS = 500_000  # entries of the controls held at a time, so that they are never copied whole
_FLAT = 1e-22  # of a sum of squares: what rounding leaves of a constant
_PASSES = 3  # of iterative refinement, at most: only ill-conditioned controls need a second
_NO_DF = 0.5  # degrees of freedom too few to measure a variance
_MANY_UNITS = 30  # with fewer clusters, a covariance clustered by unit is too noisy to use


class Within:
    """The within transformation: each unit's own weighted regression on a constant and any slope.

    A unit's *effect* is its slope if the rows have a regressor, and otherwise its mean.

    Attributes
    ----------
    count, rows, mass
        The number of units, and each one's number of rows and total weight.
    information
        One over the variance of each unit's effect, if rows' variances are one over their weights.
        It is set to infinity for a unit that has no effect, so that dividing by it gives zero.
    centred
        The regressor less its unit's mean, or None if effects are means.
    has_effect, df
        Whether each unit's effect can be estimated, and its residual degrees of freedom.
    """

    def __init__(self, rows: Rows) -> None:
        """Total each unit's rows, weight and information, for its own regression on its rows.

        A unit's *effect* is its mean, or its slope if there is a regressor. The regressor is
        centred within units, and a unit in which it does not vary has no effect.
        """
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
        """`values`, which belong to this slice of the rows, times those rows' weights, if any."""
        return values if self.weight is None else values * self.weight[rows]

    def total(self, values: Floats, groups: Ints | None = None) -> Floats:
        """The weighted sum of `values` over the rows of each unit, or of each of `groups`."""
        groups = self.unit if groups is None else groups
        return np.bincount(groups, self.weighted(values)).astype(float, copy=False)

    def fit(self, values: Floats) -> Floats:
        """Regress `values` within units: a row of units' means and, with a regressor, of slopes.

        Subtracting this fit, by `residual`, removes the units' fixed effects without any dummies.
        """
        parts = [self.total(values) / self.mass]
        if self.centred is not None:
            parts.append(self.total(values * self.centred) / self.information)
        return np.array(parts)

    def residual(self, values: Floats, fitted: Floats, rows: slice = slice(None)) -> Floats:
        """`values` on this slice of the rows, less the units' means and slopes in `fitted`.

        This is the within transformation, which removes the units' fixed effects. `fitted` comes
        from `fit`.
        """
        left = values[rows] - fitted[0][self.unit[rows]]
        if self.centred is not None:
            left -= fitted[1][self.unit[rows]] * self.centred[rows]
        return left


class Regression(NamedTuple):
    """A fixed-effects fit: units' effects, rows' residuals, and the controls' coefficients.

    Attributes
    ----------
    factor
        Units by factors. The coefficients' error gives the effects the covariance factor factor'.
    errors
        The coefficients' standard errors. A redundant control has NaN, and the coefficient 0.
    classical
        What `factor` would be if rows were independent, with variances of 1 over their weights.
    retained
        The shares of the expected sums of squares within and between blocks that the controls
        leave in the residuals, or None if the two are not told apart.
    """

    effect: Floats
    residual: Floats
    factor: Floats
    coefficients: Floats = np.empty(0)
    errors: Floats = np.empty(0)
    classical: Floats = np.empty(0)
    retained: Floats | None = None

    def restored(self, within: Within, block: Ints | None) -> Floats:
        """The residuals, scaled up for the degrees of freedom that the controls took from them.

        Their sums of squares then estimate the noise as if the coefficients were known. With
        blocks, the parts within and between blocks are scaled apart.
        """
        if block is None or self.retained is None:
            return self.residual / np.sqrt(1 - np.isfinite(self.errors).sum() / within.df.sum())
        means = (within.total(self.residual, block) / np.bincount(block, within.weight))[block]
        scaled = self.retained**-0.5 @ [self.residual - means, means]
        return within.residual(scaled, within.fit(scaled))


def regress(rows: Rows, within: Within) -> Regression:
    """Regress the outcome on the controls and the units' effects, by Frisch-Waugh-Lovell.

    This gives each unit's *effect*, its mean or its slope adjusted for the controls. A *block* is a
    group of a unit's rows that share a random shock. Effects that are means are taken at the
    sample's average controls. The coefficients' covariance is that of a model with rows' noise and
    blocks' shocks. With many units, it is raised to the covariance clustered by unit in any
    direction where that is larger.
    """
    fitted = within.fit(rows.outcome)
    effect, residual = fitted[-1], within.residual(rows.outcome, fitted)
    if within.df.sum() <= (width := len(rows.controls)):
        raise DataError(
            f"{len(residual):,} rows in {within.count:,} units leave nothing from which to measure "
            "noise. Some units need more rows. If each row is an estimate, give them to am.assure."
        )
    if not width:
        return Regression(effect, residual, none := np.empty((within.count, 0)), classical=none)
    fits = np.array([within.fit(values) for values in rows.controls.values()])

    def batches() -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the rows, each with its controls' residuals within units.

        Working a slice at a time avoids a full copy of the controls.
        """
        step = max(_CELLS // width, within.count, width)
        for part in (slice(start, start + step) for start in range(0, len(residual), step)):
            pairs = zip(rows.controls.values(), fits, strict=True)
            yield part, np.array([within.residual(*pair, part) for pair in pairs])

    def triangle() -> Floats:
        """R in the QR decomposition of the weighted controls' residuals within units.

        It is the slower, more precise way to factor their cross products, for nearly collinear
        controls. The units' fits in `fits` are first corrected, in place, for their rounding error.
        """
        for fit, values in zip(fits, rows.controls.values(), strict=True):
            fit += within.fit(within.residual(values, fit))
        upper = np.zeros((width, width))
        for part, x in batches():
            x *= 1.0 if within.weight is None else np.sqrt(within.weight[part])
            upper = np.asarray(np.linalg.qr(np.vstack([upper, x.T]), mode="r"))
        return upper

    gram, moments = np.zeros((width, width)), np.zeros(width)
    for part, x in batches():
        weighted = within.weighted(x, part)
        gram += weighted @ x.T
        moments += weighted @ residual[part]
    sizes = np.array([within.mass, np.where(within.has_effect, within.information, 0.0)])
    root = inverse_root(rows.controls, gram, fits, sizes[: len(fitted)], triangle)
    coefficients = np.zeros(width)
    for _ in range(_PASSES):
        step, scores = root @ (moments @ root), np.zeros((within.count, width))
        for part, x in batches():
            residual[part] -= step @ x
            columns = np.arange(x.shape[1] + 1)
            cells = within.weighted(residual[part], part), within.unit[part], columns
            scores += sparse.csc_array(cells, shape=(within.count, x.shape[1])) @ x.T
        coefficients, moments = coefficients + step, scores.sum(axis=0)
        if ((moments @ root) ** 2).sum() <= _FLAT * (within.weighted(residual) @ residual):
            break
    # Clustering by unit allows for shocks, but collapses for a control that varies in few units.
    # So in no direction may the coefficients' variance fall below that of the model.
    model, retained = _model_covariance(rows, within, residual, fits, root)
    scores = scores @ root * (within.count >= _MANY_UNITS)
    values, vectors = np.linalg.eigh(scores.T @ scores - model)
    values, vectors = np.linalg.eigh(model + vectors * values.clip(0) @ vectors.T)
    covariance_root, exposure = root @ vectors * np.sqrt(values.clip(0)), fits[:, -1].T
    if within.centred is None:
        exposure = exposure - np.average(exposure, axis=0, weights=within.mass)
    errors = np.where(root.any(axis=1), np.linalg.norm(covariance_root, axis=1), np.nan)
    effect, factor = effect - exposure @ coefficients, exposure @ covariance_root
    return Regression(effect, residual, factor, coefficients, errors, exposure @ root, retained)


def _model_covariance(
    rows: Rows, within: Within, residual: Floats, fits: Floats, root: Floats
) -> tuple[Floats, Floats | None]:
    """The coefficients' covariance if rows have independent noise and blocks have random shocks.

    A *block* is a group of a unit's rows that share a shock. This covariance is the floor under the
    one clustered by unit, which collapses for a control that varies in few units. It is for the
    controls times `root`, which are orthonormal within units; `fits` holds each control's means and
    slopes by unit. Also returns the shares of the sums of squares within and between blocks that
    the controls leave in the residuals, or None if no shocks can be seen.

    Let P be those controls' cross products between blocks. If the mean square of the noise is w
    within blocks and w + d between them, the covariance is w I + d P. Both come from the residuals'
    sums of squares by Henderson's third method, with blocks taken as of equal weight.
    """
    squares, df, rank = within.weighted(residual) @ residual, within.df.sum(), root.shape[1]
    independent = np.eye(rank) * squares / (df - rank), None
    if (block := rows.block) is None:
        return independent
    mass, owner = np.bincount(block, within.weight), np.empty(block.max() + 1, dtype=np.intp)
    owner[block] = within.unit
    t_sum = 0.0 if within.centred is None else within.total(within.centred, block)
    blocks_df = len(mass) - within.count - (t_sum**2 / mass / within.information[owner]).sum()
    if blocks_df < _NO_DF:
        return independent
    sums = np.array([within.total(values, block) for values in rows.controls.values()])
    for k, column in enumerate([mass, t_sum][: fits.shape[1]]):
        sums -= fits[:, k].take(owner, axis=1) * column
    between = (means := root.T @ sums / np.sqrt(mass)) @ means.T
    if (left := blocks_df - np.trace(between)) < _NO_DF:
        raise DataError(
            "The controls explain every difference between a unit's blocks, so the blocks' shocks "
            "cannot be measured. Use fewer controls that are constant within blocks."
        )
    if df - rank - left < _NO_DF:  # as when each block is one row
        return independent
    # The multiples of w and of d in the expected sums of squares within and between blocks.
    leaked = max(np.trace(between) - (between**2).sum(), 0.0)
    expected = np.array([[df - rank - left, leaked], [left, left - leaked]])
    seen = (within.total(residual, block) ** 2 / mass).sum()
    w, d = np.linalg.lstsq(expected, [squares - seen, seen], rcond=None)[0]
    if d <= 0:
        return independent
    w = max(w, _FLAT * d)
    whole = [w * (df - blocks_df), (w + d) * blocks_df]
    return w * np.eye(rank) + d * between, expected @ [w, d] / whole

"""Risk adjustment of a two-valued outcome: a logit with an intercept, but no column, for each unit.

The model is P(event) = expit(intercept of the unit + index), where the index is controls times
coefficients. A unit's estimate is its directly standardised rate: the mean of that probability
over the whole sample's rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import linalg, sparse
from scipy.special import expit, logit

from assuremodels.data.columns import listing
from assuremodels.data.rows.noise import MeasuredNoise, measure
from assuremodels.data.rows.reading import Rows
from assuremodels.data.rows.within import _MANY_UNITS, Regression, Within
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError

_BATCH = 4096  # rows at a time, which stay in the processor's cache
_STEPS = 200  # at most. Newton's method takes about 6, and 25 if a control separates
_CONVERGED = 1e-14  # the squared length of Newton's step, in standard errors
_CLOSE = 1e-4  # what will do after half of the steps, where the likelihood is nearly flat
_ROUNDING = 1e-13  # of a sum over rows
_SEPARATED = 1e-9  # the mean p (1 - p) along a combination of controls with no finite estimate
_NEGLIGIBLE = 1e-4  # a control's part in such a combination
_MATERIAL, _EVIDENT = 0.05, 2.0  # a bias to correct: of the coefficients, and in standard errors
_GRID = 0.004  # in log-odds. Binning and interpolating then each move a rate by under 3e-7
_PRIOR_INFORMATION = 10.0  # 1 / variance of intercepts that differ typically, by 0.3 in log-odds
_CURVED = 0.2  # the standard errors between curve and tangent, from which a note tells of the bias
_STEEPEST = 20.0  # the most that a rate moves with the unit's own, as inverse weights are trimmed
_WIDEST = 0.25  # the largest variance of anything between 0 and 1


class Adjusted(NamedTuple):
    """The rates and their noise in the outcome's units, with columns and notes for the reader."""

    fit: Regression
    noise: MeasuredNoise
    columns: dict[str, Floats]
    notes: tuple[str, ...]


def uses_logit(rows: Rows, linear: Regression, link: str | None) -> bool:
    """Whether to fit the logit. Without controls, its rates would be the units' means."""
    applies = rows.regressor is None and rows.binary
    if link == "logit" and not applies:
        raise DataError(
            'link="logit" needs an outcome with two values, such as 0 and 1, and no effect=. '
            "Leave link= out to adjust by least squares."
        )
    return applies and link != "linear" and bool(np.isfinite(linear.errors).any())


def adjust(rows: Rows, within: Within, linear: Regression) -> Adjusted:
    """Fit the logit and standardise. Controls that the `linear` fit left out are left out.

    A standardised rate is a curved function of the unit's own rate, so with few rows it is biased.
    Noise and welfare are therefore measured on a tangent to that curve, which is linear in the
    outcomes. It touches at the common intercept for a unit with little information, and nears the
    unit's own intercept as information grows.
    """
    low, span, unit = rows.outcome.min(), np.ptp(rows.outcome), rows.unit
    kept = np.isfinite(linear.errors)
    controls = {name: x for (name, x), use in zip(rows.controls.items(), kept, strict=True) if use}
    model = _ProfileLikelihood(replace(rows, controls=controls), within)
    coefficients, errors = linear.coefficients.copy(), linear.errors.copy()
    point, root, errors[kept], notes = _coefficients(model, np.array([*controls]), rows.block)
    coefficients[kept] = model.basis @ point.coefficients

    offset = model.between @ point.coefficients
    index, events = model.x @ point.coefficients + offset[unit], within.total(model.event)
    shares, squares = model.weight / within.mass.sum(), within.total(model.weight)
    common = _intercepts(index, 0 * unit, shares, np.array([shares @ model.event]))
    risk = expit(common + index)
    expected, information = within.total(risk), within.total(risk * (1 - risk))
    # The tangent touches where the unit has the rate `drawn`, between its expected one and its own.
    trust = information / (information + _PRIOR_INFORMATION * squares / within.mass)
    drawn = ((expected + trust * (events - expected)) / within.mass).clip(_ROUNDING, 1 - _ROUNDING)
    touching = _intercepts(index, unit, model.shares, drawn, common + 0 * drawn)
    own = np.where(model.mixed, point.intercepts - offset, common)
    tables = _standardise(np.array([own, common + 0 * own, touching]), index, shares, model)

    def tangent(table: Floats, p: Floats) -> tuple[Floats, Floats, Floats]:
        """The rates' slopes in the units' own rates, their variances, and their `factor`."""
        information, means = model.moments(p)
        variance = within.total(model.weight * (p * (1 - p)).clip(_ROUNDING)) / within.mass**2
        slope = np.minimum(table[:, 1] * within.mass / information, np.sqrt(_WIDEST / variance))
        tilt = table[:, 2:] - (slope * information / within.mass)[:, None] * (means + model.between)
        return np.minimum(slope, _STEEPEST), slope**2 * variance, span * tilt @ root

    # The tables are at the own, the common and the touching intercepts, in that order.
    rate = np.where(model.mixed, tables[0, :, 0].clip(0, 1), events > 0)
    residual = (span * tangent(tables[0], point.risk)[0] * model.mixed)[unit]
    residual *= model.event - point.risk
    _, variance, typical = tangent(tables[1], risk)
    risk, level = expit(touching[unit] + index), tables[2, :, 0]
    slope, _, factor = tangent(tables[2], risk)
    fit = Regression(
        low + span * rate, residual, factor, coefficients, errors, retained=linear.retained
    )

    # Noise is pooled over units as a multiple of its variance at the common intercept, which does
    # not depend on the rows' weights.
    scale = np.sqrt(variance * within.mass**2 / squares / tables[1, 0, 1])
    excess = events / within.mass - drawn
    residual = (span * slope / scale)[unit] * (model.event - risk - excess[unit])
    noise = measure(
        rows, within, fit._replace(residual=residual, factor=typical / scale[:, None]), 0.0
    )
    # A unit's influence on the pool acts through the other units' variances, not its own.
    views = replace(
        noise.views.times(scale), pool_influence=noise.views.pool_influence * np.mean(scale**2)
    )
    # A decision without a piece follows the curve, which is nearly straight in log-odds.
    without = ((drawn + excess)[:, None] - views.shift / (span * slope)[:, None]).clip(0, 1)
    level, straight = level.clip(_ROUNDING, 1 - _ROUNDING), level + slope * excess
    power = slope * drawn * (1 - drawn) / (level * (1 - level))
    without = expit(logit(level) + power * (logit(without.T) - logit(drawn)))
    shift = span * (straight - without).T
    views = replace(views, gap=np.c_[span * (straight - rate), shift - views.shift], shift=shift)
    if np.mean(views.gap[:, 0] ** 2 / views.pooled) > _CURVED**2:
        notes.append(
            "With so little information in a unit, its estimate keeps some of its case mix: it "
            "tends to be too low if its rows are of low risk, and too high if they are of high "
            "risk. Welfare allows for that. To judge one unit, compare observed with expected."
        )

    se_own = measure(rows, within, fit, 0.0).se_own
    noise = noise._replace(views=views, se=scale * noise.se, se_own=se_own)
    return Adjusted(fit, noise, {"observed": events, "expected": expected}, tuple(notes))


def _coefficients(
    model: "_ProfileLikelihood", names: Any, block: Ints | None
) -> tuple["_Iterate", Floats, Floats, list[str]]:
    """The fit, a root of its coefficients' covariance, the controls' standard errors, and notes."""
    within = model.within
    point, notes = model.maximise(0.0), []
    if np.all(((point.risk > 0.5) == model.event)[model.mixed[model.unit]]):
        raise DataError(
            "The outcome never varies within a unit, beyond what the controls predict without "
            'fail, so a logit cannot be fitted. Use fewer controls, or link="linear".'
        )
    # With T rows a unit, maximum likelihood overstates the coefficients by about 1 / T.
    bias = point.root.T @ model.score(point, model.modifier)
    if np.linalg.norm(bias) > max(_MATERIAL * point.size, _EVIDENT * model.dispersion**0.5):
        point = model.maximise(1.0)
        notes.append(
            "With so few rows in a unit, maximum likelihood overstates the coefficients. They "
            "maximise a modified profile likelihood, and differ from those of a logit on dummies."
        )
    residual = (model.event - point.risk) * model.mixed[model.unit]
    # As for least squares, the larger of the clustered and the classical variance, by direction.
    cluster = model.unit if block is None or within.count >= _MANY_UNITS else block
    owner = np.zeros(cluster.max() + 1, dtype=np.intp)
    owner[cluster] = model.unit
    scores = model.totals(residual, cluster)
    scores -= point.means[owner] * within.total(residual, cluster)[:, None]
    values, vectors = np.linalg.eigh(point.root.T @ (scores.T @ scores) @ point.root)
    values = np.maximum(values * (len(owner) >= _MANY_UNITS), model.dispersion)
    root = point.root @ vectors * np.sqrt(values)
    parts = np.linalg.norm(model.basis @ point.separated, axis=1)
    infinite = parts > _NEGLIGIBLE * np.linalg.norm(model.basis, axis=1)
    errors = np.where(infinite, np.inf, np.linalg.norm(model.basis @ root, axis=1))
    if infinite.any():
        notes.append(
            f"No finite coefficient can be estimated for {listing(names[infinite])}"
            ", as when a category has no events, or occurs only in units without any. The figure "
            "shown is arbitrary, and its error is left out. Merge rare categories."
        )
    return point, root, errors, notes


class _Iterate(NamedTuple):
    """The fit at some coefficients.

    `information` is each unit's sum of p (1 - p), and `means` its controls' means with those
    weights. `root` times its transpose inverts the coefficients' information, except along the
    columns of `separated`, where there is none. `size` is the coefficients' length in that
    information's metric.
    """

    coefficients: Floats
    intercepts: Floats
    risk: Floats
    information: Floats
    means: Floats
    root: Floats
    separated: Floats
    size: float


class _ProfileLikelihood:
    """The log-likelihood of the coefficients, with each unit's intercept at its best.

    Attributes
    ----------
    x, between, basis
        The controls less their units' means, and those means less the sample's. Both are multiplied
        by `basis`, which makes `x` orthonormal, whatever the controls' units and origins.
    standard
        `basis` for controls scaled to equal spread.
    mixed
        Whether a unit has both outcomes. The others say nothing about the coefficients.
    dispersion
        The ratio of the score's variance to the information: 1 without weights.
    modifier, floor
        The modified profile likelihood adds `modifier` times log(information + `floor`) for each
        unit. The floor is 1 without weights. It keeps a unit whose outcomes are well predicted
        from pulling the coefficients to zero.
    """

    def __init__(self, rows: Rows, within: Within) -> None:
        self.within, self.unit, count = within, rows.unit, len(rows.unit)
        self.event = (rows.outcome > rows.outcome.min()).astype(float)
        self.weight = within.weighted(np.ones(count))
        self.shares = self.weight / within.mass[self.unit]
        self.batches = [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]
        means = np.array([within.fit(values)[0] for values in rows.controls.values()]).T.copy()
        self.x = np.empty((count, len(rows.controls)))
        for part in self.batches:
            self.x[part] = np.array([v[part] for v in rows.controls.values()]).T
            self.x[part] -= means[self.unit[part]]
        triangles = [np.linalg.qr(self.x[part], "r") for part in self.batches]
        triangle = np.linalg.qr(np.vstack(triangles), "r")
        self.basis = linalg.solve_triangular(triangle, np.eye(len(triangle)))
        self.standard = np.linalg.norm(triangle, axis=0)[:, None] * self.basis
        for part in self.batches:
            self.x[part] = self.x[part] @ self.basis
        self.between = (means - np.average(means, 0, within.mass)) @ self.basis
        events, squares = np.bincount(self.unit, self.event), within.total(self.weight)
        self.mixed = (events > 0) & (events < within.rows)
        self.rates = np.where(self.mixed, within.total(self.event) / within.mass, 0.5)
        self.dispersion = squares.sum() / within.mass.sum()
        # T / (T - 1) for T rows, which makes the modified likelihood the conditional one for small
        # coefficients. With weights, T is Kish's effective number.
        self.gain = 1 / (1 - np.minimum(squares / within.mass**2, 0.5))
        self.floor = squares / within.mass
        restored = 1 + self.floor / (within.mass * self.rates * (1 - self.rates))
        self.modifier = self.mixed * self.gain * restored * self.floor / 2

    def totals(self, values: Floats, groups: Ints | None = None) -> Floats:
        """Weighted sums of the values times `x`, by unit or by other groups."""
        cells = self.weight * values, self.unit if groups is None else groups
        return np.asarray(sparse.csc_array((*cells, np.arange(len(values) + 1))) @ self.x)

    def moments(self, risk: Floats) -> tuple[Floats, Floats]:
        """`information` and `means`, as in `_Iterate`."""
        variance = (risk * (1 - risk)).clip(_ROUNDING)
        information = self.within.total(variance)
        return information, self.totals(variance) / information[:, None]

    def score(self, point: _Iterate, modifier: Floats) -> Floats:
        """The gradient of the (modified) profile log-likelihood."""
        p, residual = point.risk, (self.event - point.risk) * self.mixed[self.unit]
        if modifier.any():
            residual += (
                (modifier / (point.information + self.floor))[self.unit] * p * (1 - p) * (1 - 2 * p)
            )
        return (self.weight * residual) @ self.x - self.within.total(residual) @ point.means

    def maximise(self, modified: float) -> _Iterate:
        """Newton's method with step-halving, for the modified likelihood if `modified` is 1."""
        coefficients, step = np.zeros((2, self.x.shape[1]))
        modifier, gain = modified * self.modifier, self.mixed * self.gain**modified
        best, start = -np.inf, logit(self.rates)
        counted, sign = self.weight * self.mixed[self.unit], 2 * self.event - 1
        for count in range(_STEPS):
            index = self.x @ (coefficients + step)
            intercepts = _intercepts(index, self.unit, self.shares, self.rates, start)
            index += intercepts[self.unit]
            risk = expit(index)
            information, means = self.moments(risk)
            value = counted @ scipy.special.log_expit(sign * index) + modifier @ np.log(
                information + self.floor
            )
            if value < best - _ROUNDING * (abs(best) + counted.sum()):
                step, start = step / 2, (start + intercepts) / 2
                continue
            coefficients, best = coefficients + step, value
            weight = self.weight * gain[self.unit] * (risk * (1 - risk)).clip(_ROUNDING)
            hessian = sum((self.x[part].T * weight[part]) @ self.x[part] for part in self.batches)
            values, vectors = np.linalg.eigh(hessian - (means.T * (gain * information)) @ means)
            finite = values > _SEPARATED * self.weight.mean()
            root, separated = vectors[:, finite] / np.sqrt(values[finite]), vectors[:, ~finite]
            # Where the data are silent, move the controls' own coefficients as little as possible.
            root -= separated @ np.linalg.pinv(self.standard @ separated) @ self.standard @ root
            size = float(values.clip(0) @ (coefficients @ vectors) ** 2) ** 0.5
            point = _Iterate(
                coefficients, intercepts, risk, information, means, root, separated, size
            )
            distance = root.T @ self.score(point, modifier)
            if distance @ distance / self.dispersion < (
                _CONVERGED if 2 * count < _STEPS else _CLOSE
            ):
                return point
            step = root @ distance
            start = intercepts - means @ step
        raise DataError('The logit did not converge. Use fewer controls, or link="linear".')


def _intercepts(
    index: Floats, unit: Ints, shares: Floats, rates: Floats, start: Floats | None = None
) -> Floats:
    """The intercepts at which units' mean risks equal their rates: Newton's method, or bisection
    where that would leave the bracket. `shares` sum to 1 in each unit.
    """
    low, high = logit(rates) - index.max() - 1, logit(rates) - index.min() + 1
    intercepts = np.clip(logit(rates) if start is None else start, low, high)
    for _ in range(_STEPS):
        risk = expit(intercepts[unit] + index)
        weighted = shares * risk
        gap, slope = rates - np.bincount(unit, weighted), np.bincount(unit, weighted * (1 - risk))
        low, high = np.where(gap > 0, intercepts, low), np.where(gap < 0, intercepts, high)
        step = gap / slope.clip(_ROUNDING)
        done = (np.abs(step) < _CONVERGED**0.5) | (np.abs(gap) < _ROUNDING * rates)
        inside = (low <= intercepts + step) & (intercepts + step <= high)
        intercepts = np.where(inside | done, intercepts + step, (low + high) / 2)
        if done.all():
            break
    return intercepts


def _standardise(
    intercepts: Floats, index: Floats, shares: Floats, model: _ProfileLikelihood
) -> Any:
    """At each intercept, the sample's means of p, of p (1 - p), and of that times each control.

    The index is binned, and the means are interpolated between the nearest intercepts on a grid.
    """
    bins = pd.factorize(np.rint(index / (2 * _GRID)))[0]
    mass = np.bincount(bins, shares)
    centres = np.bincount(bins, shares * index) / mass
    controls = model.totals(shares / model.weight, bins)
    controls += sparse.coo_array((shares, (bins, model.unit))) @ model.between
    nodes, table = _GRID * np.unique(np.floor(intercepts / _GRID)[..., None] + [0, 1]), []
    for part in np.array_split(nodes, 1 + len(nodes) // 64):
        risk = expit(part[:, None] + centres)
        table.append(np.c_[risk @ mass, (risk * (1 - risk)) @ np.c_[mass, controls]])
    return scipy.interpolate.make_interp_spline(nodes, np.vstack(table), k=1)(intercepts)

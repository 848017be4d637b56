"""Risk adjustment of a binary outcome, by a logit with a fixed effect for each unit.

The model is P(event) = expit(intercept of the unit + index), where the index is controls times
coefficients. The intercepts are profiled out, so no dummies are built. A unit's estimate is its
directly standardised rate: the mean of that probability, at its intercept, over the whole sample's
rows.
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
_CLOSE = 1e-4  # replaces _CONVERGED after half of the steps, for a nearly flat likelihood
_ROUNDING = 1e-13  # the relative rounding error of a sum over rows
_SEPARATED = 1e-9  # the mean p (1 - p) along a combination of controls with no finite estimate
_NEGLIGIBLE = 1e-4  # a control with a smaller part in a separating combination is not named
# The coefficients' bias is corrected if it exceeds both this share of them and so many std. errors.
_MATERIAL, _EVIDENT = 0.05, 2.0
_GRID = 0.004  # in log-odds. Binning and interpolating then each move a rate by under 3e-7
_PRIOR_INFORMATION = 10.0  # 1 / variance of intercepts that differ typically, by 0.3 in log-odds
_CURVED = 0.2  # in standard errors: the r.m.s. gap between rate and tangent that earns a note
_STEEPEST = 20.0  # the most that a rate moves with the unit's own, as inverse weights are trimmed
_WIDEST = 0.25  # the largest variance of anything between 0 and 1


class Adjusted(NamedTuple):
    """The result of risk adjustment, in the outcome's units.

    `fit` has the standardised rates as its effects, and `noise` their errors. `columns` holds each
    unit's observed and expected events, and `notes` any warnings for the summary.
    """

    fit: Regression
    noise: MeasuredNoise
    columns: dict[str, Floats]
    notes: tuple[str, ...]


def uses_logit(rows: Rows, linear: Regression, link: str | None) -> bool:
    """Whether to adjust for the controls by a logit and not by the least-squares fit `linear`.

    That needs a binary outcome, effects that are means, a `link` other than "linear", and at least
    one control: without any, the logit's rates would be the units' means. Raises if a logit was
    asked for and the outcome or effect rules it out.
    """
    applies = rows.regressor is None and rows.binary
    if link == "logit" and not applies:
        raise DataError(
            'link="logit" needs an outcome with two values, such as 0 and 1, and no effect=. '
            "Leave link= out to adjust by least squares."
        )
    return applies and link != "linear" and bool(np.isfinite(linear.errors).any())


def adjust(rows: Rows, within: Within, linear: Regression) -> Adjusted:
    """Fit the logit, and return each unit's standardised rate with its noise.

    A unit's *standardised rate* is its mean probability of an event if it had the whole sample's
    rows, so that units with different case mixes can be compared. Controls that the least-squares
    fit `linear` dropped as redundant are dropped here too.

    A standardised rate is a nonlinear function of the unit's raw rate, so with few rows it is
    biased. Noise and welfare are therefore measured on a tangent to that function, which is linear
    in the outcomes. The tangent touches at the intercept common to all units for a unit with little
    information, and nears the unit's own intercept as information grows.
    """
    low, span, unit = rows.outcome.min(), np.ptp(rows.outcome), rows.unit
    kept = np.isfinite(linear.errors)
    controls = {name: x for (name, x), use in zip(rows.controls.items(), kept, strict=True) if use}
    model = _ProfileLikelihood(replace(rows, controls=controls), within)
    coefficients, errors = linear.coefficients.copy(), linear.errors.copy()
    point, root, errors[kept], notes = _fit_coefficients(model, np.array([*controls]), rows.block)
    coefficients[kept] = model.basis @ point.coefficients

    offset = model.between @ point.coefficients
    index, events = model.x @ point.coefficients + offset[unit], within.total(model.event)
    shares, squares = model.weight / within.mass.sum(), within.total(model.weight)
    common = _intercepts(index, 0 * unit, shares, np.array([shares @ model.event]))
    risk = expit(common + index)
    expected, information = within.total(risk), within.total(risk * (1 - risk))
    # The tangent touches at the raw rate `shrunk`, between the unit's expected rate and its own.
    own_weight = information / (information + _PRIOR_INFORMATION * squares / within.mass)
    shrunk = ((expected + own_weight * (events - expected)) / within.mass).clip(
        _ROUNDING, 1 - _ROUNDING
    )
    touching = _intercepts(index, unit, model.shares, shrunk, common + 0 * shrunk)
    own = np.where(model.mixed, point.intercepts - offset, common)
    tables = _standardise(np.array([own, common + 0 * own, touching]), index, shares, model)

    def tangent(table: Floats, p: Floats) -> tuple[Floats, Floats, Floats]:
        """Linearise the standardised rates at one intercept for each unit: the delta method.

        This carries the noise in a unit's raw event rate over to its risk-adjusted one. `table`
        holds the rates and their derivatives at those intercepts, from `_standardise`, and `p` each
        row's probability there. Returns each rate's slope in the unit's raw rate, its variance, and
        its loadings on the coefficients' error (`Regression.factor`).
        """
        information, means = model.moments(p)
        variance = within.total(model.weight * (p * (1 - p)).clip(_ROUNDING)) / within.mass**2
        slope = np.minimum(table[:, 1] * within.mass / information, np.sqrt(_WIDEST / variance))
        gradient = table[:, 2:] - (slope * information / within.mass)[:, None] * (
            means + model.between
        )
        return np.minimum(slope, _STEEPEST), slope**2 * variance, span * gradient @ root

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
    excess = events / within.mass - shrunk
    residual = (span * slope / scale)[unit] * (model.event - risk - excess[unit])
    noise = measure(
        rows, within, fit._replace(residual=residual, factor=typical / scale[:, None]), 0.0
    )
    # A unit's influence on the pool acts through the other units' variances, not its own.
    views = replace(
        noise.views.times(scale), pool_influence=noise.views.pool_influence * np.mean(scale**2)
    )
    # The rate without a piece must follow the curve, which is nearly straight in log-odds.
    without = ((shrunk + excess)[:, None] - views.shift / (span * slope)[:, None]).clip(0, 1)
    level, straight = level.clip(_ROUNDING, 1 - _ROUNDING), level + slope * excess
    power = slope * shrunk * (1 - shrunk) / (level * (1 - level))
    without = expit(logit(level) + power * (logit(without.T) - logit(shrunk)))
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


def _fit_coefficients(
    model: "_ProfileLikelihood", names: Any, block: Ints | None
) -> tuple["_Iterate", Floats, Floats, list[str]]:
    """Estimate the logit's coefficients on the controls, which are called `names`.

    Maximum likelihood gives way to the modified profile likelihood where its incidental-parameter
    bias is large. Returns the fit; a square root of the coefficients' covariance, in the basis of
    `model.x`; each control's standard error, infinite under separation; and notes for the summary.
    """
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
    """The logit at one value of the coefficients, as Newton's method visits it.

    Attributes
    ----------
    intercepts, risk
        Each unit's best intercept at those coefficients, and each row's probability p of an event.
    information, means
        Each unit's weighted sum of p (1 - p), and its controls' means with those terms as weights.
    root, separated
        `root` times its transpose inverts the coefficients' information matrix, except along the
        columns of `separated`, where there is no information.
    size
        The coefficients' length in the metric of that matrix.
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
    """The logit's log-likelihood in the coefficients, with each unit's intercept maximised out.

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
        """Prepare the rows for fitting a logit with an intercept for each unit.

        The controls are demeaned within units and orthonormalised, so that Newton's method does not
        depend on their scales. `gain`, `floor` and `modifier` are the constants of the modified
        profile likelihood, which reduces the coefficients' bias when units have few rows.
        """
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
        """Weighted sums of `values` times each control in `x`: a row for each unit, or group.

        They are the building block of the logit's scores and of its controls' weighted means.
        """
        cells = self.weight * values, self.unit if groups is None else groups
        return np.asarray(sparse.csc_array((*cells, np.arange(len(values) + 1))) @ self.x)

    def moments(self, risk: Floats) -> tuple[Floats, Floats]:
        """Each unit's information about its intercept, and its controls' means weighted by that.

        Both are needed to profile the intercepts out of the logit's score and Hessian. A row's
        information is its weight times p (1 - p), where p is its `risk` of an event.
        """
        variance = (risk * (1 - risk)).clip(_ROUNDING)
        information = self.within.total(variance)
        return information, self.totals(variance) / information[:, None]

    def score(self, point: _Iterate, modifier: Floats) -> Floats:
        """The gradient of the profile log-likelihood in the coefficients, for Newton's method.

        It is taken at `point`. It includes the gradient of the bias correction, `modifier` times
        log(information + floor) summed over units, where the information is that about the unit's
        intercept. A `modifier` of zeros gives the plain likelihood.
        """
        p, residual = point.risk, (self.event - point.risk) * self.mixed[self.unit]
        if modifier.any():
            residual += (
                (modifier / (point.information + self.floor))[self.unit] * p * (1 - p) * (1 - 2 * p)
            )
        return (self.weight * residual) @ self.x - self.within.total(residual) @ point.means

    def maximise(self, modified: float) -> _Iterate:
        """Maximise over the coefficients by Newton's method, halving any step that goes downhill.

        `modified` is 0 for the profile likelihood, and 1 for the modified one, which has less bias
        when units have few rows. Directions in which the controls separate the outcomes are left
        out of the steps. Raises if it does not converge.
        """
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
            # Under separation, move the controls' own coefficients as little as possible.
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
    """For each unit, the intercept a at which its mean of expit(a + index) equals its rate.

    At the observed `rates` those are the maximum-likelihood intercepts, so this profiles the units'
    fixed effects out of the logit. `index` is each row's controls times their coefficients.
    `shares` are the rows' weights, which sum to 1 in each unit. Newton's method runs from `start`,
    with bisection where a step would leave the bracket.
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
    """Direct standardisation: means over the whole sample's rows, at each of `intercepts`.

    This gives the event rate that a unit with that intercept would have on the common case mix.
    `index` is each row's controls times their coefficients. With p = expit(intercept + index) and
    the rows weighted by `shares`, the result's last axis holds the mean of p, which is the
    standardised rate; of p (1 - p), its derivative in the intercept; and of p (1 - p) times each
    control, its derivatives in the coefficients. To save a pass over the rows for each unit, the
    index is binned and the means are interpolated on a grid of intercepts.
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

"""A mixture's likelihood, scores and posterior mean for each unit, compiled."""

from typing import Any

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels._tools.functions import exp, log, log1p
from assuremodels._tools.rising import rising
from assuremodels.data import Floats

LEAST_VARIANCE = 1e-8  # of a part, for counts
FURTHEST = 60.0  # a log rate or log-odds beyond this is as good as endless
# The rows that `evaluate` writes. Then come three for each part: see `Placed.blocks`.
LOG, MEAN, BY_CENTRE, BY_POWER, BY_SPREAD, PARTS = range(6)
_BLOCK = 128  # units at a time, so that their scratch arrays stay in the fastest cache
_LEAST_LOG = -150.0  # smaller ratios are zero in effect, and would lead to slow denormals


@compiled_in_order
def _normal(y: Floats, scale: Floats, location: Floats, variance: Floats, out: Floats) -> None:
    """Rows of log densities, their scores in the location and log variance, and posterior means.

    The densities leave out a factor that is the same in every part.
    """
    logs, pulls, stretches, means = out[0], out[1], out[2], out[3]
    for i in range(len(y)):
        precision, gap = 1 / (variance[i] + scale[i] * scale[i]), y[i] - location[i]
        logs[i], pulls[i] = 0.5 * (log(precision) - gap * gap * precision), gap * precision
        stretches[i] = 0.5 * variance[i] * precision * (gap * gap * precision - 1)
        means[i] = location[i] + variance[i] * precision * gap


@compiled_in_order
def _gamma(y: Floats, scale: Floats, location: Floats, variance: Floats, out: Floats) -> None:
    logs, pulls, stretches, means = out[0], out[1], out[2], out[3]
    for i in range(len(y)):
        shape = 1 / (variance[i] + LEAST_VARIANCE)
        rate = shape / exp(min(max(location[i], -FURTHEST), FURTHEST))
        (ways, slope, _), odds = rising(shape, y[i]), scale[i] / rate
        fall, pull = log1p(odds), (y[i] - shape * odds) / (1 + odds)
        logs[i], pulls[i] = ways + y[i] * log(odds) - (shape + y[i]) * fall, pull
        stretches[i], means[i] = pull - shape * (slope - fall), (shape + y[i]) / (rate + scale[i])


@compiled_in_order
def _beta(
    y: Floats, scale: Floats, location: Floats, variance: Floats, out: Floats, prime: float
) -> None:
    """Binomial counts or, if `prime` is 1 and not 0, negative binomial ones of size `scale`."""
    logs, pulls, stretches, means = out[0], out[1], out[2], out[3]
    for i in range(len(y)):
        odds = exp(min(max(location[i], -FURTHEST), FURTHEST))
        a = (1 + odds) / (variance[i] + LEAST_VARIANCE)
        b, trials = a / odds, scale[i] + prime * y[i]
        hits, misses = rising(a, y[i]), rising(b + prime, scale[i] - (1 - prime) * y[i])
        both = rising(a + b + prime, trials)
        by_a, by_b = a * (hits[1] - both[1]), b * (misses[1] - both[1])
        logs[i], pulls[i] = hits[0] + misses[0] - both[0], (a * by_a - b * by_b) / (a + b)
        stretches[i], means[i] = -(by_a + by_b), (a + y[i]) / ((1 - prime) * a + b + scale[i])


@compiled_in_order
def _place(part: Floats, centre: Floats, spread: Floats, lean: Floats, out: Floats) -> None:
    """Rows of a part's location, variance and spread, as in `Mixture`."""
    place, variance, offset, power = part[1], part[2], part[3], part[4]
    locations, variances, spreads = out[4], out[5], out[6]
    for i in range(len(centre)):
        own = spread[i] * exp(power * lean[i])
        locations[i] = centre[i] + offset + place * own
        variances[i], spreads[i] = variance * own * own, own


@compiled_in_order
def _restrict(half: Floats, noise: Floats, total: Floats, out: Floats) -> None:
    """Give back the share of a residual that fitting its centre took up, as REML does."""
    logs, stretches, variances = out[0], out[2], out[5]
    for i in range(len(half)):
        logs[i] += half[i] * log((variances[i] + noise[i]) / total[i])
        stretches[i] += half[i] * variances[i] / (variances[i] + noise[i])


@compiled_in_order
def _combine(parts: Floats, work: Floats, floor: Floats, lean: Floats, out: Floats) -> None:
    """From each part's rows in `work` to the rows of `out`."""
    count, peak, density = len(parts), out[LOG], out[BY_POWER]
    mean, by_centre, by_spread, n = out[MEAN], out[BY_CENTRE], out[BY_SPREAD], len(floor)
    for i in range(n):
        peak[i], mean[i], by_centre[i], by_spread[i] = floor[i], 0.0, 0.0, 0.0
    for k in range(count):
        logs = work[k, 0]
        for i in range(n):
            peak[i] = max(peak[i], logs[i])
    for i in range(n):
        density[i] = exp(max(floor[i] - peak[i], _LEAST_LOG))
    for k in range(count):
        logs, chance = work[k, 0], parts[k, 0]
        for i in range(n):
            logs[i] = chance * exp(max(logs[i] - peak[i], _LEAST_LOG))
            density[i] += logs[i]
    for i in range(n):
        peak[i], density[i] = peak[i] + log(density[i]), 1 / density[i]
    for k in range(count):
        own, place = work[k], parts[k, 1]
        by_place, by_variance = out[PARTS + k], out[PARTS + count + k]
        shares, masses, pulls = out[PARTS + 2 * count + k], own[0], own[1]
        stretches, means, spreads = own[2], own[3], own[6]
        for i in range(n):
            shares[i] = masses[i] * density[i]
            mean[i] += shares[i] * means[i]
        for i in range(n):
            by_centre[i] += shares[i] * pulls[i]
            by_place[i] = shares[i] * pulls[i] * spreads[i]
        for i in range(n):
            by_variance[i] = shares[i] * stretches[i]
            by_spread[i] += place * by_place[i] + 2 * by_variance[i]
    for i in range(n):
        out[BY_POWER, i] = by_spread[i] * lean[i]


@compiled_in_order
def evaluate(
    normal: Any, gamma: Any, beta: Any, parts: Floats, data: Floats, first: int, out: Floats
) -> None:
    """For as many units from `first` as `out` has columns. `Placed.blocks` has the rest.

    Of the three kinds all but one are None, and numba compiles only that one.
    """
    work, block = np.empty((len(parts), 7, _BLOCK)), np.empty((len(out), _BLOCK))
    for start in range(0, out.shape[1], _BLOCK):
        lo, n = first + start, min(_BLOCK, out.shape[1] - start)
        hi = lo + n
        y, scale, lean = data[0][lo:hi], data[1][lo:hi], data[4][lo:hi]
        for k in range(len(parts)):
            own = work[k]
            at_cost = parts[k, 2] == 0
            _place(parts[k], data[2][lo:hi], data[3][lo:hi], lean, own)
            if at_cost:
                for i in range(n):
                    own[4, i] = data[-1, lo + i]
            if gamma is not None:
                _gamma(y, scale, own[4], own[5], own)
            if beta is not None:
                _beta(y, scale, own[4], own[5], own, beta)
            if normal is not None:
                _normal(y, scale, own[4], own[5], own)
            if at_cost:  # no centre or spread moves it
                for i in range(n):
                    own[1, i], own[2, i] = 0.0, 0.0
            elif len(data) > 7:
                _restrict(data[6][lo:hi], data[7][lo:hi], data[8][lo:hi], own)
        _combine(parts, work, data[5][lo:hi], lean, block)
        for row in range(len(out)):
            source, target = block[row], out[row][start:]
            for i in range(n):
                target[i] = source[i]

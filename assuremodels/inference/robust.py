"""The robust intervals of Armstrong, Kolesar and Plagborg-Moller (2022), with weights 1 / se^2.

Linear shrinkage has a bias of b standard errors. The critical value is the least for which the
interval covers on average, under any distribution of b with a given second moment and kurtosis.
"""

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.roots import increasing_roots
from assuremodels.data import Floats, Ints
from assuremodels.families import working_moments
from assuremodels.priors.weighted import WeightedRows, cross_products, solve
from assuremodels.procedures import Problem

# The first four set numerical accuracy alone. benchmarks/constants.py varies none of these numbers.
_SPACING = 0.1  # in the log of the second moment, between the critical values that are solved for
_POINTS, _ZOOMS = 11, 6  # a grid for the worst distribution, and the times that it shrinks to 1/5
_BEYOND = 7.0  # standard errors: a bias this far past the critical value is missed for certain
# If the regression absorbs more than this share of the noise, as with a few very precise units or
# many categories, the moments fail. Each unit is then predicted from the others alone.
_ABSORBED = 0.15


def _worst_miss(critical: Floats, second: Floats, kurtosis: float) -> Floats:
    """The greatest chance that an interval of half-width `critical` misses the true mean.

    The greatest is over all distributions of the bias b with this `second` moment and `kurtosis`.
    The worst puts |b| on two points. The far one is found on ever finer grids, and the near one is
    0, or as low as the kurtosis allows.

    A robust interval's critical value is the one at which this chance equals alpha. Both it and b,
    the bias from shrinkage, are in standard errors.
    """
    critical, second = critical[:, None], second[:, None]
    lo, hi = np.sqrt(second), np.maximum(np.sqrt(second), critical) + _BEYOND
    for _ in range(_ZOOMS):
        far = lo + (hi - lo) * np.linspace(1e-9, 1, _POINTS)
        gap = np.maximum(far**2 - second, 1e-15 * second)
        near = np.maximum(second - (kurtosis - 1) * second**2 / gap, 0)
        low, high = (
            special.ndtr(-critical - b) + special.ndtr(b - critical) for b in (near**0.5, far)
        )
        misses = low + (high - low) * (second - near) / (gap + second - near)
        best = misses.argmax(axis=1)[:, None]
        lo, hi = (np.take_along_axis(far, np.clip(best + k, 0, _POINTS - 1), 1) for k in (-1, 1))
    return misses.max(axis=1)


def critical_values(second: Floats, kurtosis: float, alpha: float) -> Floats:
    """The half-width, in standard errors, that covers 1 - `alpha` for each `second` moment of bias.

    These are the critical values of robust empirical Bayes intervals. They cover on average under
    any distribution of shrinkage's bias with that moment and `kurtosis`. The value is smooth in the
    moment, so it is solved on a grid and interpolated by a cubic spline.
    """
    logs = np.log(second)
    knots = _SPACING * np.arange(logs.min() // _SPACING - 2, logs.max() // _SPACING + 4)
    moments, sizes = np.exp(knots), np.sqrt(1 + np.exp(knots))

    def slack(critical: Floats, rows: Ints) -> Floats:
        """How far below `alpha` the worst chance of a miss is, at the half-widths `critical`.

        It is in normal quantiles, for the grid's second moments at `rows`. Its root is the critical
        value.
        """
        missed = _worst_miss(np.maximum(critical, 0), moments[rows], kurtosis)
        return special.ndtri(alpha) - special.ndtri(missed)

    exact = increasing_roots(slack, -special.ndtri(alpha / 2) * sizes, sizes / 2, 1e-8)
    return scipy.interpolate.CubicSpline(knots, exact / sizes)(logs) * np.sqrt(1 + second)


def robust_intervals(problem: Problem, alpha: float) -> Floats:
    """Three rows: each unit's linearly shrunk estimate, and the ends of its robust interval.

    Estimates are shrunk to their regression on the covariates. The true means' second and fourth
    moments about that are estimated from the residuals, with that paper's floors for small samples.
    A count's noise is taken at the mean of all units.
    """
    family, units = problem.family, problem.units
    y, exposure = family.unbiased(units), family.exposure(units.scale)
    mean = np.full(len(y), np.average(y, weights=exposure))
    noise = family.error_variance(mean, family.free_scale(units))
    unit = np.median(noise)  # so that no power overflows
    noise, rows = noise / unit, WeightedRows.of(units, None)
    weights = 1 / noise / np.sum(1 / noise)
    _, errors, gram = rows.regress(y, weights)
    if np.trace(solve(gram, cross_products(rows.basis, weights**2))) > _ABSORBED:
        errors, weights = y - working_moments(y, noise, noise, units.x)[0], 1 / (noise + 1)
    squares, weights = errors**2 / unit, weights / weights.sum()
    second = max(weights @ (squares - noise), 2 * weights**2 @ noise**2 / (weights @ noise))
    fourth = weights @ (squares**2 - 6 * noise * squares + 3 * noise**2)
    least = second**2 + 32 * weights**2 @ noise**4 / (weights @ noise**2)
    kept = second / (second + noise)
    reach = kept * np.sqrt(noise * unit)
    reach *= critical_values(noise / second, max(fourth, least) / second**2, alpha)
    centre = y - (1 - kept) * errors
    return np.clip([centre, centre - reach, centre + reach], *family.mean_range)

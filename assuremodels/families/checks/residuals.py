"""Regressions of the estimates on other columns, tested against the noise that they must leave."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, Units
from assuremodels.data.noise import PerUnit
from assuremodels.families.base import Family
from assuremodels.families.checks.standard_errors import SE_DEPENDENCE, rounding_step

UNEXPLAINED = 0.8  # a fit must leave less than this share of the noise's variance to be refused
# A fit is excused if it could draw this share of the noise from the standard errors' own dependence
# on the estimates.
_MAGNIFIED = 0.5
RANGE = 1e30  # ratios are clipped here, so that their powers stay finite
_SPAN = 1e-10  # singular values below this share of the largest add nothing to a basis


@dataclass(frozen=True, eq=False)
class NoisyValues(PerUnit):
    """Estimates or rates in one form for the checks, with the standard error `scale` * `size`.

    `scale` is known before the data are seen, so it can weight a regression. `size` may be
    estimated.
    """

    value: Floats
    scale: Floats  # the standard error, or exposure^(-1/2)
    size: Floats  # 1, or the root of a count's estimated variance for each unit of exposure
    step: Floats  # the gap between the values that an estimate can take

    @classmethod
    def of(cls, units: Units, family: Family) -> "NoisyValues":
        """The units' normal estimates, or their counts as rates, with their noise and grid.

        The checks of the data can then treat every family alike. The *grid* is the gap between
        possible values, from rounding or from counts being whole.
        """
        if family.discrete:
            rate = family.estimate(units)
            size = np.sqrt(family.variance(rate, np.ones(len(units))))
            return cls(rate, units.scale**-0.5, size, 1 / units.scale)
        size, step = (np.broadcast_to(v, len(units)) for v in (1.0, rounding_step(units.y)))
        return cls(units.y, units.scale, size, step)

    def trusted(self, share: float) -> "NoisyValues":
        """These estimates with their noise scaled by `share`, for a test that relies on no more.

        The checks refuse columns that leave too little noise unexplained, so assuming less noise
        makes them more lenient, as clusters require.
        """
        return self if share == 1 else replace(self, size=share * self.size)


class Residual(NamedTuple):
    """A regression's p-value, its residual variance over the noise's, and its coefficients."""

    chance: float
    ratio: float
    coefficients: Floats


def ranks(values: Floats) -> Floats:
    """The values' mid-ranks, scaled to lie between 0 and 1. Ties share a rank.

    The checks use them to compare a column's order with that of the estimates.
    """
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[level]


def standard(values: Floats) -> Floats:
    """The values standardised to mean 0 and variance 1, or all zero if they are constant.

    It puts any column on one scale for the checks' regressions. If any is infinite, as a threshold
    can be, their ranks are used. The steps avoid overflow.
    """
    values = values if np.isfinite(values).all() else ranks(values)
    values = values - values[0]
    values = values / (np.abs(values).max() or 1.0)
    values = values - values.mean()
    return values / (np.sqrt(values @ values / len(values)) or 1.0)


def residual(y: NoisyValues, basis: Floats, unexplained: float = UNEXPLAINED) -> Residual:
    """Regress `y` on `basis` by weighted least squares, and test for too small a residual.

    Whatever the true means, regressors that are independent of the noise leave a sum of squares
    that is at least chi-squared. The p-value is its lower tail, and is set to 1 unless the residual
    variance is under the share `unexplained` of the noise's.

    A small p-value thus shows that the regressors were made from the estimates.
    """
    weights = np.clip(y.scale.min() / y.scale, 1 / RANGE, None)
    target = np.clip(y.value / y.scale, -RANGE, RANGE)
    u, singular, v = np.linalg.svd(basis * weights[:, None], full_matrices=False)
    kept = singular > _SPAN * singular.max(initial=0)
    u, along = u[:, kept], target @ u[:, kept]
    free = np.maximum(1 - (u**2).sum(axis=1), 0) * y.size**2
    b = y.scale.min() * (along / singular[kept]) @ v[kept]
    if free.sum() <= _SPAN * np.sum(y.size**2):
        return Residual(1.0, np.inf, b)
    hidden = np.minimum(y.step / y.scale, RANGE) ** 2 / 12  # by rounding, or by counts being whole
    ratio = (np.sum((target - u @ along) ** 2) + hidden @ (y.size > 0)) / free.sum()
    # Halved, since a valid column can hold other units' estimates, and so count each pair twice.
    freedom = free.sum() ** 2 / (free @ y.size**2) / 2
    chance = special.chdtr(freedom, freedom * ratio) if ratio < unexplained else 1.0
    return Residual(chance, ratio, b)


def parts_in_fit(y: NoisyValues, x: Floats, level: float) -> Floats | None:
    """The sizes of the coefficients on `x`, if `x` predicts the estimates' noise, or else None.

    This detects columns that were made from the estimate, and the sizes say which of them to name
    in the error. The regression must leave too small a residual at the significance `level`. Its
    coefficients may be quadratic in the scale, so that it can undo a confidence limit, a
    t-statistic or shrinkage.
    """
    y = replace(y, value=y.value - np.median(y.value))
    basis, unit = np.column_stack([np.ones(len(x)), x]), np.median(y.scale)
    shift = np.minimum(y.scale / unit, RANGE)[:, None] - 1
    count = basis.shape[1]
    for width in (0, 1, count):  # how many coefficients, from the intercept on, vary with the scale
        if count + 2 * width >= len(x):
            break
        part = basis[:, :width]
        chance, ratio, b = residual(y, np.hstack([basis, part * shift, part * shift**2]))
        # Standard errors that are too large for the estimates alone are not the columns' doing.
        alone = shift ** np.arange(3 if width else 1)
        if chance >= level or ratio >= UNEXPLAINED * residual(y, alone).ratio:
            continue
        # Nor is a rate that is se^2 times its exposure: that fit magnifies se's own slight noise.
        plain, linear, square = np.split(b, [count, count + width])
        slope = (part @ linear + 2 * shift[:, 0] * (part @ square)) / unit
        if np.ptp(y.size) > 0 or SE_DEPENDENCE * np.sqrt(np.mean(slope**2)) < _MAGNIFIED:
            return np.abs(plain[1:])
    return None

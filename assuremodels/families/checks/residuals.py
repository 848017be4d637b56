"""Least-squares fits of the estimates, held against the noise that they must leave."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Floats, Units
from assuremodels.data.noise import PerUnit
from assuremodels.families.base import Family
from assuremodels.families.checks.standard_errors import SE_DEPENDENCE, rounding_step

UNEXPLAINED = 0.8  # a fit that leaves less than this share of the noise's variance has found it
_MAGNIFIED = 0.5  # the share of the noise that a fit may draw from a standard error's own
RANGE = 1e30  # ratios are clipped here, so that their powers stay finite
_SPAN = 1e-10  # singular values below this share of the largest add nothing to a basis


@dataclass(frozen=True, eq=False)
class NoisyValues(PerUnit):
    """Estimates whose noise is `scale` times `size`, of which only `scale` is known beforehand."""

    value: Floats
    scale: Floats  # the standard error, or exposure^(-1/2)
    size: Floats  # 1, or the root of a count's estimated variance for each unit of exposure
    step: Floats  # the gap between the values that an estimate can take

    @classmethod
    def of(cls, units: Units, family: Family) -> "NoisyValues":
        """The units' estimates or rates."""
        if family.discrete:
            rate = family.estimate(units)
            size = np.sqrt(family.variance(rate, np.ones(len(units))))
            return cls(rate, units.scale**-0.5, size, 1 / units.scale)
        size, step = (np.broadcast_to(v, len(units)) for v in (1.0, rounding_step(units.y)))
        return cls(units.y, units.scale, size, step)

    def trusted(self, share: float) -> "NoisyValues":
        """The same, with only `share` of their noise."""
        return self if share == 1 else replace(self, size=share * self.size)


class Residual(NamedTuple):
    """The chance of so small a residual, its variance over the noise's, and the coefficients."""

    chance: float
    ratio: float
    coefficients: Floats


def ranks(values: Floats) -> Floats:
    """Mid-ranks, between 0 and 1."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[level]


def standard(values: Floats) -> Floats:
    """With mean 0 and variance 1, or all zero. Infinite thresholds are replaced by ranks."""
    values = values if np.isfinite(values).all() else ranks(values)
    values = values - values[0]
    values = values / (np.abs(values).max() or 1.0)
    values = values - values.mean()
    return values / (np.sqrt(values @ values / len(values)) or 1.0)


def residual(y: NoisyValues, basis: Floats, unexplained: float = UNEXPLAINED) -> Residual:
    """Whatever the means, a basis that is known apart from the noise leaves a chi-squared."""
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
    """Each column's part in a fit that leaves too little noise, if there is such a fit.

    The coefficients may be quadratic in the scale, which undoes a confidence limit, a t-statistic
    and shrinkage.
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

"""A likelihood for estimates from rows: Wedderburn's (1974) quasi-likelihood.

With skewed or discrete rows, a unit's standard error rises with the noise in its own estimate, so
neither a prior nor a likelihood may take it as known. Instead the estimate's variance is written
as a dispersion, which is free of that noise, times a function of the unit's true mean. Each such
variance function is that of a family with a conjugate prior (Morris 1982).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats, Units

# The columns of `Dispersion.working`, which `dispersion.working_table` fills and explains.
FREE, OWN, EXCESS, GAP = range(4)
# The variance function is z + curvature z^2, by the name of the conjugate prior: Poisson's, the
# binomial's, and the negative binomial's, which for large z is that of a scale family.
_CURVATURES = {"gamma": 0.0, "beta": -1.0, "beta prime": 1.0}
_NEGATIVE_BINOMIALS = (0.3, 1.0, 3.0)  # the values of z that are tried for the average estimate
# The mean deviance by which a variance function must beat a constant one. Normal rows give less.
_CLEAR = 0.01
_ZERO = 0.05  # of the average variance: added to each, so that one of zero has a deviance
_HALF_WEIGHT = 10.0  # degrees of freedom. Units differ in dispersion, so more add little
_BEYOND = 2.0  # standard errors: how far beyond every estimate a mean without bounds may lie


class Quasi(NamedTuple):
    """How estimates are read. The default leaves them as their family has them.

    Attributes
    ----------
    conjugate
        The name of the prior that suits z = (estimate - origin) / span. The span may be
        negative.
    typical
        The variance function of z, averaged over the units.
    level, slope
        The estimate is first moved by level + slope x `EXCESS` standard errors.
    """

    conjugate: str = ""
    origin: float = 0.0
    span: float = 1.0
    typical: float = 1.0
    level: float = 0.0
    slope: float = 0.0

    @classmethod
    def of(cls, estimates: Floats, units: Units) -> "Quasi":
        """The variance function that best predicts the units' own variances from their estimates.

        Within a unit the two move together by the rows' skewness, and between units by the true
        variance function. Each counts as far as it spreads the estimates, which is as it matters.
        """
        variance, df = units.rows.variance, degrees_of_freedom(units).clip(1)
        ratio, weight = variance / units.rows.pooled, df / (df + _HALF_WEIGHT)
        if not (total := weight @ ratio):
            return cls("normal")
        support, reach = units.rows.support, _BEYOND * variance**0.5
        ends = (
            np.append(support, units.y) if support else np.append(units.y - reach, units.y + reach)
        )
        low, high = ends.min(), ends.max()
        mean = np.mean(estimates.clip(low, high))
        kinds = [cls("beta", low, high - low)] * bool(support)
        if not (binary := support and units.rows.binary):
            for end in (low, high):  # from the upper end, for a long lower tail
                kinds += [cls("gamma", end, mean - end)]
                kinds += [cls("beta prime", end, (mean - end) / z) for z in _NEGATIVE_BINOMIALS]

        def deviance(shape: Floats) -> float:
            fitted = shape * total / (weight @ shape) + _ZERO
            return float(np.average((ratio + _ZERO) / fitted + np.log(fitted), weights=weight))

        shapes = ((kind, kind.variance(estimates, 0.0)) for kind in kinds if kind.span)
        fits = {kind: deviance(shape) for kind, shape in shapes if shape.any()}
        best = min(fits, key=fits.__getitem__, default=None)
        if best is None or (not binary and fits[best] > deviance(np.ones(len(ratio))) - _CLEAR):
            return cls("normal")
        return best._replace(typical=weight @ best.variance(estimates, variance) / total)

    def variance(self, estimates: Floats, noise: Floats | float) -> Floats:
        """The variance function at each true mean, given the variance of its estimate's `noise`."""
        z = (estimates - self.origin) / self.span
        if self.conjugate not in _CURVATURES:
            return np.ones_like(z)
        return np.maximum(z + _CURVATURES[self.conjugate] * (z**2 - noise / self.span**2), 0)

    def observed(self, estimates: Floats, scale: Floats) -> Floats:
        """Estimates as the conjugate family's observations: counts, on the exposure `scale`."""
        if self.conjugate not in _CURVATURES:
            return estimates
        z = (estimates - self.origin) / self.span
        return scale * np.clip(z, 0, 1 if self.conjugate == "beta" else np.inf)

    def offset(self, units: Units) -> Floats:
        """What is added to each estimate before it is read."""
        if not self.conjugate:
            return np.zeros(len(units))
        table = working_columns(units)
        return table[GAP] + table[FREE] * (self.level + self.slope * table[EXCESS])

    def scale(self, units: Units) -> Floats:
        """The scale that the posterior gives each estimate, at the average mean."""
        return working_columns(units)[OWN] if self.conjugate else units.scale

    def read(self, units: Units, column: int = OWN) -> Units:
        """The units as the conjugate family's, with the standard errors in `column`.

        What a prior may follow of their noise is its `free_variance`, which is `FREE` squared.
        """
        if not self.conjugate:
            return units
        table = working_columns(units)
        scale, counted = table[column], self.conjugate in _CURVATURES
        scale = self.typical * (self.span / scale) ** 2 if counted else scale
        y, cost = self.observed(units.y + self.offset(units), scale), units.cost - self.origin
        noise = replace(units.noise, free_variance=table[FREE] ** 2)
        return replace(units, y=y, scale=scale, cost=cost / self.span, noise=noise)


def working_columns(units: Units) -> Floats:
    """A row for each column of the working table. Without rows, `se` is taken as it is."""
    if units.noise.dispersion:
        return units.noise.dispersion.working[:, 0].T
    return np.outer([1, 1, 0, 0], units.scale)


def degrees_of_freedom(units: Units) -> Floats:
    """Each unit's pieces less one: without one of m, its variance rises by 1 / (m - 1)."""
    loss = units.rows.loss
    return np.divide(1, loss, out=np.zeros(len(loss)), where=loss > 0).round(6)

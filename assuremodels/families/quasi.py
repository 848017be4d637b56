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
# The values of z at the average estimate that are tried: from near Poisson to near a scale family.
_NEGATIVE_BINOMIALS = (0.3, 1.0, 3.0)
# The mean deviance by which a variance function must beat a constant variance. Normal rows give
# less.
_CLEAR = 0.01
_ZERO = 0.05  # the share of the average variance added to each, so that 0 has a finite deviance
# The degrees of freedom at which a unit's variance gets half of the full weight. Units differ in
# dispersion, so more of them add little.
_HALF_WEIGHT = 10.0
_BEYOND = 2.0  # standard errors: how far beyond every estimate a mean without bounds may lie


class Quasi(NamedTuple):
    """A variance function, and the map that turns estimates into its family's observations.

    The default, with no `conjugate`, leaves estimates as they are.

    Attributes
    ----------
    conjugate
        The name of the conjugate prior for z = (estimate - origin) / span.
    origin, span
        The shift and the scale that define z. A negative span suits a long lower tail.
    typical
        The variance function of z, averaged over the units.
    level, slope
        A correction for skewed rows: each estimate is first moved by level + slope * `EXCESS`
        standard errors, where `EXCESS` is the unit's standardised variance ratio.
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

        A *variance function* gives an estimate's variance in terms of its true mean. It decides
        which likelihood `auto` uses for estimates from skewed or discrete rows. The candidates are
        the binomial's, Poisson's and the negative binomial's, measured from either end of the
        outcomes' range. They are compared by gamma deviance, and the best must clearly beat a
        constant variance. Binary rows always get the binomial's.

        Within a unit, estimate and variance move together by the rows' skewness, and between units
        by the true variance function. Each cause counts as far as it spreads the estimates.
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
            for end in (low, high):  # measuring from the upper end suits a long lower tail
                kinds += [cls("gamma", end, mean - end)]
                kinds += [cls("beta prime", end, (mean - end) / z) for z in _NEGATIVE_BINOMIALS]

        def deviance(shape: Floats) -> float:
            """The mean gamma deviance, up to constants, of variances proportional to `shape`.

            It scores a candidate variance function, whose values at the units are `shape`, against
            their own sample variances. Lower is better.
            """
            fitted = shape * total / (weight @ shape) + _ZERO
            return float(np.average((ratio + _ZERO) / fitted + np.log(fitted), weights=weight))

        shapes = ((kind, kind.variance(estimates, 0.0)) for kind in kinds if kind.span)
        fits = {kind: deviance(shape) for kind, shape in shapes if shape.any()}
        best = min(fits, key=fits.__getitem__, default=None)
        if best is None or (not binary and fits[best] > deviance(np.ones(len(ratio))) - _CLEAR):
            return cls("normal")
        return best._replace(typical=weight @ best.variance(estimates, variance) / total)

    def variance(self, estimates: Floats, noise: Floats | float) -> Floats:
        """An estimate of the variance function z + curvature z^2 at each unit's true mean.

        The variance function says how an estimate's noise depends on its mean, and z is that mean,
        shifted and scaled to the range of a count or a proportion. The square of an estimate
        overstates that of its mean by the variance of its `noise`, which is therefore subtracted.
        For a constant variance the result is 1.
        """
        z = (estimates - self.origin) / self.span
        if self.conjugate not in _CURVATURES:
            return np.ones_like(z)
        return np.maximum(z + _CURVATURES[self.conjugate] * (z**2 - noise / self.span**2), 0)

    def observed(self, estimates: Floats, scale: Floats) -> Floats:
        """The estimates as observations of the conjugate family: counts on the exposure `scale`.

        This lets `auto` apply a Poisson, binomial or negative binomial likelihood to means of
        skewed or discrete rows. They are clipped to that family's range. With a constant variance
        they stay as they are.
        """
        if self.conjugate not in _CURVATURES:
            return estimates
        z = (estimates - self.origin) / self.span
        return scale * np.clip(z, 0, 1 if self.conjugate == "beta" else np.inf)

    def offset(self, units: Units) -> Floats:
        """What is added to each estimate before the quasi-likelihood is applied to it.

        It lets the posterior allow for bias in the estimate, and for what the unit's own sample
        variance says of its mean. That is the gap which makes a logit's estimate linear in its
        rows, and the correction for skewed rows given by `level` and `slope`.
        """
        if not self.conjugate:
            return np.zeros(len(units))
        table = working_columns(units)
        return table[GAP] + table[FREE] * (self.level + self.slope * table[EXCESS])

    def scale(self, units: Units) -> Floats:
        """The standard error that the posterior gives each estimate, at the average mean.

        It is the pooled standard error, modified by how much the unit's own rows vary.
        """
        return working_columns(units)[OWN]

    def read(self, units: Units, column: int = OWN) -> Units:
        """The units transformed into observations of the conjugate family, costs included.

        This lets `auto` treat means of skewed or discrete rows as counts. `column` chooses the
        standard errors: `FREE`, which are nearly independent of the estimates' noise and serve to
        fit the prior, or `OWN`, which follow the unit's own rows and serve its posterior. For a
        count family each becomes the exposure that gives the same variance at the average mean.

        `FREE` squared is kept as `Noise.free_variance`, which is the only measure of precision that
        a prior may depend on.
        """
        table = working_columns(units)
        scale, counted = table[column], self.conjugate in _CURVATURES
        scale = self.typical * (self.span / scale) ** 2 if counted else scale
        y, cost = self.observed(units.y + self.offset(units), scale), units.cost - self.origin
        noise = replace(units.noise, free_variance=table[FREE] ** 2)
        return replace(units, y=y, scale=scale, cost=cost / self.span, noise=noise)


def working_columns(units: Units) -> Floats:
    """Four rows of what `auto`'s quasi-likelihood needs of each unit, for estimates from rows.

    `FREE` is a standard error that is nearly independent of the estimate's noise, for the prior.
    `OWN` follows the unit's own rows, for its posterior. `EXCESS` is its own variance over the
    expected one, standardised. `GAP` is what makes a logit's estimate linear in its rows.

    Units whose rows are not at hand get their stated scale for the first two, and zero for the
    rest.
    """
    if units.noise.dispersion:
        return units.noise.dispersion.working[:, 0].T
    return np.outer([1, 1, 0, 0], units.scale)


def degrees_of_freedom(units: Units) -> Floats:
    """The degrees of freedom of each unit's own variance: its number of pieces less one.

    They say how far to trust that variance against the pooled one. A *piece* is a row or a block of
    rows. Leaving out one of m rows or blocks raises the estimate's variance by the share 1 / (m -
    1), which is `RowNoise.loss`. A unit with nothing to leave out gets 0.
    """
    loss = units.rows.loss
    return np.divide(1, loss, out=np.zeros(len(loss)), where=loss > 0).round(6)

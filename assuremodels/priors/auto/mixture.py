"""A mixture about each unit's centre, and its likelihood, scores and information.

A unit's *log noise* is the log of its standard error, or for counts of 1 / sqrt(exposure), less the
average of that log over the units. Locations and variances are on the scale of the family's link.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels._tools.functions import exp, log
from assuremodels.data import Floats, Ints, Units
from assuremodels.priors.base import MixtureComponents
from assuremodels.priors.beta import beta_likelihoods
from assuremodels.priors.gamma import gamma_likelihoods
from assuremodels.priors.normal import normal_likelihoods

# The rows of `MixtureData.table`.
Y, SCALE, CENTRE, SPREAD, LOG_NOISE, AS_OUTLIER, REML = range(7)
# The rows of results for each unit: the log marginal likelihood, the posterior mean, and the scores
# in the centre, the power and the log spread. The components' own rows start at `COMPONENTS`.
LOG, MEAN, BY_CENTRE, BY_POWER, BY_SPREAD, COMPONENTS = range(6)
_BLOCK, _INNER_BLOCK = 2048, 128  # units at a time: in the cache, and in the fastest cache
_LEAST_LOG = -150.0  # smaller ratios are zero in effect, and would lead to slow denormals
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)  # for Fisher's information
_RATIOS = 12  # of noise to spread, between which that information is interpolated


class Mixture(NamedTuple):
    """The distribution of true means about a unit's centre, with an entry for each component.

    With s = spread x exp(power x log noise), a component's location is centre + offset + place x s,
    and its variance is s^2 times its entry in `variances`. A component of no variance is instead an
    atom at the unit's cost.
    """

    chances: Floats
    places: Floats
    variances: Floats
    offsets: Floats
    powers: Floats

    @classmethod
    def single(cls) -> "Mixture":
        """One component, at the centre, whose variance is the spread's square.

        It lets the code for mixtures evaluate a plain conjugate distribution, as for starting
        values and for the outliers' density.
        """
        return cls(*np.array([[1.0], [0], [1], [0], [0]]))

    @property
    def atom(self) -> float:
        """The chance that a true mean is exactly at its cost."""
        return float(self.chances[self.variances == 0].sum())

    @property
    def slab(self) -> "Mixture":
        """The mixture without its atom: the distribution of means that are not at their costs."""
        if self.variances.all():
            return self
        chances, *rest = (field[self.variances > 0] for field in self)
        return Mixture(chances / chances.sum(), *rest)

    def about(self, centre: Floats, spread: Floats, log_noise: Floats) -> tuple[Floats, Floats]:
        """The location and the variance of each component (a row) for each unit (a column).

        This turns the mixture that all units share into each unit's own prior, given its `centre`,
        its `spread` and its `log_noise` (its log standard error less the average).
        """
        _, places, variances, offsets, powers = (field[:, None] for field in self)
        spread = spread * np.exp(powers * log_noise)
        return centre + offsets + places * spread, variances * spread**2

    def merged(self, spread: float) -> "Mixture":
        """One component with the mixture's mean and variance, at this spread and typical noise.

        It serves where a normal approximation to the prior is enough. `spread` is the scale in
        which the components' places are measured.
        """
        merged = type(self)(*(np.array(self) @ self.chances)[:, None])
        gaps = self.places - merged.places + (self.offsets - merged.offsets) / spread
        return merged._replace(
            chances=np.ones(1), variances=merged.variances + self.chances @ gaps**2
        )

    def moments(self) -> tuple[float, float]:
        """The mixture's mean and variance, in units of the spread, leaving the offsets aside.

        They let a new candidate mixture start with the moments of an old one. The *spread* is a
        unit's prior scale, and the *offsets* are shifts that do not grow with it.
        """
        mean = self.chances @ self.places
        return float(mean), float(self.chances @ ((self.places - mean) ** 2 + self.variances))


@dataclass(frozen=True, eq=False)
class MixtureData:
    """Units with their centres and spreads, laid out for evaluating the likelihood of any mixture.

    `kind` is the class of the components. `table` has a column for each unit. Its rows are y, the
    scale, the centre, the spread, the log noise, and the log of the unit's density as an outlier
    times the chance of being one. While a centre is fitted, three rows for REML follow: half of the
    unit's leverage on the centre, the variance of its noise, and that of its residual. The last row
    is always the location of the unit's cost.
    """

    kind: type[MixtureComponents]
    table: Floats

    @classmethod
    def of(
        cls, kind: type[MixtureComponents], units: Units, *rows: Floats | float
    ) -> "MixtureData":
        """The table for `units`, given its `rows` from the centre on: by default, no outliers.

        One array holds all that the compiled likelihood reads. `rows` are the prior's centre, its
        spread, the log standard error less its average, and optionally the log density as an
        outlier and REML's three rows.
        """
        table = np.full((max(len(rows) + 3, REML + 1), len(units)), -np.inf)
        table[-1] = kind.linked(units.cost)
        for row, values in zip(table, (units.y, units.scale, *rows), strict=False):
            row[:] = values
        return cls(kind, table)

    @property
    def trends(self) -> Floats:
        """Rows of each unit's centre, spread and log noise: the arguments of `Mixture.about`."""
        return self.table[CENTRE : LOG_NOISE + 1]

    def take(self, rows: Ints) -> "MixtureData":
        """A copy for the units whose positions are in `rows`.

        It lets candidate mixtures be compared on a subsample, for speed.
        """
        return MixtureData(self.kind, self.table.take(rows, axis=1))

    def blocks(self, mixture: Mixture) -> Iterator[tuple[slice, Floats]]:
        """Slices of the units, each with the results of evaluating `mixture` on those units.

        Every likelihood and score of the mixture comes from here, a block at a time so that the
        work stays in the cache. The results' first rows are `LOG` to `BY_SPREAD`. Then come a row
        for each component's score in its place, one for each score in its log variance, and one for
        each posterior chance.
        """
        fields, count, kind = np.array(mixture).T.copy(), self.table.shape[1], self.kind
        for first in range(0, count, _BLOCK):
            rows, given = slice(first, first + _BLOCK), None
            if not kind.compiled:
                location, variance = mixture.about(*self.trends[:, rows])
                location[mixture.variances == 0] = self.table[-1, rows]
                given = kind.likelihoods(
                    self.table[Y, rows], self.table[SCALE, rows], location, variance
                )
            out = np.empty((COMPONENTS + 3 * len(fields), min(_BLOCK, count - first)))
            _evaluate(*kind.compiled or (None,) * 3, given, fields, self.table, first, out)
            yield rows, out

    def rows(self, mixture: Mixture, which: int | slice) -> Floats:
        """One result of evaluating `mixture`, such as `LOG`, or a slice of them, for all units.

        `which` picks rows of what `blocks` yields: `LOG` is each unit's log marginal likelihood,
        and `MEAN` its posterior mean. This joins the blocks for callers that want whole arrays.
        """
        return np.concatenate([out[which].copy() for _, out in self.blocks(mixture)], axis=-1)

    def scores(self, mixture: Mixture) -> Floats:
        """Rows of each unit's scores in its centre and log spread, and chance of being no outlier.

        A score is the derivative of the unit's log marginal likelihood under `mixture`.

        Fisher's scoring uses these to fit how the prior's centre and spread differ between units.
        """
        scores, count = np.empty((3, self.table.shape[1])), len(mixture.chances)
        for rows, out in self.blocks(mixture):
            scores[:, rows] = out[BY_CENTRE], out[BY_SPREAD], out[-count:].sum(axis=0)
        return scores

    def information(self, mixture: Mixture, noise: Floats) -> tuple[Floats, Floats]:
        """Fisher's information about each unit's centre and about its log spread, under `mixture`.

        These are the units' weights when Fisher's scoring fits the prior's centre and spread. The
        unit's noise is taken as normal, with the variance `noise`. The expected squared scores are
        found by Gauss-Hermite quadrature at a few ratios of noise to spread, and interpolated.
        Means at the atom give no information.
        """
        slab, mixture = 1 - mixture.atom, mixture.slab
        chances, places, variances = (column[:, None] for column in mixture[:3])
        _, spreads, log_noise = self.trends
        squares = spreads**2 * np.exp(2 * mixture.chances @ mixture.powers * log_noise)
        ratios = np.log(noise / squares)
        grid = np.linspace(ratios.min(), ratios.max() + 1e-9, _RATIOS)
        total = np.exp(grid)[:, None, None] + variances  # by ratio and component
        gaps = (places + np.sqrt(total) * _NODES).reshape(_RATIOS, 1, -1) - places
        by_centre = gaps / total
        shares = chances / np.sqrt(total) * np.exp(-0.5 * gaps * by_centre)
        shares /= shares.sum(axis=1, keepdims=True)
        scores = by_centre, places * by_centre + variances * (by_centre**2 - 1 / total)
        mass = (chances * _NODE_WEIGHTS / _NODE_WEIGHTS.sum()).ravel()
        tables = (np.log((shares * score).sum(axis=1) ** 2 @ mass) for score in scores)
        centre, spread = (np.exp(np.interp(ratios, grid, table)) for table in tables)
        return slab * centre / squares, slab * spread


@compiled_in_order
def _place(fields: Floats, centre: Floats, spread: Floats, log_noise: Floats, out: Floats) -> None:
    """Write one component's location, variance and spread for each unit into rows 4 to 6 of `out`.

    The compiled likelihood needs them to give each unit its own prior. `log_noise` is a unit's log
    standard error less the average. `fields` are the component's entries in a `Mixture`. This is
    `Mixture.about`, compiled.
    """
    place, variance, offset, power = fields[1], fields[2], fields[3], fields[4]
    locations, variances, spreads = out[4], out[5], out[6]
    for i in range(len(centre)):
        own = spread[i] * exp(power * log_noise[i])
        locations[i] = centre[i] + offset + place * own
        variances[i], spreads[i] = variance * own * own, own


@compiled_in_order
def _restrict(half: Floats, noise: Floats, total: Floats, out: Floats) -> None:
    """Add REML's correction to one component's log likelihoods and log-variance scores in `out`.

    Fitting the centre shrinks residuals, so maximum likelihood would understate the spread. The
    correction is `half` the unit's leverage, times the log of the ratio of the component's marginal
    variance (its own plus `noise`) to the residual's `total` variance.
    """
    logs, by_variance, variances = out[0], out[2], out[5]
    for i in range(len(half)):
        logs[i] += half[i] * log((variances[i] + noise[i]) / total[i])
        by_variance[i] += half[i] * variances[i] / (variances[i] + noise[i])


@compiled_in_order
def _combine(
    fields: Floats, work: Floats, as_outlier: Floats, log_noise: Floats, out: Floats
) -> None:
    """Mix the components by Bayes's rule, and write the rows of `MixtureData.blocks` into `out`.

    `fields` has a row for each component of the `Mixture`, and `work[k]` has component k's
    `likelihoods` and then the rows of `_place`. Each unit's marginal likelihood also
    includes exp(`as_outlier`), so that an outlier has scores near zero. The loops are kept short so
    that each compiles to vector instructions.
    """
    count, peak, density = len(fields), out[LOG], out[BY_POWER]
    mean, by_centre, by_spread, n = out[MEAN], out[BY_CENTRE], out[BY_SPREAD], len(as_outlier)
    for i in range(n):
        peak[i], mean[i], by_centre[i], by_spread[i] = as_outlier[i], 0.0, 0.0, 0.0
    for k in range(count):
        logs = work[k, 0]
        for i in range(n):
            peak[i] = max(peak[i], logs[i])
    for i in range(n):
        density[i] = exp(max(as_outlier[i] - peak[i], _LEAST_LOG))
    for k in range(count):
        logs, chance = work[k, 0], fields[k, 0]
        for i in range(n):
            logs[i] = chance * exp(max(logs[i] - peak[i], _LEAST_LOG))
            density[i] += logs[i]
    for i in range(n):
        peak[i], density[i] = peak[i] + log(density[i]), 1 / density[i]
    for k in range(count):
        own, place = work[k], fields[k, 1]
        by_place, by_variance = out[COMPONENTS + k], out[COMPONENTS + count + k]
        shares, masses, in_location = out[COMPONENTS + 2 * count + k], own[0], own[1]
        in_variance, means, spreads = own[2], own[3], own[6]
        for i in range(n):
            shares[i] = masses[i] * density[i]
            mean[i] += shares[i] * means[i]
        for i in range(n):
            by_centre[i] += shares[i] * in_location[i]
            by_place[i] = shares[i] * in_location[i] * spreads[i]
        for i in range(n):
            by_variance[i] = shares[i] * in_variance[i]
            by_spread[i] += place * by_place[i] + 2 * by_variance[i]
    for i in range(n):
        out[BY_POWER, i] = by_spread[i] * log_noise[i]


@compiled_in_order
def _evaluate(
    normal: Any,
    gamma: Any,
    beta: Any,
    given: Any,
    fields: Floats,
    table: Floats,
    first: int,
    out: Floats,
) -> None:
    """Fill `out` with a mixture's log likelihood, posterior mean and scores for some units.

    This is the compiled inner loop of fitting and applying `auto`'s prior. The units are the
    columns of `table` from `first` on, as many as `out` has columns. `fields` has a row for each
    component. All but one of the first four arguments are None, and numba compiles only the branch
    for that one: a likelihood of its own, or the `likelihoods` that are `given` for these units.
    """
    work, block = np.empty((len(fields), 7, _INNER_BLOCK)), np.empty((len(out), _INNER_BLOCK))
    for start in range(0, out.shape[1], _INNER_BLOCK):
        lo, n = first + start, min(_INNER_BLOCK, out.shape[1] - start)
        hi = lo + n
        y, scale, log_noise = table[Y][lo:hi], table[SCALE][lo:hi], table[LOG_NOISE][lo:hi]
        for k in range(len(fields)):
            own, at_cost = work[k], fields[k, 2] == 0
            _place(fields[k], table[CENTRE][lo:hi], table[SPREAD][lo:hi], log_noise, own)
            if at_cost:
                for i in range(n):
                    own[4, i] = table[-1, lo + i]
            if gamma is not None:
                gamma_likelihoods(y, scale, own[4], own[5], own)
            if beta is not None:
                beta_likelihoods(y, scale, own[4], own[5], own, beta)
            if normal is not None:
                normal_likelihoods(y, scale, own[4], own[5], own)
            if given is not None:
                own[:4, :n] = given[:, k, start : start + n]
            if at_cost:  # no centre or spread moves the atom
                for i in range(n):
                    own[1, i], own[2, i] = 0.0, 0.0
            elif len(table) > REML + 1:
                _restrict(table[REML][lo:hi], table[REML + 1][lo:hi], table[REML + 2][lo:hi], own)
        _combine(fields, work, table[AS_OUTLIER][lo:hi], log_noise, block)
        for row in range(len(out)):
            source, target = block[row], out[row][start:]
            for i in range(n):
                target[i] = source[i]

"""What a prior may follow: the log of the scale, the cost, numeric covariates, and categories."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy
from scipy import special

from assuremodels._tools import term_of
from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.weighted import all_equal, sums

_SAME = 1e-9  # of the range: knots this close are one


def _summed(block: Floats) -> Floats:
    """The columns' sum, with such irregular weights that only equal rows have equal sums."""
    return block @ np.random.default_rng(0).uniform(1, 2, block.shape[1])


@dataclass(frozen=True, eq=False)
class Variable:
    """The log of the "scale", the "cost", or some `columns` of "x": a category, if several.

    For estimates from rows, the "pooled" scale may take the first place. It shows only their size.
    Functions of it are linear between the `knots`, and constant beyond. A category's knots number
    its levels, each of which is known by a sum of its columns: its entry in `keys`.
    """

    source: str
    knots: Floats
    columns: tuple[int, ...] = ()
    keys: Floats | None = None

    def read(self, units: Units) -> Floats:
        """Each unit's value."""
        if self.source == "pooled":
            pooled = units.noise.pooled
            assert pooled is not None
            return np.log(pooled) / 2
        if self.source != "x":
            return np.log(units.scale) if self.source == "scale" else units.cost
        block = units.x[:, self.columns[0] : self.columns[-1] + 1]
        if self.keys is None:
            return block[:, 0]
        return np.searchsorted((self.keys[1:] + self.keys[:-1]) / 2, _summed(block)).astype(float)

    def name(self, labels: Labels) -> str:
        """What the user calls it."""
        if self.source != "x":
            return labels.cost if self.source == "cost" else labels.scale
        return ", ".join(dict.fromkeys(term_of(labels.covariates[j]) for j in self.columns))


@dataclass(frozen=True, eq=False)
class Binned:
    """A variable on the fitted units: each is a `share` of the way from knot `left` to the next."""

    variable: Variable
    left: Ints
    share: Floats
    weights: Floats
    fenced: Floats  # the knots, with any far ones drawn in

    @classmethod
    def of(cls, variable: Variable, units: Units, weights: Floats, fenced: Floats) -> "Binned":
        knots = variable.knots
        place = np.interp(variable.read(units), knots, np.arange(len(knots)))
        left = np.minimum(place.astype(np.intp), len(knots) - 2)
        return cls(variable, left, place - left, weights, fenced)

    @property
    def is_scale(self) -> bool:
        return self.variable.source in ("scale", "pooled")

    @property
    def size(self) -> int:
        return len(self.variable.knots)

    def at(self, values: Floats) -> Floats:
        """For each unit, the function that has these values at the knots."""
        return values[self.left] + self.share * (values[1:] - values[:-1])[self.left]

    def totals(self, values: Floats) -> Floats:
        """The transpose of `at`."""
        upper = sums(self.left, values * self.share, self.size)
        totals = sums(self.left, values, self.size) - upper
        totals[1:] += upper[:-1]
        return totals

    def products(self, weights: Floats) -> Floats:
        """The weighted cross-products of the knots' hat functions."""
        beside = sums(self.left, weights * self.share * (1 - self.share), self.size - 1)
        matrix = np.diag(beside, 1) + np.diag(beside, -1)
        return matrix + np.diag(self.totals(weights) - matrix.sum(axis=0))

    def matrix(self, factor: Floats | float) -> Any:
        """The knots' hat functions times a `factor`: a sparse matrix with a row for each unit."""
        shares = np.c_[(1 - self.share) * factor, self.share * factor]
        knots = np.c_[self.left, self.left + 1]
        starts = np.arange(0, shares.size + 1, 2)
        return scipy.sparse.csr_array(
            (shares.ravel(), knots.ravel(), starts), (len(knots), self.size)
        )

    @cached_property
    def mass(self) -> Floats:
        """Each knot's share of the units."""
        return self.totals(self.weights) / self.weights.sum()

    def standardised(self, columns: Floats) -> Floats:
        """Functions, one to a column, each with mean 0 and variance 1 over the units."""
        centred = (columns - self.mass @ columns) / np.ptp(columns, axis=0)
        return centred / np.sqrt(self.mass @ centred**2)

    @cached_property
    def line(self) -> Floats:
        """The fenced variable, standardised."""
        return self.standardised(self.fenced)

    @cached_property
    def score(self) -> Floats:
        """The knots' normal scores, which no rising transformation of the variable changes much."""
        return special.ndtri(np.clip(np.cumsum(self.mass) - self.mass / 2, 1e-9, 1 - 1e-9))


def _knots(values: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Quantiles that crowd towards the ends, where the values thin out; and the same, fenced."""
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    # The nudge keeps a share from falling on the very edge between two units.
    found = quantile(values, weights, np.append([0.05, 0.95], shares) * (1 - 1e-9))
    (low, high), knots = found[:2], found[2:]
    reach = constants.FENCE * (high - low) or np.inf
    fenced = np.clip(knots, low - reach, high + reach)
    distinct = np.append(True, np.diff(knots) > _SAME * np.ptp(fenced))
    return knots[distinct], fenced[distinct]


def _guessed_terms(x: Floats) -> Iterator[int]:
    """Where each starts, if neighbouring indicators that never overlap are a category's."""
    taken = None
    for j, column in enumerate(x.T):
        on = column > column.min()
        binary = bool(on.any() and np.all(column[on] == column.max()))
        if binary and taken is not None and not (taken & on).any():
            taken |= on
        else:
            taken = on if binary else None
            yield j


def _covariates(units: Units) -> Iterator[Variable]:
    """A term whose rows are no more than it takes to code a category is one, in any contrast."""
    x = units.x
    edges = [0, *units.terms] if units.terms else [*_guessed_terms(x), x.shape[1]]
    for first, stop in pairwise(edges):
        columns = tuple(range(first, stop))
        keys = np.unique(_summed(x[:, first:stop])) if len(columns) > 1 else np.zeros(1)
        keys = keys[np.append(True, np.diff(keys) > _SAME * np.ptp(keys))]
        if 1 < len(keys) <= len(columns) + 1:
            yield Variable("x", np.arange(float(len(keys))), columns, keys)
        else:
            yield from (Variable("x", np.zeros(0), (j,)) for j in columns)


def variables_of(everyone: Units, units: Units, weights: Floats, source: str) -> list[Binned]:
    """Those that vary among the fitted `units`. The others only show which columns are levels."""
    count = int(np.clip(2.2 * weights.sum() ** (1 / 3), *constants.KNOTS))
    scale, cost = Variable(source, np.zeros(0)), Variable("cost", np.zeros(0))
    binned = []
    for variable in [
        *[scale] * (not all_equal(np.exp(scale.read(units)))),
        *_covariates(everyone),
        cost,
    ]:
        knots = fenced = variable.knots
        if variable.keys is None and np.ptp(values := variable.read(units)):
            knots, fenced = _knots(values, weights, count)
        if len(knots) > 1:
            binned.append(Binned.of(replace(variable, knots=knots), units, weights, fenced))
    return [each for each in binned if np.count_nonzero(each.mass) > 1]

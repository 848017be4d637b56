"""The variables that `auto`'s prior may follow: the scale, the cost, covariates and categories."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy
from scipy import special

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.data.syntax import term_of
from assuremodels.priors.auto import constants
from assuremodels.priors.weighted import all_equal, sums

_SAME = 1e-9  # of the range: knots this close differ only by rounding


def _row_keys(block: Floats) -> Floats:
    """One number for each row of `block`, which tells a category's levels apart in any coding.

    It is the sum of the columns with fixed, irregular weights, so only equal rows have equal sums.
    """
    return block @ np.random.default_rng(0).uniform(1, 2, block.shape[1])


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable on which the prior may depend, and how to read it from any units.

    `source` is "scale" for the log of the scale, "cost", or "x" for some `columns` of the
    covariates. For estimates from rows, "pooled" may replace "scale": it is the log of a standard
    error that is free of the estimate's own noise.

    Functions of the variable are linear between the `knots`, and constant beyond. Several columns
    are a category. Its knots number the levels, and `keys` has each level's `_row_keys`.
    """

    source: str
    knots: Floats
    columns: tuple[int, ...] = ()
    keys: Floats | None = None

    def read(self, units: Units) -> Floats:
        """Each unit's value of the variable or, for a category, the number of its nearest level.

        The prior's fitted curves are evaluated at these values, for fitted and new units alike.
        """
        if self.source == "pooled":
            pooled = units.noise.pooled
            assert pooled is not None
            return np.log(pooled) / 2
        if self.source != "x":
            return np.log(units.scale) if self.source == "scale" else units.cost
        block = units.x[:, self.columns[0] : self.columns[-1] + 1]
        if self.keys is None:
            return block[:, 0]
        return np.searchsorted((self.keys[1:] + self.keys[:-1]) / 2, _row_keys(block)).astype(float)

    def name(self, labels: Labels) -> str:
        """The variable's name in the user's formula, for a summary."""
        if self.source != "x":
            return labels.cost if self.source == "cost" else labels.scale
        return ", ".join(dict.fromkeys(term_of(labels.covariates[j]) for j in self.columns))


@dataclass(frozen=True, eq=False)
class Binned:
    """A variable on the fitted units, as weights for linear interpolation between its knots.

    Each unit lies a `share` of the way from the knot numbered `left` to the next. Those weights are
    the rows of the matrix H of the knots' hat functions, which is seldom formed.
    """

    variable: Variable
    left: Ints
    share: Floats
    weights: Floats
    winsorised: Floats  # the knots, with any far ones moved in to `constants.FENCE`

    @classmethod
    def of(cls, variable: Variable, units: Units, weights: Floats, winsorised: Floats) -> "Binned":
        """Locate each of the `units` between two knots of `variable`.

        Doing so once makes it cheap to evaluate and fit any piecewise linear function of the
        variable. `winsorised` are the knots with far ones moved in.
        """
        knots = variable.knots
        place = np.interp(variable.read(units), knots, np.arange(len(knots)))
        left = np.minimum(place.astype(np.intp), len(knots) - 2)
        return cls(variable, left, place - left, weights, winsorised)

    @property
    def is_scale(self) -> bool:
        """Whether the variable is the units' precision, rather than a covariate or the cost."""
        return self.variable.source in ("scale", "pooled")

    @property
    def size(self) -> int:
        """The number of knots, or of a category's levels."""
        return len(self.variable.knots)

    def at(self, values: Floats) -> Floats:
        """H values: for each unit, the linear interpolation of `values` at the knots.

        This evaluates a piecewise linear function of the variable. H is the matrix of interpolation
        weights, units by knots.
        """
        return values[self.left] + self.share * (values[1:] - values[:-1])[self.left]

    def totals(self, values: Floats) -> Floats:
        """H' values: totals at the knots, with each unit's value shared by the two beside it.

        H is the matrix of interpolation weights, units by knots. Given the units' scores, this is
        the gradient for fitting a piecewise linear function.
        """
        upper = sums(self.left, values * self.share, self.size)
        totals = sums(self.left, values, self.size) - upper
        totals[1:] += upper[:-1]
        return totals

    def products(self, weights: Floats) -> Floats:
        """H' diag(weights) H: the weighted cross-products of the knots' hat functions.

        H is the matrix of interpolation weights, units by knots. Given the units' information, this
        is the information matrix for fitting a piecewise linear function.
        """
        beside = sums(self.left, weights * self.share * (1 - self.share), self.size - 1)
        matrix = np.diag(beside, 1) + np.diag(beside, -1)
        return matrix + np.diag(self.totals(weights) - matrix.sum(axis=0))

    def matrix(self, factor: Floats | float) -> Any:
        """The knots' hat functions times each unit's `factor`, as a sparse matrix H.

        It is the design matrix of a piecewise linear function, which the correction for clustering
        needs in full.
        """
        shares = np.c_[(1 - self.share) * factor, self.share * factor]
        knots = np.c_[self.left, self.left + 1]
        starts = np.arange(0, shares.size + 1, 2)
        return scipy.sparse.csr_array(
            (shares.ravel(), knots.ravel(), starts), (len(knots), self.size)
        )

    @cached_property
    def mass(self) -> Floats:
        """Each knot's share of the units, counted with their sample weights.

        Means and variances over the units of any function at the knots are taken with these
        weights.
        """
        return self.totals(self.weights) / self.weights.sum()

    def standardised(self, columns: Floats) -> Floats:
        """Functions at the knots, one to a column, rescaled to mean 0 and variance 1 over units.

        This lets one prior for an effect's size serve any variable, whatever its units of
        measurement.
        """
        centred = (columns - self.mass @ columns) / np.ptp(columns, axis=0)
        return centred / np.sqrt(self.mass @ centred**2)

    @cached_property
    def line(self) -> Floats:
        """The winsorised variable at the knots, with mean 0 and variance 1 over the units.

        It is the regressor for a straight-line effect of the variable, and its factor in
        interactions.
        """
        return self.standardised(self.winsorised)

    @cached_property
    def score(self) -> Floats:
        """The normal scores of the knots' ranks, which a monotone transformation hardly changes.

        Splines are built on this scale, so that a skewed covariate needs no transforming by the
        user.
        """
        return special.ndtri(np.clip(np.cumsum(self.mass) - self.mass / 2, 1e-9, 1 - 1e-9))


def _knots(values: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """At most `count` distinct knots for a variable, and those knots winsorised.

    The prior's dependence on the variable is piecewise linear between them. Winsorising moves far
    knots in, so that a few extreme values cannot set a slope. They are weighted quantiles that
    crowd towards the ends, where the values thin out.
    """
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    # The nudge keeps a share from falling on the very edge between two units.
    found = quantile(values, weights, np.append([0.05, 0.95], shares) * (1 - 1e-9))
    (low, high), knots = found[:2], found[2:]
    reach = constants.FENCE * (high - low) or np.inf
    winsorised = np.clip(knots, low - reach, high + reach)
    distinct = np.append(True, np.diff(knots) > _SAME * np.ptp(winsorised))
    return knots[distinct], winsorised[distinct]


def _guessed_terms(x: Floats) -> Iterator[int]:
    """The first column of each term in a matrix of covariates that came without a formula.

    `auto` needs the terms so that it can shrink a category's dummies together, as random effects.
    Neighbouring indicators that never overlap are taken as one category. Any other column is a
    term.
    """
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
    """A `Variable` for each category among the covariates, and for each other column.

    `auto` treats the two differently: a category gets random effects, and a numeric column a curve.
    A term of k > 1 columns is a category if it has at most k + 1 distinct rows, whatever its
    contrasts. The numeric variables have no knots yet.
    """
    x = units.x
    edges = [0, *units.terms] if units.terms else [*_guessed_terms(x), x.shape[1]]
    for first, stop in pairwise(edges):
        columns = tuple(range(first, stop))
        keys = np.unique(_row_keys(x[:, first:stop])) if len(columns) > 1 else np.zeros(1)
        keys = keys[np.append(True, np.diff(keys) > _SAME * np.ptp(keys))]
        if 1 < len(keys) <= len(columns) + 1:
            yield Variable("x", np.arange(float(len(keys))), columns, keys)
        else:
            yield from (Variable("x", np.zeros(0), (j,)) for j in columns)


def variables_of(everyone: Units, units: Units, weights: Floats, source: str) -> list[Binned]:
    """The variables that vary among the fitted `units`, with knots: the scale first, if it does.

    These are all that `auto`'s prior may depend on: the units' precision, their covariates and
    their cost. `source` says which scale to follow. `everyone` also has the units of weight zero,
    and serves only to find the levels of categories.
    """
    count = int(np.clip(2.2 * weights.sum() ** (1 / 3), *constants.KNOTS))
    scale, cost = Variable(source, np.zeros(0)), Variable("cost", np.zeros(0))
    binned = []
    for variable in [
        *[scale] * (not all_equal(np.exp(scale.read(units)))),
        *_covariates(everyone),
        cost,
    ]:
        knots = winsorised = variable.knots
        if variable.keys is None and np.ptp(values := variable.read(units)):
            knots, winsorised = _knots(values, weights, count)
        if len(knots) > 1:
            binned.append(Binned.of(replace(variable, knots=knots), units, weights, winsorised))
    return [each for each in binned if np.count_nonzero(each.mass) > 1]

"""What a prior may follow: the log of the scale, the cost, numeric covariates, and categories."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.priors.weighted import all_equal, quantile, sums

_KNOTS = (5, 40)  # the fewest and the most
_FENCE = 1.5  # a value counts as no further than this many central 90% ranges outside that range
_SAME = 1e-9  # of the range: knots this close are one


@dataclass(frozen=True, eq=False)
class Variable:
    """The log of the "scale", the "cost", or some `columns` of "x": a category, if several.

    Functions of it are linear between the `knots`, and constant beyond. A category's knots number
    its levels, and a unit is in the level whose column is above its entry in `cuts`, or else in 0.
    """

    source: str
    knots: Floats
    columns: tuple[int, ...] = ()
    cuts: Floats | None = None

    def read(self, units: Units) -> Floats:
        """Each unit's value."""
        if self.source != "x":
            return np.log(units.scale) if self.source == "scale" else units.cost
        block = units.x[:, self.columns[0] : self.columns[-1] + 1]
        if self.cuts is None:
            return block[:, 0]
        above = block > self.cuts
        return (above.argmax(axis=1) + 1.0) * above.any(axis=1)

    def name(self, labels: Labels) -> str:
        """What the user calls it."""
        if self.source != "x":
            return labels.scale if self.source == "scale" else labels.cost
        names = (labels.covariates[j] for j in self.columns)
        return ", ".join(dict.fromkeys(re.sub(r"\[.*\]$", "", name) for name in names))


@dataclass(frozen=True, eq=False)
class Binned:
    """A variable on the fitted units: each is a `share` of the way from knot `left` to the next."""

    variable: Variable
    left: Ints
    share: Floats
    weights: Floats

    @classmethod
    def of(cls, variable: Variable, units: Units, weights: Floats) -> "Binned":
        knots = variable.knots
        place = np.interp(variable.read(units), knots, np.arange(len(knots)))
        left = np.minimum(place.astype(np.intp), len(knots) - 2)
        return cls(variable, left, place - left, weights)

    @property
    def is_scale(self) -> bool:
        return self.variable.source == "scale"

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

    @cached_property
    def mass(self) -> Floats:
        """Each knot's share of the units."""
        return self.totals(self.weights) / self.weights.sum()

    def standardised(self, columns: Floats) -> Floats:
        """Functions, one to a column, each with mean 0 and variance 1 over the units."""
        centred = columns - self.mass @ columns
        return centred / np.sqrt(self.mass @ centred**2)

    @cached_property
    def line(self) -> Floats:
        """The variable itself, standardised."""
        knots = self.variable.knots
        return self.standardised((knots - knots[0]) / np.ptp(knots))

    @cached_property
    def score(self) -> Floats:
        """The knots' normal scores, which no rising transformation of the variable changes much."""
        return special.ndtri(np.clip(np.cumsum(self.mass) - self.mass / 2, 1e-9, 1 - 1e-9))


def _knots(values: Floats, weights: Floats, count: int) -> Floats:
    """Quantiles that crowd towards the ends, where the values thin out."""
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    # The nudge keeps a share from falling on the very edge between two units.
    low, high, *knots = quantile(values, weights, np.append([0.05, 0.95], shares) * (1 - 1e-9))
    reach = _FENCE * (high - low) or np.inf
    ordered = np.clip(knots, low - reach, high + reach)
    return ordered[np.append(True, np.diff(ordered) > _SAME * np.ptp(ordered))]


def _runs(x: Floats) -> list[tuple[list[int], list[float]]]:
    """The columns that vary, with neighbouring indicators that never overlap put together."""
    runs: list[tuple[list[int], list[float]]] = []
    taken = None
    for j, (low, high) in enumerate(zip(x.min(axis=0), x.max(axis=0), strict=True)):
        if low == high:
            taken = None
            continue
        column = x[:, j]
        on = column == high
        binary = bool(np.all(on | (column == low)))
        if binary and taken is not None and not (taken & on).any():
            taken |= on
        else:
            runs.append(([], []))
            taken = on if binary else None
        runs[-1][0].append(j)
        runs[-1][1].append((low + high) / 2)
    return runs


def variables_of(everyone: Units, units: Units, weights: Floats) -> list[Binned]:
    """Those that vary among the fitted `units`. The others only show which columns are levels."""
    count = int(np.clip(2.2 * weights.sum() ** (1 / 3), *_KNOTS))
    blank = np.zeros(0)
    found = [Variable("scale", blank)] * (not all_equal(units.scale))
    for columns, cuts in _runs(everyone.x):
        levels = (np.arange(len(columns) + 1.0), tuple(columns), np.array(cuts))
        found.append(Variable("x", *(levels if len(columns) > 1 else (blank, tuple(columns)))))
    binned = []
    for variable in found + [Variable("cost", blank)] * bool(np.ptp(units.cost)):
        if variable.cuts is None:
            variable = replace(variable, knots=_knots(variable.read(units), weights, count))
        if len(variable.knots) > 1:
            binned.append(Binned.of(variable, units, weights))
    return [each for each in binned if np.count_nonzero(each.mass) > 1]

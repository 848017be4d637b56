"""The fitted prior of `auto`, and its posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from assuremodels._tools.blocks import blocks
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.auto import words
from assuremodels.priors.auto.additive import Trend
from assuremodels.priors.auto.conjugates import parts_for
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.fitting import Fitting
from assuremodels.priors.auto.loops import LOG, MEAN
from assuremodels.priors.auto.mixed import Mixed
from assuremodels.priors.auto.mixture import Mixture, Placed
from assuremodels.priors.auto.shapes import averaged, chances_of, drawn
from assuremodels.priors.auto.variables import Variable
from assuremodels.priors.base import EXACT, Prior, crossings

_LEAST = 0.005  # the chance below which a shape is left out of the average
_UNSEEN = 1e-3  # wild units, added to those that were seen
_ENTRIES = 2**17  # parts times units at a time
_OTHERS = 24
# Times a weighted mean's variance. The scores' own products overstate it where estimates agree.
_MOST_DOUBT = 4.0
_NODES, _NODE_CHANCES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # Gauss-Hermite
_REACH = 6.0  # marginal standard deviations: how far out the search for a threshold may start


@dataclass(frozen=True, eq=False)
class AutoPrior(Prior):
    """A mixture about a `centre`, scaled by exp(`spread`). For counts they are in logs or log-odds.

    The mixture's last part is very wide, and holds the `wild` units.
    """

    centre: Trend
    spread: Trend
    lean: Curve | None  # the log of each unit's noise, about the typical unit's
    table: Floats  # a row for each field of the `Mixture`
    doubt: Floats  # the covariance of the mixture's mean, and of its slope in the lean
    others: Floats  # tables that the data might as well have given
    normal: float  # the chance that one part is enough
    wild: float

    name = rule_term = "auto"
    families = None
    flexible = checked = True

    @classmethod
    def fit(
        cls, family: Family, units: Units, weights: Floats | None, source: str = "scale"
    ) -> Self:
        """`source` names the `Variable` that stands for the noise."""
        weights = np.ones(len(units)) if weights is None else weights
        used = units if weights.all() else units.take(weights > 0)
        found = Fitting(parts_for(family), units, used, weights[weights > 0].astype(float), source)
        mixture, typical, wild = averaged(found.shapes, _LEAST), found.typical_spread, found.wild
        share = (wild + _UNSEEN) / (weights.sum() + 1)
        stray = np.array([share, 0, found.stray / typical**2, mixture.chances @ mixture.offsets, 0])
        tame = np.array(mixture._replace(chances=mixture.chances * (1 - share)))
        table = np.column_stack([tame, stray])
        pairs = list(zip(chances_of(found.shapes), found.shapes, strict=True))
        doubt = np.sum([chance * shape.doubt(typical) for chance, shape in pairs], axis=0)
        doubt *= min(_MOST_DOUBT / found.information / doubt[0, 0], 1.0)
        normal = float(sum(chance for chance, shape in pairs if shape.size == 1))
        trends = found.centre.trend(), found.spread.trend()
        tables = table, doubt, drawn(found.shapes, _OTHERS)
        return cls(family, np.zeros(0), *trends, found.lean, *tables, normal, wild)

    @property
    def variables(self) -> list[Variable]:
        """All that it may follow."""
        return [curve.variable for curve in self.centre.curves if curve.by is None]

    def leans(self, units: Units) -> Floats:
        """The log of each unit's noise, about the typical unit's."""
        return self.lean.at(units) if self.lean else np.zeros(len(units))

    def _placed(self, units: Units) -> Placed:
        trends = self.centre.at(units), np.exp(self.spread.at(units)), self.leans(units)
        return Placed.of(parts_for(self.family), units, *trends)

    @property
    def _mixture(self) -> Mixture:
        return Mixture(*self.table)

    @property
    def _tame(self) -> Mixture:
        chances, *rest = self.table[:, :-1]
        return Mixture(chances / chances.sum(), *rest)

    def _centre_variance(self, units: Units) -> Floats:
        """What is unknown of each unit's centre."""
        lean, ((level, both), (_, slope)) = self.leans(units), self.doubt
        return self.centre.variance(units) + level + (2 * both + slope * lean) * lean

    def distribution(self, units: Units, cautious: bool = False) -> Mixed:
        """If `cautious`, it allows for error in the centre."""
        placed = self._placed(units)
        location, variance = self._mixture.about(*placed.data[2:5])
        parts = placed.kind.at(location, variance + cautious * self._centre_variance(units))
        return Mixed(np.broadcast_to(self.table[0, :, None], location.shape), parts)

    def posterior(self, units: Units) -> Mixed:
        return self._placed(units).posterior(self._mixture, units)

    def cautious(self, units: Units, blur: Floats | None = None) -> Mixed:
        """The posterior, allowing for error in the centre and for a `blur` in the log scale.

        Each part is widened by as much of the centre's error as its shrinkage passes on.
        """
        placed, mixture, mixed, logs = self._placed(units), self._mixture, [], []
        location, variance = mixture.about(*placed.data[2:5])
        before, error = placed.kind.at(location, variance), self._centre_variance(units) / variance
        for node, chance in [(0, 1)] if blur is None else zip(_NODES, _NODE_CHANCES, strict=True):
            placed.data[1] = units.scale * (1 if blur is None else np.exp(blur * (node - blur / 2)))
            after = before.updated(replace(units, scale=placed.data[1]))
            left = after.variance()
            left = left * (1 + np.minimum(left / before.variance(), 1.0) * error)
            rows = placed.rows(mixture, [LOG, *range(-len(variance), 0)])
            mixed.append(Mixed(rows[1:], after.matching(after.mean(), left)))
            logs.append(rows[0] + np.log(chance))
        return Mixed.of(mixed, special.softmax(logs, axis=0))

    def alternatives(self, units: Units) -> Iterator[Mixed]:
        """Posteriors under other priors that fit the data. Whole trends are out at once."""
        placed, count = self._placed(units), len(self.others)
        errors = np.sqrt([self.centre.variance(units), self.spread.variance(units)])
        scores = special.ndtri((np.arange(count) + 0.5) / count)
        moves = np.random.default_rng(0).permuted([scores, scores], axis=1).T
        for table, move in zip(self.others, moves, strict=True):
            moved = Placed(placed.kind, placed.data.copy())
            moved.data[2] += move[0] * errors[0]
            moved.data[3] *= np.exp(move[1] * errors[1])
            yield moved.posterior(Mixture(*table[:, table[0] > 0]), units)

    def blocks(self, count: int) -> list[slice]:
        """So many units, in parts whose posteriors are quick to work on."""
        return blocks(count, _ENTRIES // self.table.shape[1])

    def posterior_mean(self, units: Units) -> Floats:
        return self._placed(units).rows(self._mixture, MEAN)

    def posterior_sd(self, units: Units) -> Floats:
        return np.concatenate(
            [self.posterior(units.take(k)).std() for k in self.blocks(len(units))]
        )

    def moments(self, units: Units) -> Floats:
        """Rows of each unit's prior mean, prior standard deviation and noise, all roughly."""
        return self._moments(units, self._placed(units))

    def _moments(self, units: Units, placed: Placed) -> Floats:
        tame = self._tame.merged(np.exp(self.spread.level))
        location, variance = tame.about(*placed.data[2:5])
        part = placed.kind.at(location[0], variance[0])
        noise = np.sqrt(self.family.variance(mean := part.mean(), units.scale))
        return np.array([mean, np.sqrt(part.variance()), noise / self.family.exposure(units.scale)])

    def thresholds(
        self, units: Units, extra: Floats | float = 0.0, tolerance: float = EXACT
    ) -> Floats:
        mean, spread, noise = self._moments(units, placed := self._placed(units))
        goal, total = units.cost + extra, np.hypot(spread, noise)
        start = mean + total * np.clip((goal - mean) * total / spread**2, -_REACH, _REACH)
        start = np.clip(start, *self.family.mean_range) * self.family.exposure(units.scale)

        def means(y: Floats, rows: Ints) -> Floats:
            some = placed if len(rows) == len(units) else placed.take(rows)
            some.data[0] = y
            return some.rows(self._mixture, MEAN)

        return crossings(self.family, units.at_cost(goal), means, start, tolerance)

    def numbers(self, units: Units) -> dict[str, Any]:
        means, spreads, _ = self.moments(units)
        return {"means": means, "variances": spreads**2}

    def describe(self, labels: Labels) -> str:
        mixture, trends, doubt = self._tame, (self.centre, self.spread), self.doubt[1, 1]
        link, far = parts_for(self.family).link, "Units so far out that they do not sway the prior"
        parts = [
            words.by_scale(mixture, trends, self.lean, doubt, labels) if self.lean else "",
            words.shape(mixture, np.exp(self.spread.level), self.normal, link),
            words.by_covariates(*trends, labels),
            f"{far}: {self.wild:,.0f}." * (self.wild >= 0.5),
        ]
        return " ".join(filter(None, parts))

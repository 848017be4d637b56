"""The fitted prior of `auto`, and its posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from assuremodels._tools.arrays import blocks
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import Family
from assuremodels.families.quasi import FREE, Quasi
from assuremodels.priors.auto import constants, words
from assuremodels.priors.auto.additive import Trend
from assuremodels.priors.auto.conjugates import KINDS, Parts
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.fitting import Fitting
from assuremodels.priors.auto.loops import LOG, MEAN
from assuremodels.priors.auto.mixed import Mixed
from assuremodels.priors.auto.mixture import Mixture, Placed
from assuremodels.priors.auto.own_rows import level_and_slope
from assuremodels.priors.auto.shapes import averaged, chances_of, drawn
from assuremodels.priors.auto.variables import Variable
from assuremodels.priors.base import EXACT, Prior, crossings

_ENTRIES = 2**17  # parts times units at a time
_NODES, _NODE_CHANCES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # Gauss-Hermite
_REACH = 6.0  # marginal standard deviations: how far out the search for a threshold may start


@dataclass(frozen=True, eq=False)
class AutoPrior(Prior):
    """A mixture about a `centre`, scaled by exp(`spread`). For counts they are in logs or log-odds.

    The mixture's last parts, which are so many `strays`, are very wide and hold the `wild` units.
    """

    centre: Trend
    spread: Trend
    lean: Curve | None  # the log of each unit's noise, about the typical unit's
    table: Floats  # a row for each field of the `Mixture`
    doubt: Floats  # the covariance of the mixture's mean, and of its slope in the lean
    others: Floats  # tables that the data might as well have given
    normal: float  # the chance that one part is enough
    wild: float
    strays: int = 1
    unproven: float = 0.0  # as in `Fitting`
    quasi: tuple[Any, ...] = ()  # for estimates from rows, the fields of their `Quasi`

    name = rule_term = "auto"
    families = None
    flexible = True

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        weights = np.ones(len(units)) if weights is None else weights
        quasi = Quasi(*units.rows.quasi) if units.noise.rows else Quasi()
        read, kind = quasi.read(units, FREE), KINDS[quasi.conjugate or family.conjugate]
        used = read if weights.all() else read.take(weights > 0)
        source = "pooled" if quasi.conjugate else "scale"
        found = Fitting(kind, read, used, weights[weights > 0].astype(float), source)
        mixture, typical, wild = (
            averaged(found.shapes, constants.LEAST_CHANCE),
            found.typical_spread,
            found.wild,
        )
        widths = np.unique([found.stray, max(found.stray, found.widest)]) / typical**2
        share, slab = (wild + constants.UNSEEN_OUTLIERS) / (weights.sum() + 1), mixture.slab
        stray = [share / len(widths), 0, widths, slab.chances @ slab.offsets, 0]
        tame = np.array(mixture._replace(chances=mixture.chances * (1 - share)))
        table = np.hstack([tame, np.array(np.broadcast_arrays(*stray))])
        pairs = list(zip(chances_of(found.shapes), found.shapes, strict=True))
        doubt = np.sum([chance * shape.doubt(typical) for chance, shape in pairs], axis=0)
        doubt *= min(constants.MOST_MEAN_VARIANCE / found.information / doubt[0, 0], 1.0)
        normal = float(sum(chance for chance, shape in pairs if shape.size - shape.atom == 1))
        trends = found.centre_trend(), found.spread.trend(), found.lean
        tables = table, doubt, drawn(found.shapes, constants.PRIOR_DRAWS)
        rest: Any = normal, wild, len(widths), found.unproven, tuple(quasi)
        prior = cls(family, np.zeros(0), *trends, *tables, *rest)
        if not quasi.conjugate:
            return prior
        level, slope = level_and_slope(prior.posterior_mean, units, weights)
        return replace(prior, quasi=tuple(quasi._replace(level=level, slope=slope)))

    @property
    def variables(self) -> list[Variable]:
        """All that it may follow."""
        return [curve.variable for curve in self.centre.curves if curve.by is None]

    def read(self, units: Units) -> Units:
        """The units as its likelihood and its trends take them."""
        return self._quasi.read(units)

    def _placed(self, read: Units) -> Placed:
        lean = self.lean.at(read) if self.lean else 0.0
        trends = self.centre.at(read), np.exp(self.spread.at(read)), lean
        return Placed.of(self._kind, read, *trends)

    def _restored(self, mixed: Mixed, units: Units) -> Mixed:
        """A distribution for the units as they were read, in the units of their estimates."""
        return replace(mixed, cost=units.cost, origin=self._quasi.origin, span=self._quasi.span)

    @property
    def _quasi(self) -> Quasi:
        return Quasi(*self.quasi)

    @property
    def _kind(self) -> type[Parts]:
        return KINDS[self._quasi.conjugate or self.family.conjugate]

    @property
    def _mixture(self) -> Mixture:
        return Mixture(*self.table)

    @property
    def _tame(self) -> Mixture:
        chances, *rest = self.table[:, : -self.strays]
        return Mixture(chances / chances.sum(), *rest)

    def _centre_variance(self, read: Units, placed: Placed) -> Floats:
        """What is unknown of each unit's centre."""
        lean, ((level, both), (_, slope)) = placed.data[4], self.doubt
        return self.centre.variance(read) + level + (2 * both + slope * lean) * lean

    @cached_property
    def _size_variance(self) -> float:
        """What is unknown of the log of the means' variance, apart from its trend."""
        mixtures = (Mixture(*table) for table in self.others)
        return float(np.var([np.log(m.slab.moments()[1] * (1 - m.atom)) for m in mixtures]))

    def distribution(self, units: Units, cautious: bool = False) -> Mixed:
        """If `cautious`, it allows for error in the centre."""
        placed, slab = self._placed(read := self.read(units)), self._mixture.slab
        location, variance = slab.about(*placed.data[2:5])
        parts = placed.kind.at(location, variance + cautious * self._centre_variance(read, placed))
        chances = np.broadcast_to(slab.chances[:, None], location.shape)
        atom = np.full(len(units), self._mixture.atom)
        return self._restored(Mixed(chances, parts, atom, read.cost), units)

    def posterior(self, units: Units) -> Mixed:
        read = self.read(units)
        return self._restored(self._placed(read).posterior(self._mixture, read), units)

    def cautious(self, units: Units, blur: Floats | None = None, common: Any = 0.0) -> Mixed:
        """The posterior, allowing for error in the prior and for a `blur` in the log scale.

        Each part is widened by as much of the errors in the centre and the spread as its shrinkage
        passes on (Morris 1983), and by the variance of any error that units have in `common`.
        """
        placed, mixture, mixed, logs = self._placed(read := self.read(units)), self._mixture, [], []
        location, variance = mixture.slab.about(*placed.data[2:5])
        before = placed.kind.at(location, variance)
        in_centre = self._centre_variance(read, placed) / variance
        in_spread = self._size_variance + 4 * self.spread.variance(read)
        for node, chance in [(0, 1)] if blur is None else zip(_NODES, _NODE_CHANCES, strict=True):
            placed.data[1] = read.scale * (1 if blur is None else np.exp(blur * (node - blur / 2)))
            after = placed.posterior(mixture, replace(read, scale=placed.data[1]))
            shrinkage = np.minimum((left := after.parts.variance()) / before.variance(), 1.0)
            moved = (after.parts.mean() - before.mean()) * shrinkage
            shrinkage[-self.strays :] = moved[-self.strays :] = 0.0  # wild units follow no trend
            left = left * (1 + shrinkage * in_centre) + moved**2 * in_spread + common
            mixed.append(replace(after, parts=placed.kind.matching(after.parts.mean(), left)))
            logs.append(np.log(chance) + (0.0 if blur is None else placed.rows(mixture, LOG)))
        return self._restored(Mixed.of(mixed, special.softmax(logs, axis=0)), units)

    def unproven_risks(self, units: Units) -> Floats:
        """Each mean's chance of being at its cost if the `unproven` atom is real: the local fdr."""
        if not self.unproven:
            return np.zeros(len(units))
        placed = self._placed(self.read(units))
        atom = Mixture.single()._replace(variances=np.zeros(1))
        ratio = placed.rows(atom, LOG) - placed.rows(self._mixture, LOG)
        return np.exp(np.minimum(np.log(self.unproven) + ratio, 0))

    def alternatives(self, units: Units) -> Iterator[Mixed]:
        """Posteriors under other priors that fit the data. Whole trends are out at once."""
        placed, count = self._placed(read := self.read(units)), len(self.others)
        errors = np.sqrt([self.centre.variance(read), self.spread.variance(read)])
        scores = special.ndtri((np.arange(count) + 0.5) / count)
        moves = np.random.default_rng(0).permuted([scores, scores], axis=1).T
        for table, move in zip(self.others, moves, strict=True):
            moved = Placed(placed.kind, placed.data.copy())
            moved.data[2] += move[0] * errors[0]
            moved.data[3] *= np.exp(move[1] * errors[1])
            yield self._restored(moved.posterior(Mixture(*table[:, table[0] > 0]), read), units)

    def blocks(self, count: int) -> list[slice]:
        """So many units, in parts whose posteriors are quick to work on."""
        return blocks(count, _ENTRIES // self.table.shape[1])

    def _means(self, placed: Placed) -> Floats:
        return self._quasi.origin + self._quasi.span * placed.rows(self._mixture, MEAN)

    def posterior_mean(self, units: Units) -> Floats:
        return self._means(self._placed(self.read(units)))

    def posterior_sd(self, units: Units) -> Floats:
        return np.concatenate(
            [self.posterior(units.take(k)).std() for k in self.blocks(len(units))]
        )

    def moments(self, units: Units) -> Floats:
        """Rows of each unit's prior mean, prior standard deviation and noise, all roughly."""
        return self._moments(units, self._placed(self.read(units)))

    def _moments(self, units: Units, placed: Placed) -> Floats:
        slab, atom = self._tame.slab.merged(np.exp(self.spread.level)), self._tame.atom
        part = placed.kind.at(*slab.about(*placed.data[2:5]))
        each = Mixed(np.ones((1, len(units))), part, np.full(len(units), atom), units.cost)
        mean, spread = (each := self._restored(each, units)).mean(), each.std()
        noise = np.sqrt(self.family.variance(mean, self._quasi.scale(units)))
        return np.array([mean, spread, noise / self.family.exposure(units.scale)])

    def thresholds(
        self, units: Units, extra: Floats | float = 0.0, tolerance: float = EXACT
    ) -> Floats:
        mean, spread, noise = self._moments(units, placed := self._placed(self.read(units)))
        goal, total = units.cost + extra, np.hypot(spread, noise)
        start = mean + total * np.clip((goal - mean) * total / spread**2, -_REACH, _REACH)
        start = np.clip(start, *self.family.mean_range) * self.family.exposure(units.scale)

        offset = self._quasi.offset(units)

        def means(y: Floats, rows: Ints) -> Floats:
            some = placed if len(rows) == len(units) else placed.take(rows)
            some.data[0] = self._quasi.observed(y + offset[rows], some.data[1])
            return self._means(some)

        return crossings(self.family, units.at_cost(goal), means, start, tolerance)

    def numbers(self, units: Units) -> dict[str, Any]:
        means, spreads, _ = self.moments(units)
        return {"means": means, "variances": spreads**2}

    def describe(self, labels: Labels) -> str:
        mixture, trends, doubt = self._tame.slab, (self.centre, self.spread), self.doubt[1, 1]
        if self._quasi.span < 0:  # so that the words are of the means, and not of their negatives
            mixture = mixture._replace(places=-mixture.places, offsets=-mixture.offsets)
            curves = tuple(replace(curve, values=-curve.values) for curve in self.centre.curves)
            trends = Trend(-self.centre.level, curves), self.spread
        link, far = self._kind.link, "Units so far out that they do not sway the prior"
        parts = [
            words.by_scale(mixture, trends, self.lean, doubt, labels) if self.lean else "",
            words.atom(self._tame.atom, labels),
            words.shape(mixture, np.exp(self.spread.level), self.normal, link),
            words.by_covariates(*trends, labels),
            words.NOISE.get(self._quasi.conjugate, ""),
            f"{far}: {self.wild:,.0f}." * (self.wild >= 0.5),
        ]
        return " ".join(filter(None, parts))

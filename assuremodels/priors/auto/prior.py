"""The fitted prior of `auto`, and the distributions that it gives each unit's true mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from assuremodels._tools.arrays import blocks
from assuremodels._tools.roots import EXACT, increasing_roots
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import Family
from assuremodels.families.quasi import FREE, Quasi
from assuremodels.priors.auto import constants, words
from assuremodels.priors.auto.additive import Trend
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.fitting import Fitting
from assuremodels.priors.auto.mixture import (
    CENTRE,
    LOG,
    LOG_NOISE,
    MEAN,
    SCALE,
    SPREAD,
    Mixture,
    MixtureData,
    Y,
)
from assuremodels.priors.auto.own_rows import level_and_slope
from assuremodels.priors.auto.shapes import averaged, chances_of, drawn
from assuremodels.priors.auto.variables import Variable
from assuremodels.priors.base import MixtureComponents, Prior, conjugate_of, crossings
from assuremodels.priors.beta import BetaComponents, BetaPrimeComponents
from assuremodels.priors.gamma import GammaComponents
from assuremodels.priors.normal import NormalComponents

# The components for estimates from rows, by the name that their quasi-likelihood gives them.
_FOR_ROWS = {
    "normal": NormalComponents,
    "gamma": GammaComponents,
    "beta": BetaComponents,
    "beta prime": BetaPrimeComponents,
}
_ENTRIES = 2**17  # components times units at a time, so that their arrays stay in the cache
_NODES, _NODE_CHANCES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # Gauss-Hermite
_REACH = 6.0  # marginal standard deviations: how far out the search for a threshold may start
_SURE = 1e-15  # a chance this near to 0 or 1 is lost in rounding


@dataclass(frozen=True, eq=False)
class Mixed:
    """A prior or posterior for each true mean: a continuous mixture, and an atom at the cost.

    With the chance `atom` the mean is exactly its `cost`. Otherwise it is `origin` plus `span`
    times a draw from one of the `components`, which have the `chances`: a row for each, and a
    column for each unit.
    """

    chances: Floats
    components: MixtureComponents
    atom: Floats
    cost: Floats
    origin: float = 0.0
    span: float = 1.0

    @classmethod
    def of(cls, several: Sequence["Mixed"], chances: Floats) -> "Mixed":
        """A mixture of `several` distributions of the same units, with rows of `chances`."""
        pairs, first = list(zip(chances, several, strict=True)), several[0]
        rows = (
            (p * (1 - m.atom) * m.chances, m.components.first, m.components.second)
            for p, m in pairs
        )
        masses, *parameters = map(np.vstack, zip(*rows, strict=True))
        components, atom = (
            type(first.components)(*parameters),
            np.sum([p * m.atom for p, m in pairs], 0),
        )
        return replace(first, chances=masses / masses.sum(axis=0), components=components, atom=atom)

    @classmethod
    def posterior(cls, data: MixtureData, mixture: Mixture, units: Units) -> "Mixed":
        """The posteriors of `units`, whose prior is `mixture` about their trends in `data`."""
        components = data.kind.at(*mixture.slab.about(*data.trends)).updated(units)
        chances = data.rows(mixture, slice(-len(mixture.chances), None))
        slab, atom = chances[mixture.variances > 0], chances[mixture.variances == 0].sum(axis=0)
        return cls(slab / slab.sum(axis=0), components, np.minimum(atom, 1 - 1e-12), units.cost)

    def take(self, rows: Ints) -> "Mixed":
        """The distributions of the units whose positions are in `rows`."""
        components = self.chances[:, rows], self.components.take((slice(None), rows))
        return Mixed(*components, self.atom[rows], self.cost[rows], self.origin, self.span)

    def _moments(self) -> tuple[Floats, Floats]:
        """Each unit's mean and variance under the continuous components, without the atom."""
        mean = np.einsum("kn,kn->n", self.chances, means := self.components.mean())
        variance = np.einsum(
            "kn,kn->n", self.chances, self.components.variance() + (means - mean) ** 2
        )
        return self.origin + self.span * mean, self.span**2 * variance

    def _cdf(self, points: Floats) -> Floats:
        """The distribution function at `points` of the continuous components alone."""
        points = (np.atleast_1d(points)[..., None, :] - self.origin) / self.span
        under = np.minimum(np.sum(self.chances * self.components.cdf(points), axis=-2), 1.0)
        return under if self.span > 0 else 1 - under

    def mean(self) -> Floats:
        """The expectation of each unit's true mean, counting the atom."""
        return (1 - self.atom) * self._moments()[0] + self.atom * self.cost

    def std(self) -> Floats:
        """The standard deviation of each unit's true mean, counting the atom."""
        mean, variance = self._moments()
        return np.sqrt((1 - self.atom) * (variance + self.atom * (mean - self.cost) ** 2))

    def cdf(self, points: Floats) -> Floats:
        """The chance that each true mean is at most its entry in `points`, counting the atom."""
        return (1 - self.atom) * self._cdf(points) + self.atom * (points >= self.cost)

    def pays(self, below: bool) -> Floats:
        """The chance that each true mean is strictly above its cost or, if `below`, under it."""
        under = self._cdf(self.cost)
        return (1 - self.atom) * (under if below else 1 - under)

    def ppf(self, shares: Floats | float, tolerance: float = EXACT) -> Floats:
        """Each unit's quantile at `shares`: the cost if the atom spans the share, else a root."""
        (mean, variance), rest = self._moments(), 1 - self.atom
        under = rest * self._cdf(self.cost) if self.atom.any() else rest
        on_atom, spread = (under < shares) & (shares <= under + self.atom), np.sqrt(variance)
        scores = normal_score(
            np.where(on_atom, 0.5, (shares - self.atom * (under < shares)) / rest)
        )

        def excess(points: Floats, rows: Ints) -> Floats:
            """The normal score of the distribution function at `points`, less the one sought."""
            some = self if len(rows) == len(spread) else self.take(rows)
            return normal_score(some._cdf(points)) - scores[rows]

        roots = increasing_roots(excess, mean + spread * scores, spread / 4, tolerance)
        return np.where(on_atom, self.cost, roots)

    def interval(self, alpha: float, tolerance: float = EXACT) -> Floats:
        """Rows of the lower and upper ends of each unit's interval, with alpha / 2 in each tail.

        One that holds the atom is widened about it, as means very near the cost cannot be told from
        it.
        """
        lower, upper = (self.ppf(share, tolerance) for share in (alpha / 2, 1 - alpha / 2))
        reach = (
            -special.ndtri(alpha / 2)
            * constants.ATOM_RESOLUTION
            * self.atom
            * np.sqrt(self._moments()[1])
        )
        holds = (lower <= self.cost) & (self.cost <= upper)
        wider = np.minimum(lower, self.cost - reach), np.maximum(upper, self.cost + reach)
        possible = np.sort(self.origin + self.span * np.array(self.components.bounds))
        return np.clip(np.where(holds, wider, (lower, upper)), *possible)

    def rvs(self, size: Any = None, *, random_state: np.random.Generator) -> Floats:
        """Random true means: one for each unit, or an array of `size` with units in columns."""
        count, rest = self.chances.shape[1], 1 - self.atom
        shares, component = (
            random_state.random(size or count),
            np.zeros(size or count, dtype=np.intp),
        )
        for edge in np.cumsum(rest * self.chances, axis=0)[:-1]:
            component += edge < shares
        draws = self.components.take((component, np.arange(count))).draw(random_state)
        return np.where(shares > rest, self.cost, self.origin + self.span * draws)


def normal_score(chances: Floats) -> Floats:
    """Chances as standard normal quantiles, in which a distribution function is nearly linear."""
    return special.ndtri(np.clip(chances, _SURE, 1 - _SURE))


def _components(family: Family, quasi: Quasi) -> Any:
    """The class of the mixture's components: the quasi-likelihood's for rows, or the family's."""
    return _FOR_ROWS.get(quasi.conjugate) or conjugate_of(family).components()


@dataclass(frozen=True, eq=False)
class AutoPrior(Prior):
    """The prior of `auto`: a mixture about a `centre`, scaled by exp(`spread`).

    Both are additive in the scale and the covariates, and for counts are in logs or log-odds. The
    mixture ends with one or two very wide `outlier_components`.
    """

    centre: Trend
    spread: Trend
    log_noise: Curve | None  # the log of each unit's noise less its average, if the scales differ
    table: Floats  # a row for each field of the `Mixture`, and a column for each component
    mean_covariance: Floats  # of the mixture's mean, and of its slope in the log noise
    draws: Floats  # tables drawn from the posterior of the mixture, without outlier components
    normal_chance: float  # the posterior chance that one component is enough, apart from any atom
    outliers: float  # the expected number of outliers among the fitted units
    outlier_components: int = 1
    unproven_atom: float = 0.0  # the chance of an atom that non-normal noise could explain
    quasi: tuple[Any, ...] = ()  # for estimates from rows, the fields of their `Quasi`

    name = rule_term = "auto"
    families = None
    flexible = True

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """Fit the trends and the shapes, average the shapes, and add components for outliers.

        One of those is as wide as the furthest estimate, which is therefore not shrunk. Estimates
        from rows are fitted under their quasi-likelihood, with standard errors that are free of
        their own noise, and what a unit's own variance says of its mean is learned last.
        """
        weights = np.ones(len(units)) if weights is None else weights
        quasi = Quasi(*units.rows.quasi) if units.noise.rows else Quasi()
        read, kind = (
            quasi.read(units, FREE) if quasi.conjugate else units,
            _components(family, quasi),
        )
        read = family.away_from_bounds(read)
        used = read if weights.all() else read.take(weights > 0)
        source = "pooled" if quasi.conjugate else "scale"
        found = Fitting(kind, read, used, weights[weights > 0].astype(float), source)
        mixture, typical, outliers = (
            averaged(found.shapes, constants.LEAST_CHANCE),
            found.typical_spread,
            found.outliers,
        )
        widths = (
            np.unique([found.outlier_variance, max(found.outlier_variance, found.widest_variance)])
            / typical**2
        )
        share, slab = (outliers + constants.UNSEEN_OUTLIERS) / (weights.sum() + 1), mixture.slab
        wide = [share / len(widths), 0, widths, slab.chances @ slab.offsets, 0]
        inliers = np.array(mixture._replace(chances=mixture.chances * (1 - share)))
        table = np.hstack([inliers, np.array(np.broadcast_arrays(*wide))])
        pairs = list(zip(chances_of(found.shapes), found.shapes, strict=True))
        mean_covariance = np.sum(
            [chance * shape.mean_covariance(typical) for chance, shape in pairs], axis=0
        )
        mean_covariance *= min(
            constants.MOST_MEAN_VARIANCE / found.information / mean_covariance[0, 0], 1.0
        )
        normal = float(sum(chance for chance, shape in pairs if shape.size - shape.atom == 1))
        trends = found.centre_trend(), found.spread.trend(), found.log_noise
        tables = table, mean_covariance, drawn(found.shapes, constants.PRIOR_DRAWS)
        rest: Any = normal, outliers, len(widths), found.unproven_atom, tuple(quasi)
        prior = cls(family, np.zeros(0), *trends, *tables, *rest)
        if not quasi.conjugate:
            return prior
        level, slope = level_and_slope(prior.posterior_mean, units, weights)
        return replace(prior, quasi=tuple(quasi._replace(level=level, slope=slope)))

    @property
    def variables(self) -> list[Variable]:
        """The variables on which the centre may depend, each once: scale, covariates and cost."""
        return [curve.variable for curve in self.centre.curves if curve.by is None]

    def read(self, units: Units) -> Units:
        """The units as the likelihood takes them: unchanged, unless they come from rows."""
        return self._quasi.read(units) if self._quasi.conjugate else units

    def _data(self, read: Units) -> MixtureData:
        """The table of units that have been `read`, with their centres, spreads and log noise."""
        log_noise = self.log_noise.at(read) if self.log_noise else 0.0
        trends = self.centre.at(read), np.exp(self.spread.at(read)), log_noise
        return MixtureData.of(self._kind, read, *trends)

    def _restored(self, mixed: Mixed, units: Units) -> Mixed:
        """`mixed`, which is for the units as they were `read`, on the scale of their estimates."""
        return replace(mixed, cost=units.cost, origin=self._quasi.origin, span=self._quasi.span)

    @property
    def _quasi(self) -> Quasi:
        """The quasi-likelihood for estimates from rows. For other units it changes nothing."""
        return Quasi(*self.quasi)

    @property
    def _kind(self) -> type[MixtureComponents]:
        """The class of the mixture's components, which are conjugate to the likelihood."""
        return _components(self.family, self._quasi)

    @property
    def _mixture(self) -> Mixture:
        """The whole fitted mixture, with its outlier components."""
        return Mixture(*self.table)

    @property
    def _inliers(self) -> Mixture:
        """The fitted mixture without its outlier components."""
        chances, *rest = self.table[:, : -self.outlier_components]
        return Mixture(chances / chances.sum(), *rest)

    def _centre_variance(self, read: Units, data: MixtureData) -> Floats:
        """The posterior variance of each unit's fitted centre, from the trend and the mixture."""
        log_noise, ((level, both), (_, slope)) = data.table[LOG_NOISE], self.mean_covariance
        return self.centre.variance(read) + level + (2 * both + slope * log_noise) * log_noise

    @cached_property
    def _size_variance(self) -> float:
        """The posterior variance of the log of the true means' variance, apart from its trend."""
        mixtures = (Mixture(*table) for table in self.draws)
        return float(np.var([np.log(m.slab.moments()[1] * (1 - m.atom)) for m in mixtures]))

    def distribution(self, units: Units, widened: bool = False) -> Mixed:
        """Each unit's prior. If `widened`, the variance of the fitted centre is added to it."""
        data, slab = self._data(read := self.read(units)), self._mixture.slab
        location, variance = slab.about(*data.trends)
        components = data.kind.at(location, variance + widened * self._centre_variance(read, data))
        chances = np.broadcast_to(slab.chances[:, None], location.shape)
        atom = np.full(len(units), self._mixture.atom)
        return self._restored(Mixed(chances, components, atom, read.cost), units)

    def posterior(self, units: Units) -> Mixed:
        """Each unit's posterior, with the fitted prior taken as known."""
        read = self.read(units)
        return self._restored(Mixed.posterior(self._data(read), self._mixture, read), units)

    def widened_posterior(
        self, units: Units, blur: Floats | None = None, common: Any = 0.0
    ) -> Mixed:
        """Each unit's posterior, allowing for error in the fitted prior and in the unit's scale.

        Each component is widened by as much of the errors in the centre and the spread as its
        shrinkage passes on (Morris 1983), and by the variance of any error that units have in
        `common`. If scales were estimated, `blur` is the standard deviation of their logs, which
        are integrated out.
        """
        data, mixture, mixed, logs = self._data(read := self.read(units)), self._mixture, [], []
        location, variance = mixture.slab.about(*data.trends)
        before = data.kind.at(location, variance)
        in_centre = self._centre_variance(read, data) / variance
        in_spread = self._size_variance + 4 * self.spread.variance(read)
        for node, chance in [(0, 1)] if blur is None else zip(_NODES, _NODE_CHANCES, strict=True):
            data.table[SCALE] = read.scale * (
                1 if blur is None else np.exp(blur * (node - blur / 2))
            )
            after = Mixed.posterior(data, mixture, replace(read, scale=data.table[SCALE]))
            shrinkage = np.minimum((left := after.components.variance()) / before.variance(), 1.0)
            moved = (after.components.mean() - before.mean()) * shrinkage
            shrinkage[-self.outlier_components :] = moved[-self.outlier_components :] = (
                0.0  # outliers follow no trend
            )
            left = left * (1 + shrinkage * in_centre) + moved**2 * in_spread + common
            mixed.append(
                replace(after, components=data.kind.matching(after.components.mean(), left))
            )
            logs.append(np.log(chance) + (0.0 if blur is None else data.rows(mixture, LOG)))
        return self._restored(Mixed.of(mixed, special.softmax(logs, axis=0)), units)

    def unproven_risks(self, units: Units) -> Floats:
        """Each mean's chance of being at its cost (the local fdr), if the `unproven_atom` is real.

        The fit left that atom out because non-normal noise could explain it, but `fdr=` must allow
        for it.
        """
        if not self.unproven_atom:
            return np.zeros(len(units))
        data = self._data(self.read(units))
        atom = Mixture.single()._replace(variances=np.zeros(1))
        ratio = data.rows(atom, LOG) - data.rows(self._mixture, LOG)
        return np.exp(np.minimum(np.log(self.unproven_atom) + ratio, 0))

    def alternatives(self, units: Units) -> Iterator[Mixed]:
        """The units' posteriors under other priors that fit the data, to show the prior's error.

        Each has a mixture drawn from its posterior, and moves all units' centres, and all their
        spreads, by a common number of standard errors.
        """
        data, count = self._data(read := self.read(units)), len(self.draws)
        errors = np.sqrt([self.centre.variance(read), self.spread.variance(read)])
        scores = special.ndtri((np.arange(count) + 0.5) / count)
        moves = np.random.default_rng(0).permuted([scores, scores], axis=1).T
        for table, move in zip(self.draws, moves, strict=True):
            moved = MixtureData(data.kind, data.table.copy())
            moved.table[CENTRE] += move[0] * errors[0]
            moved.table[SPREAD] *= np.exp(move[1] * errors[1])
            yield self._restored(
                Mixed.posterior(moved, Mixture(*table[:, table[0] > 0]), read), units
            )

    def blocks(self, count: int) -> list[slice]:
        """Slices that divide `count` units into blocks whose posteriors fit in the cache."""
        return blocks(count, _ENTRIES // self.table.shape[1])

    def _means(self, data: MixtureData) -> Floats:
        """The posterior means of the units in `data`, on the scale of their estimates."""
        return self._quasi.origin + self._quasi.span * data.rows(self._mixture, MEAN)

    def posterior_mean(self, units: Units) -> Floats:
        """E[mu | Y] for each unit, from the compiled loop and without forming the posterior."""
        return self._means(self._data(self.read(units)))

    def posterior_sd(self, units: Units) -> Floats:
        """Each unit's posterior standard deviation, worked out in blocks to bound the memory."""
        return np.concatenate(
            [self.posterior(units.take(k)).std() for k in self.blocks(len(units))]
        )

    def moments(self, units: Units) -> Floats:
        """Rows of each unit's prior mean, prior standard deviation and standard error, roughly."""
        return self._moments(units, self._data(self.read(units)))

    def _moments(self, units: Units, data: MixtureData) -> Floats:
        """The rows of `moments` for units whose `data` are at hand, without outlier components.

        The mixture is merged into one component, and the standard error is taken at the prior mean.
        """
        slab, atom = self._inliers.slab.merged(np.exp(self.spread.level)), self._inliers.atom
        component = data.kind.at(*slab.about(*data.trends))
        each = Mixed(np.ones((1, len(units))), component, np.full(len(units), atom), units.cost)
        mean, spread = (each := self._restored(each, units)).mean(), each.std()
        scale = self._quasi.scale(units) if self._quasi.conjugate else units.scale
        noise = np.sqrt(self.family.variance(mean, scale))
        return np.array([mean, spread, noise / self.family.exposure(units.scale)])

    def thresholds(
        self, units: Units, extra: Floats | float = 0.0, tolerance: float = EXACT
    ) -> Floats:
        """The observation at which each unit's posterior mean reaches its cost plus `extra`.

        The search starts at the threshold (2.11) of a normal prior with the same mean and variance.
        """
        mean, spread, noise = self._moments(units, data := self._data(self.read(units)))
        goal, total = units.cost + extra, np.hypot(spread, noise)
        start = mean + total * np.clip((goal - mean) * total / spread**2, -_REACH, _REACH)
        start = np.clip(start, *self.family.mean_range) * self.family.exposure(units.scale)

        offset = self._quasi.offset(units)

        def means(y: Floats, rows: Ints) -> Floats:
            """The posterior means that the units in `rows` would have at the observations `y`."""
            some = data if len(rows) == len(units) else data.take(rows)
            some.table[Y] = self._quasi.observed(y + offset[rows], some.table[SCALE])
            return self._means(some)

        return crossings(self.family, units.at_cost(goal), means, start, tolerance)

    def numbers(self, units: Units) -> dict[str, Any]:
        """What users may read of the prior: each unit's approximate prior mean and variance."""
        means, spreads, _ = self.moments(units)
        return {"means": means, "variances": spreads**2}

    def describe(self, labels: Labels) -> str:
        """Sentences for the summary on the scale's effect, the shape, covariates and outliers."""
        mixture, centre = self._inliers.slab, self.centre
        if self._quasi.span < 0:  # so that the words are of the means, and not of their negatives
            mixture = mixture._replace(places=-mixture.places, offsets=-mixture.offsets)
            centre = Trend(
                -centre.level, tuple(replace(c, values=-c.values) for c in centre.curves)
            )
        trends, far = (centre, self.spread), "Units so far out that they do not sway the prior"
        sentences = [
            words.by_scale(mixture, trends, self.log_noise, self.mean_covariance[1, 1], labels)
            if self.log_noise
            else "",
            words.atom(self._inliers.atom, labels),
            words.shape(mixture, np.exp(self.spread.level), self.normal_chance, self._kind.link),
            words.by_covariates(*trends, labels),
            words.NOISE.get(self._quasi.conjugate, ""),
            f"{far}: {self.outliers:,.0f}." * (self.outliers >= 0.5),
        ]
        return " ".join(filter(None, sentences))

"""The shape of the true means about their centre: small mixtures, and their Bayesian average."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from assuremodels.data import Floats
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.mixture import BY_CENTRE, LOG, Mixture, MixtureData

_HEAD = 3  # the parameters that all components share: the offset, the power and the log size
_HELD = 1e-4  # the prior standard deviation of a parameter that is held fixed


@dataclass(frozen=True, eq=False)
class Shape:
    """One candidate for the mixture, whose parameters have a normal prior about a template.

    The parameters are an offset, a power of the noise and the log of a size, and then the
    components' places, log variances and log chances. With an `atom`, the last component is at the
    cost, and only its chance matters.
    """

    template: Floats
    precision: Floats  # of the parameters' normal prior, whose mean is `template`
    odds: float  # the log of the template's prior chance
    unit: float  # about the true means' standard deviation, in which the offset is measured
    point: Floats  # the parameters' current values
    atom: bool = False
    evidence: float = 0.0  # the log marginal likelihood by Laplace's method, plus `odds`
    curvature: Any = None  # the posterior's precision matrix
    settled: bool = False  # whether `point` is at the posterior's mode, or near enough

    @classmethod
    def normal(cls, unit: float, follows_noise: bool, counts: bool) -> "Shape":
        """The shape of one component, from which the search starts.

        A *shape* is a candidate mixture for the true means about their centre, and this one is the
        baseline that others must beat. `unit` is about the means' standard deviation. If it
        `follows_noise`, its spread is proportional to a fitted power of each unit's noise. For
        `counts` its size has a proper prior on the link's scale.
        """
        power = constants.POWER if follows_noise else (0.0, _HELD)
        size = (
            (np.log(constants.COUNT_SIZE[0] / unit), constants.COUNT_SIZE[1])
            if counts
            else constants.LOG_SIZE
        )
        head = [(0, constants.OFFSET_SD), power, size]
        template, spreads = np.transpose(
            [*head, (0, constants.COMMON_PLACE_SD), (0, _HELD), (0, _HELD)]
        )
        return cls(
            template,
            np.diag(spreads**-2),
            follows_noise * constants.POWER_LOG_ODDS,
            unit,
            np.zeros(len(template)),
        )

    @property
    def size(self) -> int:
        """The number of components, counting any atom."""
        return (len(self.point) - _HEAD) // 3

    def mixture(self, point: Floats | None = None) -> Mixture:
        """The `Mixture` that the parameters in `point` stand for: by default, the current ones.

        The optimiser works on unconstrained parameters (logs of variances and chances), while the
        likelihood needs the components themselves.
        """
        point = self.point if point is None else point
        table = np.empty((5, self.size))
        places, variances, chances = point[_HEAD:].reshape(3, -1)
        table[0], size = np.exp(chances - max(chances.tolist())), np.exp(point[2])
        table[1], table[2] = places * size, np.exp(variances + 2 * point[2])
        table[0] /= sum(table[0].tolist())
        table[3], table[4] = point[0] * self.unit, point[1]
        if self.atom:
            table[1:3, -1] = 0.0
        return Mixture(table[0], table[1], table[2], table[3], table[4])

    def mean_covariance(self, spread: float) -> Floats:
        """The posterior covariance of the slab's mean and of that mean's slope in the log noise.

        It says how uncertain the fitted prior mean is, and its dependence on precision. The *log
        noise* is a unit's log standard error less the average. Both are for a unit of typical noise
        with this `spread`. The slab is the mixture without its atom, and the covariance is by the
        delta method.
        """
        chances, places, variances, *_ = self.mixture()
        chances = chances * (variances > 0) / (chances @ (variances > 0))
        mean, by_place = chances @ places, chances * np.exp(self.point[2])
        gradient = np.concatenate([[0, 0, mean], by_place, 0 * chances, chances * (places - mean)])
        changes = spread * np.outer([1, self.point[1]], gradient)
        changes[[0, 1], [0, 1]] = self.unit, spread * mean
        return changes @ np.linalg.solve(self.curvature, changes.T)

    def _with_template(self, components: Floats, odds: float, atom: bool = False) -> "Shape":
        """A new shape with this one's shared parameters, whose prior is about other `components`.

        Every new candidate mixture in the search is made here. The shared parameters are the
        offset, the power of the noise and the overall size. Their rows are places, log variances
        and log chances. `odds` is the new shape's log prior odds against this one.
        """
        count = components.shape[1]
        covariance = np.diag(np.repeat(constants.COMPONENT_SDS, count) ** 2)
        covariance[:count, :count] += constants.COMMON_PLACE_SD**2
        precision = np.zeros((_HEAD + 3 * count,) * 2)
        precision[:_HEAD, :_HEAD] = self.precision[:_HEAD, :_HEAD]
        precision[_HEAD:, _HEAD:] = np.linalg.inv(covariance)
        template, point = (np.append(v[:_HEAD], components) for v in (self.template, self.point))
        return Shape(template, precision, self.odds + odds, self.unit, point, atom)

    def variants(self, spread: float) -> list["Shape"]:
        """A shape for each of `constants.TEMPLATES`, as an alternative to this normal one.

        The templates are preset non-normal mixtures, and these candidates let the search find out
        whether the true means depart from the normal. Each starts with this one's mean and
        variance, for a unit with the typical `spread`.
        """
        (wanted, width), shapes = self.mixture().moments(), []
        for chances, places, variances, odds in constants.TEMPLATES:
            components = np.array([places, np.log(variances), np.log(chances)])
            shape = self._with_template(components, np.log(odds))
            mean, variance = shape.mixture().moments()
            factor = np.sqrt(width / variance)
            shape.point[[0, 2]] += (wanted - factor * mean) * spread / self.unit, np.log(factor)
            shapes.append(shape)
        return shapes

    def with_atom(self, spread: float, gap: float) -> "Shape":
        """This normal shape joined by an atom at the cost, which lies `gap` above the centre.

        This candidate lets the search find out whether many true means equal their cost exactly.
        The *atom* is that point mass, and the *slab* is the rest of the mixture. It starts with
        this shape's mean and, as far as that is possible, its variance, for a unit with the typical
        `spread`.
        """
        (place,), (variance,), (offset,) = self.mixture()[1:4]
        components = np.array(
            [[0, 0], [0, 0], np.log([1 - constants.ATOM_CHANCE, constants.ATOM_CHANCE])]
        )
        shape = self._with_template(components, np.log(constants.ATOM_ODDS), True)
        excess, variance = offset + place * spread - gap, variance * spread**2
        slab = min(max(1 - constants.ATOM_CHANCE, excess**2 / (excess**2 + 0.8 * variance)), 0.7)
        left = max(variance / slab - (1 - slab) * (excess / slab) ** 2, 0.1 * variance)
        shape.point[[0, 2]] = (gap + excess / slab) / self.unit, np.log(left / spread**2) / 2
        shape.point[-2:] = np.log([slab, 1 - slab])
        # A slab that holds no unit would grow without end under its size's wide prior. So that
        # size gets a narrower prior, which has the same density and slope at the start.
        old, new = self.precision[2, 2], max(self.precision[2, 2], constants.SLAB_SIZE_SD**-2)
        slope = old * (self.template[2] - shape.point[2])
        shape.precision[2, 2], shape.template[2] = new, shape.point[2] + slope / new
        rescaled = np.log(old / new) - slope**2 * (1 / old - 1 / new)
        return replace(shape, odds=shape.odds + rescaled / 2)

    def split(self) -> "Shape":
        """The shape with one more component: that with the most chance times width becomes two.

        The search uses it to try a richer mixture when the best so far is clearly non-normal.
        """
        components = self.point[_HEAD:].reshape(3, -1)
        k = int(np.argmax((components[2] + components[1] / 2)[: (end := self.size - self.atom)]))
        components = components[:, np.insert(np.arange(self.size), end, k)]
        # The halves move apart and narrow, so that the whole keeps about its variance.
        apart = 0.6 * np.exp(components[1, k] / 2)
        components[:, [k, end]] += [[-apart, apart], [-0.6, -0.3], [-0.7, -0.7]]
        return self._child(components, -1.5, self.atom)

    def swapped_for_atom(self, spread: float, gap: float) -> "Shape":
        """The shape with most of the component that is densest at the cost turned into an atom.

        An *atom* is a point mass of true means exactly at the cost. No data tell a narrow component
        from an atom, and only the atom keeps `fdr=` safe. The cost lies `gap` above the centre, and
        `spread` is the typical unit's.
        """
        chances, places, variances, offsets, _ = mixture = self.mixture()
        widths = (variances + 0.1 * mixture.moments()[1]) * spread**2
        squares = (offsets + places * spread - gap) ** 2 / widths
        k = int(np.argmax(np.log(chances**2 / widths) - squares))
        components = self.point[_HEAD:].reshape(3, -1)[:, np.append(np.arange(self.size), k)]
        components[1:, [k, -1]] += np.log(
            [[constants.SWAP_WIDENING, 1], [1 - constants.SWAP_SHARE, constants.SWAP_SHARE]]
        )
        return self._child(components, np.log(constants.SWAP_ODDS), True)

    def _child(self, components: Floats, odds: float, atom: bool) -> "Shape":
        """A new shape whose template, `components`, is built from this one's fitted parameters.

        A *shape* is a candidate mixture, and its *template* is the prior mean of its parameters.
        Such a template has seen the data. So the new shape's log `odds` are lowered by the log
        prior density that this one lost in moving from its own template.
        """
        moved = (self.point - self.template)[_HEAD:]
        penalty = float(moved @ self.precision[_HEAD:, _HEAD:] @ moved) / 2
        return self._with_template(components, odds - penalty, atom)

    def _measure(self, data: MixtureData, weights: Floats, point: Floats) -> tuple[Any, ...]:
        """The log posterior at the parameters `point`, its gradient, and its curvature.

        `improved` needs these three to climb to the mixture's posterior mode and to apply Laplace's
        approximation there. The curvature is the outer product of the units' scores, plus the
        prior's precision.
        """
        mixture, count = self.mixture(point), self.size
        even = (weights == 1).all()
        totals: Any = 0.0
        products: Any = 0.0
        for rows, out in data.blocks(mixture):
            totals, scores = totals + out @ weights[rows], out[BY_CENTRE:]
            if not even:
                scores *= np.sqrt(weights[rows])
            products = products + scores @ scores.T
        chain = np.eye(len(point))
        chain[0, 0] = self.unit
        chain[_HEAD : _HEAD + count] *= math.exp(point[2])
        chain[-count:, -count:] -= mixture.chances[:, None]
        slope = self.precision @ (point - self.template)
        value = totals[LOG] - slope @ (point - self.template) / 2
        return (
            value,
            chain @ totals[BY_CENTRE:] - slope,
            chain @ products @ chain.T + self.precision,
        )

    def improved(self, data: MixtureData, weights: Floats, steps: int) -> "Shape":
        """The shape after at most so many `steps` towards its posterior mode, with its evidence.

        This fits one candidate mixture, and scores it for comparison with the others. The steps are
        Berndt, Hall, Hall and Hausman's, shortened when one fails to climb. The evidence is
        Laplace's approximation to the log marginal likelihood, plus the shape's log prior odds.
        """
        point, length, settled = self.point, 1.0, False
        value, gradient, curvature = self._measure(data, weights, point)
        for taken in range(steps + 1):
            step = lapack.dgesv(curvature, gradient)[2]  # a quarter of the time of NumPy's solve
            if (settled := step @ gradient / 2 < constants.LEAST_GAIN) or taken == steps:
                break
            trial = point + step * length / max(1.0, np.abs(step).max())
            found = self._measure(data, weights, trial)
            if found[0] > value:
                point, (value, gradient, curvature), length = trial, found, min(1.0, 2 * length)
            else:
                length /= 3
        volume = np.linalg.slogdet(self.precision)[1] - np.linalg.slogdet(curvature)[1]
        evidence = value + volume / 2 + self.odds
        evidence += constants.SLAB_POWER * np.log1p(-self.mixture(point).atom)
        return replace(self, point=point, evidence=evidence, curvature=curvature, settled=settled)


def chances_of(shapes: list[Shape]) -> Floats:
    """Each shape's posterior chance, in proportion to a power of its marginal likelihood.

    A *shape* is a candidate mixture for the true means, and these are the weights with which `auto`
    averages the candidates.
    """
    evidence = constants.TEMPERING * np.array([shape.evidence for shape in shapes])
    chances = np.exp(evidence - evidence.max())
    return chances / chances.sum()


def drawn(shapes: list[Shape], count: int) -> Floats:
    """`count` mixtures drawn from the posterior of the shapes, which show the prior's own error.

    A *shape* is a candidate mixture for the true means. The draws let posteriors allow for the
    prior's having been estimated. Shapes are picked in proportion to their chances, and their
    parameters come from Laplace's normal approximation. The result is draws by fields of `Mixture`
    by components, padded with components of no chance. The seed is fixed, so that a fit can be
    repeated.
    """
    rng, components = np.random.default_rng(0), max(shape.size for shape in shapes)
    tables = np.zeros((count, len(Mixture._fields), components))
    tables[:, 2] = 1.0
    picks = np.searchsorted(np.cumsum(chances_of(shapes)), (np.arange(count) + 0.5) / count)
    roots = {k: np.linalg.inv(np.linalg.cholesky(shapes[k].curvature).T) for k in set(picks)}
    for table, k in zip(tables, picks, strict=True):
        error = roots[k] @ rng.standard_normal(len(roots[k]))
        table[:, : shapes[k].size] = shapes[k].mixture(shapes[k].point + error)
    return tables


def averaged(shapes: list[Shape], least: float) -> Mixture:
    """The shapes' Bayesian average as one mixture, without those of the `least` chance or less.

    A *shape* is a candidate mixture for the true means. Averaging avoids staking the prior on one
    of them, and dropping the unlikely ones saves time.
    """
    pairs = zip(chances_of(shapes), map(Shape.mixture, shapes), strict=True)
    tables = [np.array(m._replace(chances=p * m.chances)) for p, m in pairs if p > least]
    chances, *rest = np.hstack(tables)
    return Mixture(chances / chances.sum(), *rest)

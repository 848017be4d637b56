"""The shape of the means about their centre: small mixtures, averaged by their evidence.

The constants were set on `random_world` of benchmarks/worlds.py, whose results are not reported.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from assuremodels.data import Floats
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.loops import BY_CENTRE, LOG
from assuremodels.priors.auto.mixture import Mixture, Placed

_HEAD = 3  # the parameters that all parts share
_HELD = 1e-4  # the prior standard deviation of a parameter that is held fixed


@dataclass(frozen=True, eq=False)
class Shape:
    """A mixture whose parameters have a normal prior about a template.

    They are an offset in `unit`s, a power, the log of a size, and then each part's place, log
    variance and log chance. With an `atom` the last part is at the cost, and has only a chance.
    """

    template: Floats
    precision: Floats  # of the prior
    odds: float  # the log of the template's prior chance
    unit: float
    point: Floats
    atom: bool = False
    evidence: float = 0.0
    curvature: Any = None
    settled: bool = False

    @classmethod
    def normal(cls, unit: float, leans: bool, linked: bool) -> "Shape":
        """One part. If it `leans`, its centre and spread follow a power of the units' noise."""
        power = constants.POWER if leans else (0.0, _HELD)
        size = (
            (np.log(constants.COUNT_SIZE[0] / unit), constants.COUNT_SIZE[1])
            if linked
            else constants.LOG_SIZE
        )
        head = [(0, constants.OFFSET_SD), power, size]
        template, spreads = np.transpose(
            [*head, (0, constants.COMMON_PLACE_SD), (0, _HELD), (0, _HELD)]
        )
        return cls(
            template,
            np.diag(spreads**-2),
            leans * constants.POWER_LOG_ODDS,
            unit,
            np.zeros(len(template)),
        )

    @property
    def size(self) -> int:
        return (len(self.point) - _HEAD) // 3

    def mixture(self, point: Floats | None = None) -> Mixture:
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

    def doubt(self, spread: float) -> Floats:
        """The covariance of the mixture's mean at a lean of zero, and of its slope in the lean."""
        chances, places, variances, *_ = self.mixture()
        chances = chances * (variances > 0) / (chances @ (variances > 0))
        mean, by_place = chances @ places, chances * np.exp(self.point[2])
        rise = np.concatenate([[0, 0, mean], by_place, 0 * chances, chances * (places - mean)])
        changes = spread * np.outer([1, self.point[1]], rise)
        changes[[0, 1], [0, 1]] = self.unit, spread * mean
        return changes @ np.linalg.solve(self.curvature, changes.T)

    def _with(self, parts: Floats, odds: float, atom: bool = False) -> "Shape":
        """Another template, whose rows are places, log variances and log chances."""
        count = parts.shape[1]
        covariance = np.diag(np.repeat(constants.COMPONENT_SDS, count) ** 2)
        covariance[:count, :count] += constants.COMMON_PLACE_SD**2
        precision = np.zeros((_HEAD + 3 * count,) * 2)
        precision[:_HEAD, :_HEAD] = self.precision[:_HEAD, :_HEAD]
        precision[_HEAD:, _HEAD:] = np.linalg.inv(covariance)
        template, point = (np.append(v[:_HEAD], parts) for v in (self.template, self.point))
        return Shape(template, precision, self.odds + odds, self.unit, point, atom)

    def variants(self, spread: float) -> list["Shape"]:
        """The other templates, with this one's mean and variance at a typical spread."""
        (wanted, width), shapes = self.mixture().moments(), []
        for chances, places, variances, odds in constants.TEMPLATES:
            parts = np.array([places, np.log(variances), np.log(chances)])
            shape = self._with(parts, np.log(odds))
            mean, variance = shape.mixture().moments()
            factor = np.sqrt(width / variance)
            shape.point[[0, 2]] += (wanted - factor * mean) * spread / self.unit, np.log(factor)
            shapes.append(shape)
        return shapes

    def with_atom(self, spread: float, gap: float) -> "Shape":
        """This normal shape and an atom at the cost, which is `gap` above the centre.

        It starts with the same mean and, as far as that is possible, the same variance.
        """
        (place,), (variance,), (offset,) = self.mixture()[1:4]
        parts = np.array(
            [[0, 0], [0, 0], np.log([1 - constants.ATOM_CHANCE, constants.ATOM_CHANCE])]
        )
        shape = self._with(parts, np.log(constants.ATOM_ODDS), True)
        excess, variance = offset + place * spread - gap, variance * spread**2
        slab = min(max(1 - constants.ATOM_CHANCE, excess**2 / (excess**2 + 0.8 * variance)), 0.7)
        left = max(variance / slab - (1 - slab) * (excess / slab) ** 2, 0.1 * variance)
        shape.point[[0, 2]] = (gap + excess / slab) / self.unit, np.log(left / spread**2) / 2
        shape.point[-2:] = np.log([slab, 1 - slab])
        # A slab that holds no unit would grow without end under the pull on its size. So that size
        # gets a narrower prior, which has the same density and slope at the start.
        old, new = self.precision[2, 2], max(self.precision[2, 2], constants.SLAB_SIZE_SD**-2)
        pull = old * (self.template[2] - shape.point[2])
        shape.precision[2, 2], shape.template[2] = new, shape.point[2] + pull / new
        rescaled = np.log(old / new) - pull**2 * (1 / old - 1 / new)
        return replace(shape, odds=shape.odds + rescaled / 2)

    def split(self) -> "Shape":
        """With one more part: the one that holds most of the variance becomes two."""
        parts = self.point[_HEAD:].reshape(3, -1)
        k = int(np.argmax((parts[2] + parts[1] / 2)[: (end := self.size - self.atom)]))
        parts = parts[:, np.insert(np.arange(self.size), end, k)]
        apart = 0.6 * np.exp(parts[1, k] / 2)
        parts[:, [k, end]] += [[-apart, apart], [-0.6, -0.3], [-0.7, -0.7]]
        return self._child(parts, -1.5, self.atom)

    def pinned(self, spread: float, gap: float) -> "Shape":
        """With most of the part that is densest at the cost made an atom, as in `with_atom`."""
        chances, places, variances, offsets, _ = mixture = self.mixture()
        widths = (variances + 0.1 * mixture.moments()[1]) * spread**2
        squares = (offsets + places * spread - gap) ** 2 / widths
        k = int(np.argmax(np.log(chances**2 / widths) - squares))
        parts = self.point[_HEAD:].reshape(3, -1)[:, np.append(np.arange(self.size), k)]
        parts[1:, [k, -1]] += np.log(
            [[constants.SWAP_WIDENING, 1], [1 - constants.SWAP_SHARE, constants.SWAP_SHARE]]
        )
        return self._child(parts, np.log(constants.SWAP_ODDS), True)

    def _child(self, parts: Floats, odds: float, atom: bool) -> "Shape":
        """With a template that is borrowed from the data: it pays what this paid to get there."""
        moved = (self.point - self.template)[_HEAD:]
        price = float(moved @ self.precision[_HEAD:, _HEAD:] @ moved) / 2
        return self._with(parts, odds - price, atom)

    def _measure(self, placed: Placed, weights: Floats, point: Floats) -> tuple[Any, ...]:
        """The log posterior, its gradient, and the scores' cross-products for its curvature."""
        mixture, count = self.mixture(point), self.size
        even = (weights == 1).all()
        totals: Any = 0.0
        products: Any = 0.0
        for rows, out in placed.blocks(mixture):
            totals, scores = totals + out @ weights[rows], out[BY_CENTRE:]
            if not even:
                scores *= np.sqrt(weights[rows])
            products = products + scores @ scores.T
        chain = np.eye(len(point))
        chain[0, 0] = self.unit
        chain[_HEAD : _HEAD + count] *= math.exp(point[2])
        chain[-count:, -count:] -= mixture.chances[:, None]
        pull = self.precision @ (point - self.template)
        value = totals[LOG] - pull @ (point - self.template) / 2
        return value, chain @ totals[BY_CENTRE:] - pull, chain @ products @ chain.T + self.precision

    def improved(self, placed: Placed, weights: Floats, steps: int) -> "Shape":
        """After at most this many of Berndt, Hall, Hall and Hausman's steps."""
        point, stride, settled = self.point, 1.0, False
        value, gradient, curvature = self._measure(placed, weights, point)
        for taken in range(steps + 1):
            step = lapack.dgesv(curvature, gradient)[2]  # a quarter of the time of NumPy's solve
            if (settled := step @ gradient / 2 < constants.LEAST_GAIN) or taken == steps:
                break
            trial = point + step * stride / max(1.0, np.abs(step).max())
            found = self._measure(placed, weights, trial)
            if found[0] > value:
                point, (value, gradient, curvature), stride = trial, found, min(1.0, 2 * stride)
            else:
                stride /= 3
        volume = np.linalg.slogdet(self.precision)[1] - np.linalg.slogdet(curvature)[1]
        evidence = value + volume / 2 + self.odds
        evidence += constants.SLAB_POWER * np.log1p(-self.mixture(point).atom)
        return replace(self, point=point, evidence=evidence, curvature=curvature, settled=settled)


def chances_of(shapes: list[Shape]) -> Floats:
    """Each shape's posterior chance."""
    evidence = constants.TEMPERING * np.array([shape.evidence for shape in shapes])
    chances = np.exp(evidence - evidence.max())
    return chances / chances.sum()


def drawn(shapes: list[Shape], count: int) -> Floats:
    """Mixtures from their posterior, padded with parts of no chance: draws by fields by parts."""
    rng, parts = np.random.default_rng(0), max(shape.size for shape in shapes)
    tables = np.zeros((count, len(Mixture._fields), parts))
    tables[:, 2] = 1.0
    picks = np.searchsorted(np.cumsum(chances_of(shapes)), (np.arange(count) + 0.5) / count)
    roots = {k: np.linalg.inv(np.linalg.cholesky(shapes[k].curvature).T) for k in set(picks)}
    for table, k in zip(tables, picks, strict=True):
        error = roots[k] @ rng.standard_normal(len(roots[k]))
        table[:, : shapes[k].size] = shapes[k].mixture(shapes[k].point + error)
    return tables


def averaged(shapes: list[Shape], least: float) -> Mixture:
    """One mixture of all the shapes that have more than the `least` chance."""
    pairs = zip(chances_of(shapes), map(Shape.mixture, shapes), strict=True)
    tables = [np.array(m._replace(chances=p * m.chances)) for p, m in pairs if p > least]
    chances, *rest = np.hstack(tables)
    return Mixture(chances / chances.sum(), *rest)

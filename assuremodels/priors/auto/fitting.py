"""Fit the centre, the spread and the shape in turn."""

from dataclasses import replace

import numpy as np

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.additive import Additive, Trend
from assuremodels.priors.auto.conjugates import Parts
from assuremodels.priors.auto.effects import Curve, forms_of
from assuremodels.priors.auto.extrapolation import doubted
from assuremodels.priors.auto.loops import FURTHEST, LOG
from assuremodels.priors.auto.mixture import Mixture, Placed
from assuremodels.priors.auto.shapes import Shape, averaged
from assuremodels.priors.auto.variables import variables_of


def _pilot(kind: type[Parts], units: Units, weights: Floats) -> tuple[Floats, float, float, float]:
    """Each unit's location, a typical one, and the variances of the means and of the estimates."""
    own, middle = kind.located(units, weights)
    gaps, noise = np.abs(own - middle), kind.noise(units, np.full(len(units), middle))
    typical = float(quantile(noise, weights, 0.5))
    if kind.link:  # whose `own` is drawn in where events are few
        scores = Placed.of(kind, units, middle, 1e-3 * noise**0.5, 0).scores(Mixture.single())[0]
        gaps = np.minimum(np.abs(scores) * noise, gaps + 2 * np.sqrt(noise))
    variance = reach = float(quantile(gaps**2, weights, 0.85)) / 2
    squares = np.minimum(gaps**2, 16 * (reach + noise))
    for _ in range(3):
        precision = weights * (typical / (noise + variance + 1e-6 * typical)) ** 2
        error = typical * np.sqrt(2 / precision.sum())
        variance = max(precision @ (squares - noise) / precision.sum(), error)
    total = max(reach, variance + typical)
    return own, middle, min(variance, constants.WIDEST_START) if kind.link else variance, total


def _evidence(shape: Shape) -> float:
    return shape.evidence


class Fitting:
    """The prior of `units`, all of positive weight. `everyone` shows which columns are levels.

    `unproven` is the chance of an atom at the cost that the estimates suggest, but that their
    noise's shape could also explain. It is otherwise 0.
    """

    def __init__(
        self, kind: type[Parts], everyone: Units, units: Units, weights: Floats, source: str
    ) -> None:
        own, middle, variance, total = _pilot(kind, units, weights)
        size, ones = np.sqrt(variance), np.ones(len(units))
        self.stray, variables = kind.stray(total), variables_of(everyone, units, weights, source)
        floor = Placed.of(kind, units, own, self.stray**0.5, 0).rows(Mixture.single(), LOG)
        floor = np.where(
            found.stray if (found := units.noise.dispersion) else False, -np.inf, floor
        )
        # The variance of a part that leaves the furthest unit where it is.
        furthest = float(np.abs(own - middle).max())
        self.widest = np.exp(min(2 * furthest, FURTHEST / 2)) if kind.link else furthest**2
        forms = {b: forms_of(b) if b.variable.keys is None else None for b in variables}
        self.centre = Additive(
            forms, middle * ones, constants.CENTRE_EFFECT * size, constants.CENTRE_CHANCES
        )
        self.spread = Additive(
            forms, np.log(size) * ones, constants.SPREAD_EFFECT, constants.SPREAD_CHANCES
        )
        self.lean, lean = None, 0 * ones
        if variables and (scale := variables[0]).is_scale:
            logs = scale.fenced * (-0.5 if kind.link and source == "scale" else 1)  # of the noise
            self.lean = Curve(scale.variable, logs - scale.mass @ logs, 0 * logs, 1.0)
            lean = scale.at(self.lean.values)
        self.units, self.weights = units, weights
        self.placed = Placed.of(
            kind, units, middle, size, lean, floor + np.log(constants.OUTLIER_CHANCE)
        )
        self.shapes = [
            Shape.normal(size, leans, bool(kind.link))
            for leans in (False, True)[: 1 + bool(self.lean)]
        ]
        self._with_normal_shapes()
        if (
            step := int(len(units) ** 0.5 / constants.SUBSAMPLE)
        ) > 1:  # evenly spread over the estimates
            self._seek_shapes(np.sort(np.argsort(own)[step // 2 :: step]))
            self._settle()
        else:
            self._seek_shapes(None)

    def _improve(self, shapes: list[Shape], steps: int, rows: Ints | None = None) -> list[Shape]:
        placed, weights = self.placed, self.weights
        if rows is not None:
            placed, weights = placed.take(rows), weights[rows]
        return [shape.improved(placed, weights, steps) for shape in shapes]

    def _known(self, mixture: Mixture) -> tuple[tuple[Floats, Floats], Floats, Floats]:
        """Each unit's information on its centre and spread, and its noise's and total variance."""
        kind, slab = self.placed.kind, mixture.slab
        noise = kind.noise(self.units, self.centre.fitted + slab.chances @ slab.offsets)
        noise = noise / (shown := kind.shown(self.units))
        centre, spread = self.placed.information(mixture, noise)
        return (centre / shown, spread), noise, (1 - mixture.atom) / centre

    def _move_trends(self, search: bool, widths: bool = True) -> float:
        """One step in the centre, and in the spread too with `widths`. Returns about its gain."""
        if not self.centre.effects:
            return 0.0
        mixture, centre, spread = (
            averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT),
            self.centre,
            self.spread,
        )
        placed, kind, weights = self.placed, self.placed.kind, self.weights
        scores, (known, noise, total) = placed.scores(mixture), self._known(mixture)
        tame = weights * (scores[2] + 1e-9)
        if search:
            centre.add_interactions(weights * scores[0], tame * known[0])
        gain = centre.update(
            weights * scores[0], tame * known[0], kind.stride, self.units.noise.cluster
        )
        leverage = np.minimum(known[0] * centre.variances(), 0.9)
        rows = centre.fitted, *placed.data[3:6], leverage / 2, noise, total
        self.placed = placed = Placed.of(kind, self.units, *rows)
        if widths:
            scores = placed.scores(mixture) if gain > 3 else scores
            about = tame * known[1] * (1 - leverage)
            gain += spread.update(weights * scores[1], about, 1.5, self.units.noise.cluster)
            placed.data[3] = np.exp(spread.fitted)
        return gain

    def _with_normal_shapes(self) -> None:
        """The centre moves first, or a shape that leans would take its trend for its own."""
        others, self.shapes = self.shapes[1:], self._improve(self.shapes[:1], 5)
        self._move_trends(search=False, widths=False)
        self.shapes = self._improve(self.shapes + others, 6)
        for turn in range(constants.MOST_ROUNDS):
            gain = self._move_trends(search=turn == 0)
            self.shapes = self._improve(self.shapes, 4)
            if gain < 2:
                return

    def _seek_shapes(self, rows: Ints | None) -> None:
        """Shapes that fall far behind are dropped, and the best gains a part while that pays.

        On only some `rows` the trends stay still, or they and the shapes would undo each other.
        """
        least = max(shape.evidence for shape in self.shapes) - 5
        bases = [shape for shape in self.shapes if shape.evidence > least]
        others = [other for base in bases for other in base.variants(self.typical_spread)]
        if (gap := self._gap) is not None:
            others += [base.with_atom(self.typical_spread, gap) for base in bases]
        bases = bases if rows is None else self._improve(bases, constants.SHAPE_STEPS, rows)
        normal, grown = max(shape.evidence for shape in bases), 1
        # Noise that is far from its likelihood would pass for the shape of the means.
        spurious = self.weights * (
            found.spurious if (found := self.units.noise.dispersion) else 0.0
        )
        price = float(np.sum(spurious if rows is None else spurious[rows]))
        others = self._improve(others, constants.SHAPE_STEPS + 2, rows)
        atom = max((shape for shape in others if shape.atom), key=_evidence, default=None)
        self.unproven = atom.mixture().atom if atom and 0 < atom.evidence - normal < price else 0.0
        paid = (replace(s, odds=s.odds - price, evidence=s.evidence - price) for s in others)
        self.shapes = [*bases, *paid]
        for turn in range(constants.MOST_ROUNDS):
            gain = self._move_trends(search=turn == 0) if rows is None else 0.0
            best = max(self.shapes, key=_evidence)
            kept = [s for s in self.shapes if s.evidence > best.evidence - (7 if s.settled else 15)]
            grows = grown < best.size < constants.MOST_COMPONENTS and normal < best.evidence - 8
            if grows := grows and turn < constants.MOST_ROUNDS - 2:
                kept, grown = [*kept, best.split()], best.size
            smooth = max((s for s in self.shapes if not s.atom), key=_evidence, default=best)
            pins = turn == 0 and normal < smooth.evidence
            if pins and (gap := self._gap) is not None:
                kept += self._improve(
                    [smooth.pinned(self.typical_spread, gap)], constants.SHAPE_STEPS + 2, rows
                )
            self.shapes = self._improve(kept, constants.SHAPE_STEPS, rows)
            if gain < 0.2 and not grows and not pins:
                break

    def _settle(self) -> None:
        """Refit the best shapes to all the units, and the trends with them."""
        self.shapes = self._improve(
            sorted(self.shapes, key=lambda s: -s.evidence)[:3], constants.SHAPE_STEPS
        )
        for turn in range(constants.MOST_ROUNDS):
            gain = self._move_trends(search=turn == 0)
            least = max(shape.evidence for shape in self.shapes) - 7
            self.shapes = self._improve(
                [s for s in self.shapes if s.evidence > least], constants.SHAPE_STEPS
            )
            if gain < 1:
                break

    def centre_trend(self) -> Trend:
        """The fitted centre, held in doubt where it is far from the units that showed it."""
        trend, mixture = self.centre.trend(), averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT)
        if not trend.curves:
            return trend
        scores, known = self.placed.scores(mixture), self._known(mixture)[0]
        curves = list(trend.curves)
        given = self.weights * scores[0], self.weights * (scores[2] + 1e-9) * known[0]
        for j, binned in enumerate(self.centre.main):
            lean = self.lean.values if self.lean and binned.is_scale else np.zeros(binned.size)
            places = mixture.slab.about(0 * lean, self.typical_spread + 0 * lean, lean)[0]
            if binned.variable.keys is None:
                curves[j] = doubted(curves[j], binned, mixture.slab.chances @ places, *given)
        return replace(trend, curves=tuple(curves))

    @property
    def _gap(self) -> float | None:
        """How far the costs lie above the centre, if the means may have an atom there."""
        kind, costs = self.placed.kind, self.units.cost
        gap = float(np.average(self.placed.data[-1] - self.centre.fitted, weights=self.weights))
        if self.weights.sum() < constants.FEWEST_FOR_ATOM:
            return None
        # Rows can all be zero for certain. That has no log, so the search starts from nearer by.
        if (
            (rows := self.units.noise.rows)
            and rows.support
            and np.isin(costs.round(12), kind.bounds).all()
        ):
            return float(np.sign(gap)) * 2 * self.typical_spread
        possible = np.all((kind.bounds[0] < costs) & (costs < kind.bounds[1]))
        return gap if possible and gap**2 < constants.FURTHEST_ATOM**2 * self.stray else None

    @property
    def typical_spread(self) -> float:
        return float(np.exp(np.average(self.spread.fitted, weights=self.weights)))

    @property
    def information(self) -> float:
        """About the means' average, if they and the noise were normal."""
        mixture, kind = averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT), self.placed.kind
        location, variance = mixture.slab.merged(self.typical_spread).about(*self.placed.data[2:5])
        precision = 1 / (variance[0] + kind.noise(self.units, location[0]))
        return float(self.weights @ precision) * (1 - mixture.atom)

    @property
    def wild(self) -> float:
        """The expected number of wild units."""
        tame = self.placed.scores(averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT))[2]
        return float(self.weights @ np.maximum(1 - tame, 0))

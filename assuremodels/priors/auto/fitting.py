"""Fit `auto`'s prior: its centre, its spread and its shape, in turn."""

from dataclasses import replace

import numpy as np

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.additive import Additive, Trend, discount_extrapolation
from assuremodels.priors.auto.effects import Curve, forms_of
from assuremodels.priors.auto.mixture import LOG, REML, SPREAD, Mixture, MixtureData
from assuremodels.priors.auto.shapes import Shape, averaged
from assuremodels.priors.auto.variables import variables_of
from assuremodels.priors.base import FURTHEST, MixtureComponents


def _pilot(
    kind: type[MixtureComponents], units: Units, weights: Floats
) -> tuple[Floats, float, float, float]:
    """Robust starting values on the link's scale, from a constant centre and spread.

    `auto`'s fit starts from them and takes its sense of scale from them. The link is the identity
    for normal estimates, and the log or the logit for counts. They are each unit's estimate, their
    centre, the variance of the true means, and that of the estimates. The true means' variance is a
    precision-weighted moment estimate, with far residuals capped, and is at least its own standard
    error.
    """
    own, middle = kind.linked_estimates(units, weights)
    gaps, noise = np.abs(own - middle), kind.noise(units, np.full(len(units), middle))
    typical = float(quantile(noise, weights, 0.5))
    if kind.link:  # with few events `own` is shrunk, so use a step of Fisher's scoring
        scores = MixtureData.of(kind, units, middle, 1e-3 * noise**0.5, 0).scores(Mixture.single())[
            0
        ]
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
    """A shape's log marginal likelihood plus its log prior odds, as a key for sorting.

    A *shape* is one candidate mixture for the true means. The search keeps those that rank highest
    by this.
    """
    return shape.evidence


class Fitting:
    """The fit of `auto`'s prior to some units, which is carried out when this is built.

    `centre` and `spread` are the additive models, and `shapes` are the candidates for the mixture
    that are still likely. `log_noise` gives each unit's log noise about the average, if the scales
    differ. `unproven_atom` is the chance of an atom at the cost that the estimates suggest, but
    that non-normal noise could also explain. It is otherwise 0.
    """

    def __init__(
        self,
        kind: type[MixtureComponents],
        everyone: Units,
        units: Units,
        weights: Floats,
        source: str,
    ) -> None:
        """Fit the trends under normal shapes, and then search for better shapes.

        This is the whole estimation of `auto`'s prior. The *trends* are the additive models of its
        centre and log spread, and a *shape* is a candidate mixture for the true means about that
        centre. `units` all have positive `weights`, while `everyone` includes the rest, to show the
        levels of categories. `source` says which scale the prior may follow, as in `Variable`. With
        many units, shapes are compared on a subsample and the best are refitted to all.
        """
        own, middle, variance, total = _pilot(kind, units, weights)
        size, ones = np.sqrt(variance), np.ones(len(units))
        variables = variables_of(everyone, units, weights, source)
        self.outlier_variance = (
            constants.OUTLIER_LOG_VARIANCE if kind.link else constants.OUTLIER_WIDTH**2 * total
        )
        as_outlier = MixtureData.of(kind, units, own, self.outlier_variance**0.5, 0).rows(
            Mixture.single(), LOG
        )
        if dispersion := units.noise.dispersion:  # an estimate that its rows explain is no outlier
            as_outlier = np.where(dispersion.stray, -np.inf, as_outlier)
        # The variance of a component that leaves the furthest unit where it is.
        furthest = float(np.abs(own - middle).max())
        self.widest_variance = np.exp(min(2 * furthest, FURTHEST / 2)) if kind.link else furthest**2
        forms = {b: forms_of(b) if b.variable.keys is None else None for b in variables}
        self.centre = Additive(
            forms, middle * ones, constants.CENTRE_EFFECT * size, constants.CENTRE_CHANCES
        )
        self.spread = Additive(
            forms, np.log(size) * ones, constants.SPREAD_EFFECT, constants.SPREAD_CHANCES
        )
        self.log_noise, log_noise = None, 0 * ones
        if variables and (scale := variables[0]).is_scale:
            # A count's noise falls as the root of its exposure.
            logs = scale.winsorised * (-0.5 if kind.link and source == "scale" else 1)
            self.log_noise = Curve(scale.variable, logs - scale.mass @ logs, 0 * logs, 1.0)
            log_noise = scale.at(self.log_noise.values)
        self.units, self.weights = units, weights
        self.data = MixtureData.of(
            kind, units, middle, size, log_noise, as_outlier + np.log(constants.OUTLIER_CHANCE)
        )
        self.shapes = [
            Shape.normal(size, follows_noise, bool(kind.link))
            for follows_noise in (False, True)[: 1 + bool(self.log_noise)]
        ]
        self._with_normal_shapes()
        if (step := int(len(units) ** 0.5 / constants.SUBSAMPLE)) > 1:
            # The subsample is spread evenly over the estimates.
            self._seek_shapes(np.sort(np.argsort(own)[step // 2 :: step]))
            self._settle()
        else:
            self._seek_shapes(None)

    def _improve(self, shapes: list[Shape], steps: int, rows: Ints | None = None) -> list[Shape]:
        """The `shapes` after at most so many `steps` each, on all units or on those in `rows`.

        A *shape* is a candidate mixture for the true means. Each climbs towards its posterior mode
        with the centre and spread held fixed, so that the candidates can be compared by their
        evidence.
        """
        data, weights = self.data, self.weights
        if rows is not None:
            data, weights = data.take(rows), weights[rows]
        return [shape.improved(data, weights, steps) for shape in shapes]

    def _unit_information(self, mixture: Mixture) -> tuple[tuple[Floats, Floats], Floats, Floats]:
        """Each unit's Fisher information about its centre and its log spread, under `mixture`.

        Fisher's scoring weights the units by these when it fits the prior's centre and spread.
        After that pair come the variance of the unit's noise, and the effective variance of its
        residual, both on the link's scale.
        """
        kind, slab = self.data.kind, mixture.slab
        noise = kind.noise(self.units, self.centre.fitted + slab.chances @ slab.offsets)
        noise = noise / (visible := kind.visible_share(self.units))
        centre, spread = self.data.information(mixture, noise)
        return (centre / visible, spread), noise, (1 - mixture.atom) / centre

    def _move_trends(self, search: bool, widths: bool = True) -> float:
        """Take a step of Fisher's scoring in the centre, and with `widths` in the log spread too.

        This is the half of each round that fits how the prior depends on covariates and scale, with
        the mixture held fixed. With `search`, new interactions are first added to the centre. Each
        unit's information counts as far as it is not an outlier, and its leverage on the centre is
        recorded for REML's correction of the spread. Returns about the gain in log-likelihood.
        """
        if not self.centre.effects:
            return 0.0
        mixture, centre, spread = (
            averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT),
            self.centre,
            self.spread,
        )
        data, kind, weights = self.data, self.data.kind, self.weights
        scores, (information, noise, total) = data.scores(mixture), self._unit_information(mixture)
        inliers = weights * (scores[2] + 1e-9)
        if search:
            centre.add_interactions(weights * scores[0], inliers * information[0])
        gain = centre.update(
            weights * scores[0],
            inliers * information[0],
            kind.longest_step,
            self.units.noise.cluster,
        )
        leverage = np.minimum(information[0] * centre.variances(), 0.9)
        rows = centre.fitted, *data.table[SPREAD:REML], leverage / 2, noise, total
        self.data = data = MixtureData.of(kind, self.units, *rows)
        if widths:
            scores = data.scores(mixture) if gain > 3 else scores  # or they have hardly changed
            about = inliers * information[1] * (1 - leverage)
            gain += spread.update(weights * scores[1], about, 1.5, self.units.noise.cluster)
            data.table[SPREAD] = np.exp(spread.fitted)
        return gain

    def _with_normal_shapes(self) -> None:
        """Fit the trends and the one-component shapes in turn, until a round gains little.

        This first stage gives the baseline that other mixtures must beat. The *trends* are the
        prior's centre and log spread, and a *shape* is the distribution of true means about that
        centre. The centre moves first. Otherwise the shape that follows the noise would take the
        centre's trend in the scale for its own.
        """
        others, self.shapes = self.shapes[1:], self._improve(self.shapes[:1], 5)
        self._move_trends(search=False, widths=False)
        self.shapes = self._improve(self.shapes + others, 6)
        for turn in range(constants.MOST_ROUNDS):
            gain = self._move_trends(search=turn == 0)
            self.shapes = self._improve(self.shapes, 4)
            if gain < 2:
                return

    def _seek_shapes(self, rows: Ints | None) -> None:
        """Try the other templates and an atom at the cost, and keep the likeliest shapes.

        This stage finds out whether the true means are non-normal. A *shape* is a candidate mixture
        for them, a *template* is a preset mixture from which one starts, and an atom is a point
        mass. In each round, shapes that fall far behind are dropped. If the best is far ahead of
        the normal, it is also tried with one more component. In the first round, a non-normal shape
        that beats the normal is also tried with an atom in place of its component at the cost.

        Given a subsample of `rows`, the trends stay still, or they and the shapes would undo each
        other.
        """
        # Margins are in log evidence: a shape that is 5 behind has under 1% of the best's odds.
        least = max(shape.evidence for shape in self.shapes) - 5
        bases = [shape for shape in self.shapes if shape.evidence > least]
        others = [other for base in bases for other in base.variants(self.typical_spread)]
        if (gap := self._cost_gap) is not None:
            others += [base.with_atom(self.typical_spread, gap) for base in bases]
        bases = bases if rows is None else self._improve(bases, constants.SHAPE_STEPS, rows)
        normal, grown = max(shape.evidence for shape in bases), 1
        # Noise that is far from its likelihood would pass for the shape of the means.
        dispersion = self.units.noise.dispersion
        spurious = self.weights * (dispersion.spurious if dispersion else 0.0)
        penalty = float(np.sum(spurious if rows is None else spurious[rows]))
        others = self._improve(others, constants.SHAPE_STEPS + 2, rows)
        atom = max((shape for shape in others if shape.atom), key=_evidence, default=None)
        self.unproven_atom = (
            atom.mixture().atom if atom and 0 < atom.evidence - normal < penalty else 0.0
        )
        penalised = (
            replace(s, odds=s.odds - penalty, evidence=s.evidence - penalty) for s in others
        )
        self.shapes = [*bases, *penalised]
        for turn in range(constants.MOST_ROUNDS):
            gain = self._move_trends(search=turn == 0) if rows is None else 0.0
            best = max(self.shapes, key=_evidence)
            kept = [s for s in self.shapes if s.evidence > best.evidence - (7 if s.settled else 15)]
            grows = grown < best.size and normal < best.evidence - 8
            if grows := grows and turn < constants.MOST_ROUNDS - 2:
                kept, grown = [*kept, best.split()], best.size
            smooth = max((s for s in self.shapes if not s.atom), key=_evidence, default=best)
            swaps = turn == 0 and normal < smooth.evidence
            if swaps and (gap := self._cost_gap) is not None:
                kept += self._improve(
                    [smooth.swapped_for_atom(self.typical_spread, gap)],
                    constants.SHAPE_STEPS + 2,
                    rows,
                )
            self.shapes = self._improve(kept, constants.SHAPE_STEPS, rows)
            if gain < 0.2 and not grows and not swaps:
                break

    def _settle(self) -> None:
        """Refit the three best shapes of a subsample to all the units, and the trends with them.

        With many units the *shapes* (candidate mixtures for the true means) are searched on a
        subsample for speed, and this last stage makes the fit use all the data. The *trends* are
        the prior's centre and log spread.
        """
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
        """The fitted centre, with each numeric curve discounted where it extrapolates.

        This is the centre that the finished prior keeps. The discount stops a trend from deciding
        for far-out units where few data support it.
        """
        trend, mixture = self.centre.trend(), averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT)
        if not trend.curves:
            return trend
        scores, information = self.data.scores(mixture), self._unit_information(mixture)[0]
        curves = list(trend.curves)
        given = self.weights * scores[0], self.weights * (scores[2] + 1e-9) * information[0]
        for j, binned in enumerate(self.centre.main):
            log_noise = (
                self.log_noise.values
                if self.log_noise and binned.is_scale
                else np.zeros(binned.size)
            )
            places = mixture.slab.about(
                0 * log_noise, self.typical_spread + 0 * log_noise, log_noise
            )[0]
            if binned.variable.keys is None:
                curves[j] = discount_extrapolation(
                    curves[j], binned, mixture.slab.chances @ places, *given
                )
        return replace(trend, curves=tuple(curves))

    @property
    def _cost_gap(self) -> float | None:
        """How far the costs lie above the centre on average, or None if no atom may be there.

        An *atom* is a point mass of true means exactly at the cost, and the search starts one at
        this distance. There is none with very few units, or at a cost that is outside the means'
        range or very far from every estimate.
        """
        kind, costs = self.data.kind, self.units.cost
        gap = float(np.average(self.data.table[-1] - self.centre.fitted, weights=self.weights))
        if self.weights.sum() < constants.FEWEST_FOR_ATOM:
            return None
        # Rows can all be zero for certain. That has no log, so the search starts from nearer by.
        rows = self.units.noise.rows
        if rows and rows.support and np.isin(costs.round(12), kind.bounds).all():
            return float(np.sign(gap)) * 2 * self.typical_spread
        possible = np.all((kind.bounds[0] < costs) & (costs < kind.bounds[1]))
        return (
            gap
            if possible and gap**2 < constants.FURTHEST_ATOM**2 * self.outlier_variance
            else None
        )

    @property
    def typical_spread(self) -> float:
        """The geometric mean of the units' fitted spreads.

        A spread is the scale of a unit's prior. This one value stands for all units where candidate
        mixtures are started or summarised.
        """
        return float(np.exp(np.average(self.spread.fitted, weights=self.weights)))

    @property
    def information(self) -> float:
        """The sample's information about the average true mean, if means and noise were normal.

        The variance that the prior allows for its own fitted mean is capped at a multiple of the
        reciprocal. Means at the atom (a point mass at the cost) give no information.
        """
        mixture, kind = averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT), self.data.kind
        location, variance = mixture.slab.merged(self.typical_spread).about(*self.data.trends)
        precision = 1 / (variance[0] + kind.noise(self.units, location[0]))
        return float(self.weights @ precision) * (1 - mixture.atom)

    @property
    def outliers(self) -> float:
        """The expected number of outliers: the sum of the units' posterior chances of being one."""
        inliers = self.data.scores(averaged(self.shapes, constants.LEAST_CHANCE_IN_FIT))[2]
        return float(self.weights @ np.maximum(1 - inliers, 0))

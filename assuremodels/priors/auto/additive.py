"""The centre of `auto`'s prior, or its log spread: a sum of effects, fitted by backfitting."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from assuremodels.data import Floats, Ints, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.clustering import Clustering
from assuremodels.priors.auto.effects import Curve, Effect, Forms, Levels, Slopes, Spline
from assuremodels.priors.auto.variables import Binned


@dataclass(frozen=True, eq=False)
class Trend:
    """A fitted additive function of the units' variables: a constant `level` plus `curves`."""

    level: float
    curves: tuple[Curve, ...]

    def at(self, units: Units) -> Floats:
        """The trend's value for each unit: the level plus every curve's value.

        This is how the fitted centre, or log spread, of `auto`'s prior is applied to any units.
        """
        return sum((curve.at(units) for curve in self.curves), np.full(len(units), self.level))

    def variance(self, units: Units) -> Floats:
        """The posterior variance of each unit's value, summed over curves as if independent.

        It measures how uncertain the fitted trend is at that unit's covariates and scale.
        """
        return sum((curve.at(units, True) for curve in self.curves), np.zeros(len(units)))


class Step:
    """One step of Fisher's scoring as it is built up, effect by effect.

    `change` is the move so far in each unit's value, and `shift` the part of it that is a constant.
    `scores` are what remains of the units' scores if the log-likelihood is quadratic. The
    information-weighted mean of `change` is zero, since the overall level belongs to the mixture.
    """

    def __init__(self, scores: Floats, information: Floats) -> None:
        """Start with no change, and take out of the `scores` what a constant would explain.

        `scores` and `information` are each unit's log-likelihood slope and Fisher information in
        its own fitted value. The constant is left out because the prior's mixture fits the overall
        level.
        """
        self.information, self.shares = information, information / information.sum()
        self.scores = scores - self.shares * scores.sum()
        self.change, self.shift = np.zeros(len(scores)), 0.0

    def add(self, moved: Floats) -> None:
        """Move each unit's value by `moved` less its weighted mean, and update the scores.

        Backfitting calls this after changing one effect, so that the next effect is fitted only to
        what is still unexplained.
        """
        mean = float(self.shares @ moved)
        moved, self.shift = moved - mean, self.shift - mean
        self.scores -= self.information * moved
        self.change += moved

    def rescale(self, penalties: dict[Effect, float]) -> None:
        """Multiply the effects by factors that are fitted jointly, by adaptive ridge regression.

        Backfitting alone would let a variable keep the credit that it took from a correlated one.
        Here an effect that the others explain gets a factor near zero. `penalties` has each
        effect's ridge penalty.
        """
        if len(penalties) < 2:
            return
        columns = np.array([effect.at(effect.values) for effect in penalties])
        weighted = (columns - (columns @ self.shares)[:, None]) * self.information
        gram, factors = weighted @ columns.T, np.ones(len(penalties))
        gradient, ridge = columns @ self.scores + gram @ factors, np.diag(list(penalties.values()))
        for _ in range(constants.RIDGE_STEPS):
            factors *= np.linalg.solve(
                np.outer(factors, factors) * gram + ridge, factors * gradient
            )
        for effect, factor in zip(penalties, factors, strict=True):
            effect.values = factor * effect.values
        self.add((factors - 1) @ columns)


class Additive:
    """An additive model for the centre or the log spread, while it is being fitted.

    `fitted` is each unit's current value. `main` has an effect for each variable, `slopes` has
    joint straight lines in all numeric ones, and `pairs` has interactions.
    """

    def __init__(
        self,
        forms: dict[Binned, Forms | None],
        fitted: Floats,
        typical: float,
        chances: tuple[float, float],
    ) -> None:
        """Start from the constant `fitted`, with every effect at zero.

        The model is a sum of *effects*, each a function of one variable or two, by which the centre
        or the log spread of `auto`'s prior differs between units. `forms` has the possible forms of
        each variable's effect, or None for a category. `typical` is an effect's typical standard
        deviation. `chances` are the prior chances that the scale has an effect, and that a
        covariate has.
        """
        self.forms, self.fitted, self.level, self.typical = forms, fitted, float(fitted[0]), typical
        self.main = {binned: self._effect(binned) for binned in forms}
        self._covariates = [e for b, e in self.main.items() if not b.is_scale]
        by_scale, self._share = chances
        # The prior chances of effects, apart from the covariates', whose common chance is learned.
        self.fixed: dict[Effect, float] = {e: by_scale for b, e in self.main.items() if b.is_scale}
        self._numeric = [binned for binned, own in forms.items() if own is not None]
        # Joint slopes are likelier with more variables, since many small effects add up.
        self.slopes = Slopes(self._numeric, typical) if len(self._numeric) > 1 else None
        if self.slopes:
            self.fixed[self.slopes] = self._share * min(0.6, len(self._numeric) / 10)
        self.pairs: dict[tuple[Binned, Binned], Spline | Levels] = {}

    def _effect(self, binned: Binned, by: Binned | None = None) -> Spline | Levels:
        """A new effect of `binned`: a category's levels, or else a spline.

        An effect is one term of the additive model: a function of the variable `binned`, which
        starts at zero. With `by` it multiplies that second variable, and is expected to be smaller
        than a main effect.
        """
        forms, typical = self.forms[binned], self.typical * (1 if by is None else 0.7)
        return Levels(binned, typical, by) if forms is None else Spline(binned, forms, typical, by)

    @property
    def effects(self) -> list[Effect]:
        """Every effect in the model: main effects, joint slopes and interactions, in that order."""
        return [*self.main.values(), *filter(None, [self.slopes]), *self.pairs.values()]

    def add_interactions(self, scores: Floats, information: Floats) -> None:
        """Add the most promising interactions of two variables to the model, at zero.

        This lets the prior follow two variables jointly without the cost of fitting every pair.
        Pairs are ranked by a score statistic for their product, plus their log prior chance. Two
        numeric variables are added in both orders: a curve in each, times a line in the other.
        `scores` and `information` are the units' own, for the value that this model gives them.
        """
        statistic: dict[tuple[Binned, Binned], float] = {}
        if self.slopes:
            lines = self.slopes.columns
            expected = (lines**2 * information) @ lines.T**2
            fits = ((lines * scores) @ lines.T) ** 2 / np.maximum(expected, 1e-300)
            chances = np.array([self.main[binned].chance for binned in self._numeric])
            ranking = fits + 2 * np.log(np.outer(chances, chances) + 0.1 / fits.size)
            firsts, seconds = np.triu_indices(len(lines), 1)
            for best in np.argsort(-ranking[firsts, seconds], kind="stable")[
                : 4 * constants.INTERACTIONS
            ]:
                j, k = firsts[best], seconds[best]
                statistic[self._numeric[j], self._numeric[k]] = fits[j, k]
        for binned in (binned for binned, own in self.forms.items() if own is None):
            for by in self._numeric:
                line = by.at(by.line)
                expected = binned.totals(information * line**2)
                fits = binned.totals(scores * line)[expected > 0] ** 2 / expected[expected > 0]
                statistic[binned, by] = np.sum(fits - 1) / np.sqrt(len(fits)) + 1
        active, numeric = sum(effect.chance for effect in self.main.values()), len(self._numeric)
        count = numeric * (len(self.forms) - (numeric + 1) / 2)  # of all pairs

        def prior(pair: tuple[Binned, Binned]) -> float:
            """An interaction's prior chance, which is higher if both variables matter alone.

            It ranks the candidate pairs, and then sets how much evidence a chosen one needs.
            """
            both = self.main[pair[0]].chance * self.main[pair[1]].chance
            return 0.1 / count + 0.15 * both / max(active - 1, 1)

        fresh = [pair for pair in statistic if pair not in self.pairs]
        for pair in sorted(fresh, key=lambda pair: -statistic[pair] / 2 - np.log(prior(pair)))[
            : constants.INTERACTIONS
        ]:
            for first, second in (pair, pair[::-1]):
                if self.forms[second] is not None:
                    self.pairs[first, second] = effect = self._effect(first, second)
                    self.fixed[effect] = prior(pair) / 2

    def update(
        self, scores: Floats, information: Floats, longest: float, cluster: Ints | None
    ) -> float:
        """Take one step of Fisher's scoring, and return about what it adds to the log-likelihood.

        Repeated steps fit this additive model of the prior's centre or log spread. `scores` and
        `information` are each unit's, for its own value. The step is shortened so that no unit
        moves further than `longest`, and it leaves the weighted mean as it is. With `cluster`
        codes, the evidence for each effect is discounted for correlation within clusters.
        """
        effects, step = self.effects, Step(scores, information)
        before = [effect.values for effect in effects]
        clustering = None if cluster is None else Clustering(cluster, step.scores, information)
        for effect in effects:
            effect.weigh(information, clustering)
        penalties = self._sweep(step)
        if len(effects) > 1:
            step.rescale(penalties)
            self._sweep(step)
        share = 1 / max(1.0, np.abs(step.change).max() / longest)
        for effect, old in zip(effects, before, strict=True):
            effect.values = old + share * (effect.values - old)
        self.fitted, self.level = self.fitted + share * step.change, self.level + share * step.shift
        return float(information @ step.change**2 / 2)

    def _sweep(self, step: Step) -> dict[Effect, float]:
        """One pass of backfitting: move each effect to its posterior mean given the others.

        The prior chance that a covariate matters is learned from how many now seem to. For each
        effect that is more likely needed than not, it returns the ridge penalty that would shrink
        the effect as much as its prior did, and at least 1.
        """
        needed, penalties = sum(effect.chance for effect in self._covariates), {}
        chance = (2 * self._share + needed) / (2 + len(self._covariates))
        for effect in self.effects:
            old = effect.values
            effect.update(step.scores, self.fixed.get(effect, chance))
            step.add(effect.at(effect.values - old))
            if effect.chance > 0.5:
                penalties[effect] = max(float(effect.at(effect.values) @ step.scores), 1.0)
        return penalties

    def variances(self) -> Floats:
        """The posterior variance of each unit's fitted value, summed over the effects.

        The fit needs it for each unit's leverage, by which REML corrects the estimated spread.
        """
        return sum((e.unit_variances() for e in self.effects), np.zeros(len(self.fitted)))

    def trend(self) -> Trend:
        """The fitted model as a `Trend`, which applies to new units and can be saved.

        Each variable's share of the joint slopes is folded into its own curve.
        """
        curves = []
        for effect in [*self.main.values(), *self.pairs.values()]:
            binned, by = effect.binned, effect.by
            values, variances, chance = effect.values, effect.total_variances(), effect.chance
            if self.slopes and by is None and binned in self._numeric:
                j = self._numeric.index(binned)
                slope, variance = self.slopes.values[j], self.slopes.total_variances()[j]
                values, variances = (
                    values + slope * binned.line,
                    variances + variance * binned.line**2,
                )
                if slope**2 > 4 * variance:  # two standard errors from zero
                    chance = max(chance, self.slopes.chance)
            spread = float(
                np.sqrt(binned.mass @ (values - binned.mass @ values * (by is None)) ** 2)
            )
            second = (None, None) if by is None else (by.variable, by.line)
            curves.append(Curve(binned.variable, values, variances, chance, spread, *second))
        return Trend(self.level, tuple(curves))


def discount_extrapolation(
    curve: Curve, binned: Binned, added: Floats, scores: Floats, unit_information: Floats
) -> Curve:
    """A fitted `curve`, shrunk and made less certain where few units support a far value.

    This keeps a unit from being selected on a trend that was only extrapolated to it. The curve is
    the prior mean's dependence on one variable, given at that variable's knots. A few very noisy
    units, or a few far out in a covariate, say little of the trend at their own place. There the
    trend may hold, or their means may be ordinary ones. At each knot the two cases are averaged, by
    the likelihood of the units that lie at least so far out, with prior odds of failure that grow
    with the trend's distance from its mean.

    `added` is what the mixture's shape adds to the centre at each knot. `scores` and
    `unit_information` are each unit's, for its centre.
    """
    mass, whole = binned.totals(unit_information), curve.values + added
    trend = whole - mass @ whole / mass.sum()
    if not (variance := mass @ trend**2 / mass.sum()) > 0:
        return curve
    lower = np.cumsum(mass) < mass.sum() / 2

    def beyond(values: Floats) -> Floats:
        """For each knot, the sum of `values` from that knot to the nearer end of the range.

        It totals the evidence of the units that lie at least as far out as each knot.
        """
        return np.where(lower, np.cumsum(values), np.cumsum(values[::-1])[::-1])

    # The log-likelihood is quadratic in the share of the trend that is left. At 0 it has the
    # slope `gradient`, and lies `loss` below its value at 1.
    information = beyond(mass * trend**2)
    gradient = beyond(binned.totals(scores) * trend) + information
    loss, left = gradient - information / 2, 1 / (constants.SHARE_LEFT**-2 + information)
    evidence = (left * gradient**2 + np.log(left / constants.SHARE_LEFT**2)) / 2 - loss
    odds = np.clip(
        (trend**2 / variance / constants.FAR**2) ** 2, 1e-18, constants.MOST_FAILURE_ODDS
    )
    fails, lost = special.expit(np.log(odds) + evidence), 1 - left * gradient
    variances = curve.variances * (1 - fails) + fails * trend**2 * (left + (1 - fails) * lost**2)
    return replace(curve, values=curve.values - fails * lost * trend, variances=variances)

"""The centre, or the log of the spread: a sum of effects, fitted in turn."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats, Ints, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.clustering import Clustering
from assuremodels.priors.auto.effects import Curve, Effect, Forms, Levels, Slopes, Spline
from assuremodels.priors.auto.variables import Binned


@dataclass(frozen=True, eq=False)
class Trend:
    """A fitted sum of curves."""

    level: float
    curves: tuple[Curve, ...]

    def at(self, units: Units) -> Floats:
        """Each unit's value."""
        return sum((curve.at(units) for curve in self.curves), np.full(len(units), self.level))

    def variance(self, units: Units) -> Floats:
        """The variance of what the curves add to it."""
        return sum((curve.at(units, True) for curve in self.curves), np.zeros(len(units)))


class Step:
    """A `change` in each unit's value that keeps their mean, and the `scores` that it leaves."""

    def __init__(self, scores: Floats, information: Floats) -> None:
        self.information, self.shares = information, information / information.sum()
        self.scores = scores - self.shares * scores.sum()
        self.change, self.shift = np.zeros(len(scores)), 0.0

    def add(self, moved: Floats) -> None:
        mean = float(self.shares @ moved)
        moved, self.shift = moved - mean, self.shift - mean
        self.scores -= self.information * moved
        self.change += moved

    def rescale(self, prices: dict[Effect, float]) -> None:
        """Multiply these effects all at once, by adaptive ridge: one that the rest explain goes.

        Fitted only in turn, a variable would keep what it took from another that it resembles.
        """
        if len(prices) < 2:
            return
        shapes = np.array([effect.at(effect.values) for effect in prices])
        weighted = (shapes - (shapes @ self.shares)[:, None]) * self.information
        overlap, factors = weighted @ shapes.T, np.ones(len(prices))
        pull, ridge = shapes @ self.scores + overlap @ factors, np.diag(list(prices.values()))
        for _ in range(constants.RIDGE_STEPS):
            factors *= np.linalg.solve(np.outer(factors, factors) * overlap + ridge, factors * pull)
        for effect, factor in zip(prices, factors, strict=True):
            effect.values = factor * effect.values
        self.add((factors - 1) @ shapes)


class Additive:
    """A trend as it is being fitted. `fitted` has each unit's value."""

    def __init__(
        self,
        forms: dict[Binned, Forms | None],
        fitted: Floats,
        typical: float,
        chances: tuple[float, float],
    ) -> None:
        self.forms, self.fitted, self.level, self.typical = forms, fitted, float(fitted[0]), typical
        self.main = {binned: self._effect(binned) for binned in forms}
        self._covariates = [e for b, e in self.main.items() if not b.is_scale]
        by_scale, self._share = chances
        self.fixed: dict[Effect, float] = {e: by_scale for b, e in self.main.items() if b.is_scale}
        self._numeric = [binned for binned, own in forms.items() if own is not None]
        self.slopes = Slopes(self._numeric, typical) if len(self._numeric) > 1 else None
        if self.slopes:
            self.fixed[self.slopes] = self._share * min(0.6, len(self._numeric) / 10)
        self.pairs: dict[tuple[Binned, Binned], Spline | Levels] = {}

    def _effect(self, binned: Binned, by: Binned | None = None) -> Spline | Levels:
        forms, typical = self.forms[binned], self.typical * (1 if by is None else 0.7)
        return Levels(binned, typical, by) if forms is None else Spline(binned, forms, typical, by)

    @property
    def effects(self) -> list[Effect]:
        return [*self.main.values(), *filter(None, [self.slopes]), *self.pairs.values()]

    def add_interactions(self, scores: Floats, information: Floats) -> None:
        """Try the pairs whose product the scores favour, or whose variables matter alone."""
        merit: dict[tuple[Binned, Binned], float] = {}
        if self.slopes:
            lines = self.slopes.columns
            known = (lines**2 * information) @ lines.T**2
            fits = ((lines * scores) @ lines.T) ** 2 / np.maximum(known, 1e-300)
            chances = np.array([self.main[binned].chance for binned in self._numeric])
            promise = fits + 2 * np.log(np.outer(chances, chances) + 0.1 / fits.size)
            firsts, seconds = np.triu_indices(len(lines), 1)
            for best in np.argsort(-promise[firsts, seconds], kind="stable")[
                : 4 * constants.INTERACTIONS
            ]:
                j, k = firsts[best], seconds[best]
                merit[self._numeric[j], self._numeric[k]] = fits[j, k]
        for binned in (binned for binned, own in self.forms.items() if own is None):
            for by in self._numeric:
                line = by.at(by.line)
                known = binned.totals(information * line**2)
                fits = binned.totals(scores * line)[known > 0] ** 2 / known[known > 0]
                merit[binned, by] = np.sum(fits - 1) / np.sqrt(len(fits)) + 1
        active, numeric = sum(effect.chance for effect in self.main.values()), len(self._numeric)
        count = numeric * (len(self.forms) - (numeric + 1) / 2)  # of all pairs

        def prior(pair: tuple[Binned, Binned]) -> float:
            both = self.main[pair[0]].chance * self.main[pair[1]].chance
            return 0.1 / count + 0.15 * both / max(active - 1, 1)

        fresh = [pair for pair in merit if pair not in self.pairs]
        for pair in sorted(fresh, key=lambda pair: -merit[pair] / 2 - np.log(prior(pair)))[
            : constants.INTERACTIONS
        ]:
            for first, second in (pair, pair[::-1]):
                if self.forms[second] is not None:
                    self.pairs[first, second] = effect = self._effect(first, second)
                    self.fixed[effect] = prior(pair) / 2

    def update(
        self, scores: Floats, information: Floats, stride: float, cluster: Ints | None
    ) -> float:
        """One step of Fisher's scoring, in which no unit moves further than `stride`.

        The weighted mean stays as it is. Returns about what the step adds to the log-likelihood.
        """
        effects, step = self.effects, Step(scores, information)
        before = [effect.values for effect in effects]
        clustering = None if cluster is None else Clustering(cluster, step.scores, information)
        for effect in effects:
            effect.weigh(information, clustering)
        prices = self._sweep(step)
        if len(effects) > 1:
            step.rescale(prices)
            self._sweep(step)
        share = 1 / max(1.0, np.abs(step.change).max() / stride)
        for effect, old in zip(effects, before, strict=True):
            effect.values = old + share * (effect.values - old)
        self.fitted, self.level = self.fitted + share * step.change, self.level + share * step.shift
        return float(information @ step.change**2 / 2)

    def _sweep(self, step: Step) -> dict[Effect, float]:
        """Fit each effect given the others. Returns the pull of each needed one's prior on it."""
        needed, prices = sum(effect.chance for effect in self._covariates), {}
        chance = (2 * self._share + needed) / (2 + len(self._covariates))
        for effect in self.effects:
            old = effect.values
            effect.update(step.scores, self.fixed.get(effect, chance))
            step.add(effect.at(effect.values - old))
            if effect.chance > 0.5:
                prices[effect] = max(float(effect.at(effect.values) @ step.scores), 1.0)
        return prices

    def variances(self) -> Floats:
        """Each unit's posterior variance."""
        return sum((e.unit_variances() for e in self.effects), np.zeros(len(self.fitted)))

    def trend(self) -> Trend:
        """The fit, for any units."""
        curves = []
        for effect in [*self.main.values(), *self.pairs.values()]:
            binned, by = effect.binned, effect.by
            values, variances, chance = effect.values, effect.doubts(), effect.chance
            if self.slopes and by is None and binned in self._numeric:
                j = self._numeric.index(binned)
                slope, doubt = self.slopes.values[j], self.slopes.doubts()[j]
                values, variances = values + slope * binned.line, variances + doubt * binned.line**2
                if slope**2 > 4 * doubt:
                    chance = max(chance, self.slopes.chance)
            spread = float(
                np.sqrt(binned.mass @ (values - binned.mass @ values * (by is None)) ** 2)
            )
            second = (None, None) if by is None else (by.variable, by.line)
            curves.append(Curve(binned.variable, values, variances, chance, spread, *second))
        return Trend(self.level, tuple(curves))

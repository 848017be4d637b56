"""One effect in an additive model, averaged over its possible forms and sizes.

Given the other effects, the log-likelihood is taken to be quadratic in this one. Under each form
and size its coefficients have a normal prior, so the evidence and the posterior are exact.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from assuremodels.data import Floats, Units
from assuremodels.priors.auto import constants
from assuremodels.priors.auto.clustering import Clustering
from assuremodels.priors.auto.variables import Binned, Variable

_SIZES = 2.0 ** np.arange(-5, 4)  # an effect's possible standard deviations, in typical ones
# Their log prior chances: a t distribution with 4 degrees of freedom, in the log of the size.
_SIZE_LOGS = special.log_softmax(-2.5 * np.log1p((np.log(_SIZES) / 0.8) ** 2))


@dataclass(frozen=True, eq=False)
class Curve:
    """A fitted function of a variable, times a second one standardised if it is an interaction."""

    variable: Variable
    values: Floats  # at the knots
    variances: Floats  # of those values
    chance: float  # that it is needed at all
    spread: float = 0.0  # its standard deviation over the fitted units
    by: Variable | None = None
    factors: Floats | None = None  # at the knots of `by`

    def at(self, units: Units, variance: bool = False) -> Floats:
        """Each unit's value, or its variance."""
        table = self.variances if variance else self.values
        values = np.interp(self.variable.read(units), self.variable.knots, table)
        if self.by is None or self.factors is None:
            return values
        return values * np.interp(self.by.read(units), self.by.knots, self.factors) ** (
            1 + variance
        )


class Forms:
    """Priors for a function's coefficients, each of variance 1 over the units.

    A form is a matrix whose columns have independent standard normal coefficients. `single` has a
    form of one column in each of its own, and `wide` is a stack of the others.
    """

    def __init__(self, single: Floats, wide: Floats, chances: Floats) -> None:
        self.single, self.wide, self.logs = single, wide, np.log(chances / chances.sum())
        counts = [1] * single.shape[1] + [wide.shape[2]] * len(wide)
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.starts = np.cumsum(counts) - counts

    def directions(self, products: Floats) -> Floats:
        """All the forms' columns, turned so that the data are independent within each."""
        turns = np.linalg.eigh(self.wide.transpose(0, 2, 1) @ products @ self.wide)[1]
        return np.hstack([self.single, *(self.wide @ turns)])


def forms_of(binned: Binned) -> Forms:
    """Straight lines, single steps, gentle and full cubic splines, waves, and rough curves."""
    line, score, mass, size = binned.line, binned.score, binned.mass, binned.size
    if size == 2:
        return Forms(line[:, None], np.zeros((0, 2, 1)), np.ones(1))

    def scaled(columns: Floats) -> Floats:
        centred = columns - mass @ columns
        return centred / np.sqrt(np.sum(mass @ centred**2))

    knots, ranked, gaps = binned.fenced, binned.standardised(score), np.diff(score)
    other = binned.standardised(np.exp(knots - knots[-1])) if binned.is_scale else ranked
    whole = binned.standardised(binned.variable.knots)
    steps = np.tri(size, size - 1, -1)
    ramps = np.maximum(score[:, None] - score[1:-1], 0) * np.sqrt(gaps[1:] + gaps[:-1])
    bends = scaled(ramps - np.outer(ranked, (mass * ranked) @ ramps))
    bumps = np.exp(-0.5 * ((score[:, None] - score[:-1] - gaps / 2) / constants.WAVE_WIDTH) ** 2)
    wide = [np.column_stack([whole, 0.3 * bends]), np.column_stack([line, 1.5 * bends])]
    wide += [bumps * np.sqrt(gaps), steps * np.sqrt(gaps)]
    single = np.column_stack([line, whole, other, binned.standardised(steps)])
    between = (mass[1:] + mass[:-1]) / 2
    chances = np.concatenate(
        [constants.LINE_WEIGHTS, constants.STEP_WEIGHT * between, constants.CURVE_WEIGHTS]
    )
    return Forms(single, np.array([scaled(form) for form in wide]), chances)


def _averaged(evidence: Floats, chance: float) -> Floats:
    """The posterior chances of priors with this log evidence against there being no effect."""
    odds = np.log(chance / (1 - chance)) + evidence
    peak = max(odds.max(), 0.0)
    chances = np.exp(odds - peak)
    return chances / (chances.sum() + np.exp(-peak))


class Effect(ABC):
    """A part of the model, with a constant taken out. `chance` is that of its being needed."""

    def __init__(self, count: int, typical: float) -> None:
        self.values, self.chance = np.zeros(count), 0.0
        self.priors = (typical * _SIZES[:, None]) ** 2

    @abstractmethod
    def at(self, values: Floats) -> Floats:
        """For each unit, the effect with these coefficients."""

    @abstractmethod
    def weigh(self, information: Floats, clustering: Clustering | None) -> None:
        """Take each unit's information."""

    @abstractmethod
    def update(self, scores: Floats, chance: float) -> None:
        """Move to the posterior mean, given the units' scores and the prior chance."""

    @abstractmethod
    def unit_variances(self) -> Floats:
        """The posterior variance of each unit's value."""


class Formed(Effect):
    """An effect whose prior is an average over `forms`."""

    def __init__(self, forms: Forms, typical: float) -> None:
        super().__init__(len(forms.single), typical)
        self.forms = forms

    @abstractmethod
    def totals(self, values: Floats) -> Floats:
        """The transpose of `at`."""

    @abstractmethod
    def products(self, weights: Floats) -> Floats:
        """The weighted cross-products of the coefficients' columns."""

    @abstractmethod
    def matrix(self) -> Any:
        """Those columns."""

    def weigh(self, information: Floats, clustering: Clustering | None) -> None:
        totals = self.totals(information)
        self._gram = self.products(information) - np.outer(totals, totals) / information.sum()
        self._directions = self.forms.directions(self._gram)
        self._means = totals / information.sum()
        known = np.maximum(np.sum(self._directions * (self._gram @ self._directions), axis=0), 0)
        self._trust: Floats | float = 1.0
        if clustering:
            sums, sizes = clustering.totals(self.matrix()), clustering.sizes
            mixed = np.outer(sizes @ sums, self._means)  # what centring takes out
            between = sums.T @ sums - mixed - mixed.T + sizes @ sizes * np.outer(*[self._means] * 2)
            squares = np.sum(self._directions * (between @ self._directions), axis=0)
            self._trust = 1 / clustering.inflation(squares, known)
        known = known * self._trust
        self._left = self.priors / (1 + self.priors * known)  # sizes by directions
        self._price = np.log1p(self.priors * known)

    def update(self, scores: Floats, chance: float) -> None:
        forms = self.forms
        pull = (self.totals(scores) + self._gram @ self.values) @ self._directions
        self._pull = pull = pull * self._trust
        evidence = np.add.reduceat(self._left * pull**2 - self._price, forms.starts, axis=1) / 2
        self._chances = chances = _averaged(evidence + forms.logs + _SIZE_LOGS[:, None], chance)
        self._kept = np.sum(chances[:, forms.owner] * self._left, axis=0)
        self.values, self.chance = self._directions @ (self._kept * pull), float(chances.sum())

    def _columns(self) -> Floats:
        return self._directions

    def variances(self) -> Floats:
        """The coefficients' posterior variances, with the constant taken out."""
        return self._columns() ** 2 @ self._kept

    def doubts(self) -> Floats:
        """`variances`, with the disagreement between the forms and sizes."""
        columns = self._columns()
        means = np.add.reduceat(columns[:, None] * (self._left * self._pull), self.forms.starts, 2)
        mean = np.einsum("ksf,sf->k", means, self._chances)
        between = np.einsum("ksf,sf->k", means**2, self._chances) - mean**2
        return self.variances() + np.maximum(between, 0)


class Spline(Formed):
    """A function of a numeric variable, which multiplies a second variable if there is one."""

    def __init__(self, binned: Binned, forms: Forms, typical: float, by: Binned | None = None):
        super().__init__(forms, typical)
        self.binned, self.by = binned, by
        self._factor = 1.0 if by is None else by.at(by.line)

    def at(self, values: Floats) -> Floats:
        return self.binned.at(values) * self._factor

    def totals(self, values: Floats) -> Floats:
        return self.binned.totals(values * self._factor)

    def products(self, weights: Floats) -> Floats:
        return self.binned.products(weights * self._factor**2)

    def matrix(self) -> Any:
        return self.binned.matrix(self._factor)

    def _columns(self) -> Floats:
        return self._directions - (self._means @ self._directions if self.by is None else 0)

    def unit_variances(self) -> Floats:
        return self.binned.at(self.variances()) * self._factor**2


class Slopes(Formed):
    """Straight lines in many variables at once: for small effects, or correlated variables."""

    def __init__(self, variables: list[Binned], typical: float) -> None:
        count = len(variables)
        wide = np.eye(count)[None] / np.sqrt(count)
        super().__init__(Forms(np.zeros((count, 0)), wide, np.ones(1)), typical)
        self.columns = np.array([variable.at(variable.line) for variable in variables])

    def at(self, values: Floats) -> Floats:
        return values @ self.columns

    def totals(self, values: Floats) -> Floats:
        return self.columns @ values

    def products(self, weights: Floats) -> Floats:
        return (self.columns * weights) @ self.columns.T

    def matrix(self) -> Floats:
        return self.columns.T

    def unit_variances(self) -> Floats:
        return self._kept @ (self._directions.T @ self.columns) ** 2


class Levels(Effect):
    """A category's levels, drawn from one normal distribution: or their slopes in `by`."""

    def __init__(self, binned: Binned, typical: float, by: Binned | None = None) -> None:
        super().__init__(binned.size, typical)
        self.binned, self.by = binned, by
        self._factor = 1.0 if by is None else by.at(by.line)

    def at(self, values: Floats) -> Floats:
        return self.binned.at(values) * self._factor

    def weigh(self, information: Floats, clustering: Clustering | None) -> None:
        self._known = self.binned.totals(information * self._factor**2)
        self._trust: Floats | float = 1.0
        if clustering:
            squares = clustering.totals(self.binned.matrix(self._factor)).power(2).sum(axis=0)
            self._trust = 1 / clustering.inflation(squares, self._known)

    def update(self, scores: Floats, chance: float) -> None:
        known = self._known * self._trust
        pull = self.binned.totals(scores * self._factor) * self._trust + known * self.values
        pull -= known * pull.sum() / known.sum()
        damped = 1 / (1 + self.priors * known)  # sizes by levels
        common = damped @ known  # the information about the levels' mean, which has a flat prior
        mean = damped @ pull / common
        evidence = np.sum(self.priors * damped * pull**2 + np.log(damped), axis=1)
        evidence += common * mean**2 - np.log(common / known.sum())
        chances = _averaged(evidence / 2 + _SIZE_LOGS, chance)
        means = self.priors * damped * (pull - np.outer(mean, known))
        self.values, self.chance = chances @ means, float(chances.sum())
        self._variances = chances @ (self.priors * damped)
        self._between = np.maximum(chances @ means**2 - self.values**2, 0)

    def doubts(self) -> Floats:
        return self._variances + self._between

    def unit_variances(self) -> Floats:
        return self.binned.at(self._variances) * self._factor**2

"""One effect in an additive model, as a Bayesian average over its possible forms and sizes.

A *form* is a kind of function, such as a line, a step or a spline, and a *size* is the function's
prior standard deviation over the units. Given the other effects, the log-likelihood is taken to be
quadratic in this one. Under each form and size its coefficients have a normal prior, so the
marginal likelihood and the posterior are in closed form.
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

_SIZES = 2.0 ** np.arange(-5, 4)  # an effect's possible standard deviations, over the typical
# Their log prior chances: a t distribution with 4 degrees of freedom, in the log of the size.
_SIZE_LOGS = special.log_softmax(-2.5 * np.log1p((np.log(_SIZES) / 0.8) ** 2))


@dataclass(frozen=True, eq=False)
class Curve:
    """A fitted function of one variable, linear between its knots and constant beyond them.

    For an interaction it is multiplied by a second variable, `by`, in standardised form.
    """

    variable: Variable
    values: Floats  # at the knots
    variances: Floats  # of those values
    chance: float  # that it is needed at all
    spread: float = 0.0  # its standard deviation over the fitted units
    by: Variable | None = None
    factors: Floats | None = None  # at the knots of `by`

    def at(self, units: Units, variance: bool = False) -> Floats:
        """The curve's value for each unit or, with `variance`, that value's posterior variance."""
        table = self.variances if variance else self.values
        values = np.interp(self.variable.read(units), self.variable.knots, table)
        if self.by is None or self.factors is None:
            return values
        return values * np.interp(self.by.read(units), self.by.knots, self.factors) ** (
            1 + variance
        )


class Forms:
    """The possible forms of a function of one variable, as priors for its values at the knots.

    A form is a matrix of knots by columns, whose columns have independent standard normal
    coefficients. It is scaled so that the function has variance 1 over the units.
    """

    def __init__(self, single: Floats, wide: Floats, chances: Floats) -> None:
        """Take the forms of one column side by side in `single`, and a stack of `wide` ones.

        A *form* is one kind of function of a variable, such as a line, a step or a spline, given as
        basis columns at the variable's knots. They are stored together so that an effect can be
        averaged over all of them at once. `chances` are the forms' prior weights. With all the
        columns side by side, `owner` is each column's form and `starts` is each form's first
        column.
        """
        self.single, self.wide, self.logs = single, wide, np.log(chances / chances.sum())
        counts = [1] * single.shape[1] + [wide.shape[2]] * len(wide)
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.starts = np.cumsum(counts) - counts

    def directions(self, products: Floats) -> Floats:
        """All the forms' columns, rotated within each form to be orthogonal under `products`.

        A *form* is one kind of function, such as a line or a spline, given as basis columns. The
        rotation lets each form's marginal likelihood be a sum over its columns. `products` is the
        information matrix of the values at the knots. Rotation leaves a standard normal prior as it
        is, and makes the coefficients of a form independent in the posterior.
        """
        turns = np.linalg.eigh(self.wide.transpose(0, 2, 1) @ products @ self.wide)[1]
        return np.hstack([self.single, *(self.wide @ turns)])


def forms_of(binned: Binned) -> Forms:
    """The forms that the effect of a numeric variable may take, with their prior weights.

    A *form* is a kind of function, given as basis columns at the knots. `auto` averages over them,
    so that the data choose how the prior depends on the variable. They are three straight lines, a
    step between any two knots, a line with a slight or a strong cubic spline, a wave of normal
    bumps, and a random walk. A variable with two values has only a line.
    """
    line, score, mass, size = binned.line, binned.score, binned.mass, binned.size
    if size == 2:
        return Forms(line[:, None], np.zeros((0, 2, 1)), np.ones(1))

    def scaled(columns: Floats) -> Floats:
        """A form's columns, centred and scaled to give a function of variance 1 over the units.

        The columns are a basis with standard normal coefficients. Scaling lets one prior for an
        effect's size serve every kind of function.
        """
        centred = columns - mass @ columns
        return centred / np.sqrt(np.sum(mass @ centred**2))

    knots, ranked, gaps = binned.winsorised, binned.standardised(score), np.diff(score)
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


def _posterior_chances(evidence: Floats, chance: float) -> Floats:
    """Each alternative's posterior chance, where the chance that is left is that of no effect.

    These are the weights of a Bayesian average over an effect's alternatives: its kinds of function
    and their sizes. `evidence` is each one's log Bayes factor against no effect, plus the log of
    its prior share. `chance` is the prior chance that there is an effect at all.
    """
    odds = np.log(chance / (1 - chance)) + evidence
    peak = max(odds.max(), 0.0)
    chances = np.exp(odds - peak)
    return chances / (chances.sum() + np.exp(-peak))


class Effect(ABC):
    """One term of an additive model, apart from a constant.

    `values` are its coefficients, and `chance` is the posterior chance that it is not zero.
    """

    def __init__(self, count: int, typical: float) -> None:
        """Start `count` coefficients at zero, with a prior variance for each possible size.

        An effect is one term of an additive model. Its *size*, or standard deviation over the
        units, is unknown, so the fit averages over multiples of the `typical` one.
        """
        self.values, self.chance = np.zeros(count), 0.0
        self.priors = (typical * _SIZES[:, None]) ** 2

    @abstractmethod
    def at(self, values: Floats) -> Floats:
        """The effect's value for each fitted unit, if its coefficients are `values`.

        Backfitting uses it to turn a change in coefficients into a change in the units' fitted
        values.
        """

    @abstractmethod
    def weigh(self, information: Floats, clustering: Clustering | None) -> None:
        """Prepare for `update`, given each unit's Fisher information and any clustering.

        It does once for each step of Fisher's scoring the work that does not depend on the scores,
        so that passes of backfitting are cheap.
        """

    @abstractmethod
    def update(self, scores: Floats, chance: float) -> None:
        """Move the coefficients to their posterior mean, given the other effects.

        `scores` are the units' at the current fit, and `chance` is the prior chance of any effect.
        """

    @abstractmethod
    def unit_variances(self) -> Floats:
        """The posterior variance of the effect's value for each fitted unit.

        Summed over the effects, it gives the leverage by which REML corrects the prior's spread.
        """


class AveragedEffect(Effect):
    """An effect X b that is linear in its coefficients, whose prior is an average over `forms`."""

    def __init__(self, forms: Forms, typical: float) -> None:
        """Start at zero, with one coefficient for each row of the `forms`.

        `forms` are the kinds of function (line, step, spline) that the fit averages over, and
        `typical` is the effect's expected standard deviation over the units.
        """
        super().__init__(len(forms.single), typical)
        self.forms = forms

    @abstractmethod
    def totals(self, values: Floats) -> Floats:
        """X' values: the sum of one value for each unit against each coefficient's column.

        Given the units' scores, it is the log-likelihood's gradient in the coefficients.
        """

    @abstractmethod
    def products(self, weights: Floats) -> Floats:
        """X' diag(weights) X: the weighted cross-products of the coefficients' columns.

        Given the units' information as `weights`, it is the coefficients' information matrix.
        """

    @abstractmethod
    def matrix(self) -> Any:
        """The design matrix X, dense or sparse, with a row for each unit.

        Only the correction for clustering needs it, to sum the columns within clusters.
        """

    def weigh(self, information: Floats, clustering: Clustering | None) -> None:
        """Work out all of the posterior that depends on the units' `information` but not on scores.

        Doing so once makes each later `update` cheap. The prior is an average over *forms* (kinds
        of function, such as a line or a spline) and *sizes* (prior standard deviations). This finds
        each form's orthogonal directions, their posterior variances at each size, and their log
        determinants in the marginal likelihood.

        The columns are centred first, as the model's constant is fitted apart. With `clustering`,
        each direction's information is divided by Moulton's factor.
        """
        totals = self.totals(information)
        self._gram = self.products(information) - np.outer(totals, totals) / information.sum()
        self._directions = self.forms.directions(self._gram)
        self._means = totals / information.sum()
        precision = np.maximum(
            np.sum(self._directions * (self._gram @ self._directions), axis=0), 0
        )
        self._discount: Floats | float = 1.0
        if clustering:
            sums, sizes = clustering.totals(self.matrix()), clustering.sizes
            cross = np.outer(sizes @ sums, self._means)  # what centring takes out
            between = sums.T @ sums - cross - cross.T + sizes @ sizes * np.outer(*[self._means] * 2)
            squares = np.sum(self._directions * (between @ self._directions), axis=0)
            self._discount = 1 / clustering.inflation(squares, precision)
        precision = precision * self._discount
        # Posterior variances: sizes by directions.
        self._conditional = self.priors / (1 + self.priors * precision)
        self._log_determinants = np.log1p(self.priors * precision)

    def update(self, scores: Floats, chance: float) -> None:
        """Move the coefficients to their posterior mean over all forms and sizes, and no effect.

        This is one effect's turn in backfitting. A *form* is a kind of function, such as a line or
        a spline, and a *size* is a prior standard deviation. `scores` are the units' at the current
        fit, to which this effect's own part is added back. `chance` is the prior chance that there
        is any effect.
        """
        forms = self.forms
        gradient = (self.totals(scores) + self._gram @ self.values) @ self._directions
        self._gradient = gradient = gradient * self._discount
        evidence = (
            np.add.reduceat(
                self._conditional * gradient**2 - self._log_determinants, forms.starts, axis=1
            )
            / 2
        )
        self._chances = chances = _posterior_chances(
            evidence + forms.logs + _SIZE_LOGS[:, None], chance
        )
        self._variances = np.sum(chances[:, forms.owner] * self._conditional, axis=0)
        self.values, self.chance = (
            self._directions @ (self._variances * gradient),
            float(chances.sum()),
        )

    def _columns(self) -> Floats:
        """The basis columns from which the coefficients' posterior variances are built up.

        Here they are the orthogonal directions that `weigh` found. `Spline` overrides this to
        centre them.
        """
        return self._directions

    def variances(self) -> Floats:
        """Each coefficient's posterior variance within a form and size, averaged over those.

        A *form* is a kind of function, and a *size* a prior standard deviation. Leaving out the
        variance between those gives what the units' leverages are computed from.
        """
        return self._columns() ** 2 @ self._variances

    def total_variances(self) -> Floats:
        """Each coefficient's posterior variance, including that between the forms and sizes.

        A *form* is a kind of function, and a *size* a prior standard deviation. The fitted curve
        keeps this as its uncertainty, which thus covers not knowing which is right.
        """
        columns = self._columns()
        means = np.add.reduceat(
            columns[:, None] * (self._conditional * self._gradient), self.forms.starts, 2
        )
        mean = np.einsum("ksf,sf->k", means, self._chances)
        between = np.einsum("ksf,sf->k", means**2, self._chances) - mean**2
        return self.variances() + np.maximum(between, 0)


class Spline(AveragedEffect):
    """A piecewise linear function of a numeric variable, whose coefficients are its knots' values.

    In an interaction it multiplies a second variable, `by`, in standardised form.
    """

    def __init__(self, binned: Binned, forms: Forms, typical: float, by: Binned | None = None):
        """Start a function of `binned` at zero, with the given `forms` and `typical` size.

        `forms` are the kinds of function (line, step, spline) that the fit averages over, and
        `typical` is its expected standard deviation over the units. For an interaction, it
        multiplies the standardised variable `by`.
        """
        super().__init__(forms, typical)
        self.binned, self.by = binned, by
        self._factor = 1.0 if by is None else by.at(by.line)

    def at(self, values: Floats) -> Floats:
        """Each unit's value, interpolated from `values` at the knots, times any `by` variable."""
        return self.binned.at(values) * self._factor

    def totals(self, values: Floats) -> Floats:
        """X' values, where X has the knots' hat functions times any second variable.

        Given the units' scores, it is the log-likelihood's gradient in the values at the knots.
        """
        return self.binned.totals(values * self._factor)

    def products(self, weights: Floats) -> Floats:
        """X' diag(weights) X, where X has the knots' hat functions times any second variable.

        Given the units' information as `weights`, it is the information matrix of the values at the
        knots.
        """
        return self.binned.products(weights * self._factor**2)

    def matrix(self) -> Any:
        """The sparse design matrix: the knots' hat functions times any second variable.

        The correction for clustering needs it, to sum the columns within clusters.
        """
        return self.binned.matrix(self._factor)

    def _columns(self) -> Floats:
        """The basis columns from which the posterior variances at the knots are built up.

        For a main effect they are centred over the units, since the overall level is fitted apart
        and its uncertainty should not count here. An interaction's are left as they are.
        """
        return self._directions - (self._means @ self._directions if self.by is None else 0)

    def unit_variances(self) -> Floats:
        """The posterior variance of each unit's value, interpolated from those at the knots.

        Summed over the effects, it gives the leverage by which REML corrects the prior's spread.
        """
        return self.binned.at(self.variances()) * self._factor**2


class Slopes(AveragedEffect):
    """Straight lines in all numeric variables at once, under one ridge prior.

    It catches many small effects, none of which would be believed alone, and shares the credit
    among correlated variables.
    """

    def __init__(self, variables: list[Binned], typical: float) -> None:
        """Give the standardised `variables` independent slopes, together of the `typical` size.

        This sets up one ridge regression on all numeric variables, which catches many small
        effects. `typical` is the expected standard deviation of their sum over the units.
        """
        count = len(variables)
        wide = np.eye(count)[None] / np.sqrt(count)
        super().__init__(Forms(np.zeros((count, 0)), wide, np.ones(1)), typical)
        self.columns = np.array([variable.at(variable.line) for variable in variables])

    def at(self, values: Floats) -> Floats:
        """X b: each unit's standardised variables times the slopes in `values`."""
        return values @ self.columns

    def totals(self, values: Floats) -> Floats:
        """X' values: the sum of one value for each unit against each standardised variable.

        Given the units' scores, it is the log-likelihood's gradient in the slopes.
        """
        return self.columns @ values

    def products(self, weights: Floats) -> Floats:
        """X' diag(weights) X: the weighted cross-products of the standardised variables.

        Given the units' information as `weights`, it is the slopes' information matrix.
        """
        return (self.columns * weights) @ self.columns.T

    def matrix(self) -> Floats:
        """The design matrix X, with a column for each standardised variable.

        The correction for clustering needs it, to sum the columns within clusters.
        """
        return self.columns.T

    def unit_variances(self) -> Floats:
        """The posterior variance of X b for each unit, summed over the independent directions.

        X has the standardised variables and b their slopes. Summed over the effects, this gives the
        leverage by which REML corrects the prior's spread.
        """
        return self._variances @ (self._directions.T @ self.columns) ** 2


class Levels(Effect):
    """Random effects of a category: its levels are draws from one normal distribution.

    With `by`, they are instead the levels' random slopes in that second variable.
    """

    def __init__(self, binned: Binned, typical: float, by: Binned | None = None) -> None:
        """Start the levels of the category `binned` at zero, with the given `typical` size.

        Each level gets a random effect, whose standard deviation is expected to be about `typical`.
        With `by`, it gets a random slope in that standardised variable instead.
        """
        super().__init__(binned.size, typical)
        self.binned, self.by = binned, by
        self._factor = 1.0 if by is None else by.at(by.line)

    def at(self, values: Floats) -> Floats:
        """Each unit's level's entry in `values`, times any second variable.

        This is the category's random effect, or random slope, as it enters each unit's fitted
        value.
        """
        return self.binned.at(values) * self._factor

    def weigh(self, information: Floats, clustering: Clustering | None) -> None:
        """Total the units' `information` by level, and find Moulton's factor under `clustering`.

        `update` needs both to know how far to shrink each level. Moulton's factor is how much
        correlation within clusters raises a level's variance.
        """
        self._information = self.binned.totals(information * self._factor**2)
        self._discount: Floats | float = 1.0
        if clustering:
            squares = clustering.totals(self.binned.matrix(self._factor)).power(2).sum(axis=0)
            self._discount = 1 / clustering.inflation(squares, self._information)

    def update(self, scores: Floats, chance: float) -> None:
        """Move each level to its posterior mean, averaged over the levels' variances and no effect.

        This is the shrinkage of a random-effects model whose grand mean has a flat prior. `scores`
        are the units' at the current fit, and `chance` is the prior chance that the levels differ
        at all.
        """
        precision = self._information * self._discount
        gradient = (
            self.binned.totals(scores * self._factor) * self._discount + precision * self.values
        )
        gradient -= precision * gradient.sum() / precision.sum()
        damped = 1 / (1 + self.priors * precision)  # sizes by levels
        # The information about the levels' mean, which has a flat prior.
        common = damped @ precision
        mean = damped @ gradient / common
        evidence = np.sum(self.priors * damped * gradient**2 + np.log(damped), axis=1)
        evidence += common * mean**2 - np.log(common / precision.sum())
        chances = _posterior_chances(evidence / 2 + _SIZE_LOGS, chance)
        means = self.priors * damped * (gradient - np.outer(mean, precision))
        self.values, self.chance = chances @ means, float(chances.sum())
        self._variances = chances @ (self.priors * damped)
        self._between = np.maximum(chances @ means**2 - self.values**2, 0)

    def total_variances(self) -> Floats:
        """Each level's posterior variance, including that between the effect's possible sizes.

        A *size* is a candidate standard deviation of the levels' random effects. The fitted curve
        keeps this as its uncertainty.
        """
        return self._variances + self._between

    def unit_variances(self) -> Floats:
        """The posterior variance of each unit's random effect, for its leverage on the fit.

        It is the variance of the unit's level given the levels' standard deviation, averaged over
        the candidates for that, times the square of any second variable.
        """
        return self.binned.at(self._variances) * self._factor**2

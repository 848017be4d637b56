"""`cutoff`, `tstat` and `shrink`: thresholds that are linear in b (Examples 1, 2 and 4).

For normal estimates they are K + x'b, K + sigma x'b and K + sigma^2 x'b.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from assuremodels.data import Floats, Labels, Units
from assuremodels.data.syntax import operand
from assuremodels.families import Family, Summand
from assuremodels.priors import linear_text
from assuremodels.rules.base import Bounds, Extra, Guide, RuleClass, Search, compass, surface_of
from assuremodels.search import Ball, Frame, Optimum, best_of, maximise_line, tempered, total

# With one parameter, the search takes thresholds this many median standard errors from the cost.
# Beyond that, a typical unit near its cost is all but certainly selected or rejected.
REACH = 5.0
_BALL = 2.0  # with several parameters, the region is a ball whose radius is this many times REACH
_LONGEST_TEXT = 4  # the most coefficients that are written into a rule's description
_IN_SPAN = 1e-9  # the relative residual below which a vector is in a span


def coordinates_in(columns: Floats, vector: Floats) -> Floats | None:
    """The c for which `columns @ c` equals `vector`, or None if it is outside their span.

    This tells whether the cost, say, is already a combination of the covariates.
    """
    if not columns.shape[1]:
        return None if vector.any() else np.zeros(0)
    if np.ptp(vector) == 0 and np.all(columns[:, 0] == 1):
        return np.eye(columns.shape[1])[0] * vector[0]
    frame = Frame.of(columns.T, np.ones(len(vector)))
    step = frame.project(vector)
    # Against the vector's spread, so that the answer is the same wherever its zero lies.
    allowed = _IN_SPAN * np.ptp(vector) + 1e-3 * _IN_SPAN * np.abs(vector).max()
    return frame.basis @ step if np.abs(vector - step @ frame.columns).max() <= allowed else None


@dataclass(frozen=True, eq=False)
class LinearRule(RuleClass):
    """Thresholds that are the break-even observation plus a multiplier times x'b.

    The family supplies both, the multiplier according to the class's `power`.
    """

    # Whether K joins x as a last column, which makes `shrink` the paper's (3.2) and (3.3).
    with_cost: bool

    power: ClassVar[int]
    screen = False

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> Self:
        """The class for these units. `shrink` adds the cost as a column, unless x spans it.

        Its plug-in rule has x'b proportional to the cost less the prior mean, so it needs that
        column.
        """
        return cls(family, cls.has_plugin and coordinates_in(units.x, units.cost) is None)

    def for_costs(self, units: Units) -> Self:
        """The class rebuilt for other costs, since x may span one cost and not another."""
        return self.build(self.family, units)

    def design(self, units: Units) -> Floats:
        """The columns that b multiplies: the covariates and, if `with_cost`, the cost.

        The thresholds are linear in x'b. The cost is a column where the class needs it to contain a
        prior's Bayes rule.
        """
        return np.column_stack([units.x, units.cost]) if self.with_cost else units.x

    def param_names(self, labels: Labels) -> list[str]:
        """The covariates' names, then one for the cost's column that differs from them."""
        taken = "cost" in labels.covariates
        return [*labels.covariates, *["cost (K)" if taken else "cost"] * self.with_cost]

    def describe(self, params: Floats, labels: Labels) -> str:
        """The threshold as text, such as "0.2 + 1.3 * se^2", from the family's base and factor."""
        base, factor = self.family.threshold_parts(self.power, labels.cost, operand(labels.scale))
        text = f"{base} + {index_text(params, self.param_names(labels))}".replace("+ -", "- ")
        return f"{text} * {factor}" if factor else text

    def significance(self, params: Floats, labels: Labels) -> float | None:
        """The level of the one-sided z test that `tstat` is if x is only an intercept, or None."""
        plain = self.power == 1 and labels.covariates == ("Intercept",)
        return float(special.ndtr(-self.family.sign * params[0])) if plain else None

    def role(self, labels: Labels) -> str:
        """The heading for the coefficients: what x'b multiplies, such as "Slope on se^2"."""
        scale = "" if labels.scale == "1" else operand(labels.scale)
        _, factor = self.family.threshold_parts(self.power, "cost", scale)
        return f"Slope on {factor}" if factor else "Added to the threshold"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """Break-even plus the multiplier times x'b, both at the cost raised by `extra`.

        These are the units' thresholds for selection. For normal estimates, break-even is the cost
        and the multiplier is a power of the standard error. `extra` is how a limit on selection is
        enforced. If the cost is a column of x'b, that column is not raised.
        """
        index, raised = np.dot(self.design(units), params), units.at_cost(units.cost + extra)
        return self.family.break_even(raised) + self.family.multiplier(self.power, raised) * index

    def surplus(self, params: Floats, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold, in closed form.

        Under a limit on selection, units are ranked by it.
        """
        return self.family.surplus(self.power, units, np.dot(self.design(units), params))

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        """The thresholds' derivatives in b, as coefficients by units: x times the multiplier.

        They give the gradient of estimated welfare in b. For normal estimates, the multiplier is
        the power of the standard error that multiplies x'b in the threshold.
        """
        raised = units.at_cost(units.cost + extra)
        return self.design(units).T * self.family.multiplier(self.power, raised)

    def cost_less_mean(self, coef: Floats, units: Units, extra: Extra) -> Floats:
        """The b for which x'b is the cost plus `extra`, less the prior mean x'`coef`.

        A plug-in rule's coefficients are a multiple of this. It is NaN if the raised cost is
        outside the span of the columns.
        """
        design, mean = self.design(units), np.append(coef, [0.0] * self.with_cost)
        if self.with_cost and not np.any(extra):
            return np.eye(len(mean))[-1] - mean
        raised = units.cost + extra
        cost = coordinates_in(design, raised) if np.isfinite(raised).all() else None
        return np.full(len(mean), np.nan) if cost is None else cost - mean

    def plugin_params(self, prior: Any, units: Units, extra: Extra = 0.0) -> Floats:
        """The b of a conjugate `prior`'s Bayes rule: x'b is (K - prior mean) times its precision.

        For normal estimates this gives the threshold K + sigma^2 (K - mean) / tau^2 of (3.2). The
        precision is recovered from one unit's reliability, the weight of its estimate in its
        posterior mean, so that one formula serves every family.

        This is the empirical Bayes rule as a member of the class, from which the search starts.
        """
        reliability = prior.reliability(units)
        row = int(np.argmin(reliability))  # any unit would do; this one loses the fewest digits
        one, precision = units.take(slice(row, row + 1)), np.inf
        if reliability[row] > 0:
            per_unit = self.family.exposure(one.scale) / self.family.multiplier(self.power, one)
            precision = (1 / reliability[row] - 1) * per_unit[0]
        return scaled(self.cost_less_mean(prior.coef, units, extra), precision)

    def region(self, units: Units) -> Bounds:
        """The box around zero that just contains the interval or the ball that is searched.

        Linear rules are searched along a line or within a ball, and this gives the same range as
        bounds on each coefficient, for the general search.
        """
        half = LinearSearch(self, units, None).extent
        return -half, half

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """One starting point: the guiding prior's Bayes rule, or its projection on the class.

        `guide()` fits an empirical Bayes prior, whose rule at the cost plus `extra` should be near
        the one of greatest estimated welfare.
        """
        return [LinearSearch(self, units, None).start(guide, extra)]

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        """The search that exploits linearity: along a line for one parameter, else in a ball.

        It returns the function that finds the coefficients of greatest estimated welfare, within
        any `bounds`.
        """
        return LinearSearch(self, units, bounds).maximise


class CutoffRule(LinearRule):
    """K + x'b for normal estimates: a margin over cost that ignores precision (Example 1)."""

    name, power = "cutoff", 0


class TStatRule(LinearRule):
    """K + sigma x'b for normal estimates: a critical value for the t-statistic (Example 2)."""

    name, power = "tstat", 1


class ShrinkRule(LinearRule):
    """K + sigma^2 x'b for normal estimates: the Bayes rules of normal priors (Example 4)."""

    name, power, has_plugin = "shrink", 2, True


def radius_for(speed: Floats) -> float:
    """The radius of the ball of coefficients within which a linear rule is searched.

    It should be wide enough to move a typical unit's threshold well beyond its noise. `speed` is
    how fast each threshold moves with x'b, as the search's coordinates weigh it. In those, a step
    of 1 has a root mean square effect of 1, so the radius is scaled up until the median unit moves
    far enough.
    """
    speed = speed if speed.any() else np.ones(1)
    return _BALL * REACH * float(np.sqrt(np.mean(speed**2)) / np.median(speed[speed > 0]))


def target(rule: RuleClass, units: Units, guide: Guide, extra: Extra) -> Floats:
    """The guiding prior's thresholds less break-even, which a search projects to get its start.

    `guide()` fits an empirical Bayes prior, whose rule should be near the best one. Break-even is
    the observation at which the estimate equals the cost. The cost is raised by `extra`. Unless the
    prior's rule is finite and in the class, distant thresholds are clipped, so that they do not
    dominate the projection.
    """
    raised = units.at_cost(units.cost + extra)
    change = guide().thresholds(raised) - rule.family.break_even(raised)
    if rule.has_plugin and np.isfinite(change).all():
        return change
    reach = REACH * rule.family.noise(raised)
    return np.clip(change, -reach, reach)


def index_text(params: Floats, labels: list[str]) -> str:
    """The index x'b written with its coefficients, or just "x'b" if they would not fit a line."""
    if len(params) > _LONGEST_TEXT:
        return "x'b"
    text = linear_text(params, labels)
    return f"({text})" if len(params) > 1 else text


def scaled(params: Floats, factor: float) -> Floats:
    """`params` times `factor`, where a zero stays zero even if the factor is infinite.

    The factor is a prior's precision, which is infinite for a prior without variance.
    """
    return np.multiply(params, factor, out=np.zeros_like(params), where=params != 0)


class LinearSearch:
    """The search of a linear class on given units, in steps that are measured in standard errors.

    The coordinates depend only on the units, so they are computed once for all summands.
    """

    def __init__(self, rule: LinearRule, units: Units, bounds: Bounds | None) -> None:
        """Keep the parts of the thresholds, base + multiplier * (design @ b), and the noise.

        They depend only on the units, so every search for the b of greatest estimated welfare can
        share them. For normal estimates the base is the cost, and the multiplier a power of the
        standard error.
        """
        self.rule, self.units, self.bounds = rule, units, bounds
        self.base, self.noise = rule.family.break_even(units), rule.family.noise(units)
        self.design = rule.design(units)
        self.multiplier = rule.family.multiplier(rule.power, units)

    @cached_property
    def line(self) -> tuple[Floats, float]:
        """For one parameter: the change in the thresholds, and in b, for a step of 1.

        The search for the best coefficient works in such steps, so that it does not depend on the
        units of measurement. That step moves the median threshold by the median standard error.
        """
        column = self.multiplier * self.design[:, 0]
        if not column.any():
            return column, 1.0
        step = float(np.median(self.noise) / np.median(np.abs(column[column != 0])))
        return column * step, step

    @cached_property
    def ball(self) -> tuple[Frame, float]:
        """For several parameters: orthonormal coordinates, and the radius of the ball searched.

        The search for the best coefficients works in them, so that it does not depend on how the
        covariates are scaled or coded.
        """
        metric = tempered(self.multiplier, self.noise)
        axes = compass(self.rule.family, self.units)
        frame = Frame.of(self.design.T * self.multiplier, metric, axes)
        return frame, radius_for(self.multiplier * metric)

    @cached_property
    def extent(self) -> Floats:
        """How far each coefficient ranges on either side of zero, within the region searched.

        It gives the box around the search's interval or ball, for code that needs bounds on each
        coefficient.
        """
        if self.design.shape[1] <= 1:
            return np.full(self.design.shape[1], REACH * self.line[1] if self.design.size else 0)
        frame, radius = self.ball
        return radius * np.linalg.norm(frame.basis, axis=1)

    def start(self, guide: Guide, extra: Extra = 0.0) -> Floats:
        """The b from which to search: the guiding prior's Bayes rule at the cost plus `extra`.

        `guide()` fits an empirical Bayes prior, whose rule should be near the one of greatest
        estimated welfare. `extra` is the rise in cost that enforces a limit. If that rule is
        infinite or outside the class, its thresholds are projected on the class. Without `extra`,
        the projection is also drawn into the region.
        """
        if not self.design.size:
            return np.zeros(0)
        if self.rule.has_plugin and not np.any(extra):
            params = self.rule.plugin_params(guide(), self.units)
            if np.isfinite(params).all():
                return params
        frame, radius = self.ball
        step = frame.project(target(self.rule, self.units, guide, extra))
        if np.any(extra):
            return frame.basis @ step
        if self.design.shape[1] == 1:
            return np.clip(frame.basis @ step, -self.extent, self.extent)
        return frame.basis @ step / max(1.0, float(np.linalg.norm(step)) / radius)

    def maximise(self, summand: Summand, guide: Guide) -> Optimum:
        """The b that maximises the sum of `summand`, within the user's bounds if there are any.

        That sum is estimated welfare, so this fits the linear rule. `guide()` fits the *guiding*
        prior, whose Bayes rule is the starting point. With several parameters a ball is searched
        from the guiding prior's rule, and is enlarged if need be to contain it. An optimum that
        only the enlarged ball holds is marked as on the edge.
        """
        if not self.design.size:
            return Optimum(np.zeros(0), total(summand, self.base))
        if self.design.shape[1] == 1:
            return self._maximise_one(summand, guide)
        start, (frame, radius) = self.start(guide), self.ball
        step = frame.project(self.multiplier * (self.design @ start))
        far = float(np.linalg.norm(step))
        found = [Ball(self.base, frame.columns, max(radius, 1.01 * far)).maximise(summand, [step])]
        if far > radius:  # a plug-in with almost no variance is a poor guide to the rest
            near = [step / far, np.zeros(len(step))]
            found.insert(0, Ball(self.base, frame.columns, radius).maximise(summand, near))
        best = best_of(found)
        best = Optimum(frame.basis @ best.point, best.value, best.on_edge or best is not found[0])
        if self.bounds is None:
            return best
        inside = not np.any((best.point < self.bounds[0]) | (best.point > self.bounds[1]))
        bounded = surface_of(self.rule, self.units, self.bounds).maximise(
            summand, [start, best.point]
        )
        return best_of([best, bounded]) if inside else bounded

    def _maximise_one(self, summand: Summand, guide: Guide) -> Optimum:
        """The best value of a single coefficient, by a global search along the line.

        The best value maximises estimated welfare, the sum of the units' terms in `summand`.
        `guide()` fits the *guiding* prior, whose Bayes rule is the starting point. Step functions
        are searched over the whole line. Smooth summands are searched within `REACH` standard
        errors, and on to the guiding prior's rule if that lies further out. The user's bounds
        replace either end.
        """
        direction, step = self.line
        start = 0.0 if summand.stepped else float(self.start(guide)[0]) / step
        lo, hi = (-np.inf, np.inf) if summand.stepped else (-REACH, REACH)
        least, most = (np.nan, np.nan) if self.bounds is None else np.ravel(self.bounds) / step
        if not np.isnan(least):
            lo, hi = least, max(hi, least + REACH) if np.isnan(most) else most
        elif not np.isnan(most):
            lo, hi = min(lo, most - REACH), most
        if lo == hi:
            return Optimum(np.array([lo * step]), total(summand, self.base + lo * direction), True)
        inside = start if lo <= start <= hi else None
        best = maximise_line(summand, self.base, direction, lo, hi, inside)
        if inside is None and not (start < least or start > most):  # the region holds the plug-in
            ends = (hi, start) if start > hi else (start, lo)
            beyond = maximise_line(summand, self.base, direction, *ends, start)
            best = best_of([best, beyond._replace(on_edge=True)])
        return best._replace(point=np.fmin(np.fmax(best.point, least), most) * step)

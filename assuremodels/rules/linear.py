"""`cutoff`, `tstat` and `shrink`: thresholds that are linear in b (Examples 1, 2 and 4)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from assuremodels._tools import operand
from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family, Summand
from assuremodels.priors import linear_text
from assuremodels.rules.base import Bounds, Extra, Guide, RuleClass, Search, compass, surface_of
from assuremodels.search import Ball, Frame, Optimum, best_of, maximise_line, tempered, total

REACH = 5.0  # with one parameter, thresholds range this many median standard errors from cost
_BALL = 2.0  # with several, the region's radius is this many times that reach
_LONGEST_TEXT = 4  # the most coefficients that are written into a rule's description
_IN_SPAN = 1e-9  # the relative residual below which a vector is in a span


def coordinates_in(columns: Floats, vector: Floats) -> Floats | None:
    """The c for which `columns @ c` is `vector`, or None if there is none."""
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
    """The family's break-even observation, plus its multiplier for `power` times x'b."""

    # Whether K joins x as a last column, which makes `shrink` the paper's (3.2) and (3.3).
    with_cost: bool

    power: ClassVar[int]
    screen = False

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> Self:
        return cls(family, cls.has_plugin and coordinates_in(units.x, units.cost) is None)

    def for_costs(self, units: Units) -> Self:
        return self.build(self.family, units)

    def design(self, units: Units) -> Floats:
        """The columns that b multiplies."""
        return np.column_stack([units.x, units.cost]) if self.with_cost else units.x

    def param_names(self, labels: Labels) -> list[str]:
        taken = "cost" in labels.covariates
        return [*labels.covariates, *["cost (K)" if taken else "cost"] * self.with_cost]

    def describe(self, params: Floats, labels: Labels) -> str:
        base, factor = self.family.threshold_parts(self.power, labels.cost, operand(labels.scale))
        text = f"{base} + {index_text(params, self.param_names(labels))}".replace("+ -", "- ")
        return f"{text} * {factor}" if factor else text

    def significance(self, params: Floats, labels: Labels) -> float | None:
        plain = self.power == 1 and labels.covariates == ("Intercept",)
        return float(special.ndtr(-self.family.sign * params[0])) if plain else None

    def role(self, labels: Labels) -> str:
        scale = "" if labels.scale == "1" else operand(labels.scale)
        _, factor = self.family.threshold_parts(self.power, "cost", scale)
        return f"Slope on {factor}" if factor else "Added to the threshold"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        index, raised = np.dot(self.design(units), params), units.at_cost(units.cost + extra)
        return self.family.break_even(raised) + self.family.multiplier(self.power, raised) * index

    def surplus(self, params: Floats, units: Units) -> Floats:
        return self.family.surplus(self.power, units, np.dot(self.design(units), params))

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        raised = units.at_cost(units.cost + extra)
        return self.design(units).T * self.family.multiplier(self.power, raised)

    def cost_less_mean(self, coef: Floats, units: Units, extra: Extra) -> Floats:
        """The b for which x'b is the raised cost less a prior mean with coefficients `coef`."""
        design, mean = self.design(units), np.append(coef, [0.0] * self.with_cost)
        if self.with_cost and not np.any(extra):
            return np.eye(len(mean))[-1] - mean
        raised = units.cost + extra
        cost = coordinates_in(design, raised) if np.isfinite(raised).all() else None
        return np.full(len(mean), np.nan) if cost is None else cost - mean

    def plugin_params(self, prior: Any, units: Units, extra: Extra = 0.0) -> Floats:
        """(K - mean) times the prior's precision."""
        reliability = prior.reliability(units)
        row = int(np.argmin(reliability))  # any unit would do; this one loses the fewest digits
        one, precision = units.take(slice(row, row + 1)), np.inf
        if reliability[row] > 0:
            per_unit = self.family.exposure(one.scale) / self.family.multiplier(self.power, one)
            precision = (1 / reliability[row] - 1) * per_unit[0]
        return scaled(self.cost_less_mean(prior.coef, units, extra), precision)

    def region(self, units: Units) -> Bounds:
        half = LinearSearch(self, units, None).extent
        return -half, half

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return [LinearSearch(self, units, None).start(guide, extra)]

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        return LinearSearch(self, units, bounds).maximise


class CutoffRule(LinearRule):
    name, power = "cutoff", 0


class TStatRule(LinearRule):
    name, power = "tstat", 1


class ShrinkRule(LinearRule):
    name, power, has_plugin = "shrink", 2, True


def radius_for(speed: Floats) -> float:
    """The region's radius in a frame, given how fast each threshold moves in its metric."""
    speed = speed if speed.any() else np.ones(1)
    return _BALL * REACH * float(np.sqrt(np.mean(speed**2)) / np.median(speed[speed > 0]))


def target(rule: RuleClass, units: Units, guide: Guide, extra: Extra) -> Floats:
    """How far the guiding prior puts each threshold from break-even.

    Unless that rule is finite and in the class, far thresholds are drawn in, so that they do not
    dominate a projection.
    """
    raised = units.at_cost(units.cost + extra)
    change = guide().thresholds(raised) - rule.family.break_even(raised)
    if rule.has_plugin and np.isfinite(change).all():
        return change
    reach = REACH * rule.family.noise(raised)
    return np.clip(change, -reach, reach)


def index_text(params: Floats, labels: list[str]) -> str:
    """x'b with its numbers, unless they are too many to read in a line."""
    if len(params) > _LONGEST_TEXT:
        return "x'b"
    text = linear_text(params, labels)
    return f"({text})" if len(params) > 1 else text


def scaled(params: Floats, factor: float) -> Floats:
    """The product, in which zero times infinity is zero."""
    return np.multiply(params, factor, out=np.zeros_like(params), where=params != 0)


class LinearSearch:
    """The search of a linear class, in coordinates that are measured in standard errors."""

    def __init__(self, rule: LinearRule, units: Units, bounds: Bounds | None) -> None:
        self.rule, self.units, self.bounds = rule, units, bounds
        self.base, self.noise = rule.family.break_even(units), rule.family.noise(units)
        self.design = rule.design(units)
        self.multiplier = rule.family.multiplier(rule.power, units)

    @cached_property
    def line(self) -> tuple[Floats, float]:
        """With one parameter: the thresholds' direction, and the change in b for a unit step."""
        column = self.multiplier * self.design[:, 0]
        if not column.any():
            return column, 1.0
        step = float(np.median(self.noise) / np.median(np.abs(column[column != 0])))
        return column * step, step

    @cached_property
    def ball(self) -> tuple[Frame, float]:
        """With several: the coordinates, and the region's radius."""
        metric = tempered(self.multiplier, self.noise)
        axes = compass(self.rule.family, self.units)
        frame = Frame.of(self.design.T * self.multiplier, metric, axes)
        return frame, radius_for(self.multiplier * metric)

    @cached_property
    def extent(self) -> Floats:
        """How far each parameter ranges either side of zero."""
        if self.design.shape[1] <= 1:
            return np.full(self.design.shape[1], REACH * self.line[1] if self.design.size else 0)
        frame, radius = self.ball
        return radius * np.linalg.norm(frame.basis, axis=1)

    def start(self, guide: Guide, extra: Extra = 0.0) -> Floats:
        """The plug-in if it is in the class and finite, else its projection on the class."""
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
        """The best b."""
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

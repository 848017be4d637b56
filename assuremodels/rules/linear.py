"""`cutoff`, `tstat` and `shrink`: thresholds that are linear in b (Examples 1, 2 and 4)."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from assuremodels.families import Family
from assuremodels.families.terms import Terms
from assuremodels.records import record
from assuremodels.rules.base import (
    Bounds,
    Extra,
    Guide,
    Names,
    RuleClass,
    Search,
    compass,
    index_text,
)
from assuremodels.search.ball import Ball
from assuremodels.search.frame import Frame, tempered
from assuremodels.search.line import maximise_line
from assuremodels.search.objective import Optimum, best_of, total
from assuremodels.units import Floats, Units

REACH = 5.0  # with one parameter, thresholds range this many median standard errors from cost
_BALL = 2.0  # with several, the region's radius is this many times that reach
_IN_SPAN = 1e-9  # the relative residual below which a vector is in a span


def coordinates_in(columns: Floats, vector: Floats) -> Floats | None:
    """The c for which `columns @ c` is `vector`, or None if there is none."""
    if columns.shape[1] and np.ptp(vector) == 0 and np.all(columns[:, 0] == 1):
        return np.eye(columns.shape[1])[0] * vector[0]
    if not columns.shape[1]:
        return None if vector.any() else np.zeros(0)
    frame = Frame.of(columns.T, np.ones(len(vector)))
    step = frame.project(vector)
    # Against the vector's spread, so that the answer is the same wherever its zero lies.
    allowed = _IN_SPAN * np.ptp(vector) + 1e-3 * _IN_SPAN * np.abs(vector).max()
    return frame.basis @ step if np.abs(vector - step @ frame.columns).max() <= allowed else None


@record("rule.linear")
@dataclass(frozen=True, eq=False)
class LinearRule(RuleClass):
    """The family's break-even observation, plus its multiplier for `term` times x'b.

    Attributes
    ----------
    with_cost
        Whether K joins x as a last column, which makes `shrink` the paper's (3.2) and (3.3).
    """

    term: str
    with_cost: bool

    @classmethod
    def build(cls, family: Family, term: str, units: Units, **options: Any) -> "LinearRule":
        has_prior = term not in ("cutoff", "tstat")
        return cls(family, term, has_prior and coordinates_in(units.x, units.cost) is None)

    @property
    def has_plugin(self) -> bool:
        return self.term == "shrink"

    def for_costs(self, units: Units) -> "LinearRule":
        return self.build(self.family, self.term, units)

    def at_price(self, units: Units, price: Floats) -> tuple[Units, Extra]:
        if self.has_plugin:
            return units, price
        return units.at_cost(units.cost + price), 0.0  # a count's noise is that at the raised cost

    def design(self, units: Units) -> Floats:
        """The columns that b multiplies."""
        return np.column_stack([units.x, units.cost]) if self.with_cost else units.x

    def param_names(self, names: Names) -> list[str]:
        taken = "cost" in names.covariates
        return [*names.covariates, *["cost (K)" if taken else "cost"] * self.with_cost]

    def describe(self, params: Floats, names: Names) -> str:
        index = index_text(params, self.param_names(names))
        text = self.family.threshold_text(self.term, names.cost, names.scale or "1", index)
        text = text if names.scale else re.sub(r" \* 1(?=[ )]|$)", "", text)
        return text.replace("+ -", "- ")

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        index, raised = np.dot(self.design(units), params), units.at_cost(units.cost + extra)
        return self.family.break_even(raised) + self.family.multiplier(self.term, raised) * index

    def surplus(self, params: Floats, units: Units) -> Floats:
        return self.family.surplus(self.term, units, np.dot(self.design(units), params))

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        raised = units.at_cost(units.cost + extra)
        return self.design(units).T * self.family.multiplier(self.term, raised)

    def _like_a_shift(self, units: Units, lever: Floats) -> Floats | None:
        """The b, if any, that does just what a rise in cost of `lever` does."""
        speed = self.family.multiplier(self.term, units) / self.family.exposure(units.scale)
        return coordinates_in(self.design(units), lever / speed) if speed.all() else None

    def absorbed(self, units: Units, lever: Floats) -> int | None:
        if (found := self._like_a_shift(units, lever)) is None:
            return None
        return int(np.argmax(np.abs(found * self.design(units)).max(axis=0)))

    def in_frame(self, units: Units, priced: Units, lever: Floats, exact: bool) -> RuleClass:
        multiplier = self.family.multiplier(self.term, units)
        columns = self.design(units).T * multiplier
        if len(columns) < 2:
            return self
        metric = tempered(multiplier, self.family.noise(priced))
        free = apart = np.eye(len(columns))
        if (found := self._like_a_shift(units, lever)) is not None:
            # Leave that direction to the shift, and measure the others apart from it.
            overlap = columns @ (found @ columns * metric**2)
            free = np.delete(free, self.absorbed(units, lever) or 0, axis=1)
            apart = free - np.outer(found, overlap @ free / (overlap @ found))
        frame = Frame.of(apart.T @ columns, metric, compass(self.family, priced))
        # A quota's shift has either sign, so it can stand for a parameter. A ceiling's cannot.
        basis = (free if exact else apart) @ frame.basis
        to_point = frame.columns @ (columns * frame.metric**2).T
        radius = _radius(multiplier * metric)
        return _FramedRule(self.family, self.term, self.with_cost, basis, to_point, radius)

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
            per_unit = self.family.exposure(one.scale) / self.family.multiplier(self.term, one)
            precision = (1 / reliability[row] - 1) * per_unit[0]
        return scaled(self.cost_less_mean(prior.coef, units, extra), precision)

    def region(self, units: Units) -> Bounds:
        half = LinearSearch(self, units, None).extent
        return -half, half

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return [LinearSearch(self, units, None).start(guide, extra)]

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        return LinearSearch(self, units, bounds).maximise


@dataclass(frozen=True, eq=False)
class _FramedRule(LinearRule):
    """A linear class whose points are steps in a frame: b is `basis @ point`."""

    basis: Floats
    to_point: Floats
    radius: float

    def params_at(self, point: Floats) -> Floats:
        return self.basis @ point

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        return self.basis.T @ super().jacobian(point, units, extra, thresholds)

    def absorbed(self, units: Units, lever: Floats) -> None:
        return None

    def region(self, units: Units) -> Bounds:
        half = np.full(self.basis.shape[1], self.radius)
        return -half, half

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        return [self.to_point @ start for start in super().starts(units, guide, extra)]


def _radius(speed: Floats) -> float:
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


def scaled(params: Floats, factor: float) -> Floats:
    """The product, in which zero times infinity is zero."""
    return np.multiply(params, factor, out=np.zeros_like(params), where=params != 0)


class LinearSearch:
    """The search of a linear class, in coordinates that are measured in standard errors."""

    def __init__(self, rule: LinearRule, units: Units, bounds: Bounds | None) -> None:
        self.rule, self.units, self.bounds = rule, units, bounds
        self.base, self.noise = rule.family.break_even(units), rule.family.noise(units)
        self.design = rule.design(units)
        self.multiplier = rule.family.multiplier(rule.term, units)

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
        return frame, _radius(self.multiplier * metric)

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

    def maximise(self, terms: Terms, guide: Guide) -> Optimum:
        """The best b."""
        if not self.design.size:
            return Optimum(np.zeros(0), total(terms, self.base))
        if self.design.shape[1] == 1:
            return self._maximise_one(terms, 0.0 if terms.stepped else self.start(guide)[0])
        starts = [self.start(guide)]
        frame, radius = self.ball
        steps = [frame.project(self.multiplier * (self.design @ start)) for start in starts]
        far = float(np.linalg.norm(steps[0]))
        found = [Ball(self.base, frame.columns, max(radius, 1.01 * far)).maximise(terms, steps)]
        if far > radius:  # a plug-in with almost no variance is a poor guide to the rest
            near = [steps[0] / far, np.zeros(len(steps[0]))]
            found.insert(0, Ball(self.base, frame.columns, radius).maximise(terms, near))
        best = best_of(found)
        best = Optimum(frame.basis @ best.point, best.value, best.on_edge or best is not found[0])
        if self.bounds is None:
            return best
        inside = not np.any((best.point < self.bounds[0]) | (best.point > self.bounds[1]))
        bounded = self.rule.surface(self.units, self.bounds).maximise(terms, [*starts, best.point])
        return best_of([best, bounded]) if inside else bounded

    def _maximise_one(self, terms: Terms, plugin: float) -> Optimum:
        direction, step = self.line
        lo, hi = (-np.inf, np.inf) if terms.stepped else (-REACH, REACH)
        start = plugin / step
        least, most = (np.nan, np.nan) if self.bounds is None else np.ravel(self.bounds) / step
        if not np.isnan(least):
            lo, hi = least, max(hi, least + REACH) if np.isnan(most) else most
        elif not np.isnan(most):
            lo, hi = min(lo, most - REACH), most
        if lo == hi:
            return Optimum(np.array([lo * step]), total(terms, self.base + lo * direction), True)
        inside = start if lo <= start <= hi else None
        best = maximise_line(terms, self.base, direction, lo, hi, inside)
        if inside is None and not (start < least or start > most):  # the region holds the plug-in
            ends = (hi, start) if start > hi else (start, lo)
            beyond = maximise_line(terms, self.base, direction, *ends, start)
            best = best_of([best, beyond._replace(on_edge=True)])
        return best._replace(point=np.fmin(np.fmax(best.point, least), most) * step)

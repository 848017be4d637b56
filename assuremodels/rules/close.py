"""`close`: the Bayes rules of the parametric CLOSE-GAUSS priors, (3.4) to (3.6).

The prior's mean is linear in sigma and its variance is a power of sigma, so the threshold is K +
sigma^power (x'b + c sigma). At a fixed power the class is linear, which the search exploits.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.data.syntax import operand
from assuremodels.families import Family, Summand
from assuremodels.priors import ParametricClosePrior
from assuremodels.rules.base import Bounds, Extra, Guide, RuleClass, Search, compass, surface_of
from assuremodels.rules.linear import REACH, ShrinkRule, coordinates_in, index_text, scaled, target
from assuremodels.search import Ball, Frame, Optimum, tempered

_POWERS = (-2.0, 4.0)  # the range of the power, which holds every plug-in rule's
_SEARCHED_POWERS = (0.0, 1.0, 2.0, 3.0)  # the fixed powers at which b and c are searched first
_SHARE = 0.4  # the share of a linear class's search effort that is spent at each fixed power
_FREED = 3  # how many of the best of those optima are then improved with the power free
_START_POWERS = (0.0, 2.0)  # the powers of `cutoff` and `shrink`, tried beside the plug-in's
# Those tried under a limit. At power 0 its shadow price would cancel the intercept.
_SHIFTED_POWERS = (0.5, 2.0)


@dataclass(frozen=True, eq=False)
class CloseRule(RuleClass):
    """Thresholds K + sigma^power (x'b + c sigma), with the parameters (b, c, power)."""

    linear: ShrinkRule  # the class that supplies the columns of x'b
    # A typical sigma. The search measures sigma against it, so that b need not change with the
    # power.
    reference: float = 1.0

    name, prior, families = "close", ParametricClosePrior, ParametricClosePrior.families
    has_plugin, screen = True, False

    @classmethod
    def build(cls, family: Family, units: Units, **options: Any) -> "CloseRule":
        """The class for these units, whose x'b has the columns that `shrink` would have.

        Its thresholds are K + sigma^power (x'b + c sigma), for the cost K. The columns are the
        covariates, and the cost unless they span it.
        """
        return cls(family, ShrinkRule.build(family, units))

    def for_costs(self, units: Units) -> "CloseRule":
        """The class rebuilt for other costs, which decide whether the cost is a column of x'b."""
        return replace(self, linear=self.linear.for_costs(units))

    def _design(self, units: Units) -> Floats:
        """The columns that (b, c) multiplies: those of x'b, and then sigma.

        The thresholds are the cost plus sigma^power (x'b + c sigma), so at a fixed power they are
        linear in these columns.
        """
        return np.column_stack([self.linear.design(units), units.scale])

    def param_names(self, labels: Labels) -> list[str]:
        """The labels of b, c and the power. One that a covariate already has gets a suffix.

        They head the rows of the table of coefficients, for the threshold K + sigma^power (x'b + c
        sigma).
        """
        names = self.linear.param_names(labels)
        added = [(labels.scale, "c"), ("power", "of sigma")]
        return names + [f"{name} ({role})" if name in names else name for name, role in added]

    def describe(self, params: Floats, labels: Labels) -> str:
        """The threshold K + (x'b + c * se) * se^power as text, with its fitted numbers."""
        scale = operand(labels.scale)
        index = index_text(params[:-1], [*self.linear.param_names(labels), scale])
        index = f"(x'b + c * {scale})" if index == "x'b" else index
        return f"{labels.cost} + {index} * {scale}^{params[-1]:.4g}"

    def role(self, labels: Labels) -> str:
        """The heading for the coefficients, which multiply the standard error's fitted power."""
        return f"Slope on {operand(labels.scale)}^power"

    def thresholds(self, params: Floats, units: Units, extra: Extra = 0.0) -> Floats:
        """K + `extra` + sigma^power (x'b + c sigma), for `params` = (b, c, power).

        These are the units' thresholds for selection. K is the cost, and `extra` is the rise in it
        by which a limit on selection is enforced.
        """
        index = np.dot(self.linear.design(units), params[:-2]) + params[-2] * units.scale
        return units.cost + extra + units.scale ** params[-1] * index

    def surplus(self, params: Floats, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold, which moves one for one.

        Under a limit on selection, units are ranked by it.
        """
        return units.y - self.thresholds(params, units)

    def params_at(self, point: Floats) -> Floats:
        """(b, c, power) at a point of the search, which measures sigma against `reference`.

        The threshold is K + sigma^power (x'b + c sigma). The search divides sigma by a typical
        value, so that b and c need not change scale with the power, and this undoes that.
        """
        return np.append(point[:-1] / self.reference ** point[-1], point[-1])

    def jacobian(self, point: Floats, units: Units, extra: Extra, thresholds: Floats) -> Floats:
        """The exact derivatives of the `thresholds` at a point, as (b, c, power) by units.

        The search needs them for the gradient of estimated welfare. The threshold is K +
        sigma^power (x'b + c sigma), with sigma measured against a typical value.
        """
        logs = np.log(units.scale / self.reference)
        by_power = (thresholds - units.cost - extra) * logs
        return np.vstack([self._design(units).T * np.exp(point[-1] * logs), by_power])

    def estimable(self, count: int) -> Bools:
        """Which parameters get standard errors: b and c, but not the power, which is last."""
        return np.arange(count) < count - 1

    def prepared(self, units: Units, bounds: Bounds | None) -> "CloseRule":
        """The class with the median sigma as its `reference`, unless b or c has bounds.

        Measuring sigma against a typical value lets the search change the power without rescaling
        b.
        """
        if bounds is not None and not np.isnan(np.array(bounds)[:, :-1]).all():
            return self  # bounds on b and c hold only where the point is the parameters
        return replace(self, reference=float(np.median(units.scale)))

    def plugin_params(self, prior: Any, units: Units, extra: Extra = 0.0) -> Floats:
        """The (b, c, power) of the Bayes rule of a parametric CLOSE `prior`.

        That rule's threshold is K + sigma^2 (K - mean) / variance, with the mean x'coef + slope
        sigma of (3.5) and the variance exp(log_variance) sigma^exponent of (3.6).
        """
        linear = np.append(self.linear.cost_less_mean(prior.coef, units, extra), -prior.slope)
        return np.append(scaled(linear, np.exp(-prior.log_variance)), 2 - prior.exponent)

    def region(self, units: Units) -> Bounds:
        """The box searched, which bounds only the power and fixes what is not identified.

        The parameters are those of the threshold K + sigma^power (x'b + c sigma). c is held at 0 if
        x already spans sigma, and the power at 2 if all standard errors are equal.
        """
        half = np.full(self.linear.design(units).shape[1] + 1, np.inf)
        if coordinates_in(self.linear.design(units), units.scale) is not None:
            half[-1] = 0.0
        lo, hi = _POWERS if np.ptp(units.scale) > 0 else (2.0, 2.0)
        return np.append(-half, lo), np.append(half, hi)

    def _frame(self, units: Units, power: float) -> Frame:
        """Orthonormal coordinates for b and c at a fixed `power`, where the class is linear.

        The threshold is K + sigma^power (x'b + c sigma). In these coordinates a step in any
        direction moves the thresholds about equally, whatever the covariates' coding, which the
        search needs.
        """
        design = self._design(units).T * (self.region(units)[1][:-1, None] > 0)
        multiplier = (units.scale / self.reference) ** power
        metric = tempered(multiplier, units.scale)
        return Frame.of(design * multiplier, metric, compass(self.family, units))

    def _start(self, frame: Frame, change: Floats, power: float) -> Floats:
        """The point at this `power` whose thresholds are nearest to the cost plus `change`.

        It turns a prior's Bayes rule, whose thresholds are the cost plus `change`, into a starting
        point (b, c, power) for the search. `frame` holds the coordinates of b and c at that power.
        """
        return np.append(frame.basis @ frame.project(change), power)

    def starts(self, units: Units, guide: Guide, extra: Extra = 0.0) -> list[Floats]:
        """Starting points: the guiding prior's Bayes rule, and its projections at other powers.

        `guide()` fits a parametric CLOSE prior, whose rule at the cost plus `extra` should be near
        the best. Other powers of sigma are tried since estimated welfare can have several peaks.
        """
        prior: Any = guide()
        change = target(self, units, guide, extra)
        powers = 2 - prior.exponent, *(_SHIFTED_POWERS if np.any(extra) else _START_POWERS)
        return [self._start(self._frame(units, power), change, power) for power in powers]

    def search(self, units: Units, bounds: Bounds | None) -> Search:
        """A search in two stages: over b and c at several fixed powers, then over all parameters.

        It maximises estimated welfare over the thresholds K + sigma^power (x'b + c sigma), which
        are linear at a fixed power. The second stage starts from the best optima of the first, and
        from the Bayes rule of a fitted prior, the *guide*. With `bounds`, the general search is
        used instead.
        """
        if bounds is not None:
            return super().search(units, bounds)
        surface = surface_of(self, units, None)
        powers = np.unique(np.clip(_SEARCHED_POWERS, surface.lo[-1], surface.hi[-1]))
        frames = {power: self._frame(units, power) for power in powers}

        def maximise(summand: Summand, guide: Guide) -> Optimum:
            """The best point for `summand`: explore each fixed power, then climb from the best.

            `summand` has each unit's estimated payoff as a function of its threshold, and `guide()`
            fits the prior whose Bayes rule is the start. A point is (b, c, power).
            """
            prior: Any = guide()
            change, own, peaks = target(self, units, guide, 0.0), 2 - prior.exponent, []
            for power, frame in frames.items():
                ball, live = Ball(units.cost, frame.columns, 2 * REACH, share=_SHARE).live(summand)
                point, value, on_edge = ball.explore(live, [frame.project(change)])[0]
                peaks.append(Optimum(np.append(frame.basis @ point, power), value, on_edge))
            peaks.sort(key=lambda peak: -peak.value)
            plugin = self._start(self._frame(units, own), change, own)
            return surface.polish(summand, [plugin, *(peak.point for peak in peaks[:_FREED])])

        return maximise

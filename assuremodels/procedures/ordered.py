"""A constrained search whose answer is the same, to the last digit, in any order of the rows."""

from functools import cached_property

import numpy as np

from assuremodels.procedures.base import Choice
from assuremodels.procedures.tuned import Tuned
from assuremodels.units import Floats, Ints


class TunedInOrder(Tuned):
    """Under a limit the objective has corners, at which rounding can send a search either way."""

    @cached_property
    def _sorted(self) -> tuple[Ints, Tuned]:
        units = self.problem.units
        by_estimate = np.argsort(units.y, kind="stable")
        order = by_estimate[units.take(by_estimate).known_order()]
        problem = self.problem.on(units.take(order))
        return order, Tuned(problem, self.rule, self.method, self.bandwidth, self.bounds)

    def choose_limited(self, weights: Floats | None) -> Choice:
        if self.rule.cross_fitted:  # its members' predictions are held in the rows' own order
            return super().choose_limited(weights)
        order, tuned = self._sorted
        return tuned.choose_limited(None if weights is None else weights[order])

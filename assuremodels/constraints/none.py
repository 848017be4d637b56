"""No constraint: every selection meets it."""

from typing import ClassVar

import numpy as np

from assuremodels.constraints.base import Allocation, Constraint
from assuremodels.data import Bools, Floats, Labels


class Unconstrained(Constraint):
    name, restricts, chance = "", False, 1.0
    options: ClassVar = {}

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        return True

    def allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        zeros = np.zeros(len(surplus))
        return Allocation(0.0, self.family.sign * surplus > 0, zeros, zeros)

    def describe(self, selected: Bools, labels: Labels) -> str:
        return ""

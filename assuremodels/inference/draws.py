"""The sample weights on which every rule of a comparison is refitted."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.procedures import Problem

# The weight of a unit that is left out. It is not zero, so that a category which falls wholly in
# one half still has a coefficient.
LEFT_OUT = 1e-3


@dataclass(frozen=True, eq=False)
class Draws:
    """Random splits of the units, or of their clusters, into two halves.

    A half with weights of 2 varies as much as a bootstrap sample does, and it leaves as many units
    untouched, on which the refit can be scored.
    """

    groups: Ints
    seed: int
    pairs: int

    @classmethod
    def of(cls, problem: Problem, seed: int, refits: int) -> "Draws":
        """At least `refits` halves of its units."""
        return cls(problem.groups(), seed, -(-refits // 2))

    def same_as(self, other: "Draws") -> bool:
        """Whether the two give the same halves."""
        alike = (self.seed, self.pairs) == (other.seed, other.pairs)
        return alike and np.array_equal(self.groups, other.groups)

    def sides(self, pair: int) -> Floats:
        """1 for the units in a pair's first half, and -1 for those in its second."""
        count = int(self.groups.max()) + 1
        order = np.random.default_rng([self.seed, pair]).permutation(count)
        return np.where(order < count // 2, 1.0, -1.0)[self.groups]


def weights_of(sides: Floats) -> Floats:
    """The sample weights of the half where `sides` is positive."""
    return np.where(sides > 0, 2.0, LEFT_OUT)

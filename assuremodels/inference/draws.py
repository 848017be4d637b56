"""The sample weights on which every rule of a comparison is refitted."""

from dataclasses import dataclass

import numpy as np

from assuremodels._tools.folds import FOLDS, LEFT_OUT, assign_folds
from assuremodels.data import Floats, Ints
from assuremodels.procedures import Problem

# By default, the pairs of halves after which refitting may stop. The first falls to `_FEWEST` by
# 100,000 units, where a refit is slow and the correction is least.
_STAGES, _FEWEST, _FALLS_FROM = (12, 18, 28, 50, 100), 6, 5000
_TENFOLD_TO, _FEWEST_FOLDS = 1000, 4  # groups, and folds


@dataclass(frozen=True, eq=False)
class Draws:
    """Random splits of the units, or of their clusters, into two halves.

    A half with weights of 2 varies as much as a bootstrap sample does, and it leaves as many units
    untouched, on which the refit can be scored.
    """

    groups: Ints
    seed: int
    stages: tuple[int, ...]  # the numbers of pairs at which refitting may stop

    @classmethod
    def of(cls, problem: Problem, seed: int, refits: int | None) -> "Draws":
        """At least `refits` halves of its units or, by default, as many as prove to be needed."""
        if refits is not None:
            return cls(problem.groups(), seed, (-(-refits // 2),))
        first = 2 * round(_STAGES[0] / 2 * min(_FALLS_FROM / len(problem.units), 1) ** 0.18)
        return cls(problem.groups(), seed, tuple(sorted({max(first, _FEWEST), *_STAGES})))

    def same_as(self, other: "Draws") -> bool:
        """Whether the two give the same halves."""
        alike = (self.seed, self.stages) == (other.seed, other.stages)
        return alike and np.array_equal(self.groups, other.groups)

    def folds(self) -> Ints:
        """Each unit's fold. With many groups, a rule that misses a quarter of them is as good."""
        wanted = FOLDS * min(_TENFOLD_TO / (self.groups.max() + 1), 1) ** 0.25
        return assign_folds(self.groups, self.seed, max(2 * round(wanted / 2), _FEWEST_FOLDS))

    def sides(self, pair: int) -> Floats:
        """1 for the units in a pair's first half, and -1 for those in its second."""
        count = int(self.groups.max()) + 1
        order = np.random.default_rng([self.seed, pair]).permutation(count)
        return np.where(order < count // 2, 1.0, -1.0)[self.groups]


def weights_of(sides: Floats) -> Floats:
    """The sample weights of the half where `sides` is positive."""
    return np.where(sides > 0, 2.0, LEFT_OUT)

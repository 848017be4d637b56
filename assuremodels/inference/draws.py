"""The sample weights on which every rule of a comparison is refitted."""

from dataclasses import dataclass

import numpy as np

from assuremodels._tools.folds import LEFT_OUT
from assuremodels.data import Floats, Ints
from assuremodels.procedures import Problem

# By default, the pairs of halves behind the coefficients' errors. They fall to `_FEWEST` by 100,000
# units, where a refit is slow. Welfare needs only a quarter of them.
_PAIRS, _FEWEST, _FALLS_FROM = 12, 6, 5000


@dataclass(frozen=True, eq=False)
class Draws:
    """Random splits of the units, or of their clusters, into two halves.

    A half with weights of 2 varies as much as a bootstrap sample does, and it leaves as many units
    untouched, on which the refit can be scored.
    """

    groups: Ints
    seed: int
    pairs: int
    scored: int  # the first so many serve welfare

    @classmethod
    def of(cls, problem: Problem, seed: int, refits: int | None) -> "Draws":
        """At least `refits` halves of its units, if that is given."""
        if refits is not None:
            return cls(problem.groups(), seed, pairs := -(-refits // 2), pairs)
        pairs = 2 * round(_PAIRS / 2 * min(_FALLS_FROM / len(problem.units), 1) ** 0.18)
        return cls(problem.groups(), seed, max(pairs, _FEWEST), max(pairs // 4, 2))

    def sides(self, pair: int) -> Floats:
        """1 for the units in a pair's first half, and -1 for those in its second."""
        count = int(self.groups.max()) + 1
        order = np.random.default_rng([self.seed, pair]).permutation(count)
        return np.where(order < count // 2, 1.0, -1.0)[self.groups]


def weights_of(sides: Floats) -> Floats:
    """The sample weights of the half where `sides` is positive."""
    return np.where(sides > 0, 2.0, LEFT_OUT)

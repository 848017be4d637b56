"""One form for every welfare summand, so that one search serves all families."""

from typing import NamedTuple

import numpy as np

from assuremodels.compiled import compiled
from assuremodels.families.kernels import NORMAL, STEP, kernel
from assuremodels.units import Floats, Ints

BLOCK = 256  # units evaluated at a time: their scratch arrays stay in the fastest cache


class Terms(NamedTuple):
    """A unit's summand at threshold d, as the sum over rows of rise F(u) + bump F'(u).

    Here u = sharpness (location - d), and F is the row's kernel. `kinds` has one entry a row;
    the other arrays are rows by units.
    """

    kinds: Ints
    location: Floats
    sharpness: Floats
    rise: Floats
    bump: Floats

    @classmethod
    def row(
        cls, kind: int, location: Floats, sharpness: Floats, rise: Floats, bump: Floats
    ) -> "Terms":
        """A single term for each unit."""
        arrays = (np.array(a, dtype=float, ndmin=2) for a in (location, sharpness, rise, bump))
        return cls(np.array([kind], dtype=np.intp), *arrays)

    def plus(self, other: "Terms") -> "Terms":
        """The sum of two summands."""
        return Terms(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def times(self, factor: Floats | float) -> "Terms":
        """Each unit's summand multiplied by its factor."""
        return self._replace(rise=self.rise * factor, bump=self.bump * factor)

    def sharpened(self, factor: Floats | float) -> "Terms":
        """The same with the bandwidth divided by `factor`; steps become normal kernels."""
        kinds = np.where(self.kinds == STEP, NORMAL, self.kinds)
        return Terms(kinds, self.location, self.sharpness * factor, self.rise, self.bump * factor)

    @property
    def stepped(self) -> bool:
        """Whether the summands are step functions of the threshold."""
        return bool(self.kinds[0] == STEP)

    def at(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """Each unit's summand, and its derivative in the threshold."""
        return _evaluate(*self, np.array(thresholds, dtype=float))


@compiled
def add_block(
    kinds: Ints,
    location: Floats,
    sharpness: Floats,
    rise: Floats,
    bump: Floats,
    start: int,
    thresholds: Floats,
    value: Floats,
    derivative: Floats,
    scratch: Floats,
) -> None:
    """Write the summands and derivatives of the units from `start`, one for each threshold."""
    count = len(thresholds)
    u, level, slope, bend = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(count):
        value[i], derivative[i] = 0.0, 0.0
    for row in range(len(kinds)):
        centre, sharp = location[row, start:], sharpness[row, start:]
        a, b = rise[row, start:], bump[row, start:]
        for i in range(count):
            u[i] = sharp[i] * (centre[i] - thresholds[i])
        kernel(kinds[row], u, level, slope, bend, count)
        for i in range(count):
            value[i] += a[i] * level[i] + b[i] * slope[i]
        for i in range(count):
            derivative[i] -= sharp[i] * (a[i] * slope[i] + b[i] * bend[i])


@compiled
def _evaluate(
    kinds: Ints, location: Floats, sharpness: Floats, rise: Floats, bump: Floats, thresholds: Floats
) -> tuple[Floats, Floats]:
    n = len(thresholds)
    value, derivative, scratch = np.empty(n), np.empty(n), np.empty((4, BLOCK))
    for start in range(0, n, BLOCK):
        block = thresholds[start : start + BLOCK]
        add_block(
            kinds, location, sharpness, rise, bump, start, block,
            value[start:], derivative[start:], scratch,
        )  # fmt: skip
    return value, derivative

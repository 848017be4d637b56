"""One form for every welfare summand, so that one search serves all families."""

from typing import Any, NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled
from assuremodels.data import Floats, Ints
from assuremodels.families.kernels import BLOCK, NORMAL, SINC, STEP, any_of, enough, kernel

_WORTH_DROPPING = 0.75  # the share of columns left


def tiled(values: Any, size: int) -> Any:
    """One value for each unit, repeated for each view. A single value serves as it is."""
    if not isinstance(values, np.ndarray) or values.shape[-1:] in ((), (size,)):
        return values
    return np.tile(values, size // values.shape[-1])


class Summand(NamedTuple):
    """Each unit's summand: a sum of terms rise F(u) + bump F'(u), at u = sharpness (location - d).

    The arrays have a row for each term, whose kernel F is in `kinds`, and a column for each view of
    each unit (see `Family.views`), at which the rule gives the threshold d.
    """

    kinds: Ints
    location: Floats
    sharpness: Floats
    rise: Floats
    bump: Floats

    @classmethod
    def single(
        cls, kind: int, location: Floats, sharpness: Floats, rise: Floats, bump: Floats
    ) -> "Summand":
        """A single term for each unit."""
        if kind not in (SINC, NORMAL, STEP):
            raise ValueError("A summand names a kernel that does not exist.")
        arrays = (np.array(a, float).reshape(1, -1) for a in (location, sharpness, rise, bump))
        return cls(np.array([kind], dtype=np.intp), *arrays)

    def plus(self, *others: "Summand") -> "Summand":
        """The sum of several summands."""
        size = max(each.rise.shape[1] for each in (self, *others))
        fields = zip(*(each.over(size) for each in (self, *others)), strict=True)
        return Summand(*map(np.concatenate, fields))

    def over(self, size: int) -> "Summand":
        """The same summand with `size` columns, of which the added views count for nothing."""
        if not (added := size - self.rise.shape[1]):
            return self
        heights = (np.pad(height, ((0, 0), (0, added))) for height in self[3:])
        return Summand(self.kinds, *(tiled(values, size) for values in self[1:3]), *heights)

    def times(self, factor: Floats | float) -> "Summand":
        """Each unit's summand multiplied by its factor."""
        factor = tiled(factor, self.rise.shape[1])
        return self._replace(rise=self.rise * factor, bump=self.bump * factor)

    def sharpened(self, factor: Floats | float) -> "Summand":
        """The same with the bandwidth divided by `factor`; steps become normal kernels."""
        kinds = np.where(self.kinds == STEP, NORMAL, self.kinds)
        factor = tiled(factor, self.rise.shape[1])
        return Summand(kinds, self.location, self.sharpness * factor, self.rise, self.bump * factor)

    def live(self) -> tuple["Summand", Ints | None]:
        """Without the columns that count for nothing, if they are many, and the columns left."""
        if (count := self.rise.shape[1]) < BLOCK or np.all(self.rise[0, :: count // BLOCK]):
            return self, None
        kept = np.flatnonzero(self.rise.any(axis=0) | self.bump.any(axis=0))
        return (self.take(kept), kept) if 0 < len(kept) < _WORTH_DROPPING * count else (self, None)

    def take(self, columns: Ints) -> "Summand":
        """Some of the columns."""
        return Summand(self.kinds, *(values.take(columns, axis=1) for values in self[1:]))

    @property
    def stepped(self) -> bool:
        """Whether the summands are step functions of the threshold."""
        return bool(self.kinds[0] == STEP)

    def at(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """Each column's value, and its derivative in the threshold."""
        return _evaluate(self, np.require(tiled(thresholds, self.rise.shape[1]), float, ["C", "W"]))

    def by_unit(self, thresholds: Floats, count: int) -> Floats:
        """The summand of each of the `count` units."""
        values = self.at(thresholds)[0]
        return values if len(values) == count else values.reshape(-1, count).sum(axis=0)


@compiled
def add_block(
    summand: Summand, start: int, thresholds: Floats, value: Floats, change: Floats, scratch: Floats
) -> None:
    """Write the summands and derivatives of the units from `start`, one for each threshold."""
    (kinds, location, sharpness, rise, bump), count = summand, len(thresholds)
    u, level, slope, bend = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(count):
        value[i], change[i] = 0.0, 0.0
    for row in range(len(kinds)):
        centre, sharp = location[row, start:], sharpness[row, start:]
        a, b = rise[row, start:], bump[row, start:]
        if not (any_of(a, count) or any_of(b, count)):
            continue
        for i in range(count):
            u[i] = sharp[i] * (centre[i] - thresholds[i])
        kernel(enough(kinds[row], a, count), scratch.ctypes, count)
        for i in range(count):
            value[i] += a[i] * level[i] + b[i] * slope[i]
        for i in range(count):
            change[i] -= sharp[i] * (a[i] * slope[i] + b[i] * bend[i])


@compiled
def _evaluate(summand: Summand, thresholds: Floats) -> tuple[Floats, Floats]:
    n = len(thresholds)
    value, derivative, scratch = np.empty(n), np.empty(n), np.empty((4, BLOCK))
    for start in range(0, n, BLOCK):
        block = thresholds[start : start + BLOCK]
        add_block(summand, start, block, value[start:], derivative[start:], scratch)
    return value, derivative

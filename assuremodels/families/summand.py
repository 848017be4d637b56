"""One form for every estimate of a unit's payoff, so that one search serves all families.

A *summand* is a unit's term in estimated welfare, (2.5) for normal estimates or (4.1) for Poisson
counts, as a function of the unit's threshold.
"""

from typing import Any, NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled
from assuremodels.data import Floats, Ints
from assuremodels.families.kernels import BLOCK, NORMAL, SINC, STEP, any_of, enough, kernel

# Dropping zero columns copies the rest, which pays only if less than this share of them is left.
_WORTH_DROPPING = 0.75


def tiled(values: Any, size: int) -> Any:
    """Per-unit `values`, repeated end to end to fill `size` columns: once for each view.

    A *view* is a copy of the units, such as one with a row left out, at which some families'
    estimates of welfare also evaluate the rule. This lines up a value for each unit with those
    copies. A scalar, or an array that is long enough, is returned as it is.
    """
    if not isinstance(values, np.ndarray) or values.shape[-1:] in ((), (size,)):
        return values
    return np.tile(values, size // values.shape[-1])


class Summand(NamedTuple):
    """Each unit's estimated payoff, as a function of its threshold d.

    It is a sum of terms rise F(u) + bump F'(u), at u = sharpness (location - d). In (2.5),
    `location` is Y, `sharpness` is 1 / (sigma h), `rise` is Y - K, and `bump`, the coefficient of
    Stein's correction, is -sigma / h.

    The arrays have a row for each term, whose smoothed indicator F is named in `kinds`. They have a
    column for each unit or, where a family has several views (see `Family.views`), for each view of
    each unit.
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
        """A summand of one term, with the kernel `kind`, from copies of the arrays.

        Families build each unit's estimated payoff with this. At the threshold d it is rise F(u) +
        bump F'(u), where u = sharpness (location - d) and F is the smoothed indicator `kind`.
        Arrays with several *views* (copies of the units) are flattened, one view after another.
        """
        if kind not in (SINC, NORMAL, STEP):
            raise ValueError("A summand names a kernel that does not exist.")
        arrays = (np.array(a, float).reshape(1, -1) for a in (location, sharpness, rise, bump))
        return cls(np.array([kind], dtype=np.intp), *arrays)

    def plus(self, *others: "Summand") -> "Summand":
        """The sum of this summand and `others`, made by stacking their terms.

        A summand is each unit's estimated payoff as a function of its threshold. This builds one
        that needs several kernels or jumps.
        """
        size = max(each.rise.shape[1] for each in (self, *others))
        fields = zip(*(each.over(size) for each in (self, *others)), strict=True)
        return Summand(*map(np.concatenate, fields))

    def over(self, size: int) -> "Summand":
        """This summand widened to `size` columns, by adding views whose terms are zero.

        A summand is each unit's estimated payoff, and a *view* is a further copy of the units at
        which the rule is evaluated. It can then be added to a summand that has those views.
        """
        if not (added := size - self.rise.shape[1]):
            return self
        heights = (np.pad(height, ((0, 0), (0, added))) for height in self[3:])
        return Summand(self.kinds, *(tiled(values, size) for values in self[1:3]), *heights)

    def times(self, factor: Floats | float) -> "Summand":
        """Each unit's summand multiplied by its `factor`, such as its weight in welfare."""
        factor = tiled(factor, self.rise.shape[1])
        return self._replace(rise=self.rise * factor, bump=self.bump * factor)

    def sharpened(self, factor: Floats | float) -> "Summand":
        """This summand with its bandwidth divided by `factor`.

        A summand is each unit's estimated payoff, and the bandwidth h is the width over which it
        smooths the decision. This changes the smoothing without rebuilding it from the data.
        Stein's correction is proportional to 1 / h, so it is scaled too. Step functions have no
        bandwidth, and become normal distribution functions.
        """
        kinds = np.where(self.kinds == STEP, NORMAL, self.kinds)
        factor = tiled(factor, self.rise.shape[1])
        return Summand(kinds, self.location, self.sharpness * factor, self.rise, self.bump * factor)

    def live(self) -> tuple["Summand", Ints | None]:
        """This summand without its columns of zeros, and the positions of the columns kept.

        A column is one unit's estimated payoff, which is zero if, say, the unit has no weight in a
        refit. A search then evaluates fewer columns. If too few are zero to repay the copy, the
        summand is returned whole, with None. A sample of the columns settles that quickly in the
        usual case.
        """
        if (count := self.rise.shape[1]) < BLOCK or np.all(self.rise[0, :: count // BLOCK]):
            return self, None
        kept = np.flatnonzero(self.rise.any(axis=0) | self.bump.any(axis=0))
        return (self.take(kept), kept) if 0 < len(kept) < _WORTH_DROPPING * count else (self, None)

    def take(self, columns: Ints) -> "Summand":
        """The summand of the units, or views, at the positions `columns`.

        A *view* is a further copy of the units at which the rule is evaluated.
        """
        return Summand(self.kinds, *(values.take(columns, axis=1) for values in self[1:]))

    @property
    def stepped(self) -> bool:
        """Whether the summands are step functions of the threshold.

        The summands are the units' estimated payoffs. Steps have no useful derivative, so they need
        a different search.
        """
        return bool(self.kinds[0] == STEP)

    def at(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """Each column's value at its threshold, and its derivative in that threshold.

        A column's value is the estimated payoff of one unit, or of one copy of it. Their sum is
        what a search maximises.
        """
        return _evaluate(self, np.require(tiled(thresholds, self.rise.shape[1]), float, ["C", "W"]))

    def by_unit(self, thresholds: Floats, count: int) -> Floats:
        """The value at `thresholds` for each of `count` units, summed over the unit's views.

        This is each unit's term in estimated welfare. Its *views* are the copies of it, such as
        with a row left out, at which the rule is evaluated.
        """
        values = self.at(thresholds)[0]
        return values if len(values) == count else values.reshape(-1, count).sum(axis=0)


@compiled
def add_block(
    summand: Summand, start: int, thresholds: Floats, value: Floats, change: Floats, scratch: Floats
) -> None:
    """Evaluate one block of a summand's columns, from column `start`, at their `thresholds`.

    This is the inner loop of estimating welfare: a column is one unit's estimated payoff, a sum of
    terms rise F(u) + bump F'(u) in a smoothed indicator F. The sums over terms overwrite the first
    entries of `value`, and their derivatives with respect to the threshold those of `change`. There
    are at most `BLOCK` thresholds. `scratch` is four rows of that length, for u, F(u), F'(u) and
    F''(u).
    """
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
    """Every column's value and derivative at `thresholds`, in blocks that fit the cache.

    A column is one unit's estimated payoff as a function of its threshold. This is the compiled
    loop behind `Summand.at`.
    """
    n = len(thresholds)
    value, derivative, scratch = np.empty(n), np.empty(n), np.empty((4, BLOCK))
    for start in range(0, n, BLOCK):
        block = thresholds[start : start + BLOCK]
        add_block(summand, start, block, value[start:], derivative[start:], scratch)
    return value, derivative

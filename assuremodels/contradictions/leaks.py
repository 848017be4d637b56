"""Columns that were made from the estimate.

No column that is known apart from the noise can predict it, even one that equals the true mean. So
a column is made from the estimate if it leaves much less than the noise unexplained, if it gives
its own groups' means too exactly, or if it puts the estimates in order too exactly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from assuremodels.contradictions.allowances import OWN_IN_CLUSTER, SHARED, rounding_step
from assuremodels.contradictions.order import chance_of_order, in_order
from assuremodels.families import Family
from assuremodels.families.counts import Counts
from assuremodels.units import Bools, Floats, Ints, Units

_LEVEL = 1e-5  # for each test, divided among the columns; a column meets about 20 tests
_UNEXPLAINED = 0.5  # a fit that leaves less than this share of the noise's variance has found it
_ROWS, _ROWS_PER_COLUMN = 2_000, 3  # a fit uses this many rows, evenly spaced, and no more
_GROUPS = 50  # levels of a column whose means are compared with it
_ALIKE = 0.95  # the correlation of ranks from which a curve is fitted
_DEGREE = 4  # of that curve, in the column's normal scores
_STEEP = 2.0  # a t-statistic's density can be twice a normal's: |t|, or a rate's sqrt(events)
_SPAN = 1e-10  # singular values below this share of the largest add nothing to a basis
_RANGE = 1e30  # ratios are clipped here, so that their powers stay finite
_COPIED, _ROUND = 10, 4  # columns agree by chance only in fewer telling rows, and fewer decimals
_INVOLVED = 0.1  # a message names the columns with this share of the largest part in a fit


class Leak(NamedTuple):
    """The columns, by position, and what shows that they were made from the estimate."""

    columns: list[int]
    finding: str


@dataclass(frozen=True)
class _Estimates:
    """Estimates whose noise is `scale` times `size`, of which only `scale` is known beforehand."""

    value: Floats
    scale: Floats  # the standard error, or exposure^(-1/2)
    size: Floats  # 1, or the root of a count's estimated variance for each unit of exposure
    step: Floats  # the gap between the values that an estimate can take

    def take(self, rows: Ints | Bools | slice) -> "_Estimates":
        return _Estimates(*(values[rows] for values in vars(self).values()))


def _estimates(units: Units, family: Family, trust: float) -> _Estimates:
    value, ones = family.estimate(units), np.ones(len(units))
    if isinstance(family, Counts):
        size = np.sqrt(family.variance(value, ones))
        return _Estimates(value, units.scale**-0.5, trust * size, 1 / units.scale)
    return _Estimates(value, units.scale, trust * ones, rounding_step(value) * ones)


def is_copy(values: Floats, units: Units, family: Family) -> bool:
    """Whether a column is the observation or the estimate itself, and not by coincidence."""
    for y in (units.y, family.estimate(units.take(slice(1)))):
        if values[0] == y[0]:
            y = y if y is units.y else family.estimate(units)
            if np.array_equal(values, y) and np.ptp(y) > 0:
                return bool(np.sum(y != np.median(y)) >= _COPIED or np.any(y != y.round(_ROUND)))
    return False


def find_leak(units: Units, family: Family, columns: Sequence[Floats], trust: float) -> Leak | None:
    """The first leak among `columns`, if the noise is at least `trust` times what is stated."""
    some = np.arange(0, len(units), -(-len(units) // (_ROWS + _ROWS_PER_COLUMN * len(columns))))
    suspects = {j: v for j, v in enumerate(columns) if _is_suspect(v, units.scale, some)}
    if not suspects or np.ptp(family.estimate(units)) == 0:
        return None
    if units.cluster is None:
        return _search(units, family, suspects, some, trust)
    # As in `spread`: every unit is held to its own noise, and one of each cluster to all of it.
    shuffled = np.random.default_rng(0).permutation(some[units.take(some).known_order()])
    rows = shuffled[np.unique(units.cluster[shuffled], return_index=True)[1]]
    return _search(units, family, suspects, some, trust * OWN_IN_CLUSTER) or _search(
        units.take(rows),
        family,
        {j: v[rows] for j, v in suspects.items()},
        np.arange(len(rows)),
        trust,
    )


def _is_suspect(values: Floats, scale: Floats, some: Ints) -> bool:
    """Whether a column varies, and is no mere function of the scale, which every rule may use."""
    if values.min() == values.max():
        return False
    order = some[np.argsort(scale[some])]
    values, scale = values[order], scale[order]
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    follows = rises.any() != falls.any() and not np.any((rises | falls) & (np.diff(scale) == 0))
    return not follows


def _search(
    units: Units, family: Family, columns: dict[int, Floats], some: Ints, trust: float
) -> Leak | None:
    level = _LEVEL / len(columns)
    every = _estimates(units, family, trust)
    few = every.take(some)
    centres = [0.0, float(np.mean(every.value))] + [units.cost] * bool(units.cost.any())
    scores = [_score(few, _at(centre, some), folded) for centre, folded in _kinds(centres)]
    ranks = np.array([_standard(_ranks(score.value)) for score in scores])
    x = {j: _standard(values[some]) for j, values in columns.items()}
    for j, values in columns.items():
        if _explains(few, x[j][:, None], level) is not None:
            return Leak([j], "it predicts the estimate far better than the true mean could")
        if _group_chance(every, values, units.weight, some) < level:
            return Leak([j], "it is the average estimate of the rows that share its value")
        own = _ranks(values[some])
        alike = ranks @ _standard(own) / len(some)
        for kind, score, likeness in zip(_kinds(centres), scores, alike, strict=True):
            sign, density = np.sign(likeness), 1.0 if kind[0] is None else _STEEP
            chance = _curve_chance(score, own, density) if abs(likeness) > _ALIKE else 1.0
            if chance >= level and sign and in_order(sign * own, score.value):
                whole = _score(every, *kind)
                noise = whole.scale * whole.size
                chance = chance_of_order(sign * values, whole.value, noise, whole.step, density)
            if chance < level:
                what = "estimate" if kind[0] is None else "t-statistic"
                return Leak([j], f"it follows the {what}'s order more exactly than noise allows")
    parts = _explains(few, np.column_stack(list(x.values())), _LEVEL) if len(x) > 1 else None
    if parts is None:
        return None
    named = [j for j, part in zip(x, parts, strict=True) if part >= _INVOLVED * parts.max()]
    return Leak(named, "together they predict the estimate far better than the true mean could")


def _at(centre: Floats | float | None, rows: Ints) -> Floats | float | None:
    return centre[rows] if isinstance(centre, np.ndarray) else centre


def _kinds(centres: list) -> Iterator[tuple[Floats | float | None, bool]]:
    """What a column may put in order: the estimate, and t and |t| against each centre."""
    yield None, False
    yield from ((centre, folded) for centre in centres for folded in (False, True))


def _score(y: _Estimates, centre: Floats | float | None, folded: bool) -> _Estimates:
    if centre is None:
        return y
    t = np.clip((y.value - centre) / y.scale, -_RANGE, _RANGE)
    return _Estimates(np.abs(t) if folded else t, np.ones(len(t)), y.size, y.step / y.scale)


def _ranks(values: Floats) -> Floats:
    """Mid-ranks, between 0 and 1."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[level]


def _standard(values: Floats) -> Floats:
    """With mean 0 and variance 1, or all zero. Infinite thresholds are replaced by ranks."""
    values = values if np.isfinite(values).all() else _ranks(values)
    values = values - values[0]
    values = values / (np.abs(values).max() or 1.0)
    values = values - values.mean()
    return values / (np.sqrt(values @ values / len(values)) or 1.0)


def _fit(y: _Estimates, basis: Floats) -> tuple[float, float, Floats]:
    """Least squares: the chance of so small a residual, its variance over the noise's, and b."""
    weights = np.clip(y.scale.min() / y.scale, 1 / _RANGE, None)
    target = np.clip(y.value / y.scale, -_RANGE, _RANGE)
    u, singular, v = np.linalg.svd(basis * weights[:, None], full_matrices=False)
    kept = singular > _SPAN * singular.max(initial=0)
    u, along = u[:, kept], target @ u[:, kept]
    free = np.maximum(1 - (u**2).sum(axis=1), 0) * y.size**2
    b = y.scale.min() * (along / singular[kept]) @ v[kept]
    if free.sum() <= _SPAN * np.sum(y.size**2):
        return 1.0, np.inf, b
    hidden = np.minimum(y.step / y.scale, _RANGE) ** 2 / 12  # by rounding, or by counts being whole
    ratio = (np.sum((target - u @ along) ** 2) + hidden @ (y.size > 0)) / free.sum()
    # Halved, since a valid column can hold other units' estimates, and so count each pair twice.
    freedom = free.sum() ** 2 / (free @ y.size**2) / 2
    return (special.chdtr(freedom, freedom * ratio) if ratio < _UNEXPLAINED else 1.0), ratio, b


def _explains(y: _Estimates, x: Floats, level: float) -> Floats | None:
    """Each column's part in a fit that leaves too little noise, if there is such a fit.

    The coefficients may be quadratic in the scale, which undoes a confidence limit, a t-statistic
    and shrinkage.
    """
    y = replace(y, value=y.value - np.median(y.value))
    basis = np.column_stack([np.ones(len(x)), x])
    relative = np.clip(y.scale / np.median(y.scale), 1 / _RANGE, _RANGE)[:, None]
    shift = relative - 1
    # The powers of the scale that multiply the intercept and each column.
    for powers, width in ((0, 0), (2, 1), (2, basis.shape[1])):
        part = basis[:, :width]
        if basis.shape[1] + 2 * width >= len(x):
            break
        chance, ratio, b = _fit(y, np.hstack([basis, part * shift, part * shift**2]))
        if chance >= level:
            continue
        # Standard errors that are too large for the estimates alone are not the columns' doing.
        if ratio >= _UNEXPLAINED * _fit(y, shift ** np.arange(powers + 1))[1]:
            continue
        # Nor is a rate that is se^2 times its exposure: that fit magnifies se's own slight noise.
        plain, linear, square = np.split(b, [basis.shape[1], basis.shape[1] + width])
        slope = (part @ linear + 2 * shift[:, 0] * (part @ square)) / np.median(y.scale)
        if np.sum(slope**2) * SHARED**2 > _UNEXPLAINED**2 * len(x) and np.ptp(y.size) == 0:
            continue
        return np.abs(plain[1:])
    return None


def _curve_chance(score: _Estimates, ranks: Floats, density: float) -> float:
    """For an order that later rounding has blurred, as in a published table of p-values."""
    basis = special.ndtri(ranks)[:, None] ** np.arange(_DEGREE + 1)
    return _fit(replace(score, size=score.size / density), basis)[0]


def _group_chance(y: _Estimates, values: Floats, weights: Floats, some: Ints) -> float:
    """For a column that is a line in some average of the estimates at each of its levels."""
    levels = np.unique(values[some])
    if not np.isfinite(levels).all() or np.isin(levels, (-1, 0, 1)).all():
        return 1.0
    levels = levels[:: -(-len(levels) // _GROUPS)]
    group = pd.Index(levels).get_indexer(values)
    rows = np.flatnonzero(group >= 0)
    if len(rows) == len(levels):
        return 1.0
    y, group, weights = y.take(rows), group[rows], weights[rows]
    precision = np.clip(y.scale.min() / y.scale, 1 / _RANGE, None) ** 2
    total, count = np.bincount(group, precision), np.bincount(group)
    # No average is less noisy than the one weighted by precision.
    scale = y.scale.min() / np.sqrt(total)
    size = np.sqrt(np.bincount(group, precision * y.size**2) / total)
    step = np.bincount(group, y.step) / count
    averages = [(pd.Series(y.value).groupby(group).median().to_numpy(), step)]
    for w in (np.ones(len(rows)), precision, weights):
        if (sums := np.bincount(group, w)).all():
            averages.append((np.bincount(group, w * y.value) / sums, step / count))
    line = np.column_stack([np.ones(len(levels)), _standard(levels)])
    return min(
        _fit(_Estimates(average - offset, scale, size, grid), basis)[0]
        for average, grid in averages
        for offset, basis in ((levels, line[:, :0]), (average[0], line))
    )

"""x"""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from assuremodels.data import Floats, Ints, Labels, Units, refuse
from assuremodels.data.repeats import LEVEL, MATERIAL, REMEDY, Cells
from assuremodels.errors import DataError
from assuremodels.families.base import Family
from assuremodels.families.checks.residuals import NoisyValues
from assuremodels.families.checks.standard_errors import (
    OWN_IN_CLUSTER,
    SE_DEPENDENCE,
    rounding_step,
)

_READ = 50_000  # units, about
_FEWEST = 5  # units that are repeated: fewer may be a floor, a ceiling or a default value
_CONFIRMED = 1e-3  # the level for the pattern of ties that are already too many
_MODAL = 0.45  # a value that is likelier than this can fill all of a unit's periods
_PAIRED = 0.15  # the least that is allowed for ties of m rows, for each tie of m - 1
_EXAMINED = 3, 3_000  # repeated estimates, and those that each is compared with in its arithmetic
_ACROSS = 10  # repeated units for each estimate that recurs with another standard error
_ALONG = 0.05  # the change in log(se) between neighbouring estimates, if it is their function
_LAST_DIGITS = 1e-14  # the relative error that a few operations leave in a fraction
_COINCIDENCE = 1e-5  # about the share of all numbers that are so near to a fraction counted simple

_TRUNCATION_LEVEL = (
    1e-5  # the winnings must exceed its inverse: the edge and the bet are both chosen
)
_ROWS = 10_000  # at most, evenly spaced
_LEAST_SD = 0.4  # the least standard deviation of a t-statistic. A rate's is a half
_STRICTEST = 6.0  # no test asks for a larger t-statistic
_NARROWEST = 0.5  # nor does a two-sided one ask for less
_BANDS = np.array([0.1, 0.25, 0.5, 1.0])[:, None]  # the widths of "just inside"
_STAKES = np.array([1.5, 2.0, 4.0])[:, None, None]  # a unit there multiplies the winnings by this
_MEANS = np.linspace(-2, 6, 81)  # of a t-statistic, from the edge: the bet is fair at the worst
_CENTRES = (0.0, 1.0)  # what differences and ratios are tested against, beside the cost


def tie_chance(y: NoisyValues) -> Floats:
    """About the greatest chance that an estimate has of taking any one value."""
    with np.errstate(all="ignore"):
        return special.erf(y.step / (np.sqrt(8) * y.scale * y.size))


def check_copies(units: Units, labels: Labels, index: pd.Index, family: Family) -> None:
    """Refuse copies of units, unless they are in one cluster, which allows for their noise."""
    # Of a large table, all the units with some of the standard errors are read.
    part = pd.util.hash_array(units.stated) % (len(units) // _READ + 1)
    some = units.take(np.flatnonzero(part == part[0]))
    if some.noise.cluster is not None:
        some = some.take(Cells.of(some.noise.cluster, some.y).first)
    scale, least = some.stated, max(MATERIAL * len(some), _FEWEST)
    if any(np.sum(np.diff(np.sort(values)) == 0) < least for values in (scale, some.y)):
        return
    y = NoisyValues.of(some, family)
    # Covariates tell far more units apart. But a valid one, such as the mean of a group's other
    # units, can agree just where the estimates do, so then too the pattern must show the copies.
    x = np.einsum("ij,j", some.x, np.sqrt(2.0 + np.arange(some.x.shape[1])))
    for key in (scale, scale + x)[: 1 + (np.ptp(x) > 0)]:
        cells = Cells.of(pd.factorize(key)[0], y.value)
        if cells.later.sum() < least or np.sum(cells.size > 1) < _FEWEST:
            continue
        own = y.take(cells.first)
        pattern = _pattern_chance(cells.size, chance := tie_chance(own))
        if not _too_many_ties(cells, chance):
            copied = pattern < LEVEL and bool(np.ptp(cells.size))  # a designed grid is regular
        elif not (copied := pattern < _CONFIRMED) and key is scale:
            copied = family.discrete or not _may_be_counted(cells, own.value, scale[cells.first])
        if copied:
            bad = Cells.of(pd.factorize(units.stated)[0], units.y).later
            problem = f"repeats an earlier row, with its {family.scale_name}, too often for chance"
            remedy = f"{REMEDY} If these units are distinct, pass check_noise=False."
            refuse(labels.estimate, problem, remedy, bad, units.y, index)


def _too_many_ties(cells: Cells, chance: Floats) -> bool:
    """Each row of a group but the first can tie with any of the group's values."""
    others = np.bincount(cells.group, cells.size) - 1
    expected = others @ np.minimum(np.bincount(cells.group, chance), 1)
    return special.bdtrc(cells.later.sum() - 1, int(others.sum()), expected / others.sum()) < LEVEL


def _pattern_chance(sizes: Ints, chance: Floats) -> float:
    """The chance of so sharp a drop from the ties of m rows to those of m + 1, at the worst m.

    With independent rows, the sizes of ties are mixtures of binomials. So unless ties of m rows are
    rare beside those of m - 1, the next ratio is at least a third of that one.
    """
    every, unlikely = np.bincount(sizes, minlength=sizes.max() + 2), chance < _MODAL
    ties = np.bincount(sizes[unlikely], minlength=len(every))[2:-1]
    ratio = ties / (every[1:-2] + 1)
    common = ratio > _PAIRED + chance[unlikely & (sizes > 1)].max(initial=0)
    tails = special.bdtrc(ties - 1, ties + every[3:], 1 / (1 + np.minimum(ratio / 3, 0.5)))
    return float(tails[common].min(initial=1))


def _may_be_counted(cells: Cells, y: Floats, se: Floats) -> bool:
    """Whether the cells' estimates and standard errors may both be functions of a few counts.

    Those have simple fractions among their differences, ratios or exponentials, until rounded.
    """
    repeated, steps = np.flatnonzero(cells.size > 1), np.abs(np.diff(np.log(se[np.argsort(y)])))
    if _ACROSS * cells.across > len(repeated) or 0 < np.quantile(steps, 0.25) < _ALONG:
        return True
    own = y[repeated[: _EXAMINED[0]], None]
    others = y[np.argsort(np.abs(se - se[repeated[0]]))[: _EXAMINED[1]]]
    with np.errstate(all="ignore"):
        rounded = all(v in (float(f"{v:.13g}"), float(np.float32(v))) for v in own[:, 0])
        forms = (others - own, np.abs(y).max()), (others / own, 2.0), (np.exp(others), 2.0)
        return rounded or any(np.sum(1 / denominators(*form) % 1 > 0) > 3 for form in forms)


def denominators(values: Floats, size: float) -> Floats:
    """Each one's, if it is a simple fraction, as a mean of whole numbers is. Else infinity.

    `size` is that of the numbers from which they were computed, and so sets their precision.
    """
    error, values = _LAST_DIGITS * size, values[np.isfinite(values)]
    largest = int(np.clip(np.sqrt(_COINCIDENCE / (error or 1)), 1, 1 / _COINCIDENCE))
    near = [Fraction(value).limit_denominator(largest) for value in values]
    exact = np.abs(np.array(near, dtype=float) - values) <= error
    return np.where(exact, [fraction.denominator for fraction in near], np.inf)


def independent_rows(units: Units, rows: Ints) -> Ints:
    """Some of `rows`, evenly spaced, no two of which share a cluster or a control."""
    rows = rows[:: len(rows) // _ROWS + 1]
    for groups in units.noise.correlated:
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
    return rows


def check_untruncated(units: Units, labels: Labels, family: Family) -> None:
    """Refuse t-statistics that stop short at a critical value, on one side or on both."""
    if family.discrete:
        return
    # One unit of each cluster is held to all of its noise, and every unit to its own part of it.
    rows = np.arange(len(units))
    samples = [(independent_rows(units, rows), 1.0)]
    if units.noise.cluster is not None:
        samples.append((rows[:: len(rows) // _ROWS + 1], OWN_IN_CLUSTER))
    centres = {f"{c:g}": np.broadcast_to(c, len(units)) for c in _CENTRES}
    centres[labels.cost] = units.cost
    for (some, own), name in product(samples, centres):
        y, se = units.y[some], units.stated[some]
        t, slack = (y - centres[name][some]) / se, rounding_step(y) / se / 2
        for score, folded in ((t, False), (-t, False), (np.abs(t), True)):
            if _crowd_the_edge(score, slack, folded, own):
                raise DataError(
                    f"Every '{labels.estimate}' is at least {score.min():.2f} standard errors from "
                    f"{name}{'' if folded else ', on one side'}, and they crowd against that edge, "
                    "as noise never does. So the rows were kept for their significance or their "
                    "sign, and their luck would count as welfare. Give all the rows, with the "
                    "ones that were not significant. To fit regardless, pass check_noise=False."
                )


def _crowd_the_edge(score: Floats, slack: Floats, folded: bool, own: float) -> bool:
    """Whether the bet wins. Rounding may have moved a score by its `slack`, and ties count once."""
    if not folded * _NARROWEST <= score.min() < _STRICTEST:
        return False
    # A standard error that rises with its estimate, as a rate's does, makes a large t vary less.
    spread = own * max(1 - SE_DEPENDENCE * score.min(), _LEAST_SD)
    score, slack, edge = score / spread, slack / spread, np.min(score - slack) / spread
    inside = np.sum(np.unique(score + slack) < edge + _BANDS, axis=1, keepdims=True)
    ends = np.append(0, _BANDS)[:, None]
    below = (special.ndtr(ends - _MEANS) - folded * special.ndtr(-ends - 2 * edge - _MEANS)).clip(0)
    fair = np.max((_STAKES - 1) * (below[1:] - below[0]) - below[0], axis=2, keepdims=True)
    return np.max(inside * np.log(_STAKES) - len(score) * np.log1p(fair)) > -np.log(
        _TRUNCATION_LEVEL
    )

"""Whether the rows are a whole sample, with no unit repeated and none filtered out.

*Duplicates.* Among units with the same standard error or exposure, noise limits how often estimates
can tie, whatever the true means are. That limit fails for a standard error that is computed from
the same counts as its estimate. So unless that can be ruled out, the ties must also have a pattern
that independent rows cannot give.

*Truncation.* Whatever a unit's mean, its t-statistic has a standard deviation of 1. So t-statistics
cannot crowd against an edge with none beyond it, as they do in a table of significant results: a
unit that is likely to fall just inside is likely to fall outside too.
"""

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

_READ = 50_000  # about how many units the test for duplicates reads, to bound its time
_FEWEST = 5  # the fewest repeated units that count: fewer may be a floor, a ceiling or a default
_CONFIRMED = 1e-3  # the significance level for the pattern of ties, once they are too many
# Values likelier than this are left out of the pattern of ties: one can fill all of a unit's
# periods in a valid panel.
_MODAL = 0.45
# A pattern is tested only where ties of m rows number over this share of those of m - 1.
_PAIRED = 0.15
# How many repeated estimates are searched for simple fractions, and against how many others.
_EXAMINED = 3, 3_000
# Estimates may come from counts if one recurs at another standard error for every so many repeats.
_ACROSS = 10
_ALONG = 0.05  # a change in log(se) between neighbouring estimates under this suggests se = f(y)
_LAST_DIGITS = 1e-14  # the relative error that a few operations leave in a fraction
# About the share of all numbers that may pass for simple fractions by chance. It caps denominators.
_COINCIDENCE = 1e-5

_TRUNCATION_LEVEL = 1e-5  # strict, because the best of many edges and bets is taken
_ROWS = 10_000  # about the most rows that the test for truncation reads, evenly spaced
_LEAST_SD = 0.4  # the least standard deviation allowed to a t-statistic. A rate's is a half
_STRICTEST = 6.0  # no significance test has a larger critical value
_NARROWEST = 0.5  # no two-sided test has a smaller critical value
# The widths, in standard deviations, of the bands that count as just inside the edge.
_BANDS = np.array([0.1, 0.25, 0.5, 1.0])[:, None]
# The factors by which a unit just inside the edge multiplies the e-value.
_STAKES = np.array([1.5, 2.0, 4.0])[:, None, None]
# The distances of a t-statistic's mean from the edge that are allowed for.
_MEANS = np.linspace(-2, 6, 81)
_CENTRES = (0.0, 1.0)  # what differences and ratios are tested against, beside the cost


def tie_chance(y: NoisyValues) -> Floats:
    """About the greatest probability that each estimate has of taking any one value.

    The checks for duplicated rows and copied measurements compare the number of ties with this. It
    is the normal probability of one step of the estimate's grid, centred on its mean.
    """
    with np.errstate(all="ignore"):
        return special.erf(y.step / (np.sqrt(8) * y.scale * y.size))


def check_copies(units: Units, labels: Labels, index: pd.Index, family: Family) -> None:
    """Refuse a table in which units are duplicated, as after a one-to-many merge.

    Copies would count as independent evidence. They show as estimates that tie, among units of one
    scale, too often or in too regular a pattern. Copies within one cluster are allowed, since the
    cluster accounts for their common noise.
    """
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
    """Whether estimates tie, among units of one scale, more often than their noise allows.

    That is a sign of duplicated rows. The *scale* is the standard error or exposure. `cells` are
    the distinct pairs of a scale and an estimate, and `chance` bounds the probability of each
    cell's value. Each row of a scale but the first can tie with any of its values, which gives a
    binomial bound on the number of repeats.
    """
    others = np.bincount(cells.group, cells.size) - 1
    expected = others @ np.minimum(np.bincount(cells.group, chance), 1)
    return special.bdtrc(cells.later.sum() - 1, int(others.sum()), expected / others.sum()) < LEVEL


def _pattern_chance(sizes: Ints, chance: Floats) -> float:
    """A p-value for the sharpest drop from the number of ties of m rows to that of m + 1.

    Duplication gives, say, many pairs and no triples. With independent rows, the `sizes` of ties
    are mixtures of binomials. So unless ties of m rows are rare beside those of m - 1, the next
    ratio is at least a third of that one. `chance` bounds the probability of each tied value.
    """
    every, unlikely = np.bincount(sizes, minlength=sizes.max() + 2), chance < _MODAL
    ties = np.bincount(sizes[unlikely], minlength=len(every))[2:-1]
    ratio = ties / (every[1:-2] + 1)
    common = ratio > _PAIRED + chance[unlikely & (sizes > 1)].max(initial=0)
    tails = special.bdtrc(ties - 1, ties + every[3:], 1 / (1 + np.minimum(ratio / 3, 0.5)))
    return float(tails[common].min(initial=1))


def _may_be_counted(cells: Cells, y: Floats, se: Floats) -> bool:
    """Whether the estimates `y` and their `se` may both be computed from the same few counts.

    If so, ties are no proof of duplicated rows, and the table is not refused for their number
    alone. Valid rows then tie in both columns at once. The signs are estimates that recur at other
    standard errors, standard errors that are a smooth function of the estimates, or simple
    fractions among the estimates' differences, ratios or exponentials. Rounding would hide the
    fractions, so rounded estimates may be such too.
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
    """The denominator of each value that is a simple fraction, and infinity for the others.

    The checks use this to recognise estimates that can tie without being copies. Means of whole
    numbers are such fractions. `size` is the magnitude of the numbers from which the values were
    computed, which sets their floating-point error. Values that are not finite are dropped.
    """
    error, values = _LAST_DIGITS * size, values[np.isfinite(values)]
    largest = int(np.clip(np.sqrt(_COINCIDENCE / (error or 1)), 1, 1 / _COINCIDENCE))
    near = [Fraction(value).limit_denominator(largest) for value in values]
    exact = np.abs(np.array(near, dtype=float) - values) <= error
    return np.where(exact, [fraction.denominator for fraction in near], np.inf)


def independent_rows(units: Units, rows: Ints) -> Ints:
    """An evenly spaced subset of `rows` in which no two share a cluster or a control arm.

    Checks that assume independent noise run on these rows. The spacing bounds their time.
    """
    rows = rows[:: len(rows) // _ROWS + 1]
    for groups in units.noise.correlated:
        rows = rows[np.unique(groups[rows], return_index=True)[1]]
    return rows


def check_untruncated(units: Units, labels: Labels, family: Family) -> None:
    """Refuse normal estimates that were kept only if significant, or only for their sign.

    The noise that let them in would count as welfare. The test looks for t-statistics, against 0, 1
    or the cost, that stop short at some critical value on one side or on both.
    """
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
    """Whether too many t-statistics lie just above the least of them, with none below.

    That shows a table which was filtered for significance, whose estimated welfare would be too
    high. The test is an e-value. Each distinct `score` just inside the edge multiplies it by a
    stake, and one outside would make it zero. It is divided by its greatest expectation over a
    unit's mean.

    Rounding may have moved a score by its `slack`. `folded` scores are absolute values, and `own`
    is the share of each standard error that is taken to be independent noise.
    """
    if not folded * _NARROWEST <= score.min() < _STRICTEST:
        return False
    # A standard error that rises with its estimate, as a rate's does, makes a large t vary less.
    spread = own * max(1 - SE_DEPENDENCE * score.min(), _LEAST_SD)
    score, slack, edge = score / spread, slack / spread, np.min(score - slack) / spread
    inside = np.sum(np.unique(score + slack) < edge + _BANDS, axis=1, keepdims=True)
    ends = np.append(0, _BANDS)[:, None]
    below = (special.ndtr(ends - _MEANS) - folded * special.ndtr(-ends - 2 * edge - _MEANS)).clip(0)
    fair = np.max((_STAKES - 1) * (below[1:] - below[0]) - below[0], axis=2, keepdims=True)
    log_e_values = inside * np.log(_STAKES) - len(score) * np.log1p(fair)
    return log_e_values.max() > -np.log(_TRUNCATION_LEVEL)

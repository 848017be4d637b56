"""Whether the standard errors of normal estimates are what they claim to be.

Three tests can show that they are not: the estimates vary less than their noise alone would make
them (`shortfall`, `within_groups`), they are rates of few events (`are_few_events`), or the column
is named as a variance (`names_a_variance`). The allowances for rounding, for clusters and for
slightly dependent standard errors are used by the other checks too.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import special

from assuremodels.data import Bools, Floats, Ints, as_series

# A standard error may move by this share of itself when its estimate moves by one standard error.
# A rate with k events has 1 / (2 sqrt(k)), so this lets through rates with 16 events or more.
SE_DEPENDENCE = 0.125
OWN_IN_CLUSTER = 0.1  # the least part of a standard error that is a unit's own: correlation 0.99
_ROUNDING_SAMPLE = 5_000  # so many values show their grid, or that it is too fine to matter
_ARITHMETIC = 1e-12  # values that differ by this share of their size differ by arithmetic alone

# The significance level for each width and band. Together they refuse at most about 4 valid samples
# in 10,000.
_LEVEL = 7e-5
_WIDTHS = (0.06, 0.125, 0.25, 0.5)  # of the windows, in log(se): narrow ones need more units
_USUAL_DEPENDENCE = 0.05  # p-values allow all data the SE_DEPENDENCE of a rate with 100 events
_HARMLESS = 0.8  # a variance ratio above this is a standard error about a tenth too large
_MARGIN = 2.0  # standard deviations by which a variance ratio must be under _HARMLESS
# Ranges of quantiles of se. Few events and few observations show most among the noisiest units.
_BANDS = np.array(
    [(1 - 2.0**-k, 1) for k in range(6)]
    + [(0, 2.0**-k) for k in range(1, 4)]
    + [(0.25, 0.5), (0.5, 0.75), (0.25, 0.75)]
)
_BIN = 0.025  # standard errors this close in logs count as equal
_BINS = 400  # on each side of the median. Units beyond them, by a factor of 22,000, are left out
_FAR = 1e100  # in median standard errors: estimates are clipped here, so that squares are finite
_EMPTY = 1e-3  # a window with less than this many units' weight says nothing
_COARSE = 2.5  # standard errors: the grid that estimates are taken to be on if they are all equal
_ON_GRID = 1e-3  # how near a multiple of their step rounded standard errors are, in steps

_FEW_EVENTS = 10  # below this a count is far from normal, and its own standard error misleads
_MANY_ROWS = 0.1  # the share of rows with few events that matters
_EXAMINED = 2_000  # rows, evenly spaced
_NEARLY_ALWAYS = 0.8  # the share of the small implied counts that must be whole
_WHOLE_BY_CHANCE = 1e-8  # how unlikely whole numbers must be for estimates that are not counts
_TOLERANCES = (0.17, 0.02, 1e-4)  # from a whole number: rates saved coarsely, finely or in full
_CEILINGS = (_FEW_EVENTS - 0.5, 3.5, 2.5)  # rounding blurs the larger counts first
_SHUFFLES = 20  # random pairings of y and se, which measure how often that happens by chance

# Words in a column's name that mean a variance, a standard error, a root and a square.
_VARIANCES = {
    "var",
    "vars",
    "variance",
    "variances",
    "varianz",
    "vi",
    "sigma2",
    "sigmasq",
    "vardir",
}
_ERRORS = {"se", "sei", "sem", "sd", "std", "stderr", "stdev", "stddev", "standard", "sigma"}
_ROOTS = {"sqrt", "root"}
_SQUARES = {"sq", "sqr", "square", "squared"}
_COMPARED = 20  # the number of values compared, to tell whether a Series is a frame's column
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+")
_SQUARED = re.compile(r"[\w.]+\s*\*\*\s*2(\.0*)?")
_WRAPPED = re.compile(r"I\((.*)\)")
_CHANGED = re.compile(r"\*\*|\w(?<!\b[IQ])\(")  # a power or a function, which may take the root


def _sample_of(values: Floats) -> Floats:
    """Enough of the values to show how they were rounded: the first few, and a spaced sample."""
    if len(values) <= 2 * _ROUNDING_SAMPLE:
        return values
    return np.concatenate([values[:_ROUNDING_SAMPLE], values[:: len(values) // _ROUNDING_SAMPLE]])


def rounding_step(values: Floats) -> float:
    """The coarsest grid to which the values can have been rounded: their least real gap.

    The checks allow for it, since rounding makes estimates tie and hides some of their variance. It
    is 0 if they are all equal.
    """
    ordered = np.sort(_sample_of(values))
    gaps = np.diff(ordered)
    gaps[gaps <= _ARITHMETIC * np.abs(ordered[1:])] = np.inf
    return float(gaps.min()) if np.isfinite(gaps).any() else 0.0


class Shortfall(NamedTuple):
    """A band of standard errors, `low` to `high`, in which the estimates vary too little.

    `ratio` is their variance over that of their noise, and `chance` is its p-value.
    """

    chance: float
    ratio: float
    low: float
    high: float


class _Bins(NamedTuple):
    """Sums over the units in each narrow bin of log(se), in units of the median standard error."""

    position: Floats  # log(se)
    mass: Floats  # the units' total weight
    mean: Floats  # of the estimates
    squares: Floats  # the estimates' sum of squares about that mean
    noise: Floats  # the least variance that the standard errors can stand for
    together: Any  # bins by bins: the weight of the pairs of units whose noise may be the same


def shortfall(y: Floats, se: Floats, cluster: Ints | None) -> Shortfall | None:
    """The band of standard errors in which estimates vary least, if chance cannot explain it.

    Whatever their means, estimates with similar standard errors have a sum of squares that is at
    least chi-squared. That fails if the standard errors are too large, or move with the noise. The
    test uses only sums over windows of log(se), so neither ties nor the rows' order matter.

    With clusters it runs twice. First each cluster counts as one unit, which allows any
    correlation. That has no power with few clusters, so each unit is also held to its own part of
    the noise.
    """
    codes = ((np.log(se.max()) - np.log(se)) / _BIN + 0.5).astype(np.intp)
    middle = int(np.searchsorted(np.cumsum(np.bincount(codes)), len(se) / 2))
    unit = float(np.exp(np.log(se.max()) - middle * _BIN))
    codes = np.clip(middle + _BINS - codes, 0, 2 * _BINS, out=codes)
    # A rounded standard error vouches only for the least value that rounds to it.
    step = rounding_step(se)
    steps = _sample_of(se) / (step or np.inf)
    slack = step / 2 * (np.abs(steps - np.rint(steps).clip(1)).max() < _ON_GRID)
    # Rounding makes estimates tie, and hides this much of their variance.
    hidden = min(rounding_step(y) / unit or _COARSE, _FAR) ** 2 / 12
    values = codes, np.clip(y / unit, -_FAR, _FAR), (se - slack) / unit, hidden
    found = []
    for groups, own in [(None, 1.0)] if cluster is None else [(cluster, 1), (None, OWN_IN_CLUSTER)]:
        bins = _bins(*values, groups)
        found += [_worst_band(bins, width, own) for width in _WIDTHS]
    chance, ratio, low, high = min(found)
    return Shortfall(chance, ratio, low * unit, high * unit) if chance < _LEVEL else None


def within_groups(y: Floats, se: Floats, group: Ints) -> float | None:
    """The estimates' variance within groups over their noise's, if it is too small for chance.

    A small ratio suggests noise that a group shares, such as a control arm's. Otherwise None.
    """
    weight, freedom = (np.median(se) / se) ** 2, len(y) - group.max() - 1
    gaps = y - (np.bincount(group, weight * y) / np.bincount(group, weight))[group]
    squares = np.sum((gaps**2 + rounding_step(y) ** 2 / 12) / se**2)
    small = squares < _HARMLESS * freedom and special.chdtr(freedom, squares) < _LEVEL
    return float(squares / freedom) if small else None


def _bins(codes: Ints, y: Floats, se: Floats, hidden: float, cluster: Ints | None) -> _Bins:
    """Sums of the estimates in each occupied bin of log(se), which `codes` assigns.

    From these, `shortfall` tests whether estimates vary less than their standard errors claim.
    `hidden` is the variance that rounding may have removed from each estimate. With clusters, each
    has a total weight of 1. The two end bins hold the extreme standard errors, and are dropped.
    """
    weights = 1.0 if cluster is None else 1 / np.bincount(cluster)[cluster]

    def total(values: Any) -> Any:
        """Each bin's sum of `values`, where the units of a cluster share a weight of 1."""
        return np.bincount(codes, values if cluster is None else values * weights, 2 * _BINS + 1)

    mass = total(None if cluster is None else 1.0).astype(float)
    mean = total(y) / np.where(mass > 0, mass, 1)
    squares = total((y - mean[codes]) ** 2) + mass * hidden
    kept = 1 + np.flatnonzero(mass[1:-1])
    mass = mass[kept]
    if cluster is None:
        together = np.diag(mass)
    else:
        cells = scipy.sparse.csr_array((weights, (cluster, codes)))
        together = (cells.T @ cells).toarray()[np.ix_(kept, kept)]
    noise = (total(se)[kept] / mass) ** 2
    position = (kept - _BINS).astype(float) * _BIN
    return _Bins(position, mass, mean[kept], squares[kept], noise, together)


def _worst_band(bins: _Bins, width: float, own: float) -> Shortfall:
    """The band of standard errors whose estimates' low variance has the smallest p-value.

    Estimates that vary less than their own noise show that the stated standard errors are wrong
    there. Squares are summed about local means, in normal-shaped windows of log(se) of this
    `width`, and then over the windows of each band. The estimates are held to the share `own` of
    their standard errors. A band whose shortfall is harmless gets a p-value of 1.
    """
    centres = np.arange(bins.position[0] - 3 * width, bins.position[-1] + 3.5 * width, width)
    windows = np.exp(-0.5 * ((bins.position - centres[:, None]) / width) ** 2)
    windows = windows[windows @ bins.mass > _EMPTY]
    mass, precision = windows @ bins.mass, windows / bins.noise
    total = precision @ bins.mass
    centre = precision @ (bins.mass * bins.mean) / total
    squares = (precision * (bins.squares + bins.mass * (bins.mean - centre[:, None]) ** 2)).sum(1)
    roots = windows / np.sqrt(bins.noise)
    expected = np.maximum(mass - ((roots @ bins.together) * roots).sum(1) / total, 0)

    middle = (np.cumsum(mass) - mass / 2) / mass.sum()
    bands = ((middle >= _BANDS[:, :1]) & (middle <= _BANDS[:, 1:])).astype(float)
    bands = bands[bands @ expected > _EMPTY]
    if not len(bands):
        return Shortfall(1.0, 1.0, 0.0, 0.0)
    squares, mean = bands @ squares, bands @ expected
    # Satterthwaite's degrees of freedom, which overstate the lower tail of a sum of chi-squareds.
    reach, free = bands @ windows, (bands * expected / mass) @ windows
    freedom = mean**2 / ((free @ bins.together) * reach).sum(1)
    ratio = squares / mean
    # A window of this width leaves so much of the variance, when se shares that much noise.
    usual, allowed = (
        own**2 / (1 + (shared / width) ** 2) for shared in (_USUAL_DEPENDENCE, SE_DEPENDENCE)
    )
    chance = special.chdtr(freedom, freedom * ratio / usual)
    harmless = _HARMLESS * own**2 * np.exp(-_MARGIN * np.sqrt(2 / freedom))
    chance[ratio >= np.minimum(allowed, harmless)] = 1.0
    worst = int(np.argmin(chance))
    inside = bins.position[reach[worst] >= reach[worst].max() / 2]
    return Shortfall(chance[worst], ratio[worst], np.exp(inside[0]), np.exp(inside[-1]))


def are_few_events(y: Floats, se: Floats) -> bool:
    """Whether the estimates are rates, proportions or percentages of only a few events each.

    Their standard errors then move with their noise. With the usual standard error, a rate's
    squared t-statistic is its count. So whole numbers reveal this even in a table too small for
    `shortfall`.
    """
    step = -(-len(y) // _EXAMINED)
    y, se = y[::step], se[::step]
    if y.min() < 0 or y.max() == 0:
        return False
    with np.errstate(all="ignore"):
        wholes = (whole for whole in (np.inf, 100, 1) if y.max() <= whole)
        return any(_are_whole(y[y > 0], se[y > 0], whole) for whole in wholes)


def _near_whole(events: Floats, tolerance: float) -> Bools:
    """Whether each implied count of `events` is within `tolerance` of 1, 2, 3 or so on.

    The counts are implied by estimates and their standard errors. Many whole ones reveal rates of
    few events, for which the normal model fails.
    """
    return np.abs(events - np.maximum(np.rint(events), 1)) < tolerance


def _are_whole(y: Floats, se: Floats, whole: float) -> bool:
    """Whether the counts implied by `y` and `se` are often small, and too often whole numbers.

    If so, the estimates are rates of few events, whose standard errors share their noise. `whole`
    is the estimate at which every trial succeeds: 1 for proportions, 100 for percentages, and
    infinity for rates. Chance is judged by pairing the estimates with other units' standard errors.
    """
    squares = np.minimum(y, whole - y) * y * (1 - y / whole)
    events = squares / se**2
    if np.sum(events < _CEILINGS[0]) < max(_MANY_ROWS * len(y), 1):
        return False
    for ceiling in _CEILINGS:
        small = events[events < ceiling]
        for tolerance in _TOLERANCES:
            counts = np.rint(small[_near_whole(small, tolerance)])
            # Counts take neighbouring values, unlike squares or a fixed ratio of y to se.
            if len(counts) < _NEARLY_ALWAYS * len(small) or 1 not in np.diff(np.unique(counts)):
                break
            # Rounded data can give whole numbers however y and se are paired. Counts do not.
            paired = squares / np.random.default_rng(0).choice(se, (_SHUFFLES, len(se))) ** 2
            hits = _near_whole(paired[paired < ceiling], tolerance)
            chance = max(2 * tolerance, (hits.sum() + 1) / (len(hits) + 1))
            if special.bdtrc(len(counts) - 1, len(small), chance) < _WHOLE_BY_CHANCE:
                return True
    return False


def names_a_variance(label: str) -> bool:
    """Whether a column's name, or an expression's text, says that it holds variances.

    This catches the mistake of giving variances where standard errors are wanted.
    """
    label = match[1] if (match := _WRAPPED.fullmatch(label)) else label
    words = [word.lower() for word in _WORD.findall(label)]
    if _ERRORS.intersection(words):
        return not _ROOTS.intersection(words) and bool(
            _SQUARED.fullmatch(label) or (_SQUARES.intersection(words[-1:]) and "(" not in label)
        )
    if _CHANGED.search(label) or _ROOTS.intersection(words):
        return False
    # var_1 is the first variable.
    return bool(_VARIANCES.intersection(words)) and not re.search(r"(?i)\bvar[_. ]\d", label)


def without_stale_name(se: Any, scope: Mapping[str, Any]) -> Any:
    """`se`, renamed if it is a Series that only inherits the name of a variance.

    A Series keeps its name through np.sqrt, so ``np.sqrt(data["var"])`` would be refused wrongly.
    The name stays, to be refused, if a frame among the caller's variables in `scope` holds these
    very values under it.
    """
    if not isinstance(name := getattr(se, "name", None), str) or not names_a_variance(name):
        return se
    some = as_series(se, name).dropna().head(_COMPARED).to_numpy()
    frames = (v for v in scope.values() if type(v).__name__.endswith("DataFrame"))
    columns = (np.asarray(frame[name]) for frame in frames if name in frame.columns)
    return se if any(np.isin(some, column).all() for column in columns) else se.rename("se")

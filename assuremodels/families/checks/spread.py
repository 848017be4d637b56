"""Whether normal estimates vary as much as their standard errors say.

Whatever their means, estimates with like standard errors have a sum of squares that is at least
chi-squared. Standard errors that share the estimates' noise break this: among units with the same
standard error, the noise is the same too. The test uses only sums over windows of log(se), so
neither the order of the rows nor ties matter.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import special

from assuremodels.data import Floats, Ints
from assuremodels.families.checks.allowances import OWN_IN_CLUSTER, SHARED, rounding_step, sample_of

_LEVEL = 7e-5  # for each width and band; all together refuse at most about 4 in 10,000
_WIDTHS = (0.06, 0.125, 0.25, 0.5)  # of the windows, in log(se): narrow ones need more units
_SLIGHT = 0.05  # as SHARED, for 100 events: chance is reckoned as if all data shared this much
_HARMLESS = 0.8  # a variance ratio above this is a standard error about a tenth too large
_MARGIN = 2.0  # standard deviations by which a ratio must be under that
# Shares of the units, in order of se. Few events and few observations show most in the noisiest.
_HALVED = [*((1 - 2.0**-k, 1) for k in range(6)), *((0, 2.0**-k) for k in range(1, 4))]
_BANDS = np.array([*_HALVED, (0.25, 0.5), (0.5, 0.75), (0.25, 0.75)])
_BIN = 0.025  # standard errors this close in logs count as equal
_BINS = 400  # on each side of the median. Units beyond them, by a factor of 22,000, are left out
_FAR = 1e100  # in median standard errors: estimates are clipped here, so that squares are finite
_EMPTY = 1e-3  # a window with less than this many units' weight says nothing
_COARSE = 2.5  # standard errors: the grid that estimates are taken to be on if they are all equal
_ON_GRID = 1e-3  # how near a multiple of their step rounded standard errors are, in steps


class Shortfall(NamedTuple):
    """Units, with standard errors from `low` to `high`, that have `ratio` of their variance."""

    chance: float
    ratio: float
    low: float
    high: float


class _Bins(NamedTuple):
    """Sums over units with nearly equal standard errors, in units of the median one."""

    position: Floats  # log(se)
    mass: Floats  # the units' total weight
    mean: Floats
    squares: Floats  # about the mean
    noise: Floats  # the least variance that the standard errors can stand for
    together: Any  # bins by bins: the weight of the pairs of units whose noise may be the same


def shortfall(y: Floats, se: Floats, cluster: Ints | None) -> Shortfall | None:
    """The band of standard errors in which the estimates vary least, if chance cannot explain it.

    Clusters are allowed for in two ways. With any correlation inside them, each is worth one unit.
    With few of them that has no power, so the units are also held to their own part of the noise.
    """
    codes = ((np.log(se.max()) - np.log(se)) / _BIN + 0.5).astype(np.intp)
    middle = int(np.searchsorted(np.cumsum(np.bincount(codes)), len(se) / 2))
    unit = float(np.exp(np.log(se.max()) - middle * _BIN))
    codes = np.clip(middle + _BINS - codes, 0, 2 * _BINS, out=codes)
    # A rounded standard error vouches only for the least value that rounds to it.
    step = rounding_step(se)
    steps = sample_of(se) / (step or np.inf)
    slack = step / 2 * (np.abs(steps - np.rint(steps).clip(1)).max() < _ON_GRID)
    # Rounding makes estimates tie, and hides this much of their variance.
    hidden = min(rounding_step(y) / unit or _COARSE, _FAR) ** 2 / 12
    values = codes, np.clip(y / unit, -_FAR, _FAR), (se - slack) / unit, hidden
    found = []
    for groups, own in [(None, 1.0)] if cluster is None else [(cluster, 1), (None, OWN_IN_CLUSTER)]:
        bins = _bins(*values, groups)
        found += [_least(bins, width, own) for width in _WIDTHS]
    chance, ratio, low, high = min(found)
    return Shortfall(chance, ratio, low * unit, high * unit) if chance < _LEVEL else None


def within_groups(y: Floats, se: Floats, group: Ints) -> float | None:
    """The estimates' variance about their groups' means over their noise's, if it is too small."""
    weight, freedom = (np.median(se) / se) ** 2, len(y) - group.max() - 1
    gaps = y - (np.bincount(group, weight * y) / np.bincount(group, weight))[group]
    squares = np.sum((gaps**2 + rounding_step(y) ** 2 / 12) / se**2)
    small = squares < _HARMLESS * freedom and special.chdtr(freedom, squares) < _LEVEL
    return float(squares / freedom) if small else None


def _bins(codes: Ints, y: Floats, se: Floats, hidden: float, cluster: Ints | None) -> _Bins:
    weights = 1.0 if cluster is None else 1 / np.bincount(cluster)[cluster]

    def total(values: Any) -> Any:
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


def _least(bins: _Bins, width: float, own: float) -> Shortfall:
    """The least likely band, for normal-shaped windows that share each unit out between them."""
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
    usual, allowed = (own**2 / (1 + (shared / width) ** 2) for shared in (_SLIGHT, SHARED))
    chance = special.chdtr(freedom, freedom * ratio / usual)
    harmless = _HARMLESS * own**2 * np.exp(-_MARGIN * np.sqrt(2 / freedom))
    chance[ratio >= np.minimum(allowed, harmless)] = 1.0
    worst = int(np.argmin(chance))
    inside = bins.position[reach[worst] >= reach[worst].max() / 2]
    return Shortfall(chance[worst], ratio[worst], np.exp(inside[0]), np.exp(inside[-1]))

"""Where the NPMLE may put its atoms."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats, Ints
from assuremodels.families import Observations
from assuremodels.priors.weighted import sums

MAX_POINTS = 400  # in the default grid; time grows with it, and the likelihood no longer does
_MAX_GIVEN = 100_000  # in a grid of the user's: far more than any data can tell apart
_STEPS = 32  # to a cell: an atom half a step out of place costs under 0.0005 a unit
_MAX_CELLS = 10 * MAX_POINTS  # that are cut into steps, which bounds the memory
_NUDGE = 1e-4 * np.pi  # keeps round data off the edges of cells, where rounding would decide


def lattice(
    position: Floats, noise: Floats, weights: Floats
) -> tuple[float, float, Floats, Floats]:
    """A scale for rounding the units into cells, which does not depend on units of measurement.

    Returns the weighted medians of `position` and of `noise`, each unit's distance from the first
    in multiples of the second, and the log2 of its noise over the second.

    `position` and `noise` are the units' estimates and standard errors. The NPMLE uses the cells to
    place its grid and to bin similar units.
    """
    anchor, unit = float(quantile(position, weights, 0.5)), float(quantile(noise, weights, 0.5))
    return anchor, unit, (position - anchor) / unit, np.log2(noise / unit)


def cell_codes(*coordinates: Floats) -> Ints:
    """Codes from 0, shared by the units whose coordinates all round to the same whole numbers.

    The NPMLE groups similar units by them, to place its grid and to speed up its first solution.
    """
    codes = np.zeros(len(coordinates[0]), np.intp)
    for coordinate in coordinates:
        values, inner = np.unique(np.rint(coordinate + _NUDGE), return_inverse=True)
        codes = codes * len(values) + inner
    return np.unique(codes, return_inverse=True)[1]


def _thin(mass: Floats, count: int) -> tuple[Ints, Floats]:
    """The positions of about `count` entries of `mass`, and each one's chance of being kept.

    It keeps the NPMLE's grid to a bounded size. The root favours sparse regions, so that the tails
    keep some points. It is a systematic sample, with chances in proportion to the root of `mass`.
    """
    if len(mass) <= count:
        return np.arange(len(mass)), np.ones(len(mass))
    root = np.sqrt(mass / mass.min())
    factor = scipy.optimize.brentq(
        lambda c: np.minimum(c * root, 1).sum() - count, 0, 1, xtol=1e-15
    )
    chance = np.minimum(factor * root, 1)
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5 + _NUDGE), prepend=0))
    return kept, chance[kept]


def _adaptive(observations: Observations, weights: Floats) -> Floats:
    """The NPMLE's default grid: points near the estimates, as fine as the noise of those there.

    Every atom of the NPMLE lies within one standard error of an estimate. So each estimate is
    snapped to a cell one to two standard errors wide, which is cut into steps with its two
    neighbours. Widths are powers of two, so that units share their points.
    """
    position, noise = observations.located()
    anchor, unit, offset, level = lattice(position, noise, weights)
    width = 2.0 ** np.ceil(level - _NUDGE)
    centre = np.rint(offset / width + _NUDGE)
    codes = cell_codes(np.log2(width), centre)
    mass, member = sums(codes, weights), np.empty(codes.max() + 1, np.intp)
    member[codes] = np.arange(len(codes))
    cells, chance = _thin(mass, _MAX_CELLS)

    steps = np.arange(-3 * _STEPS // 2, 3 * _STEPS // 2 + 1) / _STEPS
    points = (centre[member[cells], None] + steps) * width[member[cells], None]
    inside = (points > offset.min() + _NUDGE / _STEPS) & (points < offset.max() - _NUDGE / _STEPS)
    points, codes = np.unique(points[inside], return_inverse=True)
    nearby = sums(codes, np.broadcast_to((mass[cells] / chance)[:, None], inside.shape)[inside])

    low, high = position.min(), position.max()
    pooled = observations.landmarks(position, noise / unit, weights)
    fixed = np.append([low, high], np.clip(pooled, low, high))
    kept = _thin(nearby, MAX_POINTS - len(fixed))[0]
    return np.unique(np.append(fixed, anchor + unit * points[kept]))


def make_grid(observations: Observations, weights: Floats, grid: ArrayLike | None) -> Floats:
    """The sorted points at which the NPMLE may put atoms, from the user's `grid`.

    That is None for the adaptive default, a number of equally spaced points, or the points
    themselves.
    """
    if grid is None:
        return _adaptive(observations, weights)
    usage = f"grid must be None, a number of points from 2 to {_MAX_GIVEN:,}, or an array of points"
    if isinstance(grid, int | np.integer) and 2 <= grid <= _MAX_GIVEN:
        position = observations.located()[0]
        return np.unique(np.linspace(position.min(), position.max(), grid))
    try:
        points = np.asarray(grid, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{usage}, which must be numbers.") from None
    if points.ndim != 1 or not 1 <= len(points) <= _MAX_GIVEN:
        given = repr(grid) if points.ndim == 0 else f"an array of shape {points.shape}"
        raise ValueError(f"{usage}, not {given}.")
    low, high = observations.family.mean_range
    if (bad := ~np.isfinite(points) | (points < low) | (points > high)).any():
        raise ValueError(
            f"grid holds {points[bad][0]:g}. Its points must be finite, from {low:g} to {high:g}."
        )
    return np.unique(points)

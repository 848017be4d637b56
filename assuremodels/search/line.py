"""The global maximum of estimated welfare over one parameter, in which thresholds are linear.

A scan evaluates the objective along the whole line, and its highest peaks are then climbed exactly.
Each term of a unit's summand (see `Summand`) oscillates at its own frequency. So the scan evaluates
each term on the coarsest grid that resolves it, and adds up the grids by cubic Hermite
interpolation: a few fast terms do not force a fine grid on the rest.
"""

import numpy as np

from assuremodels._tools.compiled import compiled
from assuremodels.data import Floats, Ints
from assuremodels.families import BLOCK, SINC, Summand, enough, kernel
from assuremodels.search.ascent import Optimum, best_of, climb, total
from assuremodels.search.steps import best_step

PRECISION = 1e-7  # of a final climb, in standard errors: about what rounding lets it see
_WORK = 3000.0  # evaluations that a scan may spend on each unit; ordinary data need about 60
_CANDIDATES = 6  # peaks that are climbed exactly, if the scan cannot tell them from the highest
_SCAN_ERROR = 0.01  # a bound on the scan's error, as a share of the curve's range
# If some terms oscillate too fast for a scan of the whole line, windows around its best points are
# scanned again: to this depth, and with this half-width in points of the scan before.
_ZOOMS, _WINDOW = 3, 8

# Radians between a term's points. The interpolation is then within 0.7% of its amplitude.
_SPACING = 1.25
_NORMAL_FREQUENCY = 1.2  # the normal kernel needs about the resolution of this frequency
_SIZES = np.unique(np.rint(6 * 2 ** (np.arange(30) / 2)).astype(np.intp))  # points of each grid
_FEWEST_TERMS = 1000  # a small problem may spend as much work as one of this size
_REFINEMENT = 4  # points at which the interpolant is read, for each cell of the finest grid


@compiled
def _add_terms(
    kind: int, held: Floats, count: int, lo: float, hi: float, curve: Floats, work: Floats
) -> None:
    """Add `count` terms of the objective to `curve`, its values and slopes on one grid of t.

    This is the inner loop of a scan of estimated welfare along a line, on which t is the position.
    The grid is equally spaced from `lo` to `hi`. `held` has a column for each term, and the rows
    origin, rate, rise and bump: the term is rise F(u) + bump F'(u) at u = origin - rate t, where F
    is the kernel `kind`. `work` is scratch space, in which several points' kernels are taken at
    once.
    """
    size = len(curve)
    origin, rate, rise, bump = held[0], held[1], held[2], held[3]
    together, kind = BLOCK // count, enough(kind, rise, count)
    for first in range(0, size, together):
        points = min(together, size - first)
        for g in range(points):
            t, u = lo + (hi - lo) * (first + g) / (size - 1), work[0, g * count :]
            for i in range(count):
                u[i] = origin[i] - rate[i] * t
        kernel(kind, work.ctypes, points * count)
        for g in range(points):
            level, slope, bend = work[1, g * count :], work[2, g * count :], work[3, g * count :]
            value, derivative = 0.0, 0.0
            for i in range(count):
                value += rise[i] * level[i] + bump[i] * slope[i]
                derivative -= rate[i] * (rise[i] * slope[i] + bump[i] * bend[i])
            curve[first + g, 0] += value
            curve[first + g, 1] += derivative


@compiled
def _assign_grids(
    summand: Summand, direction: Floats, length: float, work: float
) -> tuple[np.ndarray, Ints, int]:
    """Choose for each term of the summands the coarsest grid that resolves it along a line.

    A scan of estimated welfare then spends few evaluations on terms that oscillate slowly. The line
    has this `length`, and thresholds move along it at the rates in `direction`. Returns each term's
    grid, as an index of `_SIZES`; the number of terms on each grid; and the finest grid that is
    affordable with `work` evaluations for the average term.
    """
    grids = np.empty(summand.rise.shape, np.uint8)
    tally = np.zeros(len(_SIZES) + 1, np.intp)
    for row in range(len(summand.kinds)):
        factor = length / _SPACING * (1.0 if summand.kinds[row] == SINC else _NORMAL_FREQUENCY)
        for i in range(len(direction)):
            needed = 1 + factor * abs(summand.sharpness[row, i] * direction[i])
            grid = 0
            while grid < len(_SIZES) and _SIZES[grid] < needed:
                grid += 1
            grids[row, i] = grid
            tally[grid] += 1
    spent, left, finest = 0.0, grids.size, 0
    for grid in range(len(_SIZES)):
        if left == 0 or spent + left * _SIZES[grid] > work * (grids.size + _FEWEST_TERMS):
            break
        finest = grid
        spent += tally[grid] * _SIZES[grid]
        left -= tally[grid]
    return grids, tally, finest


@compiled
def _interpolate(curve: Floats, length: float, values: Floats) -> None:
    """Add one grid's cubic Hermite interpolant to `values`, in place.

    `curve` has a row of (value, slope) for each point of the grid. Both it and `values` are equally
    spaced over the same interval, of this `length`. A scan evaluates the objective's terms on grids
    of different sizes, and sums them in this way.
    """
    cells = len(curve) - 1
    width, ratio = length / cells, cells / (len(values) - 1)
    for g in range(len(values)):
        cell = min(int(g * ratio), cells - 1)
        s = g * ratio - cell
        change = curve[cell + 1, 0] - curve[cell, 0]
        left, right = curve[cell, 1] * width - change, curve[cell + 1, 1] * width - change
        values[g] += curve[cell, 0] + s * change + s * (1 - s) * ((1 - s) * left - s * right)


@compiled
def profile(
    summand: Summand, base: Floats, direction: Floats, lo: float, hi: float, budget: float
) -> tuple[Floats, bool]:
    """Scan the objective at thresholds base + t direction, for equally spaced t in [lo, hi].

    The objective is estimated welfare, and the scan shows which of its many peaks are worth
    climbing. Each term is evaluated on its own grid and interpolated, so the values are
    approximate. Returns them, and whether every term's oscillations were resolved within a `budget`
    of evaluations for the average term. A term that was not is sampled on the finest affordable
    grid, without its slopes.
    """
    grids, tally, finest = _assign_grids(summand, direction, hi - lo, budget)
    aliased = finest + 1  # the slot for terms that no affordable grid resolves
    offsets = np.zeros(aliased + 2, np.intp)
    for slot in range(aliased + 1):
        offsets[slot + 1] = offsets[slot] + _SIZES[min(slot, finest)]
    curves = np.zeros((offsets[-1], 2))
    held, work = np.empty((aliased + 1, 4, BLOCK)), np.empty((4, BLOCK))
    counts = np.zeros(aliased + 1, np.intp)
    for row in range(len(summand.kinds)):
        kind = summand.kinds[row]
        for i in range(len(base)):
            if summand.rise[row, i] == 0 and summand.bump[row, i] == 0:
                continue
            own, sharp = min(np.intp(grids[row, i]), aliased), summand.sharpness[row, i]
            k = counts[own]
            held[own, 0, k] = sharp * (summand.location[row, i] - base[i])
            held[own, 1, k] = sharp * direction[i]
            held[own, 2, k], held[own, 3, k] = summand.rise[row, i], summand.bump[row, i]
            counts[own] = (k + 1) % BLOCK
            if k + 1 == BLOCK:
                curve = curves[offsets[own] : offsets[own + 1]]
                _add_terms(kind, held[own], k + 1, lo, hi, curve, work)
        for slot in range(aliased + 1):
            if counts[slot]:
                curve = curves[offsets[slot] : offsets[slot + 1]]
                _add_terms(kind, held[slot], counts[slot], lo, hi, curve, work)
                counts[slot] = 0
    values = np.zeros(_REFINEMENT * (_SIZES[finest] - 1) + 1)
    resolved = tally[aliased:].sum() == 0
    curves[offsets[aliased] :, 1] = 0.0
    for slot in range(aliased + 1):
        if tally[slot] or (slot == aliased and not resolved):
            _interpolate(curves[offsets[slot] : offsets[slot + 1]], hi - lo, values)
    return values, resolved


@compiled
def highest_peaks(values: Floats, lo: float, hi: float, most: int) -> tuple[Floats, Floats]:
    """The positions and heights of a curve's `most` highest local maxima, best first.

    `values` is the curve at equally spaced points from `lo` to `hi`. An end can be a maximum. A
    search takes these peaks of a scan as its candidates for the maximum.
    """
    positions, heights = np.empty(most), np.empty(most)
    found, last = 0, len(values) - 1
    for g in range(last + 1):
        if (g > 0 and values[g] <= values[g - 1]) or (g < last and values[g] < values[g + 1]):
            continue
        offset, height = 0.0, values[g]
        if 0 < g < last:  # the vertex of the parabola through three points
            slope = (values[g + 1] - values[g - 1]) / 2
            offset = slope / ((values[g] - values[g - 1]) + (values[g] - values[g + 1]))
            height += slope * offset / 2
        k = min(found, most - 1)
        if found == most and height <= heights[k]:
            continue
        while k > 0 and heights[k - 1] < height:
            positions[k], heights[k] = positions[k - 1], heights[k - 1]
            k -= 1
        positions[k], heights[k] = lo + (hi - lo) * (g + offset) / last, height
        found = min(found + 1, most)
    return positions[:found], heights[:found]


def _candidate_peaks(
    summand: Summand, base: Floats, direction: Floats, lo: float, hi: float, zooms: int
) -> list[tuple[float, float]]:
    """The t in [lo, hi] near which the objective at base + t direction may have its maximum.

    They are the peaks of a scan that are within its error of the highest, each paired with the
    scan's spacing. If the scan was too coarse for some terms, windows around the two best peaks and
    around zero are scanned again, to a depth of `zooms`.
    """
    values, resolved = profile(summand, base, direction, lo, hi, _WORK)
    positions, heights = highest_peaks(values, lo, hi, _CANDIDATES)
    spacing = (hi - lo) / (len(values) - 1)
    candidates = list(positions[heights >= heights[0] - _SCAN_ERROR * (heights[0] - values.min())])
    found = [(position, spacing) for position in candidates]
    if not resolved and zooms:
        # A unit whose threshold moves very fast crosses its own estimate close to zero.
        for centre in candidates[:2] + [0.0] * bool(lo < 0 < hi):
            window = max(lo, centre - _WINDOW * spacing), min(hi, centre + _WINDOW * spacing)
            found += _candidate_peaks(summand, base, direction, *window, zooms - 1)
    return found


def maximise_line(
    summand: Summand,
    base: Floats,
    direction: Floats,
    lo: float,
    hi: float,
    start: float | None = None,
) -> Optimum:
    """Maximise the summands' sum at thresholds base + t direction, over t in [lo, hi].

    A step function is maximised exactly. A smooth objective is scanned, and each peak that may be
    the highest is climbed. The result is no lower than the objective at t = `start`.
    """
    summand, kept = summand.live()
    if kept is not None:
        base, direction = base[kept], direction[kept]
    if summand.stepped:
        position, value, on_edge = best_step(summand, base, direction, lo, hi)
        return Optimum(np.array([position]), value, on_edge)
    peaks = _candidate_peaks(summand, base, direction, lo, hi, _ZOOMS)
    middle, radius = (lo + hi) / 2, (hi - lo) / 2
    centred, column = base + middle * direction, direction[None, :]

    def above(position: float, spacing: float) -> Optimum:
        """The local maximum reached from t = `position`, with its point measured from `middle`.

        The scan only locates a peak to about its `spacing`, so this climbs it precisely.
        """
        point, precision = np.array([position - middle]), min(PRECISION, 1e-4 * spacing)
        return Optimum(*climb(summand, centred, column, point, radius, spacing / 4, precision))

    best = best_of([above(*peak) for peak in peaks])
    if start is not None and total(summand, base + start * direction) > best.value:
        best = above(start, peaks[0][1])
    return best._replace(point=np.clip(best.point + middle, lo, hi))

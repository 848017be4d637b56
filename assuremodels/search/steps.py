"""Maximise a step-function objective exactly along a line.

Such an objective, as for counts, jumps wherever a unit's threshold crosses one of its summand's
locations. Those breakpoints are first dropped into bins, and only the bins that could hold the
highest step are sorted.
"""

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels.data import Floats
from assuremodels.families import Summand

_NARROWEST = 1e-9  # a step narrower than this, relatively, is rounding between equal breakpoints
_TIE = 1e-13  # heights this close, relative to the total of all jumps, are equal
_PER_BIN = 8  # breakpoints in a bin, on average; it affects only speed


@compiled_in_order
def _apart(left: float, right: float) -> bool:
    """Whether `right` exceeds `left` by more than rounding, so that a real step lies between."""
    return right - left > _NARROWEST * (1 + min(abs(left), abs(right)))


@compiled_in_order
def _breakpoints(
    summand: Summand, base: Floats, direction: Floats, lo: float, hi: float
) -> tuple[Floats, float]:
    """Where a step-function objective jumps along thresholds base + t direction, for lo < t < hi.

    Returns unsorted rows of (t, the jump as t rises, the change in t that moves that unit's
    threshold by half a count), and the objective's height just above `lo`. The objective is
    estimated welfare for counts, and these are all that is needed to maximise it exactly on the
    line.
    """
    events = np.empty((summand.rise.size, 3))
    count, height = 0, 0.0
    for row in range(len(summand.kinds)):
        for i in range(len(base)):
            rise, room = summand.rise[row, i], summand.location[row, i] - base[i]
            if direction[i] == 0:
                height += rise if room >= 0 else 0.0
            elif rise != 0:
                inverse = 1 / direction[i]
                position, jump = room * inverse, -rise if inverse > 0 else rise
                height += (rise if inverse > 0 else 0.0) + (jump if position <= lo else 0.0)
                events[count, 0], events[count, 1] = position, jump
                events[count, 2] = 0.5 * abs(inverse)
                count += lo < position < hi
    return events[:count], height


@compiled_in_order
def _condense(events: Floats, height: float) -> tuple[Floats, float]:
    """Sort the breakpoints of a step function, merging those that cannot bound its highest step.

    `events` has rows that begin (position, jump), and `height` is the function before them all.
    They are binned by position. A bin whose upward jumps together cannot reach a height that is
    attained between bins becomes a single row, which saves sorting it. Returns rows of (first
    position, last position, total jump) in order, and the tolerance within which two heights tie.
    """
    size = len(events) // _PER_BIN + 1
    bins = np.zeros((size, 4))  # first, last, total jump, total upward jump
    bins[:, 0], bins[:, 1] = np.inf, -np.inf
    where, tie = np.empty(len(events), np.intp), 0.0
    for e in range(len(events)):
        position, jump = events[e, 0], events[e, 1]
        b = where[e] = min(int((0.5 + 0.5 * position / (1 + abs(position))) * size), size - 1)
        bins[b, 0], bins[b, 1] = min(bins[b, 0], position), max(bins[b, 1], position)
        bins[b, 2] += jump
        bins[b, 3] += max(jump, 0.0)
        tie += _TIE * abs(jump)
    attained, last, ceilings = -np.inf, -np.inf, np.empty(size)
    for b in range(size):
        ceilings[b] = height + bins[b, 3]
        if bins[b, 0] <= bins[b, 1]:
            if _apart(last, bins[b, 0]):
                attained = max(attained, height)
            height, last = height + bins[b, 2], bins[b, 1]
    opened = (ceilings >= max(attained, height) - tie) & (bins[:, 0] < bins[:, 1])
    inner = np.flatnonzero(opened[where])
    inner = inner[np.argsort(events[inner, 0], kind="mergesort")]
    runs, count, k = np.empty((size + len(inner), 3)), 0, 0
    for b in range(size):
        if not opened[b] and bins[b, 0] <= bins[b, 1]:
            runs[count, 0], runs[count, 1], runs[count, 2] = bins[b, 0], bins[b, 1], bins[b, 2]
            count += 1
        while k < len(inner) and where[inner[k]] <= b:
            position, jump = events[inner[k], 0], events[inner[k], 1]
            runs[count, 0], runs[count, 1], runs[count, 2] = position, position, jump
            count, k = count + 1, k + 1
    return runs[:count], tie


@compiled_in_order
def best_step(
    summand: Summand, base: Floats, direction: Floats, lo: float, hi: float
) -> tuple[float, float, bool]:
    """Maximise a step-function objective at thresholds base + t direction, for t in [lo, hi].

    Returns the middle of the highest step, its height, and whether it reaches an end of the
    interval. An unbounded step has no middle, and gives the point half a count beyond its edge. Of
    equally high steps, the nearest to zero is taken.
    """
    events, height = _breakpoints(summand, base, direction, lo, hi)
    runs, tie = _condense(events, height)
    best, distance, left, right = -np.inf, np.inf, lo, hi
    for r in range(len(runs) + 1):
        start = runs[r - 1, 1] if r > 0 else lo
        stop = runs[r, 0] if r < len(runs) else hi
        away = max(start, -stop, 0.0)
        better = height > best + tie or (height >= best - tie and away < distance)
        if better and (_apart(start, stop) or len(runs) == 0):
            best, distance, left, right = height, away, start, stop
        height += runs[r, 2] if r < len(runs) else 0.0
    if np.isinf(left) and np.isinf(right):
        return 0.0, best, True
    if np.isinf(left) or np.isinf(right):
        edge, half = right if np.isinf(left) else left, 0.0
        for e in range(len(events)):
            if not _apart(min(events[e, 0], edge), max(events[e, 0], edge)):
                half = max(half, events[e, 2])
        return edge - half if np.isinf(left) else edge + half, best, True
    return (left + right) / 2, best, left == lo or right == hi

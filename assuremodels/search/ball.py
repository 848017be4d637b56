"""The maximum over several parameters, on which thresholds depend linearly.

Coordinates are in standard errors, and the region is a ball. The search first follows the peak of
a blurred objective as it is sharpened, and does the same from distant starts. It then scans
lines through the best points and climbs the other peaks that they cross.
"""

import math
from bisect import bisect
from copy import copy
from functools import cache

import numpy as np
from scipy import special

from assuremodels._tools.compiled import compiled_in_order
from assuremodels.data import Floats, Ints
from assuremodels.families import Summand
from assuremodels.search.ascent import Optimum, best_of, climb, total
from assuremodels.search.line import PRECISION, highest_peaks, profile
from assuremodels.search.steps import best_step

_BLURS = (0.35, 0.6)  # fractions of the full sharpness: lambda near 1.5 and 2.5 for the paper's
_STEP_SHARPNESS = (1.0, 2.0, 4.0)  # of the smooth stand-ins for a step function, per unit noise
_COARSE, _ROUGH = 3e-2, 3e-3  # the precisions of blurred climbs, and of sharp exploratory ones
_SAME = 0.05  # the distance within which two climbs found the same peak
_STRIDE = 0.1  # a climb's first step: well within one ripple
_WORK = 300.0  # evaluations that a line may spend on each unit
_REACHES = (1.0, 3.0, np.inf)  # how far successive lines go from their centre

# Ripples shrink against the trend as units are added, and each costs more to look at. So the
# rounds of lines are _EFFORT / n, within these limits.
_EFFORT, _FEWEST_ROUNDS, _MOST_ROUNDS = 10_000, 1, 16
_OUTPOSTS, _LINES, _CLIMBS = 3, 4, 3  # in each round: far starts, lines, and climbs from the lines
_GOLDEN = (5**0.5 - 1) / 2  # spreads the outposts evenly, from 1 to 3 standard errors out
_STEP_LINES = 12  # exact lines through a step function in each round, for each of _FINALISTS
_FINALISTS = 4
_VAST, _SAMPLED = 150_000, 40_000  # units: from which a part of them is explored, and its size


@cache
def _directions(p: int, count: int) -> Floats:
    """Evenly spread unit vectors, from Roberts's additive recurrence."""
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (p + 1))
    steps = root ** -np.arange(1.0, p + 1)
    vectors = special.ndtri((0.5 + np.arange(1, count + 1)[:, None] * steps) % 1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def stand_ins(summand: Summand) -> list[Summand]:
    """Three smooth objectives, from blurred to as sharp as `summand` or nearly."""
    if summand.stepped:
        return [summand.sharpened(sharpness) for sharpness in _STEP_SHARPNESS]
    return [*(summand.sharpened(blur) for blur in _BLURS), summand]


class Ball:
    """Thresholds base + point @ columns, for points within `radius` of zero.

    One of several searches of the same problem takes only its `share` of the usual effort.
    """

    def __init__(self, base: Floats, columns: Floats, radius: float, share: float = 1.0) -> None:
        self.base, self.columns, self.radius = base, columns, radius
        self.rounds = int(max(share * min(_EFFORT / len(base), _MOST_ROUNDS), _FEWEST_ROUNDS))
        self.vast = len(base) > _VAST

    def maximise(self, summand: Summand, starts: list[Floats]) -> Optimum:
        """The best point found, which is no lower than any of `starts`."""
        ball, summand = self.live(summand)
        if summand.stepped:
            return ball._maximise_steps(summand, starts)
        return ball.climb(summand, ball.explore(summand, starts)[0].point, PRECISION, _ROUGH)

    def live(self, summand: Summand) -> tuple["Ball", Summand]:
        """The same search and objective, on the units that count in it."""
        summand, kept = summand.live()
        return self if kept is None else self._on(kept), summand

    def _on(self, rows: Ints) -> "Ball":
        ball = copy(self)
        ball.base, ball.columns = self.base[rows], self.columns.take(rows, axis=1)
        return ball

    def climb(
        self, summand: Summand, start: Floats, precision: float = _ROUGH, stride: float = _STRIDE
    ) -> Optimum:
        """The peak above `start`."""
        peak = climb(summand, self.base, self.columns, start, self.radius, stride, precision)
        return Optimum(*peak)

    def explore(self, summand: Summand, starts: list[Floats]) -> list[Optimum]:
        """Distinct peaks, best first.

        With very many units there is usually one. That is taken to be so if the peak of a part of
        them, spread evenly over the estimates, leads to the same place as the first start does.
        """
        if self.vast and len(self.base) > _SAMPLED:
            places = summand.sharpness[0] * (summand.location[0] - self.base) + self.columns[0]
            step = len(self.base) // _SAMPLED + 1
            rows = np.sort(np.argsort(places)[step // 2 :: step])
            found = self._on(rows)._explore(summand.take(rows), starts)[0]
            own, other = (self.climb(summand, seed) for seed in (starts[0], found.point))
            if len(starts) == 1 and np.linalg.norm(own.point - other.point) < _SAME:
                return [best_of([own, other])]
            starts = [*starts, other.point]
        return self._explore(summand, starts)

    def _explore(self, summand: Summand, starts: list[Floats]) -> list[Optimum]:
        coarse, soft = (summand.sharpened(blur) for blur in _BLURS)
        hill = self.climb(coarse, starts[0], _COARSE, 3 * _STRIDE).point
        peaks = _Peaks()
        for seed in (*starts, self.climb(soft, hill, _COARSE, 2 * _STRIDE).point):
            peaks.add(self.climb(summand, seed))
        home = peaks[0].point / max(1.0, float(np.linalg.norm(peaks[0].point)))
        headings = _directions(len(hill), self.rounds * (_LINES + _OUTPOSTS))
        for turn, own in enumerate(np.split(headings, self.rounds)):
            for k in range(_OUTPOSTS):
                outpost = home + own[k] * (1 + 2 * ((turn * _OUTPOSTS + k) * _GOLDEN % 1))
                seed = self.climb(soft, outpost, _COARSE, 3 * _STRIDE).point
                peaks.add(self.climb(summand, seed))
            # Every other round looks out from a lesser peak, to leave the leader's valley.
            centre = peaks[(turn // 2 + 1) % len(peaks) if turn % 2 else 0].point
            reaches = [_REACHES[(turn * _LINES + k) % len(_REACHES)] for k in range(_LINES)]
            for seed in self._crossings(summand, centre, own[_OUTPOSTS:], reaches):
                peaks.add(self.climb(summand, seed))
        return peaks

    def _crossings(
        self, summand: Summand, centre: Floats, headings: Floats, reaches: list[float]
    ) -> list[Floats]:
        """The highest peaks, other than the centre's, on lines through it."""
        base, found = self.base + centre @ self.columns, []
        for heading, reach in zip(headings, reaches, strict=True):
            lo, hi = _chord(centre, heading, self.radius, reach)
            if hi - lo > _SAME:
                values, _ = profile(summand, base, heading @ self.columns, lo, hi, _WORK)
                places, heights = (a.tolist() for a in highest_peaks(values, lo, hi, _CLIMBS))
                pairs = zip(places, heights, strict=True)
                found += [(height, t, heading) for t, height in pairs if abs(t) > _SAME]
        found.sort(key=lambda peak: -peak[0])
        return [centre + t * heading for _, t, heading in found[:_CLIMBS]]

    def _maximise_steps(self, summand: Summand, starts: list[Floats]) -> Optimum:
        """Exact line searches, from the starts and from the peaks of smooth stand-ins."""
        point, seeds = starts[0], list(starts)
        *blurred, sharp = stand_ins(summand)
        for smooth in blurred:
            point = self.climb(smooth, point).point
            seeds.append(point)
        peaks = self.explore(sharp, [point])
        seeds += [peak.point for peak in peaks[:_FINALISTS]]
        p, lines = len(point), _STEP_LINES * (self.rounds + 1)
        headings = _directions(p, lines)
        first = np.concatenate([np.eye(p), headings[:4]])
        if self.vast:
            seeds = [max(seeds, key=lambda s: total(summand, self.base + s @ self.columns))]
        walked = sorted((self._walk(summand, s, first) for s in seeds), key=lambda o: -o.value)
        return best_of([self._walk(summand, o.point, headings) for o in walked[:_FINALISTS]])

    def _walk(self, summand: Summand, point: Floats, headings: Floats) -> Optimum:
        """Move to the middle of the best step along each heading in turn."""
        point, on_edge = _step_along(summand, self.base, self.columns, self.radius, point, headings)
        return Optimum(point, total(summand, self.base + point @ self.columns), on_edge)


@compiled_in_order
def _chord(centre: Floats, heading: Floats, radius: float, reach: float) -> tuple[float, float]:
    """The stretch of a line that is within the ball, and within `reach` of its centre."""
    middle, room = 0.0, radius**2
    for j in range(len(centre)):
        middle -= centre[j] * heading[j]
        room -= centre[j] ** 2
    half = np.sqrt(max(middle**2 + room, 0.0))
    return max(middle - half, -reach), min(middle + half, reach)


@compiled_in_order
def _step_along(
    summand: Summand, base: Floats, columns: Floats, radius: float, start: Floats, headings: Floats
) -> tuple[Floats, bool]:
    """Where a walk ends, and whether its last step reaches the ball's surface."""
    point, on_edge = start.copy(), False
    thresholds, direction = np.empty(len(base)), np.empty(len(base))
    for heading in headings:
        for i in range(len(base)):
            thresholds[i], direction[i] = base[i], 0.0
        for j in range(len(point)):
            for i in range(len(base)):
                thresholds[i] += point[j] * columns[j, i]
                direction[i] += heading[j] * columns[j, i]
        lo, hi = _chord(point, heading, radius, np.inf)
        t, _, on_edge = best_step(summand, thresholds, direction, lo, hi)
        for j in range(len(point)):
            point[j] += t * heading[j]
    return point, on_edge


class _Peaks(list[Optimum]):
    """Distinct peaks, best first."""

    def __init__(self) -> None:
        self._points: list[list[float]] = []

    def add(self, peak: Optimum) -> None:
        """It takes the place of a lower copy of it."""
        point = peak.point.tolist()
        for k, other in enumerate(self._points):
            if math.dist(point, other) < _SAME:
                if best_of([self[k], peak]) is not peak:
                    return
                del self[k], self._points[k]
                break
        place = bisect(self, -peak.value, key=lambda optimum: -optimum.value)
        self.insert(place, peak)
        self._points.insert(place, point)

"""The maximum of estimated welfare over several parameters, in which thresholds are linear.

Coordinates are in standard errors (see `Frame`), and the region is a ball. The objective has many
local maxima, or peaks. The search first climbs it at a wide bandwidth, where it has few, and
follows that peak as the bandwidth narrows to the true one. It does so from distant starts too. It
then scans lines through the best points, and climbs the other peaks that those lines cross.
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

# Factors that divide the bandwidth, and so widen the kernel. At the paper's, 1 / h is then near 1.5
# and 2.5, and the objective has few local maxima.
_BLURS = (0.35, 0.6)
_STEP_SHARPNESS = (1.0, 2.0, 4.0)  # of the normal kernels that smooth a step, per unit of noise
_COARSE, _ROUGH = 3e-2, 3e-3  # tolerances of exploratory climbs: at wide bandwidths, and at its own
_SAME = 0.05  # the distance within which two climbs found the same peak
_STRIDE = 0.1  # a climb's first step: well within one oscillation of the objective
_WORK = 300.0  # evaluations that the scan of a line may spend on each unit
_REACHES = (1.0, 3.0, np.inf)  # how far successive lines go from their centre

# Oscillations shrink against the trend as units are added, and each costs more to look at. So the
# rounds of exploration number _EFFORT / n, within these limits.
_EFFORT, _FEWEST_ROUNDS, _MOST_ROUNDS = 10_000, 1, 16
_FAR_STARTS, _LINES, _CLIMBS = 3, 4, 3  # in each round: starts, lines, and climbs from the lines
_GOLDEN = (5**0.5 - 1) / 2  # spreads the far starts evenly, from 1 to 3 standard errors out
_STEP_LINES = 12  # exact line searches of a step function, for each round and finalist
_FINALISTS = 4  # the best points of a step function, from which the search goes on
_SUBSAMPLE_FROM, _SAMPLED = 150_000, 40_000  # units: when a subsample is explored, and its size


@cache
def _directions(p: int, count: int) -> Floats:
    """`count` evenly spread unit vectors in `p` dimensions, as rows, without random numbers.

    Roberts's low-discrepancy sequence, whose steps are powers of the root of x^(p + 1) = x + 1, is
    turned into normal quantiles and scaled to length one. A search takes its lines and its distant
    starts along them, and so needs no seed.
    """
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (p + 1))
    steps = root ** -np.arange(1.0, p + 1)
    vectors = special.ndtri((0.5 + np.arange(1, count + 1)[:, None] * steps) % 1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def smoothed_versions(summand: Summand) -> list[Summand]:
    """Three smooth versions of `summand`, from the widest bandwidth to the narrowest.

    Wider ones have fewer local maxima, and guide a search. The last is `summand` itself, unless
    that is a step function, which has no gradient to climb.
    """
    if summand.stepped:
        return [summand.sharpened(sharpness) for sharpness in _STEP_SHARPNESS]
    return [*(summand.sharpened(blur) for blur in _BLURS), summand]


class Ball:
    """A search over thresholds base + point @ columns, for points within `radius` of zero.

    `columns` is parameters by units. Where one problem needs several searches, each takes only its
    `share` of the usual rounds of exploration.
    """

    def __init__(self, base: Floats, columns: Floats, radius: float, share: float = 1.0) -> None:
        """Set up a search over thresholds base + point @ columns, within `radius` of zero.

        It gets fewer rounds of exploration the more units there are, since the objective is then
        smoother and slower to evaluate. `share` scales the rounds, where a problem needs several
        searches.
        """
        self.base, self.columns, self.radius = base, columns, radius
        self.rounds = int(max(share * min(_EFFORT / len(base), _MOST_ROUNDS), _FEWEST_ROUNDS))
        self.is_large = len(base) > _SUBSAMPLE_FROM

    def maximise(self, summand: Summand, starts: list[Floats]) -> Optimum:
        """The point in the ball with the highest estimated welfare that the search finds.

        Welfare is the sum of the units' `summand`, and is no lower there than at any of `starts`. A
        step function, as for counts, is searched along lines. A smooth one is climbed from many
        points, and the best peak is then climbed precisely.
        """
        ball, summand = self.live(summand)
        if summand.stepped:
            return ball._maximise_steps(summand, starts)
        return ball.climb(summand, ball.explore(summand, starts)[0].point, PRECISION, _ROUGH)

    def live(self, summand: Summand) -> tuple["Ball", Summand]:
        """This search and `summand`, less the units whose summand is zero if they are many.

        Such units, as those of weight zero, take time and cannot affect the maximum.
        """
        summand, kept = summand.live()
        return self if kept is None else self._restricted(kept), summand

    def _restricted(self, rows: Ints) -> "Ball":
        """A copy of this search that has only the units in `rows`.

        It saves time, by dropping units that add nothing or by exploring a subsample.
        """
        ball = copy(self)
        ball.base, ball.columns = self.base[rows], self.columns.take(rows, axis=1)
        return ball

    def climb(
        self, summand: Summand, start: Floats, precision: float = _ROUGH, stride: float = _STRIDE
    ) -> Optimum:
        """The local maximum reached from `start`, to `precision`. `stride` is the first step.

        The objective is estimated welfare, the sum of the units' `summand`. The climb is BFGS, and
        stays within the ball.
        """
        peak = climb(summand, self.base, self.columns, start, self.radius, stride, precision)
        return Optimum(*peak)

    def explore(self, summand: Summand, starts: list[Floats]) -> list[Optimum]:
        """The distinct local maxima of a smooth objective that a multistart finds, best first.

        With very many units there is usually only one. So a subsample, spread evenly over the
        estimates, is explored first. If there is one start, and it climbs on all units to the same
        place as the subsample's best point does, that place is returned without further search.
        """
        if self.is_large and len(self.base) > _SAMPLED:
            places = summand.sharpness[0] * (summand.location[0] - self.base) + self.columns[0]
            step = len(self.base) // _SAMPLED + 1
            rows = np.sort(np.argsort(places)[step // 2 :: step])
            found = self._restricted(rows)._multistart(summand.take(rows), starts)[0]
            own, other = (self.climb(summand, seed) for seed in (starts[0], found.point))
            if len(starts) == 1 and np.linalg.norm(own.point - other.point) < _SAME:
                return [best_of([own, other])]
            starts = [*starts, other.point]
        return self._multistart(summand, starts)

    def _multistart(self, summand: Summand, starts: list[Floats]) -> list[Optimum]:
        """Climb from many points, and return the distinct local maxima, best first.

        Estimated welfare oscillates in the parameters, so one climb may miss its maximum. The first
        climbs are from `starts`, and from the maximum at wider bandwidths. Each round then adds
        distant starts, first climbed at a wider bandwidth, and the peaks on lines through one of
        the best points so far.
        """
        coarse, soft = (summand.sharpened(blur) for blur in _BLURS)
        coarse_peak = self.climb(coarse, starts[0], _COARSE, 3 * _STRIDE).point
        peaks = _Peaks()
        for seed in (*starts, self.climb(soft, coarse_peak, _COARSE, 2 * _STRIDE).point):
            peaks.add(self.climb(summand, seed))
        anchor = peaks[0].point / max(1.0, float(np.linalg.norm(peaks[0].point)))
        headings = _directions(len(coarse_peak), self.rounds * (_LINES + _FAR_STARTS))
        for turn, own in enumerate(np.split(headings, self.rounds)):
            for k in range(_FAR_STARTS):
                far_start = anchor + own[k] * (1 + 2 * ((turn * _FAR_STARTS + k) * _GOLDEN % 1))
                seed = self.climb(soft, far_start, _COARSE, 3 * _STRIDE).point
                peaks.add(self.climb(summand, seed))
            # Every other round draws its lines through a lower peak, to cover new ground.
            centre = peaks[(turn // 2 + 1) % len(peaks) if turn % 2 else 0].point
            reaches = [_REACHES[(turn * _LINES + k) % len(_REACHES)] for k in range(_LINES)]
            for seed in self._peaks_on_lines(summand, centre, own[_FAR_STARTS:], reaches):
                peaks.add(self.climb(summand, seed))
        return peaks

    def _peaks_on_lines(
        self, summand: Summand, centre: Floats, headings: Floats, reaches: list[float]
    ) -> list[Floats]:
        """New starts for climbs: the highest peaks of the objective on lines through `centre`.

        Each line runs along a row of `headings`, for its entry in `reaches` on either side. The
        peak at `centre` itself is left out.
        """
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
        """Search a step-function objective, which has no gradient, by exact line searches.

        They begin at `starts` and at the peaks of smoothed versions of the objective. Each of those
        points gets a few lines, and the best of them many more.
        """
        point, seeds = starts[0], list(starts)
        *blurred, sharp = smoothed_versions(summand)
        for smooth in blurred:
            point = self.climb(smooth, point).point
            seeds.append(point)
        peaks = self.explore(sharp, [point])
        seeds += [peak.point for peak in peaks[:_FINALISTS]]
        p, lines = len(point), _STEP_LINES * (self.rounds + 1)
        headings = _directions(p, lines)
        first = np.concatenate([np.eye(p), headings[:4]])
        if self.is_large:
            seeds = [max(seeds, key=lambda s: total(summand, self.base + s @ self.columns))]
        searched = sorted(
            (self._line_searches(summand, s, first) for s in seeds), key=lambda o: -o.value
        )
        return best_of(
            [self._line_searches(summand, o.point, headings) for o in searched[:_FINALISTS]]
        )

    def _line_searches(self, summand: Summand, point: Floats, headings: Floats) -> Optimum:
        """From `point`, maximise a step-function objective along each of `headings` in turn.

        Such an objective, as welfare for counts is, has no gradient to climb, but can be maximised
        exactly on a line.
        """
        point, on_edge = _best_steps(summand, self.base, self.columns, self.radius, point, headings)
        return Optimum(point, total(summand, self.base + point @ self.columns), on_edge)


@compiled_in_order
def _chord(centre: Floats, heading: Floats, radius: float, reach: float) -> tuple[float, float]:
    """The range of t for which centre + t heading is in the ball, and |t| is at most `reach`.

    The ball has this `radius` about zero, and `heading` has length one. A search along that line
    keeps to this range, so as to stay in its region.
    """
    middle, room = 0.0, radius**2
    for j in range(len(centre)):
        middle -= centre[j] * heading[j]
        room -= centre[j] ** 2
    half = np.sqrt(max(middle**2 + room, 0.0))
    return max(middle - half, -reach), min(middle + half, reach)


@compiled_in_order
def _best_steps(
    summand: Summand, base: Floats, columns: Floats, radius: float, start: Floats, headings: Floats
) -> tuple[Floats, bool]:
    """From `start`, move to the middle of the objective's highest step along each heading in turn.

    The objective is a step function of the thresholds base + point @ columns, and points stay
    within `radius` of zero. Returns the last point, and whether its step reaches the ball's
    surface.
    """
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
    """The distinct local maxima that a search has found, kept in order with the highest first."""

    def __init__(self) -> None:
        """Start with no local maxima. `_points` will mirror their places, for quick distances."""
        self._points: list[list[float]] = []

    def add(self, peak: Optimum) -> None:
        """Record `peak`, a local maximum that a climb reached, keeping the highest first.

        Two within the distance `_SAME` are one maximum that was found twice, so only the higher
        stays.
        """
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

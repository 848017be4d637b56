"""The maximum over a box of parameters, on which thresholds may depend in any way.

Thresholds are replaced by straight pieces, the linear searches solve each piece, and only points
whose true objective is higher are accepted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from assuremodels.data import Floats
from assuremodels.families import Summand
from assuremodels.search.ascent import Optimum, best_of, total
from assuremodels.search.ball import Ball, stand_ins
from assuremodels.search.frame import Frame, tempered
from assuremodels.search.line import highest_peaks, profile
from assuremodels.search.steps import best_step

_FAR = 1e4  # in standard errors: where an infinite threshold is put in a straight piece
_PIECES, _PER_RIVAL, _ZOOMS, _ZOOM = 24, 8, 3, 6.0  # along one parameter
_WORK = 16.0  # evaluations that a piece may spend on each unit
_SCREENED, _PROMISING = 64, 3  # points tried across a box, and how many become starts
_TRUST, _OUTLOOK = 1.0, 4.0  # the radius of a straight piece when refining, and when exploring
_ROUGH, _FINE = 2e-2, 1e-5  # precisions, in standard errors
_ITERATIONS = 25
_LATTICE = 2.0**-7  # steps are rounded to this share of their precision, as in `climb`


@dataclass(frozen=True)
class Surface:
    """Thresholds as a function of a point between `lo` and `hi`.

    `jacobian(point, thresholds)` is parameters by units. `centre` is an observation near which
    each threshold matters, and `compass` orients the axes, as in `Frame.of`. `screen` asks for
    starts across the whole box, which must be finite. Without `climbs`, only the starts are tried.
    A search along one parameter cuts the box into `pieces`.
    """

    thresholds: Callable[[Floats], Floats]
    jacobian: Callable[[Floats, Floats], Floats]
    lo: Floats
    hi: Floats
    centre: Floats
    noise: Floats
    compass: Floats
    screen: bool = False
    climbs: bool = True
    pieces: int = _PIECES

    def maximise(self, summand: Summand, starts: list[Floats]) -> Optimum:
        """The best point found, which is no lower than any of `starts` that is in the box."""
        found = [self.at(summand, start) for start in starts]
        if not self.climbs:
            return best_of(found)
        free = np.flatnonzero(self.lo < self.hi)
        if len(free) == 1:
            found.append(self._along(summand, found[0].point, free[0]))
        elif len(free):
            found += self._across(summand, [optimum.point for optimum in found], free)
        return self._marked(best_of(found))

    def polish(self, summand: Summand, starts: list[Floats]) -> Optimum:
        """The highest of the peaks above `starts`."""
        best = best_of([self._refine(summand, start, _ROUGH) for start in starts])
        return self._marked(self._refine(summand, best.point, _FINE))

    def _marked(self, best: Optimum) -> Optimum:
        """The optimum, saying whether it is on the edge of the box."""
        free = self.lo < self.hi
        margin = np.minimum(best.point - self.lo, self.hi - best.point)[free]
        width = np.nan_to_num((self.hi - self.lo)[free], posinf=0.0)
        return best._replace(on_edge=bool(np.any(margin <= 1e-9 * width)))

    def at(self, summand: Summand, point: Floats) -> Optimum:
        """The objective at the nearest point of the box."""
        point = np.clip(point, self.lo, self.hi)
        return Optimum(point, total(summand, self.thresholds(point)))

    def _finite(self, thresholds: Floats) -> Floats:
        far = self.centre + np.sign(thresholds) * _FAR * self.noise
        return np.where(np.isfinite(thresholds), thresholds, far)

    def _along(self, summand: Summand, point: Floats, axis: int) -> Optimum:
        """The global maximum along one axis."""

        def moved(position: float) -> Floats:
            return np.where(np.arange(len(point)) == axis, position, point)

        def node(position: float) -> tuple[float, Floats]:
            return position, self._finite(self.thresholds(moved(position)))

        def piece(left: tuple[float, Floats], right: tuple[float, Floats]) -> Optimum:
            direction = right[1] - left[1]
            if summand.stepped:
                share = best_step(summand, left[1], direction, 0.0, 1.0)[0]
            else:
                values, _ = profile(summand, left[1], direction, 0.0, 1.0, _WORK)
                share = highest_peaks(values, 0.0, 1.0, 1)[0][0]
            return self.at(summand, moved(left[0] + share * (right[0] - left[0])))

        lo, hi = self.lo[axis], self.hi[axis]
        nodes = map(node, np.linspace(lo, hi, self.pieces + 1))
        found = sorted((piece(*ends) for ends in pairwise(nodes)), key=lambda o: -o.value)
        found, half = found[: self.pieces // _PER_RIVAL], (hi - lo) / self.pieces
        for _ in range(_ZOOMS):
            half /= _ZOOM
            ends = [np.clip(o.point[axis] + np.array([-half, half]), lo, hi) for o in found]
            closer = [piece(node(left), node(right)) for left, right in ends]
            found = [best_of(list(pair)) for pair in zip(found, closer, strict=True)]
        return best_of(found)

    def _across(self, summand: Summand, starts: list[Floats], free: np.ndarray) -> list[Optimum]:
        """Follow peaks from blurred to sharp, then look around the best."""
        blurred, _, sharp = stand_ins(summand)
        if self.screen:
            sobol = scipy.stats.qmc.Sobol(len(self.lo), scramble=False)
            shares = sobol.random(_SCREENED) + 0.5 / _SCREENED
            tried = [self.at(blurred, self.lo + share * (self.hi - self.lo)) for share in shares]
            tried.sort(key=lambda optimum: -optimum.value)
            starts = starts + [optimum.point for optimum in tried[:_PROMISING]]
        hills = [self._refine(blurred, start, _ROUGH).point for start in starts]
        best = best_of([self._refine(sharp, point, _ROUGH) for point in [starts[0], *hills]])
        best = self.at(summand, best.point)
        frame, base = self._linearise(best.point)
        if len(frame.columns):
            origin = np.zeros(len(frame.columns))
            step = Ball(base, frame.columns, _OUTLOOK).maximise(summand, [origin]).point
            other = best.point + frame.basis @ step
            other = other if summand.stepped else self._refine(summand, other, _ROUGH).point
            best = best_of([best, self.at(summand, other)])
        if not summand.stepped:
            return [self._refine(summand, best.point, _FINE)]
        for axis in free:
            best = best_of([best, self._along(summand, best.point, axis)])
        return [best]

    def _linearise(self, point: Floats, summand: Summand | None = None) -> tuple[Frame, Floats]:
        """The straight piece at a point, less parameters that `summand` pushes out of the box."""
        thresholds = self.thresholds(point)
        base = self._finite(thresholds)
        jacobian = np.nan_to_num(self.jacobian(point, thresholds), posinf=0.0, neginf=0.0)
        held = self.lo == self.hi
        if summand is not None and np.any((point <= self.lo) | (point >= self.hi)):
            gradient = jacobian @ summand.at(base)[1]
            held = held | np.where(gradient < 0, point <= self.lo, point >= self.hi)
        jacobian[held] = 0.0
        return Frame.of(jacobian, tempered(base - self.centre, self.noise, 1.0), self.compass), base

    def _refine(self, summand: Summand, start: Floats, precision: float) -> Optimum:
        """A trust-region climb, each step of which climbs the straight piece."""
        best, radius = self.at(summand, start), _TRUST
        for _ in range(_ITERATIONS):
            frame, base = self._linearise(best.point, summand)
            if not len(frame.columns):
                break
            origin = np.zeros(len(frame.columns))
            step = Ball(base, frame.columns, radius).climb(summand, origin, precision / 4).point
            step = np.rint(step / (_LATTICE * precision)) * (_LATTICE * precision)
            while (length := float(np.linalg.norm(step))) > precision:
                trial = self.at(summand, best.point + frame.basis @ step)
                if trial.value > best.value:
                    best, radius = trial, min(3 * length, _OUTLOOK)
                    break
                step = step / 3
            else:
                break
        return best

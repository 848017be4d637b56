"""The maximum of estimated welfare over a box of parameters, for thresholds of any form.

Thresholds are approximated by linear functions of the parameters, piece by piece. The searches for
linear thresholds solve each piece, and a point is accepted only if its true objective is higher.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from assuremodels.data import Floats
from assuremodels.families import Summand
from assuremodels.search.ascent import Optimum, best_of, total
from assuremodels.search.ball import Ball, smoothed_versions
from assuremodels.search.frame import Frame, tempered
from assuremodels.search.line import highest_peaks, profile
from assuremodels.search.steps import best_step

_FAR = 1e4  # in standard errors: replaces an infinite threshold, which cannot be interpolated
# Along one parameter the box is cut into _PIECES, of which the best one in _PIECES_PER_CANDIDATE is
# searched again _ZOOMS times, each time in a window _ZOOM times as narrow.
_PIECES, _PIECES_PER_CANDIDATE, _ZOOMS, _ZOOM = 24, 8, 3, 6.0
_WORK = 16.0  # evaluations that the scan of a piece may spend on each unit
_SCREENED, _PROMISING = 64, 3  # points tried across a box, and how many become starts
_TRUST, _WIDEST_TRUST = 1.0, 4.0  # a trust region's first and greatest radius, in standard errors
_ROUGH, _FINE = 2e-2, 1e-5  # tolerances of exploratory and of final climbs, in standard errors
_ITERATIONS = 25  # a cap on trust-region steps, so that every climb ends
_LATTICE = 2.0**-7  # steps are rounded to this share of their precision, as in `climb`


@dataclass(frozen=True)
class Surface:
    """A search over parameters from `lo` to `hi`, on which `thresholds` may depend in any way.

    Attributes
    ----------
    jacobian
        Gives the thresholds' derivatives, parameters by units, from a point and its thresholds.
    centre, noise
        For each unit, an observation near which its threshold matters, and its standard error.
    compass
        A number for each unit that fixes the rotation of the search's axes: see `Frame.of`.
    screen
        Whether to look for starts across the whole box, which must then be finite.
    climbs
        Whether to search at all. If not, only the starts are compared.
    pieces
        The number of linear pieces into which a search along one parameter cuts the box.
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
        """The parameters in the box with the highest estimated welfare that the search finds.

        Welfare is the sum of the units' `summand`, and is no lower there than at any start inside
        the box. Only the `free` parameters, whose bounds differ, are searched.
        """
        found = [self.at(summand, start) for start in starts]
        if not self.climbs:
            return best_of(found)
        free = np.flatnonzero(self.lo < self.hi)
        if len(free) == 1:
            found.append(self._maximise_axis(summand, found[0].point, free[0]))
        elif len(free):
            found += self._maximise_jointly(summand, [optimum.point for optimum in found], free)
        return self._with_edge_flag(best_of(found))

    def polish(self, summand: Summand, starts: list[Floats]) -> Optimum:
        """The best local maximum reached from `starts`, without a global search.

        It serves a class that has found promising points by its own search. Each is climbed
        roughly, and the best one precisely.
        """
        best = best_of([self._refine(summand, start, _ROUGH) for start in starts])
        return self._with_edge_flag(self._refine(summand, best.point, _FINE))

    def _with_edge_flag(self, best: Optimum) -> Optimum:
        """`best`, with `on_edge` set if a parameter that is free to move is at a bound.

        The bound, and not the data, may then have set the result, so the fit reports no standard
        errors for its parameters.
        """
        free = self.lo < self.hi
        margin = np.minimum(best.point - self.lo, self.hi - best.point)[free]
        width = np.nan_to_num((self.hi - self.lo)[free], posinf=0.0)
        return best._replace(on_edge=bool(np.any(margin <= 1e-9 * width)))

    def at(self, summand: Summand, point: Floats) -> Optimum:
        """The point of the box that is nearest to `point`, with the objective there.

        The objective is estimated welfare, the sum of the units' `summand`. Searches score their
        candidates here, so that none lies outside the box.
        """
        point = np.clip(point, self.lo, self.hi)
        return Optimum(point, total(summand, self.thresholds(point)))

    def _finite(self, thresholds: Floats) -> Floats:
        """`thresholds`, with infinite ones put far from their units, so that they interpolate."""
        far = self.centre + np.sign(thresholds) * _FAR * self.noise
        return np.where(np.isfinite(thresholds), thresholds, far)

    def _maximise_axis(self, summand: Summand, point: Floats, axis: int) -> Optimum:
        """Search the whole range of the parameter `axis`, holding the others as in `point`.

        The range is cut into pieces, over which thresholds are interpolated linearly and scanned.
        The best few results are then refined in ever narrower windows, where the interpolation is
        closer.
        """

        def moved(position: float) -> Floats:
            """`point`, with the searched parameter set to `position`."""
            return np.where(np.arange(len(point)) == axis, position, point)

        def node(position: float) -> tuple[float, Floats]:
            """An end of a piece: the searched parameter's value, and finite thresholds there."""
            return position, self._finite(self.thresholds(moved(position)))

        def piece(left: tuple[float, Floats], right: tuple[float, Floats]) -> Optimum:
            """The best point on one piece of the range, scored by the true objective.

            `left` and `right` are the piece's ends: each is a value of the parameter, and the
            thresholds there. Thresholds are taken as linear between them, so that a fast line
            search can find the point.
            """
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
        found, half = found[: self.pieces // _PIECES_PER_CANDIDATE], (hi - lo) / self.pieces
        for _ in range(_ZOOMS):
            half /= _ZOOM
            ends = [np.clip(o.point[axis] + np.array([-half, half]), lo, hi) for o in found]
            closer = [piece(node(left), node(right)) for left, right in ends]
            found = [best_of(list(pair)) for pair in zip(found, closer, strict=True)]
        return best_of(found)

    def _maximise_jointly(
        self, summand: Summand, starts: list[Floats], free: np.ndarray
    ) -> list[Optimum]:
        """Search several parameters, those indexed by `free`. Returns a list of the one best point.

        Each start is climbed at a wide bandwidth, and then at the true one. A global search of the
        thresholds' linear approximation at the best point then looks for a higher peak nearby.
        Last, a smooth objective gets a precise climb, and a step function a search along each axis.
        """
        blurred, _, sharp = smoothed_versions(summand)
        if self.screen:
            sobol = scipy.stats.qmc.Sobol(len(self.lo), scramble=False)
            shares = sobol.random(_SCREENED) + 0.5 / _SCREENED
            tried = [self.at(blurred, self.lo + share * (self.hi - self.lo)) for share in shares]
            tried.sort(key=lambda optimum: -optimum.value)
            starts = starts + [optimum.point for optimum in tried[:_PROMISING]]
        smooth_peaks = [self._refine(blurred, start, _ROUGH).point for start in starts]
        best = best_of([self._refine(sharp, point, _ROUGH) for point in [starts[0], *smooth_peaks]])
        best = self.at(summand, best.point)
        frame, base = self._linearise(best.point)
        if len(frame.columns):
            origin = np.zeros(len(frame.columns))
            step = Ball(base, frame.columns, _WIDEST_TRUST).maximise(summand, [origin]).point
            other = best.point + frame.basis @ step
            other = other if summand.stepped else self._refine(summand, other, _ROUGH).point
            best = best_of([best, self.at(summand, other)])
        if not summand.stepped:
            return [self._refine(summand, best.point, _FINE)]
        for axis in free:
            best = best_of([best, self._maximise_axis(summand, best.point, axis)])
        return [best]

    def _linearise(self, point: Floats, summand: Summand | None = None) -> tuple[Frame, Floats]:
        """The thresholds' linear approximation at `point`, to which the fast linear searches apply.

        Returns orthonormal coordinates for steps from `point`, and the thresholds there. Parameters
        whose bounds are equal are held fixed. Given a `summand`, so are those at a bound where the
        objective's gradient points out of the box.
        """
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
        """Climb from `start` to a local maximum of a smooth objective, by a trust-region method.

        Each step maximises the objective with thresholds linearised, and is shortened until the
        true objective rises. The climb ends when a step is no longer than `precision`, in standard
        errors.
        """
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
                    best, radius = trial, min(3 * length, _WIDEST_TRUST)
                    break
                step = step / 3
            else:
                break
        return best

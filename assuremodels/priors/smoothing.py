"""Local linear regression on log sigma, in time linear in the number of units."""

import numpy as np

from assuremodels._tools.arrays import quantile
from assuremodels.data import Floats
from assuremodels.priors.weighted import WeightedRows, all_equal, sums

_KNOTS = 200  # several to the narrowest bandwidth
_NARROWEST, _WIDEST = 0.025, 2.0  # bandwidths, as shares of the range of log sigma
_TAIL_UNITS, _TAIL_SHARE = 5, 0.002  # the most extreme standard errors count as the next ones in
_NEIGHBOURS = 20  # a window widens until it holds this many units, to bridge gaps
_PILOT_DEGREE = 4  # of the polynomial whose curvature sets the bandwidth (Fan and Gijbels, 1996)
_EPANECHNIKOV = 15.0  # the kernel's roughness over its squared variance
_RIDGE = 0.5  # imagined units, a bandwidth away, that damp a slope for which there is little data


class Smoother:
    """An Epanechnikov smoother on binned data, with the plug-in bandwidth for `target`.

    Attributes
    ----------
    knots
        The equally spaced values of log sigma at which it is evaluated.
    size
        The effective number of units behind an estimate, averaged over the units.
    """

    def __init__(self, sample: WeightedRows, precision: Floats, target: Floats) -> None:
        """Work out the weights with which each knot's estimate combines the binned units.

        CLOSE uses this local linear smoother to estimate how the prior's mean and variance depend
        on log sigma. The *knots* are the grid of log sigma on which it is evaluated. Units count by
        their sample weights times `precision`. The bandwidth suits the values in `target`, and is
        widened where units are few.
        """
        logs = np.log(sample.scale)
        tail = min(max(_TAIL_UNITS / sample.total, _TAIL_SHARE), 0.25)
        low, high = quantile(logs, sample.weights, tail), -quantile(-logs, sample.weights, tail)
        count = 1 if all_equal(np.exp([low, high])) else _KNOTS
        self.knots = np.linspace(low, high, count)
        place = np.interp(logs, self.knots, np.arange(count))
        self._left = place.astype(np.intp)
        self._fraction, self._weights = place - self._left, sample.weights * precision

        mass, units = self._bin(self._weights), self._bin(sample.weights)
        grid = np.linspace(0, 1, count)
        offsets = grid - grid[:, None]
        widths = np.maximum(self._bandwidth(grid, mass, target, sample.total), _reach(grid, units))
        kernel = np.maximum(1 - (offsets / widths[:, None]) ** 2, 0)
        self._flat = kernel / (kernel @ mass)[:, None]
        centre = (self._flat * offsets) @ mass
        offsets -= centre[:, None]
        typical = np.interp(grid, grid[units > 0], mass[units > 0] / units[units > 0])
        ridge = _RIDGE * typical * np.minimum(widths, 1) ** 2 / (kernel @ mass)
        spread = (self._flat * offsets**2) @ mass + ridge
        self._linear = self._flat * (1 - offsets * (centre / spread)[:, None])
        sizes = 1 / (self._linear**2 @ self._bin(self._weights * precision))
        self.size = float(units @ sizes) / sample.total

    def smooth(self, values: Floats) -> Floats:
        """The local linear regression of the units' `values` on log sigma, at each knot."""
        return self._linear @ self._bin(self._weights * values)

    def average(self, values: Floats) -> Floats:
        """The kernel-weighted mean of `values` at each knot, which is positive if they all are."""
        return self._flat @ self._bin(self._weights * values)

    def _bin(self, values: Floats) -> Floats:
        """Totals of `values` at the knots, with each unit shared between the two beside it.

        Smoothing these totals, rather than the units, keeps the time linear in the number of units.
        The knots are a grid of log sigma.
        """
        count, right = len(self.knots), values * self._fraction
        totals = sums(self._left, values - right, count)
        return totals + sums(self._left + 1, right, count + 1)[:count]

    def _bandwidth(self, grid: Floats, mass: Floats, target: Floats, total: float) -> float:
        """Fan and Gijbels's rule-of-thumb bandwidth, as a share of the range of log sigma.

        It balances the curvature of a polynomial fitted to `target` against its residual variance.
        `mass` is the weight at each point of `grid`, and `total` is the number of units.
        """
        totals = self._bin(self._weights * target)
        filled = mass > 0
        if np.count_nonzero(filled) <= 2 * _PILOT_DEGREE:  # a few groups: each keeps to itself
            return _NARROWEST
        root = np.sqrt(mass[filled])
        design = np.vander(grid[filled], _PILOT_DEGREE + 1) * root[:, None]
        pilot = np.linalg.lstsq(design, totals[filled] / root, rcond=None)[0]
        explained = np.sum((design @ pilot) ** 2)
        dispersion = max(self._weights @ target**2 - explained, 0) / total
        curvature = mass @ np.polyval(np.polyder(pilot, 2), grid) ** 2
        if _EPANECHNIKOV * dispersion >= curvature * _WIDEST**5:
            return _WIDEST
        return max(float(_EPANECHNIKOV * dispersion / curvature) ** 0.2, _NARROWEST)


def _reach(grid: Floats, units: Floats) -> Floats:
    """For each knot, the least bandwidth within half of which lie `_NEIGHBOURS` units.

    It is a floor on the smoother's bandwidth, so that no window is nearly empty where standard
    errors are sparse. `units` is their number at each point of `grid`. A bandwidth is a share of
    the whole range.
    """
    count = len(grid)
    below = np.append(0, np.cumsum(units))
    knots, radii = np.arange(count)[:, None], np.arange(count)
    held = below[np.minimum(knots + radii + 1, count)] - below[np.maximum(knots - radii, 0)]
    # Half a unit short, so that rounding cannot decide when whole units fill a window exactly.
    return 2 * np.count_nonzero(held < _NEIGHBOURS - 0.499, axis=1) / count

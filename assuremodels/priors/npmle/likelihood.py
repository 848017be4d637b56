"""The grid-by-units likelihood matrix, by blocks and within a budget of memory."""

from collections.abc import Iterator

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels._tools.functions import exp
from assuremodels.data import Floats, Ints
from assuremodels.families import Observations

_CACHE_BYTES = 2**29  # blocks beyond this are recomputed whenever they are needed
_LEAST_LOG = -150.0  # smaller ratios are zero in effect, and their products would be slow denormals
_BLOCK_ENTRIES = 2**16  # of an atoms-by-units matrix at a time, so that it stays in the cache


def row_blocks(stop: int, atoms: int, first: int = 0) -> Iterator[slice]:
    """Slices of the units from `first` to `stop` that keep an atoms-by-units matrix small."""
    size = max(_BLOCK_ENTRIES // atoms, 1)
    return (slice(start, min(start + size, stop)) for start in range(first, stop, size))


@compiled_in_order
def _exponentiate(logs: Floats, peak: Floats) -> None:
    """Replace each row of `logs` by exp(row - peak), floored to avoid slow denormal numbers.

    It turns log likelihoods (atoms by units) into likelihoods over each unit's greatest, `peak`, in
    place, so that the NPMLE's sums neither overflow nor underflow.
    """
    for k in range(len(logs)):  # iterating over the rows would hide that they are contiguous
        row = logs[k]
        for i in range(len(peak)):
            row[i] = exp(max(row[i] - peak[i], _LEAST_LOG))


def exp_ratios(logs: Floats, peak: Floats) -> Floats:
    """Likelihoods over each unit's greatest, exp(logs - peak). `logs` may be overwritten.

    Bayes's rule and the NPMLE need a unit's likelihoods only up to a factor, and this one keeps
    them from underflowing.
    """
    logs = np.ascontiguousarray(logs)
    _exponentiate(logs.reshape(-1, len(peak)), peak)
    return logs


class Likelihood:
    """The likelihood matrix L, grid points by units, with each column scaled to a maximum of 1.

    Attributes
    ----------
    best
        The grid point at which each unit's likelihood is greatest.
    """

    def __init__(self, observations: Observations, grid: Floats) -> None:
        """Find each unit's greatest likelihood on `grid`, and cache as much of L as fits.

        L is the matrix of likelihoods, grid points by units, which the NPMLE's solver reads at
        every step. Each unit's are divided by its greatest, to avoid underflow.
        """
        self.observations, self.grid = observations, grid
        count = len(observations.y)
        # Each likelihood has one mode, so its best point is one of the two beside the estimate.
        above = np.minimum(np.searchsorted(grid, observations.located()[0]), len(grid) - 1)
        pair = np.stack([np.maximum(above - 1, 0), above])
        means = observations.means(grid[pair])
        logs = observations.family.log_likelihood(observations.y, observations.scale, means)
        self.best, self._peak = np.where(logs[0] >= logs[1], *pair), logs.max(axis=0)
        cached = min(count, _CACHE_BYTES // grid.nbytes)
        self._cache = np.empty((len(grid), cached))
        for rows in row_blocks(cached, len(grid)):
            self._cache[:, rows] = self._compute(grid, rows)

    def _compute(self, atoms: Floats, rows: slice) -> Floats:
        """The scaled likelihoods of the units in `rows` at `atoms`: atoms by units.

        Each unit's are divided by its greatest on the grid, to avoid underflow. This fills the
        solver's cache, and recomputes what does not fit in it.
        """
        return exp_ratios(self.observations.take(rows).log_likelihood(atoms), self._peak[rows])

    def blocks(self, points: Ints) -> Iterator[tuple[slice, Floats]]:
        """Slices of the units, each with a new matrix of their likelihoods at grid `points`.

        The NPMLE's solver works through these, so that its memory stays bounded however many units
        there are.
        """
        cached = self._cache.shape[1]
        for rows in row_blocks(cached, len(points)):
            yield rows, self._cache[points, rows]
        yield from self._uncached(self.grid[points])

    def _uncached(self, atoms: Floats) -> Iterator[tuple[slice, Floats]]:
        """Slices of the units that are beyond the cache, with their likelihoods at `atoms`.

        They are computed anew each time, since the whole likelihood matrix would take too much
        memory.
        """
        for rows in row_blocks(len(self.best), len(atoms), self._cache.shape[1]):
            yield rows, self._compute(atoms, rows)

    def mixture(self, mass: Floats) -> Floats:
        """L'mass: each unit's marginal likelihood under the prior with this `mass` on the grid.

        L is the matrix of likelihoods, grid points by units. The NPMLE maximises the weighted sum
        of the logs of these.
        """
        points = np.flatnonzero(mass)
        return np.concatenate([mass[points] @ block for _, block in self.blocks(points)])

    def totals(self, factors: Floats) -> Floats:
        """L factors: for each grid point, the units' likelihoods summed against `factors`.

        With each unit's weight over its marginal likelihood as `factors`, this is the gradient of
        the NPMLE's log-likelihood in the masses.
        """
        totals = self._cache @ factors[: self._cache.shape[1]]
        for rows, block in self._uncached(self.grid):
            totals += block @ factors[rows]
        return totals

    def gram(self, points: Ints, factors: Floats) -> Floats:
        """L diag(factors^2) L' among the grid's `points`, which gives the solver's Hessian.

        L is the matrix of likelihoods, grid points by units, and the solver is Newton's method for
        the NPMLE's masses.
        """
        gram = np.zeros((len(points), len(points)))
        for rows, block in self.blocks(points):
            block *= factors[rows]
            gram += block @ block.T
        return gram

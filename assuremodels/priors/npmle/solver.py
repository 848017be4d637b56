"""Maximise a mixture's likelihood over its weights, by Newton steps on the active support.

With shares w of the sample and densities f = L'x, the solver minimises sum(x) - w'log(f) over
x >= 0, whose minimum has sum(x) = 1. Its gradient is 1 - D, where D = L (w / f), and the mean
log-likelihood of x is within max(D) - 1, the gap, of the greatest on the grid.
"""

import contextlib
import threading
import warnings

import numpy as np
import scipy
from scipy import sparse

from assuremodels.data import Floats, Ints
from assuremodels.errors import ConvergenceError
from assuremodels.families import Observations
from assuremodels.priors.npmle.grid import cell_codes, lattice
from assuremodels.priors.npmle.likelihood import Likelihood
from assuremodels.priors.weighted import sums

MAX_GAP = 1e-6  # what every fit guarantees
_TARGET_GAP = 1e-7  # where steps stop
_ROUGH_GAP = 1e-4  # for a first solution, which binning may move by more
_MAX_STEPS = 200  # ten are usual
_BIN_FROM = 4000  # units; with fewer, binning saves nothing
_BINS_PER_NOISE, _BINS_PER_DOUBLING = 6, 4  # of the estimate, and of the noise
_START_SPACING = 1.0  # between the first atoms, in the noise of the units near them
_LEAST_KEPT = 0.1  # of each density after a step: Newton's method is slow to restore a lost one
_SUFFICIENT = 0.01  # Armijo's share of the promised decrease
_MAX_HALVINGS = 40  # a shorter step is lost in rounding
_RIDGE = 1e-11  # neighbouring atoms are collinear to rounding
_SPARSE = 1e-14  # smaller entries of the scaled Hessian are dropped
# Steps are measured in these powers of the gradient, tried in turn. A higher power keeps the last,
# tiny steps above Clarabel's tolerances, but moves the bounds so far off that it can fail.
_STEP_POWERS = (0.25, 0.0, 0.5)
_CLARABEL = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
_CVXPY = threading.Lock()  # it numbers its variables through a global counter


def _bounded_step(curvature: Floats, slope: Floats, room: Floats) -> Floats | None:
    """The least d'curvature d / 2 + slope'd over d >= -room, or None if Clarabel finds none.

    This quadratic programme gives a Newton step d in the NPMLE's masses, and `room` keeps them from
    turning negative. Clarabel is the solver that CVXPY calls.
    """
    import cvxpy as cp

    step = cp.Variable(len(slope))
    bound = step >= -room
    matrix = sparse.csc_array(np.where(curvature > _SPARSE, curvature, 0))
    model = cp.quad_form(step, matrix, assume_PSD=True) / 2 + slope @ step
    problem = cp.Problem(cp.Minimize(model), [bound])
    with warnings.catch_warnings(), contextlib.suppress(cp.SolverError):
        # The gap, not the solver's own verdict, decides whether a fit is accurate.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver=cp.CLARABEL, **_CLARABEL)
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        return None
    # An interior point never reaches a bound: it is there if its multiplier exceeds its distance.
    found = np.asarray(step.value)
    return np.where(room + found > bound.dual_value, found, -room)


def _newton_target(hessian: Floats, gradient: Floats, mass: Floats, rough: bool) -> Floats:
    """The non-negative masses that minimise the objective's quadratic model about `mass`.

    This is where one Newton step for the NPMLE aims, before the line search. The quadratic
    programme is scaled to a unit diagonal. A `rough` answer is by non-negative least squares, which
    takes a fiftieth of the time but loses digits. If every solver fails, `mass` is returned.
    """
    root = np.sqrt(np.maximum(np.diag(hessian), 1))
    curvature = hessian / np.outer(root, root) + _RIDGE * np.eye(len(mass))
    slope = gradient / root
    if rough:
        with contextlib.suppress(np.linalg.LinAlgError, RuntimeError):
            lower = np.linalg.cholesky(curvature)
            target = lower.T @ (mass * root) - np.linalg.solve(lower, slope)
            return scipy.optimize.nnls(lower.T, target)[0] / root
    for power in _STEP_POWERS:
        unit = float(np.abs(slope).max()) ** power
        room = mass * root / unit
        with _CVXPY:
            step = _bounded_step(curvature, slope / unit, room)
        if step is not None:
            return np.maximum(room + step, 0) * unit / root
    return mass


def _peaks(ratios: Floats) -> Ints:
    """The grid points at which to try new atoms: local maxima of `ratios` that exceed 1.

    `ratios` has, for each grid point, the average over units of the likelihood there over the
    unit's current marginal likelihood. Where it exceeds 1, more mass would raise the NPMLE's
    likelihood.
    """
    padded = np.concatenate([[0], ratios, [0]])
    return np.flatnonzero((ratios > 1) & (ratios >= padded[:-2]) & (ratios > padded[2:]))


def _step_length(relative: Floats, shares: Floats, added: float) -> float:
    """How far to go along a step, by Armijo's backtracking, or 0 if no length gains enough.

    This line search makes sure that each Newton step raises the NPMLE's likelihood. The whole step
    changes each unit's density by the proportion `relative`, and the total mass by `added`.
    `shares` are the units' weights.
    """
    slope = added - shares @ relative
    length = (1 - _LEAST_KEPT) / max(-relative.min(), 1 - _LEAST_KEPT)
    for _ in range(_MAX_HALVINGS if slope < 0 else 0):
        if length * added - shares @ np.log1p(length * relative) <= _SUFFICIENT * length * slope:
            return length
        length /= 2
    return 0.0


def _descend(
    likelihood: Likelihood, shares: Floats, mass: Floats, target: float
) -> tuple[Floats, float]:
    """The masses after Newton steps from `mass` towards a gap of `target`, and their gap.

    This is the main loop that fits the NPMLE's probabilities on its grid. The gap bounds how far
    the mean log-likelihood is below its maximum. Each step is taken on the current atoms and the
    grid points that would most raise the likelihood.
    """
    # At the optimum no density is below its unit's share, so any that is gets an atom of its own.
    density = likelihood.mixture(mass)
    if (starved := density < _LEAST_KEPT * shares).any():
        mass = mass + sums(likelihood.best[starved], shares[starved], len(mass))
        density = likelihood.mixture(mass)
    for remaining in range(_MAX_STEPS, -1, -1):
        mass, density = mass / mass.sum(), density / mass.sum()
        ratios = likelihood.totals(shares / density)
        gap = max(float(ratios.max()) - 1, 0.0)
        if gap <= target or not remaining:
            break
        points = np.union1d(np.flatnonzero(mass), _peaks(ratios))
        hessian = likelihood.gram(points, np.sqrt(shares) / density)
        step = np.zeros(len(mass))
        goal = _newton_target(hessian, 1 - ratios[points], mass[points], target >= _ROUGH_GAP)
        step[points] = goal - mass[points]
        change = likelihood.mixture(step) if step.any() else np.zeros(len(shares))
        length = _step_length(change / density, shares, step.sum())
        if length == 0:
            if gap <= MAX_GAP:
                break
            step = mass * (ratios - 1)  # an EM step, which never fails to climb
            length, change = 1.0, likelihood.mixture(step)
        mass, density = mass + length * step, density + length * change
    return mass, gap


def _spread_start(likelihood: Likelihood, shares: Floats) -> Floats:
    """Starting masses: the estimates' own distribution, on atoms about a standard error apart.

    The NPMLE's solver begins here. Few atoms keep its first steps cheap, and every unit still has
    one nearby.
    """
    grid, noise = likelihood.grid, likelihood.observations.located()[1]
    mass = sums(likelihood.best, shares, len(grid))
    finest = np.full(len(grid), np.inf)
    np.minimum.at(finest, likelihood.best, noise)
    start, last = np.zeros(len(grid)), -1
    for point in np.flatnonzero(mass).tolist():
        if last < 0 or grid[point] - grid[last] > _START_SPACING * finest[point]:
            last = point
        start[last] += mass[point]
    return start


def _binned(observations: Observations, shares: Floats) -> tuple[Observations, Floats]:
    """Averages of units that have nearly the same likelihood, and each average's share.

    They make a first solution quick. Unlike a subsample, they keep the outliers.
    """
    _, _, offset, level = lattice(*observations.located(), shares)
    level = np.rint(level * _BINS_PER_DOUBLING)
    coordinates = [level, offset / 2 ** (level / _BINS_PER_DOUBLING) * _BINS_PER_NOISE]
    if observations.stretch is not None:
        coordinates.append(np.log2(observations.stretch) * _BINS_PER_DOUBLING)
    codes = cell_codes(*coordinates)
    totals = sums(codes, shares)

    def average(values: Floats) -> Floats:
        """The mean of `values` in each bin, weighted by the units' shares."""
        return sums(codes, shares * values) / totals

    stretch = None if observations.stretch is None else average(observations.stretch)
    y, scale = average(observations.y), average(observations.scale)
    return type(observations)(observations.family, y, scale, None, stretch), totals


def _roughly(observations: Observations, shares: Floats, grid: Floats) -> tuple[Floats, float]:
    """Masses on `grid` that nearly maximise the likelihood, and their gap.

    The *gap* bounds how far the mean log-likelihood is below its maximum. This quick solution
    starts the NPMLE's exact one, and is enough for refits. Many units are binned first, if that at
    least halves their number.
    """
    if len(shares) >= _BIN_FROM:
        bins, totals = _binned(observations, shares)
        if 2 * len(totals) <= len(shares):
            observations, shares = bins, totals
    likelihood = Likelihood(observations, grid)
    return _descend(likelihood, shares, _spread_start(likelihood, shares), _ROUGH_GAP)


def solve_mixture(
    observations: Observations, weights: Floats, grid: Floats, rough: bool = False
) -> tuple[Floats, float]:
    """The most likely masses on `grid` for standardised observations, and their gap.

    This is the NPMLE. The *gap* bounds how far the mean log-likelihood is below its maximum, and
    *standardised* observations have had the covariates' effects taken out. A `rough` solution, with
    which the exact one begins, is near enough for a refit.
    """
    mass, gap = _roughly(observations, shares := weights / weights.sum(), grid)
    if rough and gap <= _ROUGH_GAP:
        return mass, gap
    mass, gap = _descend(Likelihood(observations, grid), shares, mass, _TARGET_GAP)
    if not gap <= MAX_GAP:
        raise ConvergenceError(
            f"The NPMLE stopped at a gap of {gap:.2g}, above {MAX_GAP:g}. Try another grid."
        )
    return mass, gap

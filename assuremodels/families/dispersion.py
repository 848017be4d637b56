"""How far a unit's own sample variance may modify the pooled one, in the quasi-likelihood.

A unit's *variance ratio* is its own variance over the one that the pool and the variance function
(see `quasi.py`) predict. Ratios vary by chance, by true differences in dispersion, and by heavy
tails. A large one says that the estimate rests on a few of its rows. With skewed rows it is also
correlated with the estimate's error, and then a prior must not depend on it.
"""

import numpy as np

from assuremodels.data import Dispersion, Floats, Units
from assuremodels.families.quasi import Quasi, degrees_of_freedom

# The constants here were set on `random_row_world` of benchmarks/row_worlds.py, which is kept apart
# from the reported benchmarks. A prior may depend on the ratios only if their correlation with the
# noise, plus the share of ratios that are zero, is under this.
_LEAK = 0.2
_STRAY = 3.0  # the variance ratio above which an outlying estimate is put down to its rows
# Noise whose ratios have the excess variance x gives a non-normal prior about x / 12 of log
# evidence for each unit, by Edgeworth's series. Such a prior must show three times that.
_SPURIOUS = 3 / 12
# The log evidence to discount for each unit of squared correlation between ratios and estimates.
_FOLLOWING = 2.0
_ROUNDING = 1e-6  # keeps ratios finite where a variance is zero


def working_table(quasi: Quasi, estimates: Floats, units: Units, spread: float) -> Dispersion:
    """The standard errors and variance ratios that `auto`'s quasi-likelihood gives the units.

    For estimates from rows, this decides how far each unit's own sample variance may modify the
    pooled one. A *variance ratio* is its own over the expected one, and a *view* is the whole unit
    or the unit without one row or block. `quasi` holds the variance function, `estimates` are the
    unbiased ones, and `spread` is about the variance of the true means.

    Returns
    -------
    working
        Units by views by four columns. `FREE` is a standard error that is nearly independent of the
        estimate's noise, so that a prior may be fitted with it. `OWN` is the posterior's, which is
        larger if the unit's rows vary more. Both are at the average mean. `EXCESS` is the variance
        ratio, bounded and standardised. `GAP` is `RowNoise.gap`.
    spurious
        The log evidence against a normal prior that each unit's non-normal noise could give alone.
    stray
        Whether the unit's rows vary enough to explain an outlying estimate.
    """
    noise, df = units.rows, degrees_of_freedom(units)
    variance, pooled, shift = noise.variance, noise.pooled, noise.shift.T
    variances, gaps = np.vstack([variance, noise.rest.T]), noise.gap.T
    seen_as = np.vstack([estimates, estimates - shift + gaps[1:]])
    shapes = quasi.variance(seen_as, variances) / quasi.typical

    # A logit's gap can put an estimate out of range. The others make up for what clipping adds.
    if gaps.any() and shapes[0].any():
        clipped = quasi.origin + quasi.span * quasi.observed(estimates, 1 + 0 * df) - estimates
        gaps = gaps - shapes * (clipped @ (1 / pooled)) / (shapes[0] @ (1 / pooled))

    # The pool is weighted as the likelihood weights squared errors. A large row then adds as much
    # to the expected noise as to its unit's squared error, and cannot pass for a spread of means.
    shrinkage = pooled / (pooled + spread)
    pilot = estimates + shrinkage * (estimates.mean() - estimates)
    weight = (pooled * quasi.variance(pilot, 0.0).clip(_ROUNDING) / quasi.typical + spread) ** -2
    if (seen := weight @ variance) > 0 and (expected := weight @ (pooled * shapes[0])) > 0:
        pooled = pooled * seen / expected
    ratios = (variances / pooled + _ROUNDING) / (shapes + _ROUNDING)
    ratios[shapes <= 0] = 1.0  # at or beyond an end of the range, no variance is expected
    weight = weight * pooled**2 * (shapes[0] + _ROUNDING**2)
    weight, ratio = weight / weight.sum(), ratios[0].copy()
    # What normal rows of one dispersion leave unexplained of the ratios' variance.
    beyond = max(weight @ (ratio**2 / (1 + 2 / df.clip(1))) / (weight @ ratio) ** 2 - 1, 0.0)
    ratios[:, df <= 1] = 1.0  # without a piece, such a unit has no variance

    reliability = beyond * df / (beyond * df + 2 * (1 + beyond))
    own, bounded = pooled * (1 + reliability * (ratios - 1)), (ratios - 1) * df / (df + 2)
    bounded /= bounded + 2
    excess = bounded - weight @ bounded[0]
    excess *= 1 / size if (size := np.sqrt(weight @ excess[0] ** 2)) > _ROUNDING**0.5 else 0.0
    # The excess can share the estimate's noise as far as it is due to chance, by the jackknife,
    # and the rows are asymmetric.
    apart = excess[1:] - np.sum(noise.share.T * excess[1:], axis=0)
    chance = min(weight @ (df * np.sum(noise.share.T * apart**2, axis=0)), 1.0)
    if noise.asymmetry * chance**0.5 + weight @ (ratio < _ROUNDING**0.5) < _LEAK:
        free, beyond = own, beyond * (1 - reliability)
    else:  # a small variance may then only mean that the rows which carry the mean did not occur
        free, own = pooled + 0 * own, np.maximum(own, pooled)
    # A unit of one or two pieces shows no variance of its own, but for its estimate's distance.
    distance = (seen_as - estimates.mean()) ** 2 / (pooled + spread)
    few = (df <= 1) & (distance > 1)
    own = np.where(few, own * (1 + (distance - 1) * beyond / (2 + 3 * beyond)), own)
    # Variances that follow the estimates, beyond the variance function, skew those estimates too.
    follows = weight @ (excess[0] * (estimates - estimates.mean()) / np.sqrt(pooled + spread))
    return Dispersion(
        working=np.stack([free**0.5, own**0.5, excess, gaps]).T,
        spurious=(_SPURIOUS * beyond + _FOLLOWING * follows**2) * shrinkage**3,
        stray=np.maximum(ratio * pooled, own[0]) > _STRAY * free[0],
    )

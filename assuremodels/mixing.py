"""The distribution of the means, fitted on its own."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels.families import get_family
from assuremodels.model import array_data
from assuremodels.priors import MixturePrior
from assuremodels.procedures.posing import pose
from assuremodels.report.prior import FittedPrior


def npmle(
    y: ArrayLike,
    se: ArrayLike | None = None,
    grid: int | ArrayLike | None = None,
    *,
    exposure: ArrayLike | None = None,
    family: str = "gaussian",
    df: ArrayLike | None = None,
    check_noise: bool = True,
) -> FittedPrior:
    """The nonparametric maximum likelihood estimate of the distribution of the means.

    Parameters
    ----------
    y
        The estimates, or the counts. Rows with a missing value are dropped.
    se
        The estimates' standard errors.
    grid
        Where atoms may lie: an array of points, or a number of equally spaced ones from the least
        estimate to the greatest. The default has at most 400, placed near the estimates and as
        finely as their standard errors call for.
    exposure
        For counts, each unit's exposure (1 by default) or number of trials.
    family
        ``"gaussian"``, ``"poisson"`` or ``"binomial"``.
    df, check_noise
        As for `assure`.

    Returns
    -------
    FittedPrior
        With `support`, `weights`, `llf`, `mean_loglik`, `nobs`, and a `gap` of at most 1e-6.

    Raises
    ------
    DataError
        If the data cannot be used.
    ConvergenceError
        If the solver does not reach that gap.

    Examples
    --------
    >>> atoms, chances = prior.support, prior.weights
    """
    chosen = get_family(family)
    if isinstance(exposure, list | tuple | np.ndarray) and getattr(exposure, "ndim", 1) == 1:
        aligned = isinstance(y, pd.Series) and len(y) == len(exposure)  # type: ignore[arg-type]
        exposure = pd.Series(exposure, y.index if aligned else None, name="exposure")  # type: ignore
    scale, any_cost = chosen.scale_from(se, exposure), 0.5  # a cost that every family accepts
    given = {"cost": any_cost, "check_noise": check_noise} | ({} if df is None else {"df": df})
    data = array_data("shrink", chosen, y, scale, None, **given)
    data = pose(data, chosen)[0]
    prior = MixturePrior.fit(chosen, data.units, None, grid)
    return FittedPrior(prior, data.units, data.labels)

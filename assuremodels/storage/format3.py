"""The migration from format 3 and those before it, whose welfare was ASSURE's own estimate.

That figure stays, and so needs the standard error of that estimator, which was not stored. It came
from the summands' variance or, if greater, what the noise implies, and from the refits' `drift`.
"""

from typing import Any

import numpy as np

from assuremodels.data import Floats, Units
from assuremodels.families import Family
from assuremodels.families.gaussian import default_bandwidth
from assuremodels.inference import UnitAverages
from assuremodels.priors.base import LinearPrior
from assuremodels.procedures import Problem


def migrate(figures: dict[str, Any], problem: Problem) -> None:
    """Add a standard error, in place, to the welfare in the `figures` of a file of format 1 to 3.

    Those files stored none, and results now need one. Its square is the variance of the mean of the
    *summands*, the units' terms in the estimate of welfare, or what the noise alone implies if that
    is greater; plus the variance from refitting the rule, and from errors that units share. The
    records of the methods compared with, under "rivals", are completed too. `problem` is the loaded
    model's.
    """
    for _, rival in figures["rivals"]["items"]:
        migrate(rival, problem)
    if not (old := figures.get("welfare")):
        return
    averages, units, family = (
        UnitAverages(problem),
        problem.units.without_covariates(),
        problem.family,
    )
    prior, summands, selected = problem.conjugate(units), old["summands"], old["selected"] * 1.0
    refit_error = np.sqrt(np.var(old["drift"]) / 2 + old.get("mismatch", 0.0))
    least = averages.share**2 @ _implied(family, units, prior, selected, old.get("thresholds"))
    common = family.shared_variance(problem.units, averages.share * selected, *[0 * selected] * 2)
    se = np.sqrt(max(averages.variance(summands), least) + refit_error**2 + common)
    if problem.constraint.binds(figures["fit"]["shift"]):  # the summands were net of a price
        price = problem.constraint.prices(problem.surplus(prior, units), None)
        summands = summands + family.sign * price * selected
    parts = np.array([selected, summands, selected])
    old |= {
        "se": float(se),
        "freedom": averages.freedom,
        "parts": parts,
        "doubt": float(refit_error),
    }


def _implied(
    family: Family, units: Units, prior: LinearPrior, selected: Floats, thresholds: Any
) -> Floats:
    """The variance of each unit's summand from the noise alone, under the posterior of `prior`.

    A *summand* is a unit's term in the estimate of welfare. These variances put a floor under the
    standard error that is rebuilt for an old file. One part is the variance of a selected unit's
    estimate. The other comes from the term at the threshold: the kernel in (2.5), or the step in
    (4.1) for counts. It is left out if the file has no `thresholds`.
    """
    mean, scale = prior.posterior_mean(units), units.scale
    noise = family.error_variance(mean, scale) * selected
    if thresholds is None:
        return noise
    if family.summand(units).stepped:
        steps = np.minimum(units.y, scale * family.mean_range[1] - units.y + 1)
        return noise + family.variance(mean, scale) / scale**2 * steps * (
            np.ceil(thresholds) == units.y
        )
    width = np.hypot(prior.posterior_sd(units), scale)
    density = np.exp(-0.5 * np.clip((thresholds - mean) / width, -30, 30) ** 2) / width
    return noise + scale**3 * density / (np.sqrt(2 * np.pi**3) * default_bandwidth(len(units)))

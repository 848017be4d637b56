"""Welfare for thresholds that the user gave, which may have been fitted to these same estimates.

Such thresholds follow each unit's own noise, and so seem to know more than the prior does. No refit
can undo that, but swapping the thresholds between similar units breaks the link. What the
correction to welfare loses by the swap is put down to overfitting if a few dozen coefficients could
have gained it, or if it is more than knowing the true means could gain.
"""

import math

import numpy as np

from assuremodels.data import Floats
from assuremodels.inference.payoffs import PosteriorPayoffs
from assuremodels.procedures import Selection

# The squared z-score of that loss at which half of it is put down to fitting, and what each
# covariate adds. A fit of k coefficients to pure noise gains about k, so this allows for a few
# dozen. benchmarks/constants.py does not vary them.
_FITTED, _PER_COVARIATE = 24.0, 1.5


def with_swapped(posterior: PosteriorPayoffs, selection: Selection) -> Floats:
    """Corrections to the posterior's welfare, at the user's thresholds and at swapped ones.

    Thresholds that were fitted to each unit's own noise lose by the swap, which reveals
    overfitting. The four rows are each unit's correction for errors in the prior and its smoothed
    decision, and then both again after the swap.

    Units are paired with their neighbours in `Units.known_order`, which ignores the estimates. Each
    pair exchanges its thresholds, measured in standard errors from the cost.
    """
    family, views, count = (
        posterior.family,
        posterior.averages.problem.views,
        len(selection.selected),
    )
    order, partners = posterior.units.known_order(candidates=False), np.empty(count, dtype=np.intp)
    partners[order] = order[np.minimum(np.arange(count) ^ 1, count - 1)]
    own, level, noise = (
        selection.policy.thresholds(views),
        family.break_even(views),
        family.noise(views),
    )
    swapped = level + noise * ((own - level) / noise).reshape(-1, count)[:, partners].ravel()
    with np.errstate(invalid="ignore"):  # what a limit adds stays with the unit
        added = np.where(
            selection.effective_thresholds == own, 0.0, selection.effective_thresholds - own
        )
        swapped = np.where(np.isinf(added), added, swapped + added)
    return np.vstack([posterior.corrections(selection, each) for each in (None, swapped)])


def without_overfitting(posterior: PosteriorPayoffs, rows: Floats) -> tuple[Floats, float, float]:
    """The corrections to welfare, less the share of them that overfitting could explain.

    Thresholds that the user gave may have been fitted to these estimates. `rows` has each unit's
    correction to its posterior payoff and its smoothed decision, and then both again with
    thresholds swapped between similar units. What the swap loses counts as overfitting if a few
    dozen coefficients could have gained it, or if knowing the true means could not.

    Returns the two rows of corrections, a standard error for the uncertainty in that share, and the
    loss from swapping if it is over two standard errors.
    """
    averages, units, (own, swapped) = posterior.averages, posterior.units, np.split(rows, 2)
    loss, variance = averages.mean(losses := own[0] - swapped[0]), averages.variance(losses)
    if min(loss, variance) <= 0:
        return own, 0.0, 0.0
    # Thresholds that are all "always" or "never" are a list, which has no coefficients.
    most = (_FITTED + _PER_COVARIATE * units.x.shape[1]) * np.isfinite(units.candidates).any()
    knowable = averages.mean(np.abs(own[1] - swapped[1]) * np.sqrt(posterior.variance))
    fitted = 1.0 if loss > knowable else most**4 / (most**4 + (loss**2 / variance) ** 4)
    extra_se = math.sqrt(fitted / 2) * loss  # the interval allows for the gain's being real
    return own + fitted * (swapped - own), extra_se, loss * (loss**2 > 4 * variance)

"""Thresholds that the user gave, which may have been fitted to these same estimates.

Such thresholds lean toward each unit's own noise, and so seem to know more than the prior does.
Swapping them between like units breaks that link. What the correction loses by the swap is put down
to fitting if a few dozen coefficients could have gained it, or if it is more than knowing the true
means could.
"""

import math

import numpy as np

from assuremodels.data import Floats
from assuremodels.inference.payoffs import PosteriorPayoffs
from assuremodels.procedures import MethodSpec, Problem, Selection
from assuremodels.rules import AmongRule

# The squared z-score of that loss at which half of it is put down to fitting, and what each
# covariate adds. A fit of k coefficients to pure noise gains about k.
_FITTED, _PER_COVARIATE = 24.0, 1.5


def are_given(problem: Problem, method: MethodSpec) -> bool:
    """Whether a rule has such thresholds. Those built from a noisy standard error have views."""
    given = method.name == "fixed" or (method.tunes and isinstance(problem.rule, AmongRule))
    return given and "candidates" not in problem.units.noise.moving


def with_swapped(posterior: PosteriorPayoffs, fit: Selection) -> Floats:
    """Four rows: `PosteriorPayoffs.corrections` as they are, and with the thresholds swapped."""
    family, views, count = posterior.family, posterior.averages.problem.views, len(fit.selected)
    order, partners = posterior.units.known_order(candidates=False), np.empty(count, dtype=np.intp)
    partners[order] = order[np.minimum(np.arange(count) ^ 1, count - 1)]
    own, level, noise = fit.policy.thresholds(views), family.break_even(views), family.noise(views)
    swapped = level + noise * ((own - level) / noise).reshape(-1, count)[:, partners].ravel()
    with np.errstate(invalid="ignore"):  # what a limit adds stays with the unit
        added = np.where(fit.effective_thresholds == own, 0.0, fit.effective_thresholds - own)
        swapped = np.where(np.isinf(added), added, swapped + added)
    return np.vstack([posterior.corrections(fit, each) for each in (None, swapped)])


def settled(posterior: PosteriorPayoffs, rows: Floats) -> tuple[Floats, float, float]:
    """From those rows: the corrections, the doubt in choosing them, and the loss if it is clear."""
    averages, units, (own, swapped) = posterior.averages, posterior.units, np.split(rows, 2)
    loss, variance = averages.mean(losses := own[0] - swapped[0]), averages.variance(losses)
    if min(loss, variance) <= 0:
        return own, 0.0, 0.0
    # Thresholds that are all "always" or "never" are a list, which has no coefficients.
    most = (_FITTED + _PER_COVARIATE * units.x.shape[1]) * np.isfinite(units.candidates).any()
    knowable = averages.mean(np.abs(own[1] - swapped[1]) * np.sqrt(posterior.variance))
    fitted = 1.0 if loss > knowable else most**4 / (most**4 + (loss**2 / variance) ** 4)
    doubt = math.sqrt(fitted / 2) * loss  # so that the interval allows for its being real
    return own + fitted * (swapped - own), doubt, loss * (loss**2 > 4 * variance)

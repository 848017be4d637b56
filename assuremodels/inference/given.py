"""Thresholds that the user gave, which may have been fitted to these same estimates.

Such thresholds lean toward each unit's own noise, and so seem to know more than the prior does.
Swapping them between like units breaks that link. What the correction loses by the swap is put down
to fitting if a few dozen coefficients could have gained it, or if it is more than knowing the true
means could.
"""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats, Ints
from assuremodels.inference.assessment import Assessor
from assuremodels.procedures import Fit, Method
from assuremodels.rules import AmongRule

# The squared z-score of that loss at which half of it is put down to fitting, and what each
# covariate adds. A fit of k coefficients to pure noise gains about k.
_FITTED, _PER_COVARIATE = 18.0, 1.5


@dataclass(frozen=True, eq=False)
class Given:
    """`partners` has the row, among the units' views, with which each one swaps."""

    assessor: Assessor
    partners: Ints

    @classmethod
    def of(cls, assessor: Assessor, method: Method) -> "Given | None":
        """None for other rules, and for thresholds that are built from a noisy standard error."""
        problem, units, count = assessor.scorer.problem, assessor.units, len(assessor.units)
        given = method.name == "fixed" or (method.tunes and isinstance(problem.rule, AmongRule))
        if not given or units.noise.get("candidates columns"):
            return None
        order, partners = units.known_order(candidates=False), np.empty(count, dtype=np.intp)
        partners[order] = order[np.minimum(np.arange(count) ^ 1, count - 1)]
        return cls(
            assessor, np.add.outer(np.arange(0, len(problem.views), count), partners).ravel()
        )

    def corrections(self, fit: Fit) -> Floats:
        """The two rows of `Assessor`, and then the same with the thresholds swapped."""
        family, views = self.assessor.family, self.assessor.scorer.problem.views
        own, level, noise = (
            fit.policy.thresholds(views),
            family.break_even(views),
            family.noise(views),
        )
        with np.errstate(invalid="ignore"):  # what a limit adds stays with the unit
            added = np.nan_to_num(
                (fit.by_view if fit.bars is None else fit.bars) - own, False, 0, np.inf, -np.inf
            )
            swapped = level + noise * ((own - level) / noise)[self.partners]
            swapped = np.where(np.isinf(added), added, swapped + added)
        return np.vstack([self.assessor.corrections(fit, each) for each in (None, swapped)])

    def settled(self, both: Floats) -> tuple[Floats, float, float]:
        """The corrections, the doubt in choosing between them, and the loss if it is clear."""
        scorer, units, losses = self.assessor.scorer, self.assessor.units, both[0] - both[2]
        loss, variance = scorer.mean(losses), scorer.variance(losses)
        if min(loss, variance) <= 0:
            return both[:2], 0.0, 0.0
        # Thresholds that are all "always" or "never" are a list, which has no coefficients.
        most = (_FITTED + _PER_COVARIATE * units.x.shape[1]) * np.isfinite(units.candidates).any()
        knowable = scorer.mean(np.abs(both[1] - both[3]) * np.sqrt(self.assessor.variance))
        fitted = 1.0 if loss > knowable else most**4 / (most**4 + (loss**2 / variance) ** 4)
        doubt = np.sqrt(fitted * max(loss**2 - variance, 0.0) / 2)
        return (
            both[:2] + fitted * (both[2:] - both[:2]),
            float(doubt),
            loss * (loss**2 > 4 * variance),
        )

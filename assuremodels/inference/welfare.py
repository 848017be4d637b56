"""What a selection really pays. A rule that was tuned is corrected by its refits on halves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from assuremodels._tools import threads
from assuremodels.data import Bools, Floats
from assuremodels.inference.draws import Draws, weights_of
from assuremodels.inference.given import settled, with_swapped
from assuremodels.inference.uncertainty import Uncertainty
from assuremodels.procedures import Constrained, Fit


@dataclass(frozen=True, eq=False)
class Refits:
    """What a procedure did on other samples: a row for each, and how often it took each unit."""

    params: Floats
    on_edge: Bools
    n_selected: Floats
    frequency: Floats


@dataclass(frozen=True, eq=False)
class WelfareEstimate:
    """A selection's welfare, with what is needed to pair it with another's."""

    value: float
    se: float
    freedom: float  # the degrees of freedom of its interval
    parts: Floats  # as `Uncertainty` reads them
    refits: Refits | None = None
    doubt: float = 0.0  # an error that the parts do not show, which `se` includes
    advantage: float = 0.0  # how much more the rule pays on the units that it was tuned to
    outside: float = 0.0  # what given thresholds seem to gain by knowing more than the prior

    @classmethod
    def of(
        cls, errors: Uncertainty, selected: Floats | Bools, corrections: Floats, doubt: float = 0.0
    ) -> "WelfareEstimate":
        """From each unit's decision, and the two rows of `Assessor.corrections`."""
        scorer, payoffs = errors.assessor.scorer, errors.assessor.surplus * selected
        parts = np.array([selected, payoffs + corrections[0], corrections[1]])
        value = float(np.clip(scorer.mean(parts[1]), *scorer.possible(selected))) + 0.0
        return cls(value, math.hypot(errors.se(parts), doubt), errors.freedom, parts, doubt=doubt)

    @property
    def selected(self) -> Floats:
        """Each unit's decision, or its chance in a lottery."""
        return self.parts[0]

    @property
    def summands(self) -> Floats:
        """Each unit's estimated payoff."""
        return self.parts[1]

    def gain(self, other: "WelfareEstimate", errors: Uncertainty) -> tuple[float, float]:
        """How much more it pays than another selection of the same units, and the error in that."""
        if np.array_equal(self.selected, other.selected):  # the same units pay the same
            return 0.0, 0.0
        se = math.hypot(errors.se(self.parts - other.parts), self.doubt, other.doubt)
        return self.value - other.value, se


def regardless(errors: Uncertainty, chance: Floats | Bools | float) -> WelfareEstimate:
    """Selecting each unit with a given chance, whatever its estimate: their plain mean."""
    assessor, selected = errors.assessor, np.full(len(errors.units), chance, dtype=float)
    residuals = assessor.scorer.payoffs - assessor.surplus
    estimate = WelfareEstimate.of(errors, selected, np.array([residuals * selected, selected]))
    return replace(estimate, se=errors.of_plain_mean(estimate.parts))


def by_posterior(errors: Uncertainty, selected: Bools) -> WelfareEstimate:
    """A selection that may have used the estimates in any way, which only a prior can score."""
    return WelfareEstimate.of(errors, selected, np.zeros((2, len(selected))))


def refit(procedure: Constrained, binds: bool, weights: Floats) -> Fit:
    """The fit to a sample, which meets the constraint only if that `binds` on all the units."""
    return procedure.limited(weights) if binds else procedure.free.fit(weights)


def estimate_welfare(
    procedure: Constrained,
    fit: Fit,
    errors: Uncertainty,
    given: bool,
    draws: Draws,
    n_jobs: int | None,
) -> WelfareEstimate:
    """The welfare of a procedure's fit."""
    selected, assessor = fit.selected, errors.assessor
    correct = partial(with_swapped, assessor) if given else assessor.corrections
    if procedure.free.adapts or fit.policy.cutoff is not None:
        corrections, drift, advantage, refits = _halve(
            procedure, fit, errors, correct, draws, n_jobs
        )
    else:
        corrections, drift, advantage, refits = correct(fit), 0.0, 0.0, None
    if selected.all() or not selected.any():  # its payoff does not depend on how it was reached
        return replace(regardless(errors, float(selected[0])), refits=refits)
    corrections, doubt, outside = (
        settled(assessor, corrections) if given else (corrections, 0.0, 0.0)
    )
    estimate = WelfareEstimate.of(errors, selected, corrections, math.hypot(drift, doubt))
    return replace(estimate, refits=refits, advantage=advantage, outside=outside)


def _halve(
    procedure: Constrained,
    own: Fit,
    errors: Uncertainty,
    correct: Callable[[Fit], Floats],
    draws: Draws,
    n_jobs: int | None,
) -> tuple[Floats, float, float, Refits]:
    """Each unit's mean correction under the rules that were fitted without it, and the refits.

    Between them come an error that the corrections do not show, and the rule's `advantage`. Each
    half's noise moves the rule that scores the other, so their errors are alike. That covariance
    is half of the variance of the correction from one split to another.
    """
    assessor, gated = errors.assessor, own.policy.cutoff is not None
    binds, gains = (
        procedure.free.problem.constraint.binds(own.shift),
        np.zeros((2 * draws.scored, 2)),
    )

    def on_half(half: int) -> tuple[Fit, Fit | None, Floats | float]:
        sides = draws.sides(half // 2) * (-1) ** half
        fit = refit(procedure, binds, weights := weights_of(sides))
        if half >= len(gains):
            return fit, None if gated else fit, 0.0
        whole = procedure.on_all(fit, weights, binds, gated)
        held_out, tilted = correct(whole) * (sides < 0), sides * assessor.surplus * whole.selected
        gains[half] = assessor.scorer.mean(held_out[0]), assessor.scorer.mean(tilted)
        return fit, whole if gated else fit, held_out

    halves = range(2 * draws.pairs if len(own.policy.params) else len(gains))
    corrections, times, rows, counts = np.zeros(1), np.zeros(1), [], []
    # One at a time, so that no units-by-refits table is held.
    for fit, counted, held_out in threads.run(on_half, halves, len(own.selected), n_jobs, "Refits"):
        corrections = corrections + held_out / draws.scored
        rows.append((fit.policy.params, fit.policy.on_edge))
        if counted:
            times = times + counted.selected
            counts.append(float(np.count_nonzero(counted.selected)))
    params, on_edge = map(np.array, zip(*rows, strict=True))
    drift = np.var(gains[::2, 0] + gains[1::2, 0]) * draws.scored / max(draws.scored - 1, 1)
    tally = Refits(params, on_edge, np.array(counts), times / len(counts))
    return corrections, math.sqrt(drift / 2), float(gains[:, 1].mean()), tally

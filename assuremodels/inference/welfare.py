"""What a selection really pays. A rule that was tuned is corrected by its refits on halves."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from assuremodels._tools import threads
from assuremodels.data import Bools, Floats
from assuremodels.data.halves import Halves, weights_of
from assuremodels.inference.given import settled, with_swapped
from assuremodels.inference.payoffs import WelfareVariance
from assuremodels.procedures import Constrained, Selection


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
    parts: Floats  # as `WelfareVariance` reads them
    refits: Refits | None = None
    extra_se: float = 0.0  # an error that the parts do not show, which `se` includes
    optimism: float = 0.0  # how much more the rule pays on the units that it was tuned to
    swap_loss: float = 0.0  # what given thresholds seem to gain by knowing more than the prior

    @classmethod
    def of(
        cls,
        errors: WelfareVariance,
        selected: Floats | Bools,
        corrections: Floats,
        extra_se: float = 0.0,
    ) -> "WelfareEstimate":
        """From each unit's decision, and the two rows of `PosteriorPayoffs.corrections`."""
        averages, payoffs = errors.posterior.averages, errors.posterior.surplus * selected
        parts = np.array([selected, payoffs + corrections[0], corrections[1]])
        value = float(np.clip(averages.mean(parts[1]), *averages.possible(selected))) + 0.0
        return cls(
            value, math.hypot(errors.se(parts), extra_se), errors.freedom, parts, extra_se=extra_se
        )

    @property
    def selected(self) -> Floats:
        """Each unit's decision, or its chance in a lottery."""
        return self.parts[0]

    @property
    def summands(self) -> Floats:
        """Each unit's estimated payoff."""
        return self.parts[1]

    def gain(self, other: "WelfareEstimate", errors: WelfareVariance) -> tuple[float, float]:
        """How much more it pays than another selection of the same units, and the error in that."""
        if np.array_equal(self.selected, other.selected):  # the same units pay the same
            return 0.0, 0.0
        se = math.hypot(errors.se(self.parts - other.parts), self.extra_se, other.extra_se)
        return self.value - other.value, se


def by_plain_mean(errors: WelfareVariance, chance: Floats | Bools | float) -> WelfareEstimate:
    """Selecting each unit with a given chance, whatever its estimate: their plain mean."""
    posterior, selected = errors.posterior, np.full(len(errors.units), chance, dtype=float)
    residuals = posterior.averages.payoffs - posterior.surplus
    estimate = WelfareEstimate.of(errors, selected, np.array([residuals * selected, selected]))
    return replace(estimate, se=errors.of_plain_mean(estimate.parts))


def by_posterior(errors: WelfareVariance, selected: Bools) -> WelfareEstimate:
    """A selection that may have used the estimates in any way, which only a prior can score."""
    return WelfareEstimate.of(errors, selected, np.zeros((2, len(selected))))


def estimate_welfare(
    procedure: Constrained,
    fit: Selection,
    errors: WelfareVariance,
    given: bool,
    halves: Halves,
    n_jobs: int | None,
) -> WelfareEstimate:
    """The welfare of a procedure's fit."""
    selected, posterior = fit.selected, errors.posterior
    correct = partial(with_swapped, posterior) if given else posterior.corrections
    if procedure.free.adapts or fit.policy.cutoff is not None:
        corrections, drift, optimism, refits = _halve(
            procedure, fit, errors, correct, halves, n_jobs
        )
    else:
        corrections, drift, optimism, refits = correct(fit), 0.0, 0.0, None
    if selected.all() or not selected.any():  # its payoff does not depend on how it was reached
        return replace(by_plain_mean(errors, float(selected[0])), refits=refits)
    corrections, extra_se, swap_loss = (
        settled(posterior, corrections) if given else (corrections, 0.0, 0.0)
    )
    estimate = WelfareEstimate.of(errors, selected, corrections, math.hypot(drift, extra_se))
    return replace(estimate, refits=refits, optimism=optimism, swap_loss=swap_loss)


def _halve(
    procedure: Constrained,
    own: Selection,
    errors: WelfareVariance,
    correct: Callable[[Selection], Floats],
    halves: Halves,
    n_jobs: int | None,
) -> tuple[Floats, float, float, Refits]:
    """Each unit's mean correction under the rules that were fitted without it, and the refits.

    Between them come an error that the corrections do not show, and the rule's `optimism`. Each
    half's noise moves the rule that scores the other, so their errors are alike. That covariance
    is half of the variance of the correction from one split to another.
    """
    posterior, gated = errors.posterior, own.policy.cutoff is not None
    gains = np.zeros((2 * halves.scored, 2))

    def on_half(half: int) -> tuple[Selection, Selection | None, Floats | float]:
        sides = halves.sides(half // 2) * (-1) ** half
        fit = procedure.refit(own, weights := weights_of(sides))
        if half >= len(gains):
            return fit, None if gated else fit, 0.0
        whole = procedure.on_all(own, fit, weights)
        held_out, tilted = correct(whole) * (sides < 0), sides * posterior.surplus * whole.selected
        gains[half] = posterior.averages.mean(held_out[0]), posterior.averages.mean(tilted)
        return fit, whole if gated else fit, held_out

    each = range(2 * halves.pairs if len(own.policy.params) else len(gains))
    corrections, times, rows, counts = np.zeros(1), np.zeros(1), [], []
    # One at a time, so that no units-by-refits table is held.
    for fit, counted, held_out in threads.run(on_half, each, len(own.selected), n_jobs, "Refits"):
        corrections = corrections + held_out / halves.scored
        rows.append((fit.policy.params, fit.policy.on_edge))
        if counted:
            times = times + counted.selected
            counts.append(float(np.count_nonzero(counted.selected)))
    params, on_edge = map(np.array, zip(*rows, strict=True))
    drift = np.var(gains[::2, 0] + gains[1::2, 0]) * halves.scored / max(halves.scored - 1, 1)
    tally = Refits(params, on_edge, np.array(counts), times / len(counts))
    return corrections, math.sqrt(drift / 2), float(gains[:, 1].mean()), tally

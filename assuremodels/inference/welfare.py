"""The estimate of what a selection pays, free of the winner's curse and of tuning.

It is the posterior's figure plus a correction for each unit (see `payoffs`). The correction needs a
threshold that does not depend on the unit's own estimate. So for a fitted rule it is taken under
refits on halves of the units that leave that unit out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from assuremodels._tools import threads
from assuremodels.data import Bools, Floats
from assuremodels.data.halves import Halves, weights_of
from assuremodels.inference.given import with_swapped, without_overfitting
from assuremodels.inference.payoffs import WelfareVariance
from assuremodels.procedures import Constrained, Selection


@dataclass(frozen=True, eq=False)
class Refits:
    """What a procedure did when it was refitted on halves of the units.

    `params` and `on_edge` have a row for each refit. `n_selected` holds the number of units that
    each selects, and `frequency` the share of refits that select each unit. Where `fdr=` binds,
    those two count only the refits that score welfare.
    """

    params: Floats
    on_edge: Bools
    n_selected: Floats
    frequency: Floats


@dataclass(frozen=True, eq=False)
class WelfareEstimate:
    """A selection's estimated welfare per unit, with what is needed to compare it with another's.

    Attributes
    ----------
    freedom
        The degrees of freedom of its interval.
    parts
        Three rows: each unit's decision, estimated payoff and smoothed decision.
    extra_se
        The part of `se` that `parts` do not show: from the halves, and from given thresholds.
    optimism
        How much more the rule pays on the units that it was tuned to than on others.
    swap_loss
        What given thresholds seem to gain by knowing more than the prior (see `given`).
    """

    value: float
    se: float
    freedom: float
    parts: Floats
    refits: Refits | None = None
    extra_se: float = 0.0
    optimism: float = 0.0
    swap_loss: float = 0.0

    @classmethod
    def of(
        cls,
        variance: WelfareVariance,
        selected: Floats | Bools,
        corrections: Floats,
        extra_se: float = 0.0,
    ) -> "WelfareEstimate":
        """Estimate the welfare of the decisions `selected`, with its standard error.

        It is the mean of the selected units' posterior payoffs, plus the first row of
        `corrections`, which allows for errors in the prior. The second row is each unit's
        kernel-smoothed decision. `variance` holds the posterior and gives the error, to which
        `extra_se` is added in quadrature. The value is kept within what the selection could
        possibly pay.
        """
        averages, payoffs = variance.posterior.averages, variance.posterior.surplus * selected
        parts = np.array([selected, payoffs + corrections[0], corrections[1]])
        value = float(np.clip(averages.mean(parts[1]), *averages.possible(selected))) + 0.0
        return cls(
            value,
            math.hypot(variance.se(parts), extra_se),
            variance.freedom,
            parts,
            extra_se=extra_se,
        )

    @property
    def selected(self) -> Floats:
        """Each unit's decision, or its chance in a lottery."""
        return self.parts[0]

    @property
    def summands(self) -> Floats:
        """Each unit's estimated payoff, whose weighted mean is the estimate of welfare."""
        return self.parts[1]

    def gain(self, other: "WelfareEstimate", variance: WelfareVariance) -> tuple[float, float]:
        """This welfare less that of an `other` selection of these units, with its paired error.

        `parts` holds each unit's terms in an estimate, so their difference cancels the noise that
        both share. `extra_se` is each estimate's further error, which is taken as independent.
        """
        if np.array_equal(self.selected, other.selected):  # the same units pay the same
            return 0.0, 0.0
        se = math.hypot(variance.se(self.parts - other.parts), self.extra_se, other.extra_se)
        return self.value - other.value, se


def by_plain_mean(variance: WelfareVariance, chance: Floats | Bools | float) -> WelfareEstimate:
    """The welfare of selecting each unit with a given `chance`, whatever its estimate.

    There is then no winner's curse, so the mean of (Y - K) times the chance is unbiased. This
    scores a lottery, or selecting all units or none. `variance` holds the units and gives the
    standard error.
    """
    posterior, selected = variance.posterior, np.full(len(variance.units), chance, dtype=float)
    residuals = posterior.averages.payoffs - posterior.surplus
    estimate = WelfareEstimate.of(variance, selected, np.array([residuals * selected, selected]))
    return replace(estimate, se=variance.of_plain_mean(estimate.parts))


def by_posterior(variance: WelfareVariance, selected: Bools) -> WelfareEstimate:
    """The welfare of someone's list of decisions, by the units' posterior means alone.

    The list may have used the estimates in an unknown way, so there are no thresholds at which to
    correct for errors in the prior. `variance` holds the posterior and gives the standard error.
    """
    return WelfareEstimate.of(variance, selected, np.zeros((2, len(selected))))


def estimate_welfare(
    procedure: Constrained,
    selection: Selection,
    variance: WelfareVariance,
    given: bool,
    halves: Halves,
    n_jobs: int | None,
) -> WelfareEstimate:
    """The welfare of the `selection` that `procedure` made, with its standard error.

    It is the posterior's figure, which `variance` holds, plus *corrections* for errors in the
    prior. Those need thresholds that do not depend on a unit's own estimate.

    If the selection depends on the estimates through a fit, or through `fdr=`, the corrections are
    cross-fitted on `halves`. `given` says that the user gave the thresholds, which are then checked
    for overfitting.
    """
    selected, posterior = selection.selected, variance.posterior
    correct = partial(with_swapped, posterior) if given else posterior.corrections
    if procedure.free.adapts or selection.policy.cutoff is not None:
        corrections, split_se, optimism, refits = _cross_fit(
            procedure, selection, variance, correct, halves, n_jobs
        )
    else:
        corrections, split_se, optimism, refits = correct(selection), 0.0, 0.0, None
    if selected.all() or not selected.any():  # its payoff does not depend on how it was reached
        return replace(by_plain_mean(variance, float(selected[0])), refits=refits)
    corrections, extra_se, swap_loss = (
        without_overfitting(posterior, corrections) if given else (corrections, 0.0, 0.0)
    )
    estimate = WelfareEstimate.of(variance, selected, corrections, math.hypot(split_se, extra_se))
    return replace(estimate, refits=refits, optimism=optimism, swap_loss=swap_loss)


def _cross_fit(
    procedure: Constrained,
    own: Selection,
    variance: WelfareVariance,
    correct: Callable[[Selection], Floats],
    halves: Halves,
    n_jobs: int | None,
) -> tuple[Floats, float, float, Refits]:
    """Refit on halves, and average each unit's corrections over the rules fitted without it.

    A *correction* is what a unit's posterior payoff needs to allow for errors in the prior. It is
    unbiased only under a rule that was not tuned to that unit. `own` is the fit to all units, and
    `correct` gives the corrections under any selection. Returns the mean corrections, a further
    standard error, the rule's *optimism* (how much more it pays on the units that it was tuned to),
    and the refits.

    The further error arises because each half's noise moves the rule that scores the other, so that
    their errors are correlated. That covariance is half of the variance of the correction from one
    split to another.
    """
    posterior, gated = variance.posterior, own.policy.cutoff is not None
    by_half = np.zeros((2 * halves.scored, 2))

    def on_half(half: int) -> tuple[Selection, Selection | None, Floats | float]:
        """Refit on one half of the units, so that the other half can score the rule without bias.

        Returns the refit; the selection, if any, that counts towards how often each unit is
        selected; and the other half's corrections to their posterior payoffs. It also records, in
        `by_half`, their mean and how much more the refit pays on its own half. `gated` means that
        `fdr=` binds.
        """
        sides = halves.sides(half // 2) * (-1) ** half
        refit = procedure.refit(own, weights := weights_of(sides))
        if half >= len(by_half):  # the further refits serve only the coefficients' errors
            return refit, None if gated else refit, 0.0
        whole = procedure.on_all(own, refit, weights)
        held_out, in_less_out = (
            correct(whole) * (sides < 0),
            sides * posterior.surplus * whole.selected,
        )
        by_half[half] = posterior.averages.mean(held_out[0]), posterior.averages.mean(in_less_out)
        return refit, whole if gated else refit, held_out

    each = range(2 * halves.pairs if len(own.policy.params) else len(by_half))
    corrections, times, rows, counts = np.zeros(1), np.zeros(1), [], []
    # One at a time, so that no units-by-refits table is held.
    for refit, counted, held_out in threads.run(on_half, each, len(own.selected), n_jobs, "Refits"):
        corrections = corrections + held_out / halves.scored
        rows.append((refit.policy.params, refit.policy.on_edge))
        if counted:
            times = times + counted.selected
            counts.append(float(np.count_nonzero(counted.selected)))
    params, on_edge = map(np.array, zip(*rows, strict=True))
    across_splits = (
        np.var(by_half[::2, 0] + by_half[1::2, 0]) * halves.scored / max(halves.scored - 1, 1)
    )
    refits = Refits(params, on_edge, np.array(counts), times / len(counts))
    return corrections, math.sqrt(across_splits / 2), float(by_half[:, 1].mean()), refits

"""What a selection really pays: its estimated welfare, less what tuning added to the estimate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

import numpy as np

from assuremodels._tools import threads
from assuremodels.data import Bools, Floats
from assuremodels.inference.draws import Draws, weights_of
from assuremodels.inference.implied import Selection
from assuremodels.inference.scoring import Scorer
from assuremodels.procedures import Constrained, Fit

# Halves understate the optimism of a maximum over ripples, which a smooth maximum does not have.
# This share of what the fit loses at the midpoint of two halves' rules makes up the difference.
RIPPLE = 0.45
DRIFT = 0.5  # the share of the halves' variance in optimism that the fit's own error has
# Both were calibrated on simulated designs with known means: see benchmarks/constants.py.
_NEGLIGIBLE = 0.3  # of the standard error: Monte Carlo error in the correction, which adds 4% to it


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
    selected: Floats  # each unit's decision, or its chance in a lottery
    summands: Floats  # each unit's estimated payoff
    # For each refit, how much better it did on its own half than on all units. Few are spread out.
    drift: Floats = field(default_factory=lambda: np.zeros(1))
    refits: Refits | None = None
    # Those at which the summands were taken, or None if no decision depends on an estimate.
    thresholds: Floats | None = None
    # The variance that comes from scoring the folds' rules in place of the fit itself.
    mismatch: float = 0.0
    flattery: float = 0.0  # how much tuning raised the selected units' own estimates, per unit

    @property
    def selection(self) -> Selection:
        if self.thresholds is None:
            return Selection.regardless(self.selected)
        return Selection(self.selected, self.thresholds)

    def se(self, scorer: Scorer) -> float:
        """The standard error of the welfare."""
        return self._apart(lottery(scorer, 0.0), scorer, 0.0)

    def gain_se(self, other: "WelfareEstimate", scorer: Scorer) -> float:
        """The standard error of its difference from another's, on the same units and draws."""
        difference = self.selected - other.selected
        return self._apart(other, scorer, scorer.luck(difference)) if difference.any() else 0.0

    def _apart(self, other: "WelfareEstimate", scorer: Scorer, least: float) -> float:
        pair = self.selection, other.selection
        seen = scorer.variance(self.summands - other.summands)
        noise = max(seen, scorer.implied.variance(*pair), least)
        common = min((len(d) for d in (self.drift, other.drift) if len(d) > 1), default=1)
        tuning = DRIFT * np.var(self.drift[:common] - other.drift[:common])
        tuning += self.mismatch + other.mismatch
        return float(np.sqrt(noise + tuning + scorer.doubt(*pair) ** 2))


def lottery(scorer: Scorer, chance: Floats | float) -> WelfareEstimate:
    """Selecting every unit with a given chance, whatever its estimate."""
    selected, summands = np.full(len(scorer.units), chance), chance * scorer.payoffs
    return WelfareEstimate(scorer.mean(summands) + scorer.known(selected) + 0.0, selected, summands)


def cross_fitted(fit: Fit) -> bool:
    """Whether welfare comes from folds. A rule that is not monotone is too unsteady for ten."""
    prior = fit.policy.prior
    flexible = prior is not None and prior.flexible and prior.monotone
    return flexible or fit.policy.cutoff is not None


def refit(procedure: Constrained, binds: bool, weights: Floats, whole: bool = False) -> Fit:
    """The fit to a sample, which meets the constraint only if that `binds` on all the units."""
    return procedure.limited(weights, whole) if binds else procedure.free.fit(weights)


def estimate_welfare(
    procedure: Constrained, fit: Fit, scorer: Scorer, draws: Draws, n_jobs: int | None
) -> WelfareEstimate:
    """The corrected welfare of a procedure's fit."""
    selected = fit.selected
    summands = scorer.summands(fit)
    optimism, drift, refits, mismatch, flattery = 0.0, np.zeros(1), None, 0.0, 0.0
    if cross_fitted(fit):
        held_out, chosen, refits = _cross_fit(procedure, fit, scorer, draws, n_jobs)
        flattery = scorer.mean(scorer.payoffs * (selected - chosen))
        if len(fit.policy.params):  # whose errors come from halves, and which `fdr=` leaves alone
            halves = _halve(procedure, scorer, summands, draws, n_jobs)[-1]
            refits = replace(halves, frequency=refits.frequency)
        summands, mismatch = held_out, scorer.variance(summands - held_out)
    elif procedure.free.adapts:
        optimism, flattery, drift, refits = _halve(procedure, scorer, summands, draws, n_jobs)
    if selected.all() or not selected.any():  # its payoff does not depend on how it was reached
        return replace(lottery(scorer, float(selected[0])), refits=refits)
    welfare = scorer.mean(summands) - optimism + scorer.known(selected)
    welfare = float(np.clip(welfare, *scorer.possible(selected)))
    chosen, thresholds = scorer.selection(fit)
    return WelfareEstimate(welfare, chosen, summands, drift, refits, thresholds, mismatch, flattery)


def _tally(fits: Iterable[Fit]) -> Refits:
    """Refits gathered one at a time, so that no units-by-refits table is ever held."""
    times, rows = np.zeros(1), []
    for fit in fits:
        times = times + fit.selected
        rows.append((fit.policy.params, fit.policy.on_edge, float(np.count_nonzero(fit.selected))))
    params, on_edge, counts = map(np.array, zip(*rows, strict=True))
    return Refits(params, on_edge, counts, times / len(rows))


def _halve(
    procedure: Constrained, scorer: Scorer, summands: Floats, draws: Draws, n_jobs: int | None
) -> tuple[float, float, Floats, Refits]:
    """The optimism and flattery of the fit whose summands are given, from refits of its search."""
    drift, (losses, flattery) = np.empty((draws.stages[-1], 2)), np.empty((2, draws.stages[-1]))

    def refit_pair(pair: int) -> list[Fit]:
        first = draws.sides(pair)
        fits = [refit(procedure, scorer.binds, weights_of(sides)) for sides in (first, -first)]
        changes = [scorer.summands(fit) - summands for fit in fits]
        drift[pair] = scorer.mean(first * changes[0]), scorer.mean(-first * changes[1])
        apart = np.subtract(fits[0].selected, fits[1].selected, dtype=float)
        flattery[pair] = scorer.mean(first * apart * scorer.payoffs) / 2
        if fits[0].above_one_less is not None:
            # Without thresholds there is no midpoint. This scores each half's rule on the other.
            losses[pair] = -scorer.mean(changes[0] + changes[1]) / 2
            return fits
        with np.errstate(invalid="ignore"):  # "always" and "never" have no midpoint
            midpoint = np.mean([scorer.thresholds(fit) for fit in fits], axis=0)
        lost = summands - scorer.summands_at(midpoint)
        unknown = np.isnan(midpoint).reshape(-1, len(summands)).any(axis=0)
        for flipped in (fit.flipped for fit in fits if fit.flipped is not None):
            unknown |= flipped
        losses[pair] = RIPPLE * scorer.mean(np.where(unknown, 0.0, lost))
        return fits

    def until_settled() -> Iterator[list[Fit]]:
        seen = scorer.variance(summands)
        for start, stop in pairwise((0, *draws.stages)):
            yield from threads.run(refit_pair, range(start, stop), len(summands), n_jobs, "Refits")
            error = np.var(drift[:stop].mean(axis=1) + losses[:stop]) / max(stop - 1, 1)
            if error <= _NEGLIGIBLE**2 * (seen + DRIFT * np.var(drift[:stop])):
                return

    refits = _tally(chain.from_iterable(until_settled()))
    pairs = len(refits.params) // 2
    # The correction's Monte Carlo variance is about the drifts' over the number of pairs.
    spread = np.sqrt(1 + 2 / (DRIFT * pairs))
    return (
        float(drift[:pairs].mean() + losses[:pairs].mean()),
        float(flattery[:pairs].mean()),
        spread * drift[:pairs].ravel(),
        refits,
    )


def _cross_fit(
    procedure: Constrained, own: Fit, scorer: Scorer, draws: Draws, n_jobs: int | None
) -> tuple[Floats, Floats, Refits]:
    """Each unit's summand and decision under the rule fitted without its fold (section 4.2)."""
    folds, (summands, selected) = draws.folds(), np.empty((2, len(scorer.units)))

    def without(fold: int) -> Fit:
        fit = refit(procedure, scorer.binds, weights := (folds != fold).astype(float), whole=True)
        fit = fit if own.policy.cutoff is None else procedure.gated(fit, weights, whole=True)
        held = folds == fold
        summands[held], selected[held] = scorer.summands(fit)[held], fit.selected[held]
        return fit

    refits = _tally(threads.run(without, range(folds.max() + 1), len(folds), n_jobs, "Folds"))
    return summands, selected, refits

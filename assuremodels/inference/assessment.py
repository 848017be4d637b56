"""What a selection really pays: its estimated welfare, less what tuning added to the estimate."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from assuremodels import parallel
from assuremodels.folds import assign_folds
from assuremodels.inference.draws import Draws, weights_of
from assuremodels.inference.implied import Selection
from assuremodels.inference.scoring import Scorer
from assuremodels.procedures.base import Fit, Procedure
from assuremodels.records import record
from assuremodels.units import Bools, Floats

# Halves understate the optimism of a maximum over ripples, which a smooth maximum does not have.
# This share of what the fit loses at the midpoint of two halves' rules makes up the difference.
RIPPLE = 0.45
DRIFT = 0.5  # the share of the halves' variance in optimism that the fit's own error has
# Both were calibrated on simulated designs with known means: see benchmarks/intervals.py.


@record("refits")
@dataclass(frozen=True, eq=False)
class Refits:
    """What a procedure did on other samples: a row for each, and how often it took each unit."""

    params: Floats
    on_edge: Bools
    n_selected: Floats
    frequency: Floats


@record("assessment")
@dataclass(frozen=True, eq=False)
class Assessment:
    """A selection's welfare, with what is needed to pair it with another's.

    Attributes
    ----------
    selected
        Each unit's decision, or its chance in a lottery.
    summands
        Each unit's estimated payoff.
    drift
        For each refit, how much better it did on its own half than on all units.
    thresholds
        Those at which the summands were taken, or None if no decision depends on an estimate.
    mismatch
        The variance that comes from scoring the folds' rules in place of the fit itself.
    """

    welfare: float
    selected: Floats
    summands: Floats
    drift: Floats = field(default_factory=lambda: np.zeros(1))
    refits: Refits | None = None
    thresholds: Floats | None = None
    mismatch: float = 0.0

    @property
    def _selection(self) -> Selection:
        if self.thresholds is None:
            return Selection.regardless(self.selected)
        return Selection(self.selected, self.thresholds)

    def se(self, scorer: Scorer) -> float:
        """The standard error of the welfare."""
        return self._apart(lottery(scorer, 0.0), scorer, 0.0)

    def gain_se(self, other: "Assessment", scorer: Scorer) -> float:
        """The standard error of its difference from another's, on the same units and draws."""
        difference = self.selected - other.selected
        return self._apart(other, scorer, scorer.luck(difference)) if difference.any() else 0.0

    def _apart(self, other: "Assessment", scorer: Scorer, least: float) -> float:
        pair = self._selection, other._selection
        seen = scorer.variance(self.summands - other.summands)
        noise = max(seen, scorer.implied.variance(*pair), least)
        tuning = DRIFT * np.var(self.drift - other.drift) + self.mismatch + other.mismatch
        return float(np.sqrt(noise + tuning + scorer.doubt(*pair) ** 2))


def lottery(scorer: Scorer, chance: float) -> Assessment:
    """Selecting every unit with the same chance, whatever its estimate."""
    selected, summands = np.full(len(scorer.units), chance), chance * scorer.payoffs
    return Assessment(scorer.mean(summands) + scorer.known(selected) + 0.0, selected, summands)


def cross_fitted(fit: Fit) -> bool:
    """Whether welfare comes from folds. A rule that is not monotone is too unsteady for ten."""
    return fit.prior is not None and fit.prior.flexible and fit.prior.monotone


def assess(
    procedure: Procedure, fit: Fit, scorer: Scorer, draws: Draws, n_jobs: int | None
) -> Assessment:
    """The corrected welfare of a procedure's fit."""
    selected = fit.decision.selected
    summands = scorer.summands(fit.decision)
    optimism, drift, refits, mismatch = 0.0, np.zeros(1), None, 0.0
    if cross_fitted(fit):
        held_out, refits = _cross_fit(procedure, scorer, draws.seed, n_jobs)
        summands, mismatch = held_out, scorer.variance(summands - held_out)
    elif procedure.adapts:
        optimism, drift, refits = _halve(procedure, scorer, summands, draws, n_jobs)
    if selected.all() or not selected.any():  # its payoff does not depend on how it was reached
        return replace(lottery(scorer, float(selected[0])), refits=refits)
    welfare = scorer.mean(summands) - optimism + scorer.known(selected)
    welfare = float(np.clip(welfare, *scorer.possible(selected)))
    chosen, thresholds = scorer.selection(fit.decision)
    return Assessment(welfare, chosen, summands, drift, refits, thresholds, mismatch)


class _Refit(NamedTuple):
    params: Floats
    on_edge: bool
    selected: Bools

    @classmethod
    def of(cls, fit: Fit) -> "_Refit":
        return cls(fit.params, fit.on_edge, fit.decision.selected)


class _Tally:
    """Refits gathered one at a time, so that no units-by-refits table is ever held."""

    def __init__(self, size: int) -> None:
        self.times = np.zeros(size)
        self.rows: list[tuple[Floats, bool, float]] = []

    def add(self, refit: _Refit) -> None:
        self.times += refit.selected
        self.rows.append((refit.params, refit.on_edge, float(np.count_nonzero(refit.selected))))

    def close(self) -> Refits:
        params, on_edge, counts = map(np.array, zip(*self.rows, strict=True))
        return Refits(params, on_edge, counts, self.times / len(self.rows))


def _halve(
    procedure: Procedure, scorer: Scorer, summands: Floats, draws: Draws, n_jobs: int | None
) -> tuple[float, Floats, Refits]:
    """The optimism of the fit whose summands are given, from refits that repeat its search."""

    def refit_pair(pair: int) -> tuple[list[float], float, list[_Refit]]:
        first = draws.sides(pair)
        fits = [procedure.fit(weights_of(sides), scorer.limited) for sides in (first, -first)]
        changes = [scorer.summands(fit.decision) - summands for fit in fits]
        drifts = [scorer.mean(first * changes[0]), scorer.mean(-first * changes[1])]
        refits = list(map(_Refit.of, fits))
        if fits[0].decision.above_one_less is not None:
            # Without thresholds there is no midpoint. This scores each half's rule on the other.
            return drifts, -scorer.mean(changes[0] + changes[1]) / 2, refits
        with np.errstate(invalid="ignore"):  # "always" and "never" have no midpoint
            midpoint = np.mean([scorer.thresholds(fit.decision) for fit in fits], axis=0)
        lost = np.where(np.isnan(midpoint), 0.0, summands - scorer.summands_at(midpoint))
        return drifts, RIPPLE * scorer.mean(lost), refits

    size, drift, losses = len(summands), [], []
    tally = _Tally(size)
    for drifts, lost, refits in parallel.run(
        refit_pair, range(draws.pairs), size, n_jobs, "Refits"
    ):
        drift += drifts
        losses.append(lost)
        for refit in refits:
            tally.add(refit)
    return float(np.mean(drift) + np.mean(losses)), np.array(drift), tally.close()


def _cross_fit(
    procedure: Procedure, scorer: Scorer, seed: int, n_jobs: int | None
) -> tuple[Floats, Refits]:
    """Each unit's summand under the rule fitted without its fold (section 4.2)."""
    folds = assign_folds(scorer.units, seed)

    def refit_without(fold: int) -> tuple[Floats, _Refit]:
        fit = procedure.fit((folds != fold).astype(float), scorer.limited, whole=True)
        return scorer.summands(fit.decision)[folds == fold], _Refit.of(fit)

    summands, tally = np.empty(len(folds)), _Tally(len(folds))
    results = parallel.run(refit_without, range(folds.max() + 1), len(folds), n_jobs, "Folds")
    for fold, (held_out, refit) in enumerate(results):
        summands[folds == fold] = held_out
        tally.add(refit)
    return summands, tally.close()

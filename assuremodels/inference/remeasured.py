"""Refuse values that cannot be a second measurement of the fitted units, in the same units."""

import numpy as np
import pandas as pd
import scipy

from assuremodels.data import Bools, Floats
from assuremodels.errors import DataError
from assuremodels.families import check_independent
from assuremodels.procedures import Problem

# These decide only what is refused, and never a figure. They are wide, to catch a change of units
# and not a real change in the means.
_APART = 3.0  # standard deviations of the estimates, between the two measurements' averages
_WIDER = 20.0  # the later values' standard deviation, as a multiple of the estimates'
# Whole numbers are taken for counts if their average has moved half way, in logs, from the average
# rate to the average count. The ratio that this asks for is kept within these bounds.
_RISE = (1.25, 2.0)
_EVENTS = 10  # with fewer, chance alone can move the average that far
_LOPSIDED = 5.0  # times as likely to be measured again on one side of the decision
_SURE = 4.0  # standard errors that a difference must reach, so that chance almost never refuses


def check_later(
    problem: Problem, selected: Bools, later: Floats, unmatched: Floats | None, check_noise: bool
) -> None:
    """Refuse `later` values that cannot score the selection, with an error that says why.

    They may be in other units, share the estimates' noise, be matched to the wrong rows, or cover
    one side of the decision alone. `unmatched` has the values in the order given, if matching them
    by label changed it.
    """
    family, units, seen = problem.family, problem.units, np.isfinite(later)
    rates, (low, high), values = family.estimate(units), family.mean_range, later[seen]
    rate, count = rates[seen].mean(), units.y[seen].mean()
    if values.min() < low or values.max() > high or _like_counts(values, rate, count):
        raise DataError(
            f"later must be in the units of the cost: divide each count by its {family.scale_name}."
        )
    spread = np.sqrt(rates.var() + np.mean(family.error(units.at_cost(rates)) ** 2))
    if abs(values.mean() - rate) > _APART * spread or values.std() > _WIDER * spread:
        raise DataError(
            f"later must be in the units of the estimates. They run from {rates.min():.4g} to "
            f"{rates.max():.4g}, and it runs from {values.min():.4g} to {values.max():.4g}."
        )
    check_independent(units, family, later, check_noise)
    if unmatched is not None and _agreement(unmatched, rates) > _agreement(later, rates) + _SURE:
        raise DataError(
            "later follows the estimates far better in its given order than matched by label. "
            "Correct its index, or give later.to_numpy() to match by position."
        )
    _check_follow_up(selected, seen)


def _like_counts(values: Floats, rate: float, count: float) -> bool:
    """Whether `values` look like counts where rates were wanted.

    They do if they are whole numbers whose average lies well away from the fitted units' average
    `rate`, on the side of their average `count`. This catches a second measurement that the user
    forgot to divide by its exposure.
    """
    if np.any(values % 1) or rate == count or values.sum() < _EVENTS:
        return False
    exposure, ratio = np.log([count / rate, values.mean() / rate])
    return bool(ratio * np.sign(exposure) > np.clip(abs(exposure) / 2, *np.log(_RISE)))


def _agreement(values: Floats, rates: Floats) -> float:
    """Spearman's correlation of `values` with `rates`, times sqrt(n / 2).

    The difference of two such figures is then in about its own standard errors. Comparing them
    shows whether a second measurement, `values`, was matched to the wrong rows of the first,
    `rates`.
    """
    pairs = pd.DataFrame({"values": values, "rates": rates}).dropna()
    return float(np.nan_to_num(pairs.corr("spearman").iat[0, 1]) * np.sqrt(len(pairs) / 2))


def _check_follow_up(selected: Bools, seen: Bools) -> None:
    """Refuse a second measurement that covers selected and other units very unequally.

    `seen` marks the units that have one. The gap must be both large and far beyond chance.
    """
    if seen.all() or selected.all() or not selected.any():
        return
    shares = seen[selected].mean(), seen[~selected].mean()
    draw = scipy.stats.hypergeom(len(seen), selected.sum(), seen.sum())
    count = np.sum(seen & selected)
    unlikely = min(draw.cdf(count), draw.sf(count - 1)) < scipy.special.ndtr(-_SURE)
    if unlikely and max(shares) > _LOPSIDED * min(shares):
        raise DataError(
            f"later covers {shares[0]:.0%} of the selected units and {shares[1]:.0%} of the "
            "others, so it cannot compare rules. For the selected units' mean alone, take "
            "later[results.selected].mean()."
        )

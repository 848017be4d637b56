"""Whether a table holds only its significant results.

Whatever a unit's mean, its t-statistic has a standard deviation of 1. So t-statistics cannot crowd
against an edge with none beyond it: a unit that is likely to fall just inside is likely to fall
outside too. The test is a bet on that, whose winnings are an e-value.
"""

from itertools import product

import numpy as np
from scipy import special

from assuremodels.data import Floats, Labels, Units
from assuremodels.errors import DataError
from assuremodels.families.base import Family
from assuremodels.families.checks.allowances import (
    OWN_IN_CLUSTER,
    SHARED,
    independent_rows,
    rounding_step,
)

_LEVEL = 1e-5  # the winnings must exceed its inverse: the edge and the bet are both chosen
_ROWS = 10_000  # at most, evenly spaced
_STEADIEST = 0.4  # the least standard deviation of a t-statistic. A rate's is a half
_STRICTEST = 6.0  # no test asks for a larger t-statistic
_NARROWEST = 0.5  # nor does a two-sided one ask for less
_BANDS = np.array([0.1, 0.25, 0.5, 1.0])[:, None]  # the widths of "just inside"
_STAKES = np.array([1.5, 2.0, 4.0])[:, None, None]  # a unit there multiplies the winnings by this
_MEANS = np.linspace(-2, 6, 81)  # of a t-statistic, from the edge: the bet is fair at the worst
_CENTRES = (0.0, 1.0)  # what differences and ratios are tested against, beside the cost


def check_uncut(units: Units, labels: Labels, family: Family) -> None:
    """Refuse t-statistics that stop short at a critical value, on one side or on both."""
    if family.discrete:
        return
    # As in `spread`: one unit of each cluster is held to all of its noise, and all to their own.
    samples = [(independent_rows(units, rows := np.arange(len(units))), 1.0)]
    samples += [(rows[:: len(rows) // _ROWS + 1], OWN_IN_CLUSTER)] * (
        units.noise.cluster is not None
    )
    centres = {f"{c:g}": np.broadcast_to(c, len(units)) for c in _CENTRES} | {
        labels.cost: units.cost
    }
    for (some, own), name in product(samples, centres):
        y, se = units.y[some], units.stated[some]
        t, slack = (y - centres[name][some]) / se, rounding_step(y) / se / 2
        for score, folded in ((t, False), (-t, False), (np.abs(t), True)):
            if folded * _NARROWEST <= score.min() < _STRICTEST and _crowd(
                score, slack, folded, own
            ):
                raise DataError(
                    f"Every '{labels.estimate}' is at least {score.min():.2f} standard errors from "
                    f"{name}{'' if folded else ', on one side'}, and they crowd against that edge, "
                    "as noise never does. So the rows were kept for their significance or their "
                    "sign, and their luck would count as welfare. Give all the rows, with the "
                    "ones that were not significant. To fit regardless, pass check_noise=False."
                )


def _crowd(score: Floats, slack: Floats, folded: bool, own: float) -> bool:
    """Whether the bet wins. Rounding may have moved a score by its `slack`, and ties count once."""
    # A standard error that rises with its estimate, as a rate's does, makes a large t vary less.
    spread = own * max(1 - SHARED * score.min(), _STEADIEST)
    score, slack, edge = score / spread, slack / spread, np.min(score - slack) / spread
    inside = np.sum(np.unique(score + slack) < edge + _BANDS, axis=1, keepdims=True)
    ends = np.append(0, _BANDS)[:, None]
    below = (special.ndtr(ends - _MEANS) - folded * special.ndtr(-ends - 2 * edge - _MEANS)).clip(0)
    fair = np.max((_STAKES - 1) * (below[1:] - below[0]) - below[0], axis=2, keepdims=True)
    return np.max(inside * np.log(_STAKES) - len(score) * np.log1p(fair)) > -np.log(_LEVEL)

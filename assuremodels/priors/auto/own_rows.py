"""What a unit's own variance says of its mean, learned by predicting each piece from the rest.

Where variances follow means, or the rows are skewed, two units with one estimate but different
variances have different posterior means. A prior cannot learn that, since the variance shares the
estimate's noise. But a piece of a unit, a row or a block, is independent of the unit's other
pieces, so its error of prediction may be regressed on anything that they show.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from assuremodels.data import Dispersion, Floats, Units
from assuremodels.families.quasi import EXCESS, FREE, OWN
from assuremodels.priors.auto import constants

_NUDGE = 0.05  # in standard errors, for the posterior mean's derivative


def level_and_slope(means: Callable[[Units], Floats], units: Units, weights: Floats) -> Floats:
    """The move in estimates from rows after which posterior means best predict left-out pieces.

    Where estimates are means of rows, a unit's own sample variance can say something of its true
    mean, and this learns how much. A *piece* is one row or block of a unit, and the *excess*
    variance is how far the unit's own exceeds what was expected of it. Each estimate moves by level
    + slope x its standardised excess variance, in standard errors. `means` gives the posterior
    means of any units. The two numbers come from one Gauss-Newton step of least squares, which is
    enough as posterior means are nearly linear in so small a move. They are shrunk to zero by a
    normal prior, with the sandwich variance as the data's.
    """
    assert units.noise.dispersion is not None
    noise, working = units.rows, units.noise.dispersion.working
    table = working[:, 1:].transpose(1, 0, 2).copy()
    if not table[..., EXCESS].any():
        return np.zeros(2)
    table[..., OWN] *= np.sqrt(1 + noise.loss)
    whole, share = units.y + noise.gap[:, 0], noise.share.T
    dispersion = Dispersion(np.concatenate(list(table))[:, None])
    rest = units.repeated(len(table)).with_noise(dispersion=dispersion)
    weights = weights * (noise.loss > 0) / working[:, 0, FREE] ** 2
    moves, y = (
        table[..., FREE] * [table[..., EXCESS] ** 0, table[..., EXCESS]],
        whole - noise.shift.T,
    )
    before, after = (
        means(replace(rest, y=np.ravel(y + step * moves[0]))).reshape(y.shape)
        for step in (0.0, _NUDGE)
    )
    changes = (after - before) / (_NUDGE * moves[0]) * moves  # by parameter, node and unit
    scores = np.sum(changes * (noise.lift.T + share * (whole - before)), axis=1) * weights
    curvature = np.einsum("akn,bkn->ab", changes * (share * weights), changes)
    sandwich = curvature @ np.linalg.pinv(scores @ scores.T)
    precision = sandwich @ curvature + np.diag(np.array(constants.MOVE_SDS) ** -2)
    return np.linalg.solve(precision, sandwich @ scores.sum(axis=1))

"""Detect controls that are collinear with the units' effects, or with one another.

Each decision compares two sums of squares of one combination of the controls, so none depends on
their units of measurement. Their origin matters only where it has cost them their digits.
"""

from collections.abc import Callable

import numpy as np

from assuremodels.data.columns import listing
from assuremodels.data.units import Bools, Floats
from assuremodels.errors import DataError

_ROUNDING = 4e-15  # of a column's norm: what double precision leaves of an exact zero
_SOLVED = 1e-12  # of its spread within units: with less, a coefficient would keep under 4 digits
_SINGLE = 2e-7  # of a column's norm: the rounding of a few steps in single precision
_WEAK = 1e-4  # a spread within units below this share of that between them is taken for rounding
_WEAK_SINGLE = 0.1  # replaces _WEAK if the spread is also no more than single precision's rounding
_WELL_POSED = 1e-6  # the least eigenvalue of correlations at which cross products keep 10 digits
_DISTINCT = 1e-7  # of a control's spread: if earlier ones leave less, half its digits are lost
_REMEDY = (
    "cannot be told from the units' effects. Remove it here, and use it as a covariate of the "
    "rule: .join() it to the estimates, and add it to am.assure's formula."
)


def inverse_root(
    controls: dict[str, Floats],
    gram: Floats,
    fits: Floats,
    sizes: Floats,
    triangle: Callable[[], Floats],
) -> Floats:
    """A matrix R for which R R' inverts `gram`, leaving out redundant controls.

    The fixed-effects regression solves for the controls' coefficients with it. The row of a control
    that is a combination of earlier ones is zero. Raises if a control, or a combination of them,
    varies between units but not within them, since it could not be told from the units' effects;
    and if rounding leaves it unclear whether a control is redundant.

    Parameters
    ----------
    gram
        The controls' weighted cross products within units.
    fits, sizes
        By control, each unit's mean and any slope; and each unit's information about those.
    triangle
        Gives an upper triangular root of `gram` from the rows, to twice its digits. It is slow, and
        is called only if `gram` is ill-conditioned.
    """
    names, spread = np.array(list(controls)), np.sqrt(np.diag(gram))
    size = np.sqrt(spread**2 + (fits**2 * sizes).sum(axis=(1, 2)))
    rounding, apart = _ROUNDING * size + _SOLVED * spread, fits.copy()
    apart[:, 0] -= np.average(fits[:, 0], axis=1, weights=sizes[0])[:, None]
    # A square root of the controls' cross products between units.
    apart = (apart * np.sqrt(sizes)).reshape(len(names), -1).T
    between = np.linalg.norm(apart, axis=0)
    flat = spread < np.maximum(_WEAK * between, rounding)
    for j in np.flatnonzero(spread < np.minimum(_WEAK_SINGLE * between, _SINGLE * size)):
        flat[j] |= not (np.frexp(controls[names[j]])[0] * 2**24 % 1).any()  # all fit a float32
    if flat.any():
        how = "within a unit" + " apart from effect=" * (len(sizes) > 1)
        raise DataError(
            f"The control {listing(names[flat])} never varies {how}, beyond rounding, so it "
            + _REMEDY
        )
    if (
        spread.all()
        and np.linalg.eigvalsh(gram := gram / np.outer(spread, spread))[0] > _WELL_POSED
    ):
        root, kept = np.linalg.inv(np.linalg.cholesky(gram)).T / spread[:, None], spread > 0
    else:
        root, kept = _orthogonalised(triangle(), rounding)
    # Within units a kept column of `root` has the norm 1, and any other has only rounding.
    most = np.where(kept, 1 / _WEAK, 10 * rounding @ np.abs(root))
    if (weak := np.linalg.norm(apart @ root, axis=0) > most).any():
        parts = np.abs(root[:, weak.argmax()]) * spread
        raise DataError(
            f"The controls {listing(names[parts > _WEAK * parts.max()])} are collinear within "
            f"units but not between them, so one of them {_REMEDY}"
        )
    if spread[~kept].any() and (faint := kept & (np.diag(root) * spread > 1 / _DISTINCT)).any():
        raise DataError(
            f"Too few digits are left to tell whether {listing(names[~kept])} repeats the other "
            f"controls, since {listing(names[faint])} almost does. Subtract a typical value from "
            "each variable before taking its powers, as in I((year - 2010) ** 5)."
        )
    return root[:, kept]


def _orthogonalised(upper: Floats, rounding: Floats) -> tuple[Floats, Bools]:
    """Orthogonalise the columns of `upper` by Gram-Schmidt, to find which of them are redundant.

    `upper` is a triangular root of the controls' cross products, so this finds the controls that a
    regression must drop. Returns a matrix whose column j holds the coefficients of column j less
    its fit on earlier ones, and which columns are kept. One is kept if that remainder exceeds what
    the columns' `rounding` errors could leave, and is then scaled to the norm 1.
    """
    width = len(rounding)
    columns, kept = np.hstack([upper.T, np.eye(width)]), np.zeros(width, dtype=bool)
    for j, column in enumerate(columns):
        for _ in range(2):  # the second pass removes the first one's rounding
            column -= (columns[:j, :width] @ column[:width] * kept[:j]) @ columns[:j]
        norm = np.linalg.norm(column[:width])
        kept[j] = norm > rounding @ np.abs(column[width:])
        column /= norm if kept[j] else 1.0
    return columns[:, width:].T, kept

"""Variance components: of rows, and of the shocks that a block's rows share, pooled over units."""

from typing import NamedTuple

import numpy as np

from assuremodels.data.rows.within import Within
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError

_NO_DF = 1e-6  # degrees of freedom that are only rounding


class Components(NamedTuple):
    """The pooled variances of rows and of blocks' shocks, and how each unit relates to them.

    Attributes
    ----------
    variances
        That of a row of weight 1, and that of a shock.
    exposure
        Variances by units: the multiple of each variance in the variance of the unit's estimate.
    influence
        Variances by units: what the unit's rows add to the sampling error of each variance.
    """

    variances: Floats
    exposure: Floats
    influence: Floats


def components(
    within: Within, residual: Floats, block: Ints | None, owner: Ints, excess: Floats | None
) -> Components:
    """Estimate the variances of rows and of blocks' shocks by Henderson's method of moments.

    A *block* is a group of a unit's rows that share a random shock. The two variances are pooled
    over units, to give standard errors to units with too few rows or blocks of their own. The
    residuals' sums of squares within and between blocks are set equal to their expectations, which
    are linear in the two variances. Negative solutions become zero. Without blocks, or if each is
    one row, all noise counts as the rows'.

    `block` is each row's block and `owner` each block's unit. `excess` is each row's weight times
    its relative variance, or None where that is 1 because weights are precisions.
    """
    squares, exposure = np.zeros((2, 2, within.count))
    expected = np.zeros((2, 2, within.count))
    squares[0], expected[0, 0] = within.total(residual**2), within.df
    exposure[0] = 1 / np.where(within.has_effect, within.information, 1.0)
    if block is not None:
        mass = within.total(np.ones(len(block)), block)
        basis = [mass / np.sqrt(within.mass)[owner]]  # a shock's part in its unit's mean and slope
        if within.centred is not None:
            basis.append(within.total(within.centred, block) / np.sqrt(within.information)[owner])
        absorbed = sum(b**2 for b in basis)
        crossed = sum(a * b * np.bincount(owner, a * b)[owner] for a in basis for b in basis)
        squares[1] = np.bincount(owner, within.total(residual, block) ** 2 / mass)
        expected[0, 1] = np.bincount(owner, mass - absorbed)
        expected[1, 0] = np.bincount(owner, 1 - absorbed / mass)
        expected[1, 1] = np.bincount(owner, mass - 2 * absorbed + crossed / mass)
        exposure[1] = np.bincount(owner, basis[-1] ** 2) * exposure[0]
    totals, inverse = expected.sum(axis=2), np.zeros((2, 2))
    if block is not None and totals[1, 0] < _NO_DF:
        raise DataError(
            "No unit has a block to spare, as when block= repeats unit=, so a block's shock cannot "
            "be told from its unit's effect. Give block= a grouping of which some units have "
            "several, or leave it out and accept that the effects include the shocks."
        )
    size = 2 if block is not None and totals[0, 0] - totals[1, 0] > _NO_DF else 1
    if excess is not None:
        columns = [1 / np.sqrt(within.mass)[within.unit]]  # orthonormal in each unit
        if within.centred is not None:
            columns.append(within.centred / np.sqrt(within.information)[within.unit])
        absorbs = [within.total(excess * column**2) for column in columns]
        expected[0, 0] = (np.bincount(within.unit, excess) - sum(absorbs)) * (within.df > 0)
        exposure[0] *= absorbs[-1]
        if block is not None:
            between = within.total(excess, block)
            for a, first in zip(basis, columns, strict=True):
                between -= 2 * a * within.total(excess * first, block)
                for b, second in zip(basis, columns, strict=True):
                    between += a * b * within.total(excess * first * second)[owner]
            expected[1, 0] = np.bincount(owner, between / mass)
    if size == 2:  # a unit's own rows, where they can, say how much of its blocks' spread is theirs
        inside = expected[0, 0] - expected[1, 0]
        ratio = expected[1, 0] / np.where(inside > _NO_DF, inside, np.inf)
        for sums in (squares, expected):
            sums[0] -= sums[1]
            sums[1] -= ratio * sums[0]
    inverse[:size, :size] = np.linalg.pinv(expected.sum(axis=2)[:size, :size])
    variances = (inverse @ squares.sum(axis=1)).clip(0)
    return Components(variances, exposure, inverse @ (squares - variances @ expected))

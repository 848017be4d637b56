"""From rows' residuals to each unit's standard errors, and to its leave-one-out estimates."""

from typing import NamedTuple

import numpy as np

from assuremodels.data.moderation import Moderator
from assuremodels.data.noise import RowNoise
from assuremodels.data.rows.components import components
from assuremodels.data.rows.pieces import leave_out
from assuremodels.data.rows.reading import Rows
from assuremodels.data.rows.weights import variance_power
from assuremodels.data.rows.within import Regression, Within
from assuremodels.data.units import Bools, Floats, Ints
from assuremodels.errors import DataError

_ROUNDING = 1e-12  # a relative size below which a quantity is taken for rounding error
_SKEW_SAMPLE = 1_000_000  # rows: about the most that are read to see how skewed they are


class MeasuredNoise(NamedTuple):
    """The noise in units' estimates, as measured from their rows.

    Attributes
    ----------
    views
        What the estimate of welfare needs: how each estimate changes when part of its rows is
        left out.
    se
        The standard errors that rules use, which are moderated toward a pooled value.
    se_own, df
        The textbook standard errors from each unit's own rows, and their degrees of freedom.
    variances
        The pooled variances of rows and of blocks' shocks.
    by_block, by_row
        Whether each unit leaves out blocks, or rows. It may be able to do neither.
    power
        Rows' variances are proportional to their weights to the minus `power`.
    """

    views: RowNoise
    se: Floats
    se_own: Floats
    df: Ints
    variances: Floats
    by_block: Bools
    by_row: Bools
    power: float


def measure(
    rows: Rows, within: Within, fit: Regression, power: float | None = None
) -> MeasuredNoise:
    """Measure the noise in the units' effects from the residuals of `fit`.

    The result has the standard errors that rules use, and the leave-one-out estimates from which
    welfare is estimated. Where it can, a unit leaves out each of its blocks (groups of rows that
    share a shock) or rows in turn, which shows its noise without assuming a distribution. The
    variance that this does not remove (`overlap`) is taken as normal: that of the controls'
    coefficients, and of shocks or rows that the unit has too few of to leave one out. Each unit's
    variance is then *moderated*: shrunk toward a value pooled over units.

    Rows' variances are proportional to their weights to the minus `power`, which is estimated if
    None. Raises if fewer than two units have an effect, or if the residuals are all zero.
    """
    count, kept, block = within.count, within.has_effect, rows.block
    if kept.sum() < 2:
        raise DataError(
            f"Only {kept.sum()} of {count:,} units can have an estimate, and at least 2 are needed."
            + " effect= must vary within a unit." * (not kept.all())
        )
    squares = within.total(fit.residual**2)
    if squares.sum() <= _ROUNDING**2 * within.total(rows.outcome**2).sum():
        raise DataError(
            "The outcome never varies within a unit, beyond what the controls explain, so its "
            "noise cannot be measured. If it is a unit's estimate, give it to am.assure."
        )
    residual = fit.restored(within, block)
    owner = np.zeros(0 if block is None else block.max() + 1, dtype=np.intp)
    if block is not None:
        owner[block] = within.unit
    power = variance_power(within, residual, block) if power is None else power
    excess = None if rows.weight is None or power == 1 else rows.weight ** (1 - power)
    pool = components(within, residual, block, owner, excess)
    shock = pool.variances[1] / (pool.variances[0] + _ROUNDING * pool.variances[1])
    own, own_df = squares / within.df.clip(1) / within.information, within.df
    if block is not None:
        own, own_df = (
            _clustered_variance(within, block, owner, fit.residual),
            np.bincount(owner) - 1,
        )
    shift, share, lift, rest, seen, loss, shift_slope, by_block, by_row = leave_out(
        within, residual, block, owner, excess, shock
    )

    # Under normal theory residuals are independent of the estimate, and so of a decision at the
    # pooled standard error. A unit that leaves nothing out can then use its own row variance.
    left, parts = by_block | by_row, pool.variances[:, None] * pool.exposure
    normal = ~left & (within.df > 0) & (block is None and excess is None)
    borrows = np.array([~left & ~normal, ~by_block]) & kept
    common = (fit.factor**2).sum(axis=1)
    overlap = (borrows * parts).sum(axis=0) + normal * own + common
    pool_influence = (borrows * pool.exposure).sum(axis=1) @ pool.influence

    # The variances that the pieces show are moderated, with and without each node's piece.
    df, shared = np.where(by_block, own_df, within.df) * left, ~by_block * parts[1] + common
    design = parts[0] + by_block * parts[1] + _ROUNDING * pool.variances.sum() * pool.exposure[0]
    moderator = Moderator.of(seen, df, design)
    pooled = moderator.pooled + shared
    without = (seen - shift**2).clip(0) * df / (df - 1).clip(1)
    scale = np.sqrt(np.vstack([moderator(seen, df), moderator(without, df)]) + shared)
    nodes = scale[1:].T, shift.T, share.T, lift.T
    loss, covariance = loss * moderator.pooled / pooled, shift_slope * (scale[0] ** 2 - shared)
    variances = seen + overlap, pooled, rest.T + overlap[:, None]
    views = RowNoise(*nodes, overlap, loss, covariance, pool_influence, *variances, 0 * scale.T)
    se_own = np.sqrt(np.where((own_df > 0) & (within.df > 0), own, np.nan))
    return MeasuredNoise(views, scale[0], se_own, own_df, pool.variances, by_block, by_row, power)


class Outcomes(NamedTuple):
    """The shape of the rows' distribution, from which a likelihood for the estimates is chosen.

    `support` is the least and the greatest outcome if the estimates are means, and otherwise empty.
    `asymmetry` is the absolute correlation of a row's deviation with its size: 0 for symmetric
    rows, and near 1 for rare events. `binary` says whether the outcomes have only two values.
    """

    support: tuple[float, ...]
    asymmetry: float
    binary: bool

    @classmethod
    def of(cls, rows: Rows, residual: Floats, origin: float = 0.0) -> "Outcomes":
        """Describe the shape of the rows' outcomes, so that a likelihood can be chosen to suit it.

        The support is the outcomes' range, measured from `origin`, and is empty if the effects are
        slopes. The asymmetry is the absolute correlation of a deviation with its size. It is the
        greater of the residuals' and the outcomes' own, because in a unit of two rows the residuals
        are symmetric whatever the distribution.
        """
        y, some = rows.outcome, slice(None, None, len(residual) // _SKEW_SAMPLE + 1)
        deviations = residual[some], y[some] - y.mean()
        sizes = (np.abs(each) - np.abs(each).mean() for each in deviations)
        correlations = (
            abs(each @ size) / (np.sqrt((each @ each) * (size @ size)) or np.inf)
            for each, size in zip(deviations, sizes, strict=True)
        )
        support = () if rows.regressor is not None else (y.min() - origin, y.max() - origin)
        return cls(support, float(max(correlations)), rows.binary)


def _clustered_variance(within: Within, block: Ints, owner: Ints, residual: Floats) -> Floats:
    """The sandwich variance of each unit's effect, clustered by block, from its own rows alone.

    It gives the textbook standard error, `se_own`, when rows come in blocks that share a shock. It
    has Stata's small-sample factor. `block` is each row's block, and `owner` each block's unit.
    """
    score = within.total(residual if within.centred is None else residual * within.centred, block)
    blocks = np.bincount(owner)
    factor = blocks / (blocks - 1).clip(1) * (within.rows - 1) / within.df.clip(1)
    return factor * np.bincount(owner, score**2) / within.information**2

"""From residuals to each unit's standard errors, and to the views that its summand needs."""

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

_ROUNDING = 1e-12
_ENOUGH = 1_000_000  # rows, to see how skewed they are


class MeasuredNoise(NamedTuple):
    """The views, the standard errors for rules, and the textbook ones with their d.f.

    `variances` are the pooled ones of rows and of shocks. `by_block` and `by_row` say what each
    unit leaves out. Rows' variances go as their weights to the minus `power`.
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
    """The noise in the units' effects.

    Noise that leaving out does not remove is taken as normal.
    `power` is as in `MeasuredNoise`, if known.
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
        own, own_df = _sandwich(within, block, owner, fit.residual), np.bincount(owner) - 1
    shift, share, lift, rest, seen, loss, sway, by_block, by_row = leave_out(
        within, residual, block, owner, excess, shock
    )

    # Under normal theory residuals are independent of the estimate, and so of a decision at the
    # pooled standard error. A unit that leaves nothing out can then use its own row variance.
    left, parts = by_block | by_row, pool.variances[:, None] * pool.exposure
    normal = ~left & (within.df > 0) & (block is None and excess is None)
    borrows = np.array([~left & ~normal, ~by_block]) & kept
    common = (fit.factor**2).sum(axis=1)
    overlap = (borrows * parts).sum(axis=0) + normal * own + common
    lent = (borrows * pool.exposure).sum(axis=1) @ pool.influence

    df, shared = np.where(by_block, own_df, within.df) * left, ~by_block * parts[1] + common
    design = parts[0] + by_block * parts[1] + _ROUNDING * pool.variances.sum() * pool.exposure[0]
    moderator = Moderator.of(seen, df, design)
    pooled = moderator.pooled + shared
    without = (seen - shift**2).clip(0) * df / (df - 1).clip(1)
    scale = np.sqrt(np.vstack([moderator(seen, df), moderator(without, df)]) + shared)
    nodes = scale[1:].T, shift.T, share.T, lift.T
    loss, sway = loss * moderator.pooled / pooled, sway * (scale[0] ** 2 - shared)
    variances = seen + overlap, pooled, rest.T + overlap[:, None]
    views = RowNoise(*nodes, overlap, loss, sway, lent, *variances, 0 * scale.T)
    se_own = np.sqrt(np.where((own_df > 0) & (within.df > 0), own, np.nan))
    return MeasuredNoise(views, scale[0], se_own, own_df, pool.variances, by_block, by_row, power)


class Outcomes(NamedTuple):
    """What a likelihood for the estimates needs of the rows' distribution.

    `support` is the least and the greatest outcome, if the estimates are means. `asymmetry` is how
    far the size of a row's deviation follows its sign: 0 for symmetric rows, and near 1 for events.
    `binary` says whether the outcomes have only two values.
    """

    support: tuple[float, ...]
    asymmetry: float
    binary: bool

    @classmethod
    def of(cls, rows: Rows, residual: Floats, origin: float = 0.0) -> "Outcomes":
        """Two rows always have symmetric residuals, so the outcomes themselves are read too."""
        y, some = rows.outcome, slice(None, None, len(residual) // _ENOUGH + 1)
        deviations = residual[some], y[some] - y.mean()
        sizes = (np.abs(each) - np.abs(each).mean() for each in deviations)
        follows = (
            abs(each @ size) / (np.sqrt((each @ each) * (size @ size)) or np.inf)
            for each, size in zip(deviations, sizes, strict=True)
        )
        support = () if rows.regressor is not None else (y.min() - origin, y.max() - origin)
        return cls(support, float(max(follows)), rows.binary)


def _sandwich(within: Within, block: Ints, owner: Ints, residual: Floats) -> Floats:
    """Each unit's variance clustered by block, with Stata's factor for small samples."""
    score = within.total(residual if within.centred is None else residual * within.centred, block)
    blocks = np.bincount(owner)
    factor = blocks / (blocks - 1).clip(1) * (within.rows - 1) / within.df.clip(1)
    return factor * np.bincount(owner, score**2) / within.information**2

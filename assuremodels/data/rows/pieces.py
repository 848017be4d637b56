"""The jackknife within units: what each estimate would be without one *piece* of its rows.

A piece is a block, a row or, for a slope, a pair of rows. Its own estimate is unbiased and
uncorrelated with the estimate without it, which lets welfare be estimated without normal rows. A
unit's pieces are summarised by a few Gauss quadrature nodes, so that the rows need not be kept.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from assuremodels.data.rows.within import Within
from assuremodels.data.units import Bools, Floats, Ints

NODES = 3  # Gauss nodes stand for a unit's pieces: exactly for three, and to five moments for more
_LARGEST_PART = 0.75  # of a unit's information: leaving out more leaves too little to decide on
_PAIRED_ROWS = range(4, 25)  # in larger units, single rows serve a slope as well as pairs do
_PAIRS = 500_000  # pairs of rows held at a time, which bounds memory
_ROUNDING = 1e-7  # a relative size below which a quantity is taken for rounding error


class Nodes(NamedTuple):
    """Each unit's leave-one-out estimates, summarised by Gauss nodes that stand for its pieces.

    A piece is a block, row or pair of rows. The first four fields are nodes by units.

    Attributes
    ----------
    shift, share, lift
        The estimate less that without the piece; the piece's weight in the estimate; and that
        weight times the excess of the piece's own estimate over the unit's.
    rest
        The estimate's variance, as it is estimated without the piece.
    seen, loss
        The estimate's variance, as all pieces show it, and the proportion by which leaving out one
        piece raises it.
    shift_slope
        The slope of the pieces' mean shift on the estimate's error: 0 where weights are precisions.
    by_block, by_row
        Whether the unit leaves out blocks, or rows. If neither, it has one node, with no shift.
    """

    shift: Floats
    share: Floats
    lift: Floats
    rest: Floats
    seen: Floats
    loss: Floats
    shift_slope: Floats
    by_block: Bools
    by_row: Bools


class _Pieces(NamedTuple):
    """An entry for each piece (a block, row or pair of rows) that can be left out of its unit.

    Attributes
    ----------
    part, shift
        The share of the unit's information lost without the piece, and the fall in its estimate.
    share, lift
        The piece's weight in the estimate, and that times the excess of its own estimate over the
        unit's. Both are later divided by the unit's total of `share`.
    without, covariance, expected_product
        The variance of the estimate without the piece; its covariance with the whole estimate; and
        the expectation of lift times shift. Each is relative to the whole estimate's variance.
    rest
        For pairs only: the residual variance without the pair, relative to that with it.
    """

    unit: Ints
    part: Floats
    shift: Floats
    share: Floats
    lift: Floats
    without: Floats
    expected_product: Floats
    covariance: Floats
    rest: Floats | None = None


def leave_out(
    within: Within,
    residual: Floats,
    block: Ints | None,
    owner: Ints,
    excess: Floats | None,
    shock: float,
) -> Nodes:
    """Jackknife each unit: find how its estimate moves without each *piece* of its rows.

    A piece's own estimate is uncorrelated with the estimate without it. So a decision made without
    the piece can be scored on the piece, which estimates welfare without assuming normal rows.

    The pieces are the unit's blocks (groups of rows that share a random shock), if none holds over
    `_LARGEST_PART` of its information, the inverse of its estimate's variance. Failing that they
    are pairs of rows, for a slope from few rows, and failing that single rows. So that the rows
    need not be kept, the result holds only `NODES` weighted points a unit (Gauss quadrature nodes),
    which match the moments of those moves.

    `within` holds the units' own regressions and `residual` the rows' residuals. `block` is each
    row's block and `owner` each block's unit. `excess` is each row's weight times its relative
    variance, or None if weights are precisions. `shock` is the variance of a block's shock over
    that of a row.
    """
    everyone, waiting = np.arange(within.count), within.has_effect.copy()
    arrays = np.zeros((4 * NODES + 3, within.count))
    arrays[NODES] = 1.0

    def use_pieces(units: Ints, pieces: _Pieces) -> None:
        """Record this way of leaving rows out for those `units` that it suits and that have none.

        It suits a unit if none of its `pieces` (blocks, pairs or rows) holds too much of its
        information to be left out. Their quadrature summary goes in `arrays`, and the unit stops
        `waiting` for a finer way.
        """
        needed = np.bincount(pieces.unit[~(pieces.part <= _LARGEST_PART)], minlength=len(units))
        if (able := waiting[units] & (needed == 0)).any():
            if not able.all():
                pieces = _Pieces(*(a[able[pieces.unit]] for a in pieces if a is not None))
            arrays[:, units[able]] = _gauss_nodes(pieces, len(units))[:, able]
            waiting[units[able]] = False

    if block is not None:
        use_pieces(
            everyone,
            _jackknife_pieces(
                within, owner, residual, lambda v: within.total(v, block), excess, shock
            ),
        )
    by_block = within.has_effect & ~waiting
    if within.centred is not None:
        for units, pairs in _pairs(within, within.centred, residual, waiting, excess):
            use_pieces(units, pairs)
    if waiting.any():
        use_pieces(
            everyone, _jackknife_pieces(within, within.unit, residual, within.weighted, excess, 0.0)
        )
    *nodes, (seen, loss, shift_slope) = np.split(arrays, NODES * np.arange(1, 5))
    by_row = within.has_effect & ~waiting & ~by_block
    return Nodes._make([*nodes, seen, loss, shift_slope, by_block, by_row])


def _jackknife_pieces(
    within: Within,
    unit: Ints,
    residual: Floats,
    total: Callable[[Floats], Floats],
    excess: Floats | None,
    shock: float,
) -> _Pieces:
    """How each unit's estimate and its variance change without each *piece*: a block or a row.

    These are the jackknife's terms, from which welfare is estimated without assuming normal rows. A
    piece's own estimate is taken to be its jackknife pseudo-value. `part` is the share of the
    unit's information lost without the piece, and `shift` the fall in its estimate.

    `total` gives each piece's weighted sum of an array over rows, and `unit` is each piece's unit.
    `excess` is each row's weight times its relative variance, or None if weights are precisions.
    `shock` is the variance of a shock common to a piece's rows, over that of a row.
    """
    regressor = within.centred
    sums = [total(np.ones(len(residual))), total(residual)]
    if regressor is not None:
        sums += [total(regressor), total(regressor**2), total(regressor * residual)]
    whole = within.mass[unit], within.information[unit]
    part, shift = _part_and_shift(*whole, *sums)
    if excess is None and not shock:
        return _Pieces(
            unit,
            part,
            shift,
            part,
            (1 - part) * shift,
            _variance_inflation(part),
            part,
            1 + 0 * part,
        )
    mass, t_sum = sums[0], 0.0 if regressor is None else sums[2]
    own = (
        [sums[0], *sums[2:4]]
        if excess is None
        else list(map(total, _variance_terms(within, excess)))
    )
    own = [a + shock * b for a, b in zip(own, (mass**2, mass * t_sum, t_sum**2), strict=False)]
    without, covariance = _left_out_moments(
        own, [np.bincount(unit, a)[unit] for a in own], part, t_sum, whole[0] - mass
    )
    expected_product = (1 - part) * (1 + without - 2 * covariance)
    return _Pieces(
        unit, part, shift, part, (1 - part) * shift, without, expected_product, covariance
    )


def _variance_inflation(part: Floats) -> Floats:
    """The factor by which an estimate's variance rises on losing this `part` of its information.

    The jackknife needs it for the variance of an estimate with some rows left out. It holds where
    weights are precisions. The cap keeps it finite for sets of rows too large to be left out.
    """
    return 1 / (1 - np.minimum(part, _LARGEST_PART))


def _variance_terms(within: Within, excess: Floats) -> list[Floats]:
    """Each row's `excess` times 1 and, for a slope, times t and t^2, for the centred regressor t.

    They are needed when weights are not precisions, so that an estimate's variance is not simply
    one over its information. `excess` is weight times relative variance, so weighted sums of these
    give estimates' variances.
    """
    t = within.centred
    return [excess] if t is None else [excess, excess * t, excess * t**2]


def _left_out_moments(
    own: list[Floats], whole: list[np.ndarray], part: Floats, t_sum: Floats | float, others: Floats
) -> tuple[Floats, Floats]:
    """The variance of the estimate without each piece, and its covariance with the whole estimate.

    A *piece* is a block, row or pair of rows that the jackknife leaves out of its unit. These
    moments turn the spread of the leave-one-out estimates into the variance of the unit's estimate.
    Both are relative to the whole estimate's variance, and hold for any weights. `own` and `whole`
    are the piece's and its unit's sums of weight^2 x variance x (1, t, t^2), where t is the centred
    regressor; a mean has only the first. `part` is the piece's share of the information, `t_sum`
    its weighted sum of t, and `others` the weight of the unit's other rows.
    """
    rest, gain = [b - a for a, b in zip(own, whole, strict=True)], _variance_inflation(part)
    square = product = rest[-1]
    if len(rest) > 1:
        moved = t_sum / np.where(others > 0, others, np.inf)
        product = rest[2] + moved * rest[1]
        square = product + moved * (rest[1] + moved * rest[0])
    size = np.where(whole[-1] > 0, whole[-1], np.inf)
    return square * gain**2 / size, product * gain / size


def _pairs(
    within: Within, regressor: Floats, residual: Floats, wanted: Bools, excess: Floats | None
) -> Iterator[tuple[Ints, _Pieces]]:
    """Yield batches of the `wanted` units that have few rows, with each pair of rows left out.

    Each batch is the units' codes and, for every pair, how the unit's slope and its variance change
    without it. Welfare is estimated by scoring a decision made without some rows on those rows' own
    estimate. A least-squares slope is a weighted mean of the slopes through pairs of rows, and
    unlike one row's jackknife pseudo-value, a pair's slope is independent of the other rows.
    `excess` is each row's weight times its relative variance, or None if weights are precisions.
    """
    rows = np.flatnonzero((wanted & np.isin(within.rows, _PAIRED_ROWS))[within.unit])
    rows = rows[np.argsort(within.unit[rows], kind="stable")]
    sizes = within.rows[within.unit[rows]]
    powers = [] if excess is None else list(map(within.weighted, _variance_terms(within, excess)))
    totals = [np.bincount(within.unit, a) for a in powers]
    squares = within.total(residual**2)
    for size in np.unique(sizes):
        table, ends = rows[sizes == size].reshape(-1, size), np.array(np.triu_indices(size, 1))
        for batch in np.array_split(table, 1 + len(table) * ends.shape[1] // _PAIRS):
            units, first, second = within.unit[batch[:, 0]], *(batch[:, end] for end in ends)
            apart = regressor[first] != regressor[second]
            unit, pair = np.nonzero(apart)[0], np.array([first[apart], second[apart]])
            t, e = regressor[pair], residual[pair]
            w = np.ones(pair.shape) if within.weight is None else within.weight[pair]
            sums = [a.sum(axis=0) for a in (w, w * e, w * t, w * t**2, w * t * e)]
            whole = within.mass[units][unit], within.information[units][unit]
            weighted_gap = w[0] * w[1] * (t[0] - t[1])
            own = weighted_gap * (t[0] - t[1]), weighted_gap * (e[0] - e[1])
            part, shift = _part_and_shift(*whole, *sums)
            without, covariance = _variance_inflation(part), np.ones(len(part))
            if powers:
                noise = [a[pair].sum(axis=0) for a in powers], [a[units][unit] for a in totals]
                without, covariance = _left_out_moments(*noise, part, sums[2], whole[0] - sums[0])
            # The pair's own squares, and what refitting the level and the slope then takes out.
            taken = (w * e**2).sum(axis=0) + sums[1] ** 2 / (whole[0] - sums[0])
            taken += shift**2 * whole[1] * (1 - part)
            rest = 1 - taken / np.where(squares[units] > 0, squares[units], np.inf)[unit]
            rest *= (size - 2) / max(size - 4, 1)
            yield (
                units,
                _Pieces(unit, part, shift, *own, without, own[0] * covariance, covariance, rest),
            )


def _part_and_shift(
    whole: Floats, information: Floats, mass: Floats, error: Floats, *slope: Floats
) -> tuple[Floats, Floats]:
    """The share of a unit's information lost without each piece, and the fall in its estimate.

    A *piece* is a block, row or pair of rows. These closed forms spare the jackknife a refit
    without each one. `whole` and `information` are the unit's total weight and information. `mass`
    and `error` are the piece's weighted sums of 1 and of the residual e. For a slope on the centred
    regressor t, `slope` has those of t, t^2 and t e. A piece too large to leave out gets a shift of
    zero.
    """
    others = whole - mass
    with np.errstate(divide="ignore", invalid="ignore"):  # in pieces that cannot be spared
        part, shift = mass / whole, error / others
        if slope:
            t_sum, square, product = slope
            held = square + t_sum**2 / others
            part = np.where(others > _ROUNDING * whole, held / information, 1.0)
            shift = (product + t_sum * shift) / (information - held)
    return part, np.where(part <= _LARGEST_PART, shift, 0.0)


def _gauss_nodes(pieces: _Pieces, count: int) -> Floats:
    """Compress each of `count` units' leave-one-out results into `NODES` weighted points.

    Welfare averages over a unit's *pieces* (the blocks, rows or pairs left out in turn), and these
    points let it do so without keeping the rows. They are the Gauss quadrature nodes of the pieces'
    *shifts*, the falls in the estimate without each, and match five moments of the shifts, weighted
    by the pieces' shares in the estimate. Stieltjes' recurrence gives each unit's Jacobi matrix,
    whose eigenvalues are the nodes and whose eigenvectors give the weights. Returns the numeric
    fields of `Nodes`, stacked as rows.
    """
    unit, shift = pieces.unit, pieces.shift

    def total(values: Floats) -> Floats:
        """Each unit's sum of `values` over its pieces, the sets of rows left out in turn."""
        return np.bincount(unit, values, count).astype(float)

    whole = total(pieces.share)[unit]
    share, lift = pieces.share / whole, pieces.lift / whole
    size = np.sqrt(total(share * shift**2))
    amounts = [lift] if pieces.rest is None else [lift, share * pieces.rest]
    jacobi, moments = np.zeros((count, NODES, NODES)), np.zeros((len(amounts), count, NODES))
    previous, current = np.zeros(1), np.ones(1)
    for k in range(NODES):
        jacobi[:, k, k] = total(share * current**2 * shift)
        moments[:, :, k] = [total(amount * current) for amount in amounts]
        if k + 1 < NODES:
            following = (shift - jacobi[:, k, k][unit]) * current - previous
            norm = np.sqrt(total(share * following**2))
            norm[norm <= _ROUNDING * size] = 0.0  # the pieces have no more distinct values
            following *= np.divide(1, norm, out=np.zeros(count), where=norm > 0)[unit]
            jacobi[:, k + 1, k] = norm
            previous, current = norm[unit] * current, following
    nodes, vectors = np.linalg.eigh(jacobi)
    first = vectors[:, 0].T
    lifts, *rests = first * np.einsum("aik,ikv->avi", moments, vectors)
    expected_product = total(pieces.expected_product / whole)
    seen = total(lift * shift).clip(0) / np.where(expected_product > 0, expected_product, 1.0)
    loss = total(share * (pieces.without - 1))
    if rests:  # each node has the mean of the pairs that it stands for
        rest = seen * rests[0] / np.where(first**2 > _ROUNDING**2, first**2, np.inf)
    else:  # a piece takes out its own square, and one of the 1 / loss degrees of freedom
        rest = (seen - nodes.T**2) / np.where(loss < 1 - _ROUNDING, 1 - loss, np.inf)
    shift_slope = total(share * (1 - pieces.covariance))
    return np.vstack([nodes.T, first**2, lifts, rest.clip(0), seen, loss, shift_slope])

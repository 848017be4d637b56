"""What each unit's estimate would be without one of its blocks, rows or pairs of rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from assuremodels.data.rows.within import Within
from assuremodels.data.units import Bools, Floats, Ints

NODES = 3  # they stand for a unit's pieces: exactly for three, and to five moments for more
_LARGEST_PART = 0.75  # of a unit's information: without more, too little is left to decide on
_PAIRED_ROWS = range(4, 25)  # in larger units, single rows serve a slope as well as pairs do
_PAIRS = 500_000  # at a time
_ROUNDING = 1e-7


class Nodes(NamedTuple):
    """Each unit's pieces in brief. The first four are nodes by units.

    Attributes
    ----------
    shift, share, lift
        The estimate less that without the piece; the piece's weight in the estimate; and that
        weight times the excess of the piece's own estimate over the unit's.
    rest
        The variance `seen` as it is estimated without the piece.
    seen, loss
        The variance that the pieces show, and the proportion by which losing one raises it.
    sway
        The mean shift's regression on the estimate's noise: zero where weights are precisions.
    by_block, by_row
        What the unit leaves out. If neither, it has one node, with no shift.
    """

    shift: Floats
    share: Floats
    lift: Floats
    rest: Floats
    seen: Floats
    loss: Floats
    sway: Floats
    by_block: Bools
    by_row: Bools


class _Pieces(NamedTuple):
    """Each piece's unit, part of its information and shift, and a multiple of share and lift.

    `without` is the variance of the estimate without it, and `shown` the expectation of its lift
    times its shift. `shared` is the two estimates' covariance. All are relative to the
    estimate's variance. `rest` is the same for the residual variance without a pair.
    """

    unit: Ints
    part: Floats
    shift: Floats
    share: Floats
    lift: Floats
    without: Floats
    shown: Floats
    shared: Floats
    rest: Floats | None = None


def leave_out(
    within: Within,
    residual: Floats,
    block: Ints | None,
    owner: Ints,
    excess: Floats | None,
    shock: float,
) -> Nodes:
    """A unit leaves out blocks if it can spare each of them, and else rows.

    `owner` and `excess` are as for `components`, and `shock` is the ratio of its two variances.
    """
    everyone, waiting = np.arange(within.count), within.has_effect.copy()
    arrays = np.zeros((4 * NODES + 3, within.count))
    arrays[NODES] = 1.0

    def adopt(units: Ints, pieces: _Pieces) -> None:
        needed = np.bincount(pieces.unit[~(pieces.part <= _LARGEST_PART)], minlength=len(units))
        if (able := waiting[units] & (needed == 0)).any():
            if not able.all():
                pieces = _Pieces(*(a[able[pieces.unit]] for a in pieces if a is not None))
            arrays[:, units[able]] = _compress(pieces, len(units))[:, able]
            waiting[units[able]] = False

    if block is not None:
        adopt(
            everyone,
            _pieces(within, owner, residual, lambda v: within.total(v, block), excess, shock),
        )
    by_block = within.has_effect & ~waiting
    if within.centred is not None:
        for units, pairs in _pairs(within, within.centred, residual, waiting, excess):
            adopt(units, pairs)
    if waiting.any():
        adopt(everyone, _pieces(within, within.unit, residual, within.weighted, excess, 0.0))
    *nodes, (seen, loss, sway) = np.split(arrays, NODES * np.arange(1, 5))
    by_row = within.has_effect & ~waiting & ~by_block
    return Nodes._make([*nodes, seen, loss, sway, by_block, by_row])


def _pieces(
    within: Within,
    unit: Ints,
    residual: Floats,
    total: Callable[[Floats], Floats],
    excess: Floats | None,
    shock: float,
) -> _Pieces:
    """The pieces over whose rows `total` sums, each with the jackknife's pseudo-value."""
    regressor = within.centred
    sums = [total(np.ones(len(residual))), total(residual)]
    if regressor is not None:
        sums += [total(regressor), total(regressor**2), total(regressor * residual)]
    whole = within.mass[unit], within.information[unit]
    part, shift = _without(*whole, *sums)
    if excess is None and not shock:
        return _Pieces(
            unit, part, shift, part, (1 - part) * shift, _precise(part), part, 1 + 0 * part
        )
    mass, tilt = sums[0], 0.0 if regressor is None else sums[2]
    own = [sums[0], *sums[2:4]] if excess is None else list(map(total, _powers(within, excess)))
    own = [a + shock * b for a, b in zip(own, (mass**2, mass * tilt, tilt**2), strict=False)]
    without, shared = _moments(
        own, [np.bincount(unit, a)[unit] for a in own], part, tilt, whole[0] - mass
    )
    shown = (1 - part) * (1 + without - 2 * shared)
    return _Pieces(unit, part, shift, part, (1 - part) * shift, without, shown, shared)


def _precise(part: Floats) -> Floats:
    """`without`, where weights are precisions."""
    return 1 / (1 - np.minimum(part, _LARGEST_PART))


def _powers(within: Within, excess: Floats) -> list[Floats]:
    t = within.centred
    return [excess] if t is None else [excess, excess * t, excess * t**2]


def _moments(
    own: list[Floats], whole: list[np.ndarray], part: Floats, tilt: Floats | float, others: Floats
) -> tuple[Floats, Floats]:
    """`without`, and that estimate's covariance with the whole one, on the same scale.

    `own` and `whole` are the piece's and the unit's sums of weight^2 x variance x (1, t, t^2).
    """
    rest, gain = [b - a for a, b in zip(own, whole, strict=True)], _precise(part)
    square = product = rest[-1]
    if len(rest) > 1:
        moved = tilt / np.where(others > 0, others, np.inf)
        product = rest[2] + moved * rest[1]
        square = product + moved * (rest[1] + moved * rest[0])
    size = np.where(whole[-1] > 0, whole[-1], np.inf)
    return square * gain**2 / size, product * gain / size


def _pairs(
    within: Within, regressor: Floats, residual: Floats, wanted: Bools, excess: Floats | None
) -> Iterator[tuple[Ints, _Pieces]]:
    """Batches of small units and all their pairs of rows, whose slopes average to the unit's.

    Unlike one row's pseudo-value, a pair's slope is independent of the other rows.
    """
    rows = np.flatnonzero((wanted & np.isin(within.rows, _PAIRED_ROWS))[within.unit])
    rows = rows[np.argsort(within.unit[rows], kind="stable")]
    sizes = within.rows[within.unit[rows]]
    powers = [] if excess is None else list(map(within.weighted, _powers(within, excess)))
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
            lever = w[0] * w[1] * (t[0] - t[1])
            own = lever * (t[0] - t[1]), lever * (e[0] - e[1])
            part, shift = _without(*whole, *sums)
            without, shared = _precise(part), np.ones(len(part))
            if powers:
                noise = [a[pair].sum(axis=0) for a in powers], [a[units][unit] for a in totals]
                without, shared = _moments(*noise, part, sums[2], whole[0] - sums[0])
            # The pair's own squares, and what refitting the level and the slope then takes out.
            taken = (w * e**2).sum(axis=0) + sums[1] ** 2 / (whole[0] - sums[0])
            taken += shift**2 * whole[1] * (1 - part)
            rest = 1 - taken / np.where(squares[units] > 0, squares[units], np.inf)[unit]
            rest *= (size - 2) / max(size - 4, 1)
            yield units, _Pieces(unit, part, shift, *own, without, own[0] * shared, shared, rest)


def _without(
    whole: Floats, information: Floats, mass: Floats, error: Floats, *slope: Floats
) -> tuple[Floats, Floats]:
    """A piece's part and shift, from its weighted sums of 1, e and, for a slope, t, t^2, te."""
    others = whole - mass
    with np.errstate(divide="ignore", invalid="ignore"):  # in pieces that cannot be spared
        part, shift = mass / whole, error / others
        if slope:
            tilt, square, product = slope
            held = square + tilt**2 / others
            part = np.where(others > _ROUNDING * whole, held / information, 1.0)
            shift = (product + tilt * shift) / (information - held)
    return part, np.where(part <= _LARGEST_PART, shift, 0.0)


def _compress(pieces: _Pieces, count: int) -> Floats:
    """Gauss nodes for each unit's shifts, and the rest of `Nodes`' numbers, stacked.

    Stieltjes' recurrence gives each unit's Jacobi matrix, and its eigenvectors the weights.
    """
    unit, shift = pieces.unit, pieces.shift

    def total(values: Floats) -> Floats:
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
    shown = total(pieces.shown / whole)
    seen = total(lift * shift).clip(0) / np.where(shown > 0, shown, 1.0)
    loss = total(share * (pieces.without - 1))
    if rests:  # each node has the mean of the pairs that it stands for
        rest = seen * rests[0] / np.where(first**2 > _ROUNDING**2, first**2, np.inf)
    else:  # a piece takes out its own square, and one of the 1 / loss degrees of freedom
        rest = (seen - nodes.T**2) / np.where(loss < 1 - _ROUNDING, 1 - loss, np.inf)
    sway = total(share * (1 - pieces.shared))
    return np.vstack([nodes.T, first**2, lifts, rest.clip(0), seen, loss, sway])

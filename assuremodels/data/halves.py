"""How the units are split in two, so that a rule fitted on one half can be scored on the other.

A half with sample weights of 2 varies as much as a bootstrap sample does. Units whose noise or
whose selection is linked fall in the same half.
"""

from dataclasses import dataclass

import numpy as np

from assuremodels.data.checks import determined_alone
from assuremodels.data.columns import listing
from assuremodels.data.noise import SMALL_GROUP
from assuremodels.data.units import Bools, Floats, Ints, Labels, Units
from assuremodels.errors import DataError

# The sample weight of a unit that is left out of a half. It is not zero, so that a category which
# falls wholly in the other half still has a coefficient.
LEFT_OUT = 1e-3
# By default, the pairs of halves behind the coefficients' errors. They fall to `_FEWEST` by 100,000
# units, where a refit is slow. Welfare needs only a quarter of them.
_PAIRS, _FEWEST, _FALLS_FROM = 12, 6, 5000
# The share of the units that may be in unsplit groups which have a coefficient to themselves. No
# half can correct such a coefficient, so welfare is overstated for those units.
_FEW = 0.05


@dataclass(frozen=True, eq=False)
class Halves:
    """Seeded random splits of the units into pairs of halves, each of which keeps `blocks` whole.

    There are `pairs` splits. The first `scored` of them serve welfare, and all serve the
    coefficients' standard errors.
    """

    blocks: Ints
    seed: int
    pairs: int
    scored: int

    @classmethod
    def of(cls, units: Units, seed: int, refits: int | None) -> "Halves":
        """The splits of `units` that give at least `refits` halves, or the default number if None.

        A rule is refitted on each half and scored on the other, to correct welfare for overfitting
        and to give the coefficients' standard errors. By default the number of pairs falls slowly
        with the number of units, as refits get dearer.
        """
        blocks = units.places() if (found := refit_blocks(units)) is None else found
        if refits is not None:
            return cls(blocks, seed, pairs := -(-refits // 2), pairs)
        pairs = 2 * round(_PAIRS / 2 * min(_FALLS_FROM / len(units), 1) ** 0.18)
        return cls(blocks, seed, max(pairs, _FEWEST), max(pairs // 4, 2))

    def sides(self, pair: int) -> Floats:
        """For split number `pair`: 1 for the units in its first half, and -1 for the others."""
        count = int(self.blocks.max()) + 1
        order = np.random.default_rng([self.seed, pair]).permutation(count)
        return np.where(order < count // 2, 1.0, -1.0)[self.blocks]


def weights_of(sides: Floats) -> Floats:
    """The sample weights with which to refit a rule on the half where `sides` is positive.

    Its units get 2, so that it varies as a bootstrap sample does. The others get almost 0, but not
    0, so that a category found only among them still has a coefficient.
    """
    return np.where(sides > 0, 2.0, LEFT_OUT)


def refit_blocks(units: Units) -> Ints | None:
    """Codes for the sets of units that fall in the same half, or None if each falls by itself.

    A rule is fitted on a random half of the units and scored on the other, so dependent units (a
    cluster, or a group that competes closely or shares noise) must not be parted.
    """
    return units.noise.blocks(_unsplit(units), units.places)


def _unsplit(units: Units) -> Bools:
    """Which units' group of ``by=`` must stay in one half when the units are split for refits.

    Those are the groups whose units are dependent: small ones, and those that share a control arm.
    But where groups without such an arm have coefficients of their own, each half needs some of
    every group, so all but the smallest are split after all.
    """
    noise = units.noise
    if noise.group is None or noise.control is not None:
        return noise.kept_whole
    tiny = (np.bincount(noise.group) <= SMALL_GROUP)[noise.group]
    return noise.kept_whole & (tiny | (not _own_coefficients(units, noise.kept_whole)))


def _own_coefficients(units: Units, among: Bools) -> list[int]:
    """The columns of x whose coefficients a single group determines, as a group's dummy would be.

    A half-sample without that group could not estimate them, so this decides whether groups can be
    kept whole in refits. The list is empty unless such groups, counting only their units marked in
    `among`, hold more than a small share of all units.
    """
    group, count = units.noise.group, units.x.shape[1]  # so many groups can have one, at most
    if group is None or count < 2 or not among.any():
        return []
    if count * np.bincount(group).max() <= _FEW * len(among):
        return []
    groups, columns = determined_alone(units.x, group)
    return columns if np.mean(groups[group] & among) > _FEW else []


def check_halves(units: Units, blocks: Ints | None, labels: Labels) -> None:
    """Refuse groups and clusters that leave no way to split the units into two independent halves.

    Either groups that must stay whole have their own coefficients, or clusters and groups overlap
    so as to link every unit with every other. `blocks` holds the codes from `Units.blocks`.
    """
    if columns := _own_coefficients(units, _unsplit(units)):
        raise DataError(
            f"Groups of {labels.group} have coefficients to themselves, among "
            f"{listing(labels.covariates[j] for j in columns)}. Those would follow their own "
            "group's noise, which welfare cannot correct in small groups or with shared=. "
            "Remove the term: a limit in each group already compares units within it."
        )
    if blocks is not None and not blocks.any():
        raise DataError(
            f"cluster={labels.cluster} cuts across the groups of {labels.group}, so "
            "that no unit is independent of any other. Use clusters that hold whole groups."
        )

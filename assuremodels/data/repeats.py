"""Find rows that a merge has repeated, which would pass for independent evidence."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from assuremodels.data.columns import refuse
from assuremodels.data.units import Bools, Floats, Ints

LEVEL = 1e-6  # the chance with which a test for copies may refuse independent rows
MATERIAL = 0.02  # the least share of the rows that copies must be
REMEDY = (
    "Copies count as independent evidence, so welfare and its precision would be overstated. A "
    'merge makes them if a key repeats: use merge(validate="many_to_one"), or drop_duplicates().'
)
_READ, _LEAST_GROUPS = 50_000, 50  # for speed, whole groups with about so many rows are read
_BETS = np.array([[0.02], [0.5], [0.98]])  # e-values' bets: few, half or all groups are copied
_MULTIPLES = 1.7  # over 2^(d - 1), a bound on the chance that d counts have a common factor
_VARIED = 8  # distinct outcomes: a group with fewer may have values of its own, such as prices
_ACROSS = 20  # repeats within groups for each one across them, beyond which it is no shared scale


class Cells(NamedTuple):
    """The distinct pairs of a group and a value among some rows. Each such pair is a *cell*.

    Every field but `later` has an entry for each cell.
    """

    group: Ints
    value: Ints  # a code
    size: Ints  # the number of rows
    first: Ints  # the first of them
    later: Bools  # for each row, whether an earlier one is in its cell

    @classmethod
    def of(cls, group: Ints, values: Floats) -> "Cells":
        """Find the rows that tie: those with the same `group` code and the same one of `values`.

        Each distinct pair of a group and a value is a *cell*, and cells are listed in order of
        first appearance. The tests for rows copied by a merge read the cells' sizes, since copies
        tie more often than independent rows do.
        """
        codes = pd.factorize(values)[0]
        cell = pd.factorize(group * len(codes) + codes)[0]  # numbered as they first appear
        later = np.diff(np.maximum.accumulate(cell), prepend=-1) == 0
        first = np.flatnonzero(~later)
        return cls(group[first], codes[first], np.bincount(cell), first, later)

    @property
    def across(self) -> int:
        """How often a value recurs in another group: the cells less the distinct values.

        Copies made by a merge tie only within a group, whereas rounded or discrete outcomes tie
        across groups too, so this count tells the two apart. A *cell* is a distinct (group, value)
        pair.
        """
        return int(len(self.value) - self.value.max() - 1)


def check_repeated_rows(outcome: Floats, group: Ints, name: str, index: pd.Index) -> None:
    """Refuse rows that seem to be copies made by a merge, which would understate the noise.

    Copies are sought within each `group`: a unit or, if given, a block of its rows. Either every
    outcome of a group occurs a multiple of some number of times, in more groups than chance allows
    (an e-value test), or outcomes recur within groups and almost never across them. `name` and
    `index` label the outcome and its rows in the message.
    """
    step = max(min(len(group) // _READ, int(group.max()) // _LEAST_GROUPS), 1)
    rows = np.flatnonzero(group % step == 0)
    cells = Cells.of(group[rows], outcome[rows])
    distinct, factor = np.bincount(cells.group), np.zeros(group.max() + 1, np.intp)
    np.gcd.at(factor, cells.group, cells.size)
    informative = np.flatnonzero(distinct > 1)
    odds = (factor[informative] > 1) * 2.0 ** (distinct[informative].clip(max=100) - 1) / _MULTIPLES
    multiplied = np.log(1 + _BETS * (odds - 1)).sum(axis=1).max() > -np.log(LEVEL)
    repeats = (cells.size - 1)[distinct[cells.group] >= _VARIED]
    private = np.count_nonzero(repeats) > _ACROSS * (cells.across + 0.5) and len(informative) > 2
    if multiplied or (private and repeats.sum() > MATERIAL * len(rows)):
        remedy = f"{REMEDY} If the rows are meant to repeat, give block= a label for each original."
        problem = "repeats values within units, more regularly than independent rows can"
        refuse(name, problem, remedy, Cells.of(group, outcome).later, outcome, index)

"""The validated arrays that everything after the reading of data works on, and their names."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from assuremodels._tools import Bools, Floats, Ints
from assuremodels.data.noise import GROUP, NOISE_OPTIONS, Noise, PerUnit, RowNoise

__all__ = ["Bools", "Floats", "Ints", "Labels", "Units"]


@dataclass(frozen=True, eq=False)
class Units(PerUnit):
    """The arrays of a model, with one row for each unit.

    They are contiguous, and never written to.
    """

    # The estimate and its standard error, or the count and its exposure or number of trials.
    y: Floats
    scale: Floats
    cost: Floats  # K, in the units of the mean
    x: Floats  # covariates, intercept included: units by columns
    weight: Floats  # each unit's weight in welfare
    candidates: Floats  # thresholds given by the user: units by candidates
    noise: Noise = field(default_factory=Noise)
    # The columns of the options that a limit or a family declares for itself, such as spend=.
    options: dict[str, np.ndarray] = field(default_factory=dict)
    terms: tuple[int, ...] = ()  # where each term of a formula ends, among the columns of x

    @classmethod
    def of(
        cls, y: Floats, scale: Floats, cost: Floats | float = 0.0, x: Floats | None = None
    ) -> "Units":
        """Equally weighted, independent units from arrays, which are not checked.

        Without `x` they have an intercept alone.
        """
        ones = np.ones(len(y))
        x = ones[:, None] if x is None else x
        return cls(y, scale, cost * ones, x, ones, np.empty((len(y), 0)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def stated(self) -> Floats:
        """The standard error, or a count's exposure, as the user gave it.

        `scale` is the one that rules use, which may have been shrunk toward a pooled value.
        """
        return self.scale if self.noise.stated is None else self.noise.stated

    @property
    def group(self) -> Ints:
        """Each unit's group, as a code from 0. Without groups, all are in one."""
        return np.zeros(len(self), np.intp) if self.noise.group is None else self.noise.group

    @property
    def rows(self) -> RowNoise:
        """What is kept of the rows behind the estimates.

        The units must come from an `Estimates`.
        """
        assert self.noise.rows is not None
        return self.noise.rows

    @property
    def option_columns(self) -> dict[str, np.ndarray]:
        """The columns of the options given, sorted by name, except cost, weights and cluster.

        They are those such as by=, df= and spend=, gathered so that callers can treat them alike.
        """
        every = {name: getattr(self.noise, held) for name, held in NOISE_OPTIONS.items()}
        return {k: v for k, v in sorted((every | self.options).items()) if v is not None}

    def with_noise(self, **changes: Any) -> "Units":
        """These units with some fields of their `Noise` changed."""
        return replace(self, noise=replace(self.noise, **changes))

    def taken_as_known(self, **changes: Any) -> "Units":
        """These units with `changes`, and without any record of how their scale was estimated.

        The scale is the standard error, which is then treated as exact. That is needed when
        `changes` replace the data from which the record was made, as in a simulation.
        """
        return replace(self, noise=self.noise.as_given(), **changes)

    def repeated(self, times: int) -> "Units":
        """`times` copies of all the units, end to end, with their standard errors taken as exact.

        A rule or a prior can then be evaluated at several variants of each unit in one call.
        """
        return self.taken_as_known().map_rows(lambda values: np.concatenate([values] * times))

    def at_cost(self, cost: Floats) -> "Units":
        """These units with another `cost`, the value against which each one's mean is judged."""
        return replace(self, cost=cost)

    def without_covariates(self) -> "Units":
        """These units with an intercept alone."""
        return replace(self, x=np.ones((len(self), 1)), terms=())

    def known_order(self, candidates: bool = True) -> Ints:
        """An order of the units that depends on what is known of them, and never on `y`.

        Random draws are dealt out in this order, so that results do not depend on the order of
        the user's rows. Without `candidates`, the given thresholds play no part in it.
        """
        keys = [self.stated, self.cost, *self.x.T, self.weight, *self.option_columns.values()]
        keys += list(self.candidates.T) * candidates
        if self.noise.cluster is not None:
            keys.insert(0, self.noise.cluster.astype(float))
        order = np.argsort(keys[0])
        if np.all(np.diff(keys[0][order]) > 0):
            return order
        return np.lexsort([key for key in keys[:0:-1] if np.any(key != key[0])] + keys[:1])

    def places(self) -> Ints:
        """A code for each unit in a resample: its cluster, or else its rank in `known_order`.

        Units with one code are drawn together. The rank depends on what is known of a unit and
        never on its estimate, so that a seeded resample does not depend on the order of the user's
        rows.
        """
        if self.noise.cluster is not None:
            return self.noise.cluster
        places = np.empty(len(self), dtype=np.intp)
        places[self.known_order()] = np.arange(len(self))
        return places

    def blocks(self) -> Ints | None:
        """Codes for the sets of units that stay together in a standard error, if any do.

        Each set counts as one independent draw. The sets are the clusters, joined by any groups of
        ``by=`` that are small or share a control arm.
        """
        return self.noise.blocks(self.noise.kept_whole, self.places)


@dataclass(frozen=True)
class Labels:
    """The user's names for a model's columns, for messages, tables and plots."""

    formula: str | None  # the formula, or None for a model made from arrays
    # A column's name or an expression's text. `scale` is empty for counts without exposure.
    estimate: str
    scale: str
    covariates: tuple[str, ...]  # the names of the columns of x
    cost: str
    weights: str | None
    cluster: str | None
    candidates: tuple[str, ...]  # the thresholds that the user gave
    constants: dict[str, float]  # the numbers taken from the caller's variables
    options: dict[str, str]  # the name of each of `Units.option_columns`

    @property
    def group(self) -> str | None:
        """The name of the column that divides the units into groups, if there is one."""
        return self.options.get(GROUP)

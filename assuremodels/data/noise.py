"""What is known of the noise in the units' estimates, beyond one standard error for each.

`Noise` says how each standard error was measured, what noise units have in common, and therefore
which units must stay together in a standard error or a resample.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from assuremodels._tools import Bools, Floats, Ints

GROUP = "by"  # the option that names the groups within which units compete
# The options after a formula's bar that describe the noise, and the field of `Noise` for each.
NOISE_OPTIONS = {GROUP: "group", "df": "df", "shared": "control"}
# A group is small if it has at most this many units, or this share of them all. Its winner and
# runner-up err together, which a resample that split the group would miss.
SMALL_GROUP, _SMALL_SHARE = 25, 1 / 40


@dataclass(frozen=True, eq=False)
class PerUnit:
    """A record whose arrays, and those of the records and dicts in it, have a row for each unit."""

    def map_rows(self, change: Callable[[Any], Any]) -> Self:
        """A copy of the record with `change` applied to each array that has a row for each unit.

        Arrays in nested records and dicts are included, so that taking or repeating units keeps
        them all aligned. Tuples are left as they are.
        """

        def changed(value: Any) -> Any:
            """One field's `value`, with `change` applied to it or to each array inside it."""
            if isinstance(value, dict):
                return {key: changed(item) for key, item in value.items()}
            if isinstance(value, PerUnit):
                return value.map_rows(change)
            return change(value) if isinstance(value, np.ndarray) else value

        return type(self)(*(changed(getattr(self, each.name)) for each in fields(self)))

    def take(self, rows: Ints | Bools | slice) -> Self:
        """The record for the units in `rows`."""
        return self.map_rows(lambda values: values[rows])


@dataclass(frozen=True, eq=False)
class RowNoise(PerUnit):
    """What a leave-one-out estimate of welfare needs of the rows behind each estimate.

    A unit's *pieces* are its independent parts: rows, or blocks of rows. Three quadrature *nodes*
    stand for all of them, so that the rows themselves need not be kept.

    Attributes
    ----------
    seen, shift
        Units by nodes: the standard error without the piece, and the estimate's fall without it.
    share, lift
        Units by nodes: the share of the unit's pieces, and that times the excess of their own
        estimate over the unit's.
    overlap
        The part of the noise's variance that leaving a piece out does not remove.
    loss
        The proportion by which leaving a piece out raises the estimate's variance.
    shift_covariance
        The covariance of the pieces' mean shift with the estimate.
    pool_influence
        The unit's influence on the pooled variances in other units' overlaps. It sums to about
        zero, and puts their sampling error into the spread of the summands.
    variance, pooled
        An unbiased estimate of the estimate's variance, which may be zero, and that of a typical
        unit with the same rows.
    rest
        Units by nodes: `variance` as it is estimated without the piece.
    gap
        What to add to an estimate that is not linear in its rows, to get one that is: first for
        the whole unit, then without each node. `shift` and `lift` are measured from the first sum,
        and `variance` is its variance. Only a logit has one.
    loadings
        Units by factors. Errors in the controls' coefficients give the estimates the covariance
        loadings loadings'.
    notes
        What had to be assumed of the rows, for the summary.
    support, asymmetry, binary
        The shape of the rows' distribution, as `data.rows.noise.Outcomes` defines them.
    centre, spread, quasi
        What the family learns from all units: each one's mean and their common variance under a
        normal working prior, and the fields of the quasi-likelihood, `families.quasi.Quasi`.
    """

    seen: Floats
    shift: Floats
    share: Floats
    lift: Floats
    overlap: Floats
    loss: Floats
    shift_covariance: Floats
    pool_influence: Floats
    variance: Floats
    pooled: Floats
    rest: Floats
    gap: Floats
    loadings: Floats | None = None
    notes: tuple[str, ...] = ()
    support: tuple[float, ...] = ()
    asymmetry: float = 1.0
    binary: bool = False
    centre: Floats | float = 0.0
    spread: float = 0.0
    quasi: tuple[Any, ...] = ()

    def times(self, factor: Floats) -> Self:
        """The noise in the estimates after each is multiplied by its `factor`.

        It is for a formula that rescales the estimates, as to percentages. Standard errors scale by
        |factor|, changes in the estimate by the factor, and variances by its square.
        """
        squared = ("overlap", "shift_covariance", "pool_influence", "variance", "pooled")
        return replace(
            self,
            seen=np.abs(factor)[:, None] * self.seen,
            shift=factor[:, None] * self.shift,
            lift=factor[:, None] * self.lift,
            rest=factor[:, None] ** 2 * self.rest,
            gap=factor[:, None] * self.gap,
            **{name: factor**2 * getattr(self, name) for name in squared},
        )


@dataclass(frozen=True, eq=False)
class Dispersion(PerUnit):
    """What the quasi-likelihood of estimates from rows takes from each unit's own variance.

    `families.dispersion.working_table` computes and defines the three fields.
    """

    working: Floats
    spurious: Floats | float = 0.0
    stray: Bools | bool = False


@dataclass(frozen=True, eq=False)
class Thinning(PerUnit):
    """The quadrature that makes (2.5) unbiased when standard errors have degrees of freedom.

    Each array is units by nodes: the thinned standard errors, the same once moderated, and the
    nodes' weights. `mixture` holds the fields of the `VarianceMixture` that moderates them.
    """

    seen: Floats
    scales: Floats
    weights: Floats
    mixture: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class MovingColumns(PerUnit):
    """Columns of a matrix that are built from an estimated standard error.

    `values` is units by views by `columns`: each column at the standard errors of `Noise.seen`.
    """

    columns: tuple[int, ...]
    values: Floats


@dataclass(frozen=True, eq=False)
class Noise(PerUnit):
    """The noise of some units. By default it is independent, with standard errors that are known.

    Attributes
    ----------
    cluster
        Codes from 0 for the sets of units whose noise may be correlated in any way.
    group
        Codes from 0 for the groups of ``by=``, within which units compete.
    control
        The standard error of the noise that a group's estimates share, as from one control arm.
    df
        The degrees of freedom of each standard error.
    stated
        The standard errors as the user gave them, if rules read moderated ones.
    rows, dispersion
        For estimates whose rows are at hand.
    thinning
        For standard errors with `df`.
    moving
        The columns built from an estimated standard error, by field of `Units`.
    free_variance
        A variance for each unit that is independent of its estimate's noise, where one has been
        worked out for a prior to follow.
    """

    cluster: Ints | None = None
    group: Ints | None = None
    control: Floats | None = None
    df: Floats | None = None
    stated: Floats | None = None
    rows: RowNoise | None = None
    dispersion: Dispersion | None = None
    thinning: Thinning | None = None
    moving: dict[str, MovingColumns] = field(default_factory=dict)
    free_variance: Floats | None = None

    def as_given(self, **learned: Any) -> "Noise":
        """A record with only what the user's options said: clusters, groups, shared= and df=.

        It is for units whose estimates or standard errors are being replaced, so that what was
        worked out from the old ones no longer holds. Any fields in `learned` are set instead.
        """
        return Noise(self.cluster, self.group, self.control, self.df, **learned)

    @property
    def seen(self) -> Floats | None:
        """The other standard errors at which welfare evaluates a rule, or None if they are known.

        An estimated standard error is noisy itself, so an unbiased estimate of welfare needs each
        unit's threshold at a few other values of it, called *views*. The array is units by views.
        """
        source = self.rows or self.thinning
        return source.seen if source else None

    @property
    def pooled(self) -> Floats | None:
        """A variance for each estimate that does not depend on the estimate's own error, or None.

        A prior may depend on it without following a unit's own noise. It is `free_variance` if that
        was set, or else, for estimates from rows, the variance of a typical unit with such rows.
        """
        return self.rows.pooled if self.free_variance is None and self.rows else self.free_variance

    @property
    def common(self) -> Floats | float:
        """The standard error of the noise that each unit shares with its group: 0 by default."""
        return 0.0 if self.control is None else self.control

    @property
    def correlated(self) -> list[Ints]:
        """Each way of dividing the units into sets that have noise in common.

        Each is an array of codes: the clusters, and the groups if they share a control arm. The
        list is empty if all units are independent.
        """
        sets = self.cluster, None if self.control is None else self.group
        return [codes for codes in sets if codes is not None]

    def own(self, se: Floats) -> Floats:
        """The part of each standard error `se` that a unit does not share with its group.

        A group shares noise when its estimates are measured against one control arm, whose standard
        error is `control`.
        """
        return se if self.control is None else np.sqrt(se**2 - self.control**2)

    @cached_property
    def small_groups(self) -> Bools:
        """Which groups are so small that one unit's noise can decide another's selection.

        A group is the units that compete under ``by=``. A small one's winner and runner-up err
        together, so standard errors and resamples must not split it.
        """
        assert self.group is not None
        return np.bincount(self.group) <= max(SMALL_GROUP, _SMALL_SHARE * len(self.group))

    @property
    def rivals(self) -> Ints | None:
        """Codes that are equal for the units of a small group, and distinct for all others.

        Units in a small group of ``by=`` compete so closely that one's noise can decide another's
        selection, so these codes mark the units whose selections are dependent. None without
        groups.
        """
        if (group := self.group) is None:
            return None
        alone = len(self.small_groups) + np.arange(len(group))
        return np.where(self.small_groups[group], group, alone)

    @cached_property
    def kept_whole(self) -> Bools:
        """Which units are in a group of ``by=`` that standard errors must treat as one cluster.

        Its units are dependent, because it is so small that they compete closely, or because they
        share a control arm's noise. A group that holds all the units is never so treated.
        """
        if self.group is None:
            return np.zeros(1, dtype=bool)
        several = len(self.small_groups) > 1
        return (self.small_groups[self.group] | (self.control is not None)) & several

    def blocks(self, whole: Bools, places: Callable[[], Ints]) -> Ints | None:
        """Codes for the sets of units that stay together, or None if every unit stands alone.

        Standard errors and resamples treat each such set as one independent draw. `whole` marks the
        units whose group of ``by=`` must not be split. The sets are the clusters, joined wherever
        such a group spans several. `places()` gives each unit's cluster or else a code of its own.
        """
        if self.group is None or not whole.any():
            return self.cluster
        if self.cluster is None and whole.all():
            return self.group
        count, others = len(self.small_groups), places()
        ends = self.group[whole], count + others[whole]
        links = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), (count + len(whole),) * 2)
        joined = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
        return np.unique(joined[count + others], return_inverse=True)[1]

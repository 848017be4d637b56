"""A problem's limits, met together.

A constraint knows a rule only by each unit's *surplus*: the rise in cost that would put the unit on
its threshold. It answers with a *shift*, the Lagrange multiplier at which the selection meets the
limits, which makes each unit's cost K + shift x spend / weight. Units are then taken in the order
of their *priority*, weight x surplus / spend.

A unit's *bar* is the rise in its cost that it must beat to be selected, given the other units'
estimates. Its own estimate has no part in it, which Stein's identity, and so (2.5), needs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from assuremodels._tools.folds import DEFAULT_SEED
from assuremodels.constraints.discoveries import Discoveries
from assuremodels.constraints.limits import Limit
from assuremodels.data import Bools, Floats, Ints, Labels, Units
from assuremodels.families import Family

Shift = Any  # one number, or an array of as many as the limits need
TIED = 1e-13  # priorities this close, relatively, are equal
NUDGE = 1e-9  # the most by which a tie is broken, relatively
# Times the greatest payoff: what a unit that `fdr=` shuts out loses, so that only a floor takes it.
_PENALTY = 4.0


class Allocation(NamedTuple):
    """Which units a constraint takes, given their surpluses."""

    shift: Shift
    selected: Bools
    extra: Floats  # a rise in each unit's cost at which just the `selected` ones pass
    bars: Floats
    lottery: tuple[int, int] = (0, 0)  # how many tied units were drawn, and how many tied


class Pressure(NamedTuple):
    """What a constraint adds to each cost at one point of a search over a rule's parameters.

    That `extra` moves with the parameters too. `net(direct, by_shift, near)` gives the thresholds'
    total derivatives in the parameters, from their partial derivatives in the parameters and in the
    shift, and from the density of each unit's estimate at its threshold.
    """

    extra: Floats
    net: Callable[[Floats, Floats, Floats], Floats]


class Constraint:
    """A list of `limits` on some units. Subclasses meet those on their number or their spend.

    This class serves when there is no such limit, and takes every unit of positive surplus. Sample
    weights, where a method takes them, make a limit the same share of a reweighted whole. `seed`
    draws the lottery among units that tie.

    Attributes
    ----------
    sums
        The limits on a sum over the selected units, which are all but `fdr=`.
    discoveries
        The limit of `fdr=`, if there is one. `procedures.gated` meets it.
    exact
        Whether there is a quota, which is always used up, so that a rule only ranks the units.
    keeps_floors
        Whether there is a floor. `fdr=` may leave a quota unfilled, but never a floor.
    """

    relative = False  # whether new rows compete among themselves, for a shift of their own
    itemised = False  # whether a summary works out what each limit costs

    def __init__(
        self, family: Family, units: Units, limits: Sequence[Limit] = (), seed: int = DEFAULT_SEED
    ) -> None:
        """Hold the limits, and note what kinds are among them. The class lists the attributes."""
        self.family, self.units, self.limits, self.seed = family, units, list(limits), seed
        self.sums = [limit for limit in limits if limit.floor or limit.ceiling]
        self.discoveries = next((k for k in limits if isinstance(k, Discoveries)), None)
        self.exact = any(limit.exact for limit in limits)
        self.keeps_floors = any(limit.floor and not limit.ceiling for limit in limits)

    @property
    def names(self) -> list[str]:
        """The options that ask for its limits, by which a saved file checks that they are known."""
        return [limit.name for limit in self.limits]

    def on(self, units: Units, seed: int) -> Self:
        """These limits on other values of the units, as a simulation draws, or another lottery."""
        return type(self)(self.family, units, [replace(k, units=units) for k in self.limits], seed)

    def without(self, limit: Limit) -> Self:
        """The constraint with one limit lifted, to find what that limit costs."""
        others = [each for each in self.limits if each is not limit]
        return type(self)(self.family, self.units, others, self.seed)

    def for_new(self, units: Units, shift: Shift) -> Self:
        """The limits that `predict` applies to new rows which compete within their groups."""
        return self.on(units, self.seed)

    def same_as(self, other: "Constraint") -> bool:
        """Whether another constraint allows just the same selections, so that fits can compare."""
        ours, theirs = ([(k.name, k.bounds.tolist()) for k in c.limits] for c in (self, other))
        return sorted(ours) == sorted(theirs)

    def check(self, labels: Labels) -> None:
        """Refuse limits that no selection of these units can meet."""
        for limit in self.limits:
            limit.check(labels)

    def met_by(self, selected: Bools, weights: Floats | None) -> bool:
        """Whether a selection meets the limits on the number of units and on their spend."""
        return not any(limit.broken(selected).any() for limit in self.sums)

    def allocate(
        self, surplus: Floats, weights: Floats | None, admitted: Bools | None = None
    ) -> Allocation:
        """The selection of greatest weighted surplus that meets the limits on number and spend.

        A unit's surplus is the rise in its cost at which the rule would just select it. Units that
        `fdr=` has not `admitted` are then left out, even if a quota goes unfilled.
        """
        found = self._allocate(surplus, weights)
        if admitted is None or admitted[found.selected].all():
            return found
        return found._replace(selected=found.selected & admitted, lottery=(0, 0))

    def _allocate(self, surplus: Floats, weights: Floats | None) -> Allocation:
        """Without a limit, every unit that pays is taken at its own cost."""
        zeros = np.zeros(len(surplus))
        return Allocation(0.0, self.family.sign * surplus > 0, zeros, zeros)

    def penalty(self, surplus: Floats) -> float:
        """The weighted payoff that a unit loses in the ranking if `fdr=` shuts it out.

        It is infinite unless there is a floor. Then it is just large enough to put such units
        behind all others, so that they are taken only where the floor needs them.
        """
        if not self.keeps_floors:
            return np.inf
        return _PENALTY * float(np.abs(self.priority(surplus)).max() + self.typical_error)

    @property
    def chance(self) -> Floats | float:
        """Each unit's chance in a lottery that takes as many units as the limits allow.

        That lottery is the comparator which ignores the estimates.
        """
        return 1.0

    @property
    def fixes_count(self) -> bool:
        """Whether the number selected is the same at every cost, so that no cost is needed."""
        return self.exact and not self.discoveries

    @property
    def always(self) -> bool:
        """Whether the limits shape the rule and its welfare even where they add nothing to a cost.

        A quota does. If so, a tuned rule is always tuned under them.
        """
        return self.exact

    @property
    def spares_free_fit(self) -> bool:
        """Whether a fit that ignores the limits is kept, if its selection happens to meet them.

        It is not under a quota, or with a shared control, whose noise only a fit under the limits
        allows for.
        """
        return not self.exact and self.units.noise.control is None

    @property
    def absorbs(self) -> bool:
        """Whether meeting the limits undoes a rise in every unit's cost.

        If so, a rule's parameter that only does that is not identified, and a search holds it
        fixed.
        """
        return True

    def binds(self, shift: Shift) -> bool:
        """Whether the limits had a part in a fit, by the `shift` that they added to costs."""
        imposed = not self.spares_free_fit or np.ndim(shift) > 0  # a free fit's shift is one zero
        return (self.always and imposed) or bool(np.any(shift))

    def uses(self, units: Units) -> Floats:
        """What selecting each unit uses of the limit: its spend under a budget, and otherwise 1."""
        return self.sums[0].uses(units) if self.sums else np.ones(len(units))

    def admits(self, units: Units) -> Bools:
        """The units that the limits would let in at a high enough estimate.

        Under one limit, they are those that do not by themselves use more than all it allows.
        """
        if not self.sums:
            return np.ones(len(units), dtype=bool)
        return self.uses(units) <= self.sums[0].most[units.group]

    @cached_property
    def eligible(self) -> Bools:
        """Those of its own units that the limits would let in at a high enough estimate."""
        return self.admits(self.units)

    @property
    def contested(self) -> Bools:
        """The units whose estimates can change whether they are taken, which alone guide tuning."""
        return self.eligible

    @cached_property
    def spend(self) -> Floats:
        """What each fitted unit uses of the limit: its spend under a budget, and otherwise 1."""
        return self.uses(self.units)

    @cached_property
    def worth(self) -> Floats:
        """Each unit's weight over its spend, which turns its surplus into its priority."""
        return self.units.weight / self.spend

    @cached_property
    def cost_per_shift(self) -> Floats:
        """What a Lagrange multiplier of 1 adds to each unit's cost: its spend over its weight.

        It is 0 for a unit without weight, which counts for nothing in welfare.
        """
        return np.divide(1, self.worth, out=np.zeros(len(self.worth)), where=self.worth > 0)

    @cached_property
    def typical_error(self) -> float:
        """The median standard error of weight x estimate / spend, by which units are ranked.

        It says how far beyond the last unit to put a threshold, when no other unit is left to set
        one.
        """
        errors = (self.family.error(self.units) * self.worth)[self.worth > 0]
        return float(np.median(errors)) if len(errors) else 1.0

    @cached_property
    def tickets(self) -> Ints:
        """Each unit's place in the lottery that breaks ties, whatever the order of the rows."""
        tickets = np.empty(len(self.units), dtype=np.intp)
        drawn = np.random.default_rng(self.seed).permutation(len(tickets))
        tickets[self.units.known_order()] = drawn
        return tickets

    def priority(self, surplus: Floats) -> Floats:
        """The value by which a limit ranks units: weight x surplus / spend, on the paying side.

        A surplus is infinite where a rule says "always" or "never". Such units go just beyond all
        others, so that arithmetic on the ranking stays finite.
        """
        finite = np.isfinite(surplus)
        priority = self.family.sign * np.where(finite, surplus, 0.0) * self.worth
        if finite.all():
            return priority
        beyond = np.abs(priority).max() + self.typical_error
        return np.where(finite, priority, self.family.sign * np.sign(surplus) * beyond)

    def shift(self, surplus: Floats, weights: Floats | None) -> Shift:
        """The Lagrange multiplier, of either sign, at which a rule just uses the limits up.

        A search asks for it at every point, so a subclass may find it without the whole allocation.
        """
        return self._allocate(surplus, weights).shift

    def allowed(self, shift: Shift) -> Shift:
        """The multiplier `shift` as the limit can apply it: a ceiling never lowers a cost."""
        return shift if self.exact else shift * (self.family.sign * shift > 0) + 0.0

    def unused(self, price: Floats, surplus: Floats, weights: Floats | None) -> Bools:
        """The units that a search scored at a limit's `price`, which its rule leaves slack.

        Adding the price to the cost leaves the ranking of rules as it is only if all of them use
        the limit up. Otherwise the search is repeated without it.
        """
        if self.always:
            return np.zeros(1, dtype=bool)
        shift = self.shift(surplus, weights)
        return np.array([not np.array_equal(self.allowed(shift), shift)])

    def price(self, shift: Shift) -> Floats:
        """What the multiplier `shift` adds to each fitted unit's cost, for scoring a rule."""
        return shift * self.cost_per_shift

    def extra(self, units: Units, shift: Shift) -> Floats:
        """What the multiplier `shift` adds to the cost of any units, to set their thresholds.

        It is infinite for those that the limit can never take.
        """
        return self._raised(units, shift * self.uses(units))

    def _raised(self, units: Units, payoffs: Floats) -> Floats:
        """The rise in each unit's cost that takes so much weighted payoff from it.

        It is infinite for a unit that the limits can never take, whose threshold is then out of
        reach.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            extra = np.where(payoffs == 0, 0.0, payoffs / units.weight)
        admitted = self.eligible if units is self.units else self.admits(units)
        return np.where(admitted, extra, self.family.sign * np.inf)

    def prices(self, surplus: Floats, weights: Floats | None) -> Floats:
        """What the limits would add to each cost, if the units had these surpluses.

        A search takes them from a simple prior and scores every rule at them, which removes noise
        from the comparison.
        """
        return self.price(self.allowed(self.shift(surplus, weights)))

    def pressure(self, surplus: Floats, weights: Floats | None, fill: bool) -> Pressure:
        """What the limit adds to each cost at one point of a search, and how that moves.

        With `fill` the rule must use the limit up, even if that lowers the cost. By the implicit
        function theorem, the multiplier moves so as to hold the expected spend fixed.
        """
        shift = self.shift(surplus, weights)
        shift = shift if fill else self.allowed(shift)

        def net(direct: Floats, by_shift: Floats, near: Floats) -> Floats:
            if not fill and not np.any(shift):  # a ceiling with room to spare
                return direct
            n = len(near)  # the later columns are other views
            response = direct[:, :n] @ near / (by_shift[:n] @ near or np.inf)
            return direct - np.outer(response, by_shift)

        return Pressure(self.price(shift), net)

    def shifts(self, shift: Shift) -> dict[str, Any]:
        """The columns of `Results.shift`, by name: a number, or one for each group."""
        return {"shift": shift}

    def shift_text(self, labels: Labels) -> tuple[str, str]:
        """Text for the summary's rule, in which a limit adds a shift to the cost.

        The first part is what multiplies the shift, such as " * price". The second says how shifts
        are set, if there are several.
        """
        return self.sums[0].per_shift(labels) if self.sums else "", ""

    def notes(self, selected: Bools, shift: Shift) -> Iterator[str]:
        """What a summary should add about a selection that was made at this shift."""
        for limit in self.sums:
            yield from limit.notes(selected, self.binding(limit, shift))

    def binding(self, limit: Limit, shift: Shift) -> Bools:
        """The groups in which a limit raised the cost, or whether one on all units did."""
        return np.broadcast_to(shift != 0, len(limit.sizes))

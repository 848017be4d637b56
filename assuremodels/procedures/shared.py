"""`shared=`: rules for estimates that have noise in common, and the bars to score them at."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.constraints import Constraint
from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.priors.peers import Isolated, Peers
from assuremodels.procedures.policy import Policy
from assuremodels.rules import Extra

_STEP = 1e-4  # in standard errors, for derivatives
_LEAST = 1e-6  # of a unit's variance: a covariance nearer to zero is taken as this


@dataclass(frozen=True, eq=False)
class IsolatingPolicy(Policy):
    """A prior's policy, on estimates that are cleared of what their groups show of the noise."""

    inner: Policy
    peers: Peers

    def seen(self, units: Units) -> Units:
        return self.peers.isolate(units).units

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        seen = self.peers.isolate(units)
        return units.y + (self.inner.thresholds(seen.units, extra) - seen.units.y) / seen.gain

    def surplus(self, units: Units) -> Floats:
        return self.inner.surplus(self.seen(units))

    def for_ranking(self, units: Units) -> Policy:
        return replace(self, inner=self.inner.for_ranking(self.seen(units)))

    def wrapped(self, wrap: Callable[[Policy], Policy]) -> Policy:
        return replace(self, inner=wrap(self.inner))

    def admits(self, units: Units) -> Bools:
        return self.inner.admits(self.seen(units))

    @property
    def cutoff(self) -> float | None:
        return self.inner.cutoff

    def conditions(self, labels: Labels) -> list[str]:
        *others, last = self.inner.conditions(labels)
        return [*others, f"{last}, given all the estimates in its group"]


def shared_bars(policy: Policy, constraint: Constraint, extra: Floats) -> tuple[Floats, Bools]:
    """The bars at which (2.5) is unbiased, and the units that win below theirs.

    Stein's identity multiplies the density at a bar by the covariance of the unit's estimate with
    its lead over that bar. Dividing the lead by that covariance, as a share of the variance that
    (2.5) assumes, comes to the same.
    """
    units = constraint.units
    if isinstance(policy, IsolatingPolicy):
        (seen, _, covariance, cross), policy = policy.peers.isolate(units), policy.inner
    else:
        seen, _, covariance, cross = Isolated.as_stated(units)
    bars, group = policy.thresholds(seen, extra), units.group
    for left, right in cross:
        reach = np.bincount(group, np.abs(right) / seen.scale)[group] / np.bincount(group)[group]
        step = _STEP / np.where(reach > 0, reach, 1.0)
        moved = replace(seen, y=seen.y + step * right)
        again = policy.thresholds(seen, constraint.allocate(policy.surplus(moved), None).bars)
        with np.errstate(invalid="ignore"):  # infinite bars do not move
            rise = np.nan_to_num((again - bars) / step, posinf=0.0, neginf=0.0)
        covariance = covariance + left * (right - rise)
    share = covariance / units.stated**2
    share = np.where(np.abs(share) < _LEAST, _LEAST, share)
    return units.y + (bars - seen.y) / share, share < 0

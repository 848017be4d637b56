"""`shared=`: rules for estimates with noise in common, and the thresholds to score them at."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.constraints import Constraint
from assuremodels.data import Bools, Floats, Labels, Units
from assuremodels.priors.peers import Isolated, Peers
from assuremodels.procedures.policy import Policy
from assuremodels.rules import Extra

_STEP = 1e-4  # in standard errors: the step of a finite difference, small but far above rounding
_LEAST = 1e-6  # of a unit's variance: the least covariance to divide by, which keeps bars finite


@dataclass(frozen=True, eq=False)
class IsolatingPolicy(Policy):
    """A prior's policy, for estimates that share noise within groups, as with a common control.

    `peers` first replaces each estimate by a generalised least-squares one that uses the rest of
    its group (see `priors.peers`). The `inner` policy then decides on those.
    """

    inner: Policy
    peers: Peers

    def seen(self, units: Units) -> Units:
        """The units with each estimate and standard error adjusted by the rest of its group.

        The adjustment allows for the noise that the group shares. The inner policy and its prior
        read these units, and not the stated ones.
        """
        return self.peers.isolate(units).units

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        """The stated estimate at which each adjusted one would reach the inner policy's threshold.

        The inner policy decides on estimates that are adjusted for their group's shared noise, but
        thresholds are reported for the stated ones. The other estimates in its group are held
        fixed, and `extra` is added to each cost.
        """
        seen = self.peers.isolate(units)
        return units.y + (self.inner.thresholds(seen.units, extra) - seen.units.y) / seen.gain

    def surplus(self, units: Units) -> Floats:
        """The rise in cost that would put each unit on its threshold, by which limits rank units.

        The inner policy gives it, from estimates that are adjusted for their group's shared noise.
        """
        return self.inner.surplus(self.seen(units))

    def for_ranking(self, units: Units) -> Policy:
        """This policy in the form that ranks `units` under a limit, without needless ties.

        The inner policy makes that change, as a prior without variance must, on the estimates that
        it reads: those adjusted for their group's shared noise.
        """
        return replace(self, inner=self.inner.for_ranking(self.seen(units)))

    def wrapped(self, wrap: Callable[[Policy], Policy]) -> Policy:
        """This policy, with `wrap` applied to the inner one and not to the whole.

        A wrapper, such as the one that enforces `fdr=`, then also reads the estimates as they are
        adjusted for their group's shared noise.
        """
        return replace(self, inner=wrap(self.inner))

    def admits(self, units: Units) -> Bools:
        """The units that are likely enough to pay for `fdr=` to allow them: all, without it.

        The inner policy judges that, from estimates that are adjusted for their group's shared
        noise.
        """
        return self.inner.admits(self.seen(units))

    @property
    def cutoff(self) -> float | None:
        """The inner policy's least chance of paying that `fdr=` allows, as a normal quantile.

        It is None unless `fdr=` binds, which is how callers tell whether it does.
        """
        return self.inner.cutoff

    def conditions(self, labels: Labels) -> list[str]:
        """The inner policy's clauses for the summary, ending with what they are conditional on."""
        *others, last = self.inner.conditions(labels)
        return [*others, f"{last}, given all the estimates in its group"]


def shared_bars(policy: Policy, constraint: Constraint, extra: Floats) -> tuple[Floats, Bools]:
    """The thresholds at which (2.5) is unbiased under shared noise, and those that are flipped.

    Welfare is estimated at these when estimates share noise, as with a common control. `extra` is
    the rise in cost that each unit must beat, given the others. With shared noise, that moves with
    the unit's own noise. Stein's identity then multiplies the density at a threshold by the
    covariance of the unit's estimate with its lead over the threshold, and not by its variance.
    Dividing the lead by the ratio of the two comes to the same. Where the covariance is negative,
    the unit is selected on the other side of the threshold returned, and is marked as flipped.
    """
    units = constraint.units
    if isinstance(policy, IsolatingPolicy):
        (seen, _, covariance, cross), policy = policy.peers.isolate(units), policy.inner
    else:
        seen, _, covariance, cross = Isolated.as_stated(units)
    bars, group = policy.thresholds(seen, extra), units.group
    for left, right in cross:
        size = np.bincount(group, np.abs(right) / seen.scale)[group] / np.bincount(group)[group]
        step = _STEP / np.where(size > 0, size, 1.0)
        moved = replace(seen, y=seen.y + step * right)
        again = policy.thresholds(seen, constraint.allocate(policy.surplus(moved), None).bars)
        with np.errstate(invalid="ignore"):  # infinite bars do not move
            rise = np.nan_to_num((again - bars) / step, posinf=0.0, neginf=0.0)
        covariance = covariance + left * (right - rise)
    share = covariance / units.stated**2
    share = np.where(np.abs(share) < _LEAST, _LEAST, share)
    return units.y + (bars - seen.y) / share, share < 0

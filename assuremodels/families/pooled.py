"""Normal estimates whose standard errors follow them within the groups of `by=`.

A proportion's standard error is computed from that proportion. Among arms of one size it then ranks
them just as their noise does, and a rule that reads it selects on luck that (2.5) does not correct.
So rules read each group's pooled standard error, and welfare the stated one.
"""

from dataclasses import dataclass, replace

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.families.gaussian import Gaussian
from assuremodels.families.summand import Summand

_CLEAR = 3.0  # the t-statistic from which they are taken to follow
_ALIKE = 0.1  # the spread of log standard errors within groups, under which pooling loses nothing
_ROUNDING = 1e-7  # and under which they are equal


def _group_means(values: Floats, units: Units) -> Floats:
    group = units.extras["by"]
    return (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


def follow_estimates(units: Units) -> bool:
    """Whether they do. Without `shared=` that may be the means' doing, unless they barely vary."""
    with np.errstate(all="ignore"):  # the rows are yet to be checked
        logs = np.log(units.stated)
        logs -= _group_means(logs, units)
        freedom = len(units) - units.extras["by"].max() - 1
        widest = np.inf if "shared" in units.extras else _ALIKE
        if freedom <= 2 or not _ROUNDING < np.sqrt(logs @ logs / freedom) < widest:
            return False
        y = (units.y - _group_means(units.y, units)) / _group_means(units.stated, units)
        square = (logs @ y) ** 2 / (logs @ logs) / (y @ y)
    return bool(square * (freedom - 1) > _CLEAR**2 * (1 - square))


@dataclass(frozen=True)
class Pooled(Gaussian):
    def prepared(self, units: Units) -> Units:
        scale = np.sqrt(_group_means(units.stated**2, units))
        return replace(units, scale=scale, noise={"stated": units.stated})

    def like(self, units: Units, fitted: Units) -> Units:
        return self.prepared(units)

    def check_shared(self) -> None:
        return None

    def describe(self, units: Units, labels: Labels) -> str:
        return (
            f"Within groups, {labels.scale} follows the estimates, as a proportion's does. So that "
            "rules cannot read the noise off it, in them it is pooled over the group."
        )

    def _stein(self, kind: int, units: Units, bandwidth: Floats | float) -> Summand:
        summand = super()._stein(kind, units, bandwidth)
        return summand._replace(bump=summand.bump * (units.stated / units.scale) ** 2)

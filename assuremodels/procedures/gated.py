"""`fdr=`: a rule that also asks each unit to be likely enough to pay."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from assuremodels.data import Bools, Floats, Ints, Labels, Units
from assuremodels.priors import AutoPrior
from assuremodels.priors.auto.mixed import normal_score
from assuremodels.priors.base import crossings
from assuremodels.procedures.policy import Policy
from assuremodels.rules import Extra

_TOLERANCE = 1e-9  # of a threshold, in standard errors


def scores(judge: AutoPrior, units: Units) -> Floats:
    """The normal score of each unit's chance of paying. It moves one way with the estimate."""
    blocks = map(units.take, judge.blocks(len(units)))
    chances = [judge.posterior(block).pays(judge.family.below) for block in blocks]
    return normal_score(np.concatenate(chances))


@dataclass(frozen=True, eq=False)
class GatedPolicy(Policy):
    """Another policy, among the units whose `scores` under the `judge` are above the `bar`."""

    inner: Policy
    judge: AutoPrior
    bar: float

    @classmethod
    def around(cls, inner: Policy, judge: AutoPrior, bar: float) -> "GatedPolicy":
        own: Any = {name: getattr(inner, name) for name in ("params", "on_edge", "prior")}
        return cls(inner.family, inner, judge, bar, **own)

    @property
    def cutoff(self) -> float:
        return self.bar

    @property
    def local(self) -> Policy:
        return replace(self, inner=self.inner.local)

    def for_ranking(self, units: Units) -> Policy:
        return replace(self, inner=self.inner.for_ranking(units))

    def admits(self, units: Units) -> Bools:
        return scores(self.judge, units) > self.bar

    def _thresholds(self, units: Units, extra: Extra) -> Floats:
        family = self.family

        def excess(y: Floats, rows: Ints) -> Floats:
            some = replace(units.take(rows), y=y)
            return some.cost + family.sign * (scores(self.judge, some) - self.bar) * errors[rows]

        errors = family.error(units)
        gates = crossings(family, units, excess, family.break_even(units), _TOLERANCE)
        stricter = np.minimum if family.below else np.maximum
        return stricter(self.inner.thresholds(units, extra), gates)

    def surplus(self, units: Units) -> Floats:
        return np.where(self.admits(units), self.inner.surplus(units), -self.family.sign * np.inf)

    def describe(self, labels: Labels) -> str:
        chance = f"{special.ndtr(self.bar):.1%}"
        return f"{self.inner.describe(labels)}, and the chance of paying is above about {chance}"

    def learned(self, labels: Labels) -> dict[str, str]:
        return self.inner.learned(labels)

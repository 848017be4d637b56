"""A prior, a rule class, a family and a constraint that the package knows nothing of."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import stats

from assuremodels.constraints import Allocation, Constraint
from assuremodels.data.syntax import LABELS, NUMBERS
from assuremodels.families import SINC, Gaussian, Summand
from assuremodels.families.gaussian import default_bandwidth
from assuremodels.priors import Prior
from assuremodels.rules import RuleClass


@dataclass(frozen=True, eq=False)
class Centred(Prior):
    """N(0, spread^2), by moments."""

    spread: float

    name = "centred"

    @classmethod
    def fit(cls, family, units, weights):
        variance = np.average(units.y**2 - units.scale**2, weights=weights)
        return cls(family, np.zeros(units.x.shape[1]), max(variance, 0.01) ** 0.5)

    def distribution(self, units):
        return stats.norm(np.zeros(len(units)), self.spread)

    def posterior(self, units):
        share = self.spread**2 / (self.spread**2 + units.scale**2)
        return stats.norm(share * units.y, share**0.5 * units.scale)

    def describe(self, labels):
        return f"Normal about zero, with a spread of {self.spread:.3f}."


class Root(RuleClass):
    """K + b sqrt(se)."""

    name = "root"

    def param_names(self, labels):
        return ["b"]

    def thresholds(self, params, units, extra=0.0):
        return units.cost + extra + params[0] * np.sqrt(units.scale)

    def region(self, units):
        return np.array([-3.0]), np.array([3.0])


class Thinned(Gaussian):
    """(2.5), with its second term taken where the standard error is `thin` times as large."""

    name = "thinned"
    options: ClassVar = {"thin": NUMBERS}

    def views(self, units):
        twice = units.take(np.tile(np.arange(len(units)), 2))
        return replace(twice, scale=np.append(units.scale, units.scale * units.extras["thin"]))

    def summand(self, units, bandwidth=None):
        seen, h, none = self.views(units), bandwidth or default_bandwidth(len(units)), 0 * units.y
        bump = -units.scale / units.extras["thin"] / h
        heights = np.append(units.y - units.cost, none), np.append(none, bump)
        return Summand.single(SINC, seen.y, 1 / (seen.scale * h), *heights)


class OnePer(Constraint):
    """At most one unit of each group, so that each group has a shift of its own."""

    name, relative = "one_per", True
    options: ClassVar = {"one_per": LABELS}

    @property
    def groups(self):
        return self.units.extras["one_per"]

    @property
    def chance(self):
        return 1 / np.bincount(self.groups)[self.groups]

    def met_by(self, selected, weights):
        return np.bincount(self.groups, selected).max() <= 1

    def allocate(self, surplus, weights):
        table = pd.DataFrame({"g": self.groups, "s": np.maximum(surplus, 0)})
        ranked = table.sort_values("s", ascending=False).groupby("g")
        first, second = (ranked.nth(k).sort_values("g").s.to_numpy() for k in (0, 1))
        shift = (first + second) / 2
        selected = surplus > self.price(shift)
        bars = np.where(selected, second[self.groups], first[self.groups])
        return Allocation(shift, selected, self.price(shift), bars)

    def price(self, shift):
        return shift[self.groups] if np.ndim(shift) else 0.0 * self.groups

    def describe(self, selected, labels):
        return f"one unit for each {labels.extras['one_per']}"

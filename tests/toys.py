"""A prior, a rule class, a family and a limit that the package knows nothing of."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import stats

from assuremodels.constraints import Limit
from assuremodels.data.syntax import NUMBERS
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
        return replace(twice, scale=np.append(units.scale, units.scale * units.options["thin"]))

    def summand(self, units, bandwidth=None):
        seen, h, none = self.views(units), bandwidth or default_bandwidth(len(units)), 0 * units.y
        bump = -units.scale / units.options["thin"] / h
        heights = np.append(units.y - units.cost, none), np.append(none, bump)
        return Summand.single(SINC, seen.y, 1 / (seen.scale * h), *heights)


class LeaveOut(Limit):
    """At least so many units stay out, of each group or of all."""

    name, ceiling = "leave_out", True

    @property
    def bounds(self):
        return np.maximum(self.sizes - super().bounds, 0)

    def describe(self, selected, labels):
        return f"{self.amount} left out of each {labels.group}"

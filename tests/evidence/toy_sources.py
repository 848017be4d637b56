"""Sources of evidence that the package knows nothing of."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Fault
from assuremodels.evidence import EvidenceSource, Forecast


@dataclass(frozen=True, eq=False)
class Second(EvidenceSource):
    """Another estimate z of the same true mean, under a normal working prior for that mean."""

    mean: float
    variance: float

    name = "second"
    optional = ("z", "se")

    @staticmethod
    def arguments(z, se, *, corr="0"):
        return {"z": z, "se": se, "corr": corr}

    @staticmethod
    def faults(arguments):
        yield Fault("se", arguments["se"] <= 0, "is not positive", "Correct these values.")

    @classmethod
    def fit(cls, family, units, arguments):
        y = family.estimate(units)
        return cls(family, y.mean(), max(y.var() - np.mean(family.error(units) ** 2), 1e-6))

    def forecast(self, units, arguments):
        z, se, corr = arguments["z"], arguments["se"], arguments["corr"]
        # z - slope * y is free of y's noise, and has the mean (1 - slope) * mu.
        slope = np.where(corr == 0, 0, corr * se / units.scale)
        purged = z - np.where(corr == 0, 0, slope * units.y)
        weight = (1 - slope) / (se**2 * (1 - corr**2))
        absent = np.isnan(z + se)
        precision = 1 / self.variance + np.where(absent, 0, weight * (1 - slope))
        total = self.mean / self.variance + np.where(absent, 0, weight * purged)
        return Forecast(total / precision, precision**-0.5)

    def describe(self, names):
        return (
            f"{names['z']} is a second estimate, whose noise has the correlation {names['corr']}."
        )


@dataclass(frozen=True, eq=False)
class Nearest(EvidenceSource):
    """The mean estimate of the ten nearest other units on a line."""

    places: np.ndarray
    estimates: np.ndarray

    name = "nearest"
    reads_estimate = False

    @staticmethod
    def arguments(place):
        return {"place": place}

    @classmethod
    def fit(cls, family, units, arguments):
        return cls(family, arguments["place"], family.estimate(units))

    def forecast(self, units, arguments, skipped=0):
        order = np.argsort(np.abs(arguments["place"][:, None] - self.places), axis=1)
        centre = self.estimates[order[:, skipped : skipped + 10]].mean(axis=1)
        return Forecast(centre, np.ones(len(units)))

    def forecast_fitted(self, units, arguments):
        return self.forecast(units, arguments, skipped=1)

    def describe(self, names):
        return f"The ten nearest units by {names['place']}."

"""Estimates that are normal, with known standard errors."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from assuremodels.families.base import SIGNIFICANCE, Family
from assuremodels.families.kernels import NORMAL, SINC
from assuremodels.families.terms import Terms
from assuremodels.records import record
from assuremodels.units import Bools, Floats, Units

_POWERS = {"cutoff": 0, "tstat": 1, "shrink": 2}
_FAR = 30.0  # standard deviations at which a normal density is nothing
_STEADY = 2.1  # times the paper's bandwidth: least regret on the simulation designs


def default_bandwidth(n: int) -> float:
    """The paper's h = 1 / sqrt(2 log n), from (2.6)."""
    return float(1 / np.sqrt(2 * np.log(n)))


def _stein_terms(kind: int, units: Units, bandwidth: Floats | float) -> Terms:
    """(Y - K) F(u) - (sigma / h) F'(u) at u = (Y - delta) / (sigma h), from (2.8)."""
    sharpness = 1 / (units.scale * bandwidth)
    return Terms.row(kind, units.y, sharpness, units.y - units.cost, -units.scale / bandwidth)


@record("family.gaussian")
@dataclass(frozen=True)
class Gaussian(Family):
    """Y ~ N(mu, sigma^2); a unit is above its threshold when Y > delta."""

    name = "gaussian"
    scale_name = "standard error"
    scale_column = "se"
    has_bandwidth = True
    conjugate = "normal"
    rule_terms = ("cutoff", "tstat", "shrink", "close", "among", "ensemble")
    methods = ("assure", "stable", "cb", "plugin", "sure")
    mean_range = (-np.inf, np.inf)

    @property
    def relation(self) -> str:
        return "<=" if self.below else ">"

    def exposure(self, scale: Floats) -> Floats:
        return np.ones_like(scale)

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        return scale**2

    def noise(self, units: Units) -> Floats:
        return units.scale

    def multiplier(self, term: str, units: Units) -> Floats:
        return units.scale ** _POWERS[term]

    def threshold_text(self, term: str, cost: str, scale: str, index: str) -> str:
        factor = {"cutoff": "", "tstat": f" * {scale}", "shrink": f" * {scale}^2"}[term]
        return f"{cost} + {index}{factor}"

    def terms(self, units: Units, bandwidth: float | None = None) -> Terms:
        """The summand (2.5)."""
        return _stein_terms(SINC, units, bandwidth or default_bandwidth(len(units)))

    def smooth_terms(self, units: Units, bandwidth: Floats | float) -> Terms:
        """The coupled bootstrap's summand (Appendix A.1), with epsilon = `bandwidth`."""
        return _stein_terms(NORMAL, units, bandwidth)

    def steady_terms(self, units: Units, bandwidth: float | None = None) -> Terms:
        return self.terms(units, bandwidth or _STEADY * default_bandwidth(len(units)))

    def step_variance(
        self, units: Units, mean: Floats, spread: Floats, first: Floats, second: Floats
    ) -> Floats:
        """sigma^3 / (pi h) times the density at each threshold, less the two sincs' overlap."""
        bandwidth, width = default_bandwidth(len(units)), np.sqrt(spread + units.scale**2)
        ends = np.clip((np.array([first, second]) - mean) / width, -_FAR, _FAR)
        density = np.exp(-0.5 * ends**2).sum(axis=0) / (width * np.sqrt(2 * np.pi))
        overlap = np.sinc((ends[0] - ends[1]) * width / (np.pi * bandwidth * units.scale))
        return units.scale**3 / (np.pi * bandwidth) * density * (1 - overlap)

    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        return y > thresholds

    def naive(self, units: Units) -> Floats:
        return units.cost

    def significant(self, units: Units) -> Floats:
        return units.cost - self.sign * special.ndtri(SIGNIFICANCE) * units.scale

    def confidence_bound(self, units: Units) -> Floats:
        return units.y + self.sign * special.ndtri(SIGNIFICANCE) * units.scale

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        return -0.5 * ((y - mean) / scale) ** 2 - np.log(scale * np.sqrt(2 * np.pi))

    def true_terms(self, units: Units, mean: Floats) -> Terms:
        return Terms.row(NORMAL, mean, 1 / units.scale, mean - units.cost, np.zeros(len(mean)))

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.normal(mean, scale)

"""What a fitted prior supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import scipy

from assuremodels._tools.roots import EXACT, increasing_roots
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.pictures import CURVE_POINTS, Picture, evenly, histogram

DIFFUSE = 10.0  # how much wider than the data a diffuse prior is
PRIORS: dict[str, type["Prior"]] = {}  # the one registry, by name
_LONGEST_TEXT = 4  # coefficients; a longer linear mean is left to their table
_AVERAGED_UNITS = 200  # whose priors stand for all in a plot
LEAST_SPREAD = 1e-100  # of a normal distribution that has none, which SciPy would refuse


def priors_for(family: Family) -> dict[str, type["Prior"]]:
    """The priors that suit a family."""
    return {k: v for k, v in PRIORS.items() if k == family.conjugate or family.is_among(v.families)}


def conjugate_of(family: Family) -> type["LinearPrior"]:
    """The prior behind the family's plug-in rule."""
    kind = PRIORS[family.conjugate]
    assert issubclass(kind, LinearPrior), "A conjugate prior must be a LinearPrior."
    return kind


def linear_text(coef: Floats, names: Sequence[str]) -> str:
    """x'coef written out."""
    if len(coef) > _LONGEST_TEXT:
        return f"linear in {len(coef)} columns"
    factors = ("" if name == "Intercept" else f" * {name}" for name in names)
    parts = (f"{value:.4g}{factor}" for value, factor in zip(coef, factors, strict=True))
    return " + ".join(parts).replace(" + -", " - ") or "0"


def crossings(
    family: Family,
    units: Units,
    means: Callable[[Floats, Ints], Floats],
    start: Floats,
    tolerance: float = EXACT,
) -> Floats:
    """The thresholds at which `means(observations, rows)` reach the units' costs."""
    (low, high), exposure = family.mean_range, family.exposure(units.scale)

    def surplus(y: Floats, rows: Ints) -> Floats:
        return means(np.clip(y, low, high * exposure[rows]), rows) - units.cost[rows]

    return family.atoms.threshold_at(
        increasing_roots(surplus, start, family.noise(units), tolerance)
    )


class Distribution(Protocol):
    """One for each unit, with the methods of SciPy's frozen distributions."""

    def mean(self) -> Floats: ...
    def std(self) -> Floats: ...
    def cdf(self, points: Floats) -> Floats: ...
    def ppf(self, shares: Floats) -> Floats: ...
    def rvs(self, *, random_state: np.random.Generator) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Prior(ABC):
    """A fitted distribution of the means, which applies to any units."""

    family: Family
    coef: Floats  # the coefficients of x in the prior mean

    name: ClassVar[str]  # what comparisons call it
    rule_term: ClassVar[str] = "shrink"  # with which `empirical_bayes` asks for it
    shape: ClassVar[str] = ""  # the value of prior= there, if not its name
    families: ClassVar[tuple[str, ...] | None] = ("gaussian",)  # those it suits, or None for all
    options: ClassVar[tuple[str, ...]] = ()  # those of `fit` that users may set
    presets: ClassVar[dict[str, dict[str, Any]]] = {}  # options for "sure", "stable" and a "refit"
    # Whether the prior can bend to a single unit, as a nonparametric one can.
    flexible: ClassVar[bool] = False
    # Whether the posterior mean rises with the observation, so that the rule has thresholds.
    monotone: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """Whole sample weights act as repeated rows. A row of none lends only its covariates."""

    @abstractmethod
    def distribution(self, units: Units) -> Distribution:
        """Each unit's prior."""

    @abstractmethod
    def posterior(self, units: Units) -> Distribution:
        """Each unit's posterior."""

    @abstractmethod
    def describe(self, labels: Labels) -> str:
        """The prior in a sentence or two, with its numbers and how it was estimated."""

    def posterior_mean(self, units: Units) -> Floats:
        """E[mu | Y] for each unit."""
        return self.posterior(units).mean()

    def posterior_sd(self, units: Units) -> Floats:
        """The posterior standard deviation of each unit's mean."""
        return self.posterior(units).std()

    def thresholds(self, units: Units, extra: Floats | float = 0.0) -> Floats:
        """Where each posterior mean reaches the cost plus `extra`. It never reads `units.y`."""
        raised = units.at_cost(units.cost + extra)

        def means(y: Floats, rows: Ints) -> Floats:
            return self.posterior_mean(replace(units.take(rows), y=y))

        return crossings(self.family, raised, means, self.family.break_even(raised))

    def numbers(self, units: Units) -> dict[str, Any]:
        """What users may read of it, given the units that it was fitted to."""
        values = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {k: v for k, v in values.items() if v is not None and not isinstance(v, Prior)}

    def picture(self, units: Units, labels: Labels) -> Picture:
        """The estimates' histogram, and the prior's probability in one bin's width."""
        edges, shares = histogram(self.family.estimate(units))
        some = self.distribution(
            units.take(evenly(units.x[:, : len(self.coef)] @ self.coef, _AVERAGED_UNITS))
        )
        points, half = np.linspace(edges[0], edges[-1], CURVE_POINTS), (edges[1] - edges[0]) / 2
        heights = some.cdf(points[:, None] + half) - some.cdf(points[:, None] - half)
        curve = "line", points, heights.mean(axis=1), "Prior"
        marks: Any = [("bars", edges, shares, "Estimates"), curve]
        return Picture(marks, self.family.estimate_name(labels), "Share of units in a bin")


@dataclass(frozen=True, eq=False)
class LinearPrior(Prior):
    """A prior whose posterior mean is mean + reliability (estimate - mean).

    It is `trimmed` if one wild estimate can move it, so that flexible priors leave such units out.
    """

    trimmed: ClassVar[bool] = False

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> "LinearPrior":
        """A prior without covariates that is much wider than the data, if this is a conjugate."""
        raise NotImplementedError

    def numbers(self, units: Units) -> dict[str, Any]:
        return super().numbers(units) | {"llf": float(self.log_marginal(units).sum())}

    @abstractmethod
    def mean(self, units: Units) -> Floats:
        """Each unit's prior mean."""

    @abstractmethod
    def reliability(self, units: Units) -> Floats:
        """The weight of each unit's own estimate, from 0 to 1."""

    @abstractmethod
    def marginal_sd(self, units: Units) -> Floats:
        """The standard deviation of each observation, over the prior and the noise."""

    @abstractmethod
    def log_marginal(self, units: Units) -> Floats:
        """The log density of each observation, over the prior and the noise."""

    def posterior_mean(self, units: Units) -> Floats:
        mean = self.mean(units)
        return mean + self.reliability(units) * (self.family.estimate(units) - mean)

    def thresholds(self, units: Units, extra: Floats | float = 0.0) -> Floats:
        """(2.11). Without prior variance, they are infinite and the prior mean decides."""
        mean, reliability, cost = self.mean(units), self.reliability(units), units.cost + extra
        certain = np.where(mean > cost, -np.inf, np.inf)
        reach = np.divide(cost - mean, reliability, out=certain, where=reliability > 0)
        return (mean + reach) * self.family.exposure(units.scale)


@dataclass(frozen=True, eq=False)
class GaussianPrior(LinearPrior):
    """A normal prior for normal estimates, whose moments may differ by unit (Example 4)."""

    trimmed = True

    @abstractmethod
    def variance(self, units: Units) -> Floats:
        """Each unit's prior variance."""

    def reliability(self, units: Units) -> Floats:
        variance = self.variance(units)
        return variance / (variance + units.scale**2)

    def marginal_sd(self, units: Units) -> Floats:
        return np.sqrt(self.variance(units) + units.scale**2)

    def log_marginal(self, units: Units) -> Floats:
        return self.family.log_likelihood(units.y, self.marginal_sd(units), self.mean(units))

    def distribution(self, units: Units) -> Distribution:
        return scipy.stats.norm(self.mean(units), np.sqrt(self.variance(units)) + LEAST_SPREAD)

    def posterior(self, units: Units) -> Distribution:
        spread = self.posterior_sd(units) + LEAST_SPREAD
        return scipy.stats.norm(self.posterior_mean(units), spread)

    def posterior_sd(self, units: Units) -> Floats:
        return units.scale * np.sqrt(self.reliability(units))

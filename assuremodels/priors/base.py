"""What every fitted prior supplies, and the registry of priors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from assuremodels._tools.roots import EXACT, increasing_roots
from assuremodels.data import Floats, Ints, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.pictures import CURVE_POINTS, Picture, evenly, histogram

DIFFUSE = 10.0  # how many times as wide as the data a diffuse prior is, so that it hardly shrinks
PRIORS: dict[str, type["Prior"]] = {}  # the one registry, by name
_LONGEST_TEXT = 4  # coefficients: a longer linear mean is not written out
_AVERAGED_UNITS = 200  # whose priors stand for all in a plot
LEAST_SPREAD = 1e-100  # added to a standard deviation, since SciPy refuses one of zero
FURTHEST = 60.0  # logs of rates and of odds are clipped here, so that nothing overflows


def priors_for(family: Family) -> dict[str, type["Prior"]]:
    """The registered priors that may be used with `family`, by name."""
    return {k: v for k, v in PRIORS.items() if k == family.conjugate or family.is_among(v.families)}


def conjugate_of(family: Family) -> type["LinearPrior"]:
    """The class of the family's conjugate prior, which its plug-in rule uses."""
    kind = PRIORS[family.conjugate]
    assert issubclass(kind, LinearPrior), "A conjugate prior must be a LinearPrior."
    return kind


def linear_text(coef: Floats, names: Sequence[str]) -> str:
    """The linear function x'coef written out with the columns' `names`, unless it is long."""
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
    """Each unit's threshold: the observation at which its posterior mean reaches its cost.

    It gives thresholds to priors that have no closed form for them. `means(y, rows)` gives the
    posterior means of the units in `rows` at the observations `y`, and must rise with `y`. The
    search begins at `start`. For counts, a threshold is put half way between two whole numbers.
    """
    (low, high), exposure = family.mean_range, family.exposure(units.scale)

    def surplus(y: Floats, rows: Ints) -> Floats:
        """Posterior mean less cost for the units in `rows`, with `y` kept to possible values.

        Its root in `y` is the unit's threshold for selection.
        """
        return means(np.clip(y, low, high * exposure[rows]), rows) - units.cost[rows]

    return family.atoms.threshold_at(
        increasing_roots(surplus, start, family.noise(units), tolerance)
    )


class Distribution(Protocol):
    """A distribution of each unit's true mean, with the methods of SciPy's frozen ones."""

    def mean(self) -> Floats:
        """The expectation of each unit's true mean."""

    def std(self) -> Floats:
        """The standard deviation of each unit's true mean."""

    def cdf(self, points: Floats) -> Floats:
        """The chance that each unit's true mean is at most its entry in `points`."""

    def ppf(self, shares: Floats) -> Floats:
        """The quantile of each unit's true mean at its entry in `shares`."""

    def rvs(self, *, random_state: np.random.Generator) -> Floats:
        """One random true mean for each unit."""


@dataclass(frozen=True, eq=False)
class MixtureComponents(ABC):
    """Conjugate distributions of one kind, such as gammas: the components of `auto`'s mixture.

    `first` and `second` are their two parameters, with a row for each component and a column for
    each unit. `auto` places a component by its *location*, which is its mean on the scale of a link
    function, and by about its variance on that scale, so that neither has a range to respect.
    """

    first: Floats
    second: Floats

    # Arguments of `auto.mixture._evaluate` that pick a compiled likelihood: the normal, gamma or
    # beta one. If there are none, `likelihoods` is called instead.
    compiled: ClassVar[tuple[float | None, ...]] = ()
    link: ClassVar[str] = ""  # the scale of the locations in words, or "" for the means' own
    longest_step: ClassVar[float] = np.inf  # that Fisher's scoring may take in a location
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the true means

    @classmethod
    @abstractmethod
    def at(cls, location: Floats, variance: Floats) -> Self:
        """The distributions with these locations and variances, both on the link's scale.

        `auto` fits each component of its prior by a location (the mean after the link: identity,
        log or logit) and a variance, and this turns those into the distribution's own two
        parameters.
        """

    @classmethod
    @abstractmethod
    def matching(cls, mean: Floats, variance: Floats) -> Self:
        """The distributions with these moments, on the scale of the true means themselves.

        It lets a distribution whose mean and variance were adjusted be put back into conjugate
        form.
        """

    def take(self, index: Any) -> Self:
        """The distributions that a NumPy `index` into the components and units picks."""
        return type(self)(self.first[index], self.second[index])

    @abstractmethod
    def updated(self, units: Units) -> Self:
        """The posterior under each component, given each unit's observation."""

    @abstractmethod
    def mean(self) -> Floats:
        """The mean of each component, for each unit."""

    @abstractmethod
    def variance(self) -> Floats:
        """The variance of each component, for each unit."""

    @abstractmethod
    def cdf(self, points: Floats) -> Floats:
        """Each component's distribution function at `points`, which broadcast against it."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Floats:
        """One random true mean from each component, for each unit."""

    @staticmethod
    @abstractmethod
    def linked(means: Floats) -> Floats:
        """The link function, which takes means to locations. It is finite even out of `bounds`.

        `auto` models the prior's centre on this scale (identity, log or logit), where it has no
        range to respect, and needs the costs on it too.
        """

    @staticmethod
    @abstractmethod
    def linked_estimates(units: Units, weights: Floats) -> tuple[Floats, float]:
        """Each unit's estimate on the link's scale, and a robust centre of them, to start a fit."""

    @classmethod
    @abstractmethod
    def noise(cls, units: Units, location: Floats) -> Floats:
        """The sampling variance of an estimate on the link's scale, if its mean is at `location`.

        The fit of `auto`'s prior weights units by it. The link is the identity, the log or the
        logit. Unless the link is the identity, it is by the delta method.
        """

    @staticmethod
    def visible_share(units: Units) -> Floats | float:
        """The share of a component's variance that shows as overdispersion: by default, all.

        The fit of `auto`'s prior discounts a unit's information by it. Binomial components override
        it, since few trials hide differences between rates.
        """
        return 1.0

    @classmethod
    def likelihoods(cls, y: Floats, scale: Floats, location: Floats, variance: Floats) -> Floats:
        """Four arrays for the components at `location` and `variance`, if no loop is `compiled`.

        A family without compiled code overrides this so that `auto` can fit a mixture of its
        components. They are the log marginal likelihoods of `y` (less any term in the data alone),
        the derivatives of those in the location and in the log variance, and the posterior means.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Prior(ABC):
    """A fitted distribution of the means, which applies to any units."""

    family: Family
    coef: Floats  # the coefficients of x in the prior mean

    name: ClassVar[str]  # what comparisons call it
    rule_term: ClassVar[str] = "shrink"  # the term with which `empirical_bayes` asks for it
    shape: ClassVar[str] = ""  # the value of prior= in `empirical_bayes`, if not its name
    families: ClassVar[tuple[str, ...] | None] = ("gaussian",)  # that it suits, or None for all
    options: ClassVar[tuple[str, ...]] = ()  # those of `fit` that users may set
    presets: ClassVar[dict[str, dict[str, Any]]] = {}  # options for "sure", "stable" and a "refit"
    # Whether the prior can bend to a single unit, as a nonparametric one can.
    flexible: ClassVar[bool] = False
    # Whether the posterior mean rises with the observation, so that the rule has thresholds.
    monotone: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> Self:
        """Estimate the prior from `units`, with optional sample `weights`.

        Whole weights act as repeated rows. A row of weight zero has no influence, except that its
        covariates show which columns and levels exist.
        """

    @abstractmethod
    def distribution(self, units: Units) -> Distribution:
        """The prior distribution of each unit's true mean, given its covariates and scale."""

    @abstractmethod
    def posterior(self, units: Units) -> Distribution:
        """The posterior distribution of each unit's true mean, given its observation too."""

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
        """The observation at which each unit's posterior mean reaches its cost plus `extra`.

        A unit is selected when its observation exceeds this. By default it is found by a root
        search. It never depends on the unit's own `y`.
        """
        raised = units.at_cost(units.cost + extra)

        def means(y: Floats, rows: Ints) -> Floats:
            """The posterior means that the units in `rows` would have at the observations `y`."""
            return self.posterior_mean(replace(units.take(rows), y=y))

        return crossings(self.family, raised, means, self.family.break_even(raised))

    def numbers(self, units: Units) -> dict[str, Any]:
        """The fitted values that users may read as attributes: by default, the prior's fields.

        `units` are those that it was fitted to.
        """
        values = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        return {k: v for k, v in values.items() if v is not None and not isinstance(v, Prior)}

    def picture(self, units: Units, labels: Labels) -> Picture:
        """What to plot: the estimates' histogram, and the average prior on the same scale."""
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
    """A prior whose posterior mean is mean + reliability x (estimate - mean).

    `trimmed` says that one gross outlier can move its fit, so that the priors which are built on it
    should leave such units out.
    """

    trimmed: ClassVar[bool] = False

    @classmethod
    def diffuse(cls, family: Family, units: Units, weights: Floats | None) -> "LinearPrior":
        """A prior of this kind, without covariates, that is much wider than the data.

        The NPMLE falls back on it for a unit far from every atom. Only conjugate priors need one.
        """
        raise NotImplementedError

    @classmethod
    def components(cls) -> type[MixtureComponents]:
        """The distributions that `auto` mixes, for a family whose conjugate prior this is."""
        raise NotImplementedError(
            f"Summaries, posteriors and auto need mixtures of the {cls.name} prior. Derive it from "
            "CountPrior or GaussianPrior, or give it a components() method."
        )

    def numbers(self, units: Units) -> dict[str, Any]:
        """The prior's fields, and the log marginal likelihood of the fitted `units` as "llf"."""
        return super().numbers(units) | {"llf": float(self.log_marginal(units).sum())}

    @abstractmethod
    def mean(self, units: Units) -> Floats:
        """The expectation of each unit's true mean under the prior."""

    @abstractmethod
    def reliability(self, units: Units) -> Floats:
        """The weight of each unit's own estimate in its posterior mean, from 0 to 1."""

    @abstractmethod
    def marginal_sd(self, units: Units) -> Floats:
        """The standard deviation of each observation, over the prior and the noise.

        It is the yardstick for how far an observation lies from what the prior predicts.
        """

    @abstractmethod
    def log_marginal(self, units: Units) -> Floats:
        """The log density of each observation, over the prior and the noise."""

    def posterior_mean(self, units: Units) -> Floats:
        """E[mu | Y]: each unit's prior mean, moved towards its estimate by its reliability."""
        mean = self.mean(units)
        return mean + self.reliability(units) * (self.family.estimate(units) - mean)

    def thresholds(self, units: Units, extra: Floats | float = 0.0) -> Floats:
        """The observation at which each posterior mean reaches the cost plus `extra`, by (2.11).

        Without prior variance the thresholds are infinite, and the prior mean alone decides.
        """
        mean, reliability, cost = self.mean(units), self.reliability(units), units.cost + extra
        certain = np.where(mean > cost, -np.inf, np.inf)
        reach = np.divide(cost - mean, reliability, out=certain, where=reliability > 0)
        return (mean + reach) * self.family.exposure(units.scale)

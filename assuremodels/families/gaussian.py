"""Estimates that are normal, with known standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy import special

from assuremodels.data import NUMBERS, Bools, Fault, Floats, Labels, Units
from assuremodels.errors import DataError
from assuremodels.families.base import Family
from assuremodels.families.checks.standard_errors import (
    are_few_events,
    names_a_variance,
    shortfall,
    within_groups,
)
from assuremodels.families.kernels import NORMAL, SINC
from assuremodels.families.pooled import follow_estimates, pooled_in_groups
from assuremodels.families.summand import Summand

_COUNT_FORMULAS = (
    '"events ~ shrink(exposure) | cost=K" with family="poisson" or '
    '"successes ~ shrink(trials) | cost=K" with family="binomial"'
)
# Equally likely normals in the scale mixture that approximates Student's t in a simulation.
_MIXED = 16
# The bandwidth of "stable" over the paper's. It had the least regret on the simulation designs.
_STEADY = 2.1


def default_bandwidth(n: int) -> float:
    """The paper's h = 1 / sqrt(2 log n), from (2.6).

    It is the width, in standard errors, over which ASSURE smooths each decision when it estimates
    welfare from `n` units.
    """
    return float(1 / np.sqrt(2 * np.log(n)))


def _overstated_noise(units: Units, least: Floats, labels: Labels) -> str | None:
    """The evidence, as part of a message, that the standard errors are not those of the noise.

    Either the estimates vary less than noise of the size `least` would make them, or they are rates
    of few events, whose standard errors move with them. None if neither test finds anything.
    """
    if found := shortfall(units.y, least, units.noise.cluster):
        band = " to ".join(dict.fromkeys(f"{end:.2g}" for end in (found.low, found.high)))
        return (
            f"'{labels.estimate}' varies less than its standard error, '{labels.scale}', allows: "
            f"where that is about {band}, the estimates spread only "
            f"{np.sqrt(found.ratio):.0%} as far as their noise alone would take them. So the "
            "standard errors are too large, or share the estimates' noise"
        )
    if are_few_events(units.y, units.stated):
        return (
            f"'{labels.estimate}' and its standard error, '{labels.scale}', are computed from the "
            "same few events or observations: their ratio is the root of a small whole number in "
            "many rows. So the standard errors share the estimates' noise"
        )
    return None


@dataclass(frozen=True)
class Gaussian(Family):
    """Y ~ N(mu, sigma^2); a unit is above its threshold when Y > delta."""

    name = "gaussian"
    scale_name = "standard error"
    scale_column = "se"
    options: ClassVar = {"df": NUMBERS}
    conjugate = "normal"
    methods = ("assure", "stable", "cb", "plugin", "sure")
    mean_range = (-np.inf, np.inf)
    paper_band = True

    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        """Standard errors that are negative or zero.

        A *fault* marks the rows that break one requirement of the family, with the words for the
        error that refuses them.
        """
        yield Fault("scale", units.scale < 0, "is negative", "A standard error must be positive.")
        remedy = (
            "A standard error must be positive. Zeros usually come from rates with no events: "
            f"model the counts themselves, as {_COUNT_FORMULAS}. If they come from units whose "
            "rows are all alike, start from the rows with am.estimates."
        )
        yield Fault("scale", units.scale == 0, "is zero", remedy)

    def contradiction(self, units: Units, labels: Labels, check_noise: bool) -> str | None:
        """A message if the column of standard errors cannot be what it claims to be, or None.

        The column may be named as a variance. Or the estimates may vary less than their stated
        noise allows, within groups or over all, or be rates of few events. `check_noise` False
        leaves only the test of the name.
        """
        if names_a_variance(labels.scale):
            return (
                f"'{labels.scale}' is named as a variance, but the rule term takes a standard "
                f"error. Give np.sqrt({labels.scale}), or rename it if it holds standard errors."
            )
        if check_noise and units.noise.group is not None:
            ratio = within_groups(units.y, self._least_noise(units), units.noise.group)
            if ratio is not None:
                return (
                    f"Within the groups of {labels.group}, '{labels.estimate}' spreads only "
                    f"{np.sqrt(ratio):.0%} as far as independent noise alone would take it, so "
                    "welfare would be wrong. If a group's estimates are differences from one "
                    "control, give that control's standard error as shared=. Otherwise check "
                    f"'{labels.scale}'. To fit regardless, pass check_noise=False."
                )
        if not check_noise or not (
            finding := _overstated_noise(units, self._least_noise(units), labels)
        ):
            return None
        return (
            f"{finding}, and welfare would be wrong. Check that this is the right column, in the "
            "estimates' units. If the estimates were shrunk, give the raw ones. If they are means "
            "of a few observations, start from the rows with am.estimates, or give their degrees "
            "of freedom as df=. If they share noise, as arms with one control do, give by= and "
            "shared=, or cluster=. If rows that were not significant are missing, give them all. "
            "If they come from few events, model the counts, as "
            f"{_COUNT_FORMULAS}. To fit regardless, pass check_noise=False."
        )

    def _least_noise(self, units: Units) -> Floats:
        """The smallest standard deviation that each unit's independent noise can plausibly have.

        The checks hold the estimates to this. It is the stated one, less any shared control arm's
        part.
        """
        return units.noise.own(units.stated)

    def prepared(self, units: Units) -> Units:
        """The units, with standard errors pooled within groups if they follow the estimates there.

        A rule could otherwise read a unit's noise from its standard error, as `pooled.py` explains.
        """
        follows = units.noise.group is not None and follow_estimates(units)
        return pooled_in_groups(units) if follows else units

    def like(self, units: Units, fitted: Units) -> Units:
        """New units, with standard errors pooled within groups if the `fitted` ones' were.

        A fitted rule must read the same kind of standard error from new units as it was fitted on.
        """
        return units if fitted.noise.stated is None else pooled_in_groups(units)

    @property
    def plain(self) -> Family:
        """Normal estimates with known standard errors, selected on this family's side.

        Subclasses for estimated standard errors or rows thus give the ordinary normal family,
        keeping only whether units are selected above or below their thresholds.
        """
        return Gaussian(self.below)

    def describe(self, units: Units, labels: Labels) -> str:
        """The summary's sentence: standard errors are taken as known, or were pooled in groups."""
        if units.noise.stated is not None:
            return (
                f"Within groups, {labels.scale} follows the estimates, as a proportion's does. So "
                "that rules cannot read the noise off it, in them it is pooled over the group."
            )
        return (
            "Standard errors are taken as known. If some rest on under 30 observations, that "
            "overstates welfare: use df= or am.estimates."
        )

    def scale_from(self, se: Any, exposure: Any) -> Any:
        """The standard errors given to `npmle`. An exposure is refused, as it is for counts."""
        if exposure is not None:
            raise DataError('exposure= is for counts. Give se=, or family="poisson" or "binomial".')
        if se is None:
            raise DataError("npmle needs the estimates' standard errors: give se=.")
        return se

    def misstated(self, tails: float | None, se_df: Floats | float | None) -> Family:
        """The family for simulating t noise on `tails`, or standard errors estimated on `se_df`.

        Simulations draw from it to show how results fare when normality or known standard errors
        fail. Both arguments are degrees of freedom, or None.
        """
        return _Misstated(self.below, tails, se_df)

    @property
    def relation(self) -> str:
        """The operator in the printed rule. An estimate that equals its threshold is below it."""
        return "<=" if self.below else ">"

    def exposure(self, scale: Floats) -> Floats:
        """Ones, since a normal estimate has E[Y] = mu whatever its standard error.

        In general E[Y] = exposure x mu, so that one code can turn counts and estimates alike into
        means.
        """
        return np.ones_like(scale)

    def variance(self, mean: Floats, scale: Floats) -> Floats:
        """The estimate's variance sigma^2, which does not depend on its mean."""
        return scale**2

    def noise(self, units: Units) -> Floats:
        """The standard errors that rules use, as the yardstick for kernels and searches."""
        return units.scale

    def multiplier(self, power: int, units: Units) -> Floats:
        """sigma^power, which multiplies x'b in `cutoff` (0), `tstat` (1) and `shrink` (2).

        Those are the linear classes of rules, whose thresholds are the cost plus sigma^power x'b.
        """
        return units.scale**power

    def threshold_parts(self, power: int, cost: str, scale: str) -> tuple[str, str]:
        """The base and the factor of the threshold K + x'b * sigma^power, as text.

        The summary prints a linear rule from them. The base is the cost K, and the factor is
        sigma^power.
        """
        return cost, ("", scale, f"{scale or 1}^2")[power]

    def _stein(self, kind: int, units: Units, bandwidth: Floats | float) -> Summand:
        """The summand (Y - K) F(u) - (sigma / h) F'(u), at u = (Y - delta) / (sigma h).

        A *summand* is a unit's term in estimated welfare, here for the estimate Y, the cost K and
        the threshold delta. By Stein's identity (2.8), its expectation is (mu - K) E F(u). `kind`
        names the smoothed indicator F, and h is the `bandwidth`.
        """
        sharpness, bump = 1 / (units.scale * bandwidth), -units.scale / bandwidth
        if (
            units.noise.stated is not None
        ):  # the kernel's width is pooled, but Stein's sigma^2 is not
            bump = bump * (units.stated / units.scale) ** 2
        return Summand.single(kind, units.y, sharpness, units.y - units.cost, bump)

    def summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """ASSURE's summand (2.5): Stein's identity with the sinc kernel.

        A *summand* is a unit's term in estimated welfare, as a function of its threshold. The fit
        maximises their sum. The default `bandwidth` is the paper's h = 1 / sqrt(2 log n).
        """
        return self._stein(SINC, units, bandwidth or default_bandwidth(len(units)))

    def smooth_summand(self, units: Units, bandwidth: Floats | float) -> Summand:
        """The coupled bootstrap's summand (Appendix A.1), with epsilon = `bandwidth`.

        A *summand* is a unit's term in estimated welfare, as a function of its threshold. It is
        Stein's identity with the normal distribution function as the smoothed indicator.
        """
        return self._stein(NORMAL, units, bandwidth)

    def steady_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The summand (2.5) at a wider default bandwidth, whose maximiser is less noisy.

        A *summand* is a unit's term in estimated welfare. The method "stable" uses this one, which
        accepts more bias for less variance.
        """
        return self.summand(units, bandwidth or _STEADY * default_bandwidth(len(units)))

    def exceeds(self, y: Floats, thresholds: Floats) -> Bools:
        return y > thresholds

    def naive(self, units: Units) -> Floats:
        """The costs, as thresholds: the naive rule compares each raw estimate with its cost."""
        return units.cost

    def _margin(self, units: Units, alpha: float) -> Floats:
        """How far beyond its cost an estimate must be for a one-sided z test at level `alpha`."""
        return -special.ndtri(alpha) * units.stated

    def significant(self, units: Units, alpha: float) -> Floats:
        """The thresholds of a one-sided test of mu = K: the cost, moved by the critical margin.

        They give the usual practice of selecting what is significant at level `alpha`, for
        comparison with a fitted rule. K is the cost.
        """
        return units.cost + self.sign * self._margin(units, alpha)

    def confidence_bound(self, units: Units, alpha: float) -> Floats:
        """Each true mean's one-sided confidence bound, at level 1 - `alpha`.

        It is the estimate less a critical number of standard errors, or plus them when selecting
        below. A unit is significant where this bound passes its cost.
        """
        return units.y - self.sign * self._margin(units, alpha)

    def log_likelihood(self, y: Floats, scale: Floats, mean: Floats) -> Floats:
        """The log density of N(`mean`, `scale`^2) at `y`, broadcast over the arguments."""
        gap = (y - mean) * (np.sqrt(0.5) / scale)
        return -np.log(scale * np.sqrt(2 * np.pi)) - gap * gap

    def true_summand(self, units: Units, mean: Floats) -> Summand:
        """The true expected payoff (mu - K) Phi((mu - delta) / sigma), for simulations."""
        return Summand.single(NORMAL, mean, 1 / units.scale, mean - units.cost, np.zeros(len(mean)))

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        return rng.normal(mean, scale)


@dataclass(frozen=True)
class _Misstated(Gaussian):
    """Normal estimates whose assumptions fail, for `simulate` to draw from.

    The noise is Student's t with `tails` degrees of freedom, and the reported standard errors are
    estimated on `se_df`. None leaves that assumption true.
    """

    tails: float | None = None
    se_df: Floats | float | None = None

    def draw(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        """Simulated estimates, whose noise is `scale` times a Student's t if there are `tails`."""
        if self.tails is None:
            return super().draw(rng, mean, scale)
        return mean + scale * rng.standard_t(self.tails, len(mean))

    def reported(self, rng: np.random.Generator, scale: Floats) -> Floats:
        """The standard errors that the analyst sees: sigma sqrt(chi2(df) / df), given `se_df`."""
        df = self.se_df
        return scale if df is None else scale * np.sqrt(rng.chisquare(df, len(scale)) / df)

    def true_summand(self, units: Units, mean: Floats) -> Summand:
        """The true expected payoff (mu - K) P(Y > delta) under Student's noise.

        Student's t is a normal divided by sqrt(chi2 / df). So the normal payoff is averaged over
        evenly spaced quantiles of that divisor.
        """
        normal = super().true_summand(units, mean)
        if self.tails is None:
            return normal
        squares = special.chdtri(self.tails, (np.arange(_MIXED) + 0.5) / _MIXED) / self.tails
        return reduce(Summand.plus, map(normal.sharpened, np.sqrt(squares))).times(1 / _MIXED)

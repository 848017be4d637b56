"""The parametric CLOSE-GAUSS prior (3.5, 3.6), with covariates."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from assuremodels.data import Floats, Labels, Units
from assuremodels.families import Family
from assuremodels.priors.base import linear_text
from assuremodels.priors.close import ScaledPrior
from assuremodels.priors.newton import Local, minimise
from assuremodels.priors.normal import CRITERIA, ESTIMATORS, Criterion, NormalPrior
from assuremodels.priors.weighted import LeastSquares, WeightedRows, all_equal, solve, sums

EXPONENTS = (-2.0, 4.0)  # so that the threshold's power of sigma, 2 - exponent, has the same range
_SCAN_EXPONENTS = np.linspace(*EXPONENTS, 13)
_SCAN_LEVELS = 24  # variances scanned for each exponent, about a factor of two apart on usual data
_SCAN_BINS = 24  # groups of similar standard errors that stand for the units in the scan
_MAX_SCANS = 4  # the second scan nearly always confirms the first
_FAINT = 6.0  # scans start this far below every log sigma^2: the variance barely matters there
_NEGLIGIBLE = 20.0  # and this far below, it is zero
_IN_SPAN = 1e-7  # sigma is among the covariates if they leave less than this share of it


@dataclass(frozen=True, eq=False)
class ParametricClosePrior(ScaledPrior):
    """mu ~ N(x'coef + slope sigma, exp(log_variance + exponent log sigma))."""

    slope: float
    log_variance: float
    exponent: float
    estimator: str

    name = "parametric"
    presets: ClassVar = {"sure": {"criterion": "sure"}, "stable": {"rough": True}}

    @classmethod
    def fit(
        cls,
        family: Family,
        units: Units,
        weights: Floats | None,
        criterion: str = "ml",
        rough: bool = False,
    ) -> Self:
        """Fit the prior by maximum likelihood ("ml") or by Stein's risk estimate ("sure")."""
        if not isinstance(criterion, str) or criterion not in CRITERIA:
            raise ValueError(f"criterion={criterion!r} is unknown. Use one of {list(CRITERIA)}.")
        sample = WeightedRows.of(units, weights)
        if all_equal(sample.scale):
            normal = NormalPrior.fit(family, units, weights, criterion)
            log_variance = float(np.log(normal.tau2)) if normal.tau2 else -np.inf
            return cls(family, normal.coef, 0.0, log_variance, 0.0, criterion)

        unexplained = np.linalg.norm(sample.regress(sample.scale).residuals)
        sloped = unexplained > _IN_SPAN * np.linalg.norm(sample.scale)
        if sloped:
            wider = replace(units, x=np.column_stack([units.x, units.scale]))
            sample = WeightedRows.of(wider, weights)
        profile = _Profile(sample, CRITERIA[criterion])
        (level, exponent), fit = profile.minimum(rough)
        coef = sample.coef(fit.solution * np.exp(profile.centre), sample.average(sample.y))
        coef, slope = (coef[:-1], float(coef[-1])) if sloped else (coef, 0.0)
        log_variance = float(level + (2 - exponent) * profile.centre)
        return cls(family, coef, slope, log_variance, float(exponent), criterion)

    def mean(self, units: Units) -> Floats:
        """Each unit's prior mean, x'coef + slope x sigma."""
        return np.dot(units.x, self.coef) + self.slope * units.scale

    def variance(self, units: Units) -> Floats:
        """Each unit's prior variance, exp(log_variance) x sigma^exponent."""
        return np.exp(self.log_variance + self.exponent * np.log(units.scale))

    def describe(self, labels: Labels) -> str:
        """A sentence for the summary: the mean and variance as formulas, and their estimator."""
        mean = linear_text(np.append(self.coef, self.slope), [*labels.covariates, labels.scale])
        variance = f"{np.exp(self.log_variance):.4g} * {labels.scale}^{self.exponent:.4g}"
        return (
            f"Normal prior with mean {mean} and variance "
            f"{variance if np.isfinite(self.log_variance) else 0}, by {ESTIMATORS[self.estimator]}."
        )


class _Profile:
    """A criterion for the prior variance exp(level + exponent x `logs`), at the best prior mean.

    `logs` is log sigma less its average, and all variances are in units of the typical sigma^2. A
    *point* is a pair (level, exponent).
    """

    def __init__(self, sample: WeightedRows, criterion: Criterion) -> None:
        """Rescale the sample by its typical sigma, and bin the units by sigma for the scans.

        This prepares the search for the prior variance, as a power of sigma, that minimises
        `criterion`. The *scans* are coarse grid searches, which use the bins in place of the units
        for speed.
        """
        logs = np.log(sample.scale)
        self.centre = sample.average(logs)
        self.sample, self.criterion, self.logs = sample, criterion, logs - self.centre
        self.y, self.noise = sample.y / np.exp(self.centre), np.exp(2 * self.logs)
        self.ends = np.array([self.logs.min(), self.logs.max()])
        self.design = np.stack([np.ones(len(logs)), self.logs])
        self.bins = np.rint((self.logs - self.ends[0]) / np.ptp(self.ends) * _SCAN_BINS).astype(int)

    def variance(self, point: Floats) -> Floats:
        """Each unit's prior variance at the `point` (level, exponent).

        The variance is exp(level + exponent x log sigma), with sigma measured against its typical
        value. The search tries such points to fit the parametric CLOSE prior.
        """
        return np.exp(point[0] + point[1] * self.logs)

    def fit(self, variance: Floats | float) -> tuple[float, LeastSquares]:
        """The least loss at these prior variances, and the regression for the mean there.

        The prior mean is thus profiled out, so that the search is over the variance alone. The loss
        is the deviance or Stein's risk estimate.
        """
        total = self.noise + variance
        fit = self.sample.regress(self.y, self.criterion.precision(self.noise, total))
        loss = self.criterion.loss(self.noise, total, fit.residuals**2)
        return float(self.sample.weights @ loss), fit

    def local(self, point: Floats) -> Local:
        """The loss at the `point` (level, exponent), with its gradient and Hessian.

        Newton's method needs these to fit the prior variance, exp(level + exponent x log sigma).
        The Hessian allows for the mean's being refitted as the point moves.
        """
        variance, order = self.variance(point), self.criterion.order
        (loss, fit), total = self.fit(variance), self.noise + variance
        pull = self.sample.weights * self.criterion.precision(self.noise, total) * variance
        share, ratio = variance / total, fit.residuals**2 / total
        first = pull * (1 - ratio)
        second = first + pull * share * ((order + 1) * ratio - order)
        cross = self.sample.basis @ (self.design * (pull * fit.residuals / total)).T
        hessian = (self.design * second) @ self.design.T
        hessian -= 2 * order * cross.T @ solve(fit.gram, cross)
        return Local(loss, self.design @ first, hessian, abs(loss) + self.sample.total)

    def least_levels(self, margin: float) -> Floats:
        """For each scanned exponent, the level below which every prior variance is negligible.

        The prior variance is exp(level + exponent x log sigma), and these levels bound the search
        for it from below. There, each unit's log prior variance is at least `margin` below its log
        sigma^2.
        """
        return np.outer(2 - _SCAN_EXPONENTS, self.ends).min(axis=1) - margin

    def scan(self, residuals: Floats, rival: Floats | None) -> Floats | None:
        """The best (level, exponent) on a grid, or None if the point `rival` is as good.

        This finds a start for Newton's method on the prior variance, exp(level + exponent x log
        sigma), since the loss can have several minima. For speed the `residuals` are held fixed,
        and the units are binned by their standard errors.
        """
        weights = self.sample.weights
        mass = sums(self.bins, weights)
        logs, ratios = (
            sums(self.bins, weights * values)[mass > 0] / mass[mass > 0]
            for values in (self.logs, residuals**2 / self.noise)
        )
        noise = np.exp(2 * logs)
        top = np.max(np.log1p(ratios) + np.outer(2 - _SCAN_EXPONENTS, logs), axis=1)
        levels = np.linspace(self.least_levels(_FAINT), top, _SCAN_LEVELS)
        points = np.column_stack([levels.ravel(), np.tile(_SCAN_EXPONENTS, _SCAN_LEVELS)])
        points = points if rival is None else np.vstack([rival, points])
        total = noise + np.exp(points[:, :1] + points[:, 1:] * logs)
        best = np.argmin(self.criterion.loss(noise, total, ratios * noise) @ mass[mass > 0])
        return None if rival is not None and best == 0 else points[best]

    def minimum(self, rough: bool) -> tuple[Floats, LeastSquares]:
        """The (level, exponent) of least loss, and the regression for the mean there.

        This fits the parametric CLOSE prior, whose variance is exp(level + exponent x log sigma).
        The loss can have several minima, so scans of a grid alternate with Newton's method. If a
        prior of no variance is as good, the level is minus infinity.
        """
        lower = np.array([self.least_levels(_NEGLIGIBLE).min(), EXPONENTS[0]])
        upper = np.array([np.inf, EXPONENTS[1]])
        point, loss, fit = None, np.inf, self.fit(1.0)[1]
        for _ in range(_MAX_SCANS):
            if (start := self.scan(fit.residuals, point)) is None:
                break
            found = minimise(self.local, start, lower, upper, rough)
            found_loss, found_fit = self.fit(self.variance(found))
            if found_loss >= loss:
                break
            point, loss, fit = found, found_loss, found_fit
        assert point is not None
        zero_loss, zero_fit = self.fit(0.0)
        if zero_loss <= loss + np.exp(-_NEGLIGIBLE) * self.sample.total:
            return np.array([-np.inf, 0.0]), zero_fit
        return point, fit

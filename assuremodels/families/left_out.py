"""Welfare for estimates whose rows are at hand, without assuming a distribution for the noise.

A selected unit is credited with its posterior mean under a normal working prior. The error in that
credit is then measured by leaving out one *piece* of the unit at a time, a row or a block of rows,
and scoring the piece against the prediction and the decision made without it. "Welfare from rows"
in docs/mathematics.md has the formulas.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.data import Dispersion, Floats, Labels, Units, stacked
from assuremodels.families.dispersion import working_table
from assuremodels.families.gaussian import Gaussian, default_bandwidth
from assuremodels.families.kernels import NORMAL, STEP
from assuremodels.families.quasi import FREE, Quasi, working_columns
from assuremodels.families.summand import Summand

_AS_SINC = np.sqrt(np.pi) / 2  # a normal kernel this many times as wide as sinc is equally noisy
# A search widens the default bandwidth by this, so that its scan takes no more points than (2.5)'s.
_SEARCHED = 1.7
# The widest kernel, in standard errors. Its variance is taken out of the estimate's, so it must be
# less than 1.
_WIDEST = 0.9
_LEVERAGE = 0.5  # a unit with more leverage is predicted by the others' mean, not by regression
_SPAN = 1e-10  # singular values below this share of the largest add nothing to a regression


def working_moments(
    y: Floats, variance: Floats, pooled: Floats, x: Floats | None = None
) -> tuple[Floats, float]:
    """The mean for each unit, and the common variance, of a normal working prior.

    The *working prior* is a rough one that is used only to make the estimate of welfare from rows
    less noisy. A unit's mean is predicted from the other units alone, so that it is free of the
    unit's noise: by their weighted mean or, given columns `x`, by a leave-one-out regression. The
    variance is by moments: the mean squared residual less the noise's `variance`. The weights come
    from the `pooled` variances, which do not move with the estimates.
    """
    weight = 1 / (pooled + np.median(pooled))
    mean = (weight @ y - weight * y) / (weight.sum() - weight)
    if x is not None and (x := x[:, np.ptp(x, axis=0) > 0]).size:
        root = np.sqrt(weight)
        columns = np.column_stack([root, (x - x.mean(axis=0)) / np.ptp(x, axis=0) * root[:, None]])
        basis, singular, _ = np.linalg.svd(columns, full_matrices=False)
        basis = basis[:, singular > _SPAN * singular[0]]
        leverage, residual = (basis**2).sum(axis=1), y - basis @ ((y * root) @ basis) / root
        fitted = y - residual / (1 - np.minimum(leverage, _LEVERAGE))
        mean = np.where(leverage < _LEVERAGE, fitted, mean)
    return mean, max(float(np.average((y - mean) ** 2 - variance, weights=weight**2)), 0.0)


@dataclass(frozen=True)
class LeftOut(Gaussian):
    """Estimates from rows, whose welfare is estimated by leaving out each piece of a unit.

    Each view after the first (see `Family.views`) is the unit without one piece.
    `data.noise.RowNoise` holds what is needed of the pieces.
    """

    paper_band = False

    def prepared(self, units: Units) -> Units:
        """The units, with a normal working prior and a quasi-likelihood fitted to all of them.

        The *working prior* is a rough one that gives the estimate of welfare a first prediction of
        each true mean. The quasi-likelihood says how an estimate's variance depends on its mean,
        which `auto` needs for skewed or discrete rows.
        """
        rows, y = units.rows, self.unbiased(units)
        x = np.column_stack([units.x, units.cost, np.log(rows.pooled)])
        centre, spread = working_moments(y, rows.variance, rows.pooled, x)
        rows = replace(rows, centre=centre, spread=spread, quasi=tuple(Quasi.of(y, units)))
        return self.like(units := units.with_noise(rows=rows), units)

    def like(self, units: Units, fitted: Units) -> Units:
        """The `units`, with the quasi-likelihood's standard errors for each of them.

        This prepares new units for a rule that was already fitted. The quasi-likelihood says how an
        estimate's variance depends on its true mean. The variance function and the variance of the
        true means are those of the `fitted` units.
        """
        if units.noise.rows is None:  # a table, without its rows
            return units
        table = working_table(
            Quasi(*fitted.rows.quasi), self.unbiased(units), units, fitted.rows.spread
        )
        return units.with_noise(dispersion=table)

    def unbiased(self, units: Units) -> Floats:
        """The estimates made linear in their rows, and so unbiased. Only a logit's change.

        The estimate of welfare leaves rows out, which needs that linearity. The *gap* that is added
        is the difference between the linear form and the stated estimate.
        """
        return units.y + units.rows.gap[:, 0]

    def free_scale(self, units: Units) -> Floats:
        """The quasi-likelihood's standard errors that do not move with the estimates' noise.

        With skewed rows a unit's own standard error rises with its estimate, so a prior may depend
        only on these.
        """
        return working_columns(units)[FREE]

    def contradiction(self, units: Units, labels: Labels, check_noise: bool) -> str | None:
        """None: standard errors that were measured from the rows need no test against the data."""
        return None

    def describe(self, units: Units, labels: Labels) -> str:
        """The summary's sentence on the noise, which needs no assumed distribution."""
        return "Measured from each unit's rows, whose distribution may be any."

    def notes(self, units: Units) -> Iterable[str]:
        """The summary's notes on what had to be assumed when the rows' noise was measured."""
        return units.rows.notes

    def views(self, units: Units) -> Units:
        """The units, then a copy for each left-out piece, with the standard error without it.

        A *piece* is one row or block of a unit's data. Welfare is estimated by scoring each piece
        against the decision made without it, so the rule needs a threshold for every such copy, or
        *view*. Each copy also gets its own row of the quasi-likelihood's table, for `auto`'s
        thresholds.
        """
        views, dispersion = stacked(units, units.rows.seen), units.noise.dispersion
        assert dispersion is not None
        working = dispersion.working.transpose(1, 0, 2).reshape(len(views), 1, -1)
        return views.with_noise(dispersion=Dispersion(working))

    def shared_variance(
        self, units: Units, amounts: Floats, curses: Floats, errors: Floats
    ) -> float:
        """What two errors that all units share add to the variance of estimated welfare.

        One is in the controls' coefficients, which moves the estimates that `amounts` weights. The
        other is in the pooled variances, to which part of the corrections in `curses` is
        proportional. A unit's rows move both the pool and its own term, whose error is in `errors`,
        so that covariance is counted too.

        The standard error of welfare needs this, since it otherwise takes units as independent.
        `curses` are the units' corrections for the winner's curse, the amount by which a selected
        estimate overstates its mean.
        """
        noise, overlap = units.rows, units.rows.overlap
        pooled = (
            noise.pool_influence * (curses @ (overlap / units.scale**2)) / (overlap.sum() or np.inf)
        )
        controls = 0.0 if noise.loadings is None else np.sum((amounts @ noise.loadings) ** 2)
        return float(controls) + max(float(pooled @ (pooled - 2 * errors)), 0.0)

    def summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The leave-one-out summand for a search: a normal kernel smooths every decision.

        A *summand* is a unit's term in estimated welfare as a function of its threshold, found here
        by scoring each of its rows against the decision made without it. Smoothing gives the search
        derivatives.
        """
        width = _width(bandwidth or _SEARCHED * default_bandwidth(len(units)))
        return Summand.single(NORMAL, *_terms(units, width))

    def smooth_summand(self, units: Units, bandwidth: Floats | float) -> Summand:
        """The leave-one-out summand for a threshold with added normal noise.

        A *summand* is a unit's term in estimated welfare, found here by scoring each of its rows
        against the decision made without it. This is the counterpart of the coupled bootstrap. That
        noise has a standard deviation of `bandwidth` standard errors.
        """
        return Summand.single(NORMAL, *_terms(units, bandwidth, blurred=True))

    def scoring_summand(self, units: Units, bandwidth: float | None = None) -> Summand:
        """The leave-one-out summand for `welfare_insample`, with the unit's own decision exact.

        A *summand* is a unit's term in estimated welfare, found here by scoring each *piece* (a row
        or block) against the decision made without it. Only the decisions without a piece are
        smoothed. That matters if estimates lie on a lattice, as means of a few binary outcomes do.
        """
        width = _width(bandwidth or default_bandwidth(len(units)))
        location, sharpness, rise, bump = _terms(units, width)
        just_under = np.nextafter(units.y, -np.inf)  # a step is 1 at its location, but Y > delta
        own = Summand.single(STEP, just_under, sharpness[0], rise[0], np.zeros(len(units)))
        # That frees the first view's smooth term to carry the unit's influence on the pooled
        # variances in other units' Stein terms, as a kernel centred on its posterior mean.
        centre, spread = units.rows.centre, units.rows.spread
        reliability = spread / (spread + units.scale**2)
        location[0] = centre + reliability * (units.y - centre)
        sharpness[0] = 1 / (units.scale * np.sqrt(1 + reliability))
        rise[0], bump[0] = 0.0, -units.rows.pool_influence * sharpness[0]
        return Summand.single(NORMAL, location, sharpness, rise, bump).plus(own)


def _width(bandwidth: float) -> float:
    """The width of the normal kernel, in standard errors, that matches a sinc `bandwidth`.

    To match is to give an equally noisy estimate of welfare, so that the paper's bandwidths carry
    over to estimates from rows. The width is capped below one standard error.
    """
    return min(_AS_SINC * bandwidth, _WIDEST)


def _terms(units: Units, bandwidth: Floats | float, blurred: bool = False) -> tuple[Floats, ...]:
    """The coefficients of each unit's term in estimated welfare, leaving out its rows in turn.

    The term is a sum of rise F(u) + bump F'(u), at u = sharpness (location - threshold), where F is
    a normal kernel `bandwidth` standard errors wide. This returns the location, sharpness, rise and
    bump, each as views by units. A *view* is the whole unit, or the unit without one *piece* (a row
    or a block).

    A view without piece j carries e_j, the piece's weighted error about the posterior mean from the
    other pieces. The first view, the whole unit, carries Y - K less the sum of the e_j. The bumps
    are Stein's corrections for noise that leaving out does not remove.

    The terms estimate the payoff of the threshold itself or, if `blurred`, of a threshold to which
    the kernel's noise is added.
    """
    noise, none = units.rows, np.zeros(len(units))
    gap = noise.gap[:, 0]
    centre, spread, y = noise.centre, noise.spread, units.y + gap
    shift, share, lift = (np.vstack([none, v.T]) for v in (noise.shift, noise.share, noise.lift))
    scale, loss = np.vstack([units.scale, noise.seen.T]), np.zeros_like(shift)
    loss[1:], shift[0] = noise.loss, gap

    # Each view's estimate is drawn toward the centre until, with the kernel's blur, it varies as
    # the unit's own estimate does.
    width, total = bandwidth * scale, spread + scale**2
    without, apart = total + loss * scale**2, y - shift - centre
    kept = np.sqrt((total - (not blurred) * width**2) / without)

    # A piece's error of prediction is scaled from the estimate without it to the whole one.
    gain = without / total / (1 + loss)
    rise = gain * (lift + share * (y - centre - spread / without * apart))
    rise[0] = y - units.cost - rise[1:].sum(axis=0)
    bump = gain * kept * share * (spread / without * noise.shift_covariance - noise.overlap)
    bump[0] = (1 - kept[0]) * spread
    return centre + kept * apart, 1 / width, rise, bump / width

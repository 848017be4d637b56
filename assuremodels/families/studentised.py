"""Normal estimates whose standard errors were themselves estimated: `df=`.

With s^2 ~ sigma^2 chi2(df) / df, E sigma^2 g(s^2) = E s^2 g(s^2 B) for B ~ Beta(df / 2, 1) and any
g. So the second term of (2.5) is unbiased if the rule is evaluated at the thinned s sqrt(B).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from assuremodels.data import Fault, Floats, Labels, Thinning, Units, each_distinct, stacked
from assuremodels.data.moderation import variance_prior
from assuremodels.families.gaussian import Gaussian
from assuremodels.families.summand import Summand
from assuremodels.families.variances import VarianceMixture

# Each of these that the typical df is under adds a node. The quadrature's error then stays near
# 1% of the oracle's welfare from 2 degrees of freedom up, even for a t test's threshold.
_NODES_BELOW = (3.9, 12.0, np.inf)
_AS_KNOWN = 1e6  # degrees of freedom are capped here, where a standard error is as good as known
_OVERSTATED = 0.01  # the checks lower each standard error to its one-sided 99% confidence bound


def thinning(df: Floats) -> tuple[Floats, Floats]:
    """A quadrature for B ~ Beta(df / 2, 1): Gauss-Radau nodes and weights, units by nodes.

    With an estimated variance s^2, the estimate of welfare is unbiased if its correction is
    averaged over rules evaluated at the *thinned* variance s^2 B. This gives the values of B for
    that average, and their weights.

    The fixed node at B = 1 is left out, and has the remaining weight. The nodes are found for B's
    cube root, in which thresholds are far nearer to polynomials, as the eigenvalues of a Jacobi
    matrix (Golub and Welsch).
    """
    count = int(np.sum(np.mean(df**-2.0) ** -0.5 < np.array(_NODES_BELOW)))
    codes, distinct = pd.factorize(df)
    # The free nodes are Gauss's for the density of that root, Beta(a, 1), times 1 less the root.
    a, k = 1.5 * distinct[:, None], np.arange(count)
    n = 2 * k + a
    jacobi = np.zeros((len(a), count, count))
    jacobi[:, k, k] = (1 + (a - 2) / n * a / (n + 2)) / 2
    k, n = k[1:], n[:, 1:]
    jacobi[:, k, k - 1] = np.sqrt(k * (k + 1) * (k + a - 1) / (n - 1) * (k + a) / (n + 1)) / n
    roots, vectors = np.linalg.eigh(jacobi)
    return (roots**3)[codes], (vectors[:, 0] ** 2 / ((a + 1) * (1 - roots)))[codes]


def _df(units: Units) -> Floats:
    """The degrees of freedom of each standard error, which this family's units always have."""
    assert units.noise.df is not None
    return units.noise.df


def _nodes(units: Units) -> Thinning:
    """The quadrature that `Studentised.prepared` left with the units.

    It holds a few reduced values of each standard error, with weights. The estimate of welfare
    averages over them to stay unbiased when standard errors are estimated.
    """
    assert units.noise.thinning is not None
    return units.noise.thinning


@dataclass(frozen=True)
class Studentised(Gaussian):
    """Normal estimates whose standard errors s are estimated, with known degrees of freedom.

    Rules and priors see the moderated standard error E[sigma | s], and welfare uses s itself.
    """

    paper_band = False

    def faults(self, units: Units, ranked: bool) -> Iterator[Fault]:
        """Standard errors that are not positive, and degrees of freedom under 1.

        A *fault* marks the rows that break one requirement of the family, with the words for the
        error that refuses them.
        """
        yield from super().faults(units, ranked)
        remedy = (
            "df= is the degrees of freedom behind each standard error, such as the observations "
            "less one. For units with a single observation, start from the rows with am.estimates."
        )
        yield Fault("df", _df(units) < 1, "is under 1", remedy)

    def prepared(self, units: Units) -> Units:
        """The units with moderated standard errors, and with what their estimate of welfare needs.

        Estimated standard errors are noisy, so a distribution of the true variances is fitted to
        all units, and rules read the *moderated* E[sigma

        s] in place of each stated s. An unbiased estimate of welfare also evaluates the rule at a
        few reduced (*thinned*) values of s, which are moderated and kept here too.
        """
        stated, df = units.stated, np.minimum(_df(units), _AS_KNOWN)
        mixture, (nodes, weights) = VarianceMixture.of(stated, df), thinning(df)
        seen = np.ascontiguousarray(stated * np.sqrt(nodes.T))
        scales = mixture(np.vstack([stated, seen]), df)
        found = Thinning(seen.T, scales[1:].T, weights, tuple(mixture))
        return replace(units.with_noise(stated=stated, thinning=found), scale=scales[0])

    def like(self, units: Units, fitted: Units) -> Units:
        """New units, with standard errors moderated by the prior from the `fitted` units.

        To *moderate* an estimated standard error s is to replace it by E[sigma | s]. A fitted rule
        must read the same kind of standard error from new units as it was fitted on.
        """
        df = np.minimum(_df(units), _AS_KNOWN)
        scale = VarianceMixture(*_nodes(fitted).mixture)(units.scale, df)
        return replace(units.with_noise(stated=units.scale), scale=scale)

    def describe(self, units: Units, labels: Labels) -> str:
        """The summary's sentence on the degrees of freedom and the moderated standard errors."""
        df = " to ".join(dict.fromkeys(f"{f(_df(units)):,.4g}" for f in (np.min, np.max)))
        return (
            f"Normal, with standard errors on {df} degrees of freedom. In the rule, "
            f"{labels.scale} is moderated: drawn toward the other units'."
        )

    def blur(self, units: Units) -> Floats:
        """The posterior standard deviation of each unit's log sigma.

        Posteriors of the true means use it to allow for the standard errors' being estimated. Under
        limma's inverse gamma prior with d0 degrees of freedom, log sigma^2 has the posterior
        variance trigamma((d0 + df) / 2).
        """
        df, trend = _df(units), VarianceMixture(*_nodes(units).mixture).slope
        prior_df, _ = variance_prior(units.stated**2, df, (1 + np.minimum(df, _AS_KNOWN)) ** trend)
        return np.sqrt(each_distinct(lambda d: special.polygamma(1, d / 2), prior_df + df)) / 2

    def views(self, units: Units) -> Units:
        """The units, then copies with reduced standard errors, which all need thresholds.

        With an estimated standard error s, an unbiased estimate of welfare averages over the rule
        at s sqrt(B), for B ~ Beta(df / 2, 1). Each copy, or *view*, is one point of the quadrature
        for B, shrunk towards the other units' standard errors as s itself is.
        """
        return stacked(units, _nodes(units).scales)

    def _least_noise(self, units: Units) -> Floats:
        """A lower confidence bound for each true standard error, which the checks hold units to.

        An estimated standard error can be too large by chance, which must not get valid data
        refused.
        """
        inflation = each_distinct(lambda df: special.chdtri(df, _OVERSTATED) / df, _df(units))
        return units.stated / np.sqrt(inflation)

    def _stein(self, kind: int, units: Units, bandwidth: Floats | float) -> Summand:
        """The summand (Y - K) F(u) - s^2 E_B[F'(u_B) / (h m_B)], for an estimated variance s^2.

        m_B is the moderated value of the thinned standard error s sqrt(B), with B ~ Beta(df / 2,
        1), and u_B is u at that standard error. Averaging over B makes s^2 an unbiased stand-in for
        sigma^2 in Stein's identity (2.8). Each node of the quadrature for B is one view.

        A *summand* is a unit's term in estimated welfare, and a *view* is a copy of the unit at
        another standard error. F is the smoothed indicator that `kind` names, h the `bandwidth`,
        and u = (Y - threshold) / (h m). The *moderated* standard error m is E[sigma | s].
        """
        weights = _nodes(units).weights.T
        weights = np.vstack([1 - weights.sum(axis=0), weights])
        sharpness = 1 / (np.vstack([units.scale, _nodes(units).scales.T]) * bandwidth)
        rise = np.zeros(sharpness.shape)
        rise[0] = units.y - units.cost
        bump = sharpness * weights * -(units.stated**2)
        return Summand.single(kind, np.tile(units.y, len(rise)), sharpness, rise, bump)

    def _margin(self, units: Units, alpha: float) -> Floats:
        """How far beyond its cost an estimate must be for a one-sided t test at level `alpha`."""
        critical = each_distinct(lambda df: -special.stdtrit(df, alpha), _df(units))
        return critical * units.stated

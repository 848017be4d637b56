"""The gamma, beta and Robbins priors against SciPy's distributions and published figures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import PRIORS
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from assuremodels._tools.rising import rising_rows
from assuremodels.data.units import Units
from assuremodels.errors import DataError
from assuremodels.families import get_family

both = pytest.mark.parametrize("name", ["poisson", "binomial"])


def fit(name, units, prior=None, weights=None):
    family = get_family(name)
    return PRIORS[name, "shrink", prior or family.conjugate](family, units, weights)


def marginal(name, t, mean, strength):
    if name == "poisson":
        return stats.nbinom(strength * mean, strength / (strength + t))
    return stats.betabinom(t.astype(int), strength * mean, strength * (1 - mean))


def simulate(name, n=400, size=30, strength=25.0):
    rng = np.random.default_rng(0)
    t, x = np.ceil(size * rng.lognormal(0, 0.7, n)), np.column_stack([np.ones(n), rng.random(n)])
    y = marginal(name, t, x @ [0.1, 0.2], strength).rvs(random_state=rng)
    return Units.of(y.astype(float), t, 0.2, x)


def test_log_rising_keeps_its_digits():
    shape, count = np.array([1e-9, 0.5, 3, 11.5, 50, 2]), np.array([4, 0, 0.4, 7.3, 1e6, 30.5])
    functions = special.gammaln, special.digamma, lambda a: special.polygamma(1, a)
    expected = [function(shape + count) - function(shape) for function in functions]
    assert_allclose(rising_rows(shape, count), expected, rtol=1e-11)
    factors = 1e14 + np.arange(3)
    exact = [np.log(factors).sum(), np.sum(1 / factors), -np.sum(factors**-2)]
    assert_allclose(rising_rows(np.array([1e14]), np.array([3.0]))[:, 0], exact, rtol=1e-13)


@both
@pytest.mark.parametrize("size", [30, 1e7])
def test_maximises_the_marginal_likelihood(name, size):
    units = simulate(name, size=size)

    def deviance(p):
        return -marginal(name, units.scale, units.x @ p[:2], p[2]).logpmf(units.y).sum()

    options = {"xatol": 1e-5, "fatol": 1e-5}
    brute = optimize.minimize(deviance, [0.1, 0.2, 25], method="Nelder-Mead", options=options)
    prior = fit(name, units)
    assert_allclose([*prior.coef, prior.strength], brute.x, rtol=2e-3)
    assert -prior.log_marginal(units).sum() == pytest.approx(brute.fun, abs=1e-4)


@both
def test_posterior_and_marginal_moments(name):
    units = simulate(name)
    prior = fit(name, units)
    shape, strength = prior.strength * prior.mean(units) + units.y, prior.strength + units.scale
    gamma, beta = stats.gamma(shape, scale=1 / strength), stats.beta(shape, strength - shape)
    posterior = gamma if name == "poisson" else beta
    assert_allclose(prior.posterior_mean(units), posterior.mean())
    assert_allclose(prior.posterior_sd(units), posterior.std())
    expected = marginal(name, units.scale, prior.mean(units), prior.strength).std()
    assert_allclose(prior.marginal_sd(units), expected)
    in_class = units.cost * units.scale + prior.strength * (units.cost - units.x @ prior.coef)
    assert_allclose(prior.thresholds(units), in_class)


@both
def test_without_overdispersion_everyone_gets_the_pooled_rate(name):
    units = Units.of(np.tile([9.0, 10, 11], 50), np.full(150, 100.0), 0.09)
    prior = fit(name, units)
    assert_allclose(prior.posterior_mean(units), 0.1, rtol=1e-4)
    assert np.isfinite(prior.thresholds(units)).all()


@both
def test_a_category_without_events_leaves_the_rest_alone(name):
    units = simulate(name)
    empty = np.arange(len(units)) < 40
    x = np.column_stack([empty, ~empty]).astype(float)
    units = replace(units, y=np.where(empty, 0, units.y), x=x)
    prior, rest = fit(name, units), fit(name, Units.of(units.y[40:], units.scale[40:]))
    assert 0 < prior.posterior_mean(units)[:40].max() < 1e-5
    assert_allclose([prior.coef[1], prior.strength], [rest.coef[0], rest.strength], rtol=0.01)
    assert abs(prior.coef[0]) < 0.1


def test_single_trials_say_nothing_about_a_unit():
    units = Units.of(1.0 * (np.arange(100) < 30), np.ones(100))
    assert_allclose(fit("binomial", units).posterior_mean(units), 0.3, rtol=1e-4)


def test_robbins_on_the_insurance_claims(public_data):
    table = public_data("insurance_claims")
    units = Units.of(table.z.to_numpy(float), np.ones(len(table)))
    prior = fit("poisson", units, "robbins", table["count"].to_numpy(float))
    assert_allclose(prior.posterior_mean(units)[:3], [0.168, 0.363, 0.527], atol=5e-4)


def test_robbins_takes_any_count():
    units = Units.of(np.array([0.0, 0, 0, 0, 1, 1, 2, 9, 40]), np.full(9, 2.0))
    prior = fit("poisson", units, "robbins", np.append(np.ones(8), 0))
    probes = Units.of(np.array([-1.0, 0, 1, 2, 9, 40]), np.full(6, 2.0))
    means = prior.posterior_mean(probes)
    assert_allclose(means[:5], [0, 2 / 4 / 2, 2 * 1 / 2 / 2, 0, 0])
    assert 5 < means[5] < 20
    assert np.isfinite(prior.posterior_sd(probes)).all()
    assert np.isnan(prior.thresholds(probes)).all() and not prior.monotone


def test_robbins_says_what_it_needs():
    units = simulate("poisson")
    with pytest.raises(DataError, match="equal exposures"):
        fit("poisson", Units.of(units.y, units.scale), "robbins")
    with pytest.raises(DataError, match="no covariates"):
        fit("poisson", replace(units, scale=np.ones(400)), "robbins")
    with pytest.raises(DataError, match="equal exposures"):
        fit("poisson", Units.of(units.y, np.ones(400)), "robbins").posterior_mean(units)


def test_a_mean_that_lies_along_its_floor_still_converges():
    """Simulated rare events, none of them in a unit with few trials."""
    y, t, weights = np.loadtxt(Path(__file__).parents[1] / "rare_events.csv", delimiter=",").T
    units = Units.of(y, t, x=np.column_stack([np.ones(len(y)), np.log(t)]))
    prior = PRIORS["binomial", "shrink", "beta"](get_family("binomial"), units, weights)
    pooled = stats.binom.logpmf(y, t, weights @ y / (weights @ t))
    assert weights @ prior.log_marginal(units) > weights @ pooled + 1

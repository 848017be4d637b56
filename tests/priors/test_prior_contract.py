"""What every registered prior promises."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import PRIORS, labels_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from assuremodels.data.units import Units
from assuremodels.families import get_family
from assuremodels.storage.schema import decode, encode

N = 150
CASES = [(key, {}) for key in PRIORS if key[2] != "robbins"]
CASES += [(("gaussian", "shrink", "normal"), {"tau2": name}) for name in ("reml", "sure")]
CASES += [(("gaussian", "close", "parametric"), {"criterion": "sure"})]


class Case:
    def __init__(self, key, options):
        self.family, self.key, self.options = get_family(key[0]), key, options
        rng = np.random.default_rng(5)
        z, self.group = rng.normal(size=N), np.arange(N) % 3
        x = np.column_stack([np.ones(N), z, self.group == 1, self.group == 2])
        signal, scale = 0.4 * z + 0.2 * self.group + rng.normal(size=N), rng.lognormal(0, 0.4, N)
        if key[0] != "gaussian":
            signal, scale = special.expit(signal / 2 - 1), np.ceil(40 * scale)
        y = self.family.draw(rng, signal, scale)
        self.units = Units.of(y, scale, rng.uniform(0.2, 0.4, N), x)

    def fit(self, units=None, weights=None):
        units = self.units if units is None else units
        return PRIORS[self.key](self.family, units, weights, **self.options)

    def means(self, units=None, weights=None):
        return self.fit(units, weights).posterior_mean(self.units if units is None else units)


@pytest.fixture(params=CASES, ids=lambda case: "-".join([*case[0], *case[1].values()]))
def case(request):
    return Case(*request.param)


def test_whole_weights_are_repeated_rows(case):
    weights = np.random.default_rng(0).integers(0, 4, N)
    repeated = case.fit(case.units.take(np.repeat(np.arange(N), weights)))
    expected = repeated.posterior_mean(case.units)
    assert_allclose(case.means(weights=weights.astype(float)), expected, atol=1e-5)


def test_rows_of_weight_zero_and_welfare_weights_have_no_influence(case):
    weights = 2.0 * (np.arange(N) % 4 > 0)
    y = np.where(weights > 0, case.units.y, case.units.scale)
    other = case.fit(replace(case.units, y=y, weight=np.arange(N) + 1.0), weights)
    assert_array_equal(other.posterior_mean(case.units), case.means(weights=weights))


@pytest.mark.parametrize("missing_group", [0, 2, None])
def test_coding_of_covariates_does_not_matter(case, missing_group):
    weights = 1.0 * (case.group != missing_group)
    recoding = np.random.default_rng(1).normal(size=(4, 4)) * [1e-5, 1, 1e3, 1e6]
    if case.key[1] == "auto":  # which shrinks each covariate by itself
        recoding = np.abs(np.diag(np.diag(recoding)) + np.outer([1, 0, 0, 0], recoding[0]))
    recoded = case.means(replace(case.units, x=case.units.x @ recoding), weights)
    assert np.isfinite(recoded).all()
    assert_allclose(recoded, case.means(weights=weights), atol=1e-5)


def test_row_order_does_not_matter(case):
    order = np.random.default_rng(2).permutation(N)
    assert_allclose(case.means(case.units.take(order)), case.means()[order], atol=1e-5)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_of_measurement_do_not_matter(case, factor):
    units = case.units
    if case.family.name == "gaussian":
        moved = replace(units, y=(units.y + 50) * factor, scale=units.scale * factor)
        moved = moved.at_cost((units.cost + 50) * factor)
        assert_allclose(case.means(moved) / factor - 50, case.means(), atol=1e-5)
    elif case.family.name == "poisson":
        moved = replace(units, scale=units.scale / factor, cost=units.cost * factor)
        assert_allclose(case.means(moved) / factor, case.means(), atol=1e-5)


@pytest.mark.parametrize("columns", [slice(0), slice(1), slice(1, 2), slice(None)])
def test_thresholds_invert_the_posterior_mean_without_reading_y(case, columns):
    units = replace(case.units, x=case.units.x[:, columns])
    prior = case.fit(units)
    thresholds = prior.thresholds(replace(units, y=np.full(N, np.nan)))
    assert not np.isnan(thresholds).any()
    selected = case.family.exceeds(units.y, thresholds)
    assert_array_equal(selected, prior.posterior_mean(units) > units.cost)
    if case.family.name == "gaussian":
        finite = replace(units, y=thresholds).take(np.isfinite(thresholds))
        assert_allclose(prior.posterior_mean(finite), finite.cost, atol=1e-8)


def test_draws_are_calibrated_with_the_posterior(case):
    rng, prior = np.random.default_rng(3), case.fit()
    many = case.units.take(np.tile(np.arange(N), 200))
    mu = prior.distribution(many).rvs(random_state=rng)
    many = replace(many, y=case.family.draw(rng, mu, many.scale))
    errors, variance = prior.posterior_mean(many) - mu, np.mean(prior.posterior_sd(many) ** 2)
    assert abs(errors.mean()) < 0.03 * np.sqrt(variance)
    assert np.mean(errors**2) == pytest.approx(variance, rel=0.05)
    posterior, shares = prior.posterior(many), rng.random(len(many))
    assert_allclose(posterior.mean(), prior.posterior_mean(many))
    assert_allclose(posterior.std(), prior.posterior_sd(many))
    # The truth's place in its posterior is uniform, once an atom's share is spread over it.
    upper, lower = posterior.cdf(mu), posterior.cdf(mu - 1e-9)
    places = lower + shares * (upper - lower)
    assert_allclose(np.quantile(places, [0.05, 0.5, 0.95]), [0.05, 0.5, 0.95], atol=0.012)
    quantiles = posterior.ppf(shares)
    assert np.all(posterior.cdf(quantiles + 1e-9) >= shares - 1e-9)
    assert np.all(posterior.cdf(quantiles - 1e-9) <= shares + 1e-9)
    draws = posterior.rvs(random_state=rng)
    assert np.mean((draws - mu) ** 2) == pytest.approx(2 * variance, rel=0.05)


def test_saved_form_keeps_the_prior(case):
    prior = case.fit()
    restored = decode(encode(prior), case.family)
    assert_array_equal(restored.thresholds(case.units), prior.thresholds(case.units))
    labels = labels_for(["Intercept", "z", "a", "b"], "se")
    assert restored.describe(labels) == prior.describe(labels) != ""


@pytest.mark.parametrize("n", [2, 30])
@pytest.mark.parametrize("y", [0.0, 3.0])
def test_identical_units_keep_their_value(case, n, y):
    units = Units.of(np.full(n, y), np.full(n, 3.0), 0.5)
    expected = case.family.estimate(units)
    if case.fit(units).name == "auto" and expected[0] in case.family.mean_range:
        expected = np.abs(expected - 0.5 / (3 * n))  # half an event or failure, by Jeffreys's prior
    assert_allclose(case.means(units), expected, atol=0.01)

"""The normal priors against R's metafor, brute force and known truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import PRIORS
from numpy.testing import assert_allclose
from scipy import optimize, stats

from assuremodels.data.units import Units
from assuremodels.families import get_family

GAUSSIAN = get_family("gaussian")


def fit(units, term="shrink", prior="normal", **options):
    return PRIORS["gaussian", term, prior](GAUSSIAN, units, None, **options)


def simulate(n, seed=0):
    """Units whose prior has mean 1 + x / 2 + 0.8 sigma and variance 0.6 sigma^1.5."""
    rng = np.random.default_rng(seed)
    se, x = rng.lognormal(0, 0.5, n), np.column_stack([np.ones(n), rng.normal(size=n)])
    mean, variance = x @ [1, 0.5] + 0.8 * se, 0.6 * se**1.5
    return Units.of(rng.normal(mean, np.sqrt(variance + se**2)), se, 0.0, x), mean, variance


def deviance(units, mean, variance):
    return -stats.norm.logpdf(units.y, mean, np.sqrt(variance + units.scale**2)).sum()


def stein_risk(units, mean, variance):
    keep = variance / (variance + units.scale**2)
    estimate = mean + keep * (units.y - mean)
    return np.sum((estimate - units.y) ** 2 + units.scale**2 * (2 * keep - 1))


LOSSES = {"ml": deviance, "sure": stein_risk}


@pytest.mark.parametrize("estimator", ["fay-herriot", "reml", "ml"])
@pytest.mark.parametrize("name", ["milk", "commuting_zones"])
def test_matches_metafor(public_data, reference, name, estimator):
    data = public_data(name)
    if name == "milk":
        y, se, x = data.yi, data.SD, pd.get_dummies(data.MajorArea, drop_first=True)
    else:
        data = data.dropna(subset=["theta25", "se25", "stayer25"])
        y, se, x = data.theta25, data.se25, data.stayer25
    units = Units.of(y.to_numpy(), se.to_numpy(), 0.0, np.column_stack([np.ones(len(y)), x]))
    prior, expected = fit(units, tau2=estimator), reference["normal_prior"][name][estimator]
    assert prior.tau2 == pytest.approx(expected["tau2"], rel=1e-8)
    assert_allclose(prior.coef, list(expected["coef"].values()), rtol=1e-8)
    assert_allclose(prior.posterior_mean(units)[:5], expected["posterior_mean_first5"], rtol=1e-8)


def test_default_is_plain_moments_and_otherwise_fay_herriot():
    units = simulate(200)[0]
    plain = fit(Units.of(units.y, units.scale))
    assert plain.estimator == "moments"
    assert plain.tau2 == pytest.approx(units.y.var() - np.mean(units.scale**2))
    assert plain.coef == pytest.approx([units.y.mean()])

    noisy = Units.of(np.append(units.y, 0), np.append(units.scale, 1000))
    for data in (units, noisy):
        prior = fit(data)
        assert prior.estimator == "fay-herriot"
        squares = ((data.y - prior.mean(data)) / prior.marginal_sd(data)) ** 2
        assert squares.sum() == pytest.approx(len(data) - data.x.shape[1], rel=1e-9)


@pytest.mark.parametrize("estimator", [None, "moments", "fay-herriot", "reml", "ml", "sure"])
def test_without_variance_the_prior_mean_decides(estimator):
    units = Units.of(np.array([0.9, 1.1, 1.0]), np.array([1.0, 2.0, 3.0]), np.array([0, 2, 0.5]))
    prior = fit(units, tau2=estimator)
    assert prior.tau2 == 0
    assert prior.thresholds(units).tolist() == [-np.inf, np.inf, -np.inf]
    assert fit(units, "close", "parametric").log_variance == -np.inf


@pytest.mark.parametrize("estimator", LOSSES)
@pytest.mark.parametrize("spread", [3, 10, 30])
def test_the_variance_is_the_global_minimum(estimator, spread):
    """Precise units that agree and noisy ones that do not give the loss two valleys."""
    rng = np.random.default_rng(1)
    se = np.repeat([0.02, 1.0], 20)
    units = Units.of(rng.normal(0, se * np.repeat([1.5, spread], 20)), se)
    loss, prior = LOSSES[estimator], fit(units, tau2=estimator)
    brute = min(
        optimize.minimize_scalar(lambda mean, t=tau2: loss(units, mean, t)).fun
        for tau2 in np.geomspace(1e-6, 1e4, 60)
    )
    assert loss(units, prior.coef[0], prior.tau2) <= brute + 1e-9


def test_badly_scaled_covariates_keep_their_accuracy():
    units = simulate(200)[0]
    year = np.arange(200) % 20 - 10.0
    centred, raw = (replace(units, x=np.vander(year + shift, 4)) for shift in (0, 2000))
    assert_allclose(fit(raw).mean(raw), fit(centred).mean(centred), atol=1e-5)


def test_unknown_options_list_the_choices():
    units = simulate(20)[0]
    with pytest.raises(ValueError, match="reml"):
        fit(units, tau2=0.3)
    with pytest.raises(ValueError, match="sure"):
        fit(units, "close", "parametric", criterion="reml")


@pytest.mark.parametrize("criterion", LOSSES)
@pytest.mark.parametrize("seed", range(3))
def test_parametric_close_matches_a_general_optimiser(criterion, seed):
    units, loss = simulate(120, seed)[0], LOSSES[criterion]

    def objective(p):
        return loss(units, units.x @ p[:2] + p[2] * units.scale, np.exp(p[3]) * units.scale ** p[4])

    bounds = [(None, None)] * 3 + [(-20, 20), (-2, 4)]
    brute = min(optimize.minimize(objective, [0, 0, 0, 0, e], bounds=bounds).fun for e in (-1, 3))
    prior = fit(units, "close", "parametric", criterion=criterion)
    assert -2 <= prior.exponent <= 4
    assert objective([*prior.coef, prior.slope, prior.log_variance, prior.exponent]) <= brute + 1e-8


def test_parametric_close_drops_what_sigma_cannot_identify():
    units = simulate(200)[0]
    equal = replace(units, scale=np.full(200, 0.7))
    prior = fit(equal, "close", "parametric")
    assert (prior.slope, prior.exponent) == (0, 0)
    assert np.exp(prior.log_variance) == pytest.approx(fit(equal, tau2="ml").tau2)

    twice = replace(units, x=np.column_stack([units.x, units.scale]))
    prior = fit(twice, "close", "parametric")
    assert prior.slope == 0
    assert prior.coef[-1] == pytest.approx(fit(units, "close", "parametric").slope)


@pytest.mark.parametrize(("name", "tolerance"), [("parametric", 0.03), ("normal", 0.08)])
def test_close_recovers_the_moments(name, tolerance):
    units, mean, variance = simulate(40_000)
    prior = fit(units, "close", name)
    assert np.mean(np.abs(prior.mean(units) - mean)) < tolerance
    assert np.mean(np.abs(prior.variance(units) / variance - 1)) < 2 * tolerance


def test_close_resists_one_very_noisy_unit():
    units = simulate(1000)[0]
    noisy = replace(units, y=np.append(2000, units.y[1:]), scale=np.append(1000, units.scale[1:]))
    before, after = (fit(data, "close").posterior_mean(data) for data in (units, noisy))
    assert np.mean(np.abs(after - before)[1:]) < 0.02
    assert abs(after[0]) < 10


def test_close_keeps_separate_groups_of_standard_errors_apart():
    rng = np.random.default_rng(2)
    se, mean = np.repeat([0.01, 10.0], 2000), np.repeat([0.0, 50.0], 2000)
    prior = fit(Units.of(rng.normal(mean, 2 * se), se), "close")
    probes = Units.of(np.zeros(3), np.array([0.01, 0.3, 10.0]))
    low, between, high = prior.mean(probes)
    assert abs(low) < 0.1 and abs(high - 50) < 2 and low <= between <= high
    assert_allclose(prior.variance(probes)[::2], [3e-4, 300], rtol=0.3)


def test_close_with_equal_standard_errors_is_linear_shrinkage():
    units = Units.of(simulate(300)[0].y, np.ones(300))
    assert_allclose(fit(units, "close").posterior_mean(units), fit(units).posterior_mean(units))

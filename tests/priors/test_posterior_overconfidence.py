"""Posteriors where a prior could be too sure: at the cost, far from the data, and few controls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import assuremodels as am
from assuremodels.inference.mistakes import mistakes_interval
from assuremodels.priors.auto.prior import Mixed
from assuremodels.priors.normal import NormalComponents


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_means_at_the_cost_are_mistakes_that_fdr_keeps_out(family, select):
    rng, sign, n = np.random.default_rng(0), 1 if select == "above" else -1, 3000
    moved, size = sign * (rng.random(n) < 0.15) * rng.exponential(0.7, n), rng.integers(60, 200, n)
    mu = np.where(moved == 0, 0.25, special.expit(special.logit(0.25) + moved))
    y, scale = {
        "gaussian": (rng.normal(mu, 0.4 / size**0.5), 0.4 / size**0.5),
        "poisson": (rng.poisson(mu * size), size),
        "binomial": (rng.binomial(size, mu), size),
    }[family]
    given = {"rule": "auto", "cost": 0.25, "family": family, "select": select}
    free, safe = (am.Assure(y, scale, **given, **more).fit() for more in ({}, {"fdr": 0.1}))
    assert free.mistakes == pytest.approx(np.mean(mu[free.selected] == 0.25), abs=0.08)
    assert safe.n_selected > 100 and np.mean(mu[safe.selected] == 0.25) < 0.14
    table = free.posterior(0.1)
    assert np.mean((table["lower"] < mu) & (mu < table["upper"])) > 0.88
    assert "may be exactly 0.25" in " ".join(str(free.prior).split())


def test_an_atom_is_counted_in_every_figure():
    """Against a fine grid, for a standard normal that has 60% of its mass moved to 0.5."""
    parts = NormalComponents(np.zeros((1, 1)), np.ones((1, 1)))
    mixed = Mixed(np.ones((1, 1)), parts, np.array([0.6]), np.array([0.5]))
    draws = np.append(stats.norm.ppf((np.arange(40_000) + 0.5) / 40_000), np.full(60_000, 0.5))
    found = mixed.mean(), mixed.std(), mixed.pays(False), mixed.pays(True)
    expected = draws.mean(), draws.std(), np.mean(draws > 0.5), np.mean(draws < 0.5)
    assert_allclose(np.ravel(found), expected, atol=1e-4)
    for share in (0.05, 0.3, 0.8, 0.95):
        assert mixed.ppf(share) == pytest.approx(np.quantile(draws, share), abs=1e-3)
    drawn = mixed.rvs((20_000, 1), random_state=np.random.default_rng(0))
    assert np.mean(drawn == 0.5) == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize("far", ["se", "x"])
def test_a_trend_is_not_trusted_far_beyond_the_data(far):
    covered = []
    for rng in map(np.random.default_rng, range(8)):
        se, x = rng.lognormal(-0.8, 0.6, 500).clip(max=2), rng.normal(size=500)
        mu = (0.5 * se if far == "se" else 0.3 * x) + rng.normal(0, 0.15, 500)
        se[:3], mu[:3] = (5, 6, 7), rng.normal(0, 0.15, 3)
        x[:3] = x[:3] if far == "se" else (25, 30, 35)
        table = am.assure("y ~ auto(se) + x", {"y": rng.normal(mu, se), "se": se, "x": x})
        table = table.fit().posterior(0.1)[:3]
        covered += list((table["lower"] < mu[:3]) & (mu[:3] < table["upper"]))
    assert np.mean(covered) > 0.8


def test_the_noisiest_commuting_zone_is_left_in_doubt(public_data):
    zones = public_data("commuting_zones")
    fit, noisiest = am.assure("theta25 ~ auto(se25) | top=10", zones).fit(), zones["se25"].idxmax()
    zone = fit.posterior(0.1).loc[noisiest]
    assert zone["lower"] < 0 < zone["upper"] and not fit.selected[noisiest]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_precise_outliers_interval_holds_its_estimate(family):
    rng, scale, far = np.random.default_rng(1), np.full(300, 1.0), np.array([120, 1e4, 1e8])
    y = rng.normal(5, 1.5, 300) if family == "gaussian" else rng.poisson(rng.gamma(9, 0.5, 300))
    y[:3] = far
    table = am.Assure(y, scale, None, "auto", 6, family=family).fit().posterior()[:3]
    assert np.all((table["lower"] < far) & (far < table["upper"]))


def test_intervals_allow_for_the_luck_of_few_controls():
    covered, test = [], np.repeat(np.arange(3), 25)
    for rng in map(np.random.default_rng, range(100, 160)):
        mu = rng.normal(0, 0.5, 75)
        data = {"y": rng.normal(mu) + rng.normal(size=3)[test], "test": test, "c": np.ones(75)}
        formula = "y ~ auto(2**0.5 * c) | at_most=3, by=test, shared=c"
        fit = am.assure(formula, data, check_noise=False).fit()
        table, (lo, hi) = fit.posterior(0.1), mistakes_interval(fit._analysis, 0.05)
        wrong = np.sum(fit.selected & (mu <= 0)) / max(fit.n_selected, 1)
        covered.append([np.mean((table["lower"] < mu) & (mu < table["upper"])), lo <= wrong <= hi])
    assert np.all(np.mean(covered, axis=0) > [0.85, 0.9])


def test_a_spread_that_follows_the_noise_is_found_in_few_units():
    lost = []
    for rng in map(np.random.default_rng, range(30)):
        se = rng.lognormal(0, 1, 150)
        y = se * rng.normal(0, 2**0.5, 150)
        payoff = y / 2 - 0.2  # the true posterior mean, less the cost
        fits = (am.Assure(y, se, None, "auto", 0.2).fit(), am.Assure(y, se, cost=0.2).fit("stable"))
        lost.append([payoff.clip(0).sum() - payoff[fit.selected].sum() for fit in fits])
    auto, stable = np.mean(lost, axis=0)
    assert auto < stable


@pytest.mark.parametrize(("family", "count"), [("poisson", 0), ("binomial", 0), ("binomial", 10)])
def test_counts_that_are_all_at_a_bound_do_not_rule_out_the_rates_near_it(family, count):
    """200 trials without an event are likely, at 37%, if the rate is 1 in 200."""
    data = {"k": np.full(20, count), "t": np.full(20, 10)}
    table = am.assure("k ~ auto(t) | cost=0.5", data, family).fit().posterior(0.1)
    rate = abs(count / 10 - 1 / 200)
    assert ((table["lower"] < rate) & (rate < table["upper"])).all()
    assert (table["upper"] - table["lower"]).max() < 0.05

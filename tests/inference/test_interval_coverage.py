"""Intervals where the summands' own spread is a poor guide, against known means."""

import numpy as np
import pytest
from helpers import make_units

import assuremodels as am
from assuremodels.inference.averages import Clusters


def coverage(runs, one):
    """`one(rng)` gives results, and what selecting each unit would pay."""
    hits = []
    for run in range(runs):
        results, pays = one(np.random.default_rng([7, run]))
        lower, upper = results.welfare_conf_int()
        hits.append(lower <= np.mean(pays * results.selected) <= upper)
    return np.mean(hits)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rare_counts_under_a_quota(family):
    def one(rng):
        t, mu = rng.integers(10, 40, 300), rng.gamma(2, 0.001, 300)
        model = am.Assure(rng.binomial(t, mu), t, cost=0.002, top=10, family=family)
        results = model.fit("plugin", n_boot=4)
        assert results.welfare_conf_int()[0] >= -0.002 * 10 / 300 - 1e-15
        return results, mu - 0.002

    assert coverage(60, one) >= 0.92


def test_robbinss_rule():
    def one(rng):
        mu = rng.gamma(2, 1, 300)
        model = am.EmpiricalBayes(rng.poisson(mu), cost=3, prior="robbins", family="poisson")
        return model.fit(n_boot=10), mu - 3

    assert coverage(100, one) >= 0.92


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("trials", [1, 2, 5])
def test_few_trials_and_many_units(trials, select):
    def one(rng):
        mu, t = np.where(rng.random(10_000) < 0.2, 0.6, 0.1), np.full(10_000, trials)
        model = am.Assure(rng.binomial(t, mu), t, cost=0.3, family="binomial", select=select)
        return model.evaluate("naive"), (mu - 0.3) * (1 if select == "above" else -1)

    assert coverage(15, one) >= 0.92


def test_one_dominant_cluster():
    def one(rng):
        g = np.where(np.arange(600) < 400, 0, 1 + np.arange(600) % 40)
        se, mu = rng.lognormal(0, 0.4, 600), 0.5 * rng.normal(size=600)
        y = mu + se * (0.8 * rng.normal(size=41)[g] + 0.6 * rng.normal(size=600))
        model = am.Assure(y, se, cost=0.3, cluster=g, check_noise=False)
        return model.fit(n_boot=6), mu - 0.3

    assert coverage(80, one) >= 0.92


def test_few_clusters_whose_shocks_decide_what_is_selected():
    def one(rng):
        g, mu = np.arange(500) % 20, 3.0 * (rng.random(500) < 0.02)
        y = mu + 0.5**0.5 * (rng.normal(size=20)[g] + rng.normal(size=500))
        model = am.Assure(y, np.ones(500), cost=1.5, cluster=g, check_noise=False)
        return model.evaluate("naive"), mu - 1.5

    assert coverage(200, one) >= 0.92


@pytest.mark.parametrize("sizes", [[3] * 7, [50, 3, 2, 1, 1], [9, 1], [4, 9, 2, 7, 7, 1]])
def test_cluster_corrections_against_their_matrix_form(sizes):
    codes, h = np.repeat(np.arange(len(sizes)), sizes), np.divide(sizes, sum(sizes))
    clusters = Clusters(codes, np.full(len(codes), 1 / len(codes)))
    shocks = np.eye(len(h))[:, codes] - h[:, None]
    totals = np.array([clusters.totals(shock / len(codes)) for shock in shocks])
    form = totals @ totals.T
    assert np.trace(form) == pytest.approx(h @ h)  # unbiased for the mean's variance
    assert clusters.freedom == pytest.approx(np.trace(form) ** 2 / np.sum(form**2), abs=1e-5)


def test_tests_and_intervals_agree_on_the_degrees_of_freedom():
    data = make_units().assign(school=lambda d: d.school.clip(upper=30))
    results = am.assure("y ~ shrink(se) | cluster=school", data).fit("plugin", n_boot=10)
    assert results.df_resid == 30 and 1 < results.df_resid_inference < 2
    assert "that has row 150 holds 50% of the weight" in results.summary().extra_txt
    test = results.t_test("Intercept = 0")
    assert test.pvalue == pytest.approx(results.pvalues.item())
    np.testing.assert_allclose(test.conf_int(), results.conf_int())


def test_a_flexible_prior_that_bends_to_a_few_large_means():
    def one(rng):
        mu, se = 3.0 * (rng.random(500) < 0.02), rng.lognormal(0, 0.5, 500)
        return am.EmpiricalBayes(rng.normal(mu, se), se, rule="close", cost=1, top=3).fit(), mu - 1

    assert coverage(120, one) >= 0.92


def test_a_curves_pointwise_band_for_rare_counts_under_a_quota():
    hits = []
    for run in range(50):
        rng = np.random.default_rng([8, run])
        t, mu = rng.lognormal(0, 0.5, 300), rng.gamma(2, 0.025, 300)
        model = am.Assure(rng.poisson(mu * t), t, cost=0.05, top=10, family="poisson")
        row = model.fit().welfare_curve(values=[0]).iloc[0]
        paid = np.mean((mu - 0.05) * model.evaluate("naive").selected)
        hits.append(-0.05 / 30 - 1e-15 <= row["pointwise_lower"] <= paid <= row["pointwise_upper"])
    assert np.mean(hits) >= 0.92


def test_one_cluster_with_all_the_weight():
    data = make_units().assign(w=lambda d: 1.0 * (d.school == 0))
    results = am.assure("y ~ shrink(se) | cluster=school, weights=w", data).evaluate(-np.inf)
    lower, upper = results.welfare_conf_int()
    assert results.df_resid_inference == 1 and lower < data.mu[:5].mean() < upper

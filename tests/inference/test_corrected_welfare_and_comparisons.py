"""Corrected welfare, standard errors and comparisons, against known means."""

import threading

import numpy as np
import pandas as pd
import pytest
from helpers import corrected_welfare, make_units, paper_welfare
from scipy import stats

import assuremodels as am

COLUMNS = ["n_selected", "welfare", "welfare_se", "gain", "gain_se", "gain_lower", "gain_upper"]


def test_when_the_plugin_is_right_the_reported_gain_does_not_flatter():
    rng, rows = np.random.default_rng(0), []
    for _ in range(150):
        se, mu = 0.1 + rng.chisquare(5, 300) / 5, rng.normal(-0.4, 0.8, 300)
        model = am.Assure(rng.normal(mu, se), se)
        results, plugin = model.fit(n_boot=30), model.fit("plugin")
        truth = np.mean(mu * (results.selected.astype(int) - plugin.selected))
        row = results.compare().loc["plugin"]
        insample = results.welfare_insample - plugin.welfare_insample
        rows.append((insample, row["gain"], truth, row["gain_lower"] <= truth <= row["gain_upper"]))
    insample, reported, truth, covered = np.mean(rows, axis=0)
    assert truth < 0 < insample and reported < 0
    assert abs(reported - truth) < 0.25 * (insample - truth) and covered >= 0.9


def test_intervals_cover_with_correlated_errors_only_if_clustered():
    rng, cluster = np.random.default_rng(1), np.arange(600) // 15
    mu, se, hits = rng.normal(0, 0.7, 600), np.exp(0.2 * rng.normal(size=600)), []
    for _ in range(100):
        y = mu + se * (0.8 * rng.normal(size=40)[cluster] + 0.6 * rng.normal(size=600))
        fits = [am.Assure(y, se, cluster=c).fit(n_boot=20) for c in (cluster, None)]
        limits = [fit.welfare_conf_int() for fit in fits]
        hits.append([lo <= np.mean(mu * fits[0].selected) <= hi for lo, hi in limits])
    clustered, plain = np.mean(hits, axis=0)
    assert clustered >= 0.9 and plain < 0.8


def test_correlated_errors_leave_a_fixed_rules_estimate_unbiased():
    rng = np.random.default_rng(2)
    mu, cluster = rng.normal(size=400), np.arange(400) // 20
    errors = 0.8 * rng.normal(size=(400, 20))[:, cluster] + 0.6 * rng.normal(size=(400, 400))
    estimates = [am.Assure(y, np.ones(400), rule="cutoff").welfare(0.5) for y in mu + errors]
    assert abs(np.mean(estimates) - np.mean(mu * stats.norm.sf(0.5, mu))) < 3 * stats.sem(estimates)


def test_the_default_comparison():
    data = make_units()
    model = am.assure("y ~ shrink(se) + x | cost=0.3", data)
    results = model.fit(n_boot=20)
    table = results.compare()
    assert list(table.index) == ["fitted", "plugin", "naive", "p<0.05", "all"]
    assert list(table.columns) == COLUMNS
    np.testing.assert_allclose(table["gain"], results.welfare - table["welfare"])
    np.testing.assert_allclose(
        table["gain_upper"] - table["gain"], 1.959964 * table["gain_se"], 1e-6
    )
    assert table.loc["fitted", "welfare_se"] == results.welfare_se
    assert table.loc["plugin", "welfare"] == model.fit("plugin", n_boot=20).welfare
    assert table.loc["all", "welfare"] == pytest.approx(data.y.mean() - 0.3)
    for name, z in (("naive", 0), ("p<0.05", stats.norm.isf(0.05))):
        thresholds = (0.3 + z * data.se).to_numpy()
        assert table.loc[name, "n_selected"] == np.sum(data.y > thresholds)
        assert table.loc[name, "welfare"] == pytest.approx(
            corrected_welfare(results, data.y, data.se, 0.3, thresholds)
        )


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts_use_the_exact_test(family, select):
    data = make_units()
    null = stats.poisson(0.13 * data.t) if family == "poisson" else stats.binom(data.t, 0.13)
    p = null.sf(data.events - 1) if select == "above" else null.cdf(data.events)
    model = am.assure("events ~ shrink(t) | cost=0.13", data, family, select)
    np.testing.assert_array_equal(model.evaluate("p<0.05").selected, p < 0.05)


def test_named_comparators_and_other_results():
    data = make_units()
    model = am.assure("y ~ shrink(se) | cost=0.3", data)
    results, names = (
        model.fit(n_boot=6),
        ["npmle", "close-gauss", "close-npmle", "sure", "cb", "stable"],
    )
    other = am.assure("y ~ tstat(se) + x | cost=0.3", data).fit(n_boot=8, seed=3)
    table = results.compare(*names, other, other, now=model.evaluate("2 * se"))
    assert list(table.index[5:]) == [*names, "assure", "assure 2", "now"]
    assert table.loc["assure", "welfare"] == other.welfare
    npmle = am.empirical_bayes("y ~ shrink(se) | cost=0.3", data, "npmle").fit(n_boot=6)
    assert table.loc["npmle", "welfare"] == pytest.approx(npmle.welfare)
    assert table.loc["now", "n_selected"] == np.sum(data.y > 2 * data.se)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ("cost=0.4", slice(None), "costs"),
        ("cost=0.3", slice(1, None), "rows"),
        ("cost=0.3", slice(None, None, -1), "rows"),
        ("cost=0.3, weights=w", slice(None), "weights"),
        ("cost=0.3, top=10", slice(None), "limits"),
    ],
)
def test_results_of_another_problem_are_refused(options, rows, message):
    data = make_units()
    other = am.assure(f"y ~ shrink(se) | {options}", data[rows]).fit()
    with pytest.raises(am.DataError, match=message):
        am.assure("y ~ shrink(se) | cost=0.3", data).fit().compare(other)


def test_a_fixed_rule_is_scored_in_closed_form():
    data = make_units()
    results, given = (
        am.assure("y ~ shrink(se) | cost=0.3", data).evaluate("0.3 + se"),
        0.3 + data.se,
    )
    assert results.selected.equals((data.y > given).rename("selected"))
    assert results.welfare == pytest.approx(corrected_welfare(results, data.y, data.se, 0.3, given))
    assert results.welfare_insample == pytest.approx(
        paper_welfare(data.y, data.se, 0.3, given.values)
    )
    assert results.welfare_se < 0.7 * results.welfare_insample_se


def test_a_flexible_priors_welfare_is_corrected_for_its_fit():
    rng, errors = np.random.default_rng(3), []
    for _ in range(30):
        mu = rng.normal(-0.1, 0.3, 60)
        se = np.exp(0.5 * rng.normal(size=60))
        results = am.EmpiricalBayes(rng.normal(mu, se), se, rule="close").fit()
        paid = np.mean(mu * results.selected)
        errors.append((results.welfare - paid, results.welfare_insample - paid))
    crossed, insample = np.mean(errors, axis=0)
    assert abs(crossed) < insample / 2


@pytest.mark.parametrize(
    ("formula", "family", "prior"),
    [
        *(
            (f"y ~ {t}(se) + x | cost=0.3", "gaussian", p)
            for t in ("shrink", "close")
            for p in ("normal", "npmle")
        ),
        *(("events ~ shrink(t) + x | cost=0.13", "poisson", p) for p in ("gamma", "npmle")),
        *(("events ~ shrink(t) + x | cost=0.13", "binomial", p) for p in ("beta", "npmle")),
        ("events ~ shrink() | cost=5", "poisson", "robbins"),
    ],
)
def test_empirical_bayes_selects_on_the_posterior_mean(formula, family, prior):
    data = make_units()
    results = am.empirical_bayes(formula, data, prior, family).fit(n_boot=6)
    np.testing.assert_array_equal(results.selected, results.posterior_mean > results.model.cost)
    assert results.predict(data).equals(results.selected)
    assert results.thresholds.isna().all() == (prior == "robbins")
    assert (results.posterior_sd >= 0).all() and "Prior:" in str(results.summary())


def test_the_same_call_prints_the_same_table():
    data = make_units()

    def table(frame, **options):
        return am.assure("y ~ shrink(se) + x | cost=0.3", frame).fit(n_boot=12, **options).compare()

    expected = table(data)
    pd.testing.assert_frame_equal(table(data, n_jobs=2), expected, check_exact=True)
    pd.testing.assert_frame_equal(table(data[::-1]), expected, rtol=1e-4)
    assert table(data, seed=1).loc["fitted", "welfare"] != expected.loc["fitted", "welfare"]


def test_threads_share_one_results_object():
    results, found = am.assure("y ~ shrink(se)", make_units()).fit(n_boot=20), []
    threads = [
        threading.Thread(target=lambda: found.append(str(results.summary()))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [str(am.assure("y ~ shrink(se)", make_units()).fit(n_boot=20).summary())] * 4


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interruption_leaves_the_results_usable(n_jobs):
    data, calls, limit = make_units(), [], [np.inf]

    def threshold(b, se, cost, x):
        calls.append(b)
        if len(calls) > limit[0]:
            raise KeyboardInterrupt
        return cost + b[0] * se

    model = am.Assure(data.y, data.se, rule=am.Rule(threshold, [(-3, 3)]))
    results = model.fit(n_boot=8, n_jobs=n_jobs)
    limit[0] = 3 * len(calls)
    with pytest.raises(KeyboardInterrupt):
        results.summary()
    limit[0] = np.inf
    assert results.welfare == model.fit(n_boot=8).welfare


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_in_terminals_alone(terminal, capsys, monkeypatch):
    monkeypatch.setattr("assuremodels._tools.threads._PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    am.assure("y ~ shrink(se)", make_units()).fit(n_boot=4).summary()
    assert ("Refits" in capsys.readouterr().err) == terminal


def test_stable_coefficient_intervals_cover_when_the_working_prior_is_wrong():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 1001)
    mu = np.where(np.arange(5000) < 1500, 1.0, -1.0)
    best = grid[np.argmax(0.3 * stats.norm.sf(grid, 1) - 0.7 * stats.norm.sf(grid, -1))]
    covered = []
    for _ in range(40):
        results = am.Assure(rng.normal(mu), np.ones(5000), rule="tstat").fit("stable", n_boot=12)
        lower, upper = results.conf_int().iloc[0]
        covered.append(lower <= best <= upper)
    assert np.mean(covered) >= 0.9

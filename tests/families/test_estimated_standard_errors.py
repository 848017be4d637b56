"""`df=`: standard errors that were themselves estimated."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import assuremodels as am
from assuremodels.families.studentised import thinning
from assuremodels.families.variances import VarianceMixture


def draw(n, df, seed=0, signal=1.0, spread=0.4):
    rng = np.random.default_rng(seed)
    df = rng.integers(2, 31, n) if df is None else np.full(n, df)
    sigma, x = np.exp(spread * rng.normal(size=n)), rng.normal(size=n)
    mu, se = signal * (0.3 * x + rng.normal(size=n)), sigma * np.sqrt(rng.chisquare(df) / df)
    columns = {"y": rng.normal(mu, sigma), "se": se, "nu": df, "x": x, "mu": mu, "sigma": sigma}
    return pd.DataFrame(columns)


DATA = draw(300, None)


@pytest.mark.parametrize("df", [1, 2, 5.5, 40, 1e6])
def test_the_nodes_give_the_moments_of_the_beta(df):
    nodes, weights = (a[0] for a in thinning(np.array([float(df)])))
    for power in np.arange(1, 2 * len(nodes) + 1) / 3:
        found = 1 - weights.sum() + weights @ nodes**power
        assert found == pytest.approx(df / (df + 2 * power), rel=1e-8)


@pytest.mark.parametrize("df", [2, 6, None])
def test_welfare_is_unbiased_however_thresholds_use_the_standard_error(df):
    data = draw(150_000, df).assign(bar=lambda d: 0.5 + 0.4 * np.log(d.se))
    oracle = (data.mu - 0.5).clip(0).mean()
    model = am.assure("y ~ shrink(se) | cost=0.5, df=nu", data)
    for rule in ("p<0.05", "0.5 + se**2 * (x > 0)", "bar", data.bar.to_numpy()):
        results = model.evaluate(rule)
        truth = ((data.mu - 0.5) * results.selected).mean()
        assert abs(results.welfare - truth) < 0.03 * oracle
    if df == 2:
        known = am.assure("y ~ shrink(se) | cost=0.5", data, check_noise=False).evaluate("p<0.05")
        assert known.welfare - ((data.mu - 0.5) * known.selected).mean() > 0.1 * oracle


def test_a_covariate_is_thinned_whether_written_stored_or_given_as_an_array():
    data = draw(2_000, 3).assign(logs=lambda d: np.log(d.se), K=lambda d: d.se / 4)
    exog = np.column_stack([np.ones(len(data)), data.logs])
    models = [
        am.assure("y ~ cutoff(se) + np.log(se) | cost=se / 4, df=3", data),
        am.assure("y ~ cutoff(se) + logs | cost=K, df=3", data),
        am.Assure(data.y, data.se, exog, "cutoff", data.K, df=3),
    ]
    plain = am.assure("y ~ shrink(se) | cost=K, df=3", data)
    expected = plain.evaluate("se / 4 + 0.2 + 0.7 * np.log(se)").welfare_insample
    assert_allclose([model.welfare([0.2, 0.7]) for model in models], expected, rtol=1e-4)
    crossed = am.assure("y ~ cutoff(se) + se:x | cost=K, df=3", data).welfare([0.2, 0.7])
    expected = plain.evaluate("se / 4 + 0.2 + 0.7 * se * x").welfare_insample
    assert crossed == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("select", ["above", "below"])
def test_significance_is_a_t_test(select):
    results = am.assure("y ~ shrink(se) | cost=0.2, df=nu", DATA, select=select).evaluate("p<0.05")
    t = (DATA.y - 0.2) / DATA.se * (1 if select == "above" else -1)
    assert results.selected.tolist() == list(stats.t.sf(t, DATA.nu) < 0.05)
    assert results.predict(DATA).equals(results.selected)


def test_many_degrees_of_freedom_are_the_papers_estimator():
    data = draw(500, 10**7)
    ours, paper = (am.assure(f"y ~ shrink(se) | cost=0.3{df}", data) for df in (", df=nu", ""))
    assert_allclose(ours.welfare_obs([0.4]), paper.welfare_obs([0.4]), atol=2e-3)


def test_moderation_is_near_the_posterior_mean_under_the_true_prior():
    rng, levels = np.random.default_rng(1), np.array([0.5, 2.0])
    df = np.full(20_000, 4.0)
    se = rng.choice(levels, len(df)) * np.sqrt(rng.chisquare(df) / df)
    chances = special.softmax(stats.chi2.logpdf(4 * (se[:, None] / levels) ** 2, 6), axis=1)
    found = VarianceMixture.of(se, df)(se, df)
    assert np.median(np.abs(found / (chances @ levels) - 1)) < 0.08


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_equal_variances_are_pooled_but_not_with_a_wild_one(factor):
    data = draw(1_000, 20, spread=0)
    data.loc[0, "se"] = factor
    used = am.assure("y ~ shrink(se) | df=20", data).fit("plugin", n_boot=2).to_frame()
    assert_allclose(used.se, data.se)
    assert used.se_moderated[0] == pytest.approx(factor, rel=0.3)
    assert used.se_moderated[1:].std() < 0.2 * data.se[1:].std()


@pytest.mark.parametrize(
    ("formula", "method"),
    [
        ("shrink(se) + bs(se, df=4) | cost=0.3", "sure"),
        ("tstat(se) + x | top=30", "assure"),
        ("close(se) | cost=0.3, weights=nu", "cb"),
        ("among(se, 0.3, 0.3 + se) | budget=200, spend=nu", "stable"),
        ("ensemble(se) + x | cost=0.3", "assure"),
    ],
)
def test_every_class_saves_predicts_and_ignores_order(formula, method):
    formula = f"y ~ {formula}, df=nu"
    results = am.assure(formula, DATA).fit(method, n_boot=2)
    loaded = pickle.loads(pickle.dumps(results))
    assert "2 to 30 degrees of freedom" in str(loaded.summary("close-npmle"))
    assert loaded.model.fit(method, n_boot=2).welfare == results.welfare
    if "ensemble" not in formula:
        assert_allclose(loaded.predict(DATA[:1], "threshold"), results.thresholds[:1])
    shuffled = am.assure(formula, DATA.sample(frac=1, random_state=0)).fit(method, n_boot=2)
    assert shuffled.selected.sort_index().equals(results.selected)


def test_the_units_of_measure_do_not_matter():
    fits = [am.Assure(k * DATA.y, k * DATA.se, cost=k / 3, df=DATA.nu).fit() for k in (1, 1e-6)]
    assert_allclose(fits[0].thresholds, 1e6 * fits[1].thresholds, rtol=1e-5)


def test_the_noise_check_allows_for_it():
    for seed in range(4):
        data = draw(5_000, 2, seed, signal=0, spread=1 - seed % 2)
        assert am.assure("y ~ shrink(se) | df=2", data).nobs == 5_000
    with pytest.raises(am.DataError, match=r"am\.estimates.*df="):
        am.assure("y ~ shrink(se)", data)
    with pytest.raises(am.DataError, match="varies less"):
        am.assure("y ~ shrink(3 * se) | df=10", draw(2_000, 10, signal=0.5))


def test_a_summary_says_when_standard_errors_are_taken_as_known():
    summary = am.assure("y ~ shrink(sigma)", DATA).fit("plugin", n_boot=2).summary()
    assert "taken as known" in str(summary) and "df=" in str(summary)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("shrink(se) | df=nu - 2", "'nu - 2' is under 1"),
        ("shrink(se) | df=nu, weights=1 / se**2", "follows the standard error"),
        ("shrink(se) | df=nu, weights=precision", "follows the standard error"),
        ("shrink(se) | df=nu, budget=9, spend=se * nu", "follows the standard error"),
        ("shrink(sd / np.sqrt(nu + 1)) + sd | df=nu", "part of the standard error"),
        ("shrink(se * (x < 2)) | df=nu", r"am\.estimates"),
    ],
)
def test_refusals(formula, message):
    data = DATA.assign(precision=DATA.se**-2, sd=DATA.se * np.sqrt(DATA.nu + 1))
    with pytest.raises((am.DataError, am.FormulaError), match=message):
        am.assure(f"y ~ {formula}", data)


def test_the_sample_size_may_be_a_covariate_and_a_weight():
    data = DATA.assign(n=DATA.nu + 1, sd=DATA.se * np.sqrt(DATA.nu + 1))
    model = am.assure("y ~ shrink(sd / np.sqrt(n)) + np.log(n) | df=n - 1, weights=n", data)
    assert_allclose(model.se, DATA.se)


def test_simulate_tells_the_methods_and_they_gain():
    data, methods = draw(2_000, 3, spread=0.1), ["stable", "plugin", "npmle", "naive"]
    told, untold = (
        am.simulate(data.mu, data.sigma, 0.5, methods, runs=3, **{name: data.nu}).table.welfare
        for name in ("df", "se_df")
    )
    assert told["naive"] == untold["naive"] and (told > untold)[:3].all()

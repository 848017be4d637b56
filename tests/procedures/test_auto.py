"""auto() as users call it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import make_units, paper_welfare
from numpy.testing import assert_allclose, assert_array_equal

import assuremodels as am
from assuremodels.priors import AutoPrior

DATA = make_units(160).assign(common=0.2, nested=lambda d: d["g"] + (d["w"] > 1).astype(str))


@pytest.fixture(scope="module")
def results():
    return am.assure("y ~ auto(se) + x + g | cost=0.3", DATA).fit(n_boot=4)


@pytest.mark.parametrize(
    ("formula", "options", "count"),
    [
        ("y ~ auto(se) | cost=K, weights=w, cluster=school", {"select": "below"}, None),
        ("y ~ auto(se) + x | top=0.1, df=t", {}, 16),
        ("y ~ auto(se) | budget=10, spend=1 + 0 * w", {}, 10),
        ("y ~ auto(se) | top=1, by=school, shared=common", {}, 32),
        ("events ~ auto(t) | cost=0.1, at_most=12", {"family": "poisson"}, 12),
        ("events ~ auto(t) + x | cost=0.13", {"family": "binomial"}, None),
    ],
)
def test_it_serves_every_family_and_limit(formula, options, count):
    fit = am.assure(formula, DATA, **options).fit(n_boot=2)
    assert fit.method == "auto" and fit.n_selected == (count or fit.n_selected)
    sign = -1 if "select" in options else 1
    assert sign * (DATA["mu"][fit.selected].mean() - DATA["mu"].mean()) > 0.3
    text, opened = str(fit.summary()), pickle.loads(pickle.dumps(fit))
    assert "Prior:" in text and str(opened.summary()) == text
    assert "posterior mean" in text.partition("\nRule:")[2].partition("\nPrior:")[0]
    assert "coef" not in text.split()  # the heading of a tuned rule's table of coefficients
    assert_array_equal(opened.predict(DATA), fit.selected)


def test_estimates_from_rows_are_its_data():
    rows = DATA.loc[DATA.index.repeat(5)].reset_index(names="unit")
    rows["score"] = np.random.default_rng(0).normal(rows["mu"], 2)
    fit = am.assure("estimate ~ auto(se) | cost=0.2", am.estimates("score ~ 1", rows, "unit")).fit()
    assert abs(fit.welfare - np.mean((DATA["mu"] - 0.2) * fit.selected)) < 2 * fit.welfare_se


def test_it_is_the_same_by_every_route(results):
    other = am.assure("y ~ shrink(se) + x + g | cost=0.3", DATA).fit("plugin", n_boot=4)
    assert other.compare("auto").loc["auto", "welfare"] == results.welfare
    assert_array_equal(
        am.empirical_bayes(results.model.formula, DATA).fit().selected, results.selected
    )
    arrays = am.Assure(DATA["y"], DATA["se"], results.model.exog, "auto", 0.3).fit()
    assert_array_equal(arrays.thresholds, results.thresholds)
    runs = am.simulate(
        DATA["mu"], DATA["se"], 0.3, {"name": "auto", "term": {"rule": "auto"}}, runs=2
    )
    assert runs.table["welfare"].nunique() == 1


def test_the_coding_of_the_data_does_not_matter(results):
    recoded = DATA.assign(y=5 + DATA["y"] / 1e3, se=DATA["se"] / 1e3, x=7 + 1e4 * DATA["x"])
    formula = "y ~ auto(se) + x + C(g, Treatment('c')) | cost=5.0003"
    fit = am.assure(formula, recoded.sample(frac=1, random_state=0)).fit()
    assert_allclose((fit.posterior_mean.sort_index() - 5) * 1e3, results.posterior_mean, atol=0.01)


def test_collinear_covariates_may_all_go_in(results):
    fit = am.assure("y ~ auto(se) + x + I(-x) + g + nested | cost=0.3, cluster=school", DATA)
    fit = fit.fit(n_boot=2)
    assert_allclose(fit.posterior_mean, results.posterior_mean, atol=0.15)
    assert np.isfinite(fit.compare("stable", "assure")["welfare"]).all()
    with pytest.raises(am.DataError, match="collinear"):
        am.assure("y ~ shrink(se) + g + nested", DATA)


def test_it_takes_no_method():
    model = am.assure("y ~ auto(se)", DATA)
    for settings in ({"method": "stable"}, {"bandwidth": 0.3}, {"bounds": (0, 1)}):
        with pytest.raises(am.FormulaError, match="chooses its own method"):
            model.fit(**settings)
    with pytest.raises(ValueError, match="no parameters"):
        model.welfare([])
    with pytest.raises(am.FormulaError, match=r"write auto\(se\)"):
        am.assure("y ~ shrink(se)", DATA).fit("auto")


def test_its_curve_moves_the_bar_for_the_posterior_mean(results):
    curve = results.welfare_curve(values=[-0.4, 0, 0.5])
    counts = [np.sum(results.posterior_mean > 0.3 + value) for value in curve["value"]]
    assert list(curve["n_selected"]) == counts
    expected = paper_welfare(DATA["y"], DATA["se"], 0.3, results.thresholds.to_numpy())
    assert curve["welfare"][1] == pytest.approx(expected)
    assert "Posterior mean" in results.plot_welfare(values=[-1, 0, 1]).axes[0].get_xlabel()
    with pytest.raises(ValueError, match="binding limit"):
        am.assure("y ~ auto(se) | top=5", DATA).fit().welfare_curve()


def test_welfare_counts_all_of_its_choosing():
    """With 15 useless covariates and 30 levels, against the known means."""
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = np.column_stack([np.eye(30)[np.arange(150) % 30], rng.normal(size=(150, 15))])
        mu = rng.normal(0, 0.5, 150)
        fit = am.Assure(rng.normal(mu), np.ones(150), x, "auto", top=0.2).fit()
        errors.append((fit.welfare - np.mean(mu * fit.selected)) / fit.welfare_se)
    assert np.max(np.abs(errors)) < 2


@pytest.mark.parametrize("wrong", [False, True])
def test_assure_mends_a_wrong_prior_and_leaves_a_right_one(monkeypatch, wrong):
    rng, fit = np.random.default_rng(1), AutoPrior.fit
    se = rng.uniform(0.6, 1.6, 20_000)
    y = rng.normal(0, np.hypot(1, se))

    def too_high(*given, **options):
        prior = fit(*given, **options)
        return replace(prior, centre=replace(prior.centre, level=prior.centre.level + 0.7 * wrong))

    monkeypatch.setattr(AutoPrior, "fit", too_high)
    results, surplus = am.Assure(y, se, rule="auto", cost=0.5).fit(), y / (1 + se**2) - 0.5
    prior, checked = (
        1 - surplus @ selected / surplus.clip(0).sum()
        for selected in (results.posterior_mean > 0.5, results.selected)
    )
    assert checked < 0.02 and (prior > 0.15 if wrong else checked == prior)
    verdict = results._selection.policy.learned(results._data.labels)["Check"]
    assert ("moves them" in verdict) == wrong
    assert_array_equal(
        pickle.loads(pickle.dumps(results)).predict({"y": y, "se": se}), results.selected
    )


def lost(formula, data, cost, **options):
    """What auto pays less than the plug-in, as a share of the oracle's welfare."""
    payoffs = data["mu"] - cost
    ours = am.assure(formula.format("auto"), data, **options).fit()
    plugin = am.assure(formula.format("shrink"), data, **options).fit("plugin")
    return payoffs @ (1.0 * plugin.selected - ours.selected) / payoffs.clip(0).sum()


def test_noise_that_a_cluster_shares_is_not_taken_for_a_curve():
    losses, c = [], np.arange(900) % 30
    for rng in map(np.random.default_rng, range(8)):
        x, shared = rng.normal(size=(2, 30))[:, c]
        mu = rng.normal(0.3 * x, 0.3)
        data = {"y": rng.normal(mu + 0.6 * shared, 0.8), "x": x, "c": c, "mu": mu}
        formulas = "y ~ {}(1) + x | cost=0.2, cluster=c", "y ~ {}(1) + x | cost=0.2"
        losses.append([lost(formula, data, 0.2) for formula in formulas])
    told, untold = np.mean(losses, axis=0)
    assert told < untold / 2


def test_a_skewed_covariate_counts_to_its_end():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 2000)
    fit = am.assure("y ~ auto(3) + x", {"y": rng.normal(0.02 * x, 3), "x": x}).fit()
    assert_allclose(fit.posterior_mean[x > 150], 0.02 * x[x > 150], rtol=0.4)


def test_one_trial_a_unit_does_not_outweigh_a_covariate():
    rng = np.random.default_rng(0)
    mu = 1 / (1 + np.exp(-2 * (x := rng.normal(size=1000))))
    data = {"y": rng.binomial(1, mu), "x": x, "mu": mu}
    assert lost("y ~ {}(1) + x | cost=0.6", data, 0.6, family="binomial") < 0.15


def test_the_check_is_quiet_where_few_units_come_near_their_thresholds():
    moved, g = 0, np.eye(20)[np.arange(1000) % 20]
    for rng in map(np.random.default_rng, range(10)):
        t, mu = rng.lognormal(size=1000), g @ rng.lognormal(-3, 1, 20)
        fit = am.Assure(rng.poisson(mu * t), t, g, "auto", 0.08, family="poisson").fit()
        moved += not fit.selected.equals(fit.posterior_mean > 0.08)
    assert moved <= 2


@pytest.mark.parametrize("contrast", ["Sum", "Diff", "Poly"])
def test_a_category_is_one_in_any_contrast(results, contrast):
    fit = am.assure(f"y ~ auto(se) + x + C(g, {contrast}) | cost=0.3", DATA).fit()
    assert_allclose(fit.posterior_mean, results.posterior_mean, atol=1e-9)


def test_flags_that_never_overlap_are_still_apart():
    data = make_units(900).assign(**{k: lambda d, k=k: 1 * (d["g"] == k) for k in "ab"})
    fit = am.assure("z ~ auto(se) + a + b", data.assign(z=data["y"] + data["b"])).fit()
    assert "matter: b (+). No clear effect: a." in " ".join(str(fit.prior).split())

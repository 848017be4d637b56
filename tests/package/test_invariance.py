"""Answers do not depend on what they should not, and do depend on the seed and the bandwidth."""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import make_units

import assuremodels as am

TIED = pd.DataFrame({"k": np.random.default_rng(0).poisson(1.0, 200).clip(max=2)})


@pytest.mark.parametrize("limit", ["top=5, weights=w", "at_most=25", "budget=400, spend=t"])
@pytest.mark.parametrize("term", ["close(se)", "close(se) + x", "shrink(se) + x + C(g)"])
def test_a_constrained_fit_is_the_same_in_any_order_of_the_rows(term, limit):
    for seed in range(3):
        data = make_units(seed=seed)
        first, second = (
            am.assure(f"y ~ {term} | {limit}", rows).fit()
            for rows in (data, data.sample(frac=1, random_state=seed))
        )
        assert first.params.equals(second.params)
        assert first.selected.equals(second.selected.sort_index())


@pytest.mark.parametrize("limit", ["top=5, weights=w", "top=60", "at_most=25"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ shrink(se) + x | cost=0.3", "gaussian"),
        ("y ~ cutoff(se) + x | cost=0.3", "gaussian"),
        ("events ~ shrink(t) + x | cost=0.13", "binomial"),
        ("events ~ cutoff(t) + x | cost=0.13", "binomial"),
        ("events ~ tstat(t) + x | cost=0.13", "poisson"),
    ],
)
def test_a_covariates_origin_and_units_do_not_matter_under_a_constraint(formula, family, limit):
    for seed in range(3):
        data = make_units(seed=seed)
        first, second = (
            am.assure(f"{formula}, {limit}", rows, family).fit("stable")
            for rows in (data, data.assign(x=2000 - 7 * data.x))
        )
        assert first.selected.equals(second.selected)
        assert first.params["x"] == pytest.approx(-7 * second.params["x"], rel=1e-3, abs=1e-6)


def test_units_of_little_weight_do_not_lead_a_quotas_search_astray():
    paid = []
    for seed in range(12):
        data = make_units(seed=seed).assign(
            w=np.random.default_rng(99 + seed).lognormal(0, 1.5, 300)
        )
        model = am.assure("y ~ shrink(se) + x | cost=0.3, top=5, weights=w", data)
        fits = model.fit(), model.fit("plugin")
        paid.append([(data.w * (data.mu - 0.3)) @ fit.selected for fit in fits])
    tuned, right_prior = np.mean(paid, axis=0)
    assert tuned > 0.8 * right_prior


def test_a_prediction_reads_a_rows_values_and_not_its_label():
    results = am.assure("k ~ shrink() | top=80", TIED, "poisson").fit()
    assert 0 < results.selected[TIED.k == 1].mean() < 1
    for rows in (TIED, TIED.set_axis(TIED.index + 1000), TIED[::-1], TIED[:7]):
        np.testing.assert_array_equal(results.predict(rows), rows.k == 2)
        assert results.predict(rows, "threshold").nunique() == 1


def test_a_prediction_passes_over_a_unit_dearer_than_the_budget():
    data = make_units()
    results = am.assure("y ~ shrink(se) | budget=300, spend=t", data).fit()
    assert results.predict({"y": [1e3] * 2, "se": 1, "t": [300, 301]}).tolist() == [True, False]


def test_the_seed_draws_the_lottery():
    model = am.assure("k ~ shrink() | top=10", TIED, "poisson")
    fits = [model.fit(seed=seed, n_boot=2) for seed in range(40)]
    wins = sum(fit.selected for fit in fits)
    assert wins[TIED.k < 2].sum() == 0 and wins[TIED.k == 2].min() > 0 and wins.sum() == 400
    assert fits[0].selected.equals(model.fit().selected)
    assert not fits[1].to_frame("naive")["disagree"].any()
    assert copy.deepcopy(fits[1]).selected.equals(model.evaluate("naive", seed=1).selected)


@pytest.mark.parametrize("seed", [None, 5])
def test_welfare_at_the_fit_is_the_figure_in_sample(seed):
    data = make_units()
    mixed = am.assure("y ~ ensemble(se) + x | cost=0.3", data)
    results = mixed.fit(seed=seed)
    assert mixed.welfare(results.params) == pytest.approx(results.welfare_insample)
    tied = am.assure("events ~ shrink() | top=40", data, "poisson")
    results = tied.fit(seed=seed)
    assert tied.welfare(results.params, seed=seed) == pytest.approx(results.welfare_insample)


def test_a_rule_that_selects_the_fits_units_keeps_its_own_welfare_and_gains_nothing():
    data = make_units()
    model = am.assure("y ~ cutoff(se) | cost=0.3", data)
    results = model.fit(n_boot=10)
    threshold = (data.y[results.selected].min() + data.y[~results.selected].max()) / 2
    row = results.compare(same=(same := model.evaluate(threshold))).loc["same"]
    assert row["welfare"] == same.welfare
    assert row["welfare"] != results.welfare and row["gain"] == row["gain_se"] == 0


@pytest.mark.parametrize("method", ["assure", "cb"])
def test_under_a_constraint_the_method_is_the_one_that_chose(method):
    data = make_units()
    model = am.assure("y ~ shrink(se) | top=30", data)
    assert model.fit(method).method == "stable"
    assert model.fit(method).params.equals(model.fit("stable").params)
    narrow, wide = (model.fit(method, bandwidth=h) for h in (0.2, 2))
    assert narrow.method == method and abs(narrow.params - wide.params).item() > 0.01
    assert am.assure("y ~ shrink(se) | at_most=299", data).fit(method).method == method


@pytest.mark.parametrize("method", ["plugin", "assure"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_wald_test_does_not_depend_on_a_covariates_units(method, unit):
    data, formula = make_units(), "y ~ shrink(se) + x + K | cost=0.3"
    plain, scaled = (
        am.assure(formula, data.assign(x=(data.x + 5) * size)).fit(method, n_boot=20)
        for size in (1, unit)
    )
    b, covariance = plain.params.iloc[1:], plain.cov_params().iloc[1:, 1:]
    expected = b @ np.linalg.solve(covariance, b)
    for restriction in ("x = 0, K = 0", np.eye(3)[1:], (np.eye(3)[1:], [0, 0])):
        assert scaled.wald_test(restriction).statistic == pytest.approx(expected, rel=1e-3)
    assert scaled.f_test("x = 0, K = 0").statistic == pytest.approx(expected / 2, rel=1e-3)

"""Welfare curves, cost paths and implied costs."""

import numpy as np
import pytest
from helpers import make_units, paper_welfare
from scipy import stats

import assuremodels as am


def test_the_curve_is_equation_2_6_and_peaks_at_the_fit():
    data = make_units()
    results = am.assure("y ~ tstat(se) + x | cost=0.3", data).fit()
    curve = results.welfare_curve("x")
    index = results.params["Intercept"] + np.outer(curve["value"], data.x)
    np.testing.assert_allclose(
        curve["welfare"], paper_welfare(data.y, data.se, 0.3, 0.3 + index * data.se.to_numpy())
    )
    best = curve.loc[curve["welfare"].idxmax()]
    assert (
        best["value"] == results.params["x"] and best["near_best"] and not curve["near_best"].all()
    )
    assert best["welfare_se"] == pytest.approx(results.welfare_insample_se)
    assert (curve["simultaneous_upper"] > curve["pointwise_upper"]).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_simultaneous_band_covers_the_whole_true_curve(family):
    rng, values, hits = np.random.default_rng(0), np.linspace(-3, 3, 31), []
    se, mu = np.exp(0.3 * rng.normal(size=300)), rng.gamma(9, 1 / 9, 300)
    if family == "gaussian":
        chance = stats.norm.sf(1 + np.outer(values, se), mu, se)
    else:
        chance = stats.poisson.sf(np.ceil(se + np.outer(values, np.sqrt(se))) - 1, mu * se)
    truth = ((mu - 1) * chance).mean(axis=1)
    for _ in range(100):
        y = rng.normal(mu, se) if family == "gaussian" else rng.poisson(mu * se)
        curve = am.Assure(y, se, rule="tstat", cost=1, family=family).fit().welfare_curve(0, values)
        hits.append(
            np.all((curve["simultaneous_lower"] <= truth) & (truth <= curve["simultaneous_upper"]))
        )
    assert np.mean(hits) >= 0.93


@pytest.mark.parametrize(
    ("formula", "family", "method"),
    [("y ~ shrink(se) + x", "gaussian", "assure"), ("events ~ shrink(t)", "poisson", "stable")],
)
def test_the_cost_path_is_the_fit_at_each_cost(formula, family, method):
    data = make_units()
    path = am.assure(f"{formula} | cost=0.1", data, family).fit(method).cost_path([0.12, 0.2])
    for _, row in path.iterrows():
        alone = am.assure(f"{formula} | cost={row['cost']}", data, family).fit(method)
        np.testing.assert_allclose(row[alone.params.index], alone.params)
        assert row["n_selected"] == alone.n_selected
        assert row["welfare_insample"] == pytest.approx(alone.welfare_insample)


def test_implied_costs_agree_with_the_path():
    data = make_units()
    results = am.assure("y ~ tstat(se)", data).fit()
    ranges = results.implied_cost("p<0.05", np.linspace(0, 3, 61))
    path = results.cost_path(np.linspace(0, 3, 61))
    strict = [
        n <= np.sum(data.y > k + stats.norm.isf(0.05) * data.se)
        for k, n in zip(path["cost"], path["n_selected"], strict=True)
    ]
    inside = [((ranges["lower"] <= k) & (k <= ranges["upper"])).any() for k in path["cost"]]
    assert inside == strict and 0 < sum(strict) < len(strict)
    fixed = results.implied_cost(results.model.evaluate(1.0))
    assert fixed.equals(results.implied_cost(1.0))
    counts = results.cost_path(fixed["lower"].iloc[0] + np.array([-1e-3, 0]))["n_selected"]
    assert counts[0] > np.sum(data.y > 1) >= counts[1]


def test_significance_is_justified_at_twice_the_median_effect(public_data):
    data = public_data("experiments")
    median, kept = data.treatment_effects.abs().median(), data.query("standard_errors < 0.045")
    results = am.assure("treatment_effects ~ tstat(standard_errors)", kept).fit()
    assert 2.0 < results.implied_cost("p<0.05")["lower"].iloc[0] / median < 2.05


def test_questions_without_an_answer_are_refused():
    data = make_units()
    with pytest.raises(ValueError, match="no finite parameters"):
        am.assure("y ~ shrink(se)", data).evaluate(0).welfare_curve()
    with pytest.raises(ValueError, match="same at every cost"):
        am.assure("y ~ shrink(se) | top=10", data).fit().implied_cost()
    with pytest.raises(ValueError, match="impossible"):
        am.assure("events ~ shrink(t) | cost=0.1", data, "binomial").fit().cost_path([1.5])


def test_the_cost_joins_the_class_along_the_path_where_it_must():
    data = make_units()
    path = am.assure("y ~ shrink(se) + x - 1", data).fit().cost_path([0, 0.8])
    alone = am.assure("y ~ shrink(se) + x - 1 | cost=0.8", data).fit()
    assert path["cost (coef)"][1] == alone.params["cost"] and np.isnan(path["cost (coef)"][0])

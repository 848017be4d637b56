"""top=, at_most=, budget=, weights= and select="below"."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_units

import assuremodels as am

MODELS = [
    ("y ~ shrink(se) + x | cost=0.3", "gaussian"),
    ("y ~ cutoff(se) | cost=K", "gaussian"),
    ("y ~ close(se) | cost=0.3", "gaussian"),
    ("y ~ among(se, 0, se, 2 * se) | cost=0.3", "gaussian"),
    ("y ~ ensemble(se) + x | cost=0.3", "gaussian"),
    ("events ~ shrink() | cost=5", "poisson"),
    ("events ~ tstat(t) | cost=0.13", "poisson"),
    ("events ~ cutoff(t) + x | cost=0.13", "binomial"),
]


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_top_is_met_exactly_by_every_rule(formula, family, select):
    data = make_units()
    results = am.assure(f"{formula}, top=0.1", data, family, select).fit(n_boot=2)
    assert (results.compare()["n_selected"] == 30).all()
    estimates = results.model.endog
    above = (
        estimates > results.thresholds if family == "gaussian" else estimates >= results.thresholds
    )
    np.testing.assert_array_equal(results.selected, above if select == "above" else ~above)
    if "ensemble" not in formula:
        tied = np.isclose(estimates, results.thresholds, rtol=1e-7) & (family != "gaussian")
        assert results.predict(data[::-1]).sort_index().equals(results.selected & ~tied)
    assert str(results.summary()).index("True mean:") < str(results.summary()).index("Rule:")


@pytest.mark.parametrize("method", ["assure", "stable"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_a_budget_is_never_passed(formula, family, method):
    data = make_units().assign(w=np.arange(300) % 4)
    results = am.assure(f"{formula}, budget=600, spend=t, weights=w", data, family).fit(
        method, n_boot=2
    )
    table = results.to_frame("plugin", "naive", "p<0.05").filter(like="selected")
    assert (data.t @ table <= 600).all() and data.t @ results.selected > 500
    assert not results.selected[data.w == 0].any()


@pytest.mark.parametrize("method", ["assure", "stable", "plugin"])
def test_a_ceiling_that_does_not_bind_changes_nothing(method):
    data = make_units()
    free = am.assure("y ~ shrink(se) + x | cost=0.3", data).fit(method, n_boot=10)
    formula = f"y ~ shrink(se) + x | cost=0.3, at_most={free.n_selected}"
    capped = am.assure(formula, data).fit(method, n_boot=10)
    assert capped.params.equals(free.params) and capped.selected.equals(free.selected)
    assert (capped.shift, capped.welfare, capped.welfare_se) == (0, free.welfare, free.welfare_se)


def test_thresholds_carry_the_shift_to_new_rows():
    data, new = make_units(), make_units(seed=1)
    results = am.assure("y ~ shrink(se) | cost=K, budget=900, spend=t, weights=w", data).fit()
    b = results.params
    expected = (
        new.K + results.shift * new.t / new.w + new.se**2 * (b["Intercept"] + b["cost"] * new.K)
    )
    np.testing.assert_allclose(results.predict(new, "threshold"), expected)


def test_empirical_bayes_ranks_by_surplus_for_the_money():
    data = make_units()
    results = am.empirical_bayes(
        "y ~ shrink(se) | cost=K, budget=900, spend=t, weights=w", data
    ).fit()
    order = (data.w * (results.posterior_mean - data.K) / data.t).sort_values(ascending=False).index
    assert results.selected[order].equals((data.t[order].cumsum() <= 900).rename("selected"))


def test_a_prior_without_variance_ranks_as_its_limit_does():
    data = make_units().assign(y=lambda d: 0.2 * d.y)
    results = am.empirical_bayes("y ~ shrink(se) | top=20", data, check_noise=False).fit()
    assert results.prior.tau2 == 0
    score = (data.y - results.prior.coef.iloc[0]) / data.se**2
    assert set(data.index[results.selected]) == set(score.nlargest(20).index)


def test_ties_are_broken_reproducibly():
    data = pd.DataFrame({"y": np.tile([0, 1, 2, 3], 25)})
    first, second = (am.assure("y ~ shrink() | top=10", data, "poisson").fit() for _ in range(2))
    assert first.selected.equals(second.selected) and list(data.y[first.selected]) == [3] * 10
    assert "25 units tie" in str(first.summary())


def test_small_shares_beat_naive_ranking_where_noise_varies():
    rng = np.random.default_rng(0)
    mu, se = rng.normal(size=400), np.exp(0.8 * rng.normal(size=400))
    for share in (0.01, 0.05):
        table = am.simulate(mu, se, methods=["assure", "naive"], top=share, runs=20).table
        assert table.loc["assure", "welfare"] > 1.2 * table.loc["naive", "welfare"]


def test_the_top_third_of_a_calibrated_atlas_beats_linear_shrinkage(public_data):
    public_data("opportunity_atlas")
    atlas = am.datasets.calibrated_atlas()
    table = am.simulate(
        atlas.true_mean, atlas.se, methods=["assure", "plugin"], top=1 / 3, runs=4
    ).table
    assert 3 * (table.loc["assure", "welfare"] - table.loc["plugin", "welfare"]) >= 0.003


@pytest.mark.parametrize(("formula", "family"), [MODELS[1], MODELS[6]])
def test_whole_weights_are_repeated_rows(formula, family):
    data, bandwidth = make_units(), 0.3 if family == "gaussian" else None
    weighted = am.assure(f"{formula}, weights=w", data, family)
    repeated = am.assure(formula, data.loc[data.index.repeat(data.w)], family, check_noise=False)
    assert weighted.welfare(0.2, bandwidth) == pytest.approx(repeated.welfare(0.2, bandwidth))
    fits = [model.fit(bandwidth=bandwidth) for model in (weighted, repeated)]
    assert fits[0].welfare_insample == pytest.approx(fits[1].welfare_insample)


@pytest.mark.parametrize("method", ["assure", "stable"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_below_is_the_complement_of_above(formula, family, method):
    data = make_units()
    above, below = (
        am.assure(formula, data, family, s).fit(method, n_boot=2) for s in ("above", "below")
    )
    assert below.selected.equals(~above.selected)
    everyone = above.compare().loc["all", "welfare"]
    assert below.welfare == pytest.approx(above.welfare - everyone)


def test_a_unit_dearer_than_the_whole_budget_changes_nothing():
    data = make_units().assign(size=1.0)
    data.loc[(data.y / data.se).idxmax(), "size"] = 60.0
    results = am.assure("y ~ shrink(se) | weights=size, spend=size, budget=50", data).fit(n_boot=10)
    assert (results.compare()["n_selected"][:3] == 50).all()
    lower, upper = results.welfare_conf_int()
    assert lower < np.average(data.mu * results.selected, weights=data["size"]) < upper < 0.5


@pytest.mark.parametrize("lumpy", [False, True])
def test_units_at_the_margin_do_not_bias_welfare(lumpy):
    rng, errors = np.random.default_rng(0), []
    mu, size = np.append(2.5, rng.normal(size=59)), np.append(10.0 if lumpy else 1, np.ones(59))
    for _ in range(600):
        options = {"budget": 12 if lumpy else 1, "spend": size, "weights": size}
        results = am.Assure(rng.normal(mu), np.ones(60), **options).evaluate("naive")
        errors.append(results.welfare - np.average(mu * results.selected, weights=size))
    # The large unit lies far out in the prior, and a little of its shrinkage is left.
    assert abs(np.mean(errors)) < np.std(errors) * (0.25 if lumpy else 3 / np.sqrt(600))


def test_rounding_does_not_cost_a_unit():
    data = make_units()
    assert am.assure("y ~ shrink(se) | budget=3.0, spend=0.1", data).fit().n_selected == 30


def test_a_users_class_that_ignores_the_cost_is_still_shifted():
    data, common = make_units(), am.Rule(lambda b, se, cost, x: b[0], [(-5, 5)])
    results = am.assure("y ~ rule(se) | at_most=10", data, rule=common).fit()
    assert set(data.index[results.selected]) == set(data.y.nlargest(10).index)


def test_a_constant_cost_does_not_matter_under_top():
    data = make_units()
    formulas = (f"events ~ tstat(t) + x | top=20, cost={cost}" for cost in (0, 1e-9, 0.1))
    first, *others = (am.assure(formula, data, "poisson").fit() for formula in formulas)
    assert all(other.selected.equals(first.selected) for other in others)

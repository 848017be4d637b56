"""by= and shared=: limits within groups, and what their selections pay."""

import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import PRIORS, make_units
from scipy import stats

import assuremodels as am

DATA = make_units(240).assign(
    group=lambda d: "g" + (d.index % 31 * (d.index % 3 > 0) + d.index % 7).astype(str),
    control=lambda d: 0.7 * d.se.groupby(d.group).transform("min"),
    dof=8,
)
SIZES = DATA.groupby("group").size()
MODELS = [
    ("y ~ shrink(se) + x | cost=0.3", "gaussian"),
    ("y ~ shrink(se) | cost=0.3, df=dof, weights=w", "gaussian"),
    ("y ~ tstat(se) + x | cost=K, shared=control", "gaussian"),
    ("y ~ cutoff(se) | cost=K", "gaussian"),
    ("y ~ close(se) | cost=0.3", "gaussian"),
    ("y ~ among(se, 0, se, 2 * se) | cost=0.3, shared=control", "gaussian"),
    ("y ~ ensemble(se) + x | cost=0.3", "gaussian"),
    ("events ~ shrink(t) | cost=0.13", "poisson"),
    ("events ~ cutoff(t) + x | cost=0.13", "binomial"),
]


def small_case(seed):
    """A few groups of one to six units, with many ties."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(5), rng.integers(1, 7, 5))
    columns = {"y": rng.integers(-3, 4, len(group)) + 0.0, "g": rng.permutation(group)}
    data = pd.DataFrame(columns).assign(se=0.2, w=rng.integers(1, 3, len(group)))
    return data.assign(quota=rng.integers(0, 5, 5)[data.g] + (data.g == 0))


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("limit", ["top", "at_most"])
def test_no_other_subset_of_a_group_is_better(limit, select):
    for data in map(small_case, range(25)):
        formula = f"y ~ shrink(se) | cost=0.5, weights=w, {limit}=quota, by=g"
        results = am.assure(formula, data, select=select, check_noise=False).evaluate("naive")
        gain = data.w * (data.y - 0.5) * (1 if select == "above" else -1)
        for _, rows in data.groupby("g"):
            most = min(rows.quota.iloc[0], len(rows))
            sizes = [most] if limit == "top" else range(most + 1)
            subsets = (s for k in sizes for s in itertools.combinations(gain[rows.index], k))
            chosen = results.selected[rows.index]
            assert chosen.sum() in sizes and gain[rows.index] @ chosen == max(map(sum, subsets))


def test_each_group_spends_its_budget_as_it_would_alone():
    options = "cost=K, weights=w, spend=t, budget"
    data = DATA.assign(money=DATA.g.map({"a": 60, "b": 400, "c": 9000}))
    together = am.assure(f"y ~ shrink(se) | {options}=money, by=g", data).evaluate("naive")
    for _, rows in data.groupby("g"):
        alone = am.assure(f"y ~ shrink(se) | {options}={rows.money.iloc[0]}", rows)
        assert alone.evaluate("naive").selected.equals(together.selected[rows.index])


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_every_rule_and_comparator_meets_the_quotas(formula, family, select):
    results = am.assure(f"{formula}, top=0.4, by=group", DATA, family, select).fit(n_boot=2)
    table = results.to_frame("plugin", "naive", "p<0.05").filter(like="selected")
    assert table.groupby(DATA.group).sum().eq(np.floor(0.4 * SIZES), axis=0).all(axis=None)
    above = results.model.endog >= results.thresholds
    assert results.selected.equals((above if select == "above" else ~above).rename("selected"))
    assert list(results.shift.index) == list(SIZES.index)
    assert results.by_group()["payoff"].sum() == pytest.approx(results.welfare_total)
    assert " groups" in str(results.summary()).splitlines()[2]


@pytest.mark.parametrize("method", ["stable", "cb", "plugin", "sure"])
@pytest.mark.parametrize("limit", ["at_most=1", "budget=90, spend=t, shared=control"])
def test_every_method_stays_under_a_ceiling(limit, method):
    results = am.assure(f"y ~ shrink(se) + x | {limit}, by=group", DATA).fit(method, n_boot=4)
    used = (results.selected * (DATA.t / 90 if "budget" in limit else 1)).groupby(DATA.group).sum()
    assert used.mean() > 0.5 and used.max() <= 1
    lower, upper = results.welfare_conf_int(0.01)
    assert lower < np.mean(DATA.mu * results.selected) < upper


@pytest.mark.parametrize(("family", "term", "prior"), PRIORS)
def test_every_prior_takes_each_groups_best_posterior_mean(family, term, prior):
    formula = f"y ~ {term}(se)" if family == "gaussian" else f"events ~ {term}(t)"
    data = DATA.assign(t=40) if prior == "robbins" else DATA
    if prior == "parametric":
        results = am.assure(f"{formula} | top=1, by=group", data).fit("plugin", n_boot=2)
    else:
        model = am.empirical_bayes(f"{formula} | top=1, by=group", data, prior, family)
        results = model.fit(n_boot=2)
    means = results.posterior_mean
    chosen = means[results.selected].groupby(data.group).sum()
    np.testing.assert_allclose(chosen, means.groupby(data.group).max())
    assert np.isfinite(results.welfare_se)


def test_estimates_from_rows_are_chosen_within_groups():
    pupils = am.datasets.simulated_pupils(200)
    effects = am.estimates("score ~ lag + C(grade)", pupils, unit="teacher", block="classroom")
    effects = effects.join(pd.Series(np.arange(200) // 4, name="school").rename_axis("teacher"))
    results = am.assure("estimate ~ shrink(se) | top=1, by=school", effects).fit(n_boot=10)
    truth = pupils.groupby("teacher")["true_effect"].first()
    lower, upper = results.welfare_conf_int()
    assert results.n_selected == 50 and lower < np.mean(truth * results.selected) < upper


def test_predict_applies_the_limit_within_the_new_rows_groups():
    results = am.assure("y ~ shrink(se) | cost=0.2, at_most=1, by=group", DATA).fit()
    assert results.predict(DATA[::-1]).sort_index().equals(results.selected)
    new = make_units(seed=4).assign(group=lambda d: d.school)
    surplus = new.y - 0.2 - results.params.iloc[0] * new.se**2
    expected = (surplus == surplus.groupby(new.group).transform("max")) & (surplus > 0)
    np.testing.assert_array_equal(results.predict(new), expected)


def test_ties_go_by_a_lottery_that_the_order_of_the_groups_leaves_alone():
    data = pd.DataFrame({"y": np.tile([3, 3, 1], 200), "g": np.repeat(np.arange(200), 3)})
    model = am.assure("y ~ shrink() | top=1, by=g", data, "poisson")
    first, second = (model.evaluate("naive", seed=seed) for seed in (0, 1))
    assert (data.y[first.selected] == 3).all() and not first.selected.equals(second.selected)
    assert 70 < first.selected[::3].sum() < 130
    assert "400 units tie" in str(first.summary())


def test_the_order_of_the_rows_and_the_scale_do_not_matter():
    formula = "y ~ shrink(se) + x | cost=K, at_most=1, by=group, shared=control"
    other = DATA.sample(frac=1, random_state=0)
    other[["y", "se", "K", "control"]] *= 1e6
    first, second = (am.assure(formula, data).fit(n_boot=4) for data in (DATA, other))
    assert second.selected.sort_index().equals(first.selected)
    assert second.welfare == pytest.approx(1e6 * first.welfare, rel=1e-3)


def test_one_group_is_a_single_quota():
    one, whole = (
        am.assure(f"y ~ shrink(se) | top=40{by}", DATA.assign(all="x")).fit("plugin", n_boot=4)
        for by in (", by=all", "")
    )
    assert one.selected.equals(whole.selected)
    assert one.shift["x"] == pytest.approx(whole.shift)
    assert one.welfare == pytest.approx(whole.welfare, abs=0.1 * whole.welfare_se)


def test_small_groups_stay_whole_and_large_ones_do_not():
    small = am.assure("y ~ shrink(se) | top=1, by=school", DATA).fit(n_boot=4)
    told = am.assure("y ~ shrink(se) | top=1, by=school, cluster=school", DATA).fit(n_boot=4)
    assert small.welfare == pytest.approx(told.welfare) and small.df_resid_inference == 47
    mixed = make_units(900).assign(g=np.searchsorted([20, 400], np.arange(900), "right"))
    assert am.assure("y ~ shrink(se) | top=0.3, by=g", mixed).fit().df_resid_inference > 100


@pytest.mark.parametrize("shared", [0.0, 0.8])
@pytest.mark.parametrize("rule", ["naive", "p<0.05"])
def test_welfare_is_unbiased_for_the_winners(rule, shared):
    """The winners' own estimates overstate the total by 40% or more."""
    rng, count = np.random.default_rng(1), 40_000
    test = np.repeat(np.arange(count), rng.integers(1, 6, count))
    mu, own = rng.normal(-0.2, 0.8, len(test)), rng.lognormal(-0.4, 0.4, len(test))
    y = rng.normal(mu, own) + shared * rng.normal(size=count)[test]
    options = {"at_most": 1, "by": test} | ({"shared": shared} if shared else {})
    results = am.Assure(y, np.hypot(own, shared), **options).evaluate(rule)
    truth = np.mean(mu * results.selected)
    assert abs(results.welfare - truth) < 3 * results.welfare_se < 0.12 * truth
    assert np.mean(y * results.selected) > 1.4 * truth


def test_a_prior_uses_the_other_arms_to_learn_the_controls_noise():
    """The exact posterior means of a normal model, from the whole covariance matrix."""
    rng, count = np.random.default_rng(2), 5_000
    own = rng.lognormal(-0.6, 0.3, (count, 4))
    mu = rng.normal(size=(count, 4))
    y = rng.normal(mu, own) + rng.normal(size=(count, 1))
    covariance = 1 + np.eye(4) * (1 + own[:, None] ** 2)
    exact = np.linalg.solve(covariance, y[..., None]).ravel()
    options = {"at_most": 1, "by": np.repeat(np.arange(count), 4), "shared": 1.0}
    results = am.EmpiricalBayes(y.ravel(), np.hypot(own, 1).ravel(), **options).fit(n_boot=4)
    assert np.std(results.posterior_mean - exact) < 0.04 * np.std(exact)
    assert abs(results.welfare - np.mean(mu.ravel() * results.selected)) < 3 * results.welfare_se


def test_simulate_draws_the_shared_noise():
    """Of two like arms the better has the true mean 0, and is shipped unless both are below 0."""
    test = np.repeat(np.arange(2000), 2)
    options = {"at_most": 1, "by": test, "methods": ["naive"], "runs": 3}
    runs = am.simulate(0 * test, np.ones(4000), shared=0.9, **options).runs
    neither = stats.multivariate_normal(cov=[[1, 0.81], [0.81, 1]]).cdf([0, 0])
    assert runs["n_selected"].mean() / 2000 == pytest.approx(1 - neither, abs=0.02)


def test_by_group_and_the_summary_give_what_was_asked():
    arms = am.datasets.simulated_arms(200).set_index(["test", "arm"])
    formula = "lift ~ shrink(se) | at_most=1, by=test, shared=control_se"
    results = am.assure(formula, arms).fit(n_boot=4)
    table, shipped, text = results.by_group(), arms[results.selected], str(results.summary())
    assert table["n"].equals(arms.groupby("test").size().rename("n"))
    assert list(table["best"].dropna()) == list(shipped.index)
    np.testing.assert_allclose(table["estimate"].dropna(), shipped["lift"])
    assert f"in {len(shipped)} of 200 groups" in text
    assert f"Total welfare:  {results.welfare * len(arms):.4g}" in text
    with pytest.raises(ValueError, match="needs groups"):
        am.assure("lift ~ shrink(se)", arms).fit().by_group()


def test_selecting_everything_asks_whether_the_rows_were_filtered():
    winners = DATA.assign(y=DATA.y + 20)
    notes = am.assure("y ~ shrink(se)", winners).fit(n_boot=2).summary().extra_txt
    assert "filtered on their estimates" in " ".join(notes.split()) and "by=test" in notes


def test_a_quota_above_a_groups_size_takes_the_group_with_a_note():
    data = DATA.assign(group=DATA.group.where(DATA.index > 0, "alone"))
    results = am.assure("y ~ shrink(se) | top=4, by=group", data).fit(n_boot=2)
    sizes = data.groupby("group").size()
    assert list(results.by_group()["n_selected"]) == list(sizes.clip(upper=4))
    assert f"selected whole: {np.sum(sizes < 4)}." in " ".join(results.summary().extra_txt.split())


def test_a_row_without_a_group_is_dropped():
    data = DATA.assign(group=DATA.group.where(DATA.index > 4))
    results = am.assure("y ~ shrink(se) | top=1, by=group", data).fit()
    clean = am.assure("y ~ shrink(se) | top=1, by=group", DATA[5:]).fit()
    assert not results.selected[:5].any() and results.selected[5:].equals(clean.selected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("by=group", "go together"),
        ("top=1, shared=control", "go together"),
        ("top=w", "unless by= gives groups"),
        ("top=w, by=group", "'w' varies within a group"),
        ("top=1, by=group, shared=0.5 * se", "varies within a group"),
        ("top=1, by=group, shared=2 * control", "is not below the standard error"),
        ("top=1, by=group, shared=-control", "is negative"),
        ("top=0.01, by=group", "allows no unit in any group"),
        ("top=1, by=school, cluster=g", "cuts across"),
        ("top=1, by=group, shared=control, df=dof", "shared="),
        ("top=1, by=g + group", "by="),
    ],
)
def test_limits_that_make_no_sense_are_refused(options, message):
    with pytest.raises((am.DataError, am.FormulaError), match=message):
        am.assure(f"y ~ shrink(se) | {options}", DATA)


def test_arms_with_an_unstated_control_are_refused():
    with pytest.raises(am.DataError, match="give that control's standard error as shared="):
        arms = am.datasets.simulated_arms().assign(lift=lambda d: d.lift - d.true_lift)
        am.assure("lift ~ shrink(se) | at_most=1, by=test", arms)


@pytest.mark.parametrize("shared", ["", ", shared=control"])
def test_a_rule_cannot_read_the_noise_off_a_proportions_standard_error(shared):
    rng, test = np.random.default_rng(3), np.repeat(np.arange(1500), 6)
    rate = 0.1 + 0.012 * rng.normal(size=len(test))
    p, q = rng.binomial(400, rate) / 400, (rng.binomial(400, 0.1, 1500) / 400)[test]
    control = np.sqrt(q * (1 - q) / 400) * bool(shared)
    data = {"y": p - (q if shared else 0.1), "control": control, "test": test}
    data["se"] = np.hypot(np.sqrt(p * (1 - p) / 400), control)
    formula = f"y ~ shrink(se) | top=1, by=test{shared}"
    results = am.assure(formula, data, check_noise=bool(shared)).fit(n_boot=4)
    assert abs(results.welfare - np.mean((rate - 0.1) * results.selected)) < 2 * results.welfare_se
    assert "pooled over the group" in " ".join(str(results.summary()).split())
    assert pickle.loads(pickle.dumps(results)).predict(data).equals(results.selected)


def test_a_small_group_may_not_have_a_coefficient_to_itself():
    for term in ("C(school)", "C(school, Sum)"):
        with pytest.raises(am.DataError, match="have coefficients to themselves"):
            am.assure(f"y ~ shrink(se) + {term} | top=1, by=school", DATA)
    assert am.assure("y ~ shrink(se) + C(g) | top=1, by=g", DATA).fit("plugin").n_selected == 3


def test_groups_with_a_control_stay_whole_at_any_size():
    rng, group = np.random.default_rng(5), np.repeat(np.arange(3), 300)
    for _ in range(20):  # nor is a control's noise taken for a leak
        y = rng.normal(size=900) + 2 * rng.normal(size=3)[group]
        x = np.column_stack([np.ones(900), rng.normal(size=3)[group]])
        model = am.Assure(y, np.full(900, 5**0.5), x, at_most=0.5, by=group, shared=2.0)
    assert model.evaluate("naive").df_resid_inference == 2


def test_a_column_of_shares_stays_one_in_predict():
    data = DATA.assign(share=np.where(DATA.school % 2, 0.5, 1.0))
    results = am.assure("y ~ shrink(se) | top=share, by=school", data).fit("plugin")
    assert results.predict(data[data.share == 1]).all()


def test_notes_on_lone_rows_and_on_budgets_that_are_left():
    winners = DATA.loc[DATA.groupby("school").y.idxmax()]
    report = am.assure("y ~ shrink(se) | cost=1, at_most=1, by=school", winners).evaluate("naive")
    assert "Nearly every group has a single row" in report.summary().extra_txt
    lumpy = {"y": [1.2, 10, 2] * 2, "se": [0.01] * 6, "price": [1, 10, 3] * 2, "g": list("aaabbb")}
    formula = "y ~ shrink(se) | budget=10, spend=price, by=g"
    results = am.assure(formula, lumpy, check_noise=False).evaluate("naive")
    assert list(results.by_group()["spent"]) == [1, 1]
    assert "90% of it is left" in results.summary().extra_txt


def test_counts_have_no_shared_noise():
    with pytest.raises(am.FormulaError, match="shared="):
        am.assure("events ~ shrink(t) | top=1, by=group, shared=0.1", DATA, "binomial")


@pytest.mark.parametrize("method", ["assure", "plugin"])
def test_saved_results_keep_their_groups(method):
    formula = "y ~ shrink(se) | at_most=1, by=group, shared=control"
    results = am.assure(formula, DATA).fit(method, n_boot=4)
    for opened in (pickle.loads(pickle.dumps(results)), copy.deepcopy(results)):
        assert opened.by_group().equals(results.by_group())
        assert str(opened.summary()) == str(results.summary())
        assert opened.predict(DATA[:50]).equals(results.predict(DATA[:50]))


def test_asos_runs_as_it_is_laid_out(public_data):
    asos = public_data("asos")
    formula = """I(mean_t - mean_c) ~ shrink(np.sqrt(variance_t / count_t + variance_c / count_c))
        | at_most=1, by=experiment_id, shared=np.sqrt(variance_c / count_c)"""
    for _, metric in asos.groupby("metric_id"):
        results = am.assure(formula, metric).fit(n_boot=10)
        shipped = metric[results.selected]
        assert shipped["experiment_id"].is_unique and results.nobs == metric["variance_t"].count()
        assert 0 < results.welfare_total < (shipped["mean_t"] - shipped["mean_c"]).sum()

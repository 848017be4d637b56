"""The estimate of welfare: without a good prior, for new units, and for choices made by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import make_units
from scipy import stats

import assuremodels as am
from assuremodels.inference.payoffs import PosteriorPayoffs

DATA = make_units()


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_the_correction_is_unbiased_whatever_the_posterior_mean_is(family, select):
    """Summed over every value that one unit's observation can take, at a known mean."""
    if family == "gaussian":
        y, scale, mu, threshold = np.linspace(-9, 11, 4001), 1.0, 0.7, 1.2
        chances = stats.norm.pdf(y, mu) * (y[1] - y[0])
    else:
        y, scale, mu, threshold = np.arange(41.0), 40.0, 0.15, 7.0
        chances = (stats.poisson(mu * scale) if family == "poisson" else stats.binom(40, mu)).pmf(y)
    model = am.Assure(y, 0 * y + scale, cost=0.2, family=family, select=select, check_noise=False)
    analysis, wrong = model.evaluate(threshold)._analysis, 0.3 + 0.2 * np.sin(y)
    prior = SimpleNamespace(
        posterior_mean=lambda units: wrong,
        posterior_sd=lambda units: 0 * y + 0.1,
        moments=lambda units: np.full((3, len(y)), 0.25),
    )
    payoffs = PosteriorPayoffs(
        analysis.averages, SimpleNamespace(prior=prior, seen=lambda units: units)
    )
    correction, chance = payoffs.corrections(analysis.selection)
    expected = chances @ ((mu - wrong) * chance) * (1 if select == "above" else -1)
    assert chances @ correction == pytest.approx(expected, abs=1e-9) and abs(expected) > 0.01


def test_a_prior_that_cannot_fit_leaves_no_bias():
    rng, rows = np.random.default_rng(0), []
    se = rng.lognormal(0, 0.4, 20_000)
    mu = np.sin(60 * se) * (se < 1) + np.sign(se - 1) * (rng.exponential(1, len(se)) - 1)
    for _ in range(6):
        model = am.Assure(rng.normal(mu, se), se, cost=0.5)
        results = model.evaluate(np.where(np.sin(60 * se) > 0, 0.2, 1.5) * se)
        paid = np.mean((mu - 0.5) * results.selected)
        plain = results.score(results.selected)["welfare"].iloc[0]
        rows.append(np.subtract([results.welfare, plain], paid) / results.welfare_se)
    corrected, by_posterior = np.mean(rows, axis=0)
    assert abs(corrected) < 1 and abs(by_posterior) > 2


@pytest.mark.parametrize("limit", [{}, {"top": 0.1}])
def test_intervals_are_neither_short_nor_wide(limit):
    scores = []
    for rng in map(np.random.default_rng, range(80)):
        mu, se = rng.gamma(2, 0.5, 300), rng.lognormal(0, 0.4, 300)
        results = am.Assure(rng.normal(mu, se), se, cost=1.2, **limit).fit("plugin", n_boot=4)
        scores.append(
            (results.welfare - np.mean((mu - 1.2) * results.selected)) / results.welfare_se
        )
    assert abs(np.mean(scores)) < 0.3 and 0.75 < np.std(scores) < 1.15


def test_the_error_in_a_pooled_variance_counts():
    rows = []
    for rng in map(np.random.default_rng, range(40)):
        mu, unit = rng.normal(0, 0.5, 600), np.repeat(np.arange(600), 1 + (np.arange(600) < 40))
        effects = am.estimates("y ~ 1", {"y": rng.normal(mu[unit], 0.7), "unit": unit}, "unit")
        fit = am.assure("estimate ~ shrink(se) | cost=0.2", effects).evaluate("naive")
        rows.append((fit.welfare - np.mean((mu - 0.2) * fit.selected), fit.welfare_se))
    error, se = np.linalg.norm(rows, axis=0)
    assert 0.7 < error / se < 1.3


def test_only_the_interval_for_new_units_covers_the_population():
    hits = []
    for rng in map(np.random.default_rng, range(200)):
        results = am.Assure(rng.normal(0, np.hypot(1, 0.3), 300), np.full(300, 0.3)).evaluate(0.5)
        truth = stats.norm.pdf(0.5, 0, np.hypot(1, 0.3))  # the covariance is 1
        limits = [results.welfare_conf_int(new_units=new) for new in (False, True)]
        hits.append([lower <= truth <= upper for lower, upper in limits])
    these, new = np.mean(hits, axis=0)
    assert these < 0.8 and new >= 0.9


def weak(seed, n=600, columns=10):
    """Units whose covariates are useless, and what each would pay at a cost of 0.2."""
    rng = np.random.default_rng(seed)
    mu, se = rng.normal(0, 0.5, n), rng.lognormal(0, 0.3, n)
    data = pd.DataFrame(rng.normal(size=(n, columns))).add_prefix("x")
    return data.assign(y=rng.normal(mu, se), se=se), mu - 0.2


def test_the_best_of_many_formulas_is_not_flattered():
    errors = []
    for data, pays in map(weak, range(14)):
        formulas = [f"y ~ shrink(se) + x{k} | cost=0.2" for k in range(6)]
        best = am.best_of(formulas, data, n_boot=2)
        alone = best.model.fit(n_boot=2)
        assert best.selected.equals(alone.selected) and best.params.equals(alone.params)
        errors.append(np.subtract([best.welfare, alone.welfare], np.mean(pays * best.selected)))
    corrected, own = np.mean(errors, axis=0)
    assert own - corrected > 0.002 and abs(corrected) < 2 * np.std(errors) / 14**0.5


def test_best_of_returns_the_best_and_lists_all():
    formulas = {"<plain>": "y ~ shrink(se) | cost=K", "rich": "y ~ auto(se) + x | cost=K"}
    results, rich = am.best_of(formulas, DATA, method="plugin"), am.assure(formulas["rich"], DATA)
    assert results.model.formula == formulas["rich"]
    table = results.summary(digits=6).tables[3]
    assert [row[0] for row in table.data[1:]] == list(formulas) and "<plain>" not in table.as_html()
    assert float(table.data[2][2]) == pytest.approx(rich.fit().welfare, rel=1e-5)
    assert results.compare().loc["fitted", "welfare"] == results.welfare
    assert am.best_of([formulas["rich"]], DATA).welfare == rich.fit().welfare


def test_best_of_reads_the_callers_variables():
    price = 0.3
    results = am.best_of(["y ~ shrink(se) | cost=price", "y ~ tstat(se) | cost=0.3"], DATA)
    assert np.all(results.to_frame()["cost"] == price)


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ("y ~ shrink(se)", "list of formulas"),
        ([], "list of formulas"),
        (["y ~ shrink(se)", "y ~ shrink(se) | cost=1"], "different costs"),
        (["y ~ shrink(se)", "y ~ shrink(se) | top=9"], "different limits"),
        (["y ~ shrink(se)", "y ~ shrink(se) + gaps"], "different rows"),
    ],
)
def test_best_of_refuses_what_cannot_be_compared(formulas, message):
    with pytest.raises(ValueError, match=message):
        am.best_of(formulas, DATA.assign(gaps=DATA.x.where(DATA.index > 0)))


@pytest.mark.parametrize("select", ["above", "below"])
def test_a_list_is_scored_both_ways(select):
    data, sign = DATA.assign(y=DATA.y.where(DATA.index > 0)), 1 if select == "above" else -1
    results = am.assure("y ~ shrink(se) | cost=K, weights=w", data, select=select).fit("plugin")
    chosen, used = (DATA.y > 1) | (DATA.index == 0), data[1:]
    table = results.score(chosen)
    for row, means in ("used the estimates", results.posterior()["mean"]), ("ignored them", data.y):
        expected = sign * np.average(((means - data.K) * chosen)[1:], weights=used.w)
        assert table.loc[row, "welfare"] == pytest.approx(expected)
    plain = np.linalg.norm((used.w * used.se)[chosen[1:]]) / used.w.sum()
    assert table.loc["ignored them", "welfare_se"] == pytest.approx(plain)
    for same in list(chosen), chosen.astype(int), chosen.astype("boolean").where(DATA.index > 0):
        assert results.score(same).equals(table)
    row = results.compare(agency=chosen).loc["agency"]
    assert row[["welfare", "welfare_se"]].equals(table.iloc[0].rename("agency"))
    assert row["gain"] == pytest.approx(results.welfare - row["welfare"])
    assert (
        "used these estimates, by the posterior alone: agency"
        in results.summary(agency=chosen).extra_txt
    )
    assert results.to_frame(agency=chosen)["selected_agency"][1:].equals(chosen[1:])
    later = results.validate(DATA.mu, agency=chosen).loc["agency", "welfare"]
    assert later == pytest.approx(
        sign * np.average(((DATA.mu - DATA.K) * chosen)[1:], weights=used.w)
    )


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (DATA.index[:5], "5 values for 300 rows"),
        (DATA.index, "neither True nor False"),
        ((DATA.y > 0).where(DATA.index > 0), "neither True nor False"),
        ((DATA.y > 0)[::-1], "index"),
        (True, "not a list"),
    ],
)
def test_what_is_no_list_of_decisions_is_refused(chosen, message):
    with pytest.raises(am.DataError, match=message):
        am.assure("y ~ shrink(se)", DATA).evaluate("naive").score(chosen)


def test_thresholds_that_were_fitted_to_the_estimates_are_not_flattered():
    errors = []
    for data, pays in map(weak, range(10)):
        fit = am.Assure(data.y, data.se, data.filter(like="x").assign(one=1.0), cost=0.2).fit()
        data["fitted"] = fit.thresholds
        given = am.assure("y ~ shrink(se) | cost=0.2", data).evaluate("fitted")
        among = am.assure("y ~ among(se, fitted, 1) | cost=0.2", data).fit(n_boot=4)
        paid = [np.mean(pays * each.selected) for each in (given, among, given)]
        errors.append(np.subtract([given.welfare, among.welfare, given.welfare_insample], paid))
    *corrected, insample = np.mean(errors, axis=0)
    assert np.abs(corrected).max() < insample / 5


def test_thresholds_are_credited_with_what_they_could_know_and_no_more():
    data, pays = weak(0, 20_000, 2)
    model = am.assure("y ~ shrink(se) | cost=0.2", data)
    honest = model.evaluate(np.where(pays + 0.5 * data.x0 > 0, 0.0, 2.0))
    leaky = model.evaluate(np.where(data.y + 1.5 * data.x0 > 1.5, -np.inf, np.inf))
    for results in honest, leaky:
        assert abs(results.welfare - np.mean(pays * results.selected)) < 3 * results.welfare_se
        assert "seem to know more" in results.summary().extra_txt
    assert (
        leaky.welfare_insample > 0.1
        and honest.welfare > 5 * honest.welfare_se
        and leaky.welfare < 0.02
    )


@pytest.mark.parametrize("limit", ["", ", top=100", ", top=2000", ", top=1, by=group"])
def test_a_list_that_ignored_the_estimates_pays_their_plain_mean_under_any_limit(limit):
    data, pays = weak(1, 3000, 2)
    model = am.assure(f"y ~ shrink(se) | cost=0.2{limit}", data.assign(group=data.index // 4))
    results = model.evaluate(np.where(pays + data.x0 > 0, -np.inf, np.inf))
    assert results.welfare == pytest.approx(np.mean((data.y - 0.2) * results.selected))

"""`sensitivity`, `validate`, and tests at any level."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from helpers import make_units
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import assuremodels as am

DATA = make_units(300).set_axis([f"u{k}" for k in range(300)])
LATER = DATA["mu"] + np.random.default_rng(9).normal(0, DATA["se"])


@pytest.mark.parametrize("options", [{}, {"top": 0.2}, {"select": "below"}])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_row_of_the_true_factor_is_unbiased(family, options):
    rng, n = np.random.default_rng(0), 19_000
    mu, t = rng.gamma(9, 1 / 9, n), rng.uniform(15, 40, n)
    if family == "gaussian":
        y, scale = rng.normal(mu, 1.5 / t**0.5), 1 / t**0.5
    else:
        y, scale = rng.poisson(rng.gamma(mu * t / 1.25, 1.25)), t
    fit = am.Assure(y, scale, cost=1.1, family=family, **options).fit("plugin", n_boot=4)
    paid = np.mean((mu - 1.1) * fit.selected) * (-1 if "select" in options else 1)
    table = fit.sensitivity([1, 1.5])
    assert_allclose(table.loc[1], [fit.welfare, fit.welfare_se])
    assert abs(table.at[1.5, "welfare"] - paid) < 2.5 * table.at[1.5, "welfare_se"]
    assert fit.welfare - paid > 6 * fit.welfare_se


@pytest.mark.parametrize("options", ["cost=0.3", "top=30"])
def test_the_summarys_factor_is_where_the_payoff_ends(options):
    fit = am.assure(f"y ~ shrink(se) | {options}", DATA).fit()
    factor = float(re.search(r"noise were ([\d.]+)", " ".join(str(fit.summary()).split()))[1])
    before, after = fit.sensitivity([factor - 0.006, factor + 0.006])["welfare"]
    assert before > (0 if "cost" in options else 0.1 * DATA["y"].mean()) > after
    with pytest.raises(ValueError, match="positive"):
        fit.sensitivity([0])


@pytest.mark.parametrize("select", ["above", "below"])
def test_validation_is_the_mean_payoff_on_the_later_measurement(select):
    fit = am.assure("y ~ shrink(se) | cost=K, weights=w", DATA, select=select).fit()
    table, frame = fit.validate(LATER, "auto"), fit.to_frame("auto")
    payoffs, w = (LATER - DATA["K"]) * (1 if select == "above" else -1), DATA["w"] / DATA["w"].sum()
    gains = payoffs * (frame["selected"] * 1.0 - frame["selected_auto"])
    expected = w @ (payoffs * fit.selected), w @ payoffs, w @ gains
    assert_allclose([*table.loc[["fitted", "all"], "welfare"], table.at["auto", "gain"]], expected)
    assert table.at["auto", "gain_se"] == pytest.approx(np.linalg.norm(w * (gains - w @ gains)))
    pd.testing.assert_frame_equal(table[["n_selected"]], fit.compare("auto")[["n_selected"]])


def test_later_is_matched_by_label_and_may_lack_some_units():
    fit = am.assure("y ~ shrink(se)", DATA.assign(y2=LATER)).fit()
    table, frame = fit.validate(LATER), LATER[::-1].to_frame("again")
    for other in fit.validate("y2"), fit.validate("again", data=frame), fit.validate(list(LATER)):
        pd.testing.assert_frame_equal(other, table)
    some = pickle.loads(pickle.dumps(fit)).validate(LATER[100:])
    assert some.at["fitted", "welfare"] == pytest.approx((LATER * fit.selected)[100:].mean())
    assert some.at["all", "n_selected"] == 200


def test_errors_come_from_the_clusters_that_were_measured_again():
    data = DATA.assign(c=np.arange(300) // 10)
    fit = am.assure("y ~ shrink(se) | cluster=c", data).fit()
    row = fit.validate(LATER[:40]).loc["all"]
    means = (LATER * (fit.selected - 1.0))[:40].groupby(data["c"]).mean()
    expected = stats.t.interval(0.95, 3, means.mean(), means.sem())
    assert_allclose(row[["gain_lower", "gain_upper"]], expected)
    with pytest.raises(am.DataError, match="single cluster"):
        fit.validate(LATER[:10])


def test_later_estimates_must_be_in_the_models_units():
    pupils = am.datasets.simulated_pupils()
    first, second = (am.estimates("score ~ lag", pupils[k::2], unit="teacher") for k in (0, 1))
    fit = am.assure("estimate ~ shrink(se)", first).fit("plugin")
    expected = (second.frame["estimate"] * fit.selected).mean()
    assert fit.validate(second).at["fitted", "welfare"] == pytest.approx(expected)
    with pytest.raises(am.DataError, match="those units"):
        am.assure("I(10 * estimate) ~ shrink(10 * se)", first).fit("plugin").validate(second)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (DATA["events"] / DATA["t"], "themselves"),
        ((DATA["events"] / DATA["t"]).round(3).astype("float32"), "themselves"),
        (DATA["events"] + 1, "divide each count"),
        (DATA["events"] // 2, "divide each count"),
        (100 * DATA["events"] / DATA["t"], "units of the estimates"),
        ((DATA["events"] + 1).div(DATA["t"]).set_axis(DATA.index[::-1]), "given order"),
        (LATER.abs().reset_index(drop=True), "same index"),
        ([0.1, 0.2], "one number for each"),
        ("nothing", "no column"),
    ],
)
def test_what_is_no_second_measurement_is_refused(later, message):
    fit = am.assure("events ~ shrink(t) | cost=0.13", DATA, "poisson").fit()
    with pytest.raises(am.DataError, match=message):
        fit.validate(later)


def test_later_finds_its_units_however_they_are_labelled():
    pupils = am.datasets.simulated_pupils(200)
    first, second = (am.estimates("score ~ lag", pupils[k::2], unit="teacher") for k in (0, 1))
    fit, frame = am.assure("estimate ~ shrink(se)", first).fit("plugin"), second.frame[::-1]
    column, expected = frame["estimate"], fit.validate(second)
    for later, data in (
        ("estimate", frame.reset_index()),
        ("z", {"z": column}),
        (dict(column), None),
    ):
        pd.testing.assert_frame_equal(fit.validate(later, data=data), expected)
    with pytest.raises(am.DataError, match="repeat"):
        fit.validate("score", data=pupils)
    for later in pupils["score"], pupils["score"].rename_axis(None):
        with pytest.raises(am.DataError, match="labelled by"):
            fit.validate(later)
    with pytest.raises(am.DataError, match="cannot compare rules"):
        fit.validate(column[fit.selected])
    bare = am.Assure(*first.frame[["estimate", "se"]].to_numpy()[::-1].T).fit("plugin")
    with pytest.raises(am.DataError, match="had no labels"):
        bare.validate(column)


def test_later_is_matched_by_the_names_of_the_index_levels():
    index = pd.MultiIndex.from_product([range(20), range(15)], names=["a", "b"])
    fit, later = am.assure("y ~ shrink(se)", DATA.set_axis(index)).fit(), LATER.set_axis(index)
    pd.testing.assert_frame_equal(fit.validate(later.swaplevel()), fit.validate(later))


@pytest.mark.parametrize("trials", [5, 10])
def test_sensitivity_is_right_for_a_few_trials_that_are_alike(trials):
    rng, strength = np.random.default_rng(0), (trials - 1) / (1.5**2 - 1) - 1
    mu = rng.beta(3, 7, 100_000)
    counts = rng.binomial(trials, rng.beta(mu * strength, (1 - mu) * strength))
    fit = am.Assure(counts, np.full(len(mu), trials), cost=0.35, family="binomial").evaluate(
        "naive"
    )
    welfare, se = fit.sensitivity(1.5).iloc[0]
    assert abs(welfare - np.mean((mu - 0.35) * fit.selected)) < 2.5 * se < 0.006


def test_a_quota_without_a_cost_is_held_against_a_lottery():
    fit = am.assure("I(y + 20) ~ shrink(se) | top=30", DATA, select="below").fit()
    answer, table = " ".join(fit.summary().tables[0].as_text().split()), fit.compare("lottery")
    assert f"{300 * table.at['lottery', 'gain']:#.4g} more than a lottery" in answer
    assert "Not counted" in answer and "above cost" not in answer
    assert "all" not in [*table.index, *fit.validate(LATER + 20).index]
    for limit in "top=300", "top=250, fdr=0.01":
        summary = am.assure(f"I(y + 1) ~ shrink(se) | {limit}", DATA).fit().summary()
        assert "lottery" not in summary.tables[0].as_text()


def test_an_expression_is_bracketed_where_it_is_multiplied():
    summary = str(am.assure("y ~ shrink(se + 0.1)", DATA).fit("plugin").summary())
    assert summary.count("(se + 0.1)^2") == 2


@pytest.mark.parametrize(("name", "level"), [("p<0.01", 0.01), ("p < .2", 0.2), ("p<1e-3", 0.001)])
def test_a_test_at_any_level_is_a_rule(name, level):
    model = am.assure("y ~ shrink(se) | cost=0.3", DATA)
    expected = stats.norm.sf(DATA["y"], 0.3, DATA["se"]) < level
    assert_array_equal(pickle.loads(pickle.dumps(model.evaluate(name))).predict(DATA), expected)
    assert model.fit().compare(name).at[f"p<{level}", "n_selected"] == expected.sum()
    counts = am.assure("events ~ shrink(t) | cost=0.1", DATA, "poisson").evaluate(name)
    assert_array_equal(
        counts.selected, stats.poisson.sf(DATA["events"] - 1, 0.1 * DATA["t"]) < level
    )
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.evaluate("p<5")


@pytest.mark.parametrize("select", ["above", "below"])
def test_a_t_threshold_is_given_as_a_p_value(select):
    fit = am.assure("y ~ tstat(se) | cost=0.8", DATA, select=select).fit()
    level = float(re.search(r"about p < ([\d.]+)", " ".join(str(fit.summary()).split()))[1])
    tail = stats.norm.sf if select == "above" else stats.norm.cdf
    assert level == pytest.approx(tail(fit.params.item()), abs=0.005)

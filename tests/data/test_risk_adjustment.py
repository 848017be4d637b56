"""Risk adjustment of two-valued outcomes, against logits on dummies and simulated truths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit

import assuremodels as am
from assuremodels.errors import DataError, FormulaError


def patients(units=20, size=80, level=-1.5, spread=0.4, seed=0):
    """Simulated patients, whose risk differs by hospital, and the true standardised rates."""
    rng, h = np.random.default_rng(seed), np.repeat(np.arange(units), size)
    x, intercepts = rng.normal(rng.normal(0, 0.6, units)[h]), rng.normal(level, spread, units)
    y = 1 * (rng.logistic(size=len(h)) < intercepts[h] + x)
    rows = pd.DataFrame({"h": h, "x": x, "y": y, "g": rng.integers(3, size=len(h))})
    rows["w"] = rng.uniform(0.5, 2, len(h))
    return rows, expit(intercepts[:, None] + x[:: 1 + len(x) // 3000]).mean(axis=1)


ROWS = patients()[0]


def on_dummies(controls, rows, **weights):
    model = smf.glm(f"y ~ 0 + C(h) + {controls}", rows, family=sm.families.Binomial(), **weights)
    return model.fit(tol=1e-13)


def margins(fit, rows, units, weights=None):
    return [np.average(fit.predict(rows.assign(h=h)), weights=weights) for h in units]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("block", [None, "g"])
def test_coefficients_and_rates_are_those_of_a_logit_on_dummies(weights, block):
    before, w = ROWS.copy(), ROWS["w"] if weights else pd.Series(1.0, ROWS.index)
    found = am.estimates("y ~ x + C(g)", ROWS, "h", block, weights=weights)
    fit, frame = on_dummies("x + C(g)", ROWS, var_weights=w), found.frame
    assert_allclose(found._controls["coef"], fit.params[found._controls.index], atol=1e-7)
    assert_allclose(frame["estimate"], margins(fit, ROWS, range(20), w), atol=1e-6, rtol=0)
    assert_allclose(frame["observed"], (w * ROWS["y"]).groupby(ROWS["h"]).sum())
    assert frame["expected"].sum() == pytest.approx(frame["observed"].sum())
    assert_frame_equal(ROWS, before)


def test_it_agrees_with_rs_glm():
    folder = Path(__file__).parents[1] / "programs"
    found = am.estimates(
        "died ~ age + ward", pd.read_csv(folder / "simulated_patients.csv"), "hospital"
    )
    lines = [line.split(",") for line in (folder / "logit.txt").read_text().splitlines()[1:]]
    theirs = {name: np.array(values, dtype=float) for name, *values in lines}
    for name in ("coef", "std err"):
        assert_allclose(
            found._controls.loc[["age", "ward[T.b]", "ward[T.c]"], name], theirs[name], 1e-6
        )
    assert_allclose(found.frame["estimate"], theirs["estimate"], atol=1e-6, rtol=0)
    assert_allclose(found.frame["expected"], theirs["expected"], 1e-7)


def test_errors_are_those_of_the_delta_method():
    rows = patients(8, 3000)[0]
    found, fit = am.estimates("y ~ x", rows, "h"), on_dummies("x", rows)
    risk = expit(fit.params.to_numpy()[:8, None] + fit.params["x"] * rows["x"].to_numpy())
    slope = risk * (1 - risk)
    jacobian = np.column_stack([np.diag(slope.mean(axis=1)), slope @ rows["x"] / len(rows)])
    covariance = jacobian @ fit.cov_params().to_numpy() @ jacobian.T
    assert_allclose(found.frame["se_own"], np.diag(covariance) ** 0.5, rtol=0.04)
    shared, apart = found._loadings @ found._loadings.T, ~np.eye(8, dtype=bool)
    assert_allclose(shared[apart], covariance[apart], atol=0.03 * np.abs(covariance[apart]).max())


def test_the_design_variance_is_that_at_the_common_intercept():
    rows = patients(200, 100, spread=0)[0]
    found = am.estimates("y ~ x", rows, "h")
    offset = found._controls.loc["x", "coef"] * rows["x"]
    risk = smf.glm("y ~ 1", rows, family=sm.families.Binomial(), offset=offset).fit().fittedvalues
    variance = risk * (1 - risk)
    expected = variance.mean() ** 2 / variance.groupby(rows["h"]).sum()
    assert expected.max() > 3 * expected.min()
    assert_allclose(found._views.pooled, expected, rtol=0.06)


def test_units_with_no_events_or_only_events_are_kept():
    rows = ROWS.assign(y=np.where(ROWS["h"] < 2, ROWS["h"], ROWS["y"]))
    found, fit = am.estimates("y ~ x", rows, "h"), on_dummies("x", rows[rows["h"] >= 2])
    assert list(found.frame["estimate"][:2]) == [0, 1] and (found.frame["se"] > 0.01).all()
    assert_allclose(found.frame["estimate"][2:], margins(fit, rows, range(2, 20)), atol=1e-6)


@pytest.mark.parametrize(("low", "high"), [(False, True), (0, 100), (1, 2), (1, -1)])
def test_any_two_values_are_mapped_to_0_and_1_and_back(low, high):
    base, span = am.estimates("y ~ x", ROWS, "h"), float(high) - float(low)
    found = am.estimates("y ~ x", ROWS.assign(y=np.where(ROWS["y"], high, low)), "h")
    assert_allclose(found.frame["estimate"], low + span * base.frame["estimate"], atol=1e-7)
    assert_allclose(found.frame["se"], abs(span) * base.frame["se"], 1e-6)
    select = "above" if span > 0 else "below"
    first = am.assure("estimate ~ shrink(se) | cost=0.25", base).fit("plugin")
    second = am.assure(f"estimate ~ shrink(se) | cost={low + span / 4}", found, select=select)
    second, expected = second.fit("plugin"), abs(span) * first.welfare_insample
    assert second.welfare_insample == pytest.approx(expected, rel=1e-5)
    assert abs(second.welfare - abs(span) * first.welfare) < second.welfare_se / 100


def test_the_units_and_origins_of_controls_and_weights_do_not_matter():
    rows = ROWS.assign(t=np.random.default_rng(1).integers(-5, 5, len(ROWS)).astype(float))
    moved = rows.assign(t=rows["t"] + 1990, x=1e-9 * rows["x"], w=1e7 * rows["w"])
    first, second = (
        am.estimates("y ~ x + t + I(t**2) + I(t**3)", data, "h", weights="w").frame
        for data in (rows, moved)
    )
    assert_allclose(first[["estimate", "se"]], second[["estimate", "se"]], rtol=1e-6)


@pytest.mark.parametrize("category", [0, 2])
def test_a_category_without_events_has_no_risk(category):
    rows = ROWS.assign(y=ROWS["y"] * (others := ROWS["g"] != category))
    found, fit = am.estimates("y ~ x + C(g)", rows, "h"), on_dummies("x + C(g)", rows[others])
    rates = others.mean() * np.array(margins(fit, rows[others], range(20)))
    assert_allclose(found.frame["estimate"], rates, atol=1e-6)
    assert found._controls.loc["x", "std err"] == pytest.approx(fit.bse["x"])
    assert found.frame["se"].between(0.01, 0.1).all()
    assert "No finite coefficient" in str(found.summary())


@pytest.mark.parametrize("controls", ["z", "x + z"])
def test_a_control_that_varies_only_in_a_unit_without_events_is_named(controls):
    rows = ROWS.assign(y=ROWS["y"] * (ROWS["h"] > 0), z=ROWS["w"] * (ROWS["h"] == 0))
    found = am.estimates(f"y ~ {controls}", rows, "h")
    without = am.estimates(f"y ~ {controls[:-1]}1", rows, "h")
    assert_allclose(found.frame["estimate"], without.frame["estimate"], atol=1e-6)
    assert found.frame.notna().all(axis=None) and found._controls.loc["z", "std err"] == np.inf


def test_a_control_that_repeats_another_changes_nothing():
    once, twice = (am.estimates(f"y ~ x + {more}C(g)", ROWS, "h") for more in ("", "I(2 * x) + "))
    assert_frame_equal(once.frame, twice.frame, rtol=1e-6)


def test_in_few_units_the_coefficients_errors_are_clustered_by_block():
    rng, b = np.random.default_rng(0), np.arange(6000) // 30
    x = rng.normal(size=200)[b]
    y = 1 * (rng.logistic(size=6000) < x + rng.normal(size=200)[b])
    rows = pd.DataFrame({"y": y, "x": x, "b": b, "h": b // 20})
    clustered = {"groups": b, "use_correction": False}
    fit = smf.logit("y ~ C(h) + x", rows).fit(disp=0, cov_type="cluster", cov_kwds=clustered)
    found = am.estimates("y ~ x", rows, "h", "b")
    assert found._controls.loc["x", "std err"] == pytest.approx(fit.bse["x"])


def test_a_far_outlier_in_a_control_is_fitted():
    rows = ROWS.copy()
    rows.loc[rows["y"].idxmax(), "x"] = 5000.0
    found, fit = am.estimates("y ~ x", rows, "h"), on_dummies("x", rows[rows["x"] < 5000])
    assert found._controls.loc["x", "coef"] == pytest.approx(fit.params["x"])


def test_well_predicted_units_do_not_shrink_the_corrected_coefficient():
    rng, h = np.random.default_rng(0), np.arange(30_000) // 5
    x = rng.lognormal(0, 1.5, len(h))
    found = am.estimates("y ~ x", {"y": rng.logistic(size=len(h)) < x - 1, "x": x, "h": h}, "h")
    assert found._controls.loc["x", "coef"] == pytest.approx(1, abs=0.1)


def test_an_event_at_almost_no_risk_leaves_welfare_and_errors_in_range():
    rows = patients(300, 10)[0]
    rows.loc[:9, "x"] -= 25
    rows.loc[:9, "y"] = [1] + 9 * [0]
    found = am.estimates("y ~ x", rows, "h")
    assert found.frame["se"].median() < 0.2 < found.frame["se"].iloc[0] < 0.75
    assert abs(am.assure("estimate ~ shrink(se) | cost=0.25", found).fit("plugin").welfare) < 0.05


def test_with_few_rows_the_coefficients_are_near_the_conditional_logits():
    rows = patients(1000, 4, level=-0.5)[0]
    found = am.estimates("y ~ x", rows, "h")
    mixed = rows[rows.groupby("h")["y"].transform("std") > 0]
    conditional = ConditionalLogit(mixed["y"], mixed[["x"]], groups=mixed["h"]).fit()
    assert found._controls.loc["x", "coef"] == pytest.approx(conditional.params["x"], rel=0.05)
    assert "modified profile" in str(found.summary()) and "keeps some" in str(found.summary())


@pytest.mark.parametrize(
    ("size", "level", "spread", "sign"), [(3, 0, 0, 1), (3, -2.7, 0.5, -1), (10, -4.5, 0, 1)]
)
def test_welfare_is_unbiased_with_few_rows(size, level, spread, sign):
    errors, select = [], "above" if sign > 0 else "below"
    for seed in range(15):
        rows, truth = patients(1000, size, level, spread, seed)
        cost, found = truth.mean(), am.estimates("y ~ x", rows, "h")
        fit = am.assure(f"estimate ~ shrink(se) | top=0.2, cost={cost}", found, select=select).fit(
            "plugin"
        )
        paid = sign * np.mean((truth - cost) * fit.selected)
        errors.append((fit.welfare - paid) / fit.welfare_se)
    assert abs(np.mean(errors)) < 0.8 and np.mean(np.abs(errors) < 1.96) > 0.85


def test_identical_hospitals_do_not_differ_by_their_case_mix():
    rows = patients(300, 250, level=-3, spread=0)[0]
    mix = rows.groupby("h")["x"].mean()
    logit, linear = (am.estimates("y ~ x", rows, "h", link=link) for link in (None, "linear"))
    curvature = [found.frame["estimate"].corr(mix**2) for found in (logit, linear)]
    assert abs(curvature[0]) < 0.15 and curvature[1] > 0.4


def test_least_squares_is_kept_where_it_is_asked_for_or_the_logit_does_not_apply():
    fit = smf.ols("y ~ 0 + C(h) + I(x - x.mean())", ROWS).fit()
    linear = am.estimates("y ~ x", ROWS, "h", link="linear")
    assert_allclose(linear.frame["estimate"], fit.params[:20])
    assert "logit" not in str(linear.summary())
    for formula, options in (("y ~ 1", {}), ("y ~ x", {"effect": "w"}), ("g ~ x", {})):
        frames = (
            am.estimates(formula, ROWS, "h", **options, link=k).frame for k in (None, "linear")
        )
        assert_frame_equal(*frames, check_exact=True)


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("g ~ x", {"link": "logit"}, DataError, "two values"),
        ("y ~ x", {"link": "logit", "effect": "w"}, DataError, "no effect="),
        ("y ~ x", {"link": "probit"}, FormulaError, "must be"),
        ("y ~ x + size", {}, DataError, "never varies within a unit"),
        ("y ~ x + I(x + size)", {}, DataError, "collinear"),
        ("high ~ x", {}, DataError, "without fail"),
        ("odd ~ x", {}, DataError, "never varies within a unit"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, options, error, message):
    rows = ROWS.assign(size=ROWS["h"] ** 2, high=ROWS["x"] > 0, odd=ROWS["h"] % 2)
    with pytest.raises(error, match=message):
        am.estimates(formula, rows, "h", **options)


def test_a_rule_may_not_use_the_observed_events():
    with pytest.raises(FormulaError, match="shares the estimate's noise"):
        am.assure("estimate ~ shrink(se) + observed", am.estimates("y ~ x", ROWS, "h"))


def test_a_report_card_for_the_stroke_trials_hospitals(public_data):
    rows = public_data("stroke_trial")
    hospitals = am.estimates("dead_14d ~ age + sex + conscious + stroke_type", rows, "unit")
    fit = am.assure(f"estimate ~ auto(se) | cost={rows['dead_14d'].mean()}", hospitals).fit()
    card = hospitals.frame.join(fit.posterior()[["mean", "lower", "upper"]])
    assert len(card) == 466 and card["estimate"].between(0, 1).all() and (card["se"] > 0).all()
    assert card["mean"].between(0, 1).all()
    assert card["expected"].sum() == pytest.approx(rows["dead_14d"].sum())
    assert "log-odds" in str(hospitals.summary())

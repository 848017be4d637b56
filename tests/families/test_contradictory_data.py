"""Data that contradict the model are refused, and their valid neighbours are not."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import assuremodels as am
from assuremodels.families.checks.standard_errors import names_a_variance, shortfall

PLAIN = "y ~ shrink(se) | cost=0.05"
COUNTS = "k ~ shrink(t) | cost=0.12"


def table(n=600, signal=1.0, seed=3):
    rng = np.random.default_rng(seed)
    x, se, t = rng.normal(size=n), rng.uniform(0.05, 0.3, n), rng.integers(20, 400, n)
    mu = signal * (0.1 * x + rng.normal(0, 0.12, n))
    p = special.expit(2 * mu - 2)
    columns = {"y": rng.normal(mu, se), "again": rng.normal(mu, se), "se": se, "x": x, "mu": mu}
    columns |= {"g": np.arange(n) // 10, "w": rng.lognormal(0, 1, n)}
    return pd.DataFrame(columns | {"t": t, "k": rng.binomial(t, p), "p": p}, np.arange(n) + 1000)


DATA = table()


def in_groups(values, how="mean"):
    return values.groupby(DATA.g).transform(how)


def p_value(d):
    return 2 * stats.norm.sf(abs(d.y / d.se))


def shrunk(d):
    return 0.01 + (d.y - 0.01) * 0.025 / (0.025 + d.se**2)


def summary(model, *method):
    return " ".join(str(model.fit(*method, n_boot=2).summary()).split())


def shared_noise(kind, events=5, n=2000):
    rng = np.random.default_rng(4)
    t = events * rng.lognormal(0, 0.5, n)
    k = np.maximum(rng.poisson(t * rng.lognormal(0, 0.2, n)), 1)
    rows, d = rng.normal(0, 0.3, (n, 1)) + rng.normal(size=(n, 3)), table(n)
    y, se = {
        "rate": (k / t, k**0.5 / t),
        "centred, per 1,000": (1000 * (k / t - 1), 1000 * k**0.5 / t),
        "equal exposures": (k / events, k**0.5 / events),
        "log": (np.log(k / t), k**-0.5),
        "log-odds": (np.log(k / (20 * t - k)), np.sqrt(1 / k + 1 / (20 * t - k))),
        "p-value": (d.y, p_value(d)),
        "shrunk": (shrunk(d), d.se),
        "three rows": (rows.mean(axis=1), rows.std(axis=1, ddof=1) / 3**0.5),
    }[kind]
    return pd.DataFrame({"est": np.asarray(y), "err": np.asarray(se), "t": t})


RATES = ["rate", "centred, per 1,000", "equal exposures", "log", "log-odds"]


@pytest.mark.parametrize("kind", [*RATES, "p-value", "shrunk", "three rows"])
def test_standard_errors_that_share_the_noise(kind):
    data = shared_noise(kind)
    with pytest.raises(am.DataError, match=r"'est'.*'err'.*raw.*poisson.*check_noise=False"):
        am.assure("est ~ shrink(err)", data)
    assert am.assure("est ~ shrink(err)", data, check_noise=False).nobs == 2000


@pytest.mark.parametrize("kind", RATES)
def test_many_events_run_with_their_exposure_as_a_covariate(kind):
    data = shared_noise(kind, events=200)
    assert am.assure("est ~ shrink(err) + t + np.log(err) | weights=t", data).nobs == 2000


@pytest.mark.parametrize("clustered", [False, True])
def test_the_spread_depends_on_neither_order_nor_units(clustered):
    data = shared_noise("log", events=3).assign(g=np.arange(2000) // 4)

    def found(d, shift=0.0, factor=1.0):
        y, se = factor * d.est.to_numpy() + shift, factor * d.err.to_numpy()
        return shortfall(y, se, d.g.to_numpy() if clustered else None)[:2]

    others = found(data.sort_values("est")), found(data, 1e3, 1e-3), found(data, -5, 1e9)
    np.testing.assert_allclose(others, [found(data)] * 3, rtol=1e-6)


@pytest.mark.parametrize("n", [20, 200, 20_000])
def test_with_equal_standard_errors_the_ratio_is_the_sample_variance(n):
    y = np.random.default_rng(n).normal(0, 0.2, n)
    assert shortfall(y, np.ones(n), None).ratio == pytest.approx(y.var(ddof=1), rel=1e-3)


def test_tied_standard_errors_in_rows_sorted_by_the_estimate():
    y = np.sort(np.random.default_rng(0).normal(size=3000))
    assert shortfall(y, np.ones(3000), None) is None


def test_shared_noise_needs_its_clusters():
    rng, g = np.random.default_rng(0), np.arange(1000) // 100
    se = np.exp(g / 2)
    data = {"y": se * (0.9 * rng.normal(size=10)[g] + 0.436 * rng.normal(size=1000)), "se": se}
    assert am.assure("y ~ shrink(se) | cluster=g", data | {"g": g}).nobs == 1000
    with pytest.raises(am.DataError, match="varies less"):
        am.assure("y ~ shrink(se)", data)
    with pytest.raises(am.DataError, match="varies less"):
        am.assure("y ~ shrink(100 * se) | cluster=g", data | {"g": g})


def test_valid_small_and_rounded_tables_are_not_refused():
    rng = np.random.default_rng(0)
    for n in [4, 5, 8, 12, 20, 50] * 15:
        se, step = rng.choice([0.5, 1.0], n), rng.choice([1e-6, 0.5, 2])
        y = step * np.rint(rng.normal(0, se) / step)
        am.Assure(y, se, np.c_[np.ones(n), np.arange(n) % 2])
        am.Assure(rng.poisson(0.5, n), None, np.c_[np.arange(n) % 2], family="poisson", cost=1)


@pytest.mark.parametrize(
    "formula",
    [
        "I(dc / pop * 2e4 - 1) ~ shrink(2e4 * dc**0.5 / pop)",
        "np.log(dc / pop) ~ shrink(dc**-0.5)",
    ],
)
def test_kidney_cancer_rates_however_written(public_data, formula):
    with pytest.raises(am.DataError, match="poisson"):
        am.assure(formula, public_data("kidney_cancer").query("dc > 0"))


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("opportunity_atlas", "kfr_black_pooled_p25 ~ shrink(kfr_black_pooled_p25_se) + czname"),
        ("firms", "est ~ shrink(se) | cluster=sic_combined"),
        ("experiments", "treatment_effects ~ shrink(standard_errors)"),
        ("commuting_zones", "theta25 ~ shrink(se25) + stayer25 | weights=pop"),
        ("milk", "yi ~ shrink(SD) + C(MajorArea) + ni"),
        ("firm_audit_estimates", "theta_white ~ shrink(s_white)"),
    ],
)
def test_real_tables_run(public_data, name, formula):
    assert am.assure(formula, public_data(name)).nobs > 40


MADE_FROM_IT = {
    "limit": DATA.y + 2.58 * DATA.se,
    "rounded limit": (DATA.y - 1.96 * DATA.se).round(2),
    "rank": DATA.y.rank(ascending=False),
    "decile": pd.qcut(DATA.y, 10, labels=False),
    "above the median": DATA.y.median() < DATA.y,
    "square": DATA.y**2,
    "t against 1": ((DATA.y - 1) / DATA.se).round(2),
    "p-value": p_value(DATA).round(3),
    "significant": p_value(DATA) < 0.05,
    "shrunk": shrunk(DATA),
    "group mean": in_groups(DATA.y),
    "rescaled group mean": (100 * in_groups(DATA.y) + 50).round(),
    "group median": in_groups(DATA.y, "median"),
    "precision-weighted group mean": in_groups(DATA.y / DATA.se**2) / in_groups(DATA.se**-2),
    "weighted group mean": in_groups(DATA.y * DATA.w) / in_groups(DATA.w),
}


@pytest.mark.parametrize("kind", MADE_FROM_IT)
def test_covariates_made_from_the_estimate(kind):
    with pytest.raises(am.DataError, match="'made' uses the estimate, 'y'"):
        am.assure("y ~ shrink(se) + x + made | weights=w", DATA.assign(made=MADE_FROM_IT[kind]))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ shrink(se) | cost=made",
        "y ~ shrink(se) | weights=made",
        "y ~ shrink(se) | budget=1000, spend=made",
        "y ~ among(se, 0, made)",
        "y ~ shrink(se) + made | cluster=g",
    ],
)
def test_every_role_is_checked(formula):
    with pytest.raises(am.DataError, match="'made' uses the estimate"):
        am.assure(formula, DATA.assign(made=DATA.y.rank()))


def test_thresholds_made_from_the_estimate():
    model = am.assure(PLAIN, DATA)
    for thresholds in (DATA.y - DATA.se, np.where(DATA.y > 0.05, -np.inf, np.inf)):
        with pytest.raises(am.DataError, match="'thresholds' uses the estimate"):
            model.evaluate(thresholds)
    chosen = DATA.again > 0.05
    assert model.evaluate(np.where(chosen, -np.inf, np.inf)).n_selected == chosen.sum()


def test_an_estimate_split_over_two_columns_names_both_and_no_other():
    data = DATA.assign(rest=DATA.y - DATA.x)
    with pytest.raises(am.DataError, match=r"'x' uses the estimate.*with 'rest':"):
        am.assure("y ~ shrink(se) + w + x + rest", data)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize(
    "made",
    [
        DATA.k.rank(),
        (DATA.k / DATA.t).rank(),
        (DATA.k + 3) / (DATA.t + 25),
        in_groups(DATA.k) / in_groups(DATA.t),
    ],
)
def test_covariates_made_from_a_count(family, made):
    with pytest.raises(am.DataError, match="'made' uses the estimate, 'k'"):
        am.assure("k ~ shrink(t) + made | cost=0.12", DATA.assign(made=made), family)
    valid = "k ~ shrink(t) + p + I(p * t) + t + np.log(t) | cost=0.12, weights=t"
    assert am.assure(valid, DATA, family).nobs == 600


@pytest.mark.parametrize("signal", [0.2, 1, 100])
def test_valid_covariates_however_good(signal):
    data = table(signal=signal)
    data = data.assign(others=(in_groups(data.y, "sum") - data.y) / 9, theirs=in_groups(data.mu))
    terms = ["mu", "again", "others", "theirs", "se", "np.log(se)", "mu.rank()", "I(mu > 0)"]
    for term in [*terms, " + ".join(terms)]:
        assert am.assure(f"y ~ shrink(se) + {term}", data).nobs == 600


def test_many_columns_and_estimates_centred_within_groups():
    assert am.Assure(DATA.y, DATA.se, np.random.default_rng(0).normal(size=(600, 300))).nobs == 600
    centred = DATA.assign(y=DATA.y - in_groups(DATA.y))
    assert am.assure("y ~ shrink(se) + g", centred).nobs == 600


def test_check_noise_overrides_only_what_rests_on_the_noise():
    data = DATA.assign(flag=DATA.y > 0, lower=DATA.y - 1.96 * DATA.se)
    with pytest.raises(am.DataError, match="check_noise=False"):
        am.assure("y ~ shrink(se) + flag", data)
    assert "check_noise=False" in summary(
        am.assure("y ~ shrink(se) + flag", data, check_noise=False)
    )
    assert "check_noise" not in summary(am.assure(PLAIN, data))
    with pytest.raises(am.DataError, match="'lower' uses the estimate") as caught:
        am.assure("y ~ shrink(se) + lower", data, check_noise=False)
    assert "check_noise" not in str(caught.value)


@pytest.mark.parametrize("rows", [4, 600])
def test_a_copy_is_refused_in_a_small_table_too(rows):
    with pytest.raises(am.DataError, match="'twin' uses the estimate"):
        am.assure("y ~ shrink(se) + twin", DATA[:rows].round(2).eval("twin = y"), check_noise=False)


def test_names_of_variances():
    variances = (
        "vi var Variance y_var varY var.y error_var sigma2 se_sq se**2 I(se**2) Q('var') vi/n"
    )
    errors = "se sei se_var1 var_se variant_se var1 var_1 np.sqrt(vi) vi**0.5 (vi/n)**.5 sqrt_var"
    assert [name for name in f"{variances} {errors}".split() if names_a_variance(name)] == (
        variances.split()
    )
    data = DATA.assign(vi=DATA.se**2)
    with pytest.raises(am.DataError, match=r"np\.sqrt\(vi\)"):
        am.Assure(data.y, data.vi)
    np.testing.assert_allclose(am.assure("y ~ shrink(np.sqrt(vi))", data).se, DATA.se)


def spoiled(column, value, rows=(1100,)):
    return DATA.assign(**{column: DATA[column].astype(float).mask(DATA.index.isin(rows), value)})


@pytest.mark.parametrize(
    ("column", "code"),
    [
        *(("y", code) for code in (-999, 9999, -99, 999.9, -9999, -9, 9998, np.float32(99.9))),
        *(("se", 99), ("x", -999), ("p", 999), ("w", 99999), ("t", -999)),
    ],
)
def test_codes_for_missing(column, code):
    with pytest.raises(am.DataError, match=f"'{column}' has .*codes.*row 1100.*row 1200"):
        data = spoiled(column, float(code), (1100, 1200))
        am.assure("y ~ shrink(se) + x + t | cost=p, weights=w", data)


def test_codes_among_counts():
    with pytest.raises(am.DataError, match=r"'k' has .*codes.*row 1100"):
        am.assure(COUNTS, spoiled("k", 9999), "poisson")
    large = spoiled("k", 9999).assign(t=spoiled("t", 80_000).t)
    assert am.assure(COUNTS, large, "poisson").nobs == 600


@pytest.mark.parametrize("wild", [(996, 997, 999), (-5000, 999, 999), (9996, 9999, 9999)])
def test_another_wild_value_does_not_hide_a_code(wild):
    data = DATA.copy()
    data.loc[1100:1102, "y"] = wild
    with pytest.raises(am.DataError, match=r"codes.*row 1102"):
        am.assure(PLAIN, data)


def test_ordinary_prices_are_not_codes():
    tier = DATA.g % 4
    data = DATA.assign(price=np.take([9.99, 14.99, 19.99, 99.99], tier))
    data["fee"] = np.take([100, 150, 200, 999], tier)
    assert am.assure("y ~ shrink(se) + price | budget=5000, spend=fee", data).nobs == 600


def test_a_column_that_holds_half_of_the_noise():
    data = table(2000, signal=0.3)
    with pytest.raises(am.DataError, match="'change' uses the estimate"):
        am.assure("y ~ shrink(se) + change", data.assign(change=data.y.diff()))


def test_real_values_that_look_like_codes():
    sizes = np.minimum(np.ceil(DATA.w**1.5 * 2), 200)
    for values, code in [(DATA.t, 999), (sizes, 999), (DATA.g % 3 + 5, 99)]:
        data = DATA.assign(w=values.mask(DATA.index == 1100, code))
        assert am.assure("y ~ shrink(se) | weights=w", data).nobs == 600
    assert am.assure(PLAIN, spoiled("y", 1000)).nobs == 600


@pytest.mark.parametrize("method", ["assure", "stable", "cb", "plugin", "sure", "normal", "npmle"])
def test_outliers_are_named_under_every_method(method):
    data = spoiled("y", -40, (1100, 1200))
    data.loc[1300, "y"] = 50
    if method in ("normal", "npmle"):
        text = summary(am.empirical_bayes(PLAIN, data, method))
    else:
        text = summary(am.assure(PLAIN, data), method)
    assert "the other estimates: rows 1300, 1100, 1200. The furthest is 50," in text


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_outlying_counts_are_named(family):
    data = spoiled("k", DATA.t[1100])
    assert "the other estimates: row 1100." in summary(am.assure(COUNTS, data, family))
    assert "outliers" not in summary(am.assure(COUNTS, DATA, family))


def test_an_outlier_that_a_covariates_spread_hides_is_named():
    data = spoiled("y", 8).eval("y = y + 10 * x")
    assert "the other estimates: row 1100." in summary(am.assure("y ~ shrink(se) + x", data))
    assert "outliers" not in summary(am.assure("y ~ shrink(se) + x", DATA))


@pytest.mark.parametrize("kind", ["rate", "equal exposures"])
def test_plain_rates_of_few_events_are_refused_in_a_small_table_too(kind):
    with pytest.raises(am.DataError, match="share the estimates' noise"):
        am.assure("est ~ shrink(err)", shared_noise(kind, events=8, n=60))

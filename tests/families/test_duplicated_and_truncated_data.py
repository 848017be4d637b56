"""Rows that a merge repeated, tables of significant results, and false second measurements."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_units
from scipy import special

import assuremodels as am

DATA = make_units(400).assign(exposure=lambda d: d.t + d.K)
MODELS = {
    "gaussian": "y ~ shrink(se)",
    "poisson": "events ~ shrink(exposure) | cost=0.13",
    "binomial": "events ~ shrink(t) | cost=0.13",
}
TIMES = {
    "twice": np.full(400, 2),
    "one to four times": np.random.default_rng(0).integers(1, 5, 400),
    "half thrice": np.where(np.arange(400) % 2, 3, 1),
}


def merged(data, times):
    """As from a merge with a table that has several rows for some keys, in any order."""
    rows = data.loc[data.index.repeat(times)].sample(frac=1, random_state=0, ignore_index=True)
    return rows.assign(other=np.random.default_rng(1).normal(size=len(rows)))


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("digits", [3, 17])
@pytest.mark.parametrize("family", MODELS)
def test_copies_of_units_are_refused(family, digits, times):
    with pytest.raises(am.DataError, match=r"repeats an earlier row.*drop_duplicates"):
        am.assure(
            MODELS[family].replace(")", ") + x"), merged(DATA.round(digits), TIMES[times]), family
        )


def test_the_error_marks_the_copies_though_they_differ_in_a_merged_column():
    rows = merged(DATA, 1 + (np.arange(400) < 40))
    with pytest.raises(am.DataError, match="'y' repeats") as error:
        am.assure("y ~ auto(se) + other", rows)
    np.testing.assert_array_equal(error.value.rows, rows.duplicated("mu"))


def test_copies_may_stand_in_one_cluster_or_unchecked():
    rows = merged(DATA, 3)
    once = am.assure("y ~ shrink(se)", DATA).evaluate("naive")
    clustered = am.assure("y ~ shrink(se) | cluster=mu", rows).evaluate("naive")
    assert clustered.welfare_insample_se == pytest.approx(once.welfare_insample_se, rel=0.1)
    assert 1 <= clustered.welfare_se / once.welfare_se < 1.2  # more rows have a narrower kernel
    assert am.assure("y ~ shrink(se)", rows, check_noise=False).nobs == 1200


@pytest.mark.parametrize("trials", [[200], [197, 503], range(300, 320), range(150, 900)])
def test_proportions_may_tie_in_both_columns(trials):
    rng = np.random.default_rng(0)
    t = rng.choice(trials, 600).repeat(5)
    p = rng.binomial(t, rng.beta(30, 70, len(t))) / t
    se = np.sqrt(p * (1 - p) / t)
    assert pd.DataFrame({"p": p, "se": se}).duplicated().mean() > 0.03
    forms = (p, se), (p - p.mean(), se), (special.logit(p), se / p / (1 - p)), np.round([p, se], 5)
    assert [am.Assure(*form).nobs for form in forms] == [3000] * 4


def test_counts_rounded_figures_and_grids_may_tie():
    rng = np.random.default_rng(0)
    panel = rng.lognormal(3, 1, 500).repeat(4)
    assert am.Assure(rng.poisson(0.02 * panel), panel, cost=0.02, family="poisson").nobs == 2000
    assert am.Assure(rng.normal(0, 2, 2000).round(1), np.ones(2000)).nobs == 2000
    assert am.Assure(np.linspace(-4, 4, 40).repeat(5), np.ones(200)).nobs == 200


PUPILS = am.datasets.simulated_pupils(120).assign(passed=lambda d: 1 * (d.score > 0))


@pytest.mark.parametrize("block", [None, "classroom"])
@pytest.mark.parametrize(
    ("outcome", "times"),
    [
        ("score", 2),
        ("passed", 3),
        ("score", 1 + PUPILS.teacher % 3),
        ("score", 1 + (PUPILS.lag > 1)),
    ],
)
def test_copies_among_a_units_rows_are_refused(outcome, times, block):
    with pytest.raises(am.DataError, match=f"'{outcome}' repeats values within units"):
        am.estimates(f"{outcome} ~ other", merged(PUPILS, times), "teacher", block)


def test_rows_may_tie_or_repeat_within_a_block_of_their_own():
    for outcome in "passed", "np.round(score, 1)", "np.maximum(score, 0)":
        assert len(am.estimates(f"{outcome} ~ 1", PUPILS, "teacher")) == 120
    once = am.estimates("score ~ 1", PUPILS, "teacher").frame
    twice = am.estimates("score ~ 1", merged(PUPILS.reset_index(), 2), "teacher", "pupil").frame
    np.testing.assert_allclose(twice["se_own"], once["se_own"])


@pytest.mark.parametrize(
    ("kept", "cost"),
    [
        ("abs(y / se) > 1.96", 0),
        ("abs(y / se) > 1.645", 0.2),
        ("y / se > 2.58", 0),
        ("y / se < -1.28", 0),
        ("y > 0", 0),
        ("(y - 0.4) / se > 1.645", 0.4),
    ],
)
@pytest.mark.parametrize("digits", [2, 17])
def test_a_table_of_significant_results_is_refused(kept, cost, digits):
    rows = make_units(6000).query(kept).round(digits)
    with pytest.raises(am.DataError, match="not significant"):
        am.assure(f"y ~ shrink(se) | cost={cost}", rows)
    assert am.assure(f"y ~ shrink(se) | cost={cost}", rows, check_noise=False).nobs == len(rows)


@pytest.mark.parametrize("n", [30, 3000])
def test_results_that_are_all_significant_by_their_strength_pass(n):
    rng = np.random.default_rng(n)
    for sign in 1, rng.choice([-1, 1], n):
        y = rng.normal(6 * sign, 1, n)
        assert np.abs(y).min() > 1.96 and am.Assure(y, np.ones(n)).nobs == n


@pytest.mark.parametrize("noisy", [300, 2e3, 1e4])
def test_standard_errors_in_two_clumps_are_not_taken_for_rounded_ones(noisy):
    se = np.where(np.arange(500) % 5, 0.5, noisy)
    y = np.random.default_rng(0).normal(0, np.hypot(1, se))
    assert am.Assure(y, se).nobs == 500
    with pytest.raises(am.DataError, match="varies less"):
        am.Assure(y / 5, se)


def measured_twice(family):
    """A fit, its estimates, and a function that gives a second measurement of some size."""
    data, rng = make_units(3000), np.random.default_rng(5)
    if family == "poisson":
        data["events"] = rng.poisson(data.rate * data.t)
    fit = am.assure(MODELS[family].replace("exposure", "t"), data, family).evaluate("naive")

    def again(size):
        if family == "gaussian":
            return rng.normal(data.mu, data.se / size**0.5)
        t = data.t * size
        return (
            rng.poisson(data.rate * t) if family == "poisson" else rng.binomial(t, data.rate)
        ) / t

    return fit, data.y if family == "gaussian" else data.events / data.t, again


@pytest.mark.parametrize("family", MODELS)
def test_a_second_measurement_must_not_hold_the_first(family):
    fit, first, again = measured_twice(family)
    for size in 1, 3:
        with pytest.raises(am.DataError, match="includes the first sample"):
            fit.validate((first + size * again(size)) / (1 + size))
    for every in 2, 4:
        with pytest.raises(am.DataError, match="not measured again"):
            fit.validate(first.round(4).where(first.index % every == 0, again(1)))
    for size in 1, 1000:
        row = fit.validate(again(size)).loc["fitted"]
        assert abs(row.welfare - fit.welfare) < 3 * np.hypot(row.welfare_se, fit.welfare_se)


def test_estimates_from_all_rows_do_not_validate_those_from_half():
    pupils = am.datasets.simulated_pupils(600)
    half, whole = (am.estimates("score ~ lag", rows, "teacher") for rows in (pupils[::2], pupils))
    with pytest.raises(am.DataError, match="includes the first sample"):
        am.assure("estimate ~ shrink(se)", half).evaluate("naive").validate(whole)


def test_means_of_a_few_binary_rows_may_recur():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(2000), np.arange(2000) % 12 + 3)
    rate = rng.beta(6, 6, 2000)[unit]
    first, second = (
        am.estimates("y ~ 1", {"y": rng.binomial(1, rate), "u": unit}, "u") for _ in range(2)
    )
    table = am.assure("estimate ~ shrink(se)", first).evaluate("naive").validate(second)
    assert table.at["all", "welfare"] == pytest.approx(second.frame["estimate"].mean())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize(
    ("first", "later"), [([], []), ([0], [0]), ([3, 7], [3, 7]), ([7], [4, 5, 6])]
)
def test_a_few_events_are_a_second_measurement_wherever_they_fall(family, first, later):
    t = np.array([1, 1, 1, 2, 30, 200, 900, 4000])
    counts, again = (np.bincount(np.array(rows, int), minlength=8) for rows in (first, later))
    fit = am.Assure(counts, t, cost=0.001, family=family).evaluate("naive")
    assert fit.validate(again / t).at["all", "welfare"] == pytest.approx(np.mean(again / t) - 0.001)


@pytest.mark.parametrize("clusters", ["school", "g"])
def test_significant_results_are_refused_in_many_clusters_or_few(clusters):
    rows = make_units(6000).query("abs(y / se) > 1.96")
    with pytest.raises(am.DataError, match="crowd against"):
        am.assure(f"y ~ shrink(se) | cluster={clusters}", rows)


def test_copies_are_found_in_a_table_that_is_read_in_part():
    data = make_units(120_000)
    assert am.assure(MODELS["binomial"], data, "binomial").nobs == 120_000
    with pytest.raises(am.DataError, match="and 9,997 more"):
        am.assure(MODELS["gaussian"], pd.concat([data, data[::12]]))


@pytest.mark.parametrize("seed", range(4))
def test_skewed_rows_do_not_make_a_second_measurement_look_cumulative(seed):
    rng, unit = np.random.default_rng(seed), np.arange(12_000) // 4
    rows = rng.lognormal(0, 2, (2, 12_000)) if seed % 2 else rng.random((2, 12_000)) < 0.02
    first, second = (am.estimates("y ~ 1", {"y": 1.0 * y, "u": unit}, "u") for y in rows)
    table = am.assure("estimate ~ shrink(se)", first).evaluate("naive").validate(second)
    assert table.at["all", "welfare"] == pytest.approx(rows[1].mean())

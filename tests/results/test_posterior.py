"""Each unit's posterior and rank, against closed forms, simulation and means that are known."""

import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import make_units
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import assuremodels as am
from assuremodels.inference.ranks import ranks
from assuremodels.inference.robust import critical_values

DATA = make_units(200)


def test_it_is_the_normal_posterior_where_the_prior_is_normal():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.5, 1.5, 6000)
    y = rng.normal(1, np.hypot(1, se))
    table = am.Assure(y, se, cost=1.5).evaluate("naive").posterior(0.1)
    exact = stats.norm(1 + (y - 1) / (1 + se**2), se / np.hypot(1, se))
    expected = exact.mean(), exact.std(), *exact.interval(0.9), exact.sf(1.5)
    assert np.abs(table.iloc[:, :5].T - np.array(expected)).mean(axis=1).max() < 0.03
    assert_array_equal(table["rank"], table["mean"].rank(ascending=False))


def world(kind, rng, n=1500):
    mu, se, t = rng.standard_t(5, n), rng.lognormal(0, 0.4, n), rng.integers(2, 60, n)
    data = pd.DataFrame({"mu": mu, "y": rng.normal(mu, se), "se": se, "g": np.arange(n) // 5})
    if kind == "df":
        return "cost=0.5, df=3", data.assign(se=se * np.sqrt(rng.chisquare(3, n) / 3))
    if kind == "shared":
        data = data.assign(y=data["y"] + rng.normal(size=n)[data["g"]], se=np.hypot(se, 1), c=1)
        return "cost=0.5, at_most=2, by=g, shared=c", data
    if kind == "gaussian":
        return "cost=0.5", data
    rate = special.expit(mu / 2 - 1)
    y = rng.poisson(rate * t) if kind == "poisson" else rng.binomial(t, rate)
    return "cost=0.3", data.assign(mu=rate, y=y, se=t)


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("kind", ["gaussian", "poisson", "binomial", "df", "shared"])
def test_it_is_calibrated(kind, select):
    options, data = world(kind, np.random.default_rng(1))
    family = "gaussian" if kind in ("df", "shared") else kind
    fit = am.assure(f"y ~ shrink(se) | {options}", data, family, select).evaluate("naive")
    table, chosen, mu = fit.posterior(0.1), fit.selected, data["mu"]
    surplus = (mu - fit.model.cost) * (1 if select == "above" else -1)
    rank = surplus.groupby(data["g"] * (kind == "shared")).rank(ascending=False)
    for inside in (mu.between(table["lower"], table["upper"]), rank.between(*table.T.values[-2:])):
        assert min(inside.mean(), inside[chosen].mean()) > 0.86
    assert mu.between(table["lower"], table["upper"]).mean() < 0.93
    assert fit.mistakes == pytest.approx(1 - table["prob_pays"][chosen].mean())
    assert fit.mistakes == pytest.approx(np.mean(surplus[chosen] <= 0), abs=0.05)
    assert table["rank"].between(table["rank_lower"], table["rank_upper"]).all()


@pytest.mark.parametrize("sizes", [[1, 2, 7, 7], [700, 30]])
def test_rank_intervals_are_those_of_brute_force(sizes):
    rng, group = np.random.default_rng(2), np.repeat(np.arange(len(sizes)), sizes)
    mean, sd = rng.normal(size=len(group)), rng.lognormal(-2, 1.5, len(group))

    def draw(rows, count):
        return rng.normal(mean[rows], sd[rows], (count, len(rows)))

    everyone = np.arange(len(group))
    found = ranks(group, everyone, mean + np.outer([0, -1.645, 1.645], sd), draw, 0.1)
    drawn = pd.DataFrame(draw(everyone, 3000).T).groupby(group).rank(ascending=False)
    expected = np.quantile(drawn, [0.05, 0.95], axis=1)
    assert_array_equal(found[0], pd.Series(mean).groupby(group).rank(ascending=False))
    expected = np.minimum(expected[0], found[0]), np.maximum(expected[1], found[0])  # as promised
    assert np.mean(np.abs(found[1:] - expected) / (1 + np.ptp(expected, axis=0))) < 0.02


def test_it_describes_the_units_and_not_the_rule_or_the_rows_order():
    first = am.assure("y ~ auto(se) + x | cost=0.3", DATA).fit().posterior()
    other = am.assure("y ~ tstat(se) + x | cost=0.3, top=9", DATA[::-1]).fit().posterior()
    assert_allclose(other[::-1], first, atol=1e-6)


def test_a_row_without_an_estimate_gets_the_priors_figures():
    data = make_units(1500).assign(y=lambda d: d["y"].mask(d.index < 200))
    data.loc[:99, "se"], data.loc[0, "g"], data.loc[1, "x"] = np.nan, "new", np.nan
    fit = am.assure("y ~ shrink(se) + x + g | cost=K", data).fit("plugin")
    table = fit.posterior()
    assert table[:2].isna().all(axis=None) and table["rank"][:200].isna().all()
    assert_allclose(table["mean"][2:200], 0.5 * data["x"][2:200], atol=0.25)
    assert_allclose(table["sd"][2:200], 1, atol=0.15)
    assert_allclose(
        table["prob_pays"][2:200], stats.norm.sf(data["K"], data["x"] / 2)[2:200], atol=0.1
    )
    assert pickle.loads(pickle.dumps(fit)).posterior().equals(table)


def test_critical_values_are_ebcis(reference):
    for case in reference["robust_intervals"]["critical_values"]:
        found = critical_values(np.array([case["m2"]]), case["kappa"] or np.inf, case["alpha"])
        assert found == pytest.approx(case["value"], abs=1e-6)


@pytest.mark.parametrize(("second", "kurtosis"), [(0.03, 9), (0.7, 1.2), (9, 40), (400, 3)])
def test_no_distribution_of_the_bias_beats_the_critical_value(second, kurtosis):
    """By a linear programme over all of them."""
    (critical,) = critical_values(np.array([second]), kurtosis, 0.1)
    bias = np.linspace(0, critical + 8, 1500)
    misses, squares = (
        special.ndtr(-critical - bias) + special.ndtr(bias - critical),
        bias**2 / second,
    )
    worst = optimize.linprog(-misses, [squares**2], [kurtosis], [bias**0, squares], [1, 1])
    assert -worst.fun == pytest.approx(0.1, abs=2e-4)


def test_robust_intervals_are_ebcis(reference, public_data):
    expected = reference["robust_intervals"]["commuting_zones"]
    zones = public_data("commuting_zones").set_index("cz")
    table = am.assure(expected["formula"], zones).fit("plugin").posterior(expected["alpha"], True)
    halves = (table["upper"] - table["lower"]) / 2
    assert halves.mean() == pytest.approx(expected["mean_half_length"], abs=1e-6)
    for cz, centre, half in (zone.values() for zone in expected["first_zones"]):
        assert (table["mean"][cz], halves[cz]) == pytest.approx((centre, half), abs=1e-6)


def test_robust_intervals_follow_the_published_formulas():
    """On simulated units. The critical values are held to ebci's above."""
    data = pd.read_csv(Path(__file__).parents[1] / "programs" / "simulated.csv")
    fit, noise = smf.wls("y ~ x", data, weights=data["se"] ** -2).fit(), data["se"] ** 2
    second = np.average(fit.resid**2 - noise, weights=1 / noise)
    fourth = np.average(fit.resid**4 - 6 * noise * fit.resid**2 + 3 * noise**2, weights=1 / noise)
    kept = second / (second + noise)
    halves = kept * data["se"] * critical_values(noise.values / second, fourth / second**2, 0.1)
    table = am.assure("y ~ shrink(se) + x", data).fit("plugin").posterior(0.1, robust=True)
    assert_allclose(table["mean"], fit.fittedvalues + kept * fit.resid)
    assert_allclose(table["upper"] - table["mean"], halves)


def test_the_plot_names_units_where_they_fit():
    data = DATA.set_axis([f"${k}$" for k in DATA.index])
    fit = am.assure("y ~ shrink(se) | cost=0.3", data[:30]).fit("plugin")
    table, ax = fit.posterior().sort_values("rank"), fit.plot_units().axes[0]
    assert [t.get_text().replace("\\", "") for t in ax.get_yticklabels()] == list(table.index)
    assert_allclose(ax.lines[0].get_xdata(), table["mean"][fit.selected[table.index]])
    ax = am.assure("y ~ shrink(se)", data).fit("plugin").plot_units(ax=plt.subplots()[1]).axes[0]
    assert ax.get_ylabel() == "Rank"


def test_estimates_that_agree_leave_no_wide_posterior():
    table = am.Assure([2.9, 3, 3.1, 3.05, 2.95], [1] * 5).evaluate("naive").posterior()
    assert table["sd"].max() < 1.2 and table["prob_pays"].min() > 0.98


@pytest.mark.parametrize("fault", ["one precise unit", "many categories"])
def test_robust_intervals_cover_where_the_regression_absorbs_the_noise(fault):
    covered = []
    for rng in map(np.random.default_rng, range(8)):
        group, se = np.arange(300) // (5 if fault == "many categories" else 300), np.ones(300)
        se[0] = 0.001 if fault == "one precise unit" else 1
        mu = rng.normal(size=60)[group] + rng.normal(0, 0.5, 300)
        fit = am.assure("y ~ shrink(se) + C(g)", {"y": rng.normal(mu, se), "se": se, "g": group})
        table = fit.evaluate("naive").posterior(0.1, robust=True)
        covered.append(np.mean((table["lower"] < mu) & (mu < table["upper"])))
    assert np.mean(covered) > 0.88


def test_it_covers_where_a_units_rows_tie_its_standard_error_to_its_estimate():
    rng = np.random.default_rng(0)
    mu, unit = rng.beta(3, 7, 1500), np.repeat(np.arange(1500), rng.integers(20, 60, 1500))
    effects = am.estimates("y ~ 1", {"y": rng.binomial(1, mu[unit]), "unit": unit}, "unit")
    fit = am.assure("estimate ~ auto(se) | cost=0.35, fdr=0.1", effects).fit()
    table = fit.posterior(0.1)
    assert np.mean((table["lower"] < mu) & (mu < table["upper"])) > 0.87
    assert np.mean(mu[fit.selected] <= 0.35) == pytest.approx(0.1, abs=0.035)

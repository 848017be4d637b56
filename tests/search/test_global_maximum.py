"""The fit is the maximum: against reference figures and dense grids, and under recodings."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import count_welfare, make_units, paper_welfare

import assuremodels as am


@pytest.mark.parametrize("case", range(6))
def test_reference_fits(public_data, reference, case):
    expected = reference["assure"][case]
    data = public_data(expected["data"])
    data = data.query(expected["query"]) if expected["query"] else data
    results = am.assure(expected["formula"], data).fit()
    assert (results.nobs, results.n_selected) == (expected["nobs"], expected["n_selected"])
    assert results.params["Intercept"] == pytest.approx(expected["Intercept"], abs=2e-5)
    assert results.welfare_insample == pytest.approx(expected["welfare_insample"], rel=1e-8)
    assert results.welfare_insample_se == pytest.approx(expected["welfare_insample_se"], rel=1e-5)
    plugin = am.assure(expected["formula"].replace("tstat", "shrink"), data).fit("plugin")
    assert plugin.params["Intercept"] == pytest.approx(
        expected["plugin_shrink_Intercept"], abs=1e-5
    )
    assert plugin.n_selected == expected["plugin_n_selected"]


@pytest.mark.parametrize("seed", range(12))
def test_one_parameter_finds_the_global_maximum(seed):
    rng = np.random.default_rng(seed)
    n, power = rng.choice([20, 100, 400]), seed % 3
    se = np.exp(rng.choice([0.2, 0.8]) * rng.normal(size=n))
    y = rng.normal(rng.choice([0.2, 1]) * rng.normal(size=n), se)
    results = am.Assure(y, se, rule=["cutoff", "tstat", "shrink"][power], cost=0.2).fit()
    grid = np.linspace(-5, 5, 4001)[:, None] * np.median(se) / np.median(se**power)
    assert (
        results.welfare_insample >= paper_welfare(y, se, 0.2, 0.2 + grid * se**power).max() - 1e-12
    )
    assert results.welfare_insample == pytest.approx(
        paper_welfare(y, se, 0.2, results.thresholds.to_numpy())
    )


@pytest.mark.parametrize("seed", range(4))
def test_two_parameters_beat_a_grid_and_the_plugin(seed):
    data = make_units(300, seed)
    model = am.assure("y ~ shrink(se) + x | cost=0.3", data)
    grid = np.array(list(itertools.product(np.linspace(-3, 3, 100), np.linspace(-3, 3, 50))))
    thresholds = 0.3 + grid @ model.exog.T * model.se**2
    best = model.fit().welfare_insample
    assert best >= paper_welfare(data.y, data.se, 0.3, thresholds).max()
    assert best >= model.fit("plugin").welfare_insample


@pytest.mark.parametrize("formula", ["close(se)", "close(se) + x", "shrink(se) + x + C(g)"])
@pytest.mark.parametrize("cost", ["0.3", "K"])
def test_never_below_a_plugin_in_the_class(formula, cost):
    model = am.assure(f"y ~ {formula} | cost={cost}", make_units(seed=5))
    plugin = model.fit("plugin")
    assert model.fit().welfare_insample >= plugin.welfare_insample
    np.testing.assert_array_equal(plugin.selected, plugin.posterior_mean > model.cost)
    assert model.welfare(plugin.params) == pytest.approx(plugin.welfare_insample)


def test_close_has_the_documented_thresholds_and_beats_a_grid():
    data = make_units(seed=6)
    results = am.assure("y ~ close(se) | cost=0.3", data).fit()
    b, c, power = results.params[["Intercept", "se", "power"]]
    np.testing.assert_allclose(results.thresholds, 0.3 + data.se**power * (b + c * data.se))
    grid = np.array(list(itertools.product(*[np.linspace(-2, 2, 21)] * 2, np.linspace(0, 3, 10))))
    se = data.se.to_numpy()
    thresholds = 0.3 + se ** grid[:, 2:] * (grid[:, :1] + grid[:, 1:2] * se)
    assert results.welfare_insample >= paper_welfare(data.y, se, 0.3, thresholds).max()


@pytest.mark.parametrize("method", ["assure", "stable", "cb", "plugin"])
@pytest.mark.parametrize("terms", ["shrink(se)", "shrink(se) + x + C(g)", "close(se)"])
def test_scale_shift_and_row_order_change_nothing(terms, method):
    data = make_units(seed=7)

    def select(frame, cost):
        return am.assure(f"y ~ {terms} | cost={cost!r}", frame).fit(method).selected.sort_index()

    expected = select(data, 0.3)
    for factor in (1e-6, 1e6):
        assert select(data.assign(y=data.y * factor, se=data.se * factor), 0.3 * factor).equals(
            expected
        )
    assert select(data.assign(y=data.y + 1000), 1000.3).equals(expected)
    assert select(data.sample(frac=1, random_state=0), 0.3).equals(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_coding_of_covariates_changes_nothing(seed):
    data = make_units(seed=seed)
    codings = ["x + C(g)", "I(1e5 * x + 3) + C(g, Sum)", "C(g) + I(-x) - 1"]
    fits = [am.assure(f"y ~ shrink(se) + {c} | cost=0.3", data).fit() for c in codings]
    for other in fits[1:]:
        np.testing.assert_allclose(other.thresholds, fits[0].thresholds, atol=1e-4)


def test_unit_costs_join_the_covariates_only_when_needed():
    data = make_units()
    assert list(am.assure("y ~ shrink(se) | cost=K", data).fit().params.index) == [
        "Intercept",
        "cost",
    ]
    assert am.assure("y ~ shrink(se) + K | cost=K", data).exog_names == ["Intercept", "K"]
    assert am.assure("y ~ tstat(se) | cost=K", data).exog_names == ["Intercept"]


def test_bounds_are_kept_in_each_spelling():
    data = make_units()
    model = am.assure("y ~ tstat(se) | cost=0.3", data)
    grid = np.linspace(2, 3, 1001)[:, None]
    best = paper_welfare(data.y, data.se, 0.3, 0.3 + grid * data.se.to_numpy()).max()
    for bounds in [(2, 3), [(2, 3)], {"Intercept": (2, 3)}]:
        results = model.fit(bounds=bounds)
        assert 2 <= results.params.iloc[0] <= 3 and results.welfare_insample >= best - 1e-12
    several = am.assure("y ~ tstat(se) + x | cost=0.3", data).fit(bounds={"x": (0.5, None)})
    assert several.params["x"] >= 0.5


@pytest.mark.parametrize("seed", range(15))
def test_one_count_parameter_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    t = rng.choice([1, 2, 3], 80) if seed % 2 else rng.uniform(0.5, 20, 80)
    y, rule = rng.poisson(rng.gamma(3, 1 / 3, 80) * t), ["cutoff", "tstat", "shrink"][seed % 3]
    step = {"cutoff": t, "tstat": np.sqrt(1.1 * t), "shrink": np.ones(80)}[rule]
    edges = np.unique(np.round(np.concatenate([(y - k - 1.1 * t) / step for k in (0, 1)]), 10))
    middles = np.concatenate([[edges[0] - 1], (edges[1:] + edges[:-1]) / 2, [edges[-1] + 1]])
    best = count_welfare(y, t, 1.1, 1.1 * t + middles[:, None] * step).max()
    results = am.Assure(y, t, rule=rule, cost=1.1, family="poisson").fit()
    assert results.welfare_insample == pytest.approx(best, abs=1e-12)
    assert np.abs(results.thresholds - y).min() > 1e-9
    rescaled = am.Assure(y, t * 1e5, rule=rule, cost=1.1e-5, family="poisson").fit()
    assert rescaled.selected.equals(results.selected)


@pytest.mark.parametrize("seed", range(4))
def test_two_count_parameters_beat_a_dense_grid(seed):
    data = make_units(200, seed)
    model = am.assure("events ~ shrink(t) + x | cost=0.13", data, family="poisson")
    grid = np.array(list(itertools.product(*[np.linspace(-10, 10, 101)] * 2)))
    best = count_welfare(data.events, data.t, 0.13, 0.13 * model.se + grid @ model.exog.T).max()
    assert model.fit().welfare_insample >= best - 1e-12


@pytest.mark.parametrize("method", ["assure", "stable", "plugin"])
@pytest.mark.parametrize(
    ("y", "se", "cost", "count"),
    [
        ("y + 100", "se", 0, 300),
        ("y - 100", "se", 0, 0),
        ("0.1 * y", "se", 2, 0),
        ("0 * y", "se", 3, 0),
    ],
)
def test_degenerate_data_gets_a_finite_answer(y, se, cost, count, method):
    data = make_units()
    model = am.Assure(data.eval(y), data.eval(se), cost=cost, check_noise=y.startswith("y"))
    results = model.fit(method, n_boot=10)
    assert results.n_selected == count
    assert results.welfare == pytest.approx((data.eval(y) - cost).mean() if count else 0.0)
    assert np.isfinite(results.compare().to_numpy()).all() and results.bse.isna().all()
    assert "Check the cost" in str(results.summary())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("method", ["assure", "stable", "plugin"])
def test_all_zero_counts_select_nobody(family, method):
    data = pd.DataFrame({"y": 0, "t": np.arange(5, 55)})
    results = am.assure("y ~ shrink(t) | cost=0.1", data, family=family).fit(method, n_boot=10)
    assert (results.n_selected, results.welfare, results.welfare_se) == (0, 0, 0)
    assert "No units are selected" in str(results.summary())


def test_a_line_too_long_to_scan_at_once_is_searched_by_zooming():
    data = make_units()
    model = am.assure("y ~ shrink(se) | cost=0.3", data)
    wide, plain = model.fit(bounds=(-1e6, 1e6)), model.fit()
    assert wide.welfare_insample == pytest.approx(plain.welfare_insample)

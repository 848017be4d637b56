"""The short cuts that make a summary quick, each against the long way round."""

import numpy as np
import pytest
from helpers import make_units
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import assuremodels as am
from assuremodels._tools.arrays import around, quantile
from assuremodels.data import Units
from assuremodels.families import get_family
from assuremodels.priors import MixturePrior


def refits(results):
    return len(results._analysis.welfare.refits.params)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["assure", "plugin"])
def test_few_refits_give_the_figures_of_many_refits(seed, method):
    model = am.assure("y ~ shrink(se) | cost=0.3", make_units(500, seed))
    few, many = model.fit(method), model.fit(method, n_boot=400)
    assert refits(few) < 100 and refits(many) == 400
    assert abs(few.welfare - many.welfare) < 0.6 * many.welfare_se
    assert few.welfare_se == pytest.approx(many.welfare_se, rel=0.15)


def test_a_summary_does_not_depend_on_the_threads():
    model = am.assure("y ~ shrink(se) + x | cost=0.3", make_units(1200))
    assert len({str(model.fit(n_jobs=jobs).summary()) for jobs in (1, 2, -1)}) == 1


def test_a_joint_test_keeps_its_size_with_many_coefficients():
    rejected = []
    for rng in map(np.random.default_rng, range(30)):
        x, se = np.c_[np.ones(800), rng.normal(size=(800, 12))], rng.uniform(0.5, 1.5, 800)
        fit = am.Assure(rng.normal(0, np.hypot(1, se)), se, x, cost=0.3).fit("plugin")
        assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse)
        rejected.append(fit.wald_test(np.eye(13)[1:]).pvalue < 0.05)
    assert np.mean(rejected) <= 0.15


def test_skipping_the_other_half_keeps_a_small_categorys_coefficient(monkeypatch):
    data = make_units(1500).assign(rare=lambda d: (d.index < 3) * 1.0)
    model = am.assure("y ~ shrink(se) + rare | cost=0.3", data)
    quick = model.fit("plugin", n_boot=20).bse
    monkeypatch.setattr("assuremodels.procedures.problem._ZEROS_FROM", np.inf)
    assert_allclose(quick, model.fit("plugin", n_boot=20).bse, rtol=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_order_statistics_are_those_of_a_full_sort(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=6000), rng.poisson(2, 6000) * 1.0, np.arange(6000.0) % 6][seed % 3]
    weights = rng.lognormal(0, seed // 3, 6000) * (rng.random(6000) < 0.7)
    order = np.argsort(values)
    for share in (1e-9, 0.01, 0.5, 0.9, 1 - 1e-9):
        place = np.searchsorted(np.cumsum(weights[order]), share * weights.sum())
        assert quantile(values, weights, share) == values[order[place]]
        rows, below = around(values, weights, share * weights.sum())
        assert below == pytest.approx(weights[values < values[rows[0]]].sum())


@pytest.mark.parametrize("select", ["above", "below"])
@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_the_exact_tests_thresholds_are_scipys_quantiles(name, select):
    rng = np.random.default_rng(0)
    t, cost = np.ceil(rng.lognormal(2, 3, 2000)), rng.beta(0.3, 0.6, 2000).clip(1e-9, 1 - 1e-9)
    null = stats.poisson(cost * t) if name == "poisson" else stats.binom(t, cost)
    expected = null.isf(0.05) + 0.5 if select == "above" else null.ppf(0.05) - 0.5
    assert_array_equal(get_family(name, select).significant(Units.of(t, t, cost), 0.05), expected)


@pytest.mark.parametrize("n", [200, 6000])
def test_a_folds_rough_npmle_has_the_exact_ones_posterior_means(n):
    data, family = make_units(n), get_family("gaussian")
    units = Units.of(data["y"].to_numpy(), data["se"].to_numpy())
    rough, exact = (
        MixturePrior.fit(family, units, None, rough=rough).posterior_mean(units)
        for rough in (True, False)
    )
    assert np.mean(np.abs(rough - exact)) < 0.005


@pytest.mark.parametrize("formula", ["y ~ tstat(se) + x", "y ~ close(se)"])
def test_exploring_a_part_of_the_units_finds_the_same_peak(formula, monkeypatch):
    model = am.assure(f"{formula} | cost=0.3", make_units(30_000))
    whole = model.fit()
    monkeypatch.setattr("assuremodels.search.ball._SUBSAMPLE_FROM", 20_000)
    monkeypatch.setattr("assuremodels.search.ball._SAMPLED", 8000)
    assert model.fit().welfare_insample > whole.welfare_insample - 0.02 * whole.welfare_insample_se


@pytest.mark.parametrize("world", ["normal", "sparse"])
def test_mistakes_among_many_units_are_those_of_their_posteriors(world):
    data, rng = make_units(50_000), np.random.default_rng(0)
    if world == "sparse":
        data["y"] = rng.normal(rng.normal(0, 4, 50_000) * (rng.random(50_000) < 0.002), data["se"])
    formula = "y ~ shrink(se) | cost=0.1" + ", top=80" * (world == "sparse")
    fit, reversed_ = (am.assure(formula, rows).fit("plugin") for rows in (data, data[::-1]))
    assert fit.mistakes == pytest.approx(reversed_.mistakes)
    assert (fit._analysis.figures.posterior_model is None) == (world == "normal")
    risks = 1 - fit.posterior()["prob_pays"][fit.selected]
    assert fit.mistakes == pytest.approx(risks.mean(), abs=0.01)


def test_a_category_with_few_weighted_units_is_not_skipped():
    rows = np.arange(1500)
    data = make_units(1500).assign(c=1.0 * (rows < 40), w=1.0 * ((rows < 3) | (rows >= 40)))
    problem = am.assure("y ~ shrink(se) + c | weights=w", data)._problem
    assert_array_equal(np.flatnonzero(problem.with_zeros(np.full(1500, 1e-3))), [0, 1, 2])

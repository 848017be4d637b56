"""auto() and posterior() on skewed and discrete rows, against means that are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import assuremodels as am
from assuremodels.data import Units
from assuremodels.priors.auto.mixture import MEAN, Mixture, MixtureData
from assuremodels.priors.auto.prior import Mixed
from assuremodels.priors.beta import BetaPrimeComponents


def simulated(kind, seed, count=600, sizes=(10, 60), slope=False):
    """Rows, and the units' true means or slopes."""
    rng = np.random.default_rng(seed)
    unit, index = np.repeat(np.arange(count), rng.integers(*sizes, count)), rng.normal(size=count)
    treated = np.arange(len(unit)) % 2 if slope else np.ones(len(unit))
    level, signal = {"earnings": (1, 0.25), "counts": (0.8, 0.4)}.get(kind, (0.08, 0.5))
    mean, n = level * np.exp(signal * index[unit] * treated), len(unit)
    y = {
        "earnings": lambda: mean * rng.lognormal(-0.6, 1.2**0.5, n),
        "counts": lambda: rng.poisson(mean * rng.gamma(2, 0.5, n)),
        "events": lambda: 1 * (rng.random(n) < mean),
        "purchases": lambda: (rng.random(n) < mean) * rng.lognormal(-0.32, 0.8, n),
    }[kind]()
    rows = pd.DataFrame({"unit": unit, "treated": treated, "y": y})
    return rows, level * (np.exp(signal * index) - slope)


def estimated(rows):
    effect = "treated" if rows["treated"].nunique() > 1 else None
    return am.estimates("y ~ 1", rows, "unit", effect=effect)


@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("kind", ["earnings", "counts", "events", "purchases"])
def test_it_pays_covers_and_agrees_with_its_posterior(kind, slope):
    found = []
    for seed in range(4):
        rows, mu = simulated(kind, seed, sizes=(40, 120) if slope else (10, 60), slope=slope)
        effects, cost = estimated(rows), float(np.quantile(mu, 0.65))
        fit = am.assure("estimate ~ auto(se) | cost=cost", effects).fit()
        plugin = am.assure("estimate ~ shrink(se) | cost=cost", effects).fit("plugin")
        safe = am.assure("estimate ~ auto(se) | cost=cost, fdr=0.1", effects).fit().selected
        table, payoff = fit.posterior(0.1), (mu - cost) / np.sum((mu - cost).clip(0))
        assert_allclose(table["mean"], fit.posterior_mean, atol=1e-5)
        found.append(
            [
                payoff[fit.selected].sum() - payoff[plugin.selected].sum(),
                np.mean((table["lower"] <= mu) & (mu <= table["upper"])),
                np.sum(payoff[safe] <= 0) / max(safe.sum(), 10),
                (table["mean"].mean() - effects.frame["estimate"].mean()) / mu.std(),
            ]
        )
    lead, covered, false, bias = np.mean(found, axis=0)
    assert lead > -0.03 and covered > 0.86 and false < 0.13 and abs(bias) < 0.15


def test_rows_of_0_and_1_get_the_binomial_familys_posterior():
    rows, _ = simulated("events", 0)
    counts = rows.groupby("unit")["y"].agg(hits="sum", trials="size")
    ours = am.assure("estimate ~ auto(se) | cost=0.2", estimated(rows)).fit().posterior()
    exact = am.assure("hits ~ auto(trials) | cost=0.2", counts, "binomial").fit().posterior()
    assert_allclose(ours[["mean", "lower", "upper"]], exact[["mean", "lower", "upper"]], rtol=0.06)
    assert ours["lower"].min() > 0


@pytest.mark.parametrize("kind", ["earnings", "events", "purchases"])
def test_units_origin_and_sign_do_not_matter(kind):
    rows, mu = simulated(kind, 1)
    cost = float(np.quantile(mu, 0.9))
    fit = am.assure(f"estimate ~ auto(se) | cost={cost}", estimated(rows)).fit()
    formula, losses = "estimate ~ auto(se) | cost=7 - 1000 * cost", rows.eval("y = 7 - 1000 * y")
    turned = am.assure(formula, estimated(losses), select="below").fit()
    assert_allclose((7 - turned.posterior_mean) / 1000, fit.posterior_mean, atol=0.1 * mu.std())


def test_predict_reads_the_rows_of_new_estimates():
    effects = estimated(simulated("earnings", 2)[0])
    fit = am.assure("estimate ~ auto(se) | cost=1.1", effects).fit()
    opened = pickle.loads(pickle.dumps(fit))
    assert_array_equal(opened.predict(effects), fit.selected)
    assert_allclose(opened.predict(effects, "threshold"), fit.thresholds)
    rows, mu = simulated("earnings", 3)
    for new in (estimated(rows), estimated(rows).frame):
        assert np.sum((mu - 1.1)[opened.predict(new)]) > 0.3 * np.sum((mu - 1.1).clip(0))


@pytest.mark.parametrize("slope", [False, True])
def test_the_variance_without_a_piece_is_that_of_refitting(slope):
    """Its mean over a unit's rows or, for a slope, its pairs of a treated and an untreated row."""
    y, treated = np.random.default_rng(4).lognormal(size=(30, 8)), np.arange(8) < 4
    rows = {
        "unit": np.repeat(np.arange(30), 8),
        "y": y.ravel(),
        "treated": np.tile(1 * treated, 30),
    }
    views = am.estimates("y ~ 1", rows, "unit", effect="treated" if slope else None)._views
    expected = 0.0
    for arm in (y[:, treated], y[:, ~treated]) if slope else (y,):
        count = arm.shape[1]
        each = [np.delete(arm, j, axis=1).var(axis=1, ddof=1) / count for j in range(count)]
        expected += np.mean(each, axis=0)
    assert_allclose(np.sum(views.share * views.rest, axis=1), expected)


def test_the_negative_binomial_posterior_is_that_of_quadrature():
    rng = np.random.default_rng(5)
    units = Units.of(rng.poisson(6, 20) * 1.0, rng.uniform(3, 20, 20))
    mixture = Mixture(*np.array([[0.7, 0.3], [-0.4, 1.1], [0.5, 1.3], [0, 0], [0, 0]]))
    placed = MixtureData.of(BetaPrimeComponents, units, -0.5, 0.3, 0.0)
    parts, odds = BetaPrimeComponents.at(*mixture.about(*placed.trends)), np.arange(1, 8000) / 400
    prior = stats.betaprime.pdf(odds[:, None, None], parts.first, parts.second + 1)
    joint = np.einsum("gkn,k->gn", prior, mixture.chances)
    joint *= stats.nbinom.pmf(units.y, units.scale, 1 / (1 + odds[:, None]))
    joint /= joint.sum(axis=0)
    posterior = Mixed.posterior(placed, mixture, units)
    assert_allclose(placed.rows(mixture, MEAN), odds @ joint, atol=1e-6)
    assert_allclose(posterior.std() ** 2, odds**2 @ joint - (odds @ joint) ** 2, atol=1e-6)
    assert_allclose(posterior.cdf(np.full(20, 0.60125)), joint[:240].sum(axis=0), atol=1e-4)


@pytest.mark.parametrize("patients", [4, 150])
def test_identical_hospitals_are_not_listed(patients):
    rng, unit = np.random.default_rng(6), np.repeat(np.arange(400), patients)
    severity = rng.normal(rng.normal(0, 0.6, 400)[unit])
    died = rng.random(len(unit)) < special.expit(severity - 2.5)
    effects = am.estimates("died ~ x", {"died": died, "x": severity, "unit": unit}, "unit")
    fit = am.assure(f"estimate ~ auto(se) | cost={died.mean() + 0.01}, fdr=0.05", effects).fit()
    assert fit.n_selected == 0 and fit.posterior()["lower"].min() >= 0


def test_the_firm_audits_posterior_means_average_as_its_estimates_do(public_data):
    effects = am.estimates("callback ~ 1", public_data("firm_audit"), "firm_id", "job_id", "white")
    means = am.assure("estimate ~ auto(se) | cost=0.025", effects).fit().posterior()["mean"]
    assert means.mean() == pytest.approx(effects.frame["estimate"].mean(), rel=0.08)


@pytest.mark.parametrize("select", ["above", "below"])
def test_units_that_never_have_an_event_are_kept_out_at_a_cost_of_zero(select):
    rng, unit = np.random.default_rng(7), np.repeat(np.arange(200), 30)
    mu = (rng.random(200) < 0.4) * rng.uniform(0.1, 0.5, 200)
    y = (rng.random(len(unit)) < mu[unit]) != (below := select == "below")
    effects = am.estimates("y ~ 1", {"y": 1 * y, "unit": unit}, "unit")
    fit = am.assure(
        f"estimate ~ auto(se) | cost={1 * below}, fdr=0.1", effects, select=select
    ).fit()
    assert np.mean(mu[fit.selected] == 0) < 0.15 and fit.n_selected > 0.9 * np.sum(mu > 0)


def test_a_precise_outlier_among_skewed_rows_keeps_a_narrow_interval():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(201), [20] * 200 + [200])
    y = np.exp(0.5 * rng.normal(size=201)[unit] + rng.normal(size=len(unit)))
    y[unit == 200] = rng.normal(50, 1, 200)
    effects = am.estimates("y ~ 1", {"y": y, "unit": unit}, "unit")
    far = am.assure("estimate ~ auto(se) | cost=1.8", effects).fit().posterior().loc[200]
    assert 45 < far["lower"] < 50 < far["upper"] < 55


@pytest.mark.parametrize("cost", [-1e8, 1e5, 1e8])
def test_a_cost_far_from_every_estimate_selects_all_or_none(cost):
    unit = np.arange(200) // 4
    rows = {"y": np.random.default_rng(8).normal(size=200), "unit": unit}
    fit = am.assure(f"estimate ~ auto(se) | cost={cost}", am.estimates("y ~ 1", rows, "unit")).fit()
    assert fit.n_selected == 50 * (cost < 0) and "Selected" in str(fit.summary())

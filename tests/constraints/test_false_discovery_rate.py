"""`fdr=`, and the summary's share of mistakes."""

import pickle
import re

import numpy as np
import pytest
from helpers import make_units
from numpy.testing import assert_array_equal
from scipy import stats

import assuremodels as am
from assuremodels.inference.mistakes import mistakes_interval

DATA = make_units(160).assign(common=0.3)


def test_it_takes_the_safest_units_that_the_ceiling_allows():
    data = make_units(3000)
    fit = am.assure("y ~ auto(se) + x | cost=0.3, fdr=0.1", data).fit()
    risks, pays = 1 - fit.posterior()["prob_pays"], data["mu"] > 0.3
    most = np.sum(np.cumsum(np.sort(risks) - 0.1) <= 0)
    assert most - 2 <= fit.n_selected <= most and fit.mistakes <= 0.1
    assert 1 - pays[fit.selected].mean() == pytest.approx(0.1, abs=0.03)
    rival = stats.false_discovery_control(stats.norm.sf(data["y"], 0.3, data["se"])) <= 0.1
    assert np.sum(pays & fit.selected) > 2 * np.sum(pays & rival)
    assert abs(fit.welfare - np.mean((data["mu"] - 0.3) * fit.selected)) < 2 * fit.welfare_se


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ tstat(se) + x | cost=K, weights=w, cluster=school", {}),
        ("y ~ shrink(se) + x | cost=0, df=t", {"select": "below"}),
        ("y ~ cutoff(se) + x | cost=0.2, top=60", {}),
        ("y ~ shrink(se) + x | cost=0.2, budget=900, spend=t", {}),
        ("y ~ auto(se) + x | cost=0.2, top=1, by=school, shared=common", {}),
        ("events ~ shrink(t) + x | cost=0.12", {"family": "poisson"}),
        ("events ~ auto(t) | cost=0.12, at_most=50", {"family": "binomial", "select": "below"}),
    ],
)
def test_it_stands_beside_any_rule_family_and_limit(formula, options):
    fit = am.assure(f"{formula}, fdr=0.08", DATA, **options).fit(n_boot=2)
    free = am.assure(formula, DATA, **options).fit()
    assert 0.06 < fit.mistakes <= 0.08 < free.mistakes and fit.n_selected
    assert fit._problem.family.selects(fit.model.endog, fit.thresholds).tolist() == list(
        fit.selected
    )
    text, opened = str(fit.summary()), pickle.loads(pickle.dumps(fit))
    assert "at most 8% of" in " ".join(text.split()) and str(opened.summary()) == text
    assert_array_equal(opened.predict(DATA), fit.selected)
    assert fit.model.evaluate("naive").mistakes <= 0.08


def test_safer_units_take_the_places_that_come_free():
    free, safe = (
        am.assure(f"y ~ cutoff(se) + x | cost=0, at_most=20{more}", DATA).evaluate("naive")
        for more in ("", ", fdr=0.07")
    )
    assert free.n_selected == safe.n_selected == 20 and safe.mistakes <= 0.07 < free.mistakes


def test_a_ceiling_that_does_not_bind_changes_nothing():
    free, loose = (
        am.assure(f"y ~ shrink(se) | cost=0.3{more}", DATA).fit(n_boot=4)
        for more in ("", ", fdr=0.9")
    )
    assert loose.thresholds.equals(free.thresholds) and loose.welfare == free.welfare
    with pytest.raises(am.DataError, match="different limits"):
        loose.compare(free)


def test_nobody_may_be_safe_enough():
    fit = am.assure("y ~ shrink(se) | cost=2, fdr=0.001", DATA).evaluate("naive", n_boot=2)
    assert fit.n_selected == fit.mistakes == fit.welfare == 0 and "Mistakes" not in str(
        fit.summary()
    )


@pytest.mark.parametrize("value", ["0", "1", "10", "K"])
def test_it_must_be_one_share(value):
    with pytest.raises(am.FormulaError, match="between 0 and 1"):
        am.assure(f"y ~ shrink(se) | fdr={value}", DATA)


def test_robbinss_rule_is_refused():
    with pytest.raises(am.FormulaError, match="has none"):
        am.empirical_bayes("events ~ shrink() | cost=5, fdr=0.1", DATA, "robbins", "poisson").fit()


@pytest.mark.parametrize("seed", range(3))
def test_the_summarys_interval_holds_the_true_share(seed):
    data = make_units(400, seed)
    fit = am.assure("y ~ shrink(se) + x | cost=0.3", data).evaluate("naive", n_boot=2)
    line = re.search(r"About (\d+)% .* interval (\d+)% to (\d+)%", str(fit.summary()))
    share, lo, hi = map(int, line.groups())
    assert share == round(100 * fit.mistakes) and hi - lo < 35
    assert lo <= 100 * np.mean(data["mu"][fit.selected] <= 0.3) <= hi


def test_new_groups_must_be_as_safe_where_the_ceiling_did_not_bind():
    fit = am.assure("y ~ auto(se) | top=1, by=school, fdr=0.5", DATA).fit()
    assert_array_equal(fit.predict(DATA), fit.selected)
    assert not fit.predict(DATA.assign(y=DATA["y"] - 10)).any()


def test_the_interval_for_mistakes_allows_for_clusters():
    held = []
    for rng in map(np.random.default_rng, range(25)):
        mu, group = rng.normal(size=600), np.arange(600) // 60
        data = {"y": mu + rng.normal(0, 0.84, 10)[group] + rng.normal(0, 0.55, 600), "g": group}
        fit = am.assure("y ~ shrink(se) | cluster=g", data | {"se": 1 + 0 * mu}).evaluate("naive")
        lo, hi = mistakes_interval(fit._analysis, 0.05)
        held.append(lo <= np.mean(mu[fit.selected] <= 0) <= hi)
    assert np.mean(held) >= 0.88

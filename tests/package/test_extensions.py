"""A new prior, rule class, family or constraint is one line away from working everywhere."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import toys
from helpers import make_units, paper_welfare
from scipy import special

import assuremodels as am
from assuremodels.constraints import CONSTRAINTS
from assuremodels.families import FAMILIES
from assuremodels.priors import PRIORS
from assuremodels.rules import RULES

DATA = make_units(100)
REGISTRIES = {"centred": PRIORS, "root": RULES, "thinned": FAMILIES, "leave_out": CONSTRAINTS}
# For each toy: its model, and what asks for it in a simulation.
CASES = {
    "centred": (
        lambda: am.empirical_bayes("y ~ shrink(se) | cost=0.3", DATA, "centred"),
        {"methods": ["centred"]},
    ),
    "root": (lambda: am.assure("y ~ root(se) | cost=0.3", DATA), {"rule": "root"}),
    "thinned": (
        lambda: am.assure("y ~ shrink(se) + x | cost=0.3, thin=0.8", DATA, "thinned"),
        {"family": "thinned", "thin": 0.8},
    ),
    "leave_out": (
        lambda: am.assure("y ~ shrink(se) | cost=0.3, leave_out=2, by=school", DATA),
        {
            "leave_out": 2,
            "by": DATA.school,
            "methods": ["plugin", "naive"],
            "rule": "among",
            "candidates": [0],
        },
    ),
}


@pytest.fixture(autouse=True)
def register(monkeypatch):
    monkeypatch.setitem(PRIORS, "centred", toys.Centred)
    monkeypatch.setitem(RULES, "root", toys.Root)
    monkeypatch.setitem(FAMILIES, "thinned", toys.Thinned)
    monkeypatch.setitem(CONSTRAINTS, "leave_out", toys.LeaveOut)
    yield
    plt.close("all")


@pytest.mark.parametrize("name", CASES)
def test_it_fits_compares_simulates_plots_saves_and_loads(name, tmp_path, monkeypatch):
    model, simulated = CASES[name]
    results = model().fit(n_boot=2)
    paid = np.mean((DATA.mu - 0.3) * results.selected)
    assert paid > 0 and abs(results.welfare - paid) < 3 * results.welfare_se
    assert np.isfinite(results.compare("centred", "stable")).all(axis=None)
    simulation = am.simulate(DATA.mu, DATA.se, 0.3, runs=2, **simulated)
    assert simulation.table.pct_oracle.between(10, 100).all()
    figures = [results.plot_decisions(), results.plot_comparison(), simulation.plot()]
    figures += [results.prior.plot() if name == "centred" else results.plot_welfare(0, [0, 1])]
    assert all(figure.axes[0].lines for figure in figures)
    text = str(results.summary("centred"))
    results.save(tmp_path / "fit")
    loaded = am.load(tmp_path / "fit")
    assert str(loaded.summary("centred")) == text
    assert loaded.predict(DATA[50:]).equals(results.selected[50:])
    monkeypatch.delitem(REGISTRIES[name], name)
    with pytest.raises(ValueError, match=f"{name}', which is unknown here"):
        am.load(tmp_path / "fit")


def test_the_prior_has_thresholds_numbers_and_a_place_in_ensembles():
    results = CASES["centred"][0]().fit()
    expected = 0.3 * (1 + DATA.se**2 / results.prior.spread**2)
    np.testing.assert_allclose(results.thresholds, expected)
    mixed = am.assure("y ~ ensemble(se) + x", DATA, members=["centred", "regression"]).fit()
    assert mixed.params["centred"] > 0


def test_state_that_a_file_would_lose_stops_the_save(tmp_path):
    results = CASES["root"][0]().fit()
    vars(results.model._problem.rule)["offset"] = 1.0
    with pytest.raises(TypeError, match="offset"):
        results.save(tmp_path / "fit")


def test_the_rule_class_is_searched_to_its_peak():
    grid = 0.3 + np.linspace(-3, 3, 6001)[:, None] * np.sqrt(DATA.se.to_numpy())
    peak = paper_welfare(DATA.y, DATA.se, 0.3, grid).max()
    assert CASES["root"][0]().fit().welfare_insample == pytest.approx(peak, abs=1e-6)


def test_the_rule_is_evaluated_at_each_view():
    y, s, h = DATA.y.to_numpy(), DATA.se.to_numpy(), (2 * np.log(100)) ** -0.5
    b, t = np.linspace(-2, 2, 4001)[:, None], 0.8 * s
    first = (y - 0.3) * (0.5 + special.sici((y - 0.3 - b * s**2) / (s * h))[0] / np.pi)
    second = s**2 / (t * h) * np.sinc((y - 0.3 - b * t**2) / (t * h) / np.pi) / np.pi
    model = am.assure("y ~ shrink(se) | cost=0.3, thin=0.8", DATA, "thinned")
    np.testing.assert_allclose(model.welfare_obs(b[2500]), (first - second)[2500], atol=1e-12)
    peak = (first - second).mean(axis=1).max()
    assert model.fit(bounds=(-2, 2)).welfare_insample == pytest.approx(peak, abs=1e-6)


@pytest.mark.parametrize("constraint", ["", ", top=20"])
@pytest.mark.parametrize("rule", ["tstat(se) + x", "close(se)", "ensemble(se) + x"])
def test_a_second_view_like_the_first_changes_no_welfare(rule, constraint):
    formula = f"y ~ {rule} | cost=0.3{constraint}"
    split = am.assure(f"{formula}, thin=1", DATA, "thinned").fit("stable", n_boot=2)
    plain = am.assure(formula, DATA)
    assert split.welfare_insample == pytest.approx(plain.welfare(split.params))
    assert np.mean(split.selected == plain.fit("stable").selected) >= 0.96
    assert np.isfinite(split.welfare_se)


def test_the_limit_holds_for_every_procedure():
    model, size = CASES["leave_out"][0](), DATA.groupby("school").y.transform("size")
    fits = DATA.y.groupby(DATA.school).rank(ascending=False) <= size - 2
    assert model.evaluate(-9.0).selected.equals(fits)
    for results in (model.fit(), model.fit("plugin"), model.evaluate("p<0.05")):
        assert (~results.selected).groupby(DATA.school).sum().min() >= 2
    assert "2 left out of each school" in str(model.fit(n_boot=2).summary())

"""A source of other evidence is one class and one line, and then works everywhere."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy_sources import Nearest, Second

import assuremodels as am
from assuremodels.evidence import EVIDENCE, Forecast


@pytest.fixture(autouse=True)
def register(monkeypatch):
    monkeypatch.setitem(EVIDENCE, "second", Second)
    monkeypatch.setitem(EVIDENCE, "nearest", Nearest)


def world(n=300, seed=0, corr=0.0):
    """y and z estimate the same mu, which also follows x and the place."""
    rng = np.random.default_rng(seed)
    se, z_se = rng.uniform(1, 2, n), rng.uniform(0.4, 0.8, n)
    x, place, own, other = rng.normal(size=n), rng.uniform(size=n), *rng.normal(size=(2, n))
    mu = 0.3 * x + np.sin(9 * place) + 0.6 * rng.normal(size=n)
    z = mu + z_se * (corr * own + np.sqrt(1 - corr**2) * other)
    data = {"y": mu + se * own, "se": se, "z": z, "z_se": z_se, "x": x, "place": place, "mu": mu}
    data |= {"g": np.arange(n) % 5, "t": 20.0, "events": rng.poisson(20 * np.exp(mu / 2))}
    return pd.DataFrame(data)


DATA, TERM = world(), "second(z, z_se)"
NAMES = [f"{TERM}[centre]", f"{TERM}[log spread]"]


@pytest.mark.parametrize("options", ["cost=0.2", "top=10, by=g", "cost=0.2, df=6"])
@pytest.mark.parametrize(
    ("rule", "method"), [("auto", "assure"), ("shrink", "assure"), ("shrink", "plugin")]
)
def test_it_fits_describes_predicts_saves_and_loads(rule, method, options, tmp_path):
    results = am.assure(f"y ~ {rule}(se) + {TERM} + x | {options}", DATA).fit(method, n_boot=2)
    paid = np.mean((DATA.mu - results.model.cost) * results.selected)
    assert paid > 0.15 and abs(results.welfare - paid) < 3 * results.welfare_se
    assert results.predict(DATA).equals(results.selected)
    posterior, text = results.posterior(), str(results.summary())
    without = am.assure(f"y ~ {rule}(se) + x | {options}", DATA).fit(method, n_boot=2).posterior()
    assert np.std(posterior["mean"] - DATA.mu) < 0.85 * np.std(without["mean"] - DATA.mu)
    assert "z is a second estimate" in text
    results.save(tmp_path / "fit")
    loaded, new = am.load(tmp_path / "fit"), world(50, seed=1)
    assert str(loaded.summary()) == text and loaded.posterior().equals(posterior)
    assert loaded.predict(new, "threshold").equals(results.predict(new, "threshold"))
    listed = dict(loaded.summary().tables[1].body)[f"{TERM}:"]
    assert listed == "z is a second estimate, whose noise has the correlation 0."


def test_a_file_in_format_5_keeps_its_source():
    """The file holds simulated data. Never write it again: it stands for users' old files."""
    folder = Path(__file__).parents[1] / "saved" / "format5"
    results, new = am.load(folder / "evidence.pickle"), world(20, seed=1)
    new.loc[0, "z"] = np.nan
    expected = json.loads((folder / "evidence.json").read_text())
    np.testing.assert_allclose(results.predict(new, "threshold"), expected, rtol=1e-7)
    assert "z is a second estimate" in str(results.summary())


def test_the_forecast_is_as_if_it_were_given_as_covariates():
    results = am.assure(f"y ~ shrink(se) + {TERM} + x | cost=0.2", DATA).fit()
    assert list(results.params.index) == ["Intercept", "x", *NAMES]
    variance = DATA.y.var(ddof=0) - np.mean(DATA.se**2)
    v = 1 / (1 / variance + 1 / DATA.z_se**2)
    data = DATA.assign(m=v * (DATA.y.mean() / variance + DATA.z / DATA.z_se**2), s=np.log(v) / 2)
    plain = am.assure("y ~ shrink(se) + x + m + s | cost=0.2", data).fit()
    np.testing.assert_allclose(results.model.exog, plain.model.exog, atol=1e-12)
    assert results.selected.equals(plain.selected)
    assert results.welfare == pytest.approx(plain.welfare, rel=1e-5)


@pytest.mark.parametrize("corr", [0.0, 0.6])
def test_it_raises_the_payoff_and_welfare_stays_honest(corr):
    paid, without, errors, covered = [], [], [], []
    for seed in range(20):
        data = world(600, seed, corr)
        results = am.assure(f"y ~ auto(se) + second(z, z_se, corr={corr})", data).fit()
        paid.append(np.mean(data.mu * results.selected))
        without.append(np.mean(data.mu * am.assure("y ~ auto(se)", data).fit().selected))
        errors.append(results.welfare - paid[-1])
        low, high = results.welfare_conf_int()
        covered.append(low < paid[-1] < high)
    assert np.mean(paid) > 1.2 * np.mean(without)
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(20) and sum(covered) >= 17


def test_the_checks_for_leaks_read_the_forecast_and_not_the_arguments():
    data = world(2000, corr=0.9)
    for wrong in ("z", TERM):
        with pytest.raises(am.DataError, match="uses the estimate"):
            am.assure(f"y ~ shrink(se) + {wrong}", data)
    honest = am.assure("y ~ shrink(se) + second(z, z_se, corr=0.9)", data)
    assert abs(np.corrcoef(honest.exog[:, 1], data.y - data.mu)[0, 1]) < 0.07


def test_a_forecast_that_adds_nothing_is_left_out():
    assert am.assure("y ~ shrink(se) + second(z, 0.6)", DATA).exog_names == [
        "Intercept",
        "second(z, 0.6)[centre]",
    ]
    model = am.assure("y ~ shrink(se) + second(x, 1) + x", DATA)
    assert model.exog_names == ["Intercept", "x"]
    assert (results := model.fit()).predict(DATA).equals(results.selected)


def test_only_an_optional_argument_may_be_missing():
    data = DATA.assign(z=DATA.z.mask(DATA.index < 30), r=np.where(DATA.index == 40, np.nan, 0))
    results = am.assure("y ~ shrink(se) + second(2 * z / 2, z_se, corr=r)", data).fit()
    assert results.model.nobs == len(data) - 1 and np.ptp(results.model.exog[:30, 1]) == 0
    for each in (results, pickle.loads(pickle.dumps(results))):
        np.testing.assert_allclose(each.predict(data, "threshold"), results.thresholds)
    assert am.assure(f"y ~ shrink(se) + {TERM}", data, missing="raise").nobs == len(data)


def test_a_unit_without_an_estimate_has_the_prior_that_its_forecast_gives():
    data = DATA.assign(y=DATA.y.mask(DATA.index < 40))
    means = am.assure(f"y ~ auto(se) + {TERM}", data).fit().posterior()["mean"]
    assert np.corrcoef(means[:40], DATA.mu[:40])[0, 1] > 0.75
    results = am.assure("y ~ auto(se) + second(z, z_se, corr=0.01)", data).fit()
    assert results.posterior()["mean"].isna().sum() == 40  # that forecast needs the estimate


def test_a_forecast_follows_an_estimated_standard_error():
    data = am.assure("y ~ shrink(se) + second(z, z_se, corr=0.3) | df=6", world(corr=0.3))._data
    units, (source,) = data.units, data.forecaster.sources
    arguments = {"z": world(corr=0.3).z, "se": DATA.z_se, "corr": 0.3}
    assert units.noise.moving["x"].columns == (1, 2)
    for view, scale in enumerate(units.noise.seen.T):
        centre, spread = source.forecast(type(units).of(units.y, scale), arguments)
        expected = np.column_stack([centre, np.log(spread)])
        np.testing.assert_allclose(units.noise.moving["x"].values[:, view], expected)


@pytest.mark.parametrize(
    ("left", "family"), [("y ~ auto(se)", "gaussian"), ("events ~ auto(t)", "poisson")]
)
def test_a_source_can_leave_each_fitted_unit_out_and_serve_new_places(left, family):
    results = am.assure(f"{left} + nearest(place) | cost=1", DATA, family).fit(n_boot=2)
    estimates = DATA.y if family == "gaussian" else DATA.events / DATA.t
    others = (DATA.place - DATA.place[0]).abs().drop(0).nsmallest(10).index
    assert results.model.exog[0, 1:] == pytest.approx([estimates[others].mean()])
    new = {"se": 1.5, "t": 20, "place": [np.pi / 18, np.pi / 6]}  # where mu is highest, and lowest
    high, low = pickle.loads(pickle.dumps(results)).predict(new, "threshold")
    assert high < low


def test_it_works_beside_other_sources_rows_priors_and_formulas():
    both = f"y ~ shrink(se) + {TERM} + C(g) + nearest(place)"
    results = am.empirical_bayes(both, DATA, "npmle").fit()
    headings = [heading for heading, _ in results.summary().tables[1].body]
    assert headings[3:7] == ["Noise:", f"{TERM}:", "nearest(place):", "Cost:"]
    assert results.predict(DATA[:5], "posterior_mean").notna().all()
    assert am.best_of(["y ~ shrink(se)", both], DATA, n_boot=2).model.formula == both
    rows = DATA.loc[DATA.index.repeat(6)].rename_axis("unit").reset_index()
    rows["score"] = rows.mu + 3 * np.random.default_rng(1).normal(size=len(rows))
    effects = am.estimates("score ~ 1", rows, "unit")
    z = DATA.z.to_numpy()  # noqa: F841, as the formula reads it
    results = am.assure("estimate ~ auto(se) + second(z, 0.6)", effects).fit(n_boot=2)
    assert abs(results.welfare - np.mean(DATA.mu * results.selected)) < 3 * results.welfare_se


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("shrink(se) + second(z)", r"second\(z\): second\(\) missing 1 required .* 'se'"),
        ("shrink(se) + second(z, z_se, k=1)", "unexpected keyword argument 'k'"),
        ("shrink(se) + second(se=1, z)", "positional argument follows keyword"),
        ("shrink(se) + second(z, se=1, se=2)", "given twice"),
        ("shrink(se) + second(z, 1).clip(0)", "Write one call"),
        ("shrink(se) + second(z, z_se):x", "must stand alone"),
        ("shrink(se) + second(y, se)", "uses the estimate"),
        ("shrink(se) + second(zz, z_se)", "no column 'zz'"),
        ("among(se, 0, 1) + second(z, z_se)", "takes no covariates"),
    ],
)
def test_a_term_that_cannot_be_read(right, message):
    with pytest.raises(am.FormulaError, match=message):
        am.assure(f"y ~ {right}", DATA)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("z_se", -1, "is not positive"), ("z", np.inf, "is infinite"), ("z", -999, "has what look")],
)
def test_bad_arguments_are_named_with_their_rows(column, value, message):
    formula, bad = f"y ~ shrink(se) + {TERM}", DATA.copy()
    bad.loc[7, column] = value
    with pytest.raises(am.DataError, match=f"'{column}' {message}.* at row 7"):
        am.assure(formula, bad)
    if value != -999:  # a few new rows cannot show that a value is a code
        with pytest.raises(am.DataError, match=f"'{column}' {message}.* at row 7"):
            am.assure(formula, DATA).fit().predict(bad)


def test_other_errors_say_what_is_wrong(monkeypatch):
    results = am.assure(f"y ~ shrink(se) + {TERM}", DATA).fit()
    with pytest.raises(am.DataError, match=r"no column 'y'.*forecast"):
        results.predict(DATA.drop(columns="y"), "threshold")
    monkeypatch.setattr(
        Second, "forecast", lambda _, units, given: Forecast(given["z"], 0 * units.y)
    )
    with pytest.raises(am.DataError, match=r"\[log spread\]' is not finite"):
        am.assure(f"y ~ shrink(se) + {TERM}", DATA)
    saved = pickle.dumps(results)
    monkeypatch.delitem(EVIDENCE, "second")
    with pytest.raises(ValueError, match="evidence 'second', which is unknown here"):
        pickle.loads(saved)


def test_a_formula_without_a_term_runs_none_of_the_package():
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename.replace("\\", "/")))
    try:
        results = am.assure("y ~ shrink(se) + x", DATA).fit(n_boot=2)
        results.summary(), results.predict(DATA)
    finally:
        sys.setprofile(None)
    assert results.model._data.forecaster is None
    assert any("assuremodels/data/" in file for file in files)
    assert not any("assuremodels/evidence/" in file for file in files)

"""Saving, loading and predicting."""

import copy
import json
import pickle
import pickletools
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_units
from sklearn.linear_model import Ridge

import assuremodels as am
from assuremodels.storage.schema import RECORDS

SAVED = Path(__file__).parents[1] / "saved"
DATA = make_units(80)
FIRST_FORMAT = {"df": 2, "rows": 2, "auto": 2, "fdr": 2, "auto-rows": 3, "auto-logit": 3}
CHANGED_IN_FORMAT_3 = ("rows", "auto", "fdr", "auto-rows", "auto-logit")


def fits():
    """One fit for each kind of thing that a file can hold."""
    data = DATA.assign(x=DATA.x.mask(DATA.index == 5)).set_axis([f"u{i}" for i in range(80)])
    yield "shrink", am.assure("y ~ shrink(se) + C(g) + center(x) | cost=K, weights=w", data)
    yield "close", am.assure("y ~ close(se) | top=10, cluster=school", data, select="below")
    yield "among", am.assure("y ~ among(se, 0, se, convex=True) | budget=500, spend=t", data)
    yield "ensemble", am.assure("y ~ ensemble(se) + x", data, members=["npmle", "regression"])
    yield "poisson", am.assure("events ~ tstat(t) | cost=0.13", data, "poisson")
    yield "binomial", am.assure("events ~ shrink(t) + x | cost=0.13", data, "binomial")
    yield "close-npmle", am.empirical_bayes("y ~ close(se) + x", data, "npmle")
    yield "robbins", am.empirical_bayes("events ~ shrink() | cost=5", data, "robbins", "poisson")
    yield "vanishing", am.empirical_bayes("I(y / 9) ~ shrink(se) | top=5", data, check_noise=False)
    yield "df", am.assure("y ~ shrink(se) + np.log(se) | cost=K, df=4", data)
    rows = DATA.loc[DATA.index.repeat(3)].assign(y=make_units(240).y.to_numpy())
    effects = am.estimates("y ~ 1", rows.rename_axis("unit"), "unit")
    yield "rows", am.assure("estimate ~ shrink(se) | top=8", effects)
    yield "auto", am.assure("y ~ auto(se) + C(g) + x | cost=K", DATA)
    yield "fdr", am.assure("y ~ shrink(se) | cost=K, fdr=0.1, at_most=30", DATA)
    rows = rows.rename_axis("unit").assign(x=make_units(240).x.to_numpy())
    effects = am.estimates("np.exp(y) ~ 1", rows, "unit")
    yield "auto-rows", am.assure("estimate ~ auto(se) | cost=2", effects)
    effects = am.estimates("I(y > 0.5) ~ x", rows, "unit")
    yield "auto-logit", am.assure("estimate ~ auto(se) | cost=0.4", effects)


def figures(results):
    numbers = [results.params, results.bse, results.thresholds, results.compare(), results.shift]
    numbers += [results.selected, results.welfare_insample, results.predict(DATA, "threshold")]
    return np.concatenate([np.ravel(np.asarray(part, dtype=float)) for part in numbers])


@pytest.mark.parametrize("inferred", [False, True])
@pytest.mark.parametrize("name", list(dict(fits())))
def test_every_route_keeps_everything(name, inferred, tmp_path):
    results = dict(fits())[name].fit(n_boot=2)
    if inferred:
        results.summary()
    results.save(tmp_path / "fit")
    copies = am.load(tmp_path / "fit"), copy.deepcopy(results)
    for other in copies:
        np.testing.assert_array_equal(figures(other), figures(results))
        assert str(other.summary()) == str(results.summary())
    assert pickle.loads(pickle.dumps(results.model)).fit().selected.equals(results.selected)


@pytest.mark.parametrize(
    ("version", "name"),
    [(v, name) for name, _ in fits() for v in range(FIRST_FORMAT.get(name, 1), 3)]
    + [(3, name) for name in CHANGED_IN_FORMAT_3],
)
def test_old_files_open_whole(version, name):
    """The files hold simulated data. Never write them again: they stand for users' old files."""
    results = am.load(SAVED / f"format{version}" / f"{name}.pickle")
    expected = json.loads((SAVED / f"format{version}" / "figures.json").read_text())[name]
    found, expected, table = figures(results), np.array(expected), results.compare()
    # These files hold each rule's summands, from which the errors in its comparison are worked out.
    stored, start = np.ones(len(found), dtype=bool), 2 * len(results.params) + len(DATA)
    cells = stored[start : start + table.size].reshape(table.shape)
    cells[:] = table.columns.isin(["n_selected", "welfare", "gain"])
    cells[1:, 1] = table["gain"][1:] != 0  # format 1 showed the fit's welfare in such a row
    np.testing.assert_allclose(found[stored], expected[stored], rtol=1e-7, atol=1e-12)
    assert results.welfare_se == pytest.approx(expected[start + 2], rel=0.02)
    assert np.isfinite(table).all(axis=None)
    assert "Welfare per unit" in str(results.summary()) and len(results.to_frame()) == 80


def chosen():
    """Results that hold all that format 4 added."""
    formulas = [
        "y ~ shrink(se) + x | cost=K, cluster=school",
        "y ~ tstat(se) | cost=K, cluster=school",
    ]
    return am.best_of(formulas, DATA, n_boot=4)


def stored(results):
    rules = results.compare().drop("all")[["welfare", "welfare_se", "gain"]]
    return [*results.params, *results.bse, *results.welfare_conf_int(), *np.ravel(rules)]


def test_the_best_of_several_keeps_its_candidates_and_its_correction(tmp_path):
    (results := chosen()).save(tmp_path / "fit")
    assert str(am.load(tmp_path / "fit").summary()) == str(results.summary())
    old = am.load(SAVED / "format4" / "best.pickle")
    expected = json.loads((SAVED / "format4" / "figures.json").read_text())["best"]
    np.testing.assert_allclose(stored(old), expected, rtol=1e-6, atol=1e-12)
    assert "y ~ tstat(se) | cost=K" in str(old.summary())


def noisy_inputs():
    """A formula and simulated data for each kind of noise that a file can hold."""
    rng, data = np.random.default_rng(1), DATA.assign(test=[f"t{i // 4}" for i in range(80)])
    yield "shared", "y ~ auto(se) | cost=K, at_most=1, by=test, shared=0.2", data
    gaps = data.assign(y=data.y.mask(data.index % 20 == 3), x=data.x.mask(data.index == 5))
    yield "moving", "y ~ shrink(se) + x + np.log(se) | cost=0.3 * se, df=4", gaps
    p = rng.binomial(400, rng.uniform(0.07, 0.13, 160)) / 400
    arms = pd.DataFrame({"p": p, "se": np.sqrt(p * (1 - p) / 400), "test": np.arange(160) // 4})
    yield "pooled", "p ~ shrink(se) | cost=0.1, top=1, by=test", arms
    rows = pd.DataFrame({"unit": np.arange(320) // 8})
    rows["y"] = rng.normal(size=40)[rows.unit] + rng.exponential(size=320)
    yield "rows", "estimate ~ auto(se) | top=8", am.estimates("y ~ 1", rows, "unit")


def noisy_figures(results, data):
    numbers = [results.thresholds, results.selected, results.welfare, results.welfare_se]
    numbers += [results.posterior()[["mean", "sd"]], results.predict(data, "threshold")]
    return np.concatenate([np.ravel(np.asarray(part, dtype=float)) for part in numbers])


@pytest.mark.parametrize(
    ("version", "name"),
    [(4, "shared"), (4, "moving"), *((5, name) for name in ("shared", "moving", "pooled", "rows"))],
)
def test_old_files_keep_what_they_knew_of_the_noise(version, name):
    """The files hold simulated data. Never write them again: they stand for users' old files."""
    formula, data = next(case[1:] for case in noisy_inputs() if case[0] == name)
    results = am.load(SAVED / f"format{version}" / f"{name}.pickle")
    expected = json.loads((SAVED / f"format{version}" / "noise.json").read_text())[name]
    np.testing.assert_allclose(noisy_figures(results, data), np.array(expected, float), 1e-6, 1e-9)
    assert "Welfare per unit" in str(results.summary()) and results.model.formula == formula
    saved, fresh = results.model._data.units.noise, am.assure(formula, data)._data.units.noise
    held = {"shared": "control", "moving": "moving", "pooled": "stated", "rows": "rows"}[name]
    assert getattr(saved, held) is not None and saved.moving.keys() == fresh.moving.keys()
    for field in ("group", "control", "stated", "seen"):
        if getattr(fresh, field) is not None:
            np.testing.assert_allclose(getattr(saved, field), getattr(fresh, field), rtol=1e-6)


def test_auto_from_rows_in_format_2_keeps_its_prior_and_can_be_refitted():
    results = am.load(SAVED / "format2" / "auto-rows.pickle")
    expected = json.loads((SAVED / "format2" / "auto-rows.json").read_text())
    found = [results.thresholds, results.posterior_mean, results.posterior()["mean"]]
    np.testing.assert_allclose(found, expected["units"], rtol=1e-7)
    np.testing.assert_allclose([results.welfare, results.mistakes], expected["totals"], rtol=1e-7)
    assert "Welfare per unit" in str(results.summary())
    again = results.model.fit()
    np.testing.assert_allclose(again.posterior()["mean"], again.posterior_mean, atol=1e-5)


def test_the_format_does_not_follow_the_classes():
    """A change to a kind or a key in the schema must come with a new format."""
    keys = {kind: [k.split("=")[0] for k in text.split()] for kind, (_, text) in RECORDS.items()}
    released = json.loads((SAVED / "format5" / "schema.json").read_text())
    assert {kind: keys.get(kind) for kind in released} == released
    for kind, text in RECORDS.values():
        assert {k.split("=")[-1] for k in text.split()} <= {f.name for f in fields(kind)}


def test_a_file_holds_plain_state_and_only_the_columns_used():
    results = am.assure("y ~ shrink(se) + C(g)", DATA.assign(secret="confidential")).fit(n_boot=2)
    results.summary()
    blob = pickle.dumps(results, 4)
    texts = {arg for _, arg, _ in pickletools.genops(blob) if isinstance(arg, str)}
    assert not {t for t in texts if t.startswith(("pandas", "patsy", "secret", "confidential"))}
    assert {t for t in texts if t.startswith("assuremodels")} == {"assuremodels.storage"}


def test_a_new_process_needs_a_local_function_only_to_predict(tmp_path):
    def bend(x):
        return x**2

    rule = am.Rule(lambda b, se, cost, x: cost + b[0] * se * x[:, 1], [(-3, 3)])
    saved = [
        am.assure("y ~ shrink(se) + bend(x)", DATA).fit(n_boot=2),
        am.assure("y ~ rule(se) + x", DATA, rule=rule).fit(n_boot=2),
        am.assure("y ~ ensemble(se) + x", DATA, members=["normal", Ridge()]).fit(n_boot=2),
    ]
    for k, results in enumerate(saved):
        results.save(tmp_path / str(k))
    script = """
import assuremodels as am
new = {"y": [1.0], "se": [1.0], "x": [0.5]}
fits = [am.load(name) for name in "012"]
try:
    fits[0].predict(new)
except am.FormulaError as error:
    assert "bend" in str(error)
    def bend(x): return x**2
for fit in fits:
    print(fit.summary(), fit.predict(new, "threshold").round(9).item())
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    for results in saved:
        threshold = results.predict({"se": [1.0], "x": [0.5]}, "threshold").round(9).item()
        assert f"{results.summary()} {threshold}" in run.stdout


def test_an_interrupted_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    results = am.assure("y ~ shrink(se)", DATA).fit()
    results.save(tmp_path / "fit")

    def interrupted(value, file, protocol):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(pickle, "dump", interrupted)
    with pytest.raises(KeyboardInterrupt):
        results.save(tmp_path / "fit")
    assert am.load(tmp_path / "fit").params.equals(results.params)
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


def test_files_that_cannot_be_opened_say_why(tmp_path, monkeypatch):
    path, results = tmp_path / "fit", am.assure("y ~ shrink(se)", DATA).fit()
    with monkeypatch.context() as patch:
        patch.setattr("assuremodels.storage.FORMAT", 99)
        results.save(path)
    with pytest.raises(ValueError, match="Upgrade"):
        am.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        am.load(path)


def test_prediction_keeps_every_row_in_place():
    results = am.assure("y ~ shrink(se) + C(g) + bs(x, 4) | cost=K", DATA).fit()
    for one in (DATA.iloc[[7]], DATA.iloc[7].to_frame().T):
        assert results.predict(one).item() == results.selected[7]
        assert results.predict(one, "threshold").item() == pytest.approx(results.thresholds[7])
    new = DATA[:3].assign(se=[1.0, np.nan, 1.0], y=99.0).set_axis(["a", "a", "b"])
    pd.testing.assert_series_equal(
        results.predict(new), pd.Series([True, False, True], new.index, name="selected")
    )
    assert list(results.predict(new.drop(columns="y"), "threshold").isna()) == [False, True, False]

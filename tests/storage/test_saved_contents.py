"""A saved file holds what the model used, and nothing else."""

import copy
import json
import multiprocessing
import pickle
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
from formula_support import assert_same_units, make_data, read, reload
from scipy import stats
from sklearn.linear_model import Ridge

import assuremodels as am
from assuremodels._tools.foreign import Foreign
from assuremodels.storage.functions import dumps
from assuremodels.storage.model_data import data_state

DATA = make_data()
SAVED = Path(__file__).parents[1] / "saved" / "format1"
SECRET, NUMBER = "MADE-UP", 123456.789
SETTINGS = {"cost": 0.5, "password": SECRET, "inner": {"cost": 0.5, "salary": NUMBER}}
PRICES = {"a": 0.5, "b": 1.0, "c": 2.0, SECRET: NUMBER}


class Config:
    cost, password = 0.5, SECRET


SCOPE = {
    "settings": SETTINGS,
    "cfg": SimpleNamespace(cost=0.5, password=SECRET, prices=PRICES),
    "Config": Config,
    "prices": PRICES,
    "series": pd.Series(PRICES),
    "table": np.array([NUMBER, 1.0, 2.0, 0.5, 4.0]),
    "long": np.where(np.arange(60) == 3, 0.5, NUMBER),
    "row": [SECRET, 0.5],
    "money": {"cost": Decimal("0.5"), "password": SECRET},
    "key": "cost",
}


def is_clean(blob):
    marks = SECRET.encode(), np.float64(NUMBER).tobytes(), np.array(NUMBER, ">f8").tobytes()
    return not any(mark in blob for mark in (*marks, b"123456.", str(SAVED.parents[1]).encode()))


@pytest.mark.parametrize(
    "cost",
    [
        *('settings["cost"]', 'settings["inner"][key]', "cfg.cost", "Config.cost", "table[3]"),
        *('prices.get("a")', "series.a", "row[-1]", "long[3]", "min(prices.values())"),
    ],
)
def test_one_value_of_a_container(cost):
    sample = read(f"y ~ shrink(se) | cost=2 * K * {cost}", **SCOPE)
    assert sample.labels.constants == {cost: 0.5}
    assert is_clean(pickle.dumps(data_state(sample)))
    np.testing.assert_array_equal(reload(sample).new_rows(DATA, {}, True)[0].cost, DATA.K)


@pytest.mark.parametrize(
    "cost",
    [
        *("g.map(prices)", "g.map(cfg.prices)", "g.map(series)", "g.apply(prices.get)", "table[w]"),
        *("[prices[k] for k in g]", "g.map(lambda k: prices.get(k, 0))", 'money["cost"]'),
        "g.astype('category').map(prices)",
    ],
)
def test_entries_that_rows_look_up(cost):
    sample = read(f"y ~ shrink(se) | cost={cost}", **SCOPE)
    assert is_clean(pickle.dumps(data_state(sample)))
    assert_same_units(reload(reload(sample)).new_rows(DATA, {}, True)[0], sample.units)


def test_an_entry_that_was_left_out_is_never_taken_for_a_missing_one():
    sample = read("y ~ shrink(se) | cost=g.map(prices).fillna(0)", DATA[DATA.g != "c"], **SCOPE)
    assert set(sample.new_rows(DATA, {}, True)[0].cost) == {0.5, 1, 2}
    with pytest.raises(am.DataError, match=r"entries of prices.*'c'"):
        reload(sample).new_rows(DATA, {}, True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["prices", "cfg.prices"])
def test_a_container_that_cannot_be_cut_down_is_asked_for_again(name):
    sample = read(f"y ~ shrink(se) | cost=g.astype(object).replace({name})", **SCOPE)
    assert is_clean(pickle.dumps(data_state(sample)))
    with pytest.raises(am.FormulaError, match=f"Define {name}"):
        reload(sample).new_rows(DATA, {}, True)
    assert_same_units(reload(sample).new_rows(DATA, SCOPE, True)[0], sample.units)


@pytest.mark.parametrize("ordered", [False, True])
def test_unused_categories(ordered):
    data = DATA.assign(g=pd.Categorical(DATA.g, ["c", SECRET, "b", "a"], ordered))
    formula = "y ~ shrink(se) + g + g.map(g.value_counts()).astype(float):x"
    for frame in (data, data.set_index("g"), data.set_index("g", append=True)):
        sample = read(formula, frame)
        assert is_clean(pickle.dumps(data_state(sample)))
        assert_same_units(reload(sample).new_rows(frame, {}, True)[0], sample.units)


def functions():
    cfg, table, frame = SCOPE["cfg"], SCOPE["table"], pd.DataFrame({"a": [0.5], SECRET: [NUMBER]})
    grid, normal = np.array([0.0, 1.0]), stats.norm()

    def helper():
        return SETTINGS["inner"]["cost"]

    class Callable:
        def __init__(self, settings, password):
            self.settings, self.password = settings, password

        def __call__(self):
            return self.settings["cost"]

    yield lambda: SETTINGS["cost"]
    yield lambda: SETTINGS.get("cost") + SETTINGS.get("other", 0)
    yield lambda: cfg.cost
    yield lambda: Config.cost
    yield lambda: table[3]
    yield lambda: frame["a"][0]
    yield lambda: helper()
    yield lambda: [SETTINGS["cost"] for _ in grid][0]  # noqa: RUF015
    yield lambda settings=SETTINGS: settings["cost"]
    yield lambda: np.interp(0.5, grid, grid)
    yield lambda: normal.cdf(0)
    yield numba.njit(lambda: 0.5)
    yield partial(lambda a: a, 0.5)
    yield Callable(SETTINGS, SECRET)


@pytest.mark.parametrize("function", list(functions()))
def test_a_function_takes_along_only_what_it_reads(function):
    blob = dumps(function)
    assert is_clean(blob) and Foreign("f", blob).get()() == 0.5


def unsafe_functions():
    lock, key, get = multiprocessing.Lock(), "cost", SETTINGS.get

    class Broken:
        def __call__(self):
            return 0.5

        def __reduce__(self):
            raise ZeroDivisionError

    yield lambda: SETTINGS[key]
    yield lambda: get("cost")
    yield lambda: 0.5 * bool(lock)
    yield lambda: 0.5 * bool(__file__)
    yield partial(lambda settings: settings["cost"], SETTINGS)
    yield Broken()


@pytest.mark.parametrize("function", list(unsafe_functions()))
def test_a_function_that_cannot_be_saved_safely_is_left_out(function):
    rule = am.Rule(lambda b, se, cost, x: cost + b[0] * se * function(), [(-2, 2)])
    results = am.assure("y ~ rule(se)", DATA, rule=rule).fit(n_boot=2)
    again = pickle.loads(blob := pickle.dumps(results))
    assert is_clean(blob) and str(again.summary()) == str(results.summary())
    with pytest.raises(ValueError, match="was not saved"):
        again.predict(DATA)
    assert copy.deepcopy(results).predict(DATA).equals(results.selected)


def test_a_learner_takes_along_only_what_it_reads():
    class Learner:
        def __init__(self, settings):
            self.settings = settings

        def fit(self, x, y):
            self.ridge = Ridge(self.settings["cost"]).fit(x, y)
            return self

        def predict(self, x):
            return self.ridge.predict(x)

    class Subclass(Ridge):
        def predict(self, x):
            return SETTINGS["cost"] * super().predict(x)

    members = ["normal", Learner(SETTINGS), Subclass(solver="svd")]
    results = am.assure("y ~ ensemble(se) + x", DATA, members=members).fit(n_boot=2)
    again = pickle.loads(blob := pickle.dumps(results))
    assert is_clean(blob)
    assert again.predict(DATA, "threshold").equals(results.predict(DATA, "threshold"))
    assert again.model.fit().params.equals(results.params)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copying_runs_no_refit(duplicate):
    calls = []
    rule = am.Rule(lambda b, se, cost, x: calls.append(1) or cost + b[0] * se, [(-2, 2)])
    results = am.assure("y ~ rule(se)", DATA, rule=rule).fit(n_boot=2)
    calls.clear()
    twin = duplicate(results)
    assert not calls and twin is not results
    assert str(twin.summary()) == str(results.summary())


def test_a_format_1_file_keeps_the_coding_that_it_was_fitted_with():
    """The file holds simulated data. Never write it again: it stands for users' old files."""
    results = am.load(SAVED / "codings.pickle")
    new = DATA.eval("a = K > 0.4").eval("b = t > 50")
    expected = json.loads((SAVED / "codings.json").read_text())
    for again in (results, pickle.loads(pickle.dumps(results))):
        assert list(again.params.index) == expected["names"]
        np.testing.assert_allclose(again.predict(new, "threshold"), expected["thresholds"])


def test_a_format_1_file_keeps_blank_text_as_the_label_that_it_was():
    results = am.load(SAVED / "blank.pickle")
    new = DATA.assign(g=DATA.g.replace("a", ""))
    np.testing.assert_allclose(results.predict(new, "threshold"), results.thresholds)


@pytest.mark.parametrize("bound", [True, False])
def test_an_objects_method_takes_only_the_attributes_that_it_reads(bound):
    class Rule:
        def __init__(self, login, salaries):
            self.slope, self.login, self.salaries = 2.0, login, salaries

        def threshold(self, b, se, cost, x):
            return cost + b[0] * se * self.slope

        if not bound:
            __call__ = threshold

    rule = Rule(SECRET, np.full(3, NUMBER))
    blob = dumps(rule.threshold if bound else rule)
    assert SECRET.encode() not in blob and np.float64(NUMBER).tobytes() not in blob
    assert pickle.loads(blob)([1], 3, 1, None) == 7


@pytest.mark.parametrize(
    "content",
    [
        *(b"", b"county,est\n1,2\n", b"Nr,est\n1,2\n", b"\xef\xbb\xbfy,se\n", b"PK\x03\x04"),
        *(b"\x80", b"\x80\x04cnowhere\nname\n", b"\x80\x63", b"\x80\x04I1x\n", pickle.dumps([1])),
    ],
)
def test_loading_any_other_file(content, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(ValueError, match=r"table\.csv.*saved results"):
        am.load(path)

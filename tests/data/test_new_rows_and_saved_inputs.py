"""Reading new rows and given thresholds, and what is saved in order to read them."""

import copy
import datetime
import pickle
from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from formula_support import assert_same_units, from_arrays, make_data, read, reload, spoil

import assuremodels as am
from assuremodels.errors import DataError, FormulaError
from assuremodels.families import get_family
from assuremodels.procedures.posing import pose

FORMULA = "y ~ shrink(se) + C(g) + C(w) + bs(x, df=4) + I(t - t.mean()) | cost=center(K)"


def deep_copy(sample):
    return copy.deepcopy(am.Assure._of(*pose(sample, get_family("gaussian"))))._data


@pytest.mark.parametrize("keep", [lambda s: s, reload, deep_copy])
def test_one_row_is_read_as_it_was_fitted(keep):
    data = make_data()
    sample = keep(read(FORMULA, data))
    for new in (data.iloc[[7]], data.iloc[7].to_frame().T, data.iloc[7].to_dict()):
        assert_same_units(sample.new_rows(new, {}, True)[0], sample.units.take(slice(7, 8)))


def test_incomplete_new_rows_keep_their_place():
    sample, new = read(FORMULA), spoil(make_data(), "g", np.nan)
    units, index, complete = sample.new_rows(new, {}, True)
    assert list(index[~complete]) == [103]
    assert_same_units(units, sample.units.take(complete))
    assert len(sample.new_rows(new.loc[[103]], {}, True)[0]) == 0


def test_new_rows_need_only_what_decides():
    new = make_data()[["se"]]
    sample = read("y ~ shrink(se) | weights=w, cluster=school")
    units = sample.new_rows(new, {}, False)[0]
    assert np.isnan(units.y).all()
    assert np.all(units.weight == 1)
    with pytest.raises(DataError, match="no column 'y'"):
        sample.new_rows(new, {"y": np.ones(60)}, True)
    with pytest.raises(DataError, match="no column 'w'"):
        am.assure("y ~ shrink(se) | weights=w, top=3", make_data()).fit().predict(new, "threshold")
    counts = read("events ~ shrink(t) | cost=0.1", family="binomial")
    assert len(counts.new_rows({"t": [5]}, {}, False)[0]) == 1


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("g", "z", r"C\(g\).*'z'"), ("x", 99.0, "'x' is outside.*99"), ("se", 0, "'se' is zero")],
)
def test_new_values_that_the_model_cannot_take(column, value, message):
    with pytest.raises(DataError, match=message + ".*row 103"):
        am.assure(FORMULA, make_data()).fit().predict(spoil(make_data(), column, value))


@pytest.mark.parametrize("term", ["x.rank()", "pd.qcut(x, 3)"])
def test_terms_that_depend_on_other_rows_cannot_predict(term):
    with pytest.raises(FormulaError, match="other rows"):
        reload(read(f"y ~ shrink(se) + {term}", pd=pd)).new_rows(make_data(), {}, True)


def test_new_rows_of_arrays():
    data = make_data()
    exog = data[["x"]].assign(const=1.0)
    family, cost = "gaussian", np.full(60, 0.5)
    sample = from_arrays(list(data.y), list(data.se), exog, family=family, term="shrink", cost=cost)
    assert_same_units(reload(sample).new_rows(data, {}, True)[0], sample.units)
    assert sample.new_rows({"se": [1], "x": [0], "cost": [2]}, {}, False)[0].cost == [2]


def test_the_callers_variables_are_saved():
    def local(x):
        return x**2

    scope = {"price": 2, "knots": [0.0], "numpy": np, "fmean": fmean, "log": np.log}
    formula = "y ~ shrink(se) + bs(x, knots=knots) + log(t) | cost=price * numpy.exp(fmean(K))"
    sample = read(formula, **scope)
    assert_same_units(reload(sample).new_rows(make_data(), {"price": 5}, True)[0], sample.units)

    sample = reload(reload(read("y ~ shrink(se) + local(x)", local=local)))
    with pytest.raises(FormulaError, match="Define local"):
        sample.new_rows(make_data(), {}, True)
    with pytest.raises(FormulaError, match="has changed"):
        sample.new_rows(make_data(), {"local": np.abs}, True)
    assert_same_units(sample.new_rows(make_data(), {"local": local}, True)[0], sample.units)


def test_only_the_columns_used_are_saved():
    data = make_data().assign(secret="confidential")
    assert b"confidential" not in pickle.dumps(am.assure(FORMULA, data))


DAYS = pd.date_range("2020-03-01", periods=4, name="day")
LABELS = [
    pd.RangeIndex(8, 0, -2),
    pd.Index([3, 1, 1, 2], name=("a", 1)),
    pd.Index(["b", "a", None, "\u00b5"]),
    pd.Index([1, "a", (2, "b"), datetime.date(2020, 1, 1)]),
    pd.Index([1, 2, None, 4], dtype="Int64"),
    pd.Index(["a", "b", None, "d"], dtype="string"),
    DAYS,
    DAYS.tz_localize("Europe/Paris"),
    DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
    DAYS.to_period("D"),
    DAYS - DAYS[0],
    pd.CategoricalIndex(list("abca"), list("cba"), ordered=True),
    pd.CategoricalIndex(pd.cut([1, 2, 3, 4], 2)),
    pd.MultiIndex.from_arrays([["a", "a", None, "b"], DAYS.tz_localize("UTC")], names=["g", None]),
]


@pytest.mark.parametrize("index", LABELS)
def test_labels_survive_as_an_index_and_as_categories(index):
    data = make_data()[:4].set_axis(index)
    pd.testing.assert_index_equal(reload(read("y ~ shrink(se)", data)).index, index, exact=True)
    data = make_data().assign(v=index.to_flat_index().repeat(15))
    sample = read("y ~ shrink(se) + C(v)", data)
    if not isinstance(index, pd.MultiIndex):
        assert_same_units(reload(sample).new_rows(data, {}, True)[0], sample.units)


def test_thresholds_in_every_form():
    data = spoil(make_data(), "y", np.nan).assign(**{"old rule": lambda d: 2 * d.K})
    sample, values = read("y ~ shrink(se) + x", data), data["old rule"]
    kept = values.drop(103)
    expected = replace(sample.units, candidates=kept.to_numpy()[:, None])
    for form in ("old rule", "two * K", values, kept, list(values), kept.to_numpy()):
        fixed = reload(sample.with_thresholds(form, {"two": 2}))
        assert_same_units(fixed.units, expected)
        if isinstance(form, str):
            assert fixed.labels.candidates == (form,)
            assert_same_units(fixed.new_rows(data, {}, True)[0], expected)
        else:
            with pytest.raises(DataError, match="given as values"):
                fixed.new_rows(data, {}, True)
    assert np.all(sample.with_thresholds(-np.inf, {}).units.candidates == -np.inf)


def test_impossible_thresholds():
    data = spoil(make_data(), "K", np.nan)
    sample = read("y ~ shrink(se)", data)
    for form, message in [
        ("K", "missing.*row 103"),
        (data.K, "missing.*row 103"),
        (np.nan, "undefined"),
        ("y - 1", "own estimate"),
        (data.y, "own estimate"),
        (data.x[::-1], "index"),
        ([1, 2], "2 values"),
    ]:
        with pytest.raises((DataError, FormulaError), match=message):
            am.assure("y ~ shrink(se)", data).evaluate(form)
    with pytest.raises(FormulaError, match="only the columns it used"):
        reload(sample).with_thresholds("x", {})

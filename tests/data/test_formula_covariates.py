"""Covariates against patsy's own, on frames with missing rows, and Stata's missing values."""

import io

import numpy as np
import pandas as pd
import patsy
import pytest
from formula_support import assert_same_units, from_arrays, make_data, read, reload, spoil
from scipy import stats

from assuremodels.errors import DataError, FormulaError

GAPS = [100, 107, 108, 131, 159]


def frame(*holed):
    data = make_data(120).eval("a = K > 0.4").eval("b = t > 50")
    data["grade"] = pd.Categorical(data.w, [4, 3, 2, 1], ordered=True)
    return data.assign(**{name: data[name].mask(data.index.isin(GAPS)) for name in holed})


def lag(v):
    return v.shift(1, fill_value=0)


ACROSS_ROWS = [
    "x.shift(1, fill_value=0)",
    "x.shift(-2).fillna(0) + x",
    "x.diff().fillna(0)",
    "x.groupby(g).shift(1, fill_value=0)",
    "x.groupby(g).transform('size')",
    "x.groupby(w).transform('count')",
    "I(x - x.groupby(g).transform('mean'))",
    "g.map(g.value_counts())",
    "x.groupby(g).cumcount()",
    "x.cumsum() + np.cumsum(K)",
    "x.rolling(3, min_periods=1).mean()",
    "x.rank(pct=True)",
    "I(x - x.mean()) + I(K / K.std())",
    "I(x > x.median())",
    "pd.qcut(x, 3)",
    "C(pd.cut(x, 3), Sum)",
    "np.arange(len(x))",
    "x.fillna(x.mean())",
    "x.fillna(K)",
    "x.bfill().ffill()",
    "np.where(x.isna(), 0, x)",
    "np.column_stack([x.cumsum(), K])",
    "C(w.shift(1, fill_value=1))",
]
CODINGS = [
    *("b:x", "b * x", "0 + b:x", "a:b", "a * b", "b:g", "b / x", "x + b:x", "a:b:x", "Q('b'):x"),
    *("I(b):x", "I(a & b):x", "I(~b):x", "I(a * b):x", "I(1 - b):x", "b.astype(int):x"),
    "b.shift(1, fill_value=False):x",
    *("C(w, Treatment(2))", "C(w, Treatment(0))", "C(w, Treatment(-1))", "C(g, Treatment(1))"),
    *("C(grade, Treatment(2))", "C(grade, Treatment(0))", "C(grade, Sum(3))", "C(g, Sum('a'))"),
    *("C(g, Treatment(1), levels=['c', 'a', 'b'])", "C(b, Treatment(True)):x", "grade + g:x"),
    "bs(x, df=4, lower_bound=-9, upper_bound=9, degree=4)",
]


@pytest.mark.parametrize("holed", [(), ("y",), ("y", "se", "x"), ("x",), ("g",)], ids=str)
@pytest.mark.parametrize("terms", ACROSS_ROWS + CODINGS)
def test_columns_are_patsys_on_the_whole_frame(terms, holed):
    data = frame(*holed)
    try:
        sample = read(f"y ~ shrink(se) + {terms}", data, pd=pd)
    except DataError as error:  # a lag of a missing value, on a row that is otherwise complete
        assert "undefined" in str(error) and "shift" in terms and "x" in holed
        return
    if "bs(" in terms:
        data = data.dropna(subset=[name for name in holed if name != "g"])
    expected = patsy.dmatrices(f"y ~ {terms}", data, return_type="dataframe")[1]
    rows = sample.index[sample.used]
    assert list(sample.labels.covariates) == list(expected)
    np.testing.assert_allclose(sample.units.x, expected.loc[rows], atol=1e-12)
    assert set(expected.index.difference(rows)) <= set(GAPS)


@pytest.mark.parametrize("term", ["x.groupby(g).transform('size')", "x.fillna(K)", "x.bfill()"])
def test_a_row_is_kept_if_its_term_needs_no_value_there(term):
    assert read(f"y ~ shrink(se) + {term}", frame("x")).used.all()


def test_options_and_thresholds_see_the_whole_frame_too():
    data = frame("y")
    sample = read("y ~ shrink(se) | cost=lag(K), weights=K.cumsum()", data, lag=lag)
    np.testing.assert_array_equal(sample.units.cost, lag(data.K).drop(GAPS))
    np.testing.assert_array_equal(sample.units.weight, data.K.cumsum().drop(GAPS))
    fixed = sample.with_thresholds("lag(x) + K", {"lag": lag})
    np.testing.assert_array_equal(fixed.units.candidates[:, 0], (lag(data.x) + data.K).drop(GAPS))


@pytest.mark.parametrize(
    "term",
    [
        *("center(x)", "standardize(x)", "bs(x, df=5)", "cr(x, df=3) - 1", "stats.zscore(x)"),
        *("I(x > np.median(x))", "np.clip(x, *np.percentile(x, [5, 95]))", "x.astype(int)"),
        *("te(cr(x, df=3), cr(K, df=3)) - 1", "np.where(a & (x > 0), K, 0)"),
    ],
)
def test_a_missing_argument_spoils_no_other_row(term):
    data, formula = frame("x", "a"), f"y ~ shrink(se) + {term}"
    expected = read(formula, data.drop(GAPS), stats=stats)
    assert_same_units(read(formula, data, stats=stats).units, expected.units)


def test_a_function_that_may_hide_a_spoiled_statistic_is_refused():
    def high(v):
        return v - np.nan_to_num(np.median(v))

    with pytest.raises(FormulaError, match="Make it a column"):
        read("y ~ shrink(se) + high(x)", frame("x"), high=high)


def test_dropped_rows_may_hold_anything():
    data = spoil(spoil(frame("y"), "K", "Source: a survey", 159), "w", 99, 107)
    formula, table = "y ~ shrink(se) + np.log(K) + C(w, Sum) | cost=table[w]", np.arange(5.0)
    expected = read(formula, data.drop(GAPS), table=table)
    assert_same_units(read(formula, data, table=table).units, expected.units)
    with pytest.raises(FormulaError, match="IndexError"):
        read("y ~ shrink(se) + I(table[w] * x.cumsum())", data, table=table)


@pytest.mark.parametrize(
    "term", ["I((x.fillna(0) > 0) & (K > 0.5))", "np.where(x.isna(), K > 0.5, x)", "x.fillna(K)"]
)
def test_filling_one_column_hides_no_other(term):
    sample = read(f"y ~ shrink(se) + {term}", frame("x", "K"))
    assert list(sample.index[~sample.used]) == GAPS
    assert list(sample.index[~sample.new_rows(frame("x", "K"), {}, True)[2]]) == GAPS
    assert read(f"y ~ shrink(se) + {term}", frame("x")).used.all()


@pytest.mark.parametrize(
    "term",
    [
        *("C(w, Treatment(2))", "C(grade, Treatment(2))", "C(grade, Sum(omit=2))"),
        *("C(w, levels=[2, 1, 3, 4])", "C(w, Poly, [1, 2, 3, 4])", "C(name, Treatment(1))"),
    ],
)
def test_a_level_that_is_asked_for_must_have_rows(term):
    data = frame().assign(y=lambda d: d.y.mask(d.w == 2), name=lambda d: d.w.map("w{}".format))
    with pytest.raises(DataError, match=r"level '?w?2"):
        read(f"y ~ shrink(se) + {term}", data)


def test_a_reference_keeps_its_position_when_other_levels_are_dropped():
    data = frame().assign(y=lambda d: d.y.mask(d.g == "a"))
    sample = read("y ~ shrink(se) + C(g, Treatment(1))", data)
    assert sample.labels.covariates[1:] == ("C(g, Treatment(1))[T.c]",)
    assert_same_units(reload(sample).new_rows(data, {}, True)[0], sample.units)


def test_levels_of_the_index_are_columns():
    formula = "y ~ shrink(se) + g + x.groupby(g).transform('size'):K | cluster=school"
    data = frame("g")
    assert_same_units(
        read(formula, data.set_index(["g", "school"])).units, read(formula, data).units
    )
    sample = read("y ~ shrink(se) + g + np.log(K)", data.set_index(["g", "K"]))
    for new in (data, data.set_index("g"), data.set_index(["K", "g"], append=True)):
        assert_same_units(reload(sample).new_rows(new, {}, True)[0], sample.units)
    assert read("y ~ shrink(se)", data.set_index("K")).with_thresholds("K", {}).has_column("K")


def through_stata(data, labels=None, **options):
    data.to_stata(file := io.BytesIO(), write_index=False, value_labels=labels)
    return pd.read_stata(io.BytesIO(file.getvalue()), **options).set_axis(data.index)


@pytest.mark.parametrize("dtype", [object, "string", "category", "string[pyarrow]", "arrow"])
@pytest.mark.parametrize("use", ["+ g", "+ C(g)", "+ I(g == 'a')", "| cluster=g"])
def test_blank_text_is_missing(use, dtype):
    arrow = pytest.importorskip("pyarrow")
    data, formula = frame("g"), f"y ~ shrink(se) {use}"
    blank = through_stata(data[["y", "se", "g"]])
    blank.loc[100, "g"] = "  "
    blank = blank.astype({"g": pd.ArrowDtype(arrow.string()) if dtype == "arrow" else dtype})
    sample = read(formula, blank)
    assert_same_units(sample.units, read(formula, data).units)
    if "cluster" not in use:
        assert list(data.index[~sample.new_rows(blank, {}, True)[2]]) == GAPS


@pytest.mark.parametrize("column", ["y", "se", "x", "w", "K", "t", "school"])
def test_statas_missing_objects_are_missing(column):
    data = frame(column).drop(columns="grade")
    stata = through_stata(data, convert_missing=True)
    formula = "y ~ shrink(se) + x + C(w) | cost=K, weights=t, cluster=school"
    sample = read(formula, stata)
    assert_same_units(sample.units, read(formula, data).units)
    assert sample.new_rows(stata, {}, True)[2].sum() == 120 - 5 * (
        column in ["y", "se", "x", "w", "K"]
    )
    arrays = from_arrays(stata[column], 0.01, family="gaussian", term="shrink")
    assert list(arrays.index[~arrays.used]) == GAPS


@pytest.mark.parametrize(
    "formula",
    ["y ~ shrink(se) + w", "y ~ shrink(se) + w:x", "y ~ shrink(se) + np.log(w)", "w ~ shrink(se)"],
)
def test_a_number_with_a_labelled_code_is_not_a_category(formula):
    data = through_stata(make_data(), {"w": {4: "Refused"}})
    with pytest.raises(DataError, match=r"'w' must hold numbers.*'Refused' at row"):
        read(formula, data)
    with pytest.raises(DataError, match=r"Refused.*C\(w\)"):
        read("y ~ shrink(se) + w", data[data.w != "Refused"])
    assert read("y ~ shrink(se) + C(w)", data).units.x.shape == (60, 4)


def test_categories_of_text():
    data = make_data()
    ages = data.w.map({1: "18-24", 2: "25-34", 3: "35", 4: "older"}).astype("category")
    assert read("y ~ shrink(se) + v", data.assign(v=ages)).units.x.shape == (60, 4)
    with pytest.raises(DataError, match=r"'v' must hold numbers.*'\.'"):
        read("y ~ shrink(se) + v", data.assign(v=ages.cat.rename_categories(list("123."))))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["frame", "arrays", "series"])
def test_later_edits_to_the_data_change_nothing(kind):
    data = frame("y")
    if kind != "frame":
        data = {k: v.copy() if kind == "series" else np.array(v) for k, v in data.items()}
    sample = read("y ~ shrink(se) + g + b:x", data)
    for name in ("K", "x"):
        if kind == "frame":
            data.loc[110, name] = 99.0
        else:
            data[name][110] = 99.0
    found = sample.with_thresholds("K + x", {}).units.candidates[:, 0]
    np.testing.assert_array_equal(found, frame().eval("K + x").drop(GAPS))

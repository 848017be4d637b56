"""Missing, impossible and oddly typed values in the inputs."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from formula_support import assert_same_units, from_arrays, make_data, read, spoil

from assuremodels.data import numbers
from assuremodels.errors import DataError, FormulaError

FULL = "y ~ shrink(se) + x + g | cost=K, weights=w, cluster=school"
GAUSSIAN = {"family": "gaussian", "term": "shrink"}


@pytest.mark.parametrize("column", ["y", "se", "x", "g", "K", "w", "school"])
@pytest.mark.parametrize("gap", [np.nan, pd.NA])
def test_a_missing_value_drops_its_row(column, gap):
    data = spoil(make_data(), column, gap)
    sample = read(FULL, data)
    assert_same_units(sample.units, read(FULL, data.drop(103)).units)
    assert list(sample.index[~sample.used]) == [103]
    with pytest.raises(DataError, match=f"'{column}' is missing.*row 103"):
        read(FULL, data, missing="raise")


@pytest.mark.parametrize("term", ["center(x)", "standardize(x)", "bs(x, df=4)", "I(x > 0)"])
def test_transforms_never_see_dropped_rows(term):
    formula, data = f"y ~ shrink(se) + {term}", spoil(make_data(), "x", np.nan)
    assert_same_units(read(formula, data).units, read(formula, data.drop(103)).units)


def test_a_formula_may_fill_its_own_gaps():
    assert read("y ~ shrink(se) | cost=K.fillna(0)", spoil(make_data(), "K", np.nan)).used.all()


def test_empty_rows_and_odd_labels():
    data = make_data().reindex(range(98, 162))
    for index in (["a"] * 64, pd.MultiIndex.from_product([list("abcdefgh"), range(8)])):
        sample = read(FULL, data.set_axis(index))
        assert_same_units(sample.units, read(FULL).units)
        assert list(sample.index) == list(index)


@pytest.mark.parametrize(
    "kind",
    [
        *(
            "Float64",
            "Int8",
            "float32",
            "int8",
            "uint64",
            "object",
            "double[pyarrow]",
            "int32[pyarrow]",
        ),
        *("decimal", "mixed", "polars", "dict"),
    ],
)
def test_number_types(kind):
    if "pyarrow" in kind or kind == "polars":
        pytest.importorskip("pyarrow")
    plain = make_data()[["events", "w", "t"]].astype(float)
    if kind == "decimal":
        data = plain.map(Decimal)
    elif kind == "mixed":
        data = spoil(plain, "t", Decimal(plain.t[103]))
    elif kind == "polars":
        data = pytest.importorskip("polars").from_pandas(plain)
    else:
        data = plain.to_dict("list") if kind == "dict" else plain.astype(kind)
    formula = "events ~ shrink(w) + t + I(t**-1) + np.log(t) | cost=t**12"
    assert_same_units(*(read(formula, d, check_noise=False).units for d in (data, plain)))


@pytest.mark.parametrize("dtype", ["bool", "boolean", "object"])
def test_booleans_are_numbers(dtype):
    data = make_data().eval("flag = x > 0").astype({"flag": dtype})
    sample = read("y ~ shrink(se) + flag - 1 | weights=~flag, cost=flag + flag", data)
    assert sample.labels.covariates == ("flag",)
    np.testing.assert_array_equal(sample.units.weight, data.x <= 0)
    np.testing.assert_array_equal(sample.units.cost, 2 * (data.x > 0))


def test_the_data_is_neither_changed_nor_shared():
    data = make_data()
    sample = read(FULL, data)
    pd.testing.assert_frame_equal(data, make_data())
    data.loc[100, ["y", "se", "x", "K"]] = 9.0
    assert_same_units(sample.units, read(FULL).units)
    arrays = vars(sample.units) | vars(sample.units.noise) | sample.units.options
    arrays = [v for v in arrays.values() if isinstance(v, np.ndarray)]
    assert len(arrays) >= 6 and all(v.flags.c_contiguous and v.flags.writeable for v in arrays)


@pytest.mark.parametrize("text", ["0.12", "0,12", "1,204", "12%", ".", "$5"])
@pytest.mark.parametrize("column", ["y", "se", "x", "K"])
def test_numbers_held_as_text(column, text):
    with pytest.raises(DataError, match=f"'{column}' must hold numbers.*row 103") as caught:
        read(FULL, spoil(make_data(), column, text))
    assert repr(text) in str(caught.value)


@pytest.mark.parametrize("pattern", ["{}", "0,{}", "{}%", "1 20{}", "2020-01-0{}"])
def test_text_covariates_need_c(pattern):
    data = make_data().assign(v=lambda d: d.w.map(pattern.format))
    for term in ("v", "np.log(v)"):
        with pytest.raises(DataError, match=r"'v'.*C\(v\)"):
            read(f"y ~ shrink(se) + {term}", data)
    assert read("y ~ shrink(se) + C(v)", data).units.x.shape == (60, 4)


def test_dates_need_c():
    days = pd.to_datetime(make_data().w, unit="D")
    for v in (days, days.dt.date, days.dt.tz_localize("UTC"), days.dt.to_period("D")):
        data = make_data().assign(v=v)
        with pytest.raises(DataError, match=r"dates.*C\(v\)"):
            read("y ~ shrink(se) + v", data)
        assert read("y ~ shrink(se) + C(v)", data).units.x.shape == (60, 4)


def test_categories_that_differ_only_by_spaces():
    with pytest.raises(DataError, match=r"'a ' at row 103.*strip"):
        read(FULL, spoil(make_data(), "g", "a "))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("se", 0, 'is zero.*family="poisson"'),
        ("se", -1, "is negative"),
        ("se", np.inf, "is infinite"),
        ("y", -np.inf, "is infinite"),
        ("x", np.inf, "is infinite"),
        ("K", np.inf, "is infinite"),
        ("w", -2, "is negative"),
    ],
)
def test_impossible_values(column, value, message):
    with pytest.raises(DataError, match=f"'{column}' {message}") as caught:
        read(FULL, spoil(make_data(), column, value))
    assert "at row 103" in str(caught.value)
    assert "drop" not in str(caught.value)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ shrink(se) + np.log(x)", r"'np.log\(x\)' is undefined"),
        ("y ~ shrink(se) + x + K + I(2 * x)", r"I\(2 \* x\) is collinear with x\."),
        ("y ~ shrink(se) + standardize(0 * x + 0.1)", r"standardize\(.*constant"),
        ("y ~ shrink(se) + C(g) | cluster=g", r"one cluster.*C\(g\)"),
        ("y ~ shrink(se) + C(g, Helmert) | cluster=g", r"one cluster.*C\(g, Helmert\)"),
        ("y ~ shrink(se) + g:x | cluster=g", r"one cluster.*g\[a\]:x"),
        ("y ~ shrink(se) + copy", "own estimate"),
    ],
)
def test_impossible_covariates(formula, message):
    with pytest.raises(DataError, match=message):
        read(formula, make_data().eval("copy = y"))


def test_unused_categories_are_dropped_and_order_is_kept():
    data = make_data().astype({"g": pd.CategoricalDtype(["z", "c", "b", "a"])})
    sample = read("y ~ shrink(se) + g | cluster=-school", data)
    assert sample.labels.covariates == ("Intercept", "g[T.b]", "g[T.a]")
    np.testing.assert_array_equal(sample.units.noise.cluster, 19 - data.school)


@pytest.mark.parametrize(
    ("formula", "least"),
    [
        ("y ~ shrink(se) | cost=1", 2),
        ("y ~ shrink(se) + x", 3),
        ("y ~ shrink(se) + x | cost=2 * x", 3),
        ("y ~ tstat(se) + x | cost=K", 3),
        ("y ~ shrink(se) + x | cost=K", 4),
        ("y ~ close(se) | cost=K", 5),
    ],
)
def test_rows_must_outnumber_coefficients(formula, least):
    read(formula, make_data()[:least])
    for rows in range(least):
        with pytest.raises(DataError, match="rows"):
            read(formula, make_data()[:rows])


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_checks_ignore_units(factor):
    read(f"I(y * {factor}) ~ shrink({factor}) + I((x + 1e4) * {factor}) | weights=w - 1")


@pytest.mark.parametrize(
    ("family", "column", "value", "message"),
    [
        ("poisson", "events", -1, "negative"),
        ("poisson", "events", 1.5, "whole"),
        ("poisson", "t", 0, "not positive"),
        ("poisson", "K", 0, "positive cost"),
        ("binomial", "events", 100, "above its number of trials"),
        ("binomial", "t", 30.5, "whole"),
        ("binomial", "K", 1, "below 1"),
    ],
)
def test_impossible_counts(family, column, value, message):
    with pytest.raises(DataError, match=f"'{column}' .*{message}"):
        read("events ~ shrink(t) | cost=K", spoil(make_data(), column, value), family)


def test_count_formulas():
    sample = read("events ~ shrink() | top=5", family="poisson")
    assert sample.labels.scale == ""
    assert np.all(sample.units.scale == 1)
    with pytest.raises(DataError, match="positive cost"):
        read("events ~ shrink(t) | at_most=5", family="poisson")
    with pytest.raises(FormulaError, match="number of trials"):
        read("events ~ shrink() | cost=0.1", family="binomial")
    with pytest.raises(FormulaError, match=r"cutoff\(\), tstat\(\), shrink\(\), among\(\)"):
        read("events ~ close(t) | cost=1", family="poisson")


def rates(family, mean, base, digits, n=300):
    rng = np.random.default_rng(2)
    t = rng.integers(*((5_000, 60_000) if base > 100 else (4 * mean, 20 * mean)), n)
    p = np.maximum(rng.binomial(t, mean / t.mean()), 1) / t
    se = np.sqrt(p * (1 - p * (family == "binomial")) / t)
    return pd.DataFrame({"y": base * p, "se": base * se}).round(digits)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize(("base", "digits"), [(1, 15), (1, 3), (100, 1), (1e5, 15), (1e5, 1)])
def test_standard_errors_computed_from_few_events(family, base, digits):
    with pytest.raises(DataError, match=rf'shrink\(.*family="{family}"'):
        read("y ~ shrink(se)", rates(family, 3, base, digits))
    read("y ~ shrink(se)", rates(family, 100, base, digits))


def test_kidney_cancer_rates(public_data):
    data = public_data("kidney_cancer").query("dc > 0")
    for formula in (
        "I(dc / pop) ~ shrink(np.sqrt(dc) / pop)",
        "np.round(1e5 * dc / pop, 1) ~ shrink(np.round(1e5 * np.sqrt(dc) / pop, 1))",
    ):
        with pytest.raises(DataError, match='family="poisson"'):
            read(formula, data)


@pytest.mark.parametrize("n", [5, 30, 3000])
def test_rounded_gaussian_data_is_not_taken_for_counts(n):
    rng = np.random.default_rng(n)
    sizes = rng.integers(1, 5, n)
    errors = [np.ones(n), np.full(n, 0.5**0.5), sizes, sizes**-0.5, sizes**0.5, sizes / 10]
    for se in errors:
        for mean in (0.5, 1, 2, 4):
            for digits in (0, 1, 2):
                y = rng.normal(mean, se).round(digits)
                from_arrays(y, se, **GAUSSIAN)
                from_arrays(y + 100, (y + 100) * se / 100, **GAUSSIAN)


def test_arrays_match_the_formula():
    data = spoil(make_data(), "x", np.nan)
    expected = read("y ~ shrink(se) + x | cost=K, weights=w, cluster=school, top=0.5", data)
    options = {"cost": data.K, "weights": list(data.w), "cluster": data.school, "top": 0.5}
    sample = from_arrays(data.y, data.se, np.c_[np.ones(60), data.x], **options, **GAUSSIAN)
    assert_same_units(replace(sample.units, terms=(1, 2)), expected.units)  # arrays have no terms
    assert sample.labels.covariates == ("Intercept", "x1")
    assert sample.settings == expected.settings == {"top": 0.5}
    assert sample.index.equals(data.index)


def test_array_names():
    data = make_data()
    assert from_arrays(data.y, 1, data[["x", "K"]], **GAUSSIAN).labels.covariates == ("x", "K")
    among = GAUSSIAN | {"term": "among", "candidates": [0, 2 * data.se]}
    sample = from_arrays(data.y, data.se, **among)
    assert (sample.labels.scale, sample.labels.candidates) == ("se", ("0", "d2"))
    np.testing.assert_array_equal(sample.units.candidates, np.c_[np.zeros(60), 2 * data.se])
    counts = from_arrays(data.events, None, family="poisson", term="shrink", cost=1)
    assert np.all(counts.units.scale == 1)


def test_arrays_that_do_not_belong_together():
    data = make_data()
    for se, exog, message in [
        (data.se[::-1], None, "index of 'se'"),
        (data.se, data[["x"]].reset_index(drop=True), "index of 'x'"),
        (np.ones(59), None, "59 values for 60 rows"),
        (np.ones((60, 2)), None, "one column"),
        (data.se, data[["x", "y"]], "own estimate"),
        (data.se, data[["g"]], "must hold numbers"),
        (-data.se, None, "negative"),
    ]:
        with pytest.raises(DataError, match=message):
            from_arrays(data.y, se, exog, **GAUSSIAN)


def test_numbers():
    np.testing.assert_array_equal(
        numbers([1, None, Decimal("0.5"), True], "v"), [1, np.nan, 0.5, 1]
    )
    np.testing.assert_array_equal(numbers(np.ma.array([1, 2], mask=[0, 1]), "v"), [1, np.nan])
    for values in (["1"], "1", [1j], pd.to_datetime(["2020"])):
        with pytest.raises(DataError, match="'v' must hold numbers"):
            numbers(values, "v")

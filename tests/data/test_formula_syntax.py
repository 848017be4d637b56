"""The formula's grammar, and the errors that point into its text."""

import random
import time

import numpy as np
import patsy
import pytest
from formula_support import make_data, read

from assuremodels.data import COMMON_OPTIONS, caller_scope, from_formula
from assuremodels.errors import DataError, FormulaError
from assuremodels.families import get_family
from assuremodels.procedures.posing import pose


def test_options_leave_the_intercept_alone():
    data = make_data()
    sample = read("y ~ shrink(se) + x - 1 | cost=K")
    assert sample.labels.covariates == ("x",)
    np.testing.assert_array_equal(sample.units.cost, data.K)
    sample = read("y ~ shrink(se) | cost=-1")
    assert sample.labels.covariates == ("Intercept",)
    assert np.all(sample.units.cost == -1)


def test_bars_commas_and_lines():
    data = make_data().eval("a = x > 0").eval("b = K > 0.7").rename(columns={"t": "a|b"})
    formula = """
        y ~ shrink(se)
          + I(a | b) + Q("a|b")
        | cost=np.where(g == "a", 1, 2),
          weights=w,
    """
    units = read(formula, data).units
    np.testing.assert_array_equal(units.x[:, 1:], np.c_[data.a | data.b, data["a|b"]])
    np.testing.assert_array_equal(units.cost, np.where(data.g == "a", 1, 2))
    np.testing.assert_array_equal(units.weight, data.w)


@pytest.mark.parametrize(
    "covariates",
    [
        "g * x",
        "0 + C(g):x",
        "C(w, Sum) + np.log(K)",
        "C(g, Treatment('b')) / x",
        "C(g, levels=['c', 'a', 'b'])",
        "C(w, Poly)",
        "bs(x, df=5) + standardize(K, ddof=1)",
        "cr(x, df=4) - 1",
        "(x + K + g) ** 2 - x:K",
        "center(center(x) ** 2) + I(x > 0)",
        "C(t // 30) + g.str.upper()",
    ],
)
def test_covariates_are_patsys(covariates):
    expected = patsy.dmatrix(covariates, make_data())
    sample = read(f"y ~ shrink(se) + {covariates}")
    assert list(sample.labels.covariates) == expected.design_info.column_names
    np.testing.assert_allclose(sample.units.x, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ shrink(se) | K", "cost=K"),
        ("y ~ shrink(se) |", "cost=K"),
        ("y ~ shrink(se) | costs=K", "Did you mean cost=K"),
        ("y ~ shrink(se) | cost=K, cost=1", "given twice"),
        ("y ~ shrink(se) | cost=K | weights=w", "cost=K, weights=w"),
        ("y ~ shrink(se) | cost=K + weights=w", "with commas"),
        ("y ~ shrink(se, cost=K)", "after the bar"),
        ("y ~ x", r"cutoff\(\), tstat\(\), shrink\(\)"),
        ("y ~ shrink(se) + tstat(se)", "rule terms are"),
        ("y ~ shrink(se) + shrink(se)", "rule terms are"),
        ("y ~ shrink(se):x", "rule terms are"),
        ("y ~ shrink(se) * x", "rule terms are"),
        ("y ~ shrnk(se)", "rule terms are"),
        ("y ~ shrink()", "needs the standard error"),
        ("y ~ shrink(SE)", "Did you mean se"),
        ("y ~ shrink(se) + id", "no column 'id'"),
        ('y ~ shrink("se")', "not as text"),
        ("y ~ shrink(se) + log(K)", "np.log"),
        ("y ~ shrink(se) + I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ shrink(se) + 2 * x", r"inside I\(\)"),
        ("y ~ shrink(se) + np.nothing(x)", "AttributeError"),
        ("y ~ shrink(se) + C(g, Treatment('z'))", "not found"),
        ("y ~ shrink(se) # note\n + x", "stray #"),
        ("y ~ cutoff(se) - 1", "no coefficients"),
        ("y ~ among(se)", "thresholds to choose from"),
        ("y ~ among(se, 0, 1) + x", "no covariates"),
        ("shrink(se)", "one ~"),
        ("1 ~ shrink(se)", "must be a column"),
        (None, "must be text"),
    ],
)
def test_errors_show_the_remedy(formula, message):
    with pytest.raises(FormulaError, match=message):
        read(formula)


@pytest.mark.parametrize("name", ["std err", "class", "dc.2", "\u00b5", "p-value", "2020"])
def test_awkward_names(name):
    data = make_data().rename(columns={"se": name})
    sample = read(f'y ~ shrink(Q("{name}")) + Q("{name}")', data)
    assert sample.labels.scale == name
    np.testing.assert_array_equal(sample.units.x[:, 1], data[name])
    with pytest.raises(FormulaError, match=rf'Q\("{name}"\)'):
        read(f"y ~ shrink(K) + {name}", data)


@pytest.mark.parametrize("name", ["shrink", "cost", "close", "C", "I", "Q", "scale"])
def test_columns_hide_nothing(name):
    data = make_data().rename(columns={"x": name})
    formula = f'y ~ shrink(se) + {name} + C(g) + I(Q("K")) + scale(t) | cost={name}'
    units = read(formula, data).units
    np.testing.assert_array_equal(units.x[:, 3], data[name])
    np.testing.assert_array_equal(units.cost, data[name])


def test_the_callers_variables():
    def fit(formula):
        return from_formula(formula, make_data(), ["shrink"], COMMON_OPTIONS, caller_scope(1), {})

    price, K, C, extra = 0.25, 7, 3, np.arange(60.0)  # noqa: F841
    sample = fit("y ~ shrink(se) + extra + C(g) | cost=price, weights=K")
    assert sample.labels.constants == {"price": 0.25}
    assert np.all(sample.units.cost == 0.25)
    np.testing.assert_array_equal(sample.units.weight, make_data().K)
    np.testing.assert_array_equal(sample.units.x[:, -1], extra)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ shrink(se) + y",
        'y ~ shrink(se) + I(Q("y") > 0):x',
        "y ~ shrink(se) | cost=y.mean()",
        "y ~ shrink(se) | weights=abs(y)",
        "y ~ among(se, 0, y - 1)",
        "I(y / t) ~ shrink(se) + y",
        "I(y - x) ~ shrink(se) + y + x",
    ],
)
def test_thresholds_may_not_use_the_estimate(formula):
    with pytest.raises(FormulaError, match="own estimate"):
        read(formula)


def test_computed_estimates():
    data = make_data()
    np.testing.assert_allclose(
        read("I(y / t) ~ shrink(se / t) + np.log(t)").units.y, data.y / data.t
    )
    np.testing.assert_allclose(read("I(y - x) ~ shrink(se)").units.y, data.y - data.x)


def test_among():
    sample = read("y ~ among(se, 0, 1.645 * se, np.inf)")
    assert sample.labels.candidates == ("0", "1.645 * se", "np.inf")
    np.testing.assert_array_equal(sample.units.candidates[:, 1], 1.645 * sample.units.scale)
    assert not sample.convex
    assert read("y ~ among(se, 0, K, convex=True)").convex


@pytest.mark.parametrize(
    ("option", "limit"),
    [
        ("top=1/3", ("top", 20)),
        ("top=60", ("top", 60)),
        ("at_most=0.11", ("at_most", 6)),
        ("budget=t.sum() / t.sum(), spend=t", ("budget", 1.0)),
    ],
)
def test_constraints(option, limit):
    constraint = pose(read(f"y ~ shrink(se) | {option}"), get_family("gaussian"))[1].constraint
    assert (*constraint.names, *constraint.sums[0].bounds) == limit


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("top=61", "more units than the 60"),
        ("top=1.0", "under 1"),
        ("top=0.001", "no rows"),
        ("top=0", "positive"),
        ("top=w", "one number"),
        ("top=3, at_most=4", "only one"),
        ("budget=5", "go together"),
        ("spend=t", "go together"),
        ("budget=5, spend=x", "'x' is not positive"),
        ("cluster=0 * x", "single cluster"),
        ("weights=0", "all zero"),
    ],
)
def test_impossible_requests(option, message):
    with pytest.raises((FormulaError, DataError), match=message):
        read(f"y ~ shrink(se) | {option}")


NAMES = [f"v{i}" for i in range(40)]


@pytest.mark.parametrize(
    "covariates",
    [
        "C(tract)",
        "C(tract % 300):C(tract // 400)",
        "bs(x, df=50000)",
        " + ".join(["x"] * 300_000),
        " * ".join(NAMES),
        f"({' + '.join(NAMES)}) ** 20",
        ":".join(f"C(tract // {2**i} % 2)" for i in range(16)),
    ],
    ids=range(7),
)
def test_limits_are_refused_at_once(covariates):
    data = make_data(100_000).assign(tract=np.arange(100_000))
    start = time.process_time()
    with pytest.raises(FormulaError, match="limit"):
        read(f"y ~ shrink(se) + {covariates}", data)
    assert time.process_time() - start < 1


def test_five_hundred_terms():
    columns = {f"v{i}": v for i, v in enumerate(np.random.default_rng(1).normal(size=(500, 600)))}
    sample = read(f"y ~ shrink(se) + {' + '.join(columns)}", {**make_data(600), **columns})
    assert sample.units.x.shape == (600, 501)


VOCABULARY = r"""
    y se x K w g school t nothing np np.log np.nan np.inf C I Q bs cr center Sum 0 1 2
    0.5 1e999 1j None True ... lambda if not shrink among close shrink(se) C(g) .T .mean()
    ~ | + + + - * / : ** ( ) ( ) [ ] { } , = == > & % ' " "g" \ # $ ! ? ` ;
    cost= top= weights= cluster= convex=True
"""
WORDS = [*VOCABULARY.split(), "\n", "\0", "\u00b5", "\ud800"]
TEMPLATES = [
    "{}",
    "{} ~ shrink(se)",
    "y ~ shrink({})",
    "y ~ among(se, {})",
    *(f"y ~ shrink(se) + {term}" for term in ("{}", "I({})", "C({})", "C(g, {})", "bs(x, {})")),
    *(f"y ~ shrink(se) | {option}" for option in ("{}", "cost={}", "top={}", "cluster={}")),
]


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_any_string_gives_a_sample_or_a_named_error(runs=2_500, seed=0):
    rng, data, built = random.Random(seed), make_data(), 0
    for _ in range(runs):
        text = rng.choice(["", " "]).join(rng.choices(WORDS, k=rng.choice([1, 1, 2, 3, 3, 5, 9])))
        formula = rng.choice(TEMPLATES).format(text)
        try:
            read(formula, data)
            built += 1
        except (FormulaError, DataError):
            pass
        except Exception as error:
            pytest.fail(f"{formula!r} raised {error!r}")
    assert built > runs / 100


@pytest.mark.parametrize(
    "text", ["(" * 5000 + "x" + ")" * 5000, "-" * 9000 + "x", "x" + "*x" * 2000], ids=range(3)
)
def test_deep_nesting(text):
    with pytest.raises(FormulaError):
        read(f"y ~ shrink(se) | cost={text}")

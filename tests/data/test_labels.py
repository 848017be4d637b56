"""Labels of units, groups and categories: written in one way, and exact however long."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import assuremodels as am

RNG = np.random.default_rng(0)
CODE = np.arange(240) % 12
DATA = pd.DataFrame({"y": RNG.normal(0, 2, 240), "se": 1.0, "u": CODE % 5})
NAMES = pd.Series([f"Caf\u00e9 {k}" for k in CODE])
USES = {
    "unit": lambda data: am.estimates("y ~ 1", data, "g"),
    "block": lambda data: am.estimates("y ~ 1", data, "u", "g"),
    "control": lambda data: am.estimates("y ~ C(g)", data, "u"),
    "by": lambda data: am.assure("y ~ shrink(se) | top=1, by=g", data),
    "cluster": lambda data: am.assure("y ~ shrink(se) | cluster=g", data),
    "covariate": lambda data: am.assure("y ~ shrink(se) + C(g)", data),
}
SPELLINGS = ["caf\u00e9 0", "Caf\u00e9\u00a00", "Cafe\u0301 0", "Caf\u00e9  0", "\ufeffCaf\u00e9 0"]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_one_label_written_in_two_ways_is_refused_wherever_it_is_used(spelling, dtype):
    data = DATA.assign(g=NAMES.mask(NAMES.index == 24, spelling).astype(dtype))
    for use in USES.values():
        with pytest.raises(am.DataError, match=r"at row 24\..*factorize"):
            use(data)
    assert len(USES["unit"](data.assign(g=pd.factorize(data.g)[0]))) == 13


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_labels_that_are_looked_up_must_be_written_as_the_fitted_ones(spelling):
    effects = USES["unit"](DATA.assign(g=NAMES))
    other = pd.Series(RNG.normal(size=12), effects.frame.index, name="z")
    other = other.rename({NAMES[0]: spelling})
    fit = am.assure("estimate ~ shrink(se)", effects).evaluate("naive")
    grouped = USES["by"](DATA.assign(g=NAMES)).evaluate("naive")
    new = DATA.assign(g=NAMES.mask(NAMES.index == 24, spelling))
    for call, given in (effects.join, other), (fit.validate, other), (grouped.predict, new):
        with pytest.raises(am.DataError, match="differ from others only by"):
            call(given)


def test_accents_make_distinct_labels():
    names = np.array(["cote", "c\u00f4te", "cot\u00e9"])[CODE % 3]
    assert len(USES["unit"](DATA.assign(g=names))) == 3


CONTAINERS = {
    "polars": lambda ids, kind: pl.DataFrame(
        {**DATA.to_dict("list"), "g": pl.Series(ids, dtype=getattr(pl, kind))}
    ),
    "polars column": lambda ids, kind: {**DATA, "g": pl.Series(ids, dtype=getattr(pl, kind))},
    "arrow": lambda ids, kind: pa.table({**DATA, "g": pa.array(ids, kind.lower())}),
    "arrow column": lambda ids, kind: {**DATA, "g": pa.array(ids, kind.lower())},
    "arrow in pandas": lambda ids, kind: DATA.assign(g=pd.array(ids, f"{kind.lower()}[pyarrow]")),
    "nullable": lambda ids, kind: DATA.assign(g=pd.array(ids, kind)),
    "objects": lambda ids, kind: DATA.assign(g=pd.Series(ids, dtype=object)),
    "decimals": lambda ids, kind: DATA.assign(g=[v and Decimal(v) for v in ids]),
    "list": lambda ids, kind: {**DATA, "g": ids},
}


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(("first", "kind"), [(2**60, "Int64"), (2**63 + 5, "UInt64")])
@pytest.mark.parametrize("container", CONTAINERS)
def test_long_labels_are_exact(container, first, kind, gap):
    ids = [None if gap and row == 0 else first + int(k) for row, k in enumerate(CODE)]
    data, labels = CONTAINERS[container](ids, kind), list(range(first, first + 12))
    effects = USES["unit"](data)
    assert effects.frame.index.tolist() == labels
    np.testing.assert_allclose(
        effects.frame["estimate"], DATA.y[gap * 1 :].groupby(CODE[gap:]).mean()
    )
    assert len(USES["covariate"](data).exog_names) == 12
    fit = pickle.loads(pickle.dumps(USES["by"](data).evaluate("naive")))
    assert fit.shift.index.tolist() == labels and fit.predict(data).equals(fit.selected)
    halved = am.assure("y ~ shrink(se) | top=1, by=(g - g.min()) // 2", data).evaluate("naive")
    assert halved.n_selected == 6


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", object])
def test_long_labels_are_joined_exactly(dtype):
    effects = USES["unit"](DATA.assign(g=2**60 + CODE))
    keys = pd.array([None, *range(2**60 + 11, 2**60, -1)], dtype)
    joined = effects.join(pd.DataFrame({"g": keys, "z": np.arange(12.0)}))
    np.testing.assert_array_equal(joined.frame["z"], [np.nan, *range(11, 0, -1)])


@pytest.mark.parametrize("damaged", [2.0**60 + 100 * CODE, np.float32(20_000_000 + CODE)])
def test_labels_that_a_float_has_merged_are_refused(damaged):
    for use in USES.values():
        with pytest.raises(am.DataError, match="too long for a float"):
            use(DATA.assign(g=damaged))
    assert len(USES["unit"](DATA.assign(g=20_000_000.0 + CODE))) == 12


def test_long_integers_are_still_numbers():
    x = pd.Series([2**64 + 2**60 * int(k) for k in CODE], dtype=object).mask(DATA.index == 0, None)
    first, second = (
        am.assure("y ~ shrink(se) + x", DATA.assign(x=v)) for v in (x, x.astype(float))
    )
    np.testing.assert_array_equal(first.exog, second.exog)

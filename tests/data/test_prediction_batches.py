"""A new row's values are the same in every batch and under every label, or an error."""

import numpy as np
import pandas as pd
import pytest
from formula_support import assert_same_units, make_data, read, reload
from scipy import stats

from assuremodels.errors import FormulaError

DATA = make_data(500).assign(
    y=lambda d: d.y.mask(d.index % 7 == 0),
    day=lambda d: pd.to_datetime(d.t, unit="D"),
    grade=lambda d: pd.Categorical(d.g, list("czba"), ordered=True),
)


def winsor(v):
    return v.clip(v.quantile(0.002), v.quantile(0.998))


def bend(v):
    return np.maximum(v, 0)


SCOPE = {"pd": pd, "stats": stats, "winsor": winsor, "bend": bend}


def fitted(term, saved):
    sample = read(f"y ~ shrink(se) + {term}", DATA, **SCOPE)
    return reload(sample) if saved else sample


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "term",
    [
        "np.clip(x, *np.percentile(x, [5, 95]))",
        "x.clip(*x.quantile([0.05, 0.95]))",
        "I(x / x.quantile([0.25, 0.75]).diff()[0.75])",
        "np.digitize(x, np.quantile(x, [0.3, 0.6]))",
        "pd.cut(x, np.linspace(x.min() - 1, x.max() + 1, 4))",
        "np.polyval(np.polyfit(K, x, 2), K)",
        "I(x - x[g == 'a'].mean())",
        "I(x - g.map(x.groupby(g).mean()))",
        "g.map(g.value_counts())",
        "I((day - day.min()).dt.days)",
        "bs(x, knots=np.percentile(x, [30, 60]))",
        "I(grade > 'z')",
        "C(g, levels=g.unique())",
        "bend(x) + center(bend(K - K.mean()))",
    ],
)
def test_what_a_term_learned_holds_in_every_batch(term, saved):
    sample, used = fitted(term, saved), DATA.dropna()
    for rows in (np.flatnonzero(used.x.abs() > 1.2), np.array([3]), np.arange(len(used))[::-1]):
        new = used.iloc[rows].reset_index(drop=True).astype({"grade": object})
        assert_same_units(sample.new_rows(new, SCOPE, True)[0], sample.units.take(rows))


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "term",
    [
        *("pd.qcut(x, 4)", "pd.cut(x, 4)", "pd.cut(x, 4, labels=False)", "x.rank()", "x.cumsum()"),
        *("x.groupby(g).transform('mean')", "stats.zscore(x)", "x.shift(1, fill_value=0)"),
        *("winsor(x)", "stats.mstats.winsorize(x.to_numpy(), (0.01, 0.01))", "winsor(x):g"),
        *("g.astype('category').cat.codes", "pd.factorize(g)[0]", "I(x.index % 2)"),
        *("x.sort_values().cumsum().sort_index()", "x.cummax()", "np.arange(500)"),
    ],
)
def test_a_term_that_reads_other_rows_or_labels_cannot_predict(term, saved):
    sample = fitted(term, saved)
    for new in (DATA, DATA.iloc[[0]]):
        with pytest.raises(FormulaError, match="new rows"):
            sample.new_rows(new, SCOPE, True)


@pytest.mark.parametrize("term", ["x.ffill()", "I(x * (1 + x.duplicated()))"])
def test_dependence_that_only_new_rows_reveal(term):
    new = {"se": [1, 1, 1], "x": [0.5, 0.5, np.nan]}
    with pytest.raises(FormulaError, match="new rows"):
        fitted(term, False).new_rows(new, SCOPE, False)

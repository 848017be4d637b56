"""Data and shortcuts that the tests of the input layer share."""

import pickle

import numpy as np
import pandas as pd

from assuremodels.families import get_family
from assuremodels.formula import Sample, from_formula
from assuremodels.records import decode, encode

TERMS = ("cutoff", "tstat", "shrink", "close", "among", "ensemble")


def make_data(n=60):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": 2 * rng.normal(size=n),
            "se": rng.uniform(0.5, 2, n),
            "x": rng.normal(size=n),
            "K": rng.uniform(size=n),
            "w": rng.integers(1, 5, n),
            "g": rng.choice(list("abc"), n),
            "school": np.arange(n) // 3,
            "t": rng.integers(20, 90, n),
            "events": rng.poisson(3, n),
        },
        index=pd.RangeIndex(100, 100 + n),
    )


def read(formula, data=None, family="gaussian", missing="drop", check_noise=True, **scope):
    data = make_data() if data is None else data
    return from_formula(
        formula,
        data,
        get_family(family),
        terms=TERMS,
        missing=missing,
        check_noise=check_noise,
        scope=scope,
    )


def reload(sample):
    blob = pickle.dumps(encode(sample.state()))
    assert not any(word in blob for word in (b"pandas.", b"patsy", b"assuremodels"))
    return Sample.from_state(decode(pickle.loads(blob)))


def spoil(data, column, value, row=103):
    return data.assign(**{column: data[column].astype(object).mask(data.index == row, value)})


def assert_same_units(first, second):
    for name, values in vars(first).items():
        if values is None:
            assert getattr(second, name) is None
        else:
            np.testing.assert_allclose(getattr(second, name), values, 1e-12, 1e-12, err_msg=name)

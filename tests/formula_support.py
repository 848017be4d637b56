"""Data and shortcuts that the tests of the input layer share."""

import pickle

import numpy as np
import pandas as pd

from assuremodels import data as reading
from assuremodels.families import get_family
from assuremodels.procedures.posing import options_for, pose
from assuremodels.rules import RULES
from assuremodels.storage.model_data import data_state, restore_data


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
    family, options = get_family(family), {"missing": missing, "check_noise": check_noise}
    sample = reading.from_formula(
        formula, data, list(RULES), options_for(family), scope, {}, **options
    )
    pose(sample, family)
    return sample


def from_arrays(y, se, exog=None, family="gaussian", term="shrink", **options):
    family = get_family(family)
    sample = reading.from_arrays(y, se, exog, term, options_for(family), **options)
    pose(sample, family)
    return sample


def reload(sample):
    blob = pickle.dumps(data_state(sample))
    assert not any(word in blob for word in (b"pandas.", b"patsy", b"assuremodels"))
    return restore_data(pickle.loads(blob))


def spoil(data, column, value, row=103):
    return data.assign(**{column: data[column].astype(object).mask(data.index == row, value)})


def assert_same_units(first, second):
    for name, values in vars(first).items():
        if values is None:
            assert getattr(second, name) is None
        elif isinstance(values, reading.Noise):
            assert_same_units(values, getattr(second, name))
        elif isinstance(values, dict):
            np.testing.assert_equal(getattr(second, name), values)
        else:
            np.testing.assert_allclose(getattr(second, name), values, 1e-12, 1e-12, err_msg=name)

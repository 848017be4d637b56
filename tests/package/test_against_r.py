"""Other programs' figures for simulated inputs. programs/figures.R wrote both."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import assuremodels as am
from assuremodels.data.moderation import moderate, variance_prior

FOLDER = Path(__file__).parents[1] / "programs"
UNITS = pd.read_csv(FOLDER / "simulated.csv")
_ROWS = (line.split(",") for line in (FOLDER / "figures.txt").read_text().splitlines()[1:])
FIGURES = {name: np.array(values, dtype=float) for name, *values in _ROWS}


@pytest.mark.parametrize("estimator", ["fay-herriot", "reml", "ml"])
def test_metafor(estimator):
    fit = am.empirical_bayes("y ~ shrink(se) + group + x", UNITS).fit(tau2=estimator)
    found = fit.prior.tau2, *fit.prior.coef, *fit.to_frame()["posterior_mean"][:10]
    assert_allclose(found, FIGURES[f"metafor {estimator}"], rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "y", "scale"),
    [
        ("gaussian", "y", {"se": "se"}),
        ("poisson", "events", {"exposure": "t"}),
        ("binomial", "hits", {"exposure": "t"}),
    ],
)
def test_mixsqp(family, y, scale):
    given = {name: UNITS[column] for name, column in scale.items()}
    prior, (theirs, gap) = (
        am.npmle(UNITS[y], family=family, grid=300, **given),
        FIGURES[f"mixsqp {family}"],
    )
    assert gap < 1e-4 and -1e-7 <= prior.mean_loglik - theirs <= gap + 1e-12


def test_limma():
    variances, df = UNITS["variance"].to_numpy(), UNITS["df"].to_numpy(dtype=float)
    prior = variance_prior(variances, df)
    assert_allclose([*prior, *moderate(variances, df, *prior)[:10]], FIGURES["limma"], rtol=1e-6)

"""Two constants behind the intervals, against their definitions.

The coverage and bias tests in test_inference.py and test_coverage.py need RIPPLE and DRIFT.
"""

import numpy as np
import pytest

import assuremodels as am


def test_rules_that_differ_on_one_unit_allow_for_twice_its_posterior_variance():
    rng, n = np.random.default_rng(0), 500
    y = rng.normal(np.where(rng.random(n) < 0.3, 2.0, -2.0))
    y[0] = 0.0
    model = am.Assure(y, np.ones(n))
    row = model.evaluate(-1e-6).compare(other=model.evaluate(1e-6)).loc["other"]
    reliability = 1 - 1 / y.var()  # with unit noise, also the posterior variance
    surplus = (1 - reliability) * y.mean()
    assert n * row["gain_se"] == pytest.approx(np.sqrt(surplus**2 + 2 * reliability), rel=0.01)


def test_a_tuned_coefficients_error_is_15_percent_wider_than_its_refits_spread():
    rng, n = np.random.default_rng(0), 5000
    y = rng.normal(rng.normal(0.25, 1, n))
    results = am.Assure(y, np.ones(n), rule="cutoff").fit(n_boot=20)
    # A refit selects the units above its cutoff, so the frequencies are the cutoffs' distribution.
    units = results.to_frame().sort_values("estimate")
    cutoffs = units["estimate"].rolling(2).mean().iloc[1:]
    chances = np.diff(units["refit_share"])
    spread = np.sqrt(chances @ (cutoffs - results.thresholds.iloc[0]) ** 2)
    assert results.bse.item() == pytest.approx(1.15 * spread, rel=0.02)

"""A constant behind the coefficients' intervals, against its definition."""

import numpy as np
import pytest

import assuremodels as am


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

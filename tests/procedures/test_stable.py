"""method="stable", against known means."""

import numpy as np
import pytest

import assuremodels as am


def regret_ratio(mu, se, **options):
    table = am.simulate(mu, se, methods=["assure", "stable"], **options).table
    return table.loc["stable", "regret"] / table.loc["assure", "regret"]


def test_halves_regret_whether_or_not_the_prior_is_normal():
    rng = np.random.default_rng(0)
    se = np.exp(0.3 * rng.normal(size=500))
    assert regret_ratio(rng.normal(-0.4, 0.8, 500), se, runs=150) < 0.5
    assert regret_ratio(3.0 * (rng.random(500) < 0.1), se, cost=0.5, rule="tstat", runs=150) < 0.5
    assert (
        regret_ratio(rng.gamma(6, 1 / 6, 500), 4 * se, cost=1.15, family="poisson", runs=150) < 0.7
    )


def test_its_bias_vanishes_where_the_plugins_does_not():
    rng, found = np.random.default_rng(1), []
    for n in (1_000, 100_000):
        mu, se = 3.0 * (rng.random(n) < 0.1), np.exp(0.3 * rng.normal(size=n))
        found.append(am.simulate(mu, se, 0.5, ["stable", "plugin"], runs=10).table["regret"])
    assert found[1]["stable"] < 0.02 * found[1]["plugin"] < found[0]["plugin"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("y", "se"), [(800.0, 1000.0), (-1500.0, 1000.0), (1000.0, 1.0)])
def test_one_wild_unit_does_not_sway_it(y, se, seed):
    rng = np.random.default_rng(seed)
    scale = np.exp(0.3 * rng.normal(size=1000))
    mu = rng.normal(-0.3, 1, 1000)
    estimates = rng.normal(mu, scale)
    clean = am.Assure(estimates, scale).fit("stable").selected
    spoiled = am.Assure(np.append(estimates, y), np.append(scale, se))
    assert mu @ spoiled.fit("stable").selected[:1000] > 0.96 * (mu @ clean)
    assert "row 1000" in " ".join(str(spoiled.fit(n_boot=2).summary()).split())


def test_standard_errors_spanning_six_orders_of_magnitude():
    rng = np.random.default_rng(0)
    se, mu = 10 ** rng.uniform(-3, 3, 1000), rng.normal(-0.3, 1, 1000)
    y = rng.normal(mu, se)
    bayes = y > 0.3 * se**2
    model = am.Assure(y, se)
    assert mu @ model.fit("stable").selected > 0.95 * (mu @ bayes)
    assert "drive the" in " ".join(str(model.fit(n_boot=2).summary()).split())

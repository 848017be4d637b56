"""The NPMLE against mixsqp's figures, the direct convex problem and known priors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from helpers import PRIORS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from assuremodels import npmle
from assuremodels.data.units import Units
from assuremodels.errors import ConvergenceError, DataError
from assuremodels.families import get_family
from assuremodels.priors.npmle import likelihood, solver

families = pytest.mark.parametrize("name", ["gaussian", "poisson", "binomial"])
DENSITIES = {
    "gaussian": lambda y, scale, mean: stats.norm.pdf(y, mean, scale),
    "poisson": lambda y, scale, mean: stats.poisson.pmf(y, mean * scale),
    "binomial": lambda y, scale, mean: stats.binom.pmf(y, scale, mean),
}


def simulate(name, n, seed=0):
    """Means of 0.2 and, for 30% of the units, 0.6."""
    rng = np.random.default_rng(seed)
    mu, scale = rng.choice([0.2, 0.6], n, p=[0.7, 0.3]), rng.lognormal(0, 0.4, n)
    scale = 0.1 * scale if name == "gaussian" else np.ceil(25 * scale)
    return Units.of(get_family(name).draw(rng, mu, scale), scale, 0.4)


def fit(name, units, term="shrink", **options):
    return PRIORS[name, term, "npmle"](get_family(name), units, None, **options)


def matrix(name, units, atoms):
    return DENSITIES[name](units.y[:, None], units.scale[:, None], atoms)


@pytest.mark.parametrize(
    ("name", "y", "scale"),
    [
        ("firms", "est", "se"),
        ("experiments", "treatment_effects", "standard_errors"),
        ("opportunity_atlas", "kfr_black_pooled_p25", "kfr_black_pooled_p25_se"),
        ("norberg", "Death", "Exposure"),
    ],
)
def test_matches_mixsqp(public_data, reference, name, y, scale):
    data, expected = public_data(name), reference["npmle"][name]
    given = {"exposure": data[scale], "family": "poisson"} if y == "Death" else {"se": data[scale]}
    prior = npmle(data[y], grid=300, **given)
    assert prior.gap <= 1e-6
    assert -1e-7 <= prior.mean_loglik - expected["mean_loglik"] <= expected["gap"] + 1e-12
    assert npmle(data[y], **given).mean_loglik > expected["mean_loglik"] - 1e-4


@families
def test_matches_the_direct_convex_problem(name):
    units, grid = simulate(name, 80), np.linspace(0, 1, 30)
    weights = cp.Variable(30, nonneg=True)
    objective = cp.Maximize(cp.sum(cp.log(matrix(name, units, grid) @ weights)))
    direct = cp.Problem(objective, [cp.sum(weights) == 1]).solve(solver=cp.CLARABEL)
    prior = fit(name, units, grid=grid)
    assert prior.llf == pytest.approx(direct, abs=1e-5)
    assert_allclose(prior.weights, weights.value[np.isin(grid, prior.support)], atol=1e-3)


@families
@pytest.mark.parametrize("cache", [0, 2**20, 2**29])
def test_reported_figures_are_those_of_the_weights(name, cache, monkeypatch):
    monkeypatch.setattr(likelihood, "_CACHE_BYTES", cache)
    units, grid = simulate(name, 6000), np.linspace(0, 1, 60)
    prior = fit(name, units, grid=grid)
    joint = matrix(name, units, prior.support) * prior.weights
    density = joint.sum(axis=1)
    gap = np.mean(matrix(name, units, grid) / density[:, None], axis=0).max() - 1
    assert prior.gap == pytest.approx(gap, abs=1e-10) and gap <= 1e-6
    assert prior.llf == pytest.approx(np.log(density).sum())
    assert prior.weights.sum() == pytest.approx(1) and prior.weights.min() > 0
    assert_allclose(prior.posterior_mean(units), joint @ prior.support / density, atol=1e-7)
    assert prior.weights[prior.support > 0.4].sum() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_count_thresholds_hold_at_every_count(name):
    units = replace(simulate(name, 300), cost=np.linspace(0.001, 0.9, 300))
    prior = fit(name, units)
    thresholds = prior.thresholds(units)
    for count in range(60):
        at = replace(units, y=np.minimum(count, units.scale))
        assert_array_equal(at.y >= thresholds, prior.posterior_mean(at) > at.cost)


@families
def test_covariates_bring_the_posterior_near_the_bayes_rule(name):
    rng, units = np.random.default_rng(1), simulate(name, 3000)
    group, atoms = np.arange(3000)[:, None] % 2, np.array([0.1, 0.4])
    means = {
        "gaussian": atoms + 0.3 * group,
        "poisson": atoms * (1 + group),
        "binomial": special.expit(special.logit(atoms) + 0.7 * group),
    }[name]
    mu = means[np.arange(3000), rng.integers(2, size=3000)]
    x = np.column_stack([np.ones(3000), group])
    units = replace(units, y=get_family(name).draw(rng, mu, units.scale), x=x)
    joint = matrix(name, units, means)
    bayes = (joint * means).sum(axis=1) / joint.sum(axis=1)
    blind = replace(units, x=x[:, :1])
    errors = [
        np.abs(fit(name, data).posterior_mean(data) - bayes).mean() for data in (units, blind)
    ]
    assert errors[0] < min(0.02, errors[1] / 2)


@pytest.mark.parametrize("term", ["shrink", "close"])
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("distance", [1e2, 1e8])
def test_an_outlier_keeps_its_estimate_and_leaves_the_rest_alone(term, columns, distance):
    units = simulate("gaussian", 500)
    units = replace(units, x=np.vander(np.linspace(0, 1, 500), columns))
    far = replace(units, y=np.append(distance, units.y[1:]))
    before, after = (fit("gaussian", data, term).posterior_mean(data) for data in (units, far))
    assert abs(after[0] - distance) < units.scale[0]
    assert np.mean(np.abs(after - before)[1:]) < 0.003


def test_precise_units_stay_near_their_estimates_and_leave_the_rest_alone():
    rng, units = np.random.default_rng(2), simulate("gaussian", 1000)
    y, se = np.append(units.y, rng.uniform(5, 50, 600)), np.append(units.scale, np.full(600, 1e-6))
    mixed = Units.of(y, se)
    means = fit("gaussian", mixed).posterior_mean(mixed)
    assert np.abs(means - y)[1000:].max() < 1e-5
    assert np.mean(np.abs(means[:1000] - fit("gaussian", units).posterior_mean(units))) < 0.005


@families
def test_new_precise_units_far_from_every_atom_are_judged_by_their_estimates(name):
    prior, family = fit(name, simulate(name, 300)), get_family(name)
    rates, scale = (
        np.array([0.35, 0.35, 0.95, 0.95]),
        np.full(4, 1e-4 if name == "gaussian" else 1e8),
    )
    units = Units.of(rates * family.exposure(scale), scale, rates + np.tile([-0.01, 0.01], 2))
    assert_allclose(prior.posterior_mean(units), rates, atol=1e-3)
    assert family.exceeds(units.y, prior.thresholds(units)).tolist() == [True, False, True, False]


def test_the_default_grid_resolves_rare_events():
    rng = np.random.default_rng(3)
    y = rng.poisson(rng.gamma(2, 0.002, 20_000))
    fine = npmle(y, grid=np.append(0, np.geomspace(1e-4, 2, 200)), family="poisson")
    assert npmle(y, family="poisson").llf > fine.llf - 0.05


def test_stopping_short_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_STEPS", 1)
    with pytest.raises(ConvergenceError, match="gap"):
        fit("gaussian", simulate("gaussian", 200))


def test_threads_agree_with_one_fit_at_a_time():
    def llf(seed):
        return fit("gaussian", simulate("gaussian", 200, seed)).llf

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(llf, range(8))) == [llf(seed) for seed in range(8)]


def test_missing_rows_are_dropped():
    prior = npmle([0.1, np.nan, 2.0, 0.4], [1, 1, 1, 0.5])
    assert prior.nobs == 3
    assert prior.llf == npmle([0.1, 2.0, 0.4], [1, 1, 0.5]).llf == 3 * prior.mean_loglik


@pytest.mark.parametrize("grid", [1, True, 2.5, 10**9, "fine", [], [[1, 2]], [1, np.nan], [-1, 1]])
def test_bad_grids_are_refused(grid):
    with pytest.raises(ValueError, match="grid"):
        npmle([0, 1, 5], grid=grid, family="poisson")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "se="),
        ({"se": [1, 0, 1]}, "'se'"),
        ({"se": [1, 1, 1], "family": "poisson"}, "exposure="),
        ({"exposure": [1, 1, 1]}, "for counts"),
        ({"family": "binomial"}, "exposure="),
        ({"exposure": [1, 0, 1], "family": "poisson"}, "'exposure'"),
    ],
)
def test_bad_arguments_name_the_remedy(arguments, message):
    with pytest.raises(DataError, match=message):
        npmle([0, 1, 5], **arguments)


def test_cvxpy_and_matplotlib_wait_until_they_are_used():
    code = "import sys, assuremodels; assert not {'cvxpy', 'matplotlib'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path}; {code}"], check=True
    )

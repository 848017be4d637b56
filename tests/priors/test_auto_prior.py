"""The prior behind auto(), against SciPy, quadrature and means that are known."""

import numpy as np
import pytest
from helpers import labels_for
from numpy.testing import assert_allclose
from scipy import special, stats

from assuremodels._tools import functions
from assuremodels.data import Units
from assuremodels.families import get_family
from assuremodels.priors import AutoPrior, NormalPrior, conjugate_of
from assuremodels.priors.auto.mixture import LOG, MEAN, Mixture, MixtureData

GAUSSIAN = get_family("gaussian")
MIXTURE = Mixture(*np.array([[0.7, 0.3], [-0.4, 1.1], [0.5, 1.3], [0.1, -0.2], [0.0, 0.6]]))


def test_compiled_functions_are_numpys():
    points = np.random.default_rng(0).uniform(-1, 1, 300) ** 5 * 700
    assert_allclose([functions.exp(x) for x in points], np.exp(points), rtol=1e-14)
    assert_allclose([functions.log(x) for x in np.exp(points)], points, rtol=1e-14, atol=1e-15)
    small = np.expm1(points / 700)
    assert_allclose([functions.log1p(x) for x in small], np.log1p(small), rtol=1e-14)


def placed_units(name, centre=0.0, spread=1.0):
    rng, family = np.random.default_rng(1), get_family(name)
    scale = np.ceil(rng.lognormal(2, 1, 25)) / (10 if name == "gaussian" else 1)
    units = Units.of(family.draw(rng, rng.uniform(0.1, 0.6, 25), scale), scale)
    rows = centre + rng.normal(-1, 0.3, 25), spread * rng.uniform(0.2, 0.4, 25), rng.normal(size=25)
    return (
        family,
        units,
        MixtureData.of(conjugate_of(family).components(), units, *rows[:2], rows[2] / 3),
    )


@pytest.mark.parametrize("name", ["gaussian", "poisson", "binomial"])
def test_the_posterior_mean_is_that_of_quadrature(name):
    family, units, placed = placed_units(name)
    parts = placed.kind.at(*MIXTURE.about(*placed.trends))
    edges = {"gaussian": (-8, 8), "poisson": (0, 12), "binomial": (0, 1)}[name]
    grid = np.linspace(*edges, 6001)[1:-1, None, None]
    density = {
        "gaussian": lambda: stats.norm.pdf(grid, parts.first, parts.second**0.5),
        "poisson": lambda: stats.gamma.pdf(grid, parts.first, scale=1 / parts.second),
        "binomial": lambda: stats.beta.pdf(grid, parts.first, parts.second),
    }[name]()
    likelihood = np.exp(family.log_likelihood(units.y, units.scale, grid[:, 0]))
    joint = np.einsum("gkn,k->gn", density, MIXTURE.chances) * likelihood
    expected = np.sum(joint * grid[:, 0], axis=0) / joint.sum(axis=0)
    assert_allclose(placed.rows(MIXTURE, MEAN), expected, atol=2e-6)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "binomial"])
def test_scores_are_the_likelihoods_slopes(name):
    def logs(step, stretch):
        return placed_units(name, step, np.exp(stretch))[2].rows(MIXTURE, LOG)

    slopes = [(logs(*steps) - logs(*-steps)) / 2e-5 for steps in 1e-5 * np.eye(2)]
    assert_allclose(placed_units(name)[2].scores(MIXTURE)[:2], slopes, atol=1e-6)


def drawn(n, centre, spread=lambda s, x: 0.7, columns=0, seed=0):
    """Units whose means are normal about `centre`, and their true posterior means."""
    rng = np.random.default_rng(seed)
    s, x = 0.5 * rng.normal(size=n), rng.normal(size=(columns, n))
    mean, sd, se = centre(s, x) + 0 * s, spread(s, x), np.exp(s)
    y = rng.normal(mean, np.hypot(sd, se))
    bayes = mean + sd**2 / (sd**2 + se**2) * (y - mean)
    return Units.of(y, se, 0.4, np.column_stack([np.ones(n), *x])), bayes


def error(kind, units, bayes):
    means = kind.fit(GAUSSIAN, units, None).posterior_mean(units)
    return np.sqrt(np.mean((means - bayes) ** 2))


@pytest.mark.parametrize(
    "world",
    [
        {"centre": lambda s, x: 1.0 * (s > -0.1)},
        {"centre": lambda s, x: 0.7 * np.sin(4 * s)},
        {"centre": lambda s, x: np.abs(x[0]), "columns": 1},
        {"centre": lambda s, x: 0.8 * x[0] * x[2], "columns": 4},
        {"centre": lambda s, x: 1.5 * x[0] * s, "columns": 2},
        {"centre": lambda s, x: 0.0, "spread": lambda s, x: np.exp(0.8 * x[0]), "columns": 1},
    ],
)
def test_it_finds_what_a_linear_prior_cannot(world):
    units, bayes = drawn(3000, **world)
    assert error(AutoPrior, units, bayes) < min(0.1, 0.4 * error(NormalPrior, units, bayes))


def test_useless_covariates_cost_little():
    cases = [drawn(150, lambda s, x: 0.6 * x[0], columns=20, seed=seed) for seed in range(6)]
    ours, linear = (np.mean([error(k, *case) for case in cases]) for k in (AutoPrior, NormalPrior))
    assert ours < 0.6 * linear


def test_levels_are_shrunk_as_the_random_effects_model_shrinks_them():
    rng, level = np.random.default_rng(2), np.arange(600) % 120
    y = 0.6 * rng.normal(size=120)[level] + rng.normal(0, np.sqrt(1.5), 600)
    same = 0.36 * (level[:, None] == level) + 0.5 * np.eye(600)
    bayes = same @ np.linalg.solve(same + np.eye(600), y)
    units = Units.of(y, np.ones(600), 0, np.column_stack([np.ones(600), np.eye(120)[level, 1:]]))
    assert error(AutoPrior, units, bayes) < min(0.1, 0.5 * error(NormalPrior, units, bayes))


def test_a_sparse_prior_is_learned():
    rng = np.random.default_rng(3)
    y = rng.normal(3.0 * (rng.random(3000) < 0.1))
    bayes = 3 * special.expit(np.log(1 / 9) + 3 * y - 4.5)
    assert error(AutoPrior, Units.of(y, np.ones(3000)), bayes) < 0.1


@pytest.mark.parametrize("size", [1e2, 1e9])
def test_outliers_do_not_move_it(size):
    units, _ = drawn(200, lambda s, x: 0.5 * x[0], columns=1)
    clean = AutoPrior.fit(GAUSSIAN, units, 1.0 * (np.arange(200) > 2)).posterior_mean(units)
    units.y[:3] = size, -3 * size, 2 * size
    prior = AutoPrior.fit(GAUSSIAN, units, None)
    assert prior.outliers == pytest.approx(3, abs=0.1)
    assert np.sqrt(np.mean((prior.posterior_mean(units) - clean)[3:] ** 2)) < 0.04


def test_shapes_sought_on_a_part_of_many_units_serve_all():
    units, bayes = drawn(40_000, lambda s, x: np.tanh(3 * s))
    assert error(AutoPrior, units, bayes) < 0.02


@pytest.mark.parametrize(
    ("means", "phrase"),
    [
        (lambda z, s, x: z, "no clear link with se. Nothing shows"),
        (lambda z, s, x: z - 2 * s, "means fall with se"),
        (lambda z, s, x: 2 * z * np.exp(s), "their spread grows"),
        (lambda z, s, x: 2.5 * np.sign(z) + z / 9, "2 peaks"),
        (lambda z, s, x: np.exp(z), "a long upper tail"),
        (lambda z, s, x: z**3 / 2, "heavy tails"),
        (lambda z, s, x: z - x[1], "that matter: b (-). No clear effect: a."),
        (lambda z, s, x: z + x[0] * x[1], "that matter: a times b"),
        (lambda z, s, x: z * np.exp(x[0]), "For the spread: a (+)"),
    ],
)
def test_it_says_what_it_found(means, phrase):
    rng = np.random.default_rng(4)
    z, s, *x = rng.normal(size=(4, 2000))
    se = np.exp(s / 2) / 2
    units = Units.of(rng.normal(means(z, s / 2, x), se), se, 0, np.column_stack([z**0, *x]))
    assert phrase in AutoPrior.fit(GAUSSIAN, units, None).describe(labels_for("1ab", "se"))


@pytest.mark.parametrize("seed", range(3))
def test_a_covariate_that_only_resembles_the_causes_takes_no_credit(seed):
    units, _ = drawn(3000, lambda s, x: 2 * s + x[1], columns=2, seed=seed)
    units.x[:, 1] = np.log(units.scale) + 0.2 * units.x[:, 1] + 0.3 * units.x[:, 2]
    text = AutoPrior.fit(GAUSSIAN, units, None).describe(labels_for("1ab", "se"))
    assert "that matter: b (+). No clear effect: a." in text


@pytest.mark.parametrize("n", [5, 50])
def test_estimates_that_agree_exactly_do_not_get_wide_posteriors(n):
    """Their scores vanish, which would leave the prior's mean all but unknown."""
    units = Units.of(np.full(n, 3.0), np.ones(n))
    assert AutoPrior.fit(GAUSSIAN, units, None).widened_posterior(units).std().max() < 3 / n**0.5


def test_one_estimate_is_not_put_at_the_cost():
    units = Units.of(np.array([2.0]), np.ones(1))
    assert AutoPrior.fit(GAUSSIAN, units, None).posterior(units).pays(False) > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_a_huge_cost_leaves_the_prior_as_a_large_one_does(seed):
    units, _ = drawn(50, lambda s, x: 0.0, seed=seed)
    priors = (AutoPrior.fit(GAUSSIAN, units.at_cost(units.cost * k), None) for k in (1e6, 1e60))
    assert_allclose(*(prior.posterior_mean(units) for prior in priors))

"""Worlds whose prior is known, so that a rule can be scored against the exact Bayes rule.

A unit's mean is link(centre + spread Z). Z lives on a fine grid, from which it is also drawn. The
centre and the spread are functions of `s`, the log of the scale about its median, and of `x`.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import assuremodels as am
from assuremodels.families import get_family

GRID = np.sinh(np.linspace(-4, 4, 801))
LINKS = {"gaussian": lambda index: index, "poisson": np.exp, "binomial": special.expit}


def shape(density, zero=0.0):
    """Standardised points and their chances: `zero` at the point 0, and the rest by `density`."""
    chances = density(GRID) * np.gradient(GRID)
    chances = (1 - zero) * chances / chances.sum() + zero * (np.abs(GRID) < 1e-9)
    points = GRID - chances @ GRID
    return (points / np.sqrt(chances @ points**2))[chances > 1e-14], chances[chances > 1e-14]


def peaks(*parts):
    return shape(lambda z: sum(share * stats.norm.pdf(z, at, sd) for share, at, sd in parts))


SHAPES = {
    "normal": shape(stats.norm.pdf),
    "t3": shape(stats.t(3).pdf),
    "t5": shape(stats.t(5).pdf),
    "laplace": shape(stats.laplace.pdf),
    "sparse": shape(stats.norm(2.5, 0.7).pdf, 0.88),
    "spike and slab": shape(stats.norm.pdf, 0.7),
    "lognormal": shape(stats.lognorm(0.8).pdf),
    "gamma": shape(stats.gamma(3).pdf),
    "left skew": shape(lambda z: stats.gamma(2).pdf(-z)),
    "uniform": shape(stats.uniform(-1, 2).pdf),
    "two peaks": peaks((0.7, -0.6, 0.3), (0.3, 1.4, 0.3)),
    "even peaks": peaks((0.5, -1, 0.45), (0.5, 1, 0.45)),
    "three peaks": peaks((0.25, -2, 0.2), (0.5, 0, 0.2), (0.25, 2, 0.2)),
}


class Sample(NamedTuple):
    """One draw of a world. `x` has the intercept, and `bayes` the true posterior means."""

    world: "World"
    y: np.ndarray
    scale: np.ndarray
    x: np.ndarray
    mu: np.ndarray
    bayes: np.ndarray

    def model(self, rule="auto", **options):
        given = {"family": self.world.family, "check_noise": False} | options
        return am.Assure(self.y, self.scale, self.x, rule, self.world.cost, **given)

    def payoff(self, selected):
        """What a selection pays in expectation, given the estimates."""
        return float(np.mean((self.bayes - self.world.cost) * selected))

    @property
    def best(self):
        return self.payoff(self.bayes > self.world.cost)


@dataclass(frozen=True)
class World:
    name: str
    shape: str
    centre: Callable
    spread: Callable
    width: float  # the standard deviation of `s`
    cost: float
    covariates: int = 0
    family: str = "gaussian"
    scale: float = 1.0  # the median standard error, exposure or number of trials
    category: float = 0.0  # the spread of a category's effects, which has a level for 6 to 20 units
    tied: float = 0.0  # each covariate's correlation with `s`
    wild: int = 0  # estimates that are replaced by nonsense, and whose decisions are not scored

    def draw(self, n, seed):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), n, seed])
        family, (points, chances) = get_family(self.family), SHAPES[self.shape]
        s, x = self.width * rng.normal(size=n), rng.normal(size=(self.covariates, n))
        x = np.sqrt(1 - self.tied**2) * x + self.tied * s / self.width
        scale = self.scale * np.exp(s)
        scale = np.ceil(scale) if self.family == "binomial" else scale
        centre, spread = self.centre(s, x) + 0 * s, self.spread(s, x) + 0 * s
        columns = [np.ones(n), *x]
        if self.category:
            levels = max(min(n // 6, 25), min(n // 20, 100))
            level = rng.permutation(n) % levels
            centre = centre + self.category * rng.normal(size=levels)[level]
            columns += [level == k for k in range(1, levels)]
        link = LINKS[self.family]
        mu = link(centre + spread * rng.choice(points, n, p=chances))
        y, bayes = family.draw(rng, mu, scale), np.empty(n)
        for rows in np.array_split(np.arange(n), n // 200 + 1):
            means = link(centre[rows] + spread[rows] * points[:, None])
            logs = family.log_likelihood(y[rows], scale[rows], means) + np.log(chances)[:, None]
            bayes[rows] = (special.softmax(logs, axis=0) * means).sum(axis=0)
        y[: self.wild] = rng.choice([-1, 1], self.wild) * 10 ** rng.uniform(1.3, 4, self.wild)
        bayes[: self.wild] = self.cost
        return Sample(self, y, scale, np.column_stack(columns), mu, bayes)


def flat(value):
    return lambda s, x: value


def power(factor, exponent):
    return lambda s, x: factor * np.exp(exponent * s)


def counts(family, scale, *parts, **more):
    return World(*parts, family=family, scale=scale, **more)


# Low polynomials in the log standard error, without covariates.
PLAIN = [
    World("normal", "normal", flat(0), flat(1), 0.5, 0.5),
    World("weak signal", "normal", flat(0), flat(0.5), 0.4, 0.2),
    World("heavy tails", "t3", flat(0), flat(1), 0.5, 0.6),
    World("sparse", "sparse", flat(0), flat(1), 0.4, 0.5),
    World("rising", "normal", lambda s, x: 0.7 * s, power(0.6, 0.35), 0.5, 0.35),
    World("skewed", "lognormal", power(1.1, 1), power(0.8, 1), 0.35, 1.5),
    World("experiments", "t3", flat(-0.1), power(0.9, 0.9), 0.9, 0.15),
    World("two peaks", "two peaks", lambda s, x: -0.8 * s, flat(0.9), 0.5, 0.3),
    World("bowl", "normal", lambda s, x: 0.9 * s**2, flat(0.7), 0.6, 0.6),
]
AWKWARD = [
    World("step in se", "normal", lambda s, x: 1.2 * (s > 0.2), flat(0.6), 0.5, 0.7),
    World("wave in se", "t5", lambda s, x: 0.7 * np.sin(5 * s), flat(0.6), 0.5, 0.3),
    World("step in spread", "normal", flat(0), lambda s, x: 0.2 + 1.3 * (s < 0), 0.5, 0.4),
    World("very wide se", "laplace", flat(0), flat(1), 1.6, 0.4),
    World("three peaks", "three peaks", flat(0), flat(1.5), 0.4, 0.8, scale=0.6),
    World("wild units", "normal", flat(0), flat(1), 0.5, 0.5, wild=3),
    World("linear x", "normal", lambda s, x: 0.6 * x[0] - 0.4 * x[1], flat(0.7), 0.5, 0.4, 2),
    World("step in x", "uniform", lambda s, x: 1.3 * (x[0] > 0.5), flat(0.6), 0.5, 0.7, 1),
    World("x times se", "normal", lambda s, x: x[0] * (0.3 + s), flat(0.7), 0.5, 0.4, 1),
    World("x times x", "t5", lambda s, x: 0.7 * x[0] * x[1], flat(0.7), 0.5, 0.4, 3),
    World("spread by x", "normal", flat(0), lambda s, x: 0.8 * np.exp(x[0] / 2), 0.4, 0.5, 1),
    World("20 useless", "normal", lambda s, x: 0.6 * x[0], flat(0.8), 0.5, 0.5, 21),
    World("12 weak", "normal", lambda s, x: 0.2 * x.sum(axis=0), flat(0.7), 0.5, 0.4, 12),
    World("correlated x", "t5", lambda s, x: 0.8 * x[3] - s, flat(0.7), 0.5, 0.4, 6, tied=0.85),
    World("categories", "normal", flat(0), flat(0.7), 0.5, 0.4, category=0.5),
    counts("poisson", 5, "rates", "left skew", flat(0), flat(0.5), 0.8, 1.3),
    counts("poisson", 1.5, "hot spots", "sparse", flat(0), flat(0.6), 0.7, 1.6),
    counts("poisson", 4, "falling rates", "normal", lambda s, x: -0.3 * s, flat(0.35), 1, 1.2),
    counts(
        "poisson", 3, "rates by x", "t5", lambda s, x: 0.5 * np.abs(x[0]), flat(0.3), 0.6, 1.7, 2
    ),
    counts("binomial", 60, "batting", "normal", lambda s, x: 0.2 * s - 1, flat(0.2), 1, 0.29),
    counts("binomial", 4, "few trials", "two peaks", flat(-0.7), flat(1), 0.5, 0.45),
]
WORLDS = PLAIN + AWKWARD


def random_world(seed):
    """One of endlessly many others. The constants of `auto` were set on these."""
    rng = np.random.default_rng([7, seed])
    width, covariates = rng.uniform(0.25, 1), rng.choice([0, 0, 0, 0, 0, 1, 1, 2, 5, 15])

    def effect(chance, low, high):
        size = (rng.random() < chance) * rng.uniform(low, high) * rng.choice([-1, 1])
        at = rng.uniform(-0.8, 0.8)
        forms = [lambda v: v] * 4 + [lambda v: np.exp(v / 2) * 1.6 - 1.8, lambda v: np.tanh(2 * v)]
        forms += [lambda v: (v**2 - 1) / 1.4, lambda v: 2 * ((v > at) - special.ndtr(-at))] * 2
        forms += [lambda v: 1.4 * np.sin((2 + at) * v), lambda v: 1.6 * np.abs(v - at) - 1.4]
        form = forms[rng.integers(len(forms))]
        return lambda v: size * form(v)

    by_scale, by_x = effect(0.5, 0.3, 1.2), [effect(0.8 / (1 + k / 2), 0.2, 1) for k in range(4)]
    wider = effect(0.12, 0.3, 0.7), effect(0.15 * (covariates > 0), 0.2, 0.6)
    both = (rng.random() < 0.3 and covariates > 0) * rng.uniform(0.3, 0.8)
    exponent = (rng.random() < 0.35) * rng.uniform(0.2, 1)
    kind = rng.choice(["normal"] * 8 + ["t3", "t5", *SHAPES])
    family = rng.choice(["gaussian"] * 7 + ["poisson", "binomial"])
    size, level, scale = np.exp(rng.uniform(-0.7, 0.4)), 0.0, 1.0
    if family != "gaussian":
        size, level, scale, exponent = 0.45 * size, -1.0, np.exp(rng.uniform(2, 3.6)), -exponent / 3

    def centre(s, x):
        total = by_scale(s / width) + sum(f(v) for f, v in zip(by_x, x, strict=False))
        return level + size * (total + (both * x[0] * s / width if both else 0))

    def spread(s, x):
        logs = wider[0](s / width) + (wider[1](x[0]) if covariates else 0)
        return size * np.exp(exponent * s + np.clip(logs, -1, 1))

    cost = LINKS[family](level + size * rng.uniform(-0.1, 1))
    parts = kind, centre, spread, width, cost, covariates, family, scale
    return World(f"random {seed}", *parts)

"""What each number in priors/auto/constants.py buys: auto's prior with the number changed.

python benchmarks/auto_constants.py [--runs 4] [--only FENCE TEMPERING ...] [--seed 2027]

One number changes at a time, on the worlds where it can matter, and all values see the same draws.
The prior is fitted directly, without ASSURE's check. The default takes ten minutes on one core.
"""

import argparse
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple
from unittest import mock

import numpy as np
from designs import print_header, print_row
from row_worlds import KINDS, RowWorld
from worlds import LINKS, SHAPES, WORLDS, World, counts, flat, peaks

import assuremodels as am
from assuremodels.priors import AutoPrior
from assuremodels.priors.auto import constants

ALPHA, FDR = 0.1, 0.1
INTERVALS = 200  # the units of each draw whose intervals are found
NAMED = {world.name: world for world in WORLDS}
NEVER = 1e-12  # a prior weight that switches something off, and still has a logarithm
LEGEND = """
The first table is for the numbers as they are. Each row of the second changes one number of
`priors/auto/constants.py`, and gives the mean change over the worlds, with its Monte Carlo standard
error. "Worst" is the change in the world that suffered most.

- **Regret** is that of selecting by the posterior mean, integrated over all costs. That is half the
  mean squared distance from the Bayes rule's posterior means or, for rows, from the true means.
  Its changes are in percent of itself.
- **Coverage** is that of 90% posterior intervals, in percent. Its changes are in points.
- **False** is the percentage of units that do not pay, in the longest list that expects 10%.
"""


class Draw(NamedTuple):
    """A problem, its true means, the best estimates of those, and the units that are scored."""

    problem: object
    mu: np.ndarray
    best: np.ndarray
    scored: slice = slice(None)


def of_world(world, n, seed):
    sample = world.draw(n, seed)
    return Draw(sample.model()._problem, sample.mu, sample.bayes, slice(world.wild, None))


def of_rows(kind, rows, seed):
    outcomes, weak, strong = KINDS[kind]
    data, mu, cost = RowWorld(kind, outcomes, (weak + strong) / 2, rows, False, 300).draw(seed)
    model = am.assure(f"estimate ~ auto(se) | cost={cost!r}", data, check_noise=False)
    return Draw(model._problem, mu, mu)


def with_far_units(along, holds, scored, seed):
    """Five of 400 units lie far out in se or in x, where the trend `holds` or does not."""
    rng = np.random.default_rng([3, seed])
    se, x = rng.lognormal(-0.8, 0.6, 400).clip(max=2), rng.normal(size=400)
    se[:5] = rng.uniform(4, 8, 5)
    x[:5] = rng.uniform(15, 35, 5) if along == "x" else x[:5]
    centre = 0.5 * se if along == "se" else 0.3 * x
    centre[:5] *= holds
    y = rng.normal(mu := rng.normal(centre, 0.15), se)
    bayes = centre + 0.15**2 / (0.15**2 + se**2) * (y - centre)
    model = am.Assure(y, se, np.c_[x**0, x], "auto", 0.3, check_noise=False)
    return Draw(model._problem, mu, bayes, scored)


def with_miscoded_x(name, seed):
    """A world where three units' covariates are 100 times too large. Only the rest are scored."""
    sample = NAMED[name].draw(500, seed)
    sample.x[:3, 1:] *= 100
    return Draw(sample.model()._problem, sample.mu, sample.bayes, slice(3, None))


def at_cost(name, shape, family="gaussian", scale=1.0, centre=0.0, spread=1.0):
    """A world whose cost is its most likely mean."""
    points, chances = SHAPES[shape]
    cost = LINKS[family](centre + spread * points[chances.argmax()])
    return World(name, shape, flat(centre), flat(spread), 0.4, cost, family=family, scale=scale)


def cases(*worlds, sizes=(100, 1000), times=1):
    """By name, a function from a seed to a `Draw`, and the multiple of the runs that it gets."""
    worlds = [NAMED.get(world, world) for world in worlds]
    return {
        f"{world.name}, {n:,}": (partial(of_world, world, n), times * (1 if n > 500 else 2))
        for world in worlds
        for n in sizes
    }


SHAPES["near the cost"] = peaks((0.85, 0, 0.15), (0.15, 0, 2.5))
RARE = counts("poisson", 0.1, "rare events", "normal", flat(0), flat(0.7), 0.7, 1.3)
ONE_TRIAL = counts(
    "binomial", 0.5, "one trial", "normal", lambda s, x: x[0], flat(0.5), 0.1, 0.6, 1
)
SPARSE = at_cost("88% at the cost", "sparse")
GROUPS = {
    "shapes": cases(
        *("normal", "weak signal", "heavy tails", "sparse", "skewed", "experiments"),
        *("two peaks", "three peaks", "rates", "batting"),
        World("left skew", "left skew", flat(0), flat(1.5), 0.5, 0.5),
    ),
    "trends": cases(
        *("normal", "rising", "bowl", "step in se", "wave in se", "step in spread", "linear x"),
        *("step in x", "x times x", "spread by x", "correlated x", "categories", "rates by x"),
        sizes=(120, 800),
    ),
    "counts": cases(
        *("rates", "hot spots", "batting", "few trials", RARE, ONE_TRIAL),
        counts("poisson", 2, "very unequal rates", "normal", flat(0), flat(2), 0.7, 2),
    ),
    "atoms": cases(
        *("normal", "heavy tails", SPARSE, at_cost("70% at the cost", "spike and slab", scale=0.6)),
        at_cost("near the cost", "near the cost"),
        at_cost("rates at the cost", "sparse", "poisson", 8, spread=0.4),
    ),
    "outliers": cases(
        *("normal", "heavy tails", "wild units", "hot spots"),
        counts("poisson", 5, "heavy-tailed rates", "t3", flat(0), flat(0.4), 0.8, 1.3),
    ),
    "few units": cases("normal", "weak signal", "rates", SPARSE, sizes=(6, 15), times=3),
    "tiny": cases(
        "normal", World("far above", "normal", flat(2), flat(1), 0.5, 0), sizes=(2, 3), times=5
    ),
    "rare trials": cases(
        *(
            replace(ONE_TRIAL, name=name, centre=lambda s, x, level=level: level + x[0] / 2)
            for name, level in (("rare successes", -6), ("rare failures", 6))
        ),
        sizes=(1500,),
        times=4,
    ),
    "miscoded x": {
        name: (partial(with_miscoded_x, name), 2) for name in ("linear x", "x times x", "12 weak")
    },
    "many units": cases("heavy tails", "three peaks", "skewed", SPARSE, sizes=(8000,)),
    "far costs": cases(
        *(replace(NAMED["normal"], name=f"cost {cost:g}", cost=cost) for cost in (30, 3e3, 1e9)),
        sizes=(100,),
    ),
    "far units": {
        f"trend in {along} {'holds' if holds else 'fails'}, {name}": (
            partial(with_far_units, along, holds, scored),
            3,
        )
        for along in ("se", "x")
        for holds in (True, False)
        for name, scored in (("far units", slice(5)), ("the rest", slice(5, None)))
    },
    "rows": {
        f"{kind}, {rows[0]} to {rows[1]} rows": (partial(of_rows, kind, rows), 2)
        for kind in ("lognormal", "very skewed", "mostly zero", "counts", "t(3)")
        for rows in ((4, 12), (20, 60))
    },
}


def half_and_double(value):
    return [np.multiply(value, factor).tolist() for factor in (0.5, 2)]


def each_off(weights):
    return [[*weights[:k], NEVER, *weights[k + 1 :]] for k in range(len(weights))]


def without_each(entries):
    return [entries[:k] + entries[k + 1 :] for k in range(len(entries))]


# Each number's groups of worlds, and the values tried: a list, or a function of its own value.
VARIED = {
    "CENTRE_EFFECT": ("trends", half_and_double),
    "SPREAD_EFFECT": ("trends", half_and_double),
    "CENTRE_CHANCES": ("trends", [[0.275, 0.25], [0.775, 0.75]]),
    "SPREAD_CHANCES": ("trends", [[NEVER, NEVER], [0.5, 0.2]]),
    "LINE_WEIGHTS": ("trends, far units", each_off),
    "STEP_WEIGHT": ("trends", [NEVER, 0.16]),
    "CURVE_WEIGHTS": ("trends", each_off),
    "WAVE_WIDTH": ("trends", half_and_double),
    "KNOTS": ("trends", [[3, 10], [20, 80]]),
    "FENCE": ("far units, miscoded x", [0.75, 3, np.inf]),
    "INTERACTIONS": ("trends", [0, 4]),
    "RIDGE_STEPS": ("trends", [0, 15]),
    "FAR": ("far units", half_and_double),
    "MOST_FAILURE_ODDS": ("far units", [NEVER, 1.5, 6]),
    "SHARE_LEFT": ("far units", half_and_double),
    "POWER": ("shapes", half_and_double),
    "POWER_LOG_ODDS": ("shapes", [-30, 0, 2]),
    "LOG_SIZE": ("shapes, few units", [[0, 3], [30, 3]]),
    "COUNT_SIZE": ("counts", [[0.4, 1], [1.6, 1], [0.8, 2]]),
    "OFFSET_SD": ("shapes", half_and_double),
    "COMMON_PLACE_SD": ("shapes", [1e-4, 0.3]),
    "COMPONENT_SDS": ("shapes", half_and_double),
    "TEMPLATES": ("shapes", without_each),
    "TEMPERING": ("shapes", [0.35, 1]),
    "LEAST_CHANCE_IN_FIT": ("shapes, trends", [0.005]),
    "LEAST_CHANCE": ("shapes", [0, 0.02]),
    "ATOM_CHANCE": ("atoms", [0.7, 0.925]),
    "ATOM_ODDS": ("atoms", [NEVER, 0.75, 3]),
    "SLAB_SIZE_SD": ("atoms", [0.35, 3]),
    "SWAP_ODDS": ("atoms", [NEVER, 15, 60]),
    "SWAP_SHARE": ("atoms", [0.8, 0.95]),
    "SWAP_WIDENING": ("atoms", [1, 8]),
    "SLAB_POWER": ("atoms", [0, 3.67]),
    "FEWEST_FOR_ATOM": ("tiny, few units", [0, 20]),
    "FURTHEST_ATOM": ("far costs", [50, np.inf]),
    "ATOM_RESOLUTION": ("atoms", [0, 0.8]),
    "OUTLIER_CHANCE": ("outliers", [1e-300, 5e-5, 2e-4]),
    "UNSEEN_OUTLIERS": ("outliers", half_and_double),
    "OUTLIER_WIDTH": ("outliers", half_and_double),
    "OUTLIER_LOG_VARIANCE": ("outliers", half_and_double),
    "PRIOR_DRAWS": ("atoms", [1, 48]),
    "MOST_MEAN_VARIANCE": ("few units", [2, np.inf]),
    "MOVE_SDS": ("rows", [[1e-6, 1e-6], [0.1, 0.15], [0.4, 0.6]]),
    "MOST_ROUNDS": ("shapes, trends", [3, 12]),
    "SHAPE_STEPS": ("shapes", [1, 4]),
    "LEAST_GAIN": ("shapes", half_and_double),
    "SUBSAMPLE": ("many units", [15, np.inf]),
    "WIDEST_START": ("counts, rare trials", [1, np.inf]),
}


def score(draw):
    """The squared error of the posterior means, their intervals' coverage, and the false share."""
    family, units, scored = draw.problem.family, draw.problem.units, draw.scored
    prior = AutoPrior.fit(family, units, None)
    errors = (prior.posterior_mean(units) - draw.best)[scored] ** 2
    posterior = prior.widened_posterior(units, family.blur(units))
    rows = np.arange(len(units))[scored]
    lower, upper = posterior.take(some := rows[:INTERVALS]).interval(ALPHA, 1e-3)
    risks = 1 - posterior.pays(False)
    rows = rows[np.argsort(risks[rows])]
    listed = rows[np.cumsum(risks[rows]) <= FDR * np.arange(1, len(rows) + 1)]
    false = np.sum(draw.mu[listed] <= units.cost[listed]) / max(len(listed), 1)
    covered = (lower <= draw.mu[some]) & (draw.mu[some] <= upper)
    return errors.mean(), 100 * covered.mean(), 100 * false


@cache
def draws(group, runs, seed):
    return {
        name: [draw(seed + run) for run in range(runs * times)]
        for name, (draw, times) in GROUPS[group].items()
    }


def scores(*design):
    """For each world of a group, a row of `score` for each draw."""
    return {name: np.array([*map(score, each)]) for name, each in draws(*design).items()}


default_scores = cache(scores)


def changes(before, after):
    """The cells of one row, from each world's paired scores."""
    means, variances = [], []
    for name, old in before.items():
        gaps = after[name] - old
        gaps[:, 0] *= 100 / old[:, 0].mean()
        means.append(gaps.mean(axis=0))
        variances.append(gaps.var(axis=0, ddof=1) / len(gaps))
    means, errors = np.array(means), np.sqrt(np.sum(variances, axis=0)) / len(before)
    regret, coverage, false = map("{:+.1f} ({:.1f})".format, means.mean(axis=0), errors)
    worst = f"{means[:, 0].max():+.0f} ({list(before)[means[:, 0].argmax()]})"
    return (
        regret,
        worst if means[:, 0].max() >= 0.5 else "",
        coverage,
        f"{means[:, 1].min():+.1f}",
        false,
    )


def written(value):
    """A value for the table. Templates are known by their numbers."""
    if np.isscalar(value):
        return "off" if 0 < value <= NEVER else f"{value:.3g}"
    if np.isscalar(value[0]):
        return ", ".join(map(written, value))
    return ", ".join(str(constants.TEMPLATES.index(template) + 1) for template in value)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--only", nargs="+", default=list(VARIED), choices=VARIED)
    given = parser.parse_args()
    design = given.runs, given.seed
    print(LEGEND, end="")
    print_header("Worlds", "Draws", "Coverage", "False")
    for group in dict.fromkeys(g for name in given.only for g in VARIED[name][0].split(", ")):
        tables = default_scores(group, *design).values()
        _, coverage, false = np.mean([table.mean(axis=0) for table in tables], axis=0)
        print_row(group, sum(map(len, tables)), f"{coverage:.1f}", f"{false:.1f}")
    print_header("Number", "Worlds", "Value", "Regret", "Worst", "Coverage", "Worst", "False")
    for name in given.only:
        (groups, values), own = VARIED[name], getattr(constants, name)
        for value in values(own) if callable(values) else values:
            before, after = {}, {}
            for group in groups.split(", "):
                before |= default_scores(group, *design)
                with mock.patch.object(constants, name, value):
                    after |= scores(group, *design)
            print_row(f"`{name}` = {written(own)}", groups, written(value), *changes(before, after))


if __name__ == "__main__":
    main()

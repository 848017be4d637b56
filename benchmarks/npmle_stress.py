"""Fit the NPMLE to seeded random problems of varied family, size, scale and outliers.

    python benchmarks/npmle_stress.py [--problems 1000] [--first 0]

A problem fails if the fit raises or warns, if its gap exceeds 1e-6, or if its thresholds disagree
with its posterior means.
"""

import argparse
import sys
import time
import warnings

import numpy as np
from scipy import special

from assuremodels.data.units import Units
from assuremodels.families import get_family
from assuremodels.priors import PRIORS

MAX_GAP = 1e-6


def effects(rng, n):
    shapes = [
        np.zeros(n),
        rng.normal(size=n),
        rng.standard_t(3, n),
        rng.standard_cauchy(n),
        3.0 * (rng.random(n) < 0.1),
        rng.choice(rng.normal(size=4), n),
        rng.exponential(size=n),
        rng.uniform(-2, 2, n),
    ]
    return shapes[rng.integers(len(shapes))]


def problem(seed):
    """A family, a rule term, units, sample weights and a grid."""
    rng = np.random.default_rng(seed)
    family = get_family(str(rng.choice(["gaussian", "poisson", "binomial"], p=[0.6, 0.2, 0.2])))
    n = int(10 ** rng.uniform(0.5, 4.2))
    x = np.column_stack([np.ones(n), rng.normal(size=(n, rng.choice([0, 0, 1])))])
    signal = effects(rng, n) + x[:, 1:].sum(axis=1)
    scale = np.exp(rng.choice([0, 0.3, 1, 3]) * rng.uniform(-2.3, 2.3, n))
    outliers = rng.integers(n, size=rng.choice([0, 0, 1, 3]))
    term = "shrink"
    if family.name == "gaussian":
        term = "close" if rng.random() < 0.25 else "shrink"
        y = family.draw(rng, signal * 10 ** rng.uniform(-1, 1.5), scale)
        y[outliers] += rng.choice([-1, 1], len(outliers)) * 10 ** rng.uniform(1, 6, len(outliers))
        y = np.round(y) if rng.random() < 0.1 else y
        unit = 10 ** rng.uniform(-6, 6)
        y, scale = (y + rng.choice([0, 1000])) * unit, scale * unit
    else:
        scale = np.ceil(scale * 10 ** rng.uniform(0, 5))
        mean = special.expit(np.clip(signal, -30, 30) + rng.uniform(-7, 1))
        mean[outliers] = 1.0 if family.name == "binomial" else 1000 * mean.mean()
        y = family.draw(rng, mean, scale)
    estimates = y / family.exposure(scale)
    cost = np.quantile(estimates, 0.7) + 0.0123 * estimates.std()
    weights = rng.choice([0.0, 2.0], n) if n > 20 and rng.random() < 0.2 else None
    grid = [None, None, 300, 30][rng.integers(4)]
    return family, term, Units.of(y, scale, cost, x), weights, grid


def check(seed):
    """The fit's gap and the seconds that it took."""
    family, term, units, weights, grid = problem(seed)
    start = time.perf_counter()
    prior = PRIORS["close-npmle" if term == "close" else "npmle"].fit(
        family, units, weights, grid=grid
    )
    seconds = time.perf_counter() - start
    assert prior.gap <= MAX_GAP, f"gap {prior.gap}"
    surplus = prior.posterior_mean(units) - units.cost
    assert np.isfinite(surplus).all() and np.isfinite(prior.llf)
    clear = np.abs(surplus) > 1e-9 * np.abs(units.cost)
    above = family.exceeds(units.y, prior.thresholds(units))
    assert np.array_equal(above[clear], surplus[clear] > 0), "thresholds disagree"
    return prior.gap, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    warnings.simplefilter("error", RuntimeWarning)
    results, failures = [], 0
    for seed in range(options.first, options.first + options.problems):
        try:
            results.append((*check(seed), seed))
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r}", flush=True)
    print(f"{failures} failures in {options.problems} problems")
    if results:
        gaps, seconds, seeds = np.array(results).T
        print(f"largest gap {gaps.max():.2g}; median fit {np.median(seconds):.3f} s")
        print(f"slowest fit {seconds.max():.2f} s, at seed {seeds[seconds.argmax()]:.0f}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())

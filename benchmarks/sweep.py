"""Coverage of welfare's interval, across families, methods, priors, constraints and clusters.

python benchmarks/sweep.py [--runs 40] [--again 200] [--refits N] [--only WORD ...]

Every world is crossed with every rule that its family has, and with every constraint. Each run
draws new means and estimates. The plain cells have independent units. Each world and rule also has
clustered cells, with and without a quota, whose noise is correlated through a normal copula.

A cell in which either interval misses more than once, and over 7% of the time, is run `again` on
fresh draws, which tells a short interval from bad luck. The NPMLE's cells are slow, and get 40% of
the runs.
"""

import argparse
import itertools
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from designs import print_header, print_row
from joblib import Parallel, delayed
from scipy import special, stats

import assuremodels as am


def two_point(rng, n, share, low, high):
    return np.where(rng.random(n) < share, high, low)


def spread(rng, n, log_sd=0.5):
    return rng.lognormal(0, log_sd, n)


# Each gives the means, the standard errors or exposures, and the cost.
WORLDS = {
    "gaussian": {
        "normal, n = 300": lambda r: (r.normal(0, 1, 300), spread(r, 300), 0.5),
        "weak, n = 40": lambda r: (r.normal(0, 0.3, 40), spread(r, 40), 0.1),
        "sparse, n = 500": lambda r: (two_point(r, 500, 0.02, 0, 3.0), spread(r, 500), 1.0),
    },
    "poisson": {
        "rare, n = 300": lambda r: (r.gamma(2, 0.025, 300), spread(r, 300), 0.05),
        "rare hot spots, n = 500": lambda r: (
            two_point(r, 500, 0.05, 0.05, 1.0),
            np.ones(500),
            0.3,
        ),
        "gamma, n = 300": lambda r: (r.gamma(2, 1, 300), np.ones(300), 3.0),
    },
    "binomial": {
        "2 trials, n = 1,500": lambda r: (r.beta(2, 4, 1500), np.full(1500, 2), 0.4),
        "1 to 8 trials, two rates, n = 1,500": lambda r: (
            two_point(r, 1500, 0.2, 0.1, 0.6),
            r.integers(1, 9, 1500),
            0.3,
        ),
        "rare, n = 300": lambda r: (r.beta(2, 600, 300), r.integers(10, 60, 300), 0.004),
    },
}
RULES = {
    "gaussian": [
        *("naive", "assure", "stable", "cb", "plugin", "sure"),
        *("npmle", "close-gauss", "close-npmle"),
    ],
    "poisson": ["naive", "assure", "stable", "plugin", "npmle", "robbins"],
    "binomial": ["naive", "assure", "stable", "plugin", "npmle"],
}
PRIORS = {
    "npmle": ("shrink", "npmle"),
    "close-gauss": ("close", "normal"),
    "close-npmle": ("close", "npmle"),
    "robbins": ("shrink", "robbins"),
}
CONSTRAINTS = {
    "none": lambda r, n: {},
    "top=3": lambda r, n: {"top": 3},
    "top=0.1": lambda r, n: {"top": 0.1},
    "at_most=10": lambda r, n: {"at_most": 10},
    "budget, weights": lambda r, n: {
        "budget": n / 20,
        "spend": (size := spread(r, n, 1.0)),
        "weights": size * spread(r, n),
    },
}
CLUSTERS = {
    "none": lambda r, n: None,
    "20 equal": lambda r, n: np.arange(n) % 20,
    "30 unequal": lambda r, n: r.choice(30, n, p=r.dirichlet(np.full(30, 0.7))),
    "one dominant": lambda r, n: np.where(np.arange(n) < 0.6 * n, 0, np.arange(n) % 15),
}
CORRELATION = 0.5
FACTORS = ["family", "world", "rule", "limit", "clusters"]


def cells():
    for family, worlds in WORLDS.items():
        for world, rule, constraint, clusters in itertools.product(
            worlds, RULES[family], CONSTRAINTS, CLUSTERS
        ):
            equal = np.ptp(worlds[world](np.random.default_rng(0))[1]) == 0
            repeats = rule in ("stable", "cb") and constraint.startswith("top")  # one search
            crossed = clusters == "none" or constraint in ("none", "top=0.1")
            if crossed and not repeats and (equal or rule != "robbins"):
                yield family, world, rule, constraint, clusters


def observe(rng, family, mu, scale, cluster):
    noise = rng.normal(size=len(mu))
    if cluster is not None:
        shocks = rng.normal(size=cluster.max() + 1)[cluster]
        noise = CORRELATION**0.5 * shocks + (1 - CORRELATION) ** 0.5 * noise
    if family == "gaussian":
        return mu + scale * noise
    counts = stats.poisson(mu * scale) if family == "poisson" else stats.binom(scale, mu)
    return counts.ppf(special.ndtr(noise))


def one_run(rng, family, world, rule, constraint, clusters, refits):
    """Welfare's error and standard error, and whether its interval and the gain's covered."""
    mu, scale, cost = WORLDS[family][world](rng)
    cluster, limit = CLUSTERS[clusters](rng, len(mu)), CONSTRAINTS[constraint](rng, len(mu))
    data = observe(rng, family, mu, scale, cluster), scale
    options = {"cost": cost, "family": family, "cluster": cluster, "check_noise": False} | limit
    if rule in PRIORS:
        term, prior = PRIORS[rule]
        results = am.EmpiricalBayes(*data, rule=term, prior=prior, **options).fit(n_boot=refits)
    elif rule == "naive":
        results = am.Assure(*data, **options).evaluate(rule)
    else:
        results = am.Assure(*data, **options).fit(rule, n_boot=refits)

    def paid(selected):
        return np.average((mu - cost) * selected, weights=limit.get("weights"))

    # The gain is over the significance test, and skips the comparison's other rows.
    findings, truth = results._findings, paid(results.selected)
    own, other, scorer = findings.welfare, findings.rival("p<0.05").welfare, findings.scorer()
    miss = own.value - other.value - (truth - paid(other.selected))
    same, (lo, hi) = np.array_equal(own.selected, other.selected), results.welfare_conf_int()
    gain_covered = same or abs(miss) <= scorer.critical(0.05) * own.gain_se(other, scorer)
    return results.welfare - truth, results.welfare_se, lo <= truth <= hi, gain_covered


def one_cell(cell, options):
    rng = np.random.default_rng([options.seed, zlib.crc32(repr(cell).encode())])

    def runs(count):
        count = round(0.4 * count) if "npmle" in cell[2] else count
        return np.array([one_run(rng, *cell, options.refits) for _ in range(count)]).T

    error, se, covered, gain = runs(options.runs)
    size, misses = error.std() or 1.0, len(error) - min(covered.sum(), gain.sum())
    doubtful = misses > max(1, 0.07 * len(error))
    again = runs(options.again)[2:].mean(axis=1) if doubtful and options.again else [np.nan] * 2
    return *cell, covered.mean(), gain.mean(), error.mean() / size, se.mean() / size, *again


def report(table):
    """The cells' coverage by each factor, then the cells that fell short twice."""
    print_header("Cells", "Number", "Welfare covered", "Gain covered", "s.e.", "Run again", "Least")
    for factor in ("world", "rule", "limit", "clusters"):
        keys = table["family"] + ": " if factor == "world" else f"{factor}: "
        for name, part in table.groupby(keys + table[factor], sort=False):
            shares = (f"{part[column].mean():.1%}" for column in ("covered", "gain_covered"))
            again, se = part["again"].dropna(), f"{part['se'].median():.2f}"
            least = f"{again.min():.1%}" if len(again) else ""
            print_row(name, len(part), *shares, se, len(again), least)
    print_header("Under 92% when run again", "Welfare covered", "Gain covered")
    for _, cell in table[table[["again", "gain_again"]].min(axis=1) < 0.92].iterrows():
        print_row("; ".join(cell[FACTORS]), f"{cell['again']:.1%}", f"{cell['gain_again']:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--again", type=int, default=200)
    parser.add_argument("--refits", type=int)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", nargs="+", default=[], help="words that a cell's name must hold")
    parser.add_argument(
        "--out", type=Path, help="a CSV file of cells' figures, from which a later run goes on"
    )
    options = parser.parse_args()
    chosen = [cell for cell in cells() if all(word in "/".join(cell) for word in options.only)]
    columns = [*FACTORS, "covered", "gain_covered", "bias", "se", "again", "gain_again"]
    rows = pd.read_csv(options.out).values.tolist() if options.out and options.out.exists() else []
    done = {tuple(row[: len(FACTORS)]) for row in rows}
    jobs = (delayed(one_cell)(cell, options) for cell in chosen if cell not in done)
    for row in Parallel(options.jobs, batch_size=1, return_as="generator")(jobs):
        rows.append(row)
        if options.out:
            pd.DataFrame(rows, columns=columns).to_csv(options.out, index=False)
    report(pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main()

"""Coverage of welfare's interval, across families, methods, priors, constraints and clusters.

python benchmarks/sweep.py [--runs 20] [--again 100] [--only WORD ...] [--out CSV] [--against CSV]

Every world is crossed with every rule that its family has, and with every constraint. Each run
draws new means and estimates. The plain cells have independent units. Each world and rule also has
clustered cells, with and without a quota, whose noise is correlated through a normal copula.
Estimated standard errors, rows and a shared control have worlds of their own.

The gains are those over the plug-in and over the significance test. An interval of no width, for an
empty selection or for two equal ones, is not counted. A cell in which either kind covers under 80%
of the time is run `again` on fresh draws, which tells a short interval from bad luck. The NPMLE's
cells are slow, and get half of the runs.

It uses only the public interface. So `--out` can keep the runs of another version, and `--against`
gives the ratio of the intervals' widths on the same draws.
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
        *("naive", "auto", "assure", "stable", "cb", "plugin", "sure"),
        *("npmle", "close-gauss", "close-npmle"),
    ],
    "poisson": ["naive", "auto", "assure", "stable", "plugin", "npmle", "robbins"],
    "binomial": ["naive", "auto", "assure", "stable", "plugin", "npmle"],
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
# Normal means, whose noise is not that of independent normal estimates with known standard errors.
NOISES = ("df = 4", "normal rows", "skewed rows", "0/1 rows", "groups", "shared control")
NOISE_RULES = ("naive", "auto", "assure", "plugin")
GROUP_LIMITS = {"at_most=1": {"at_most": 1}, "top=2": {"top": 2}}
FACTORS = ["family", "world", "rule", "limit", "clusters"]
COLUMNS = ["again", "run", "figure", "error", "width", "covered"]
DOUBTFUL = 0.8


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
    for noise, rule in itertools.product(NOISES, NOISE_RULES):
        for constraint in GROUP_LIMITS if noise in NOISES[-2:] else ("none", "top=0.1"):
            yield "noise", noise, rule, constraint, "none"


def observe(rng, family, mu, scale, cluster):
    noise = rng.normal(size=len(mu))
    if cluster is not None:
        shocks = rng.normal(size=cluster.max() + 1)[cluster]
        noise = CORRELATION**0.5 * shocks + (1 - CORRELATION) ** 0.5 * noise
    if family == "gaussian":
        return mu + scale * noise
    counts = stats.poisson(mu * scale) if family == "poisson" else stats.binom(scale, mu)
    return counts.ppf(special.ndtr(noise))


def from_rows(rng, kind, n):
    """The means, and the estimates from 5 to 29 rows for each."""
    unit, index = np.repeat(np.arange(n), rng.integers(5, 30, n)), rng.normal(0, 0.4, n)
    mu = {"normal rows": index + 1, "skewed rows": np.exp(index)}.get(kind, np.exp(index) / 10)
    if kind == "0/1 rows":
        y = 1.0 * (rng.random(len(unit)) < mu[unit])
    elif kind == "skewed rows":
        y = mu[unit] * rng.lognormal(-0.5, 1, len(unit))
    else:
        y = rng.normal(mu[unit], 1.5)
    return mu, am.estimates("y ~ 1", {"unit": unit, "y": y}, "unit")


def other_noise(rng, noise, constraint, n=400):
    """The means, the data and the options, in one of `NOISES`."""
    limit = GROUP_LIMITS.get(constraint) or CONSTRAINTS[constraint](rng, n)
    if noise.endswith("rows"):
        mu, data = from_rows(rng, noise, n)
        return mu, data, {"cost": 0.12 if noise == "0/1 rows" else 1.2} | limit
    mu, se, options = rng.normal(0, 0.8, n), spread(rng, n, 0.3), {"cost": 0.3} | limit
    if noise == "df = 4":
        stated = se * np.sqrt(rng.chisquare(4, n) / 4)
        return mu, {"estimate": rng.normal(mu, se), "se": stated}, options | {"df": 4}
    group = np.arange(n) // 5
    mu += rng.normal(0, 0.5, n)[group]
    common = spread(rng, n, 0.2)[group] * 0.7 * (noise == "shared control")
    y = rng.normal(mu, se) + common * rng.normal(size=n)[group]
    options |= {"by": group} | ({"shared": common} if common.any() else {})
    return mu, {"estimate": y, "se": np.hypot(se, common)}, options


def fitted(rng, family, world, rule, constraint, clusters):
    """One run's results, and each unit's true payoff times its share of the weight."""
    if family == "noise":
        (mu, data, options), family = other_noise(rng, world, constraint), "gaussian"
    else:
        mu, scale, cost = WORLDS[family][world](rng)
        cluster, limit = CLUSTERS[clusters](rng, len(mu)), CONSTRAINTS[constraint](rng, len(mu))
        data = {"estimate": observe(rng, family, mu, scale, cluster), "se": scale}
        options = {"cost": cost} | limit | ({} if cluster is None else {"cluster": cluster})
    columns = {f"own_{name}": value for name, value in options.items() if np.ndim(value)}
    data = data | columns if columns else data
    after = (f"{k}=own_{k}" if np.ndim(v) else f"{k}={v!r}" for k, v in options.items())
    term, prior = PRIORS.get(rule, ("auto" if rule == "auto" else "shrink", None))
    formula, given = f"estimate ~ {term}(se) | {', '.join(after)}", {"check_noise": False}
    if prior:
        results = am.empirical_bayes(formula, data, prior, family, **given).fit()
    else:
        model = am.assure(formula, data, family, **given)
        results = model.evaluate(rule) if rule == "naive" else model.fit(rule)
    weights = options.get("weights", np.ones(len(mu)))
    return results, (mu - options["cost"]) * weights / weights.sum()


def intervals(results, payoffs):
    """For welfare and each gain: the estimate's error, the interval's width, and if it covers."""
    table, decisions = results.compare(), results.to_frame("plugin", "p<0.05")
    paid = payoffs @ results.selected.to_numpy()
    found = {"welfare": (results.welfare, *results.welfare_conf_int(), paid)}
    for rival in ("plugin", "p<0.05"):
        gain = paid - payoffs @ decisions[f"selected_{rival}"].to_numpy()
        found[rival] = *table.loc[rival, ["gain", "gain_lower", "gain_upper"]], gain
    for figure, (value, lower, upper, truth) in found.items():
        if upper > lower:
            yield figure, value - truth, upper - lower, lower <= truth <= upper


def one_cell(cell, options):
    rng = np.random.default_rng([options.seed, zlib.crc32(repr(cell).encode())])

    def runs(count, again):
        count = count // 2 if "npmle" in cell[2] else count
        rows = [
            (*cell, again, run, *figures)
            for run in range(count)
            for figures in intervals(*fitted(rng, *cell))
        ]
        return pd.DataFrame(rows, columns=[*FACTORS, *COLUMNS])

    table = runs(options.runs, False)
    least = table.groupby(table["figure"] == "welfare")["covered"].mean().min()
    return pd.concat([table, runs(options.again, True)]) if least < DOUBTFUL else table


def report(table, earlier):
    """Coverage and widths by each factor, then the cells that were run again."""
    table = table.assign(gain=table["figure"] != "welfare", ratio=np.nan)
    if earlier is not None:
        keys = [*FACTORS, "again", "run", "figure"]
        table = table.merge(earlier[[*keys, "width"]], "left", keys, suffixes=("", " earlier"))
        table["ratio"] = np.log(table["width"] / table["width earlier"])
    first, again = table[~table["again"]], table[table["again"]]

    def row(name, part):
        kinds = part.groupby("gain")
        covered = (f"{share:.1%}" for share in kinds["covered"].mean())
        ratios = (f"{np.exp(ratio):.2f}" for ratio in kinds["ratio"].mean().dropna())
        print_row(name, len(part[FACTORS].drop_duplicates()), *covered, *ratios)

    widths = ["Welfare's width", "Gain's width"] * (earlier is not None)
    print_header("Cells", "Number", "Welfare covered", "Gain covered", *widths)
    row("all", first)
    for factor in ("world", "rule", "limit", "clusters"):
        keys = first["family"] + ": " if factor == "world" else f"{factor}: "
        for name, part in first.groupby(keys + first[factor], sort=False):
            row(name, part)
    print_header("Run again", "Welfare covered", "Gain covered")
    for cell, part in again.groupby(FACTORS, sort=False):
        print_row("; ".join(cell), *(f"{x:.0%}" for x in part.groupby("gain")["covered"].mean()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--again", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", nargs="+", default=[], help="words that a cell's name must hold")
    parser.add_argument(
        "--out", type=Path, help="a CSV file of runs, from which a later one goes on"
    )
    parser.add_argument("--against", type=pd.read_csv, help="such a file from another version")
    options = parser.parse_args()
    chosen = [cell for cell in cells() if all(word in "/".join(cell) for word in options.only)]
    tables = [pd.read_csv(options.out)] if options.out and options.out.exists() else []
    done = {tuple(row) for table in tables for row in table[FACTORS].to_numpy()}
    jobs = (delayed(one_cell)(cell, options) for cell in chosen if cell not in done)
    for table in Parallel(options.jobs, batch_size=1, return_as="generator")(jobs):
        tables.append(table)
        if options.out:
            table.to_csv(options.out, mode="a", header=len(tables) == 1, index=False)
    report(
        pd.concat(tables).astype({"again": bool, "covered": bool, "width": float}), options.against
    )


if __name__ == "__main__":
    main()

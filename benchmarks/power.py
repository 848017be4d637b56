"""How often the checks catch faulty data, by the kind of fault and the number of units.

python benchmarks/power.py [--runs 400] [--parts noise columns tables later]

Each figure is from a quarter of --runs.
"""

from functools import partial

import numpy as np
import pandas as pd
from designs import print_header, print_row
from refusals import (
    GROUP,
    group_mean,
    later_refusal,
    main,
    measured_twice,
    refusal,
    rows_refusal,
    table,
)
from scipy import stats

POWER_SIZES = (10, 20, 50, 100, 300, 1_000, 3_000)


def events(rng, n, mean, spread=0.6):
    t = mean * rng.lognormal(0, spread, n)
    return np.maximum(rng.poisson(t * rng.lognormal(0, 0.2, n)), 1), t


def rates(mean, spread=0.6):
    def draw(rng, n):
        k, t = events(rng, n, mean, spread)
        return k / t, k**0.5 / t

    return draw


def log_rates(rng, n):
    k, t = events(rng, n, 8)
    return np.log(k / t), k**-0.5


def log_odds(rng, n):
    t = rng.integers(10, 60, n)
    k = rng.binomial(t, rng.beta(4, 26, n)) + 0.5
    return np.log(k / (t + 1 - k)), np.sqrt(1 / k + 1 / (t + 1 - k))


def means_of(count):
    def draw(rng, n):
        rows = rng.normal(0, 0.4, (n, 1)) + rng.normal(size=(n, count))
        return rows.mean(axis=1), rows.std(axis=1, ddof=1) / count**0.5

    return draw


def p_value(y, se):
    return 2 * stats.norm.sf(np.abs(y / se))


def shrunk(y, se):
    return y * 0.025 / (0.025 + se**2)


def on_table(make):
    return lambda rng, n: make(*table(rng, n))


NOISE = {
    "Rates, about 3 events": rates(3),
    "Rates, about 3 events, equal exposures": rates(3, 0),
    "Rates, about 8 events": rates(8),
    "Log rates, about 8 events": log_rates,
    "Log-odds, about 5 events": log_odds,
    "A p-value as the standard error": on_table(lambda y, se, x: (y, p_value(y, se))),
    "Shrunk estimates, raw standard errors": on_table(lambda y, se, x: (shrunk(y, se), se)),
    "Standard errors 3 times too large": on_table(lambda y, se, x: (y, 3 * se)),
    "Means of 3 observations": means_of(3),
    "Means of 5 observations": means_of(5),
    "Means of 30 observations": means_of(30),
}


def column(make):
    return on_table(lambda y, se, x: (y, se, np.atleast_2d(make(y, se, x))))


def on_counts(make):
    def draw(rng, n):
        k, t = events(rng, n, 8)
        return k, t, [make(k, t)], "poisson"

    return draw


def own_mean(values):
    return group_mean(values, np.arange(len(values)) // min(GROUP, len(values) // 2))


COLUMNS = {
    "Confidence limit": column(lambda y, se, x: y - 1.96 * se),
    "The same, to 2 decimals": column(lambda y, se, x: (y - 1.96 * se).round(2)),
    "t-statistic": column(lambda y, se, x: y / se),
    "p-value": column(lambda y, se, x: p_value(y, se)),
    "Shrunk estimate": column(lambda y, se, x: shrunk(y, se)),
    "Rank": column(lambda y, se, x: stats.rankdata(y)),
    "Decile": column(lambda y, se, x: pd.qcut(y, 10, labels=False)),
    "Above the median": column(lambda y, se, x: y > np.median(y)),
    "Significant": column(lambda y, se, x: p_value(y, se) < 0.05),
    "y - x and x": column(lambda y, se, x: [y - x, x]),
    "Own group's mean": column(lambda y, se, x: own_mean(y)),
    "Counts: rank of the rate": on_counts(lambda k, t: stats.rankdata(k / t)),
    "Counts: shrunk rate": on_counts(lambda k, t: (k + 20) / (t + 20)),
    "Counts: own group's pooled rate": on_counts(lambda k, t: own_mean(k) / own_mean(t)),
}


def copied(draw, times):
    """The rows of a table, or of its units, each repeated as often as `times` says."""

    def spoiled(rng, n):
        first, second, *rest = draw(rng, n)
        rows = np.repeat(np.arange(len(first)), times(rng, len(first)))
        return first[rows], second[rows], *rest

    return spoiled


def kept(test):
    def draw(rng, n):
        y, se, _ = table(rng, 100 * n)
        rows = np.flatnonzero(test(y / se))[:n]
        return y[rows], se[rows]

    return draw


def plain(digits):
    return lambda rng, n: np.round(table(rng, n)[:2], digits)


def counts(rng, n):
    k, t = events(rng, n, 8)
    return k, t.round(1) + 0.1, (), "poisson"


def normal_rows(rng, n):
    return rng.normal(size=20 * n), np.arange(20 * n) // 20


def binary_rows(rng, n):
    return 1.0 * (rng.random(20 * n) < 0.3), np.arange(20 * n) // 20


def twice(rng, n):
    return 2


def one_to_five(rng, n):
    return rng.integers(1, 6, n)


def a_third_twice(rng, n):
    return 1 + (rng.random(n) < 1 / 3)


def a_tenth_twice(rng, n):
    return 1 + (rng.random(n) < 0.1)


TABLES = {
    "Every row twice": copied(plain(15), twice),
    "Every row twice, to 2 decimals": copied(plain(2), twice),
    "Each row 1 to 5 times": copied(plain(15), one_to_five),
    "Each row 1 to 5 times, to 3 decimals": copied(plain(3), one_to_five),
    "A third of the rows twice, to 4 decimals": copied(plain(4), a_third_twice),
    "A tenth of the rows twice": copied(plain(15), a_tenth_twice),
    "Counts: every row twice": copied(counts, twice),
    "Counts: each row 1 to 5 times": copied(counts, one_to_five),
    "Only p < 0.05": kept(lambda t: np.abs(t) > 1.96),
    "Only p < 0.01": kept(lambda t: np.abs(t) > 2.58),
    "Only p < 0.1, one-sided": kept(lambda t: t > 1.28),
    "Only positive estimates": kept(lambda t: t > 0),
}
COPIED_ROWS = {
    "Normal rows: a tenth twice": copied(normal_rows, a_tenth_twice),
    "0/1 rows: every row twice": copied(binary_rows, twice),
}


NOT_LATER = {
    f"{family.title()}: {words}": partial(measured_twice, family=family, **fault)
    for family in ("gaussian", "poisson")
    for words, fault in {
        "half is the first sample": {"first": 0.5},
        "a quarter is the first sample": {"first": 0.25},
        "half of the units copied": {"copied": 0.5},
        "a fifth of the units copied": {"copied": 0.2},
    }.items()
}


def tables(options):
    power("Copies and cuts: refused", TABLES, options)
    power("Copies among 20 rows a unit: refused", COPIED_ROWS, options, rows_refusal)


def power(title, kinds, options, test=refusal):
    print_header(title, *(f"n = {n:,}" for n in POWER_SIZES))
    for row, (name, draw) in enumerate(kinds.items()):
        rng, runs = np.random.default_rng([options.seed, row]), max(options.runs // 4, 1)
        caught = ([bool(test(*draw(rng, n))) for _ in range(runs)] for n in POWER_SIZES)
        print_row(name, *(f"{np.mean(found):.0%}" for found in caught))


PARTS = {
    "noise": lambda options: power("Standard errors: refused", NOISE, options),
    "columns": lambda options: power("Columns: refused", COLUMNS, options),
    "tables": tables,
    "later": lambda options: power(
        "Second measurements: refused", NOT_LATER, options, later_refusal
    ),
}

if __name__ == "__main__":
    main(__doc__, PARTS)

"""How often the checks refuse valid data, how often they catch invalid data, and their time.

python benchmarks/refusals.py [--runs 400] [--parts valid real noise columns time]

The real tables are read from the folder that ASSUREMODELS_DATA names.
"""

import argparse
import os
import timeit
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from designs import print_header, print_row
from scipy import special, stats

import assuremodels as am
from assuremodels.data import Labels
from assuremodels.data.units import Units
from assuremodels.families import check_model, get_family

VALID_SIZES = (2, 3, 5, 10, 20, 50, 200, 1_000, 10_000)
POWER_SIZES = (10, 20, 50, 100, 300, 1_000, 3_000)
GROUP = 10  # units


def refusal(y, scale, columns=(), family="gaussian", cluster=None):
    """The checks' message, or None. They alone are run, so no other error can hide theirs."""
    y, scale = np.asarray(y, float), np.asarray(scale, float)
    units = Units.of(y, scale, 0.0, np.column_stack([np.ones(len(y)), *columns]))
    units = Units(**vars(units) | {"cluster": cluster})
    names = tuple(f"x{j}" for j in range(units.x.shape[1]))
    labels = Labels(None, "y", "se", names, "0", None, None, (), {}, {})
    try:
        check_model(units, labels, pd.RangeIndex(len(y)), get_family(family), True)
    except am.DataError as error:
        return str(error)
    return None


def group_mean(values, group):
    return (np.bincount(group, values) / np.bincount(group))[group]


def valid_data(rng, n, family="gaussian", signal=1, covariates=False, clusters=False, grid=False):
    """One valid data set. The spread of the scales, the signal and the groups vary by run."""
    group = np.arange(n) // rng.choice([2, GROUP, max(n // 8, 2)])
    spread = np.exp(rng.choice([0, 0.1, 0.5, 1.5]) * rng.normal(size=n))
    between = rng.normal(size=n)[group]
    effect = rng.choice([between, rng.normal(size=n), rng.standard_t(2, n), rng.integers(0, 2, n)])
    effect = signal * rng.choice([0.3, 1, 5]) * effect
    if family == "gaussian":
        mu, scale, shared = effect, spread, clusters * rng.choice([0.3, 0.7, 0.95])
        noise = shared**0.5 * rng.normal(size=n)[group] + (1 - shared) ** 0.5 * rng.normal(size=n)
        y, second = mu + scale * noise, rng.normal(mu, scale)
    else:
        scale = np.ceil(rng.choice([1, 5, 50, 1000]) * spread)
        mu = special.expit(rng.choice([-5, -2, 0]) + effect / 2)
        y, second = (get_family(family).draw(rng, mu, scale) for _ in range(2))
    if grid:
        step = rng.choice([0.1, 0.5, 1, 3])
        y, second, mu = (step * np.rint(values / step) for values in (y, second, mu))
        scale = np.maximum(np.round(scale, 1), 0.1)
    columns = []
    if covariates:
        rates = y if family == "gaussian" else y / scale
        columns = [mu, second, scale, np.log(scale), rng.integers(0, 2, n), between]
        columns += [np.ceil(rng.lognormal(rng.choice([2, 5]), 1.5, n)), np.arange(n) == 0]
        columns += [np.arange(n) * 3 // n == 1, group_mean(mu, group), np.abs(mu / scale)]
        if n >= 50 and not clusters:  # where noise is shared, the others' mean holds a unit's own
            size = np.bincount(group)[group]
            columns += [(size * group_mean(rates, group) - rates) / np.maximum(size - 1, 1)]
        columns = [column for column in columns if rng.random() < 0.5]
    return y, scale, columns, family, group if clusters else None


def many_events(rng, n):
    """Rates with 50 events or more: their standard errors share a little noise, harmlessly."""
    t = rng.choice([1e3, 1e5]) * np.exp(rng.choice([0, 0.2, 2]) * rng.random(n))
    p = rng.binomial(t.astype(int), 0.05 * np.exp(rng.choice([0, 1]) * rng.random(n))) / t
    se = np.sqrt(p * (1 - p * rng.integers(2)) / t)
    return p, se, [column for column in (t, np.log(t), np.log(se)) if rng.random() < 0.5]


VALID = {
    "Normal, no signal": lambda rng, n: valid_data(rng, n, signal=0),
    "Normal, no signal, covariates": lambda rng, n: valid_data(rng, n, signal=0, covariates=True),
    "Normal, covariates": lambda rng, n: valid_data(rng, n, covariates=True),
    "Normal, clusters, covariates": lambda rng, n: valid_data(
        rng, n, signal=rng.integers(2), covariates=True, clusters=True
    ),
    "Normal, rounded, covariates": lambda rng, n: valid_data(
        rng, n, signal=rng.integers(2), covariates=True, grid=True
    ),
    "Rates with many events, as normal": many_events,
    "Poisson, covariates": lambda rng, n: valid_data(rng, n, "poisson", rng.integers(2), True),
    "Binomial, covariates": lambda rng, n: valid_data(rng, n, "binomial", rng.integers(2), True),
}


def valid(options):
    print_header("Valid data: refusals", *(f"n = {n:,}" for n in VALID_SIZES))
    messages, total = Counter(), 0
    for row, (name, draw) in enumerate(VALID.items()):
        cells = []
        for n in VALID_SIZES:
            rng = np.random.default_rng([options.seed, row, n])
            found = [refusal(*draw(rng, n)) for _ in range(options.runs)]
            messages.update(message[-150:] for message in found if message)
            cells.append(sum(map(bool, found)))
            total += options.runs
        print_row(name, *cells)
    print(f"\n{messages.total()} of {total:,} data sets, {options.runs:,} in each cell.")
    rng, runs = np.random.default_rng(options.seed), max(options.runs // 40, 1)
    wide = (rng.normal(size=(1_000, 1_500)) for _ in range(runs))
    refused = sum(bool(refusal(x[0], np.ones(1_500), x[1:])) for x in wide)
    print(f"1,000 columns on 1,500 rows: {refused} of {runs}.")
    refused = sum(bool(refusal(*draw(rng, 1_000_000))) for draw in VALID.values())
    print(f"A million rows: {refused} of {len(VALID)}.")


def real_tables(folder):
    def read(name):
        return pd.read_csv(folder / f"{name}.csv", skiprows=4 * (name == "kidney_cancer"))

    atlas = read("opportunity_atlas").set_axis(["y", "se", "cz"], axis=1)
    for rest in ("", "+ np.log(se) + C(cz)", "| cluster=cz"):
        yield f"y ~ shrink(se) {rest}", atlas, "gaussian"
    for rest in ("", "+ C(sic_combined)", "| cluster=sic_combined"):
        yield f"est ~ shrink(se) {rest}", read("firms"), "gaussian"
    yield "treatment_effects ~ shrink(standard_errors)", read("experiments"), "gaussian"
    yield "theta_white ~ shrink(s_white)", read("firm_audit_estimates"), "gaussian"
    for p in (25, 75):
        for rest in ("", f"+ stayer{p} + np.log(pop) + C(state) | weights=pop", "| cluster=state"):
            yield f"theta{p} ~ shrink(se{p}) {rest}", read("commuting_zones"), "gaussian"
    for rest in ("", "+ C(MajorArea) + ni", "| cluster=MajorArea"):
        yield f"yi ~ shrink(SD) {rest}", read("milk"), "gaussian"
    for _, arms in read("asos").groupby("metric_id"):
        arms = arms.eval("se = (variance_c / count_c + variance_t / count_t) ** 0.5")
        arms = arms.eval("lift = mean_t - mean_c").query("se > 0")
        for rest in ("", "+ np.log(count_t) | weights=count_t", "| cluster=experiment_id"):
            yield f"lift ~ shrink(se) {rest}", arms, "gaussian"
            yield f"I(lift / mean_c) ~ shrink(se / mean_c) {rest}", arms, "gaussian"
    for family in ("poisson", "binomial"):
        for rest in ("|", '+ np.log(pop) + I(Q("dc.2") / Q("pop.2")) + C(state) | weights=pop,'):
            yield f"dc ~ shrink(pop) {rest} cost=5e-5", read("kidney_cancer"), family
        yield "dc ~ shrink(pop) | cost=5e-5, cluster=state", read("kidney_cancer"), family
    for rest in ("|", "+ np.log(Exposure) | weights=Exposure,"):
        yield f"Death ~ shrink(Exposure) {rest} cost=0.003", read("norberg"), "poisson"
    claims = read("insurance_claims")
    yield "z ~ shrink() | cost=0.3", claims.loc[claims.index.repeat(claims["count"])], "poisson"
    for rest in ("|", "+ C(year) + np.log(at_bats) + hits2 + at_bats2 |", "| cluster=player,"):
        yield f"hits ~ shrink(at_bats) {rest} cost=0.27", read("baseball"), "binomial"


def real(options):
    if not (folder := os.environ.get("ASSUREMODELS_DATA")):
        return print("\nThe real tables need ASSUREMODELS_DATA.")
    refused, models = 0, list(real_tables(Path(folder)))
    for formula, data, family in models:
        try:
            am.assure(formula, data, family)
        except am.DataError as error:
            refused += 1
            print(f"{formula}: {error}")
    print(f"\nReal tables: {refused} of {len(models)} models refused.")


def table(rng, n):
    """Estimates whose true means vary about as much as their noise."""
    se, x = rng.uniform(0.05, 0.3, n), rng.normal(size=n)
    return rng.normal(0.1 * x + rng.normal(0, 0.12, n), se), se, x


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


def power(title, kinds, options):
    print_header(title, *(f"n = {n:,}" for n in POWER_SIZES))
    for row, (name, draw) in enumerate(kinds.items()):
        rng, runs = np.random.default_rng([options.seed, row]), max(options.runs // 4, 1)
        caught = ([bool(refusal(*draw(rng, n))) for _ in range(runs)] for n in POWER_SIZES)
        print_row(name, *(f"{np.mean(found):.0%}" for found in caught))


def seconds(call):
    call()
    return min(timeit.repeat(call, number=1, repeat=5))


def time(options):
    print_header("Model", "Rows", "Build without checks, ms", "With them", "Build and fit")
    for formula in ("y ~ shrink(se) | cost=0.05", "y ~ shrink(se) + x | cost=0.05"):
        for n in (100, 10_000, 1_000_000):
            y, se, x = table(np.random.default_rng(options.seed), n)
            inputs = formula, pd.DataFrame({"y": y, "se": se, "x": x})
            with mock.patch("assuremodels.procedures.posing.check_model", lambda *given: None):
                bare = seconds(lambda inputs=inputs: am.assure(*inputs))
            built = seconds(lambda inputs=inputs: am.assure(*inputs))
            fitted = seconds(lambda inputs=inputs: am.assure(*inputs).fit())
            figures = (f"{1000 * figure:,.1f}" for figure in (bare, built, fitted))
            print_row(f"`{formula.split(' |')[0]}`", f"{n:,}", *figures)


PARTS = {
    "valid": valid,
    "real": real,
    "noise": lambda options: power("Standard errors: refused", NOISE, options),
    "columns": lambda options: power("Columns: refused", COLUMNS, options),
    "time": time,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part](given)

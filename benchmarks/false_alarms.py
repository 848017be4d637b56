"""What the checks cost a user with valid data: how often they refuse it, and the time they take.

python benchmarks/false_alarms.py [--runs 400] [--parts valid ties rows later real time]

The real tables are read from the folder that ASSUREMODELS_DATA names.
"""

import os
import timeit
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from designs import print_header, print_row
from refusals import (
    GROUP,
    group_mean,
    later_refusal,
    main,
    measured_twice,
    message_of,
    refusal,
    rows_refusal,
    sizes_of,
    table,
)
from scipy import special

import assuremodels as am
from assuremodels.families import get_family

VALID_SIZES = (2, 3, 5, 10, 20, 50, 200, 1_000, 10_000)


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


def count_refusals(title, kinds, test, options, sizes=VALID_SIZES):
    print_header(title, *(f"n = {n:,}" for n in sizes))
    refused = 0
    for row, (name, draw) in enumerate(kinds.items()):
        rngs = {n: np.random.default_rng([options.seed, row, n]) for n in sizes}
        cells = [
            sum(bool(test(*draw(rng, n))) for _ in range(options.runs)) for n, rng in rngs.items()
        ]
        refused += sum(cells)
        print_row(name, *cells)
    total = options.runs * len(sizes) * len(kinds)
    print(f"\n{refused} of {total:,} data sets, {options.runs:,} in each cell.")


def valid(options):
    count_refusals("Valid data: refusals", VALID, refusal, options)
    rng, runs = np.random.default_rng(options.seed), max(options.runs // 40, 1)
    wide = (rng.normal(size=(1_000, 1_500)) for _ in range(runs))
    refused = sum(bool(refusal(x[0], np.ones(1_500), x[1:])) for x in wide)
    print(f"1,000 columns on 1,500 rows: {refused} of {runs}.")
    refused = sum(bool(refusal(*draw(rng, 1_000_000))) for draw in VALID.values())
    print(f"A million rows: {refused} of {len(VALID)}.")


def shaped(rng, n, kind):
    """Normal estimates whose true means are far from normal, saved with some number of digits."""
    se = np.exp(rng.choice([0, 0.1, 0.5]) * rng.normal(size=n))
    size, sign = rng.choice([2, 4, 8, 30]), rng.choice([-1, 1], n)
    if kind == "clumps":
        se = se * np.where(rng.random(n) < rng.choice([0.1, 0.5]), rng.choice([30, 2e3, 1e6]), 1)
    mu = {
        "skewed": size * rng.lognormal(0, 1, n) * (rng.random(n) < rng.choice([0.1, 1])),
        "bimodal": size * sign,
        "strong": se
        * (size + rng.choice([0, 1, 5]) * rng.exponential(size=n))
        * sign ** rng.integers(2),
        "clumps": rng.normal(size=n),
    }[kind]
    digits = rng.choice([1, 2, 4, 15])
    return rng.normal(mu, se).round(digits), np.maximum(se.round(digits), 0.1)


def counted(rng, n):
    """Proportions with standard errors from the same counts, so that both tie at once."""
    t, rate = sizes_of(rng, n, rng.choice([100, 1_000])), rng.choice([0.1, 0.3, 0.5])
    p = rng.binomial(t.astype(int), rate * np.exp(rng.choice([0, 0.2]) * rng.random(n))) / t
    p = p.clip(1 / t)
    se = np.sqrt(p * (1 - p) / (t - rng.integers(2)))
    forms = [(p, se), (100 * p, 100 * se), (p - p.mean(), se), (p, np.sqrt(p / t))]
    forms += [(special.logit(p), se / (p * (1 - p))), (p, np.sqrt(rate * (1 - rate) / t))]
    return np.round(forms[rng.integers(len(forms))], rng.choice([3, 6, 15]))


def tied_counts(rng, n):
    """Counts, often of a few events, whose exposures and covariate recur as in a panel."""
    t, family = sizes_of(rng, n, rng.choice([1, 5, 100])), rng.choice(["poisson", "binomial"])
    x = rng.normal(size=n)[np.arange(n) // 5]
    mu = special.expit(rng.choice([-6, -3, 0, 3]) + rng.choice([0, 1, 3]) * x)
    return get_family(family).draw(rng, mu, t), t, [x] * rng.integers(2), family


def table_refusal(*data):
    """Only the tests for duplicates and truncation: many of these tables have few events."""
    message = refusal(*data) or ""
    return "repeats an earlier row" in message or "against that edge" in message


SHAPES = {
    "Skewed or mostly zero means": lambda rng, n: shaped(rng, n, "skewed"),
    "Two separate groups of means": lambda rng, n: shaped(rng, n, "bimodal"),
    "Strong signals, every t large": lambda rng, n: shaped(rng, n, "strong"),
    "Standard errors in two clumps": lambda rng, n: shaped(rng, n, "clumps"),
    "Counts in a panel": tied_counts,
}


def ties(options):
    count_refusals("Other valid tables: refusals", SHAPES, refusal, options)
    kinds = {"Proportions and log-odds": counted}
    count_refusals("Refused as copied or cut", kinds, table_refusal, options)


def valid_rows(rng, n, kind):
    """The outcomes of n units, and each row's unit."""
    most = rng.choice([2, 4, 6, 30, 100])
    unit = np.repeat(np.arange(n), rng.integers(rng.choice([1, most]), most + 1, n))
    latent = rng.choice([0, 0.5, 3]) * rng.normal(size=n)[unit] + rng.normal(size=len(unit))
    return {
        "binary": 1.0 * (latent > rng.choice([0, 1.5])),
        "scores": np.rint(latent * rng.choice([1, 10, 1000])).clip(-2 * rng.choice([1, 1e4])) / 0.7,
        "zeros": np.exp(latent) * (rng.random(len(unit)) < rng.choice([0.1, 0.6, 1])),
        "prices": rng.lognormal(size=n)[unit] * rng.poisson(rng.choice([0.5, 2]), len(unit)),
    }[kind], unit


ROWS = {
    "0 or 1": lambda rng, n: valid_rows(rng, n, "binary"),
    "Ratings and scores": lambda rng, n: valid_rows(rng, n, "scores"),
    "Lognormal, often zero": lambda rng, n: valid_rows(rng, n, "zeros"),
    "A count times the unit's price": lambda rng, n: valid_rows(rng, n, "prices"),
}


def proportions_twice(rng, n):
    t = sizes_of(rng, n, rng.choice([10, 100]))
    p, later = rng.binomial(t.astype(int), rng.beta(15, 35, n), (2, n)) / t
    whole = rng.choice([1, 100])
    return whole * p, whole * np.sqrt(0.21 / t), whole * later, "gaussian"


def rows_twice(rng, n):
    """Estimates from skewed or 0/1 rows, and the means of as many new rows or of far more."""
    unit = np.repeat(np.arange(n), rng.integers(3, rng.choice([6, 40]), n))
    mean, shape = rng.lognormal(0, 0.2, n)[unit], (1 + rng.choice([1, 30]), len(unit))
    spread, rate = rng.choice([1, 2]), rng.choice([0.05, 0.3])
    skewed = rng.random() < 0.5
    rows = mean * rng.lognormal(0, spread, shape) if skewed else rng.random(shape) < rate * mean
    effects = am.estimates("y ~ 1", {"y": 1.0 * rows[0], "u": unit}, "u")
    fit = am.assure("estimate ~ shrink(se)", effects).evaluate("naive")
    return fit.validate, np.bincount(unit, rows[1:].mean(axis=0)) / np.bincount(unit)


LATER = {
    "Normal": lambda rng, n: measured_twice(rng, n, "gaussian"),
    "Proportions, as normal": proportions_twice,
    "Poisson": lambda rng, n: measured_twice(rng, n, "poisson"),
    "Binomial": lambda rng, n: measured_twice(rng, n, "binomial"),
    "Counts, about two events in all": lambda rng, n: measured_twice(
        rng, n, rng.choice(["poisson", "binomial"]), rng.choice([0.5, 2, 4])
    ),
}


def later(options):
    count_refusals("Valid second measurements", LATER, later_refusal, options, VALID_SIZES[2:-1])
    kinds = {"Skewed or 0/1 rows": rows_twice}
    count_refusals("The same, for Estimates", kinds, message_of, options, VALID_SIZES[5:-1])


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
    for rest in ("", "+ age"):
        for count in ("hits", "home_runs"):
            seasons = read("batting_seasons").query("at_bats > 0")
            yield f"{count} ~ shrink(at_bats) {rest} | cost=0.1", seasons, "binomial"
    for rest in ("", "+ C(period)"):
        yield f"observed ~ shrink(expected) {rest} | cost=1", read("glasgow"), "poisson"
        formula = f"math_proficient ~ shrink(math_tested) {rest} | cost=0.5"
        yield formula, read("charters"), "binomial"


REAL_ROWS = [
    ("chem97", "score", "school"),
    ("chem97", "gcsescore", "school"),
    ("firm_audit", "callback", "firm_id"),
    ("firm_audit", "callback", "job_id"),
    ("star", "math", "unit"),
    ("star", "read", "school"),
    ("stroke_trial", "dead_14d", "unit"),
    ("stroke_trial", "systolic", "unit"),
    ("stroke_trial", "risk_6m", "unit"),
    ("batting_seasons", "hits", "unit"),
    ("charters", "math_proficient", "school"),
    ("glasgow", "observed", "unit"),
]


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
    refused = 0
    for name, outcome, unit in REAL_ROWS:
        rows = pd.read_csv(Path(folder) / f"{name}.csv")
        refused += bool(message_of(am.estimates, f"{outcome} ~ 1", rows, unit))
    print(f"Real rows: {refused} of {len(REAL_ROWS)} outcomes refused.")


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
    "ties": ties,
    "rows": lambda options: count_refusals(
        "Valid rows of n units", ROWS, rows_refusal, options, VALID_SIZES[:-1]
    ),
    "later": later,
    "real": real,
    "time": time,
}

if __name__ == "__main__":
    main(__doc__, PARTS)

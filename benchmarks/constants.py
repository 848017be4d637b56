"""What each calibrated constant buys: the results without it, and at half and double its value.

python benchmarks/constants.py [--runs 400] [--only PRIOR_ERROR HALF_WEIGHT_UNITS ...]

One constant changes at a time, and all its values see the same draws. Everything runs in this
process, since workers would not see a changed constant. Costly designs get a share of the runs.
"""

import argparse
from contextlib import nullcontext
from importlib import import_module
from unittest import mock

import numpy as np
import pandas as pd
from designs import GROUPS, Design, print_header, print_row
from intervals import best_params

# Each constant's module, then its value when absent, halved and doubled. For SE_INFLATION and
# RICHER_TRUST it is the distance from 1 that is halved and doubled. At 1, WIDE_BANDWIDTH is the
# coupled bootstrap's own bandwidth. 0 and inf would give 0/0 and inf/inf for HALF_TRUST_PVALUE and
# HALF_WEIGHT_UNITS.
CONSTANTS = {
    "PRIOR_ERROR": ("assuremodels.inference.payoffs", 0, 0.75, 3),
    "HEAVY_TAILS": ("assuremodels.inference.payoffs", 0, 0.75, 3),
    "SE_INFLATION": ("assuremodels.inference.covariance", 1, 1.075, 1.3),
    "WIDE_BANDWIDTH": ("assuremodels.procedures.stable", 1, 1.75, 7),
    "WIDE_SHARE": ("assuremodels.procedures.stable", 0, 0.15, 0.6),
    "HALF_TRUST_PVALUE": ("assuremodels.procedures.stable", 1e-300, 0.005, 0.02),
    "RICHER_TRUST": ("assuremodels.procedures.stable", 1, 0.875, 0.5),
    "PER_COVARIATE": ("assuremodels.procedures.stable", 0, 1, 4),
    "HALF_WEIGHT_UNITS": ("assuremodels.procedures.stable", 1e18, 15_000, 60_000),
    "NOISE_CAP": ("assuremodels.procedures.stable", np.inf, 0.125, 0.5),
}
OF_INTERVALS = ("PRIOR_ERROR", "HEAVY_TAILS", "SE_INFLATION")
DEFAULT = ("default", "")


def settings(names):
    return [(name, value) for name in names for value in CONSTANTS[name][1:]]


def changed(name, value):
    """A block in which the constant has this value. It fails if the constant has moved."""
    if (name, value) == DEFAULT:
        return nullcontext()
    return mock.patch.object(import_module(CONSTANTS[name][0]), name, value)


def shared(seed, *labels):
    """The designs of designs.py with these labels."""
    designs = {design.label: design for group in GROUPS.values() for design in group(seed)}
    return [designs[label] for label in labels]


def interval_cases(seed):
    """Each design, with its method and its share of the runs."""
    rng = np.random.default_rng([seed, 1])
    for design in shared(
        seed,
        "atlas, shrink, n = 1,000",
        "firms, shrink, n = 108",
        "heteroskedastic, shrink, n = 500",
        "sparse, tstat, n = 500",
        "weak, tstat, n = 500",
        "two-point, tstat, n = 500",
        "hot spots, tstat, n = 500",
    ):
        yield design, "assure", 1
    yield *shared(seed, "calibrated Atlas, shrink, n = 1,000, 2 coef."), "assure", 1 / 8
    mu = np.where(rng.random(500) < 0.3, 2.0, -2.0)
    yield Design("separate groups", mu, np.ones(500), 0), "stable", 1
    mu, se = rng.normal(0, 0.5, 80), rng.lognormal(0, 0.4, 80)
    yield Design("top 4 of 80", mu, se, 0, options={"top": 4}), "plugin", 1


def interval_run(design, method, run, names, best):
    """For each setting, one draw's errors against what was really paid, and standard errors.

    "b" is the first coefficient, against the class's best.
    """
    results = design.model(run).fit(method, seed=run, n_jobs=1)
    paid, comparator = design.payoff(results.selected), "naive" if method == "plugin" else "plugin"
    analysis = results._analysis
    own, other = analysis.welfare, analysis.comparator(comparator).welfare

    def read():
        gain, se = own.gain(other, analysis.variance)
        limits = results.conf_int().iloc[0]
        return {
            "welfare": results.welfare - paid,
            "welfare_se": np.hypot(analysis.variance.se(own.parts), own.extra_se),
            "gain": gain - paid + design.payoff(other.selected) if se else np.nan,
            "gain_se": se or np.nan,
            "b": limits.mean() - best.iloc[0] if method != "plugin" else np.nan,
            "b_se": (limits[1] - limits[0]) / (2 * 1.96),
        }

    rows = {}
    for setting in (DEFAULT, *settings(names)):
        with changed(*setting):
            rows[setting] = read()
    return rows


def interval_runs(design, method, runs, names):
    best = best_params(design)
    rows = [interval_run(design, method, run, names, best) for run in range(runs)]
    return {setting: pd.DataFrame([row[setting] for row in rows]) for setting in rows[0]}


def covered(runs, name):
    """100 or 0, for each run that printed the interval."""
    return 100.0 * (runs[name].abs() <= 1.96 * runs[f"{name}_se"] + 1e-15)[runs[name].notna()]


def print_intervals(found):
    """`found` has each design's runs under each setting."""
    print("\nCoverage, as the mean over designs and, in brackets, the least.")
    print_header("Constant", "Value", *(figures := ("welfare", "gain", "b")))
    for setting in next(iter(found.values())):
        table = pd.DataFrame(
            [[covered(v[setting], k).mean() for k in figures] for v in found.values()]
        )
        print_row(*setting, *(f"{c.mean():.1f} ({c.min():.1f})" for _, c in table.items()))
    print_header("Constant", "Value", "Largest fall in coverage", "Of", "In", "Method")
    for setting in list(next(iter(found.values())))[1:]:
        falls = {
            (name, *key): covered(runs[DEFAULT], name) - covered(runs[setting], name)
            for key, runs in found.items()
            for name in ("welfare", "gain", "b")
        }
        where, fall = max(falls.items(), key=lambda item: item[1].sum() / max(len(item[1]), 1))
        if fall.mean() > 0:
            print_row(*setting, f"{fall.mean():.1f} ± {fall.sem():.1f}", *where)


def stable_cases(seed):
    """Each design, with its share of the runs and the constants that it varies, if not all."""
    rng = np.random.default_rng([seed, 2])
    for design in shared(
        seed,
        "atlas, shrink, n = 200",
        "atlas, shrink, n = 1,000",
        "experiments, shrink, n = 331",
        "firms, shrink, n = 108",
        "heteroskedastic, shrink, n = 500",
        "sparse, tstat, n = 500",
        "weak, tstat, n = 500",
        "two-point, tstat, n = 500",
        "rates fall with exposure, shrink, n = 500",
        "hot spots, tstat, n = 500",
    ):
        yield design, 1 / 2, None
    yield *shared(seed, "calibrated Atlas, shrink, n = 1,000, 10 coef."), 1 / 10, None

    z = rng.normal(size=500)
    se, mu = np.exp(0.3 * z), 3.0 * (rng.random(500) < 0.1)
    for name, noisy in (("one very noisy unit", [100]), ("three very noisy units", [300] * 3)):
        yield (
            Design(name, mu, np.append(se[len(noisy) :], noisy), 0.5, "tstat"),
            1 / 2,
            ["NOISE_CAP"],
        )
    mu = 0.3 * z + 0.4 * (z**2 - 1) + 0.3 * rng.normal(size=500)
    yield Design("means curve with the noise", mu, se, 0.3), 1, ["RICHER_TRUST"]
    exog = np.column_stack([np.ones(500), rng.normal(size=(500, 10))])
    useless = Design("useless covariates", rng.gamma(1, 1, 500), se, 1.2, exog=exog)
    yield useless, 1 / 4, ["PER_COVARIATE"]
    x, ones = rng.normal(size=100_000), np.ones(100_000)
    yield (
        Design("sparse", 3.0 * (rng.random(len(x)) < 0.1), ones, 0.5, "tstat"),
        1 / 10,
        ["HALF_WEIGHT_UNITS"],
    )
    mu = 0.3 * x + 0.1 * x**2 + 0.5 * rng.normal(size=len(x))  # the prior's test cannot see x**2
    yield (
        Design("omitted square", mu, ones, 1, exog=np.column_stack([ones, x])),
        1 / 20,
        ["HALF_WEIGHT_UNITS"],
    )


def regrets(design, runs, names):
    """The regret of "stable" in each run, under each setting."""
    found = {}
    for setting in (DEFAULT, *settings(names)):
        with changed(*setting):
            found[setting] = design.simulate(["stable"], runs, n_jobs=1).runs["regret"]
    return found


def log_ratio(top, bottom):
    """Of two paired means, with its error. Neither counts as less than its own error."""
    means = [max(regret.mean(), regret.sem()) for regret in (top, bottom)]
    return np.log(means[0] / means[1]), (top / means[0] - bottom / means[1]).sem()


def print_regrets(found, names):
    """`found` has each design's regrets under each setting."""

    def cell(log, error):
        return f"{np.exp(log):.2f} ± {np.exp(log) * error:.2f}"

    print("\nRegret over the default's. The clearest loss is the most errors above 1.")
    print_header("Constant", "Value", "Designs", "Geometric mean", "Worst", "Clearest loss")
    for setting in settings(names):
        ratios = {k: log_ratio(v[setting], v[DEFAULT]) for k, v in found.items() if setting in v}
        logs, errors = np.transpose(list(ratios.values()))
        labels = [list(ratios)[np.argmax(score)] for score in (logs, logs / (errors + 1e-12))]
        mean = cell(logs.mean(), np.linalg.norm(errors) / len(logs))
        print_row(*setting, len(logs), mean, *(f"{cell(*ratios[k])}: {k}" for k in labels))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=4242, help="not that of the other benchmarks")
    parser.add_argument("--only", nargs="+", default=list(CONSTANTS), choices=CONSTANTS)
    options = parser.parse_args()

    def runs(share):
        return max(round(share * options.runs), 2)

    if names := [name for name in options.only if name in OF_INTERVALS]:
        found = {}
        for design, method, share in interval_cases(options.seed):
            given = runs(share), names
            found[design.label, method] = interval_runs(design, method, *given)
        print_intervals(found)
    if names := [name for name in options.only if name not in OF_INTERVALS]:
        found = {}
        for design, share, own in stable_cases(options.seed):
            if varied := [name for name in names if name in (own or names)]:
                found[design.label] = regrets(design, runs(share), varied)
        print_regrets(found, names)


if __name__ == "__main__":
    main()

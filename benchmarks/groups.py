"""Choosing within groups: bias, coverage, payoff and time, on simulated means.

python benchmarks/groups.py [--runs 200] [--tables arms zones speed]

Biases and payoffs are in points of the oracle's welfare under the same quotas.
"""

import argparse
import timeit

import numpy as np
import pandas as pd
from designs import print_header, print_row
from estimated import mean_text

import assuremodels as am

NOISES = ("independent", "control", "binomial", "binomial control", "binomial control, large")
RULES = ("fit", "plugin", "naive", "npmle")


def tests(noise, arms, run, count=600):
    """Tests with a number of arms in the range `arms`, most of which do harm."""
    rng = np.random.default_rng([2027, NOISES.index(noise), *arms, run])
    test = np.repeat(np.arange(count), rng.integers(arms[0], arms[1] + 1, count))
    lift = -0.3 + 0.3 * rng.normal(size=count)[test] + 0.8 * rng.standard_t(6, len(test))
    size = np.exp(0.3 * rng.normal(size=count))[test]
    own = 0.7 * size * np.exp(0.15 * rng.normal(size=len(test)))
    data, options = {"test": test, "mu": lift, "K": 0.0}, {}
    if "binomial" not in noise:
        common = 0.7 * size * (noise == "control")
        y = rng.normal(lift, own) + common * rng.normal(size=count)[test]
        data |= {"y": y, "se": np.hypot(own, common), "common": common}
    else:
        times = 10 if "large" in noise else 1  # as precise, with effects as much smaller
        trials = np.rint(200 * (times / own) ** 2)
        rate = np.clip(0.1 + 0.02 * lift / times, 0.01, 0.9)
        y = rng.binomial(trials.astype(int), rate)
        data |= {"y": y, "se": trials, "mu": rate, "K": 0.1}
        options = {"family": "binomial"}
    if "binomial control" in noise:
        firsts = np.unique(test, return_index=True)[1]
        controls = np.rint(400 * (times / size[firsts]) ** 2).astype(int)
        p, q = y / trials, (rng.binomial(controls, 0.1) / controls)[test]
        common = np.sqrt(q * (1 - q) / controls[test])
        data |= {"y": p - q, "se": np.hypot(np.sqrt((y + 0.5) * (1 - p)) / trials, common)}
        data, options = data | {"common": common, "mu": rate - 0.1, "K": 0.0}, {}
    formula = "y ~ shrink(se) | cost=K, at_most=1, by=test"
    return formula + ", shared=common" * ("control" in noise), pd.DataFrame(data), options


def arms(runs, noises=NOISES):
    """The NPMLE is slow, so it has every fifth run."""
    print_header("Noise", "Arms", *(f"Bias: {rule}" for rule in RULES), "Covered", "Payoffs")
    for noise in noises:
        for sizes in ((1, 1), (2, 2), (8, 8), (1, 8)):
            rows = {rule: [] for rule in RULES}
            for run in range(runs):
                formula, data, options = tests(noise, sizes, run)
                model, payoffs = am.assure(formula, data, **options), data["mu"] - data["K"]
                fits = {"fit": model.fit(n_boot=10), "plugin": model.fit("plugin", n_boot=10)}
                fits["naive"] = model.evaluate("naive")
                if run % 5 == 0:
                    fits["npmle"] = am.empirical_bayes(formula, data, "npmle", **options).fit()
                point = payoffs.groupby(data["test"]).max().clip(lower=0).sum() / 100
                for rule, fit in fits.items():
                    rows[rule].append(scored(fit, payoffs, point))
            errors, covered, paid = zip(*map(np.transpose, rows.values()), strict=True)
            cover = ", ".join(f"{100 * values.mean():.0f}" for values in covered)
            pays = ", ".join(f"{values.mean():.1f}" for values in paid)
            name = " to ".join(map(str, dict.fromkeys(sizes)))
            print_row(noise, name, *map(mean_text, errors), cover, pays)


def scored(fit, payoffs, point):
    truth, (low, high) = (payoffs * fit.selected).sum(), fit.welfare_conf_int()
    return (fit.welfare_total - truth) / point, low <= truth / len(payoffs) <= high, truth / point


def zones(runs):
    """The calibrated Atlas, with the real tracts' zones."""
    atlas = am.datasets.calibrated_atlas()
    atlas["zone"] = am.datasets.load("opportunity_atlas")["czname"].to_numpy()
    table, errors = [], []
    for run in range(runs):
        atlas["y"] = np.random.default_rng([2027, run]).normal(atlas["true_mean"], atlas["se"])
        model = am.assure("y ~ shrink(se) | top=1/3, by=zone", atlas)
        separate = [
            am.assure("y ~ shrink(se) | top=1/3", rows).fit().selected
            for _, rows in atlas.groupby("zone")
        ]
        fit = model.fit(n_boot=10)
        selections = {
            "One rule for all zones": fit.selected,
            "Ranking by the estimate": model.evaluate("naive").selected,
            "Linear shrinkage": model.fit("plugin").selected,
            "A separate fit in each zone": pd.concat(separate).sort_index(),
        }
        table.append({k: 100 * atlas["true_mean"][v].mean() for k, v in selections.items()})
        errors.append(scored(fit, atlas["true_mean"], 1.0)[1])
    table = pd.DataFrame(table)
    print_header("Rule", "True mean rank of the selected", "Less the first row's")
    for name, means in table.items():
        gaps = means - table.iloc[:, 0]
        print_row(name, f"{means.mean():.3f}", f"{gaps.mean():+.3f} ({gaps.sem():.3f})")
    print(f"\nThe first row's interval covered in {np.mean(errors):.0%} of runs.")


def speed(runs):
    """Building and fitting, as a multiple of the time with one quota for all units."""
    fits = [("shrink(se)", "assure"), ("shrink(se) + x", "assure"), ("close(se)", "assure")]
    fits += [("shrink(se) + x", "plugin")]
    print_header("Groups", "Units in each", *(f"`{term}`, {method}" for term, method in fits))
    for count, size in ((20, 500), (200, 5), (2_000, 20), (100_000, 2)):
        rng, n = np.random.default_rng(count), count * size
        x, se = rng.normal(size=n), rng.lognormal(0, 0.4, n)
        y = rng.normal(0.4 * x + 0.3 * np.log(se), np.hypot(1, se))
        data = pd.DataFrame({"y": y, "se": se, "x": x, "g": rng.permutation(n) % count})
        ratios = []
        for term, method in fits:
            ours, single = (
                min(timeit.repeat(lambda: am.assure(f, data).fit(method), number=1, repeat=3))  # noqa: B023
                for f in (f"y ~ {term} | top=0.5, by=g", f"y ~ {term} | top=0.5")
            )
            ratios.append(f"{ours / single:.2f} ({1e3 * ours:,.0f} ms)")
        print_row(f"{count:,}", size, *ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--tables", nargs="+", default=["arms", "zones", "speed"])
    given = parser.parse_args()
    for table in given.tables:
        {"arms": arms, "zones": zones, "speed": speed}[table](given.runs)

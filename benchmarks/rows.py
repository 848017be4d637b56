"""Bias and coverage of welfare from rows: simulated ones, and random splits of real ones.

python benchmarks/rows.py [--runs 40] [--tables simulated real]

The real rows are chem97.csv and firm_audit.csv, in the folder that ASSUREMODELS_DATA names.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from designs import print_header, print_row
from estimated import mean_text, scored
from scipy import special

import assuremodels as am

KINDS = ("normal", "t(3)", "lognormal", "binary", "ratings")
CUTS = np.array([-1.4, -0.8, -0.1, 0.7])
SHOCK = 0.25


def outcomes(kind, rng, index, spread, shock):
    """Rows at a latent index, and their mean at any index once it gets a normal shock."""
    z, width = index + rng.standard_normal(len(index)), np.hypot(1, shock)
    if kind == "normal":
        return index + spread * (z - index), lambda t: t
    if kind == "t(3)":
        return index + 0.7 * rng.standard_t(3, len(index)), lambda t: t
    if kind == "lognormal":
        return np.exp(z), lambda t: np.exp(t + width**2 / 2)
    if kind == "binary":
        return 1.0 * (z > 0.5), lambda t: special.ndtr((t - 0.5) / width)
    return (z[:, None] > CUTS).sum(1), lambda t: special.ndtr((t[:, None] - CUTS) / width).sum(1)


def draw(kind, size, classes, run, n=3_000):
    """Estimates of units with `size` to twice as many rows, or 40, in one to four classes."""
    rng = np.random.default_rng([2027, KINDS.index(kind), size, classes, run])
    rows = rng.integers(size, min(2 * size, 40) + 1, n)
    unit, x = np.repeat(np.arange(n), rows), rng.normal(size=n)
    level, spread = 0.2 * x + 0.35 * rng.normal(size=n), np.exp(0.4 * rng.normal(size=n))
    room = rng.integers(0, rng.integers(1, 5, n)[unit])
    index = level[unit] + classes * SHOCK * rng.normal(size=(n, 4))[unit, room]
    y, mean = outcomes(kind, rng, index, spread[unit], classes * SHOCK)
    data = {"y": y, "unit": unit, "room": room}
    effects = am.estimates("y ~ 1", data, "unit", "room" if classes else None)
    truth = pd.DataFrame({"x": x, "mu": mean(level), "K": mean(np.array([0.15]))[0]})
    return effects.join(truth), truth


def simulated(runs):
    rules = "naive", "assure", "stable + x", "plugin + x, top tenth"
    print_header("Rows", "A unit", "Shocks", *(f"Bias: {rule}" for rule in rules), "Covered")
    for kind in KINDS:
        for size, classes in ((3, False), (20, False), (3, True), (20, True)):
            table = []
            for run in range(runs):
                effects, truth = draw(kind, size, classes, run)
                plain, richer, quota = (
                    am.assure(f"estimate ~ shrink(se) {rest}", effects)
                    for rest in ("| cost=K", "+ x | cost=K", "+ x | cost=K, top=0.1")
                )
                fits = [plain.evaluate("naive"), plain.fit(n_boot=10)]
                fits += [richer.fit("stable", n_boot=4), quota.fit("plugin", n_boot=4)]
                table.append([scored(fit, truth) for fit in fits])
            errors, covered, _ = np.transpose(table)
            sizes, shocks = f"{size} to {2 * size}", "yes" if classes else "no"
            print_row(kind, sizes, shocks, *map(mean_text, errors), f"{covered.mean():.0%}")


def real_rows():
    folder = Path(os.environ["ASSUREMODELS_DATA"])
    schools, audit = (pd.read_csv(folder / f"{name}.csv") for name in ("chem97", "firm_audit"))
    yield "Schools' scores", schools["school"], schools["score"]
    yield "Firms' callbacks", audit["firm_id"], audit["callback"]
    jobs = audit.groupby(["firm_id", "job_id", "white"])["callback"].mean().unstack().dropna()
    yield "Firms' gaps, by job", jobs.index.get_level_values(0), (jobs[1] - jobs[0])


def real(runs):
    print_header("Data", "Rows a unit", "Mean z", "Covered", "Payoff over a pooled variance's")
    for name, unit, y in real_rows():
        data = pd.DataFrame({"unit": np.asarray(unit), "y": np.asarray(y)})
        costs = data.groupby("unit")["y"].mean().quantile([0.25, 0.5, 0.75])
        for size in (3, 5, 10):
            large, table = data[data.groupby("unit")["y"].transform("size") >= size + 2], []
            for run in range(runs):
                rows = large.sample(frac=1, random_state=run)
                first = rows.groupby("unit").cumcount() < size
                effects = am.estimates("y ~ 1", rows[first], "unit")
                later = rows[~first].groupby("unit")["y"].agg(["mean", "sem"])
                pooled = effects.frame.assign(se=np.sqrt((effects.frame["se_own"] ** 2).mean()))
                for cost in costs:
                    formula = f"estimate ~ shrink(se) | cost={cost}"
                    fit = am.assure(formula, effects).fit(n_boot=20)
                    other = am.assure(formula, pooled, check_noise=False).fit()
                    payoffs = later["mean"] - cost
                    ours, theirs = ((payoffs * f.selected).mean() for f in (fit, other))
                    unseen = np.linalg.norm(later["sem"] * fit.selected) / len(later)
                    z = (fit.welfare - ours) / (np.hypot(fit.welfare_se, unseen) or 1.0)
                    table.append((z, 100 * (ours - theirs) / payoffs.clip(lower=0).mean()))
            z, gain = np.transpose(table)
            print_row(
                name, size, f"{z.mean():+.2f}", f"{np.mean(abs(z) < 1.96):.0%}", mean_text(gain)
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--tables", nargs="+", default=["simulated", "real"])
    given = parser.parse_args()
    for table in given.tables:
        {"simulated": simulated, "real": real}[table](given.runs)

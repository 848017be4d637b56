"""Bias, coverage and payoff with `df=`, on simulated estimates with estimated standard errors.

python benchmarks/estimated.py [--runs 60]

Biases are in points of the oracle's welfare. Each run draws its own means.
"""

import argparse

import numpy as np
import pandas as pd
from designs import print_header, print_row

import assuremodels as am

DEGREES = (2, 4, 10, 30, "2 to 30")
WORLDS = {  # the means, the true standard errors and the cost, from a normal z
    "equal": lambda rng, z: (0.8 * rng.normal(size=len(z)), 1 + 0 * z, 0.3),
    "unequal": lambda rng, z: (rng.standard_t(6, len(z)), np.exp(0.6 * z), 0.6),
    "related": lambda rng, z: (0.3 * z + 0.8 * rng.normal(size=len(z)), np.exp(0.4 * z), 0.2),
    "skewed": lambda rng, z: (rng.gamma(2, 0.7, len(z)), np.where(z > 0.5, 1.8, 0.7), 1.8),
}
FIXED = ("naive", "p<0.05", "K + 0.5 * se**2", "K + 0.4 * np.log(se)")
FITS = {
    "assure": lambda f, d, **k: am.assure(f"y ~ shrink(se) | {f}", d, **k).fit(n_boot=20),
    "stable": lambda f, d, **k: am.assure(f"y ~ shrink(se) | {f}", d, **k).fit("stable", n_boot=20),
    "plugin": lambda f, d, **k: am.assure(f"y ~ shrink(se) | {f}", d, **k).fit("plugin", n_boot=20),
    "npmle": lambda f, d, **k: am.empirical_bayes(f"y ~ shrink(se) | {f}", d, "npmle", **k).fit(),
    "top tenth, + log(se)": lambda f, d, **k: am.assure(
        f"y ~ shrink(se) + np.log(se) | {f}, top=0.1", d, **k
    ).fit(n_boot=10),
}


def draw(world, df, n, run):
    rng = np.random.default_rng([2027, list(WORLDS).index(world), DEGREES.index(df), n, run])
    mu, sigma, cost = WORLDS[world](rng, rng.normal(size=n))
    df = rng.integers(2, 31, n) if isinstance(df, str) else np.full(n, df)
    se = sigma * np.sqrt(rng.chisquare(df) / df)
    return pd.DataFrame({"y": rng.normal(mu, sigma), "se": se, "df": df, "K": cost, "mu": mu})


def paid(results, data):
    """What the selection pays, in points of the oracle's welfare, and the size of a point."""
    payoffs = data["mu"] - data["K"]
    point = payoffs.clip(lower=0).mean() / 100
    return (payoffs * results.selected).mean() / point, point


def scored(results, data):
    """The error of the reported welfare, whether its interval covers, and the payoff."""
    (truth, point), (low, high) = paid(results, data), results.welfare_conf_int()
    return results.welfare / point - truth, low <= truth * point <= high, truth


def mean_text(values):
    return f"{np.mean(values):+.1f} ({np.std(values) / np.sqrt(len(values)):.1f})"


def fixed_rules(runs):
    print_header("df", "Bias, least", "Bias, most", "MC error", "Covered", "Bias without `df=`")
    for df in DEGREES:
        table = np.empty((len(WORLDS), len(FIXED), 2, 3, runs))
        for w, world in enumerate(WORLDS):
            for run in range(runs):
                data = draw(world, df, 10_000, run)
                for k, option in enumerate((", df=df", "")):
                    model = am.assure(f"y ~ shrink(se) | cost=K{option}", data, check_noise=not k)
                    table[w, :, k, :, run] = [scored(model.evaluate(r), data) for r in FIXED]
        bias, without = table[:, :, :, 0].mean(axis=-1).transpose(2, 0, 1)
        error = table[:, :, 0, 0].std(axis=-1).max() / np.sqrt(runs)
        figures = f"{bias.min():+.1f}", f"{bias.max():+.1f}", f"{error:.1f}"
        covered = f"{table[:, :, 0, 1].mean():.1%}"
        print_row(df, *figures, covered, f"{without.min():+.0f} to {without.max():+.0f}")


def fitted_rules(runs):
    print_header("Fit", "Units", "df", "Bias", "Covered", "Payoff over the same without `df=`")
    for name, fit in FITS.items():
        for n, count in ((500, runs), (10_000, runs // 5)):
            for df in DEGREES[::2]:
                rows = []
                for run in range(count):
                    for world in WORLDS:
                        data = draw(world, df, n, run)
                        without = paid(fit("cost=K", data, check_noise=False), data)[0]
                        rows.append((*scored(fit("cost=K, df=df", data), data), without))
                error, covered, payoff, without = np.transpose(rows)
                figures = mean_text(error), f"{covered.mean():.0%}", mean_text(payoff - without)
                print_row(name, f"{n:,}", df, *figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=50)
    runs = parser.parse_args().runs
    fixed_rules(runs)
    fitted_rules(runs)

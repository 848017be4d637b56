"""auto(se) on awkward data: skewed and discrete rows, means at the cost, and few shared controls.

python benchmarks/awkward.py [--tables rows at_cost controls] [--runs 40]
"""

import numpy as np
import pandas as pd
from designs import print_header, print_row, print_tables
from row_worlds import KINDS, RowWorld, tally

import assuremodels as am
from assuremodels.inference.mistakes import mistakes_interval

SEED, SIZES = 2027, ((3, 6), (10, 59), (100, 200))
HEADS = ["Over the plug-in", "Covered", "`mistakes` less the truth", "`fdr=0.1`"]


def cells(runs):
    """The `HEADS`. Payoff is in points of the oracle's, with its Monte Carlo error."""
    table = pd.DataFrame(runs)
    lead = 100 * (table["auto"] - table["plugin"]) / table["oracle"].mean()
    error = table["error"].sum() / max(table["chosen"].sum(), 1)
    covered, false = 100 * table["covered"].mean(), table["false"].mean()
    return (
        f"{lead.mean():+.1f} ({lead.sem():.1f})",
        f"{covered:.0f}",
        f"{error:+.2f}",
        f"{false:.2f}",
    )


def rows(runs):
    """500 units. Half of the runs select above at the weak signal, and half below at the strong."""
    print_header("Rows", "Effect", "A unit", *HEADS)
    for name, (kind, *signals) in KINDS.items():
        for slope in (False, True):
            for size in SIZES:
                worlds = [
                    RowWorld(name, kind, signal, size, slope, below=bool(k))
                    for k, signal in enumerate(signals)
                ]
                found = [w.tally(SEED + run) for w in worlds for run in range(runs // 2)]
                print_row(name, ("mean", "slope")[slope], "{} to {}".format(*size), *cells(found))


def at_cost(runs):
    """The other means are this far from the cost, in median standard errors."""
    slabs = {
        "exponential, mean 3": lambda rng, n: rng.exponential(3, n),
        "normal, s.d. 2.5": lambda rng, n: rng.normal(0, 2.5, n),
    }
    print_header("The others", "Units", "At the cost", *HEADS)
    for share in (0.5, 0.8, 0.95):
        for name, slab in slabs.items():
            for n in (150, 2000):
                found = []
                for rng in (np.random.default_rng([SEED, n, run]) for run in range(runs)):
                    mu, se = slab(rng, n) * (rng.random(n) > share), rng.lognormal(0, 0.5, n)
                    found.append(tally({"estimate": rng.normal(mu, se), "se": se}, mu, 0.0))
                print_row(name, f"{n:,}", f"{share:.0%}", *cells(found))
        for name in ("lognormal", "0/1 at 5%"):
            kind, _, signal = KINDS[name]
            world = RowWorld(name, kind, 1.5 * signal, SIZES[2], True, at_cost=share, bar=0.0)
            found = [world.tally(SEED + run) for run in range(runs)]
            print_row(f"slopes of rows, {name}", 500, f"{share:.0%}", *cells(found))


def controls(runs):
    """Each test's arms share one control, which is half of their noise's variance."""
    print_header("Tests", "Arms", "S.d. of tests' effects", "Covered", "`mistakes` covered")
    for tests, arms, apart in ((2, 50, 0), (3, 30, 0), (3, 30, 0.5), (10, 10, 0), (10, 10, 1)):
        found, test = [], np.repeat(np.arange(tests), arms)
        for rng in (np.random.default_rng([SEED, run]) for run in range(5 * runs)):
            mu = rng.normal(0, 0.5, len(test)) + apart * rng.normal(size=tests)[test]
            y = rng.normal(mu) + rng.normal(size=tests)[test]
            data = {"y": y, "se": 2**0.5 + 0 * y, "test": test, "control": 1 + 0 * y}
            formula = "y ~ auto(se) | cost=0.2, at_most=3, by=test, shared=control"
            fit = am.assure(formula, data, check_noise=False).fit()
            table, (lo, hi) = fit.posterior(0.1), mistakes_interval(fit._analysis, 0.05)
            wrong = np.sum(fit.selected & (mu <= 0.2)) / max(fit.n_selected, 1)
            found.append(
                [np.mean((table["lower"] < mu) & (mu < table["upper"])), lo <= wrong <= hi]
            )
        print_row(tests, arms, apart, *(f"{100 * share:.0f}" for share in np.mean(found, axis=0)))


if __name__ == "__main__":
    print_tables(__doc__, rows, at_cost, controls)

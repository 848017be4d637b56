"""Each unit's posterior, the share of mistakes and fdr=, against means that are known.

python benchmarks/posterior.py [--tables worlds noise speed] [--runs 40]
"""

import time
import timeit
import tracemalloc

import numpy as np
import pandas as pd
from designs import print_header, print_row, print_tables
from scipy import stats
from worlds import WORLDS

import assuremodels as am
from assuremodels.inference.mistakes import mistakes_interval

SEED, ALPHA, FDR = 2027, 0.1, 0.1


def benjamini_hochberg(sample):
    y, scale, cost = sample.y, sample.scale, sample.world.cost
    pvalues = {
        "gaussian": lambda: stats.norm.sf(y, cost, scale),
        "poisson": lambda: stats.poisson.sf(y - 1, cost * scale),
        "binomial": lambda: stats.binom.sf(y - 1, scale, cost),
    }[sample.world.family]()
    return stats.false_discovery_control(pvalues) <= FDR


def tally(fit, mu, cost, group=0):
    """Totals for one sample, of which the tables take ratios."""
    table, robust, chosen = fit.posterior(ALPHA), fit.posterior(ALPHA, True), fit.selected
    rank = pd.Series(mu).groupby(group + 0 * mu).rank(ascending=False, method="first")
    inside = (table["lower"] <= mu) & (mu <= table["upper"])
    ranked = rank.between(table["rank_lower"], table["rank_upper"])
    wrong, (lo, hi) = np.sum(chosen & (mu <= cost)), mistakes_interval(fit._analysis, 0.05)
    return {
        "units": len(mu),
        "chosen": chosen.sum(),
        "inside": inside.sum(),
        "inside, chosen": inside[chosen].sum(),
        "ranked": ranked.sum(),
        "ranked, chosen": ranked[chosen].sum(),
        "length": table.eval("upper - lower").sum(),
        "robust length": robust.eval("upper - lower").sum(),
        "robust": robust.eval("lower <= @mu <= upper").sum(),
        "error": fit.mistakes * chosen.sum() - wrong,
        "within": lo <= wrong / max(chosen.sum(), 1) <= hi,
        "runs": 1,
    }


HEADS = ["Covered", "Selected", "Ranks", "Selected", "Robust", "Length", "Mistakes", "Its interval"]


def cells(total):
    pairs = [
        (f"{k}{part}", of)
        for k in ("inside", "ranked")
        for part, of in (("", "units"), (", chosen", "chosen"))
    ]
    shares = [f"{100 * total[a] / total[b]:.0f}" for a, b in (*pairs, ("robust", "units"))]
    length, error = total["length"] / total["robust length"], total["error"] / total["chosen"]
    return *shares, f"{length:.2f}", f"{error:+.3f}", f"{100 * total['within'] / total['runs']:.0f}"


def worlds(runs):
    for n, count in ((150, runs), (2_000, runs // 4)):
        print_header(f"World, {n:,} units", *HEADS, "`fdr=0.1`", "Paying", "By BH")
        for world in (world for world in WORLDS if not world.wild):
            rows = []
            for sample in (world.draw(n, SEED + run) for run in range(count)):
                pays, safe = sample.mu > world.cost, sample.model(fdr=FDR).fit().selected
                counts = np.sum(safe & ~pays) / max(safe.sum(), 1), np.sum(safe & pays)
                extra = dict(zip(("false", "true"), counts, strict=True))
                extra["rival"] = np.sum(benjamini_hochberg(sample) & pays)
                rows.append(tally(sample.model().fit(), sample.mu, world.cost) | extra)
            total = pd.DataFrame(rows).sum()
            false, true, rival = total[["false", "true", "rival"]] / count
            print_row(world.name, *cells(total), f"{false:.3f}", f"{true:.1f}", f"{rival:.1f}")


def noisy(kind, rng, n=600):
    """Results, the true means and the groups, where the noise is not known and independent."""
    mu, sigma, test = rng.normal(size=n), rng.lognormal(0, 0.4, n), np.arange(n) // 4
    if kind == "0/1 outcomes":
        mu, unit = rng.beta(4, 5, n), np.repeat(np.arange(n), rng.integers(4, 60, n))
        rows = am.estimates("y ~ 1", {"unit": unit, "y": rng.binomial(1, mu[unit])}, "unit")
        return am.assure("estimate ~ auto(se) | cost=0.5", rows), mu, 0
    if kind.endswith("rows"):
        count = int(kind.split()[0])
        unit = np.repeat(np.arange(n), count)
        rows = {"unit": unit, "y": rng.normal(mu[unit], count**0.5 * sigma[unit])}
        return (
            am.assure("estimate ~ auto(se) | cost=0.5", am.estimates("y ~ 1", rows, "unit")),
            mu,
            0,
        )
    data = {"y": rng.normal(mu, sigma), "se": sigma, "test": test, "common": 1.0}
    if kind.startswith("df"):
        data["se"] = sigma * np.sqrt(rng.chisquare(df := int(kind[3:]), n) / df)
        return am.assure(f"y ~ auto(se) | cost=0.5, {kind}", data), mu, 0
    data |= {"y": data["y"] + rng.normal(size=n)[test], "se": np.hypot(sigma, 1)}
    if kind == "cluster=":
        return am.assure("y ~ auto(se) | cost=0.5, cluster=test", data), mu, 0
    return am.assure("y ~ auto(se) | cost=0.5, at_most=1, by=test, shared=common", data), mu, test


def noise(runs):
    print_header("Noise", *HEADS)
    for kind in (
        "df=2",
        "df=5",
        "3 rows",
        "10 rows",
        "100 rows",
        "0/1 outcomes",
        "shared=",
        "cluster=",
    ):
        cases = (noisy(kind, np.random.default_rng([SEED, run])) for run in range(runs))
        rows = [tally(model.fit(), mu, 0.5, group) for model, mu, group in cases]
        print_row(kind, *cells(pd.DataFrame(rows).sum()))


def speed(runs):
    """Seconds. `posterior()` is timed on results of auto, so that its prior is at hand."""
    print_header("Family", "Units", "`fit()`", "`posterior()`", "Its peak MB", "Robust")
    for world in (
        next(w for w in WORLDS if w.name == name) for name in ("skewed", "rates", "batting")
    ):
        for n in (595, 1_000_000):
            small = world.draw(min(n, 10_000), SEED)
            sample = small._replace(
                **{
                    k: np.resize(v, (n, *v.shape[1:]))
                    for k, v in small._asdict().items()
                    if k != "world"
                }
            )
            times = []
            for _ in range(3 if n < 10_000 else 1):
                start = time.perf_counter()
                fit = sample.model().fit()
                times.append(time.perf_counter() - start)
            calls = fit.posterior, lambda fit=fit: fit.posterior(robust=True)
            ours, robust = (min(timeit.repeat(call, number=1, repeat=len(times))) for call in calls)
            tracemalloc.start()
            fit.posterior()
            peak = tracemalloc.get_traced_memory()[1] >> 20
            tracemalloc.stop()
            print_row(
                world.family, f"{n:,}", f"{min(times):.3f}", f"{ours:.3f}", peak, f"{robust:.3f}"
            )


if __name__ == "__main__":
    print_tables(__doc__, worlds, noise, speed)

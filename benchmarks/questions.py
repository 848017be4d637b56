"""`sensitivity()` where the noise really is understated, and what `welfare` says of new units.

python benchmarks/questions.py [--tables noise next_year] [--runs 40]

Each cell has five times that many runs, and half as many where the noise of 3,000 units is wrong.
"""

import numpy as np
import pandas as pd
from designs import print_header, print_row, print_tables
from joblib import Parallel, delayed

import assuremodels as am

SEED, POPULATION = 2027, 100_000
FITS = {
    "assure": ("shrink", ""),
    "assure, 6 covariates": ("shrink", ""),
    "plugin": ("shrink", ""),
    "auto": ("auto", ""),
    "assure, top tenth": ("shrink", ", top=0.1"),
}
COUNTS = ("poisson", "binomial", "binomial, few trials")
FAMILIES = {"gaussian": FITS} | {family: ["assure"] for family in COUNTS}


def draw(rng, family, n, factor=1.0):
    """Units whose noise is `factor` times what the model is told, and the cost."""
    x, z = rng.normal(size=(2, n))
    signal = 0.4 * x + 0.3 * z + 0.7 * rng.standard_t(6, n)
    if family == "gaussian":
        scale, mu, cost = np.exp(0.4 * z), signal, 0.4
        y = rng.normal(mu, factor * scale)
    else:
        scale, mu, cost = (
            np.ceil(60 * np.exp(0.6 * z)),
            0.6 / (1 + np.exp(0.7 - 0.35 * signal)),
            0.22,
        )
        if family == "binomial, few trials":
            scale = 4 + np.ceil(scale / 20)
        extra = max(factor**2 - 1, 1e-9)
        if family == "poisson":
            y = rng.poisson(rng.gamma(mu * scale / extra, extra))
        else:
            strength = (scale - 1) / extra - 1
            y = rng.binomial(scale.astype(int), rng.beta(strength * mu, strength * (1 - mu)))
    idle = {f"v{k}": rng.normal(size=n) for k in range(5)}
    return pd.DataFrame({"y": y, "s": scale, "x": x, "mu": mu} | idle), cost


def fitted(name, family, data, cost):
    term, limit = FITS[name]
    covariates = " + x + v0 + v1 + v2 + v3 + v4" * ("covariate" in name)
    formula = f"y ~ {term}(s){covariates} | cost={cost}{limit}"
    return am.assure(formula, data, family.partition(",")[0]).fit(name.partition(",")[0])


def understated(name, family, n, factor, run):
    data, cost = draw(np.random.default_rng([SEED, n, run]), family, n, factor)
    fit = fitted(name, family, data, cost)
    paid, (welfare, se) = (
        np.mean((data["mu"] - cost) * fit.selected),
        fit.sensitivity(factor).iloc[0],
    )
    oracle = np.mean((data["mu"] - cost).clip(0)) / 100
    return (fit.welfare - paid) / oracle, (welfare - paid) / oracle, abs(welfare - paid) < 1.96 * se


def noise(runs):
    print_header("Family", "Fit", "Units", "Factor", "Bias of `welfare`", "Of its row", "Covered")
    for family, names in FAMILIES.items():
        for name in names:
            for n, factor in ((300, 1.25), (300, 1.5), (3000, 1.25)):
                count = 5 * runs // (1 + (n > 300))
                jobs = (delayed(understated)(name, family, n, factor, k) for k in range(count))
                plain, row, covered = pd.DataFrame(Parallel(-1)(jobs)).T.to_numpy(dtype=float)
                bias = f"{row.mean():+.1f} ({row.std() / count**0.5:.1f})"
                figures = f"{plain.mean():+.1f}", bias, f"{covered.mean():.0%}"
                print_row(family, name, f"{n:,}", factor, *figures)


def ahead(name, family, n, run):
    rng = np.random.default_rng([SEED, n, run])
    (data, cost), new = draw(rng, family, n), draw(rng, family, POPULATION)[0]
    fit = fitted(name, family, data, cost)
    payoffs = ((new["mu"] - cost) * fit.predict(new)).to_numpy()
    own = np.mean((data["mu"] - cost) * fit.selected)
    (lo, hi), (lower, upper) = fit.welfare_conf_int(), fit.welfare_conf_int(new_units=True)
    population, batch = (abs(each.mean() - (lower + upper) / 2) for each in (payoffs, payoffs[:n]))
    these = lo <= own <= hi, lo <= payoffs.mean() <= hi
    return *these, population <= (upper - lower) / 2, batch <= 1.4 * (upper - lower) / 2


def next_year(runs):
    default, new = (
        ("Default: these units", "the population"),
        ("New units: the population", "a batch"),
    )
    print_header("Family", "Fit", "Units", *default, *new)
    for family, names in FAMILIES.items():
        for name in names:
            for n in (300, 3000):
                jobs = (delayed(ahead)(name, family, n, k) for k in range(5 * runs))
                covered = np.mean(Parallel(-1)(jobs), axis=0)
                print_row(family, name, f"{n:,}", *(f"{share:.0%}" for share in covered))


if __name__ == "__main__":
    print_tables(__doc__, noise, next_year)

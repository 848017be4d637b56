"""`welfare` where the prior is wrong, on real data, and for choices that were made by hand.

python benchmarks/welfare.py [--tables misfit trials twice significant choices] [--runs 40]

Errors are against what each selection really paid. Biases are in points of the oracle's welfare,
and in standard errors. The real data are in the folder that ASSUREMODELS_DATA names.
"""

import os
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from designs import print_header, print_row, print_tables
from joblib import Parallel, delayed

import assuremodels as am

SEED = 2028
# The means, given each unit's log standard error `s`. No prior of `auto`'s form fits them.
MISFITS = {
    "shape changes with se": lambda r, s: np.where(
        s < 0, 3.0 * (r.random(len(s)) < 0.1), 1.2 - r.gamma(2, 0.6, len(s))
    ),
    "nine points": lambda r, s: r.integers(-4, 5, len(s)) * 0.8,
    "fast wave in se": lambda r, s: np.sin(40 * s) * (s > -0.3) + r.normal(0, 0.4, len(s)),
    "skew flips with se": lambda r, s: np.sign(s) * (r.exponential(1, len(s)) - 1),
}
FITS = {
    "assure": ("shrink", "assure", {}),
    "auto": ("auto", "assure", {}),
    "plugin, top tenth": ("shrink", "plugin", {"top": 0.1}),
}
SIZES = {50: 2, 300: 1, 1_000: 1, 10_000: 1 / 4, 100_000: 1 / 10, 1_000_000: 1 / 20}  # of the runs


def each(job, *arguments, runs):
    """What a job returns in so many runs."""
    return np.array(
        Parallel(-1)(delayed(job)(*arguments, run) for run in range(max(round(runs), 1)))
    )


def errors(results, payoffs):
    """The error and the standard error of welfare, and then of the gain over `p<0.05`."""
    row, frame = results.compare().loc["p<0.05"], results.to_frame("p<0.05")
    paid, other = (np.mean(payoffs * frame[k]) for k in ("selected", "selected_p<0.05"))
    return results.welfare - paid, results.welfare_se, row["gain"] - paid + other, row["gain_se"]


def covered(error, se):
    return f"{np.mean(np.abs(error[se > 0]) <= 1.96 * se[se > 0]):.0%}"


def bias(error, se):
    """With its Monte Carlo error, and then in standard errors."""
    spread = np.sqrt(np.mean(se**2))
    return f"{error.mean():+.1f} ({spread / len(se) ** 0.5:.1f})", f"{error.mean() / spread:+.2f}"


def misfit_run(world, fit, n, run):
    """Sets of ten runs share their means."""
    rng, (rule, method, limit) = np.random.default_rng([SEED, n, run // 10]), FITS[fit]
    se = np.exp(s := rng.normal(0, 0.4, n))
    mu = MISFITS[world](rng, s)
    y = np.random.default_rng([SEED, n, run, zlib.crc32(f"{world}{fit}".encode())]).normal(mu, se)
    results = am.Assure(y, se, rule=rule, cost=0.5, check_noise=False, **limit).fit(method)
    return np.divide(errors(results, mu - 0.5), np.mean((mu - 0.5).clip(0)) / 100)


def misfit(runs):
    print_header("Means", "Units", "Runs", "Bias", "In s.e.", "Welfare covered", "Gain covered")
    for n, share in SIZES.items():
        found = {
            world: np.vstack([each(misfit_run, world, fit, n, runs=runs * share) for fit in FITS])
            for world in MISFITS
        }
        found = (found if n <= 10_000 else {}) | {"all four": np.vstack(list(found.values()))}
        for world, table in found.items():
            own, gain = table.T[:2], table.T[2:]
            print_row(world, f"{n:,}", len(table), *bias(*own), covered(*own), covered(*gain))


RATES = {
    "Beta(4, 16)": lambda r, n: r.beta(4, 16, n),
    "0.1 or 0.6": lambda r, n: np.where(r.random(n) < 0.2, 0.6, 0.1),
    "uniform to 0.5": lambda r, n: r.uniform(0, 0.5, n),
}


def trials_run(rates, count, run):
    rng = np.random.default_rng([SEED, count, run])
    mu, size = RATES[rates](rng, 30_000), np.full(30_000, count)
    model = am.Assure(rng.binomial(size, mu), size, cost=0.22, family="binomial")
    results = model.evaluate("naive")
    return np.divide(errors(results, mu - 0.22), np.mean((mu - 0.22).clip(0)) / 100)


def trials(runs):
    print_header("Rates", "Trials", "Bias", "In s.e.", "Covered")
    for rates in RATES:
        for count in (1, 2, 3, 5, 20):
            own = each(trials_run, rates, count, runs=runs / 2).T[:2]
            print_row(rates, count, *bias(*own), covered(*own))


# The file, the outcome, the unit, what a half keeps whole, and the treatment if there is one.
HALVED = {
    "Schools": ("chem97", "score", "school", None, None),
    "Firms' callbacks": ("firm_audit", "callback", "firm_id", "job_id", None),
    "Firms' gaps": ("firm_audit", "callback", "firm_id", "job_id", "white"),
    "Classes, mathematics": ("star", "math", "unit", None, None),
    "Classes, reading": ("star", "read", "unit", None, None),
}


def halves(name, run):
    """A model's formula, data and family; each unit's second estimate; and that one's variance."""
    folder, rng = Path(os.environ["ASSUREMODELS_DATA"]), np.random.default_rng([SEED, run])
    if name == "Batting":
        players = pd.read_csv(folder / "baseball.csv")
        players = players[players["year"] == (years := players["year"].unique())[run % len(years)]]
        if run // len(years) % 2:  # the second half-season chooses
            swap = {"hits": "hits2", "at_bats": "at_bats2"}
            players = players.rename(columns=swap | {v: k for k, v in swap.items()})
        players = players.query("at_bats > 0 and at_bats2 > 0")
        later = players["hits2"] / players["at_bats2"]
        variance = later * (1 - later) / (players["at_bats2"] - 1).clip(1)
        return "hits ~ {}(at_bats)", players, "binomial", later, variance
    file, outcome, unit, block, effect = HALVED[name]
    rows = pd.read_csv(folder / f"{file}.csv").dropna(subset=outcome)
    pieces = pd.Series(rows[block] if block else rows.index, rows.index, name="piece")
    owners = rows.groupby(pieces)[unit].first()
    order = owners.sample(frac=1, random_state=rng)
    first = (order.groupby(order).cumcount() % 2 == 0)[pieces].to_numpy()
    kept = rows[unit].map(owners.value_counts()).to_numpy() >= 8
    one, two = (
        am.estimates(f"{outcome} ~ 1", rows[kept & half], unit, block, effect)
        for half in (first, ~first)
    )
    later = two.frame.reindex(one.frame.index)
    return "estimate ~ {}(se)", one, "gaussian", later["estimate"], later["se"] ** 2


def twice_run(name, run):
    """z-scores of welfare against the second measurement, by several rules at three costs."""
    formula, data, family, later, variance = halves(name, run)
    plain, scores = (
        am.empirical_bayes(formula.format("shrink") + " | top=1", data, None, family),
        [],
    )
    means = plain.fit().posterior_mean
    for cost in means.mean() + later.std() * np.array([-0.2, 0.1, 0.4]):
        for term, method in (("shrink", "assure"), ("shrink", "plugin"), ("auto", "assure")):
            results = am.assure(f"{formula.format(term)} | cost={cost}", data, family).fit(method)
            chosen = results.selected
            gap = results.welfare - ((later - cost) * chosen).mean()
            se = np.sqrt(results.welfare_se**2 + (variance * chosen).sum() / len(chosen) ** 2)
            scores.append(gap / se if chosen.any() else np.nan)
    return scores


def twice(runs):
    print_header("Data", "Fits", "Mean z", "Standard deviation")
    for name in ("Batting", *HALVED):
        scores = each(twice_run, name, runs=22 if name == "Batting" else runs)
        scores = scores[np.isfinite(scores)]
        print_row(name, len(scores), f"{scores.mean():+.2f}", f"{scores.std():.2f}")


def significant_run(world, term, run):
    rng = np.random.default_rng([SEED, run])
    data, cost = am.datasets.calibrated_atlas(run), 0.361
    data = data.sample(1_000, random_state=rng) if "1,000" in world else data
    if "plug-in" in world:
        data["true_mean"] = rng.normal(0.35, 0.03, len(data))
    data["y"] = rng.normal(data["true_mean"], data["se"])
    results = am.assure(f"y ~ {term}(se) | cost={cost}", data).fit()
    row, frame = results.compare().loc["plugin"], results.to_frame("plugin")
    paid = (data["true_mean"] - cost) * (1.0 * frame["selected"] - frame["selected_plugin"])
    return 100 * paid.mean() / (data["true_mean"] - cost).clip(0).mean(), row["gain_lower"] > 0


def significant(runs):
    print_header("Means", "Rule", "True gain over the plug-in", "Significantly positive")
    for world in ("Atlas", "1,000 of the Atlas", "the plug-in's own"):
        for term in ("shrink", "auto"):
            gain, share = each(significant_run, world, term, runs=runs).mean(axis=0)
            print_row(world, term, f"{gain:+.1f}", f"{share:.0%}")


CHOICES = (
    "the best of five formulas",
    "its own figure",
    "a list of the highest estimates",
    "a list from a covariate, if it ignored them",
    "evaluate, thresholds fitted with 12 covariates",
    "among, five sets of fitted thresholds",
    "evaluate, honest thresholds from a covariate",
)


def choices_run(n, run):
    """For each of `CHOICES`, the reported welfare, its standard error and the truth."""
    rng = np.random.default_rng([SEED, n, run])
    data = pd.DataFrame(rng.normal(size=(n, 13)), columns=["z", *(f"x{k}" for k in range(12))])
    mu, se = 0.4 * data["z"] + rng.normal(0, 0.4, n), rng.lognormal(0, 0.3, n)
    data = data.assign(y=rng.normal(mu, se), se=se)
    terms = [" + ".join(f"x{j}" for j in range(k, 12, 2 + k % 3)) for k in range(5)]
    formulas = [f"y ~ shrink(se) + {each} | cost=0.3" for each in terms]
    plain = am.assure("y ~ shrink(se) | cost=0.3", data)
    best, results = am.best_of(formulas, data), plain.fit("plugin")
    for k, formula in enumerate(formulas):
        data[f"d{k}"] = am.assure(formula, data).fit().thresholds
    wide = am.assure(f"y ~ shrink(se) + {' + '.join(data.columns[1:13])} | cost=0.3", data)
    fits = [best, best.model.fit(), plain.evaluate(wide.fit().thresholds)]
    fits += [am.assure("y ~ among(se, d0, d1, d2, d3, d4) | cost=0.3", data).fit()]
    fits += [plain.evaluate("0.3 + (1.9 - 2.5 * z) * se**2")]
    rows = [(fit.welfare, fit.welfare_se, fit.selected) for fit in fits]
    lists = data["y"] > data["y"].quantile(0.8), data["z"] > 1
    rows[2:2] = [(*results.score(chosen).iloc[k], chosen) for k, chosen in enumerate(lists)]
    rows = [(value, se, np.mean((mu - 0.3) * chosen)) for value, se, chosen in rows]
    return np.divide(rows, (mu - 0.3).clip(0).mean() / 100)


def choices(runs):
    print_header("Selection", "Units", "Reported", "Paid", "Covered")
    for n in (200, 2_000):
        table = each(choices_run, n, runs=runs).transpose(1, 2, 0)
        for name, (value, se, paid) in zip(CHOICES, table, strict=True):
            figures = f"{value.mean():.0f}", f"{paid.mean():.0f}", covered(value - paid, se)
            print_row(name, f"{n:,}", *figures)


if __name__ == "__main__":
    print_tables(__doc__, misfit, trials, twice, significant, choices)

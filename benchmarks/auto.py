"""auto(se) beside every other method: payoff, coverage and time.

python benchmarks/auto.py [--tables regret check figure12 real top coverage speed] [--runs 40]

The tables figure12, real and speed read the folder that ASSUREMODELS_DATA names.
"""

import os
import time
import timeit
import tracemalloc
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from constraints import designs
from designs import print_header, print_row, print_tables
from worlds import WORLDS, World, flat

import assuremodels as am
from assuremodels.procedures import MethodSpec

BY_CLASS = {
    "shrink": ["assure", "stable", "cb", "plugin", "sure", "naive", "p<0.05"],
    "close": ["assure", "stable", "plugin", "sure"],
    "tstat": ["assure", "stable"],
    "cutoff": ["assure", "stable"],
    "ensemble": ["assure", "stable"],
}
BY_CLASS["shrink"] += ["npmle", "close-gauss", "close-npmle", "robbins"]
SEED = 2027


def selections(model_of):
    """What auto selects, and each other method where it applies."""
    found = {"auto": model_of("auto").fit().selected.to_numpy()}
    for rule, names in BY_CLASS.items():
        for name in names:
            try:
                problem = model_of(rule)._problem
                method = MethodSpec.named(name, problem.family)
                found[f"{name}, {rule}"] = method.build(problem).fit().selected
            except ValueError:  # it does not suit the family, or has too many coefficients
                continue
    return found


def regrets(world, n, runs):
    """Each method's, in percent of the Bayes rule's welfare."""
    samples = [world.draw(n, SEED + run) for run in range(runs)]
    paid = pd.DataFrame({k: s.payoff(v) for k, v in selections(s.model).items()} for s in samples)
    return 100 * (1 - paid.sum(skipna=False).dropna() / sum(sample.best for sample in samples))


def regret(runs):
    print_header("World", *["auto", "Best rival", "Its regret"] * 2)
    tables = {150: {}, 2_000: {}}
    for world in WORLDS:
        cells = []
        for n, table in tables.items():
            table[world.name] = found = regrets(world, n, runs if n == 150 else runs // 4)
            own, others = found["auto"], found.drop("auto")
            mark = "**" * bool(own > 1.25 * others.min() + 2)
            cells += [f"{mark}{own:.1f}{mark}", others.idxmin(), f"{others.min():.1f}"]
        print_row(world.name, *cells)
    cells = []
    for table in tables.values():
        means = np.exp(np.log(pd.DataFrame(table).dropna().clip(lower=0.01)).mean(axis=1))
        others = means.drop("auto")
        cells += [f"{means['auto']:.2f}", others.idxmin(), f"{others.min():.2f}"]
    print_row("Geometric mean", *cells)


def check(runs):
    """Worlds that no prior of auto's form can fit: the shape differs between two sets of units."""
    print_header("Shapes", "Units", "Regret of the prior alone", "Of auto", "Runs with a move")
    for shapes, cost in ((("sparse", "left skew"), 0.5), (("two peaks", "t3"), 0.3)):
        halves = [
            World(shape, shape, flat(0), flat(1), 0.15, cost, scale=scale)
            for shape, scale in zip(shapes, (0.6, 1.1), strict=True)
        ]
        for n in (2_000, 20_000, 100_000):
            table = []
            for run in range(max(runs // 10, 1)):
                parts = [half.draw(n // 2, SEED + run) for half in halves]
                columns = zip(*(part[1:] for part in parts), strict=True)
                sample = type(parts[0])(halves[0], *map(np.concatenate, columns))
                fit = sample.model().fit()
                paid = map(sample.payoff, (fit.posterior_mean > cost, fit.selected))
                table.append([sample.best, *paid, fit._selection.policy.moves.any()])
            best, *paid, moved = np.mean(table, axis=0)
            lost = (f"{100 * (1 - value / best):.2f}" for value in paid)
            print_row(" and ".join(shapes), f"{n:,}", *lost, f"{moved:.0%}")


def figure12(runs):
    atlas = am.datasets.calibrated_atlas()
    print_header("Noise", "Covariate", "auto, % of the oracle's welfare")
    for x in ("predictor", "noise"):
        for noise in ("normal", "t"):
            methods = {"auto": {"rule": "auto", "exog": np.column_stack([atlas[x] ** 0, atlas[x]])}}
            found = am.simulate(
                atlas["true_mean"], atlas["se"], 0.361, methods, noise=noise, runs=runs, n_jobs=-1
            )
            print_row(noise, x, f"{found.table['pct_oracle'].iloc[0]:.1f}")


def measured_twice(splits):
    """A name, and for each split a formula, its data, the family and the later measurement."""
    folder = Path(os.environ["ASSUREMODELS_DATA"])
    players, pupils = (pd.read_csv(folder / f"{name}.csv") for name in ("baseball", "chem97"))
    counties = am.datasets.load("kidney_cancer")
    later = players["hits2"] / players["at_bats2"]
    yield "Baseball", [("hits ~ {}(at_bats)", players, "binomial", later)]
    both = []
    for (y, size), (other, theirs) in permutations([("dc", "pop"), ("dc.2", "pop.2")]):
        rise = (
            counties[other].sum()
            / counties[theirs].sum()
            / counties[y].sum()
            * counties[size].sum()
        )
        later = counties[other] / counties[theirs] / rise  # without the nationwide change
        both.append((f"Q('{y}') ~ {{}}(Q('{size}'))", counties, "poisson", later))
    yield "Kidney cancer", both
    pupils = pupils[pupils.groupby("school")["score"].transform("size") >= 4]
    halves = []
    for split in range(splits):
        rows = pupils.sample(frac=1, random_state=split)
        own = rows.groupby("school").cumcount() % 2 == 0
        later = rows[~own].groupby("school")["score"].mean()
        effects = am.estimates("score ~ 1", rows[own], "school")
        halves.append(("estimate ~ {}(se)", effects, "gaussian", later))
    yield "Schools", halves


def real(runs):
    """The cost is a quantile of the plug-in's posterior means. Errors are paired, by unit."""
    print_header("Data", "Cost's quantile", "auto", "Best rival", "Its payoff", "z of the gap")
    for name, splits in measured_twice(max(runs // 10, 1)):
        for share in (0.2, 0.5, 0.8):
            tables = []
            for formula, data, family, later in splits:
                plain = am.assure(formula.format("shrink") + " | top=1", data, family)
                cost = plain.fit("plugin").posterior_mean.quantile(share)

                def model(rule, given=(f"{formula} | cost={cost}", data, family)):
                    return am.assure(given[0].format(rule), *given[1:])

                tables.append(pd.DataFrame(selections(model)).mul(later.to_numpy() - cost, axis=0))
            paid = sum(tables) / len(tables)
            best = paid.drop(columns="auto").mean().idxmax()
            gap, means = paid["auto"] - paid[best], paid.mean()
            figures = f"{means['auto']:.3g}", best, f"{means[best]:.3g}"
            print_row(name, share, *figures, f"{gap.mean() / gap.sem():+.1f}")


def top(runs):
    """The selected units' true mean, less naive ranking's, in standard deviations of the means."""
    shares = (0.01, 0.05, 0.2, 0.5)
    print_header("Design", *shares)
    for design, _ in designs(SEED):
        cells = []
        for share in shares:
            table = design.simulate(["auto", "naive"], runs, top=share).runs
            table["lift"] = table["welfare"] * len(design.mu) / table["n_selected"]
            lift = table.pivot(index="run", columns="method", values="lift") / design.mu.std()
            lead = lift["auto"] - lift["naive"]
            cells.append(f"{lead.mean():+.3f} ({lead.sem():.3f})")
        print_row(f"{design.name}, {len(design.mu):,} units", *cells)


def covered(sample, **options):
    """Whether welfare's interval covers, its error in standard errors, and the gains' coverage."""
    fit = sample.model(**options).fit(n_jobs=1)
    payoffs, rivals = sample.mu - sample.world.cost, ["plugin", "naive", "p<0.05"]
    frame, table, (lo, hi) = fit.to_frame(*rivals), fit.compare(), fit.welfare_conf_int()
    paid = np.mean(payoffs * frame["selected"])
    gains = np.array([paid - np.mean(payoffs * frame[f"selected_{name}"]) for name in rivals])
    lower, upper = table.loc[rivals, ["gain_lower", "gain_upper"]].to_numpy().T
    error = (fit.welfare - paid) / (fit.welfare_se or np.inf)
    return lo <= paid <= hi, error, *((lower <= gains + 1e-12) & (gains - 1e-12 <= upper))


def coverage(runs):
    gains = (f"Gain over {name}" for name in ("plug-in", "naive", "p<0.05"))
    print_header("Units", "Limit", "Welfare", "Mean z", *gains, "Worst world, all four")
    tame = [world for world in WORLDS if not world.wild]
    for n, limit, count in (
        (150, {}, runs // 2),
        (150, {"top": 0.1}, runs // 4),
        (2_000, {}, runs // 8),
    ):
        table = np.array(
            [[covered(w.draw(n, SEED + run), **limit) for run in range(count)] for w in tame]
        )
        welfare, error, *others = table.mean(axis=(0, 1))
        each = np.delete(table, 1, axis=2).mean(axis=(1, 2))
        cells = f"{welfare:.1%}", f"{error:+.2f}", *(f"{value:.1%}" for value in others)
        worst = f"{each.min():.0%} ({tame[each.argmin()].name})"
        print_row(f"{n:,}", "`top=0.1`" if limit else "none", *cells, worst)


def speed(runs):
    """Seconds: the least of three, from the formula on."""
    atlas = am.datasets.load("atlas").rename(columns=lambda name: name.removeprefix("kfr_black_"))
    formula = "pooled_p25 ~ {}(pooled_p25_se) | cost=0.361"
    models = {
        "auto": partial(am.assure, formula.format("auto"), atlas),
        "CLOSE-NPMLE": partial(am.empirical_bayes, formula.format("close"), atlas, "npmle"),
    }
    for n in (150, 2_000, 100_000, 1_000_000):
        tracts = am.datasets.simulated_tracts(n, SEED)
        formula = "estimate ~ auto(se) + predictor + region | cost=0.361"
        models[f"auto, {n:,} simulated tracts"] = partial(am.assure, formula, tracts)
    print_header("Model", "`fit()`", "`fit().summary()`", "Peak MB of a fit")
    for name, model in models.items():
        fit = min(timeit.repeat(lambda model=model: model().fit(), number=1, repeat=3))
        whole = []
        while sum(whole) < 10 and len(whole) < 3:
            start = time.perf_counter()
            model().fit().summary()
            whole.append(time.perf_counter() - start)
        tracemalloc.start()
        model().fit()
        print_row(name, f"{fit:.3f}", f"{min(whole):.2f}", tracemalloc.get_traced_memory()[1] >> 20)
        tracemalloc.stop()


if __name__ == "__main__":
    print_tables(__doc__, regret, check, figure12, real, top, coverage, speed)

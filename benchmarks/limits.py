"""Several limits together: the gap to the optimum, bias, coverage and time, on simulated means.

python benchmarks/limits.py [--runs 40] [--tables optimum welfare speed]

Biases and payoffs are in points of the oracle's gain over the lottery, under the same limits.
"""

import argparse
import time

import numpy as np
import pandas as pd
from designs import print_header, print_row
from estimated import mean_text
from scipy import optimize

import assuremodels as am

WORLDS = ("normal", "skewed", "mostly zero", "counts")
# Amounts are shares of the units' number. Zones have 25 units, schools 5, and prices average 2.5.
LIMITS = {
    "One quota, for reference": "top={tenth}",
    "One per school, for reference": "at_most=1, by=school",
    "A floor": "at_least={half}",
    "Floors and a quota": "at_least=2, by=zone, top=total({tenth})",
    "Floors and ceilings": "at_least=1, at_most=2, by=school",
    "One per school, within a budget": "at_most=1, by=school, budget=total({fifth}), spend=price",
    "Floors within a budget": "at_least=2, by=zone, budget=total({third}), spend=price",
    "A quota within a tight budget": "top={tenth}, budget={sixth}, spend=price",
    "Floors and budgets by school": "at_least=1, budget=5, spend=price, by=school",
    "Floors and `fdr=`": "at_least=1, by=zone, fdr=0.2",
}


def world(name, n, run):
    """A table of units, and its family."""
    rng = np.random.default_rng([30, WORLDS.index(name), n, run])
    row, se = np.arange(n), rng.lognormal(-0.3, 0.4, n)
    data = pd.DataFrame({"zone": row // 25, "school": row // 5, "price": rng.uniform(1, 4, n)})
    local = rng.normal(0, 0.5, n)[data.zone]
    if name == "counts":
        mu, se = np.exp(rng.normal(local, 0.6)), np.ceil(2 / se**2)
        return data.assign(mu=mu, se=se, y=rng.poisson(mu * se), K=1.4), "poisson"
    mu = {
        "normal": rng.normal(local + 0.5 * np.log(se), 1),
        "skewed": rng.exponential(1, n) - 0.7 + local,
        "mostly zero": (rng.random(n) < 0.25 + 0.2 * np.tanh(local)) * rng.normal(2.5, 1, n),
    }[name]
    return data.assign(mu=mu, se=se, y=rng.normal(mu, se), K=0.4), "gaussian"


def options(text, n):
    return text.format(tenth=n // 10, sixth=n / 6, fifth=n // 5, third=n // 3, half=n // 2)


def welfare(runs, names=LIMITS):
    methods = {"auto": ("auto", "assure"), "shrink": ("shrink", "assure")}
    methods |= {"plug-in": ("shrink", "plugin")}
    headings = (f"{what}: {k}" for what in ("Bias", "Covered", "Pays") for k in methods)
    print_header("Limits", "Units", *headings)
    for name in names:
        for n in (100, 1000):
            rows = {label: [] for label in methods}
            for kind, run in ((kind, run) for kind in WORLDS for run in range(runs)):
                data, family = world(kind, n, run)
                limits, payoffs = options(LIMITS[name], n), (data.mu - data.K).to_numpy()
                for label, (term, method) in methods.items():
                    try:
                        formula = f"y ~ {term}(se) | cost=K, {limits}"
                        fit = am.assure(formula, data, family, check_noise=False).fit(method)
                    except am.DataError:  # floors that fdr= cannot bear
                        continue
                    constraint, (lo, hi) = fit._problem.constraint, fit.welfare_conf_int()
                    best = payoffs @ constraint.allocate(payoffs, None).selected / n
                    paid, chance = payoffs @ fit.selected / n, np.mean(payoffs * constraint.chance)
                    rows[label].append(
                        (fit.welfare - paid, lo <= paid <= hi, paid - chance, best - chance)
                    )
            tables = [np.array(found) for found in rows.values()]
            print_row(
                name,
                f"{n:,}",
                *(mean_text(100 * t[:, 0] / t[:, 3].mean()) for t in tables),
                *(f"{t[:, 1].mean():.0%}" for t in tables),
                *(f"{100 * t[:, 2].mean() / t[:, 3].mean():.0f}" for t in tables),
            )


def optimum(runs):
    """Against `scipy.optimize.milp`, on 50 units. A gap is a share of the largest payoff."""
    print_header("Limits", "Cases", "Optimal", "Mean gap", "Largest gap")
    for name in list(LIMITS)[2:-1]:
        gaps = []
        for kind, run in ((kind, run) for kind in WORLDS[:3] for run in range(5 * runs)):
            data, formula = (
                world(kind, 50, run)[0],
                f"y ~ shrink(se) | cost=K, {options(LIMITS[name], 50)}",
            )
            fit, values = (
                am.assure(formula, data, check_noise=False).evaluate("naive"),
                data.y - data.K,
            )
            rows = [
                optimize.LinearConstraint(
                    np.eye(len(k.sizes))[k.group].T * k.uses(k.units), k.least, k.most
                )
                for k in fit._problem.constraint.limits
            ]
            exact = {"integrality": 1, "bounds": (0, 1), "options": {"mip_rel_gap": 0}}
            best = -optimize.milp(-values.to_numpy(), constraints=rows, **exact).fun
            gaps.append((best - values @ fit.selected) / values.abs().max())
        optimal = np.mean(np.less(gaps, 1e-9))
        print_row(
            name, len(gaps), f"{optimal:.0%}", f"{abs(np.mean(gaps)):.3f}", f"{max(gaps):.3f}"
        )


def seconds(call, repeat=3):
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def speed(runs):
    """An allocation beside `np.argsort` of the estimates, and whole calls."""
    print_header(
        "Limits", "Units", "Allocation / sort", "Plug-in fit", "`shrink` fit", "`auto` summary"
    )
    for name in [*list(LIMITS)[:2], "Floors and a quota", "One per school, within a budget"]:
        for n in (1000, 1_000_000):
            data = world("normal", n, 0)[0].sample(frac=1, random_state=0)
            limits, y = options(LIMITS[name], n), data.y.to_numpy()

            def model(term, limits=limits, data=data):
                return am.assure(f"y ~ {term}(se) | cost=K, {limits}", data)

            constraint, repeat = model("shrink")._problem.constraint, 3 if n < 10**5 else 1
            allocation = seconds(lambda: constraint.allocate(y, None))  # noqa: B023
            calls = (
                lambda: model("shrink").fit("plugin"),
                lambda: model("shrink").fit(),
                lambda: model("auto").fit().summary(),
            )
            times = (f"{seconds(call, repeat):.3g} s" for call in calls)
            print_row(name, f"{n:,}", f"{allocation / seconds(y.argsort):.1f}", *times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--tables", nargs="+", default=["optimum", "welfare", "speed"])
    given = parser.parse_args()
    for table in given.tables:
        {"optimum": optimum, "welfare": welfare, "speed": speed}[table](given.runs)

"""Time every public call, with its peak memory, on simulated data of each size.

python benchmarks/calls.py [--sizes 100 10000 100000 1000000] [--only TEXT]

Each cell runs in a forked process, after a small run of the same call has compiled and imported
what it needs. It gives the seconds and, in brackets, the megabytes that the call adds to the
process. It needs Linux.
"""

import argparse
import ctypes
import io
import multiprocessing
import re
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from designs import print_header, print_row
from scipy import special

import assuremodels as am

COLUMNS = {"gaussian": ("y", "se", 0.3), "poisson": ("k", "t", 0.15), "binomial": ("k", "t", 0.15)}
PRIORS = {"gaussian": "normal", "poisson": "gamma", "binomial": "beta"}
POWER = am.Rule(lambda b, se, cost, x: cost + b[0] * se ** b[1], [(-5, 5), (0, 3)])


def make_data(n, width):
    rng = np.random.default_rng([8, n])
    data = pd.DataFrame({f"x{j}": rng.normal(size=n) for j in range(1, width)}, index=range(n))
    se, t = rng.gamma(4, 0.25, n) + 0.1, np.ceil(rng.lognormal(3.5, 0.8, n))
    mu = 0.7 * rng.laplace(size=n) + 0.3 * data.sum(axis=1).to_numpy() / np.sqrt(width)
    k = rng.binomial(t.astype(int), special.expit(0.4 * mu - 2))
    return data.assign(y=rng.normal(mu, se), se=se, t=t, k=k, group=np.arange(n) // 4)


class Case:
    """A family and a number of parameters, on some data."""

    def __init__(self, family, width, data):
        self.family, self.data = family, data
        self.y, self.scale, self.cost = COLUMNS[family]
        self.covariates = [f"x{j}" for j in range(1, width)]

    def formula(self, term="shrink", options=""):
        term = term if "(" in term else f"{term}({self.scale})"
        return f"{self.y} ~ {' + '.join([term, *self.covariates])} | cost={self.cost}{options}"

    def model(self, term="shrink", options="", **more):
        return am.assure(self.formula(term, options), self.data, self.family, **more)

    def arrays(self):
        exog = np.column_stack([np.ones(len(self.data)), self.data[self.covariates]])
        y, scale = self.data[self.y].to_numpy(), self.data[self.scale].to_numpy()
        return partial(am.Assure, y, scale, exog, cost=self.cost, family=self.family)

    def bayes(self, term, prior):
        return am.empirical_bayes(self.formula(term), self.data, prior, self.family).fit

    def inferred(self):
        """Results whose default inference is done. Few refits keep this preparation short."""
        results = self.model().fit(n_boot=2)
        results.compare()
        return results

    def rival(self, name):
        """What one more row of a comparison costs."""
        return partial(
            lambda analysis: analysis.comparator(name).welfare, self.model().fit()._analysis
        )

    def plot(self, name):
        draw = getattr(self.inferred(), f"plot_{name}")
        return lambda: draw().savefig(io.BytesIO())

    def validated(self):
        rates = self.data[self.y] / (1 if self.family == "gaussian" else self.data[self.scale])
        later = rates * np.random.default_rng(0).uniform(0.3, 1, len(rates)) ** 0.8
        return partial(self.inferred().validate, later.sample(frac=1, random_state=0))

    def saved(self, path):
        self.model().fit().save(path)
        return partial(am.load, path)


def calls(case, path):
    """Each call's name, and a function that prepares it without being timed."""
    gaussian, width = case.family == "gaussian", len(case.covariates) + 1
    yield "model from a formula", lambda: case.model
    yield "model from arrays", case.arrays
    yield "fit()", lambda: case.model().fit
    for method in ("stable", "plugin", "cb", "sure")[: 4 if gaussian else 2]:
        yield f'fit("{method}")', lambda m=method: partial(case.model().fit, m)
    for term in ("cutoff", "tstat", "close", "ensemble")[: 4 if gaussian else 2]:
        yield f"{term}(): model and fit", lambda t=term: lambda: case.model(t).fit()
    for limit in ("top=0.1", "at_most=0.1", f"budget={2 * len(case.data)}, spend=t"):
        yield f"fit, {limit.split('=')[0]}=", lambda o=limit: case.model(options=f", {o}").fit
    yield "summary()", lambda: case.model().fit().summary
    for term in ("shrink", "close")[: 1 + gaussian]:
        for prior in (PRIORS[case.family], "npmle"):
            yield f"empirical_bayes, {term}, {prior}", partial(case.bayes, term, prior)
    yield "welfare_curve()", lambda: case.model().fit().welfare_curve
    costs = case.cost * np.linspace(0.5, 1.5, 40)
    yield "cost_path, 40 costs", lambda: partial(case.model().fit().cost_path, costs)
    yield "predict", lambda: partial(case.model().fit().predict, case.data)
    yield "save", lambda: partial(case.model().fit().save, path)
    yield "load", partial(case.saved, path)
    if width > 1:
        return
    among = f"among({case.scale}, 0, 0.2 * {case.scale}, 2, convex=True)"
    yield "among(): fit", lambda: case.model(among).fit
    yield "evaluate", lambda: partial(case.model().evaluate, f"0.2 * {case.scale}")
    yield "to_frame()", lambda: case.inferred().to_frame
    yield "sensitivity()", lambda: case.inferred().sensitivity
    yield "validate, matched by label", case.validated
    yield "implied_cost", lambda: case.model().fit().implied_cost
    for name in ("npmle", "stable", "close-gauss", "close-npmle", "sure", "cb")[
        : 6 if gaussian else 2
    ]:
        yield f'compare("{name}"), added', partial(case.rival, name)
    if gaussian:
        yield "am.Rule: fit", lambda: case.model("rule", rule=POWER).fit
        yield "summary(), cluster=", lambda: case.model(options=", cluster=group").fit().summary
        yield "am.npmle", lambda: partial(am.npmle, case.data["y"], case.data["se"])
        yield (
            "simulate, 10 runs",
            lambda: partial(am.simulate, case.data["y"], case.data["se"], runs=10),
        )
        for name in ("welfare", "decisions", "comparison", "cost_path"):
            yield f"plot_{name}", partial(case.plot, name)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(prepare, pipe):
    call = prepare()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    call()
    seconds, memory = time.perf_counter() - start, megabytes("VmHWM") - before
    if seconds < 0.05:  # the first call in a forked process also pays for copying its pages
        call, start = prepare(), time.perf_counter()
        call()
        seconds = time.perf_counter() - start
    pipe.send((seconds, memory))


def in_a_fork(prepare):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=measure, args=(prepare, theirs))
    process.start()
    theirs.close()
    figures = ours.recv()
    process.join()
    return figures


def table(family, width, options, path):
    cases = [Case(family, width, make_data(n, width)) for n in (200, *options.sizes)]
    for warm, *cells in zip(*(calls(case, path) for case in cases), strict=True):
        if options.only not in warm[0]:
            continue
        warm[1]()()
        figures = [in_a_fork(prepare) for _, prepare in cells]
        print_row(f"`{warm[0]}`", width, *(f"{s:.3g} ({memory:.0f})" for s, memory in figures))
        yield [seconds for seconds, _ in figures]


def print_growth(rows, sizes):
    growth = np.array([row[-1] / row[-2] for row in rows if row[-2] >= 0.1])
    print(f"\n{len(growth)} calls take 0.1 s or more at {sizes[-2]:,} units.", end=" ")
    print(f"At {sizes[-1]:,} they take a median of {np.median(growth):.1f} times as long,", end=" ")
    print(f"and {np.sum(growth > 1.3 * sizes[-1] / sizes[-2])} grow over 1.3 times as fast as n.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000, 1_000_000])
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 3, 20], help="of x")
    parser.add_argument("--families", nargs="+", default=list(COLUMNS), choices=COLUMNS)
    parser.add_argument("--only", default="", help="time the calls whose names hold this text")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for family in options.families:
            print_header(family.capitalize(), "Parameters", *(f"n = {n:,}" for n in options.sizes))
            for width in options.widths:
                rows += table(family, width, options, Path(folder) / "results.pickle")
    if len(options.sizes) > 1:
        print_growth(rows, options.sizes)


if __name__ == "__main__":
    main()

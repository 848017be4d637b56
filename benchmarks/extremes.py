"""Time the largest problems, with the whole process's peak memory, and the refusals past a limit.

python benchmarks/extremes.py

Each case runs in a new process, on simulated data. Refusals run under a 1 GB cap on the process's
data. It needs Linux.
"""

import multiprocessing
import resource
import time
from functools import partial

import numpy as np
import pandas as pd
from calls import Case, make_data, megabytes
from designs import print_header, print_row

import assuremodels as am


def three_parameters(n):
    data = make_data(n, 3)[["y", "se", "x1", "x2"]]
    return lambda: Case("gaussian", 3, data).model().fit()


def mixing_distribution(n):
    data = make_data(n, 1)
    return partial(am.npmle, data["y"], data["se"])


def counts(typical, n):
    rng = np.random.default_rng(n)
    t = typical * rng.lognormal(size=n)
    y = rng.poisson(t * rng.normal(1, 0.2 / np.sqrt(typical), n).clip(0))
    return lambda: am.Assure(y, t, cost=1, family="poisson").fit()


def refusal(formula):
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    data = pd.DataFrame({"y": np.linspace(0, 1, 100_000), "se": 1.0, "id": range(100_000)})

    def refused():
        try:
            am.assure(formula, data)
        except (am.DataError, am.FormulaError):
            return
        raise AssertionError("not refused")

    return refused


def measure(prepare, sizes):
    """The figures at the last size. One before it compiles and imports what the call needs."""
    for size in sizes:
        call, start = prepare(size), time.perf_counter()
        call()
    return f"{time.perf_counter() - start:.2g}", f"{megabytes('VmHWM') / 1024:.2f}"


def cases():
    yield "Three parameters, 10,000,000 units", three_parameters, [200, 10**7]
    yield "`am.npmle`, 1,000,000 units", mixing_distribution, [200, 10**6]
    for n in (10**5, 10**6):
        for typical in (5, 5 * 10**6):
            name = f"Poisson, {n:,} counts near {typical:,}"
            yield name, partial(counts, typical), [200, n]
    yield "Refusing `C(id)` with 100,000 levels", refusal, ["y ~ shrink(se) + C(id)"]
    yield "Refusing a formula of a megabyte", refusal, ["y ~ shrink(se)" + " + id" * 200_000]


if __name__ == "__main__":
    print_header("Model and fit", "Seconds", "Peak GB")
    for name, prepare, sizes in cases():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(name, *pool.apply(measure, (prepare, sizes)))

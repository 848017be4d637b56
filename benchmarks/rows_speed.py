"""Time and peak memory of `estimates` beside pyfixest's feols with fixef(), and fits' times.

python benchmarks/rows_speed.py [rows [units]]
python benchmarks/rows_speed.py logit [rows [units]]

Each call on the rows runs in a process of its own, after a
small warm-up. The peak includes the data.

`logit` times the risk adjustment of simulated deaths beside pyfixest's feglm and, if Rscript is on
the path, R's fixest and lme4. A peer that is not installed is skipped.
"""

import importlib.util
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from designs import print_header, print_row

import assuremodels as am

CONTROLS = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(CONTROLS)
FITS = [(" | cost=0.4", method) for method in ("assure", "stable", "plugin")]
FITS += [(" + x | cost=0.4", "assure")]


def draw(rows, units):
    rng = np.random.default_rng(0)
    unit = rng.integers(units, size=rows)
    data = {name: rng.standard_normal(rows) for name in CONTROLS}
    y = sum(data.values()) + rng.standard_normal(units)[unit] + rng.standard_normal(rows)
    return pd.DataFrame(
        data | {"y": y, "unit": unit, "block": rng.integers(4, size=rows)}, copy=False
    )


def pyfixest(data):
    import pyfixest

    return pyfixest.feols(FORMULA + " | unit", data).fixef()


CALLS = {
    "estimates": lambda data: am.estimates(FORMULA, data, "unit"),
    "estimates, block=": lambda data: am.estimates(FORMULA, data, "unit", "block"),
    "estimates, effect=": lambda data: am.estimates(FORMULA, data, "unit", effect="x0"),
    "pyfixest": pyfixest,
}


def measure(name, rows, units):
    CALLS[name](draw(5_000, 50))
    data, start = draw(rows, units), time.perf_counter()
    CALLS[name](data)
    elapsed = time.perf_counter() - start
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def seconds(formula, data, method):
    def fit():
        return am.assure(formula, data).fit(method)

    return min(timeit.repeat(fit, number=1, repeat=5))


def fits():
    """Building and fitting, as a multiple of the time with known standard errors."""
    print_header("Fit", "Units", "Known, ms", "`df=2`", "`df=` 2 to 30", "From 8 rows a unit")
    for n in (300, 10_000, 200_000):
        rng = np.random.default_rng(n)
        x, sigma, df = rng.normal(size=n), rng.lognormal(0, 0.3, n), rng.integers(2, 31, n)
        rows = rng.normal(0.4 * x + rng.normal(size=n), sigma * 8**0.5, (8, n))
        effects = am.estimates("y ~ 1", {"y": rows.ravel(), "g": np.arange(8 * n) % n}, "g")
        effects = effects.join({"g": np.arange(n), "x": x})
        known, two, mixed = (
            effects.frame.assign(se=sigma * np.sqrt(rng.chisquare(d, n) / d), df=d)
            for d in (1e12, 2, df)
        )
        for rest, method in FITS:
            formula = f"estimate ~ shrink(se){rest}"
            base = seconds(formula, known, method)
            others = [seconds(formula + ", df=df", data, method) for data in (two, mixed)]
            others.append(seconds(formula, effects, method))
            figures = (f"{other / base:.1f}" for other in others)
            name = f"{method}, `shrink(se){rest.replace(' | cost=0.4', '')}`"
            print_row(name, f"{n:,}", f"{1e3 * base:.0f}", *figures)


RISKS = [f"x{j}" for j in range(20)]
LOGIT = "y ~ " + " + ".join(RISKS)
PATIENCE = 300  # seconds, after which an R program is stopped
R_CALLS = {
    "fixest": f"fixest::fixef(fixest::feglm({LOGIT} | unit, d, binomial, notes = FALSE))",
    "lme4": f"lme4::ranef(lme4::glmer({LOGIT} + (1 | unit), d, binomial, nAGQ = 0))",
}
R_SCRIPT = """
if (!requireNamespace("{package}", quietly = TRUE)) quit()
d <- as.data.frame(matrix(readBin("{path}", "double", {size}), ncol = {width}, byrow = TRUE))
names(d) <- c({names})
spent <- system.time({call})
cat(spent[["elapsed"]], spent[["user.self"]] + spent[["sys.self"]])
"""


def draw_patients(rows, units):
    rng = np.random.default_rng(0)
    unit = rng.integers(units, size=rows)
    data = {name: rng.normal(rng.normal(0, 0.5, units)[unit]) for name in RISKS}
    index = 0.2 * sum(data.values()) + rng.normal(-2.5, 0.3, units)[unit]
    return pd.DataFrame(data | {"y": 1 * (rng.logistic(size=rows) < index), "unit": unit})


def time_logit(package, rows, units):
    def call(data):
        if package == "assuremodels":
            return am.estimates(LOGIT, data, "unit")
        import pyfixest

        return pyfixest.feglm(LOGIT + " | unit", data, family="logit")

    call(draw_patients(5_000, 50))
    data, start, processor = draw_patients(rows, units), time.perf_counter(), time.process_time()
    call(data)
    return time.perf_counter() - start, time.process_time() - processor


def logit(rows=1_000_000, units=5_000):
    """Whole calls, without the time to start a program or to read the data."""
    print_header("Logit", "Seconds", "Processor seconds")
    for package in filter(importlib.util.find_spec, ("assuremodels", "pyfixest")):
        with ProcessPoolExecutor(1) as pool:
            figures = pool.submit(time_logit, package, rows, units).result()
        print_row(package, *(f"{figure:.1f}" for figure in figures))
    if not shutil.which("Rscript"):
        return
    data = draw_patients(rows, units)
    shape = {"size": data.size, "width": data.shape[1], "names": ", ".join(map(repr, data))}
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy(float).tofile(file.name)
        for package, call in R_CALLS.items():
            script = R_SCRIPT.format(package=package, call=call, path=file.name, **shape)
            try:
                printed = subprocess.check_output(
                    ["Rscript", "-"], input=script, text=True, timeout=PATIENCE
                )
            except subprocess.TimeoutExpired:
                print_row(f"R's {package}", f"over {PATIENCE}", "")
                continue
            if printed:
                print_row(f"R's {package}", *(f"{float(word):.1f}" for word in printed.split()))


def main(rows=10_000_000, units=100_000):
    print_header("Call", "Seconds", "Peak memory, GB")
    for name in CALLS:
        with ProcessPoolExecutor(1) as pool:
            figures = pool.submit(measure, name, rows, units).result()
        print_row(name, *(f"{figure:.1f}" for figure in figures))
    fits()


if __name__ == "__main__":
    if sys.argv[1:2] == ["logit"]:
        logit(*map(int, sys.argv[2:]))
    else:
        main(*map(int, sys.argv[1:]))

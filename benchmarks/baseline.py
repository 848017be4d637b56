"""Time the fits beside the authors' method: (2.5) in SciPy, over their grids.

python benchmarks/baseline.py [--sizes 10000 1000000]

The Atlas rows need that data set. On the simulated rows, a baseline that would take over half a
minute is timed on part of its grid and scaled.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from designs import print_header, print_row
from scipy import special

import assuremodels as am

COST = 0.361
MOST_SUMMANDS = 300_000_000


def scipy_fit(y, se, thresholds_at, grid):
    """The seconds that the whole grid takes, and its best objective if it was all evaluated."""
    h, best = 1 / np.sqrt(2 * np.log(len(y))), -np.inf
    points = grid[:: 1 if len(grid) * len(y) <= MOST_SUMMANDS else len(grid) * len(y) // 10**8]
    start = time.perf_counter()
    for point in points:
        u = (y - thresholds_at(point)) / (se * h)
        level, bump = 0.5 + special.sici(u)[0] / np.pi, np.sinc(u / np.pi) / np.pi
        best = max(best, np.mean((y - COST) * level - se / h * bump))
    seconds = (time.perf_counter() - start) * len(grid) / len(points)
    return seconds, best if len(points) == len(grid) else np.nan


def timed(call, repeats=5):
    """The median seconds of a call, and its result."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < 10:
        start, result = time.perf_counter(), call()
        seconds.append(time.perf_counter() - start)
    return np.median(seconds), result


def grid_of(*axes):
    return np.array(list(itertools.product(*(np.linspace(*axis) for axis in axes))))


def compare(name, data, everything):
    y, se, x = (data[column].to_numpy() for column in ("estimate", "se", "predictor"))
    x, ratio = x - x.mean(), se / np.median(se)
    classes = {
        "shrink(se)": (lambda b: COST + b[0] * se**2, grid_of((-75, 75, 200))),
        "shrink(se) + predictor": (
            lambda b: COST + (b[0] + b[1] * x) * se**2,
            grid_of((-75, 75, 100), (-1500, 500, 50)),
        ),
        "close(se)": (
            lambda b: COST + np.median(se) * ratio ** b[2] * (b[0] + b[1] * ratio),
            grid_of((-3, 3, 40), (-3, 3, 25), (0, 3, 10)),
        ),
    }
    for terms, (thresholds_at, grid) in classes.items():
        model = am.assure(f"estimate ~ {terms} | cost={COST}", data)
        baseline, best = scipy_fit(y, se, thresholds_at, grid)
        calls = {"fit()": model.fit, 'fit("stable")': partial(model.fit, "stable")}
        if everything and terms == "shrink(se)":
            calls["cost_path, 40 costs"] = partial(model.fit().cost_path, np.linspace(0.3, 0.4, 40))
        if everything and "predictor" in terms:
            calls["fit().summary()"] = lambda m=model: m.fit().summary()
        for label, call in calls.items():
            seconds, result = timed(call)
            lead = result.welfare_insample - best if label == "fit()" else np.nan
            figures = f"{seconds:.3g}", f"{baseline:.3g}", f"{baseline / seconds:.3g}"
            print_row(name, f"`{terms}`", label, *figures, "" if np.isnan(lead) else f"{lead:+.1e}")


def startup():
    """A new process that prints a summary of the firms, beside one that prints an OLS summary."""
    scripts = {
        "assuremodels": "from assuremodels import assure as f; t = 'shrink(se) | cost=0.025'",
        "statsmodels OLS": "from statsmodels.formula.api import ols as f; t = 'se'",
    }
    fit = "import pandas; print(f('est ~ ' + t, pandas.read_csv('firms.csv')).fit().summary())"
    print_header("New process", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        am.datasets.load("firms").to_csv(Path(folder) / "firms.csv")

        def run(script, **variables):
            code = f"{script}; {fit}"
            options = {"cwd": folder, "env": os.environ | variables, "capture_output": True}
            return subprocess.run([sys.executable, "-c", code], check=True, **options)

        for name, script in scripts.items():
            print_row(name, f"{timed(partial(run, script), 9)[0]:.2f}")
        cold = partial(run, scripts["assuremodels"], NUMBA_CACHE_DIR=folder)
        print_row("assuremodels, first run ever", f"{timed(cold, 1)[0]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 1_000_000])
    options = parser.parse_args()
    print_header("Data", "Class", "Call", "Seconds", "Baseline", "Ratio", "Objective less grid's")
    atlas = am.datasets.load("opportunity_atlas")
    names = {"kfr_black_pooled_p25": "estimate", "kfr_black_pooled_p25_se": "se"}
    predictor = am.datasets.calibrated_atlas()["predictor"]
    compare("Atlas", atlas.rename(columns=names).assign(predictor=predictor), everything=True)
    for n in options.sizes:
        compare(f"{n:,} simulated", am.datasets.simulated_tracts(n, seed=n), everything=False)
    startup()


if __name__ == "__main__":
    main()

"""Time `fit().summary()`, from the formula on, beside an earlier commit's.

python benchmarks/summaries.py [--commit 50696e8] [--sizes 100 10000] [--limit SECONDS]

Each version runs in a process of its own, and they take turns. The earlier one is left out where
the size before shows that it would pass the limit.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from calls import Case, make_data
from designs import print_header, print_row

ROOT = Path(__file__).parents[1]
# A family, a rule term, the columns of x, a method or a prior, and a limit.
CELLS = [
    ("gaussian", "shrink", 1, "assure", ""),
    ("gaussian", "shrink", 1, "stable", ""),
    ("gaussian", "shrink", 1, "plugin", ""),
    ("gaussian", "tstat", 3, "assure", ""),
    ("gaussian", "cutoff", 12, "cb", ""),
    ("gaussian", "close", 1, "assure", ""),
    ("gaussian", "ensemble", 1, "assure", ""),
    ("gaussian", "shrink", 1, "npmle", ""),
    ("gaussian", "auto", 2, "assure", ""),
    ("gaussian", "shrink", 1, "plugin", "top=0.1"),
    ("gaussian", "shrink", 2, "assure", "top=0.1"),
    ("gaussian", "shrink", 1, "assure", "at_most=0.1"),
    ("poisson", "shrink", 1, "assure", ""),
    ("poisson", "shrink", 2, "assure", ""),
    ("binomial", "shrink", 2, "plugin", ""),
    ("binomial", "tstat", 1, "stable", "top=0.1"),
]


def seconds(cell, n, refits=None):
    """The least time of a whole summary, and of its fit, in about a second's tries."""
    family, term, width, method, limit = cell
    case, tries = Case(family, width, make_data(n, width)), []
    while len(tries) < (1 if refits else 7) and sum(whole for whole, _ in tries) < 0.7:
        start = time.perf_counter()
        if method == "npmle":
            results = case.bayes(term, method)(n_boot=refits)
        else:
            results = case.model(term, limit and f", {limit}").fit(method, n_boot=refits)
        fitted = time.perf_counter()
        str(results.summary())
        tries.append((time.perf_counter() - start, fitted - start))
    return np.min(tries, axis=0)


def serve():
    """Answer lines of a cell's number and a size, once everything is compiled and imported."""
    for cell in CELLS:
        seconds(cell, 3000, refits=4)
    for cell, n in (map(int, line.split()) for line in sys.stdin):
        print(*seconds(CELLS[cell], n), flush=True)


@contextlib.contextmanager
def version(folder):
    options = {"env": os.environ | {"PYTHONPATH": str(folder)}, "text": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__, "--serve"], **pipes, **options) as process:

        def ask(cell, n):
            print(cell, n, file=process.stdin, flush=True)
            return tuple(map(float, process.stdout.readline().split()))

        yield ask


def main(options, ours, theirs):
    print_header("Case", *(f"n = {n:,}" for n in options.sizes), "Fits, at the largest")
    ratios = []
    ours(0, 100), theirs(0, 100)  # so that neither is timed while the other compiles
    for k, (family, term, width, method, limit) in enumerate(CELLS):
        row, before, last = [], 0.0, 1
        for n in options.sizes:
            before, last = before * n / last * (last >= 10_000), n
            whole, fit = ours(k, n)
            row.append(f"{whole:.3g}")
            if before <= options.limit:
                before = theirs(k, n)[0]
                ratios.append(before / whole)
                row[-1] += f" ({ratios[-1]:.1f})"
        name = f"{family}, `{term}`" + f", {width} columns" * (width > 1) + f", {method}"
        print_row(name + f", `{limit}`" * bool(limit), *row, f"{whole / fit:.1f}")
    print(f"\nGeometric mean {np.exp(np.mean(np.log(ratios))):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--commit", default="50696e8")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000, 1_000_000])
    parser.add_argument("--limit", type=float, default=np.inf)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        sys.exit(serve())
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", given.commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        with version(ROOT) as now, version(old) as then:
            main(given, now, then)

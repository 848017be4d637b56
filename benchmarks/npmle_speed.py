"""Time the NPMLE beside R's mixsqp on the same 300-point grid.

    python benchmarks/npmle_speed.py [--sizes 10000 200000] [--alone]

Our time is the whole call; mixsqp's leaves out building its likelihood matrix. Both
log-likelihoods are computed here from the returned weights. mixsqp is left out with --alone, or
if there is no Rscript.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from designs import tracts
from scipy import stats

from assuremodels import npmle

POINTS = 300
MIXSQP = """
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.table(arguments[1])
grid <- seq(min(data$V1), max(data$V1), length.out = as.integer(arguments[2]))
likelihood <- dnorm(outer(data$V1, grid, "-") / data$V2) / data$V2
timing <- system.time(fit <- mixsqp::mixsqp(likelihood, control = list(verbose = FALSE)))
cat(sprintf("%.17g", c(timing[["elapsed"]], fit$x)))
"""


def simulate(n):
    """Estimates and standard errors like those of the Opportunity Atlas."""
    design = tracts(n, seed=n)
    return np.random.default_rng(0).normal(design.mu, design.se), design.se


def mean_loglik(y, se, support, weights):
    atoms = zip(support[weights > 0], weights[weights > 0] / weights.sum(), strict=True)
    return np.log(sum(weight * stats.norm.pdf(y, atom, se) for atom, weight in atoms)).mean()


def mixsqp(y, se):
    """mixsqp's seconds and weights."""
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder) / "fit.R", Path(folder) / "data.txt"
        script.write_text(MIXSQP)
        np.savetxt(data, np.column_stack([y, se]))
        command = ["Rscript", script, data, str(POINTS)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    numbers = np.array(output.split(), dtype=float)
    return numbers[0], numbers[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 200_000])
    parser.add_argument("--alone", action="store_true", help="leave out mixsqp")
    options = parser.parse_args()
    npmle(*simulate(100))  # imports cvxpy
    for n in options.sizes:
        y, se = simulate(n)
        start = time.perf_counter()
        fit = npmle(y, se, grid=POINTS)
        seconds = time.perf_counter() - start
        ours = mean_loglik(y, se, fit.support, fit.weights)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"n = {n:,}")
        print(f"  npmle  {seconds:7.3f} s  mean log-likelihood {ours:.8f}  gap {fit.gap:.1e}")
        print(f"  peak memory of this process so far {peak:.2f} GB", flush=True)
        if not options.alone and shutil.which("Rscript"):
            their_seconds, weights = mixsqp(y, se)
            theirs = mean_loglik(y, se, np.linspace(y.min(), y.max(), POINTS), weights)
            print(f"  mixsqp {their_seconds:7.3f} s  mean log-likelihood {theirs:.8f}")
            print(f"  {their_seconds / seconds:.1f} times faster")


if __name__ == "__main__":
    main()

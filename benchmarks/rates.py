"""Regret against the number of units: at an interior optimum, and in Theorem 2's hard case.

python benchmarks/rates.py [--runs 400]

Interior: means at the quantiles of N(0.25, 1). Hard: every mean is 1 / sqrt(n), or every mean is
minus that, and the figure is the average of the two. Standard errors are 1 and the cost is 0.
"""

import numpy as np
from designs import Design, command_line, print_header, print_row
from scipy import stats

SIZES = (100, 1_000, 10_000, 100_000)
METHODS = ["assure", "stable"]


def interior(n):
    return [stats.norm.ppf((np.arange(n) + 0.5) / n, 0.25)]


def hard(n):
    return [np.full(n, sign / np.sqrt(n)) for sign in (1, -1)]


def main():
    options = command_line(__doc__, runs=400).parse_args()
    print_header("Case", *(f"n = {n:,}" for n in SIZES), "Slope in logs")
    for case in (interior, hard):
        regrets = []
        for n in SIZES:
            designs = [Design("", mu, np.ones(n), 0, "tstat") for mu in case(n)]
            tables = [d.simulate(METHODS, options.runs, seed=options.seed).table for d in designs]
            regrets.append(np.mean([table["regret"] for table in tables], axis=0))
        for method, values in zip(METHODS, np.transpose(regrets), strict=True):
            slope = np.polyfit(np.log(SIZES), np.log(values), 1)[0]
            print_row(f"{case.__name__}, {method}", *(f"{v:.1e}" for v in values), f"{slope:.2f}")


if __name__ == "__main__":
    main()

"""What happens when the noise is not normal, standard errors are estimated, or trials are few.

python benchmarks/assumptions.py [--runs 200]
"""

import numpy as np
import pandas as pd
from designs import Design, command_line, print_header, print_row, tracts
from joblib import Parallel, delayed

import assuremodels as am

FAULTS = {
    "none": {},
    "t(10) noise": {"noise": "t", "df": 10},
    "se from 30 d.f.": {"se_df": 30},
    "se from 10 d.f.": {"se_df": 10},
    "se from 5 observations": {"se_df": 4},
    "se from 3 observations": {"se_df": 2},
}
REFITS = 40


def one_run(design, fault, run):
    """The error in the corrected welfare, and its standard error."""
    rng, n = np.random.default_rng([design.seed, run]), len(design.mu)
    noise = rng.standard_t(fault["df"], n) if "df" in fault else rng.normal(size=n)
    error = np.sqrt(rng.chisquare(fault["se_df"], n) / fault["se_df"]) if "se_df" in fault else 1
    data = design.mu + design.se * noise, design.se * error
    model = am.Assure(*data, check_noise=False, **design.settings())
    results = model.fit(n_boot=REFITS, seed=run)
    return results.welfare - design.payoff(results.selected), results.welfare_se


def gaussian(options):
    rng = np.random.default_rng(options.seed)
    varied = np.exp(0.3 * rng.normal(size=5000))
    weak = Design("weak", rng.normal(-0.1, 0.3, 5000), varied, 0, "tstat")
    faint = Design("faint", rng.normal(-0.3, 0.3, 2000), varied[:2000], 0)
    methods = ["assure", "stable", "plugin"]
    print_header("Design", "Fault", *methods, "Welfare's bias", "Covered")
    for design in (tracts(1_000, options.seed), tracts(10_000, options.seed), weak, faint):
        for name, fault in FAULTS.items():
            simulation = design.simulate(methods, options.runs, **fault)
            jobs = (delayed(one_run)(design, fault, run) for run in range(options.runs))
            runs = pd.DataFrame(Parallel(-1)(jobs), columns=["error", "se"])
            shares = (f"{share:.1f}" for share in simulation.table["pct_oracle"])
            bias = f"{100 * runs['error'].mean() / simulation.oracle:+.1f}"
            covered = f"{np.mean(runs['error'].abs() <= 1.96 * runs['se']):.0%}"
            print_row(design.label, name, *shares, bias, covered)


def few_trials(design, run):
    """The errors in the paper-style and the corrected welfare, and whether the interval covered."""
    results = design.model(run).fit(n_boot=10, seed=run)
    paid, (lo, hi) = design.payoff(results.selected), results.welfare_conf_int()
    errors = results.welfare_insample - paid, results.welfare - paid
    return *errors, results.welfare_se, lo <= paid <= hi


def binomial(options):
    rng, n = np.random.default_rng(options.seed), 30_000
    means = {"Beta(4, 16)": rng.beta(4, 16, n), "0.1 or 0.6": 0.1 + 0.5 * (rng.random(n) < 0.2)}
    print_header("Rates", "Trials", "Bias in sample", "Welfare's bias", "s.e.", "Covered")
    for name, mu in means.items():
        for trials in (1, 2, 5, 20):
            design = Design(name, mu, np.full(n, float(trials)), 0.22, family="binomial")
            jobs = (delayed(few_trials)(design, run) for run in range(options.runs))
            *errors, se, covered = np.mean(Parallel(-1)(jobs), axis=0)
            point = np.maximum(mu - design.cost, 0).mean() / 100
            biases = (f"{error / point:+.1f}" for error in errors)
            print_row(name, trials, *biases, f"{se / point:.1f}", f"{covered:.0%}")


if __name__ == "__main__":
    options = command_line(__doc__, runs=200).parse_args()
    gaussian(options)
    binomial(options)

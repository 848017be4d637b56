"""What happens when the noise is not normal, standard errors are estimated, or trials are few.

python benchmarks/assumptions.py [--runs 200]
"""

import numpy as np
import pandas as pd
from designs import Design, command_line, print_header, print_row, tracts
from joblib import Parallel, delayed
from scipy import stats

import assuremodels as am

FAULTS = {
    "none": {},
    "t(10) noise": {"noise": "t", "df": 10},
    "se from 30 d.f.": {"se_df": 30},
    "se from 10 d.f.": {"se_df": 10},
}
REFITS = 40


def one_run(design, fault, run):
    """The error in the corrected welfare, and its standard error."""
    rng, n = np.random.default_rng([design.seed, run]), len(design.mu)
    noise = rng.standard_t(fault["df"], n) if "df" in fault else rng.normal(size=n)
    error = np.sqrt(rng.chisquare(fault["se_df"], n) / fault["se_df"]) if "se_df" in fault else 1
    model = am.Assure(design.mu + design.se * noise, design.se * error, **design.settings())
    results = model.fit(n_boot=REFITS, seed=run)
    return results.welfare - design.payoff(results.selected), results.welfare_se


def gaussian(options):
    rng = np.random.default_rng(options.seed)
    varied = np.exp(0.3 * rng.normal(size=5000))
    weak = Design("weak", rng.normal(-0.1, 0.3, 5000), varied, 0, "tstat")
    methods = ["assure", "stable", "plugin"]
    print_header("Design", "Fault", *methods, "Welfare's bias", "Covered")
    for design in (tracts(1_000, options.seed), tracts(10_000, options.seed), weak):
        for name, fault in FAULTS.items():
            simulation = design.simulate(methods, options.runs, **fault)
            jobs = (delayed(one_run)(design, fault, run) for run in range(options.runs))
            runs = pd.DataFrame(Parallel(-1)(jobs), columns=["error", "se"])
            shares = (f"{share:.1f}" for share in simulation.table["pct_oracle"])
            bias = f"{100 * runs['error'].mean() / simulation.oracle:+.1f}"
            covered = f"{np.mean(runs['error'].abs() <= 1.96 * runs['se']):.0%}"
            print_row(design.label, name, *shares, bias, covered)


def binomial():
    """The welfare of a rule on t - 1 trials, which the summand estimates, against that on t."""
    mu = stats.beta.ppf((np.arange(2000) + 0.5) / 2000, 4, 16)
    cost, oracle = 0.22, np.maximum(mu - 0.22, 0).mean()
    print_header("Trials", "Best rule's welfare", "Estimand there", "Largest gap at any threshold")
    for trials in (5, 20, 100):
        counts = np.arange(trials + 2)[:, None]
        real, estimand = (
            100 * ((mu - cost) * stats.binom.sf(counts - 1, t, mu)).mean(axis=1) / oracle
            for t in (trials, trials - 1)
        )
        figures = real.max(), estimand[real.argmax()], np.abs(real - estimand).max()
        print_row(trials, *(f"{figure:.1f}" for figure in figures))


if __name__ == "__main__":
    gaussian(command_line(__doc__, runs=200).parse_args())
    binomial()

"""What happens when the noise is not normal, or standard errors are estimated.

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


def one_run(design, fault, run):
    """The error in the corrected welfare, and its standard error."""
    rng, n = np.random.default_rng([design.seed, run]), len(design.mu)
    noise = rng.standard_t(fault["df"], n) if "df" in fault else rng.normal(size=n)
    error = np.sqrt(rng.chisquare(fault["se_df"], n) / fault["se_df"]) if "se_df" in fault else 1
    data = design.mu + design.se * noise, design.se * error
    model = am.Assure(*data, check_noise=False, **design.settings())
    results = model.fit(seed=run)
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


if __name__ == "__main__":
    gaussian(command_line(__doc__, runs=200).parse_args())

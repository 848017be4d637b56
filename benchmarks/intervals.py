"""Bias and coverage of the corrected welfare, the gain over the plug-in and the coefficients.

python benchmarks/intervals.py [--runs 400] [--refits N] [--method assure] [--groups ...]

Errors are against what the selections really paid. "bias" is in standard errors, and "s.e." is the
mean standard error over the error's root mean square.
"""

import numpy as np
import pandas as pd
from designs import GROUPS, command_line, print_header, print_row
from joblib import Parallel, delayed

from assuremodels.procedures import best_in_class


def best_params(design):
    model = design.model(0)
    best = best_in_class(model._problem, model._problem.family, design.mu)
    return pd.Series(best.params, model.exog_names)


def one_run(design, run, method, refits, best):
    results = design.model(run).fit(method, n_boot=refits, seed=run)
    plugin, row = results.to_frame("plugin")["selected_plugin"], results.compare().loc["plugin"]
    paid, limits = design.payoff(results.selected), results.conf_int()
    return {
        "welfare": results.welfare - paid,
        "welfare_se": results.welfare_se,
        "gain": row["gain"] - paid + design.payoff(plugin),
        "gain_se": row["gain_se"],
        "b_error": (results.params - best).where(limits[0].notna()),
        "b_se": results.bse,
        "printed": limits[0].count(),
        "covered": best.between(limits[0], limits[1]).sum(),
    }


def figures(runs, name):
    error, se = (runs.loc[runs[f"{name}_se"] > 0, column] for column in (name, f"{name}_se"))
    covered, spread = np.mean(error.abs() <= 1.96 * se), np.sqrt(np.mean(error**2))
    return f"{error.mean() / se.mean():+.2f}", f"{covered:.0%}", f"{se.mean() / spread:.2f}"


def main():
    parser = command_line(__doc__, runs=400, groups=list(GROUPS))
    parser.add_argument("--refits", type=int)
    parser.add_argument("--method", default="assure")
    parser.add_argument("--largest", type=float, default=np.inf, help="leave out larger designs")
    options = parser.parse_args()
    names = "Welfare bias", "covered", "s.e.", "Gain bias", "covered", "s.e.", "b covered", "s.e."
    print_header("Design", *names)
    for design in (d for group in options.groups for d in GROUPS[group](options.seed)):
        if len(design.mu) > options.largest:
            continue
        settings = options.method, options.refits, best_params(design)
        jobs = (delayed(one_run)(design, run, *settings) for run in range(options.runs))
        runs = pd.DataFrame(Parallel(-1)(jobs))
        printed = runs["printed"].sum()
        errors, reported = (pd.DataFrame(list(runs[name])) for name in ("b_error", "b_se"))
        width = (reported.mean() / (errors**2).mean() ** 0.5).mean()
        coefficients = (
            (f"{runs['covered'].sum() / printed:.0%}", f"{width:.2f}") if printed else ("", "")
        )
        print_row(design.label, *figures(runs, "welfare"), *figures(runs, "gain"), *coefficients)


if __name__ == "__main__":
    main()

"""Bias and coverage of the corrected welfare, the gain over the plug-in and the coefficients.

python benchmarks/intervals.py [--runs 400] [--refits N] [--method assure] [--groups ...]

Errors are against what the selections really paid. "bias" is the corrected figure's as a share of
the in-sample figure's, and "s.e." is the mean standard error over the error's true spread. Biases
in welfare are measured against the error for a fixed rule, which has none and shares most of the
noise.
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
    plugin, row = results._findings.rival("plugin"), results.compare().loc["plugin"]
    paid = design.payoff(results.selected)
    gained = paid - design.payoff(plugin.fit.selected)
    limits, fixed = results.conf_int(), results.model.evaluate("naive")
    if not design.options:  # under a constraint the best rule's shift is not fixed in advance
        problem = results._problem
        fixed = results.model.evaluate(problem.rule.thresholds(best.to_numpy(), problem.units))
    return {
        "welfare": results.welfare - paid,
        "welfare_insample": results.welfare_insample - paid,
        "welfare_se": results.welfare_se,
        "welfare_control": fixed.welfare - design.payoff(fixed.selected),
        "gain_control": 0.0,
        "gain": row["gain"] - gained,
        "gain_insample": results.welfare_insample - plugin.insample[0] - gained,
        "gain_se": row["gain_se"],
        "b_error": (results.params - best).where(limits[0].notna()),
        "b_se": results.bse,
        "printed": limits[0].count(),
        "covered": best.between(limits[0], limits[1]).sum(),
    }


def figures(runs, name):
    error, se, control = runs[name], runs[f"{name}_se"], runs[f"{name}_control"]
    left, insample = error - control, (runs[f"{name}_insample"] - control).mean()
    bias = f"{left.mean() / insample:+.2f} ± {left.sem() / abs(insample):.2f}"
    covered = np.mean(error.abs() <= 1.96 * se + 1e-15)
    return bias, f"{covered:.0%}", f"{se.mean() / error.std():.2f}"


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

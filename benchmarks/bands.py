"""How often the simultaneous 95% band holds the whole true welfare curve.

python benchmarks/bands.py [--runs 400] [--groups one counts]
"""

import numpy as np
from designs import GROUPS, command_line, print_header, print_row
from joblib import Parallel, delayed
from scipy import stats

REACH, POINTS = 3.5, 71  # in median standard errors either side of the cost


def true_curve(design):
    """Values of the one parameter, and the expected welfare at each."""
    counted = design.family == "poisson"
    noise = np.sqrt(design.cost * design.se) if counted else design.se
    step = noise ** {"tstat": 1, "shrink": 0 if counted else 2}[design.rule]
    values = np.linspace(-REACH, REACH, POINTS) * np.median(noise / step) + 1e-7
    if counted:
        thresholds = design.cost * design.se + np.outer(values, step)
        chance = stats.poisson.sf(np.ceil(thresholds) - 1, design.mu * design.se)
    else:
        chance = stats.norm.sf(design.cost + np.outer(values, step), design.mu, design.se)
    return values, np.mean((design.mu - design.cost) * chance, axis=1)


def one_run(design, run, values, truth):
    curve = design.model(run).fit(seed=run).welfare_curve(0, values)
    lower, upper = curve["simultaneous_lower"], curve["simultaneous_upper"]
    width = np.median((upper - lower) / 2 / curve["welfare_se"])
    return np.all((lower <= truth) & (truth <= upper)), width


def main():
    options = command_line(__doc__, runs=400, groups=["one", "counts"]).parse_args()
    print_header("Design", "Covered", "Half-width, in standard errors")
    for design in (d for group in options.groups for d in GROUPS[group](options.seed)):
        if design.exog is None:
            curve = true_curve(design)
            jobs = (delayed(one_run)(design, run, *curve) for run in range(options.runs))
            covered, width = np.mean(Parallel(-1)(jobs), axis=0)
            print_row(design.label, f"{covered:.1%}", f"{width:.1f}")


if __name__ == "__main__":
    main()

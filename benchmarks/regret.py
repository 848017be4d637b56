"""Regret (2.4) of "stable" and of the plug-in, as ratios to that of "assure".

python benchmarks/regret.py [--runs 400] [--groups one several counts]
"""

import numpy as np
from designs import GROUPS, command_line, print_header, print_row


def ratio(top, bottom):
    """The ratio of two paired means, and its Monte Carlo error."""
    value = top.mean() / bottom.mean()
    return value, (top - value * bottom).sem() / abs(bottom.mean())


def main():
    options = command_line(__doc__, runs=400).parse_args()
    for group in options.groups:
        print_header("Design", "assure's regret, % of oracle", "stable", "MC error", "plug-in")
        ratios = []
        for design in GROUPS[group](options.seed):
            simulation = design.simulate(["assure", "stable", "plugin"], options.runs)
            regret = simulation.runs.pivot(index="run", columns="method", values="regret")
            stable, error = ratio(regret["stable"], regret["assure"])
            plugin = ratio(regret["plugin"], regret["assure"])[0]
            share = 100 * regret["assure"].mean() / simulation.oracle
            print_row(design.label, *(f"{v:.2f}" for v in (share, stable, error, plugin)))
            ratios.append(max(stable, error))  # a ratio near zero would flatter the geometric mean
        print_row("**Geometric mean**", "", f"**{np.exp(np.mean(np.log(ratios))):.2f}**", "", "")


if __name__ == "__main__":
    main()

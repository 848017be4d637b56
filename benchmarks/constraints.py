"""The true mean of the units that top= selects, above the average unit's.

python benchmarks/constraints.py [--runs 200]
"""

import numpy as np
from designs import Design, command_line, print_header, print_row, tracts

import assuremodels as am

METHODS = ["assure", "plugin", "naive"]


def designs(seed):
    atlas = am.datasets.calibrated_atlas(seed)
    mu, se = atlas["true_mean"].to_numpy(), atlas["se"].to_numpy()
    yield Design("calibrated Atlas", mu, se, 0), [1 / 3]
    rng = np.random.default_rng(seed)
    for n in (400, 2_000):
        atlas, se = tracts(n, seed), np.exp(0.8 * rng.normal(size=n))
        for design in (
            Design("atlas", atlas.mu, atlas.se, 0),
            Design("normal prior", rng.normal(size=n), se, 0),
            Design("heavy tails", 0.5 * rng.standard_t(3, n), se, 0),
        ):
            yield design, [0.01, 0.05, 1 / 3]


def main():
    options = command_line(__doc__, runs=200).parse_args()
    print_header("Design", "Share", "Default", "Plug-in", "Naive", "Default less naive")
    for design, shares in designs(options.seed):
        for share in shares:
            runs = design.simulate(METHODS, options.runs, top=share).runs
            runs["lift"] = runs["welfare"] * len(design.mu) / runs["n_selected"] - design.mu.mean()
            lift = runs.pivot(index="run", columns="method", values="lift")
            lead = lift["assure"] - lift["naive"]
            means = (f"{lift[method].mean():.4f}" for method in METHODS)
            print_row(
                design.label, f"{share:.2f}", *means, f"{lead.mean():+.4f} ± {lead.sem():.4f}"
            )


if __name__ == "__main__":
    main()

"""The paper's claims beside our figures, each computed from a vignette's variables."""

import numpy as np

import assuremodels as am

HEADER = "Claim", "Paper", "Ours"
FIGURE_12 = {  # % of oracle, in the order of the simulation's first eleven methods
    "Normal, good X": (70.3, 78.1, 78.0, 85.6, 86.5, 86.3, 61.5, 80.4, 80.4, 80.2, 84.2),
    "t, good X": (69.1, 76.0, 75.8, 84.3, 84.4, 84.2, 60.8, 77.7, 77.6, 77.8, 81.3),
    "Normal, noisy X": (70.2, 78.0, 77.8, 71.6, 72.8, 72.2, 61.7, 80.5, 80.6, 80.1, 80.4),
    "t, noisy X": (69.0, 75.7, 75.6, 69.7, 70.8, 70.5, 60.8, 77.6, 77.5, 78.1, 77.5),
}


def b(results):
    return f"{results.params.iloc[0]:.4g}"


def gain(results, over):
    row = results.compare(over).loc[over]
    return f"{row['gain']:.2g} ({row['gain_lower']:.2g} to {row['gain_upper']:.2g})"


def atlas(v):
    yield HEADER
    yield "Tracts", "13,600", f"{len(v.atlas):,}"
    yield "ASSURE's b at K = 0.361", -12.44, b(v.results)
    yield "The plug-in's b there", 4.03, b(v.plugin)
    yield (
        "0.67 quantile of plug-in posterior means",
        0.36123,
        f"{v.plugin.posterior_mean.quantile(0.67):.5f}",
    )
    yield "0.67 quantile of the estimates", 0.36982, f"{v.atlas['rank'].quantile(0.67):.5f}"
    curve = v.fits[0.2].welfare_curve(0, np.linspace(-75, 0, 76))["welfare"]
    yield (
        "At K = 0.2, welfare for b from -75 to 0",
        "about equal",
        f"{curve.min():.4f} to {curve.max():.4f}",
    )
    for cost, results in v.fits.items():
        claim = "comparable" if cost == 0.2 else "meaningful"
        yield f"Gain over the plug-in at K = {cost}", claim, gain(results, "plugin")
    yield "Gain over the plug-in for the top third", "not done", gain(v.third, "plugin")


def experiments(v):
    yield HEADER
    yield f"Best t threshold at K = 0, on {len(v.tests)} tests", "about 0", b(v.results)
    yield f"The same on all {len(v.every)}", "", b(am.assure("effect ~ tstat(se)", v.every).fit())
    yield "Gain over p < 0.05", "positive", gain(v.results, "p<0.05")
    yield (
        "Least cost that justifies p < 0.05, in medians",
        "about 2",
        f"{v.implied['lower'].iloc[0]:.2f}",
    )
    jump = v.results.cost_path(v.median * np.array([2.0, 2.05]))["Intercept"]
    yield (
        "Best t threshold at 2.00 and 2.05 medians",
        "jumps past 1.645",
        f"{jump[0]:.2f} and {jump[1]:.2f}",
    )


def firms(v):
    plugin = v.results.model.fit("plugin")
    yield HEADER
    yield "Firms that ASSURE selects", 32, f"{v.results.n_selected}, at b = {b(v.results)}"
    yield "Firms that the plug-in selects", "fewer", f"{plugin.n_selected}, at b = {b(plugin)}"
    yield "Firms whose posterior mean in the study exceeds K", 23, v.study.sum()
    yield "Of those, firms that ASSURE leaves out", 1, (v.study & ~v.results.selected).sum()
    yield "Gain over the plug-in", "not claimed", gain(v.results, "plugin")


def kidney(v):
    yield "Rule", "Counties", "Estimated for 1980-84", "Paid in 1985-89"
    for name, count, *figures in v.scores.itertuples():
        estimate, se, later, later_se = 1e6 * np.array(figures)
        label = "ASSURE" if name == "fitted" else name
        yield label, f"{count:,}", f"{estimate:.2f} ({se:.2f})", f"{later:.2f} ({later_se:.2f})"


def figure_12(v):
    yield "Method", *FIGURE_12
    for k, (method, row) in enumerate(v.shares.iterrows()):
        cells = [(f"{row[name]:.1f}", *paper[k : k + 1]) for name, paper in FIGURE_12.items()]
        yield method, *(" / ".join(map(str, cell)) for cell in cells)


def atlas_simulation(v):
    first = v.simulations["Normal, good X"]
    gaps = [v.shares[name].to_numpy()[:11] - paper for name, paper in FIGURE_12.items()]
    yield HEADER
    yield "The oracle's total payoff", 161, f"{first.oracle * len(v.atlas):.0f}"
    yield (
        "Entries of Figure 12, ours less the paper's",
        "",
        f"{np.min(gaps):+.1f} to {np.max(gaps):+.1f}",
    )
    gaps = v.wider.table["pct_oracle"].to_numpy()[:11] - FIGURE_12["Normal, good X"]
    claim = f"The same for its first column, with means {v.stretch:.2f} times as spread"
    yield claim, "", f"{gaps.min():+.1f} to {gaps.max():+.1f}"
    moments = (
        am.datasets.load("opportunity_atlas")["kfr_black_pooled_p25"].var()
        - (v.atlas["se"] ** 2).mean()
    )
    claim = f"Variance of the means; the Atlas itself implies {moments:.5f}"
    yield claim, "", f"{v.atlas['true_mean'].var():.5f}"
    errors = [each.table["pct_oracle_se"].max() for each in v.simulations.values()]
    yield f"Largest Monte Carlo error in {v.RUNS} runs", "", f"{max(errors):.2f}"


def experiments_simulation(v):
    yield "Method", "% of oracle"
    for method, runs in v.simulation.runs.groupby("method", sort=False)["pct_oracle"]:
        yield method, f"{runs.mean():.1f} ({runs.std():.1f})"


def experiments_calibration(v):
    yield HEADER
    yield "Half of the median absolute effect", v.cost, f"{v.mu.abs().median() / 2:.4g}"
    yield "The oracle's total payoff", 1.3875, f"{v.simulation.oracle * len(v.mu):.4f}"


TABLES = {
    "atlas": {"atlas": atlas},
    "experiments": {"experiments": experiments},
    "firms": {"firms": firms},
    "counts": {"kidney": kidney},
    "atlas_simulation": {"figure-12": figure_12, "atlas-simulation": atlas_simulation},
    "experiments_simulation": {
        "experiments-simulation": experiments_simulation,
        "experiments-calibration": experiments_calibration,
    },
}

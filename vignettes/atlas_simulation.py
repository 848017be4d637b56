# %% [markdown]
# # The calibrated Atlas simulation (section 5.1, Figures 2, 11 and 12)
#
# Simulated means, drawn once from a prior fitted to the Atlas, and the paper's eleven methods with
# `"stable"` beside them.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import brentq

import assuremodels as am

RUNS = int(os.environ.get("RUNS", 40))
atlas = am.datasets.calibrated_atlas()


def methods(x):
    """The authors' Fay-Herriot has no intercept and a positive variance."""
    fay_herriot = {"exog": x, "bounds": {"cost": (0, None)}}
    ensemble = {"rule": "ensemble", "exog": np.column_stack([np.ones(len(x)), x])}
    return {
        "Plug-in shrinkage": "plugin",
        "ASSURE shrinkage": "assure",
        "CB shrinkage": "cb",
        "Fay-Herriot (FH)": {"method": "plugin", "exog": x},
        "ASSURE FH": fay_herriot,
        "CB FH": fay_herriot | {"method": "cb"},
        "NPMLE": "npmle",
        "CLOSE-NPMLE": "close-npmle",
        "CLOSE-GAUSS": "close-gauss",
        "ASSURE CLOSE-GAUSS": {"method": "cb", "rule": "close"},  # as the authors tuned it
        "Ensemble": ensemble,
        "Stable shrinkage": "stable",
        "Stable FH": {"method": "stable", "exog": x},
        "Stable CLOSE-GAUSS": {"method": "stable", "rule": "close"},
        "Stable ensemble": ensemble | {"method": "stable"},
    }


# %%
settings = {
    "Normal, good X": ("normal", "predictor"),
    "t, good X": ("t", "predictor"),
    "Normal, noisy X": ("normal", "noise"),
    "t, noisy X": ("t", "noise"),
}
simulations = {
    name: am.simulate(
        atlas["true_mean"], atlas["se"], 0.361, methods(atlas[x]), noise=noise, runs=RUNS, n_jobs=-1
    )
    for name, (noise, x) in settings.items()
}
shares = pd.DataFrame({name: each.table["pct_oracle"] for name, each in simulations.items()})
print(f"% of the oracle's welfare on {len(atlas):,} simulated tracts", shares.round(1), sep="\n")

# %%
for label, name in (("figure-02", "Normal, good X"), ("figure-11", "t, noisy X")):
    simulations[name].plot(plt.figure(label, (8, 5.5), layout="constrained").subplots())

# %% [markdown]
# The authors' own draw of the means is more spread than ours: its oracle earns 161 in total.
# Stretching ours until it does the same shows how much of the difference that explains.

# %%
centre, mu = atlas["true_mean"].mean(), atlas["true_mean"]
target = 161 * len(atlas) / 10_056
stretch = brentq(lambda s: (centre + s * (mu - centre) - 0.361).clip(0).sum() - target, 0.5, 2)
mu = centre + stretch * (mu - centre)
x = atlas["predictor"] + mu - atlas["true_mean"]
wider = am.simulate(mu, atlas["se"], 0.361, methods(x), runs=RUNS, n_jobs=-1)
print(wider)

# %% [markdown]
# # The calibrated simulation of A/B tests (section 5.2, Figure 3)
#
# The NPMLE's posterior means stand in for the true effects, and estimates are simulated from them.
# As in the authors' notebook, the tests are those with standard errors under 0.045, and the cost is
# 0.001807. That is half of the median absolute effect, where the paper's text says the median.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np

import assuremodels as am

RUNS = int(os.environ.get("RUNS", 100))
tests = am.datasets.load("experiments").query("standard_errors < 0.045")
bayes = am.empirical_bayes("treatment_effects ~ shrink(standard_errors)", tests, prior="npmle")
mu, se = bayes.fit().posterior_mean, tests["standard_errors"]
cost = 0.001807
x = mu + se * np.random.default_rng(0).standard_t(10, len(tests))

# %%
tstat = {"rule": "tstat", "bounds": (-1, 1)}  # the authors' range
methods = {
    "p < 0.05": {"method": "p<0.05", "rule": "tstat"},
    "ASSURE t": tstat,
    "CB t": tstat | {"method": "cb"},
    "Plug-in shrinkage": "plugin",
    "ASSURE shrinkage": "assure",
    "CB shrinkage": "cb",
    "Fay-Herriot (FH)": {"method": "plugin", "exog": x},
    "ASSURE FH": {"exog": x},
    "CB FH": {"method": "cb", "exog": x},
    "NPMLE": "npmle",
    "Stable t": {"method": "stable", "rule": "tstat"},
    "Stable shrinkage": "stable",
    "Stable FH": {"method": "stable", "exog": x},
}
simulation = am.simulate(mu, se, cost, methods, runs=RUNS, n_jobs=-1)
print(simulation)
simulation.plot(plt.figure("figure-03", (8, 5), layout="constrained").subplots())

# %% [markdown]
# # A programme of A/B tests (section 6.2, Figures 7 to 9)
#
# Which features should be launched? Data: Sudijono, Ejdemyr, Lal and Tingley (2024), with effects
# and standard errors obfuscated. The authors keep the tests with standard errors under 0.045.

# %%
import matplotlib.pyplot as plt
import numpy as np

import assuremodels as am

every = am.datasets.load("experiments")
every = every.rename(columns={"treatment_effects": "effect", "standard_errors": "se"})
tests = every.query("se < 0.045")
model = am.assure("effect ~ tstat(se)", tests)

left, right = plt.figure("figure-07", (11, 4.5), layout="constrained").subplots(1, 2)
model.evaluate("p<0.05").plot_decisions("naive", ax=left)
right.hist(tests["effect"], bins=40, color="0.5")
right.set(xlabel="effect", ylabel="Tests")

# %% [markdown]
# With no cost of launching, the best t threshold is near zero, far from 1.645.

# %%
results = model.fit()
print(results.summary())
results.plot_welfare().set_label("figure-08")

# %% [markdown]
# What cost would make p < 0.05 right? Costs are multiples of the median absolute effect.

# %%
median = every["effect"].abs().median()
left, right = plt.figure("figure-09", (11, 4.5), layout="constrained").subplots(1, 2)
for multiple, style in zip((0, 1, 2), ("-", "--", ":"), strict=True):
    curve = am.assure("effect ~ tstat(se) | cost=multiple * median", tests).fit().welfare_curve()
    left.plot(curve["value"], curve["welfare"], style, color="black", label=f"{multiple} medians")
left.set(xlabel="t threshold", ylabel="Welfare per test")
left.legend(title="Cost")
results.plot_cost_path(median * np.linspace(0, 2.2, 45), ax=right)
right.axhline(1.645, color="0.5", linestyle="--")

implied = results.implied_cost("p<0.05") / median
print("Costs that justify p < 0.05, in medians:", implied, sep="\n")

# %% [markdown]
# # An experimentation platform
#
# Each test compares one to five arms with one control, and at most one arm can ship. Which, and
# what are the shipped arms worth? The tests are simulated, and lifts are in per cent.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import assuremodels as am

arms = am.datasets.simulated_arms(4000).set_index(["test", "arm"])
limit = "at_most=1, by=test, shared=control_se"
results = am.assure(f"lift ~ shrink(se) | {limit}", arms).fit()
print(results.summary())
print(results.by_group().head())

# %% [markdown]
# Adding up the shipped arms' lifts counts the luck that made them win. So does keeping each test's
# best arm and fitting to those alone. Only a simulation can show the true total.

# %%
shipped = arms[results.selected]
winners = arms.loc[arms.groupby("test")["lift"].idxmax()]
filtered = am.assure("lift ~ shrink(se)", winners).fit()
totals = {
    "Sum of the shipped arms' lifts": shipped["lift"].sum(),
    "Fit to each test's best arm alone": filtered.welfare_total,
    "welfare_total": results.welfare_total,
    "True total of the shipped arms": shipped["true_lift"].sum(),
}
ax = plt.figure("platform-totals", (7, 2.6), layout="constrained").subplots()
ax.bar_label(ax.barh(list(totals), list(totals.values()), color="0.6"), fmt="%.0f", padding=3)
ax.set(xlabel="Total lift, per cent", xlim=(0, 1.12 * max(totals.values())))
ax.invert_yaxis()
print(*(f"{name}: {total:.0f}" for name, total in totals.items()), sep="\n")

# %% [markdown]
# Next year's tests need a rule that can be written down in advance. Under `tstat(se)` an arm may
# ship if its t-statistic passes b, and of several the one with the greatest lift less b standard
# errors does. The curve shows how much the choice of b matters.

# %%
threshold = am.assure(f"lift ~ tstat(se) | {limit}", arms).fit()
curve = threshold.welfare_curve(values=np.linspace(-1, 2.5, 71))
near = curve.loc[curve["near_best"], "value"]
best, strict, lenient = stats.norm.sf([threshold.params.iloc[0], near.max(), near.min()])
print(f"Ship at a one-sided p under {best:.2f}. The data allow {strict:.2f} to {lenient:.2f}.")
print(threshold.compare().loc[["fitted", "p<0.05"], ["n_selected", "welfare", "gain", "gain_se"]])
threshold.plot_welfare(values=curve["value"]).set_label("platform-threshold")

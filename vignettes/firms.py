# %% [markdown]
# # Discrimination in large firms (section 6.3, Figure 10)
#
# Which firms should an auditor investigate, if that is worthwhile where the gap in callbacks
# exceeds 0.025? Data: Kline, Rose and Walters (2022).

# %%
import matplotlib.pyplot as plt

import assuremodels as am

firms = am.datasets.load("firms")
results = am.assure("est ~ shrink(se) | cost=0.025", data=firms).fit()
print(results.summary("stable", "npmle"))

# %% [markdown]
# The study's own nonparametric posterior means give another selection. Where do the two differ?

# %%
study = firms["post_mean_beta"] > 0.025
print(f"The study's rule takes {study.sum()} firms, {(study & results.selected).sum()} in common.")

left, right = plt.figure("figure-10", (12, 4.8), layout="constrained").subplots(1, 2)
results.plot_decisions(ax=left)
for chosen, face, label in ((results.selected, "black", "ASSURE"), (~results.selected, "none", "")):
    points = firms.loc[chosen, "est"], firms.loc[chosen, "post_mean_beta"]
    right.plot(*points, "o", color="black", markerfacecolor=face, markersize=4, label=label)
right.axhline(0.025, color="black", linestyle=":", label="Cost")
right.set(xlabel="Estimated gap", ylabel="The study's posterior mean")
right.legend()

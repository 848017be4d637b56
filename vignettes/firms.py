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

# %% [markdown]
# ## What a regulator would be sent
#
# A regulator asks how sure we are of each firm, and wants few innocent ones on the list. Here at
# most a fifth of the listed firms are expected to have a true gap under 0.025. The intervals hold
# on average over firms, and not for each.

# %%
named = firms.set_index("Firm " + firms["firm_id"].astype(str))
listed = am.assure("est ~ auto(se) | cost=0.025, fdr=0.2", named).fit()
table = named[["est", "se"]].join(listed.posterior(alpha=0.1))[listed.selected]
print(table.drop(columns="sd").sort_values("rank").round(3).to_string())
print(f"Of these {listed.n_selected} firms, {listed.mistakes:.0%} are expected to be under 0.025.")
listed.plot_units(alpha=0.1).set_label("firms-ranked")

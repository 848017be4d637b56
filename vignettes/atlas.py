# %% [markdown]
# # The Opportunity Atlas (section 6.1, Figures 4 to 6)
#
# Which tracts have high upward mobility for Black children of low-income parents? Data: Chetty,
# Friedman, Hendren, Jones and Porter (2018).

# %%
import matplotlib.pyplot as plt

import assuremodels as am

atlas = am.datasets.load("opportunity_atlas")
atlas = atlas.rename(columns={"kfr_black_pooled_p25": "rank", "kfr_black_pooled_p25_se": "se"})
print(f"Using {len(atlas):,} tracts; the paper's application has 13,600.")

ax = plt.figure("figure-04", layout="constrained").subplots()
ax.plot(atlas["se"], atlas["rank"], ".", color="0.3", markersize=2, alpha=0.4)
ax.set(xlabel="Standard error", ylabel="Estimated income rank")

# %% [markdown]
# The paper's three costs: the programme's own, and two that imitate choosing the top third.

# %%
costs = (0.2, 0.361, 0.369)
fits = {}
axes = plt.figure("figure-05", (15, 4.5), layout="constrained").subplots(1, 3)
for K, ax in zip(costs, axes, strict=True):
    fits[K] = am.assure("rank ~ shrink(se) | cost=K", atlas).fit()
    fits[K].plot_welfare(ax=ax)
    ax.set_title(f"Cost {K}")

# %%
results = fits[0.361]
plugin = results.model.fit("plugin")
print(results.summary())
print(f"b = {results.params.iloc[0]:.2f}, and the plug-in's is {plugin.params.iloc[0]:.2f}.")
if len(atlas) == 13_600:
    print("The authors found b = -12.44, and 4.03 for the plug-in.")
results.plot_decisions().set_label("figure-06")

# %% [markdown]
# The housing trial behind the paper chose the top third of tracts. Ask for that directly.

# %%
third = am.assure("rank ~ shrink(se) | top=1/3", atlas).fit()
print(third.summary("close-npmle"))
third.plot_comparison("close-npmle").set_label("atlas-top-third")

# %% [markdown]
# Families move within a city, so the trial took the top third of each commuting zone. One rule is
# tuned on all the zones, and each zone has its own bar.

# %%
zones = am.assure("rank ~ shrink(se) | top=1/3, by=czname", atlas).fit()
print(zones.summary("close-npmle"))
table = zones.by_group().assign(overall=third.selected.groupby(atlas["czname"]).sum())
print(table[["n", "n_selected", "overall", "shift", "estimate"]].head(20).round(3))

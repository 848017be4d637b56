# %% [markdown]
# # Quickstart
#
# 10,000 **simulated** census tracts, each with a noisy estimate of upward mobility. A tract is
# worth selecting if its true mean is above 0.361. Because the data are simulated, the true means
# are here too, and the summary can be checked against them.

# %%
import assuremodels as am

tracts = am.datasets.simulated_tracts()
results = am.assure("estimate ~ shrink(se) | cost=0.361", data=tracts).fit()
print("Simulated tracts")
print(results.summary())

# %% [markdown]
# `results.selected` is on the data's own index. What did the selection really pay?

# %%
chosen = tracts[results.selected]
print(f"\nTrue welfare: {(chosen.true_mean - 0.361).sum() / len(tracts):.4g}")

# %% [markdown]
# A covariate lets thresholds differ between tracts with the same standard error, and
# `method="stable"` tunes them with less noise.

# %%
model = am.assure("estimate ~ shrink(se) + predictor | cost=0.361", data=tracts)
better = model.fit(method="stable")
print(am.summary_col({"No covariate": results, "Covariate, stable": better}))

# %% [markdown]
# The picture shows the difference from empirical Bayes: here the noisy tracts deserve a lower bar,
# not a higher one.

# %%
figure = results.plot_decisions()
figure.set_label("quickstart")

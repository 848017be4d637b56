# %% [markdown]
# # Counts: kidney cancer deaths by county (section 4.1)
#
# Which counties have a death rate above 5 in 100,000? Rules are fitted on 1980-84 and then scored
# on 1985-89. Data: Gelman et al., *Bayesian Data Analysis*, as cleaned by Robin Ryder.

# %%
import assuremodels as am

counties = am.datasets.load("kidney_cancer")
results = am.assure("dc ~ shrink(pop) | cost=5e-5", counties, family="poisson").fit()
print(results.summary("stable", "npmle"))
results.plot_decisions().set_label("counts")

# %% [markdown]
# The later rates are noisy too, but no rule has seen them. Rates also drift between the periods,
# so the later payoff is not quite the quantity that `welfare` estimates.

# %%
names = ["plugin", "naive", "p<0.05", "stable", "npmle"]
frame = results.to_frame(*names)
chosen = {"fitted": frame["selected"], "all": True} | {n: frame[f"selected_{n}"] for n in names}
payoff = counties["dc.2"] / counties["pop.2"] - 5e-5

scores = results.compare(*names)[["n_selected", "welfare", "welfare_se"]]
scores["later"] = [(payoff * chosen[name]).mean() for name in scores.index]
scores["later_se"] = [(payoff * chosen[name]).sem() for name in scores.index]
print(scores)

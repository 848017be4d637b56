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
names = ["stable", "npmle"]
later = results.validate(counties["dc.2"] / counties["pop.2"], *names)
scores = results.compare(*names)[["n_selected", "welfare", "welfare_se"]]
scores = scores.assign(later=later["welfare"], later_se=later["welfare_se"])
print(scores)
print(results.sensitivity([1, 1.1, 1.25]))

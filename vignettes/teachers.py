# %% [markdown]
# # Teachers' value-added, from pupils' rows
#
# Which 5% of teachers add the least to their pupils' scores? The pupils are simulated. Each
# teacher has one to four classes, and each class a shock of its own.

# %%
import assuremodels as am

pupils = am.datasets.simulated_pupils()
effects = am.estimates("score ~ lag + C(grade)", pupils, unit="teacher", block="classroom")
effects = effects.join(pupils.groupby("teacher")["years"].first())
results = am.assure("estimate ~ shrink(se) + years | top=0.05", effects, select="below").fit()
bottom = effects.frame[results.selected]

# %% [markdown]
# The first summary says how much of the estimates' spread is real. The second gives the selected
# teachers' true mean, free of the bad luck that helped to put them at the bottom.

# %%
print(effects.summary())
print(results.summary())
results.plot_decisions().set_label("teachers")

# %% [markdown]
# Only a simulation can check that figure. The estimates of the lowest 5% make them look worse than
# they are, and those teachers are not the worst.

# %%
truth, estimate = pupils.groupby("teacher")["true_effect"].first(), effects.frame["estimate"]
for name, chosen in (("Selected", bottom.index), ("Lowest", estimate.nsmallest(50).index)):
    print(f"{name}: estimated {estimate[chosen].mean():.3f}, truly {truth[chosen].mean():.3f}")

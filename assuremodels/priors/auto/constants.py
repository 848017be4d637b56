"""The numbers that shape the prior of `auto`, each with its reason.

The model is mu = centre + spread x Z, where the centre and the log of the spread are sums of
effects and Z, the shape, is a small mixture. A unit's "log noise" is the log of its standard error
less the average of that log. The values were set on `random_world` of benchmarks/worlds.py.

benchmarks/auto_constants.py varies each of them, and docs/tables/auto_constants.md has the results.
The notes marked "Measured" sum those up. Regret there is the mean squared distance from the Bayes
rule's posterior means, averaged over the worlds in which the number can matter.
"""

# Effects in the centre and in the log of the spread.
# Measured: halving or doubling one of these raises regret by at most 5%, or by 7% for a quarter of
# the most knots. Regret rises by 92% without interactions, 18% without effects in the spread, 17%
# without winsorising and 10% without steps. Leaving out the slight spline or the random walk costs
# nothing, but no world there has a curve like a random walk.

# The typical standard deviation of an effect: for the centre, as a share of the true means'.
CENTRE_EFFECT, SPREAD_EFFECT = 0.8, 0.5
# The prior chances that the scale has an effect, and that a covariate has. A spread is harder to
# learn than a centre, so it needs more evidence.
CENTRE_CHANCES, SPREAD_CHANCES = (0.55, 0.5), (0.25, 0.1)
# Prior weights of an effect's forms. The lines are in the winsorised variable, in the variable as
# it is, and in its normal score or (for the scale) in the scale rather than its log.
LINE_WEIGHTS = (0.05, 0.3, 0.15)
STEP_WEIGHT = 0.08  # shared among single steps between any two knots
# A line with a slight cubic spline, a line with a strong one, a wave, and a random walk.
CURVE_WEIGHTS = (0.15, 0.3, 0.04, 0.06)
WAVE_WIDTH = 0.35  # of each of the normal bumps that add up to a wave, in normal scores
KNOTS = (5, 40)  # the fewest and the most. Between those, their number grows as n^(1/3)
# A variable is winsorised this many central 90% ranges outside that range, so that a few far values
# do not set the slope of a line.
FENCE = 1.5
INTERACTIONS = 2  # pairs of variables that are added at each search, since each slows every round
# Steps of adaptive ridge, without which a covariate keeps the credit for one that it resembles.
RIDGE_STEPS = 30

# Extrapolation. Where an effect is z of its own standard deviations from its mean, the prior odds
# that it fails to hold are min((z / FAR)^4, MOST_FAILURE_ODDS). If it fails, the share of it that
# is left is N(0, SHARE_LEFT^2). This keeps a few very noisy units from topping a list on a trend.
# Measured: without it, such units' regret triples where the trend fails, and their coverage falls
# by up to 28 points.
FAR, MOST_FAILURE_ODDS, SHARE_LEFT = 10.0, 3.0, 0.4

# The shape. Pairs are the mean and the standard deviation of a normal prior.
# Measured: doubling the mean of `COUNT_SIZE` raises regret by 58% and that of `LOG_SIZE` by 15%.
# Halving or doubling any other raises it by at most 8%. Without the power of the noise, or the
# pull on the size, coverage falls by up to 19 and 7 points.

POWER = (0.6, 0.6)  # of the noise that the spread follows: 0 is independence, and 1 proportion
POWER_LOG_ODDS = 1.0  # for a spread that follows the noise, against one that does not
# The log of a factor on the spread. So far from its mean, this prior is a gentle and nearly
# constant pull upwards, which keeps a small sample's spread from collapsing to zero.
LOG_SIZE = (15.0, 3.0)
# For counts, the spread itself in logs or log-odds, and the standard deviation of its log. This
# prior is proper because single trials say nothing of the spread.
COUNT_SIZE = (0.8, 1.0)
OFFSET_SD = 10.0  # of the whole mixture's location, in the true means' standard deviations: flat
# Of a move in all the components' places together. Places are in spreads, so this is how far the
# centre may follow the spread, as it does where means are positive and skewed.
COMMON_PLACE_SD = 0.15
COMPONENT_SDS = (0.7, 1.0, 0.8)  # of each one's place, log variance and log chance
# The shapes that are tried beside the normal: their components' chances, places and variances, and
# their prior odds against the normal.
TEMPLATES = (
    ([0.75, 0.25], [0, 0], [0.3, 3], 0.3),  # heavy tails
    ([0.75, 0.25], [0, 1.7], [0.2, 0.8], 0.3),  # a long upper tail
    ([0.75, 0.25], [0, -1.7], [0.2, 0.8], 0.2),  # a long lower tail
    ([0.5, 0.25, 0.25], [0, -1.2, 1.2], [0.15, 0.3, 0.3], 0.2),  # three peaks, or light tails
)
# Shapes are weighted by this power of their marginal likelihood, as Laplace's is approximate.
TEMPERING = 0.7
# The posterior chance below which a shape is left out of the average, for speed: while the trends
# are fitted, and in the end.
LEAST_CHANCE_IN_FIT, LEAST_CHANCE = 0.02, 0.005

# An atom at the cost, for means that are exactly zero effects. The other means are the "slab".
# Measured: without `ATOM_RESOLUTION`, coverage falls by up to 54 points. Doubling `SLAB_POWER`
# raises regret by 12%, and doubling `FEWEST_FOR_ATOM` by up to 61%, in samples of 15. Halving or
# doubling any other raises it by at most 4%.

ATOM_CHANCE, ATOM_ODDS = 0.85, 1.5  # its usual chance, and its odds against the normal shape alone
# The prior standard deviation of the slab's log size. Under `LOG_SIZE`, a slab that holds no unit
# would widen without end.
SLAB_SIZE_SD = 0.7
# No data can tell an atom from a narrow component at the cost, and only the atom keeps `fdr=` safe.
# So it has these odds against that component. It takes this share of the component's chance, and
# the variance of what remains is multiplied by the third number.
SWAP_ODDS, SWAP_SHARE, SWAP_WIDENING = 30.0, 0.9, 4.0
# The nearly flat priors of the offset and the size give a slab of little chance too much marginal
# likelihood. Multiplying by this power of the slab's chance takes that back.
SLAB_POWER = 1 + LOG_SIZE[0] / LOG_SIZE[1] ** 2 / 2
# Fewer units cannot show that most means are equal. One or two would be put at the cost on the
# strength of the atom's prior odds alone, even if their estimates are far from it. This guard
# costs some regret where true means do lie near the cost.
FEWEST_FOR_ATOM = 10
# In the outlier component's standard deviations. No mean is at a cost so far from every estimate,
# and fitting an atom at a huge one would overflow.
FURTHEST_ATOM = 100.0
# Means this near to an atom, in standard deviations of the rest of the posterior, cannot be told
# from it. An interval that holds the atom is widened to hold those too.
ATOM_RESOLUTION = 0.4

# Outliers, which a very wide component takes, so that they do not move the rest of the prior.
# Measured: without it, regret is up to 21 times as large. Halving or doubling one of these raises
# regret by at most about 1%.

OUTLIER_CHANCE = 1e-4  # of that component, while the prior is fitted
UNSEEN_OUTLIERS = 1e-3  # added to the number found, so that a new unit may still be one
OUTLIER_WIDTH = 20.0  # its standard deviation, in those of the estimates
OUTLIER_LOG_VARIANCE = 8.0  # its variance for counts, in logs or log-odds

# Error in the fitted prior.
# Measured: these move the average coverage by under one point.

PRIOR_DRAWS = 24  # mixtures drawn from the posterior of the shape, which stand for that error
# The variance of the mixture's mean is at most this many times that of a precision-weighted mean.
# The outer product of the scores overstates it where the estimates agree closely.
MOST_MEAN_VARIANCE = 4.0

# Estimates from rows are moved by level + slope x their excess variance, in standard errors.
# Measured: without the move, the squared error of the posterior means is 2% greater.

MOVE_SDS = (0.2, 0.3)  # of normal priors for the level and the slope, about no move

# The effort of a fit.
# Measured: twice the effort lowers regret by no amount that shows. Half the subsample costs 8%.

# Of fitting the trends and the shapes in turn, at each stage. A shape may gain one component in
# each round but the last two, so this also bounds their number.
MOST_ROUNDS = 6
SHAPE_STEPS = 2  # in the shapes, for each step in the trends
LEAST_GAIN = 0.1  # in a shape's log posterior, below which another step is not worth its time
SUBSAMPLE = 30  # times the root of their number: the units on which shapes are compared
# For counts, the most variance in logs or log-odds from which a fit starts. With rare events, the
# moment estimate can be far too large.
WIDEST_START = 2.0

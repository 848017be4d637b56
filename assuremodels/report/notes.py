"""The notes under a summary. Each appears only when it applies, and says what to do."""

from collections.abc import Iterator

import numpy as np

from assuremodels.data import Ints, listing, show
from assuremodels.inference import SummaryContents

# These decide only whether a note appears, and benchmarks/constants.py varies none of them.
_UNITS_PER_COEFFICIENT = 50  # with fewer, tuning several coefficients lost to the plug-in
_NAMED = 10  # the most rows that a note names, which keeps it to a few lines
_FEW_CLUSTERS = 20  # below this, intervals from resampled clusters are unreliable
_FILTERED = (
    " Were the rows filtered on their estimates, as by keeping each test's best arm? That "
    "overstates welfare: give all the rows, with at_most=1, by=test."
)


def notes(contents: SummaryContents) -> Iterator[str]:
    """The notes to print under a fit's summary, in order, each on one thing that applies."""
    analysis, problem, labels = contents.analysis, contents.analysis.problem, contents.data.labels
    selection, units, tunes = analysis.selection, problem.units, analysis.method.tunes
    selected, constraint = selection.selected, problem.constraint
    if selection.policy.cutoff is not None and not selected.any():
        yield "No unit is likely enough to pay for fdr= to be met. Raise it, or lower the cost."
    elif (selected.all() and not constraint.exact) or not selected.any():
        estimates = problem.family.estimate(units)
        yield (
            f"{'All' if selected.any() else 'No'} units are selected. Check the cost and its "
            f"units: the estimates run from {estimates.min():.4g} to {estimates.max():.4g}."
            + _FILTERED
            * bool(selected.any())
        )
    if reason := contents.unidentified:
        yield f"Coefficients' standard errors are missing where marked nan: {reason}."
    count = len(selection.policy.params)
    if tunes and problem.rule.takes_bounds and count > max(1, len(units) / _UNITS_PER_COEFFICIENT):
        yield (
            f"{count} coefficients are too many to tune on {len(units):,} units. Use fewer "
            "covariates, or the plug-in."
        )
    plugin = contents.rules.loc["plugin"]
    if tunes and selected.any() and plugin["gain_lower"] <= 0 <= plugin["gain_upper"]:
        yield (
            "The data cannot tell this rule from the plug-in, which is the less noisy choice if "
            "its prior is plausible"
            + '; method="stable" leans on it' * _stable_would_help(contents)
            + "."
        )
    if not contents.data.check_noise:
        yield (
            "With check_noise=False the data were not tested against their stated noise. If that "
            "is wrong, or was computed from the estimates, so is every welfare figure here."
        )
    yield from problem.family.notes(units)
    yield from _influence(contents)
    cluster, grouped = units.noise.cluster, units.noise.group is not None
    crowded = 0 if cluster is None or grouped else np.sum(np.bincount(cluster[selected]) > 1)
    if crowded:
        yield (
            f"{crowded:,} clusters of {labels.cluster} have several selected units, whose payoffs "
            f"are assumed to add. For one from each, give at_most=1, by={labels.cluster}."
        )
    yield from _clusters(contents)
    yield from _estimators(contents)
    if contents.baseline == "lottery":
        yield from _limits(contents)
    if constraint.discoveries:
        floors = ", or as the floor allows" * constraint.keeps_floors
        yield f'Every rule but "{contents.baseline}" is cut back as far as fdr= asks{floors}.'
    if any(outcome.cost is not None for outcome in contents.limits):
        yield (
            "A limit's cost is the total welfare that lifting it alone would add to the best "
            "selection. It rests on a prior, and the costs of several limits do not add up."
        )
    yield from constraint.notes(selected, selection.shift)


def _clusters(contents: SummaryContents) -> Iterator[str]:
    """A note if the clusters or groups are too few, or too unequal, for reliable intervals."""
    if (clusters := contents.analysis.averages.clusters) is None:
        return
    if contents.data.labels.cluster is None:
        if clusters.freedom < _FEW_CLUSTERS - 1:
            yield "With so few groups, each kept whole, the intervals are rough."
        return
    remedy = "Use finer clusters if they are valid."
    if clusters.freedom < min(_FEW_CLUSTERS, len(clusters)) / 2:
        largest = int(np.argmax(clusters.shares))
        row = contents.data.index[contents.data.used][np.argmax(clusters.codes == largest)]
        yield (
            f"The cluster of {contents.data.labels.cluster} that has row {show(row)} holds "
            f"{clusters.shares[largest]:.0%} of the weight. Such unequal clusters leave "
            f"{clusters.freedom:.1f} degrees of freedom, so the intervals are rough. {remedy}"
        )
    elif len(clusters) < _FEW_CLUSTERS:
        yield f"With so few clusters the intervals are rough. {remedy}"


def _estimators(contents: SummaryContents) -> Iterator[str]:
    """Notes that explain why two of the summary's figures for one selection may disagree."""
    own, rules = contents.analysis.welfare, contents.rules
    if contents.analysis.figures.candidates:
        yield (
            "Each candidate's welfare is its own, and the best of them is flattered by having won. "
            "Every other figure of welfare allows for that, except the one in sample."
        )
    if contents.lists:
        yield (
            f"Scored as lists that used these estimates, by the posterior alone: "
            f"{listing(contents.lists)}. No limit is applied to a list. For one that ignored the "
            "estimates, or knew more, see score()."
        )
    if own.swap_loss:
        yield (
            "The given thresholds seem to know more than the model, worth "
            f"{own.swap_loss:.4g} a unit. "
            "Welfare leaves out as much of that as fitting could explain. For one rule "
            "that was fixed in advance, the figure in sample is unbiased. For one that was fitted "
            "very flexibly to these estimates, use score(results.selected)."
        )
    if contents.break_even == 1 and not contents.ranks_only and 0 < contents.mistakes[0] < 0.5:
        yield (
            "Mistakes rests on a prior, by which most selected units pay. Welfare and the true "
            "mean correct that prior, and are noisier: read their intervals."
        )
    if len(same := rules.index[(rules["gain_se"] == 0) & (rules["welfare"] != own.value)]):
        yield (
            f"The fit selects the same units as {listing(same)}, so it gains exactly 0. Their "
            "rows' welfare figures are different estimates of one payoff."
        )


def _stable_would_help(contents: SummaryContents) -> bool:
    """Whether the rule was tuned on a noisy objective, for which "stable" is the remedy."""
    return contents.analysis.method_used in ("assure", "cb")


def _limits(contents: SummaryContents) -> Iterator[str]:
    """Notes for a fit under limits: what the comparators face, and any lottery among ties."""
    grouped = contents.data.units.noise.group is not None
    if contents.analysis.problem.constraint.itemised:
        yield "Every rule is held to the limits. The lottery meets them on average."
    else:
        among = "within each group" if grouped else "among all units"
        yield f"Every rule is held to the limit. The lottery is {among}."
    drawn, tied = contents.analysis.selection.lottery
    if tied:
        yield (
            f"{tied:,} units tie on the threshold, and a lottery, set by seed=, took {drawn:,} of "
            f"them. {'predict leaves out all such rows. ' * (not grouped)}"
            "To choose on merit, add a covariate."
        )


def _influence(contents: SummaryContents) -> Iterator[str]:
    """Notes that name gross outliers, and very noisy units that drive the fit or its welfare."""

    def named(rows: Ints) -> str:
        """The units at these positions in words, by their labels in the user's data."""
        labels = contents.data.index[np.flatnonzero(contents.data.used)[rows]]
        return f"row{'s' * (len(rows) > 1)} {listing(map(show, labels), _NAMED)}"

    if len(outliers := contents.outliers):
        estimates = contents.analysis.problem.family.estimate(contents.data.units)
        yield (
            f"Gross outliers, far beyond their noise and the other estimates: {named(outliers)}. "
            f"The furthest is {estimates[outliers[0]]:.4g}, and the median "
            f"{np.median(estimates):.4g}. "
            "If they are mistakes, the fit and its welfare may be too: check the data there."
        )
    remedy = (
        "Check the data there" + ', or use method="stable"' * _stable_would_help(contents) + "."
    )
    rows, count = contents.influential
    if len(rows):
        yield (
            f"Very noisy units drive the fit: without {named(rows)}, it selects {count:,} "
            f"units. {remedy}"
        )
    dominant, share = contents.dominant
    if not set(dominant) <= set(rows) and (share > 0.5 or not len(rows)):
        yield (
            f"A few very noisy units drive the estimates: {share:.0%} of the variance "
            f"of welfare comes from {named(dominant)}. {remedy}"
        )

"""The notes under a summary. Each appears only when it applies, and says what to do."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from assuremodels.formula.columns import listing, show
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.covariance import covariance
from assuremodels.inference.influence import dominant_units, swaying_units
from assuremodels.inference.selection import crowded_clusters
from assuremodels.priors.outliers import gross_outliers
from assuremodels.specification import Specification
from assuremodels.units import Ints

_UNITS_PER_COEFFICIENT = 50  # with fewer, tuning several coefficients lost to the plug-in
_UNSPENT = 0.1  # of a budget
_NAMED = 10  # the most rows in a note
_FEW_CLUSTERS = 20  # below this, intervals from resampled clusters are unreliable


def notes(spec: Specification, analysis: Analysis, rules: pd.DataFrame) -> Iterator[str]:
    """The notes that apply, given the comparison `rules`."""
    fit, units, labels = analysis.fit, spec.sample.units, spec.sample.labels
    selected, tunes = fit.decision.selected, analysis.method.tunes
    if (selected.all() and not analysis.problem.binds(fit)) or not selected.any():
        estimates = spec.sample.family.estimate(units)
        yield (
            f"{'All' if selected.any() else 'No'} units are selected. Check the cost and its "
            f"units: the estimates run from {estimates.min():.4g} to {estimates.max():.4g}."
        )
    if (reason := covariance(analysis)[1]) is not None:
        yield f"Coefficients' standard errors are missing where marked nan: {reason}."
    count = len(fit.params)
    if tunes and spec.rule.takes_bounds and count > max(1, len(units) / _UNITS_PER_COEFFICIENT):
        yield (
            f"{count} coefficients are too many to tune on {len(units):,} units. Use fewer "
            "covariates, or the plug-in."
        )
    plugin = rules.loc["plugin"]
    if tunes and selected.any() and plugin["gain_lower"] <= 0 <= plugin["gain_upper"]:
        yield (
            "The data cannot tell this rule from the plug-in, which is the less noisy choice if "
            "its prior is plausible" + '; method="stable" leans on it' * _is_noisy(analysis) + "."
        )
    if not spec.sample.check_noise:
        yield (
            "With check_noise=False the data were not tested against their stated noise. If that "
            "is wrong, or was computed from the estimates, so is every welfare figure here."
        )
    yield from _influence(spec, analysis)
    if crowded := crowded_clusters(analysis):
        yield (
            f"{crowded:,} clusters of {labels.cluster} have several selected units, whose payoffs "
            "are assumed to add. Choosing one unit from each cluster is not supported."
        )
    yield from _clusters(spec, analysis)
    yield from _estimators(analysis, rules)
    if spec.sample.limit is not None and rules.loc["all", "n_selected"] < len(units):
        yield from _limit(spec, analysis)


def _clusters(spec: Specification, analysis: Analysis) -> Iterator[str]:
    if (clusters := analysis.scorer().grouping) is None:
        return
    remedy = "Use finer clusters if they are valid."
    if clusters.freedom < min(_FEW_CLUSTERS, len(clusters)) / 2:
        largest = int(np.argmax(clusters.shares))
        row = spec.sample.index[spec.sample.used][np.argmax(clusters.codes == largest)]
        yield (
            f"The cluster of {spec.sample.labels.cluster} that has row {show(row)} holds "
            f"{clusters.shares[largest]:.0%} of the weight. Such unequal clusters leave "
            f"{clusters.freedom:.1f} degrees of freedom, so the intervals are wide. {remedy}"
        )
    elif len(clusters) < _FEW_CLUSTERS:
        yield f"With so few clusters the intervals are rough. {remedy}"


def _estimators(analysis: Analysis, rules: pd.DataFrame) -> Iterator[str]:
    """Why two figures for the same selection differ."""
    scorer = analysis.scorer()
    if scorer.limited:
        yield (
            "The two welfare rows are different estimators. The first uses the fact that the limit "
            "fixes how much is selected, so it is usually more precise, and may be the higher."
        )
    elif not scorer.problem.family.unbiased:
        yield "The two welfare rows are different estimators: the second omits each last trial."
    others = rules.iloc[1:]
    if len(
        same := others.index[
            (others["gain_se"] == 0) & (others["welfare"] != analysis.assessment.welfare)
        ]
    ):
        yield (
            f"The fit selects the same units as {listing(same)}, so it gains exactly 0. Their "
            "rows' welfare figures are different estimates of one payoff."
        )


def _is_noisy(analysis: Analysis) -> bool:
    """Whether "stable" would be steadier than what was used."""
    return analysis.method_used in ("assure", "cb")


def _limit(spec: Specification, analysis: Analysis) -> Iterator[str]:
    decision, limit = analysis.fit.decision, analysis.problem.limit
    assert limit is not None
    yield 'Every rule meets the limit, and "all" is a lottery among all units.'
    if decision.lottery[1]:
        yield (
            "{1:,} units tie on the threshold, and a lottery, set by seed=, took {0:,} of them. "
            "predict leaves out all such rows. To choose on merit, add a covariate.".format(
                *decision.lottery
            )
        )
    if not limit.affordable.all():
        yield f"{np.sum(~limit.affordable):,} units cost more than the whole budget, and stay out."
    left = 1 - spec.sample.units.spend[decision.selected].sum() / limit.total
    if limit.kind == "budget" and analysis.problem.binds(analysis.fit) and left > _UNSPENT:
        yield (
            f"{left:.0%} of the budget is left, because the next unit does not fit or does not "
            "pay. With such lumpy spending, check by hand whether smaller units should fill it."
        )


def _influence(spec: Specification, analysis: Analysis) -> Iterator[str]:
    def named(rows: Ints) -> str:
        labels = spec.sample.index[np.flatnonzero(spec.sample.used)[rows]]
        return f"row{'s' * (len(rows) > 1)} {listing(map(show, labels), _NAMED)}"

    if len(wild := gross_outliers(spec.sample.family, spec.sample.units)):
        estimates = spec.sample.family.estimate(spec.sample.units)
        yield (
            f"Gross outliers, far beyond their noise and the other estimates: {named(wild)}. The "
            f"furthest is {estimates[wild[0]]:.4g}, and the median {np.median(estimates):.4g}. If "
            "they are mistakes, the fit and its welfare may be too: check the data there."
        )
    remedy = "Check the data there"
    remedy += ', or use method="stable".' if _is_noisy(analysis) else "."
    rows, count = analysis.found("swaying", lambda: swaying_units(analysis))
    if len(rows):
        yield (
            f"Very noisy units drive the fit: without {named(rows)}, it selects {count:,} "
            f"units. {remedy}"
        )
    loud, share = analysis.found("dominant", lambda: dominant_units(analysis))
    if not set(loud) <= set(rows) and (share > 0.5 or not len(rows)):
        yield (
            f"A few very noisy or extreme units drive the estimates: {share:.0%} of the variance "
            f"of welfare comes from {named(loud)}. {remedy}"
        )

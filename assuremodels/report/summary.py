"""The layout and wording of a fit's summary. Its figures come from `SummaryContents`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assuremodels._tools import Floats
from assuremodels.inference import LimitOutcome, SummaryContents
from assuremodels.report.notes import notes
from assuremodels.report.tables import Report, ReportTable, number

_METHODS = {
    "assure": "ASSURE",
    "stable": "Stable (this package's lower-regret variant of ASSURE)",
    "auto": "Auto (a flexible prior, checked by ASSURE)",
    "cb": "Coupled bootstrap",
    "plugin": "Empirical Bayes plug-in",
    "sure": "Empirical Bayes, by Stein's risk estimate",
    "fixed": "Given thresholds",
    "naive": "Naive rule",
}


def _problem(contents: SummaryContents, digits: int) -> ReportTable:
    """The table that restates the problem and gives the fitted rule. Empty rows are left out."""
    data, analysis, labels = contents.data, contents.analysis, contents.data.labels
    units, family = data.units, analysis.problem.family
    method, used = analysis.method, analysis.method_used
    text = _METHODS.get(used, "Significance test" if "<" in used else f"Empirical Bayes ({used})")
    text += f', in place of "{method.name}" where a limit binds' * (used != method.name)
    text += f", bandwidth {method.bandwidth:.4g}" if method.bandwidth else ""
    counted = f"{len(units):,} used, {len(data.used) - len(units):,} dropped for missing values"
    if (clusters := analysis.averages.clusters) and labels.cluster:
        counted += f"; {len(clusters):,} clusters of {labels.cluster}"
    lo, hi = units.cost.min(), units.cost.max()
    cost = f"{lo:.10g}" if lo == hi else f"{labels.cost}, from {lo:.4g} to {hi:.4g}"
    limits = [_limit(contents, outcome, digits) for outcome in contents.limits]
    limits = limits if analysis.problem.constraint.itemised else ["; ".join(limits)]
    rows = [
        ("Formula", " ".join((labels.formula or f"{data.rule_term}, from arrays").split())),
        ("Where", ", ".join(f"{k} = {v:.10g}" for k, v in labels.constants.items())),
        ("Method", f"{text}; {family.name} family" + ", selecting below" * family.below),
        ("Units", counted + f"; weighted by {labels.weights}" * bool(labels.weights)),
        ("Noise", family.describe(units, labels)),
        *(data.forecaster.describe(labels) if data.forecaster else {}).items(),
        ("Cost", "None was given, so the tables below use 0" if contents.ranks_only else cost),
        *(("Limit", limit) for limit in limits),
        ("Rule", _rule(contents)),
        *analysis.selection.policy.learned(labels).items(),
    ]
    return _headed(rows)


def _headed(rows: Iterable[tuple[str, str]]) -> ReportTable:
    """A table of headings and their sentences, without the rows whose sentence is empty."""
    return ReportTable([[f"{heading}:", text] for heading, text in rows if text])


def _limit(contents: SummaryContents, outcome: LimitOutcome, digits: int) -> str:
    """One limit in words: what it asks, whether it binds, and how it was met or what it costs."""
    if outcome.unfilled:
        count = contents.analysis.selection.selected.sum()
        return f"{outcome.asks}, of which only {count:,} are safe enough"
    if not outcome.binds:
        return f"{outcome.asks}, which does not bind"
    if outcome.shift is not None:
        return f"{outcome.asks}, met by shifting the cost by {number(outcome.shift)}"
    text = outcome.asks + ", which binds" * contents.analysis.problem.constraint.itemised
    text += f" in {outcome.groups:,} of them" if outcome.groups else ""
    return text + ("" if outcome.cost is None else f" and costs {number(outcome.cost, digits)}")


def _cost_text(contents: SummaryContents, per_shift: str) -> str:
    """The cost with any limit's shift added, as text to stand in the formula of a threshold.

    `per_shift` is the text of what multiplies the shift, such as " * spend". Where there are
    several shifts, the word "shift" stands for them.
    """
    cost, shift = contents.data.units.cost, contents.analysis.selection.shift
    base = f"{cost[0]:.10g}" if np.ptp(cost) == 0 else contents.data.labels.cost
    if np.ndim(shift):
        return f"({base} + shift{per_shift})" if cost.any() else f"shift{per_shift}"
    if np.ptp(cost) == 0 and not (shift and per_shift):
        return f"{cost[0] + shift:.{6 if shift else 10}g}"
    if shift:
        return f"({base} {'+' if shift > 0 else '-'} {abs(shift):.4g}{per_shift})"
    return base if base.isidentifier() else f"({base})"


def _selected(contents: SummaryContents) -> str:
    """The sentence on how many units are selected, in how many groups, and how stable that is."""
    analysis, units, family = (
        contents.analysis,
        contents.data.units,
        contents.analysis.problem.family,
    )
    selected, policy = analysis.selection.selected, analysis.selection.policy
    text = f"{selected.sum():,} of {len(units):,} ({selected.mean():.1%})"
    if (group := units.noise.group) is not None:
        text += f", in {len(np.unique(group[selected])):,} of {group.max() + 1:,} groups"
    refits = analysis.welfare.refits
    if refits and len(policy.params) and not analysis.binds and policy.cutoff is None:
        fewest, most = np.quantile(refits.n_selected, [0.05, 0.95])
        text += f"; 90% of refits select {fewest:,.0f} to {most:,.0f}"
    wrong = np.sum(selected & (family.sign * (family.estimate(units) - units.cost) < 0))
    side = "above" if family.below else "below"
    counts = bool(wrong) and not contents.ranks_only
    return text + f". Selected with an estimate {side} cost: {wrong:,}" * counts


def _answer(contents: SummaryContents, digits: int) -> ReportTable:
    """The first table: how many units are selected, what they pay, and how sure that is.

    A quota without a cost has no welfare of its own, so its gain over a lottery is shown.
    """
    selected, units = contents.analysis.selection.selected, contents.data.units
    if not selected.any():
        unmoved = "With no unit selected, welfare is 0 whatever the noise"
        return _headed([("Selected", _selected(contents)), ("Sensitivity", unmoved)])
    interval = f"({100 - 100 * contents.alpha:g}% interval {{}} to {{}})"
    weighted = f", weighted by {contents.data.labels.weights}" * bool(contents.data.labels.weights)
    if contents.ranks_only:
        heading, words = "Total gain", " more than a lottery"
        figures = contents.rules.loc[contents.baseline, ["gain", "gain_lower", "gain_upper"]]
        mistakes = "Not counted, since no cost was given"
    else:
        heading, words = "Total welfare", ""
        figures = contents.analysis.welfare.value, *contents.interval
        share, *ends = map(_percent, contents.mistakes)
        mistakes = f"About {share} do not pay their cost {interval.format(*ends)}"
    value, *ends = (number(each * units.weight.sum(), digits) for each in figures)
    lo, mean, hi, everyone = (number(value, digits) for value in contents.outcome)
    means = f"{mean} for selected units {interval.format(lo, hi)}, against {everyone} for all"
    chose = not (contents.ranks_only and selected.all())  # or there is no lottery to do better than
    return _headed(
        [
            ("Selected", _selected(contents)),
            (heading, f"{value}{words} {interval.format(*ends)}{weighted}" if chose else ""),
            ("True mean", means + weighted if units.weight[selected].any() else ""),
            ("Mistakes", mistakes),
            ("Sensitivity", _sensitivity(contents) if chose else ""),
        ]
    )


def _sensitivity(contents: SummaryContents) -> str:
    """The sentence on how much larger the noise must be for the selection to pay nothing."""
    outcome = "do no better than a lottery" if contents.ranks_only else "pay nothing"
    if contents.break_even == 1:
        return f"Even with the noise as stated, they are estimated to {outcome}"
    if np.isnan(contents.break_even):
        return "Too few units lie near the threshold to tell what more noise would do"
    if np.isinf(contents.break_even):
        return f"The noise would have to be over ten times as large for them to {outcome}"
    return f"They would {outcome} if the noise were {contents.break_even:.2f} times as large"


def _percent(share: float) -> str:
    """A share as a whole percentage, or with one decimal if it is near 0% or 100% but not there."""
    return f"{share:.{int(0.0005 < min(share, 1 - share) < 0.05)}%}"


def _rule(contents: SummaryContents) -> str:
    """The fitted rule as a sentence, "Select where ...", with any limit's shift in its cost."""
    analysis, labels = contents.analysis, contents.data.labels
    policy, many_shifts = analysis.selection.policy, np.ndim(analysis.selection.shift) > 0
    per_shift, how_set = analysis.problem.constraint.shift_text(labels)
    conditions = policy.conditions(replace(labels, cost=_cost_text(contents, per_shift)))
    if any(outcome.unfilled for outcome in contents.limits) and not many_shifts:
        # A quota with places to spare takes all that `fdr=` admits, whose clause comes last.
        conditions = conditions[-1:]
    rule = f"Select where {', and '.join(conditions)}"
    # Some rules, such as given thresholds, are written without the cost, and so without a shift.
    if many_shifts and conditions != policy.conditions(labels):
        rule += f"; {how_set}"
    if len(policy.params) and not analysis.binds and policy.cutoff is None and policy.prior is None:
        level = analysis.problem.rule.significance(policy.params, labels)
        rule += "" if level is None else f", which is a one-sided z test at about p < {level:.2g}"
    return rule


def summarise(
    contents: SummaryContents, coefficients: Mapping[str, Floats], title: str, digits: int
) -> Report:
    """Lay out a fit's summary: the answer, the problem, welfare, coefficients, rules and notes.

    `coefficients` maps each one's name to its estimate, standard error, statistic, p-value and the
    ends of its interval. Figures have `digits` significant digits.
    """
    analysis, own, figure = (
        contents.analysis,
        contents.analysis.welfare,
        partial(number, digits=digits),
    )
    ends = [f"[{contents.alpha / 2:g}", f"{1 - contents.alpha / 2:g}]"]
    label = "Corrected for tuning" if own.refits else "Estimate (nothing was tuned)"
    label = "Corrected for the choice" if analysis.figures.candidates else label
    rows = [
        [label, *map(figure, (own.value, own.se, *contents.interval))],
        ["In sample, uncorrected", *map(figure, analysis.insample), "", ""],
    ]
    tables = [
        _answer(contents, digits),
        _problem(contents, digits),
        ReportTable(rows, ["Welfare per unit", "estimate", "std err", *ends]),
    ]
    if candidates := analysis.figures.candidates:
        rows = [[name, f"{count:,}", *map(figure, rest)] for name, count, *rest in candidates]
        tables.append(ReportTable(rows, ["Candidate", "selected", "welfare", "std err"]))
    if len(coefficients):
        rows = [
            [name, figure(b), figure(se), f"{z:.3f}", f"{p:.3f}", figure(lo), figure(hi)]
            for name, (b, se, z, p, lo, hi) in coefficients.items()
        ]
        role = analysis.problem.rule.role(contents.data.labels)
        test = ["t", "P>|t|"] if analysis.averages.clusters else ["z", "P>|z|"]
        tables.append(ReportTable(rows, [role, "coef", "std err", *test, *ends]))
    shown = contents.rules[["n_selected", "welfare", "gain", "gain_se", "gain_lower", "gain_upper"]]
    rows = [
        [name, f"{count:,}", figure(welfare)]
        + [figure(each) if name != contents.fitted else "" for each in gain]
        for name, count, welfare, *gain in shown.itertuples()
    ]
    tables.append(
        ReportTable(rows, ["Rule", "selected", "welfare", "fit's gain", "std err", *ends])
    )
    return Report(title, tables, _numbered(list(notes(contents))))


def summarise_estimates(
    figures: Mapping[str, Any], controls: pd.DataFrame, notes: Sequence[str]
) -> Report:
    """Lay out the summary of estimates that were made from rows.

    `figures` holds its first table by heading, and `controls` the controls' coefficients.
    """

    def text(value: Any) -> str:
        """A value for the table: text as it is, a rounded float, or a count with commas."""
        if isinstance(value, str):
            return value
        return number(value) if isinstance(value, float) else f"{value:,}"

    tables = [ReportTable([[f"{name}:", text(value)] for name, value in figures.items()])]
    if len(controls):
        body = [[name, *map(number, row)] for name, *row in controls.itertuples()]
        tables.append(ReportTable(body, ["Control", *controls.columns]))
    return Report("Estimates of Units' Effects", tables, _numbered(notes))


def _numbered(notes: Sequence[str]) -> list[str]:
    """The lines under a summary: "Notes:" and each note with its number, or none."""
    return ["Notes:"] * bool(notes) + [f"[{k}] {note}" for k, note in enumerate(notes, 1)]

"""The summary of one fit, from the problem down to the comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assuremodels._tools import Floats, number
from assuremodels.inference import LimitOutcome, SummaryContents
from assuremodels.report.notes import notes
from assuremodels.report.tables import Report, ReportTable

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
    data, labels, method, used = (
        contents.data,
        contents.data.labels,
        contents.method,
        contents.method_used,
    )
    units, family = data.units, contents.problem.family
    text = _METHODS.get(used, "Significance test" if "<" in used else f"Empirical Bayes ({used})")
    text += f', in place of "{method.name}" where a limit binds' * (used != method.name)
    text += f", bandwidth {method.bandwidth:.4g}" if method.bandwidth else ""
    text += f"; {family.name} family" + ", selecting below" * family.below
    counted = f"{len(units):,} used, {len(data.used) - len(units):,} dropped for missing values"
    if contents.clusters and labels.cluster:
        counted += f"; {len(contents.clusters):,} clusters of {labels.cluster}"
    counted += f"; weighted by {labels.weights}" if labels.weights else ""
    lo, hi = units.cost.min(), units.cost.max()
    cost = f"{lo:.10g}" if lo == hi else f"{labels.cost}, from {lo:.4g} to {hi:.4g}"
    rows = [
        ["Formula:", " ".join((labels.formula or f"{data.rule_term}, from arrays").split())],
        ["Where:", ", ".join(f"{k} = {v:.10g}" for k, v in labels.constants.items())],
        ["Method:", text],
        ["Units:", counted],
        ["Noise:", family.describe(units, labels)],
        ["Cost:", "None was given, so the tables below use 0" if contents.ranks_only else cost],
    ]
    limits = [_limit(contents, outcome, digits) for outcome in contents.limits]
    itemised = contents.problem.constraint.itemised
    rows += [["Limit:", text] for text in (limits if itemised else ["; ".join(limits)])]
    return ReportTable([row for row in rows if row[1]] + _rule(contents))


def _limit(contents: SummaryContents, outcome: LimitOutcome, digits: int) -> str:
    """One limit in words: what it asks, whether it binds, and how it was met or what it costs."""
    if outcome.unfilled:
        return (
            f"{outcome.asks}, of which only {contents.selection.selected.sum():,} are safe enough"
        )
    if not outcome.binds:
        return f"{outcome.asks}, which does not bind"
    if outcome.shift is not None:
        return f"{outcome.asks}, met by shifting the cost by {number(outcome.shift)}"
    text = outcome.asks + ", which binds" * contents.problem.constraint.itemised
    text += f" in {outcome.groups:,} of them" if outcome.groups else ""
    return text + ("" if outcome.cost is None else f" and costs {number(outcome.cost, digits)}")


def _cost_text(contents: SummaryContents) -> str:
    """The cost as it enters the threshold."""
    labels, cost, shift = contents.data.labels, contents.data.units.cost, contents.selection.shift
    lever = contents.problem.constraint.shift_text(labels)[0]
    base = f"{cost[0]:.10g}" if np.ptp(cost) == 0 else labels.cost
    if np.ndim(shift):
        return f"({base} + shift{lever})" if cost.any() else f"shift{lever}"
    if np.ptp(cost) == 0 and not (shift and lever):
        return f"{cost[0] + shift:.{6 if shift else 10}g}"
    if shift:
        return f"({base} {'+' if shift > 0 else '-'} {abs(shift):.4g}{lever})"
    return base if base.isidentifier() else f"({base})"


def _answer(contents: SummaryContents, digits: int) -> ReportTable:
    """What a client asks first: how many, what they pay, and how sure that is."""
    selected, units, family = (
        contents.selection.selected,
        contents.data.units,
        contents.problem.family,
    )
    interval = f"({100 - 100 * contents.alpha:g}% interval {{}} to {{}})"
    count = f"{selected.sum():,} of {len(units):,} ({selected.mean():.1%})"
    count += ", in {:,} of {:,} groups".format(*contents.groups) if contents.groups else ""
    policy = contents.selection.policy
    if contents.refit_range and len(policy.params) and not contents.binds and policy.cutoff is None:
        count += "; 90% of refits select {:,.0f} to {:,.0f}".format(*contents.refit_range)
    if not selected.any():
        unmoved = "With no unit selected, welfare is 0 whatever the noise"
        return ReportTable([["Selected:", count], ["Sensitivity:", unmoved]])
    side = "above" if family.below else "below"
    wrong = np.sum(selected & (family.sign * (family.estimate(units) - units.cost) < 0))
    count += f". Selected with an estimate {side} cost: {wrong:,}" * bool(
        wrong and contents.mistakes
    )

    weighted = f", weighted by {contents.data.labels.weights}" * bool(contents.data.labels.weights)
    heading, words, figures = "Total welfare:", "", np.take(contents.welfare, [0, 2, 3])
    if contents.ranks_only:  # the row after the default rules is the one that ignores the estimates
        heading, words = "Total gain:", " more than a lottery"
        figures = contents.rules[["gain", "gain_lower", "gain_upper"]].to_numpy()[4]
    value, *limits = (number(each * units.weight.sum(), digits) for each in figures)
    paid = f"{value}{words} {interval.format(*limits)}{weighted}"
    lo, mean, hi, everyone = (number(value, digits) for value in contents.outcome)
    means = f"{mean} for selected units {interval.format(lo, hi)}, against {everyone} for all"
    mistakes = "Not counted, since no cost was given"
    if contents.mistakes:
        mistakes = f"About {{}} do not pay their cost {interval}".format(
            *map(_percent, contents.mistakes)
        )
    rows = [["Selected:", count], [heading, paid], ["True mean:", means + weighted]]
    if not units.weight[selected].any():
        rows.pop()
    rows += [["Mistakes:", mistakes], ["Sensitivity:", _sensitivity(contents)]]
    unchosen = contents.ranks_only and selected.all()  # so there is no lottery to do better than
    return ReportTable([rows[0], *rows[2:-1]] if unchosen else rows)


def _sensitivity(contents: SummaryContents) -> str:
    outcome = "do no better than a lottery" if contents.ranks_only else "pay nothing"
    if contents.break_even == 1:
        return f"Even with the noise as stated, they are estimated to {outcome}"
    if np.isnan(contents.break_even):
        return "Too few units lie near the threshold to tell what more noise would do"
    if np.isinf(contents.break_even):
        return f"The noise would have to be over ten times as large for them to {outcome}"
    return f"They would {outcome} if the noise were {contents.break_even:.2f} times as large"


def _percent(share: float) -> str:
    return f"{share:.{int(0.0005 < min(share, 1 - share) < 0.05)}%}"


def _rule(contents: SummaryContents) -> list[list[str]]:
    policy, labels = (
        contents.selection.policy,
        replace(contents.data.labels, cost=_cost_text(contents)),
    )
    conditions, constraint = policy.conditions(labels), contents.problem.constraint
    if any(outcome.unfilled for outcome in contents.limits) and not np.ndim(
        contents.selection.shift
    ):
        conditions = conditions[-1:]  # a quota with places to spare takes all that `fdr=` admits
    rule = f"Select where {', and '.join(conditions)}"
    if np.ndim(contents.selection.shift) and labels.cost in rule:
        rule += f"; {constraint.shift_text(labels)[1]}"
    if len(policy.params) and not contents.binds and policy.cutoff is None and policy.prior is None:
        level = contents.problem.rule.significance(policy.params, labels)
        rule += "" if level is None else f", which is a one-sided z test at about p < {level:.2g}"
    learned = policy.learned(contents.data.labels)
    return [["Rule:", rule], *([f"{name}:", text] for name, text in learned.items())]


def summarise(
    contents: SummaryContents, coefficients: Mapping[str, Floats], title: str, digits: int
) -> Report:
    """The report. `coefficients` has each one's estimate, error, statistic, p-value and limits."""
    figure = partial(number, digits=digits)
    limits, rules = [f"[{contents.alpha / 2:g}", f"{1 - contents.alpha / 2:g}]"], contents.rules
    label = "Corrected for tuning" if contents.refit_range else "Estimate (nothing was tuned)"
    welfare = [
        [
            "Corrected for the choice" if contents.candidates else label,
            *map(figure, contents.welfare),
        ],
        ["In sample, uncorrected", *map(figure, contents.insample), "", ""],
    ]
    header = ["Welfare per unit", "estimate", "std err", *limits]
    tables = [_answer(contents, digits), _problem(contents, digits), ReportTable(welfare, header)]
    if len(coefficients):
        rows = [
            [name, figure(b), figure(se), f"{z:.3f}", f"{p:.3f}", figure(lo), figure(hi)]
            for name, (b, se, z, p, lo, hi) in coefficients.items()
        ]
        letter = "t" if contents.clusters else "z"
        header = [
            contents.problem.rule.role(contents.data.labels),
            "coef",
            "std err",
            letter,
            f"P>|{letter}|",
            *limits,
        ]
        tables.append(ReportTable(rows, header))
    shown = np.array(
        [rules[k] for k in ("welfare", "gain", "gain_se", "gain_lower", "gain_upper")]
    ).T
    rows = [
        [name, f"{count:,}", *map(figure, figures)]
        for name, count, figures in zip(rules.index, rules["n_selected"], shown, strict=True)
    ]
    rows[0][3:] = [""] * 4
    header = ["Rule", "selected", "welfare", "fit's gain", "std err", *limits]
    tables.append(ReportTable(rows, header))
    if contents.candidates:
        rows = [
            [name, f"{count:,}", *map(figure, own)] for name, count, *own in contents.candidates
        ]
        tables.insert(3, ReportTable(rows, ["Candidate", "selected", "welfare", "std err"]))
    return Report(title, tables, _numbered(list(notes(contents))))


def summarise_estimates(
    contents: Mapping[str, Any], controls: pd.DataFrame, notes: Sequence[str]
) -> Report:
    """The report on estimates that were made from rows."""

    def text(value: Any) -> str:
        if isinstance(value, str):
            return value
        return number(value) if isinstance(value, float) else f"{value:,}"

    tables = [ReportTable([[f"{name}:", text(value)] for name, value in contents.items()])]
    if len(controls):
        body = [[name, *map(number, figures)] for name, *figures in controls.itertuples()]
        tables.append(ReportTable(body, ["Control", *controls.columns]))
    return Report("Estimates of Units' Effects", tables, _numbered(notes))


def _numbered(notes: Sequence[str]) -> list[str]:
    return ["Notes:"] * bool(notes) + [f"[{k}] {note}" for k, note in enumerate(notes, 1)]

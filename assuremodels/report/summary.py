"""The summary of one fit, from the problem down to the comparison."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from assuremodels.inference.analysis import Analysis
from assuremodels.inference.assessment import cross_fitted
from assuremodels.inference.selection import selected_mean
from assuremodels.report.notes import notes
from assuremodels.report.tables import Report, Table, number
from assuremodels.specification import Specification

if TYPE_CHECKING:
    from assuremodels.results import Results

_METHODS = {
    "assure": "ASSURE",
    "stable": "Stable (this package's lower-regret variant of ASSURE)",
    "cb": "Coupled bootstrap",
    "plugin": "Empirical Bayes plug-in",
    "sure": "Empirical Bayes, by Stein's risk estimate",
    "fixed": "Thresholds fixed in advance",
    "naive": "Naive rule",
    "p<0.05": "Significance test",
}
_REFIT_RANGE = (0.05, 0.95)


def _problem(spec: Specification, analysis: Analysis) -> Table:
    sample, labels, method = spec.sample, spec.sample.labels, analysis.method
    units, family = sample.units, sample.family
    used = analysis.method_used
    text = _METHODS.get(used, f"Empirical Bayes ({used})")
    text += f', in place of "{method.name}" where a limit binds' * (used != method.name)
    text += f", bandwidth {method.bandwidth:.4g}" if method.bandwidth else ""
    text += f"; {family.name} family" + ", selecting below" * family.below
    counted = f"{len(units):,} used, {len(sample.used) - len(units):,} dropped for missing values"
    if labels.cluster:
        counted += f"; {analysis.scorer().clusters:,} clusters of {labels.cluster}"
    counted += f"; weighted by {labels.weights}" if labels.weights else ""
    lo, hi = units.cost.min(), units.cost.max()
    cost = f"{lo:.10g}" if lo == hi else f"{labels.cost}, from {lo:.4g} to {hi:.4g}"
    rows = [
        ["Formula:", " ".join((labels.formula or f"{sample.term}, from arrays").split())],
        ["Where:", ", ".join(f"{k} = {v:.10g}" for k, v in labels.constants.items())],
        ["Method:", text],
        ["Units:", counted],
        ["Cost:", cost],
        ["Limit:", _limit(spec, analysis)],
    ]
    return Table([row for row in rows if row[1]])


def _limit(spec: Specification, analysis: Analysis) -> str:
    if spec.sample.limit is None:
        return ""
    kind, total = spec.sample.limit
    spent = spec.sample.units.spend[analysis.fit.decision.selected].sum()
    text = {
        "top": f"exactly {total:,} units",
        "at_most": f"at most {total:,} units",
        "budget": f"{total:,.10g} of {spec.sample.labels.spend} ({spent:,.10g} spent)",
    }[kind]
    if not analysis.problem.binds(analysis.fit):
        return f"{text}, which does not bind"
    return f"{text}, met by shifting the cost by {number(analysis.fit.shift)}"


def _cost_text(spec: Specification, shift: float) -> str:
    """The cost as it enters the threshold."""
    labels, cost = spec.sample.labels, spec.sample.units.cost
    lever = f" * {labels.spend}" * bool(labels.spend) + f" / {labels.weights}" * bool(
        labels.weights
    )
    if np.ptp(cost) == 0 and not (shift and lever):
        return f"{cost[0] + shift:.{6 if shift else 10}g}"
    base = f"{cost[0]:.10g}" if np.ptp(cost) == 0 else labels.cost
    if shift:
        return f"({base} {'+' if shift > 0 else '-'} {abs(shift):.4g}{lever})"
    return base if base.isidentifier() else f"({base})"


def _selection(results: "Results", spec: Specification, analysis: Analysis, alpha: float) -> Table:
    fit, units, family = analysis.fit, spec.sample.units, spec.sample.family
    names, selected = spec.names._replace(cost=_cost_text(spec, fit.shift)), fit.decision.selected
    count = f"{results.n_selected:,} of {len(units):,} ({selected.mean():.1%})"
    refits = analysis.assessment.refits
    if refits is not None and not analysis.problem.binds(fit):
        lo, hi = np.quantile(refits.n_selected, _REFIT_RANGE)
        count += f"; 90% of refits select {lo:,.0f} to {hi:,.0f}"
    wrong = np.sum(selected & (family.sign * (family.estimate(units) - units.cost) < 0))
    side = "above" if family.below else "below"
    count += f". Selected with an estimate {side} cost: {wrong:,}" if selected.any() else ""
    rows = [["Rule:", f"Select where {fit.policy.describe(names)}"], ["Selected:", count]]
    if fit.prior is not None:
        rows.insert(1, ["Prior:", fit.prior.describe(names.covariates, names.scale)])
    if spec.sample.limit is not None and selected.any():
        mean, se, everyone = selected_mean(analysis)
        reach = analysis.scorer().critical(alpha) * se
        lo, mean, hi = np.clip([mean - reach, mean, mean + reach], *family.mean_range)
        text = (
            f"The selected units' true mean is about {number(mean)} ({1 - alpha:.0%} interval "
            f"{number(lo)} to {number(hi)}), against {number(everyone)} for "
            "all units."
        )
        rows.insert(0, ["Outcome:", text])
    return Table(rows)


def summarise(
    results: "Results",
    spec: Specification,
    analysis: Analysis,
    rules: pd.DataFrame,
    alpha: float,
    title: str,
) -> Report:
    """The report, given the comparison `rules`."""
    limits = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    label = "Cross-fitted" if cross_fitted(analysis.fit) else "Corrected for tuning"
    if analysis.assessment.refits is None:
        label = "Estimate (nothing was tuned)"
    corrected = results.welfare, results.welfare_se, *results.welfare_conf_int(alpha)
    insample = results.welfare_insample, results.welfare_insample_se
    welfare = [
        [label, *map(number, corrected)],
        ["In sample, uncorrected", *map(number, insample), "", ""],
    ]
    tables = [
        _problem(spec, analysis),
        _selection(results, spec, analysis, alpha),
        Table(welfare, ["Welfare per unit", "estimate", "std err", *limits]),
    ]
    if len(results.params):
        columns = [results.params, results.bse, results.tvalues, results.pvalues]
        figures = np.column_stack([*columns, results.conf_int(alpha)])
        rows = [
            [name, number(b), number(se), f"{z:.3f}", f"{p:.3f}", number(lo), number(hi)]
            for name, (b, se, z, p, lo, hi) in zip(spec.param_names, figures, strict=True)
        ]
        letter = "t" if results.use_t else "z"
        tables.append(
            Table(rows, ["Threshold", "coef", "std err", letter, f"P>|{letter}|", *limits])
        )
    shown = rules[["welfare", "gain", "gain_se", "gain_lower", "gain_upper"]].to_numpy()
    rows = [
        [name, f"{count:,}", *map(number, figures)]
        for name, count, figures in zip(rules.index, rules["n_selected"], shown, strict=True)
    ]
    rows[0][3:] = [""] * 4
    tables.append(Table(rows, ["Rule", "selected", "welfare", "fit's gain", "std err", *limits]))
    numbered = [f"[{k}] {note}" for k, note in enumerate(notes(spec, analysis, rules), 1)]
    return Report(title, tables, ["Notes:"] * bool(numbered) + numbered)

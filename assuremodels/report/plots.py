"""Plots of results."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import Floats, Labels
from assuremodels.procedures import Problem, Selection
from assuremodels.report.axes import Axes, Figure, axes, finish, name_points, name_rows, plain

_STYLES: tuple[Any, ...] = ("-", "--", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3)), (0, (2, 1)))
# From Okabe and Ito's palette for colour-blind readers. The dashes tell them apart in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_SHOWN = 15_000  # the most units that are drawn: more would hide one another
_SLICES = 150  # the number of steps, across and up, in which a rule's boundary is drawn
# The fewest units behind each median, where thresholds differ at one standard error.
_PER_SLICE = 15
_TAIL = 0.005  # the share of estimates in each tail that may be left out of view as outliers
_WIDE = 30.0  # standard errors that span more than this factor get a log scale
_FEW_POINTS = 20  # a curve with no more is drawn as separate points


def welfare(
    ax: "Axes | None",
    curve: pd.DataFrame,
    marks: Mapping[str, float],
    xlabel: str,
    unit: str,
    alpha: float,
) -> "Figure":
    """Plot a welfare `curve` inside its pointwise and simultaneous bands at level 1 - `alpha`.

    Values that are near the best are marked along the bottom, and each of `marks`, such as the
    fitted value, gets a vertical line. `unit` names the units of welfare.
    """
    ax, curve = axes(ax), curve.sort_values("value")
    x, few = curve["value"].to_numpy(), len(curve) <= _FEW_POINTS
    for kind, grey in (("simultaneous", "0.9"), ("pointwise", "0.75")):
        lo, hi = curve[f"{kind}_lower"], curve[f"{kind}_upper"]
        label = f"{100 - 100 * alpha:g}% {kind}"
        if few:
            ax.vlines(x, lo, hi, color=grey, linewidth=8, label=label)
        else:
            ax.fill_between(x, lo, hi, color=grey, linewidth=0, label=label)
    ax.plot(x, curve["welfare"], "o" if few else "-", color="black", label="Estimate, in sample")
    floor = np.where(curve["near_best"], curve["simultaneous_lower"].min(), np.nan)
    ax.plot(x, floor, "s", color="0.35", markersize=2.5, label="Near the best")
    for (name, value), style in zip(marks.items(), ("--", ":"), strict=False):
        if np.isfinite(value):
            line = [curve["simultaneous_lower"].min(), curve["simultaneous_upper"].max()]
            ax.plot([value] * 2, line, style, color="black", lw=1.2, label=f"{name}: {value:.4g}")
    return finish(ax, xlabel, f"Welfare per unit ({unit})")


def _view(values: Floats) -> tuple[float, float]:
    """The limits of an axis that shows all `values` except gross outliers, with a margin.

    It reaches beyond the central 99% of the values by at most their own range.
    """
    lo = np.quantile(values, _TAIL, method="higher")
    hi = np.quantile(values, 1 - _TAIL, method="lower")
    reach = (hi - lo) or np.inf
    lo, hi = max(lo - reach, values.min()), min(hi + reach, values.max())
    margin = 0.05 * (hi - lo) or 1.0
    return lo - margin, hi + margin


def _boundary(scale: Floats, thresholds: Floats, spread: float) -> tuple[Floats, Floats, bool]:
    """The points through which to draw a rule's boundary, and whether they are medians.

    The `thresholds` are sorted by `scale`. If their total variation is small beside `spread`, they
    are taken for a function of the scale, and thinned. Otherwise they depend on more than the
    scale, and each slice of units gives its median.
    """
    jumps = np.abs(np.diff(thresholds))
    if jumps.sum() < 4 * spread:  # a function of the standard error alone varies little in all
        kept = np.flatnonzero(np.diff(np.cumsum(np.append(0, jumps)) // (spread / _SLICES)))
        even = np.linspace(0, len(scale) - 1, _SLICES, dtype=int)
        kept = np.union1d(np.append(kept, kept + 1), even)
        return scale[kept], thresholds[kept], False
    count = np.clip(len(scale) // _PER_SLICE, 1, _SLICES // 5)
    slices = np.array_split(np.arange(len(scale)), count)
    x, y = (np.array([np.median(v[rows]) for rows in slices]) for v in (scale, thresholds))
    return x, y, True


def decisions(
    ax: "Axes | None",
    problem: Problem,
    labels: Labels,
    rules: Mapping[str, Selection],
    names: Mapping[int, str],
) -> "Figure":
    """Plot the estimates against their standard errors, with the boundary of each of `rules`.

    Markers are filled for the units that the first rule selects. The units at the positions in
    `names` are labelled, and always drawn. The legend says if others are thinned or out of view.
    """
    ax, units, family = axes(ax), problem.units, problem.family
    order = np.argsort(units.stated, kind="stable")
    scale, estimates = units.stated[order], family.estimate(units)[order]
    selected = next(iter(rules.values())).selected[order]
    named = np.isin(order, list(names))
    shown = named.copy()
    shown[np.linspace(0, len(units) - 1, _SHOWN, dtype=int)] = True
    lo, hi = _view(estimates)
    if ax.get_yscale() == "log":
        positive = estimates[estimates > 0]
        lo, hi = np.exp(_view(np.log(positive if len(positive) else np.ones(1))))
    lo, hi = estimates[named].min(initial=lo), estimates[named].max(initial=hi)
    visible = (estimates >= lo) & (estimates <= hi)
    size = float(np.clip(90 / np.sqrt(shown.sum()), 1.5, 5))
    for name, rows, edge, face in (
        ("Not selected", ~selected, "0.75", "none"),
        ("Selected", selected, "0.45", "0.45"),
    ):
        drawn, label = rows & shown & visible, f"{name} ({rows.sum():,})"
        ax.plot(
            scale[drawn], estimates[drawn], "o", ms=size, mec=edge, mfc=face, mew=0.6, label=label
        )
    ends = scale[[0, -1]] * ([1, 1] if scale[-1] > scale[0] else [0.9, 1.1])
    for (name, fit), dashes, colour in zip(rules.items(), cycle(_STYLES), cycle(_COLOURS)):
        thresholds = (fit.thresholds / family.exposure(units.scale))[order]
        if not np.isnan(thresholds).any():
            near = np.clip(thresholds, lo - (hi - lo) / 4, hi + (hi - lo) / 2)
            spread = 0.0 if np.ndim(fit.shift) and np.ptp(fit.shift) else 2 * (hi - lo)
            x, y, typical = _boundary(scale, near, spread)
            if scale[-1] == scale[0]:
                x, y = ends, np.full(2, np.median(near))
            y = np.where((y > lo - (hi - lo) / 4) & (y <= hi), y, np.nan)
            label = plain(name) + ", median" * typical + f" ({fit.selected.sum():,})"
            ax.plot(x, y, linestyle=dashes, color=colour, linewidth=1.8, label=label)
    if np.ptp(units.cost) == 0:
        ax.plot(ends, [units.cost[0]] * 2, ":", color="black", linewidth=1, label="Cost")
    if scale[-1] > _WIDE * scale[0] and ax.get_xscale() == "linear":
        ax.set_xscale("log")
    ax.set_ylim(lo, hi)
    hidden = int(np.sum(~visible))
    remarks = [f"{shown.sum():,} of {len(units):,} units drawn"] * (not shown.all())
    remarks += [f"{hidden:,} out of view"] * bool(hidden)
    xlabel = labels.scale or family.scale_name
    figure = finish(ax, xlabel, family.estimate_name(labels), "; ".join(remarks) or None)
    name_points(ax, np.c_[scale, estimates][named], [names[k] for k in order[named]])
    return figure


def gains(ax: "Axes | None", rules: pd.DataFrame, unit: str, alpha: float) -> "Figure":
    """Plot the fitted rule's gain in welfare over each other rule, with its interval.

    `rules` is the table of comparisons, whose first row is the fitted rule itself.
    """
    ax, rules = axes(ax), rules.iloc[1:]
    places = -np.arange(len(rules))
    ax.axvline(0, color="0.6", linewidth=1)
    ax.hlines(places, rules["gain_lower"], rules["gain_upper"], color="black")
    ax.plot(rules["gain"], places, "o", color="black")
    name_rows(ax, [f"{plain(name)} ({count:,})" for name, count in rules["n_selected"].items()])
    xlabel = f"Fit's gain per unit\n({unit}), with {100 - 100 * alpha:g}% interval"
    return finish(ax, xlabel, "Other rule (units selected)")


def cost_path(
    ax: "Axes | None",
    path: pd.DataFrame,
    coefficient: str | None,
    own: float,
    unit: str,
    ylabel: str,
) -> "Figure":
    """Plot a `coefficient`, or else the number selected, against the cost at which it was refitted.

    A vertical line marks the model's `own` cost, if that is in the range.
    """
    ax, path = axes(ax), path.sort_values("cost")
    name = coefficient or "n_selected"
    values = path.get(f"{name} (coef)", path.get(name, np.full(len(path), np.nan)))
    ax.plot(path["cost"], values, "o", color="black", markersize=3, label="Refitted at each cost")
    ax.plot(path["cost"], values, color="0.7", linewidth=1, zorder=1)
    if path["cost"].min() <= own <= path["cost"].max():
        ax.axvline(own, color="black", linestyle=":", ymax=0.85, label=f"Model's cost: {own:.4g}")
    return finish(ax, f"Cost ({unit})", ylabel)


def boxes(ax: "Axes | None", runs: Mapping[str, Floats], label: str) -> "Figure":
    """Draw a horizontal box plot of each method's simulated `runs`, the first at the top."""
    ax = axes(ax)
    ax.boxplot(
        list(runs.values()),
        positions=-np.arange(len(runs)),
        orientation="horizontal",
        whis=(5, 95),
        widths=0.55,
        patch_artist=True,
        showcaps=False,
        boxprops={"facecolor": "0.85"},
        medianprops={"color": "black", "lw": 1.8},
        flierprops={"marker": ".", "mec": "0.5", "ms": 3},
    )
    name_rows(ax, list(map(plain, runs)))
    return finish(ax, f"{label} (boxes hold half of the runs, whiskers 90%)", "")

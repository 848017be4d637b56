"""The plot of each unit's posterior."""

import numpy as np
import pandas as pd

from assuremodels.procedures import Problem
from assuremodels.report.axes import Axes, Figure, axes, finish, name_rows, plain, unit_name

_NAMED = 120  # the most units that a new figure is made tall enough to name
_ROW, _MARGINS = 8.5, 110  # the height in points of each name's row, and of the margins
_SHOWN = 1000  # the most units that are drawn: more would hide one another


def plot_units(
    given: "Axes | None", table: pd.DataFrame, problem: Problem, unit: str, alpha: float
) -> "Figure":
    """Plot each unit's posterior mean and interval from `table`, the best payoff at the top.

    Selected units are black. Units are named if there is room, on the `given` axes or in a new
    figure, and are otherwise shown by rank. `unit` names the units of the means.
    """
    ax, count, cost = axes(given), len(table), problem.units.cost
    figure = ax.figure.figure
    if given is None and count <= _NAMED:
        figure.set_figheight(max(figure.get_figheight(), (_MARGINS + _ROW * count) / 72))
    room = 72 * ax.get_window_extent().height / figure.dpi
    named = count <= _NAMED if given is None else count * _ROW <= room
    order = np.argsort(problem.family.sign * (cost - table["mean"].to_numpy()), kind="stable")
    places = np.unique(np.linspace(0, count - 1, _SHOWN).round().astype(int))
    shown, heights = table.iloc[order[places]], -places if named else places + 1
    for chosen, name, grey in ((True, "Selected", "black"), (False, "Not selected", "0.55")):
        rows = (shown["selected"] == chosen).to_numpy()
        ends, faint = (shown[end][rows] for end in ("lower", "upper")), 1 if named else 0.35
        ax.hlines(heights[rows], *ends, color=grey, linewidth=1 if named else 0.5, alpha=faint)
        ax.plot(
            shown["mean"][rows],
            heights[rows],
            "o",
            ms=4 if named else 1.5,
            mec=grey,
            mfc=grey if chosen else "white",
            label=f"{name} ({np.sum(table['selected'] == chosen):,})",
        )
    if cost.any() or table["lower"].min() < 0 < table["upper"].max():
        marker, size = "|" if np.ptp(cost) else ":", 6 if named else 1
        ax.plot(cost[order[places]], heights, marker, color="black", ms=size, label="Cost")
    if named:
        name_rows(ax, [plain(unit_name(label)) for label in shown.index])
        ax.tick_params(axis="y", labelsize=_ROW - 1.5, length=0)
    else:
        ax.set_ylim(count + 0.5, 0.5)
    note = f"{len(shown):,} of {count:,} units drawn" if len(shown) < count else None
    xlabel = f"Posterior mean ({unit}), with {100 - 100 * alpha:g}% interval"
    return finish(ax, xlabel, "" if named else "Rank", note, room=False)

"""Plots of a fitted prior, in black and grey."""

from typing import TYPE_CHECKING

from assuremodels.report.axes import axes, finish
from assuremodels.units import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DATA, _POINTS = "0.8", "0.6"  # greys that stay behind the black of the prior
_LEAST_SHARE = 1e-6  # one unit in a million; a prior's tails fall without end
_BAND = 2  # prior standard deviations on either side of the mean


def _estimates(ax: "Axes | None", edges: Floats, shares: Floats) -> tuple["Axes", str | None]:
    """Axes with the histogram, and a note if it leaves any estimates out."""
    ax = axes(ax)
    ax.stairs(shares, edges, fill=True, color=_DATA, label="Estimates")
    hidden = round(1 - float(shares.sum()), 12)
    return ax, f"{100 * hidden:.2g}% of estimates are out of view" if hidden > 0 else None


def _stand_on_zero(ax: "Axes") -> None:
    """Start the shares at zero or, on a log scale, a little below the least that can be seen."""
    logarithmic = ax.get_yscale() == "log"
    ax.set_ylim(bottom=max(ax.get_ylim()[0], _LEAST_SHARE) if logarithmic else 0)


def atoms(
    ax: "Axes | None", edges: Floats, shares: Floats, support: Floats, weights: Floats, label: str
) -> "Figure":
    """A discrete prior over the histogram of the estimates."""
    ax, note = _estimates(ax, edges, shares)
    margin = edges[1] - edges[0]
    shown = (support >= edges[0] - margin) & (support <= edges[-1] + margin) | (note is None)
    ax.vlines(support[shown], 0, weights[shown], color="black", linewidth=1)
    ax.plot(support[shown], weights[shown], "o", color="black", markersize=4, label="Prior's atoms")
    _stand_on_zero(ax)
    return finish(ax, label, "Share of units", note)


def curve(
    ax: "Axes | None", edges: Floats, shares: Floats, points: Floats, heights: Floats, label: str
) -> "Figure":
    """A continuous prior, as its probability in one bin's width, over the histogram."""
    ax, note = _estimates(ax, edges, shares)
    ax.plot(points, heights, color="black", label="Prior")
    _stand_on_zero(ax)
    return finish(ax, label, "Share of units in a bin", note)


def by_scale(
    ax: "Axes | None",
    data: tuple[Floats, Floats],
    band: tuple[Floats, Floats, Floats],
    xlabel: str,
    ylabel: str,
) -> "Figure":
    """Estimates against their standard errors, with the prior's mean and spread at each."""
    ax, (scales, mean, spread) = axes(ax), band
    ax.plot(*data, ".", color=_POINTS, markersize=3, label="Estimates")
    ax.plot(scales, mean, color="black", label="Prior mean")
    for side, name in ((1, f"Mean \N{PLUS-MINUS SIGN} {_BAND} prior s.d."), (-1, None)):
        ax.plot(scales, mean + side * _BAND * spread, "--", color="black", linewidth=1, label=name)
    ax.set_xscale("log")
    return finish(ax, xlabel, ylabel)


def by_count(ax: "Axes | None", counts: Floats, means: Floats, raw: Floats, label: str) -> "Figure":
    """Robbins's estimate at each count, beside the count's own rate."""
    ax = axes(ax)
    ax.plot(counts, raw, "--", color=_POINTS, label="Observed rate")
    ax.plot(counts, means, "o-", color="black", markersize=4, label="Robbins's estimate")
    return finish(ax, label, "Rate")

"""Helpers for all plots, which must be legible in grey and show users' names as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from assuremodels._tools import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:  # matplotlib is slow to import, so that waits for the first plot
    Axes = Figure = Any

_PLAIN_POWERS = (-3, 5)  # tick labels beyond these powers of ten would run together
_LEGEND_MARKER = 5  # points, however small the markers in a crowded plot are
_LONGEST = 40  # characters of a unit's name that are shown
_HEADROOM = 0.07  # the share of the axes' height that is added for each row of the legend
# The distances, in points, at which a name is tried beside its marker.
_GAPS = (4, 12, 20, 30, 42, 56)
# The directions in which a name is tried, best first: right, left, above, below, then diagonals.
_ANGLES = np.pi / 6 * np.array([0, 6, 3, 9, 1, 5, 11, 7, 2, 4, 10, 8])


def axes(ax: "Axes | None") -> "Axes":
    """The user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def plain(text: str) -> str:
    """`text` escaped so that matplotlib shows it as it is, in a legend or a tick's label.

    Otherwise dollar signs would start mathematics, and a leading underscore would hide a legend
    entry.
    """
    return ("\N{ZERO WIDTH SPACE}" * text.startswith("_") + text).replace("$", r"\$")


def unit_name(label: object) -> str:
    """A unit's index label as text, with a MultiIndex's levels joined, cut to fit a plot."""
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."


def name_rows(ax: "Axes", labels: Sequence[str]) -> None:
    """Label the rows of a plot on its vertical axis, at the heights 0, -1, -2 and so on.

    The axis is made linear, since a log scale cannot show those heights.
    """
    ax.set_yscale("linear")
    ax.set_yticks(-np.arange(len(labels)), labels)
    ax.set_ylim(0.5 - len(labels), 0.5)


def name_points(ax: "Axes", points: Floats, names: Sequence[str]) -> None:
    """Write each of `names` beside its point, where it overlaps least with markers and names.

    Places are tried from the nearest outward, and one that is not adjacent gets a line to its
    point.
    """
    if not names:
        return
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, scale = FontProperties(size="x-small"), 72 / ax.figure.dpi
    spots, (low, high) = ax.transData.transform(points) * scale, ax.bbox.get_points() * scale
    gaps, angles = (each.ravel() for each in np.meshgrid(_GAPS, _ANGLES, indexing="ij"))
    ways = np.c_[np.cos(angles), np.sin(angles)]
    centres, halves = spots, np.full(spots.shape, _GAPS[0] / 2)  # of the boxes that are taken
    for point, spot, name in zip(points, spots, names, strict=True):
        width = text_to_path.get_text_width_height_descent(name, font, False)[0]
        half = np.array([width + 2, font.get_size()]) / 2
        offsets = ways * (gaps[:, None] + half)
        places = spot + offsets
        clashes = np.all(np.abs(places[:, None] - centres) < half + halves, axis=2).sum(axis=1)
        outside = np.any((places - half < low) | (places + half > high), axis=1)
        best = np.argmin(clashes + 2 * outside)
        centres, halves = np.vstack([centres, places[best]]), np.vstack([halves, half])
        line = {"arrowstyle": "-", "lw": 0.4, "color": "0.4", "shrinkA": 0, "shrinkB": 2}
        ax.annotate(
            plain(name),
            tuple(point),
            offsets[best],
            textcoords="offset points",
            ha="center",
            va="center",
            fontproperties=font,
            arrowprops=line if gaps[best] > _GAPS[0] else None,
            bbox={"pad": 0, "visible": False},
            in_layout=False,
        )


def finish(
    ax: "Axes", xlabel: str, ylabel: str, note: str | None = None, room: bool = True
) -> "Figure":
    """Label the axes, add a legend if anything has a label, and return the figure.

    With `room`, the vertical axis is extended to hold the legend above the data. Otherwise the
    legend goes above the axes. `note` is its title.
    """
    from matplotlib.ticker import ScalarFormatter

    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_powerlimits(_PLAIN_POWERS)
    ax.set_xlabel(xlabel, parse_math=False, usetex=False)
    ax.set_ylabel(ylabel, parse_math=False, usetex=False)
    if entries := len(ax.get_legend_handles_labels()[1]):
        scale = ax.yaxis.get_transform()
        bottom, top = scale.transform(np.array(ax.get_ylim()))
        rows = -(-entries // 2) + (note is not None)
        top += room * _HEADROOM * (rows + 0.5) * (top - bottom)
        ax.set_ylim(*scale.inverted().transform(np.array([bottom, top])))
        legend = ax.legend(
            title=note,
            alignment="left",
            fontsize="small",
            title_fontsize="small",
            frameon=False,
            loc="upper left" if room else "lower left",
            ncols=2 if room else 3,
            bbox_to_anchor=None if room else (0, 1),
        )
        for line in legend.get_lines():
            line.set_markersize(_LEGEND_MARKER)
    ax.spines[["top", "right"]].set_visible(False)
    return ax.figure.figure

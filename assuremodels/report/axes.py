"""What all plots share. They are black and grey, and show users' names as plain text."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLAIN_POWERS = (-3, 5)  # tick labels beyond these powers of ten would run together
_LEGEND_MARKER = 5  # points, however small the markers in a crowded plot are
_HEADROOM = 0.07  # of the axes' height, added for each row of the legend


def axes(ax: "Axes | None") -> "Axes":
    """The user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def plain(text: str) -> str:
    """The text as a legend or a tick must be given it, to show it as it is."""
    return ("\N{ZERO WIDTH SPACE}" * text.startswith("_") + text).replace("$", r"\$")


def finish(ax: "Axes", xlabel: str, ylabel: str, note: str | None = None) -> "Figure":
    """Label the axes, put any legend in room made above the data, and return the figure."""
    ax.set_xlabel(xlabel, parse_math=False, usetex=False)
    ax.set_ylabel(ylabel, parse_math=False, usetex=False)
    if entries := len(ax.get_legend_handles_labels()[1]):
        bottom, top = ax.get_ylim()
        rows = -(-entries // 2) + (note is not None)
        ax.set_ylim(bottom, top + _HEADROOM * (rows + 0.5) * (top - bottom))
        style: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "frameon": False}
        legend = ax.legend(title=note, loc="upper left", alignment="left", ncols=2, **style)
        for line in legend.get_lines():
            line.set_markersize(_LEGEND_MARKER)
    ax.spines[["top", "right"]].set_visible(False)
    return ax.figure.figure

"""What a plot of a prior shows, as plain numbers."""

from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats, Ints

CURVE_POINTS = 400
_TAIL = 0.02  # a plot reaches past these tails by half their distance, and leaves out the rest
_MIN_BINS, _MAX_BINS = 10, 60


class Picture(NamedTuple):
    """A plot's marks, each as (style, x, y, label), and the labels of its axes.

    `report.prior` defines the styles and does the drawing.
    """

    marks: list[tuple[str, Floats, Floats, str | None]]
    xlabel: str
    ylabel: str


def evenly(values: Floats, count: int) -> Ints:
    """The positions of at most `count` rows, evenly spaced in the order of `values`.

    They let a plot stand for all the units by a representative few.
    """
    return np.argsort(values)[np.linspace(0, len(values) - 1, min(count, len(values)), dtype=int)]


def histogram(values: Floats) -> tuple[Floats, Floats]:
    """The edges of equal bins that leave out far outliers, and each bin's share of `values`."""
    low = np.quantile(values, _TAIL, method="higher")
    high = np.quantile(values, 1 - _TAIL, method="lower")
    margin = (high - low) / 2 or np.inf
    shown = values[(values >= low - margin) & (values <= high + margin)]
    counts, edges = np.histogram(shown, int(np.clip(np.sqrt(len(values)), _MIN_BINS, _MAX_BINS)))
    return edges, counts / len(values)

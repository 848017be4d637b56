"""The line through a class along which a welfare curve runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from assuremodels.data import Floats

POINTS = 201
_SWEEP = 3.5  # how far a curve takes the median threshold, in standard errors
_STEP = 1e-6  # of a finite difference, as a share of the parameter


class Axis(NamedTuple):
    """What varies, in words; its value at the fit; its default values; the parameters at any."""

    label: str
    fitted: float
    values: Floats
    params: Callable[[float], Floats] | None  # None if what varies is the cost


def along(params: Floats, index: int, name: str, thresholds: Callable, noise: Floats) -> Axis:
    """One parameter, taken far enough to move typical `thresholds` well beyond their noise."""

    def moved(value: float) -> Floats:
        return np.where(np.arange(len(params)) == index, value, params)

    value = float(params[index])
    step = _STEP * (abs(value) or 1.0)
    speed = np.abs(thresholds(moved(value + step)) - thresholds(params)) / (step * noise)
    half = _SWEEP / np.median(speed[speed > 0]) if speed.any() else 1.0
    centre = value if len(params) > 1 else 0.0
    lo, hi = min(centre - half, value - half / 4), max(centre + half, value + half / 4)
    return Axis(name, value, np.linspace(lo, hi, POINTS), moved)

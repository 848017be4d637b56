"""The global maximum over one parameter, on which thresholds depend linearly."""

import numpy as np

from assuremodels.data import Floats
from assuremodels.families import Summand
from assuremodels.search.ascent import climb
from assuremodels.search.objective import Optimum, best_of, total
from assuremodels.search.scan import highest_peaks, profile
from assuremodels.search.steps import best_step

PRECISION = 1e-7  # of a final climb, in standard errors: about what rounding lets it see
_WORK = 3000.0  # evaluations that a scan may spend on each unit; ordinary data need about 60
_RIVALS = 6  # peaks that are climbed exactly, if the scan cannot tell them from the highest
_SCAN_ERROR = 0.01  # a bound on the scan's error, as a share of the curve's range
_ZOOMS, _WINDOW = 3, 8  # rescans of terms too fine for a whole line; their half-width in points


def _peaks(
    summand: Summand, base: Floats, direction: Floats, lo: float, hi: float, zooms: int
) -> list[tuple[float, float]]:
    """Where the maximum may be, each place with the spacing of the scan that found it."""
    values, resolved = profile(summand, base, direction, lo, hi, _WORK)
    positions, heights = highest_peaks(values, lo, hi, _RIVALS)
    spacing = (hi - lo) / (len(values) - 1)
    rivals = list(positions[heights >= heights[0] - _SCAN_ERROR * (heights[0] - values.min())])
    found = [(position, spacing) for position in rivals]
    if not resolved and zooms:
        # A unit whose threshold moves very fast crosses its own estimate close to zero.
        for centre in rivals[:2] + [0.0] * bool(lo < 0 < hi):
            window = max(lo, centre - _WINDOW * spacing), min(hi, centre + _WINDOW * spacing)
            found += _peaks(summand, base, direction, *window, zooms - 1)
    return found


def maximise_line(
    summand: Summand,
    base: Floats,
    direction: Floats,
    lo: float,
    hi: float,
    start: float | None = None,
) -> Optimum:
    """Maximise over t in [lo, hi] at thresholds base + t direction; no lower than at `start`."""
    summand, kept = summand.live()
    if kept is not None:
        base, direction = base[kept], direction[kept]
    if summand.stepped:
        position, value, on_edge = best_step(summand, base, direction, lo, hi)
        return Optimum(np.array([position]), value, on_edge)
    peaks = _peaks(summand, base, direction, lo, hi, _ZOOMS)
    middle, radius = (lo + hi) / 2, (hi - lo) / 2
    centred, column = base + middle * direction, direction[None, :]

    def above(position: float, spacing: float) -> Optimum:
        point, precision = np.array([position - middle]), min(PRECISION, 1e-4 * spacing)
        return Optimum(*climb(summand, centred, column, point, radius, spacing / 4, precision))

    best = best_of([above(*peak) for peak in peaks])
    if start is not None and total(summand, base + start * direction) > best.value:
        best = above(start, peaks[0][1])
    return best._replace(point=np.clip(best.point + middle, lo, hi))

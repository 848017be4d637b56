"""Facts about the units as a group, for a summary."""

import numpy as np
from scipy import special

from assuremodels.inference.analysis import Analysis

_IMPLAUSIBLE, _NARROW = (
    1e-4,
    0.8,
)  # the p-value and the variance ratio below which spread is too low


def selected_mean(analysis: Analysis) -> tuple[float, float, float]:
    """The selected units' estimated mean of mu, its standard error, and all units' mean."""
    scorer, own, family = analysis.scorer(), analysis.assessment, analysis.problem.family
    units = analysis.problem.units
    share = scorer.mean(own.selected) or np.nan
    total = family.sign * own.welfare + scorer.mean(units.cost * own.selected)
    return total / share, own.se(scorer) / share, scorer.mean(family.estimate(units))


def crowded_clusters(analysis: Analysis) -> int:
    """How many clusters have several selected units."""
    cluster = analysis.problem.units.cluster
    if cluster is None:
        return 0
    return int(np.sum(np.bincount(cluster[analysis.fit.decision.selected]) > 1))


def too_little_spread(analysis: Analysis) -> float | None:
    """Normal estimates' spread over that of their noise, if no true means could make it so low."""
    units = analysis.problem.units
    if not analysis.problem.family.has_bandwidth or units.cluster is not None:
        return None
    centre = np.average(units.y, weights=(units.scale.min() / units.scale) ** 2)
    squares, freedom = np.sum(((units.y - centre) / units.scale) ** 2), len(units) - 1
    low = squares < _NARROW * freedom and special.chdtr(freedom, squares) < _IMPLAUSIBLE
    return float(np.sqrt(squares / freedom)) if low else None

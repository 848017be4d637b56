"""Facts about the units as a group, for a summary."""

import numpy as np

from assuremodels.inference.analysis import Analysis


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

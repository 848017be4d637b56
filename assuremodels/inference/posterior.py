"""A row for each unit: its mean free of the winner's curse, and how sure that is."""

import numpy as np
import pandas as pd

from assuremodels._tools import threads
from assuremodels.data import Floats, Ints, ModelData
from assuremodels.families import Family
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.ranks import ranks
from assuremodels.inference.robust import robust_intervals
from assuremodels.priors.auto.prior import Mixed

_FIGURES = ["mean", "sd", "lower", "upper", "prob_pays"]
_TOLERANCE = 1e-5  # of an interval's end, in posterior standard deviations: finer than is printed


def _figures(family: Family, distribution: Mixed, alpha: float) -> Floats:
    """Summarise some units' `distribution` of true means, for the table of posteriors.

    The rows are the mean, the standard deviation, the ends of a 1 - `alpha` interval, and the
    chance that the unit pays its cost.
    """
    lower, upper = distribution.interval(alpha, _TOLERANCE)
    pays = distribution.pays(family.below)
    return np.array([distribution.mean(), distribution.std(), lower, upper, pays])


def _on_rows(data: ModelData, names: list[str], table: Floats) -> pd.DataFrame:
    """A frame on all rows of the user's data, from a `table` with a row for each of `names`.

    `table` has a column for each fitted unit. Rows of the data that the fit left out get missing
    values, so that the frame lines up with the user's.
    """
    columns = {name: data.on_rows(row, name).array for name, row in zip(names, table, strict=True)}
    return pd.DataFrame(columns, index=data.index, copy=False)


def robust_table(data: ModelData, analysis: Analysis, alpha: float) -> pd.DataFrame:
    """Each row's linearly shrunk mean, and an interval that needs no prior to be right."""
    return _on_rows(data, ["mean", "lower", "upper"], robust_intervals(analysis.problem, alpha))


def posterior_table(data: ModelData, analysis: Analysis, alpha: float) -> pd.DataFrame:
    """Each row's posterior mean, spread, interval and chance of paying, and its rank.

    A row that has no estimate gets the prior's figures, and no rank.
    """
    family, units = analysis.problem.family, analysis.problem.units
    posteriors, rng = (
        analysis.posterior_model.posteriors(units),
        np.random.default_rng(analysis.seed),
    )

    def figures(block: slice) -> Floats:
        """The posterior's figures for one block of the units, small enough to hold in memory."""
        return _figures(family, posteriors.of(block), alpha)

    def draw(rows: Ints, count: int) -> Floats:
        """`count` posterior draws, as rows, of the payoffs of the units at the positions `rows`.

        Ranking each draw gives the intervals for the units' ranks.
        """
        parts = (rows[block] for block in posteriors.prior.blocks(len(rows)))
        means = [posteriors.of(part).rvs((count, len(part)), random_state=rng) for part in parts]
        return family.sign * (np.hstack(means) - units.cost[rows])

    blocks = posteriors.prior.blocks(len(units))
    table = np.hstack(list(threads.run(figures, blocks, blocks[0].stop, analysis.n_jobs, "Units")))
    surplus = family.sign * (table[[0, 3, 2] if family.below else [0, 2, 3]] - units.cost)
    places = ranks(units.group, units.known_order(), surplus, draw, alpha)
    frame = _on_rows(data, _FIGURES, table)
    if data.unmeasured:
        rows, blank = data.unmeasured
        for block, prior in analysis.posterior_model.before(blank, units):
            frame.iloc[rows[block]] = _figures(family, prior, alpha).T
    for name, row in zip(["rank", "rank_lower", "rank_upper"], places, strict=True):
        frame[name] = row if data.used.all() else data.on_rows(row, name).array
    return frame

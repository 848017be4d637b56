"""The migration from format 2, which kept less of a unit's rows.

Its `auto` priors lack the keys `strays`, `unproven` and `quasi`, whose defaults read them as they
were fitted.
"""

from dataclasses import replace

import numpy as np

from assuremodels.data import ModelData
from assuremodels.families import Family


def completed(data: ModelData, family: Family) -> ModelData:
    """The data with what a quasi-likelihood needs.

    The rows' shape was not kept, so they may be skewed. Nor was the variance without each piece,
    so it is taken to be a typical unit's, and says nothing of the mean.
    """
    if "shift" not in (noise := data.units.noise):
        return data
    gap = np.zeros((len(data.units), 1 + noise["shift"].shape[1]))
    rest = noise["pooled"][:, None] + gap[:, 1:]
    noise = noise | {"gap": gap, "rest": rest, "support": (), "asymmetry": 1.0, "binary": False}
    return replace(data, units=family.prepared(replace(data.units, noise=noise)))

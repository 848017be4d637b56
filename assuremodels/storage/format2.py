"""The migration from format 2, which kept less of a unit's rows.

Its `auto` priors lack the keys `strays`, `unproven` and `quasi`, whose defaults read them as they
were fitted.
"""

from typing import Any

import numpy as np


def migrate(data: dict[str, Any]) -> dict[str, Any]:
    """A model's `data` saved in format 2, with the fields that format 3 added, so that it opens.

    Only estimates made from rows are affected. `rest`, an estimate's variance as estimated with
    some of its rows left out, was not kept. It is taken to be a typical unit's, which says nothing
    of the unit's mean. `gap`, the correction for estimates that are not linear in their rows, is
    zero. Nor was the shape of the rows' distribution kept, whose default allows them to be skewed.
    """
    units = data["units"]
    if "shift" not in (noise := dict(units.get("noise", {"items": ()})["items"])):
        return data
    gap = np.zeros((len(units["y"]), 1 + noise["shift"].shape[1]))
    noise |= {"gap": gap, "rest": noise["pooled"][:, None] + gap[:, 1:]}
    return data | {"units": units | {"noise": {"kind": "dict", "items": list(noise.items())}}}

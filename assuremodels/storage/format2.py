"""The migration from format 2, which kept less of a unit's rows.

Its `auto` priors lack the keys `strays`, `unproven` and `quasi`, whose defaults read them as they
were fitted.
"""

from typing import Any

import numpy as np


def migrate(data: dict[str, Any]) -> dict[str, Any]:
    """A model's saved `data`, with what format 3 added to the noise of estimates from rows.

    The variance without each piece was not kept, so it is taken to be a typical unit's, which says
    nothing of the unit's mean. Nor was the rows' shape kept, whose default allows them to be
    skewed.
    """
    units = data["units"]
    if "shift" not in (noise := dict(units.get("noise", {"items": ()})["items"])):
        return data
    gap = np.zeros((len(units["y"]), 1 + noise["shift"].shape[1]))
    noise |= {"gap": gap, "rest": noise["pooled"][:, None] + gap[:, 1:]}
    return data | {"units": units | {"noise": {"kind": "dict", "items": list(noise.items())}}}

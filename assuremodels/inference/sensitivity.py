"""What the same selection pays if the noise is greater than was stated.

By Stein's identity, the winner's curse of a fixed rule is proportional to the noise's variance.
What tuning adds to it is measured by refits, and so at the true noise already.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from assuremodels.data import Floats
from assuremodels.inference.findings import Findings
from assuremodels.inference.implied import Selection
from assuremodels.inference.welfare import WelfareEstimate


def _face_value(findings: Findings) -> tuple[float, Floats]:
    """The selection's welfare if estimates were true, less tuning's part, and its summands."""
    scorer, selected = findings.scorer(), findings.fit.selected
    summands = scorer.payoffs * selected
    return scorer.mean(summands) + scorer.known(selected) - findings.welfare.flattery, summands


def _under(findings: Findings, factor: float) -> WelfareEstimate:
    own, (face, summands), ratio = findings.welfare, _face_value(findings), factor**2
    value = np.clip(face - ratio * (face - own.value), *findings.scorer().possible(own.selected))
    scaled = {"drift": ratio * own.drift, "mismatch": ratio**2 * own.mismatch}
    summands = own.summands + (ratio - 1) * (own.summands - summands)
    return replace(own, value=float(value), summands=summands, **scaled)  # type: ignore[arg-type]


def sensitivity(findings: Findings, factors: Floats) -> pd.DataFrame:
    """A row for each factor by which the true standard errors exceed the stated ones."""
    if factors.min() <= 0:
        raise ValueError(
            "factors must be positive: 1.25 makes each standard error a quarter larger."
        )
    scorer, own = findings.scorer(), findings.welfare.selection
    least = scorer.implied.variance(own, Selection.regardless(0 * own.selected)) ** 0.5
    estimates = zip(factors, (_under(findings, factor) for factor in factors), strict=True)
    rows = [(each.value, max(each.se(scorer), factor * least)) for factor, each in estimates]
    return pd.DataFrame(rows, pd.Index(factors, name="factor"), ["welfare", "welfare_se"])


def break_even(findings: Findings, against: float) -> float:
    """The factor at which welfare falls to `against`: 1 if it is no higher, or infinity."""
    welfare, face = findings.welfare.value, _face_value(findings)[0]
    if welfare <= against:
        return 1.0
    return float(np.sqrt((face - against) / (face - welfare))) if face > welfare else np.inf

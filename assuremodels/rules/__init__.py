"""Classes of threshold rules, each a map from parameters to the units' thresholds.

A class also says where a search for its best member should look. `RULES` registers the classes by
their terms in a formula.
"""

from assuremodels.rules.among import AmongRule
from assuremodels.rules.base import (
    Axis,
    Bounds,
    Extra,
    Guide,
    RuleClass,
    Search,
    compass,
    surface_of,
)
from assuremodels.rules.close import CloseRule
from assuremodels.rules.ensemble import EnsembleRule, Panel
from assuremodels.rules.linear import CutoffRule, LinearRule, ShrinkRule, TStatRule
from assuremodels.rules.user import Rule, UserRule

RULES: dict[str, type[RuleClass]] = {
    kind.name: kind
    for kind in (CutoffRule, TStatRule, ShrinkRule, CloseRule, AmongRule, EnsembleRule)
}

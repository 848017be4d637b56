"""Classes of threshold rules: parameters to thresholds, with a start and a search region."""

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

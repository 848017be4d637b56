"""Classes of threshold rules: parameters to thresholds, with a start and a search region."""

from assuremodels.rules.among import AmongRule
from assuremodels.rules.base import RuleClass
from assuremodels.rules.close import CloseRule
from assuremodels.rules.ensemble import EnsembleRule
from assuremodels.rules.linear import LinearRule

RULES: dict[str, type[RuleClass]] = {
    "cutoff": LinearRule,
    "tstat": LinearRule,
    "shrink": LinearRule,
    "close": CloseRule,
    "among": AmongRule,
    "ensemble": EnsembleRule,
}

"""Refits, the correction for tuning, comparisons, curves and diagnostics."""

from assuremodels.inference.facts import Facts
from assuremodels.inference.findings import Figures, Findings
from assuremodels.inference.scoring import Scorer
from assuremodels.inference.welfare import Refits, WelfareEstimate

"""Refits, the correction for tuning, comparisons, curves and diagnostics."""

from assuremodels.inference.analysis import Analysis, StoredFigures
from assuremodels.inference.facts import SummaryContents
from assuremodels.inference.limits import LimitOutcome
from assuremodels.inference.scoring import PaperEstimator, UnitAverages
from assuremodels.inference.welfare import Refits, WelfareEstimate

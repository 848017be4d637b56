"""Refits, the correction for tuning, comparisons, curves and diagnostics."""

from assuremodels.inference.analysis import Analysis, StoredFigures
from assuremodels.inference.averages import PaperEstimator, UnitAverages
from assuremodels.inference.contents import SummaryContents
from assuremodels.inference.limits import LimitOutcome
from assuremodels.inference.welfare import Refits, WelfareEstimate

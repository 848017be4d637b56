"""What a selection pays and how sure that is, with comparisons, curves and diagnostics.

Start with `analysis`, which holds a fit and computes its figures on demand. `welfare` estimates
what the fit pays, from the `payoffs` under a posterior and refits on halves of the units.
"""

from assuremodels.inference.analysis import Analysis, StoredFigures
from assuremodels.inference.averages import PaperEstimator, UnitAverages
from assuremodels.inference.contents import SummaryContents
from assuremodels.inference.limits import LimitOutcome
from assuremodels.inference.welfare import Refits, WelfareEstimate

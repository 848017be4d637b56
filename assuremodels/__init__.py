"""Choose which of many noisily measured units to select, with ASSURE and empirical Bayes."""

from assuremodels import datasets
from assuremodels._tools.docs import complete as _complete
from assuremodels.data.arrays import total
from assuremodels.effects import Estimates, estimates
from assuremodels.errors import ConvergenceError, DataError, FormulaError
from assuremodels.formulas import assure, best_of, empirical_bayes
from assuremodels.mixing import npmle
from assuremodels.model import Assure, EmpiricalBayes
from assuremodels.report.prior import FittedPrior
from assuremodels.report.side_by_side import summary_col
from assuremodels.results import Results, load
from assuremodels.rules.user import Rule
from assuremodels.simulation import Simulation, simulate

__version__ = "0.2.0"

__all__ = [
    "Assure",
    "ConvergenceError",
    "DataError",
    "EmpiricalBayes",
    "Estimates",
    "FittedPrior",
    "FormulaError",
    "Results",
    "Rule",
    "Simulation",
    "assure",
    "best_of",
    "datasets",
    "empirical_bayes",
    "estimates",
    "load",
    "npmle",
    "simulate",
    "summary_col",
    "total",
]
_complete(*map(globals().get, __all__), *map(vars(datasets).get, datasets.__all__))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

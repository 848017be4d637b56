"""From a formula and a data frame, or from arrays, to validated units."""

from assuremodels.formula.arrays import from_arrays
from assuremodels.formula.building import from_formula
from assuremodels.formula.columns import numbers
from assuremodels.formula.labels import Labels
from assuremodels.formula.sample import Sample
from assuremodels.formula.scope import caller_scope

__all__ = ["Labels", "Sample", "caller_scope", "from_arrays", "from_formula", "numbers"]

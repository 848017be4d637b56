"""Maximise estimated welfare, a weighted sum of units' summands, over a rule's parameters.

Where thresholds are linear in the parameters, `maximise_line` searches one parameter and `Ball`
several, in the coordinates of a `Frame`. `Surface` searches thresholds of any other form.
"""

from assuremodels.search.ascent import Optimum, best_of, total
from assuremodels.search.ball import Ball
from assuremodels.search.frame import Frame, tempered
from assuremodels.search.line import maximise_line
from assuremodels.search.surface import Surface

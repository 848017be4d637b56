"""Maximise a weighted sum of summands over a rule's parameters."""

from assuremodels.search.ascent import Optimum, best_of, total
from assuremodels.search.ball import Ball
from assuremodels.search.frame import Frame, tempered
from assuremodels.search.line import maximise_line
from assuremodels.search.surface import Surface

"""From a formula and a data frame, or from arrays, to validated units."""

from assuremodels.data.arrays import from_arrays
from assuremodels.data.building import from_formula
from assuremodels.data.checks import (
    Fault,
    by_role,
    determined_alone,
    named_columns,
    varies_in_group,
)
from assuremodels.data.columns import Table, as_series, listing, numbers, on_rows, refuse, show
from assuremodels.data.expressions import caller_scope
from assuremodels.data.later import read_later
from assuremodels.data.model_data import ModelData, spread
from assuremodels.data.moderation import each_distinct, mean_log
from assuremodels.data.noise import Dispersion, Noise, RowNoise, Thinning
from assuremodels.data.recipe import Recipe, own_estimate
from assuremodels.data.rows.measured import Measured
from assuremodels.data.syntax import COMMON_OPTIONS, IN_TOTAL, LABELS, NUMBERS, SETTING
from assuremodels.data.units import Bools, Floats, Ints, Labels, Units
from assuremodels.data.views import stacked, with_views

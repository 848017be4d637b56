"""Families: the distribution of a unit's observation given its true mean.

Each family says which columns it reads, which data contradict it, and how the welfare of a
threshold is estimated (its `Summand`). `FAMILIES` registers those that users can name.
"""

from assuremodels.families.atoms import Observations
from assuremodels.families.base import FAMILIES, VARIANTS, Family, get_family
from assuremodels.families.binomial import Binomial
from assuremodels.families.checks import check_model, check_thresholds
from assuremodels.families.checks.second import check_independent
from assuremodels.families.counts import Counts
from assuremodels.families.gaussian import Gaussian
from assuremodels.families.kernels import NORMAL, SINC, enough, kernel
from assuremodels.families.left_out import LeftOut, working_moments
from assuremodels.families.poisson import Poisson
from assuremodels.families.studentised import Studentised
from assuremodels.families.summand import BLOCK, Summand, add_block, tiled

FAMILIES.update({kind.name: kind for kind in (Gaussian, Poisson, Binomial)})
VARIANTS[Gaussian] = {"rows": LeftOut, "df": Studentised}

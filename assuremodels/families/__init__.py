"""Families: the distribution of a unit's observation given its true mean.

Each family says which columns it reads, which data contradict it, and how the welfare of a
threshold is estimated (its `Summand`). `FAMILIES` registers those that users can name.
"""

from assuremodels.data import Noise
from assuremodels.errors import FormulaError
from assuremodels.families.atoms import Observations
from assuremodels.families.base import Family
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

FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in (Gaussian, Poisson, Binomial)}


def get_family(name: str, select: str = "above") -> Family:
    """The family called `name`, selecting "above" or "below" the threshold."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family={name!r} is unknown. Use one of {list(FAMILIES)}.")
    if select not in ("above", "below"):
        raise ValueError(f'select={select!r} is unknown. Use "above" or "below".')
    return FAMILIES[name](below=select == "below")


def family_for(family: Family, noise: Noise) -> Family:
    """The variant of `family` that suits the way in which the standard errors were measured.

    That is `LeftOut` for estimates whose rows are at hand, `Studentised` for standard errors with
    degrees of freedom, and otherwise `family` itself. Both variants need normal estimates, and
    neither can be combined with a shared control arm, so other combinations are refused.
    """
    kind = LeftOut if noise.rows else None if noise.df is None else Studentised
    if kind and type(family) not in (Gaussian, kind):
        raise FormulaError(f'An Estimates, or df=, needs family="gaussian", not "{family.name}".')
    if noise.control is not None and (kind or type(family) is not Gaussian):
        raise FormulaError(
            "shared= needs normal estimates with known standard errors, so not counts, df= or an "
            "Estimates. Give each arm's difference from the control, with its standard error."
        )
    return kind(family.below) if kind else family

"""Noise models: the columns that each reads, its checks and its summand."""

from assuremodels.data import Units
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
from assuremodels.families.pooled import Pooled, follow_estimates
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


def family_for(family: Family, units: Units) -> Family:
    """The form of the family that allows for how these units' noise was measured."""
    kind = LeftOut if "shift" in units.noise else Studentised if "df" in units.extras else None
    if kind and type(family) not in (Gaussian, kind):
        raise FormulaError(f'An Estimates, or df=, needs family="gaussian", not "{family.name}".')
    if not kind and type(family) is Gaussian and "by" in units.extras and follow_estimates(units):
        return Pooled(family.below)
    return kind(family.below) if kind else family

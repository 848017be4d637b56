"""Families of observations: a unit's welfare summand for a threshold."""

from assuremodels.families.base import Family
from assuremodels.families.binomial import Binomial
from assuremodels.families.gaussian import Gaussian
from assuremodels.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "binomial": Binomial,
}


def get_family(name: str, select: str = "above") -> Family:
    """The family called `name`, selecting "above" or "below" the threshold."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family={name!r} is unknown. Use one of {list(FAMILIES)}.")
    if select not in ("above", "below"):
        raise ValueError(f'select={select!r} is unknown. Use "above" or "below".')
    return FAMILIES[name](below=select == "below")

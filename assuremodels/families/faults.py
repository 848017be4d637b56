"""Data that a family cannot describe. Each check is dispatched on the family's class."""

from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from assuremodels.families.base import Family
from assuremodels.families.binomial import Binomial
from assuremodels.families.counts import Counts
from assuremodels.families.gaussian import Gaussian
from assuremodels.families.poisson import Poisson
from assuremodels.units import Bools, Units

COUNT_FORMULAS = (
    '"events ~ shrink(exposure) | cost=K" with family="poisson" or '
    '"successes ~ shrink(trials) | cost=K" with family="binomial"'
)


class Fault(NamedTuple):
    """The rows, if any, where a field of `Units` has a problem."""

    field: str
    rows: Bools
    problem: str
    remedy: str


@singledispatch
def needs_scale(family: Family) -> bool:
    """Whether the rule term must name a scale. If it need not, the scale is 1."""
    return True


@needs_scale.register
def _(family: Poisson) -> bool:
    return False


@singledispatch
def row_faults(family: Family, units: Units, ranked: bool) -> Iterator[Fault]:
    """What single rows can get wrong. `ranked` says that top= is given; y may be NaN."""
    remedy = f"The {family.scale_name} must be above zero."
    yield Fault("scale", units.scale <= 0, "is not positive", remedy)


@row_faults.register
def _gaussian_faults(family: Gaussian, units: Units, ranked: bool) -> Iterator[Fault]:
    yield Fault("scale", units.scale < 0, "is negative", "A standard error must be positive.")
    remedy = (
        "A standard error must be positive. Zeros usually come from rates with no events: model "
        f"the counts themselves, as {COUNT_FORMULAS}."
    )
    yield Fault("scale", units.scale == 0, "is zero", remedy)


@row_faults.register
def _count_faults(family: Counts, units: Units, ranked: bool) -> Iterator[Fault]:
    remedy = f"Give the count itself, not a rate, and its {family.scale_name} in the rule term."
    yield Fault("y", units.y < 0, "is a negative count", remedy)
    yield Fault("y", units.y > np.floor(units.y), "is not a whole number", remedy)
    yield from row_faults.dispatch(Family)(family, units, ranked)
    if not ranked:
        remedy = (
            "Counts need a positive cost, or every unit pays its way. Give cost=, the rate at "
            "which a unit breaks even, or top=."
        )
        yield Fault("cost", units.cost <= 0, "is not positive", remedy)


@row_faults.register
def _binomial_faults(family: Binomial, units: Units, ranked: bool) -> Iterator[Fault]:
    yield from _count_faults(family, units, ranked)
    remedy = 'Give the number of trials, or use family="poisson" for an exposure.'
    yield Fault("scale", units.scale > np.floor(units.scale), "is not a whole number", remedy)
    yield Fault("y", units.y > units.scale, "is above its number of trials", remedy)
    remedy = "A binomial cost is a proportion: write 5% as 0.05."
    yield Fault("cost", units.cost >= 1, "is not below 1", remedy)

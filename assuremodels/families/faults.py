"""Data that a family cannot describe. Each check is dispatched on the family's class."""

from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.errors import DataError
from assuremodels.families.base import Family
from assuremodels.families.binomial import Binomial
from assuremodels.families.counts import Counts
from assuremodels.families.gaussian import Gaussian
from assuremodels.families.poisson import Poisson
from assuremodels.units import Bools, Floats, Units

FEW_EVENTS = 10  # below this a count is far from normal, and its own standard error misleads
MANY_ROWS = 0.1  # the share of rows with few events from which a Gaussian fit is refused
_EXAMINED = 2_000  # rows, evenly spaced
_NEARLY_ALWAYS = 0.8
_COINCIDENCE = 1e-8  # how unlikely whole numbers must be for estimates that are not counts
_TOLERANCES = (1e-4, 0.02, 0.17)  # from a whole number: for exact, finely and coarsely saved rates
_CEILINGS = (FEW_EVENTS - 0.5, 3.5, 2.5)  # rounding blurs the larger counts first
_BASES = (1, 100, 1_000, 10_000, 100_000)  # proportions, percentages and rates per so many
_SHUFFLES = 20
_COUNT_FORMULAS = {
    "poisson": '"events ~ shrink(exposure) | cost=K" with family="poisson"',
    "binomial": '"successes ~ shrink(trials) | cost=K" with family="binomial"',
}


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
        f"the counts themselves, as {' or '.join(_COUNT_FORMULAS.values())}."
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


@singledispatch
def check_noise(family: Family, units: Units, estimate: str, scale: str) -> None:
    """Refuse a sample whose noise is plainly not the family's, naming its two columns."""


@check_noise.register
def _(family: Gaussian, units: Units, estimate: str, scale: str) -> None:
    step = -(-len(units) // _EXAMINED)
    y, se = units.y[::step], units.scale[::step]
    if y.min() < 0:
        return
    y, se = y[y > 0], se[y > 0]
    bases = [base for base in _BASES if y.max(initial=0) <= base]
    readings = [(np.inf, 0), *((base, lost) for base in bases for lost in (0, 1))]
    with np.errstate(all="ignore"):
        for base, lost in readings:
            if _are_few_events(y, se, base, lost):
                name, origin = (
                    ("poisson", "sqrt(count) / t")
                    if base == np.inf
                    else ("binomial", "sqrt(p (1 - p) / t)")
                )
                other = "poisson" if name == "binomial" else "binomial"
                raise DataError(
                    f"'{scale}' looks computed from '{estimate}' itself, as {origin}, with fewer "
                    f"than {FEW_EVENTS} events in many rows. Such standard errors are not known "
                    "apart from the estimates, and a Gaussian fit would overstate welfare badly. "
                    f"Model the counts: {_COUNT_FORMULAS[name]} (or {_COUNT_FORMULAS[other]})."
                )


def _events(y: Floats, se: Floats, base: float, lost: int) -> Floats:
    """The counts behind rates per `base`, if their variances were divided by t - `lost`."""
    if base == np.inf:
        return (y / se) ** 2
    trials = (y / se) * ((base - y) / se) + lost
    return trials * np.minimum(y, base - y) / base


def _near_whole(events: Floats, tolerance: float) -> Bools:
    return np.abs(events - np.maximum(np.rint(events), 1)) < tolerance


def _are_few_events(y: Floats, se: Floats, base: float, lost: int) -> bool:
    """Whether the implied counts are often small, and whole more often than chance allows."""
    events = _events(y, se, base, lost)
    if np.sum(events < _CEILINGS[0]) < max(MANY_ROWS * len(y), 1):
        return False
    for ceiling in _CEILINGS:
        small = events[events < ceiling]
        for tolerance in reversed(_TOLERANCES):
            whole = np.rint(small[_near_whole(small, tolerance)])
            # Counts take neighbouring values, unlike squares or a fixed ratio of y to se.
            if len(whole) < _NEARLY_ALWAYS * len(small) or 1 not in np.diff(np.unique(whole)):
                break
            # Rounded data can give whole numbers however y and se are paired. Counts do not.
            shuffled = np.random.default_rng(0).choice(se, (_SHUFFLES, len(se)))
            paired = _events(y, shuffled, base, lost)
            hits = _near_whole(paired[paired < ceiling], tolerance)
            chance = max(2 * tolerance, (hits.sum() + 1) / (len(hits) + 1))
            if special.bdtrc(len(whole) - 1, len(small), chance) < _COINCIDENCE:
                return True
    return False

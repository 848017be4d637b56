"""What units must satisfy, whether they came from a formula or from arrays."""

import math
from collections.abc import Collection, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.contradictions.codes import missing_codes
from assuremodels.contradictions.events import are_few_events
from assuremodels.contradictions.leaks import find_leak, is_copy
from assuremodels.contradictions.names import names_a_variance
from assuremodels.contradictions.spread import shortfall
from assuremodels.errors import DataError, FormulaError
from assuremodels.families import FAMILIES, Family
from assuremodels.families.faults import COUNT_FORMULAS, Fault, needs_scale, row_faults
from assuremodels.families.gaussian import Gaussian
from assuremodels.formula.columns import is_single, listing, refuse
from assuremodels.formula.design import as_number
from assuremodels.formula.labels import Labels
from assuremodels.formula.recipe import Recipe, own_estimate
from assuremodels.units import Floats, Ints, Units

LIMITS = ("top", "at_most", "budget")
_SHARE_ROUNDING = 1e-9  # so that a third of 9 rows is 3
_COLLINEAR = 1e-10  # a column is in a span when this fraction of its length is left outside
_INVOLVED = 1e-6  # a column's least part in a linear dependence for a message to name it
_DISTRUSTED = 0.01  # the share of the stated noise that check_noise=False still relies on
_MATCHED = 2.0  # times the highest other rate: a count up to there fits its exposure
_BLOCK = 8_192  # rows factorised at a time, to stay in the cache


def check_request(recipe: Recipe, family: Family, term: str, limits: Collection[str]) -> None:
    """Refuse what no data could satisfy."""
    built_in = any(term in other.rule_terms for other in FAMILIES.values())
    if built_in and term not in family.rule_terms:
        known = ", ".join(f"{name}()" for name in family.rule_terms)
        raise FormulaError(f'{term}() does not apply to family="{family.name}". Use {known}.')
    if "scale" not in recipe.roles and needs_scale(family):
        raise FormulaError(f"{term}() needs the {family.scale_name}, as in {term}(column).")
    if term == "among" and any(factor.columns for factor in recipe.factors):
        raise FormulaError("among() takes no covariates. Use them inside its thresholds.")
    if (term == "among") != bool(recipe.candidates):
        raise FormulaError(
            "among(), and no other rule, takes thresholds to choose from, as in "
            "among(se, 0, 1.645 * se), or candidates= with arrays."
        )
    if len(limits) > 1:
        given = " and ".join(f"{name}=" for name in limits)
        raise FormulaError(f"{given} are both constraints. Give only one at a time.")
    if ("budget" in limits) != ("spend" in recipe.roles):
        raise FormulaError(
            "budget= and spend= go together: budget= caps the total of spend= over the selected "
            "units, as in budget=1000, spend=dollars."
        )
    recipe.check_independent()


def read_limit(name: str, value: Any, rows: int) -> tuple[str, float]:
    """A constraint, with a share turned into a number of rows."""
    if not is_single(value) or isinstance(value, bool | np.bool_):
        raise FormulaError(f"{name}= must be one number.")
    number = as_number(value, f"{name}=")
    if not 0 < number < math.inf:
        raise FormulaError(f"{name}={value} must be positive and finite.")
    if name == "budget":
        return name, number
    if isinstance(value, Integral):
        if name == "top" and number > rows:
            raise DataError(f"top={value} asks for more units than the {rows:,} rows used.")
        return name, int(value)
    if number >= 1:
        raise FormulaError(
            f"{name}={value} is not an integer, so it is a share, and a share must be under 1. "
            f"For a number of rows, write an integer: {name}={int(number)}."
        )
    count = math.floor(number * rows + _SHARE_ROUNDING)
    if count == 0:
        raise DataError(f"{name}={value} of {rows:,} rows is no rows at all. Raise the share.")
    return name, count


def _columns(units: Units, labels: Labels) -> dict[str, tuple[str, Floats]]:
    """The name and values of each one-dimensional field."""
    return {
        "y": (labels.estimate, units.y),
        "scale": (labels.scale, units.scale),
        "cost": (labels.cost, units.cost),
        "weight": (labels.weights or "", units.weight),
        "spend": (labels.spend or "", units.spend),
    }


def named_columns(
    units: Units, labels: Labels, skip: Collection[str] = ()
) -> list[tuple[str, Floats]]:
    """The name and values of every column of numbers, but for the fields in `skip`."""
    return [
        *(column for field, column in _columns(units, labels).items() if field not in skip),
        *zip(labels.covariates, units.x.T, strict=True),
        *zip(labels.candidates, units.candidates.T, strict=True),
    ]


def check_rows(units: Units, labels: Labels, index: pd.Index, family: Family, ranked: bool) -> None:
    """Refuse values that no unit may have, in the fit or in a prediction."""
    columns = _columns(units, labels)
    named = [(name, values, np.isinf(values)) for name, values in columns.values()]
    if not np.isfinite(units.x).all():
        named += [
            (k, v, ~np.isfinite(v)) for k, v in zip(labels.covariates, units.x.T, strict=True)
        ]
    for name, values, bad in named:
        if bad.any():
            refuse(name, "is infinite", "Correct these values.", bad, values, index)
    for fault in (*row_faults(family, units, ranked), *_option_faults(units)):
        if fault.rows.any():
            name, values = columns[fault.field]
            if fault.field == "cost" and fault.rows.all() and np.ptp(values) == 0:
                raise DataError(f"cost={name} {fault.problem}. {fault.remedy}")
            refuse(name, fault.problem, fault.remedy, fault.rows, values, index)


def _option_faults(units: Units) -> Iterator[Fault]:
    yield Fault("weight", units.weight < 0, "is negative", "Weights must be zero or more.")
    remedy = "spend= is what selecting a unit takes from the budget, so it must be above zero."
    yield Fault("spend", units.spend <= 0, "is not positive", remedy)


def check_model(units: Units, labels: Labels, index: pd.Index, family: Family, noise: bool) -> None:
    """Refuse data that contradict the model. `noise` is the user's check_noise."""
    normal = isinstance(family, Gaussian)
    if normal and names_a_variance(labels.scale):
        raise DataError(
            f"'{labels.scale}' is named as a variance, but the rule term takes a standard error. "
            f"Give np.sqrt({labels.scale}), or rename it if it does hold standard errors."
        )
    _check_codes(units, labels, index, family, noise)
    if normal and noise and (finding := _shared_noise(units, labels)):
        raise DataError(
            f"{finding}, and welfare would be wrong. Check that this is the right column, in the "
            "estimates' units. If the estimates were shrunk, give the raw ones. If they are means "
            "of a few observations, pool their variances. If they share noise, as arms with one "
            "control do, give cluster=. If they come from few events, model the counts, as "
            f"{COUNT_FORMULAS}. To fit regardless, pass check_noise=False."
        )
    check_thresholds(units, labels, family, noise)


def _shared_noise(units: Units, labels: Labels) -> str | None:
    """What shows, if anything does, that normal estimates' standard errors are not known."""
    if found := shortfall(units.y, units.scale, units.cluster):
        band = " to ".join(dict.fromkeys(f"{end:.2g}" for end in (found.low, found.high)))
        return (
            f"'{labels.estimate}' varies less than its standard error, '{labels.scale}', allows: "
            f"where that is about {band}, the estimates spread only "
            f"{math.sqrt(found.ratio):.0%} as far as their noise alone would take them. So the "
            "standard errors are too large, or share the estimates' noise"
        )
    if are_few_events(units.y, units.scale):
        return (
            f"'{labels.estimate}' and its standard error, '{labels.scale}', are computed from the "
            "same few events or observations: their ratio is the root of a small whole number in "
            "many rows. So the standard errors share the estimates' noise"
        )
    return None


def _check_codes(
    units: Units, labels: Labels, index: pd.Index, family: Family, noise: bool
) -> None:
    columns = [(field, *column) for field, column in _columns(units, labels).items()]
    columns += [("x", *column) for column in zip(labels.covariates, units.x.T, strict=True)]
    counts = not isinstance(family, Gaussian)
    for field, name, values in columns:
        amounts = field in ("cost", "weight", "spend") or (counts and field == "scale")
        rows = missing_codes(values, amounts)
        whole = counts and field in ("y", "scale")  # which cannot be given in other units
        if whole and rows.any():
            # A large count with an exposure to match is a large unit. Two equal codes are not.
            rates = family.estimate(units)
            usual = np.quantile(rates[~rows], [0, 1])
            matched = (rates > usual[0]) & (rates <= _MATCHED * usual[1])
            rows &= (~matched | (units.y == units.scale)) & noise
        if rows.any():
            remedy = (
                "Replace such codes with NaN, or read the file with na_values=. If the values are "
                f"real, {'pass check_noise=False' if whole else 'give the column in other units'}."
            )
            problem = "has what look like codes for missing, far from its other values"
            refuse(name, problem, remedy, rows, values, index)


def check_thresholds(units: Units, labels: Labels, family: Family, noise: bool) -> None:
    """Refuse a covariate, cost, weight, spend or threshold that was made from the estimate."""
    names, columns = zip(*named_columns(units, labels, skip=("y", "scale")), strict=True)
    for name, values in zip(names, columns, strict=True):
        if is_copy(values, units, family):
            raise DataError(own_estimate(name, labels.estimate))
    leak = find_leak(units, family, columns, 1.0 if noise else _DISTRUSTED)
    if leak is None:
        return
    first, *others = (names[j] for j in leak.columns)
    partners = f", with {listing(map(repr, others))}" * bool(others)
    message = f"{own_estimate(first, labels.estimate)} What shows it{partners}: {leak.finding}."
    if noise and find_leak(units, family, columns, _DISTRUSTED) is None:
        message += " If the noise is overstated instead, correct that or pass check_noise=False."
    raise DataError(message)


def check_sample(units: Units, labels: Labels, term: str, convex: bool) -> None:
    """Refuse units that cannot determine the rule's coefficients."""
    if not units.weight.any():
        raise DataError(f"The weights, '{labels.weights}', are all zero. Some must be positive.")
    if convex and np.isinf(units.candidates).any():
        raise DataError("convex=True cannot mix infinite thresholds. Make them finite.")
    rows, count = units.x.shape
    if rows > count:
        _check_rank(units.x, labels.covariates)
    # The cost's own column can matter only when rows or coefficients are this scarce.
    if term in ("shrink", "close") and (count == 0 or count < rows <= count + 3):
        count += _dependent(_triangle(np.column_stack([units.x, units.cost]))) is None
    count += 2 * (term == "close")
    if count == 0 and term in ("cutoff", "tstat", "shrink"):
        raise FormulaError("The rule has no coefficients. Keep the intercept or add a covariate.")
    if rows <= count:
        raise DataError(
            f"{rows:,} rows cannot determine {count:,} coefficients: a fit needs more rows than "
            "coefficients. Use fewer covariates or more units."
        )
    if units.cluster is not None:
        _check_clusters(units.x, units.cluster, labels)


def _triangle(x: Floats) -> Floats:
    """R of the QR decomposition of x, with columns scaled so that no square overflows."""
    size = np.maximum(x.max(axis=0), -x.min(axis=0))
    size[size == 0] = 1
    r: Any = np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(x), _BLOCK):
        r = np.linalg.qr(np.vstack([r, x[start : start + _BLOCK] / size]), mode="r")
    return r


def _dependent(r: Floats) -> int | None:
    """The first column that is in the span of those before it."""
    found = np.flatnonzero(np.abs(np.diag(r)) <= _COLLINEAR * np.linalg.norm(r, axis=0))
    return int(found[0]) if len(found) else None


def _involved(names: tuple[str, ...], coefficients: Any) -> list[str]:
    size = np.abs(coefficients)
    return [names[j] for j in np.flatnonzero(size > _INVOLVED * size.max(initial=0))]


def _check_rank(x: Floats, names: tuple[str, ...]) -> None:
    # Columns that are independent on some of the rows are independent on all of them.
    if not names or (len(x) > 2 * _BLOCK and _dependent(_triangle(x[:: len(x) // _BLOCK])) is None):
        return
    r = _triangle(x)
    if (j := _dependent(r)) is not None:
        others = _involved(names, np.linalg.solve(r[:j, :j], r[:j, j]))
        problem = f"is collinear with {listing(others)}" if others else "is zero on every row used"
        raise DataError(f"The covariate {names[j]} {problem}. Remove it, or merge categories.")


def _check_clusters(x: Floats, cluster: Ints, labels: Labels) -> None:
    sizes = np.bincount(cluster)
    if len(sizes) == 1:
        raise DataError(
            f"cluster={labels.cluster} puts all rows in a single cluster, and resampling needs "
            "several. Use finer groups, or leave cluster= out."
        )
    names = labels.covariates
    alone = [name for name, v in zip(names, x.T, strict=True) if np.ptp(cluster[v != 0]) == 0]
    if not alone and len(names) > 1:
        # Other codings hide the same fault: some cluster's indicator is in the span of x.
        r = _triangle(x)
        totals = np.array([np.bincount(cluster, v / np.abs(v).max()) for v in x.T])
        projected = np.linalg.solve(r.T, totals)
        explained = (projected**2).sum(axis=0) / sizes
        if explained.max() > 1 - _INVOLVED**1.5:
            alone = _involved(names, np.linalg.solve(r, projected[:, explained.argmax()]))
    if alone:
        raise DataError(
            f"With cluster={labels.cluster}, one cluster alone determines a coefficient among "
            f"{listing(alone)}, and resampling clusters cannot correct it. Remove the term, merge "
            "its categories, or leave cluster= out."
        )

"""What a model's columns must satisfy, whether they came from a formula or from arrays.

Values must be finite and must not be codes for missing, and the covariates must determine their
coefficients. The statistical tests of the estimates against their noise are in `families.checks`.
"""

from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from assuremodels.data.columns import listing, refuse
from assuremodels.data.evaluator import as_number
from assuremodels.data.recipe import Recipe
from assuremodels.data.syntax import IN_TOTAL
from assuremodels.data.units import Bools, Floats, Ints, Labels, Units
from assuremodels.errors import DataError, FormulaError

_COLLINEAR = 1e-10  # a column is in a span when this fraction of its length is left outside
_INVOLVED = 1e-6  # a message names the columns with this share of the largest part in a dependence
_SAME = 1e-6  # a group's column is constant to within this share, which allows for float32
_BLOCK = 8_192  # rows factorised at a time, to stay in the cache

# Numbers such as -999 that stand for a missing value.
PROBLEM = "has what look like codes for missing, far from its other values"
REMEDY = "Replace such codes with NaN, or read the file with na_values=. If the values are real, "
_NINES = [f"{'9' * digits}.{'9' * decimals}" for digits in range(1, 11) for decimals in range(5)]
# The codes of surveys, for "refused" and the like: 77, 888, 997, 9998.
_SURVEYS = [digit * n + last for n in range(1, 10) for last in "78" for digit in (last, "9")]
_LONG = 777  # a shorter code is often a real value, so it counts only if negative or in _SHORT
_SHORT = (99.0, 99.9, 99.99)  # the short codes that are common enough to count
_SINGLE = 7  # characters: a code this short is still itself in single precision
_SIZES = [float(code) for code in _NINES + _SURVEYS]
_SIZES += [float(np.float32(code)) for code in _NINES if len(code) <= _SINGLE]
_POSITIVE = [size for size in _SIZES if size >= _LONG or round(size, 3) in _SHORT]
_CODES = np.sort([-size for size in _SIZES] + _POSITIVE)
_FEWEST = 5  # other values, without which none can be called far from the rest
_FAR = 3.0  # times the other values' range: beyond it by so much, a code is no real value
_BULK = (0.02, 0.98)  # the shares between which the bulk of a column lies
_OUTLYING = 30.0  # times the bulk's range: a value so far out is ignored in finding the range
_ABOVE_AMOUNTS = 10.0  # times the highest other amount: 999 may be a real price beside 200
_READ = 2_000  # values, evenly spaced, that show where the bulk is
_MANY = 20  # other values, all of one sign, to show that the column has no other


class Fault(NamedTuple):
    """One way in which rows can be invalid, and the `rows` that are, which may be none.

    `role` says which column is at fault, as a key of `by_role`. The message reads "'column'
    `problem`: the first such rows. `remedy`".
    """

    role: str
    rows: Bools
    problem: str
    remedy: str


def check_recipe(recipe: Recipe, rule_term: str) -> None:
    """Refuse a formula that no data could make valid.

    The rule among() alone takes candidate thresholds, and it takes no covariates. Nothing but the
    standard error may be built from the estimate.
    """
    if rule_term == "among" and (recipe.evidence or any(f.columns for f in recipe.factors)):
        raise FormulaError("among() takes no covariates. Use them inside its thresholds.")
    if (rule_term == "among") != bool(recipe.candidates):
        raise FormulaError(
            "among(), and no other rule, takes thresholds to choose from, as in "
            "among(se, 0, 1.645 * se), or candidates= with arrays."
        )
    recipe.check_independent()


def read_setting(name: str, value: Any) -> float:
    """The one number given for the option `name`, such as ``top=``.

    An integer stays an integer, so that the count 1 can be told from the share 1.0.
    """
    name = name.removesuffix(IN_TOTAL)
    if isinstance(value, bool | np.bool_):
        raise FormulaError(f"{name}= must be one number.")
    number = as_number(value, f"{name}=")
    return int(value) if isinstance(value, Integral) else number


def by_role(units: Units, labels: Labels) -> dict[str, tuple[str, Floats]]:
    """The user's name and the values of each single column of numbers, by its role in the model.

    Checks use it to name the column at fault in their messages. The roles are "y", "scale", "cost",
    "weights" and the other options' names. Covariates, candidate thresholds and labels are not
    among them.
    """
    return {
        "y": (labels.estimate, units.y),
        "scale": (labels.scale, units.stated),
        "cost": (labels.cost, units.cost),
        "weights": (labels.weights or "", units.weight),
    } | {k: (labels.options[k], v) for k, v in units.option_columns.items() if v.dtype == float}


def named_columns(
    units: Units, labels: Labels, skip: Collection[str] = ()
) -> list[tuple[str, Floats]]:
    """The name and values of every column of numbers, for checks that go through them all.

    Covariates and candidate thresholds are included. Single columns whose part in the model, such
    as "y" or "weights", is in `skip` are left out.
    """
    return [
        *(column for role, column in by_role(units, labels).items() if role not in skip),
        *zip(labels.covariates, units.x.T, strict=True),
        *zip(labels.candidates, units.candidates.T, strict=True),
    ]


def check_rows(units: Units, labels: Labels, index: pd.Index, faults: Iterable[Fault]) -> None:
    """Raise a `DataError` for the first kind of invalid value among fitted or new `units`.

    In order, those are infinite values, the `faults` that a family or a limit has found, an
    impossible ``shared=`` and negative weights. `index` labels the rows in the message.
    """
    columns = by_role(units, labels)
    named = [(name, values, np.isinf(values)) for name, values in columns.values()]
    if not np.isfinite(units.x).all():
        named += zip(labels.covariates, units.x.T, ~np.isfinite(units.x.T), strict=True)
    for name, values, bad in named:
        if bad.any():
            refuse(name, "is infinite", "Correct these values.", bad, values, index)
    negative = Fault("weights", units.weight < 0, "is negative", "Weights must be zero or more.")
    for fault in (*faults, *_control_faults(units), negative):
        if fault.rows.any():
            name, values = columns[fault.role]
            if fault.role == "cost" and fault.rows.all() and np.ptp(values) == 0:
                raise DataError(f"cost={name} {fault.problem}. {fault.remedy}")
            refuse(name, fault.problem, fault.remedy, fault.rows, values, index)


def varies_in_group(values: Floats, group: Ints) -> Bools:
    """The rows whose value differs, by more than rounding, from that of their group's first row.

    It checks inputs that must be one number for each group, such as shared= or a group's limit.
    """
    firsts = np.empty(group.max() + 1)
    firsts[group[::-1]] = values[::-1]
    return np.abs(values - firsts[group]) > _SAME * np.abs(values)


def _control_faults(units: Units) -> list[Fault]:
    """The faults of ``shared=``, the standard error of the noise that a group has in common.

    It must be one number for each group, at least zero, and below each unit's whole standard error.
    """
    shared, group = units.noise.control, units.noise.group
    if shared is None or group is None:
        return []
    remedy = (
        "shared= is the standard error of the noise that all of a group's estimates have in "
        "common, such as their control arm's. It is a part of each one's standard error."
    )
    return [
        Fault("shared", shared < 0, "is negative", remedy),
        Fault("shared", varies_in_group(shared, group), "varies within a group", remedy),
        Fault("shared", shared >= units.scale, "is not below the standard error", remedy),
    ]


def check_enough(rows: int, count: int) -> None:
    """Refuse a fit of `count` coefficients unless it has more `rows` than that."""
    if rows <= count:
        raise DataError(
            f"{rows:,} rows cannot determine {count:,} coefficients: a fit needs more rows than "
            "coefficients. Use fewer covariates or more units."
        )


def check_determined(units: Units, labels: Labels, convex: bool, shrunk: bool) -> None:
    """Refuse units that cannot determine a rule's coefficients.

    `convex` says that candidate thresholds are mixed, so that they must be finite. `shrunk` says
    that the coefficients are shrunk by a prior, as under auto(), so that covariates may be
    collinear.
    """
    if not units.weight.any():
        raise DataError(f"The weights, '{labels.weights}', are all zero. Some must be positive.")
    if convex and np.isinf(units.candidates).any():
        raise DataError("convex=True cannot mix infinite thresholds. Make them finite.")
    check_enough(*units.x.shape)
    if not shrunk:
        _check_rank(units.x, labels.covariates)
    if units.noise.cluster is not None:
        _check_clusters(units.x, units.noise.cluster, labels)


def _triangle(x: Floats) -> Floats:
    """R of the QR decomposition of x, after each column is divided by its largest absolute value.

    R shows which covariates are collinear, in a matrix no larger than columns by columns. The
    scaling keeps squares from overflowing. Rows are taken in blocks, so x is never copied whole.
    """
    size = np.maximum(x.max(axis=0), -x.min(axis=0))
    size[size == 0] = 1
    r: Any = np.zeros((x.shape[1], x.shape[1]))
    for start in range(0, len(x), _BLOCK):
        r = np.linalg.qr(np.vstack([r, x[start : start + _BLOCK] / size]), mode="r")
    return r


def _dependent(r: Floats) -> int | None:
    """The first column that is in the span of those before it, or None.

    `r` is the triangle of a QR decomposition. Its diagonal is the length of each column's part
    outside that span.
    """
    found = np.flatnonzero(np.abs(np.diag(r)) <= _COLLINEAR * np.linalg.norm(r, axis=0))
    return int(found[0]) if len(found) else None


def _involved(coefficients: Any) -> list[int]:
    """The positions of the `coefficients` of a linear dependence that are more than rounding.

    They are the covariates that a message about collinearity names.
    """
    size = np.abs(coefficients)
    return np.flatnonzero(size > _INVOLVED * size.max(initial=0)).tolist()


def _check_rank(x: Floats, names: tuple[str, ...]) -> None:
    """Refuse collinear covariates, naming the first redundant column and those that explain it."""
    # Columns that are independent on some of the rows are independent on all of them.
    if not names or (len(x) > 2 * _BLOCK and _dependent(_triangle(x[:: len(x) // _BLOCK])) is None):
        return
    r = _triangle(x)
    if (j := _dependent(r)) is not None:
        others = [names[k] for k in _involved(np.linalg.solve(r[:j, :j], r[:j, j]))]
        problem = f"is collinear with {listing(others)}" if others else "is zero on every row used"
        raise DataError(f"The covariate {names[j]} {problem}. Remove it, or merge categories.")


def determined_alone(x: Floats, cluster: Ints) -> tuple[Bools, list[int]]:
    """Which clusters determine a coefficient by themselves, and the columns of x that show it.

    A cluster does so if a column is zero outside it, or if its indicator is in the span of x. A
    resample without that cluster could not estimate the coefficient.
    """
    sizes, columns = np.bincount(cluster), []
    found = np.zeros(len(sizes), dtype=bool)
    for j, values in enumerate(x.T):
        if len(owners := cluster[values != 0]) and np.ptp(owners) == 0:
            found[owners[0]] = True
            columns.append(j)
    if x.shape[1] > 1:  # other codings hide the same: some cluster's indicator is in the span of x
        r = _triangle(x)
        totals = np.array([np.bincount(cluster, v / (np.abs(v).max() or 1)) for v in x.T])
        projected = np.linalg.lstsq(r.T, totals, rcond=_COLLINEAR)[0]
        spanned = (projected**2).sum(axis=0) / sizes > 1 - _INVOLVED**1.5
        if spanned.any() and not columns:
            columns = _involved(np.linalg.lstsq(r, projected[:, spanned.argmax()], _COLLINEAR)[0])
        found |= spanned
    return found, columns


def _check_clusters(x: Floats, cluster: Ints, labels: Labels) -> None:
    """Refuse clusters that cannot be resampled: a single one, or one with its own coefficient."""
    if not cluster.any():
        raise DataError(
            f"cluster={labels.cluster} puts all rows in a single cluster, and resampling needs "
            "several. Use finer groups, or leave cluster= out."
        )
    if alone := [labels.covariates[j] for j in determined_alone(x, cluster)[1]]:
        raise DataError(
            f"With cluster={labels.cluster}, one cluster alone determines a coefficient among "
            f"{listing(alone)}, and resampling clusters cannot correct it. Remove the term, merge "
            "its categories, or leave cluster= out."
        )


def _beyond(values: Floats, suspects: Bools, amounts: bool) -> Bools:
    """The rows among `suspects` whose values lie far outside the range of all other rows' values.

    The suspects hold usual codes for a missing value, such as 999, and distance tells a code from a
    real value. A column that is never negative may have a long right tail, so its ceiling is
    higher, and more so if it holds `amounts` such as prices. A value that ends in .99 is a price if
    most others do too.
    """
    others = values[~suspects]
    if len(others) < _FEWEST or np.ptp(others) == 0:
        return np.zeros_like(suspects)
    low, high = np.quantile(others, _BULK, method="nearest")
    if low < high:  # an unlisted code, or another outlier, must not hide the listed ones
        others = others[np.abs(others - np.clip(others, low, high)) <= _OUTLYING * (high - low)]
    low, middle, high = np.quantile(others, [0, 0.5, 1])
    floor, ceiling = low - _FAR * (high - low), high + _FAR * (high - low)
    if low >= 0 and high > 0:
        # Sizes have long tails: ask for as large a factor again as that from the middle to the top.
        factor = high / (middle or np.median(others[others > 0]))
        ceiling = max(ceiling, high * max(factor, _ABOVE_AMOUNTS * amounts))
    priced = np.isclose(values % 1, 0.99) & (np.mean(np.isclose(others % 1, 0.99)) > 0.5)
    return suspects & ((values < floor) | ((values > ceiling) & ~priced))


def missing_codes(values: Floats, amounts: bool = False) -> Bools:
    """The rows that seem to hold a code for a missing value, such as -999, 9999 or 99.9.

    A value counts if it is a usual code and lies far from the column's other values, or is a
    negative code in a column that is otherwise never negative. In `amounts`, such as prices, a
    short positive number such as 99 is too common to be taken for a code.
    """
    ordered = np.sort(values[:: len(values) // _READ + 1])
    low, high = ordered[[int(share * (len(ordered) - 1) + 0.5) for share in _BULK]]
    tails = np.append(values[(values < low) | (values > high)], [low, high])
    if not np.any(_CODES[np.searchsorted(_CODES[:-1], tails)] == tails):
        return np.zeros(len(values), dtype=bool)
    suspects = np.isin(values, _CODES) & ~(amounts & (values > 0) & (values < _LONG))
    found = _beyond(values, suspects, amounts)
    negative = suspects & (values < 0)
    if np.sum(~suspects) >= _MANY and values[~suspects].min() >= 0:
        # Among incomes -999 is not far, but it is the only negative value.
        found |= negative & (values <= (-_LONG if negative.sum() == 1 else -_SHORT[0]))
    return found

"""Refuse data for which the estimate of welfare would be precise but wrong.

`standard_errors` tests the stated noise, `sample` tests for duplicated or filtered rows, `leaks`
for columns that were made from the estimate, and `second` a later measurement. docs/checks.md gives
their rates of false alarms and their power.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from assuremodels.data import Labels, Units, by_role, listing, named_columns, own_estimate, refuse
from assuremodels.data.checks import PROBLEM, REMEDY, missing_codes
from assuremodels.data.model_data import DECISIONS
from assuremodels.data.noise import NOISE_OPTIONS
from assuremodels.errors import DataError
from assuremodels.families.base import Family
from assuremodels.families.checks.leaks import find_leak, is_copy
from assuremodels.families.checks.sample import check_copies, check_untruncated

_DISTRUSTED = 0.01  # the share of the stated noise that check_noise=False still relies on
_MATCHED = 2.0  # a count whose rate is within this multiple of the highest other rate is no code


def check_model(units: Units, labels: Labels, index: pd.Index, family: Family, noise: bool) -> None:
    """Raise a `DataError` if a new model's data fail any of the checks.

    `index` labels the rows in messages. `noise` is the user's ``check_noise``: False skips the
    tests that rely on the stated standard errors.
    """
    _check_codes(units, labels, index, family, noise)
    if message := family.contradiction(units, labels, noise):
        raise DataError(message)
    check_thresholds(units, labels, family, noise)
    if noise and not units.noise.rows:  # an Estimates had its rows checked instead
        check_copies(units, labels, index, family)
        check_untruncated(units, labels, family)


def _check_codes(
    units: Units, labels: Labels, index: pd.Index, family: Family, noise: bool
) -> None:
    """Refuse a column that seems to hold a code for missing values, such as -999 or 9999.

    A count or an exposure that looks like a code is let through if the unit's rate is plausible, or
    if `noise`, the user's ``check_noise``, is False.
    """
    columns = [(role, *column) for role, column in by_role(units, labels).items()]
    columns += [("x", *column) for column in zip(labels.covariates, units.x.T, strict=True)]
    for role, name, values in columns:
        amounts = role not in ("y", "scale", "x") or (family.discrete and role == "scale")
        rows = missing_codes(values, amounts)
        whole = family.discrete and role in ("y", "scale")  # which cannot be given in other units
        if whole and rows.any():
            # A large count with an exposure to match is a large unit. Two equal codes are not.
            rates = family.estimate(units)
            usual = np.quantile(rates[~rows], [0, 1])
            matched = (rates > usual[0]) & (rates <= _MATCHED * usual[1])
            rows &= (~matched | (units.y == units.scale)) & noise
        if rows.any():
            remedy = "pass check_noise=False." if whole else "give the column in other units."
            refuse(name, PROBLEM, REMEDY + remedy, rows, values, index)


def check_thresholds(units: Units, labels: Labels, family: Family, noise: bool) -> None:
    """Refuse a covariate, cost, weight, spend or threshold that was made from the estimate.

    Stein's identity needs thresholds that do not depend on a unit's own noise. Given thresholds
    that hold only 0 and 1 are refused too, as they are probably decisions. If `noise`, the user's
    ``check_noise``, is False, only near-exact functions of the estimate are refused.
    """
    for name, values in zip(labels.candidates, units.candidates.T, strict=True):
        if np.array_equal(values, values == 1) and np.ptp(values) > 0:
            raise DataError(f"'{name}' holds only 0 and 1, which look like decisions. {DECISIONS}")
    named = named_columns(units, labels, skip=("y", "scale", *NOISE_OPTIONS, *family.options))
    names, columns = zip(*named, strict=True)
    if all(values.min() == values.max() for values in columns):  # a constant holds no noise
        return
    if sets := units.noise.correlated:  # a group's columns may predict the noise that it shares
        units = replace(units.with_noise(cluster=sets[0]), scale=units.noise.own(units.scale))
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

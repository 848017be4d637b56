"""What false_alarms.py and power.py share: calls of the checks alone, and some simulated data."""

import argparse
from unittest import mock

import numpy as np
import pandas as pd

import assuremodels as am
from assuremodels.data import Labels
from assuremodels.data.repeats import check_repeated_rows
from assuremodels.data.units import Units
from assuremodels.families import check_model, get_family
from assuremodels.inference.remeasured import check_later

GROUP = 10  # units


def message_of(check, *arguments):
    try:
        check(*arguments)
    except am.DataError as error:
        return str(error)
    return None


def refusal(y, scale, columns=(), family="gaussian", cluster=None):
    """The checks' message, or None. They alone are run, so no other error can hide theirs."""
    y, scale = np.asarray(y, float), np.asarray(scale, float)
    units = Units.of(y, scale, 0.0, np.column_stack([np.ones(len(y)), *columns]))
    units = units.with_noise(cluster=cluster)
    names = tuple(f"x{j}" for j in range(units.x.shape[1]))
    labels = Labels(None, "y", "se", names, "0", None, None, (), {}, {})
    return message_of(check_model, units, labels, pd.RangeIndex(len(y)), get_family(family), True)


def rows_refusal(outcome, unit):
    return message_of(check_repeated_rows, outcome, unit, "y", pd.RangeIndex(len(unit)))


def later_refusal(y, scale, later, family):
    problem = mock.Mock(family=get_family(family), units=Units.of(y, scale))
    return message_of(check_later, problem, np.ones(len(y), bool), later, None, True)


def group_mean(values, group):
    return (np.bincount(group, values) / np.bincount(group))[group]


def sizes_of(rng, n, typical):
    """Numbers of trials: equal, nearly equal, of a few kinds, varied, or each used five times."""
    varied = typical * np.exp(rng.choice([0, 0.02, 0.2, 0.7, 2]) * rng.random(n))
    kinds = rng.choice(varied, rng.choice([2, 3, 10]))
    return np.ceil(rng.choice([varied, rng.choice(kinds, n), varied[np.arange(n) // 5]]))


def table(rng, n):
    """Estimates whose true means vary about as much as their noise."""
    se, x = rng.uniform(0.05, 0.3, n), rng.normal(size=n)
    return rng.normal(0.1 * x + rng.normal(0, 0.12, n), se), se, x


def measured_twice(rng, n, family, events=None, first=0.0, copied=0.0):
    """Two measurements. The second has a share `first` of the first, or some `copied` from it."""
    faulty, noise = bool(first or copied), get_family(family)
    if family == "gaussian":
        scale, mu = rng.lognormal(0, 0.4, n), rng.choice([0, 1, 5]) * rng.normal(size=n)
    else:
        scale = sizes_of(rng, n, 100 if faulty else rng.choice([1, 10, 1_000]))
        level = events / scale.sum() if events else rng.choice([0.1, 0.3])
        mu = np.minimum(level * rng.gamma(4, 0.25, n), 0.9)
    y = noise.draw(rng, mu, scale)
    larger = (1 - first) / first if first else 1 if faulty else rng.choice([1, 1, 4, 1_000])
    again = scale / larger**0.5 if family == "gaussian" else np.ceil(scale * larger)
    later = noise.draw(rng, mu, again) / noise.exposure(again)
    if family == "gaussian" and not faulty:
        y, later = np.round([y, later], rng.choice([0, 1, 2, 15]))
    estimate = y / noise.exposure(scale)
    later = np.where(rng.random(n) < copied, estimate, first * estimate + (1 - first) * later)
    return y, scale, later, family


def main(description, parts):
    """Run the `parts` that the command line names, or all of them."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)

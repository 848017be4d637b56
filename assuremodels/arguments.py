"""Check the arguments of the public calls, and bring them to plain values."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import FormulaError
from assuremodels.families import Family
from assuremodels.folds import DEFAULT_SEED
from assuremodels.formula import numbers
from assuremodels.inference.draws import DEFAULT_REFITS
from assuremodels.procedures.methods import Method
from assuremodels.rules.base import Bounds, RuleClass
from assuremodels.units import Floats

MOST_REFITS = 1_000_000
MOST_POINTS = 10_000  # of a curve or a path
_BANDWIDTHS = (0.01, 100.0)  # at the least, a search already resolves 500 ripples a standard error


def whole(value: Any, name: str, least: int, most: float = np.inf) -> int:
    """A whole number within limits."""
    integral = isinstance(value, Integral) and not isinstance(value, bool)
    if not integral or not least <= value <= most:
        limit = f"at least {least}" if np.isinf(most) else f"from {least} to {most:,}"
        raise ValueError(f"{name}={value!r} must be a whole number, {limit}.")
    return int(value)


def workers(n_jobs: Any) -> int | None:
    """`n_jobs`, as joblib reads it."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs={n_jobs!r} must be a number of workers, or -1 for all cores.")
    return None if n_jobs is None else int(n_jobs)


def resampling(seed: Any, n_boot: Any, n_jobs: Any) -> tuple[int, int, int | None]:
    """The seed, the number of refits and the number of threads."""
    return (
        DEFAULT_SEED if seed is None else whole(seed, "seed", 0),
        DEFAULT_REFITS if n_boot is None else whole(n_boot, "n_boot", 2, MOST_REFITS),
        workers(n_jobs),
    )


def vector(values: Any, name: str) -> Floats:
    """One or more finite numbers."""
    array = np.atleast_1d(numbers(values, name))
    if array.ndim != 1 or not 0 < len(array) <= MOST_POINTS or not np.isfinite(array).all():
        raise ValueError(f"{name} must be from 1 to {MOST_POINTS:,} finite numbers.")
    return array


def parameters(params: Any, names: Sequence[str]) -> Floats:
    """A value for each parameter: in order, or labelled by the parameters' names."""
    if isinstance(params, Mapping) or (
        isinstance(params, pd.Series) and not isinstance(params.index, pd.RangeIndex)
    ):
        if set(params.keys()) != set(names):
            raise ValueError(f"params is labelled {list(params.keys())}, not {list(names)}.")
        params = [params[name] for name in names]
    array = np.atleast_1d(numbers(params, "params"))
    if array.shape != (len(names),) or np.isnan(array).any():
        raise ValueError(f"params needs one number for each of {list(names)}.")
    return array


def position(param: Any, names: Sequence[str]) -> int:
    """The place of a parameter that is given by its name or its place."""
    if isinstance(param, Integral) and -len(names) <= int(param) < len(names):
        return int(param) % len(names)
    if param not in names:
        raise ValueError(f"There is no parameter {param!r}. Use one of {list(names)}.")
    return names.index(param)


def bandwidth_for(value: Any, family: Family, method: str = "assure") -> float | None:
    """The bandwidth, where the method has one."""
    if value is None:
        return None
    if method in ("plugin", "sure") or (method == "assure" and not family.has_bandwidth):
        raise FormulaError(
            f'method="{method}" has no bandwidth for family="{family.name}". Leave bandwidth= out.'
        )
    if not isinstance(value, Real) or not _BANDWIDTHS[0] <= float(value) <= _BANDWIDTHS[1]:
        raise ValueError(
            f"bandwidth={value!r} must be a number from {_BANDWIDTHS[0]} to {_BANDWIDTHS[1]:g}. "
            "It is measured in standard errors."
        )
    return float(value)


def _bounds(bounds: Any, names: Sequence[str]) -> Bounds:
    usage = (
        f"bounds takes a (lower, upper) pair, one such pair for each of {list(names)}, or a dict "
        "of pairs by name. Use None for a side that is left open."
    )
    if isinstance(bounds, Mapping):
        given = {position(name, names): pair for name, pair in bounds.items()}
        bounds = [given.get(k, (None, None)) for k in range(len(names))]
    try:
        pairs = np.array(bounds, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(usage) from None
    if pairs.shape not in ((2,), (len(names), 2)):
        raise ValueError(usage)
    lo, hi = np.broadcast_to(pairs, (len(names), 2)).T
    if np.any((lo > hi) | (lo == np.inf) | (hi == -np.inf)):
        raise ValueError("bounds has a lower limit above its upper limit.")
    return np.where(np.isinf(lo), np.nan, lo), np.where(np.isinf(hi), np.nan, hi)


def prior_options(prior: tuple[str, str], tau2: Any, grid: Any = None) -> dict[str, Any]:
    """The options for a prior's fit, where it has them."""
    if tau2 is not None and prior != ("shrink", "normal"):
        raise FormulaError(
            "tau2= chooses the variance estimator of the normal prior, so it needs shrink() with "
            'method="plugin" or prior="normal".'
        )
    if grid is not None and prior[1] != "npmle":
        raise FormulaError('grid= places the atoms of prior="npmle", and of no other prior.')
    if grid is not None and not isinstance(grid, Integral):
        grid = numbers(grid, "grid")
    return {name: value for name, value in (("tau2", tau2), ("grid", grid)) if value is not None}


def fit_method(
    name: Any, rule: RuleClass, names: Sequence[str], bandwidth: Any, bounds: Any, tau2: Any
) -> Method:
    """The method that `Assure.fit` was asked for."""
    family = rule.family
    if not isinstance(name, str) or name not in family.methods:
        raise FormulaError(
            f'method={name!r} does not apply to family="{family.name}". '
            f"Use one of {list(family.methods)}."
        )
    prior = rule.prior or ("shrink", family.conjugate)
    options = prior_options(prior if name == "plugin" else ("", ""), tau2)
    tunes = Method(name).tunes
    if not tunes and not rule.has_plugin:
        terms = " or ".join(f"{t}()" for t in ("shrink", "close") if t in family.rule_terms)
        raise FormulaError(
            f'method="{name}" estimates the prior behind {terms}, and this class has none. '
            'Use that rule term, or method="assure" or "stable".'
        )
    if bounds is not None and not (tunes and rule.takes_bounds):
        cause = "Weights already lie between 0 and 1" if tunes else f'"{name}" does not search'
        raise FormulaError(f"{cause}, so bounds= does not apply.")
    region = None if bounds is None else _bounds(bounds, names)
    return Method(name, None, options, bandwidth_for(bandwidth, family, name), region)

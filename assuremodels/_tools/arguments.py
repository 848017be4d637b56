"""Check the arguments of the public calls, and bring them to plain values."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from assuremodels._tools import Floats
from assuremodels._tools.folds import DEFAULT_SEED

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


def resampling(seed: Any, n_boot: Any, n_jobs: Any) -> tuple[int, int | None, int | None]:
    """The seed, the number of refits and the number of threads."""
    return (
        DEFAULT_SEED if seed is None else whole(seed, "seed", 0),
        None if n_boot is None else whole(n_boot, "n_boot", 2, MOST_REFITS),
        workers(n_jobs),
    )


def vector(values: Floats, name: str) -> Floats:
    """One or more finite numbers."""
    array = np.atleast_1d(values)
    if array.ndim != 1 or not 0 < len(array) <= MOST_POINTS or not np.isfinite(array).all():
        raise ValueError(f"{name} must be from 1 to {MOST_POINTS:,} finite numbers.")
    return array


def in_order(params: Any, names: Sequence[str]) -> Any:
    """Parameters that are labelled by their names, put in the names' order."""
    if isinstance(params, Mapping) or (
        isinstance(params, pd.Series) and not isinstance(params.index, pd.RangeIndex)
    ):
        if set(params.keys()) != set(names):
            raise ValueError(f"params is labelled {list(params.keys())}, not {list(names)}.")
        return [params[name] for name in names]
    return params


def position(param: Any, names: Sequence[str]) -> int:
    """The place of a parameter that is given by its name or its place."""
    if isinstance(param, Integral) and -len(names) <= int(param) < len(names):
        return int(param) % len(names)
    if param not in names:
        raise ValueError(f"There is no parameter {param!r}. Use one of {list(names)}.")
    return names.index(param)


def bandwidth(value: Any) -> float:
    """A bandwidth, in standard errors."""
    if not isinstance(value, Real) or not _BANDWIDTHS[0] <= float(value) <= _BANDWIDTHS[1]:
        raise ValueError(
            f"bandwidth={value!r} must be a number from {_BANDWIDTHS[0]} to {_BANDWIDTHS[1]:g}. "
            "It is measured in standard errors."
        )
    return float(value)


def box(bounds: Any, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The lower and the upper `bounds`, with NaN for a side that is left open."""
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


def digits(value: Any) -> int:
    """A number of significant digits."""
    return whole(value, "digits", 1, 15)


def level(alpha: float) -> float:
    """An interval's chance of missing."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha={alpha!r} must be between 0 and 1: 0.05 gives 95% intervals.")
    return alpha

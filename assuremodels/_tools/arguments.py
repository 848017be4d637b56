"""Check the arguments of the public calls, and bring them to plain values."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from assuremodels._tools import Floats
from assuremodels._tools.folds import DEFAULT_SEED

MOST_REFITS = 1_000_000  # the greatest n_boot that is accepted
MOST_POINTS = 10_000  # of a curve or a path
_BANDWIDTHS = (0.01, 100.0)  # in standard errors. A search's work grows as one over the bandwidth


def whole(value: Any, name: str, least: int, most: float = np.inf) -> int:
    """The argument `name` as an int. Raises unless it is a whole number from `least` to `most`."""
    integral = isinstance(value, Integral) and not isinstance(value, bool)
    if not integral or not least <= value <= most:
        limit = f"at least {least}" if np.isinf(most) else f"from {least} to {most:,}"
        raise ValueError(f"{name}={value!r} must be a whole number, {limit}.")
    return int(value)


def workers(n_jobs: Any) -> int | None:
    """Check `n_jobs`, read as in joblib: None, a number of workers, or -1 for all cores."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs={n_jobs!r} must be a number of workers, or -1 for all cores.")
    return None if n_jobs is None else int(n_jobs)


def resampling(seed: Any, n_boot: Any, n_jobs: Any) -> tuple[int, int | None, int | None]:
    """Check the arguments that govern refits, and return (seed, n_boot, n_jobs).

    A missing seed becomes the default, so that results repeat. The other two may stay None.
    """
    return (
        DEFAULT_SEED if seed is None else whole(seed, "seed", 0),
        None if n_boot is None else whole(n_boot, "n_boot", 2, MOST_REFITS),
        workers(n_jobs),
    )


def vector(values: Floats, name: str) -> Floats:
    """Check that the argument `name` is a vector of finite numbers, such as a curve's points."""
    array = np.atleast_1d(values)
    if array.ndim != 1 or not 0 < len(array) <= MOST_POINTS or not np.isfinite(array).all():
        raise ValueError(f"{name} must be from 1 to {MOST_POINTS:,} finite numbers.")
    return array


def in_order(params: Any, names: Sequence[str]) -> Any:
    """`params` in the order of `names`, if it is a dict or labelled Series; otherwise unchanged."""
    if isinstance(params, Mapping) or (
        isinstance(params, pd.Series) and not isinstance(params.index, pd.RangeIndex)
    ):
        if set(params.keys()) != set(names):
            raise ValueError(f"params is labelled {list(params.keys())}, not {list(names)}.")
        return [params[name] for name in names]
    return params


def position(param: Any, names: Sequence[str]) -> int:
    """The index in `names` of a parameter that the user gave by name or by (negative) index."""
    if isinstance(param, Integral) and -len(names) <= int(param) < len(names):
        return int(param) % len(names)
    if param not in names:
        raise ValueError(f"There is no parameter {param!r}. Use one of {list(names)}.")
    return names.index(param)


def bandwidth(value: Any) -> float:
    """Check a user's bandwidth, h in the paper's (2.6), which is measured in standard errors."""
    if not isinstance(value, Real) or not _BANDWIDTHS[0] <= float(value) <= _BANDWIDTHS[1]:
        raise ValueError(
            f"bandwidth={value!r} must be a number from {_BANDWIDTHS[0]} to {_BANDWIDTHS[1]:g}. "
            "It is measured in standard errors."
        )
    return float(value)


def box(bounds: Any, names: Sequence[str]) -> tuple[Floats, Floats]:
    """A user's `bounds` as arrays of lower and upper limits, one for each parameter in `names`.

    `bounds` is one pair for all parameters, a pair for each, or a dict of pairs by name. A side
    that is left open, or infinite, becomes NaN.
    """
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
    """Check a number of significant digits to print. A float holds no more than 15."""
    return whole(value, "digits", 1, 15)


def level(alpha: float) -> float:
    """Check `alpha`, the chance that a confidence interval misses, and return it."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha={alpha!r} must be between 0 and 1: 0.05 gives 95% intervals.")
    return alpha

"""How the hot loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Fused and reordered arithmetic lets the loops use vector instructions. Infinities keep their
# meaning, because thresholds can be infinite.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def _compile(function: Callable[..., Any], fastmath: set[str]) -> Any:
    try:
        return njit(function, cache=True, fastmath=fastmath, **_OPTIONS)
    except RuntimeError:  # nowhere to write a cache: neither the install nor the home folder
        return njit(function, fastmath=fastmath, **_OPTIONS)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a loop whose sums may be taken in any order."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def compiled_in_order(function: Callable[..., Any]) -> Any:
    """Compile a loop whose accuracy depends on the order of its arithmetic."""
    return _compile(function, {"contract"})


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into each of its callers."""
    return njit(function, inline="always")

"""How the hot loops are compiled."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, typeof

# Fused and reordered arithmetic lets the loops use vector instructions. Infinities keep their
# meaning, because thresholds can be infinite.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


@functools.cache
def _fingerprint() -> str:
    """A digest of every source file that has a part in compiled code."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    parts = (source for source in sources if b"assuremodels._tools.compiled" in source)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:10]


def _compile(function: Callable[..., Any], fastmath: set[str]) -> Any:
    # numba names a cache after the function and watches only its own file, though the cache also
    # holds the code that it calls.
    name, function.__qualname__ = function.__qualname__, f"{function.__name__}_{_fingerprint()}"
    try:
        loop = njit(function, cache=True, fastmath=fastmath, **_OPTIONS)
    except RuntimeError:  # nowhere to write a cache: neither the install nor the home folder
        loop = njit(function, fastmath=fastmath, **_OPTIONS)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return loop(*arguments)
        except SystemError as error:  # as which numba reports a Ctrl-C while it hands back arrays
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    # Other compiled code calls the loop itself.
    vars(call)["_numba_type_"], call.__qualname__ = typeof(loop), name
    return call


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a loop whose sums may be taken in any order."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def compiled_in_order(function: Callable[..., Any]) -> Any:
    """Compile a loop whose accuracy depends on the order of its arithmetic."""
    return _compile(function, {"contract"})


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into each of its callers."""
    return njit(function, inline="always")


def fused(function: Callable[..., Any]) -> Any:
    """The same for a longer helper, which is compiled once and then copied into its callers."""
    return njit(function, forceinline=True, fastmath={"contract"}, **_OPTIONS)

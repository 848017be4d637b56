"""How the hot loops are compiled."""

import functools
import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite.binding import add_symbol
from numba import config, njit, typeof, types
from numba.core import caching, ccallback, event

if vars(config)["DISABLE_JIT"]:
    raise ImportError("assuremodels runs only as compiled code. Unset NUMBA_DISABLE_JIT.")

# Fused and reordered arithmetic lets the loops use vector instructions. Infinities keep their
# meaning, because thresholds can be infinite.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_unlinked: list[Callable[[], None]] = []
_lock = threading.Lock()


class _Notice(event.Listener):
    """Says, once in a process, why it pauses. numba calls it only for what is not in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("assuremodels.") and sys.stderr:
            self.given = True
            text = "assuremodels is compiling for this machine. Later runs skip these few seconds."
            with suppress(OSError):  # a log on a full disk
                print(text, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        return None


event.register("numba:compile", _Notice())


@functools.cache
def _fingerprint() -> str:
    """A digest of every source file that has a part in compiled code."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    parts = (source for source in sources if b"assuremodels._tools.compiled" in source)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:10]


class _OptionalCache(caching.FunctionCache):
    """numba's cache, except that a file that cannot be read or written only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            return super().load_overload(sig, target_context)
        return self._empty()

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            return super().save_overload(sig, data)
        return self._empty()  # the index is written first, and may now name another entry's file

    def _empty(self) -> None:
        with suppress(OSError):
            self.flush()


def _cached(loop: Any, function: Callable[..., Any]) -> Any:
    """`loop`, numba's wrapper of `function`, with a cache if there is a place for one."""
    # numba names a cache after the function and watches only its own file, though the cache also
    # holds the code that it calls.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        loop._cache = _OptionalCache(function)  # as its enable_caching() does
    return loop


def _compile(function: Callable[..., Any], fastmath: set[str], inline: bool = False) -> Any:
    name = function.__qualname__
    loop = _cached(njit(function, fastmath=fastmath, **_OPTIONS), function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if _unlinked:
            _link()
        try:
            return loop(*arguments)
        except SystemError as error:  # as which numba reports a Ctrl-C while it hands back arrays
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    # Other compiled code calls the loop itself, in a copy that Python has no way into.
    options: Any = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": inline}
    inner = njit(function, fastmath=fastmath, **options)
    vars(call).update(_numba_type_=typeof(inner), inner=inner)
    call.__qualname__ = name
    return call


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a loop whose sums may be taken in any order."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def compiled_in_order(function: Callable[..., Any]) -> Any:
    """Compile a loop whose accuracy depends on the order of its arithmetic."""
    return _compile(function, {"contract"})


def fused(function: Callable[..., Any]) -> Any:
    """Compile a helper, which is then copied into its callers."""
    return _compile(function, {"contract"}, inline=True)


def linked(function: Callable[[int, Any, int], None]) -> Any:
    """Compile a long loop of (a number, a pointer to floats, a count) once, for compiled callers.

    numba would otherwise copy it into each of them, and into their callers, and optimise it anew.
    """
    name = f"assuremodels_{function.__name__}_{_fingerprint()}"
    signature = types.void(types.intp, types.CPointer(types.float64), types.intp)

    def link() -> None:
        options = {"fastmath": {"contract"}, "error_model": "numpy"}
        loop = ccallback.CFunc(function, (signature.args, signature.return_type), {}, options)
        vars(function)["loop"] = _cached(loop, function)
        loop.compile()
        add_symbol(name, loop.address)

    _unlinked.append(link)
    return types.ExternalFunction(name, signature)


def _link() -> None:
    with _lock:
        while _unlinked:
            _unlinked[-1]()
            _unlinked.pop()

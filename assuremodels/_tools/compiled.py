"""Decorators that compile the inner loops with numba, and cache the machine code on disk."""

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


class _CompilationNotice(event.Listener):
    """Tells the user, once in a process, that a pause is due to compilation.

    numba calls this listener only for code that is not in the cache.
    """

    given = False

    def on_start(self, started: Any) -> None:
        """Print the notice to stderr when numba first compiles one of this package's functions."""
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("assuremodels.") and sys.stderr:
            self.given = True
            text = "assuremodels is compiling for this machine. Later runs skip these few seconds."
            with suppress(OSError):  # a log on a full disk
                print(text, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        """Do nothing when a compilation ends. numba requires a listener to have this method."""
        return None


event.register("numba:compile", _CompilationNotice())


@functools.cache
def _fingerprint() -> str:
    """A hash of every source file that imports this module, and so may hold compiled code.

    It is part of each cache's name, so that an edit to any such file makes all of them recompile.
    """
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    parts = (source for source in sources if b"assuremodels._tools.compiled" in source)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:10]


class _OptionalCache(caching.FunctionCache):
    """numba's cache, except that a file that cannot be read or written only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The cached code for the signature `sig`, or None, which makes numba compile it.

        A cache that cannot be read is emptied, so that the next save mends it.
        """
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            return super().load_overload(sig, target_context)
        return self._empty()

    def save_overload(self, sig: Any, data: Any) -> None:
        """Write compiled code to the cache. If that fails, empty the cache and go on without it."""
        with suppress(Exception):  # saving reads the index too
            return super().save_overload(sig, data)
        return self._empty()  # the index is written first, and may now name another entry's file

    def _empty(self) -> None:
        """Clear this function's cache index, if the disk allows."""
        with suppress(OSError):
            self.flush()


def _cached(loop: Any, function: Callable[..., Any]) -> Any:
    """Give `loop`, numba's wrapper of `function`, a disk cache if a folder can be written to."""
    # numba names a cache after the function and watches only its own file, though the cache also
    # holds the code that it calls.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        loop._cache = _OptionalCache(function)  # as its enable_caching() does
    return loop


def _compile(function: Callable[..., Any], fastmath: set[str], inline: bool = False) -> Any:
    """Wrap `function` so that it is compiled at its first call, from Python or compiled code.

    `fastmath` is the set of LLVM's flags for the liberties that it may take with floating point.
    With `inline`, the code is copied into each compiled caller.
    """
    name = function.__qualname__
    loop = _cached(njit(function, fastmath=fastmath, **_OPTIONS), function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        """Run the compiled loop from Python, after compiling the `linked` loops it may need."""
        if _unlinked:
            _link()
        try:
            return loop(*arguments)
        except SystemError as error:  # numba wraps a Ctrl-C in this while it returns arrays
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    # Compiled callers see `call` as `inner`, a second copy that has no wrapper for Python.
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
    """Compile a small function that is inlined in its callers, so that their loops vectorise."""
    return _compile(function, {"contract"}, inline=True)


def linked(function: Callable[[int, Any, int], None]) -> Any:
    """Compile a long loop of (an integer, a pointer to floats, a count) as one shared C function.

    Only compiled code can call the result. numba would otherwise copy the loop into each caller,
    and into their callers, and optimise it anew each time. The compilation is put off until
    compiled code is first run, which keeps importing quick.
    """
    name = f"assuremodels_{function.__name__}_{_fingerprint()}"
    signature = types.void(types.intp, types.CPointer(types.float64), types.intp)

    def link() -> None:
        """Compile the loop, or load it from the cache, and register its address under `name`."""
        options = {"fastmath": {"contract"}, "error_model": "numpy"}
        loop = ccallback.CFunc(function, (signature.args, signature.return_type), {}, options)
        vars(function)["loop"] = _cached(loop, function)
        loop.compile()
        add_symbol(name, loop.address)

    _unlinked.append(link)
    return types.ExternalFunction(name, signature)


def _link() -> None:
    """Compile the long loops that other compiled code calls by address (see `linked`).

    They wait until the first compiled call, so that importing the package compiles nothing. The
    lock is for threads that make that call at once.
    """
    with _lock:
        while _unlinked:
            _unlinked[-1]()
            _unlinked.pop()

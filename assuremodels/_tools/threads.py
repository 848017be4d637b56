"""Run many small jobs in order, on threads, behind a progress bar."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 1.5  # seconds before a progress bar appears
_THREADED_FROM = 2000  # units; smaller problems spend their time in Python, which threads share
_WORTH_A_THREAD = 2e-3  # seconds; shorter jobs lose more by waiting for one another
_MOST_UNITS = 20_000_000  # in all the jobs that run at once by default, which bounds memory

_lock = threading.Lock()
_holders: list[Any] = []


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads of its own, until the last such block has ended."""
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limiter = _holders.pop()
            if not _holders:
                limiter.restore_original_limits()


def progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """The items, with a bar in terminals and notebooks once they are slow, and none in logs."""
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    from tqdm import tqdm

    yield from tqdm(items, desc=label, total=total, delay=_PATIENCE, leave=False)


def _threads(n_jobs: int | None, size: int, seconds: float) -> int:
    """How many threads to use, given the time that one job took."""
    if n_jobs is not None or size < _THREADED_FROM or seconds < _WORTH_A_THREAD:
        return n_jobs or 1  # joblib reads a negative number
    from joblib import cpu_count, parallel

    inside_worker = parallel.get_active_backend()[0].nesting_level
    return 1 if inside_worker else max(min(cpu_count(), _MOST_UNITS // size), 1)


def run(
    job: Callable[[Any], T], inputs: Sequence[Any], size: int, n_jobs: int | None, label: str
) -> Iterator[T]:
    """`job` of each input, in order. `size` is the number of units that a job works on."""

    def results() -> Iterator[T]:
        start = time.perf_counter()
        yield from map(job, inputs[:1])  # which also fills the caches that the other jobs share
        if (threads := _threads(n_jobs, size, time.perf_counter() - start)) == 1:
            yield from map(job, inputs[1:])
            return
        from joblib import Parallel, delayed

        yield from Parallel(threads, "threading", "generator", 0)(map(delayed(job), inputs[1:]))

    with one_blas_thread():  # also on one thread, so that sums are taken in the same order
        yield from progress(results(), len(inputs), label)

"""Run many small jobs in order, on threads, behind a progress bar."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 1.5  # seconds before a progress bar appears
_THREADED_FROM = 2000  # units; smaller problems spend their time in Python, which threads share
_WORTH_A_THREAD = 2e-3  # seconds; shorter jobs lose more by waiting for one another
_ALWAYS_FROM = 10_000  # units, on which every job takes that long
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


def _threads(n_jobs: int | None, size: int) -> int:
    """How many threads to use for jobs on so many units."""
    if n_jobs is None and size < _THREADED_FROM:
        return 1
    from joblib import cpu_count, parallel

    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)
    inside_worker = parallel.get_active_backend()[0].nesting_level
    return 1 if inside_worker else max(min(cpu_count(), _MOST_UNITS // size), 1)


def _in_order(job: Callable[[Any], T], inputs: Sequence[Any], threads: int) -> Iterator[T]:
    """Few results wait at a time, and an interrupt stops the jobs that have not begun."""
    pool, waiting = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for item in inputs:
            waiting.append(pool.submit(job, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run(
    job: Callable[[Any], T], inputs: Sequence[Any], size: int, n_jobs: int | None, label: str
) -> Iterator[T]:
    """`job` of each input, in order. `size` is the number of units that a job works on."""

    def results() -> Iterator[T]:
        timed, start = int(size < _ALWAYS_FROM), time.perf_counter()
        yield from map(job, inputs[:timed])
        quick = timed and n_jobs is None and time.perf_counter() - start < _WORTH_A_THREAD
        if quick or (threads := _threads(n_jobs, size)) == 1:
            yield from map(job, inputs[timed:])
        else:
            yield from _in_order(job, inputs[timed:], threads)

    with one_blas_thread():  # also on one thread, so that sums are taken in the same order
        yield from progress(results(), len(inputs), label)

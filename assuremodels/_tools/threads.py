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
_ALWAYS_FROM = 10_000  # units, from which a job is taken to be worth a thread without timing it
_MOST_UNITS = 20_000_000  # units in all the jobs that run at once by default, which bounds memory

_lock = threading.Lock()
_holders: list[Any] = []


@cache
def _controller() -> Any:
    """threadpoolctl's handle on the BLAS libraries, made once because finding them is slow."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside a `with` block, so that it does not compete with ours.

    Blocks may nest or overlap across threads. The former limit returns when the last one ends.
    """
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
    """Yield `items`, with a progress bar if they are slow, in terminals and notebooks only."""
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    from tqdm import tqdm

    yield from tqdm(items, desc=label, total=total, delay=_PATIENCE, leave=False)


def _thread_count(n_jobs: int | None, size: int) -> int:
    """How many threads to use for jobs that each work on `size` units.

    A given `n_jobs` is obeyed, and counts back from all cores if negative. By default small
    problems and those inside a joblib worker get one thread, and others all cores that memory
    allows.
    """
    if n_jobs is None and size < _THREADED_FROM:
        return 1
    from joblib import cpu_count, parallel

    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)
    inside_worker = parallel.get_active_backend()[0].nesting_level
    return 1 if inside_worker else max(min(cpu_count(), _MOST_UNITS // size), 1)


def _in_order(job: Callable[[Any], T], inputs: Sequence[Any], threads: int) -> Iterator[T]:
    """Yield `job` of each input, in the inputs' order, from a pool of threads.

    Jobs are submitted only a little ahead, so few results are held in memory, and an interrupt
    cancels the jobs that have not begun.
    """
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
    """Yield `job` of each input, in order, on several threads where that is quicker.

    `size` is the number of units that a job works on, and `label` names the progress bar. The
    results do not depend on the number of threads.
    """

    def results() -> Iterator[T]:
        """Yield the results. A small problem's first job is timed, to see if threads would pay."""
        timed, start = int(size < _ALWAYS_FROM), time.perf_counter()
        yield from map(job, inputs[:timed])
        quick = timed and n_jobs is None and time.perf_counter() - start < _WORTH_A_THREAD
        if quick or (threads := _thread_count(n_jobs, size)) == 1:
            yield from map(job, inputs[timed:])
        else:
            yield from _in_order(job, inputs[timed:], threads)

    with one_blas_thread():  # also on one thread, so that sums are taken in the same order
        yield from progress(results(), len(inputs), label)

"""Run many small jobs in order, on threads, behind a progress bar."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 1.5  # seconds before a progress bar appears
_THREADED_FROM = 2000  # units; smaller problems spend their time in Python, which threads share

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


def _default_threads(size: int) -> int:
    if size < _THREADED_FROM:
        return 1
    from joblib import cpu_count, parallel

    inside_worker = parallel.get_active_backend()[0].nesting_level
    return 1 if inside_worker else cpu_count()


def run(
    job: Callable[[Any], T], inputs: Sequence[Any], size: int, n_jobs: int | None, label: str
) -> Iterator[T]:
    """`job` of each input, in order. `size` is the number of units that a job works on."""
    threads = _default_threads(size) if n_jobs is None else n_jobs
    if threads == 1:
        yield from progress(map(job, inputs), len(inputs), label)
        return
    from joblib import Parallel, delayed, effective_n_jobs

    # joblib runs ahead of its reader, so batches bound the results that wait in memory.
    batch = max(4 * effective_n_jobs(threads), 10_000_000 // size)
    with one_blas_thread(), Parallel(threads, backend="threading", return_as="generator") as pool:
        batches = (inputs[start : start + batch] for start in range(0, len(inputs), batch))
        results = (result for some in batches for result in pool(map(delayed(job), some)))
        yield from progress(results, len(inputs), label)

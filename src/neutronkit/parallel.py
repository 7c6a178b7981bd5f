"""Sharing samples out among the cores. LiteRT and NumPy let other threads run while they work."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 4
_WORKERS_MEMORY = 700_000_000
_LEAST_EFFORT = 2e7  # below this, threads only wait for each other to leave Python


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def worker_count(effort: float, bytes_each: int) -> int:
    """How many threads suit a job of so many multiplications, and so much memory for each."""
    if effort < _LEAST_EFFORT:
        return 1
    return max(1, min(core_count(), _MOST_WORKERS, _WORKERS_MEMORY // max(bytes_each, 1)))


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed, which the next large job would come on top of."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def map_in_order(workers: Sequence[Callable[[T], R]], items: Iterable[T]) -> Iterator[R]:
    """Give each item to any free worker. Results keep the items' order, so runs are repeatable.

    A worker has one item at a time, so it may own an interpreter. Only the caller's thread reads
    `items`, and never far ahead.
    """
    if len(workers) == 1:
        yield from map(workers[0], items)
        return
    free: SimpleQueue[Callable[[T], R]] = SimpleQueue()
    for worker in workers:
        free.put(worker)

    def work(item: T) -> R:
        worker = free.get()
        try:
            return worker(item)
        finally:
            free.put(worker)

    pending: deque[Future[R]] = deque()
    # BLAS would otherwise start a thread for each core inside each of ours.
    with threadpool_limits(1), ThreadPoolExecutor(len(workers)) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > len(workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

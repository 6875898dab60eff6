"""Spreading array work over the cores. NumPy, SciPy and polars release the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

THREADS = min(os.cpu_count() or 1, 8)


def in_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    every = list(items)
    if len(every) == 1:
        return [work(every[0])]
    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(work, every))


def in_background(work: Callable[..., Outcome], *arguments: object) -> Future[Outcome]:
    thread = ThreadPoolExecutor(1)
    outcome = thread.submit(work, *arguments)
    thread.shutdown(wait=False)
    return outcome


def overlapped(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """As `map`, but two items at a time, so that one's serial steps leave no core idle."""
    started = (in_background(work, item) for item in items)
    return (one.result() for one, _ in pairwise(chain(started, [None])) if one)

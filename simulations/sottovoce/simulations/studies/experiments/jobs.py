"""Running a study's jobs on every core, behind a progress bar."""

import logging
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import advance, log, step
from sottovoce.common.threads import THREADS

Outcome = TypeVar("Outcome")
Job = Callable[[], Outcome]


def run_jobs(
    title: str, groups: Sequence[Sequence[Job[Outcome]]], processes: int | None
) -> list[list[Outcome]]:
    """Each job's outcome, in the shape of `groups`. Threads would wait on the interpreter lock."""
    jobs = [job for group in groups for job in group]
    parallel = Parallel(
        processes or min(THREADS, cpu_count()),
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,  # or large arrays, made from documents, would be put in files
    )
    outcomes: dict[int, Any] = {}
    with step(title, len(jobs)):
        try:
            for number, outcome in parallel(delayed(_run)(*pair) for pair in enumerate(jobs)):
                outcomes[number] = outcome
                advance()
        except BrokenExecutor as error:
            raise SottovoceError(
                "a worker process stopped, perhaps for lack of memory; "
                "try --processes 1, or fewer --documents"
            ) from error
    ordered = (outcomes[number] for number in range(len(jobs)))
    return [[next(ordered) for _ in group] for group in groups]


def _run(number: int, job: Job[Outcome]) -> tuple[int, Outcome]:
    """A simulation's own progress would bury the bar, so it is held back."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with threadpool_limits(1), warnings.catch_warnings():
            # In a tiny file, scikit-learn would ask for every tree whether labels are numbers.
            warnings.filterwarnings("ignore", "The number of unique classes")
            return number, job()
    finally:
        log.setLevel(level)

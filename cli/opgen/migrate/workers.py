"""Converts ops in batches, on every core where there are enough of them."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from opgen.diagnostics import OpgenError
from opgen.migrate.formatting import format_sources
from opgen.migrate.report import Migrated

BATCH = 24
MAX_WORKERS = 8

Job = Callable[[], Migrated]

_inherited: list[
    Sequence[Job]
] = []  # a worker gets the parsed sources by forking, as they are too large to send


def _convert(jobs: Sequence[Job]) -> list[Migrated]:
    ops = [job() for job in jobs]
    format_sources(ops)
    return ops


def _convert_inherited(index: int) -> list[Migrated]:
    return _convert(_inherited[index])


def convert_all(jobs: Sequence[Job]) -> Iterator[list[Migrated]]:
    """The results in order, a batch at a time."""
    batches = [jobs[start : start + BATCH] for start in range(0, len(jobs), BATCH)]
    workers = (
        min(len(os.sched_getaffinity(0)), len(batches) // 2, MAX_WORKERS) if sys.platform == "linux" else 1
    )
    if workers < 2:
        yield from map(_convert, batches)
        return
    with ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _inherited.extend, (batches,)
    ) as pool:
        try:
            yield from pool.map(_convert_inherited, range(len(batches)))
        except BrokenProcessPool:
            raise OpgenError("a worker process was killed; nothing was written") from None

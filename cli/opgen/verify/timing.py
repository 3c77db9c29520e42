"""Times several ways to do one thing, side by side."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_BATCH_SECONDS = 0.002
_LEAST_ROUNDS = 5


def _batch(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def race(calls: Mapping[str, Callable[[], Any]], seconds: float) -> dict[str, float]:
    """The time of one call in each one's best batch. They take turns, so that noise falls on all alike."""
    counts = {}
    for name, call in calls.items():
        call()
        counts[name] = min(max(int(_BATCH_SECONDS / _batch(call, 1)), 1), 500)
    best = dict.fromkeys(calls, math.inf)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            best[name] = min(best[name], _batch(call, counts[name]))
    return best


def copier(moved: int) -> Callable[[], Any]:
    """A copy that reads and writes this many bytes in all, into memory that is already mapped."""
    import torch

    source = torch.from_numpy(np.ones(max(moved // 8, 1), np.float32))
    target = source.clone()
    return lambda: target.copy_(source)


def geometric_mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))

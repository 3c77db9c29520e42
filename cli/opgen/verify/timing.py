"""Times several ways to do one thing, side by side."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_BATCH_SECONDS = 0.002
_LEAST_ROUNDS = 5
_SLOW_SECONDS = 0.1
_SPIN_SECONDS = 0.008


def _batch(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def race(calls: Mapping[str, Callable[[], Any]], seconds: float, rest: bool = False) -> dict[str, float]:
    """The time of one call in each one's best batch. They take turns, so that noise falls on all alike.

    With `rest`, each waits until the threads of the one before have stopped spinning.
    """
    best = {name: _batch(call, 1) for name, call in calls.items()}
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            # One that is far behind another has had its say after a round, or at once if it takes seconds.
            if best[name] > (_SLOW_SECONDS if rounds > 1 else 20 * _SLOW_SECONDS) + 10 * min(best.values()):
                continue
            time.sleep(_SPIN_SECONDS * rest)
            count = min(max(int(_BATCH_SECONDS / best[name]), 1), 500)
            best[name] = min(best[name], _batch(call, count))
    return best


def copier(moved: int) -> Callable[[], Any]:
    """A copy that reads and writes this many bytes in all, into memory that is already mapped."""
    import torch

    source = torch.from_numpy(np.ones(max(moved // 8, 1), np.float32))
    target = source.clone()
    return lambda: target.copy_(source)


def geometric_mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))

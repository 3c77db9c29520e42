"""Times an op through its Python call, beside its peers, once their results agree."""

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from opgen.diagnostics import OpgenError
from opgen.verify import timing
from opgen.verify.runners import each, from_torch, to_torch

OURS = {"dlpack": "torch", "paddle": "paddle"}  # each target, and the framework whose tensors it is timed on
_TOLERANCES = {"float64": 1e-7, "float32": 2e-3, "float16": 3e-2, "bfloat16": 1e-1}


class Contender(NamedTuple):
    framework: str
    function: Callable[..., Any]
    ours: bool = False


class Subject(NamedTuple):
    """One call of one op."""

    op: str
    case: str
    dtype: str
    arguments: dict[str, Any]  # tensors are NumPy arrays
    contenders: dict[str, Contender]  # the first is ours
    graded: Sequence[str]  # the inputs to differentiate by
    random: bool = False
    first_graded: int = 0  # the outputs before this one have no gradient


class Timing(NamedTuple):
    op: str
    case: str
    dtype: str
    direction: str
    threads: int
    ours: dict[str, float]  # seconds for each target
    peers: dict[str, float]
    copy: float  # seconds for a copy of as many bytes as the op must read and write
    left_out: dict[str, str]  # peers that raised or disagreed

    def ratio(self, target: str) -> float | None:
        """How many times as fast as the fastest peer."""
        return min(self.peers.values()) / self.ours[target] if self.peers and target in self.ours else None


def set_threads(count: int | None, with_paddle: bool) -> int:
    count = count or len(os.sched_getaffinity(0))
    torch.set_num_threads(count)
    if with_paddle:
        import paddle

        paddle.base.core.set_num_threads(count)
        # Else Paddle's threads spin for 200 ms, all through the turns of the others.
        if (intel := Path(paddle.__file__).parent / "libs" / "libiomp5.so").exists():
            ctypes.CDLL(str(intel)).kmp_set_blocktime(3)
    return count


def _flat(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [x for item in value for x in _flat(item)]
    return [value] if hasattr(value, "dtype") and hasattr(value, "shape") else []


def _converters(framework: str) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    if framework == "torch":
        # An op without inputs gives NumPy arrays.
        return to_torch, lambda x: x if isinstance(x, np.ndarray) else from_torch(x)
    from opgen.verify.paddle_runner import from_paddle, to_paddle

    return to_paddle, from_paddle


def _prepared(subject: Subject, contender: Contender, backward: bool) -> Callable[[], Any]:
    convert = _converters(contender.framework)[0]
    values = {name: each(value, convert) for name, value in subject.arguments.items()}
    call = partial(contender.function, *values.values())
    if not backward:
        return call
    inputs = _flat([values[name] for name in subject.graded])
    if contender.framework == "torch":
        for x in inputs:
            x.requires_grad_()
        outputs, grad = (
            [y for y in _flat(call())[subject.first_graded :] if y.requires_grad],
            torch.autograd.grad,
        )
    else:
        import paddle

        for x in inputs:
            x.stop_gradient = False
        outputs, grad = [y for y in _flat(call())[subject.first_graded :] if not y.stop_gradient], paddle.grad
    back = _converters(contender.framework)[1]
    forms = [back(y.detach()) for y in outputs]
    weights = [convert(np.cos(np.arange(y.size)).astype(y.dtype).reshape(y.shape)) for y in forms]
    return partial(grad, outputs, inputs, weights, retain_graph=True)


def _agrees(ours: list[Any], theirs: list[Any], subject: Subject) -> bool:
    """A peer may have further outputs. Its errors are measured against the largest element."""
    if len(theirs) < len(ours) and not subject.random:
        return False
    for x, y in zip(ours, theirs, strict=False):
        if x.size != y.size:
            return False
        a, b = (np.nan_to_num(np.ravel(z).astype(np.float64)) for z in (x, y))
        allowed = _TOLERANCES.get(subject.dtype, 0) * np.max(np.abs(a), initial=0)
        # Narrow inputs can fall on a kink, where each framework picks its own slope.
        if not subject.random and a.size and np.mean(np.abs(a - b) > allowed) > 0.01:
            return False
    return True


def _timed(subject: Subject, backward: bool, threads: int, seconds: float) -> Timing:
    calls, left_out = {}, {}
    wanted: list[Any] | None = None
    for name, contender in subject.contenders.items():
        try:
            call = _prepared(subject, contender, backward)
            found = list(map(_converters(contender.framework)[1], _flat(call())))
        except Exception as error:
            if contender.ours:
                raise
            left_out[name] = f"it raises {type(error).__name__}"
            continue
        wanted = found if wanted is None else wanted
        if _agrees(wanted, found, subject):
            calls[name] = call
        elif contender.ours:
            raise OpgenError(f"{subject.op}: the targets give different results; run `opgen test`")
        else:
            left_out[name] = "its results differ"
    moved = sum(x.nbytes for x in (*_flat(list(subject.arguments.values())), *(wanted or ())))
    best = timing.race({**calls, "": timing.copier(moved)}, seconds, threads > 1)
    ours, peers = (
        {n: best[n] for n in calls if subject.contenders[n].ours == side} for side in (True, False)
    )
    direction = "backward" if backward else "forward"
    return Timing(
        subject.op, subject.case, subject.dtype, direction, threads, ours, peers, best[""], left_out
    )


def timings(subject: Subject, threads: int, seconds: float) -> Iterator[Timing]:
    yield _timed(subject, False, threads, seconds)
    if subject.graded:
        yield _timed(subject, True, threads, seconds)


def compiled(function: Callable[..., Any]) -> Contender:
    # Each shape gets its own code, and a backward graph must outlive one run.
    torch._dynamo.reset()
    torch._functorch.config.donated_buffer = False
    return Contender("torch", torch.compile(function, dynamic=False))


def our_contenders(loaded: Mapping[str, Any], op: str) -> dict[str, Contender]:
    return {target: Contender(OURS[target], ops[op], True) for target, ops in loaded.items()}

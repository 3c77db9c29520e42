"""The timed half of on_gpu.py: kernels against PyTorch, torch.compile and a copy."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

DTYPES = (torch.float32, torch.bfloat16)
SHARE_OF_COPY, GAIN_OVER_EAGER = 0.9, 2.0
_CALLS, _ROUNDS = 10, 7


class Case(NamedTuple):
    op: str
    fused: bool  # whether PyTorch needs several kernels; if not, memory is the measure
    inputs: str  # x for a whole tensor, w for one row
    ours: Callable[..., Any]  # takes the op, then the inputs
    theirs: Callable[..., Any]
    note: str = ""
    backward: bool = False


def _add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    total = x + residual
    return functional.rms_norm(total, weight.shape, weight, 1e-6), total


def _scores(x: Any) -> Any:
    return x.view(-1, 1, 4, x.shape[-1])


_FORWARD = [
    Case("relu", False, "x", lambda op, x: op(x), torch.relu),
    Case("add", False, "xx", lambda op, x, y: op(x, y), torch.add),
    Case("add", False, "xw", lambda op, x, w: op(x, w), torch.add, "a row"),
    Case("sum", False, "x", lambda op, x: op(x, [1]), lambda x: x.sum(1), "rows"),
    Case("sum", False, "x", lambda op, x: op(x, [0]), lambda x: x.sum(0), "columns"),
    Case("sum", False, "x", lambda op, x: op(x), lambda x: x.sum(), "all"),
    Case("softmax", False, "x", lambda op, x: op(x, -1), lambda x: x.softmax(-1)),
    Case(
        "layer_norm",
        False,
        "xww",
        lambda op, x, w, b: op(x, w, b),
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
    ),
    Case("swiglu", True, "xx", lambda op, x, y: op(x, y), lambda x, y: functional.silu(x) * y),
    Case(
        "fused_elemwise_activation",
        True,
        "xw",
        lambda op, x, w: op(x, w, ["relu", "elementwise_add"]),
        lambda x, w: torch.relu(x + w),
    ),
    Case(
        "fused_dropout_add",
        True,
        "xx",
        lambda op, x, y: op(x, y, None, 0.1, False, "upscale_in_train"),
        lambda x, y: functional.dropout(x, 0.1) + y,
    ),
    Case(
        "fused_softmax_mask",
        True,
        "xx",
        lambda op, x, mask: op(_scores(x), _scores(mask)),
        lambda x, mask: (x + mask).softmax(-1),
    ),
    Case(
        "rms_norm",
        True,
        "xxw",
        lambda op, x, residual, w: op(x, None, residual, w, None, 1e-6, 1, -1.0, 0, 0.0, 0.0),
        _add_rms_norm,
        "with a residual",
    ),
    Case("gumbel_softmax", True, "x", lambda op, x: op(x), functional.gumbel_softmax),
]
CASES = _FORWARD + [
    case._replace(note="and gradient", backward=True)
    for case in _FORWARD
    if case.op in ("softmax", "layer_norm", "swiglu")
]


class Row(NamedTuple):
    case: Case
    dtype: str
    ours: float
    eager: float
    compiled: float
    share: float | None  # of a copy's bandwidth


def _tensors(result: Any) -> list[Any]:
    return [x for x in (result if isinstance(result, tuple | list) else [result]) if x is not None]


def _inputs(case: Case, shape: tuple[int, int], dtype: Any, device: str) -> list[Any]:
    shapes = [shape if kind == "x" else shape[1:] for kind in case.inputs]
    return [torch.randn(one, dtype=dtype, device=device, requires_grad=case.backward) for one in shapes]


def _action(case: Case, function: Callable[..., Any], inputs: list[Any]) -> Callable[[], Any]:
    if not case.backward:
        return lambda: function(*inputs)
    incoming = torch.randn_like(inputs[0])
    return lambda: torch.autograd.grad(_tensors(function(*inputs))[0], inputs, incoming)


def _compiled(case: Case) -> Any:
    torch.compiler.reset()  # else, after a few cases, it falls back to eager
    return torch.compile(lambda *inputs: case.theirs(*inputs), dynamic=False, fullgraph=True)


def warm_up(number: int, shape: tuple[int, int], device: str) -> list[str]:
    """Fills torch.compile's cache on disk, so that many processes can share that work."""
    for dtype in DTYPES:
        _action(CASES[number], _compiled(CASES[number]), _inputs(CASES[number], shape, dtype, device))()
    return []


def _seconds(action: Callable[[], Any], device: str) -> float:
    """The median round of calls made back to back, after one round to warm up."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    rounds = []
    for _ in range(1 + _ROUNDS):
        wait()
        start = time.perf_counter()
        for _ in range(_CALLS):
            action()
        wait()
        rounds.append((time.perf_counter() - start) / _CALLS)
    return statistics.median(rounds[1:])


def measure(ops: Any, case: Case, shape: tuple[int, int], dtype: Any, device: str) -> Row:
    inputs = _inputs(case, shape, dtype, device)
    functions = (lambda *inputs: case.ours(ops[case.op], *inputs), case.theirs, _compiled(case))
    actions = [_action(case, function, inputs) for function in functions]
    ours, eager, compiled = (_seconds(action, device) for action in actions)
    share = None
    if not case.backward:
        source, target = inputs[0], torch.empty_like(inputs[0])
        copy_rate = 2 * source.nbytes / _seconds(lambda: target.copy_(source), device)
        # Only what PyTorch's version reads and writes counts, whatever else ours gives.
        share = sum(x.nbytes for x in (*inputs, *_tensors(actions[1]()))) / ours / copy_rate
    return Row(case, str(dtype).removeprefix("torch."), ours, eager, compiled, share)


def _name(row: Row) -> str:
    return ", ".join(filter(None, (row.case.op, row.case.note, row.dtype)))


def table(rows: list[Row]) -> str:
    lines = ["| Case | opgen, µs | Eager, µs | torch.compile, µs | Of a copy's bandwidth |", "|---" * 5 + "|"]
    for row in rows:
        times = " | ".join(f"{seconds * 1e6:.0f}" for seconds in (row.ours, row.eager, row.compiled))
        lines.append(f"| {_name(row)} | {times} | {'' if row.share is None else f'{row.share:.0%}'} |")
    if any(row.case.fused for row in rows):
        lines.append(f"\nFused ops against eager, geometric mean: {_gain(rows):.2f}x")
    return "\n".join(lines)


def _gain(rows: list[Row]) -> float:
    return statistics.geometric_mean(row.eager / row.ours for row in rows if row.case.fused)


def misses(rows: list[Row]) -> list[str]:
    found = []
    for row in rows:
        if row.case.fused and row.ours > row.compiled:
            found.append(f"{_name(row)} is {row.ours / row.compiled - 1:.1%} behind torch.compile")
        if not row.case.fused and row.share is not None and row.share < SHARE_OF_COPY:
            found.append(f"{_name(row)} has under {SHARE_OF_COPY:.0%} of a copy's bandwidth")
    if any(row.case.fused for row in rows) and _gain(rows) < GAIN_OVER_EAGER:
        found.append(f"fused ops are under {GAIN_OVER_EAGER:.0f}x eager")
    return found

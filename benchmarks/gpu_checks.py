"""The untimed half of on_gpu.py. Each check raises, or returns what it found wrong."""

import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

import opgen
from opgen.build.builder import build
from opgen.build.recipes import Options
from opgen.verify.runners import ArrayRunner, GpuRunner
from opgen.verify.suite import verdicts

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests/gpu"))

import strategies  # noqa: E402

LIBRARY = [ROOT / "op_specs", ROOT / "tests/gpu/fixtures/primitives.yaml"]


class NotRun(Exception):
    pass


def torch_device(device: str) -> str:
    return "cuda" if device == "gpu" else "cpu"


def against_reference(device: str, name: str) -> list[str]:
    options = Options(device=device)
    found = verdicts(build(LIBRARY, options, [name]), options)
    return [f"{problem.message}\n{problem.detail}" for verdict in found for problem in verdict.problems]


def each_strategy(device: str, large: bool = True) -> list[str]:
    result = build([strategies.SPEC], Options(device=device))
    runner = GpuRunner if device == "gpu" else ArrayRunner
    runners = {built.name: runner(result, built, device) for built in result.ops}
    programs, problems = strategies.programs(result.specs), []
    for call in strategies.CALLS + strategies.LARGE_CALLS * large:
        try:
            strategies.check(call, programs[call.op], runners[call.op])
        except AssertionError as error:
            problems.append(f"{call}: {error}")
    if device == "gpu":
        strategies.check_indices(runners["pick"])
    return problems


def _load(device: str, *names: str) -> Any:
    return opgen.load(LIBRARY, device=device, ops=names)


def _same(found: Iterable[Any], wanted: Iterable[Any], tolerance: float = 0) -> None:
    torch.testing.assert_close(list(found), list(wanted), rtol=tolerance, atol=tolerance, check_device=False)


def autograd_agrees_and_repeats(device: str) -> None:
    ops, place = _load(device, "layer_norm"), torch_device(device)
    inputs = [torch.randn(shape, device=place, requires_grad=True) for shape in ((3000, 768), 768, 768)]
    incoming = torch.randn_like(inputs[0])
    first, second = (torch.autograd.grad(ops.layer_norm(*inputs), inputs, incoming) for _ in range(2))
    _same(first, second)
    x, weight, bias = (one.double() for one in inputs)
    wanted = torch.nn.functional.layer_norm(x, weight.shape, weight, bias)
    _same(first, torch.autograd.grad(wanted, inputs, incoming.double()), 1e-4)


def draws_are_the_cpus(device: str) -> None:
    results = []
    for each in (device, "cpu"):
        ops, x = _load(each, "dropout"), torch.ones(1001, 1003, device=torch_device(each))
        torch.manual_seed(5)
        results.append([ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False)])
    _same(*results)


def more_than_2_to_the_31_elements(device: str) -> None:
    ops, place = _load(device, "relu", "sum", "softmax"), torch_device(device)
    rows, columns = (1 << 19) + 1 if device == "gpu" else 9, 4096
    if device == "gpu" and torch.cuda.mem_get_info()[0] < 5 * rows * columns:
        raise NotRun("it needs 11 GB of GPU memory")
    x = torch.full((rows, columns), -1.0, dtype=torch.bfloat16, device=place)
    x[-1] = torch.arange(columns, device=place) % 7
    ends = x[[0, -1]]
    _same([ops.relu(x)[[0, -1]]], [ends.relu()])
    _same([ops.softmax(x, -1)[[0, -1]] * columns], [ends.softmax(-1) * columns], 1e-2)
    _same([ops.sum(x, [0], torch.float32)], [ends[1].float() - (rows - 1)])


def _need_gpu(device: str, count: int = 1) -> None:
    if device != "gpu" or torch.cuda.device_count() < count:
        raise NotRun(f"it needs {'a GPU' if count == 1 else f'{count} GPUs'}")


def the_callers_stream_without_waiting(device: str) -> None:
    """Capturing a graph fails on any wait for the device, and replaying one misses any other stream."""
    _need_gpu(device)
    ops, graph, x = _load(device, "sum"), torch.cuda.CUDAGraph(), torch.zeros(1 << 22, device="cuda")
    ops.sum(x)
    with torch.cuda.graph(graph):
        total = ops.sum(x)
    x.fill_(1)
    graph.replay()
    assert total.item() == 1 << 22


def the_tensors_device(device: str) -> None:
    _need_gpu(device, 2)
    total = _load(device, "sum").sum(torch.ones(1 << 22, device="cuda:1"))
    assert (total.item(), total.device.index, torch.cuda.current_device()) == (1 << 22, 1, 0)


def cupy_arrays(device: str) -> None:
    _need_gpu(device)
    if importlib.util.find_spec("cupy") is None:
        raise NotRun("it needs CuPy")
    import cupy

    ops = _load(device, "sum")
    with cupy.cuda.Stream(non_blocking=True):
        total = ops.sum(cupy.ones((3, 1 << 20), "float32"), [1])
        assert isinstance(total, cupy.ndarray) and total.tolist() == [1 << 20] * 3


BEHAVIOURS = (
    each_strategy,
    autograd_agrees_and_repeats,
    draws_are_the_cpus,
    the_callers_stream_without_waiting,
    the_tensors_device,
    cupy_arrays,
)

"""Calls each entry of a built op on NumPy arrays, whatever the target and device."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from opgen.build.builder import Build, Built
from opgen.build.load import load_dlpack
from opgen.graph.bounds import numpy_dtype
from opgen.runtime.signature import Signature


class Runner(Protocol):
    signatures: list[Signature]  # of the op and of each gradient that was built
    checks_indices: bool  # whether an index that is out of range raises

    def seed(self, seed: int) -> tuple[int, int]:
        """Seeds the framework, and gives the key of the next draw."""

    def run(self, order: int, args: Sequence[Any], in_place: bool = False) -> list[Any]: ...


def each(value: Any, convert: Callable[[Any], Any], kind: type = np.ndarray) -> Any:
    if isinstance(value, list | tuple):
        return [each(item, convert, kind) for item in value]
    return convert(value) if isinstance(value, kind) else value


def outputs_of(signature: Signature, result: Any) -> list[Any]:
    return [result] if len(signature.outputs) == 1 else list(result)


def chain_of(signature: Signature | None) -> list[Signature]:
    return [signature, *chain_of(signature.backward)] if signature else []


def backing(x: Any) -> tuple[Any, list[int], int]:
    """The flat array that holds a view, with the view's strides and offset in elements."""
    base = x
    while isinstance(base.base, np.ndarray):
        base = base.base
    offset = x.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    return base.ravel("K"), [stride // x.itemsize for stride in x.strides], offset // x.itemsize


def to_torch(x: Any, device: str = "cpu") -> Any:
    """Keeps the strides."""
    import torch

    flat, strides, offset = backing(x)
    dtype = getattr(torch, str(x.dtype))
    if x.size == 0:
        return torch.empty(x.shape, dtype=dtype, device=device)
    return (
        torch.from_numpy(flat.view(np.uint8).copy())
        .to(device)
        .view(dtype)
        .as_strided(x.shape, strides, offset)
    )


def from_torch(x: Any) -> Any:
    import torch

    name = str(x.dtype).removeprefix("torch.")
    host = x.detach().cpu().contiguous()
    return (host.view(torch.int16) if name == "bfloat16" else host).numpy().view(numpy_dtype(name))


class ArrayRunner:
    checks_indices = True

    def __init__(self, result: Build, built: Built, device: str) -> None:
        names, self.library = load_dlpack(result, built, device)
        self.signatures = [
            signature for signature in chain_of(names["operator"].signature) if self.library.has(signature)
        ]

    def seed(self, seed: int) -> tuple[int, int]:
        from opgen.runtime.dlpack_ops import numpy_key

        np.random.seed(seed)
        key = numpy_key()
        np.random.seed(seed)
        return key, 0

    def run(self, order: int, args: Sequence[Any], in_place: bool = False) -> list[Any]:
        return list(self.library.call_on_arrays(self.signatures[order], args, True, in_place))


class GpuRunner(ArrayRunner):
    """Moves the arrays to the GPU and back with PyTorch."""

    checks_indices = False

    def seed(self, seed: int) -> tuple[int, int]:
        import torch

        from opgen.runtime.torch_ops import torch_key

        torch.manual_seed(seed)
        key = torch_key()
        torch.manual_seed(seed)
        return key, 0

    def run(self, order: int, args: Sequence[Any], in_place: bool = False) -> list[Any]:
        import torch

        from opgen.runtime import torch_ops

        moved = each(list(args), lambda x: to_torch(x, "cuda"))
        return list(
            each(
                torch_ops.call(self.library, self.signatures[order], moved, True, in_place),
                from_torch,
                torch.Tensor,
            )
        )

"""Calls compiled ops on NumPy and CuPy arrays and on PyTorch tensors."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import tvm_ffi

from . import attributes
from .meta import FLOATS, INTS
from .signature import IN_PLACE, UINT16_IS_BFLOAT16, Operator, Param, Signature, flatten, unwanted, visible

tvm_ffi.register_error("NotImplementedError", NotImplementedError)


class Library:
    """A shared library of ops, built for one device."""

    def __init__(self, path: str, device: str = "cpu") -> None:
        self.device = device
        self._module = tvm_ffi.load_module(path)
        self._functions: dict[str, Any] = {}
        self.entries: dict[Any, Any] = {}  # for PyTorch's autograd
        self._streams: dict[int, Any] = {}  # CuPy's, kept because results are freed on them
        self._next = self.function("opgen_next")

    def function(self, name: str) -> Any:
        if name not in self._functions:
            self._functions[name] = self._module.get_function(name)
        return self._functions[name]

    def has(self, signature: Signature | None) -> bool:
        return signature is not None and (
            signature.name in self._functions or self._module.implements_function(signature.name)
        )

    def attach(self, operator: Operator) -> None:
        operator.call = self._with_array_shortcut(operator.signature)
        operator.direct, operator.next = self.function(operator.signature.name), self._next
        if sys.modules.get("torch"):
            from . import torch_ops

            operator.torch, operator.draw = torch_ops, torch_ops.draw()
            operator.record = torch_ops.recorder(self, operator.signature)

    def _with_array_shortcut(self, signature: Signature) -> Callable[..., Any]:
        """`call`, but NumPy's arrays first try the kernel as they are, where the op is simple."""
        full, function = partial(self.call, signature), self.function(signature.name)
        shown = [output for output in signature.outputs if not output.intermediate]
        if (
            self.device != "cpu"
            or shown != list(signature.outputs[:1])
            or shown[0].is_list
            or shown[0].optional
            or not any(param.type == "Tensor" and not param.optional for param in signature.params)
            or any(p.type in ("Tensor[]", "DataType", "Place", "float[]") for p in signature.params)
        ):
            return full
        tensors = [number for number, param in enumerate(signature.params) if param.is_tensor]
        flags, more = flags_for(signature, False, False), [_numpy_draw()] * signature.random

        def call(args: Sequence[Any], intermediate: bool = False, in_place: bool = False) -> Any:
            for number in tensors:
                x = args[number]
                if intermediate or in_place or not (x is None or (type(x) is np.ndarray and x.flags.aligned)):
                    break
            else:
                try:
                    return np.from_dlpack(function(flags, *args, *more))
                except Exception:  # The full path converts the arguments, or says what is wrong with them.
                    pass
            return full(args, intermediate, in_place)

        return call

    def launch(
        self, signature: Signature, values: Sequence[Any], flags: int, draw: Callable[[], Any], like: Any
    ) -> list[Any]:
        """Runs a kernel on converted arguments. `like` is a tensor of the framework to give results in."""
        first = self.function(signature.name)(flags, *values, *([draw()] if signature.random else ()), like)
        if len(signature.outputs) == 1 and not signature.outputs[0].is_list:
            return [first]
        results = []
        for number, output in enumerate(signature.outputs):
            value = self._next(like) if number else first
            results.append(
                [self._next(like) for _ in range(value)] if output.is_list and value is not None else value
            )
        return results

    def call(
        self, signature: Signature, args: Sequence[Any], intermediate: bool = False, in_place: bool = False
    ) -> Any:
        torch = sys.modules.get("torch")
        first = next(
            (a for p, a in zip(signature.params, args, strict=True) if p.is_tensor and a is not None), None
        )
        first = first[0] if isinstance(first, list | tuple) and first else first
        if first is None:
            uses_torch = torch is not None and (
                self.device == "gpu" or any(isinstance(a, torch.dtype | torch.device) for a in args)
            )
        else:
            uses_torch = torch is not None and isinstance(first, torch.Tensor)
        if uses_torch:
            from . import torch_ops

            return visible(
                signature, torch_ops.call(self, signature, args, intermediate, in_place), intermediate
            )
        return visible(signature, self.call_on_arrays(signature, args, intermediate, in_place), intermediate)

    def call_on_arrays(
        self, signature: Signature, args: Sequence[Any], intermediate: bool, in_place: bool
    ) -> list[Any]:
        arrays = sys.modules.get("cupy", np) if self.device == "gpu" else np
        if self.device == "gpu" and arrays is np:
            raise TypeError(f"{signature.name}: on a GPU, import PyTorch or CuPy first, for their tensors.")
        written = {output.target for output in signature.outputs} if in_place else ()

        def tensor(number: int, param: Param, value: Any) -> Any:
            if isinstance(value, np.generic) and number not in written:
                value = np.asarray(value)
            if not isinstance(value, arrays.ndarray) or isinstance(value, np.ma.MaskedArray):
                wanted = (
                    "a CuPy array or a PyTorch tensor"
                    if self.device == "gpu"
                    else "a NumPy array or a PyTorch tensor"
                )
                raise attributes.refuse(signature.name, param, f"{wanted}, as the other tensors are", value)
            if not _is_taken(value.dtype):
                raise TypeError(
                    f"{signature.name}: `{param.name}` has the dtype {value.dtype}, which no kernel takes."
                )
            if arrays is np and not (value.flags.behaved and value.dtype.isnative):
                if number in written:
                    raise ValueError(f"{signature.name}: `{param.name}` cannot be written in place.")
                value = np.array(value, value.dtype.newbyteorder("="))
            return value.view(np.uint16) if value.dtype.kind == "V" else value

        def result(value: Any) -> Any:
            if value is None or isinstance(value, list):
                return value and [result(item) for item in value]
            array = arrays.from_dlpack(value)
            return array.view(_bfloat16()) if array.dtype == np.uint16 else array

        values = converted(signature, args, tensor)
        flags = UINT16_IS_BFLOAT16 | flags_for(signature, intermediate, in_place)
        like = next(
            iter(flatten([v for v, p in zip(values, passed(signature), strict=True) if p.is_tensor])), None
        )
        if arrays is np:
            results = self.launch(signature, values, flags, _numpy_draw, like)
        else:
            like = arrays.empty(0) if like is None else like
            with like.device:
                stream = arrays.cuda.get_current_stream()
            self._streams.setdefault(stream.ptr, stream)
            with like.device, tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", like.device.id), stream.ptr):
                results = self.launch(signature, values, flags, _numpy_draw, like)
        return overwritten(signature, args, [result(value) for value in results], in_place)


@cache
def _is_taken(dtype: Any) -> bool:
    """Cached, since NumPy works a dtype's name out anew each time."""
    return dtype.name in ("bool", *INTS, *FLOATS)


def _bfloat16() -> Any:
    import ml_dtypes

    return ml_dtypes.bfloat16


def numpy_key() -> int:
    # NumPy's ways to draw an int take several times as long.
    return int(np.random.random() * 2**32) << 31 | int(np.random.random() * 2**31)


@cache
def _numpy_draw() -> Any:
    return tvm_ffi.convert(numpy_key)


def passed(signature: Signature) -> list[Param]:
    return [param for param in signature.params if param.type != "Place"]


def converted(
    signature: Signature, args: Sequence[Any], tensor: Callable[[int, Param, Any], Any]
) -> list[Any]:
    """A call's arguments as its kernel takes them."""
    values = []
    for number, (param, value) in enumerate(zip(signature.params, args, strict=True)):
        if param.type == "Place":
            continue
        if not param.is_tensor:
            value = attributes.convert(signature.name, param, value)
        elif value is None and param.optional:
            pass
        elif param.type == "Tensor":
            value = tensor(number, param, value)
        elif isinstance(value, list | tuple):
            value = [tensor(number, param, item) for item in value]
        else:
            raise attributes.refuse(signature.name, param, "a list of tensors", value)
        values.append(value)
    return values


def flags_for(signature: Signature, intermediate: bool, in_place: bool) -> int:
    hidden = [
        number for number, output in enumerate(signature.outputs) if output.intermediate and not intermediate
    ]
    return IN_PLACE * in_place | unwanted(hidden)


def overwritten(signature: Signature, args: Sequence[Any], results: list[Any], in_place: bool) -> list[Any]:
    """The results, with each input in the place of the output that overwrote it."""
    for number, output in enumerate(signature.outputs if in_place else ()):
        if output.target is not None and args[output.target] is not None:
            for target, item in (
                zip(args[output.target], results[number], strict=True) if output.is_list else ()
            ):
                target[...] = item
            results[number] = args[output.target]
    return results

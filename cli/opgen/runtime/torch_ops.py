"""PyTorch's side of the dlpack target: autograd, the generator, and writing in place."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
import tvm_ffi

from . import attributes
from .dlpack_ops import Library, converted, flags_for, overwritten, passed, unwanted
from .signature import Param, Signature, flatten, no_derivative


def torch_key() -> int:
    # The CPU's generator serves every device, so that a seed gives the same numbers on each.
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


@cache
def _draw() -> Any:
    return tvm_ffi.convert(torch_key)


def _refill(model: Sequence[Any], tensors: Iterator[Any]) -> list[Any]:
    """Undoes `flatten`."""
    return [
        [next(tensors) for _ in v] if isinstance(v, list) else None if v is None else next(tensors)
        for v in model
    ]


def _blank(values: Sequence[Any]) -> list[Any]:
    return _refill(values, iter(lambda: True, None))


def _stand_in(x: Any) -> Any:
    """Zeros of a tensor's shape, which take no memory."""
    return x.new_zeros(()).expand(x.shape)


class _Run:
    """One order of an op, on converted arguments."""

    def __init__(self, library: Library, root: Signature, signature: Signature, order: int) -> None:
        self.library, self.root, self.signature, self.order = library, root, signature, order
        self.params = passed(signature)

    def __call__(self, values: list[Any], flags: int, like: Any) -> list[Any]:
        given = [value if param.is_tensor else None for param, value in zip(self.params, values, strict=True)]
        tensors = flatten(given)
        if not (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)) or self.signature.constant:
            return self.library.launch(self.signature, values, flags, _draw, like)
        self.attrs = [
            None if param.is_tensor else value for param, value in zip(self.params, values, strict=True)
        ]
        self.inputs, self.flags = _blank(given), flags if self.order else 0
        results = iter(_Function.apply(self, *tensors))
        return _refill(self.outputs, results)

    def forward(self, ctx: Any, tensors: Sequence[Any]) -> tuple[Any, ...]:
        inputs = _refill(self.inputs, iter(tensors))
        values = [
            x if param.is_tensor else attr
            for param, x, attr in zip(self.params, inputs, self.attrs, strict=True)
        ]
        results = self.library.launch(self.signature, values, self.flags, _draw, tensors[0])
        self.outputs = _blank(results)
        backward = self.signature.backward if self.library.has(self.signature.backward) else None
        self.next = backward and _Run(self.library, self.root, backward, self.order + 1)
        saved: list[Any] = []
        for param in self.next.params if self.next else ():
            kind, number = param.source or ("", 0)
            value = (
                None
                if not param.is_tensor or kind == "gradient"
                else results[number]
                if kind == "output"
                else inputs[number]
            )
            if value is not None and not param.data:
                value = [_stand_in(x) for x in value] if isinstance(value, list) else _stand_in(value)
            saved.append(value)
        self.saved = _blank(saved)
        ctx.save_for_backward(*flatten(saved))
        ctx.mark_non_differentiable(
            *flatten([x for x, o in zip(results, self.signature.outputs, strict=True) if o.intermediate])
        )
        ctx.set_materialize_grads(False)
        self.forms = [(x.shape, x.dtype, x.device) for x in flatten(results)]
        return tuple(flatten(results))

    def backward(self, ctx: Any, incoming: Sequence[Any]) -> list[Any]:
        if self.next is None:
            raise NotImplementedError(no_derivative(self.root, self.order))
        like = next((x for x in incoming if x is not None), None)
        if like is None:
            return [None] * len(flatten(self.inputs))
        forms = _refill(self.outputs, iter(zip(incoming, self.forms, strict=True)))

        def gradient(pair: Any) -> Any:
            if pair is None or isinstance(pair, list):
                return pair and [gradient(item) for item in pair]
            given, (shape, dtype, device) = pair
            return (
                torch.zeros((), dtype=dtype, device=device).expand(shape)
                if given is None
                else given.resolve_neg()
            )

        names = [param.name for param in self.params]
        values = _refill(self.saved, iter(ctx.saved_tensors))
        for place, param in enumerate(self.next.params):
            if param.source is None:
                values[place] = attributes.convert(self.signature.name, param, param.default)
            elif param.source[0] == "gradient":
                values[place] = gradient(forms[param.source[1]])
            elif not param.is_tensor:
                values[place] = self.attrs[names.index(self.signature.params[param.source[1]].name)]
        needed = _refill(self.inputs, iter(ctx.needs_input_grad[1:]))
        targets = [output.target or 0 for output in self.next.signature.outputs]
        for number, param in enumerate(self.params):
            if (
                any(flatten(needed[number : number + 1]))
                and number not in targets
                and param.data
                and not self.order
            ):
                raise NotImplementedError(
                    f"{self.root.name}: its backward entry has no gradient for `{param.name}`."
                )
        skipped = [n for n, target in enumerate(targets) if not any(flatten(needed[target : target + 1]))]
        # A second derivative needs every gradient's shape, and so every gradient.
        results = self.next(values, 0 if torch.is_grad_enabled() else unwanted(skipped), like)
        found = [[None] * len(x) if isinstance(x, list) else [] if x is None else [None] for x in self.inputs]
        for target, result in zip(targets, results, strict=True):
            if result is not None and self.inputs[target] is not None:
                found[target] = result if isinstance(result, list) else [result]
        return [
            x if wanted else None
            for x, wanted in zip((x for xs in found for x in xs), ctx.needs_input_grad[1:], strict=True)
        ]


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, run: _Run, *tensors: Any) -> tuple[Any, ...]:
        ctx.run = run
        return run.forward(ctx, tensors)

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        return (None, *ctx.run.backward(ctx, incoming))


def call(
    library: Library, signature: Signature, args: Sequence[Any], intermediate: bool, in_place: bool
) -> list[Any]:
    def tensor(number: int, param: Param, value: Any) -> Any:
        if (
            not isinstance(value, torch.Tensor)
            or value.layout is not torch.strided
            or value.is_meta
            or value.is_nested
        ):
            raise attributes.refuse(
                signature.name, param, "a dense PyTorch tensor, as the other tensors are", value
            )
        return value.resolve_neg()

    values = converted(signature, args, tensor)
    tensors = flatten(
        [value for param, value in zip(passed(signature), values, strict=True) if param.is_tensor]
    )
    if tensors:
        like = tensors[0]
    else:
        place = next((value for value in args if isinstance(value, torch.device)), None)
        like = torch.empty(0, device=place or ("cuda" if library.device == "gpu" else "cpu"))
    run = _Run(library, signature, signature, 0)
    if not in_place:
        return run(values, flags_for(signature, intermediate, False), like)
    targets = [output.target for output in signature.outputs if output.target is not None]
    written = flatten([values[target] for target in targets])
    tracked = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if (
        not tracked
        and all(x.is_contiguous() for x in written)
        and not any(x.is_neg() for x in flatten([args[t] for t in targets if not isinstance(args[t], tuple)]))
    ):
        results = run(values, flags_for(signature, intermediate, True), like)
        for x in written:
            torch.autograd.graph.increment_version(x)
        return overwritten(signature, args, results, True)
    # Autograd may need the old values, and `copy_` knows which tensors may be written.
    for target in targets if tracked else ():
        values[target] = _refill(
            values[target : target + 1], (x.clone() for x in flatten(values[target : target + 1]))
        )[0]
    results = run(values, flags_for(signature, intermediate, False), like)
    for number, output in enumerate(signature.outputs):
        if output.target is not None and args[output.target] is not None and results[number] is not None:
            old = args[output.target]
            for target, result in zip(
                old if output.is_list else [old], flatten(results[number : number + 1]), strict=True
            ):
                if (target.shape, target.dtype) != (result.shape, result.dtype):
                    raise ValueError(
                        f"{signature.name}: `{output.name}` cannot replace a tensor of another shape or dtype in place."
                    )
                target.copy_(result)
            results[number] = old
    return results

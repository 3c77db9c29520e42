"""Calls ops through Paddle's kernel registry, as custom ops.

A custom op has a fixed number of tensors, so each way of giving optional and list arguments gets its own.
"""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, product
from typing import Any

import paddle
from paddle.base import core

from . import attributes
from .signature import Operator, Param, Signature, flatten, no_derivative, visible

PLAIN, IN_PLACE, COMPOSITE = range(3)
PREFIX = "opgen_"
# Lists up to this long are declared on loading, so that a saved model finds its ops. Others are on first use.
DECLARED_LENGTHS = 8

# For each tensor argument and then each output: how many tensors it has, or None if it is absent.
Counts = tuple[int | None, ...]

_ABSENT = [0] * 7
_ERRORS: dict[str, type[Exception]] = {
    "1": ValueError,
    "3": IndexError,
    "9": NotImplementedError,
    "13": TypeError,
}
_lock = threading.RLock()


def encode(value: Any) -> str:
    if isinstance(value, float):
        return f"f{value!r} "
    if isinstance(value, int):
        return f"i{value:d} "
    if isinstance(value, str):
        return f"s{len(value.encode())} {value}"
    return f"l{len(value)} {''.join(map(encode, value))}"


def decode(text: str) -> list[Any]:
    data, position = text.encode(), 0

    def one() -> Any:
        nonlocal position
        end = data.index(b" ", position)
        kind, number, position = data[position : position + 1], data[position + 1 : end], end + 1
        if kind == b"s":
            position += int(number)
            return data[end + 1 : position].decode()
        return (
            float(number)
            if kind == b"f"
            else int(number)
            if kind == b"i"
            else [one() for _ in range(int(number))]
        )

    return list(iter(lambda: one() if position < len(data) else None, None))


def group(counts: Sequence[int | None], lists: Sequence[bool], tensors: Iterator[Any]) -> list[Any]:
    return [
        None if n is None else list(islice(tensors, n)) if is_list else next(tensors)
        for n, is_list in zip(counts, lists, strict=True)
    ]


class Runtime:
    """The shared library that all ops of this process call."""

    def __init__(self, path: str) -> None:
        # A second copy would replace the first one's kernels, and abort the process on declaring an op again.
        if (other := vars(paddle).setdefault("_opgen_runtime", path)) != path:
            raise RuntimeError(
                f"Paddle has already loaded opgen's ops from {other}; use a new process for these."
            )
        self.path, self.library = path, ctypes.CDLL(path)
        self.library.opgen_inference_error.restype = ctypes.c_char_p
        self.ops: dict[str, CustomOp] = {}  # by the name of each custom op

    def attach(self, operator: Operator, declared: "CustomOp | None" = None) -> "CustomOp":
        op = declared or CustomOp(self, operator.signature)
        operator.call = partial(op.call, PLAIN)
        for counts in op.usual_counts():
            op.declare(counts)
        return op

    def register(self) -> None:
        """Has Paddle take up what has been declared."""
        self.library.opgen_register_plugin_kernels()
        paddle.utils.cpp_extension.load_op_meta_info_and_register_op(self.path)


class CustomOp:
    def __init__(self, runtime: Runtime, signature: Signature, prefix: str = PREFIX) -> None:
        self.prefix = prefix
        self.runtime, self.signature = runtime, signature
        self.inputs = [param for param in signature.params if param.is_tensor]
        self.attrs = [param for param in signature.params if not param.is_tensor]
        self.lists = [output.is_list for output in signature.outputs]
        self.names: dict[Counts, str] = {}
        self.rule: Any = None  # a function that gives its Python composite rule
        self.defaults = [
            attributes.convert(later.name, param, param.default)
            for later in self._chain()[1:]
            for param in later.params
            if param.source is None
        ]

    def _chain(self) -> list[Signature]:
        chain = [self.signature]
        while chain[-1].backward:
            chain.append(chain[-1].backward)
        return chain

    def usual_counts(self) -> Iterator[Counts]:
        sized = any(param.type == "Tensor[]" for param in self.inputs) or any(self.lists)
        for length in range(1, DECLARED_LENGTHS + 1) if sized else (1,):
            choices = [
                [length if param.type == "Tensor[]" else 1, *[None] * param.optional] for param in self.inputs
            ]
            outputs = [
                1 if not o.is_list else o.size[1] if o.size and o.size[0] < 0 else length
                for o in self.signature.outputs
            ]
            yield from ((*counts, *outputs) for counts in islice(product(*choices), 64))

    def declare(self, counts: Counts) -> str:
        if counts in self.names:
            return self.names[counts]
        suffix = (
            ""
            if all(n == 1 for n in counts)
            else "__" + "_".join("n" if n is None else str(n) for n in counts)
        )
        # Paddle takes any name with `_grad` in it for a gradient op's.
        name = self.prefix + self.signature.name.replace("_grad", "_Grad") + suffix

        def named(stem: str, count: int | None) -> list[str] | None:
            return None if count is None else [stem if count == 1 else f"{stem}_{i}" for i in range(count)]

        args: list[Any] = [
            named(f"in_{p.name}", n) for p, n in zip(self.inputs, counts, strict=False)
        ] + list(range(len(self.attrs)))
        outputs = [
            named(f"out_{o.name}", n)
            for o, n in zip(self.signature.outputs, counts[len(self.inputs) :], strict=True)
        ]
        flat = flatten(args[: len(self.inputs)])
        shared = [
            flat.index(args[o.target][i])
            if o.target is not None and args[o.target] and i < len(args[o.target])
            else -1
            for o, names in zip(self.signature.outputs, outputs, strict=True)
            for i in range(len(names or ()))
        ]
        self._declare(name, 0, self.signature.name, "", args, outputs, [], {}, [], shared)
        extra = iter(range(len(self.attrs), len(self.attrs) + len(self.defaults)))
        chain = self._chain()
        for order in (1, 2):
            signature = chain[order] if order < len(chain) else None
            if not any(isinstance(arg, list) and arg for arg in args) or chain[order - 1].constant:
                break
            args, outputs = self._declare_gradient(
                name, order, chain[order - 1], signature, args, outputs, extra
            )
            if signature is None or not flatten(outputs):
                break
        self.names[counts] = name
        self.runtime.ops[name] = self
        return name

    def _declare_gradient(
        self,
        name: str,
        order: int,
        forward: Signature,
        signature: Signature | None,
        args: list[Any],
        outputs: list[Any],
        extra: Iterator[int],
    ) -> tuple[list[Any], list[Any]]:
        def graded(names: list[str] | None, suffix: str = "@GRAD") -> list[str] | None:
            return names and [name + suffix for name in names]

        mark = "@GRAD" if order == 1 else "@GRAD@NEW"
        flat = flatten([arg for arg in args if isinstance(arg, list)])
        if signature is None:
            # Paddle would take a missing derivative for zero, so there is one that refuses.
            shown = [
                names
                for names, output in zip(outputs, forward.outputs, strict=True)
                if not output.intermediate
            ]
            own: list[Any] = [graded(flatten(shown)), flat]
            results = [graded(flat, mark)]
            owners = flat
        else:
            sources = {"argument": args, "output": outputs, "gradient": [graded(names) for names in outputs]}
            own = [sources[p.source[0]][p.source[1]] if p.source else next(extra) for p in signature.params]
            results = [graded(args[output.target or 0], mark) for output in signature.outputs]
            owners = flatten([args[output.target or 0] for output in signature.outputs])
        given = flatten([arg for arg in own if isinstance(arg, list)])
        # The zeros that stand for an unused output's gradient take their shape from that output.
        incoming = {f"{output}@GRAD": output for output in flatten(outputs) if f"{output}@GRAD" in given}
        likes = incoming if signature and len(flatten(outputs)) > 1 and len(incoming) > 1 else {}
        if flatten(results):
            shared = [given.index(owner) if owner in given else -1 for owner in owners]
            refusal = "" if signature else no_derivative(self.signature, order - 1)
            more = [output for output in likes.values() if output not in given]
            self._declare(
                name,
                order,
                signature.name if signature else "",
                refusal,
                own,
                results,
                more,
                likes,
                [flat.index(o) for o in owners],
                shared,
            )
        return [*own, more] if flatten(results) else own, results

    def _declare(
        self,
        name: str,
        order: int,
        entry: str,
        refusal: str,
        args: list[Any],
        outputs: list[Any],
        more: list[str],
        likes: dict[str, str],
        owners: list[int],
        shared: list[int],
    ) -> None:
        flat = [*flatten([arg for arg in args if isinstance(arg, list)]), *more]
        ranges = [
            []
            if arg is None
            else [flat.index(arg[0]) if arg else 0, len(arg)]
            if isinstance(arg, list)
            else arg
            for arg in args
        ]
        fields = [
            name,
            order,
            entry,
            refusal,
            flat,
            flatten(outputs),
            ranges,
            [len(names or ()) for names in outputs],
        ]
        fields += [[flat.index(likes[given]) if given in likes else -1 for given in flat], owners, shared]
        description = "".join(map(encode, fields)).encode()
        self.runtime.library.opgen_declare(description, ctypes.c_size_t(len(description)))

    def _tensors(self, param: Param, value: Any, kind: type) -> list[Any] | None:
        if value is None and param.optional:
            return None
        is_list = param.type == "Tensor[]"
        items = list(value) if is_list and isinstance(value, list | tuple) else [] if is_list else [value]
        if (is_list and not isinstance(value, list | tuple)) or not all(isinstance(x, kind) for x in items):
            if (
                kind is not paddle.Tensor
                and items
                and all(isinstance(x, kind | paddle.Tensor) for x in items)
            ):
                return items  # a parameter, which Paddle puts into the program
            raise attributes.refuse(
                self.signature.name,
                param,
                "a list of Paddle tensors" if is_list else "a Paddle tensor",
                value,
            )
        return items

    def _output_counts(self, values: Sequence[Any]) -> Iterator[int]:
        for output in self.signature.outputs:
            if not output.is_list:
                yield 1
            elif output.size is None:
                message = f"the length of `{output.name}` must be a number, an int attribute or the length of an argument"
                raise NotImplementedError(f"{self.signature.name}: in Paddle, {message}.")
            else:
                given = output.size[1] if output.size[0] < 0 else values[output.size[0]]
                if (count := given if isinstance(given, int) else len(given or ())) not in range(1, 4097):
                    raise ValueError(
                        f"{self.signature.name}: `{self.signature.params[output.size[0]].name}` must give 1 to 4096 outputs."
                    )
                yield count

    def call(self, mode: int, args: Sequence[Any], intermediate: bool = False, in_place: bool = False) -> Any:
        signature, eager = self.signature, paddle.in_dynamic_mode()
        kind = paddle.Tensor if eager else paddle.pir.Value
        given = [self._tensors(param, value, kind) for param, value in zip(self.inputs, args, strict=False)]
        attrs = [
            attributes.convert(signature.name, p, value)
            for p, value in zip(self.attrs, args[len(given) :], strict=True)
        ]
        counts = (
            *[items and len(items) if items != [] else 0 for items in given],
            *self._output_counts([*given, *attrs]),
        )
        if (name := self.names.get(counts)) is None:
            with _lock:
                name = self.declare(counts)
                self.runtime.register()
        tensors, place = flatten(given), ""
        for number, param in enumerate(self.attrs):
            if param.type == "Place":
                place, attrs[number] = _place(signature, param, attrs[number]), ""
        place = place or ("" if tensors else paddle.device.get_device())
        targets = (
            [output.target for output in signature.outputs if output.target is not None] if in_place else []
        )
        tracked = not eager or (paddle.is_grad_enabled() and not all(x.stop_gradient for x in tensors))
        direct = (
            in_place and not tracked and all(x.is_contiguous() for x in flatten([given[t] for t in targets]))
        )
        if in_place and tracked:
            tensors = flatten(
                [
                    items and [x.clone() for x in items] if n in targets else items
                    for n, items in enumerate(given)
                ]
            )
        frozen = [number for number, x in enumerate(tensors) if x.stop_gradient] if eager and tracked else ()
        dtypes = () if eager else [attributes.dtype_number(x.dtype) for x in tensors]
        text = "".join(
            map(encode, (name, IN_PLACE if direct else mode, place, frozen, dtypes, *attrs, *self.defaults))
        )
        flat = paddle._C_ops._run_custom_op(name, *tensors, text)
        if not eager and (error := self.runtime.library.opgen_inference_error().decode(errors="replace")):
            code, _, message = error.partition(" ")
            raise _ERRORS.get(code, RuntimeError)(message)
        results = group(counts[len(given) :], self.lists, iter(flat))
        for number, output in enumerate(signature.outputs):
            for x in flatten(results[number : number + 1]) if tracked else ():
                x.stop_gradient = (
                    x.stop_gradient or output.intermediate or signature.constant or not _is_float(x)
                )
            if output.optional and not output.is_list and results[number].shape == _ABSENT:
                results[number] = None
            if (
                in_place
                and output.target is not None
                and given[output.target]
                and results[number] is not None
            ):
                for target, result in zip(
                    given[output.target] or (), flatten(results[number : number + 1]), strict=True
                ):
                    _overwrite(signature, target, result, direct)
                results[number] = args[output.target]
        return visible(signature, results, intermediate)


def _is_float(x: Any) -> bool:
    return "float" in (name := attributes.DTYPES[attributes.dtype_number(x.dtype)] or "") or "complex" in name


def _place(signature: Signature, param: Param, value: Any) -> str:
    if value is None or isinstance(value, str):
        if value and value.partition(":")[0] not in (
            "cpu",
            *(d.partition(":")[0] for d in paddle.device.get_available_device()),
        ):
            raise ValueError(
                f"{signature.name}: `{param.name}` names the device {value!r}, which is not available."
            )
        return value or ""
    if not isinstance(value, core.Place | core.CPUPlace | core.CUDAPlace | core.XPUPlace | core.CustomPlace):
        raise attributes.refuse(signature.name, param, "a place", value)
    text = str(value).removeprefix("Place(").removesuffix(")")
    return "" if text.startswith("undefined") else text


def _overwrite(signature: Signature, target: Any, result: Any, done: bool) -> None:
    if (target.shape, target.dtype) != (result.shape, result.dtype):
        raise ValueError(
            f"{signature.name}: a result cannot replace a tensor of another shape or dtype in place."
        )
    if done:
        target._bump_inplace_version()
    elif paddle.in_dynamic_mode():
        target[...] = result
    else:
        paddle.assign(result, target)

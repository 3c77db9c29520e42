"""Calls ops through Paddle's kernel registry, as custom ops."""

import ctypes
import marshal
import struct
import threading
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import paddle
from paddle.base import core

from . import attributes
from .paddle_declaration import PREFIX, Counts, Declaration, encode
from .signature import Operator, Param, Signature, flatten, no_derivative, no_gradient_for, visible

PLAIN, IN_PLACE, COMPOSITE = range(3)
HEADER_LENGTH = 5  # the values that a call sends ahead of the attributes
_ABSENT = [0] * 7
_REMEMBERED_CALLS = 256
_ERRORS: dict[str, type[Exception]] = {
    "1": ValueError,
    "3": IndexError,
    "5": MemoryError,
    "9": NotImplementedError,
    "13": TypeError,
}
_lock = threading.RLock()
_AfterSecondDerivative = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p), ctypes.c_int, ctypes.c_int
)

# What `load_op_meta_info_and_register_op` calls: RegisterOperatorWithMetaInfoMap, and then
# egr::Controller::Instance().MergeOpMetaInfoMap.
_REGISTER_ALL = "_ZN6paddle9framework31RegisterOperatorWithMetaInfoMapB5cxx11ERKNS_13OpMetaInfoMapEPv"
_CONTROLLER = "_ZN3egr10Controller8InstanceEv"
_MERGE = (
    "_ZN3egr10Controller18MergeOpMetaInfoMapERKSt13unordered_mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaI"
    "cEEESt6vectorIN6paddle10OpMetaInfoESaISA_EESt4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_SC_EEE"
)


def group(counts: Sequence[int | None], lists: Sequence[bool], tensors: Iterator[Any]) -> list[Any]:
    return [
        None if n is None else list(islice(tensors, n)) if is_list else next(tensors)
        for n, is_list in zip(counts, lists, strict=True)
    ]


class _Route(NamedTuple):
    """How to make a call, once its arguments have been checked."""

    name: str  # of the custom op
    text: str  # its one attribute
    counts: Counts  # of each output
    outputs: int  # their sum
    addresses: struct.Struct  # of its inputs and outputs
    eager: bool
    tracked: bool  # whether an input wants a gradient, or a program is being built
    recorded: bool  # whether Paddle must see the call
    in_place: bool
    direct: bool  # whether the kernel itself overwrites the inputs


class _Refusal(paddle.autograd.PyLayer):  # type: ignore[misc]
    """A copy of a result that raises when differentiated, where Paddle would take the derivative for zero."""

    @staticmethod
    def forward(ctx: Any, message: str, result: Any, *inputs: Any) -> Any:
        ctx.message = message
        return result.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> None:
        raise NotImplementedError(ctx.message)


# Paddle's `__init__` takes longer than a small kernel.
_blank = partial(paddle.Tensor.__new__, paddle.Tensor)

# A tensor's C++ object follows the Python object's header (paddle/utils/pybind.h).
_HEADER = object.__basicsize__


def _address(x: Any) -> int:
    return id(x) + _HEADER


class Runtime:
    """The shared library that all ops of this process call."""

    def __init__(self, path: str) -> None:
        # A second copy would replace the first one's kernels, and abort the process on declaring an op again.
        if (other := vars(paddle).setdefault("_opgen_runtime", path)) != path:
            raise RuntimeError(
                f"Paddle has already loaded opgen's ops from {other}; use a new process for these."
            )
        self.path, self.library = path, ctypes.CDLL(path)
        self.library.opgen_last_error.restype = ctypes.c_char_p
        self.library.opgen_call.restype = self.library.opgen_register.restype = ctypes.c_bool
        self.library.opgen_assign.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
        self._callback = _AfterSecondDerivative(self._refuse_third_derivative)
        self.library.opgen_after_second_derivative(self._callback)
        self._paddle = ctypes.CDLL(paddle.base.libpaddle.__file__)
        self._exposed: set[str] = set()
        self.ops: dict[str, CustomOp] = {}  # by the name of each custom op

    def attach(self, operator: Operator, declared: "CustomOp | None" = None) -> "CustomOp":
        op = declared or CustomOp(self, operator.signature)
        operator.call = op.call_again
        for function in operator.functions:
            paddle.jit.marker.unified(function)  # so that `to_static` calls it as it is
        for counts in op.usual_counts():
            op.declare(counts)
        return op

    def check(self) -> None:
        if error := self.library.opgen_last_error():
            code, _, message = error.decode(errors="replace").partition(" ")
            raise _ERRORS.get(code, RuntimeError)(message)

    def register(self) -> None:
        """Makes what has been declared known to static programs and to saved models."""
        self.library.opgen_register_plugin_kernels()
        self.library.opgen_register(self._paddle[_REGISTER_ALL])
        self.check()

    def run(self, route: _Route, tensors: list[Any]) -> Any:
        if route.recorded:
            # Dygraph copies its table of custom ops on each call, so it hears only of those that it needs.
            if route.eager and route.name not in self._exposed:
                self._expose(route.name)
            results = paddle._C_ops._run_custom_op(route.name, *tensors, route.text)
            if not route.eager:
                self.check()
            return results
        results = [_blank() for _ in range(route.outputs)]
        data, objects = route.text.encode(), route.addresses.pack(*map(id, tensors + results))
        if not self.library.opgen_call(data, len(data), objects, len(tensors), _HEADER):
            self.check()
        return results

    def _expose(self, name: str) -> None:
        with _lock:
            self.library.opgen_expose(name.encode(), self._paddle[_CONTROLLER], self._paddle[_MERGE])
            self._exposed.add(name)

    def _refuse_third_derivative(self, name: bytes, addresses: Any, inputs: int, outputs: int) -> None:
        if not paddle.is_grad_enabled():
            return
        tensors = [_blank() for _ in range(inputs + outputs)]
        for x, address in zip(tensors, addresses[: inputs + outputs], strict=True):
            self.library.opgen_assign(_address(x), address)
        tracked = [x for x in tensors[:inputs] if x._is_initialized() and not x.stop_gradient]
        message = no_derivative(self.ops[name.decode()].signature, 2)
        for place in range(inputs, inputs + outputs) if tracked else ():
            if not tensors[place]._is_initialized():
                continue
            tied = _Refusal.apply(message, tensors[place].detach(), *tracked)
            self.library.opgen_assign(addresses[place], _address(tied))


class CustomOp(Declaration):
    def __init__(self, runtime: Runtime, signature: Signature, prefix: str = PREFIX) -> None:
        super().__init__(runtime.library, signature, prefix)
        self.runtime = runtime
        self._has_lists = any(self.lists)
        self._is_single = len(signature.outputs) == 1 and not signature.outputs[0].intermediate
        self._dtypes = [number for number, param in enumerate(self.attrs) if param.type == "DataType"]
        self._routes: dict[bytes, _Route] = {}
        graded = [o.target for o in signature.backward.outputs] if signature.backward else None
        self.ungraded = [n for n in range(len(self.inputs)) if graded is not None and n not in graded]
        self.rule: Any = None  # a function that gives its Python composite rule

    def declare(self, counts: Counts) -> str:
        name = super().declare(counts)
        self.runtime.ops[name] = self
        return name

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
                raise NotImplementedError(
                    f"{self.signature.name}: in Paddle, the length of `{output.name}` must be a number, "
                    "an int attribute or the length of an argument."
                )
            else:
                given = output.size[1] if output.size[0] < 0 else values[output.size[0]]
                if (count := given if isinstance(given, int) else len(given or ())) not in range(1, 4097):
                    name = self.signature.params[output.size[0]].name
                    raise ValueError(f"{self.signature.name}: `{name}` must give 1 to 4096 outputs.")
                yield count

    def _key(self, args: Sequence[Any], in_place: bool) -> tuple[bytes, list[Any]] | None:
        """All that a route depends on, and the tensors. None where the arguments need a closer look."""
        count = len(self.inputs)
        attrs, tensors = list(args[count:]), []
        for number in self._dtypes:
            if type(attrs[number]) is core.DataType:
                attrs[number] = complex(int(attrs[number]))  # which no attribute can be
        facts: list[Any] = [attrs, in_place, paddle.is_grad_enabled()]
        for value in args[:count]:
            if type(value) is list:
                tensors += value
                facts.append(len(value))
            else:
                if value is not None:
                    tensors.append(value)
                facts.append(value is None)
        for x in tensors:
            if not isinstance(x, paddle.Tensor) or (in_place and not x.is_contiguous()):
                return None
            facts.append(x.stop_gradient)
        try:
            # Unlike `==`, marshal tells 1 from 1.0 and True, and 0.0 from -0.0.
            return marshal.dumps(facts, 2), tensors
        except ValueError:
            return None

    def call_again(self, args: Sequence[Any], intermediate: bool = False, in_place: bool = False) -> Any:
        """Skips the checks and the encoding of a call that is like an earlier one."""
        found = self._key(args, in_place) if paddle.in_dynamic_mode() else None
        if found is None:
            return self.call(PLAIN, args, intermediate, in_place)
        key, tensors = found
        if (route := self._routes.get(key)) is not None:
            return self._finish(route, self.runtime.run(route, tensors), args, intermediate)
        route, passed, lacking = self._route(PLAIN, args, in_place)
        unchanged = tensors and list(map(id, tensors)) == list(map(id, passed))
        if unchanged and not self.signature.dense and _is_plain(args[len(self.inputs) :]):
            if len(self._routes) >= _REMEMBERED_CALLS:
                self._routes.clear()
            self._routes[key] = route
        return self._finish(route, self._run(route, passed, lacking), args, intermediate)

    def call(self, mode: int, args: Sequence[Any], intermediate: bool = False, in_place: bool = False) -> Any:
        route, tensors, lacking = self._route(mode, args, in_place)
        return self._finish(route, self._run(route, tensors, lacking), args, intermediate)

    def _route(self, mode: int, args: Sequence[Any], in_place: bool) -> tuple[_Route, list[Any], list[Any]]:
        """Also gives the tensors to pass, and the names and values of those that lack a gradient."""
        signature, eager = self.signature, paddle.in_dynamic_mode()
        kind = paddle.Tensor if eager else paddle.pir.Value
        given = [self._tensors(param, value, kind) for param, value in zip(self.inputs, args, strict=False)]
        attrs = [
            attributes.convert(signature.name, p, value)
            for p, value in zip(self.attrs, args[len(given) :], strict=True)
        ]
        counts = (
            *[None if items is None else len(items) for items in given],
            *self._output_counts([*given, *attrs]),
        )
        if (name := self.names.get(counts)) is None:
            with _lock:
                name = self.declare(counts)
                self.runtime.register()
        lacking = []
        for number in self.ungraded:
            if (items := given[number]) and not all(x.stop_gradient for x in items):
                # An edge without a gradient would stop Paddle's backward pass short.
                lacking += [
                    (self.inputs[number].name, x)
                    for x in items
                    if self.inputs[number].data and not x.stop_gradient and _is_float(x)
                ]
                given[number] = [x.detach() for x in items] if eager else items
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
        frozen: list[Any] = [n for n, x in enumerate(tensors) if x.stop_gradient] if eager and tracked else []
        if lacking and not eager:
            # A program may never be differentiated, so its gradient op is the one to refuse, if it has one.
            frozen, lacking = [no_gradient_for(signature, lacking[0][0])], []
            graded = flatten([items for number, items in enumerate(given) if number not in self.ungraded])
            if paddle.is_grad_enabled() and all(x.stop_gradient for x in graded):
                raise NotImplementedError(f"{frozen[0]} Detach it, or build the program under `no_grad`.")
        dtypes = () if eager else [attributes.dtype_number(x.dtype) for x in tensors]
        text = "".join(
            map(encode, (name, IN_PLACE if direct else mode, place, frozen, dtypes, *attrs, *self.defaults))
        )
        recorded = (tracked and not (eager and signature.constant)) or mode == COMPOSITE
        if signature.dense and not recorded:
            tensors = [x.contiguous() for x in tensors]
        outputs = sum(filter(None, counts[len(given) :]))
        addresses = struct.Struct(f"{len(tensors) + outputs}P")
        route = _Route(
            name, text, counts[len(given) :], outputs, addresses, eager, tracked, recorded, in_place, direct
        )
        return route, tensors, lacking

    def _run(self, route: _Route, tensors: list[Any], lacking: list[Any]) -> Any:
        flat = self.runtime.run(route, tensors)
        if lacking and paddle.is_grad_enabled():
            message = no_gradient_for(self.signature, lacking[0][0])
            flat = [_Refusal.apply(message, x, lacking[0][1]) if _is_float(x) else x for x in flat]
        return flat

    def _finish(self, route: _Route, flat: list[Any], args: Sequence[Any], intermediate: bool) -> Any:
        signature = self.signature
        results = group(route.counts, self.lists, iter(flat)) if self._has_lists else list(flat)
        for number, output in enumerate(signature.outputs):
            items = results[number] if output.is_list else (results[number],)
            for x in items if route.tracked else ():
                if output.intermediate or signature.constant or not _is_float(x):
                    x.stop_gradient = True
            if output.optional and not output.is_list and items[0].shape == _ABSENT:
                results[number] = None
            elif route.in_place and output.target is not None and (old := args[output.target]) is not None:
                for target, result in zip(old if output.is_list else (old,), items, strict=True):
                    _overwrite(signature, target, result, route.direct)
                results[number] = old
        return results[0] if self._is_single else visible(signature, results, intermediate)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str, core.DataType)


def _is_float(x: Any) -> bool:
    return _is_float_dtype(x.dtype)


@cache
def _is_float_dtype(dtype: Any) -> bool:
    return "float" in (name := attributes.DTYPES[attributes.dtype_number(dtype)] or "") or "complex" in name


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

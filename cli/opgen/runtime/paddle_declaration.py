"""Declares an op and its gradients to Paddle as custom ops.

A custom op has a fixed number of tensors, so each way of giving optional and list arguments gets its own.
"""

import ctypes
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any

from . import attributes
from .signature import Signature, flatten, no_derivative

PREFIX = "opgen_"
# Lists up to this long are declared on loading, so that a saved model finds its ops. Others are on first use.
DECLARED_LENGTHS = 8

# For each tensor argument and then each output: how many tensors it has, or None if it is absent.
Counts = tuple[int | None, ...]

_REFUSED = -2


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


class Declaration:
    def __init__(self, library: ctypes.CDLL, signature: Signature, prefix: str) -> None:
        self.prefix = prefix
        self.library, self.signature = library, signature
        self.inputs = [param for param in signature.params if param.is_tensor]
        self.attrs = [param for param in signature.params if not param.is_tensor]
        self.lists = [output.is_list for output in signature.outputs]
        self.names: dict[Counts, str] = {}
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
        # Paddle takes any name with `_grad` in it for a gradient op's, and drops a trailing `_`.
        suffix = suffix or "_all" * self.signature.name.endswith("_")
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
        # The gradient of a public output that the entry does not take is passed all the same, to be refused.
        public = flatten([n for n, o in zip(outputs, forward.outputs, strict=True) if not o.intermediate])
        refused = [f"{n}@GRAD" for n in public if f"{n}@GRAD" not in given] if order == 1 else []
        if flatten(results):
            shared = [given.index(owner) if owner in given else -1 for owner in owners]
            refusal = "" if signature else no_derivative(self.signature, order - 1)
            more = [output for output in likes.values() if output not in given] + refused
            self._declare(
                name,
                order,
                signature.name if signature else "",
                refusal,
                own,
                results,
                more,
                likes | dict.fromkeys(refused),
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
        likes: Mapping[str, str | None],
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
        models = {given: _REFUSED if like is None else flat.index(like) for given, like in likes.items()}
        fields += [[models.get(given, -1) for given in flat], owners, shared]
        description = "".join(map(encode, fields)).encode()
        self.library.opgen_declare(description, ctypes.c_size_t(len(description)))

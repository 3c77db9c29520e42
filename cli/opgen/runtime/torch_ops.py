"""PyTorch's side of the dlpack target: autograd, the generator, and writing in place."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
import tvm_ffi

from . import attributes
from .dlpack_ops import Library, converted, flags_for, overwritten, passed
from .signature import Param, Signature, flatten, no_derivative, no_gradient_for, unwanted

# For each argument or output: the length of its list, or None if it is not one.
Lengths = tuple[int | None, ...]

# A gradient's flags, and where each of its results goes: (the output, the item of a list, the place).
_Route = tuple[int, list[tuple[int, int, int]]]

_SMALL = 1 << 14
_OWN_ARGUMENTS = 2  # of `_Function.forward`, ahead of the op's

# For the shortcuts of generated functions.
TENSOR_TYPES = frozenset((torch.Tensor, torch.nn.Parameter))
DTYPE_NUMBERS = {
    key: number
    for number, name in enumerate(attributes.DTYPES)
    for key in (name, getattr(torch, name or "", name))
}
is_recording = torch.is_grad_enabled
_increment_version = torch.autograd.graph.increment_version


def are_plain(tensors: Sequence[Any]) -> bool:
    return not any(x.is_neg() or (x.requires_grad and is_recording()) for x in tensors)


def written(*tensors: Any) -> Any:
    """Tells autograd that these have been overwritten, and gives them as a call's results."""
    for x in tensors:
        if x is not None:
            _increment_version(x)
    return tensors if len(tensors) > 1 else tensors[0]


def torch_key() -> int:
    # The CPU's generator serves every device, so that a seed gives the same numbers on each.
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_().item())


@cache
def draw() -> Any:
    return tvm_ffi.convert(torch_key)


def _places(lengths: Lengths) -> list[range]:
    """Where each value stands once its list is spread out, since autograd sees no tensor in a list."""
    found = [range(0)]
    for length in lengths:
        found.append(range(found[-1].stop, found[-1].stop + (1 if length is None else length)))
    return found[1:]


def _spread(values: Sequence[Any], lengths: Lengths) -> list[Any]:
    return [x for value, n in zip(values, lengths, strict=True) for x in ([value] if n is None else value)]


def _grouped(flat: Sequence[Any], lengths: Lengths) -> list[Any]:
    places = zip(_places(lengths), lengths, strict=True)
    return [flat[at.start] if n is None else list(flat[at.start : at.stop]) for at, n in places]


def _stand_in(x: Any) -> Any:
    """A tensor of x's shape and dtype that keeps little memory alive."""
    return x if x is None else x.detach() if x.numel() < _SMALL else x.new_empty(()).expand(x.shape)


class _Link(NamedTuple):
    """How to call a gradient. Numbers are places among spread values; outputs follow arguments."""

    entry: "_Entry"
    defaults: list[Any]
    copied: list[tuple[int, int, bool]]  # (its place, the forward's, whether it is a tensor)
    saved: list[tuple[int, int]]
    incoming: list[tuple[int, int]]  # (its place, the output's)
    targets: list[tuple[int, range]]  # for each of its outputs: (the number, the forward's arguments)
    lacking: list[tuple[int, str]]  # inputs that it has no gradient for
    ignored: list[tuple[int, str]]  # public outputs whose gradient it does not take
    passed_on: list[tuple[int, int]]  # (an argument, the output whose gradient is its own if they are alike)
    routes: dict[tuple[bool, ...], _Route]

    def route(self, needed: tuple[bool, ...]) -> _Route:
        """`needed` says which arguments of `_Function.forward` want a gradient from the kernel."""
        for place, name in self.lacking:
            if needed[_OWN_ARGUMENTS + place]:
                raise NotImplementedError(no_gradient_for(self.entry.root, name))
        moves = [
            (number, item, _OWN_ARGUMENTS + place)
            for number, at in self.targets
            for item, place in enumerate(at)
            if needed[_OWN_ARGUMENTS + place]
        ]
        skipped = {number for number, _ in self.targets} - {number for number, _, _ in moves}
        self.routes[needed] = unwanted(list(skipped)), moves
        return self.routes[needed]


class _Entry:
    """One order of an op, for lists of given lengths."""

    def __init__(
        self, library: Library, root: Signature, signature: Signature, order: int, lengths: Lengths
    ) -> None:
        self.library, self.root, self.signature, self.order, self.lengths = (
            library,
            root,
            signature,
            order,
            lengths,
        )
        self.params = passed(signature)
        self.places = _places(lengths)
        self.tensors = [
            i for param, at in zip(self.params, self.places, strict=True) if param.is_tensor for i in at
        ]
        self.plain = not any(n is not None for n in lengths) and not any(o.is_list for o in signature.outputs)
        self.links: dict[Lengths, _Link | None] = {}
        self.singles: Lengths = (None,) * len(signature.outputs)
        simple = self.plain and len(signature.outputs) == 1 and not signature.random
        self.single = library.function(signature.name) if simple else None
        self.hidden = [number for number, output in enumerate(signature.outputs) if output.intermediate]

    def launch(self, flat: Sequence[Any], flags: int, like: Any) -> tuple[list[Any], Lengths]:
        if self.single:
            return [self.single(flags, *flat, like)], self.singles
        if self.plain:
            return self.library.launch(self.signature, flat, flags, draw, like), self.singles
        results = self.library.launch(self.signature, _grouped(flat, self.lengths), flags, draw, like)
        lengths = tuple(len(x) if isinstance(x, list) else None for x in results)
        return _spread(results, lengths), lengths

    def tracks(self, flat: Sequence[Any]) -> bool:
        if torch.is_grad_enabled() and not self.signature.constant:
            for place in self.tensors:
                if flat[place] is not None and flat[place].requires_grad:
                    return True
        return False

    def __call__(self, flat: Sequence[Any], flags: int, like: Any) -> tuple[Sequence[Any], Lengths]:
        if not self.tracks(flat):
            return self.launch(flat, flags, like)
        lengths: list[Lengths] = []
        return _Function.apply(self, lengths, *flat), lengths[0]

    def link(self, lengths: Lengths) -> _Link | None:
        if lengths not in self.links:
            self.links[lengths] = self._link(lengths) if self.library.has(self.signature.backward) else None
        return self.links[lengths]

    def _link(self, lengths: Lengths) -> _Link:
        signature = self.signature.backward
        assert signature is not None
        everything = (*self.lengths, *lengths)
        places, count = _places(everything), len(self.params)

        def source(param: Param) -> int:
            kind, number = param.source or ("", 0)
            return self.params.index(self.signature.params[number]) if kind == "argument" else count + number

        params = passed(signature)
        own = tuple(everything[source(param)] if param.source else None for param in params)
        entry = _Entry(self.library, self.root, signature, self.order + 1, own)
        link = _Link(entry, [None] * entry.places[-1].stop, [], [], [], [], [], [], [], {})
        for param, at in zip(params, entry.places, strict=True):
            if param.source is None:
                link.defaults[at.start] = attributes.convert(signature.name, param, param.default)
                continue
            for mine, theirs in zip(at, places[source(param)], strict=True):
                if param.source[0] == "gradient":
                    link.incoming.append((mine, theirs - places[count].start))
                elif param.is_tensor and param.data:
                    link.saved.append((mine, theirs))
                else:
                    link.copied.append((mine, theirs, param.is_tensor))
        targets = [output.target or 0 for output in signature.outputs]
        link.targets.extend((number, places[target]) for number, target in enumerate(targets))
        for output in signature.outputs:
            if output.copies is not None and len(at := places[output.target or 0]) == 1:
                theirs = places[source(signature.params[output.copies])].start - places[count].start
                link.passed_on.append((at.start, theirs))
        for number, param in enumerate(self.params if self.order == 0 else ()):
            if param.is_tensor and param.data and number not in targets:
                link.lacking.extend((place, param.name) for place in places[number])
        taken = {theirs for _, theirs in link.incoming}
        for output, at in zip(
            self.signature.outputs if self.order == 0 else (), _places(lengths), strict=False
        ):
            link.ignored.extend((i, output.name) for i in at if i not in taken and not output.intermediate)
        return link


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, entry: _Entry, found: list[Lengths], *flat: Any) -> tuple[Any, ...]:
        for place in entry.tensors:
            if (like := flat[place]) is not None:
                break
        results, lengths = entry.launch(flat, 0, like)
        found.append(lengths)
        ctx.entry, ctx.link = entry, entry.link(lengths)
        if (link := ctx.link) is not None:
            values = [*flat, *results]
            ctx.save_for_backward(*[values[theirs] for _, theirs in link.saved])
            ctx.values = list(link.defaults)
            ctx.passed_on = link.passed_on and [
                (_OWN_ARGUMENTS + place, theirs)
                for place, theirs in link.passed_on
                if (x := flat[place]) is not None and (y := results[theirs]) is not None
                if x.shape == y.shape and x.dtype == y.dtype
            ]
            for mine, theirs, is_tensor in link.copied:
                ctx.values[mine] = _stand_in(values[theirs]) if is_tensor else values[theirs]
        if len(results) > 1:
            if entry.hidden:
                grouped = results if entry.plain else _grouped(results, lengths)
                ctx.mark_non_differentiable(*flatten([grouped[number] for number in entry.hidden]))
            ctx.set_materialize_grads(False)
            ctx.forms = [None if x is None else (x.shape, x.dtype) for x in results]
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        entry, link, needed = ctx.entry, ctx.link, ctx.needs_input_grad
        if link is None:
            raise NotImplementedError(no_derivative(entry.root, entry.order))
        for place, name in link.ignored:
            if incoming[place] is not None:
                raise NotImplementedError(
                    f"{entry.root.name}: its backward entry takes no gradient for `{name}`."
                )
        found: list[Any] = [None] * len(needed)
        for place, theirs in ctx.passed_on:
            if needed[place]:
                found[place], needed = incoming[theirs], (*needed[:place], False, *needed[place + 1 :])
        flags, moves = link.routes.get(needed) or link.route(needed)
        for like in incoming if moves else ():
            if like is not None:
                break
        else:
            return tuple(found)
        values = ctx.values.copy()
        for (mine, _), x in zip(link.saved, ctx.saved_tensors):  # noqa: B905 (`strict` is slow)
            values[mine] = x
        for mine, theirs in link.incoming:
            if (given := incoming[theirs]) is not None:
                values[mine] = given.resolve_neg() if given.is_neg() else given
            elif (form := ctx.forms[theirs]) is not None:
                values[mine] = like.new_zeros((), dtype=form[1]).expand(form[0])
        results, lengths = (link.entry if is_recording() else link.entry.launch)(values, flags, like)
        grouped = results if link.entry.plain else _grouped(results, lengths)
        for number, item, place in moves:
            result = grouped[number]
            found[place] = result[item] if type(result) is list else result
        return tuple(found)


def _run(library: Library, signature: Signature, values: list[Any], flags: int, like: Any) -> list[Any]:
    params = passed(signature)
    lengths = tuple(
        len(x) if p.type == "Tensor[]" and x is not None else None
        for p, x in zip(params, values, strict=True)
    )
    if (entry := library.entries.get((signature.name, lengths))) is None:
        entry = library.entries[signature.name, lengths] = _Entry(library, signature, signature, 0, lengths)
    results, found = entry(values if entry.plain else _spread(values, lengths), flags, like)
    return list(results) if entry.plain else _grouped(results, found)


def recorder(library: Library, signature: Signature) -> Callable[..., Any]:
    """A call that autograd sees, for an op without lists whose public outputs come first."""
    entry = _Entry(library, signature, signature, 0, (None,) * len(passed(signature)))
    shown = sum(not output.intermediate for output in signature.outputs)
    part = 0 if shown == 1 else slice(shown)
    return lambda *values: _Function.apply(entry, [], *values)[part]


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
        return value.resolve_neg() if value.is_neg() else value

    values = converted(signature, args, tensor)
    tensors = flatten(
        [value for param, value in zip(passed(signature), values, strict=True) if param.is_tensor]
    )
    if tensors:
        like = tensors[0]
    else:
        place = next((value for value in args if isinstance(value, torch.device)), None)
        like = torch.empty(0, device=place or ("cuda" if library.device == "gpu" else "cpu"))
    if not in_place:
        return _run(library, signature, values, flags_for(signature, intermediate, False), like)
    targets = [output.target for output in signature.outputs if output.target is not None]
    targeted = flatten([values[target] for target in targets])
    tracked = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if not tracked and not any(
        x.is_neg() for x in flatten([args[t] for t in targets if not isinstance(args[t], tuple)])
    ):
        results = _run(library, signature, values, flags_for(signature, intermediate, True), like)
        for x in targeted:
            _increment_version(x)
        return overwritten(signature, args, results, True)
    # Autograd may need the old values, and `copy_` knows which tensors may be written.
    for target in targets if tracked else ():
        old = values[target]
        values[target] = (
            [x.clone() for x in old] if isinstance(old, list) else old if old is None else old.clone()
        )
    results = _run(library, signature, values, flags_for(signature, intermediate, False), like)
    for number, output in enumerate(signature.outputs):
        if output.target is not None and args[output.target] is not None and results[number] is not None:
            old = args[output.target]
            for target, result in zip(
                old if output.is_list else [old], flatten(results[number : number + 1]), strict=True
            ):
                if (target.shape, target.dtype) != (result.shape, result.dtype):
                    raise ValueError(
                        f"{signature.name}: `{output.name}` cannot replace a tensor of another shape or "
                        "dtype in place."
                    )
                target.copy_(result)
            results[number] = old
    return results

"""The lines of an op's Python function that take PyTorch's tensors straight to its kernel.

They convert nothing. Where the kernel refuses an argument, the function goes on to its full path.
"""

from collections.abc import Sequence

from opgen.graph import logic
from opgen.graph.analyse import Entry
from opgen.runtime.signature import IN_PLACE, Param, Signature, unwanted


def _only_overwrites(entry: Entry, found: Signature) -> bool:
    """Whether each output is there only if the input that it overwrites is."""
    program = entry.formula
    for number, output in enumerate(found.outputs):
        if output.target is None or output.intermediate:
            return False
        if (target := found.params[output.target]).optional:
            if program is None:
                return False
            given = program.graph.node("present", "bool", value=target.name)
            if not logic.implies(logic.both(program.facts, program.results[number].present), given):
                return False
    return True


def _any(test: str, tensors: Sequence[tuple[Param, str]]) -> str:
    """`test` is an attribute or a call."""
    tests = [f"({x} is not None and {x}.{test})" if p.optional else f"{x}.{test}" for p, x in tensors]
    return tests[0] if len(tests) == 1 else f"({' or '.join(tests)})"


def shortcut(entry: Entry, found: Signature, names: Sequence[str], in_place: bool) -> list[str]:
    """Empty for an op whose arguments or results always need Python's help."""
    params = [(param, name) for param, name in zip(found.params, names, strict=True) if param.type != "Place"]
    hidden = [number for number, output in enumerate(found.outputs) if output.intermediate]
    shown = len(found.outputs) - len(hidden)
    if (
        not (params and params[0][0].is_tensor and not params[0][0].optional)
        or not 0 < shown <= min(hidden, default=shown)
        or any(output.is_list for output in found.outputs)
        or any(param.type == "float[]" for param, _ in params)
        or (in_place and not _only_overwrites(entry, found))
    ):
        return []
    tensors = [(param, name) for param, name in params if param.type == "Tensor"]
    lists = [f"{name} or ()" if p.optional else name for p, name in params if p.type == "Tensor[]"]
    like = params[0][1] + "[0]" * (params[0][0].type == "Tensor[]")
    targets = [names[output.target] for output in found.outputs if output.target is not None]

    tests = ["not intermediate"] * bool(hidden) + [f"type({like}) in operator.torch.TENSOR_TYPES"]
    tests += [f"not {_any('is_neg()', tensors)}"] if tensors else []
    tests += [f"operator.torch.are_plain({items})" for items in lists]
    values = [f"operator.torch.DTYPE_NUMBERS[{name}]" if p.type == "DataType" else name for p, name in params]
    recorded = []
    if tensors and (in_place or not found.constant):
        tracked = f"{_any('requires_grad', tensors)} and operator.torch.is_recording()"
        if in_place or lists:
            tests.append(f"not ({tracked})")
        else:
            # A gradient must not see a later change to the caller's list.
            kept = [
                f"[*{value}]" if param.type.endswith("[]") or param.type == "IntArray" else value
                for (param, _), value in zip(params, values, strict=True)
            ]
            recorded = [f"    if {tracked}:", f"        return operator.record({', '.join(kept)})"]
    values += ["operator.draw"] * found.random + [like] * bool(lists)
    call = f"operator.direct({', '.join([str(IN_PLACE * in_place | unwanted(hidden)), *values])})"
    if in_place:
        body = [f"    {call}", f"    return operator.torch.written({', '.join(targets)})"]
    else:
        results = ", ".join([call, *[f"operator.next({like})"] * (shown - 1)])
        body = [*recorded, f"    return {results if shown == 1 else f'({results})'}"]
    return [f"if ({' and '.join(tests)}):", *body]

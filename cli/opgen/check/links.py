"""Rules that compare an op with its backward entry."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from opgen.check.finding import counted, finding
from opgen.diagnostics import Diagnostic, nearest, suggest
from opgen.spec.link import closest, is_own, unknown_backward
from opgen.spec.model import Arg, Op, Output, SpecSet


def check_links(specs: SpecSet, whole: bool) -> Iterator[Diagnostic]:
    """`whole` says that no entry lives outside the set, as in a tree."""
    named: dict[str, list[Op]] = defaultdict(list)
    claims: dict[int, list[Op]] = defaultdict(list)
    for op in specs.ops:
        named[op.name].append(op)
        if backward := specs.backward_of(op):
            claims[id(backward)].append(op)
    backward_names = [op.name for op in specs.ops if op.forward]
    grads_beside = cache(_grads_beside)
    for op in specs.ops:
        name = op.backward.value if op.backward else "auto"
        lost = name != "auto" and name not in specs.rejected and not specs.backward_of(op)
        # The loader has reported the entries that use opgen's keys.
        if lost and not is_own(op) and (whole or name not in grads_beside(Path(op.span.file).parent)):
            yield unknown_backward(op, backward_names)
        if op.forward and op.forward.name not in specs.rejected:
            yield from _check_backward(op, claims[id(op)], named, whole)


def _grads_beside(folder: Path) -> set[str]:
    """Paddle's links cross files, so a file of its YAML folder may be checked without the others."""
    files = folder.rglob("*backward.yaml") if (folder / "op_compat.yaml").is_file() else ()
    found = (re.findall(rb"backward_op *: *(\w+)", file.read_bytes()) for file in files)
    return {name.decode() for names in found for name in names}


def _check_backward(
    op: Op, claims: list[Op], named: dict[str, list[Op]], whole: bool
) -> Iterator[Diagnostic]:
    assert op.forward
    name, span = op.forward.name, op.forward.span
    namesakes = named.get(name, [])
    agreeing = [claim for claim in claims if claim.name == name]
    forward = closest(agreeing or namesakes, op.span.file)
    if forward is None:
        known = [claim.name for claim in claims] or named
        # Part of Paddle's YAML has grads of ops that another part defines.
        if whole or claims or is_own(op) or _is_slip(name, op, named):
            related = [(claim.span, f"`{claim.name}` names it as its backward") for claim in claims]
            message = f"the `forward` line of `{op.name}` names `{name}`, which is no op"
            yield finding("forward-mismatch", span, message, suggest(name, known, "ops"), op.name, *related)
        return
    there = (forward.span, f"`{forward.name}` is defined here")
    # Where the op names a backward that does not exist, that is the one mistake to report.
    misnamed = forward.backward and forward.backward.value != "auto" and forward.backward.value not in named
    if not misnamed and not any(other.backward and other.backward.value == op.name for other in namesakes):
        message = f"`{forward.name}` does not name `{op.name}` as its backward, so it is never used"
        remedy = f"write `backward: {op.name}` in `{forward.name}`, or remove the backward entry"
        yield finding("backward-unlinked", forward.span, message, remedy, name, (op.span, "the entry"))
    if difference := _difference(op, forward):
        # With namesakes in several files, agreeing with the ones that use it is enough.
        if all(_difference(op, other) for other in agreeing):
            message = f"the `forward` line of `{op.name}` {difference}"
            remedy = f"copy the signature of `{forward.name}` into the line"
            yield finding("forward-mismatch", span, message, remedy, op.name, there)
        return
    optional = {
        mine.name: theirs
        for mine, theirs in zip(op.forward.args, forward.args, strict=True)
        if theirs.optional
    }
    for arg in op.inputs:
        if arg.name in optional and not arg.optional:
            message = f"`{arg.name}` is optional in `{forward.name}` but required in `{op.name}`"
            remedy = f"add `{arg.name}` to `optional` in `{op.name}`"
            yield finding(
                "grad-optional",
                arg.span,
                message,
                remedy,
                op.name,
                (optional[arg.name].span, "optional here"),
            )


def _is_slip(name: str, op: Op, named: dict[str, list[Op]]) -> bool:
    stem = op.name.removesuffix("_grad")
    return stem != op.name and stem in named and nearest(name, [stem]) is not None


def _difference(op: Op, forward: Op) -> str | None:
    assert op.forward
    groups: list[tuple[str, Sequence[Arg | Output], Sequence[Arg | Output]]] = [
        ("argument", op.forward.args, forward.args),
        ("output", op.forward.outputs, forward.outputs),
    ]
    for noun, stated, actual in groups:
        if len(stated) != len(actual):
            return f"has {counted(len(stated), noun)}, but `{forward.name}` has {len(actual)}"
        for mine, theirs in zip(stated, actual, strict=True):
            if mine.type.partition("(")[0] != theirs.type.partition("(")[0]:
                return (
                    f"has `{mine.type} {mine.name}` where `{forward.name}` has `{theirs.type} {theirs.name}`"
                )
            # The lines of higher-order grads rename arguments on purpose.
            # Paddle binds outputs by position, whatever the line calls them.
            if mine.name != theirs.name and forward.forward is None and (noun == "argument" or op.compute):
                return f"has `{mine.name}` where `{forward.name}` has `{theirs.name}`"
    return None

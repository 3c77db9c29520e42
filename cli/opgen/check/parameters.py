"""Compares the parameters of a C++ function with those that an entry implies. Binding is by position."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from opgen.check.finding import counted, finding
from opgen.cxx.signatures import TENSOR_CLASSES, Function, Parameter
from opgen.diagnostics import Diagnostic, Span
from opgen.spec.model import Op

_GENERIC_NAMES = frozenset("xyz")  # a function shared by many ops calls its tensors these
_ALSO_CALLED_TENSOR = ("StringTensor", "TensorArray", "ExtendedTensor")  # the YAML has no word for them
_NUMBERS = ("int", "int64_t", "float", "double", "bool", "Scalar")
_INTEGER_LISTS = ("IntArray", "vector<int>", "vector<int64_t>")
_REMEDIES = {
    "kernel-optional": "use `paddle::optional` for just the inputs that the entry lists under `optional`",
    "kernel-type": "give both the same type: the kernel is called through a cast, so nothing converts it",
}


def _old_executor_only(op: Op) -> bool:
    """The old executor converts each attribute to whatever type the kernel declares."""
    path = PurePath(op.span.file)
    return path.name.startswith("static_") and path.parent.name in ("legacy", "yaml")


def _accepts(actual: str, expected: str, op: Op) -> bool:
    if expected in (actual, "auto"):
        return True
    if any(actual == expected.replace(tensor, "TensorBase") for tensor in TENSOR_CLASSES.values()):
        return True
    if any(actual == expected.replace("DenseTensor", other) for other in _ALSO_CALLED_TENSOR):
        return True
    if _old_executor_only(op):
        if actual == "IntArray":
            return expected in (*_INTEGER_LISTS, "int", "int64_t")
        return (actual in _NUMBERS and expected in _NUMBERS) or (
            actual in _INTEGER_LISTS and expected in _INTEGER_LISTS
        )
    return False


def compare_kernel(
    op: Op, kernel: str, expected: Sequence[Parameter], function: Function, *also: tuple[Span, str]
) -> Iterator[Diagnostic]:
    actual = (function.parameters or ())[1:]
    if len(actual) != len(expected):
        ours, theirs = ([parameter.name for parameter in side] for side in (expected, actual))
        odd = [name for name in ours if name not in theirs] if len(ours) > len(theirs) else []
        odd += [name for name in theirs if name not in ours] if len(ours) < len(theirs) else []
        yield finding(
            "kernel-arity",
            function.span,
            f"`{function.name}` takes {counted(len(actual), 'parameter')} after its context, "
            f"but `{op.name}` passes {len(expected)} to `{kernel}`",
            "make the function and the entry's `args`, `kernel.param` and `output` agree"
            + (f"; one side lacks {', '.join(odd[:6])}" if odd else ""),
            op.name,
            (op.span, f"it passes ({', '.join(ours)})"),
            *also,
        )
        return
    wrong = [
        pair for pair in zip(actual, expected, strict=True) if not _accepts(pair[0].type, pair[1].type, op)
    ]
    optional = [pair for pair in wrong if _accepts(pair[0].required_type, pair[1].required_type, op)]
    retyped = [pair for pair in wrong if pair not in optional]
    for code, pairs in (("kernel-optional", optional), ("kernel-type", retyped)):
        if pairs:
            taken = ", ".join(f"`{mine.type} {mine.name}`" for mine, _ in pairs)
            passed = ", ".join(f"`{wanted.type} {wanted.name}`" for _, wanted in pairs)
            message = f"`{function.name}` takes {taken}, but `{op.name}` passes {passed}"
            there = (pairs[0][1].span, f"`{pairs[0][1].name}` is declared here")
            yield finding(code, function.span, message, _REMEDIES[code], op.name, there, *also)
    yield from compare_names("kernel-order", op, expected, actual, function)


def compare_names(
    code: str, op: Op, expected: Sequence[Parameter], actual: Sequence[Parameter], function: Function
) -> Iterator[Diagnostic]:
    """Two parameters of one type in each other's place compile, and compute the wrong thing."""
    pairs = list(zip(actual, expected, strict=False))
    place = {wanted.name: index for index, (_, wanted) in enumerate(pairs)}
    for index, (mine, wanted) in enumerate(pairs):
        other = place.get(mine.name, index)
        if (
            other == index
            or pairs[other][1].type != wanted.type
            or {mine.name, wanted.name} <= _GENERIC_NAMES
        ):
            continue
        # A true swap or rotation: the name that belongs here is also found somewhere else.
        if any(theirs.name == wanted.name for theirs, _ in pairs):
            yield finding(
                code,
                function.span,
                f"`{function.name}` takes `{mine.name}` where `{op.name}` passes `{wanted.name}`, "
                f"and `{wanted.name}` elsewhere",
                "put them in the same order on both sides",
                op.name,
                (wanted.span, f"it passes ({', '.join(parameter.name for parameter in expected)})"),
            )
            return
    if renamed := [(mine, wanted) for mine, wanted in pairs if mine.name and mine.name != wanted.name]:
        changes = ", ".join(f"`{mine.name}` for `{wanted.name}`" for mine, wanted in renamed)
        message = f"`{function.name}` names its parameters unlike `{op.name}`: {changes}"
        there = (renamed[0][1].span, "the entry's name")
        yield finding("parameter-name", function.span, message, "use the entry's names", op.name, there)

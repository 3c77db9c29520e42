"""The small grammars inside an entry: `args`, `output`, `forward`, `kernel.func` and pairs."""

import re
from collections.abc import Collection

from opgen.diagnostics import Diagnostic, Span, SpecError, nearest, suggest
from opgen.spec.model import Arg, Forward, KernelFunc, Output, Text

TENSOR_TYPES = ("Tensor", "Tensor[]")
ARG_TYPES = frozenset(
    [
        *TENSOR_TYPES,
        *("bool", "int", "int32_t", "int64_t", "long", "size_t", "float", "double", "str"),
        *("bool[]", "int[]", "int64_t[]", "float[]", "double[]", "str[]", "Scalar[]"),
        *("Scalar", "Scalar(bool)", "Scalar(int)", "Scalar(int64_t)", "Scalar(float)", "Scalar(double)"),
        *("IntArray", "DataType", "DataLayout", "Place"),
    ]
)
TENSOR_TAGS = ("dense", "selected_rows", "sparse_coo", "sparse_csr")
_OTHER_SPELLINGS = {
    "string": "str",
    "std::string": "str",
    "int64": "int64_t",
    "int32": "int",
    "float32": "float",
    "float64": "double",
    "dtype": "DataType",
}

NAME = r"[A-Za-z_][A-Za-z0-9_]{0,127}"
# The first two alternatives pass over brackets that hold no comma in one step, for speed.
_MARKS = re.compile(r'\(\w*\)|\[\]|"(?:[^"\\]|\\.)*"|[,(){}\[\]"]', re.S)
_ARG = re.compile(
    rf"([\w:]+(?:\s*\(\s*\w+\s*\)\s*|\s*\[\s*\]\s*|\s+))({NAME})(?:\s*=\s*(\S.*))?", re.S | re.A
)
_OUTPUT = re.compile(rf"(\w+(?:\s*\[\])?)(?:\s*\(\s*({NAME})(?:@\w+)?\s*\))?(?:\s*\{{(.+)\}})?", re.S | re.A)
_SIZE = re.compile(r"(?:[\w .()\[\]<>=!?:+*%-]|/(?![/*]))+", re.A)  # an expression, and nothing more
_FORWARD = re.compile(rf"\s*({NAME})\s*(\(.*\))\s*->(.*)", re.S)
_FUNC = re.compile(rf"\s*({NAME})\s*(?:\{{([\w\s,]*)->([\w\s,]*)\}}\s*)?,?\s*")
_PAIR = re.compile(rf"({NAME})\s*->\s*({NAME})")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ARGS_HINT = "write `(Tensor x, float alpha = 1.0)`"
_OUTPUT_HINT = "write `Tensor(out), Tensor[](rest){x.size()}`"


def _error(span: Span, message: str, hint: str) -> Diagnostic:
    return Diagnostic("signature-syntax", span, message, hint)


def _as_text(text: Text | str) -> Text:
    return Text(text, Span("<text>")) if isinstance(text, str) else text


def split_commas(text: Text, start: int, end: int) -> list[tuple[int, str]]:
    """The items between commas outside brackets and strings, each with its offset."""
    value = text.value
    cuts = [start - 1]
    opened: list[int] = []
    for mark in _MARKS.finditer(value, start, end):
        sign = mark[0]
        if sign == ",":
            if not opened:
                cuts.append(mark.start())
        elif sign in _CLOSERS:
            opened.append(mark.start())
        elif sign == '"':
            raise SpecError([_error(text.at(mark.start()), "this string never ends", 'add the closing `"`')])
        elif len(sign) == 1 and (not opened or _CLOSERS[value[opened.pop()]] != sign):
            raise SpecError([_error(text.at(mark.start()), f"unmatched `{sign}`", "balance the brackets")])
    if opened:
        sign = value[opened[-1]]
        raise SpecError([_error(text.at(opened[-1]), f"`{sign}` is never closed", f"add `{_CLOSERS[sign]}`")])
    items = []
    for left, right in zip(cuts, [*cuts[1:], end], strict=True):
        item = value[left + 1 : right].lstrip()
        if item or right != end:  # a comma may end the list
            items.append((right - len(item), item.rstrip()))
    return items


def _known_type(spelling: str, span: Span, known: Collection[str], errors: list[Diagnostic]) -> str:
    """Reports an unknown type and guesses at it, so that the rest of the entry is still checked."""
    name = "".join(spelling.split())
    if name in known:
        return name
    guess = nearest(_OTHER_SPELLINGS.get(name, name), known)
    errors.append(
        Diagnostic("unknown-type", span, f"unknown type `{name}`", suggest(guess or name, known, "types"))
    )
    if guess is None:
        raise SpecError([])
    return guess


def _finish(errors: list[Diagnostic], usable: bool, report: list[Diagnostic] | None) -> None:
    if not usable or (errors and report is None):
        raise SpecError(errors)
    if report is not None:
        report += errors


def parse_args(
    text: Text | str, report: list[Diagnostic] | None = None, start: int = 0, end: int | None = None
) -> tuple[Arg, ...]:
    """Raises SpecError with every mistake. Given `report`, those that leave a usable result go there."""
    text = _as_text(text)
    whole = text.value[start:end]
    left, right = start + len(whole) - len(whole.lstrip()), start + len(whole.rstrip()) - 1
    if right <= left or text.value[left] != "(" or text.value[right] != ")":
        raise SpecError([_error(text.at(left), "the arguments are not enclosed in parentheses", _ARGS_HINT)])
    args: list[Arg] = []
    errors: list[Diagnostic] = []
    items = split_commas(text, left + 1, right)
    for offset, item in items:
        if not (match := _ARG.fullmatch(item)):
            errors.append(_error(text.at(offset), f"expected `Type name`, found `{item[:60]}`", _ARGS_HINT))
            continue
        kind = match[1].rstrip()
        try:
            kind = kind if kind in ARG_TYPES else _known_type(kind, text.at(offset), ARG_TYPES, errors)
        except SpecError:
            continue
        args.append(Arg(match[2], kind, text.at(offset + match.start(2)), match[3]))
    _finish(errors, len(args) == len(items), report)
    return tuple(args)


def parse_outputs(
    text: Text | str, report: list[Diagnostic] | None = None, start: int = 0
) -> tuple[Output, ...]:
    """Reports mistakes as `parse_args` does."""
    text = _as_text(text)
    outputs: list[Output] = []
    errors: list[Diagnostic] = []
    items = split_commas(text, start, len(text.value))
    for offset, item in items:
        match = _OUTPUT.fullmatch(item)
        size = " ".join(match[3].split()) if match and match[3] else None
        if not match or (size is not None and not _SIZE.fullmatch(size)):
            message = f"expected `Tensor(name)`, found `{item[:60]}`"
            errors.append(_error(text.at(offset), message, _OUTPUT_HINT))
            continue
        kind = match[1]
        try:
            kind = kind if kind in TENSOR_TYPES else _known_type(kind, text.at(offset), TENSOR_TYPES, errors)
        except SpecError:
            continue
        outputs.append(Output(match[2] or "out", kind, text.at(offset + max(match.start(2), 0)), size))
    _finish(errors, len(outputs) == len(items), report)
    return tuple(outputs)


def parse_forward(text: Text, report: list[Diagnostic]) -> Forward:
    if not (match := _FORWARD.fullmatch(text.value)):
        hint = "write `relu (Tensor x) -> Tensor(out)`, or leave the line out"
        raise SpecError([_error(text.span, "expected `name (args) -> outputs`", hint)])
    args = parse_args(text, report, *match.span(2))
    return Forward(match[1], args, parse_outputs(text, report, match.start(3)), text.at(match.start(1)))


def parse_kernel_funcs(text: Text) -> tuple[KernelFunc, ...]:
    funcs: list[KernelFunc] = []
    position = 0
    while position < len(text.value) or not funcs:
        match = _FUNC.match(text.value, position)
        if not match or (funcs and match[2] is None):
            hint = "write one name, or several with tags: `f {dense -> dense}, f_sr {selected_rows -> dense}`"
            raise SpecError([_error(text.at(position), "expected a kernel's name", hint)])
        span = text.at(match.start(1))
        inputs, outputs = (tuple(re.findall(r"\w+", tags or "")) for tags in match.group(2, 3))
        for tag in inputs + outputs:
            if tag not in TENSOR_TAGS:
                raise SpecError([_error(span, f"unknown tag `{tag}`", suggest(tag, TENSOR_TAGS, "tags"))])
        funcs.append(KernelFunc(match[1], span, inputs, outputs))
        position = match.end()
    return tuple(funcs)


def parse_pairs(text: Text) -> list[tuple[Text, Text]]:
    """`(a -> b), (c -> d)`, as `inplace` and `view` have it."""
    if _PAIR.sub("", text.value).strip("(), \t\n"):
        raise SpecError([_error(text.span, "expected `(input -> output), ...`", "write `(x -> out)`")])
    return [
        (Text(pair[1], text.at(pair.start(1))), Text(pair[2], text.at(pair.start(2))))
        for pair in _PAIR.finditer(text.value)
    ]

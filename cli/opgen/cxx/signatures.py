"""The signatures of kernels and InferMeta functions: as C++ declares them, and as a spec implies them."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from opgen.cxx.tokens import COMMENT, SourceText, Token, spell, split_arguments, tokenize
from opgen.diagnostics import Span
from opgen.spec.model import Arg, KernelFunc, Op, Output

MAX_SIGNATURE = 20_000  # characters

_BRACKETS = re.compile(rf'{COMMENT}|"(?:[^"\\\n]|\\.)*"|[()]', re.S)
_NOISE = re.compile(r"\b(?:const|UNUSED|typename|struct)\b|\[\[\w+\]\]|(?:\b\w+)?::|[&\s]")
_SAME_TYPE = {"int32_t": "int", "long": "int64_t", "longlong": "int64_t", "DataTypeEnum": "DataType"}
_TYPE_WORDS = frozenset(["int", "long", "float", "double", "bool", "const"])
TENSOR_CLASSES = {
    "dense": "DenseTensor",
    "selected_rows": "SelectedRows",
    "sparse_coo": "SparseCooTensor",
    "sparse_csr": "SparseCsrTensor",
}


class Parameter(NamedTuple):
    """`type` has no namespace, `const` or `&`: `optional<vector<DenseTensor*>>`, `DenseTensor*`, `int`."""

    name: str
    type: str
    span: Span
    has_default: bool = False
    spelling: str = ""  # the type as C++ has it

    @property
    def is_output(self) -> bool:
        """A pointer, or a list of pointers, to what is not const."""
        return "*" in self.spelling and not re.search(r"const [\w:]+\*", self.spelling)

    @property
    def required_type(self) -> str:
        return self.type[9:-1] if self.type.startswith("optional<") else self.type


class Function:
    """A function that returns void. Its parameters are read when they are first asked for."""

    def __init__(self, name: str, namespace: str, source: SourceText, offset: int, bracket: int) -> None:
        self.name = name
        self.namespace = namespace
        self.source = source
        self.offset = offset
        self.bracket = bracket
        self.macro_use: Span | None = None  # where a macro declares it

    @property
    def qualified(self) -> str:
        return f"{self.namespace}::{self.name}" if self.namespace else self.name

    @property
    def span(self) -> Span:
        return self.macro_use or self.source.span(self.offset)

    @cached_property
    def end(self) -> int:
        """The offset just past the parameters; that of their start if they are never closed."""
        depth = 0
        for match in _BRACKETS.finditer(self.source.text, self.bracket, self.bracket + MAX_SIGNATURE):
            depth += (match[0] == "(") - (match[0] == ")")
            if not depth:
                return match.end()
        return self.bracket

    @property
    def is_definition(self) -> bool:
        return not self.source.text[self.end : self.end + 80].lstrip().startswith(";")

    @property
    def body(self) -> str:
        """The text up to the first `}` that starts a line, which ends a function in formatted code."""
        text = self.source.text
        return text[self.end : max(text.find("\n}", self.end), 0)] if self.is_definition else ""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...] | None:
        """None where they cannot be read: never closed, or with an `#if` or a macro among them."""
        if self.end == self.bracket:
            return None
        tokens = tokenize(self.source, self.bracket + 1, self.end - 1)
        groups = split_arguments(tokens)
        if not all(groups) or any(token.is_directive for token in tokens):
            return None
        if any(len(group) == 1 and len(group[0].text) > 2 and group[0].text.isupper() for group in groups):
            return None
        return tuple(map(self._parameter, groups))

    def _parameter(self, tokens: Sequence[Token]) -> Parameter:
        texts = [token.text for token in tokens]
        words = [token for token in tokens[: [*texts, "="].index("=")] if token.text != "UNUSED"]
        named = (
            len(words) > 1
            and words[-1].is_name
            and words[-1].text not in _TYPE_WORDS
            and words[-2].text != "::"
            and [word.text for word in words[:-1]] != ["const"]
        )
        name = words.pop().text if named else ""
        spelling = spell(words)
        return Parameter(name, plain_type(spelling), self.macro_use or tokens[0].span, "=" in texts, spelling)


@lru_cache(maxsize=4096)
def plain_type(spelling: str) -> str:
    return re.sub(r"\w+", lambda word: _SAME_TYPE.get(word[0], word[0]), _NOISE.sub("", spelling))


def attribute_type(spec_type: str) -> str:
    base = spec_type.removesuffix("[]").partition("(")[0]
    base = plain_type("string" if base == "str" else base)
    return f"vector<{base}>" if spec_type.endswith("[]") else base


def _input(arg: Arg, tensor: str, optional: bool) -> Parameter:
    if not arg.is_tensor:
        return Parameter(arg.name, attribute_type(arg.type), arg.span)
    kind = f"vector<{tensor}*>" if arg.is_list else tensor
    return Parameter(arg.name, f"optional<{kind}>" if optional else kind, arg.span)


def _output(output: Output, tensor: str) -> Parameter:
    return Parameter(output.name, f"vector<{tensor}*>" if output.is_list else f"{tensor}*", output.span)


def _passed(op: Op, param: tuple[str, ...] | None, span: Span) -> list[Arg]:
    by_name = {arg.name: arg for arg in op.args}
    if param is None:
        return list(op.args)
    return [
        by_name.get(word) or Arg(word, "bool" if word in ("true", "false") else "auto", span)
        for word in param
    ]


def kernel_parameters(op: Op, func: KernelFunc) -> tuple[Parameter, ...]:
    """What the kernel must take after its context. A literal in `param` has the type `auto` or `bool`."""
    assert op.kernel
    passed = _passed(op, op.kernel.param, op.kernel.span)
    inputs, outputs = iter(func.inputs), iter(func.outputs)
    return (
        *(
            _input(arg, TENSOR_CLASSES[next(inputs, "dense")] if arg.is_tensor else "", arg.optional)
            for arg in passed
        ),
        *(_output(output, TENSOR_CLASSES[next(outputs, "dense")]) for output in op.outputs),
    )


def infer_meta_parameters(op: Op, param: tuple[str, ...] | None) -> tuple[Parameter, ...]:
    inputs = (_input(arg, "MetaTensor", arg.optional and arg.is_list) for arg in _passed(op, param, op.span))
    return (*inputs, *(_output(output, "MetaTensor") for output in op.outputs))

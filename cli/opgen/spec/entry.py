"""One entry of a spec file, with the checks that need no other entry."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from yaml.nodes import MappingNode, Node, ScalarNode

from opgen.diagnostics import Span, SpecError
from opgen.spec.backends import Stated, read_backends
from opgen.spec.defaults import default_fits
from opgen.spec.dtypes import DTYPES
from opgen.spec.keys import DATA_TRANSFORM_KEYS, ENTRY_KEYS, INFER_META_KEYS, KERNEL_KEYS
from opgen.spec.model import Arg, InferMeta, Kernel, Op, Output, Text, camel_case
from opgen.spec.reader import Fields, Reader, paddle_data
from opgen.spec.signature import (
    NAME,
    parse_args,
    parse_forward,
    parse_kernel_funcs,
    parse_outputs,
    parse_pairs,
    split_commas,
)

_T = TypeVar("_T")
_LITERAL = re.compile(r'true|false|-?\d+(?:\.\d*)?f?|"\w*"|DataType::[A-Z0-9_]+', re.A)
_SELECTOR = re.compile(r"[^\s,>()]+")
_CALL = re.compile(rf"\s*({NAME})\s*\((.*)\)\s*", re.S)
_ENUMS = frozenset(dtype.enum for dtype in DTYPES.values())


@dataclass(slots=True)
class Entry:
    """An entry before it is linked to others. `op` is None where it is past use."""

    name: str
    span: Span
    is_backward: bool
    op: Op | None = None
    stated: Stated | None = None


def read_entry(reader: Reader, node: Node) -> Entry:
    span = reader.file.span(node)
    if not isinstance(node, MappingNode):
        reader.error("wrong-shape", span, "an entry must be a mapping", "start it with `- op: NAME`")
        return Entry("", span, False)
    fields = reader.fields(node, ENTRY_KEYS)
    names = [reader.file.text(fields[key]) for key in ("op", "backward_op") if key in fields]
    if len(names) != 1:
        message = "an entry needs exactly one of `op` and `backward_op`"
        reader.error("missing-key", span, message, "start each entry with `- op: NAME`")
        return Entry("", span, False)
    entry = Entry(names[0].value, names[0].span, "backward_op" in fields)
    valid = reader.is_name(names[0])
    op = _EntryReader(reader, entry, fields, node).read()
    entry.op = op if valid else None
    return entry


class _EntryReader:
    def __init__(self, reader: Reader, entry: Entry, fields: Fields, node: MappingNode) -> None:
        self.reader, self.entry, self.fields, self.node = reader, entry, fields, node
        self.usable = True
        self.args: tuple[Arg, ...] = self.required("args", parse_args, "args: (Tensor x)")
        self.outputs: tuple[Output, ...] = self.required("output", parse_outputs, "output: Tensor(out)")
        self.signature_read = self.usable
        self.arg_names = [arg.name for arg in self.args]
        self.input_names = [arg.name for arg in self.args if arg.is_tensor]
        self.output_names = [output.name for output in self.outputs]

    def required(self, key: str, parse: Callable[..., tuple[_T, ...]], example: str) -> tuple[_T, ...]:
        if key not in self.fields:
            present = any(name.value == key for name, _ in self.node.value)
            if not present:
                message = f"`{self.entry.name}` has no `{key}`"
                self.reader.error("missing-key", self.entry.span, message, f"add a line such as `{example}`")
            elif all(
                value.value in ("", "~", "null") for name, value in self.node.value if name.value == key
            ):
                return ()
            self.usable = False
            return ()
        parsed = self.parsed(self.fields[key], lambda text: parse(text, self.reader.errors))
        self.usable &= parsed is not None
        return parsed or ()

    def parsed(self, node: ScalarNode | None, parse: Callable[[Text], _T]) -> _T | None:
        try:
            return parse(self.reader.file.text(node)) if node else None
        except SpecError as error:
            self.reader.errors += error.diagnostics
            return None

    def among(self, words: list[Text], known: list[str], key: str, what: str) -> tuple[str, ...]:
        # Without a signature every name would be unknown, and one mistake should give one message.
        return self.reader.among(words, known, key, what) if self.signature_read else ()

    def names(self, fields: Fields, key: str, known: list[str], what: str) -> tuple[str, ...]:
        return self.among(self.reader.words(fields[key]), known, key, what) if key in fields else ()

    def read(self) -> Op | None:
        reader, fields, entry = self.reader, self.fields, self.entry
        self.check_signature()
        args, outputs = self.annotated()
        compute = reader.text(fields.get("compute"))
        kernel_fields = reader.fields(fields.get("kernel"), KERNEL_KEYS)
        meta_fields = reader.fields(fields.get("infer_meta"), INFER_META_KEYS)
        kernel_span = self.key_span("kernel")
        inputs = self.input_names if self.signature_read else None
        entry.stated = stated = read_backends(reader, kernel_fields, inputs, kernel_span)
        has_body = bool(
            compute
            or stated.source
            or "source" in meta_fields
            or any(b.source for b in stated.backends.values())
        )
        kernel = self.kernel(kernel_fields, kernel_span) if has_body or "kernel" in fields else None
        infer_meta = self.infer_meta(meta_fields) if has_body or "infer_meta" in fields else None
        self.check_variants(stated, kernel, has_body)
        forward = self.parsed(fields.get("forward"), lambda text: parse_forward(text, reader.errors))
        if "forward" in fields and not entry.is_backward:
            message = "only a `backward_op` has a `forward` line"
            reader.error(
                "unknown-key", self.key_span("forward"), message, "remove it, or write `backward_op`"
            )
            forward = None
        self.usable &= forward is not None or "forward" not in fields or not entry.is_backward
        backward = reader.text(fields.get("backward"))
        self.pairs("view")
        self.check_composite()
        transform = reader.fields(fields.get("data_transform"), DATA_TRANSFORM_KEYS)
        for key in transform:
            self.names(transform, key, self.arg_names, "arguments")
        op = Op(
            entry.name,
            entry.span,
            args,
            outputs,
            kernel,
            infer_meta,
            doc=fields["doc"].value.strip() if "doc" in fields else "",
            compute=compute,
            backward=backward if backward and reader.is_name(backward) else None,
            forward=forward,
            inplace=self.pairs("inplace"),
            no_need_buffer=self.names(fields, "no_need_buffer", self.input_names, "inputs"),
            legacy_name=fields["legacy_name"].value if "legacy_name" in fields else None,
            unfinished=tuple(reader.texts(fields.get("unfinished"))),
            paddle_keys=paddle_data(
                self.node, ENTRY_KEYS, [e.span for e in reader.errors if e.code == "unknown-name"]
            ),
        )
        return op if self.usable else None

    def check_variants(self, stated: Stated, kernel: Kernel | None, has_body: bool) -> None:
        funcs = [func.name for func in kernel.funcs] if kernel else []
        for variant, _ in (pair for backend in stated.backends.values() for pair in backend.variants):
            if has_body:
                message = "opgen derives the registration of an op with `compute` or a `source`"
                hint = "keep only `dtypes`, `source` and `any_backend` here"
                self.reader.error("unknown-key", variant.span, message, hint)
                self.usable = False
            elif variant.func and not self.reader.among(
                [Text(variant.func, variant.span)], funcs, "func", "kernels"
            ):
                self.usable = False

    def key_span(self, key: str) -> Span:
        for name, _ in self.node.value:
            if name.value == key:
                return self.reader.file.span(name)
        return self.entry.span

    def check_signature(self) -> None:
        error = self.reader.error
        # Paddle lets an output repeat an input's name. A formula could not tell the two apart.
        groups: list[tuple[Arg | Output, ...]] = [self.args, self.outputs]
        if "compute" in self.fields:
            groups = [self.args + self.outputs]
        for group in groups:
            seen: dict[str, Span] = {}
            for item in group:
                if item.name in seen:
                    first = (seen[item.name], "first used here")
                    error("duplicate-name", item.span, f"`{item.name}` is used twice", "rename one", first)
                    self.usable = False
                seen[item.name] = item.span
        for before, arg in zip(self.args, self.args[1:], strict=False):
            if arg.is_tensor and not before.is_tensor:
                message = f"tensor `{arg.name}` comes after attribute `{before.name}`"
                error("argument-order", arg.span, message, "put all tensors first")

    def checked_default(self, arg: Arg) -> Arg:
        try:
            if not default_fits(arg):
                message = f"`{arg.default}` is not a value of type `{arg.type}`"
                self.reader.error("default-type", arg.span, message, "change the default or the type")
            return arg
        except ValueError as reason:
            message = f"cannot read the default of `{arg.type} {arg.name}`: {reason}"
            hint = 'defaults are C++ literals: `1`, `0.5f`, `true`, `"text"`, `{1, 1}`, `DataType::FLOAT32`'
            self.reader.error("default-type", arg.span, message, hint)
            return replace(arg, default=None)

    def annotated(self) -> tuple[tuple[Arg, ...], tuple[Output, ...]]:
        """The signature with what other keys say about its names."""
        reader, fields = self.reader, self.fields
        optional = set(self.names(fields, "optional", self.input_names + self.output_names, "tensors"))
        hidden = set(self.names(fields, "intermediate", self.output_names, "outputs"))
        old: dict[str, str] = {}
        for name, (key, value) in (
            reader.items(fields["legacy_names"]) if "legacy_names" in fields else {}
        ).items():
            self.among(
                [reader.file.text(key)], self.arg_names + self.output_names, "legacy_names", "arguments"
            )
            for text in reader.texts(value):
                old[name] = text.value
        args = [arg if arg.default is None else self.checked_default(arg) for arg in self.args]
        marked = optional | hidden | set(old)
        return (
            tuple(
                replace(arg, optional=arg.is_tensor and arg.name in optional, legacy_name=old.get(arg.name))
                if arg.name in marked
                else arg
                for arg in args
            ),
            tuple(
                replace(
                    out,
                    optional=out.name in optional,
                    intermediate=out.name in hidden,
                    legacy_name=old.get(out.name),
                )
                if out.name in marked
                else out
                for out in self.outputs
            ),
        )

    def param(self, fields: Fields) -> tuple[str, ...] | None:
        if "param" not in fields:
            return None
        words = self.reader.words(fields["param"])
        literals = [word.value for word in words if _LITERAL.fullmatch(word.value)]
        known = self.among(words, self.arg_names + literals, "param", "arguments")
        # With a wrong name, the others would all seem to be in the wrong place.
        return known if len(known) == len(words) else None

    def selector(self, fields: Fields, key: str) -> str | None:
        if key not in fields:
            return None
        text = self.reader.file.text(fields[key])
        words = [
            Text(word[0], text.at(word.start()))
            for word in _SELECTOR.finditer(text.value)
            if word[0] not in _ENUMS and not text.value.startswith("complex(", word.start())
        ]
        return text.value if len(self.among(words, self.arg_names, key, "arguments")) == len(words) else None

    def kernel(self, fields: Fields, span: Span) -> Kernel:
        funcs = self.parsed(fields.get("func"), parse_kernel_funcs) or ()
        self.selector(fields, "layout")
        self.selector(fields, "force_backend")
        return Kernel(
            funcs[0].name if funcs else self.entry.name.removesuffix("_"),
            funcs[0].span if funcs else span,
            self.param(fields),
            self.selector(fields, "data_type"),
            self.selector(fields, "backend"),
            funcs=funcs,
        )

    def infer_meta(self, fields: Fields) -> InferMeta:
        func = self.reader.text(fields.get("func"))
        if func is None or not self.reader.is_name(func, qualified=True):
            func = Text(f"{camel_case(self.entry.name)}InferMeta", self.key_span("infer_meta"))
        require = tuple(self.reader.texts(fields.get("require")))
        return InferMeta(
            func.value, func.span, self.param(fields), require, self.reader.source(fields.get("source"))
        )

    def pairs(self, key: str) -> tuple[tuple[str, str], ...]:
        found = []
        for source, target in self.parsed(self.fields.get(key), parse_pairs) or ():
            pair = self.among([source], self.input_names, key, "inputs")
            pair += self.among([target], self.output_names, key, "outputs")
            if len(pair) == 2:
                found.append((pair[0], pair[1]))
        return tuple(found)

    def check_composite(self) -> None:
        def arguments(text: Text) -> list[Text]:
            if not (call := _CALL.fullmatch(text.value)):
                hint = "write `relu_grad(out, out_grad, x_grad)`"
                self.reader.error("signature-syntax", text.span, "expected a call", hint)
                return []
            items = split_commas(text, *call.span(2))
            return [Text(" ".join(item.partition("=")[0].split()[-1:]), text.at(at)) for at, item in items]

        words = self.parsed(self.fields.get("composite"), arguments) or []
        names = [word for word in words if not _LITERAL.fullmatch(word.value)]
        self.among(names, self.arg_names + self.output_names, "composite", "arguments and outputs")

"""What an entry says of dtypes, backends and sources, and how that combines with what it inherits."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from yaml.nodes import MappingNode, Node, SequenceNode

from opgen.diagnostics import Diagnostic, Span
from opgen.spec.dtypes import DTYPES
from opgen.spec.keys import BACKEND_KEYS, VARIANT_KEYS
from opgen.spec.model import Backend, Source, Text, Variant
from opgen.spec.reader import Fields, Reader
from opgen.spec.signature import NAME
from opgen.spec.yamlfile import is_null

BUILT_IN = ("cpu", "gpu", "xpu")
_OTHER_NAMES = {"cuda": "gpu", "rocm": "gpu", "hip": "gpu", "host": "cpu", "kunlun": "xpu"}
_VARIANT_VALUES = {
    "func": re.compile(NAME),
    "function": re.compile(rf"(?:::)?(?:{NAME}::)*{NAME}(?:<[\w:, ]*>)?", re.A),
    "parameters": re.compile(r"[\w\s:<>,&*]*", re.A),
    "register_as": re.compile(NAME),
    "layout": re.compile(NAME),
    "when": re.compile(r"[\w ()!&|<>=,+-]+", re.A),
    "body": re.compile(".*", re.S),
}


@dataclass(frozen=True, slots=True)
class Stated:
    """One level of settings: the kernel's own, or one backend's. None means inherited."""

    span: Span
    dtypes: dict[str, Span] | None = None
    source: Source | None = None
    any_backend: tuple[str, ...] = ()
    backends: "dict[str, Stated]" = field(default_factory=dict)
    unfinished: tuple[Text, ...] = ()
    variants: tuple[tuple[Variant, bool], ...] = ()  # each with whether it inherits its dtypes


def canonical_backend(name: str) -> str:
    return name.lower() if name.lower() in BUILT_IN else name


def misspelt_backend(name: str) -> str | None:
    """Real devices differ from `cpu` and `gpu` by one letter (`npu`, `gcu`), so only slips count."""
    word = name.lower()
    for known in BUILT_IN:
        if word != known and (set(word) == set(known) or word in (known[:2], known[::2], f"{known}s")):
            return known
    return _OTHER_NAMES.get(word)


def read_backends(reader: Reader, kernel: Fields, inputs: list[str] | None, span: Span) -> Stated:
    """`inputs` is None where the signature could not be read."""
    node = kernel.get("backends")
    named: list[tuple[Text, Node | None]] = []
    for item in node.value if isinstance(node, SequenceNode) else [node]:
        if isinstance(item, SequenceNode):
            reader.error(
                "wrong-shape", reader.file.span(item), "a backend must be a name", "write `[cpu, gpu]`"
            )
        elif isinstance(item, MappingNode):
            named += [(reader.file.text(key), value) for key, value in reader.items(item).values()]
        else:
            named += [(word, None) for word in reader.words(item)]
    backends: dict[str, Stated] = {}
    for word, value in named:
        if not reader.is_name(word):
            continue
        name = canonical_backend(word.value)
        if meant := misspelt_backend(name):
            reader.error(
                "unknown-backend", word.span, f"unknown backend `{name}`", f"did you mean `{meant}`?"
            )
            name = meant
        elif name.lower() in map(str.lower, backends):
            reader.error("duplicate-name", word.span, f"backend `{name}` is listed twice", "remove one")
        backends[name] = _read_backend(reader, word, value, inputs)
    return Stated(
        span, reader.dtypes(kernel.get("dtypes")), reader.source(kernel.get("source")), (), backends
    )


def _read_backend(reader: Reader, name: Text, node: Node | None, inputs: list[str] | None) -> Stated:
    if node is None or is_null(node):
        return Stated(name.span)
    several = isinstance(node, SequenceNode)
    nodes: list[Any] = node.value if several else [node]
    if not nodes or not all(isinstance(item, MappingNode) for item in nodes):
        hint = f"write `{name.value}: {{dtypes: [float32]}}`, or leave the value out"
        reader.error("wrong-shape", reader.file.span(node), "a backend's settings must be a mapping", hint)
        return Stated(name.span)
    if several:
        keys = {"dtypes": BACKEND_KEYS["dtypes"], **VARIANT_KEYS}
        variants = [
            _read_variant(reader, reader.fields(item, keys), reader.file.span(item)) for item in nodes
        ]
        return Stated(name.span, variants=tuple(variants))
    fields = reader.fields(nodes[0], BACKEND_KEYS)
    words = reader.words(fields.get("any_backend"))
    spelt_out = not fields.keys().isdisjoint(VARIANT_KEYS)
    return Stated(
        name.span,
        None if spelt_out else reader.dtypes(fields.get("dtypes")),
        reader.source(fields.get("source")),
        () if inputs is None else reader.among(words, inputs, "any_backend", "inputs"),
        unfinished=tuple(reader.texts(fields.get("unfinished"))),
        variants=(_read_variant(reader, fields, name.span),) if spelt_out else (),
    )


def _read_variant(reader: Reader, fields: Fields, span: Span) -> tuple[Variant, bool]:
    values: dict[str, str] = {}
    for key, pattern in _VARIANT_VALUES.items():
        if key in fields and pattern.fullmatch(fields[key].value):
            values[key] = fields[key].value
        elif key in fields:
            message = f"{fields[key].value[:60]!r} is not a valid `{key}`"
            reader.error("invalid-name", reader.file.span(fields[key]), message, VARIANT_KEYS[key].doc)
    listed = reader.dtypes(fields.get("dtypes"))
    all_dtypes = "all_dtypes" in fields and fields["all_dtypes"].value.lower() == "true"
    variant = Variant(None if all_dtypes else tuple(listed or ()), span, **values)
    return variant, listed is None and not all_dtypes


def resolve_backends(
    stated: Stated, inherited: tuple[Backend, ...], errors: list[Diagnostic]
) -> tuple[Backend, ...]:
    """The nearest statement wins: the backend's, then the kernel's, then the forward op's."""
    base = {backend.name: backend.dtypes for backend in inherited}
    names = list({**base, **stated.backends})
    if not names and (stated.dtypes is not None or stated.source):
        names = ["cpu"]
    backends = []
    for name in names:
        own = stated.backends.get(name) or Stated(stated.span)
        listed = next(
            (level for level in (own.dtypes, stated.dtypes, base.get(name)) if level is not None), None
        )
        if listed is None and (not own.variants or any(inherits for _, inherits in own.variants)):
            message = f"backend `{name}` has no dtypes"
            hint = "add `dtypes: [float32]` under `kernel`"
            errors.append(Diagnostic("missing-key", own.span, message, hint))
            continue
        dtypes = tuple(listed or ())
        variants = [
            replace(variant, dtypes=dtypes) if inherits else variant for variant, inherits in own.variants
        ]
        if variants:
            variants = [variant for variant in variants if variant.dtypes != ()]
            dtypes = tuple({dtype: None for variant in variants for dtype in variant.dtypes or DTYPES})
        if dtypes:
            source = own.source or stated.source
            backends.append(
                Backend(name, dtypes, own.span, source, own.any_backend, own.unfinished, tuple(variants))
            )
    return tuple(backends)

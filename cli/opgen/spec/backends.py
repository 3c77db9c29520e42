"""What an entry says of dtypes, backends and sources, and how that combines with what it inherits."""

from dataclasses import dataclass, field

from yaml.nodes import MappingNode, Node

from opgen.diagnostics import Diagnostic, Span
from opgen.spec.keys import BACKEND_KEYS
from opgen.spec.model import Backend, Source, Text
from opgen.spec.reader import Fields, Reader
from opgen.spec.yamlfile import is_null

BUILT_IN = ("cpu", "gpu", "xpu")
_OTHER_NAMES = {"cuda": "gpu", "rocm": "gpu", "hip": "gpu", "host": "cpu", "kunlun": "xpu"}


@dataclass(frozen=True, slots=True)
class Stated:
    """One level of settings: the kernel's own, or one backend's. None means inherited."""

    span: Span
    dtypes: dict[str, Span] | None = None
    source: Source | None = None
    any_backend: tuple[str, ...] = ()
    backends: "dict[str, Stated]" = field(default_factory=dict)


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
    named: list[tuple[Text, Node | None]]
    if isinstance(node, MappingNode):
        named = [(reader.file.text(key), value) for key, value in reader.items(node).values()]
    else:
        named = [(word, None) for word in reader.words(node)]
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
    if not isinstance(node, MappingNode):
        hint = f"write `{name.value}: {{dtypes: [float32]}}`, or leave the value out"
        reader.error("wrong-shape", reader.file.span(node), "a backend's settings must be a mapping", hint)
        return Stated(name.span)
    fields = reader.fields(node, BACKEND_KEYS)
    words = reader.words(fields.get("any_backend"))
    any_backend = () if inputs is None else reader.among(words, inputs, "any_backend", "inputs")
    return Stated(
        name.span, reader.dtypes(fields.get("dtypes")), reader.source(fields.get("source")), any_backend
    )


def resolve_backends(
    stated: Stated, inherited: tuple[Backend, ...], errors: list[Diagnostic]
) -> tuple[Backend, ...]:
    """The nearest statement wins: the backend's, then the kernel's, then the forward op's."""
    base = {backend.name: backend for backend in inherited}
    names = list({**base, **stated.backends})
    if not names and (stated.dtypes is not None or stated.source):
        names = ["cpu"]
    backends = []
    for name in names:
        own = stated.backends.get(name) or Stated(stated.span)
        listed = stated.dtypes if own.dtypes is None else own.dtypes
        if listed is None and name not in base:
            message = f"backend `{name}` has no dtypes"
            errors.append(
                Diagnostic("missing-key", own.span, message, "add `dtypes: [float32]` under `kernel`")
            )
        elif dtypes := base[name].dtypes if listed is None else tuple(listed):
            backends.append(Backend(name, dtypes, own.span, own.source or stated.source, own.any_backend))
    return tuple(backends)

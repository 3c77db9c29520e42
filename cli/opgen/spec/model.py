"""What a spec says, as frozen records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from opgen.diagnostics import Diagnostic, Span


@dataclass(frozen=True, slots=True)
class Text:
    """A YAML scalar. `locate` maps an offset in its value to a place in the file."""

    value: str
    span: Span
    locate: Callable[[int], Span] | None = field(default=None, compare=False, repr=False)

    def at(self, offset: int) -> Span:
        return self.locate(offset) if self.locate else self.span


@dataclass(frozen=True, slots=True)
class Arg:
    name: str
    type: str  # as the spec spells it: `Tensor`, `int[]`, `Scalar(float)`
    span: Span
    default: str | None = None  # C++ text, verbatim
    optional: bool = False
    legacy_name: str | None = None

    @property
    def is_tensor(self) -> bool:
        return self.type in ("Tensor", "Tensor[]")

    @property
    def is_list(self) -> bool:
        return self.type.endswith("[]")

    @property
    def base_type(self) -> str:
        """The type without a Scalar's hint."""
        return self.type.partition("(")[0]

    def __str__(self) -> str:
        return f"{self.type} {self.name}" + ("" if self.default is None else f" = {self.default}")


@dataclass(frozen=True, slots=True)
class Output:
    name: str
    type: str
    span: Span
    size: str | None = None  # C++ text for the length of a list
    optional: bool = False
    intermediate: bool = False
    legacy_name: str | None = None

    @property
    def is_list(self) -> bool:
        return self.type.endswith("[]")

    def __str__(self) -> str:
        return f"{self.type}({self.name})" + ("" if self.size is None else f"{{{self.size}}}")


@dataclass(frozen=True, slots=True)
class Source:
    """A C++ file beside the spec."""

    path: Path  # resolved, and known to lie within the spec's folder
    name: str  # as the spec spells it
    span: Span


@dataclass(frozen=True, slots=True)
class Variant:
    """One registration of a hand-written kernel, spelt out. None means as generated code would have it."""

    dtypes: tuple[str, ...] | None  # None for a kernel that is not a template on the dtype
    span: Span
    func: str | None = None  # which alternative of `kernel.func`
    function: str | None = None  # `phi::DropoutRawKernel`
    parameters: str | None = None  # C++, where the function's types are not those that the entry implies
    register_as: str | None = None  # `GPUDNN`, `KPS`, `OneDNN`, `ALL_BACKEND`
    layout: str | None = None
    when: str | None = None  # the condition of an `#if`
    body: str = ""  # C++, verbatim


@dataclass(frozen=True, slots=True)
class Backend:
    """One backend of a kernel, with all that it inherits filled in."""

    name: str  # `cpu`, `gpu` and `xpu` in lower case; a custom device as spelled
    dtypes: tuple[str, ...]
    span: Span
    source: Source | None = None
    any_backend: tuple[str, ...] = ()
    unfinished: tuple[Text, ...] = ()  # what `migrate` could not convert for this backend alone
    variants: tuple[Variant, ...] = ()  # only on `declared` ops; `dtypes` is then their union


@dataclass(frozen=True, slots=True)
class KernelFunc:
    """One alternative of `kernel.func`. Without tags, every tensor is dense."""

    name: str
    span: Span
    inputs: tuple[str, ...] = ()  # a tag for each tensor: `dense`, `selected_rows`, `sparse_coo`, ...
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Kernel:
    func: str  # the registry name: the op's own without a trailing `_`, unless the spec gives one
    span: Span
    param: tuple[str, ...] | None = None
    data_type: str | None = None  # `x`, `dtype > x`, `DataType::FLOAT32`, `complex(x)`
    backend: str | None = None  # `x`, `place > x`
    backends: tuple[Backend, ...] = ()  # empty where no dtypes are given
    funcs: tuple[KernelFunc, ...] = ()  # as `func` lists them; empty where the spec gives none


@dataclass(frozen=True, slots=True)
class InferMeta:
    func: str  # `XxxInferMeta`, unless the spec gives one
    span: Span
    param: tuple[str, ...] | None = None
    require: tuple[Text, ...] = ()
    source: Source | None = None


@dataclass(frozen=True, slots=True)
class Forward:
    """The `forward` line of a backward entry."""

    name: str
    args: tuple[Arg, ...]
    outputs: tuple[Output, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Op:
    """An `op` or `backward_op` entry."""

    name: str
    span: Span
    args: tuple[Arg, ...]
    outputs: tuple[Output, ...]
    kernel: Kernel | None = None  # None only for an entry with no `kernel`, `compute` or `source`
    infer_meta: InferMeta | None = None  # likewise
    doc: str = ""
    compute: Text | None = None
    backward: Text | None = None  # `auto`, or the name of a backward entry
    forward: Forward | None = None  # set on backward entries alone
    inplace: tuple[tuple[str, str], ...] = ()  # (input, output)
    no_need_buffer: tuple[str, ...] = ()
    legacy_name: str | None = None
    unfinished: tuple[Text, ...] = ()  # what `migrate` could not convert
    # The entry as plain data with opgen's own keys left out, so that Paddle's other keys pass through.
    paddle_keys: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def inputs(self) -> tuple[Arg, ...]:
        return tuple(arg for arg in self.args if arg.is_tensor)

    @property
    def attrs(self) -> tuple[Arg, ...]:
        return tuple(arg for arg in self.args if not arg.is_tensor)

    @property
    def backends(self) -> tuple[Backend, ...]:
        return self.kernel.backends if self.kernel else ()

    @property
    def sources(self) -> tuple[Source, ...]:
        """Each C++ file that the entry names, once."""
        named = [backend.source for backend in self.backends]
        named.append(self.infer_meta.source if self.infer_meta else None)
        return tuple({source.path: source for source in named if source}.values())

    @property
    def kernel_funcs(self) -> tuple[KernelFunc, ...]:
        """Each kernel that the op may dispatch to."""
        if self.kernel is None:
            return ()
        return self.kernel.funcs or (KernelFunc(self.kernel.func, self.kernel.span),)

    @property
    def kind(self) -> Literal["compute", "source", "declared"]:
        if self.compute:
            return "compute"
        return "source" if any(backend.source for backend in self.backends) else "declared"


@dataclass(frozen=True, slots=True)
class SpecSet:
    """Every entry that loaded, in the order of files and lines, and what was wrong with the rest."""

    ops: tuple[Op, ...]
    diagnostics: tuple[Diagnostic, ...]
    backward_of: Callable[[Op], Op | None] = field(compare=False, repr=False)  # None for `auto`
    files: tuple[Path, ...] = ()  # every file that was read as specs
    rejected: frozenset[str] = frozenset()  # the names of entries that were left out
    incomplete: bool = False  # whether any entry or whole file was left out


def camel_case(name: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in name.split("_"))

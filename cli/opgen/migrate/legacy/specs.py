"""Assembles what was converted of an op into its spec and its files."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from opgen.cxx.tokens import CxxError
from opgen.diagnostics import Span
from opgen.migrate.legacy.closure import Body
from opgen.migrate.legacy.dtypes import Selector
from opgen.migrate.legacy.model import LIBRARY_SWITCHES, Entry, Slot
from opgen.migrate.legacy.sources import Draft, draft, standalone, with_shared_header
from opgen.migrate.report import Migrated, Problem
from opgen.migrate.spec_text import Inline, cpp_literal, spec_text

DOC_WIDTH = 100
MAX_LISTED_PROBLEMS = 10  # for one part in a spec; the report has them all


@contextmanager
def attempt(problems: list[Problem], span: Span) -> Iterator[None]:
    """Turns a failure into a problem, so that the rest of the op is still converted."""
    try:
        yield
    except CxxError as error:
        problems.append(Problem(error.span, error.reason))
    except OSError as error:
        problems.append(Problem(span, f"cannot read {error.filename}: {error.strerror}"))
    except (LookupError, ValueError, RecursionError):
        # No compiler has seen the source, and the rewrites rely on its being well formed.
        problems.append(Problem(span, "the code that this leads to is malformed, or nests too deeply"))


@dataclass
class Conversion:
    """What became of one entry."""

    entry: Entry
    selector: Selector = field(default_factory=Selector)
    dtypes: dict[str, list[str]] = field(default_factory=dict)
    kernels: dict[str, Body] = field(default_factory=dict)
    meta: Body | None = None
    bodies: list[Body] = field(default_factory=list)  # also those that have problems
    backend_problems: dict[str, list[Problem]] = field(default_factory=dict)
    meta_problems: list[Problem] = field(default_factory=list)
    inplace: list[tuple[Slot, Slot]] = field(default_factory=list)
    no_need_buffer: list[Slot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_kernel(self, body: Body) -> None:
        self.bodies.append(body)
        self.backend_problems.setdefault(body.backend, []).extend(body.problems)
        if not body.problems:
            self.kernels[body.backend] = body
        if any(helper.had_other_kinds for helper in (body.root, *body.helpers)):
            self.notes.append(
                "only dense tensors are taken; the paths for other kinds of variable are left out"
            )

    def add_meta(self, body: Body) -> None:
        self.bodies.append(body)
        self.meta_problems += body.problems
        self.meta = None if body.problems else body

    def reads(self, slot: Slot) -> bool:
        """Whether the converted code uses an argument. Code that could not be read may use any."""
        is_read = len(self.bodies) == len(self.backend_problems) + 1
        is_named = slot in (self.selector.attribute, self.selector.tensor)
        return (
            not is_read
            or is_named
            or any(slot.mark("parameter") in b.root.pieces[0].needs for b in self.bodies)
        )


def _kept_slots(conversions: list[Conversion]) -> list[list[Slot]]:
    """Each entry's arguments, without the switches and the gradient's attributes that nothing reads."""
    forward, *rest = conversions

    def is_kept(slot: Slot) -> bool:
        if slot.role == "attr" and slot.legacy_name in LIBRARY_SWITCHES:
            return False
        return (
            not slot.extra or slot.role != "attr" or any(conversion.reads(slot) for conversion in conversions)
        )

    kept = [list(filter(is_kept, forward.entry.signature))]
    for backward in rest:
        kept.append(
            [s for s in backward.entry.signature if s.role != "attr" or (s in kept[0] and backward.reads(s))]
        )
    return kept


def assemble(conversions: list[Conversion], where: Callable[[Problem], str]) -> Migrated:
    """`where` writes a problem for the spec."""
    forward = conversions[0].entry
    result = Migrated(forward.name, forward.legacy_name, forward.at.span)
    slots = _kept_slots(conversions)
    sources = _kernel_sources(conversions, slots, result.files)
    entries = []
    for conversion, kept, paths in zip(conversions, slots, sources, strict=True):
        entry = conversion.entry
        prefix = "backward " * entry.is_backward
        meta = None
        if conversion.meta:
            meta = f"{forward.name}/{entry.name}_infer_meta.cc"
            result.files[meta] = standalone(draft(conversion.meta, kept), f"{entry.name}_meta")
        if entry.problems:
            result.record(f"{prefix}interface", entry.problems)
        if conversion.meta or conversion.meta_problems:
            result.record(f"{prefix}InferMeta", conversion.meta_problems)
        for backend, problems in conversion.backend_problems.items():
            result.record(f"{prefix}{backend} kernel", problems)
        result.notes = list(dict.fromkeys(result.notes + conversion.notes))
        head: dict[str, Any] = {"op": entry.name, "legacy_name": entry.legacy_name, "doc": _doc(entry, kept)}
        if entry.is_backward:
            signature = f"{forward.name} {_arguments(slots[0], True)} -> {_outputs(slots[0])}"
            head = {"backward_op": entry.name, "forward": signature}
        entries.append(head | _spec_entry(conversion, kept, meta, paths, where))
    if len(entries) > 1:
        entries[0]["backward"] = entries[1]["backward_op"]
    result.files[f"{forward.name}.yaml"] = spec_text(entries, result.notes)
    return result


def _kernel_sources(
    conversions: list[Conversion], slots: list[list[Slot]], files: dict[str, str]
) -> list[dict[str, str]]:
    """Writes the kernels' files, and returns each entry's by backend. Backends share equal files."""
    name = conversions[0].entry.name
    drafts: dict[str, dict[int, Draft]] = {}
    for position, (conversion, kept) in enumerate(zip(conversions, slots, strict=True)):
        for backend, body in conversion.kernels.items():
            drafts.setdefault(backend, {})[position] = draft(body, kept)
    paths: list[dict[str, str]] = [{} for _ in conversions]
    written: list[tuple[object, dict[int, str]]] = []
    for backend, by_position in sorted(drafts.items()):
        content = {position: (source.root, source.helpers) for position, source in by_position.items()}
        chosen = next((known for other, known in written if other == content), None)
        if chosen is None:
            tag = "" if backend == "cpu" else f"_{backend}"
            header = f"{name}_utils{tag}.h"
            texts, shared = with_shared_header(list(by_position.values()), f"{name}{tag}_impl", header)
            suffix = ".cu" if backend == "gpu" else f"{tag}.cc"
            chosen = {p: f"{name}/{conversions[p].entry.name}_kernel{suffix}" for p in by_position}
            files |= dict(zip(chosen.values(), texts, strict=True)) | (
                {f"{name}/{header}": shared} if shared else {}
            )
            written.append((content, chosen))
        for position, path in chosen.items():
            paths[position][backend] = path
    return paths


def _arguments(slots: list[Slot], with_defaults: bool) -> str:
    def text(slot: Slot) -> str:
        has_default = with_defaults and slot.default is not None
        return f"{slot.type} {slot.name}" + (
            f" = {cpp_literal(slot.default, slot.type)}" if has_default else ""
        )

    return "(" + ", ".join(text(slot) for slot in slots if slot.role != "output") + ")"


def _outputs(slots: list[Slot]) -> str:
    outputs = (slot for slot in slots if slot.role == "output")
    return ", ".join(f"{s.type}({s.name})" + (f"{{{s.size}}}" if s.size else "") for s in outputs)


def _doc(entry: Entry, slots: list[Slot]) -> str:
    sections = [entry.doc]
    for title, roles in (("Args", ("input", "attr")), ("Returns", ("output",))):
        described = (
            f"{s.name}: {' '.join(s.doc.split())}" for s in slots if s.role in roles and s.doc.strip()
        )
        lines = [
            textwrap.fill(text, DOC_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for text in described
        ]
        sections.append("\n".join([f"{title}:", *lines]) if lines else "")
    return "\n\n".join(filter(None, sections))


def _spec_entry(
    conversion: Conversion,
    slots: list[Slot],
    meta: str | None,
    paths: dict[str, str],
    where: Callable[[Problem], str],
) -> dict[str, Any]:
    def listed(problems: list[Problem]) -> list[str]:
        return list(dict.fromkeys(map(where, problems)))[:MAX_LISTED_PROBLEMS]

    entry = conversion.entry
    backends = {
        backend: {
            "dtypes": Inline(dtypes),
            "source": paths.get(backend),
            "unfinished": listed(conversion.backend_problems.get(backend, [])),
        }
        for backend, dtypes in conversion.dtypes.items()
    }
    untyped = [p for b, found in conversion.backend_problems.items() if b not in backends for p in found]
    kernel: dict[str, Any] = {"data_type": conversion.selector.spec, "backends": backends}
    shapes = list(backends.values())
    if shapes and all(shape == shapes[0] and shape["source"] for shape in shapes):
        kernel |= {"dtypes": shapes[0]["dtypes"], "backends": Inline(backends), "source": shapes[0]["source"]}
    return {
        "args": _arguments(slots, not entry.is_backward),
        "output": _outputs(slots) or None,
        "optional": ", ".join(slot.name for slot in slots if slot.optional),
        "intermediate": ", ".join(slot.name for slot in slots if slot.intermediate),
        "inplace": ", ".join(f"({a.name} -> {b.name})" for a, b in conversion.inplace),
        "no_need_buffer": ", ".join(slot.name for slot in conversion.no_need_buffer),
        "infer_meta": {"source": meta},
        "kernel": kernel if backends else None,
        "backward": None,
        "unfinished": listed(entry.problems + conversion.meta_problems + untyped),
        "legacy_names": {} if entry.is_backward else {slot.name: slot.legacy_name for slot in slots},
    }

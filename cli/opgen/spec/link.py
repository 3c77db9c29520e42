"""Joins entries: each op to its backward entry, and each backward entry to what it inherits."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from opgen.diagnostics import Diagnostic, Span, suggest
from opgen.spec.backends import resolve_backends
from opgen.spec.dtypes import COMPUTE_DTYPES
from opgen.spec.entry import Entry
from opgen.spec.model import Forward, Op


class _Placed(Protocol):
    @property
    def span(self) -> Span: ...


_P = TypeVar("_P", bound=_Placed)


def file_family(file: str) -> str:
    """What the two files of a pair share: `sparse` for sparse_ops.yaml and sparse_backward.yaml."""
    words = os.path.splitext(os.path.basename(file))[0].split("_")
    return "_".join(word for word in words if word not in ("ops", "backward"))


def closest(candidates: Sequence[_P], file: str) -> _P | None:
    """Paddle reuses names across files, so a link stays in its own file or pair of files if it can."""
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    family, folder = file_family(file), os.path.dirname(file)

    def distance(candidate: _P) -> tuple[bool, ...]:
        other = candidate.span.file
        same_family, same_folder = file_family(other) == family, os.path.dirname(other) == folder
        sparse = ("sparse" in file_family(other)) != ("sparse" in family)
        legacy = os.path.basename(os.path.dirname(other)) == "legacy"
        return other != file, not (same_family and same_folder), sparse, legacy, not same_folder

    return min(candidates, key=distance)


def is_own(op: Op) -> bool:
    """Whether the entry uses what opgen adds, as opposed to one of Paddle's that only declares."""
    return bool(op.compute or op.backends or (op.infer_meta and op.infer_meta.source))


class Linker:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.errors: list[Diagnostic] = []
        self.named: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            self.named[entry.name].append(entry)
        self.incomplete = False  # whether any entry has been left out
        self.backward: dict[Span, Entry] = {}  # by the span of the op that names it
        self.claims: dict[int, list[Entry]] = defaultdict(list)  # by the id of the backward entry

    def error(
        self, entry: Entry, code: str, span: Span, message: str, hint: str, *related: tuple[Span, str]
    ) -> None:
        self.errors.append(Diagnostic(code, span, message, hint, entry.name, related=related))

    def link(self) -> None:
        for entry in self.entries:
            self._find_backward(entry)
            self.incomplete |= entry.op is None
        done: set[int] = set()
        for entry in self.entries:
            chain: list[tuple[Entry, Entry | None]] = []
            link: Entry | None = entry
            while link and id(link) not in done:
                done.add(id(link))
                chain.append((link, self._forward_of(link)))
                link = chain[-1][1]
            for link, forward in reversed(chain):
                self._complete(link, forward)
                self.incomplete |= link.op is None
        for namesakes in self.named.values():
            self._refuse_duplicates(namesakes)

    def backward_of(self, op: Op) -> Op | None:
        entry = self.backward.get(op.span)
        return entry.op if entry else None

    def _find_backward(self, entry: Entry) -> None:
        name = entry.op.backward if entry.op else None
        if name is None or name.value == "auto":
            return
        candidates = [other for other in self.named.get(name.value, ()) if other.is_backward]
        if target := closest([other for other in candidates if other is not entry], entry.span.file):
            self.backward[entry.span] = target
            self.claims[id(target)].append(entry)

    def _forward_of(self, entry: Entry) -> Entry | None:
        if not entry.is_backward or entry.op is None:
            return None
        stated = entry.op.forward
        claims = self.claims.get(id(entry), [])
        named = self.named.get(stated.name, []) if stated else []
        agreeing = [claim for claim in claims if stated and claim.name == stated.name]
        return closest(agreeing or claims or named, entry.span.file)

    def _complete(self, entry: Entry, forward_entry: Entry | None) -> None:
        op, stated = entry.op, entry.stated
        if op is None or stated is None:
            return
        forward = forward_entry.op if forward_entry else None
        if entry.is_backward and op.forward is None and forward:
            op = replace(op, forward=Forward(forward.name, forward.args, forward.outputs, forward.span))
        # The entry that it hangs on may be one that was left out, which has been reported.
        orphaned = entry.is_backward and forward is None and self.incomplete
        errors: list[Diagnostic] = []
        if op.kernel and (backends := resolve_backends(stated, forward.backends if forward else (), errors)):
            op = replace(op, kernel=replace(op.kernel, backends=backends))
        if not orphaned:
            self.errors += [replace(error, op=op.name) for error in errors]
        entry.op = op
        if entry.is_backward and op.forward is None:
            entry.op = None
            if not orphaned:
                message = f"`{op.name}` has no `forward` line, and no op names it in `backward`"
                self.error(entry, "missing-key", op.span, message, f"add `backward: {op.name}` to its op")
        elif op.compute and not op.backends:
            entry.op = None
            if not orphaned and not errors:
                message = f"`{op.name}` has `compute` but no dtypes"
                self.error(
                    entry, "missing-key", stated.span, message, "add `kernel: {dtypes: [float32, float64]}`"
                )
        elif op.compute:
            self._check_compute_dtypes(entry, op)
        self._check_backward(entry, op)

    def _check_compute_dtypes(self, entry: Entry, op: Op) -> None:
        assert entry.stated
        spans: dict[str, Span] = {}
        for level in (entry.stated, *entry.stated.backends.values()):
            spans |= level.dtypes or {}
        used = {dtype: None for backend in op.backends if not backend.source for dtype in backend.dtypes}
        for dtype in used:
            if dtype not in COMPUTE_DTYPES:
                hint = f"a formula takes {', '.join(COMPUTE_DTYPES)}; other dtypes need a `source`"
                self.error(
                    entry,
                    "unknown-dtype",
                    spans.get(dtype, op.span),
                    f"`compute` cannot take `{dtype}`",
                    hint,
                )
                entry.op = None

    def _check_backward(self, entry: Entry, op: Op) -> None:
        if op.backward is None:
            return
        if op.backward.value == "auto" and not op.compute and not entry.is_backward:
            hint = "add a `compute`, or name a `backward_op` entry"
            self.error(entry, "unknown-backward", op.backward.span, "`backward: auto` needs a formula", hint)
        elif op.backward.value != "auto" and op.span not in self.backward and is_own(op):
            self.errors.append(unknown_backward(op, [e.name for e in self.entries if e.is_backward]))

    def _refuse_duplicates(self, namesakes: list[Entry]) -> None:
        """Only entries that merely declare may share a name, and only across files."""
        by_file: dict[str, Op] = {}
        for entry in namesakes:
            if (op := entry.op) is None:
                continue
            first = next(iter(by_file.values()), None)
            clash = first if first and (is_own(first) or is_own(op)) else by_file.get(op.span.file)
            if clash:
                other = (clash.span, "first defined here")
                self.error(
                    entry, "duplicate-name", op.span, f"`{op.name}` is defined twice", "rename one", other
                )
                entry.op = None
            else:
                by_file[op.span.file] = op


def unknown_backward(op: Op, known: list[str]) -> Diagnostic:
    assert op.backward
    message = f"there is no `backward_op` named `{op.backward.value}`"
    hint = suggest(op.backward.value, ["auto", *known] if op.compute else known, "backward entries")
    return Diagnostic("unknown-backward", op.backward.span, message, hint, op.name)

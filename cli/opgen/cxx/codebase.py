"""A set of C++ files: their registrations, and the function that each one names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from opgen.cxx.macros import Macro, directive_name, parse_define
from opgen.cxx.outline import Outline, outline
from opgen.cxx.registrations import Registration, expand_calls
from opgen.cxx.signatures import Function
from opgen.cxx.tokens import CxxError, SourceText
from opgen.diagnostics import Span

SUFFIXES = (".h", ".hpp", ".cuh", ".cc", ".cpp", ".cu", ".kps", ".mm", ".cxx")
_NOT_SOURCES = ("build", "third_party", "__pycache__")


def files_under(
    folder: Path, suffixes: tuple[str, ...] = SUFFIXES, skip: Sequence[str] = ()
) -> Iterator[Path]:
    """Sorted, without hidden folders, build output and links."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n not in (*_NOT_SOURCES, *skip))
        paths = (Path(parent, name) for name in sorted(names) if name.endswith(suffixes))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


class Codebase:
    """An `#include` is followed only to another of the files given, never to the disk."""

    def __init__(self, paths: Iterable[Path], parent: "Codebase | None" = None) -> None:
        self.parent = parent  # the tree that a plugin is built against
        self.files: dict[str, Outline] = {}
        self.registrations: list[Registration] = []
        self.unread: list[tuple[Span, str]] = []
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self._by_basename: dict[str, list[str]] = defaultdict(list)
        self._includes: dict[str, list[str]] = {}
        self._macros: dict[str, dict[str, Macro]] = {}
        self._resolved: dict[tuple[str, str], Function | None] = {}
        for path in paths:
            try:
                self.files[str(path)] = outline(SourceText.read(path))
                self._by_basename[path.name].append(str(path))
            except CxxError as error:
                self.unread.append((error.span, error.reason))
        for name, file in self.files.items():
            functions = file.functions
            try:
                expanded = expand_calls(file, partial(self._included_macros, name))
                self.registrations += expanded.registrations
                self.unread += expanded.unread
                functions = functions + expanded.functions
            except CxxError as error:
                self.unread.append((error.span, error.reason))
            for function in functions:
                self.functions[function.name].append(function)

    def _direct_includes(self, name: str) -> list[str]:
        if name not in self._includes:
            self._includes[name] = []
            for included, _ in self.files[name].includes:
                tail = os.sep + os.path.normpath(included).lstrip("." + os.sep)
                matches = [
                    other
                    for other in self._by_basename.get(os.path.basename(tail), ())
                    if (os.sep + other).endswith(tail)
                ]
                if matches:
                    self._includes[name].append(
                        max(matches, key=lambda m: len(set(Path(m).parents) & set(Path(name).parents)))
                    )
        return self._includes[name]

    def visible_from(self, name: str) -> list[str]:
        """The file, then all that it includes, nearest first."""
        order, seen = [name], {name}
        for file in order:
            fresh = [other for other in dict.fromkeys(self._direct_includes(file)) if other not in seen]
            seen.update(fresh)
            order += fresh
        return order

    def _included_macros(self, name: str) -> dict[str, Macro]:
        macros: dict[str, Macro] = {}
        for header in reversed(self.visible_from(name)[1:]):
            if header not in self._macros:
                lines = [line for line in self.files[header].directives if directive_name(line) == "define"]
                self._macros[header] = {macro.name: macro for macro in map(parse_define, lines)}
            macros |= self._macros[header]
        return macros

    def function_of(self, registration: Registration) -> Function | None:
        """The definition if the registration's file sees it, or else the declaration."""
        key = registration.span.file, registration.function.partition("<")[0].lstrip(":")
        if key not in self._resolved:
            self._resolved[key] = self.find(key[1], key[0])
        return self._resolved[key]

    def find(self, name: str, file: str) -> Function | None:
        candidates = [f for f in self.functions.get(name.rpartition("::")[2], ()) if f.parameters is not None]
        # An alias such as `namespace ops = paddle::operators` hides the true namespace.
        named = [f for f in candidates if f"::{f.qualified}".endswith(f"::{name}")]
        rank = (
            {other: index for index, other in enumerate(self.visible_from(file))}
            if file in self.files
            else {}
        )
        seen = [f for f in named if f.span.file in rank]
        if not seen and "phi" not in name.split("::"):
            seen = [f for f in candidates if f.span.file in rank]
        if seen:
            return min(seen, key=lambda f: (not f.is_definition, rank[f.span.file]))
        if named and len({tuple(p.type for p in f.parameters or ()) for f in named}) == 1:
            return named[0]
        return self.parent.find(name, "") if self.parent else None
